"""Which branches a constant predicate takes, and what is dead as a result."""

from collections.abc import Container, Sequence

from graphtool.analysis.constants import Constant
from graphtool.analysis.frames import is_loop_merge
from graphtool.analysis.resources import source_of
from graphtool.ir.library import Library
from graphtool.ir.node import Node, Port
from graphtool.ir.ops import CASES, IFS, MERGES, NEXT_ITERATIONS, SWITCHES


def chosen_branch(library: Library, node: Node, fed: Container[Port]) -> int | None:
    """Of a Switch, the port that is live. Of an If or Case, the position among its functions."""
    source = source_of(library, node.inputs[node.op in SWITCHES], stop_at=fed)
    if source in fed or source.node.op != "Const" or "value" not in source.node.attrs:
        return None
    if (tensor := Constant(source.node.attrs["value"], ()).read()) is None:
        return None
    if (
        node.op in IFS
    ):  # A scalar is true unless it is zero or empty; any other, if it has elements.
        return int(not (tensor.size if tensor.shape else tensor.values[0]))
    if tensor.shape or tensor.values.dtype.kind not in "bi":
        return None
    index, count = int(tensor.values[0]), 2
    if node.op in CASES:
        count = len(node.attr("branches").list.func)
    elif node.op == "_SwitchN":
        count = node.attr("num_outs").i
    return index if 0 <= index < count else count - 1


class DeadBranches:
    """The v1 Switches whose predicates are constant, and the nodes that then never run."""

    def __init__(
        self, library: Library, order: Sequence[Node], fed: Container[Port], kept: Container[Node]
    ) -> None:
        self.taken: dict[Node, int] = {}
        self.nodes: set[Node] = set()
        for node in order:
            if self.taken and self._is_dead(node):
                self.nodes.add(node)
            elif (
                node.op in SWITCHES
                and node not in kept
                and (index := chosen_branch(library, node, fed)) is not None
            ):
                self.taken[node] = index

    def has(self, port: Port) -> bool:
        return port.node in self.nodes or self.taken.get(port.node, port.index) != port.index

    def breaks_a_loop(self, node: Node) -> bool:
        return is_loop_merge(node) and node not in self.nodes and any(map(self.has, node.inputs))

    def _is_dead(self, node: Node) -> bool:
        if node.op in MERGES:
            return all(self.has(p) for p in node.inputs if p.node.op not in NEXT_ITERATIONS)
        return node.op != "ControlTrigger" and (
            any(map(self.has, node.inputs)) or not self.nodes.isdisjoint(node.controls)
        )
