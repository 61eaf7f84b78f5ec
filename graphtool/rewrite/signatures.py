"""Changing what the functions of a call, If, Case or While take and give."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from graphtool.analysis.calls import count_uses, set_receivers
from graphtool.ir.attrs import Attr, Attrs
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.names import NamePool
from graphtool.ir.node import CONTROL_RESULT, Node, copy_nodes
from graphtool.rewrite.cleanup import dropping_unreachable_functions

Change = TypeVar("Change", bound=Hashable)
READ_ONLY_INPUTS = "_read_only_resource_inputs"


def change_functions(
    graph: Graph,
    wishes: Mapping[Node, Sequence[tuple[Function, Change]]],
    apply: Callable[[Function, Change], None],
) -> None:
    """Change the `receivers` of these nodes, which the caller has already adapted.

    A function is changed in place if all its users want the same, and otherwise copied.
    """
    library, uses = graph.library, count_uses(graph.with_functions())
    asked = Counter(wish for own in wishes.values() for wish in own)
    names = {
        (f, change): f.name if count == uses[f.name] else library.fresh_name(f.name)
        for (f, change), count in asked.items()
    }
    with dropping_unreachable_functions(graph):
        for node, own in wishes.items():
            set_receivers(node, map(names.__getitem__, own))
        for (function, _), name in names.items():
            if name != function.name:
                library.add(function.copy(name))
        for (_, change), name in names.items():
            apply(library[name], change)
        library.forget_signatures()


def edit_lists(
    attrs: Attrs, keys: Iterable[str], length: int, edit: Callable[[list[Any]], Iterable[Any]]
) -> Attrs:
    """Edit list attrs that have one item per port. One that is too short says nothing, and stays."""
    changes = {}
    for key in filter(attrs.__contains__, keys):
        for field, items in attrs[key].value.list.ListFields():
            if len(items) >= length:
                changes[key] = Attr.list_of(**{field.name: edit(items[:length])})
    return attrs.updated(changes)


def stand_behind(
    body: Graph, front: Node, outputs: Sequence[int], names: NamePool, *, keep_name: bool
) -> Node:
    """Move a node's work into a new one, of which it only passes on these outputs.

    Its consumers notice nothing. The name goes with the work, unless `keep_name` is set.
    """
    worker = body.add(copy_nodes([front])[front])
    worker.attrs = worker.attrs.without(CONTROL_RESULT)
    ports = list(map(worker.out, outputs))
    front.forward(ports, map(body.library.dtype, ports))
    front.controls = (worker,)
    if keep_name:
        worker.name = names.fresh(f"{front}/{worker.op}")
    else:
        front.name = names.fresh(f"{worker}/done")
    return worker
