"""The `graphtool` command: finding the subcommand, and turning failures into exit codes."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn, get_args

import typer
from typer.core import TyperCommand, TyperGroup

from graphtool import __version__
from graphtool.cli.adapter import function_command
from graphtool.cli.streams import print_lines, say, say_error
from graphtool.cli.transforms import transform_command
from graphtool.errors import GraphError, UsageError, no_such, printable
from graphtool.steps import Topic, find_step, transform_names

TOPICS = ("Look", *get_args(Topic), "Shell")
# The commands that are not transforms: the topic and the module of each.
_OTHER_COMMANDS = {
    "info": ("Look", "info"),
    "nodes": ("Look", "look"),
    "check": ("Look", "look"),
    "diff": ("Look", "look"),
    "draw": ("Look", "look"),
    "convert": ("Core", "transforms"),
    "run": ("Core", "transforms"),
    "completion": ("Shell", "completion"),
}
_HELP = """Inspect and transform TensorFlow graph files, without TensorFlow.

\b
Examples:
  graphtool info model.pb
  graphtool strip-retvals model.pb -o clean.pb
  graphtool prune train.pbtxt --feed images --fetch logits -o infer.pb
"""


def command_names() -> list[str]:
    return [*_OTHER_COMMANDS, *transform_names()]


def commands_by_topic() -> dict[str, list[str]]:
    topics = {name: topic for name, (topic, _) in _OTHER_COMMANDS.items()}
    topics |= {name: find_step(name).topic for name in transform_names()}
    return {topic: [name for name in topics if topics[name] == topic] for topic in TOPICS}


def find_command(name: str) -> TyperCommand:
    """Imports this command and no other."""
    if name in _OTHER_COMMANDS:
        function = getattr(import_module(f"graphtool.cli.{_OTHER_COMMANDS[name][1]}"), name)
        return function_command(function, ignore_unknown_options=name == "run")
    if name in transform_names():
        return transform_command(name)
    unknown = no_such("command", name, command_names(), "graphtool --help lists the commands")
    raise UsageError(unknown.message, unknown.hint)


class _Root(TyperGroup):
    def get_command(self, ctx: Any, cmd_name: str) -> TyperCommand:
        return find_command(cmd_name)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Options"):
            formatter.write_dl([("--version", "Show the version."), ("-h, --help", "Show this.")])
        self.format_commands(ctx, formatter)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for topic, names in commands_by_topic().items():
            if names:
                with formatter.section(topic):
                    summaries = ((find_command(name).help or "").split("\n")[0] for name in names)
                    formatter.write_dl(
                        [(f"{n:20}", s) for n, s in zip(names, summaries, strict=True)]
                    )


def _invoke(arguments: list[str]) -> int:
    if arguments[:1] == ["--version"]:
        print_lines([f"graphtool {__version__}"])
        return 0
    root = _Root(
        name="graphtool",
        help=_HELP,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    if arguments[:1] == ["__complete"]:  # What the completion scripts call.
        from graphtool.cli.completion import candidates

        print_lines(found := candidates(arguments[1:] or [""], command_names(), find_command))
        return int(not found)
    if not arguments:
        say(root.get_help(root.make_context("graphtool", [])))
        return 2
    with root.make_context("graphtool", arguments) as context:
        return int(root.invoke(context) or 0)


def main(arguments: Sequence[str]) -> int:
    failure = 2 if arguments[:1] == ["diff"] else 1  # As in diff(1), where 1 means "different".
    try:
        return _invoke(list(arguments))
    except typer.Exit as stop:
        return stop.exit_code
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        command = (
            "" if context is None or context.info_name == "graphtool" else f" {context.info_name}"
        )
        say_error(f"{printable(error.format_message())}\nhint: see graphtool{command} --help")
        return 2
    except GraphError as error:
        say_error(str(error))
        return 2 if isinstance(error, UsageError) else failure
    except BrokenPipeError:
        return 141  # What a shell reports for any tool whose reader has gone.
    except KeyboardInterrupt:
        return 130
    except MemoryError:
        say_error("out of memory")
        return failure
    except Exception as error:
        if os.environ.get("GRAPHTOOL_TRACEBACK"):
            raise
        say_error(
            f"internal error, and nothing was written: {printable(repr(error))}\n"
            "hint: please report this, with what GRAPHTOOL_TRACEBACK=1 prints"
        )
        return failure


def console() -> NoReturn:
    gc.disable()
    for name in ("SIGTERM", "SIGHUP"):  # Unwind, so that no temporary file stays behind.
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    code = main(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):
            stream.flush()
    os._exit(code)  # Freeing a large graph object by object would take a fifth of the run.
