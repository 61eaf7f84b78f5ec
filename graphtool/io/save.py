"""A Graph becomes a file in canonical form."""

import os

from google.protobuf.message import DecodeError

from graphtool.errors import GraphError, byte_size, quoted
from graphtool.io import text
from graphtool.io.encode import encode
from graphtool.io.files import StrPath, write_file
from graphtool.ir.graph import Graph
from graphtool.ir.origin import Format
from graphtool.memory import collector_paused
from graphtool.proto.wire import MOST_BYTES, Buffer

_TEXT_SUFFIXES = (".pbtxt", ".txtpb", ".textproto", ".txt")


def save(
    graph: Graph, path: StrPath, *, format: Format | None = None, keep_order: bool = False
) -> None:
    """Write a canonical GraphDef. The file is replaced whole, or not at all.

    Without `format`, the extension decides: text for .pbtxt, .txtpb, .textproto and .txt.
    """
    path = os.fspath(path)
    require_replaceable(graph, path)
    format = format or ("pbtxt" if path.lower().endswith(_TEXT_SUFFIXES) else "pb")
    write_file(path, serialize(graph, format, keep_order))


def to_bytes(graph: Graph, *, format: Format = "pb", keep_order: bool = False) -> bytes:
    """The canonical GraphDef, for instance for TensorFlow's `GraphDef.FromString`."""
    return b"".join(serialize(graph, format, keep_order))


def serialize(graph: Graph, format: Format, keep_order: bool) -> list[Buffer]:
    if format not in ("pb", "pbtxt"):
        raise ValueError(f"format must be 'pb' or 'pbtxt', not {format!r}")
    with collector_paused():
        chunks = encode(graph, keep_order=keep_order)
    if (size := sum(map(len, chunks))) > MOST_BYTES:
        nodes = [node for body in graph.with_functions() for node in body.nodes]
        raise too_large(
            size, {node.name: sum(a.size for a in node.attrs.values()) for node in nodes}
        )
    if format == "pb":
        return chunks
    binary = b"".join(chunks)
    try:
        text.require_known_fields(binary)
    except DecodeError:
        raise GraphError("an attr is nested too deeply to print as text") from None
    return [text.render(binary)]


def too_large(size: int, tensor_sizes: dict[str, int]) -> GraphError:
    largest = sorted(tensor_sizes, key=lambda name: (-tensor_sizes[name], name))[:5]
    lines = "".join(f"\n  {byte_size(tensor_sizes[name]):>10}  {quoted(name)}" for name in largest)
    return GraphError(
        f"the graph would take {byte_size(size)}, and protobuf reads 2 GiB at most. "
        f"The largest tensors are:{lines}",
        "cut the graph down with --feed and --fetch",
    )


def require_replaceable(graph: Graph, path: str) -> None:
    origin = graph.origin
    if origin.container != "GraphDef" and origin.is_file(path):
        raise GraphError(
            f"a GraphDef written here would destroy the {origin.container}",
            "write to another file with -o",
            file=path,
        )
