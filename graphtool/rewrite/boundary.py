"""A function's signature as the `_Arg` and `_Retval` nodes of a plain graph, and back."""

from collections.abc import Container, Mapping, Sequence

from graphtool.analysis.shapes import OUTPUT_SHAPES, known_shape, shapes_attr
from graphtool.errors import GraphError, quoted
from graphtool.ir.attrs import NO_ATTRS, Attr, type_attrs
from graphtool.ir.dtypes import RESOURCE, is_ref
from graphtool.ir.function import RESOURCE_ID, Function
from graphtool.ir.graph import Graph
from graphtool.ir.node import CONTROL, CONTROL_RESULT, Node, Port, copy_subgraph
from graphtool.ir.ops import RETVALS
from graphtool.ir.references import COLOCATION
from graphtool.rewrite.calls import make_function, tensor_type

RETVAL_SUFFIX = "_RetVal"


def is_result(fetch: Port) -> bool:
    """Otherwise the fetch is a control result."""
    return fetch.index != CONTROL or fetch.node.op in RETVALS


def function_of(
    graph: Graph,
    name: str,
    nodes: Sequence[Node],
    fed: Sequence[Port],
    fetches: Sequence[Port],
    effects: Container[Node],
) -> Function:
    """A new function with copies of the nodes, from the fed tensors to the fetches."""
    library, names = graph.library, graph.name_pool()
    holders: dict[Port, Node] = {}  # A result can have no control inputs, and be no reference.
    results = []
    for fetch in filter(is_result, fetches):
        node, is_retval = fetch.node, fetch.node.op in RETVALS
        source, waits = (node.inputs[0], node.controls) if is_retval else (fetch, ())
        dtype = tensor_type(library, source, [node])
        if waits or is_ref(library.dtype(source)):
            wish = names.fresh(f"{node}/value")
            holders[fetch] = Node(wish, "Identity", (source,), type_attrs(dtype), waits)
            source = holders[fetch].out()
        results.append((str(fetch).removesuffix(RETVAL_SUFFIX), dtype, source))
    copies = copy_subgraph([*nodes, *holders.values()])
    for copy in copies.values():
        copy.attrs = copy.attrs.without(CONTROL_RESULT)
    function = make_function(
        library,
        name,
        list(copies.values()),
        [(str(port), tensor_type(library, port, nodes), port) for port in fed],
        [(key, dtype, Port(copies.get(n, n), index)) for key, dtype, (n, index) in results],
        _control_results(fetches, copies),
        {copy for node, copy in copies.items() if node in effects},
    )
    for position, port in enumerate(fed):
        _describe_arg(graph, function, position, port)
    return function


def _control_results(fetches: Sequence[Port], copies: Mapping[Node, Node]) -> dict[str, Node]:
    results = {}
    for node in (fetch.node for fetch in fetches if not is_result(fetch)):
        mark = node.attrs.get(CONTROL_RESULT)
        for label in (mark and mark.value.list.s) or [node.name.encode()]:
            results[label.decode(errors="replace")] = copies.get(node, node)
    return results


def _describe_arg(graph: Graph, function: Function, position: int, port: Port) -> None:
    attrs = port.node.attrs.annotations().without(CONTROL_RESULT)
    shape = known_shape(graph, port)
    if shape is not None and function.signature.input_arg[position].type != RESOURCE:
        attrs = attrs.updated({OUTPUT_SHAPES: shapes_attr([shape])})
    if RESOURCE_ID in attrs:
        function.resource_ids[position] = attrs[RESOURCE_ID].value.i
    if attrs := attrs.without(RESOURCE_ID):
        function.arg_attrs[position] = attrs


def spell_out_signature(function: Function) -> None:
    """Move what the signature says into the attrs of the nodes, which can then stand alone."""
    for index, arg in enumerate(function.args):
        own = function.arg_attrs.get(index, NO_ATTRS).annotations().where(_holds_in_a_graph)
        arg.attrs = arg.attrs.updated(own, index=Attr.of(i=index))
        if index in function.resource_ids:
            arg.attrs = arg.attrs.updated({RESOURCE_ID: Attr.of(i=function.resource_ids[index])})
    for index, result in enumerate(function.results):
        result.attrs = result.attrs.updated(index=Attr.of(i=index))
    labels: dict[Node, list[bytes]] = {}
    for label, node in sorted(function.control_results.items()):
        labels.setdefault(node, []).append(label.encode())
    if missing := labels.keys() - set(function.nodes):
        raise GraphError(f"a control_ret names the missing node {quoted(min(map(str, missing)))}")
    for node, names in labels.items():
        node.attrs = node.attrs.updated({CONTROL_RESULT: Attr.list_of(s=names)})


def _holds_in_a_graph(key: str, attr: Attr) -> bool:
    return key != COLOCATION and (key != OUTPUT_SHAPES or bool(attr.value.list.shape))
