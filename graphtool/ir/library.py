"""Everything that a node's op can name: built-in ops, extra op signatures and functions."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from graphtool.errors import GraphError, quoted
from graphtool.ir.attrs import Attrs
from graphtool.ir.dtypes import UNKNOWN
from graphtool.ir.names import NamePool, identifier
from graphtool.ir.node import MissingNode, Node, Port
from graphtool.ir.ops import Signature, Types, builtin_ops
from graphtool.memory import Memo
from graphtool.proto.schema import FunctionDefLibrary, OpDef

if TYPE_CHECKING:
    from graphtool.ir.function import Function


class Library:
    """One library serves a graph and all of its functions."""

    def __init__(self, op_defs: Iterable[OpDef] = ()) -> None:
        self.functions: list[Function] = []  # A broken file may repeat a name.
        self.tables = FunctionDefLibrary()  # Gradients and unknown fields, without functions.
        self.op_defs = {op.name: op for op in op_defs}
        self.signatures: Memo[str, Signature | None] = Memo(self._find_signature)
        self._by_name: dict[str, Function] = {}
        self._output_indices: Memo[tuple[str, Attrs], dict[str, int]] = Memo(self._index_outputs)
        self._names: NamePool | None = None

    def __getitem__(self, name: str) -> Function:
        return self._by_name[name]

    def get(self, name: str) -> Function | None:
        return self._by_name.get(name)

    def add(self, function: Function) -> None:
        self.functions.append(function)
        self._by_name[function.name] = function
        self.signatures.pop(function.name, None)
        if self._names:
            self._names.taken.add(function.name)

    def retain(self, functions: Iterable[Function]) -> None:
        kept = list(functions)
        self.functions, self._by_name, self._names = [], {}, None
        self.forget_signatures()
        for function in kept:
            self.add(function)

    def forget_signatures(self) -> None:
        """Call this after a change to a function's signature."""
        self.signatures.clear()
        self._output_indices.clear()

    def sort_tables(self) -> None:
        self.tables.gradient.sort(key=lambda entry: (entry.function_name, entry.gradient_func))
        self.tables.registered_gradients.sort(
            key=lambda entry: (entry.registered_op_type, entry.gradient_func)
        )

    def fresh_name(self, wish: str) -> str:
        """A name for a new function, which no op or function has."""
        self._names = self._names or NamePool((*self._by_name, *self.op_defs, *builtin_ops()))
        return self._names.fresh(identifier(wish))

    def require(self, node: Node) -> Signature:
        """The signature of a node's op, for a step that cannot go on without it."""
        if isinstance(node, MissingNode):
            raise GraphError(f"the graph refers to {quoted(node)} but has no such node")
        if (signature := self.signatures[node.op]) is None:
            raise GraphError(
                f"node {quoted(node)} has the unknown op {quoted(node.op)}",
                "pass its signature with --op-defs FILE",
            )
        return signature

    def input_types(self, node: Node) -> Types | None:
        signature = self.signatures[node.op]
        return signature.input_types[node.attrs] if signature else None

    def output_types(self, node: Node) -> Types | None:
        signature = self.signatures[node.op]
        return signature.output_types[node.attrs] if signature else None

    def output_indices(self, node: Node) -> dict[str, int]:
        """The port for each spelling that a function body can use."""
        return self._output_indices[node.op, node.attrs]

    def dtype(self, port: Port) -> int:
        """The type of a tensor as its producer declares it, or UNKNOWN."""
        types = self.output_types(port.node) or ()
        return types[port.index] if 0 <= port.index < len(types) else UNKNOWN

    def _find_signature(self, op: str) -> Signature | None:
        if function := self._by_name.get(op):
            return Signature(function.signature)
        definition = builtin_ops().get(op) or self.op_defs.get(op)
        return definition and Signature(definition)

    def _index_outputs(self, kind: tuple[str, Attrs]) -> dict[str, int]:
        signature = self.signatures[kind[0]]
        names = signature.output_names[kind[1]] if signature else None
        return {name: index for index, name in enumerate(names or ())}
