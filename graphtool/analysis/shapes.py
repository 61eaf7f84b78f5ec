"""The shapes that a file records. Nothing is inferred from ops."""

from collections.abc import Sequence

from graphtool.ir.attrs import Attr
from graphtool.ir.dtypes import UNKNOWN, Shape, shape_from_proto, shape_to_proto
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node, Port
from graphtool.ir.ops import PLACEHOLDERS

OUTPUT_SHAPES = "_output_shapes"
INPUT_SHAPES = "_input_shapes"  # Of a function.
_LAST_PRODUCER_WITHOUT_SCALAR_PLACEHOLDERS = 21  # Until then, an empty shape meant "unknown".


def known_shape(graph: Graph, port: Port) -> Shape | None:
    seen = set()
    while (shape := _recorded(graph, port)) is None and port not in seen:
        seen.add(port)
        if port.node.op == "Identity" and port.node.inputs:
            port = port.node.inputs[0]
    return shape


def _recorded(graph: Graph, port: Port) -> Shape | None:
    node, index = port
    if node.op == "Const" and (value := node.attrs.get("value")):
        tensor = value.tensor_header()
        return tensor and shape_from_proto(tensor.tensor_shape)
    cached = node.attrs.get(OUTPUT_SHAPES)
    shapes = cached.value.list.shape if cached else []
    if 0 <= index < len(shapes) and not shapes[index].unknown_rank:
        return shape_from_proto(shapes[index])
    if (node.op in PLACEHOLDERS or node.op == "VariableV2") and "shape" in node.attrs:
        shape = shape_from_proto(node.attr("shape").shape)
        is_old = graph.header.versions.producer <= _LAST_PRODUCER_WITHOUT_SCALAR_PLACEHOLDERS
        return None if shape == () and is_old and node.op == "Placeholder" else shape
    return None


def fits_shape(actual: Sequence[int], declared: Shape | None) -> bool:
    if declared is None:
        return True
    pairs = zip(actual, declared, strict=False)
    return len(actual) == len(declared) and all(-1 in pair or pair[0] == pair[1] for pair in pairs)


def variable_type(node: Node) -> tuple[int, Shape | None]:
    dtype, shape = node.attrs.get("dtype"), node.attrs.get("shape")
    sizes = shape_from_proto(shape.value.shape) if shape else None
    return dtype.value.type if dtype else UNKNOWN, sizes


def shapes_attr(shapes: list[Shape | None]) -> Attr:
    return Attr.list_of(shape=map(shape_to_proto, shapes))
