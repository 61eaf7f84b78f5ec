"""The names under which an exported graph's retvals are known to its users."""

import re
from collections import defaultdict
from typing import NamedTuple

from graphtool.analysis.frames import Frames
from graphtool.analysis.liveness import Liveness
from graphtool.analysis.order import topological
from graphtool.analysis.reach import upstream
from graphtool.errors import GraphError, counted, quoted
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.ops import SWITCHES

_TENSOR_NAME = re.compile(r"(.+):([0-9]{1,4})")


class Output(NamedTuple):
    """The retvals that become one node."""

    name: str
    ports: dict[Node, int]
    wanted: dict[Node, str]  # Each one's public tensor name, without `:0`.


def public_outputs(graph: Graph, retvals: list[Node]) -> list[Output]:
    """A retval falls back on its own name wherever its public name would give a wrong value."""
    for retval in retvals:
        if len(retval.inputs) != 1:
            has = counted(len(retval.inputs), "input")
            raise GraphError(f"retval {quoted(retval)} has {has}, not 1")
    names = {retval.name for retval in retvals}
    claims = {retval: _claim(retval, names) for retval in retvals}
    wanted = {r: f"{base}:{port}" if port else base for r, (base, port) in claims.items()}
    for retval in _unable_to_share(graph, claims):
        claims[retval] = retval.name, 0
    while losers := _losers(claims):
        claims.update((retval, (retval.name, 0)) for retval in losers)

    outputs: dict[object, Output] = {}
    holders: dict[tuple[str, int], Node] = {}
    for retval, (base, port) in claims.items():
        rival = holders.setdefault((base, port), retval).inputs != retval.inputs
        key = retval if rival else base  # Two retvals of one name cannot both have it.
        outputs.setdefault(key, Output(base, {}, wanted)).ports[retval] = port
    return list(outputs.values())


def _claim(retval: Node, names: set[str]) -> tuple[str, int]:
    """The number that ends a retval's own name is a counter, not a port: only the path tells."""
    attr = retval.attrs.get("tf_saved_model.index_path")
    path = attr.value.list.s if attr else []
    match = _TENSOR_NAME.fullmatch(path[0].decode(errors="replace")) if len(path) == 1 else None
    return (match[1], int(match[2])) if match and match[1] in names else (retval.name, 0)


def _losers(claims: dict[Node, tuple[str, int]]) -> list[Node]:
    """Where different tensors claim one name, the retvals that have another to fall back on."""
    tensors = defaultdict(set)
    for retval, claim in claims.items():
        tensors[claim].add(retval.inputs)
    return [r for r, claim in claims.items() if len(tensors[claim]) > 1 and claim[0] != r.name]


def _unable_to_share(graph: Graph, claims: dict[Node, tuple[str, int]]) -> list[Node]:
    """Retvals that cannot share a node: one could be dead alone, or waits for another."""
    by_base = defaultdict(list)
    for retval, (base, _) in claims.items():
        by_base[base].append(retval)
    shared = [members for members in by_base.values() if len(members) > 1]
    apart = []
    if shared and any(node.op in SWITCHES for node in graph.nodes):
        order = topological(graph)
        liveness = Liveness(order, Frames(order))
        apart += [members for members in shared if len(set(map(liveness.of_node, members))) > 1]
    if shared and any(control in claims for node in graph.nodes for control in node.controls):
        awaited = upstream(
            p for members in shared for member in members for p in member.producers()
        )
        apart += [members for members in shared if not awaited.isdisjoint(members)]
    return [retval for members in apart for retval in members]
