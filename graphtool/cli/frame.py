"""What all commands share: how the input is named and read, and where the result goes."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

from graphtool.analysis.interface import resolve
from graphtool.cli.streams import is_terminal, progress, say, write_result
from graphtool.errors import GraphError, UsageError, blaming
from graphtool.io.load import load
from graphtool.io.save import require_replaceable, save, serialize
from graphtool.ir.graph import Graph
from graphtool.ir.origin import Format
from graphtool.steps import Option, find_step

InputName = Annotated[
    str | None, Option("A graph file, a SavedModel folder, or - for stdin.", flags=("INPUT",))
]
Call = tuple[str, dict[str, Any]]  # A transform's name, and its options.


class OneInput(NamedTuple):
    input: InputName = None


class Reading(NamedTuple):
    feed: Annotated[
        Sequence[str], Option("An input tensor: x or x:1. Repeatable.", "TENSOR", commas=True)
    ] = ()
    fetch: Annotated[
        Sequence[str],
        Option("An output tensor, or a node to run. Repeatable.", "TENSOR", commas=True),
    ] = ()
    signature: Annotated[str | None, Option("The SavedModel signature to use.", "KEY")] = None
    tags: Annotated[Sequence[str], Option("The SavedModel graph to use.", "A,B", commas=True)] = ()
    op_defs: Annotated[
        Sequence[str], Option("An OpList with the signatures of custom ops.", "FILE")
    ] = ()

    def load(self, name: str | None, *, quiet: bool = False) -> Graph:
        if name is None and is_terminal(sys.stdin):
            raise UsageError("no input", "name a graph file, or pipe one in")
        if name in (None, "-") and sys.stdin is None:
            raise GraphError("cannot read it: it is closed", file="<stdin>")
        # A spinner would fight with that of the stage before us in a pipeline.
        with progress("reading", quiet=quiet or name in (None, "-")):
            return load(
                sys.stdin.buffer if name is None or name == "-" else name,
                feeds=self.feed,
                fetches=self.fetch,
                signature=self.signature,
                tags=self.tags,
                op_defs=self.op_defs,
            )

    def load_checked(self, name: str | None) -> Graph:
        """For commands that run no transform, which would check the names that were given."""
        graph = self.load(name)
        with blaming(graph.origin.name):
            resolve(graph, graph.feeds if self.feed else ())
            resolve(graph, graph.fetches if self.fetch else ())
        return graph


class Writing(NamedTuple):
    output: Annotated[
        str | None,
        Option(
            "Write here: text for .pbtxt, .txtpb, .textproto, .txt.", "FILE", ("-o", "--output")
        ),
    ] = None
    in_place: Annotated[bool, Option("Replace the input.", flags=("-i", "--in-place"))] = False
    format: Annotated[Format | None, Option("Write binary or text.", "pb|pbtxt")] = None
    keep_order: Annotated[bool, Option("Keep the input's node order where it is valid.")] = False
    verbose: Annotated[
        bool, Option("Say what each step did, and why.", flags=("-v", "--verbose"))
    ] = False
    quiet: Annotated[bool, Option("Report only errors.", flags=("-q", "--quiet"))] = False

    def check(self, input_name: str | None) -> None:
        if self.in_place and self.output is not None:
            raise UsageError("give only one of -i and -o")
        if self.in_place and input_name in (None, "-"):
            raise UsageError("-i needs an input file")
        if self.output == "":
            raise UsageError("-o needs a file name")

    def target(self, graph: Graph) -> str | None:
        """The file to write, or None for stdout."""
        path = graph.origin.path if self.in_place else self.output
        if path is None or path == "-":
            return None
        require_replaceable(graph, path)
        with suppress(OSError, ValueError, AttributeError):  # Such as /dev/stdout.
            if (
                path.startswith(("/dev/", "/proc/"))
                and path != os.devnull
                and os.path.samestat(os.stat(path), os.fstat(sys.stdout.fileno()))
            ):
                return None
        return path

    def write(self, graph: Graph) -> None:
        if path := self.target(graph):
            format = self.format or (graph.origin.format if self.in_place else None)
            with progress("writing", quiet=self.quiet):
                save(graph, path, format=format, keep_order=self.keep_order)
        elif is_terminal(sys.stdout) and self.format != "pbtxt":
            from graphtool.io.preview import preview

            write_result([preview(graph, self.keep_order)])
            if not self.quiet:
                say("hint: this is a preview, and nothing was saved: add -o FILE, or -i")
        else:
            with progress("writing", quiet=self.quiet):
                chunks = serialize(graph, self.format or graph.origin.format, self.keep_order)
            write_result(chunks)


def run_steps(name: str | None, reading: Reading, writing: Writing, calls: Sequence[Call]) -> None:
    """One load, the steps, one write."""
    writing.check(name)
    for step, options in calls:
        find_step(step).check_options(**options)
    graph = reading.load(name, quiet=writing.quiet) if calls else reading.load_checked(name)
    writing.target(graph)  # A refusal should come before the work.
    for step, options in calls:
        before = _sizes(graph)
        with progress(step, quiet=writing.quiet):
            find_step(step).function(graph, **options)
        _report(step, graph, before, writing)
    with blaming(graph.origin.name):
        writing.write(graph)


def _sizes(graph: Graph) -> dict[str, int]:
    return {"nodes": len(graph.nodes), "functions": len(graph.library.functions)}


def _report(step: str, graph: Graph, before: dict[str, int], writing: Writing) -> None:
    lines = [note.text for note in graph.notes if note.important or writing.verbose]
    graph.notes.clear()
    if writing.verbose or is_terminal(sys.stderr):
        sizes = _sizes(graph).items()
        shown = [(kind, now) for kind, now in sizes if kind == "nodes" or now != before[kind]]
        lines.append(", ".join(f"{before[kind]:,} -> {now:,} {kind}" for kind, now in shown))
    if lines and not writing.quiet:
        say("\n".join(f"{step}: {line}" for line in lines))
