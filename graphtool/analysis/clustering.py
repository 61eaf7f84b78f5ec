"""Growing groups of nodes that can each become one call."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from graphtool.analysis.contraction import Contraction
from graphtool.analysis.frames import Frames
from graphtool.analysis.reach import CycleError, toposort
from graphtool.errors import GraphError
from graphtool.ir.node import Node


class Traits(NamedTuple):
    """What decides whether two clusters may merge, apart from cycles."""

    kind: Hashable  # Must be equal.
    scope: bytes = b""  # Must be equal where both have one.
    size: int = 1
    writes: bool = False  # A write may not come before a read or a write.
    reads: bool = False


class Clustering:
    """Each node that has traits starts as a cluster of its own."""

    def __init__(
        self, order: list[Node], frames: Frames, traits: Mapping[Node, Traits], most: float
    ) -> None:
        producers = frames.acyclic_producers(order)
        try:
            self._units = toposort(producers) if frames.loops else list(producers)
        except CycleError:
            raise GraphError("a v1 loop waits for its own result") from None
        number = {unit: position for position, unit in enumerate(self._units)}.__getitem__
        self._graph = Contraction([set(map(number, producers[unit])) for unit in self._units])
        self._traits = {number(node): own for node, own in traits.items()}
        self._members = sorted(self._traits)
        self._most = most
        self._edges = [
            (source, vertex)
            for vertex in self._members
            for source in sorted(self._graph.producers[vertex], reverse=True)
            if source in self._traits and self._traits[source].kind == self._traits[vertex].kind
        ]

    def join_levels(self) -> None:
        """Join nodes of a kind, neighbours or not, that equally many other regions lead to."""
        kinds = [
            self._traits[v].kind if v in self._traits else None for v in range(len(self._units))
        ]
        levels: list[int] = []
        for kind, sources in zip(kinds, self._graph.producers, strict=True):
            steps = (levels[source] + (kinds[source] not in (None, kind)) for source in sources)
            levels.append(max(steps, default=0))
        regions: dict[Hashable, int] = {}
        for vertex in sorted(self._members, key=levels.__getitem__):
            region = regions.get(kinds[vertex])
            if region is None or not self._join(region, vertex):
                regions[kinds[vertex]] = vertex

    def contract_edges(self) -> None:
        """Merge neighbours. A merge may clear the way for one that failed, so go round again."""
        edges = self._edges
        while len(failed := [edge for edge in edges if not self._join(*edge)]) < len(edges):
            edges = failed

    def clusters(self) -> list[list[Node]]:
        """In the order of their first members."""
        found: dict[int, list[Node]] = {}
        for vertex in self._members:
            found.setdefault(self._graph.leader(vertex), []).append(self._units[vertex])  # type: ignore[arg-type]
        return list(found.values())

    def _join(self, first: int, second: int) -> bool:
        first, second = self._graph.leader(first), self._graph.leader(second)
        if first == second:
            return True
        kind, scope, size, writes, reads = self._traits[first]
        _, later_scope, later_size, later_writes, later_reads = self._traits[second]
        if (
            size + later_size > self._most
            or (scope and later_scope and scope != later_scope)
            or (writes and (later_writes or later_reads))
            or (leader := self._graph.merge(first, second)) is None
        ):
            return False
        self._traits[leader] = Traits(
            kind,
            scope or later_scope,
            size + later_size,
            writes or later_writes,
            reads or later_reads,
        )
        return True
