import re
from collections.abc import Mapping
from typing import Annotated

from graphtool.analysis.interface import resolve_key
from graphtool.analysis.reach import closure, used_names
from graphtool.analysis.shapes import (
    INPUT_SHAPES,
    OUTPUT_SHAPES,
    fits_shape,
    known_shape,
    shapes_attr,
)
from graphtool.errors import GraphError, UsageError, printable, quoted
from graphtool.ir.attrs import Attr, Attrs
from graphtool.ir.dtypes import Shape, shape_text
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.ops import ARGS, FUNCTIONAL_FLOW, PLACEHOLDERS
from graphtool.memory import Memo
from graphtool.steps import Option, transform


def _parse(text: str) -> Shape | None:
    if text.strip() == "*":
        return None
    inner = text.strip().strip("[]()").strip().removesuffix(",")
    sizes = [size.strip() for size in inner.split(",")] if inner else []
    if not all(re.fullmatch(r"\?|-1|None|[0-9]{1,18}", size) for size in sizes):
        raise UsageError(
            f"{quoted(text)} is no shape",
            "write it like ?,224,224,3; [] is a scalar, and * any shape",
        )
    return tuple(int(size) if size.isdigit() else -1 for size in sizes)


def _check_options(shapes: Mapping[str, str]) -> None:
    for text in shapes.values():
        _parse(text)


@transform("Edit", check_options=_check_options)
def set_shape(
    graph: Graph,
    *,
    shapes: Annotated[
        Mapping[str, str], Option("An input and its shape. Repeatable.", "NAME=SHAPE", ("--set",))
    ],
) -> None:
    """Set the shape of an input.

    In a shape, ? or -1 is an unknown size, [] a scalar and * any shape. The shapes that the file has
    cached at and below the input are cleared, in the functions that it reaches too. Whether the ops
    below can take the new shape is not checked.

    Example: graphtool set-shape model.pb --set 'image=?,224,224,3' -o sized.pb
    """
    inputs = {resolve_key(graph, name).node: _parse(text) for name, text in shapes.items()}
    below = closure(inputs, graph.consumers().__getitem__)
    reached = used_names(Graph(below, graph.library))
    functions = [function for function in graph.library.functions if function.name in reached]
    cleared = Memo(_without_shapes)
    for node in (*below, *(node for function in functions for node in function.nodes)):
        node.attrs = cleared[node.op, node.attrs]
    for function in functions:
        function.attrs = function.attrs.without(INPUT_SHAPES)
        kept = {key: attrs.without(OUTPUT_SHAPES) for key, attrs in function.arg_attrs.items()}
        function.arg_attrs = {position: attrs for position, attrs in kept.items() if attrs}
    for node, shape in inputs.items():
        _declare(graph, node, shape)


def _without_shapes(kind: tuple[str, Attrs]) -> Attrs:
    op, attrs = kind
    if op in FUNCTIONAL_FLOW and (shapes := attrs.get("output_shapes")):
        # Without this attr, a While's outputs would be taken to have the shapes of its inputs.
        attrs = attrs.updated(output_shapes=shapes_attr([None] * len(shapes.value.list.shape)))
    return attrs.without(OUTPUT_SHAPES)


def _declare(graph: Graph, node: Node, shape: Shape | None) -> None:
    if node.op in ARGS:
        node.attrs = node.attrs.updated({OUTPUT_SHAPES: shapes_attr([shape])})
        return
    if node.op not in PLACEHOLDERS:
        raise GraphError(
            f"{quoted(node)} is a {printable(node.op)}, and no input",
            "make it one with: prune --feed",
        )
    for default in node.inputs:
        if (held := known_shape(graph, default)) is not None and not fits_shape(held, shape):
            raise GraphError(
                f"the default value of {quoted(node)} has the shape {shape_text(held)}"
            )
    node.attrs = node.attrs.updated(shape=Attr.of_shape(shape))
