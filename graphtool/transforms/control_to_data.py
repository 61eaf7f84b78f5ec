from collections.abc import Hashable
from functools import partial

from graphtool.analysis.calls import is_tied, receivers
from graphtool.analysis.effects import Effect, Effects
from graphtool.analysis.frames import uses_v1_flow
from graphtool.analysis.interface import interface, protected
from graphtool.analysis.reach import upstream
from graphtool.analysis.resources import Resources
from graphtool.errors import counted, quoted
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.ops import V1_FLOW, WHILES
from graphtool.ir.order import by_name, sorted_by_name
from graphtool.rewrite.relaxing import obstacle
from graphtool.rewrite.signatures import change_functions
from graphtool.rewrite.tokens import Chains, Change, carry_tokens, thread_tokens
from graphtool.steps import DistinctArgs, transform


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
    wishes: dict[Node, list[tuple[Function, Change]]] = {}
    for host in graph.bodies():
        loops = sorted_by_name(node for node in host.nodes if node.op in WHILES)
        names, named = host.name_pool(), protected(graph) if host is graph and loops else ()
        for loop in loops:
            if reason := _obstacle(host, loop, effects):
                graph.explain(f"{quoted(loop)} stays: {reason}")
                continue
            cond, body = receivers(graph.library, loop)
            reads, chains = _chains([effects.of(cond), effects.of(body)], resources)
            graph.explain(f"{quoted(loop)} carries {counted(len(chains), 'token')}")
            loop = carry_tokens(host, loop, len(chains), names, keep_name=loop in named)
            wishes[loop] = [(cond, (reads, False)), (body, (chains, True))]
    if wishes:
        change_functions(graph, wishes, partial(thread_tokens, uses_v1_flow(graph)))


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
