"""Reading tensors from a checkpoint: `PREFIX.index`, and `PREFIX.data-*` with the values."""

import glob
import os
import re
from collections.abc import Sequence

import numpy as np
from google.protobuf.message import DecodeError

from graphtool.errors import GraphError, blaming, no_such, quoted
from graphtool.io import text
from graphtool.io.files import read_file
from graphtool.io.table import checksum, read_table
from graphtool.ir.dtypes import STRING, Shape, dtype_name, element_count, shape_text
from graphtool.ir.origin import Origin
from graphtool.ir.tensors import Array, numpy_type
from graphtool.memory import Memo
from graphtool.proto import schema
from graphtool.proto.wire import MOST_BYTES, read_varint

Extent = tuple[int, int]  # Along one dimension: the start, and the length or -1 for all.


def find_prefix(given: str | None, origin: Origin) -> str:
    """From a prefix, a file or a folder; or else from where the graph was found."""
    if given is None:
        if origin.container == "GraphDef" or not origin.path:
            raise GraphError(
                "nothing says where its checkpoint is", "pass --checkpoint PREFIX_OR_FOLDER"
            )
        stem = origin.path.removesuffix(".meta")
        is_beside = origin.container == "MetaGraph" and stem != origin.path
        given = stem if is_beside else os.path.dirname(origin.path) or "."
    if os.path.isdir(given) and not os.path.exists(f"{given}.index"):
        return _prefix_in(given)
    return re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", given)


def _prefix_in(folder: str) -> str:
    if os.path.isfile(state_file := os.path.join(folder, "checkpoint")):
        with blaming(state_file):
            state = text.parse(read_file(state_file).data, "CheckpointState")
        latest = schema.CheckpointState.FromString(state).model_checkpoint_path
        # The folder may have been moved or copied since this path was written.
        here = os.path.join(folder, re.split(r"[/\\]", latest)[-1])
        return here if os.path.exists(f"{here}.index") else os.path.join(folder, latest)
    indexes = glob.glob(os.path.join(glob.escape(folder), "*.index"))
    if len(indexes) > 1:
        raise GraphError(
            "the folder has several checkpoints", "pass the prefix of one with --checkpoint"
        )
    return (
        indexes[0].removesuffix(".index")
        if indexes
        else os.path.join(folder, "variables", "variables")
    )


class Checkpoint:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        if not os.path.exists(index := f"{prefix}.index"):
            if os.path.isfile(prefix) or glob.glob(f"{glob.escape(prefix)}-?????-of-?????"):
                raise GraphError(
                    f"{quoted(prefix)} has no .index file, and the V1 format of 2016 is not supported",
                    "restore it in TensorFlow, and save it again",
                )
            raise GraphError(
                f"there is no checkpoint index {quoted(index)}",
                "pass --checkpoint PREFIX_OR_FOLDER",
            )
        try:
            self._entries = read_table(read_file(index).data)
            header = schema.BundleHeaderProto.FromString(self._entries.pop(b"", b""))
        except DecodeError as error:
            raise GraphError(f"the checkpoint index {quoted(index)} is damaged: {error}") from None
        if header.endianness:
            raise GraphError(f"the checkpoint {quoted(prefix)} is big-endian")
        self._shards: Memo[int, memoryview] = Memo(
            lambda shard: read_file(f"{prefix}.data-{shard:05}-of-{header.num_shards:05}").data
        )

    def read(self, key: bytes, part: bytes = b"") -> tuple[Array, int]:
        """A tensor and its type. A `part` such as `10 4 5,5:-` is a whole shape, then extents."""
        if key not in self._entries:
            known = [name.decode(errors="replace") for name in self._entries if name[:1] != b"\0"]
            unknown = no_such("key", key.decode(errors="replace"), known)
            raise GraphError(
                f"the checkpoint {quoted(self.prefix)} has {unknown.message}", unknown.hint
            )
        try:
            entry = schema.BundleEntryProto.FromString(self._entries[key])
            if not part and not entry.slices:
                return self._stored(entry), entry.dtype
            return self._assembled(key, entry, part), entry.dtype
        except (DecodeError, ValueError) as error:
            raise GraphError(f"the checkpoint {quoted(self.prefix)} is damaged: {error}") from None

    def _stored(self, entry: "schema.BundleEntryProto") -> Array:
        shape, kind = _shape(entry), _numpy_type(entry)
        data = self._shards[entry.shard_id][max(entry.offset, 0) :][: max(entry.size, 0)]
        if len(data) != entry.size:
            raise DecodeError("its data is cut short")
        if entry.dtype == STRING:
            return _strings(data, shape, entry.crc32c)
        if checksum([data]) != entry.crc32c:
            raise DecodeError("the checksum of its data is wrong")
        return np.frombuffer(data, kind).reshape(shape)

    def _assembled(self, key: bytes, entry: "schema.BundleEntryProto", part: bytes) -> Array:
        """A partitioned variable need not be read in the parts in which it was written."""
        whole, kind = _shape(entry), _numpy_type(entry)
        wanted = _ranges(_parse_part(part, whole), whole)
        pieces = [] if entry.slices else [(_ranges([], whole), entry)]
        for piece in entry.slices:
            extents = [(e.start, e.length if e.HasField("length") else -1) for e in piece.extent]
            if (encoded := self._entries.get(_slice_key(key, extents))) is None:
                raise DecodeError("a part of a variable is missing")
            pieces.append((_ranges(extents, whole), schema.BundleEntryProto.FromString(encoded)))
        shape = tuple(map(len, wanted))
        if element_count(shape) > min(MOST_BYTES, sum(stored.size for _, stored in pieces)):
            raise DecodeError("a variable is larger than its parts, or than a graph can be")
        result, filled = np.zeros(shape, kind), 0
        for held, stored in pieces:
            both = [
                range(max(a.start, b.start), min(a.stop, b.stop))
                for a, b in zip(held, wanted, strict=True)
            ]
            if count := element_count(list(map(len, both))):
                values = self._stored(stored).reshape(tuple(map(len, held)))
                result[_within(both, wanted)] = values[_within(both, held)]
                filled += count
        if filled != result.size:
            raise DecodeError("the parts of a variable do not add up")
        return result


def _shape(entry: "schema.BundleEntryProto") -> Shape:
    shape = tuple(dim.size for dim in entry.shape.dim)
    if any(size < 0 for size in shape):
        raise DecodeError("a size is negative")
    return shape


def _numpy_type(entry: "schema.BundleEntryProto") -> np.dtype[np.generic]:
    if (kind := numpy_type(entry.dtype)) is None:
        raise GraphError(f"a value of type {dtype_name(entry.dtype)} cannot become a constant")
    return kind


def _strings(data: memoryview, shape: Shape, expected: int) -> Array:
    """First come all lengths, then a checksum of those, and then the bytes."""
    lengths, position = [], 0
    for _ in range(element_count(shape)):
        length, position = read_varint(data, position)
        lengths.append(length)
    if position + 4 + sum(lengths) != len(data):
        raise DecodeError("the lengths of its strings do not add up")
    if checksum([np.array(lengths, "<u4").tobytes(), data[position:]]) != expected:
        raise DecodeError("the checksum of its data is wrong")
    values, position = [], position + 4
    for length in lengths:
        values.append(bytes(data[position : (position := position + length)]))
    return np.array(values, object).reshape(shape)


def _parse_part(part: bytes, whole: Shape) -> list[Extent]:
    if not part:
        return []
    *sizes, extents = part.split()
    if (claimed := tuple(map(int, sizes))) != whole:
        raise GraphError(
            f"it is part of a {shape_text(claimed)} tensor, and the checkpoint's is {shape_text(whole)}"
        )
    pairs = (extent.replace(b"-", b"0,-1").split(b",") for extent in extents.split(b":"))
    return [(int(start), int(length)) for start, length in pairs]


def _ranges(extents: Sequence[Extent], whole: Shape) -> list[range]:
    pairs = zip(extents or [(0, -1)] * len(whole), whole, strict=True)
    return [
        range(size) if length < 0 else range(size)[start : start + length]
        for (start, length), size in pairs
    ]


def _within(inner: list[range], outer: list[range]) -> tuple[slice, ...]:
    return tuple(
        slice(i.start - o.start, i.stop - o.start) for i, o in zip(inner, outer, strict=True)
    )


def _slice_key(name: bytes, extents: Sequence[Extent]) -> bytes:
    """The name, the rank and each extent, in an encoding that sorts as they do."""
    escaped = re.sub(rb"[\x00\xff]", lambda match: match[0] + bytes([match[0][0] ^ 0xFF]), name)
    rank = len(extents).to_bytes((len(extents).bit_length() + 7) // 8)
    key = b"\x00" + escaped + b"\x00\x01" + bytes([len(rank)]) + rank
    for number in (number for extent in extents for number in extent):
        size = max(number, ~number).bit_length() // 7 + 1
        key += (number % 256**size ^ (2**size - 1) << 7 * size).to_bytes(size)
    return key
