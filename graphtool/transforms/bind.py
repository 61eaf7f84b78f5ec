import json
import re
from collections.abc import Mapping
from typing import Annotated

import numpy as np

from graphtool.analysis.interface import chosen_fetches, protected, resolve, resolve_key
from graphtool.analysis.reach import upstream
from graphtool.analysis.shapes import fits_shape, known_shape
from graphtool.errors import GraphError, quoted
from graphtool.ir.attrs import Attrs
from graphtool.ir.dtypes import STRING, dtype_name, shape_text
from graphtool.ir.graph import Graph
from graphtool.ir.node import CONTROL, Port
from graphtool.ir.ops import ARGS
from graphtool.ir.order import sinks
from graphtool.ir.tensors import Array, const_attrs, numpy_type
from graphtool.rewrite.calls import tensor_type
from graphtool.rewrite.placeholders import close_index_gaps, cut
from graphtool.steps import Option, transform

_JSON_WORDS = {"nan": "NaN", "inf": "Infinity"}
_ACCEPTED = {"b": (bool, int), "i": (int,), "u": (int,), "O": (str,)}


@transform("Deploy", new_interface=True)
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
    ports = {resolve_key(graph, name): text for name, text in values.items()}
    constants = [_constant(graph, port, text) for port, text in ports.items()]
    graph.feeds = [name for name in graph.feeds if resolve(graph, [name])[0] not in ports]
    bound = {port.node for port in ports}
    others = protected(graph).union(sinks(graph.nodes)) - bound
    roots = [*ports, *chosen_fetches(graph), *(node.out(CONTROL) for node in others)]
    roots = cut(graph, ports, roots)
    for port, attrs in zip(roots, constants, strict=False):
        port.node.become("Const", (), attrs)
    graph.retain(upstream(port.node for port in roots))
    if any(node.op in ARGS for node in bound):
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
