"""Merging the vertices of an acyclic graph, so long as it stays acyclic."""

from collections.abc import Iterator, Sequence
from typing import Literal


class Contraction:
    """Vertices are numbered with producers first. Merged ones go by the number of one member.

    Ranks never fall along an edge, so the search for a second path between two vertices stays
    between their ranks. It runs from both ends at once, and costs what the cheaper end does.
    """

    def __init__(self, producers: Sequence[set[int]]) -> None:
        self.producers = producers
        self._consumers: list[set[int]] = [set() for _ in producers]
        for vertex, sources in enumerate(producers):
            for source in sources:
                self._consumers[source].add(vertex)
        self._ranks = list(range(len(producers)))
        self._leaders = self._ranks.copy()

    def leader(self, vertex: int) -> int:
        leaders = self._leaders
        while (above := leaders[vertex]) != vertex:
            leaders[vertex] = vertex = leaders[above]
        return vertex

    def merge(self, first: int, second: int) -> int | None:
        """Merge two leaders, where no path leads from the second to the first.

        Returns the new leader, or None if a third vertex lies between them.
        """
        ranks, producers, consumers = self._ranks, self.producers, self._consumers
        if ranks[first] > ranks[second]:
            first, second = second, first
        are_neighbours = first in producers[second]
        if len(producers[second]) == are_neighbours:
            rank = ranks[first]
        elif len(consumers[first]) == are_neighbours:
            rank = ranks[second]
        elif (found := self._make_adjacent(first, second)) is None:
            return None
        else:
            rank = found
        producers[second].discard(first)
        consumers[first].discard(second)
        kept, gone = first, second
        if len(producers[kept]) + len(consumers[kept]) < len(producers[gone]) + len(
            consumers[gone]
        ):
            kept, gone = gone, kept
        for near, far in ((producers, consumers), (consumers, producers)):
            for neighbour in near[gone]:
                far[neighbour].remove(gone)
                far[neighbour].add(kept)
            near[kept].update(near[gone])
            near[gone].clear()
        self._leaders[gone], ranks[kept] = kept, rank
        return kept

    def _make_adjacent(self, first: int, second: int) -> int | None:
        """Move what lies between out of the way. Returns the rank that both can then have."""
        searches = self._search(second, first, -1), self._search(first, second, 1)
        for steps in zip(*searches, strict=False):
            for passed, goal, direction in zip(steps, (first, second), (-1, 1), strict=True):
                if passed is False:
                    return None
                if passed is not None:
                    for vertex in passed:
                        self._ranks[vertex] = self._ranks[goal] + direction
                    return self._ranks[goal]
        raise AssertionError("a search ends with its verdict")

    def _search(
        self, start: int, goal: int, direction: int
    ) -> Iterator[set[int] | Literal[False] | None]:
        """Yields None for each step, then False for a path to the goal, or else what it passed."""
        edges = self._consumers if direction > 0 else self.producers
        ranks, limit = self._ranks, self._ranks[goal] * direction
        passed: set[int] = set()
        pending = [start]
        while pending:
            vertex = pending.pop()
            if vertex != start and goal in edges[vertex]:
                yield False
            for neighbour in edges[vertex]:
                if (
                    ranks[neighbour] * direction <= limit
                    and neighbour != goal
                    and neighbour not in passed
                ):
                    passed.add(neighbour)
                    pending.append(neighbour)
                yield None
        yield passed
