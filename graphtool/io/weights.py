"""Cutting large tensors out of an encoded graph, so that protobuf never copies them."""

from __future__ import annotations

import os
from collections.abc import Callable

from graphtool.ir.attrs import CONTENT_FIELD, LARGE, TENSOR_FIELD, Attr, Weights
from graphtool.proto import wire
from graphtool.proto.schema import TensorProto

# The ways from a GraphDef to its attr entries, by field number.
_Route = dict[int, "_Route | None"]
_NODE: _Route = {5: None}
_GRAPH: _Route = {1: _NODE, 2: {1: {3: _NODE}}}

# TensorProto fields whose items have a fixed width, so that any bytes are canonical.
_ITEM_WIDTHS = {CONTENT_FIELD: 1, 5: 4, 6: 8, 9: 4, 12: 8}


class Skeleton:
    """An encoded graph in which a short stub stands for each attr entry with large weights."""

    def __init__(self, graph_def: memoryview, check_source: Callable[[], None]) -> None:
        self.stubs: dict[bytes, tuple[str, Attr]] = {}
        self._check_source = check_source
        self._stub_prefix = os.urandom(12)  # So that no file can imitate a stub.
        self.encoded = self._hollow(graph_def, _GRAPH)

    def _hollow(self, message: memoryview, route: _Route) -> bytes:
        parts: list[wire.Buffer] = []
        done = 0
        for field in wire.fields(message, at_least=LARGE):
            if field.number in route:
                onward = route[field.number]
                inner = self._hollow(field.payload, onward) if onward else self._stub(field.payload)
                if inner is not None:
                    parts += message[done : field.start], wire.delimited(field.number, inner)
                    done = field.end
        return b"".join([*parts, message[done:]])

    def _stub(self, entry: memoryview) -> bytes | None:
        # Protobuf merges a value that is written in parts. Such rare entries are left to it.
        parts = {field[:2]: field for field in wire.fields(entry)}
        key, value = parts.get((1, wire.DELIMITED)), parts.get((2, wire.DELIMITED))
        if not key or not value or key.end - key.start + value.end - value.start != len(entry):
            return None
        kinds = list(wire.fields(value.payload))
        if [kind[:2] for kind in kinds] != [(TENSOR_FIELD, wire.DELIMITED)]:
            return None
        tensor = kinds[0].payload
        large = next(wire.fields(tensor, at_least=LARGE), None)
        if not large or large.number not in _ITEM_WIDTHS:
            return None
        rest = b"".join((tensor[: large.start], tensor[large.end :]))
        in_parts = any(field.number == large.number for field in wire.fields(rest))
        if in_parts or len(large.payload) % _ITEM_WIDTHS[large.number]:
            return None
        stub = self._stub_prefix + wire.varint(len(self.stubs))
        weights = Weights(
            TensorProto.FromString(rest), large.number, large.payload, self._check_source
        )
        self.stubs[stub] = str(key.payload, "utf-8"), weights
        return stub
