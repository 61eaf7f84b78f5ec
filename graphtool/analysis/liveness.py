"""Under which condition each tensor is live, and not on an untaken v1 branch.

A condition is a set of literals that must all hold. Equal sets mean equal conditions. Different
sets may mean equal conditions too, so callers must treat "different" as "unknown".
"""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from graphtool.analysis.frames import Frame, Frames, is_loop_merge
from graphtool.ir.node import CONTROL, Node, Port
from graphtool.ir.ops import EXITS, MERGES, NEXT_ITERATIONS, RECEIVES, SWITCHES, VARIABLES


class Literal(NamedTuple):
    symbol: Hashable  # A predicate tensor, or something that stands for an unknown condition.
    value: int
    choices: int  # How many values the symbol has; 0 if its opposite is never known.


Condition = frozenset[Literal]
ALWAYS: Condition = frozenset()


class Liveness:
    def __init__(self, order: Sequence[Node], frames: Frames, feeds: Collection[Port] = ()) -> None:
        self._frames, self._feeds = frames, set(feeds)
        self._nodes: dict[Node, Condition] = {}
        self._irregular: set[Frame | None] = set()
        # Loops are taken to be as tf.while_loop builds them, until that is shown to be wrong.
        settled = not any(node.op in SWITCHES or node.op in RECEIVES for node in order)
        while not settled:
            self._loops: dict[Frame | None, Condition] = {}
            for node in order:
                self._nodes[node] = self._derive(node)
            irregular = {loop for loop in frames.loops.values() if not self._is_regular(loop)}
            settled = irregular <= self._irregular
            self._irregular |= irregular

    def of_node(self, node: Node) -> Condition:
        """When the node runs, and so when its control output is live."""
        return self._nodes.get(node, ALWAYS)

    def of(self, port: Port) -> Condition:
        node = port.node
        if port in self._feeds:
            return ALWAYS
        if node.op in SWITCHES and port.index != CONTROL:
            choices = node.attr("num_outs").i if node.op == "_SwitchN" else 2
            return self.of_node(node) | {Literal(self._symbol(node.inputs[1]), port.index, choices)}
        return self.of_node(node)

    def of_all(self, ports: Collection[Port], controls: Collection[Node] = ()) -> Condition:
        """When all of these are live."""
        parts = {*map(self.of, ports), *map(self.of_node, controls)}
        return parts.pop() if len(parts) == 1 else ALWAYS.union(*parts)

    def _symbol(self, predicate: Port) -> Port:
        """The tensor that a predicate is a copy of. Two reads of a variable are not copies."""
        while predicate.node.op == "Identity" and predicate not in self._feeds:
            if predicate.node.inputs[0].node.op in VARIABLES:
                break
            predicate = predicate.node.inputs[0]
        return predicate

    def _derive(self, node: Node) -> Condition:
        if node.op == "ControlTrigger":
            return ALWAYS
        if node.op in MERGES and not is_loop_merge(node):
            return _either({self.of(port) for port in node.inputs})
        frame = self._frames.of(node)
        if node.op in MERGES:
            if frame in self._irregular:
                return _unknown(node)
            return self._loops.setdefault(frame, self._entry(node))
        condition = self.of_all(node.inputs, node.controls)
        if node.op in EXITS:
            entry = self._loops.get(frame)
            if frame in self._irregular or entry is None or not _is_step(condition, entry, 0):
                return _unknown(node)
            return entry
        return condition | _unknown(node) if node.op in RECEIVES else condition

    def _entry(self, merge: Node) -> Condition:
        return _either(
            {self.of(port) for port in merge.inputs if port.node.op not in NEXT_ITERATIONS}
        )

    def _is_regular(self, loop: Frame) -> bool:
        """Whether its variables all start together, and go on just while its condition holds."""
        entry = self._loops.get(loop)
        own = [node for node in loop.nodes if self._frames.of(node) is loop]
        steps = {self.of_node(node) for node in own if node.op in NEXT_ITERATIONS}
        return (
            entry is not None
            and all(self._entry(node) == entry for node in own if is_loop_merge(node))
            and len(steps) == 1
            and _is_step(steps.pop(), entry, 1)
        )


def _is_step(condition: Condition, entry: Condition, value: int) -> bool:
    """Whether a condition is that of the loop, and one value of its LoopCond."""
    added = list(condition - entry)
    if not condition >= entry or len(added) != 1:
        return False
    symbol = added[0].symbol
    return added[0].value == value and isinstance(symbol, Port) and symbol.node.op == "LoopCond"


def _unknown(symbol: Hashable) -> Condition:
    return frozenset({Literal(symbol, 1, 0)})


def _either(conditions: set[Condition]) -> Condition:
    """The OR of conditions: (A and p) or (A and not p) is A."""
    while len(conditions) > 1:
        covered: dict[tuple[Condition, Hashable, int], set[int]] = {}
        for condition in conditions:
            for literal in condition:
                key = condition - {literal}, literal.symbol, literal.choices
                covered.setdefault(key, set()).add(literal.value)
        widened = conditions | {key[0] for key, values in covered.items() if len(values) == key[2]}
        weakest = {one for one in widened if not any(other < one for other in widened)}
        if weakest == conditions:
            return frozenset.intersection(*conditions) | _unknown(frozenset(conditions))
        conditions = weakest
    return conditions.pop() if conditions else ALWAYS
