"""info, nodes, diff and draw, and the containers that every command reads."""

import json
import shutil
import struct
import tracemalloc
from xml.etree import ElementTree

import pytest

import graphtool
from graphtool.proto import schema
from tests.support import corpus
from tests.support.cli import EXAMPLES, cli, fail, shell, succeed
from tests.support.graphs import binary, call, const, function, library, node, source, unary

CLASSIFIER = EXAMPLES / "classifier.pbtxt"
needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
DEEP = source("x") + call("c", "f", "x") + library(
    function("f", call("c", "g", "x"), "c:output:0"),
    function("g", node("u", "Custom", "x"), "u:out:0"),
)  # fmt: skip


def info(*arguments, stdin=b""):
    return json.loads(succeed("info", "--json", *arguments, stdin=stdin))


def names(*arguments, stdin=b""):
    return succeed("nodes", *arguments, stdin=stdin).decode().split()


@corpus.each(*corpus.GRAPH_DEFS, *corpus.CONTAINERS)
def test_corpus_is_counted_listed_and_drawn(row):
    data = corpus.content(row)
    summary = info(stdin=data)
    assert (summary["nodes"], summary["functions"]) == (int(row["nodes"]), int(row["functions"]))
    assert summary["container"].lower() == row["kind"].split("-")[0]
    assert succeed("info", stdin=data).count(b"\n") < 50
    assert succeed("nodes", "--long", "--match=*", stdin=data).count(b"\n") >= summary["nodes"]
    assert succeed("draw", stdin=data).count(b"[label=") <= 200
    canonical = graphtool.to_bytes(graphtool.load(data))
    assert graphtool.diff(graphtool.load(data), graphtool.load(canonical)) == []


@corpus.each("not-a-graph")
def test_look_alikes_are_refused_by_name(row):
    path = corpus.FOLDER / row["path"]
    kinds = {
        ".onnx": "ONNX",
        ".tflite": "TFLite",
        "resnet50.pb": "Git LFS",
        "map.pbtxt": "label map",
    }
    error = fail("info", path)
    assert error.startswith(f"error: {path}: ")
    assert all(kind in error for end, kind in kinds.items() if path.name.endswith(end))


@pytest.fixture
def export(tmp_path):
    """A SavedModel with two graphs, of which the one to serve has two signatures."""
    model = schema.SavedModel(saved_model_schema_version=1)
    for tag in ("serve", "train"):
        meta = model.meta_graphs.add()
        meta.meta_info_def.tags.append(tag)
        meta.graph_def.ParseFromString(binary(source("x") + unary("a", "x") + unary("b", "x")))
        for key in "ab":
            meta.signature_def[key].inputs["in"].name = "x:0"
            meta.signature_def[key].outputs["out"].name = f"{key}:0"
    (tmp_path / "saved_model.pb").write_bytes(model.SerializeToString())
    return tmp_path


def test_tags_and_signatures_choose_the_part(export):
    assert "--tags serve or --tags train" in fail("info", export)
    assert list(info(export, "--tags=serve")["signatures"]) == ["a", "b"]
    assert 'several signatures: "a", "b"' in fail("prune", export, "--tags=serve")
    assert 'it has "a", "b"' in fail("prune", export, "--tags=serve", "--signature=c")
    for more in ([], ["--fetch=out"]):
        pruned = succeed("prune", export, "--tags=serve", "--signature=b", *more)
        assert names(stdin=pruned) == ["x", "b"]


def test_a_saved_model_is_never_overwritten(export):
    before = (export / "saved_model.pb").read_bytes()
    for command in (
        ["convert", "-i"],
        ["convert", "-o", export / "saved_model.pb"],
        ["draw", "-o", export / "saved_model.pb"],
    ):
        assert "would destroy" in fail(*command, export, "--tags=serve")
    assert (export / "saved_model.pb").read_bytes() == before


def test_info_of_the_example():
    summary = info(CLASSIFIER)
    assert summary["inputs"][0] == {
        "name": "features",
        "op": "Placeholder",
        "dtype": "float32",
        "shape": [-1, 2],
    }
    assert [tensor["name"] for tensor in summary["outputs"]] == ["scores"]
    assert (summary["parameters"], summary["producer"], summary["ops"]["MatMul"]) == (12, 1882, 2)


def test_queue_outputs_are_candidate_inputs():
    types = "list { type: [DT_FLOAT, DT_INT32] }"
    graph = node("q", "FIFOQueueV2", component_types=types)
    graph += node("next", "QueueDequeueV2", "q", component_types=types)
    found = [(tensor["name"], tensor["dtype"]) for tensor in info(stdin=graph)["input_candidates"]]
    assert found == [("next", "float32"), ("next:1", "int32")]


def test_an_unknown_op_is_found_two_calls_deep():
    assert info(stdin=DEEP)["unknown_ops"] == ["Custom"]
    assert names("--op=Custom", stdin=DEEP) == ["u@g"]
    assert (names(stdin=DEEP), names("--function=g", stdin=DEEP)) == (["x", "c"], ["u"])


def test_info_does_not_read_weights(tmp_path):
    graph = schema.GraphDef.FromString(binary(const("w", "", [1 << 23])))
    graph.node[0].attr["value"].tensor.tensor_content = bytes(1 << 25)
    (tmp_path / "big.pb").write_bytes(graph.SerializeToString())
    tracemalloc.start()
    summary = info(tmp_path / "big.pb")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert summary["parameters"] == 1 << 23 and peak < 1 << 23


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ("--op MatMul,Relu --scope hidden", "hidden/MatMul hidden/Relu"),
        ("--match */weights", "hidden/weights head/weights"),
        ("--upstream-of head/logits --depth 1", "hidden/Relu head/weights head/logits"),
        ("--downstream-of labels", "labels train/loss"),
        ("--downstream-of hidden/Relu --upstream-of head/logits:0", "hidden/Relu head/logits"),
    ],
)
def test_node_filters(filters, expected):
    assert names(CLASSIFIER, *filters.split()) == expected.split()


def difference(tmp_path, old, new):
    (tmp_path / "old").write_text(old)
    result = cli("diff", tmp_path / "old", "-", stdin=binary(new))
    assert result.code == bool(result.out), result.err
    return result.text


def packed(*values):
    octets = struct.pack(f"<{len(values)}f", *values)
    return 'tensor_content: "' + "".join(f"\\x{octet:02x}" for octet in octets) + '"'


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (const("w", "float_val: [1, 2]", [3]), const("w", packed(1, 2, 2), [3]), ""),
        (const("w", "", [2]), const("w", "float_val: 0", [2]), ""),
        (const("w", "float_val: 1", [3]), const("w", packed(1, 1.5, 3), [3]), "2 of 3 values differ, by at most 2"),
        (const("w", "float_val: 0"), const("w", "float_val: -0.0"), "attr value: 0.0 -> -0.0"),
        (const("w", "float_val: 1", [10**12]), const("w", "float_val: 2", [10**12]), "1,000,000,000,000 of"),
        (const("w", shape=[2]), const("w", shape=[3]), "float32[2] -> float32[3]"),
        (source("x"), source("x", device="/cpu:0"), "device: (none) -> /cpu:0"),
        (unary("n", "x", "^a", "^b"), unary("n", "x:0", "^b", "^a"), ""),
        (unary("n", "x", "^a"), unary("n", "x"), "^a -> (none)"),
        (source("x"), source("x") + "versions { producer: 7 }", "versions: (none) -> producer: 7"),
        (DEEP, DEEP.replace("Custom", "Other"), "~ node u@g\n    op: Custom -> Other"),
        (DEEP, DEEP.replace('"c:output:0"', '"x"'), "~ function f\n    ret y: c -> x"),
    ],
    ids=lambda value: "",
)  # fmt: skip
def test_diff(tmp_path, old, new, expected):
    text = difference(tmp_path, old, new)
    assert expected in text and bool(text) == bool(expected)


def test_trouble_in_diff_exits_with_2():
    assert "cannot read it" in fail("diff", CLASSIFIER, "missing.pb", code=2)


def test_drawing_folds_scopes_and_dashes_control_edges():
    dot = succeed("draw", CLASSIFIER, "--depth=1").decode()
    assert '"hidden\\n3 nodes"' in dot and "Relu" not in dot
    marked = source("x") + unary("a", "x", _cluster='s: "c0"') + const("k") + unary("y", "k", "^a")
    dot = succeed("draw", stdin=marked).decode()
    assert dot.count("style=dashed") == 1 and 'label="c0"' in dot


def test_a_picture_needs_graphviz(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "install graphviz" in fail("draw", CLASSIFIER, "-o", tmp_path / "m.png")


@needs_graphviz
def test_names_stay_text_in_every_output(tmp_path):
    markup = '[bold]"a"\\N&amp;<b>'
    graph = source(markup) + unary("esc\x1b[2J\n", markup)
    graph = graph.replace("\\u001b", "\\033")
    (tmp_path / "m").write_text(graph)
    for command in ("info m", "nodes m", "nodes -l m", "check m", f"diff {CLASSIFIER} m"):
        shown = shell(f"graphtool {command}", tmp_path).text
        assert markup in shown and "esc\\x1b[2J\\n" in shown and "\x1b" not in shown
    assert info(tmp_path / "m")["inputs"][0]["name"] == markup
    succeed("draw", tmp_path / "m", "-o", tmp_path / "m.svg")
    assert {markup, "esc\\x1b[2J\\n"} <= set(
        ElementTree.parse(tmp_path / "m.svg").getroot().itertext()
    )
