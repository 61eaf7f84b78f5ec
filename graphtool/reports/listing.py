"""Nodes, attrs and signatures, each as one line of text."""

import zlib
from typing import Any

from graphtool.analysis.shapes import OUTPUT_SHAPES, known_shape
from graphtool.errors import printable
from graphtool.ir.attrs import Attr, Attrs
from graphtool.ir.dtypes import dtype_name, shape_from_proto, shape_text
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node, Port
from graphtool.ir.references import unresolved_spelling
from graphtool.memory import Memo

_MOST_VALUES = 8
_LONGEST_STRING = 64


class Listing:
    """Spells nodes as `name = Op(input, ^control) -> dtype[shape] {attr=value} on device`."""

    def __init__(self) -> None:
        self._attrs = Memo(self._attrs_text)

    def line(self, graph: Graph, node: Node) -> str:
        edges = [*map(port_text, node.inputs), *sorted(f"^{c.name}" for c in node.controls)]
        parts = [f"{node.name} = {node.op}({', '.join(edges)})"]
        outputs = []
        for index, dtype in enumerate(graph.library.output_types(node) or ()):
            shape = known_shape(graph, node.out(index))
            outputs.append(dtype_name(dtype) + ("" if shape is None else shape_text(shape)))
        parts += [f"-> {', '.join(outputs)}"] if outputs else []
        parts.append(self._attrs[node.attrs])
        parts += [f"on {node.device}"] if node.device else []
        parts += (f"with {target}" for target in node.colocated_with)
        return printable(" ".join(filter(None, parts)))

    def heading(self, function: Function) -> str:
        args = ", ".join(f"{a.name}: {_arg_type(a)}" for a in function.signature.input_arg)
        results = [f"{r.name} = {port_text(port)}" for r in function.results for port in r.inputs]
        results += (f"^{node}" for _, node in sorted(function.control_results.items()))
        text = f"function {function.name}({args}) -> ({', '.join(results)})"
        return printable(f"{text} {self._attrs[function.attrs]}".rstrip())

    def _attrs_text(self, attrs: Attrs) -> str:
        shown = sorted(attrs.without(OUTPUT_SHAPES).items())
        return f"{{{', '.join(f'{k}={attr_text(attr)}' for k, attr in shown)}}}" if shown else ""


def _arg_type(arg: Any) -> str:
    attr = arg.type_attr or arg.type_list_attr
    return f"${attr}" if attr else dtype_name(arg.type)


def port_text(port: Port) -> str:
    spelling = unresolved_spelling(port)
    return str(port) if spelling is None else port.node.name + spelling


def attr_text(attr: Attr) -> str:
    """What is too long to show has a checksum, so that a change to it still shows."""
    kind = attr.kind
    if kind == "tensor":
        return _tensor_text(attr)
    if kind == "list":
        fields = attr.value.list.ListFields()
        return f"[{','.join(_item(field.name, item) for field, items in fields for item in items)}]"
    return _item(kind, getattr(attr.value, kind)) if kind else "[]"


def _item(kind: str, item: Any) -> str:
    match kind:
        case "s":
            text = repr(item[:_LONGEST_STRING])[1:]
            return text if len(item) <= _LONGEST_STRING else f"{text}...#{zlib.crc32(item):08x}"
        case "f":
            return f"{item:.7g}"
        case "type":
            return dtype_name(item)
        case "shape":
            return shape_text(shape_from_proto(item))
        case "tensor":
            return _tensor_text(Attr.of(tensor=item))
        case "placeholder":
            return f"${item}"
        case "func":
            given = (f"{k}={attr_text(Attr.from_value(v))}" for k, v in sorted(item.attr.items()))
            return f"{item.name}<{','.join(given)}>".removesuffix("<>")
    return str(item).lower()


def _tensor_text(attr: Attr) -> str:
    from graphtool.ir.tensors import read_tensor

    tensor = read_tensor(attr)
    if tensor and tensor.size <= _MOST_VALUES:
        values = [
            _item("s", item) if isinstance(item, bytes) else str(item).lower()
            for item in tensor.first(_MOST_VALUES)
        ]
        return f"[{','.join(values)}]" if tensor.shape else values[0]
    checksum = 0
    for chunk in attr.chunks():
        checksum = zlib.crc32(chunk, checksum)
    return f"tensor#{checksum:08x}"
