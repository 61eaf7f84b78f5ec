"""A Graph becomes the canonical binary GraphDef. `docs/canonical-form.md` defines the bytes."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from graphtool.ir.attrs import Attr, Attrs, Weights
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node, Port
from graphtool.ir.order import canonical_order
from graphtool.ir.references import spell_in_body, with_colocation
from graphtool.memory import Memo
from graphtool.proto import canonical, wire
from graphtool.proto.schema import GraphDef
from graphtool.proto.wire import Buffer, delimited, nested


def encode(graph: Graph, *, keep_order: bool = False) -> list[Buffer]:
    """The bytes in pieces, of which large weights are views of their source."""
    encoder = _Encoder(keep_order)
    chunks = encoder.nodes(1, graph.nodes)
    if library := encoder.library(graph):
        chunks += nested(2, library)
    header = GraphDef()
    header.CopyFrom(graph.header)
    for field, value in header.ListFields():
        if field.message_type and not value.ByteSize():
            header.ClearField(field.name)  # type: ignore[arg-type]
    return [*chunks, canonical.serialize(header)]


class _Encoder:
    def __init__(self, keep_order: bool) -> None:
        self._keep_order = keep_order
        self._headers = {number: Memo(partial(wire.header, number)) for number in (1, 2, 3, 5)}
        self._ops = Memo(partial(_text_field, 2))
        self._devices = Memo(partial(_text_field, 4))
        self._keys: Memo[str, bytes] = Memo(lambda name: delimited(1, name.encode()))
        self._attrs = Memo(self._encode_attrs)
        self._colocated: Memo[tuple[Attrs, tuple[Node, ...]], Attrs] = Memo(
            lambda pair: with_colocation(*pair)
        )

    def nodes(
        self,
        number: int,
        nodes: list[Node],
        args: Iterable[Node] = (),
        spell: Callable[[Port], str] | None = None,
    ) -> list[Buffer]:
        """The hot loop of every save."""
        chunks: list[Buffer] = []
        small: list[bytes] = []
        node_header, name_header, input_header = (self._headers[n] for n in (number, 1, 3))
        ops, devices, encoded_attrs = self._ops, self._devices, self._attrs
        order = canonical_order(nodes, keep_order=self._keep_order, outside=args)
        if len(order) != len(nodes):
            raise AssertionError("a node that was removed from the graph is still in use")
        for node in order:
            name = node.name.encode()
            parts = [name and name_header[len(name)], name, ops[node.op]]
            for port in node.inputs:
                text = (spell(port) if spell else str(port) if port[1] else port[0].name).encode()
                parts += input_header[len(text)], text
            if node.controls:
                for text in sorted({f"^{control.name}".encode() for control in node.controls}):
                    parts += input_header[len(text)], text
            parts.append(devices[node.device])
            colocation = node.colocated_with
            attrs = encoded_attrs[
                self._colocated[node.attrs, colocation] if colocation else node.attrs
            ]
            if type(attrs) is bytes:
                parts += attrs, node.extra
                body = b"".join(parts)
                small += node_header[len(body)], body
            else:
                chunks += b"".join(small), *nested(number, [b"".join(parts), *attrs, node.extra])
                small.clear()
        return [*chunks, b"".join(small)]

    def library(self, graph: Graph) -> list[Buffer]:
        functions = [
            (function.name, self._function(function)) for function in graph.library.functions
        ]
        if len(dict(functions)) < len(functions):
            functions.sort(key=lambda pair: b"".join(pair[1]))
        functions.sort(key=lambda pair: pair[0])
        chunks = [chunk for _, function in functions for chunk in nested(1, function)]
        graph.library.sort_tables()
        rest = graph.library.tables.SerializeToString()
        return [*chunks, rest] if chunks or rest else []

    def _function(self, function: Function) -> list[Buffer]:
        spell = partial(spell_in_body, args=set(function.args), library=function.library)
        returns = {
            result.name: spell(result.inputs[0]) for result in function.results if result.inputs
        }
        signature = function.signature
        chunks: list[Buffer] = [
            delimited(
                1,
                canonical.serialize(signature) if signature.attr else signature.SerializeToString(),
            ),
            *self.nodes(3, function.inner_nodes(), function.args, spell),
            *_text_map(4, function.stray_returns | returns),
            *_attr_map(5, function.attrs),
            *_text_map(6, {label: node.name for label, node in function.control_results.items()}),
        ]
        for position, attrs in sorted(function.arg_attrs.items()):
            chunks += nested(7, [b"\x08", wire.varint(position), *nested(2, _attr_map(1, attrs))])
        for position, identity in sorted(function.resource_ids.items()):
            chunks += nested(8, [b"\x08", wire.varint(position), b"\x10", wire.varint(identity)])
        chunks.append(function.extra)
        return chunks if memoryview in map(type, chunks) else [b"".join(chunks)]

    def _encode_attrs(self, attrs: Attrs) -> bytes | list[Buffer]:
        if Weights in map(type, attrs.values()):
            return _attr_map(5, attrs)
        entry_header, value_header, parts = self._headers[5], self._headers[2], []
        for name in sorted(attrs):
            value = attrs[name].encoded
            entry = self._keys[name] + value_header[len(value)] + value
            parts += [entry_header[len(entry)], entry]
        return b"".join(parts)


def _text_field(number: int, text: str) -> bytes:
    return delimited(number, text.encode()) if text else b""


def _text_map(number: int, entries: Mapping[str, str]) -> Iterable[bytes]:
    for key, value in sorted(entries.items()):
        yield delimited(number, delimited(1, key.encode()) + delimited(2, value.encode()))


def _attr_map(number: int, attrs: Mapping[str, Attr]) -> list[Buffer]:
    entries = (_attr_entry(number, name, attrs[name].chunks()) for name in sorted(attrs))
    return [chunk for entry in entries for chunk in entry]


def _attr_entry(number: int, name: str, value: list[Buffer]) -> list[Buffer]:
    return nested(number, [delimited(1, name.encode()), *nested(2, value)])
