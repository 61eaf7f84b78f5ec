"""Ordering a While's effects by tokens that it carries, in place of control results."""

from collections.abc import Callable, Hashable, Mapping

from graphtool.analysis.conflicts import Conflicts
from graphtool.analysis.effects import Effects
from graphtool.analysis.interface import interface
from graphtool.analysis.order import topological
from graphtool.analysis.reach import upstream
from graphtool.analysis.shapes import INPUT_SHAPES, OUTPUT_SHAPES
from graphtool.ir.attrs import TRUE_ATTRS, Attr, Attrs, int32_attrs, type_attrs
from graphtool.ir.dtypes import INT32, shape_to_proto
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.names import NamePool
from graphtool.ir.node import Node
from graphtool.rewrite.relaxing import relax
from graphtool.rewrite.signatures import edit_lists, stand_behind

Chains = tuple[tuple[str, ...], ...]  # For each token, the names of a function's effects on it.
Change = tuple[Chains, bool]  # And whether the function is the loop's body.
_TOKEN = int32_attrs(1)
_SCALAR = shape_to_proto(())


def carry_tokens(host: Graph, loop: Node, count: int, names: NamePool, keep_name: bool) -> Node:
    """A run prunes a loop's unused outputs, so all its consumers wait for the tokens."""
    front, ports = loop, len(loop.inputs)
    loop = stand_behind(host, front, range(ports), names, keep_name=keep_name)
    if count:
        token = host.add(Node(names.fresh(f"{loop}/token"), "Const", attrs=_TOKEN))
        loop.inputs += (token.out(),) * count
        # An Assert that cannot fail is the one reader of the tokens that Grappler never removes.
        true = host.add(Node(names.fresh(f"{loop}/true"), "Const", attrs=TRUE_ATTRS))
        inputs = true.out(), *map(loop.out, range(ports, ports + count))
        attrs = Attrs(T=Attr.list_of(type=[INT32] * count))
        front.wait_for(
            [host.add(Node(names.fresh(f"{loop}/tokens_done"), "Assert", inputs, attrs))]
        )
    loop.attrs = edit_lists(loop.attrs, ["T"], ports, lambda types: [*types, *[INT32] * count])
    loop.attrs = edit_lists(
        loop.attrs, ["output_shapes", OUTPUT_SHAPES], ports, _with_scalars(count)
    )
    loop.forget_full_type()
    return loop


def _with_scalars(count: int) -> Callable[[list[object]], list[object]]:
    return lambda shapes: [*shapes, *[_SCALAR] * count]


def thread_tokens(ties_constants: bool, function: Function, change: Change) -> None:
    chains, is_body = change
    function.attrs = edit_lists(
        function.attrs, [INPUT_SHAPES], len(function.args), _with_scalars(len(chains))
    )
    nodes, names = {node.name: node for node in function.inner_nodes()}, function.name_pool()
    if is_body:
        _untie_chains(
            function,
            {nodes[name]: k for k, chain in enumerate(chains) for name in chain},
            ties_constants,
        )

    def identity(name: str, token: Node, *controls: Node) -> Node:
        return function.add(
            Node(names.fresh(name), "Identity", (token.out(),), type_attrs(INT32), controls)
        )

    for chain in chains:
        token, members = (
            function.add_arg(names.fresh("token"), INT32),
            [nodes[name] for name in chain],
        )
        if members:
            start = identity(f"{token}/start", token)
            for node in members:
                node.wait_for([start])
        if is_body:
            function.add_result(
                names.fresh(f"{token}_next"), INT32, identity(f"{token}/end", token, *members).out()
            )
    if is_body:
        function.retain(upstream(interface(function).nodes()))


def _untie_chains(body: Function, chain_of: Mapping[Node, Hashable], ties_constants: bool) -> None:
    """tf.function makes every result wait for every effect, which would undo all the gain."""
    order, effects = topological(body), Effects(body.library).of(body)
    conflicts = Conflicts(order, effects, lambda node: frozenset([chain_of[node]]))
    relax(body, order, effects, conflicts, (), ties_constants=ties_constants)
    body.set_control_results({})
