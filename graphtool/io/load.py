"""Any file that holds a graph becomes a Graph."""

import os
from collections.abc import Sequence
from typing import BinaryIO, TypeVar

from google.protobuf.message import DecodeError

from graphtool.errors import GraphError, blaming
from graphtool.io import containers, sniff, text
from graphtool.io.decode import decode
from graphtool.io.files import Input, StrPath, read_file, read_stream
from graphtool.ir.graph import Graph
from graphtool.ir.origin import Origin
from graphtool.memory import collector_paused
from graphtool.proto.schema import OpDef, OpList

Source = StrPath | bytes | memoryview | BinaryIO
Item = TypeVar("Item")
_MESSAGES = {"GraphDef": "GraphDef", "MetaGraph": "MetaGraphDef", "SavedModel": "SavedModel"}
_DAMAGE = (DecodeError, UnicodeDecodeError, RecursionError)


def load(
    source: Source,
    *,
    feeds: Sequence[str] = (),
    fetches: Sequence[str] = (),
    signature: str | None = None,
    tags: Sequence[str] = (),
    op_defs: Sequence[StrPath] = (),
) -> Graph:
    """Read a GraphDef, MetaGraph or SavedModel, text or binary, from a path, bytes or a stream.

    `feeds` and `fetches` declare the graph's interface, and default to the signature's.
    `op_defs` names files that hold the signatures of custom ops.
    """
    extra_ops = [op for path in _listed(op_defs) for op in _read_op_list(os.fspath(path))]
    content, origin = _read(source)
    with blaming(origin.name), collector_paused():
        graph = _parse(content, origin, signature, _listed(tags), extra_ops)
    inputs, outputs = graph.origin.chosen_signature
    graph.feeds = _tensors(graph, _listed(feeds), inputs)
    graph.fetches = _tensors(graph, _listed(fetches), outputs)
    return graph


def _tensors(graph: Graph, names: list[str], by_key: dict[str, str]) -> list[str]:
    """A signature's key stands for its tensor, unless a node has that name."""
    if not names or not by_key:
        return names or list(by_key.values())
    nodes = graph.by_name()
    return [name if name in nodes else by_key.get(name, name) for name in names]


def _listed(items: Sequence[Item]) -> list[Item]:
    """A lone string means that one item, never its characters."""
    return [items] if isinstance(items, str | os.PathLike) else list(items)  # type: ignore[list-item]


def _read(source: Source) -> tuple[Input, Origin]:
    if isinstance(source, bytes | memoryview):
        return Input(memoryview(source)), Origin()
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        path = containers.saved_model_file(name) if os.path.isdir(name) else name
        return read_file(path), Origin(name, path)
    return read_stream(source), Origin(str(getattr(source, "name", "")))


def _parse(
    content: Input, origin: Origin, signature: str | None, tags: list[str], op_defs: list[OpDef]
) -> Graph:
    data = content.data
    try:
        if sniff.is_text(data):
            origin = origin._replace(format="pbtxt", container=sniff.text_container(data))
            data = memoryview(text.parse(data, _MESSAGES[origin.container]))
        else:
            origin = origin._replace(container=sniff.binary_container(data))
        if origin.container != "GraphDef":
            is_model = origin.container == "SavedModel"
            parts = (
                containers.open_saved_model(data)
                if is_model
                else [containers.open_meta_graph(data)]
            )
            meta, data = containers.choose_by_tags(parts, tags)
            origin = origin._replace(
                meta=meta,
                signatures=containers.signatures(meta),
                setup=containers.setup_names(meta),
                assets=containers.assets(meta),
            )
            op_defs = [*meta.meta_info_def.stripped_op_list.op, *op_defs]
        elif tags:
            raise GraphError("a GraphDef has no tags", "leave out --tags")
        graph = decode(data, op_defs, content.check_unchanged)
        _require_content(graph, origin)
    except _DAMAGE:
        raise sniff.look_alike(content.data) or GraphError(
            "not a valid TensorFlow graph: the data is truncated, corrupt or nested too deeply"
        ) from None
    except GraphError as error:
        raise sniff.look_alike(content.data) or error from None
    key = containers.choose_signature(origin.signatures, signature)
    graph.origin = origin._replace(content=content.data, status=content.status, signature=key)
    return graph


def _require_content(graph: Graph, origin: Origin) -> None:
    """Almost any protobuf message parses as a GraphDef, with its fields unknown."""
    has_nodes = any(node.op or origin.format == "pbtxt" for node in graph.nodes)
    if not has_nodes and not any(function.name for function in graph.library.functions):
        raise GraphError(
            "not a TensorFlow graph: it has no nodes and no functions",
            "for a SavedModel, name its folder or its saved_model.pb"
            if origin.name.endswith(("fingerprint.pb", "keras_metadata.pb"))
            else "",
        )


def _read_op_list(path: str) -> list[OpDef]:
    data = read_file(path).data
    try:
        ops = OpList.FromString(
            text.parse(data, "OpList") if sniff.is_text(data) else bytes(data)
        ).op
    except GraphError as error:
        raise GraphError(f"not an OpList: {error.message}", file=path) from None
    except _DAMAGE:
        raise GraphError("not an OpList: the data is truncated or corrupt", file=path) from None
    if not ops:
        raise GraphError("not an OpList: it defines no ops", file=path)
    return list(ops)
