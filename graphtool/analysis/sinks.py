"""The nodes that nothing waits for, and which of them a user is likely to want."""

import re

from graphtool.analysis.frames import Frames
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.ops import ARGS, ENTERS, PLACEHOLDERS, SWITCHES
from graphtool.ir.order import sinks

_HOUSEKEEPING_OP = re.compile(
    r"Save|Restore|Assign|Apply|Summary|Initiali[sz]e|Queue(Close|Enqueue|Size)|MakeIterator|"
    r"LookupTableImport|Assert|Print"
)
_HOUSEKEEPING_NAME = re.compile(
    r"(^|/)(save|saver|init|gradients|report_uninitialized\w*|global_step|read|Read|train|Adam)"
    r"(_\d+)?(/|$)"
)


def fetchable_sinks(graph: Graph) -> list[Node]:
    """The sinks, less what v1 control flow leaves behind: nodes in loops, and unused pivots."""
    ends = [node for node in sinks(graph.nodes) if not _is_pivot(node)]
    if any(node.op in ENTERS for node in graph.nodes):
        frames = Frames(graph.ordered())
        return [node for node in ends if frames.of_outputs(node) is None]
    return ends


def _is_pivot(node: Node) -> bool:
    """`tf.cond` always makes `switch_t` and `switch_f`: its predicate, switched on itself."""
    if node.op != "Identity" or len(node.inputs) != 1:
        return False
    switch = node.inputs[0].node
    return switch.op in SWITCHES and len(switch.inputs) == 2 and len(set(switch.inputs)) == 1


def likely_outputs(graph: Graph) -> list[Node]:
    """The sinks, with results of the model first, and savers, initializers and optimizers last."""
    ends = fetchable_sinks(graph)
    depth: dict[Node, int] = {}  # Of the longest path from an input, where there is one.
    if sum(not is_housekeeping(graph, node) for node in ends) > 1:
        inputs = ARGS | PLACEHOLDERS | set(filter(is_input_pipeline, {n.op for n in graph.nodes}))
        for node in graph.ordered():
            longest = 0 if node.op in inputs else -1
            for producer, _ in node.inputs:
                longest = max(longest, depth.get(producer, -1))
            if longest >= 0:
                depth[node] = longest + 1

    def rank(node: Node) -> tuple[int, ...]:
        # Exporters give outputs short names, mostly by an Identity.
        plainness = 2 if "/" in node.name else int(node.op != "Identity")
        return is_housekeeping(graph, node), node not in depth, plainness, -depth.get(node, 0)

    return sorted(ends, key=rank)


def is_housekeeping(graph: Graph, node: Node) -> bool:
    return bool(
        graph.library.output_types(node) == ()
        or node.op in PLACEHOLDERS
        or _HOUSEKEEPING_OP.search(node.op)
        or _HOUSEKEEPING_NAME.search(node.name)
    )


def is_input_pipeline(op: str) -> bool:
    return op.startswith(("QueueDequeue", "IteratorGetNext", "MultiDeviceIteratorGetNext"))
