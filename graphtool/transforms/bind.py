import json
import re
from collections.abc import Mapping
from typing import Annotated

import numpy as np

from graphtool.analysis.effects import Effects
from graphtool.analysis.interface import resolve, resolve_input
from graphtool.analysis.shapes import fits_shape, known_shape
from graphtool.errors import GraphError, quoted
from graphtool.ir.attrs import Attrs
from graphtool.ir.dtypes import STRING, dtype_name, shape_text
from graphtool.ir.graph import Graph
from graphtool.ir.node import CONTROL, Node, Port
from graphtool.ir.ops import ARGS
from graphtool.ir.tensors import Array, const_attrs, numpy_type
from graphtool.rewrite.calls import tensor_type
from graphtool.rewrite.cleanup import sweeping
from graphtool.rewrite.placeholders import close_index_gaps, require_feedable
from graphtool.steps import Option, transform

_JSON_WORDS = {"nan": "NaN", "inf": "Infinity"}
_ACCEPTED = {"b": (bool, int), "i": (int,), "u": (int,), "O": (str,)}


@transform("Deploy")
def bind(
    graph: Graph,
    *,
    values: Annotated[
        Mapping[str, str], Option("A feed and its value. Repeatable.", "NAME=VALUE", ("--set",))
    ],
) -> None:
    """Make a feed a constant.

    The value is read by the feed's type: false, 3, 0.5, some text, or a list such as [[1,2],[3,4]].
    It must fit the feed's shape. NAME is a tensor, or a key of the signature.

    Example: graphtool bind model.pb --set is_training=false -o infer.pb
    """
    ports = {resolve_input(graph, name): text for name, text in values.items()}
    require_feedable(graph, ports, graph.nodes)
    constants = {port: _constant(graph, port, text) for port, text in ports.items()}
    graph.feeds = [name for name in graph.feeds if resolve(graph, [name])[0] not in ports]
    had_args = any(port.node.op in ARGS for port in ports)
    with sweeping(graph, Effects(graph.library)) as protected:
        names, moved = graph.name_pool(), {}
        for port, attrs in constants.items():
            if len(graph.library.output_types(port.node) or ()) == 1:
                port.node.become("Const", (), attrs)
                port.node.controls = ()
            elif port.node in protected:
                raise GraphError(
                    f"cannot bind {quoted(port)}: its node has other outputs, and is fetched"
                )
            else:
                moved[port] = graph.add(
                    Node(names.fresh(f"{port.node}_{port.index}"), "Const", attrs=attrs)
                ).out()
        graph.redirect(moved)
    if had_args:
        close_index_gaps(graph, ARGS)


def _constant(graph: Graph, port: Port, text: str) -> Attrs:
    if port.index == CONTROL:
        raise GraphError(f"cannot bind {quoted(port)}: it is no tensor")
    dtype, shape = tensor_type(graph.library, port, graph.nodes), known_shape(graph, port)
    try:
        array = _parse(text, dtype)
    except (ValueError, TypeError, ArithmeticError, RecursionError):
        raise GraphError(
            f"{quoted(text)} is no value for {quoted(port)}, which is {dtype_name(dtype)}",
            "write it like false, 3, 0.5 or [1,2]",
        ) from None
    if not fits_shape(array.shape, shape):
        raise GraphError(
            f"{quoted(port)} has the shape {shape_text(shape)}, and the value {shape_text(array.shape)}"
        )
    return const_attrs(array, dtype)


def _parse(text: str, dtype: int) -> Array:
    if (kind := numpy_type(dtype)) is None:
        raise TypeError
    if dtype == STRING:
        items = np.array(json.loads(text) if text.startswith("[") else text, object)
    else:
        spelled = re.sub(r"nan|inf(inity)?", lambda word: _JSON_WORDS[word[0][:3]], text.lower())
        spelled = re.sub(r"(?<=\d)\.(?!\d)", "", re.sub(r"(?<!\d)\.", "0.", spelled))
        is_bare_list = "," in spelled and "[" not in spelled
        items = np.array(json.loads(f"[{spelled}]" if is_bare_list else spelled), object)
    flat = items.reshape(-1).tolist()
    if any(type(item) not in _ACCEPTED.get(kind.kind, (int, float)) for item in flat):
        raise TypeError
    if kind.kind == "b" and not set(flat) <= {0, 1}:
        raise ValueError
    with np.errstate(over="raise"):
        flat = [item.encode(errors="surrogateescape") for item in flat] if dtype == STRING else flat
        array = np.array(flat, kind)
    if kind.kind in "iu" and array.tolist() != flat:
        raise OverflowError
    return array.reshape(items.shape)
