from collections.abc import Callable, Hashable, Sequence
from math import inf
from typing import Annotated

from graphtool.analysis.clustering import Clustering, Traits
from graphtool.analysis.demand import ANYTHING
from graphtool.analysis.effects import Effect
from graphtool.analysis.groups import immovable
from graphtool.analysis.interface import default_fetches, interface
from graphtool.analysis.order import topological
from graphtool.analysis.outlining import Outlining
from graphtool.analysis.selection import require_ops
from graphtool.errors import UsageError, counted
from graphtool.ir.attrs import Attr, Attrs
from graphtool.ir.devices import normalize_device
from graphtool.ir.dtypes import UNKNOWN
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.ops import FUNCTIONAL_FLOW, V1_FLOW
from graphtool.ir.placement import group_devices
from graphtool.memory import Memo
from graphtool.steps import Option, transform


def _check_options(attr: str, min_size: int, max_size: int | None, **_: object) -> None:
    if not attr.startswith("_") or attr in ("_class", "_output_shapes"):
        raise UsageError("--attr needs a name of its own that starts with _")
    if min_size < 1 or (max_size is not None and max_size < 1):
        raise UsageError("sizes are 1 or more")


@transform("Functions", check_options=_check_options)
def cluster(
    graph: Graph,
    *,
    attr: Annotated[
        str, Option("The attr that marks members: _cluster by default.", "ATTR")
    ] = "_cluster",
    min_size: Annotated[
        int, Option("The fewest nodes, not counting Const and Identity: 4 by default.", "N")
    ] = 4,
    max_size: Annotated[int | None, Option("The most nodes in one cluster.", "N")] = None,
    op: Annotated[
        Sequence[str], Option("Only these ops, even if they have effects.", "TYPE", commas=True)
    ] = (),
    exclude_op: Annotated[Sequence[str], Option("Never these ops.", "TYPE", commas=True)] = (),
    coarsen: Annotated[bool, Option("Also join groups that are not neighbours.")] = False,
) -> None:
    """Mark groups of nodes that are safe to encapsulate.

    Members of a cluster share one loop frame, branch, device and _XlaScope, and no path leaves a
    cluster and comes back. Feeds, variables, v1 control flow and ops with effects stay out, and no
    fetch comes to need more than it did. Once a cluster is a call, its inner tensors can no longer
    be fed or fetched: declare those that must be.

    Example: graphtool cluster model.pb --exclude-op NonMaxSuppressionV5 | graphtool encapsulate > out.pb
    """
    require_ops(graph, [*op, *exclude_op])
    graph.edit_attrs(lambda _, attrs: attrs.without(attr))
    facts = Outlining(graph, topological(graph), interface(graph))
    members = _eligible(
        graph, facts, lambda name: name not in exclude_op and (not op or name in op)
    )
    if not op:
        members = [node for node in members if node not in facts.effects]
    traits = _traits(graph, facts, members, for_xla=attr == "_XlaCluster")
    clustering = Clustering(facts.order, facts.frames, traits, max_size or inf)
    if coarsen:
        clustering.join_levels()
    clustering.contract_edges()

    kept = [nodes for nodes in clustering.clusters() if _is_worthwhile(nodes, min_size)]
    for number, nodes in enumerate(kept):
        _mark(nodes, {attr: Attr.of(s=f"cluster_{number}".encode())})
    graph.explain(f"{counted(sum(map(len, kept)), 'node')} in {counted(len(kept), 'cluster')}")


def _eligible(graph: Graph, facts: Outlining, is_wanted: Callable[[str], bool]) -> list[Node]:
    def qualifies(kind: tuple[str, Attrs]) -> bool:
        op, attrs = kind
        if op in V1_FLOW or not is_wanted(op) or not (signature := graph.library.signatures[op]):
            return False
        types = signature.input_types[attrs], signature.output_types[attrs]
        return all(side is not None and UNKNOWN not in side for side in types)

    qualified, fixed = Memo(qualifies), set(immovable(graph, facts.ends))
    if graph.fetches:  # The next stage of a pipe would not know to keep these names.
        fixed |= {port.node for port in set(facts.ends.fetches) - set(default_fetches(graph))}
    return [
        node
        for node in facts.order
        if qualified[node.op, node.attrs]
        and node not in fixed
        and facts.demand.tolerated_at(node) != ANYTHING
    ]


def _traits(graph: Graph, facts: Outlining, nodes: list[Node], for_xla: bool) -> dict[Node, Traits]:
    """XLA does all reads first and all writes last, so for it their order counts too."""
    devices, normalized = group_devices(graph.nodes), Memo(normalize_device)
    numbers: dict[Hashable, int] = {}
    traits = {}
    for node in nodes:
        kind = (
            facts.frames.of(node),
            facts.liveness.of_node(node),
            facts.demand.tolerated_at(node),
            normalized[devices.get(node, node.device)],
        )
        scope = node.attrs.get("_XlaScope")
        effect = facts.effects.get(node, Effect.PURE) if for_xla else Effect.PURE
        traits[node] = Traits(
            numbers.setdefault(kind, len(numbers)),
            scope.value.s if scope else b"",
            writes=effect >= Effect.WRITE,
            reads=effect is Effect.READ,
        )
    return traits


def _is_worthwhile(nodes: list[Node], min_size: int) -> bool:
    ops = [node.op for node in nodes if node.op not in ("Const", "Identity")]
    return len(ops) >= min_size or not FUNCTIONAL_FLOW.isdisjoint(ops)


def _mark(nodes: list[Node], mark: dict[str, Attr]) -> None:
    marked: Memo[Attrs, Attrs] = Memo(lambda attrs: attrs.updated(mark))
    for node in nodes:
        node.attrs = marked[node.attrs]
