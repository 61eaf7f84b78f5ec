"""What holds for all transforms, on every corpus graph. A new transform is picked up by itself."""

import pytest

import graphtool
from graphtool.steps import transform_names
from tests.support import corpus
from tests.support.cli import cli


def options(name, graph):
    """Arguments that give a transform something to do, where it needs any."""
    summary = graphtool.info(graph)
    inputs = [tensor["name"] for tensor in summary["inputs"]]
    outputs = [tensor["name"] for tensor in summary["outputs"]]
    scopes = sorted({node.name.split("/")[0] for node in graph.nodes if "/" in node.name})
    return {
        "prune": [f"--fetch={output}" for output in outputs[:1]],
        "encapsulate": [f"--scope={scope}" for scope in scopes[:1]],
        "to-function": ["--name=whole", *(f"--fetch={output}" for output in outputs[:1])],
        "from-function": [f"--name={[*summary['function_nodes'], 'none'][0]}"],
        "set-device": ["--device=/cpu:0"],
        "bind": [f"--set={[*inputs, 'none'][0]}=1"],
        "rename": [f"--set={[*scopes, *outputs, 'none'][0]}=renamed"],
        "set-shape": [f"--set={[*inputs, 'none'][0]}=*"],
        "strip": ["--devices", "--colocation", "--default-attrs", "--debug-info", "--checks"],
    }.get(name, [])


def fault_kinds(data):
    """Faults move and change names with their nodes, so they are compared by their first words."""
    return {
        " ".join(f.problem.split('"')[0].split()[:3]) for f in graphtool.check(graphtool.load(data))
    }


@corpus.each(*corpus.GRAPH_DEFS, *corpus.CONTAINERS)
def test_no_transform_adds_a_fault_or_crashes(row):
    data = corpus.content(row)
    graph = graphtool.load(data)
    if graph.origin.container == "GraphDef":
        data = graphtool.to_bytes(graph)
    path = corpus.FOLDER / row["path"] if row["kind"] in corpus.CONTAINERS else "-"
    faults = fault_kinds(data)
    for name in transform_names():
        result = cli(name, path, "--format=pb", *options(name, graph), stdin=data)
        if result.code == 2:
            pytest.fail(f"{name} needs options here: {result.err}")
        if result.code == 0:
            assert fault_kinds(result.out) <= faults, name
