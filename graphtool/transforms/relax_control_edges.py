from collections.abc import Iterator
from itertools import islice

from graphtool.analysis.conflicts import Conflicts
from graphtool.analysis.effects import Effects
from graphtool.analysis.frames import uses_v1_flow
from graphtool.analysis.order import topological
from graphtool.analysis.resources import Resources
from graphtool.errors import quoted
from graphtool.ir.attrs import type_attrs
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.names import NamePool
from graphtool.ir.node import Node
from graphtool.rewrite.cleanup import sweeping
from graphtool.rewrite.relaxing import Paths, obstacle, relax
from graphtool.steps import DistinctArgs, transform

_MOST_RACES = 5


@transform("Control edges and placement")
def relax_control_edges(graph: Graph, *, assume_distinct_args: DistinctArgs = False) -> None:
    """Keep only the order that conflicting effects need.

    Work on different resources, reads of one resource, and nodes on different branches of
    _parallel_execution_ids can then overlap. No order is invented, guards such as Assert still come
    first, and every effect that ran for a fetch still runs. Bodies with v1 control flow stay as they
    are; -v names them, and conflicting effects that had no order.

    Example: graphtool relax-control-edges model.pb -o parallel.pb
    """
    all_effects = Effects(graph.library)
    resources = Resources(graph, distinct_args=assume_distinct_args)
    has_v1_flow = uses_v1_flow(graph)
    for body in graph.bodies():
        if not any(node.controls for node in body.nodes):
            continue
        if reason := obstacle(body):
            graph.explain(f"{body.title} stays: it {reason}")
            continue
        order, effects = topological(body), all_effects.of(body)
        conflicts = Conflicts(order, effects, resources.touched_by)
        with sweeping(body, all_effects) as ends:
            exported = set(body.control_results.values()) if isinstance(body, Function) else set()
            anchors = ends - exported.intersection(conflicts.nodes)
            paths = relax(body, order, effects, conflicts, anchors, ties_constants=has_v1_flow)
            if isinstance(body, Function):
                _export_loose_effects(body, conflicts, paths)
                _move_waits_off_results(body)
        for first, second in islice(_races(conflicts, paths, ends), _MOST_RACES):
            graph.explain(
                f"{quoted(first)} and {quoted(second)} race in {body.title}: nothing orders them"
            )


def _export_loose_effects(function: Function, conflicts: Conflicts, paths: Paths) -> None:
    """Effects that no longer lead to a control result become control results themselves."""
    results = dict(function.control_results)
    had = kept = 0
    for node in filter(paths.now.__contains__, results.values()):
        had, kept = had | paths.before[node], kept | paths.now[node]
    labels = NamePool(results)
    while loose := had & ~kept:
        node = conflicts.nodes[loose.bit_length() - 1]
        results[labels.fresh(node.name)] = node
        kept |= paths.now[node]
    if results != function.control_results:
        function.set_control_results(results)


def _move_waits_off_results(function: Function) -> None:
    consumers, names = function.consumers(), function.name_pool()
    for result in function.results:
        if result.controls:
            holder = result.inputs[0].node
            if holder.op != "Identity" or len(consumers[holder]) > 1:
                attrs = type_attrs(result.attr("T").type)
                holder = function.add(
                    Node(names.fresh(f"{result}/done"), "Identity", result.inputs, attrs)
                )
            holder.wait_for(result.controls)
            result.inputs, result.controls = (holder.out(),), ()


def _races(conflicts: Conflicts, paths: Paths, ends: set[Node]) -> Iterator[tuple[Node, Node]]:
    """Effects on one known variable that run for the same fetch, in no order."""
    known = {node: states for node, states in conflicts.states.items() if states}
    runs = {paths.before[end] for end in ends if end in paths.before}
    for node, states in known.items():
        own = conflicts.own(node)
        unordered = conflicts.of(node) & (own - 1) & ~paths.before[node]
        for run in sorted(runs) if unordered else ():
            if run & own and (rivals := run & unordered):
                rival = conflicts.nodes[rivals.bit_length() - 1]
                if known.get(rival) == states:
                    yield rival, node
                break
