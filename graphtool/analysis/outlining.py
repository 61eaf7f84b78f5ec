"""Whether groups of nodes can become calls without changing what any fetch gives."""

from collections.abc import Container, Mapping, Sequence
from typing import cast

from graphtool.analysis.demand import ANYTHING, Demand, accumulate
from graphtool.analysis.effects import Effect, Effects
from graphtool.analysis.frames import Frame, Frames, frame_text, is_loop_merge
from graphtool.analysis.groups import Group, membership, trace_borders
from graphtool.analysis.interface import Interface
from graphtool.analysis.liveness import Liveness
from graphtool.analysis.order import path_text
from graphtool.analysis.reach import CycleError, closure, toposort
from graphtool.errors import GraphError, listing, printable, quoted
from graphtool.ir.graph import Graph
from graphtool.ir.node import CONTROL, Node
from graphtool.ir.ops import LOOP_OPS, V1_FLOW
from graphtool.ir.order import forward_producers

Unit = Node | Group | Frame


class Outlining:
    """The facts about one graph that decide what may move into a call."""

    def __init__(
        self, graph: Graph, order: list[Node], ends: Interface, moving: Container[Node] = ()
    ) -> None:
        self.order, self.ends = order, ends
        self.effects = Effects(graph.library).of(graph)
        self.frames = Frames(order).require_valid()
        self.liveness = Liveness(order, self.frames, ends.feeds)
        self.demand = Demand(graph, order, ends, self.effects, moving)

    def prepare(self, groups: Sequence[Group]) -> dict[Node, Group]:
        """Trace the groups' borders, or refuse. Returns the members that had to be left out."""
        left_out: dict[Node, Group] = {}
        for group in groups:
            self._require_one_frame(group)
        while conflicts := self._demand_conflicts(groups):
            for group, (needs, tolerated) in conflicts.items():
                leaving = self._separable(group, needs, tolerated)
                if not leaving:
                    raise self._demand_error(group, needs)
                left_out.update(dict.fromkeys(leaving, group))
                group.members = [node for node in group.members if node not in leaving]
                self._require_one_frame(group)
        trace_borders(self.order, groups, self.ends.fetches)
        for group in groups:
            self._settle_liveness(group)
        return left_out

    def split_by_demand(self, groups: Sequence[Group]) -> list[Group]:
        """Where fetches would need more than before, parts that each serve the same fetches."""
        if not self._demand_conflicts(groups):
            return list(groups)
        parts: dict[tuple[Group, int], Group] = {}
        for group in groups:
            is_whole = any(node.op in V1_FLOW for node in group.members)
            for node in group.members:
                key = group, 0 if is_whole else self.demand.tolerated_at(node)
                parts.setdefault(key, Group(group.name, [])).members.append(node)
        return list(parts.values())

    def _require_one_frame(self, group: Group) -> None:
        """A group lies within one frame, apart from loops that it holds whole."""
        if not self.frames.loops:
            return
        members = set(group.members)
        whole = self._loops_of(group)
        for loop in whole:
            if outside := [node for node in loop.nodes if node not in members]:
                raise refusal(
                    group,
                    f"it holds only part of {frame_text(loop)}; outside are {listing(outside)}",
                    "select the whole loop, or only nodes of its body; "
                    "variables and ops on references always stay outside",
                )
        places: dict[Frame | None, Node] = {}
        for node in group.members:
            frame = self.frames.of(node)
            while frame and frame in whole:
                frame = frame.parent
            places.setdefault(frame, node)
        if len(places) > 1:
            where = (f"{quoted(node)} is in {frame_text(frame)}" for frame, node in places.items())
            raise refusal(
                group,
                f"it spans loop frames: {', '.join(where)}",
                "select the whole loop, or nodes on one side of it",
            )

    def _loops_of(self, group: Group) -> dict[Frame, None]:
        wheels = (node for node in group.members if node.op in LOOP_OPS or is_loop_merge(node))
        return dict.fromkeys(filter(None, map(self.frames.of, wheels)))

    def _contracted_order(self, groups: Sequence[Group]) -> list[Unit]:
        """Groups and other nodes, producers first. Any exit of a loop waits for all its entries."""
        unit_of: dict[Unit, Unit] = {**membership(groups)}  # type: ignore[dict-item]
        unit_of.update((loop, group) for group in groups for loop in self._loops_of(group))
        producers: dict[Unit, list[Unit]] = {}
        for target, sources in self.frames.acyclic_producers(self.order).items():
            unit = unit_of.get(target, target)
            known = producers.setdefault(unit, [])
            for source in sources:
                if (source := unit_of.get(source, source)) is not unit:
                    known.append(source)
        try:
            return toposort(producers)
        except CycleError as error:
            raise _cycle_error(error.cycle, self.order, unit_of) from None

    def _demand_conflicts(self, groups: Sequence[Group]) -> dict[Group, tuple[int, int]]:
        """Groups whose calls would need more than their fetches tolerate, with both masks."""
        demand = self.demand
        order = self._contracted_order(groups)
        if all(len(set(map(demand.tolerated_at, group.members))) == 1 for group in groups):
            return {}  # Members that serve alike cannot bring in anything new.
        unit_of = membership(groups).get
        producers: dict[Unit, list[Unit]] = {unit: [] for unit in order}
        own: dict[Unit, int] = {}
        for node, sources in demand.producers.items():
            unit = unit_of(node, node)
            producers[unit] += [unit_of(source, source) for source in sources]
            if node in demand.own:
                own[unit] = own.get(unit, 0) | demand.own[node]
        needs = accumulate(order, producers, own, demand.has_loops)
        conflicts = {}
        for group in groups:
            tolerated = ANYTHING
            for mask in set(map(demand.tolerated_at, group.members)):
                tolerated &= mask
            if needs[group] & ~tolerated:
                conflicts[group] = needs[group], tolerated
        return {
            group: masks for group, masks in conflicts.items() if self._separable(group, *masks)
        } or conflicts

    def _separable(self, group: Group, needs: int, tolerated: int) -> set[Node]:
        """Members in conflict that no fetch needs, or that need no feed, such as initializers."""
        demand = self.demand
        unneeded = {
            node
            for node in group.members
            if demand.tolerated_at(node) == ANYTHING and demand.needs[node] & ~tolerated
        }
        unfed = {
            node
            for node in group.members
            if demand.needs_no_feed(node) and needs & ~demand.tolerated_at(node)
        }
        loops = self._loops_of(group)
        for part in (unneeded, unfed):
            if 0 < len(part) < len(group.members) and loops.keys().isdisjoint(
                map(self.frames.of, part)
            ):
                return part
        return set()

    def _demand_error(self, group: Group, needs: int) -> GraphError:
        demand, members = self.demand, set(group.members)
        fetch = next(
            fetch
            for fetch in demand.fetches
            if needs & ~demand.tolerated_by(fetch)
            and not members.isdisjoint(closure([fetch], demand.producers.__getitem__))
        )
        source = demand.first_source(needs & ~demand.tolerated_by(fetch))
        hint = "name the outputs that matter with --fetch, or select fewer nodes"
        if source is None:
            added = "need the feeds"
        elif source in self.effects:
            added = f"run {quoted(source)} ({printable(source.op)})"
        else:
            added = f"need a value for {quoted(source)}"
            hint = f"if every run feeds it, declare the inputs with --feed; else {hint}"
        return refusal(group, f"fetching {quoted(fetch)} would then also {added}", hint)

    def _settle_liveness(self, group: Group) -> None:
        """A call is dead if any input is, and cannot return a dead tensor."""
        liveness = self.liveness
        call = liveness.of_all(group.args, group.controls_in)
        acting = [node for node in group.members if self.effects.get(node, 0) >= Effect.WRITE]
        outputs = [*group.results, *(node.out(CONTROL) for node in group.controls_out)]
        hint = (
            "select the whole conditional, from its Switches to its Merges, or part of one branch; "
            "prune first if other nodes, such as gradients, read its inside"
        )
        for port in (*outputs, *(node.out(CONTROL) for node in acting)):
            if missing := call - liveness.of(port):
                inputs = (*group.args, *(node.out(CONTROL) for node in group.controls_in))
                dead = next(source for source in inputs if missing & liveness.of(source))
                problem = f"{quoted(port)} must run even when the input {quoted(dead)} is dead"
                raise refusal(group, problem, hint)
        for port in outputs:
            if liveness.of(port) != call:
                problem = f"its result {quoted(port)} is dead when its branch is not taken"
                raise refusal(group, problem, hint)
        inner_loops = self._loops_of(group) if self.frames.loops else {}
        for node in acting:  # Those in inner loops and branches run because a result needs them.
            if liveness.of_node(node) == call and self.frames.of(node) not in inner_loops:
                group.controls_out[node] = None


def refusal(group: Group, problem: str, hint: str) -> GraphError:
    return GraphError(f"group {quoted(group.name)} cannot be one call: {problem}", hint)


def _cycle_error(cycle: list[Unit], order: list[Node], unit_of: Mapping[Unit, Unit]) -> GraphError:
    start = next((index for index, unit in enumerate(cycle) if isinstance(unit, Group)), None)
    if start is None:
        return GraphError("a v1 loop waits for its own result")
    cycle = cycle[start:] + cycle[:start]
    steps = dict(zip(cycle, cycle[1:] + cycle[:1], strict=True))
    edges: dict[Unit, tuple[Node, Node]] = {}
    for node in order:
        for producer in forward_producers(node):
            source = unit_of.get(producer, producer)
            if steps.get(source) is unit_of.get(node, node):
                edges.setdefault(source, (producer, node))
    path = list(dict.fromkeys(node for unit in cycle for node in edges.get(unit, ())))
    return refusal(
        cast(Group, cycle[0]),
        f"a path leaves it and comes back\n  {path_text(path)}",
        "select the nodes on that path too, as one group: --match GLOB --match GLOB --name NAME; "
        "but feeds, variables and ops on references can never move",
    )
