"""Attr values and sets of them. Both are immutable, so that nodes can share them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, NoReturn

from graphtool.ir.dtypes import BOOL, INT32, Shape, shape_to_proto
from graphtool.proto import canonical, wire
from graphtool.proto.schema import AttrValue, NameAttrList, TensorProto

TENSOR_FIELD = 8  # Of AttrValue.
CONTENT_FIELD = 4  # Of TensorProto.
LARGE = 8192  # Bytes of weights. Below this, a few copies cost less than handling them apart.
_FIRST_BYTES_OF_FUNCTIONS = (b"\x52", b"\x0a")  # The tags of `func` and `list`.


class Attr:
    """An attr value, held in canonical encoding and decoded when something reads it."""

    __slots__ = ("_value", "encoded")

    def __init__(self, encoded: bytes) -> None:
        self.encoded = encoded
        self._value: AttrValue | None = None

    @staticmethod
    def from_value(value: AttrValue) -> Attr:
        encoded = value.SerializeToString()
        has_maps = encoded.startswith(_FIRST_BYTES_OF_FUNCTIONS) and any(
            f.attr for f in _functions_in(value)
        )
        return Attr(canonical.serialize(value) if has_maps else encoded)

    @staticmethod
    def of(**field: Any) -> Attr:
        """The attr with one AttrValue field set: `Attr.of(i=3)`, `Attr.of(type=INT32)`."""
        return Attr.from_value(AttrValue(**field))

    @staticmethod
    def list_of(**field: Iterable[Any]) -> Attr:
        """A list attr: `Attr.list_of(type=[BOOL, INT32])`."""
        value = AttrValue()
        value.list.SetInParent()
        for name, items in field.items():
            getattr(value.list, name).extend(items)
        return Attr.from_value(value)

    @staticmethod
    def of_shape(shape: Shape | None) -> Attr:
        return Attr.of(shape=shape_to_proto(shape))

    @staticmethod
    def of_function(name: str) -> Attr:
        return Attr.of(func=NameAttrList(name=name))

    @property
    def value(self) -> AttrValue:
        """The decoded value. It is shared: read it, never change it."""
        if self._value is None:
            self._value = AttrValue.FromString(self.encoded)
        return self._value

    @property
    def size(self) -> int:
        return len(self.encoded)

    def chunks(self) -> list[wire.Buffer]:
        """The canonical encoding, in pieces."""
        return [self.encoded]

    @property
    def kind(self) -> str | None:
        """The AttrValue field that is set."""
        return "tensor" if self.tensor_header() is not None else self.value.WhichOneof("value")

    def tensor_header(self) -> TensorProto | None:
        """The dtype and shape of a tensor attr, without reading large weights."""
        if self.encoded[:1] != bytes([TENSOR_FIELD << 3 | wire.DELIMITED]):
            return None
        return self.value.tensor

    def functions(self) -> list[NameAttrList]:
        """The functions that this value names directly."""
        if not self.encoded.startswith(_FIRST_BYTES_OF_FUNCTIONS):
            return []
        return _functions_in(self.value)

    def __eq__(self, other: object) -> bool:
        if type(self) is Attr is type(other):
            return self.encoded == other.encoded
        return (
            isinstance(other, Attr)
            and self.size == other.size
            and b"".join(self.chunks()) == b"".join(other.chunks())
        )

    def __hash__(self) -> int:
        return hash(self.encoded)

    def __repr__(self) -> str:
        return f"<Attr {' '.join(str(self.value).split())}>"


def _functions_in(value: AttrValue) -> list[NameAttrList]:
    return [value.func] if value.HasField("func") else list(value.list.func)


class Weights(Attr):
    """A tensor attr whose payload stays where it is, in the input file or an array."""

    __slots__ = ("_check_source", "_payload", "field", "header")

    def __init__(
        self,
        header: TensorProto,
        field: int,
        payload: memoryview,
        check_source: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(b"")
        self.header = header  # The tensor without its payload.
        self.field = field  # The TensorProto field that the payload belongs in.
        self._payload, self._check_source = payload, check_source

    @property
    def payload(self) -> memoryview:
        self._check_source()
        return self._payload

    @property
    def value(self) -> AttrValue:
        return AttrValue.FromString(b"".join(self.chunks()))

    @property
    def size(self) -> int:
        return sum(map(len, self.chunks()))

    def chunks(self) -> list[wire.Buffer]:
        rest = self.header.SerializeToString()
        later = (field.start for field in wire.fields(rest) if field.number > self.field)
        split = next(later, len(rest))
        tensor = [rest[:split], *wire.nested(self.field, [self.payload]), rest[split:]]
        return wire.nested(TENSOR_FIELD, tensor)

    def tensor_header(self) -> TensorProto:
        return self.header

    def __hash__(self) -> int:
        payload = self.payload
        return hash((len(payload), bytes(payload[:: len(payload) // 64 + 1])))


class Attrs(dict[str, Attr]):
    """A node's attrs. Most nodes share a few sets, so caches are keyed by the set's identity."""

    __slots__ = ("_functions",)
    _functions: list[NameAttrList]
    __hash__ = object.__hash__  # type: ignore[assignment]

    def updated(self, changes: Mapping[str, Attr] | None = None, /, **more: Attr) -> Attrs:
        return Attrs({**self, **(changes or {}), **more})

    def without(self, *names: str) -> Attrs:
        return self.where(lambda name, _: name not in names)

    def where(self, keep: Callable[[str, Attr], bool]) -> Attrs:
        kept = Attrs(item for item in self.items() if keep(*item))
        return self if len(kept) == len(self) else kept

    def annotations(self) -> Attrs:
        """The attrs that belong to no op, and so stay valid when the op changes."""
        return self.where(lambda name, _: name.startswith("_"))

    def functions(self) -> list[NameAttrList]:
        """Every function named here, also within another function's own attrs."""
        if (found := getattr(self, "_functions", None)) is None:
            found = self._functions = []
            for attr in self.values():
                if attr.encoded.startswith(_FIRST_BYTES_OF_FUNCTIONS):
                    found += attr.functions()
            for function in found:  # The list grows as it is read.
                found += (inner for attr in function.attr.values() for inner in _functions_in(attr))
        return found

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("attrs are shared between nodes: assign node.attrs.updated(...) instead")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


NO_ATTRS = Attrs()
TRUE_ATTRS = Attrs(
    dtype=Attr.of(type=BOOL), value=Attr.of(tensor={"dtype": BOOL, "bool_val": [True]})
)


def int32_attrs(value: int) -> Attrs:
    """Those of a scalar Const, without the cost of importing numpy."""
    return Attrs(
        dtype=Attr.of(type=INT32), value=Attr.of(tensor={"dtype": INT32, "int_val": [value]})
    )


@cache
def type_attrs(dtype: int) -> Attrs:
    """The commonest set: `T` alone."""
    return Attrs(T=Attr.of(type=dtype))
