"""Replacing a body's control edges by those that its effects need."""

from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence

from graphtool.analysis.conflicts import Conflicts
from graphtool.analysis.effects import Effect, works_in_place
from graphtool.analysis.interface import feeds
from graphtool.analysis.reach import closure, upstream
from graphtool.analysis.waits import Proofs
from graphtool.ir.dtypes import is_ref
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.ops import ARGS, V1_FLOW


def obstacle(body: Graph) -> str:
    """Why the control edges of a body may mean more than the order of its effects, if they may."""
    if any(node.op in V1_FLOW for node in body.nodes):
        return "has v1 control flow"
    return "changes tensors in place" if works_in_place(body) else ""


class Paths:
    """The effects that lead to each node, over control edges and one choice of data edges."""

    def __init__(self, read_by: Callable[[Node], Sequence[Node]]) -> None:
        self._read_by = read_by
        self.before: dict[Node, int] = {}
        self.at_risk: dict[Node, int] = {}  # Those that did so over at least one control edge.
        self.now: dict[Node, int] = {}

    def arrive(self, node: Node) -> None:
        data = self._read_by(node)
        at_risk = _union(
            [*map(self.at_risk.__getitem__, data), *map(self.before.__getitem__, node.controls)]
        )
        self.at_risk[node] = at_risk
        self.before[node] = _union([at_risk, *map(self.before.__getitem__, data)])
        self.now[node] = _union(map(self.now.__getitem__, data))

    def lost(self, node: Node) -> int:
        return self.at_risk[node] & ~self.now[node]

    def wait(self, node: Node, source: Node) -> None:
        self.now[node] = _union([self.now[node], self.now[source]])

    def leave(self, node: Node, own: int) -> None:
        is_same = self.now[node] == self.before[node]
        if own:
            self.before[node] |= own
        self.now[node] = self.before[node] if is_same else self.now[node] | own


def _union(masks: Iterable[int]) -> int:
    """Gives one of the masks itself where it can, because they are long and many."""
    total = 0
    for mask in masks:
        if mask is not total and (joined := total | mask) != total:
            total = mask if joined == mask else joined
    return total


def relax(
    body: Graph,
    order: list[Node],
    effects: Mapping[Node, Effect],
    conflicts: Conflicts,
    anchors: Container[Node],
    *,
    ties_constants: bool,
) -> Paths:
    """Each node goes on following the effects that it conflicts with, and an anchor all of them.

    A function may run in a caller's v1 loop or branch. Then `ties_constants` keeps the edges that
    hold its constants there. Returns the paths over all edges.
    """
    is_fixed = _fixed_edges(body, effects, ties_constants)
    # What was certain to come first must stay certain, so such paths are followed apart.
    every = Paths(lambda node: [port.node for port in node.inputs])
    proofs = Proofs(body.library, feeds(body))
    views = [every]
    if any(len(proofs.read_by(node)) < len(node.inputs) for node in order):
        views.append(Paths(proofs.read_by))

    def missing(node: Node, wanted: int) -> int:
        return _union([view.lost(node) for view in views]) & wanted

    def wait(node: Node, source: Node) -> None:
        controls.append(source)
        for view in views:
            view.wait(node, source)

    for node in order:
        for view in views:
            view.arrive(node)
        controls: list[Node] = []
        wanted = -1 if node in anchors else conflicts.of(node)
        for source in sorted(node.controls, key=str):
            # A NoOp that joins just what is wanted saves an edge for each effect behind it.
            joins = source.op == "NoOp" and every.now[source] & missing(node, wanted)
            if is_fixed(source, node) or (
                joins and not every.now[source] & ~every.now[node] & ~wanted
            ):
                wait(node, source)
        while lost := missing(node, wanted):
            wait(node, conflicts.nodes[lost.bit_length() - 1])
        node.controls = tuple(dict.fromkeys(controls))
        for view in views:
            view.leave(node, conflicts.own(node))
    return every


def _fixed_edges(
    body: Graph, effects: Mapping[Node, Effect], ties_constants: bool
) -> Callable[[Node, Node], bool]:
    """A run may start at a fed tensor, and a value read from a v1 variable shares its memory."""
    library = body.library
    fed = [
        port.node for port in feeds(body) if not effects.keys().isdisjoint(upstream([port.node]))
    ]
    borrowed: Collection[Node] = ()
    if any(effect >= Effect.WRITE for effect in effects.values()):
        borrowed = [
            node
            for node, effect in effects.items()
            if effect in (Effect.READ, Effect.BARRIER)
            and any(is_ref(library.dtype(port)) for port in node.inputs)
        ]
    sources = closure([*fed, *borrowed], body.consumers().__getitem__)
    targets = upstream(fed)

    def is_fixed(source: Node, target: Node) -> bool:
        is_tie = source.op in ARGS or (ties_constants and not target.inputs and target.op != "NoOp")
        return source in sources or target in targets or is_tie

    return is_fixed
