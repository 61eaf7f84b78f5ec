from collections import defaultdict
from typing import Annotated

from graphtool.analysis.effects import Effect, Effects
from graphtool.analysis.interface import require_fetches, resolve
from graphtool.analysis.reach import closure, upstream
from graphtool.analysis.setup import setup_nodes, setup_writes
from graphtool.errors import GraphError, listing, quoted
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.ops import ARGS, RETVALS
from graphtool.rewrite.assets import bind_assets
from graphtool.rewrite.branches import resolve_branches
from graphtool.rewrite.cleanup import remove_unused_functions
from graphtool.rewrite.freezing import Freezer
from graphtool.rewrite.inlining import inline_calls
from graphtool.rewrite.restoring import read_variables
from graphtool.rewrite.signature_keys import name_by_keys
from graphtool.steps import Option, transform
from graphtool.transforms.prune import prune


@transform("Deploy", new_interface=True)
def freeze(
    graph: Graph,
    *,
    checkpoint: Annotated[
        str | None, Option("A checkpoint prefix, or a folder that has one.", "PATH")
    ] = None,
) -> None:
    """Turn variables into constants, with the values in a checkpoint.

    The checkpoint is the SavedModel's own, or the one beside a .meta file. Calls are inlined, the
    graph is pruned to its fetches, and inputs and outputs take the names of the signature's keys. A
    variable that is written on the way to a fetch is refused. If lookup tables need filling, the
    node that does so stays, and is reported.

    Example: graphtool freeze export/ -o frozen.pb
    """
    require_fetches(graph)
    assets, setup = bind_assets(graph), Node("", "NoOp", controls=tuple(setup_nodes(graph)))
    is_lost = bool(graph.origin.setup) and not setup.controls
    name_by_keys(graph)
    graph.add(setup).name = graph.name_pool().fresh("setup")  # As a sink, it outlasts inlining.
    _keep_only(graph, [setup])
    remove_unused_functions(graph)
    inline_calls(graph)
    while resolve_branches(graph):
        inline_calls(graph)
    _keep_setup(graph, setup, is_lost=is_lost)
    _stop_idle_seeds(graph)
    prune(graph)
    if values := read_variables(graph, assets, checkpoint):
        Freezer(graph, values).freeze()
        remove_unused_functions(graph)
    for path in sorted({assets[node] for node in graph.nodes if node in assets}):
        graph.tell(f"the graph reads the asset file {quoted(path)}")


def _keep_only(graph: Graph, roots: list[Node]) -> None:
    """A rough cut, which leaves the interface to `prune`."""
    ends = [node for node in graph.nodes if node.op in ARGS or node.op in RETVALS]
    ends += (port.node for port in resolve(graph, graph.feeds) + require_fetches(graph))
    graph.retain(upstream([*roots, *ends]))


def _keep_setup(graph: Graph, setup: Node, *, is_lost: bool) -> None:
    """What fills a table leads to no fetch, yet without it the table is empty."""
    fetches = require_fetches(graph)
    needed = upstream(port.node for port in fetches)
    if is_lost and any("HashTable" in n.op for n in needed):
        raise GraphError(
            f"an earlier step removed {listing(graph.origin.setup)}, which fills the lookup tables",
            "freeze first",
        )
    if fillers := setup_writes(graph, [setup], needed):
        _keep_only(graph, fillers)
        done = graph.add(
            Node(graph.name_pool().fresh("init_all_tables"), "NoOp", controls=tuple(fillers))
        )
        graph.fetches = [*map(str, fetches), done.name]
        graph.tell(f"run {quoted(done)} once before anything else, to fill the lookup tables")


def _stop_idle_seeds(graph: Graph) -> None:
    """A Keras layer with dropout advances its seed in inference too, though nothing uses it."""
    seeds = [n for n in graph.nodes if n.op == "VarHandleOp" and "seed_generator_state" in n.name]
    if not seeds:
        return
    needed, readers = upstream(port.node for port in require_fetches(graph)), defaultdict(list)
    for node in needed:
        for port in node.inputs:
            readers[port.node].append(node)
    effects, fetched = Effects(graph.library).of(graph), {p.node for p in require_fetches(graph)}
    for seed in seeds:
        reached = closure([seed], readers.__getitem__)
        writes = [node for node in reached if effects.get(node, Effect.PURE) >= Effect.WRITE]
        if fetched.isdisjoint(reached) and all(
            node.op == "AssignVariableOp" and node.inputs[0].node is seed for node in writes
        ):
            for node in writes:
                node.become("NoOp")
