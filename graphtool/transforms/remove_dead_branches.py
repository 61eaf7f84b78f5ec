from graphtool.ir.graph import Graph
from graphtool.rewrite.branches import resolve_branches
from graphtool.steps import transform


@transform("Deploy", new_interface=True)
def remove_dead_branches(graph: Graph) -> None:
    """Resolve conditionals whose predicate is constant.

    A v1 Switch and its Merges go, with the branch that is never taken. An If or Case becomes a call
    of its one live branch, which inline can then flatten. Effects that ran before still run.

    Example: graphtool run model.pb bind --set is_training=false remove-dead-branches -o infer.pb
    """
    resolve_branches(graph)
