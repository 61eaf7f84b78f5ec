"""What nodes and functions lead to."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from graphtool.ir.attrs import Attrs
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node

Item = TypeVar("Item", bound=Hashable)
# String attrs that name a function, or the key of a registered gradient.
_NAMING_ATTRS = frozenset({"backward_function_name", "forward_function_name", "_gradient_op_type"})


def closure(
    roots: Iterable[Item], neighbours: Callable[[Item], Iterable[Item]], depth: int | None = None
) -> set[Item]:
    """The roots and all that they reach, in at most `depth` steps if that is given."""
    reached = set(roots)
    frontier = list(reached)
    while frontier and depth != 0:
        beyond = []
        for item in frontier:
            for neighbour in neighbours(item):
                if neighbour not in reached:
                    reached.add(neighbour)
                    beyond.append(neighbour)
        frontier, depth = beyond, depth and depth - 1
    return reached


def upstream(roots: Iterable[Node]) -> set[Node]:
    """The roots and every node that they wait for. Nearly every command runs this, so it is lean."""
    reached = set(roots)
    pending = list(reached)
    for node in pending:
        for producer, _ in node.inputs:
            if producer not in reached:
                reached.add(producer)
                pending.append(producer)
        for producer in node.controls:
            if producer not in reached:
                reached.add(producer)
                pending.append(producer)
    return reached


class CycleError(Exception):
    def __init__(self, cycle: list[Any]) -> None:
        self.cycle = cycle  # Each item produces for the next, and the last for the first.


def toposort(producers: Mapping[Item, Sequence[Item]]) -> list[Item]:
    """Producers first. An item that is no key has no producers."""
    order: list[Item] = []
    done: set[Item] = set()
    for root, first in producers.items():
        if done.issuperset(first) and root not in done:  # Usual, when the keys are nearly in order.
            done.add(root)
            order.append(root)
        path = {} if root in done else {root: iter(first)}
        while path:
            item = next(reversed(path))
            for producer in path[item]:
                if producer in path:
                    walked = list(path)
                    raise CycleError(list(reversed(walked[walked.index(producer) :])))
                if producer not in done:
                    path[producer] = iter(producers.get(producer, ()))
                    break
            else:
                path.popitem()
                done.add(item)
                order.append(item)
    return order


def named_functions(nodes: Iterable[Node]) -> set[str]:
    """Every name by which these nodes may use a function: their ops and their attrs."""
    names = set()
    for node in nodes:
        names.add(node.op)
        if (attrs := node.attrs).functions() or not _NAMING_ATTRS.isdisjoint(attrs):
            names.update(_functions_in(attrs))
    return names


def _functions_in(attrs: Attrs) -> list[str]:
    strings = (attrs[key].value.s for key in _NAMING_ATTRS.intersection(attrs))
    return [*(f.name for f in attrs.functions()), *(s.decode(errors="replace") for s in strings)]


def used_names(graph: Graph, more: Iterable[str] = ()) -> set[str]:
    """The functions that the graph's nodes need, among other names such as those of ops."""
    library = graph.library
    implied: dict[str, list[str]] = {}
    for gradient in library.tables.gradient:
        implied.setdefault(gradient.function_name, []).append(gradient.gradient_func)
    for registered in library.tables.registered_gradients:
        implied.setdefault(registered.registered_op_type, []).append(registered.gradient_func)
    for function in library.functions:
        if api := _api(function):  # TensorFlow may swap in any function that implements the same.
            implied.setdefault(api, []).append(function.name)
            implied.setdefault(function.name, []).append(api)

    def needs(name: str) -> Iterable[str]:
        if not (function := library.get(name)):
            return implied.get(name, ())
        own = _functions_in(function.attrs) if function.attrs else ()
        return named_functions(function.nodes).union(implied.get(name, ()), own)

    return closure(named_functions(graph.nodes).union(more), needs)


def _api(function: Function) -> str | None:
    attr = function.attrs.get("api_implements")
    return f"api_implements {attr.value.s!r}" if attr else None
