from typing import Annotated

from graphtool.analysis.effects import is_handle
from graphtool.analysis.selection import require_ops, select
from graphtool.analysis.waits import may_run_functions
from graphtool.errors import GraphError, UsageError, counted, listing, quoted
from graphtool.ir.devices import parse_device
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.placement import colocation_groups
from graphtool.steps import NameFilter, OpFilter, Option, ScopeFilter, transform


def _check_options(device: str, **_: object) -> None:
    if parse_device(device) is None:
        raise UsageError(
            f"malformed device {quoted(device)}",
            "write it like /device:GPU:0, or /job:worker/task:1/device:CPU:0",
        )


@transform("Control edges and placement", check_options=_check_options)
def set_device(
    graph: Graph,
    *,
    device: Annotated[str, Option("Such as /device:GPU:0. Empty for none.", "DEVICE")],
    op: OpFilter = (),
    match: NameFilter = (),
    scope: ScopeFilter = (),
    if_unset: Annotated[bool, Option("Only where no device is set yet.")] = False,
) -> None:
    """Place all nodes, or a selection, on a device.

    Function bodies are included. Nodes that must share a device move together or not at all: those
    in one colocation group, and a variable with the ops that take its handle or reference.

    Example: graphtool set-device model.pb --device /device:GPU:0 --scope encoder -o gpu.pb
    """
    require_ops(graph, op)
    is_partial, matched = op or match or scope, False
    followers: list[str] = []
    for body in graph.with_functions():
        chosen = set(select(body, op=op, match=match, scope=scope) if is_partial else body.nodes)
        matched |= bool(chosen)
        groups = colocation_groups(body.nodes, lambda node: _ties(graph, node))
        found = (groups.get(node) or [node] for node in body.nodes if node in chosen)
        for group in {id(group): group for group in list(found)}.values():
            if not (if_unset and any(node.device for node in group)):
                followers += (node.name for node in group if node not in chosen)
                for node in group:
                    node.device = device
    if not matched:
        raise GraphError("no node is selected", "graphtool nodes takes the same filters")
    if followers:
        graph.tell(
            f"{counted(len(followers), 'more node')} had to go along: {listing(sorted(followers), 3)}"
        )


def _ties(graph: Graph, node: Node) -> list[Node]:
    """A call may take resources from several devices. Any other op runs where its resource is."""
    is_call = may_run_functions(graph.library, node.op, node.attrs)
    handles = (port.node for port in node.inputs if is_handle(graph.library.dtype(port)))
    return [*node.colocated_with, *(() if is_call else handles)]
