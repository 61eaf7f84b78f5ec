"""Changing a graph's inputs: turning tensors into Placeholders."""

from collections.abc import Collection, Container, Iterable, Sequence
from functools import cache

from graphtool.analysis.effects import Effect, Effects
from graphtool.analysis.frames import Frames, frame_text
from graphtool.analysis.interface import by_index
from graphtool.analysis.reach import closure
from graphtool.analysis.shapes import known_shape
from graphtool.errors import GraphError, quoted
from graphtool.ir.attrs import Attr, Attrs
from graphtool.ir.dtypes import is_ref
from graphtool.ir.graph import Graph
from graphtool.ir.names import legal
from graphtool.ir.node import Node, Port
from graphtool.ir.ops import ENTERS
from graphtool.ir.order import sorted_by_name
from graphtool.rewrite.calls import tensor_type


def placeholder_attrs(graph: Graph, port: Port, readers: Iterable[Node] = ()) -> Attrs:
    dtype = tensor_type(graph.library, port, readers)
    return Attrs(dtype=Attr.of(type=dtype), shape=Attr.of_shape(known_shape(graph, port)))


def cut(graph: Graph, tensors: Iterable[Port], roots: Sequence[Port]) -> list[Port]:
    """Put a Placeholder in the place of each tensor. Returns the roots as they are afterwards.

    The new node takes the old one's name and control edges, unless the roots still need the old
    one: for another output, or through a control edge for an effect.
    """
    stand_ins = {
        port: Node("", "Placeholder", attrs=placeholder_attrs(graph, port, graph.nodes))
        for port in tensors
    }
    ports = {port: node.out() for port, node in stand_ins.items()}
    heirs = {port.node: stand_ins[port] for port in sorted(ports, key=lambda port: -port.index)}

    def data_needs(node: Node) -> list[Node]:
        return [port.node for port in node.inputs if port not in ports]

    @cache
    def has_effects(node: Node) -> bool:
        before = closure([node], lambda node: (*data_needs(node), *node.controls))
        return any(effects().get(other, Effect.PURE) >= Effect.WRITE for other in before)

    def needs(node: Node) -> list[Node]:
        awaited = (
            control for control in node.controls if control not in heirs or has_effects(control)
        )
        return [*data_needs(node), *awaited]

    effects = cache(lambda: Effects(graph.library).of(graph))
    needed = closure((port.node for port in roots if port not in ports), needs)
    require_feedable(graph, ports, needed)

    names, renamed = graph.name_pool(), {}
    for port, node in sorted(stand_ins.items(), key=lambda pair: str(pair[0])):
        if port.index == 0 and port.node not in needed:
            node.name, node.device = port.node.name, port.node.device
        else:
            node.name = renamed[str(port)] = names.fresh(legal(f"{port.node}_{port.index}"))
            graph.tell(f"{quoted(port)} is now {quoted(node)}")
        graph.add(node)
    graph.rename_tensors(renamed)
    graph.redirect(ports, {old: new for old, new in heirs.items() if old not in needed})
    return [ports.get(port, port) for port in roots]


def close_index_gaps(graph: Graph, ops: Container[str]) -> None:
    """Number the _Arg or the _Retval nodes anew, after some have gone."""
    for index, node in enumerate(by_index([node for node in graph.nodes if node.op in ops])):
        if node.attrs.get("index") != Attr.of(i=index):
            node.attrs = node.attrs.updated(index=Attr.of(i=index))
            graph.tell(f"{node.op} node {quoted(node)} now has index {index}")


def require_feedable(graph: Graph, ports: Collection[Port], readers: Iterable[Node]) -> None:
    if any(node.op in ENTERS for node in graph.nodes):
        frames = Frames(graph.ordered())
        for port in ports:
            if loop := frames.of_outputs(port.node):
                raise GraphError(
                    f"cannot feed {quoted(port)}: it is inside {frame_text(loop)}",
                    "feed a tensor before the loop's Enter nodes, or after its Exit nodes",
                )
    fed = set(ports)
    for reader in sorted_by_name(node for node in readers if not fed.isdisjoint(node.inputs)):
        for port, dtype in zip(
            reader.inputs, graph.library.input_types(reader) or (), strict=False
        ):
            if port in fed and is_ref(dtype):
                raise GraphError(
                    f"cannot feed {quoted(port)}: {quoted(reader)} needs the variable itself",
                    "feed the node that reads the variable",
                )
