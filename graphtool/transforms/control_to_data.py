from collections.abc import Callable, Hashable, Mapping
from functools import partial

from graphtool.analysis.calls import is_tied, receivers
from graphtool.analysis.conflicts import Conflicts
from graphtool.analysis.effects import Effect, Effects
from graphtool.analysis.frames import uses_v1_flow
from graphtool.analysis.interface import interface, protected
from graphtool.analysis.order import topological
from graphtool.analysis.reach import upstream
from graphtool.analysis.resources import Resources
from graphtool.analysis.shapes import INPUT_SHAPES, OUTPUT_SHAPES
from graphtool.errors import counted, quoted
from graphtool.ir.attrs import TRUE_ATTRS, Attr, Attrs, int32_attrs, type_attrs
from graphtool.ir.dtypes import INT32, shape_to_proto
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.names import NamePool
from graphtool.ir.node import Node
from graphtool.ir.ops import V1_FLOW, WHILES
from graphtool.ir.order import by_name, sorted_by_name
from graphtool.rewrite.relaxing import obstacle, relax
from graphtool.rewrite.signatures import change_functions, edit_lists, stand_behind
from graphtool.steps import DistinctArgs, transform

Chains = tuple[tuple[str, ...], ...]  # For each token, the names of a function's effects on it.
Change = tuple[Chains, bool]  # And whether the function is the loop's body.
_TOKEN = int32_attrs(1)
_SCALAR = shape_to_proto(())


@transform("Control edges and placement")
def control_to_data(graph: Graph, *, assume_distinct_args: DistinctArgs = False) -> None:
    """Let the iterations of a While overlap.

    The body's control outputs make each iteration wait for all effects of the last. They give way
    to one int32 token for each independent chain of effects, which the loop carries. The condition's
    reads wait for their tokens, and whatever follows the loop still waits for all of it. Loops that
    cannot be proved safe stay as they are: -v says why. With TensorFlow's default optimizers only a
    loop in the main graph gains, so run inline first.

    Example: graphtool run model.pb inline control-to-data -v -o overlapped.pb
    """
    effects = Effects(graph.library)
    resources = Resources(graph, distinct_args=assume_distinct_args, follow_calls=True)
    loops = {}
    for host in graph.bodies():
        for loop in sorted_by_name(node for node in host.nodes if node.op in WHILES):
            if reason := _obstacle(host, loop, effects):
                graph.explain(f"{quoted(loop)} stays: {reason}")
            else:
                functions = receivers(graph.library, loop)
                chains = _chains([effects.of(function) for function in functions], resources)
                loops[loop] = (
                    host,
                    list(zip(functions, zip(chains, (False, True), strict=True), strict=True)),
                )
                graph.explain(f"{quoted(loop)} carries {counted(len(chains[1]), 'token')}")
    if any(host is not graph for host, _ in loops.values()):
        graph.explain("Grappler lets no loop inside a call overlap: inline first")
    if loops:
        facts = {host: (host.name_pool(), protected(host)) for host, _ in loops.values()}
        wishes = {}
        for loop, (host, changes) in loops.items():
            names, ends = facts[host]
            tokens = len(changes[1][1][0])
            wishes[_carry_tokens(host, loop, tokens, names, host is graph and loop in ends)] = (
                changes
            )
        change_functions(graph, wishes, partial(_thread_tokens, uses_v1_flow(graph)))


def _obstacle(host: Graph, loop: Node, effects: Effects) -> str:
    if len(functions := receivers(host.library, loop)) != 2:
        return "its functions are missing, or do not fit it"
    cond, body = functions
    if not body.control_results:
        return "its body has no control outputs"
    if cond is body or is_tied(cond) or is_tied(body):
        return "its functions have other roles too"
    if any(node.op in V1_FLOW for node in host.nodes):
        return "there is v1 control flow around it"
    for function, most in ((cond, Effect.READ), (body, Effect.WRITE)):
        if reason := obstacle(function):
            return f"{function.title} {reason}"
        needed = upstream(interface(function).nodes())
        for node, effect in sorted(effects.of(function).items(), key=lambda pair: pair[0].name):
            if effect > most:
                return f"{quoted(node)} ({node.op}) in {function.title} has effects that no token can order"
            if effect is Effect.WRITE and node not in needed:
                return f"{quoted(node)} in {function.title} runs in some ways of calling and not in others"
    return ""


def _chains(effects: list[dict[Node, Effect]], resources: Resources) -> list[Chains]:
    """The effects of the condition and of the body, in classes that share no resource."""
    touched = {
        node: resources.touched_by(node)
        for own in effects
        for node in sorted(own, key=by_name)
        if own[node] >= Effect.READ
    }
    leaders: dict[Hashable, Hashable] = {}

    def leader(state: Hashable) -> Hashable:
        while leaders.setdefault(state, state) != state:
            state = leaders[state]
        return state

    is_all_one = None in touched.values()
    states = {node: [None] if is_all_one or not own else list(own) for node, own in touched.items()}
    for first, *others in states.values():
        leaders.update((leader(other), leader(first)) for other in others)
    classes: dict[Hashable, tuple[list[str], list[str]]] = {}
    for node, own in states.items():
        classes.setdefault(leader(own[0]), ([], []))[node in effects[1]].append(node.name)
    in_body = [pair for pair in classes.values() if pair[1]]
    return [tuple(tuple(pair[side]) for pair in in_body) for side in (0, 1)]


def _carry_tokens(host: Graph, loop: Node, count: int, names: NamePool, keep_name: bool) -> Node:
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


def _thread_tokens(ties_constants: bool, function: Function, change: Change) -> None:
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
