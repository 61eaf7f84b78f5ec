"""Whether a node's attrs satisfy its op's signature."""

from collections.abc import Iterator
from typing import Any

from graphtool.errors import printable, quoted
from graphtool.ir.attrs import Attr, Attrs
from graphtool.ir.dtypes import UNKNOWN, dtype_name, is_ref
from graphtool.ir.ops import Signature
from graphtool.proto.schema import OpDef

_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}  # The others go by their names.


def attr_faults(signature: Signature, attrs: Attrs) -> Iterator[str]:
    for definition in signature.definition.attr:
        attr = attrs.get(definition.name)
        if attr is None:
            if not definition.HasField("default_value"):
                yield f"lacks the attr {quoted(definition.name)}"
        elif attr.kind != "placeholder" and (fault := _value_fault(definition, attr)):
            yield f"has an attr {quoted(definition.name)} {fault}"


def _value_fault(definition: OpDef.AttrDef, attr: Attr) -> str | None:
    item_type = definition.type.removeprefix("list(").removesuffix(")")
    field, is_list = _FIELDS.get(item_type, item_type), item_type != definition.type
    wrong_kind = f"that is no {printable(definition.type)}"
    if attr.kind not in (("list", None) if is_list else (field,)):
        return wrong_kind
    if is_list and any(held.name != field for held, _ in attr.value.list.ListFields()):
        return wrong_kind
    if attr.kind == "tensor":
        return None
    items: list[Any] = (
        list(getattr(attr.value.list, field, ())) if is_list else [getattr(attr.value, field)]
    )
    if definition.has_minimum and (len(items) if is_list else attr.value.i) < definition.minimum:
        return f"{'shorter' if is_list else 'less'} than {definition.minimum}"
    allowed = getattr(definition.allowed_values.list, field, ())
    for item in items:
        if (allowed and item not in allowed) or (
            field == "type" and (item == UNKNOWN or is_ref(item))
        ):
            shown = item.decode(errors="replace") if field == "s" else item
            return f"that may not be {dtype_name(item) if field == 'type' else quoted(shown)}"
    return None
