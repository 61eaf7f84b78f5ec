"""Nodes, and the ports that join them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import NamedTuple

from graphtool.errors import GraphError, quoted
from graphtool.ir.attrs import NO_ATTRS, Attr, Attrs, type_attrs
from graphtool.ir.ops import builtin_defaults
from graphtool.proto.schema import AttrValue, NodeDef

CONTROL = -1  # The port that says only that a node has run.
# The attr that marks a function's control results in a plain graph, which has no field for them.
CONTROL_RESULT = "_control_result"


class Port(NamedTuple):
    """One output of a node."""

    node: Node
    index: int  # type: ignore[assignment]

    def __str__(self) -> str:
        return self.node.name if self.index <= 0 else f"{self.node.name}:{self.index}"


node_of: Callable[[Port], Node] = itemgetter(0)  # For loops over every edge.


class Node:
    """An operation. Inputs, controls and colocation are references, so a rename is free."""

    __slots__ = ("attrs", "colocated_with", "controls", "device", "extra", "inputs", "name", "op")

    def __init__(
        self,
        name: str,
        op: str,
        inputs: tuple[Port, ...] = (),
        attrs: Attrs = NO_ATTRS,
        controls: tuple[Node, ...] = (),
        device: str = "",
        colocated_with: tuple[Node, ...] = (),
        extra: bytes = b"",
    ) -> None:
        self.name = name
        self.op = op
        self.inputs = inputs
        self.attrs = attrs
        self.controls = controls
        self.device = device
        self.colocated_with = colocated_with
        self.extra = extra  # The NodeDef's other fields, encoded: debug info, unknown fields.

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<{self.op} {self.name!r}>"

    def out(self, index: int = 0) -> Port:
        return Port(self, index)

    def producers(self) -> list[Node]:
        """The nodes that this one waits for, over data and control edges."""
        return [*map(node_of, self.inputs), *self.controls]

    def attr(self, name: str) -> AttrValue:
        """The value of an attr, or else its default in TensorFlow's op table."""
        attr = self.attrs.get(name) or builtin_defaults(self.op).get(name)
        if attr is None:
            raise GraphError(f"{self.op} node {quoted(self)} has no attr {quoted(name)}")
        return attr.value

    def wait_for(self, nodes: Iterable[Node]) -> None:
        """Add control inputs, without repeats."""
        self.controls = tuple(dict.fromkeys((*self.controls, *nodes)))

    def become(self, op: str, inputs: Iterable[Port] = (), attrs: Attrs = NO_ATTRS) -> None:
        """Turn into another op, with the same name, readers, control inputs and placement."""
        if mark := self.attrs.get(CONTROL_RESULT):
            attrs = attrs.updated({CONTROL_RESULT: mark})
        self.op, self.inputs, self.attrs = op, tuple(inputs), attrs
        self.forget_full_type()

    def forward(self, ports: Iterable[Port], dtypes: Iterable[int]) -> None:
        """Turn into a node that only passes these tensors on: Identity, IdentityN or NoOp."""
        types = list(dtypes)
        if len(types) == 1:
            self.become("Identity", ports, type_attrs(types[0]))
        elif types:
            self.become("IdentityN", ports, Attrs(T=Attr.list_of(type=types)))
        else:
            self.become("NoOp")

    def forget_full_type(self) -> None:
        """Drop the cached description of the outputs, after a change to them."""
        if self.extra:
            rest = NodeDef.FromString(self.extra)
            rest.ClearField("experimental_type")
            self.extra = rest.SerializeToString()


def copy_nodes(nodes: Iterable[Node]) -> dict[Node, Node]:
    """A copy of each node. Its edges still lead to the originals."""
    return {
        n: Node(n.name, n.op, n.inputs, n.attrs, n.controls, n.device, n.colocated_with, n.extra)
        for n in nodes
    }


def copy_subgraph(nodes: Iterable[Node]) -> dict[Node, Node]:
    """A copy of each node, with the edges among them leading to the copies."""
    copies = copy_nodes(nodes)
    for node in copies.values():
        node.inputs = tuple(Port(copies.get(source, source), k) for source, k in node.inputs)
        node.controls = tuple(copies.get(control, control) for control in node.controls)
        node.colocated_with = tuple(copies.get(target, target) for target in node.colocated_with)
    return copies


class MissingNode(Node):
    """Stands for a name that the file refers to but does not define. It is in no graph."""

    __slots__ = ()

    def __init__(self, name: str) -> None:
        super().__init__(name, "")
