"""The commands `nodes`, `check`, `diff` and `draw`."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

from graphtool.analysis.selection import require_functions, require_ops, select
from graphtool.cli.frame import InputName, Reading
from graphtool.cli.streams import paint, print_lines, progress, write_result
from graphtool.errors import GraphError, UsageError, blaming, counted, printable, quoted
from graphtool.io.files import write_file
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.order import by_name
from graphtool.steps import NameFilter, OpFilter, Option, ScopeFilter

_PICTURES = ("svg", "png", "pdf", "jpg", "jpeg", "gif")


class Filters(NamedTuple):
    op: OpFilter = ()
    match: NameFilter = ()
    scope: ScopeFilter = ()
    upstream_of: Annotated[
        Sequence[str], Option("Only this node and what it needs.", "NODE", commas=True)
    ] = ()
    downstream_of: Annotated[
        Sequence[str], Option("Only this node and what needs it.", "NODE", commas=True)
    ] = ()
    function: Annotated[str | None, Option("Look in this function's body.", "GLOB")] = None

    def bodies(self, graph: Graph) -> list[Graph]:
        """The main graph, or the functions named."""
        require_ops(graph, self.op)
        return [graph] if self.function is None else list(require_functions(graph, self.function))

    def select(self, body: Graph, hops: int | None) -> list[Node]:
        if hops is not None and (hops < 0 or not (self.upstream_of or self.downstream_of)):
            raise UsageError("a distance is 0 or more, from --upstream-of or --downstream-of")
        given = self._asdict()
        del given["function"]
        return select(body, depth=hops, **given)


def nodes(
    reading: Reading,
    filters: Filters,
    input: InputName = None,
    *,
    depth: Annotated[
        int | None, Option("Go at most so many edges up or down.", "N", ("--depth", "--hops"))
    ] = None,
    long: Annotated[
        bool, Option("Add op, inputs, types and attrs.", flags=("-l", "--long"))
    ] = False,
) -> None:
    """List node names, one per line.

    A node must pass every kind of filter that is given. A search by --op or --match covers function
    bodies too, and spells their nodes NODE@FUNCTION.

    Example: graphtool nodes model.pb --upstream-of logits --depth 2 --long
    """
    graph = reading.load_checked(input)
    with blaming(graph.origin.name):
        bodies = filters.bodies(graph)
        is_walk = filters.upstream_of or filters.downstream_of
        if (filters.op or filters.match) and not is_walk and filters.function is None:
            bodies += sorted(graph.library.functions, key=by_name)
        print_lines(_node_lines(bodies, filters, depth, long))


def _node_lines(
    bodies: list[Graph], filters: Filters, hops: int | None, long: bool
) -> Iterator[str]:
    from graphtool.reports.listing import Listing

    listing = Listing()
    for body in bodies:
        chosen, indent, suffix = filters.select(body, hops), "", ""
        if isinstance(body, Function):
            inner = set(body.inner_nodes())
            if long and chosen:
                yield listing.heading(body)
            chosen = [node for node in chosen if node in inner]
            indent, suffix = "  ", "" if body.name == filters.function else f"@{body.name}"
        for node in chosen:
            yield indent + listing.line(body, node) if long else printable(node.name + suffix)


def check(
    reading: Reading,
    input: InputName = None,
    *,
    allow_unknown_ops: Annotated[bool, Option("An op without a signature is no fault.")] = False,
) -> None:
    """List the faults that would stop TensorFlow.

    It checks names, references, ports, types, attrs, cycles, loop frames, _Arg and _Retval indices,
    and functions. Shapes are not inferred. The exit code is 1 if there is any fault.

    Example: graphtool check model.pb
    """
    from graphtool.reports.check import check

    graph = reading.load_checked(input)
    if faults := check(graph, allow_unknown_ops=allow_unknown_ops):
        print_lines(map(str, faults))
        unknown = any(fault.problem.startswith("has the unknown op") for fault in faults)
        hint = "for custom ops, pass --op-defs FILE or --allow-unknown-ops" if unknown else ""
        raise GraphError(counted(len(faults), "fault"), hint, file=graph.origin.name)


def diff(
    reading: Reading,
    old: Annotated[str, Option("The first graph, or - for stdin.", flags=("A",))],
    new: Annotated[str, Option("The second graph.", flags=("B",))],
) -> int:
    """Show how two graphs differ.

    It lists the nodes and functions that were removed (-), added (+) and changed (~), down to the
    input or attr. Tensors are compared by value; order and encoding do not count. The exit code is
    0 for no difference, 1 for any, and 2 for trouble.

    Example: graphtool diff model.pb clean.pb
    """
    from graphtool.reports.diff import diff

    if old == new == "-":
        raise UsageError("only one of the graphs can come from stdin")
    changes = diff(reading.load(old), reading.load(new))
    colors = {"-": "31", "+": "32", "~": "33"}
    print_lines(
        line
        for sign, subject, details in changes
        for line in (
            paint(f"{sign} {subject}", colors[sign], sys.stdout),
            *(f"    {d}" for d in details),
        )
    )
    return 1 if changes else 0


def draw(
    reading: Reading,
    filters: Filters,
    input: InputName = None,
    *,
    output: Annotated[
        str | None,
        Option("Write here: a picture for .svg, .png, .pdf.", "FILE", ("-o", "--output")),
    ] = None,
    depth: Annotated[
        int | None, Option("Fold scopes below so many levels. 0 folds none.", "N")
    ] = None,
    hops: Annotated[int | None, Option("Go at most so many edges up or down.", "N")] = None,
) -> None:
    """Draw the graph, as Graphviz DOT or a picture.

    Scopes are folded so that the picture stays readable. Feeds are green, fetches orange, calls
    purple, clusters framed and control edges dashed. A picture needs Graphviz.

    Example: graphtool draw model.pb --depth 2 -o model.svg
    """
    from graphtool.reports.draw import draw

    if depth is not None and depth < 0:
        raise UsageError("--depth is 0 or more")
    graph = reading.load_checked(input)
    with blaming(graph.origin.name):
        body, *others = filters.bodies(graph)
        if others:
            raise GraphError(f"{len(others) + 1} functions match {quoted(filters.function)}")
        dot = draw(body, nodes=filters.select(body, hops), depth=depth).encode()
    if output is None or output == "-":
        write_result([dot])
    elif graph.origin.is_file(output):
        raise GraphError("a drawing written here would destroy the graph", file=output)
    else:
        kind = os.path.splitext(output)[1][1:].lower()
        write_file(output, [_render(dot, kind) if kind in _PICTURES else dot])


def _render(dot: bytes, kind: str) -> bytes:
    try:
        with progress("drawing"):
            done = subprocess.run(["dot", f"-T{kind}"], input=dot, capture_output=True)
    except OSError:
        raise GraphError(
            f"{kind.upper()} needs the program dot, from Graphviz",
            "install it (apt install graphviz, or brew install graphviz), or write a .dot file",
        ) from None
    if done.returncode:
        report = printable(done.stderr.decode(errors="replace").strip()[-200:])
        raise GraphError(f"Graphviz failed: {report}", "try a smaller --depth, or a filter")
    return done.stdout
