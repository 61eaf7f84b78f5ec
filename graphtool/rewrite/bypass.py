"""Removing nodes that only pass things on."""

from collections.abc import Container, Mapping, Set
from typing import NamedTuple

from graphtool.analysis.effects import Effect
from graphtool.analysis.interface import feeds
from graphtool.analysis.order import topological
from graphtool.analysis.waits import Guards, may_run_functions
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node, Port
from graphtool.ir.ops import MERGES, SWITCHES, V1_FLOW

_MOST_WAITS = 256  # That one node may hand on. Along a chain they would pile up without end.


class _Detour(NamedTuple):
    """What the consumers of a removed node wait for in its place."""

    for_readers: list[Node]
    for_waiters: list[Node]


def bypass(
    body: Graph,
    effects: Mapping[Node, Effect],
    protected: Container[Node],
    *,
    found: Set[Node] = frozenset(),
    made: Set[Node] = frozenset(),
) -> None:
    """Wire around the given nodes, whose output k is their input k, wherever that is safe.

    Consumers inherit each wait that matters, unless that would take more edges than the node did.
    Nodes that were `found` in the graph may be there for a reason: they stay if they mark a branch
    or a device. Those that a rewrite `made` are scaffolding.
    """
    if not found and not made:
        return
    order = topological(body)
    judge = _Judge(
        body, order, effects, needs_guards=bool(made) or any(len(n.inputs) > 1 for n in found)
    )
    gone: dict[Node, _Detour] = {}
    for node in order:
        if not gone.keys().isdisjoint(node.producers()):
            _reroute(node, gone)
        is_candidate = node in made or (node in found and judge.is_plain(node))
        if is_candidate and node not in protected and (detour := judge.detour(node, node in made)):
            gone[node] = detour
        elif node in made and len(node.inputs) > 1:
            node.wait_for(judge.effects_among_inputs(node))
    body.remove(gone)


def _reroute(node: Node, gone: Mapping[Node, _Detour]) -> None:
    waits = [heir for c in node.controls for heir in (gone[c].for_waiters if c in gone else [c])]
    inputs = []
    for port in node.inputs:
        if port.node in gone:
            forwarder, port = port.node, port.node.inputs[port.index]
            waits += (
                n
                for n in gone[forwarder].for_readers
                if n is not port.node or n in forwarder.controls
            )
        inputs.append(port)
    node.inputs, node.controls = tuple(inputs), tuple(dict.fromkeys(waits))


class _Judge:
    def __init__(
        self, body: Graph, order: list[Node], effects: Mapping[Node, Effect], needs_guards: bool
    ) -> None:
        self._effects, self._consumers = effects, body.consumers()
        self._library = body.library
        self._results = set(body.results) if isinstance(body, Function) else set()
        fed = [] if isinstance(body, Function) else feeds(body)
        # A control edge from a fed node makes a Session run it after all.
        self._fed = {port for port in fed if port.node.op != "Placeholder"}
        self._guards = Guards(body, order, effects, fed) if needs_guards else None
        self._targets = {target for node in order for target in node.colocated_with}
        self._awaited = {control for node in order for control in node.controls}
        self._read: dict[Node, int] = {}  # The highest port of each node that is in use.
        for node in order:
            for producer, index in node.inputs:
                if index >= self._read.get(producer, 0):
                    self._read[producer] = index

    def is_plain(self, node: Node) -> bool:
        producers = [port.node for port in node.inputs]
        return node not in self._targets and not any(
            producer.op in SWITCHES or node.device not in ("", producer.device)
            for producer in producers
        )

    def detour(self, node: Node, is_scaffolding: bool) -> _Detour | None:
        if node in self._effects or self._read.get(node, -1) >= len(node.inputs):
            return None  # It reads a v1 variable, or the graph is broken.
        siblings = self._telling_inputs(node) if len(node.inputs) > 1 else []
        awaited = list(node.inputs) if node in self._awaited else []
        if awaited and is_scaffolding:
            awaited = siblings or self._anchor(node)
        if not all(map(self._has_control_edge, (*siblings, *awaited))):
            return None
        detour = _Detour(
            *(
                list(dict.fromkeys([*node.controls, *(p.node for p in ports)]))
                for ports in (siblings, awaited)
            )
        )

        consumers = self._consumers[node]
        after_flow = any(port.node.op in V1_FLOW for port in node.inputs)
        # Where TensorFlow wraps a graph as a function, it drops a control edge beside a data edge.
        calls = set(filter(self._is_call, node.controls))
        if not calls.isdisjoint(
            port.node for n in (node, *consumers) for port in n.inputs if calls
        ):
            return None
        for consumer in consumers:
            if consumer in self._results and detour.for_readers:
                return None
            if consumer.op in MERGES and (detour.for_readers or after_flow):
                return None  # A dead control input does not stop a Merge.
        waits = max(map(len, detour))
        edges = len(node.inputs) + len(node.controls) + len(consumers)
        return detour if waits <= _MOST_WAITS and waits * len(consumers) <= edges else None

    def effects_among_inputs(self, node: Node) -> list[Node]:
        """Grappler prunes the unused inputs of an IdentityN, but not its control inputs."""
        assert self._guards
        unfed = (port.node for port in node.inputs if port not in self._fed)
        return [producer for producer in unfed if self._guards.orders_effects(producer, node)]

    def _has_control_edge(self, port: Port) -> bool:
        """Whether one can stand for the tensor. Once a call or While is inlined, they differ."""
        return not (self._is_call(port.node) or port.node.op in SWITCHES or port in self._fed)

    def _is_call(self, node: Node) -> bool:
        return node in self._effects and may_run_functions(self._library, node.op, node.attrs)

    def _telling_inputs(self, node: Node) -> list[Port]:
        """The inputs that the readers of other ports would miss."""
        assert self._guards
        conditions = [self._guards.liveness.of(port) for port in node.inputs]
        shared = frozenset.intersection(*conditions)
        return [
            port
            for port, condition in zip(node.inputs, conditions, strict=True)
            if condition != shared or self._guards.orders_effects(port.node, node)
        ]

    def _anchor(self, node: Node) -> list[Port]:
        """Of inputs that all tell the same, one to wait for; none if they tell nothing."""
        assert self._guards
        port = next((p for p in node.inputs if p.node.op not in SWITCHES), node.inputs[0])
        is_bound = self._guards.liveness.of(port) or self._guards.frames.of_outputs(port.node)
        return [port] if is_bound or self._guards.orders_effects(port.node, node) else []
