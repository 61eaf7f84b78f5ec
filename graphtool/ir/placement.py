"""Colocation groups: sets of nodes that TensorFlow puts on one device."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import attrgetter

from graphtool.ir.devices import fill_device
from graphtool.ir.node import Node
from graphtool.ir.order import by_name


def colocation_groups(
    nodes: Iterable[Node], ties: Callable[[Node], Iterable[Node]] = attrgetter("colocated_with")
) -> dict[Node, list[Node]]:
    """The group of every node that is in one. Members share one list."""
    groups: dict[Node, list[Node]] = {}
    for node in nodes:
        for target in ties(node):
            pair = groups.setdefault(node, [node]), groups.setdefault(target, [target])
            small, large = sorted(pair, key=len)
            if small is not large:
                large += small
                groups.update(dict.fromkeys(small, large))
    return groups


def group_device(nodes: Iterable[Node]) -> str:
    """All that the members of a colocation group say about their device."""
    return reduce(fill_device, sorted({node.device for node in nodes}), "")


def group_devices(nodes: Iterable[Node]) -> dict[Node, str]:
    """Where each node in a colocation group runs."""
    groups = colocation_groups(nodes)
    devices = {
        key: group_device(group) for key, group in {id(g): g for g in groups.values()}.items()
    }
    return {node: fill_device(node.device, devices[id(group)]) for node, group in groups.items()}


def release_colocation(before: Sequence[Node], after: Sequence[Node]) -> None:
    """Drop colocation with removed nodes, so that those left stay together and where they were."""
    kept = set(after)
    for group in {id(group): group for group in colocation_groups(before).values()}.values():
        left = sorted(kept.intersection(group), key=by_name)
        if not left or len(left) == len(group):
            continue
        for node in left:
            node.colocated_with = tuple(target for target in node.colocated_with if target in kept)
        parts = colocation_groups(left)
        firsts = {id(parts.get(node, node)): node for node in reversed(left)}
        anchor, *others = sorted(firsts.values(), key=by_name)
        for node in others:
            node.colocated_with += (anchor,)
        remaining = group_device(left)
        if (whole := fill_device(remaining, group_device(group))) != remaining:
            anchor.device = fill_device(anchor.device, whole)
