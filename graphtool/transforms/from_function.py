from typing import Annotated

from graphtool.analysis.order import topological
from graphtool.analysis.selection import require_functions
from graphtool.errors import GraphError, listing, quoted
from graphtool.ir.attrs import NO_ATTRS
from graphtool.ir.graph import Graph
from graphtool.ir.names import NamePool, is_legal, legal
from graphtool.rewrite.boundary import RETVAL_SUFFIX, spell_out_signature
from graphtool.rewrite.calls import require_numbered_ports
from graphtool.rewrite.cleanup import remove_unused_functions
from graphtool.rewrite.naming import set_name
from graphtool.rewrite.templates import instantiate
from graphtool.steps import Option, transform


@transform("Functions", new_interface=True)
def from_function(
    graph: Graph, *, name: Annotated[str, Option("The function to take.", "NAME")]
) -> None:
    """Turn a library function into a graph of its own.

    Arguments become _Arg nodes, outputs become _Retval nodes named OUTPUT_RetVal, and the functions
    that it needs stay. Control outputs get the attr _control_result, so that to-function gives the
    function back.

    Example: graphtool from-function model.pb --name block | graphtool strip-retvals --args > block.pb
    """
    function, *others = require_functions(graph, name)
    if others:
        raise GraphError(f"{len(others) + 1} functions match {quoted(name)}")
    function = instantiate(function, NO_ATTRS) if function.is_template else function.copy(name)
    order = topological(function)
    if not order:
        raise GraphError(f"function {quoted(name)} has no arguments, outputs or nodes")
    require_numbered_ports(function, order)
    spell_out_signature(function)

    pool = NamePool(
        node.name for node in order if is_legal(node.name) and node not in function.results
    )
    for node in order:
        if node in function.results:
            node.name = pool.fresh(legal(node.name + RETVAL_SUFFIX))
        elif not is_legal(node.name):
            set_name(node, pool.fresh(legal(node.name)))
    graph.nodes = function.nodes
    graph.retain(set(graph.nodes))  # A body tolerates colocation with a missing node.
    graph.feeds = graph.fetches = ()
    graph.origin = graph.origin._replace(signatures={}, signature=None)
    remove_unused_functions(graph)
    if function.attrs:
        graph.explain(
            f"a graph has no place for the function's attrs: {listing(sorted(function.attrs))}"
        )
