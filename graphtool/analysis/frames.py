"""Which v1 loop each node runs in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphtool.errors import GraphError, listing, quoted
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.ops import ENTERS, EXITS, MERGES, NEXT_ITERATIONS, V1_FLOW
from graphtool.ir.order import forward_producers


class Frame:
    """A loop. The root frame, outside all loops, is `None`."""

    def __init__(self, name: str, parent: Frame | None) -> None:
        self.name, self.parent = name, parent
        self.nodes: list[Node] = []  # With its Enters and Exits, and those of loops inside it.


def frame_text(frame: Frame | None) -> str:
    return f"the loop {quoted(frame.name)}" if frame else "no loop"


def uses_v1_flow(graph: Graph) -> bool:
    return any(node.op in V1_FLOW for body in graph.with_functions() for node in body.nodes)


def is_loop_merge(node: Node) -> bool:
    return node.op in MERGES and any(port.node.op in NEXT_ITERATIONS for port in node.inputs)


class Frames:
    def __init__(self, order: Sequence[Node]) -> None:
        self.loops: dict[str, Frame] = {}
        self.faults: list[tuple[Node, str]] = []
        self._frames: dict[Node, Frame] = {}
        if any(node.op in ENTERS or node.op in EXITS for node in order):
            for node in order:
                self._place(node)
            self._check_loops(order)

    def of(self, node: Node) -> Frame | None:
        """The innermost loop that a node belongs to. Enters and Exits belong to their own."""
        return self._frames.get(node)

    def of_outputs(self, node: Node) -> Frame | None:
        frame = self._frames.get(node)
        return frame.parent if frame and node.op in EXITS else frame

    def acyclic_producers(self, order: Sequence[Node]) -> dict[Node | Frame, list[Any]]:
        """Edges without the loops' back edges. Each Exit waits for all Enters, through the loop."""
        producers: dict[Node | Frame, list[Any]] = {
            node: forward_producers(node) if node.op in MERGES else node.producers()
            for node in order
        }
        for node, loop in self._frames.items():
            if node.op in ENTERS:
                producers.setdefault(loop, []).append(node)
            elif node.op in EXITS:
                producers[node].append(loop)
        return producers

    def require_valid(self) -> Frames:
        for node, fault in self.faults:
            raise GraphError(f"node {quoted(node)} {fault}")
        return self

    def _place(self, node: Node) -> None:
        sources = {self.of_outputs(producer): producer for producer in forward_producers(node)}
        frame = next(iter(sources), None)
        if len(sources) > 1:
            self._mixed(node, sources)
            frame = next(filter(None, sources))
        if node.op in ENTERS:
            attr = node.attrs.get("frame_name")
            name = attr.value.s.decode(errors="replace") if attr else ""
            loop = self.loops.setdefault(name, Frame(name, frame))
            if not name:
                self.faults.append((node, "has no frame_name"))
            elif loop.parent is not frame:
                places = f"{frame_text(loop.parent)} and from {frame_text(frame)}"
                self.faults.append((node, f"enters {frame_text(loop)} both from {places}"))
            frame = loop
        elif node.op in EXITS and frame is None:
            self.faults.append((node, "is an Exit outside any loop"))
        if frame:
            self._frames[node] = frame
        while frame:
            frame.nodes.append(node)
            frame = frame.parent

    def _mixed(self, node: Node, sources: dict[Frame | None, Node]) -> None:
        inputs = (
            f"{quoted(source)} is in {frame_text(frame)}" for frame, source in sources.items()
        )
        self.faults.append((node, f"has inputs from different frames: {', '.join(inputs)}"))

    def _check_loops(self, order: Sequence[Node]) -> None:
        conditions: dict[Frame | None, Node] = {}
        for node in order:
            if is_loop_merge(node):
                sources = {self.of_outputs(port.node): port.node for port in node.inputs}
                if len(sources) > 1:
                    self._mixed(node, sources)
            elif node.op == "LoopCond" and "LoopCounter" not in node.name:
                first = conditions.setdefault(self.of(node), node)
                if first is not node:
                    self.faults.append((node, f"is its loop's second LoopCond: {listing([first])}"))
