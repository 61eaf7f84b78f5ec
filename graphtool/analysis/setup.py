"""What must run once before a model's first run: above all, the filling of lookup tables."""

from collections.abc import Sequence, Set
from operator import attrgetter

from graphtool.analysis.effects import Effect, Effects, is_handle
from graphtool.analysis.reach import upstream
from graphtool.analysis.resources import source_of, state_key
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.order import sinks, sorted_by_name

_FILLERS = ("InitializeTable", "LookupTableImport")


def setup_nodes(graph: Graph) -> list[Node]:
    """What a SavedModel's loader runs; or else the ops that fill tables, and NoOps that group them."""
    if graph.origin.setup and (named := [n for n in graph.nodes if n.name in graph.origin.setup]):
        return sorted_by_name(named)
    ops = {op for op in set(map(attrgetter("op"), graph.nodes)) if op.startswith(_FILLERS)}
    fillers = {
        node
        for node in (graph.nodes if ops else ())
        if node.op in ops and all(n.op != "RestoreV2" for n in upstream([node]))
    }
    ends = sinks(graph.nodes) if fillers else []
    groups = [n for n in ends if n.op == "NoOp" and n.controls and fillers.issuperset(n.controls)]
    return groups + sorted_by_name(fillers.difference(*(group.controls for group in groups)))


def setup_writes(graph: Graph, setup: Sequence[Node], needed: Set[Node]) -> list[Node]:
    """The nodes that only the setup runs, and that write to state which the needed nodes use."""
    library = graph.library

    def is_state(node: Node) -> bool:
        return not node.inputs and is_handle(library.dtype(node.out()))

    inner = (node for function in library.functions for node in function.nodes)
    used = {state_key(node) for node in (*needed, *inner) if is_state(node)}

    def touches(node: Node) -> bool:
        sources = (source_of(library, port).node for port in node.inputs)
        return any(is_state(source) and state_key(source) in used for source in sources)

    effects = Effects(library).of(Graph(upstream(setup) - needed, library))
    return sorted_by_name(
        n for n, effect in effects.items() if effect >= Effect.WRITE and touches(n)
    )
