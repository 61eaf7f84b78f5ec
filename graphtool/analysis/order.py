"""A topological order that a transform can rely on."""

from collections.abc import Iterator

from graphtool.analysis.reach import CycleError, toposort
from graphtool.errors import GraphError, counted, printable, quoted
from graphtool.ir.graph import Graph
from graphtool.ir.node import MissingNode, Node
from graphtool.ir.ops import RETVALS
from graphtool.ir.order import forward_producers
from graphtool.ir.references import UNRESOLVED

_WITHOUT_OUTPUTS = RETVALS | {"NoOp"}
_HINT = "graphtool check lists every fault of this graph"
_MOST_CYCLES = 100  # Each costs a pass over the graph.


def topological(graph: Graph) -> list[Node]:
    """The canonical order, after a check that edges are sound enough to reason about.

    Every producer comes first, loop back edges apart, and every node of a known op has as many
    inputs as its signature says.
    """
    order = graph.ordered()
    seen: set[Node] = set()
    signatures = graph.library.signatures
    for node in order:
        for producer, index in node.inputs:
            if producer not in seen or index or producer.op in _WITHOUT_OUTPUTS:
                _check_edges(graph, node, order, seen)
                break
        if node.controls and not seen.issuperset(node.controls):
            _check_edges(graph, node, order, seen)
        seen.add(node)
        if (signature := signatures[node.op]) and signature.input_count != len(node.inputs):
            types = signature.input_types[node.attrs]
            if types is not None and len(types) != len(node.inputs):
                has = counted(len(node.inputs), "input")
                raise GraphError(
                    f"{node.op} node {quoted(node)} has {has}, not {len(types)}", _HINT
                )
    return order


def _check_edges(graph: Graph, node: Node, order: list[Node], before: set[Node]) -> None:
    for producer in node.producers():
        if isinstance(producer, MissingNode):
            raise GraphError(f"{quoted(node)} reads the missing node {quoted(producer)}", _HINT)
    if not before.issuperset(forward_producers(node)):
        raise GraphError(f"the graph has a cycle: {path_text(next(find_cycles(order)))}", _HINT)
    for port in node.inputs:
        types = graph.library.output_types(port.node)
        if types is not None and len(types) <= port.index < UNRESOLVED:
            raise GraphError(f"{quoted(node)} reads {quoted(port)}, which does not exist", _HINT)


def find_cycles(nodes: list[Node]) -> Iterator[list[Node]]:
    """Cycles that are no loops and share no node, each with its first node again at the end."""
    producers = {node: forward_producers(node) for node in nodes}
    for _ in range(_MOST_CYCLES):
        try:
            toposort(producers)
            return
        except CycleError as error:
            yield [*error.cycle, error.cycle[0]]
            producers.update((node, []) for node in error.cycle)


def path_text(path: list[Node]) -> str:
    names = [printable(node.name) for node in path]
    if len(names) > 9:
        names[4:-4] = [f"({len(names) - 8:,} more)"]
    return " -> ".join(names)
