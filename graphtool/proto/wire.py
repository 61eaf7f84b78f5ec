"""The protobuf wire format, for the few places that must not copy or reorder what they touch."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from google.protobuf.message import DecodeError

MOST_BYTES = 2**31 - 1  # No protobuf runtime reads a longer message.
Buffer = bytes | memoryview
VARINT, FIXED64, DELIMITED, START_GROUP, END_GROUP, FIXED32 = range(6)


class Field(NamedTuple):
    number: int
    wire_type: int
    start: int  # Of the tag.
    end: int
    payload: memoryview  # Without tag and length.


def read_varint(data: Buffer, position: int) -> tuple[int, int]:
    """The number at a position, and the position after it."""
    value = 0
    for count, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, position + count + 1
    raise DecodeError("a number is cut short")


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def fields(message: Buffer, at_least: int = 0) -> Iterator[Field]:
    """The top-level fields of a message whose payload has at least the given size."""
    data, position, size = memoryview(message), 0, len(message)
    depth = 0  # Fields inside a group belong to the group.
    while position < size:
        start, tag = position, data[position]
        if tag & 0x87 == DELIMITED and position + 2 < size and data[position + 2] < 0x80:
            length = data[position + 1]  # The common case, without a call.
            if length < 0x80:
                position += 2
            else:
                length = length & 0x7F | data[position + 2] << 7
                position += 3
        else:
            tag, position = read_varint(data, position)
            if tag & 7 == DELIMITED:
                length, position = read_varint(data, position)
            elif tag & 7 == VARINT:
                length = read_varint(data, position)[1] - position
            elif tag & 7 in (FIXED32, FIXED64):
                length = 4 if tag & 7 == FIXED32 else 8
            elif tag & 7 in (START_GROUP, END_GROUP):
                length = 0
                depth += 1 if tag & 7 == START_GROUP else -1
            else:
                raise DecodeError("a field has no valid type")
        position += length
        if position > size:
            raise DecodeError("a field is cut short")
        if length >= at_least and not depth:
            yield Field(tag >> 3, tag & 7, start, position, data[position - length : position])


def submessages(message: Buffer, number: int) -> Iterator[memoryview]:
    """The payloads of one length-delimited field."""
    for field in fields(message):
        if field.number == number and field.wire_type == DELIMITED:
            yield field.payload


def header(number: int, length: int) -> bytes:
    """What precedes the payload of a length-delimited field."""
    if number < 16 and length < 0x80:
        return bytes((number << 3 | DELIMITED, length))
    return varint(number << 3 | DELIMITED) + varint(length)


def delimited(number: int, payload: bytes) -> bytes:
    return header(number, len(payload)) + payload


def nested(number: int, chunks: Sequence[Buffer]) -> list[Buffer]:
    """A length-delimited field around chunks, which are not copied."""
    return [header(number, sum(map(len, chunks))), *chunks]
