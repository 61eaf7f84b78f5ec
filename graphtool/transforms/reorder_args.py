from collections.abc import Sequence
from typing import Any

from graphtool.analysis.calls import first_argument, is_tied, receivers
from graphtool.analysis.interface import protected
from graphtool.analysis.order import topological
from graphtool.analysis.shapes import INPUT_SHAPES, OUTPUT_SHAPES
from graphtool.errors import quoted
from graphtool.ir.attrs import Attr
from graphtool.ir.dtypes import RESOURCE
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node, Port
from graphtool.ir.ops import WHILES
from graphtool.rewrite.signatures import (
    READ_ONLY_INPUTS,
    change_functions,
    edit_lists,
    stand_behind,
)
from graphtool.steps import transform

Order = tuple[int, ...]  # For each new position, the old one.


@transform("Functions")
def reorder_args(graph: Graph) -> None:
    """Put resource arguments last in calls, If, Case and While.

    The other arguments keep their order, and everything that goes by position follows. A While's
    outputs move too; if it is fetched, its name still gives them in the old order. A function that
    has other users is copied, and one with a gradient or an api_implements twin is left alone.

    Example: graphtool reorder-args model.pb -o ordered.pb
    """
    wishes: dict[Node, list[tuple[Function, tuple[Order, bool]]]] = {}
    for body in graph.bodies():
        orders = {node: order for node in body.nodes if (order := _resources_last(graph, node))}
        if not orders:
            continue
        named, names = protected(body) if body is graph else (), body.name_pool()
        ports: dict[Port, Port] = {}
        for node in filter(orders.__contains__, topological(body)):
            order, functions = orders[node], receivers(graph.library, node)
            _permute_node(node, order)
            if node.op in WHILES:
                outputs = sorted(range(len(order)), key=order.__getitem__)
                if node in named:
                    node = stand_behind(body, node, outputs, names, keep_name=True)
                else:
                    ports.update((node.out(old), node.out(new)) for old, new in enumerate(outputs))
            is_body = (node.op in WHILES and position == 1 for position in range(len(functions)))
            wishes[node] = [(function, (order, next(is_body))) for function in functions]
        body.redirect(ports)
    if wishes:
        change_functions(graph, wishes, _permute_function)


def _resources_last(graph: Graph, node: Node) -> Order | None:
    if not (functions := receivers(graph.library, node)):
        return None
    is_resource = [arg.type == RESOURCE for arg in functions[0].signature.input_arg]
    if is_resource == sorted(is_resource):
        return None
    if any(map(is_tied, functions)):
        graph.explain(f"{quoted(node)} stays: its function must match a gradient or a twin")
        return None
    return tuple(sorted(range(len(is_resource)), key=is_resource.__getitem__))


def _permuted(items: Sequence[Any], order: Order) -> list[Any]:
    return [items[old] for old in order]


def _permute_node(node: Node, order: Order) -> None:
    first = first_argument(node)
    inputs = (*range(first), *(first + old for old in order))
    node.inputs = tuple(_permuted(node.inputs, inputs))
    keys = ("T", "output_shapes", OUTPUT_SHAPES) if node.op in WHILES else ("Tin",)
    node.attrs = edit_lists(node.attrs, keys, len(order), lambda items: _permuted(items, order))
    if READ_ONLY_INPUTS in node.attrs:
        read_only = set(node.attr(READ_ONLY_INPUTS).list.i)
        moved = [new for new, old in enumerate(inputs) if old in read_only]
        node.attrs = node.attrs.updated({READ_ONLY_INPUTS: Attr.list_of(i=moved)})
    node.forget_full_type()


def _permute_function(function: Function, change: tuple[Order, bool]) -> None:
    order, results_too = change
    sides = [(function.args, function.signature.input_arg)]
    sides += [(function.results, function.signature.output_arg)] if results_too else []
    for nodes, definitions in sides:
        nodes[:] = _permuted(nodes, order)
        position = {node.name: new for new, node in enumerate(nodes)}
        definitions.sort(key=lambda arg: position[arg.name])
    tables: tuple[dict[int, Any], ...] = function.arg_attrs, function.resource_ids
    for table in tables:
        moved = {new: table.pop(old) for new, old in enumerate(order) if old in table}
        table.update(moved)
    function.attrs = edit_lists(
        function.attrs, [INPUT_SHAPES], len(order), lambda items: _permuted(items, order)
    )
