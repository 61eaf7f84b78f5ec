from collections.abc import Sequence
from typing import Annotated

from graphtool.analysis.interface import (
    feeds,
    require_fetches,
)
from graphtool.analysis.reach import upstream
from graphtool.analysis.selection import require_ops
from graphtool.analysis.setup import setup_nodes, setup_writes
from graphtool.errors import listing
from graphtool.ir.graph import Graph
from graphtool.ir.node import CONTROL
from graphtool.ir.ops import ARGS, RETVALS
from graphtool.rewrite.cleanup import prune_functions
from graphtool.rewrite.placeholders import close_index_gaps, cut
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
    roots = require_fetches(graph)
    retvals = [node for node in graph.nodes if node.op in RETVALS]
    roots += [node.out(CONTROL) for node in graph.nodes if node.op in ARGS or node.op in keep_op]

    fed = feeds(graph) if graph.feeds else []
    inner = [port for port in fed if port.node.op not in ("Placeholder", "PlaceholderV2", *ARGS)]
    roots = cut(graph, inner, roots + fed) if inner else roots + fed

    kept = upstream(port.node for port in roots)
    if (setup := setup_nodes(graph)) and setup_writes(graph, setup, kept):
        graph.tell(
            f"nothing is left to fill the lookup tables: to keep that, fetch {listing(setup)}"
        )
    graph.retain(kept)
    if not set(retvals) <= kept:
        close_index_gaps(graph, RETVALS)
    prune_functions(graph, keep_op)
