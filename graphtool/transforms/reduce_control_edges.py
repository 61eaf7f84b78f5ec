from collections.abc import Iterator

from graphtool.analysis.effects import Effects
from graphtool.analysis.interface import feeds
from graphtool.analysis.order import topological
from graphtool.analysis.waits import Proofs, runs_on_dead_input
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.rewrite.cleanup import sweeping
from graphtool.steps import transform

_BATCH = 4096  # Sources followed at a time, one bit each. It bounds the memory for each node.


@transform("Control edges and placement")
def reduce_control_edges(graph: Graph) -> None:
    """Remove control edges that change nothing.

    These are edges that another path implies, and edges from a constant or NoOp that has no inputs.
    No path counts if it crosses a fed tensor, a call, or v1 control flow other than Switch, and the
    inputs of Merge and ControlTrigger stay as they are.

    Example: graphtool reduce-control-edges model.pb -o lean.pb
    """
    effects = Effects(graph.library)
    for body in graph.bodies():
        if any(node.controls for node in body.nodes):
            with sweeping(body, effects):
                order = topological(body)
                waiters = [node for node in order if node.controls and not runs_on_dead_input(node)]
                for node in waiters:
                    node.controls = tuple(filter(_guards_something, node.controls))
                for node, implied in _implied_edges(
                    order, waiters, Proofs(body.library, feeds(body))
                ):
                    node.controls = tuple(c for c in node.controls if c not in implied)


def _guards_something(source: Node) -> bool:
    return source.op not in ("Const", "NoOp") or bool(source.controls)


def _implied_edges(
    order: list[Node], waiters: list[Node], proofs: Proofs
) -> Iterator[tuple[Node, set[Node]]]:
    """Each batch of sources is followed only from its first source to its last waiter."""
    position = {node: index for index, node in enumerate(order)}
    last_use = {source: position[node] for node in waiters for source in node.controls}
    sources = sorted(last_use, key=position.__getitem__)
    behind = [proofs.behind(node) for node in order] if sources else []
    proven = {node: (set(proofs.read_by(node)), node.controls) for node in waiters if node.controls}
    implied: dict[Node, set[Node]] = {
        node: read & {*controls} for node, (read, controls) in proven.items()
    }
    for start in range(0, len(sources), _BATCH):
        bits = {source: 1 << bit for bit, source in enumerate(sources[start : start + _BATCH])}
        beyond: dict[Node, int] = {}  # The sources that each node proves, apart from itself.
        for index in range(position[sources[start]], max(map(last_use.__getitem__, bits)) + 1):
            node, mask = order[index], 0
            for producer in behind[index]:
                mask |= beyond.get(producer, 0) | bits.get(producer, 0)
            if mask:
                beyond[node] = mask
            if node in proven:
                read, controls = proven[node]
                indirect = 0
                for producer in (*read, *controls):
                    indirect |= beyond.get(producer, 0)
                implied[node].update(c for c in controls if bits.get(c, 0) & indirect)
    return iter(implied.items())
