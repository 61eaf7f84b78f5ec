"""Renaming nodes without changing what they do."""

from collections.abc import Mapping

from graphtool.ir.attrs import Attr
from graphtool.ir.graph import Graph
from graphtool.ir.library import Library
from graphtool.ir.node import Node
from graphtool.ir.references import parse_tensor

# With an empty `shared_name`, these find their state by the node's name.
_STATE_BY_NODE_NAME = frozenset({
    "Variable", "VariableV2", "Stage", "MapStage", "OrderedMapStage", "Batch", "BatchFunction",
    "Unbatch", "UnbatchGrad", "AddSparseToTensorsMap", "AddManySparseToTensorsMap",
    "TemporaryVariable",
})  # fmt: skip


def set_name(node: Node, name: str) -> None:
    """Rename a node, and keep it tied to the state that it had."""
    by_name = node.attrs.get("use_node_name_sharing")
    uses_name = node.op in _STATE_BY_NODE_NAME or (by_name and by_name.value.b)
    key = "var_name" if node.op == "TemporaryVariable" else "shared_name"
    if uses_name and name != node.name and not node.attr(key).s:
        node.attrs = node.attrs.updated({key: Attr.of(s=node.name.encode())})
    node.name = name


def share_state(library: Library, node: Node) -> None:
    """Name the state behind a handle, so that a copy of the node in a function finds the same."""
    signature = library.signatures[node.op]
    if signature and "shared_name" in signature.attr_names and node.op != "VarHandleOp":
        given = node.attrs.get("shared_name")
        if not (given and given.value.s):
            node.attrs = node.attrs.updated(shared_name=Attr.of(s=node.name.encode()))


def rename_nodes(graph: Graph, names: Mapping[Node, str]) -> None:
    """Rename all at once, in the declared feeds and fetches too."""
    new_names = {node.name: name for node, name in names.items()}
    tensors = {}
    for tensor in (*graph.feeds, *graph.fetches):
        old, _ = parse_tensor(tensor)
        if old in new_names:
            new = tensor.removesuffix(":0").replace(old, new_names[old], 1)
            tensors[tensor.removesuffix(":0")] = new
    graph.rename_tensors(tensors)
    graph.origin = graph.origin._replace(
        setup=[new_names.get(name, name) for name in graph.origin.setup],
        assets={new_names.get(name, name): file for name, file in graph.origin.assets.items()},
    )
    for node, name in names.items():
        set_name(node, name)
