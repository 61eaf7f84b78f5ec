"""Which edges prove that a node has run, and which waits matter."""

from collections.abc import Collection, Mapping, Sequence

from graphtool.analysis.effects import Effect
from graphtool.analysis.frames import Frames
from graphtool.analysis.liveness import Liveness
from graphtool.analysis.reach import closure, upstream
from graphtool.ir.attrs import Attrs
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.library import Library
from graphtool.ir.node import Node, Port
from graphtool.ir.ops import MERGES, SWITCHES, V1_FLOW
from graphtool.memory import Memo


def runs_on_dead_input(node: Node) -> bool:
    return node.op in MERGES or node.op == "ControlTrigger"


def may_run_functions(library: Library, op: str, attrs: Attrs) -> bool:
    return bool(library.get(op) or not library.signatures[op] or any(attrs.functions()))


class Proofs:
    """A path from one node to another shows that the first ran before, and was live, unless it
    crosses v1 control flow, a fed tensor or a call: once inlined, an output of a call need not wait
    for every input.
    """

    def __init__(self, library: Library, feeds: Collection[Port] = ()) -> None:
        self._is_call: Memo[tuple[str, Attrs], bool] = Memo(
            lambda kind: may_run_functions(library, *kind)
        )
        self._feeds = {port for port in feeds if port.node.inputs or port.node.controls}
        self._fed = {port.node for port in self._feeds}

    def read_by(self, node: Node) -> list[Node]:
        """The producers that a node's data inputs prove."""
        is_call = self._is_call
        # Grappler prunes the inputs of an IdentityN whose outputs are unused.
        if runs_on_dead_input(node) or is_call[node.op, node.attrs] or node.op == "IdentityN":
            return []
        return [
            port.node
            for port in node.inputs
            if port not in self._feeds and not is_call[port.node.op, port.node.attrs]
        ]

    def behind(self, node: Node) -> list[Node]:
        """The producers that are proved once this node is."""
        is_flow = node.op in V1_FLOW and node.op not in SWITCHES
        if is_flow or node in self._fed or self._is_call[node.op, node.attrs]:
            return []
        return [*self.read_by(node), *node.controls]


class Guards:
    """What waiting for a tensor achieves besides time: effects, a branch, or a loop."""

    def __init__(
        self,
        body: Graph,
        order: Sequence[Node],
        effects: Mapping[Node, Effect],
        feeds: Collection[Port],
    ) -> None:
        self.frames = Frames(order)
        self.liveness = Liveness(order, self.frames, feeds)
        acting = [node for node, effect in effects.items() if effect >= Effect.WRITE]
        exported = body.control_results.values() if isinstance(body, Function) else ()
        self._before_write = upstream([*acting, *exported])
        self._after_write: set[Node] = set()
        self._after_read: set[Node] = set()
        if self._before_write:
            consumers = body.consumers().__getitem__
            reads = (node for node, effect in effects.items() if effect is Effect.READ)
            self._after_write, self._after_read = (
                closure(acting, consumers),
                closure(reads, consumers),
            )

    def orders_effects(self, producer: Node, waiter: Node) -> bool:
        """Whether the wait makes an effect run, or keeps a read ahead of a write."""
        return producer in self._after_write or (
            producer in self._after_read and waiter in self._before_write
        )
