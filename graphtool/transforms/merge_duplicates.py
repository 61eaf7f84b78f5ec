from collections.abc import Container, Hashable
from functools import partial

from graphtool.analysis.effects import Effects, works_in_place
from graphtool.analysis.interface import feeds
from graphtool.analysis.order import topological
from graphtool.analysis.shapes import OUTPUT_SHAPES
from graphtool.ir.attrs import Attr, Attrs
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.library import Library
from graphtool.ir.node import Node, Port
from graphtool.ir.ops import ARGS, PLACEHOLDERS, RETVALS, V1_FLOW
from graphtool.memory import Memo
from graphtool.rewrite.cleanup import sweeping
from graphtool.steps import transform

_UNIQUE = ARGS | PLACEHOLDERS | RETVALS | V1_FLOW
_PASSING = ("Identity", "IdentityN", "NoOp")


@transform("Deploy")
def merge_duplicates(graph: Graph) -> None:
    """Merge equal constants, and pure nodes that compute the same.

    Nodes are equal if their op, attrs, inputs, control inputs and placement are. Constants are
    compared by value. A fetch that repeats another node becomes an Identity of it.

    Example: graphtool merge-duplicates model.pb -o merged.pb
    """
    effects = Effects(graph.library)
    numbers: dict[Hashable, int] = {}
    meanings = Memo(partial(_meaning, graph.library, numbers))
    for body in graph.bodies():
        if not works_in_place(body):
            with sweeping(body, effects) as protected:
                unique = {*effects.of(body), *(port.node for port in feeds(body))}
                _merge(body, meanings, unique, protected)


def _merge(
    body: Graph,
    meanings: Memo[tuple[str, Attrs], int],
    unique: Container[Node],
    protected: Container[Node],
) -> None:
    firsts: dict[Hashable, Node] = {}
    merged: dict[Node, Node] = {}
    for node in topological(body):
        if merged:
            node.inputs = tuple([Port(merged.get(source, source), k) for source, k in node.inputs])
            node.controls = tuple(dict.fromkeys([merged.get(c, c) for c in node.controls]))
        if node in unique or node.op in _UNIQUE:
            continue
        place = node.device, node.colocated_with
        key = meanings[node.op, node.attrs], node.inputs, frozenset(node.controls), place
        if (first := firsts.setdefault(key, node)) is node:
            continue
        if node not in protected:
            merged[node] = first
        elif node.op not in _PASSING and not isinstance(body, Function):
            types = body.library.output_types(first) or ()
            if types:
                node.forward(map(first.out, range(len(types))), types)
                node.controls = ()
    for node in body.nodes if merged else ():
        if node.colocated_with:
            targets = (merged.get(target, target) for target in node.colocated_with)
            node.colocated_with = tuple(dict.fromkeys(targets))
    body.remove(merged)


def _meaning(library: Library, numbers: dict[Hashable, int], kind: tuple[str, Attrs]) -> int:
    """One number for all the ways to spell an op and its attrs."""
    op, attrs = kind
    signature = library.signatures[op]
    full = {**(signature.defaults if signature else {}), **attrs.without(OUTPUT_SHAPES)}
    key = op, frozenset((name, _by_value(attr)) for name, attr in full.items())
    return numbers.setdefault(key, len(numbers))


def _by_value(attr: Attr) -> Hashable:
    if attr.tensor_header() is None:
        return attr
    from graphtool.ir.tensors import read_tensor

    return read_tensor(attr) or attr
