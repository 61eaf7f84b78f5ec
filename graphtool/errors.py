"""The one error that graphtool raises, and the wording that messages share."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager


class GraphError(Exception):
    """Bad input or a refused transform. The message names the cause, the hint says what to do."""

    def __init__(self, message: str, hint: str = "", *, file: str = "", step: str = "") -> None:
        super().__init__(message)
        self.message, self.hint, self.file, self.step = message, hint, file, step

    def __str__(self) -> str:
        text = ": ".join(filter(None, (printable(self.file), self.step, self.message)))
        return f"{text}\nhint: {self.hint}" if self.hint else text


class UsageError(GraphError):
    """Options that make no sense, whatever the graph."""


def printable(text: str) -> str:
    """Text with its control characters escaped: names from a graph must not drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quoted(name: object) -> str:
    return f'"{printable(str(name))}"'


def listing(names: Iterable[object], limit: int = 8) -> str:
    """The first few names, and a count of the rest."""
    every = list(names)
    shown = ", ".join(map(quoted, every[:limit]))
    return shown if len(every) <= limit else f"{shown} and {len(every) - limit:,} more"


@contextmanager
def blaming(file: str, step: str = "") -> Iterator[None]:
    """Say where an error arose, unless it knows better."""
    try:
        yield
    except GraphError as error:
        error.file, error.step = error.file or file, step or error.step
        raise


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def byte_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{size:.0f} {unit}" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:,.1f} GiB"


def no_such(kind: str, name: str, known: Collection[str], hint: str = "") -> GraphError:
    """The error for a name that does not exist, with the names that come close to it."""
    from difflib import get_close_matches
    from heapq import nlargest

    lowered = name.lower()
    pairs = {lowered[start : start + 2] for start in range(len(name) - 1)}

    def likeness(other: str) -> tuple[int, int, str]:
        shared = sum(map(other.lower().__contains__, pairs))
        return shared, -abs(len(other) - len(name)), other

    candidates = nlargest(300, set(known), key=likeness)  # difflib is too slow for a whole graph.
    near = [other for other in candidates if f"/{other}".lower().endswith(f"/{lowered}")]
    near = list(dict.fromkeys(near + get_close_matches(name, candidates)))[:3]
    suggestion = f"did you mean {' or '.join(map(quoted, near))}?" if near else hint
    return GraphError(f"no {kind} named {quoted(name)}", suggestion)
