"""The text format, by the C++ protoc inside grpcio-tools: fast, and TensorFlow's own dialect."""

import codecs
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from typing import Any

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from graphtool.errors import GraphError, printable
from graphtool.proto import compiled, schema
from graphtool.proto.wire import Buffer

# A child process, because protoc owns its standard streams and can crash on absurd input.
_PROTOC = """
import os, sys
sys.path.append(sys.argv[1])
from grpc_tools._protoc_compiler import run_main
os._exit(run_main([b"protoc", *map(os.fsencode, sys.argv[2:])]))
"""
_ROOT_FILES = (
    "tensorflow/core/protobuf/saved_model.proto",
    "tensorflow/python/training/checkpoint_state.proto",
)
_FAULT = re.compile(r"^input:(\d+):(\d+): (.*)", re.MULTILINE)


def parse(text: Buffer, message: str) -> bytes:
    """The binary form of a message in text form."""
    if text[:3] == codecs.BOM_UTF8:
        text = text[3:]
    result = _protoc(f"--encode=tensorflow.{message}", text)
    report = result.stderr.decode(errors="replace")
    if result.returncode == 0:
        return result.stdout
    if fault := _FAULT.search(report):
        raise GraphError(f"line {fault[1]}, column {fault[2]}: {printable(fault[3][:200])}")
    if result.returncode < 0:
        raise GraphError("the text parser crashed, as it does on text that is nested too deeply")
    raise GraphError(f"cannot parse the text: {printable(report.strip()[-200:])}")


def render(graph_def: bytes) -> bytes:
    """The text form of a binary GraphDef."""
    result = _protoc("--decode=tensorflow.GraphDef", graph_def)
    if result.returncode:
        report = printable(result.stderr.decode(errors="replace").strip()[-200:])
        raise GraphError(f"cannot print the graph as text: {report}")
    return result.stdout


def require_known_fields(graph_def: bytes) -> None:
    """Text has no names for unknown fields, so they would not survive."""
    message = schema.GraphDef.FromString(graph_def)
    size = message.ByteSize()
    message.DiscardUnknownFields()
    if len(message.SerializeToString()) < size:
        fields = ", ".join(sorted(_unknown_fields(schema.GraphDef.FromString(graph_def))))
        raise GraphError(
            f"text cannot hold the graph's unknown protobuf fields: {fields}",
            "write binary, or drop them with: graphtool strip --unknown-fields",
        )


def _unknown_fields(root: Message) -> set[str]:
    found: set[str] = set()
    pending: list[Any] = [root]
    while pending:
        item = pending.pop()
        if isinstance(item, Message):
            unknown: Any = UnknownFieldSet(item)
            found.update(f"{item.DESCRIPTOR.name} field {field.field_number}" for field in unknown)
            pending += (value for field, value in item.ListFields() if field.message_type)
        elif not isinstance(item, str | int):  # A repeated field or a map.
            pending += item.values() if hasattr(item, "values") else item
    return found


def _protoc(action: str, stdin: Buffer) -> subprocess.CompletedProcess[bytes]:
    package = find_spec("grpc_tools")
    if package is None or package.origin is None:
        raise GraphError("the text format needs the package grpcio-tools", "reinstall graphtool")
    site = os.path.dirname(os.path.dirname(package.origin))
    arguments = [site, action, f"--descriptor_set_in={compiled('all')}", *_ROOT_FILES]
    return subprocess.run(
        [sys.executable, "-I", "-S", "-c", _PROTOC, *arguments], input=stdin, capture_output=True
    )
