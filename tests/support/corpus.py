"""Public graph files, in the folder that GRAPHTOOL_CORPUS names. None is part of the project."""

import csv
import gzip
import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("GRAPHTOOL_CORPUS", "/nonexistent"))
MANIFEST = FOLDER / "MANIFEST.tsv"
ROWS = (
    list(csv.DictReader(MANIFEST.read_text().splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE))
    if MANIFEST.exists()
    else []
)
needs_corpus = pytest.mark.skipif(not ROWS, reason="GRAPHTOOL_CORPUS names no corpus folder")
GRAPH_DEFS = ("graphdef-binary", "graphdef-text")
CONTAINERS = ("metagraph", "savedmodel")


def each(*kinds, where=lambda row: True):
    """Run a test for every such file. The one graph without any content is left out."""
    rows = [
        pytest.param(row, id=row["path"])
        for row in ROWS
        if row["kind"] in kinds and (row["nodes"], row["functions"]) != ("0", "0") and where(row)
    ]
    return pytest.mark.parametrize("row", rows or [pytest.param(None, marks=needs_corpus)])


def imports(row):
    return row["tf_imports"] == "yes" and row["nodes"] != "0"


def content(row):
    data = (FOLDER / row["path"]).read_bytes()
    return gzip.decompress(data) if row["path"].endswith(".gz") else data
