from collections.abc import Sequence
from typing import Annotated

from graphtool.analysis.interface import (
    by_index,
    chosen_fetches,
    feeds,
    likely_outputs,
    require_one_signature,
)
from graphtool.analysis.reach import upstream
from graphtool.analysis.selection import require_ops
from graphtool.errors import GraphError, listing, quoted
from graphtool.ir.attrs import Attr
from graphtool.ir.graph import Graph
from graphtool.ir.node import CONTROL, Node
from graphtool.ir.ops import ARGS, RETVALS
from graphtool.rewrite.cleanup import prune_functions
from graphtool.rewrite.placeholders import cut, placeholder_attrs
from graphtool.steps import Option, transform


@transform("Core", new_interface=True)
def prune(
    graph: Graph,
    *,
    keep_op: Annotated[
        Sequence[str],
        Option("Keep nodes of this op, needed or not. Repeatable.", "TYPE", commas=True),
    ] = (),
) -> None:
    """Keep only what the fetches need.

    Each tensor given with --feed becomes a Placeholder of its type and known shape, and what led
    to it goes. So do dead nodes in function bodies, and functions that nothing reaches. _Arg nodes
    always stay. A node that is held only by a colocation hint goes, and leaves its device to the
    nodes that followed it. Without --fetch, the fetches are the signature's outputs or the
    _Retval nodes.

    Example: graphtool prune train.pbtxt --feed images --fetch logits -o infer.pb
    """
    require_ops(graph, keep_op)
    require_one_signature(graph)
    if not (roots := chosen_fetches(graph)):
        likely = likely_outputs(graph)
        hint = f"name the outputs with --fetch; likely ones are {listing(likely)}"
        raise GraphError("nothing says what to keep", hint if likely else "")
    retvals = [node for node in graph.nodes if node.op in RETVALS]
    roots += [node.out(CONTROL) for node in graph.nodes if node.op in ARGS or node.op in keep_op]

    fed = feeds(graph) if graph.feeds else []
    stand_ins = {
        port: Node("", "Placeholder", attrs=placeholder_attrs(graph, port, graph.nodes))
        for port in fed
        if port.node.op not in ("Placeholder", "PlaceholderV2", *ARGS)
    }
    roots = cut(graph, stand_ins, roots + fed) if stand_ins else roots + fed

    graph.retain(upstream(port.node for port in roots))
    _close_index_gaps(graph, retvals)
    prune_functions(graph, keep_op)


def _close_index_gaps(graph: Graph, retvals_before: list[Node]) -> None:
    retvals = [node for node in graph.nodes if node.op in RETVALS]
    if len(retvals) < len(retvals_before):
        for index, node in enumerate(by_index(retvals)):
            if node.attrs.get("index") != Attr.of(i=index):
                node.attrs = node.attrs.updated(index=Attr.of(i=index))
                graph.tell(f"retval {quoted(node)} now has index {index}")
