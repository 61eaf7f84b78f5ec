from collections.abc import Sequence
from typing import Annotated

from graphtool.analysis.selection import matcher, require_functions
from graphtool.ir.graph import Graph
from graphtool.rewrite.inlining import MOST_NEW_NODES, inline_calls
from graphtool.steps import Option, transform


@transform("Functions")
def inline(
    graph: Graph,
    *,
    function: Annotated[
        Sequence[str], Option("Only functions whose names match. Repeatable.", "GLOB")
    ] = (),
    max_nodes: Annotated[
        int, Option(f"Refuse to make more nodes than this: {MOST_NEW_NODES:,} by default.", "N")
    ] = MOST_NEW_NODES,
) -> None:
    """Replace calls by the bodies of their functions.

    This goes through nested calls and into the bodies of If and While, and keeps side effects,
    deadness, loop frames and devices. Functions that become unreachable go. Calls stay if their
    function is recursive, is marked _noinline, _XlaMustCompile or api_implements, or holds state
    that several calls share, such as a seeded random stream: -v says which.

    Example: graphtool inline export/ -o flat.pb
    """
    for glob in function:
        require_functions(graph, glob)
    inline_calls(graph, matcher(function or ["*"]), max_nodes)
