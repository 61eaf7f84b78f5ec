"""Standard output carries the result. Everything else goes to standard error."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from graphtool.errors import GraphError
from graphtool.proto.wire import Buffer

_PATIENCE = 1.0  # Seconds before work on a terminal shows progress.


def write_result(chunks: Iterable[Buffer]) -> None:
    if sys.stdout is None:
        raise GraphError("cannot write it: it is closed", file="<stdout>")
    try:
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise GraphError(f"cannot write it: {error.strerror}", file="<stdout>") from None


def print_lines(lines: Iterable[str]) -> None:
    write_result(["".join(f"{line}\n" for line in lines).encode()])


def is_terminal(stream: object) -> bool:
    return bool(getattr(stream, "isatty", bool)())


def say(text: str) -> None:
    if sys.stderr:
        print(text, file=sys.stderr, flush=True)


def paint(text: str, style: str, stream: object) -> str:
    """The text in an ANSI style, if the stream is a terminal that wants colour."""
    wanted = is_terminal(stream) and not os.environ.get("NO_COLOR")
    return f"\x1b[{style}m{text}\x1b[0m" if wanted else text


def say_error(text: str) -> None:
    error, hint = paint("error:", "1;31", sys.stderr), paint("hint:", "1;36", sys.stderr)
    say(f"{error} " + text.replace("\nhint:", f"\n{hint}"))


@contextmanager
def progress(activity: str, *, quiet: bool = False) -> Iterator[None]:
    """On a terminal, a spinner that appears only if the work takes long."""
    if quiet or not is_terminal(sys.stderr):
        yield
        return
    from threading import Timer

    def show() -> None:
        from rich.console import Console

        spinner.enter_context(Console(stderr=True).status(activity))

    with ExitStack() as spinner:
        timer = Timer(_PATIENCE, show)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
