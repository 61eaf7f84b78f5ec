"""Compile this folder into `graphtool/proto/`: descriptor sets, the op table and a type stub.

Stock `_pb2.py` files would tie the package to one protobuf release, and would collide with
TensorFlow's own in one process. Descriptor sets load into a private pool on any release.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

from google.protobuf.compiler.plugin_pb2 import CodeGeneratorRequest, CodeGeneratorResponse
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

GRAPH_FILES = ["tensorflow/core/framework/graph.proto", "graphtool/shallow.proto"]


class CompileProtos(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        protos, target = Path(self.root, "protos"), Path(self.root, "graphtool", "proto")
        every_file = sorted(path.relative_to(protos).as_posix() for path in protos.rglob("*.proto"))

        def protoc(*arguments: str, stdin: bytes = b"") -> bytes:
            return python(["-m", "grpc_tools.protoc", "-I.", *arguments], stdin, protos)

        protoc("--include_imports", f"--descriptor_set_out={target / 'graph.bin'}", *GRAPH_FILES)
        protoc("--include_imports", f"--descriptor_set_out={target / 'all.bin'}", *every_file)
        ops = (protos / "tensorflow" / "ops.pbtxt").read_bytes()
        (target / "ops.bin").write_bytes(
            protoc("--encode=tensorflow.OpList", *GRAPH_FILES, stdin=ops)
        )
        schema = FileDescriptorSet.FromString((target / "all.bin").read_bytes())
        (target / "schema.pyi").write_text(type_stub(schema), encoding="utf-8")


def type_stub(schema: FileDescriptorSet) -> str:
    """One stub for all messages, to match the one module that serves them."""
    merged = FileDescriptorProto(name="schema.proto", package="tensorflow", syntax="proto3")
    request = CodeGeneratorRequest(file_to_generate=[merged.name], parameter="quiet")
    for file in schema.file:
        if file.package == merged.package:
            merged.message_type.extend(file.message_type)
            merged.enum_type.extend(file.enum_type)
        else:
            merged.dependency.append(file.name)
            request.proto_file.append(file)
    request.proto_file.append(merged)
    plugin = ["-c", "from mypy_protobuf.main import main; main()"]
    response = CodeGeneratorResponse.FromString(python(plugin, request.SerializeToString()))
    return response.file[0].content


def python(arguments: list[str], stdin: bytes, folder: Path | None = None) -> bytes:
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, cwd=folder, check=True
    ).stdout
