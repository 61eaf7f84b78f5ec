"""The canonical form."""

import pytest

import graphtool
from tests.support import corpus, models
from tests.support.cli import EXAMPLES, cli, fail, shell, succeed
from tests.support.judge import apply, as_def, building, nodes, np, tf, v1

MODEL = EXAMPLES / "classifier.pbtxt"


def normalized(graph):
    """A graph's content, without what the canonical form is free to change."""
    copy = as_def(graph.SerializeToString())
    for body in (copy.node, *(function.node_def for function in copy.library.function)):
        for node in body:
            data = [name for name in node.input if not name.startswith("^")]
            data = [name.removesuffix(":0") if body is copy.node else name for name in data]
            node.input[:] = data + sorted({name for name in node.input if name.startswith("^")})
        body.sort(key=lambda node: node.SerializeToString(deterministic=True))
    copy.library.function.sort(key=lambda function: function.signature.name)
    copy.library.gradient.sort(key=lambda gradient: gradient.function_name)
    copy.library.SetInParent()
    copy.versions.SetInParent()
    return copy.SerializeToString(deterministic=True)


@corpus.each(*corpus.GRAPH_DEFS, *corpus.CONTAINERS)
def test_corpus_keeps_its_content_and_has_one_form(row):
    original = models.graph_def(row)
    canonical = succeed("convert", "--format", "pb", stdin=corpus.content(row))
    assert normalized(as_def(canonical)) == normalized(original)
    assert succeed("convert", stdin=models.shuffled(original).SerializeToString()) == canonical
    text = succeed("convert", "--format", "pbtxt", stdin=canonical)
    assert succeed("convert", "--format", "pb", stdin=text) == canonical
    assert succeed("convert", "--check", stdin=canonical) == b""
    assert succeed("convert", "--check", stdin=text) == b""


@corpus.needs_corpus
def test_both_protobuf_backends_give_the_same_bytes():
    program = """
import hashlib, graphtool
from google.protobuf.internal import api_implementation
from tests.support import corpus
print(api_implementation.Type())
for row in corpus.ROWS:
    if row["kind"] != "not-a-graph" and (row["nodes"], row["functions"]) != ("0", "0"):
        data = graphtool.to_bytes(graphtool.load(corpus.content(row)))
        print(hashlib.sha256(data).hexdigest(), row["path"])
"""
    outputs = {}
    for backend in ("upb", "python"):
        env = {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": backend}
        result = shell("python -", cwd=EXAMPLES.parent, env=env, stdin=program.encode())
        assert result.code == 0, result.err
        used, *outputs[backend] = result.text.splitlines()
        assert used == backend
    assert outputs["upb"] == outputs["python"]


def test_nodes_come_depth_first_from_the_sinks_by_name():
    graph = """
        node { name: "z" op: "AddV2" input: "w" input: "a" input: "^c" input: "^b" }
        node { name: "a" op: "Const" } node { name: "b" op: "NoOp" } node { name: "c" op: "NoOp" }
        node { name: "w" op: "Const" } node { name: "y" op: "Neg" input: "a:0" }
    """
    assert list(nodes(apply(graph, "convert"))) == ["a", "y", "w", "b", "c", "z"]
    assert list(nodes(apply(graph, "convert", "--keep-order"))) == ["w", "a", "b", "c", "z", "y"]


def test_keep_order_leaves_a_valid_order_alone():
    with building(v1_flow=True) as graph:
        tf.while_loop(lambda i: i < 3, lambda i: i + 1, [0], name="z")
        tf.constant(1, name="a")
    kept = apply(graph, "convert", "--keep-order")
    assert list(nodes(kept)) == list(nodes(graph.as_graph_def()))


def test_map_keys_ascend_bytewise_at_every_depth():
    attrs = " ".join(
        f'attr {{ key: "{key}" value {{ i: 1 }} }}' for key in ("Tin", "_a", "T", "Tidx")
    )
    graph = (
        f'node {{ name: "n" op: "X" {attrs} attr {{ key: "f" value {{ func {{ {attrs} }} }} }} }}'
    )
    lines = succeed("convert", stdin=graph).decode().splitlines()
    data = succeed("convert", "--format", "pb", stdin=graph)
    expected = ["T", "Tidx", "Tin", "_a", "f", "T", "Tidx", "Tin", "_a"]
    assert [line.split('"')[1] for line in lines if "key:" in line] == expected
    position = 0
    for key in expected:
        position = data.index(b"\n%c%s\x12" % (len(key), key.encode()), position) + 1


def test_a_malformed_map_entry_is_kept():
    entries = b"\x0a\x01k\x12\x00", b"\x08\x05"  # The second has a number for its string key.
    debug_info = b"".join(b"\x12%c%s" % (len(entry), entry) for entry in entries)
    data = b"\x0a\x09\x0a\x01n\x12\x04NoOp\x2a%c%s" % (len(debug_info), debug_info)
    assert succeed("convert", stdin=data) == data


def test_a_long_chain_needs_no_recursion():
    graph = v1.GraphDef()
    for index in reversed(range(30_000)):
        graph.node.add(name=f"n{index}", op="Neg", input=[f"n{index - 1}"] * bool(index))
    assert list(nodes(apply(graph, "convert")))[:2] == ["n0", "n1"]


@pytest.mark.parametrize(
    "field", ["tensor_content", "float_val", "double_val", "int_val", "string_val"]
)
def test_large_weights_give_the_bytes_that_protobuf_would(field, tmp_path):
    values = np.arange(400_000)
    content = {"tensor_content": values.tobytes(), "string_val": [b"x" * 9000, b"y"]}
    tensor = type(tf.make_tensor_proto(0))(dtype=1, version_number=1, float8_val=b"after")
    tensor.MergeFrom(type(tensor)(**{field: content.get(field, values.tolist())}))
    graph = v1.GraphDef()
    graph.node.add(name="w", op="Const").attr["value"].tensor.CopyFrom(tensor)
    function = graph.library.function.add(node_def=graph.node)
    function.signature.name = "f"
    (tmp_path / "in.pb").write_bytes(graph.SerializeToString())
    assert succeed("convert", tmp_path / "in.pb") == graph.SerializeToString()


def test_weights_of_a_file_that_changes_are_not_written(tmp_path):
    with building() as graph:
        tf.constant(np.arange(400_000), name="w")
    path = tmp_path / "in.pb"
    path.write_bytes(graph.as_graph_def().SerializeToString())
    loaded = graphtool.load(path)
    graphtool.save(loaded, path)  # A replaced file leaves the old one readable.
    assert graphtool.to_bytes(loaded) == path.read_bytes()
    loaded = graphtool.load(path)
    path.write_bytes(b"overwritten")
    with pytest.raises(graphtool.GraphError, match="changed while it was in use"):
        graphtool.to_bytes(loaded)


def with_unknown_fields():
    graph = as_def("""
        node { name: "a" op: "Const" attr { key: "value" value { tensor { dtype: DT_FLOAT } } } }
        library { function { signature { name: "f" } node_def { name: "n" op: "NoOp" } } }
    """)
    function = graph.library.function[0]
    places = (graph, graph.node[0], graph.node[0].attr["value"].tensor, graph.library, function)
    for message in (*places, function.signature, function.node_def[0], graph.versions):
        message.MergeFromString(b"\xf8\x06\x01")  # Field 111.
    return graph.SerializeToString()


def test_unknown_fields_survive_in_binary_and_stop_text():
    assert succeed("convert", stdin=with_unknown_fields()) == with_unknown_fields()
    error = fail("convert", "--format", "pbtxt", stdin=with_unknown_fields())
    assert "NodeDef field 111" in error and "TensorProto field 111" in error
    assert "strip --unknown-fields" in error


@pytest.mark.parametrize(
    "graph",
    [
        'node { name: "a" op: "Neg" input: "gone:2" input: "x:y:0" input: "^lost" }',
        'node { name: "a" op: "Neg" input: "b" } node { name: "b" op: "Neg" input: "a" }',
        'node { name: "a" op: "B" } node { name: "a" op: "A" } node { name: "c" op: "C" input: "a" }',
        'node { name: "a" op: "A" attr { key: "_class" value { list { s: "loc:@x" s: "other" } } } }',
        """library { function { signature { name: "f" output_arg { name: "y" } }
             node_def { name: "u" op: "Custom" } node_def { name: "v" op: "Neg" input: "u:out:3" }
             node_def { name: "w" op: "AddN" input: "u:list" input: "v" input: "v:nope:0" }
             ret { key: "stray" value: "v:y:0" } control_ret { key: "c" value: "gone" } } }""",
    ],
    ids=["dangling", "cycle", "duplicates", "colocation", "function"],
)
def test_imperfect_graphs_convert_unchanged(graph):
    original = as_def(graph)
    canonical = succeed("convert", stdin=original.SerializeToString())
    assert sorted(map(str, as_def(canonical).node)) == sorted(map(str, original.node))
    assert as_def(canonical).library.SerializeToString(deterministic=True) == (
        original.library.SerializeToString(deterministic=True)
    )
    original.node.reverse()
    assert succeed("convert", stdin=original.SerializeToString()) == canonical


def test_check_writes_nothing_and_tells_by_its_exit_code(tmp_path):
    assert "not in canonical form" in fail("convert", "--check", MODEL)
    succeed("convert", MODEL, "-o", tmp_path / "model.pbtxt")
    assert cli("convert", "--check", tmp_path / "model.pbtxt") == (0, b"", "")


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: b"\n\n\t " + text.rstrip(),
        lambda text: "# café \x1b[0m\n".encode() + text,
        lambda text: b"# caf\xe9\n" * 20_000 + text,
    ],
    ids=["crlf", "bom", "blanks", "comment", "long latin-1 comment"],
)
def test_text_as_people_save_it(change, tmp_path):
    (tmp_path / "wrong.pb").write_bytes(change(MODEL.read_bytes()))
    assert succeed("convert", tmp_path / "wrong.pb") == succeed("convert", MODEL)
