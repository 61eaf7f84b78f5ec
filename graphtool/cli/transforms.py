"""The commands that write a graph: each transform, `convert` and `run`."""

from collections.abc import Sequence
from typing import Annotated, Any

from typer.core import TyperCommand

from graphtool.cli.adapter import make_command
from graphtool.cli.frame import Call, InputName, OneInput, Reading, Writing, run_steps
from graphtool.errors import GraphError, UsageError, no_such
from graphtool.io.save import to_bytes
from graphtool.steps import Option, find_step, transform_names


def transform_command(name: str) -> TyperCommand:
    function = find_step(name).function

    def action(writing: Any, reading: Any, source: Any, options: Any) -> None:
        run_steps(source["input"], Reading(**reading), Writing(**writing), [(name, options)])

    return make_command(name, function.__doc__, [Writing, Reading, OneInput, function], action)


def convert(
    writing: Writing,
    reading: Reading,
    input: InputName = None,
    *,
    check: Annotated[bool, Option("Write nothing; exit 1 if the input is not canonical.")] = False,
) -> None:
    """Write the canonical form, as text or binary.

    The same graph always gives the same bytes, whatever its encoding and order. Nothing else
    changes, and a graph with faults converts too.

    Example: graphtool convert model.pb -o model.pbtxt
    """
    if not check:
        run_steps(input, reading, writing, [])
        return
    if writing.output is not None or writing.in_place:
        raise UsageError("--check writes nothing: leave out -o and -i")
    graph = reading.load_checked(input)
    origin = graph.origin
    format = writing.format or origin.format
    if to_bytes(graph, format=format, keep_order=writing.keep_order) != bytes(origin.content):
        fix = "-i" if origin.container == "GraphDef" and origin.path else "-o FILE"
        raise GraphError("not in canonical form", f"run graphtool convert {fix}", file=origin.name)


def run(
    writing: Writing,
    reading: Reading,
    words: Annotated[
        Sequence[str], Option("The input, then each step with its options.", flags=("STEPS",))
    ] = (),
) -> None:
    """Run several transforms, with one load and one write.

    The form is: run [INPUT] STEP [OPTIONS] STEP [OPTIONS] ... Steps are spelled like the commands,
    and give the same bytes as a pipe of them. --feed and --fetch name tensors of the input, and
    hold for all steps.

    Example: graphtool run model.pb strip-retvals prune --fetch logits -o small.pb
    """
    known, rest = step_names(), list(words)
    source = rest.pop(0) if rest and rest[0] not in known else None
    if source and source != "-" and source.startswith("-"):
        raise UsageError(f"no such option before the first step: {source}")
    if not rest:
        hint = no_such("step", source or "", known).hint
        raise UsageError("no steps to run", hint or "name them after the input")
    run_steps(source, reading, writing, parse_steps(rest))


def parse_steps(words: list[str]) -> list[Call]:
    calls: list[Call] = []
    while words:
        name, *words = words
        if name not in (known := step_names()):
            unknown = no_such("step", name, known, "graphtool --help lists the transforms")
            raise UsageError(unknown.message, unknown.hint)
        if name != "convert":  # Every run ends in the canonical form.
            command = step_command(name)
            context = command.make_context(name, words)
            calls.append((name, command.invoke(context)))
            words = context.args
    return calls


def step_names() -> list[str]:
    return [*transform_names(), "convert"]


def step_command(name: str) -> TyperCommand:
    """Parses a step's own options, up to the next step."""
    function = find_step(name).function
    settings = {"allow_extra_args": True, "allow_interspersed_args": False}
    return make_command(name, function.__doc__, [function], dict, **settings)
