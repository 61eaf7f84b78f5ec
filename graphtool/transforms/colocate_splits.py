from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.ops import ARGS, V1_FLOW
from graphtool.ir.references import COLOCATION
from graphtool.steps import transform


@transform("Control edges and placement")
def colocate_splits(graph: Graph) -> None:
    """Keep each Split beside its input, so a large tensor is cut before it moves.

    A Split with no device and no colocation group joins the group of its first input that has one.
    Values never change.

    Example: graphtool colocate-splits model.pb -o placed.pb
    """
    for body in graph.bodies():
        splits = {n for n in body.nodes if n.op == "Split" and not n.device and not _has_group(n)}
        for node in filter(
            splits.__contains__, body.ordered() if splits else ()
        ):  # So that chains inherit.
            producers = (port.node for port in node.inputs)
            leader = next(
                (n for n in producers if _has_group(n) and n.op not in V1_FLOW | ARGS), None
            )
            if leader:
                node.colocated_with = leader.colocated_with
                node.attrs = node.attrs.updated(
                    leader.attrs.where(lambda key, _: key == COLOCATION)
                )


def _has_group(node: Node) -> bool:
    return bool(node.colocated_with) or COLOCATION in node.attrs
