from typing import Annotated

from graphtool.analysis.demand import Demand
from graphtool.analysis.effects import Effect, Effects
from graphtool.analysis.frames import Frames
from graphtool.analysis.interface import (
    Interface,
    by_index,
    chosen_fetches,
    index_faults,
    interface,
)
from graphtool.analysis.liveness import Liveness
from graphtool.analysis.order import topological
from graphtool.analysis.reach import closure, upstream
from graphtool.analysis.setup import setup_nodes
from graphtool.errors import GraphError, quoted
from graphtool.ir.graph import Graph
from graphtool.ir.node import CONTROL, Node, Port
from graphtool.ir.ops import ARGS, PLACEHOLDERS, RETVALS
from graphtool.rewrite.boundary import function_of, is_result
from graphtool.rewrite.calls import make_call, require_new_function_name
from graphtool.rewrite.naming import share_state
from graphtool.rewrite.placeholders import cut
from graphtool.steps import Option, transform


@transform("Functions", new_interface=True)
def to_function(
    graph: Graph, *, name: Annotated[str, Option("The function's name.", "NAME")]
) -> None:
    """Turn the whole graph into one function, and a call to it.

    The signature is the _Arg and _Retval nodes in index order, or else the feeds and fetches. A
    fetch without outputs is a control output, so every call runs it. Feeds and fetches keep their
    names, an inner feed becomes a Placeholder as in prune, and initializers stay outside. Other
    nodes that no fetch needs go, unless the graph has _Retval nodes.

    Example: graphtool to-function model.pb --name predict --fetch logits -o wrapped.pb
    """
    require_new_function_name(graph.library, name)
    for node, fault in index_faults(graph):
        raise GraphError(f"node {quoted(node)} {fault}")
    _cut_inner_feeds(graph)
    order, ends = topological(graph), interface(graph)
    effects = Effects(graph.library).of(graph)
    demand = Demand(graph, order, ends, effects)
    retvals = by_index([node for node in order if node.op in RETVALS])
    if awaited := [c for node in order for c in node.controls if c.op in RETVALS]:
        raise GraphError(
            f"a node waits for the retval {quoted(awaited[0])}: none in a function can"
        )
    fetches = list(dict.fromkeys([*(node.out(CONTROL) for node in retvals), *ends.fetches]))
    initializers = [] if retvals else [*demand.initializers, *setup_nodes(graph)]
    if not chosen_fetches(graph):
        fetches = [port for port in fetches if port.node not in initializers] or fetches
        _require_same_effects(demand, fetches)
    _require_live(order, fetches)
    fetched = {port.node for port in fetches}

    fed, inside = _cut_at_feeds(graph, order, ends, fetches, take_all=bool(retvals))
    defaults = upstream(port.node for port in fed)
    for node in (n for n in inside if n in defaults and effects.get(n, Effect.PURE) >= Effect.READ):
        raise GraphError(
            f"{quoted(node)} would run twice: for the default of a feed, and in the function",
            "cut the default off first, with prune --feed",
        )
    outside = upstream([*defaults, *(set(initializers) - fetched)])
    for node in inside:
        if effects.get(node) is Effect.HANDLE and (node in outside or not retvals):
            share_state(graph.library, node)
    function = function_of(graph, name, inside, fed, fetches, effects)

    names = graph.name_pool()
    names.taken &= {node.name for node in (*outside, *fetched)}
    call = graph.add(make_call(names.fresh(name), function, fed))
    _hand_over(graph, call, fetches, outside)
    graph.retain({*outside, *fetched, call})


def _cut_inner_feeds(graph: Graph) -> None:
    """What leads to a fed tensor may be needed in the body too, and must not run twice."""
    ends = interface(graph)
    if inner := [p for p in ends.feeds if p.node.op not in PLACEHOLDERS and p.node.op not in ARGS]:
        roots = cut(graph, inner, [*ends.fetches, *ends.feeds])
        if not graph.fetches:
            graph.retain(upstream(port.node for port in roots))


def _require_same_effects(demand: Demand, fetches: list[Port]) -> None:
    """Nobody chose these fetches, so nobody agreed that each should run the effects of all."""
    everything = 0
    for port in fetches:
        everything |= demand.needs[port.node] & demand.writes
    for port in fetches:
        if source := demand.first_source(everything & ~demand.tolerated_by(port.node)):
            raise GraphError(
                f"fetching {quoted(port)} would then also run {quoted(source)}",
                "name the function's outputs with --fetch",
            )


def _require_live(order: list[Node], fetches: list[Port]) -> None:
    """A call cannot return a dead tensor: it would give an empty one."""
    liveness = Liveness(order, Frames(order))
    for port in filter(is_result, fetches):
        if any(literal.choices for literal in liveness.of(port)):
            raise GraphError(
                f"{quoted(port)} is dead when its branch is not taken",
                "name the function's outputs with --fetch",
            )


def _cut_at_feeds(
    graph: Graph, order: list[Node], ends: Interface, fetches: list[Port], *, take_all: bool
) -> tuple[list[Port], list[Node]]:
    """The arguments, and the nodes of the body. A Placeholder in a body could not be fed."""
    args = [node.out() for node in by_index([node for node in order if node.op in ARGS])]
    fed = dict.fromkeys([*args, *(ends.feeds if graph.feeds or not args else ())])

    def is_input(node: Node) -> bool:
        return node.out() in fed and (node.op in PLACEHOLDERS or node.op in ARGS)

    def needs(node: Node) -> list[Node]:
        data = (port.node for port in node.inputs if port not in fed)
        return [] if is_input(node) else [*data, *node.controls]

    needed = closure((port.node for port in fetches if port not in fed), needs)
    fed |= dict.fromkeys(
        n.out() for n in order if n in needed and n.op in PLACEHOLDERS and not n.inputs
    )
    if take_all:
        needed = closure([*needed, *(set(order) - upstream(port.node for port in fed))], needs)
    return list(fed), [n for n in order if n in needed and n.op not in RETVALS and not is_input(n)]


def _hand_over(graph: Graph, call: Node, fetches: list[Port], outside: set[Node]) -> None:
    """Each fetched node takes its values from the call, unless the outside needs it as it is."""
    outputs: dict[Node, dict[int, Port]] = {port.node: {} for port in fetches}
    for index, port in enumerate(filter(is_result, fetches)):
        outputs[port.node][max(port.index, 0)] = call.out(index)
    for node, ports in outputs.items():
        if node in outside:
            continue
        by_port = [
            ports.get(index, ports[max(ports)]) for index in range(max(ports, default=-1) + 1)
        ]
        if node.op in RETVALS:
            node.inputs = tuple(by_port)
        else:
            node.forward(by_port, map(graph.library.dtype, by_port))
        node.controls = (call,) if call.op == "StatefulPartitionedCall" else ()
