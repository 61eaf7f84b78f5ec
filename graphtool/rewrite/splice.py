"""Putting a copy of a function's body in the place of a call."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from graphtool.analysis.effects import Effect
from graphtool.analysis.order import topological
from graphtool.analysis.reach import closure, upstream
from graphtool.analysis.waits import Proofs
from graphtool.ir.attrs import Attr
from graphtool.ir.devices import fill_device
from graphtool.ir.dtypes import RESOURCE
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.names import NamePool, legal
from graphtool.ir.node import MissingNode, Node, Port, copy_nodes
from graphtool.ir.ops import ENTERS, PARTITIONED_CALLS
from graphtool.rewrite.calls import require_numbered_ports
from graphtool.rewrite.naming import set_name


class Body(NamedTuple):
    """What one way of calling a function runs."""

    function: Function
    order: list[Node]  # All of the function's nodes.
    nodes: list[Node]  # Those to copy.
    awaited: list[Node]  # Those that must finish, and that no result is sure to wait for.

    @staticmethod
    def of(function: Function, effects: Mapping[Node, Effect], *, is_direct: bool) -> "Body":
        """A direct call runs every effect; a partitioned one only its control results."""
        order, library = topological(function), function.library
        roots = {n for n in function.control_results.values() if not isinstance(n, MissingNode)}
        needed = upstream([*function.results, *roots])
        if is_direct:
            roots.update(n for n in effects.keys() - needed if effects[n] >= Effect.WRITE)
            needed = upstream([*needed, *roots])
        require_numbered_ports(function, filter(needed.__contains__, order))
        proofs = Proofs(library)
        behind = (n for root in (*function.results, *roots) for n in proofs.behind(root))
        roots -= closure(behind, proofs.behind) if roots else set()
        needed.difference_update(function.args, function.results)
        return Body(
            function, order, [n for n in order if n in needed], [n for n in order if n in roots]
        )


class Splicer:
    """Inlines calls into one graph. It leaves scaffolding, for `bypass` to clear away."""

    def __init__(self, host: Graph) -> None:
        self._host, self._names = host, host.name_pool()
        self._frame_names = NamePool(_frame_name(n) for n in host.nodes if n.op in ENTERS)
        self.scaffolding: set[Node] = set()
        self.copies: list[Node] = []

    def splice(self, call: Node, body: Body) -> None:
        """The entry node holds back the whole body, as the call did. The call becomes the exit."""
        function = body.function
        entry = self._forwarder(f"{call}/entry", (), ())
        entry.controls = call.controls
        tensors = self._enter(call, entry, function)
        copies = copy_nodes(body.nodes)
        heirs = dict.fromkeys(function.args, entry) | copies
        places = {arg: port.node for arg, port in zip(function.args, call.inputs, strict=True)}
        places |= copies

        def tensor(port: Port) -> Port:
            return tensors.get(port.node) or Port(copies[port.node], port.index)

        ungated = {arg for arg, port in tensors.items() if port.node is not entry}
        frames: dict[str, Attr] = {}
        for node, copy in copies.items():
            set_name(copy, self._names.fresh(legal(f"{call}/{node}")))
            copy.inputs = tuple(map(tensor, node.inputs))
            copy.controls = tuple(dict.fromkeys(map(heirs.__getitem__, node.controls)))
            if all(port.node in ungated for port in node.inputs) and not node.controls:
                copy.wait_for([entry])
            copy.colocated_with = tuple(filter(None, map(places.get, node.colocated_with)))
            _place(copy, call)
            if node.op in ENTERS:
                if (name := _frame_name(node)) not in frames:
                    frames[name] = Attr.of(s=self._frame_names.fresh(f"{call}/{name}").encode())
                copy.attrs = copy.attrs.updated(frame_name=frames[name])
        self._host.nodes += copies.values()
        self.copies += copies.values()

        results = (tensor(result.inputs[0]) for result in function.results)
        call.forward(results, (arg.type for arg in function.signature.output_arg))
        call.controls = tuple(dict.fromkeys([entry, *map(heirs.__getitem__, body.awaited)]))
        self.scaffolding.add(call)

    def _enter(self, call: Node, entry: Node, function: Function) -> dict[Node, Port]:
        """The tensor for each argument. Resources on several devices cannot share one node."""
        types = [arg.type for arg in function.signature.input_arg]
        handles = [k for k, dtype in enumerate(types) if dtype == RESOURCE]
        apart = handles if len({call.inputs[k].node.device for k in handles}) > 1 else []
        joined = sorted(set(range(len(types))).difference(apart))
        entry.forward((call.inputs[k] for k in joined), (types[k] for k in joined))
        tensors = {function.args[k]: entry.out(index) for index, k in enumerate(joined)}
        for k in apart:
            own = self._forwarder(f"{call}/{function.args[k]}", [call.inputs[k]], [RESOURCE])
            tensors[function.args[k]] = own.out()
            entry.wait_for([own])
        return tensors

    def _forwarder(self, name: str, ports: Iterable[Port], dtypes: Iterable[int]) -> Node:
        node = self._host.add(Node(self._names.fresh(legal(name)), ""))
        node.forward(ports, dtypes)
        self.scaffolding.add(node)
        return node


def _place(copy: Node, call: Node) -> None:
    """A direct call runs on one device. A partitioned one only fills in what its body leaves open."""
    if call.op not in PARTITIONED_CALLS:
        copy.device = ""
    if not copy.device and not copy.colocated_with:
        copy.colocated_with = call.colocated_with
    copy.device = fill_device(copy.device, call.device)


def _frame_name(enter: Node) -> str:
    return enter.attr("frame_name").s.decode(errors="backslashreplace")
