"""Inlining all calls that can be, innermost first."""

from collections import Counter
from collections.abc import Callable, Mapping

from graphtool.analysis.calls import bound_attrs, callee, count_uses, recursive_functions
from graphtool.analysis.effects import Effects, has_private_state
from graphtool.analysis.frames import Frames
from graphtool.analysis.liveness import Liveness
from graphtool.analysis.reach import toposort, used_names
from graphtool.errors import GraphError, byte_size, quoted
from graphtool.ir.attrs import Attr, Attrs
from graphtool.ir.dtypes import value_type
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.ops import PARTITIONED_CALLS, SWITCHES
from graphtool.ir.order import by_name
from graphtool.memory import Memo
from graphtool.proto.wire import MOST_BYTES
from graphtool.rewrite.bypass import bypass
from graphtool.rewrite.cleanup import dropping_unreachable_functions, sweeping
from graphtool.rewrite.splice import Body, Splicer
from graphtool.rewrite.templates import instantiate

MOST_NEW_NODES = 2_000_000
_FORWARDERS = ("Identity", "IdentityN", "NoOp")
Sites = dict[Node, Function]


def inline_calls(
    graph: Graph, wanted: Callable[[str], object] = bool, most_nodes: int = MOST_NEW_NODES
) -> None:
    if not graph.library.functions:
        return
    sites = _find_sites(graph, wanted)
    order = toposort({body: list(calls.values()) for body, calls in sites.items()})
    _require_room(order, sites, most_nodes)
    effects, reached = Effects(graph.library), used_names(graph)
    uses = count_uses([graph, *(f for f in graph.library.functions if f.name in reached)])

    def prepare(way: tuple[Function, bool]) -> Body | None:
        function, is_direct = way
        body = Body.of(function, effects.of(function), is_direct=is_direct)
        if reason := _obstacle_in(body, uses):
            graph.explain(f"calls of {quoted(function.name)} stay: {reason}")
        return None if reason else body

    bodies = Memo(prepare)
    with dropping_unreachable_functions(graph):
        for host in filter(sites.__getitem__, order):
            with sweeping(host, effects) as protected:
                splicer = Splicer(host)
                for call, function in sites[host].items():
                    if body := bodies[function, call.op not in PARTITIONED_CALLS]:
                        splicer.splice(call, body)
                found = {
                    n
                    for n in splicer.copies
                    if n.op in _FORWARDERS and "_gradient_op_type" not in n.attrs
                }
                bypass(host, effects.of(host), protected, found=found, made=splicer.scaffolding)


def _find_sites(graph: Graph, wanted: Callable[[str], object]) -> dict[Graph, Sites]:
    """The calls in each body, with templates instantiated."""
    library, recursive = graph.library, recursive_functions(graph.library)
    instances: Memo[tuple[Function, frozenset[tuple[str, Attr]]], Function] = Memo(
        lambda key: instantiate(key[0], Attrs(key[1]))
    )
    sites: dict[Graph, Sites] = {}
    staying: dict[str, None] = {}
    pending = graph.bodies()
    for body in pending:
        sites[body] = {}
        for call in sorted((node for node in body.nodes if callee(library, node)), key=by_name):
            function = callee(library, call)
            if not function or not wanted(function.name):
                continue
            reason = "it is recursive" if function.name in recursive else _marked(call, function)
            if not reason and function.is_template:
                count = len(instances)
                function = instances[function, frozenset(bound_attrs(call).items())]
                pending += [function] if len(instances) > count else []
            if reason := reason or _mismatch(call, function):
                staying[f"calls of {quoted(function.name)} stay: {reason}"] = None
            else:
                sites[body][call] = function
    for note in staying:
        graph.explain(note)
    return sites


def _marked(call: Node, function: Function) -> str:
    for attrs in (call.attrs, function.attrs):
        for key in ("_noinline", "_XlaMustCompile"):
            if key in attrs and attrs[key].value.b:
                return f"it is marked {key}"
    return "it is marked api_implements" if "api_implements" in function.attrs else ""


def _mismatch(call: Node, function: Function) -> str:
    library, signature = function.library, function.signature
    takes = [value_type(dtype) for dtype in library.input_types(call) or ()]
    fits = (
        len(call.inputs) == len(takes)
        and takes == [arg.type for arg in signature.input_arg]
        and library.output_types(call) == tuple(arg.type for arg in signature.output_arg)
        and not any(arg.is_ref for arg in signature.input_arg)
    )
    return "" if fits else "a call does not fit its signature"


def _obstacle_in(body: Body, uses: Counter[str]) -> str:
    function = body.function
    if uses[function.name] > 1:
        for node in body.nodes:
            if has_private_state(function.library, node):
                return f"they share the state of {quoted(node)}, such as a random stream"
    if any(node.op in SWITCHES for node in body.nodes):
        frames = Frames(body.order)
        liveness = Liveness(body.order, frames)
        for node in (*function.results, *body.awaited):
            if frames.of_outputs(node) or any(
                literal.choices for literal in liveness.of_node(node)
            ):
                return f"{quoted(node)} is inside a v1 branch or loop"
    return ""


def _require_room(order: list[Graph], sites: Mapping[Graph, Sites], most_nodes: int) -> None:
    """Nested calls can multiply without bound, so count before copying anything."""
    attr_bytes: Memo[Attrs, int] = Memo(lambda attrs: sum(attr.size for attr in attrs.values()))
    sizes: dict[Graph, tuple[int, int]] = {}
    called = {function for calls in sites.values() for function in calls.values()}
    new_nodes = 0
    for body in order:
        nodes = size = 0
        for call, function in sites[body].items():
            nodes += sizes[function][0]
            size += sizes[function][1] + sizes[function][0] * len(call.name)
        new_nodes += nodes
        if new_nodes > most_nodes:
            raise GraphError(
                f"inlining would make more than {most_nodes:,} nodes",
                "choose functions with inline --function, or raise its --max-nodes",
            )
        if size > MOST_BYTES:
            raise GraphError(
                f"inlining would make {byte_size(size)}, and protobuf reads 2 GiB at most",
                "choose functions with inline --function",
            )
        if body in called:
            own = sum(len(node.name) + attr_bytes[node.attrs] for node in body.nodes)
            sizes[body] = nodes + len(body.nodes), size + own
