"""Which tensors are constants, directly or behind Identity nodes."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, NamedTuple

from graphtool.ir.attrs import Attr
from graphtool.ir.node import Node, Port

if TYPE_CHECKING:
    from graphtool.ir.tensors import Tensor


class Constant(NamedTuple):
    value: Attr
    waits: tuple[Node, ...]  # The control inputs on the way. They tie it to a branch or a loop.

    def read(self) -> Tensor | None:
        from graphtool.ir.tensors import read_tensor

        return read_tensor(self.value)


class Constants(dict[Port, Constant]):
    """Learns from nodes in topological order. A tensor that may be fed is no constant."""

    def __init__(self, feeds: Collection[Port]) -> None:
        self._fed = {port.node for port in feeds}

    def learn(self, node: Node) -> None:
        if node in self._fed:
            return
        if node.op == "Const" and "value" in node.attrs:
            self[node.out()] = Constant(node.attrs["value"], node.controls)
        elif node.op == "Identity" and (known := self.get(node.inputs[0])):
            self[node.out()] = Constant(known.value, self.waits([node.inputs[0]], node))

    def waits(self, ports: Iterable[Port], reader: Node) -> tuple[Node, ...]:
        """What a node waits for, itself and through these constant inputs."""
        inherited = (node for port in ports for node in self[port].waits)
        return tuple(dict.fromkeys((*inherited, *reader.controls)))
