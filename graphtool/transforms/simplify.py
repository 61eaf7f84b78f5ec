from graphtool.analysis.interface import chosen_fetches, protected, require_one_signature
from graphtool.analysis.reach import upstream
from graphtool.analysis.setup import setup_nodes, setup_writes
from graphtool.analysis.sinks import fetchable_sinks
from graphtool.ir.graph import Graph
from graphtool.rewrite.cleanup import prune_functions
from graphtool.steps import transform
from graphtool.transforms.fold_batch_norms import fold_batch_norms
from graphtool.transforms.fold_constants import fold_constants
from graphtool.transforms.inline import inline
from graphtool.transforms.merge_duplicates import merge_duplicates
from graphtool.transforms.prune import prune
from graphtool.transforms.reduce_control_edges import reduce_control_edges
from graphtool.transforms.remove_dead_branches import remove_dead_branches
from graphtool.transforms.remove_identities import remove_identities

_STEPS = (
    inline,
    remove_identities,
    reduce_control_edges,
    fold_constants,
    remove_dead_branches,
    fold_batch_norms,
    merge_duplicates,
)


@transform("Deploy", new_interface=True)
def simplify(graph: Graph) -> None:
    """Make a graph as small and plain as it can safely be.

    This repeats inline, remove-identities, reduce-control-edges, fold-constants,
    remove-dead-branches, fold-batch-norms, merge-duplicates and prune until nothing changes. Without
    declared fetches, every sink stays; with them, so does what fills their lookup tables.
    Floats may differ by rounding.

    Example: graphtool run export/ freeze simplify -o model.pb
    """
    require_one_signature(graph)
    declared, kept = graph.fetches, _setup_to_keep(graph)
    if kept:
        graph.fetches = [*map(str, chosen_fetches(graph)), *kept]
    _prune(graph)
    before = None
    while before != (before := _structure(graph)):
        for step in _STEPS:
            step(graph)
        _prune(graph)
    if kept:
        graph.fetches = declared and graph.fetches[: -len(kept)]
    graph.notes[:] = dict.fromkeys(graph.notes)


def _setup_to_keep(graph: Graph) -> list[str]:
    """What fills a table leads to no fetch, yet without it the table is empty."""
    fetches, setup = chosen_fetches(graph), setup_nodes(graph)
    if not (
        fetches and setup and setup_writes(graph, setup, upstream(port.node for port in fetches))
    ):
        return []
    assets = (node for node in upstream(setup) if node.name in graph.origin.assets)
    return sorted(node.name for node in (*setup, *assets))


def _prune(graph: Graph) -> None:
    if chosen_fetches(graph):
        prune(graph)
    elif fetchable_sinks(graph):
        graph.retain(upstream(protected(graph)))
        prune_functions(graph)


def _structure(graph: Graph) -> list[object]:
    return [
        (node, node.op, node.inputs, node.controls)
        for body in graph.with_functions()
        for node in body.nodes
    ]
