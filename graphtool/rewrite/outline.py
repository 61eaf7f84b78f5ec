"""Moving groups of nodes into functions, with a call in the place of each."""

from collections.abc import Container, Sequence

from graphtool.analysis.groups import Group
from graphtool.analysis.shapes import OUTPUT_SHAPES, known_shape, shapes_attr
from graphtool.ir.dtypes import RESOURCE
from graphtool.ir.graph import Graph
from graphtool.ir.names import NamePool, legal
from graphtool.ir.node import CONTROL_RESULT, Node, Port
from graphtool.ir.placement import group_devices, release_colocation
from graphtool.rewrite.calls import make_call, make_function, tensor_type


def outline(graph: Graph, groups: Sequence[Group], effects: Container[Node]) -> None:
    """The groups' borders must be traced, and found safe: see `Outlining`."""
    moving = {node for group in groups for node in group.members}
    before = graph.nodes
    graph.nodes = [node for node in before if node not in moving]
    names = graph.name_pool()
    names.taken.update(node.name for group in groups for node in group.fetched)
    placed = group_devices(before)
    for node in moving.intersection(placed):  # A body cannot refer to what held it in place.
        node.device = placed[node]
    devices = {node.device for node in (*moving, *placed)}
    ports: dict[Port, Port] = {}
    calls: dict[Node, Node] = {}
    for group in groups:
        call = _outline_group(graph, group, names, effects, ports)
        calls.update(dict.fromkeys(group.members, call))
    graph.redirect(ports, calls)
    _move_colocation(graph, calls, devices)


def _outline_group(
    graph: Graph, group: Group, names: NamePool, effects: Container[Node], ports: dict[Port, Port]
) -> Node:
    library = graph.library
    args = sorted(
        (
            (f"{port.node}_{port.index}_arg", tensor_type(library, port, [reader]), port)
            for port, reader in group.args.items()
        ),
        key=lambda arg: (arg[1] == RESOURCE, arg[0]),
    )
    results = sorted(
        (f"{port.node}_{port.index}_retval", tensor_type(library, port), port)
        for port in group.results
    )
    shapes = [known_shape(graph, port) for *_, port in results]
    old_names = {node: node.name for node in group.fetched}
    control_results = {node.name: node for node in group.controls_out}
    name = library.fresh_name(group.name)
    function = make_function(library, name, group.members, args, results, control_results, effects)

    call = graph.add(make_call(_call_name(group, names), function, (arg[2] for arg in args)))
    call.controls = tuple(group.controls_in)
    if len(devices := {node.device for node in group.members}) == 1:
        call.device = devices.pop()
    if any(shape is not None for shape in shapes):
        call.attrs = call.attrs.updated({OUTPUT_SHAPES: shapes_attr(shapes)})
    ports.update((port, call.out(index)) for index, (*_, port) in enumerate(results))

    for node, count in group.fetched.items():
        kept = [node.out(index) for index in range(count)]
        alias = graph.add(Node(old_names[node], "", attrs=node.attrs, device=node.device))
        node.attrs = node.attrs.without(CONTROL_RESULT)
        alias.forward(map(ports.__getitem__, kept), (tensor_type(library, port) for port in kept))
        if not kept or node in group.controls_out:
            alias.controls = (call,)
    return call


def _call_name(group: Group, names: NamePool) -> str:
    """TensorFlow inlines a member as CALL/MEMBER, and aborts if another node has that name."""
    while True:
        name = names.fresh(legal(group.name))
        if not any(f"{name}/{node.name}" in names.taken for node in group.members):
            return name


def _move_colocation(graph: Graph, calls: dict[Node, Node], devices: set[str]) -> None:
    """What was colocated with a member goes with the call, unless that could mix devices."""
    if len(devices - {""}) > 1:
        release_colocation(graph.nodes, graph.nodes)
        return
    for node in graph.nodes:
        if node.colocated_with:
            targets = (calls.get(target, target) for target in node.colocated_with)
            node.colocated_with = tuple(dict.fromkeys(targets))
