"""What fetching something demands: which placeholders must be fed, and which effects will run.

A call runs all of its body for any one result. So nodes may share a call only if no fetch comes
to demand something that it did not before. Sets of demands are bit masks.
"""

from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from graphtool.analysis.effects import Effect
from graphtool.analysis.interface import Interface, chosen_fetches
from graphtool.analysis.sinks import fetchable_sinks
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.ops import ARGS, EXITS, NEXT_ITERATIONS

Unit = TypeVar("Unit", bound=Hashable)
ANYTHING = -1
_DECLARED_FEEDS = 1  # One bit for them all: a run that feeds anything feeds every one.
_SCRATCH = ("TensorArray", "Stack", "Random")  # Effects that no variable or later run depends on.
_INITIALIZERS = (
    "Assign",
    "AssignVariableOp",
    "InitializeTable",
    "LookupTableImport",
    "InitializeTableFromTextFile",
    "MakeIterator",
)


class Demand:
    def __init__(
        self,
        graph: Graph,
        order: list[Node],
        ends: Interface,
        effects: Mapping[Node, Effect],
        moving: Container[Node] = (),
    ) -> None:
        declared = {port for port in ends.feeds if graph.feeds or port.node.op in ARGS}
        placeholders = [
            node
            for node in order
            if (node.op in ("Placeholder", "PlaceholderV2") or node.op in ARGS)
            and node.out() not in declared
        ]
        busy = [node for node in order if node in effects and effects[node] >= Effect.READ]
        self._sources = placeholders + busy
        self.own = {node: 2 << position for position, node in enumerate(self._sources)}
        self._inputs = self._mask(placeholders) | _DECLARED_FEEDS
        self._reads = self._mask(node for node in busy if effects[node] is Effect.READ)
        self._scratch = self._mask(node for node in busy if node.op.startswith(_SCRATCH))
        self.writes = self._mask(busy) & ~self._reads & ~self._scratch
        # A loop that moves whole leaves unused Exits, such as its counter's, which nobody chose.
        self._by_products = () if chosen_fetches(graph) else moving
        self._initializers = self._mask(n for n in busy if n.op.removesuffix("V2") in _INITIALIZERS)

        self.producers = {node: node.producers() for node in order}
        for node in order if declared else ():
            if not declared.isdisjoint(node.inputs):  # A run looks no further than a fed tensor.
                unfed = [port.node for port in node.inputs if port not in declared]
                self.producers[node] = [*unfed, *node.controls]
                self.own[node] = self.own.get(node, 0) | _DECLARED_FEEDS
        self.has_loops = any(node.op in NEXT_ITERATIONS for node in order)
        self.needs = accumulate(order, self.producers, self.own, self.has_loops)

        self.fetches = list(dict.fromkeys(port.node for port in ends.fetches))
        ends_of_graph = fetchable_sinks(graph) if self._initializers else []
        self.initializers = list(filter(self._only_initializes, ends_of_graph))
        self.fetches += self.initializers  # They have to go on working, declared or not.
        self._tolerated = self._spread_tolerance(order)

    def tolerated_by(self, fetch: Node) -> int:
        if self._only_initializes(fetch):
            return self.needs[fetch]
        # Another read is harmless, once the variables have their values.
        tolerated = self.needs[fetch] | self._reads | _DECLARED_FEEDS
        if fetch.op in EXITS and fetch in self._by_products:
            tolerated |= self._inputs | self._scratch
        return tolerated

    def tolerated_at(self, node: Node) -> int:
        """What every fetch that needs this node tolerates; ANYTHING if none needs it."""
        return self._tolerated[node]

    def needs_no_feed(self, node: Node) -> bool:
        return not self.needs[node] & self._inputs

    def first_source(self, mask: int) -> Node | None:
        """A placeholder or an effect in the mask; None if it holds only declared feeds."""
        mask >>= 1
        return self._sources[(mask & -mask).bit_length() - 1] if mask else None

    def _only_initializes(self, fetch: Node) -> bool:
        return bool(self.needs[fetch] & self._initializers) and self.needs_no_feed(fetch)

    def _mask(self, nodes: Iterable[Node]) -> int:
        return sum(self.own[node] for node in nodes)

    def _spread_tolerance(self, order: list[Node]) -> dict[Node, int]:
        tolerated = dict.fromkeys(order, ANYTHING)
        tolerated.update((fetch, self.tolerated_by(fetch)) for fetch in self.fetches)
        changed = True
        while changed:
            changed = False
            for node in reversed(order):
                mask = tolerated[node]
                for producer in self.producers[node]:
                    before = tolerated[producer]
                    if before is not mask and (both := before & mask) != before:
                        tolerated[producer] = mask if both == mask else both
                        changed = self.has_loops
        return tolerated


def accumulate(
    order: Sequence[Unit],
    producers: Mapping[Unit, Sequence[Unit]],
    own: Mapping[Unit, int],
    has_loops: bool,
) -> dict[Unit, int]:
    """For each unit, its own mask joined with those of all that lead to it."""
    masks = dict.fromkeys(order, 0)
    changed = True
    while changed:
        changed = False
        for unit in order:
            mask = own.get(unit, 0)
            for producer in producers[unit]:
                if (other := masks[producer]) is not mask:
                    mask = mask | other if mask else other  # Sharing a long mask saves memory.
            changed |= has_loops and mask != masks[unit]
            masks[unit] = mask
    return masks
