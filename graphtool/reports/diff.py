"""How two graphs differ, whatever their order and encoding."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import Any, Literal, NamedTuple, TypeVar

from graphtool.errors import printable
from graphtool.ir.attrs import NO_ATTRS, Attr, Attrs
from graphtool.ir.dtypes import dtype_name, shape_text
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.order import sorted_by_name
from graphtool.memory import collector_paused
from graphtool.proto import canonical
from graphtool.proto.schema import NodeDef
from graphtool.reports.listing import attr_text, port_text

Item = TypeVar("Item")
_CHUNK = 1 << 20  # Values compared at a time.


class Change(NamedTuple):
    sign: Literal["-", "+", "~"]  # Removed, added or changed.
    subject: str
    details: list[str]


def diff(old: Graph, new: Graph) -> list[Change]:
    """Nodes and functions are matched by name. Tensors are compared by value."""
    with collector_paused():
        changes = [*_changed("graph", _header_details(old, new))]
        changes += _node_changes(old.nodes, new.nodes, "")
        for name, one, other in _paired(old.library.functions, new.library.functions):
            if one and other:
                changes += _changed(f"function {name}", _function_details(one, other))
                changes += _node_changes(one.inner_nodes(), other.inner_nodes(), f"@{name}")
            else:
                changes.append(Change("-" if one else "+", printable(f"function {name}"), []))
    return changes


def _paired(old: Iterable[Item], new: Iterable[Item]) -> Iterator[tuple[str, Any, Any]]:
    """Items of one name, with None for one that a side lacks. A broken file may repeat a name."""
    sides: dict[str, tuple[list[Any], list[Any]]] = {}
    for side, items in enumerate((old, new)):
        for item in items:
            sides.setdefault(item.name, ([], []))[side].append(item)  # type: ignore[attr-defined]
    for name in sorted(sides):
        for one, other in zip_longest(*sides[name]):
            yield name, one, other


def _changed(subject: str, details: Iterable[str]) -> list[Change]:
    lines = list(map(printable, details))
    return [Change("~", printable(subject), lines)] if lines else []


def _node_changes(old: list[Node], new: list[Node], place: str) -> Iterator[Change]:
    attr_details: dict[tuple[Attrs, Attrs], list[str]] = {}
    for name, one, other in _paired(sorted_by_name(old), sorted_by_name(new)):
        if not one or not other:
            subject = f"node {name}{place} ({(one or other).op})"
            yield Change("-" if one else "+", printable(subject), [])
            continue
        if (pair := (one.attrs, other.attrs)) not in attr_details:
            attr_details[pair] = list(_attr_details("attr", *pair))
        details = attr_details[pair]
        if (before := _traits(one)) != (after := _traits(other)):
            details = [*_node_details(before, after), *details]
        if details:
            yield from _changed(f"node {name}{place}", details)


def _traits(node: Node) -> tuple[Any, ...]:
    inputs = [port_text(port) for port in node.inputs]
    controls = {control.name for control in node.controls}
    return node.op, inputs, controls, node.device, list(map(str, node.colocated_with)), node.extra


def _node_details(old: tuple[Any, ...], new: tuple[Any, ...]) -> Iterator[str]:
    def fields(op: str, inputs: Any, controls: Any, device: str, group: Any, extra: bytes) -> Any:
        return {
            "op": op,
            **{f"input {position}": name for position, name in enumerate(inputs)},
            **{f"control input {name}": f"^{name}" for name in sorted(controls)},
            "device": device,
            "colocation": ", ".join(group),
            **_message_fields(NodeDef.FromString(extra)),
        }

    return _details(fields(*old), fields(*new))


def _details(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    for key in {**old, **new}:
        if (one := old.get(key, "")) != (other := new.get(key, "")):
            yield f"{key}: {one or '(none)'} -> {other or '(none)'}"


def _message_fields(message: Any) -> dict[str, str]:
    """Each field as a short text that differs whenever the field does."""
    encoded = canonical.serialize(message)
    copy = type(message).FromString(encoded)
    fields = {}
    for field, _ in message.ListFields():
        part = type(message)(**{field.name: getattr(copy, field.name)})
        copy.ClearField(field.name)
        text = " ".join(str(part).split()).removeprefix(field.name).strip(": {}")
        too_long = len(text) > 120
        fields[field.name] = (
            attr_text(Attr.of(s=canonical.serialize(part)))[-9:] if too_long else text
        )
    unknown = copy.SerializeToString()
    return fields | {"unknown fields": (unknown and attr_text(Attr.of(s=unknown))) or ""}


def _header_details(old: Graph, new: Graph) -> Iterator[str]:
    def fields(graph: Graph) -> dict[str, str]:
        graph.library.sort_tables()
        tables = _message_fields(graph.library.tables)
        return _message_fields(graph.header) | {f"library {k}": text for k, text in tables.items()}

    return _details(fields(old), fields(new))


def _function_details(old: Function, new: Function) -> Iterator[str]:
    def fields(function: Function) -> dict[str, str]:
        signature = function.signature
        header = type(signature).FromString(signature.SerializeToString())
        del header.input_arg[:], header.output_arg[:]
        args = {"argument": signature.input_arg, "output": signature.output_arg}
        return {
            **_message_fields(header),
            **{
                f"{kind} {position}": " ".join(str(arg).split())
                for kind, items in args.items()
                for position, arg in enumerate(items)
            },
            **{f"ret {r.name}": port_text(port) for r in function.results for port in r.inputs},
            **{f"ret {name}": text for name, text in function.stray_returns.items()},
            **{f"control_ret {key}": node.name for key, node in function.control_results.items()},
            **{
                f"resource id {key}": str(id_) for key, id_ in sorted(function.resource_ids.items())
            },
            "other fields": function.extra.hex(),
        }

    yield from _details(fields(old), fields(new))
    yield from _attr_details("attr", old.attrs, new.attrs)
    for position in sorted({*old.arg_attrs, *new.arg_attrs}):
        one, other = (function.arg_attrs.get(position, NO_ATTRS) for function in (old, new))
        yield from _attr_details(f"argument {position} attr", one, other)


def _attr_details(kind: str, old: Attrs, new: Attrs) -> Iterator[str]:
    def text(attr: Attr | None) -> str:
        return attr_text(attr) if attr else "(none)"

    for name in sorted({*old, *new}):
        one, other = old.get(name), new.get(name)
        if one == other:
            continue
        change = _tensor_change(one, other) if one and one.kind == "tensor" else None
        if change != "":
            yield f"{kind} {name}: {change or f'{text(one)} -> {text(other)}'}"


def _tensor_change(old: Attr, new: Attr | None) -> str | None:
    """Empty if the values are the same; None if they cannot be compared as numbers."""
    import numpy as np

    from graphtool.ir.tensors import read_tensor

    one, other = read_tensor(old), read_tensor(new)
    if one is None or other is None:
        return None
    if (one.dtype, one.shape) != (other.dtype, other.shape):
        return " -> ".join(dtype_name(t.dtype) + shape_text(t.shape) for t in (one, other))
    if one == other:
        return ""
    if one.size == 1 or one.values.dtype == object:
        return None
    stored = max(len(one.values), len(other.values))
    left, right = one.first(stored), other.first(stored)
    bits = f"V{left.itemsize}"
    differs = left.view(bits) != right.view(bits)
    count = int(differs.sum()) + (one.size - stored) * bool(differs[-1])
    wide = complex if left.dtype.kind == "c" else np.longdouble
    left, right = left[differs], right[differs]
    with np.errstate(all="ignore"):
        largest = np.max([
            abs(left[at : at + _CHUNK].astype(wide) - right[at : at + _CHUNK].astype(wide)).max()
            for at in range(0, len(left), _CHUNK)
        ])  # fmt: skip
    return f"{count:,} of {one.size:,} values differ, by at most {float(largest):.6g}"
