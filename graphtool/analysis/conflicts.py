"""Which effects must keep their order. Sets of effects are bit masks, in topological order."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence

from graphtool.analysis.effects import Effect
from graphtool.analysis.resources import States
from graphtool.errors import GraphError, quoted
from graphtool.ir.node import Node

_PARALLEL_IDS = "_parallel_execution_ids"
_PARALLEL_ID = re.compile(r"([pr][0-9]*):([0-9]+)")
_CHECKS = ("EnsureShape", "CheckNumericsV2")  # Pure, but there only to stop what follows.


class Conflicts:
    def __init__(
        self,
        order: Sequence[Node],
        effects: Mapping[Node, Effect],
        touched_by: Callable[[Node], States],
    ) -> None:
        self._effects = {
            node: Effect.BARRIER if node.op in _CHECKS else effects[node]
            for node in order
            if node.op in _CHECKS or effects.get(node, Effect.PURE) >= Effect.READ
        }
        self.nodes = list(self._effects)
        self.positions = {node: position for position, node in enumerate(self.nodes)}
        self.states = {n: touched_by(n) for n, e in self._effects.items() if e < Effect.BARRIER}
        members: defaultdict[Hashable, list[int]] = defaultdict(list)
        for position, (node, effect) in enumerate(self._effects.items()):
            states = self.states.get(node)
            keys = [effect, *((effect, state) for state in states or [None])]
            for group, branch in _parallel_ids(node).items():
                keys += group, (group, branch)
            for key in keys:
                members[key].append(position)
        self._masks = defaultdict(int, {key: _mask(bits) for key, bits in members.items()})

    def own(self, node: Node) -> int:
        return 1 << self.positions[node] if node in self.positions else 0

    def of(self, node: Node) -> int:
        """The effects that this node may not overtake. A barrier guards even a pure node."""
        effect, masks = self._effects.get(node), self._masks
        mask = -1 if effect is Effect.BARRIER else masks[Effect.BARRIER]
        if node in self.states:
            states = self.states[node]
            for other in (Effect.WRITE, Effect.READ) if effect is Effect.WRITE else (Effect.WRITE,):
                for key in [(other, state) for state in (None, *states)] if states else [other]:
                    mask |= masks[key]
        if _PARALLEL_IDS in node.attrs:
            for group, branch in _parallel_ids(node).items():
                mask &= ~masks[group] | masks[group, branch]
        return mask


def _mask(positions: list[int]) -> int:
    octets = bytearray(positions[-1] // 8 + 1)
    for position in positions:
        octets[position >> 3] |= 1 << (position & 7)
    return int.from_bytes(octets, "little")


def _parallel_ids(node: Node) -> dict[str, str]:
    """The branch that a node is on, in each group of branches that may run side by side."""
    if _PARALLEL_IDS not in node.attrs:
        return {}
    text = node.attr(_PARALLEL_IDS).s.decode(errors="replace")
    matches = [_PARALLEL_ID.fullmatch(item) for item in text.split(",") if item]
    if None in matches:
        raise GraphError(
            f"node {quoted(node)} has the malformed {_PARALLEL_IDS} {quoted(text)}",
            "write pairs of group and branch, such as r1:2,p3:0",
        )
    return {match[1]: match[2] for match in matches if match}
