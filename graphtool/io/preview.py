"""The text form for a terminal, with large tensors left out."""

import re

from graphtool.errors import byte_size
from graphtool.io import text
from graphtool.io.encode import encode
from graphtool.ir.attrs import Attr, Attrs
from graphtool.ir.graph import Graph
from graphtool.proto.schema import TensorProto

_LONGEST_SHOWN = 256
_ELIDED = re.compile(rb'tensor_content: "(<[^"]* elided>)"')


def preview(graph: Graph, keep_order: bool) -> bytes:
    """Changes the graph. What is left out is marked so that the text cannot parse as a graph."""
    for body in graph.with_functions():
        body.edit_attrs(
            lambda _, attrs: Attrs((name, _elide(attr)) for name, attr in attrs.items())
        )
    rendered = text.render(b"".join(encode(graph, keep_order=keep_order)))
    return _ELIDED.sub(rb"... \1", rendered)


def _elide(attr: Attr) -> Attr:
    if attr.size <= _LONGEST_SHOWN or (tensor := attr.tensor_header()) is None:
        return attr
    marker = f"<{byte_size(attr.size)} elided>".encode()
    return Attr.of(
        tensor=TensorProto(
            dtype=tensor.dtype, tensor_shape=tensor.tensor_shape, tensor_content=marker
        )
    )
