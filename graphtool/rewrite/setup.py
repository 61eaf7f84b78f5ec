"""What TensorFlow's loader does besides restoring variables: assets, and lookup tables."""

import os
from collections.abc import Container, Set

import numpy as np

from graphtool.analysis.effects import Effect, Effects, is_handle
from graphtool.analysis.reach import upstream
from graphtool.analysis.resources import source_of, state_key
from graphtool.ir.attrs import Attrs
from graphtool.ir.dtypes import STRING
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.ops import VARIABLES
from graphtool.ir.references import parse_tensor
from graphtool.ir.tensors import const_attrs
from graphtool.proto import schema

_SETUP_COLLECTIONS = ("saved_model_main_op", "legacy_init_op", "table_initializer")


def setup_nodes(graph: Graph) -> list[Node]:
    """The nodes that the loader runs after restoring, or else those that fill lookup tables."""
    names = set()
    if meta := graph.origin.meta:
        if "__saved_model_init_op" in meta.signature_def:
            names = {
                info.name for info in meta.signature_def["__saved_model_init_op"].outputs.values()
            }
        for key in filter(meta.collection_def.__contains__, _SETUP_COLLECTIONS):
            names = names or set(meta.collection_def[key].node_list.value)
    names = {parse_tensor(name)[0] for name in names}
    return [node for node in graph.nodes if node.name in names] or [
        node
        for node in graph.nodes
        if node.op.startswith(("InitializeTable", "LookupTableImport"))
        and not any(other.op == "RestoreV2" for other in upstream([node]))
    ]


def table_fillers(graph: Graph, setup: Container[Node], needed: Set[Node]) -> list[Node]:
    """The nodes of the setup that write to a table, or the like, which the needed nodes use."""
    library = graph.library

    def is_table(node: Node) -> bool:
        return not node.inputs and node.op not in VARIABLES and is_handle(library.dtype(node.out()))

    inner = (node for function in library.functions for node in function.nodes)
    tables = {state_key(node) for node in (*needed, *inner) if is_table(node)}

    def fills(node: Node) -> bool:
        sources = (source_of(library, port).node for port in node.inputs)
        return any(is_table(source) and state_key(source) in tables for source in sources)

    writers = (n for n, effect in Effects(library).of(graph).items() if effect >= Effect.WRITE)
    return [node for node in writers if node in setup and node not in needed and fills(node)]


def path_attrs(path: str) -> Attrs:
    return const_attrs(np.array(os.fsencode(path), object), STRING)


def bind_assets(graph: Graph) -> dict[Node, str]:
    """The loader feeds each asset's path. Returns the constants that now hold them."""
    meta, folder = graph.origin.meta, os.path.dirname(graph.origin.path or "")
    if meta is None:
        return {}
    assets = list(meta.asset_file_def)
    if not assets and "saved_model_assets" in meta.collection_def:
        packed = meta.collection_def["saved_model_assets"].any_list.value
        assets = [schema.AssetFileDef.FromString(item.value) for item in packed]
    paths = {
        parse_tensor(a.tensor_info.name)[0]: os.path.join(folder, "assets", a.filename)
        for a in assets
    }
    bound = {node: paths[node.name] for node in graph.nodes if node.name in paths}
    for node, path in bound.items():
        node.become("Const", (), path_attrs(path))
    for node in graph.nodes:  # TF2 keeps each path in a variable that no checkpoint holds.
        if node.op == "AssignVariableOp" and node.inputs[1].node in bound:
            variable = source_of(graph.library, node.inputs[0]).node
            bound[variable] = bound[node.inputs[1].node]
            node.become("NoOp")
    return bound
