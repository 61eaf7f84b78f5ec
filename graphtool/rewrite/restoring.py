"""What TensorFlow's loader would do before a model's first run."""

import os
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from graphtool.analysis.effects import is_handle
from graphtool.analysis.reach import upstream
from graphtool.analysis.resources import source_of, state_name
from graphtool.io.load import load
from graphtool.ir.dtypes import STRING
from graphtool.ir.graph import Graph
from graphtool.ir.library import Library
from graphtool.ir.node import Node, Port
from graphtool.ir.references import parse_tensor
from graphtool.ir.tensors import const_attrs, read_tensor
from graphtool.proto import schema
from graphtool.rewrite.cleanup import remove_unused_functions
from graphtool.rewrite.inlining import inline_calls

_SETUP_COLLECTIONS = ("saved_model_main_op", "legacy_init_op", "table_initializer")


class Saved(NamedTuple):
    key: bytes
    part: bytes = b""


def identity(node: Node) -> Hashable:
    """The same for all nodes that name one piece of state."""
    return state_name(node) or node.name


def restore_plan(graph: Graph) -> dict[Hashable, Saved]:
    """Which key fills which state, as the restore op of the graph's file has it.

    The file is read again, because earlier steps may have pruned that op away.
    """
    origin = graph.origin
    if not origin.content:
        return {}
    whole = load(origin.content, tags=origin.meta.meta_info_def.tags[:] if origin.meta else ())
    whole.feeds = whole.fetches = ()
    if origin.meta and (name := origin.meta.saver_def.restore_op_name):
        roots = [node for node in whole.nodes if node.name == parse_tensor(name)[0]]
        whole.retain(upstream(roots))
    remove_unused_functions(whole)
    inline_calls(whole)
    library, plan = whole.library, {}
    for node in whole.ordered():
        if len(node.inputs) > 1 and is_handle(library.dtype(node.inputs[0])):
            restore, index = source_of(library, node.inputs[1])
            if restore.op == "RestoreV2":
                keys, parts = (_strings(library, port) for port in restore.inputs[1:3])
                if index < min(len(keys), len(parts)):
                    plan[identity(source_of(library, node.inputs[0]).node)] = Saved(
                        keys[index], parts[index]
                    )
    return plan


def _strings(library: Library, port: Port) -> list[bytes]:
    tensor = read_tensor(source_of(library, port).node.attrs.get("value"))
    return list(tensor.first(1 << 20)) if tensor and tensor.dtype == STRING else []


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
        node.become("Const", (), const_attrs(np.array(os.fsencode(path), object), STRING))
    for node in graph.nodes:  # TF2 keeps each path in a variable that no checkpoint holds.
        if node.op == "AssignVariableOp" and node.inputs[1].node in bound:
            variable = source_of(graph.library, node.inputs[0]).node
            bound[variable] = bound[node.inputs[1].node]
            node.become("NoOp")
    return bound
