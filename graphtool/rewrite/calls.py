"""Making functions, and the nodes that call them."""

from collections.abc import Container, Iterable, Mapping, Sequence

from graphtool.analysis.effects import Effects
from graphtool.analysis.reach import closure, named_functions
from graphtool.errors import GraphError, quoted
from graphtool.ir.attrs import Attr, Attrs
from graphtool.ir.dtypes import UNKNOWN, value_type
from graphtool.ir.function import Function
from graphtool.ir.library import Library
from graphtool.ir.names import NamePool, identifier
from graphtool.ir.node import Node, Port
from graphtool.ir.ops import ENTERS, FUNCTIONAL_FLOW, builtin_ops
from graphtool.ir.order import by_name
from graphtool.ir.references import UNRESOLVED
from graphtool.proto.schema import NodeDef, OpDef
from graphtool.rewrite.cleanup import prune_body

# A call that is not inlined has its body optimized by the ConfigProto in this attr, whatever the
# session says, and that changes the last bits of results. This one sets just
# graph_options.rewrite_options.disable_meta_optimizer. With optimizers on, calls are inlined first.
_GRAPPLER_OFF = Attr.of(s=bytes.fromhex("52 05 52 03 98 01 01"))
_PRODUCT = 3  # The FullTypeId that lists a node's outputs.


def tensor_type(library: Library, port: Port, readers: Iterable[Node] = ()) -> int:
    """The type of a tensor taken by value. If its producer does not say, a reader may."""
    dtype = library.dtype(port)
    for reader in readers if dtype == UNKNOWN else ():
        expected = dict(zip(reader.inputs, library.input_types(reader) or (), strict=False))
        dtype = dtype or expected.get(port, UNKNOWN)
    if dtype == UNKNOWN:
        library.require(port.node)
        raise GraphError(f"the type of {quoted(port)} is unknown", "see: graphtool check")
    return value_type(dtype)


def require_numbered_ports(function: Function, nodes: Iterable[Node]) -> None:
    """Outside its function, a tensor is known by number, and that takes its op's signature."""
    for node in nodes:
        for producer, index in node.inputs:
            if index >= UNRESOLVED:
                function.library.require(producer)
                raise GraphError(
                    f"{quoted(node)} in {function.title} reads an output that "
                    f"{quoted(producer)} does not have"
                )


def require_new_function_name(library: Library, name: str) -> None:
    if name != identifier(name):
        raise GraphError(
            f"{quoted(name)} cannot name a function",
            f"use letters, digits and _, with a letter first: {identifier(name)}",
        )
    if library.signatures[name]:
        holder = "an op" if name in builtin_ops() else "a function"
        raise GraphError(f"{holder} is already named {quoted(name)}", "choose another --name")


def make_function(
    library: Library,
    name: str,
    nodes: Sequence[Node],
    args: Sequence[tuple[str, int, Port]],
    results: Sequence[tuple[str, int, Port]],
    control_results: Mapping[str, Node],
    effects: Container[Node],
) -> Function:
    """Move nodes into a new function. Each argument and result is a name, a type and a tensor.

    The nodes then read the arguments in place of those tensors.
    """
    for node in {node.op: node for node in reversed(nodes)}.values():
        library.require(node)  # A body spells each output by its name in the op's signature.
    for node in nodes:
        if node.extra and NodeDef.FromString(node.extra).experimental_type.type_id != _PRODUCT:
            node.forget_full_type()  # A main graph tolerates a malformed one, and a body does not.
    function = Function(OpDef(name=name), library)
    names = NamePool()
    for wish, dtype, port in results:
        result = function.add_result(names.fresh(identifier(wish).lower()), dtype, port)
        names.taken.add(f"{result.name}_RetVal")
    inner = {
        port: function.add_arg(names.fresh(identifier(wish).lower()), dtype).out()
        for wish, dtype, port in args
    }
    clashing = sorted([node for node in nodes if node.name in names.taken], key=by_name)
    names.taken.update(map(by_name, nodes))
    for node in clashing:
        node.name = names.fresh(node.name)
    function.nodes += nodes
    function.redirect(inner)
    stand_ins = {outer.node: arg.node for outer, arg in inner.items()}
    _cut_outside_references(nodes, stand_ins)
    function.set_control_results({k: stand_ins.get(n, n) for k, n in control_results.items()})
    function.signature.is_stateful = any(map(effects.__contains__, nodes)) or _has_stateful_op(
        library, nodes
    )
    _prune_loops_in_branches(library, nodes)
    library.add(function)
    return function


def _cut_outside_references(nodes: Sequence[Node], stand_ins: Mapping[Node, Node]) -> None:
    """Point nodes at the argument that stands for an outside node, or else at nothing.

    The call takes over control inputs. But TensorFlow ignores one whose source also gives the call
    data, and a constant would then lose the only tie to its loop or branch.
    """
    members = set(nodes)

    def inside(targets: tuple[Node, ...]) -> tuple[Node, ...]:
        found = (node if node in members else stand_ins.get(node) for node in targets)
        return tuple(dict.fromkeys(filter(None, found)))

    for node in nodes:
        if node.controls:
            node.controls = inside(node.controls)
        if node.colocated_with:
            node.colocated_with = inside(node.colocated_with)


def _names_used(library: Library, nodes: Iterable[Node]) -> set[str]:
    """The ops and functions that these nodes use, at any depth."""

    def inner(name: str) -> set[str]:
        return named_functions(f.inner_nodes()) if (f := library.get(name)) else set()

    return closure(named_functions(nodes), inner)


def _prune_loops_in_branches(library: Library, nodes: Iterable[Node]) -> None:
    """A Session prunes an unused Enter in an untaken If. A call does not, and loses its result."""
    branching = (node for node in nodes if node.op in FUNCTIONAL_FLOW)
    for function in filter(None, map(library.get, _names_used(library, branching))):
        if any(node.op in ENTERS for node in function.nodes):
            prune_body(function, Effects(library))


def _has_stateful_op(library: Library, nodes: Iterable[Node]) -> bool:
    """Whether TensorFlow would count any of these, or anything they call, as stateful."""
    signatures = map(library.signatures.__getitem__, _names_used(library, nodes))
    return any(signature and signature.is_stateful for signature in signatures)


def make_call(name: str, function: Function, inputs: Iterable[Port]) -> Node:
    """A partitioned call. Unlike a direct one, it means the same however TensorFlow runs it."""
    signature = function.signature
    attrs = Attrs(
        Tin=Attr.list_of(type=[arg.type for arg in signature.input_arg]),
        Tout=Attr.list_of(type=[arg.type for arg in signature.output_arg]),
        f=Attr.of_function(function.name),
        config_proto=_GRAPPLER_OFF,
    )
    if signature.is_stateful or function.control_results or not function.results:
        return Node(name, "StatefulPartitionedCall", tuple(inputs), attrs)
    return Node(name, "PartitionedCall", tuple(inputs), attrs)
