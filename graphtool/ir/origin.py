"""What a graph's file held besides the graph."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from graphtool.proto.schema import MetaGraphDef

Format = Literal["pb", "pbtxt"]
Container = Literal["GraphDef", "MetaGraph", "SavedModel"]


class ModelSignature(NamedTuple):
    """A SignatureDef: tensor names by key."""

    inputs: dict[str, str]
    outputs: dict[str, str]


class Origin(NamedTuple):
    name: str = ""  # As error messages call the input.
    path: str | None = None  # The file that was read, if it was one.
    status: os.stat_result | None = None
    content: bytes | memoryview = b""
    format: Format = "pb"
    container: Container = "GraphDef"
    meta: MetaGraphDef | None = None  # Without its graph.
    signatures: Mapping[str, ModelSignature] = {}
    signature: str | None = None  # The key of the one in use.
    setup: Sequence[str] = ()  # The nodes that the loader runs after restoring variables.
    assets: Mapping[str, str] = {}  # The nodes that it feeds a path, each with its file's name.

    def is_file(self, path: str) -> bool:
        """Whether this is the file that was read, under whatever name."""
        return bool(
            self.status and os.path.isfile(path) and os.path.samestat(self.status, os.stat(path))
        )

    @property
    def chosen_signature(self) -> ModelSignature:
        return self.signatures.get(self.signature or "", ModelSignature({}, {}))
