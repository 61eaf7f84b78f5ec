"""The sorted table, in LevelDB's format, that indexes a checkpoint."""

from collections.abc import Iterable, Iterator

import google_crc32c
from google.protobuf.message import DecodeError

from graphtool.proto.wire import Buffer, read_varint

MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER = 48
_SNAPPY, _MOST_SNAPPY_RATIO = 1, 32
_CHUNK = 1 << 20


def checksum(parts: Iterable[Buffer]) -> int:
    """CRC-32C, masked as it is stored."""
    crc = 0
    for part in parts:
        for start in range(0, len(part), _CHUNK):  # The library takes bytes, which are copies.
            crc = google_crc32c.extend(crc, bytes(part[start : start + _CHUNK]))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def read_table(data: memoryview) -> dict[bytes, bytes]:
    if len(data) < _FOOTER or data[-len(MAGIC) :] != MAGIC:
        raise DecodeError("it does not end as a checkpoint index does")
    _, _, position = _handle(data[-_FOOTER:], 0)
    index_start, index_size, _ = _handle(data[-_FOOTER:], position)
    entries: dict[bytes, bytes] = {}
    done = 0
    for _, handle in _entries(_block(data, index_start, index_size)):
        start, size, _ = _handle(handle, 0)
        if start < done:
            raise DecodeError("its blocks overlap")
        entries.update(_entries(_block(data, start, size)))
        done = start + size + 1
    return entries


def _handle(data: Buffer, position: int) -> tuple[int, int, int]:
    start, position = read_varint(data, position)
    size, position = read_varint(data, position)
    return start, size, position


def _block(data: memoryview, start: int, size: int) -> bytes:
    """After a block come a byte for its compression, and the checksum of both."""
    end = start + size
    if end + 5 > len(data):
        raise DecodeError("a block is cut short")
    if checksum([data[start : end + 1]]) != int.from_bytes(data[end + 1 : end + 5], "little"):
        raise DecodeError("a block's checksum is wrong")
    block = bytes(data[start:end])
    if not data[end]:
        return block
    if data[end] != _SNAPPY or read_varint(block, 0)[0] > size * _MOST_SNAPPY_RATIO:
        raise DecodeError("a block's compression is unknown")
    import cramjam

    try:
        return bytes(cramjam.snappy.decompress_raw(block))
    except cramjam.DecompressionError:
        raise DecodeError("a block cannot be decompressed") from None


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each key shares a start with the one before. The block ends in offsets that we do not need."""
    end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
    position, key = 0, b""
    while position < end:
        shared, position = read_varint(block, position)
        own, size, position = _handle(block, position)
        value = position + own
        if shared > len(key) or value + size > end:
            raise DecodeError("an entry is cut short")
        key, position = key[:shared] + block[position:value], value + size
        yield key, block[value:position]
