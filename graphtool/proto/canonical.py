"""Serialize a message with its map keys ascending, which no Python backend promises."""

from functools import cache
from typing import Any

from google.protobuf.message import Message

from graphtool.proto import wire

Key = tuple[int, bytes]  # Of a map entry: a number or a string.
_NO_KEY = 0, b""


def serialize(message: Message) -> bytes:
    return _sort_maps(message.SerializeToString(), message.DESCRIPTOR)


def _sort_maps(data: bytes, descriptor: Any) -> bytes:
    routes = _routes_to_maps(descriptor)
    if not routes:
        return data
    parts: list[tuple[int, Key, bytes]] = []
    run, previous = 0, 0
    for field in wire.fields(data):
        run += field.number != previous  # Only the entries of one map change places.
        previous = field.number
        inner = routes.get(field.number) if field.wire_type == wire.DELIMITED else None
        if inner is None:
            parts.append((run, _NO_KEY, data[field.start : field.end]))
        else:
            payload = _sort_maps(bytes(field.payload), inner)
            key = _key(payload) if _is_map_entry(inner) else _NO_KEY
            parts.append((run, key, wire.delimited(field.number, payload)))
    return b"".join(part[2] for part in sorted(parts, key=lambda part: part[:2]))


def _key(entry: bytes) -> Key:
    """A malformed entry is kept as an unknown field, and may have any key or none."""
    key = next(wire.submessages(entry, 1), None)
    if key is not None:
        return 0, bytes(key)
    field = next((field for field in wire.fields(entry) if field.number == 1), None)
    if field and field.wire_type == wire.VARINT:
        return wire.read_varint(field.payload, 0)[0], b""
    return int.from_bytes(field.payload if field else b"", "little"), b""


def _is_map_entry(descriptor: Any) -> bool:
    # GetOptions() would say the same, at the cost of importing descriptor_pb2.
    return descriptor.containing_type is not None and descriptor.name.endswith("Entry")


@cache
def _routes_to_maps(descriptor: Any) -> dict[int, Any]:
    """The message fields that are maps or may hold one at any depth."""
    return {
        field.number: field.message_type
        for field in descriptor.fields
        if field.message_type and _holds_map(field.message_type, set())
    }


def _holds_map(descriptor: Any, seen: set[Any]) -> bool:
    if descriptor is None or descriptor in seen:
        return False
    seen.add(descriptor)
    return _is_map_entry(descriptor) or any(
        _holds_map(field.message_type, seen) for field in descriptor.fields
    )
