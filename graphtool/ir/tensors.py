"""Tensor attrs as numpy arrays. Importing numpy takes longer than most jobs, so import this late."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from graphtool.ir.attrs import CONTENT_FIELD, LARGE, Attr, Attrs, Weights
from graphtool.ir.dtypes import STRING, Shape, dtype_name, element_count, shape_to_proto
from graphtool.proto.schema import TensorProto

Array = np.ndarray[Any, Any]

_VALUE_FIELDS = {
    "float32": "float_val", "float64": "double_val", "float16": "half_val", "bfloat16": "half_val",
    "complex64": "scomplex_val", "complex128": "dcomplex_val", "bool": "bool_val",
    "int8": "int_val", "int16": "int_val", "int32": "int_val", "int64": "int64_val",
    "uint8": "int_val", "uint16": "int_val", "uint32": "uint32_val", "uint64": "uint64_val",
    "object": "string_val",
}  # fmt: skip
_LIST_TYPES = {"half_val": "u2", "scomplex_val": "f4", "dcomplex_val": "f8"}
_MOST_DIMENSIONS = 32  # That numpy allows.


@cache
def numpy_type(dtype: int) -> np.dtype[Any] | None:
    """None for types such as resource and variant. Quantized types are their plain integers."""
    name = "object" if dtype == STRING else dtype_name(dtype).removeprefix("q")
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401  # It teaches numpy the name.
    return np.dtype(name) if name in _VALUE_FIELDS else None


class Tensor:
    """A tensor as it is stored: the last value repeats until the shape is full.

    Two are equal if their values are, bit for bit, however each is stored.
    """

    SMALL = 16 << 10  # Bytes that are never worth worrying about.

    def __init__(self, dtype: int, shape: Shape, values: Array) -> None:
        self.dtype, self.shape, self.values = dtype, shape, values

    @property
    def size(self) -> int:
        return element_count(self.shape)

    @property
    def full_bytes(self) -> int:
        return self.size * int(self.values.itemsize)

    @property
    def is_affordable(self) -> bool:
        """Whether it is about as large in full as it is stored."""
        return self.full_bytes <= max(self.SMALL, 2 * int(self.values.nbytes))

    def first(self, count: int) -> Array:
        """So many values, flat."""
        missing = min(count, self.size) - len(self.values)
        if missing <= 0:
            return self.values[:count]
        return np.concatenate([self.values, np.repeat(self.values[-1:], missing)])

    def array(self) -> Array:
        """All of it. The caller has checked `is_affordable`."""
        return self.first(self.size).reshape(self.shape)

    def __hash__(self) -> int:
        stored, step = len(self.values), self.size // 64 + 1
        sample = self.values[[min(index, stored - 1) for index in range(0, self.size, step)]]
        return hash((self.dtype, self.shape, _contents(sample)))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tensor) or (self.dtype, self.shape) != (other.dtype, other.shape):
            return False
        count = max(len(self.values), len(other.values))
        return _contents(self.first(count)) == _contents(other.first(count))


def _contents(array: Array) -> bytes | tuple[bytes, ...]:
    return tuple(array.flat) if array.dtype == object else array.tobytes()


def read_tensor(attr: Attr | None) -> Tensor | None:
    """None unless the attr is a sound tensor of a type that numpy has. Weights are not copied."""
    header = attr.tensor_header() if attr else None
    if header is None or (kind := numpy_type(header.dtype)) is None:
        return None
    shape = tuple(dim.size for dim in header.tensor_shape.dim)
    if header.tensor_shape.unknown_rank or len(shape) > _MOST_DIMENSIONS or min((0, *shape)) < 0:
        return None
    size, field = element_count(shape), _VALUE_FIELDS[kind.name]
    if not size and element_count([max(length, 1) for length in shape]) > 1 << 48:
        return None  # Empty as it is, numpy cannot shape it.
    content: Any = header.tensor_content
    is_whole = bool(content)
    if isinstance(attr, Weights):
        is_whole = attr.field == CONTENT_FIELD
        if not is_whole and (
            content or attr.field != header.DESCRIPTOR.fields_by_name[field].number
        ):
            return None
        content = attr.payload
    try:
        if content:
            values = np.frombuffer(content, kind)
        elif field in _LIST_TYPES:
            values = np.array(getattr(header, field)[:]).astype(_LIST_TYPES[field]).view(kind)
        else:
            values = np.array(getattr(header, field)[:], kind)
    except (ValueError, OverflowError):
        return None
    if len(values) > size or (is_whole and len(values) < size):
        return None
    if size and not len(values):
        values = np.array([b"" if header.dtype == STRING else 0], kind)
    return Tensor(header.dtype, shape, values)


def const_attrs(array: Array, dtype: Any) -> Attrs:
    """The attrs of a Const node, encoded as TensorFlow's Python API would."""
    tensor = TensorProto(dtype=dtype, tensor_shape=shape_to_proto(array.shape))
    flat, field = np.ascontiguousarray(array).reshape(-1), _VALUE_FIELDS[array.dtype.name]
    if flat.size > 1 and dtype != STRING:
        value: Attr = Weights(tensor, CONTENT_FIELD, flat.view("u1").data)
        if flat.nbytes < LARGE:
            value = Attr(b"".join(value.chunks()))
    else:
        getattr(tensor, field).extend(
            (flat.view(_LIST_TYPES[field]) if field in _LIST_TYPES else flat).tolist()
        )
        value = Attr.of(tensor=tensor)
    return Attrs(dtype=Attr.of(type=dtype), value=value)
