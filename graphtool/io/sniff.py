"""Telling from its content what a file is."""

import re
from itertools import islice

from google.protobuf.message import DecodeError

from graphtool.errors import GraphError, quoted
from graphtool.ir.origin import Container
from graphtool.proto import schema, wire

_HEAD = 1 << 16
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_FIRST_FIELD = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*+)*+([A-Za-z_]\w*+)(?:\s|#[^\n]*+)*+[:{<]"
)
_NOTHING = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*+)*+")
_GRAPH_FIELDS = (b"node", b"library", b"versions", b"version", b"debug_info")

_LOOK_ALIKES = (
    (rb"version https://git-lfs", "a Git LFS pointer", "fetch the real file with: git lfs pull"),
    (rb"\x1f\x8b", "gzip-compressed", "unpack it on the way in: zcat FILE | graphtool ..."),
    (rb"\xff\xfe|\xfe\xff|(?:[\t-~]\x00){8}|(?:\x00[\t-~]){8}", "UTF-16 text", "save it as UTF-8"),
    (rb"....TFL3", "a TFLite model", "use the graph or SavedModel that it was converted from"),
    (rb"PK\x03\x04", "a zip archive, such as a .keras file", "export the model as a SavedModel"),
    (rb"\x89HDF", "an HDF5 file, such as a Keras .h5", "export the model as a SavedModel"),
    (rb"\s*<(?i:!doctype|html)", "a web page", "download the raw file"),
    (rb'\s*\{\s*"', "JSON", ""),
)


def is_text(data: memoryview) -> bool:
    """Every binary graph has control bytes among its first tags."""
    head = bytes(data[:_HEAD])
    first = _FIRST_FIELD.match(head)
    return not _CONTROL_BYTE.search(head) or (first is not None and first[1] in _GRAPH_FIELDS)


def text_container(data: memoryview) -> Container:
    """Which message a text holds, by its first field."""
    if _NOTHING.fullmatch(data):
        raise GraphError("the input is empty")
    if not (first := _FIRST_FIELD.match(data)):
        return "GraphDef"  # The parser will say what is wrong, and where.
    field = bytes(first[1])
    if field in _GRAPH_FIELDS:
        return "GraphDef"
    if field.decode() in schema.MetaGraphDef.DESCRIPTOR.fields_by_name:
        return "MetaGraph"
    if field.decode() in schema.SavedModel.DESCRIPTOR.fields_by_name:
        return "SavedModel"
    before = bytes(data[: first.start(1)]).decode("utf-8-sig", errors="replace").split("\n")
    kind = "some other text, such as a label map or a config"
    if field == b"model_checkpoint_path":
        kind = "a list of checkpoints"
    raise GraphError(
        f"not a TensorFlow graph: it is {kind} (line {len(before)}, column {len(before[-1]) + 1}: "
        f"a graph has no field {quoted(field.decode()[:40])})"
    )


def binary_container(data: memoryview) -> Container:
    """A MetaGraph holds its graph in field 2, and a SavedModel its MetaGraphs."""
    if not _is_graph(data):
        inner = _first(data, 2)
        if _is_graph(inner):
            return "MetaGraph"
        if _is_graph(_first(inner, 2)):
            return "SavedModel"
    return "GraphDef"


def _is_graph(data: memoryview) -> bool:
    """Whether field 1 has a node's op in its field 2. No other message has a word there."""
    op = bytes(_first(_first(data, 1), 2)[:256])
    return bool(op) and not _CONTROL_BYTE.search(op) and not op.startswith(b"\n")


def _first(message: memoryview, number: int) -> memoryview:
    try:
        for field in islice(wire.fields(message), 64):
            if field.number == number and field.wire_type == wire.DELIMITED:
                return field.payload
    except DecodeError:
        pass
    return memoryview(b"")


def look_alike(data: memoryview) -> GraphError | None:
    """For a file that did not load: the error that says what it is instead, if that is known."""
    head = bytes(data[:64])
    for pattern, kind, hint in _LOOK_ALIKES:
        if re.match(pattern, head, re.DOTALL):
            return GraphError(f"not a TensorFlow graph: it is {kind}", hint)
    if data[-8:] == bytes.fromhex("57fb808b247547db"):
        return GraphError(
            "not a TensorFlow graph: it is a checkpoint's index",
            "use the .meta file or the SavedModel folder that it belongs to",
        )
    if head[:1] == b"\x08" and _first(_first(data, 7), 1):  # An IR version, and nodes in a graph.
        return GraphError("not a TensorFlow graph: it is an ONNX model")
    return None
