"""TensorFlow's data types, as the numbers of its DataType enum, and tensor shapes."""

from collections.abc import Sequence
from functools import cache

from graphtool.proto.schema import AttrValue, TensorShapeProto

UNKNOWN, INT32, STRING, BOOL, RESOURCE = 0, 3, 7, 10, 20
REF = 100  # Added to a type for a reference to a v1 variable of that type.

Shape = tuple[int, ...]  # -1 is an unknown size. Where the rank is unknown, there is no Shape.


def is_ref(dtype: int) -> bool:
    return dtype > REF


def value_type(dtype: int) -> int:
    """What a reader by value gets."""
    return dtype - REF if dtype > REF else dtype


@cache
def dtype_name(dtype: int) -> str:
    """The name that TensorFlow's Python API uses."""
    if is_ref(dtype) and not is_ref(dtype - REF):
        return f"{dtype_name(dtype - REF)}_ref"
    enum = AttrValue.DESCRIPTOR.fields_by_name["type"].enum_type
    if dtype == UNKNOWN or enum is None or dtype not in enum.values_by_number:
        return "unknown"
    name: str = enum.values_by_number[dtype].name.removeprefix("DT_").lower()
    return {"float": "float32", "double": "float64", "half": "float16"}.get(name, name)


def shape_from_proto(proto: TensorShapeProto) -> Shape | None:
    return None if proto.unknown_rank else tuple(dim.size for dim in proto.dim)


def shape_to_proto(shape: Shape | None) -> TensorShapeProto:
    proto = TensorShapeProto(unknown_rank=shape is None)
    for size in shape or ():
        proto.dim.add(size=size)
    return proto


def element_count(shape: Sequence[int]) -> int:
    """A broken file may claim any number of huge dimensions, so the count stops growing."""
    count = 1
    for size in shape:
        count = min(count * max(size, 0), 1 << 63)
    return count


def shape_text(shape: Sequence[int] | None) -> str:
    if shape is None:
        return "*"
    return f"[{','.join('?' if size < 0 else str(size) for size in shape)}]"
