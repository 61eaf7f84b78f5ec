"""The canonical order of nodes."""

from collections.abc import Iterable, Sequence
from itertools import chain, filterfalse
from operator import attrgetter

from graphtool.ir.node import MissingNode, Node, node_of
from graphtool.ir.ops import MERGES, NEXT_ITERATIONS

by_name = attrgetter("name")
_inputs_of, _controls_of = attrgetter("inputs"), attrgetter("controls")


def content_key(node: Node) -> tuple[object, ...]:
    """Tells nodes apart where a broken graph gives them one name."""
    attrs = sorted((name, b"".join(attr.chunks())) for name, attr in node.attrs.items())
    edges = [list(map(str, node.inputs)), sorted(map(str, node.controls))]
    return node.name, node.op, node.device, attrs, node.extra, edges


def sorted_by_name(nodes: Iterable[Node]) -> list[Node]:
    ordered = sorted(nodes, key=by_name)
    if len(ordered) > 1 and len(set(map(by_name, ordered))) < len(ordered):
        ordered.sort(key=content_key)
    return ordered


def forward_producers(node: Node) -> list[Node]:
    """Data producers in input order, then controls by name, without loop back edges."""
    producers = [*map(node_of, node.inputs)]
    if node.op in MERGES:
        producers = [producer for producer in producers if producer.op not in NEXT_ITERATIONS]
    if node.controls:
        producers += sorted(node.controls, key=by_name)
    return producers


def sinks(nodes: Sequence[Node]) -> list[Node]:
    """The nodes that nothing waits for, by name."""
    used = set(map(node_of, chain.from_iterable(map(_inputs_of, nodes))))
    used.update(chain.from_iterable(map(_controls_of, nodes)))
    return sorted_by_name(filterfalse(used.__contains__, nodes))


def canonical_order(
    nodes: Sequence[Node], *, keep_order: bool = False, outside: Iterable[Node] = ()
) -> list[Node]:
    """Depth-first post-order from the sinks taken by name, without loop back edges.

    With `keep_order` the walk starts from every node in turn, so a valid order stays as it is.
    It does not enter the nodes that are `outside`.
    """
    seen = set(outside)
    if keep_order:
        return _post_order(nodes, seen)
    roots = sinks(nodes)
    if loop_ends := [node for node in nodes if node.op in NEXT_ITERATIONS]:
        used = {producer for node in nodes for producer in forward_producers(node)}
        roots = sorted_by_name({*roots, *(node for node in loop_ends if node not in used)})
    order = _post_order(roots, seen)
    if len(order) < len(nodes):  # The rest lies on illegal cycles that lead to no sink.
        order += _post_order(sorted_by_name(set(nodes) - seen), seen)
    return order


def _post_order(roots: Sequence[Node], seen: set[Node]) -> list[Node]:
    """Every save and most transforms run this, so the common kinds of node take no call."""
    order: list[Node] = []
    path: list[Node] = []
    pending: list[Node | None] = list(reversed(roots))  # None closes the last node on the path.
    while pending:
        node = pending.pop()
        if node is None:
            order.append(path.pop())
        elif node not in seen:
            if node.inputs or node.controls:
                path.append(node)
                pending.append(None)
                if node.controls or node.op in MERGES:
                    pending += forward_producers(node)[::-1]
                else:
                    for producer, _ in node.inputs[::-1]:
                        pending.append(producer)
            elif type(node) is MissingNode:
                continue
            else:
                order.append(node)
            seen.add(node)
    return order
