"""MetaGraphs and SavedModels: finding the graph and the signature inside."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from graphtool.errors import GraphError, listing, printable, quoted
from graphtool.ir.origin import ModelSignature
from graphtool.ir.references import parse_tensor
from graphtool.proto import schema, wire

_GRAPH_FIELD = _META_GRAPHS_FIELD = 2
_OBJECT_GRAPH_FIELD = 7  # Often large, and of no use to a graph tool.
_INIT_OP = "__saved_model_init_op"
_SETUP_COLLECTIONS = ("saved_model_main_op", "legacy_init_op", "table_initializer")


def saved_model_file(folder: str) -> str:
    for name in ("saved_model.pb", "saved_model.pbtxt"):
        if os.path.exists(path := os.path.join(folder, name)):
            return path
    metas = (
        sorted(name for name in os.listdir(folder) if name.endswith(".meta"))
        if os.access(folder, os.R_OK)
        else []
    )
    raise GraphError(
        "this folder is not a SavedModel: it has no saved_model.pb or saved_model.pbtxt",
        f"name a graph file, such as {quoted(os.path.join(folder, metas[-1]))}"
        if metas
        else "name the folder that has one, or a graph file",
        file=folder,
    )


def open_meta_graph(data: memoryview) -> tuple[schema.MetaGraphDef, memoryview]:
    """A MetaGraph without its graph, and the graph, still encoded."""
    graphs = list(wire.submessages(data, _GRAPH_FIELD))
    rest = (
        data[field.start : field.end]
        for field in wire.fields(data)
        if field.number not in (_GRAPH_FIELD, _OBJECT_GRAPH_FIELD)
    )
    graph = graphs[0] if len(graphs) == 1 else memoryview(b"".join(graphs))
    return schema.MetaGraphDef.FromString(b"".join(rest)), graph


def open_saved_model(data: memoryview) -> list[tuple[schema.MetaGraphDef, memoryview]]:
    return [open_meta_graph(meta) for meta in wire.submessages(data, _META_GRAPHS_FIELD)]


def choose_by_tags(
    parts: Sequence[tuple[schema.MetaGraphDef, memoryview]], tags: Sequence[str]
) -> tuple[schema.MetaGraphDef, memoryview]:
    by_tags = {frozenset(part[0].meta_info_def.tags): part for part in parts}
    if tags and frozenset(tags) in by_tags:
        return by_tags[frozenset(tags)]
    if not tags and len(parts) == 1:
        return parts[0]
    if not parts:
        raise GraphError("the SavedModel holds no graph")
    choices = " or ".join(f"--tags {printable(','.join(sorted(each)))}" for each in by_tags)
    problem = f"no graph has the tags {listing(tags)}" if tags else "it holds several graphs"
    raise GraphError(problem, f"choose with {choices}")


def signatures(meta: schema.MetaGraphDef) -> dict[str, ModelSignature]:
    return {
        key: ModelSignature(_tensors(signature.inputs), _tensors(signature.outputs))
        for key, signature in sorted(meta.signature_def.items())
        if not key.startswith("__saved_model_")  # The loader's own entries.
    }


def setup_names(meta: schema.MetaGraphDef) -> list[str]:
    choices = (
        [[info.name for info in meta.signature_def[_INIT_OP].outputs.values()]]
        if _INIT_OP in meta.signature_def
        else []
    )
    choices += (
        meta.collection_def[key].node_list.value[:]
        for key in _SETUP_COLLECTIONS
        if key in meta.collection_def
    )
    return [parse_tensor(name)[0] for name in next(filter(None, choices), ())]


def assets(meta: schema.MetaGraphDef) -> dict[str, str]:
    found = list(meta.asset_file_def)
    if not found and "saved_model_assets" in meta.collection_def:
        packed = meta.collection_def["saved_model_assets"].any_list.value
        found = [schema.AssetFileDef.FromString(item.value) for item in packed]
    return {parse_tensor(asset.tensor_info.name)[0]: asset.filename for asset in found}


def choose_signature(signatures: Mapping[str, ModelSignature], key: str | None) -> str | None:
    """The key to use, or None if there is no clear choice."""
    if key is None:
        if len(signatures) == 1:
            return next(iter(signatures))
        return "serving_default" if "serving_default" in signatures else None
    if key not in signatures:
        choices = f"it has {listing(signatures, 50)}" if signatures else "it has no signatures"
        raise GraphError(f"no signature named {quoted(key)}", choices)
    return key


def _tensors(infos: Mapping[str, schema.TensorInfo]) -> dict[str, str]:
    """Sparse and composite tensors give one entry for each of their parts."""
    tensors = {}
    for key, info in sorted(infos.items()):
        if info.HasField("coo_sparse"):
            for part in ("indices", "values", "dense_shape"):
                tensors[f"{key}/{part}"] = getattr(info.coo_sparse, f"{part}_tensor_name")
        elif info.HasField("composite_tensor"):
            parts = enumerate(info.composite_tensor.components)
            tensors |= _tensors({f"{key}/{position}": part for position, part in parts})
        else:
            tensors[key] = info.name
    return tensors
