"""Which state a handle or a reference stands for."""

from collections.abc import Container, Hashable, Iterable

from graphtool.analysis.calls import count_uses, first_argument, receivers
from graphtool.analysis.effects import is_handle
from graphtool.analysis.reach import closure
from graphtool.ir.dtypes import is_ref
from graphtool.ir.function import RESOURCE_ID
from graphtool.ir.graph import Graph
from graphtool.ir.library import Library
from graphtool.ir.node import Node, Port
from graphtool.ir.ops import ARGS, ENTERS, PLACEHOLDERS, SWITCHES, VARIABLES, WHILES

States = frozenset[Hashable] | None  # What something may touch. None is anything at all.
_ANONYMOUS = b"cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # A shared_name that makes a new resource.


def source_of(library: Library, port: Port, stop_at: Container[Port] = ()) -> Port:
    """The tensor that this one is a mere copy of."""
    seen = set()
    while port not in seen and port not in stop_at and (node := port.node).inputs:
        seen.add(port)
        if node.op in ("Identity", "IdentityN") and port.index < len(node.inputs):
            port = node.inputs[port.index]
        elif node.op in ENTERS or node.op in SWITCHES:
            port = node.inputs[0]
        elif (
            is_ref(library.dtype(port))
            and len([*filter(is_ref, library.input_types(node) or ())]) == 1
        ):
            port = next(
                p
                for p, t in zip(node.inputs, library.input_types(node) or (), strict=False)
                if is_ref(t)
            )
    return port


def state_name(node: Node) -> tuple[bytes, bytes] | None:
    """The container and name under which TensorFlow finds a variable or a table, if it has any."""
    container, name, by_node = (
        node.attrs.get(key) for key in ("container", "shared_name", "use_node_name_sharing")
    )
    shared = name.value.s if name else b""
    if not shared and (node.op in ("Variable", "VariableV2") or (by_node and by_node.value.b)):
        shared = node.name.encode()
    if shared in (b"", _ANONYMOUS):
        return None
    return (container and container.value.s) or b"localhost", shared


def state_key(node: Node) -> Hashable:
    """The same for all nodes that name one piece of state."""
    return state_name(node) or node.name


class Resources:
    """Handles differ only if they lead to variables of different names. Others may be the same.

    With `distinct_args`, arguments and placeholders count as different too. With `follow_calls`,
    a function's argument is whatever its users in this graph pass.
    """

    def __init__(self, graph: Graph, *, distinct_args: bool, follow_calls: bool = False) -> None:
        self._library, self._distinct_args = graph.library, distinct_args
        self._ids = {
            arg: (function, function.resource_ids[position])
            for function in graph.library.functions
            for position, arg in enumerate(function.args)
            if position in function.resource_ids
        }
        self._passed = _passed_sources(graph) if follow_calls else {}

    def of(self, ports: Iterable[Port]) -> States:
        sources = closure(
            (source_of(self._library, p).node for p in ports), lambda n: self._passed.get(n, ())
        )
        states = frozenset(self._state(node) for node in sources if node not in self._passed)
        return None if None in states or not states else states

    def touched_by(self, node: Node) -> States:
        return self.of(port for port in node.inputs if is_handle(self._library.dtype(port)))

    def _state(self, node: Node) -> Hashable:
        if node.op in VARIABLES:
            return state_name(node)
        if self._distinct_args and (node.op in ARGS or node.op in PLACEHOLDERS):
            return self._ids.get(node) or node.attrs.get(RESOURCE_ID) or node
        return None


def _passed_sources(graph: Graph) -> dict[Node, list[Node]]:
    """For each handle argument of a function whose users are all known, what they pass."""
    library, unexplained = graph.library, count_uses(graph.with_functions())
    passed: dict[Node, list[Node]] = {}
    for node in (node for body in graph.bodies() for node in body.nodes):
        for function in (functions := receivers(library, node)):
            unexplained[function.name] -= 1
            for position, arg in enumerate(function.args):
                if is_handle(library.dtype(arg.out())):
                    ports = [node.inputs[first_argument(node) + position]]
                    ports += functions[1].results[position].inputs if node.op in WHILES else ()
                    passed.setdefault(arg, []).extend(
                        source_of(library, port).node for port in ports
                    )
    for function in library.functions:
        for arg in function.args if unexplained[function.name] else ():
            passed.pop(arg, None)
    return passed
