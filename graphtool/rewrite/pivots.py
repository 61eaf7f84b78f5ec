"""Control edges that stand for a tensor."""

from graphtool.ir.attrs import type_attrs
from graphtool.ir.dtypes import value_type
from graphtool.ir.graph import Graph
from graphtool.ir.names import NamePool
from graphtool.ir.node import Node, Port
from graphtool.ir.ops import SWITCHES


def pivot(body: Graph, port: Port, names: NamePool) -> Node:
    """A node that runs just when a tensor is live. A Switch itself runs on both of its branches."""
    if port.node.op not in SWITCHES:
        return port.node
    attrs = type_attrs(value_type(body.library.dtype(port)))
    return body.add(Node(names.fresh(f"{port.node}/pivot"), "Identity", (port,), attrs))
