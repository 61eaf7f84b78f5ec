"""A library function: a graph whose interface is its signature."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from graphtool.errors import quoted
from graphtool.ir.attrs import NO_ATTRS, Attrs, type_attrs
from graphtool.ir.graph import Graph
from graphtool.ir.library import Library
from graphtool.ir.names import NamePool
from graphtool.ir.node import Node, Port, copy_subgraph
from graphtool.proto.schema import OpDef

RESOURCE_ID = "_resource_arg_unique_id"  # An entry of `resource_ids`, on an _Arg of a main graph.


class Function(Graph):
    """Arguments and results are `_Arg` and `_Retval` nodes, so edits treat them like any other.

    They match the signature by position and carry its names. A result has no control inputs,
    because a FunctionDef has no way to spell them.
    """

    def __init__(self, signature: OpDef, library: Library) -> None:
        super().__init__(library=library)
        self.signature = signature
        self.attrs = NO_ATTRS
        self.args = [self.add(_boundary("_Arg", arg)) for arg in signature.input_arg]
        self.results = [self.add(_boundary("_Retval", arg)) for arg in signature.output_arg]
        self.control_results: dict[str, Node] = {}
        self.arg_attrs: dict[int, Attrs] = {}  # By position, as are the ids.
        self.resource_ids: dict[int, int] = {}
        self.stray_returns: dict[str, str] = {}  # In a broken file: `ret` keys with no output.
        self.extra = b""  # The FunctionDef's unknown fields.
        self.is_template = bool(signature.attr)  # Ports and types await the caller's attrs.

    @property
    def name(self) -> str:
        return self.signature.name

    @property
    def title(self) -> str:
        return f"function {quoted(self.name)}"

    def bodies(self) -> list[Graph]:
        return [self]

    def copy(self, name: str) -> Function:
        """Under another name. It is not added to the library."""
        twin, copies = copy.copy(self), copy_subgraph(self.nodes)
        twin.signature = OpDef.FromString(self.signature.SerializeToString())
        twin.signature.name = name
        twin.nodes = list(copies.values())
        twin.args, twin.results = [copies[n] for n in self.args], [copies[n] for n in self.results]
        twin.control_results = {k: copies.get(n, n) for k, n in self.control_results.items()}
        twin.arg_attrs, twin.resource_ids = dict(self.arg_attrs), dict(self.resource_ids)
        return twin

    def inner_nodes(self) -> list[Node]:
        """The nodes that the FunctionDef lists."""
        boundary = {*self.args, *self.results}
        return [node for node in self.nodes if node not in boundary]

    def name_pool(self) -> NamePool:
        pool = super().name_pool()
        pool.taken.update(f"{result.name}_RetVal" for result in self.results)  # TensorFlow's own.
        return pool

    def add_arg(self, name: str, dtype: Any) -> Node:
        arg = _boundary("_Arg", self.signature.input_arg.add(name=name, type=dtype))
        self.args.append(self.add(arg))
        return arg

    def add_result(self, name: str, dtype: Any, port: Port) -> Node:
        result = _boundary("_Retval", self.signature.output_arg.add(name=name, type=dtype))
        result.inputs = (port,)
        self.results.append(self.add(result))
        return result

    def retype(self, args: Mapping[int, Any], results: Mapping[int, Any]) -> None:
        """Give arguments and results other types, by position, and drop what described the old."""
        sides = (
            (args, self.args, self.signature.input_arg),
            (results, self.results, self.signature.output_arg),
        )
        for types, nodes, definitions in sides:
            for position, dtype in types.items():
                nodes[position].attrs = type_attrs(dtype)
                definitions[position].Clear()
                definitions[position].name, definitions[position].type = nodes[position].name, dtype
        for position in args:
            self.arg_attrs.pop(position, None)
            self.resource_ids.pop(position, None)

    def set_control_results(self, results: Mapping[str, Node]) -> None:
        self.control_results = dict(results)
        self.signature.control_output[:] = sorted(results)

    def redirect(
        self, ports: Mapping[Port, Port], controls: Mapping[Node, Node] | None = None
    ) -> None:
        super().redirect(ports, controls)
        for label, node in self.control_results.items():
            self.control_results[label] = (controls or {}).get(node, node)


def _boundary(op: str, arg: OpDef.ArgDef) -> Node:
    return Node(arg.name, op, attrs=type_attrs(arg.type))
