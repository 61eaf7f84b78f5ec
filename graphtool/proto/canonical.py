"""Serialize a message with its map keys ascending, which no Python backend promises."""

from functools import cache
from typing import Any

from google.protobuf.message import Message

from graphtool.proto import wire


def serialize(message: Message) -> bytes:
    return _sort_maps(message.SerializeToString(), message.DESCRIPTOR)


def _sort_maps(data: bytes, descriptor: Any) -> bytes:
    routes = _routes_to_maps(descriptor)
    if not routes:
        return data
    parts: list[tuple[int, bytes | int, bytes]] = []
    run, previous = 0, 0
    for field in wire.fields(data):
        run += field.number != previous  # Only the entries of one map change places.
        previous = field.number
        inner = routes.get(field.number) if field.wire_type == wire.DELIMITED else None
        if inner is None:
            parts.append((run, 0, data[field.start : field.end]))
        else:
            payload = _sort_maps(bytes(field.payload), inner)
            key = _key(payload) if _is_map_entry(inner) else 0
            parts.append((run, key, wire.delimited(field.number, payload)))
    return b"".join(part[2] for part in sorted(parts, key=lambda part: part[:2]))


def _key(entry: bytes) -> bytes | int:
    key = next(wire.fields(entry))
    if key.wire_type == wire.DELIMITED:
        return bytes(key.payload)
    if key.wire_type == wire.VARINT:
        return wire.read_varint(key.payload, 0)[0]
    return int.from_bytes(key.payload, "little")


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
