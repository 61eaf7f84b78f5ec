"""Removing the nodes that only check or print."""

from graphtool.analysis.effects import Effects
from graphtool.analysis.interface import chosen_fetches
from graphtool.analysis.order import topological
from graphtool.ir.dtypes import value_type
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.rewrite.bypass import bypass
from graphtool.rewrite.cleanup import sweeping

_CHECKS = ("Assert", "CheckNumerics", "CheckNumericsV2", "Print", "PrintV2")


def strip_checks(body: Graph, effects: Effects) -> None:
    """A check first turns into a node that only passes its inputs on, so that no effect is lost."""
    if not any(node.op in _CHECKS for node in body.nodes):
        return
    chosen = {port.node for port in chosen_fetches(body)}
    with sweeping(body, effects) as protected:
        names, made, targets = body.name_pool(), set(), []
        for node in [node for node in topological(body) if node.op in _CHECKS]:
            library, holder = body.library, node
            if node in protected and not library.output_types(node):
                holder = body.add(Node(names.fresh(f"{node}/inputs"), "", controls=node.controls))
                targets.append(node)
            holder.forward(node.inputs, map(value_type, library.input_types(node) or ()))
            made.add(holder)
            if holder is not node:
                node.become("NoOp")
                node.controls = (holder,)
        bypass(body, effects.of(body), protected, made=made)
        idle = {node for node in targets if not node.controls}
        if isinstance(body, Function):
            body.set_control_results(
                {k: n for k, n in body.control_results.items() if n not in idle}
            )
        elif len(idle) < len(body.nodes):
            idle -= chosen
        body.remove(idle.difference(control for node in body.nodes for control in node.controls))
