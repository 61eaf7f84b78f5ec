from typing import Annotated

from graphtool.analysis.interface import CONTROL_RESULT
from graphtool.analysis.order import topological
from graphtool.analysis.selection import require_functions
from graphtool.analysis.shapes import OUTPUT_SHAPES
from graphtool.errors import GraphError, listing, quoted
from graphtool.ir.attrs import NO_ATTRS, Attr
from graphtool.ir.function import RESOURCE_ID, Function
from graphtool.ir.graph import Graph
from graphtool.ir.names import NamePool, is_legal, legal
from graphtool.ir.node import Node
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
    _number_boundary(function)
    _mark_control_results(function)

    pool = NamePool(
        node.name for node in order if is_legal(node.name) and node not in function.results
    )
    for node in order:
        if node in function.results:
            node.name = pool.fresh(legal(f"{node}_RetVal"))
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


def _number_boundary(function: Function) -> None:
    for index, arg in enumerate(function.args):
        arg.attrs = arg.attrs.updated(
            function.arg_attrs.get(index, NO_ATTRS).annotations(), index=Attr.of(i=index)
        )
        arg.attrs = arg.attrs.where(_holds_in_a_graph)
        if index in function.resource_ids:
            arg.attrs = arg.attrs.updated({RESOURCE_ID: Attr.of(i=function.resource_ids[index])})
    for index, result in enumerate(function.results):
        result.attrs = result.attrs.updated(index=Attr.of(i=index))


def _holds_in_a_graph(key: str, attr: Attr) -> bool:
    return key != "_class" and (key != OUTPUT_SHAPES or bool(attr.value.list.shape))


def _mark_control_results(function: Function) -> None:
    labels: dict[Node, list[bytes]] = {}
    for label, node in sorted(function.control_results.items()):
        labels.setdefault(node, []).append(label.encode())
    for node in labels.keys() - set(function.nodes):
        raise GraphError(f"the function's control_ret names the missing node {quoted(node)}")
    for node, own in labels.items():
        node.attrs = node.attrs.updated({CONTROL_RESULT: Attr.list_of(s=own)})
