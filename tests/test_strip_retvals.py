import pytest

from tests.support import corpus
from tests.support.cli import cli
from tests.support.judge import MODES, apply, as_def, imported, nodes, np, ops, run, tf, v1, value


def graph_of(*specs):
    """x, p = Unpack([10x, 20x]), q = -x, and the given nodes."""
    graph = as_def("""
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "k" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
               attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 2 } }
                                                    float_val: [10, 20] } } } }
    """)
    base = [node("m", "Mul", "x", "k"), node("p", "Unpack", "m", num=2), node("q", "Neg", "x")]
    graph.node.extend([*base, *specs])
    for index, each in enumerate(n for n in graph.node if n.op.endswith("Retval")):
        each.attr["index"].i = index
    return graph


def node(name, op, *inputs, **attrs):
    result = v1.NodeDef(name=name, op=op, input=inputs)
    if op not in ("NoOp", "ControlTrigger"):
        result.attr["T"].type = tf.float32.as_datatype_enum
    for key, item in attrs.items():
        if isinstance(item, list):
            result.attr[key].list.SetInParent()
            result.attr[key].list.s.extend(text.encode() for text in item)
        else:
            result.attr[key].i = item
    return result


def retval(name, *inputs, path=None, op="_Retval"):
    attrs = (
        {}
        if path is None
        else {"tf_saved_model.index_path": [path] if isinstance(path, str) else path}
    )
    return node(name, op, *inputs, **attrs)


# Each way in which TensorFlow's own version fails, with the right value of each tensor for x = 1.
CASES = {
    "1 no path": ([retval("out", "q")], {"out:0": -1}),
    "2 empty path": ([retval("out", "q", path=[])], {"out:0": -1}),
    "3 path of another type": ([retval("out", "q", path=7)], {"out:0": -1}),
    "5 illegal retval name": ([retval("_retval0", "q")], {"retval0:0": -1}),
    "5 illegal inner name": ([node("_n", "Neg", "q"), retval("out", "_n")], {"out:0": 1}),
    "6 name taken": ([retval("x", "q", path="x:0")], {"x_0:0": -1, "x:0": 1}),
    "7 two tensors claim one name": (
        [retval("out", "q", path="out:0"), retval("out1", "p", path="out:0")],
        {"out:0": -1, "out1:0": 10},
    ),
    "8 reader spells port 0": (
        [node("r", "Neg", "q:0"), retval("out", "q", path="out:0")],
        {"out:0": -1, "r:0": 1},
    ),
    "9 reader of port 1": (
        [node("r", "Neg", "p:1"), retval("out", "p", path="out:0")],
        {"out:0": 10, "r:0": -20},
    ),
    "10 output reads output": (
        [node("r", "Neg", "q"), retval("a", "q", path="a:0"), retval("b", "r", path="b:0")],
        {"a:0": -1, "b:0": 1},
    ),
    "11 output waits for output": (
        [node("r", "Neg", "p", "^q"), retval("a", "q", path="a:0"), retval("b", "r", path="b:0")],
        {"a:0": -1, "b:0": -10},
    ),
    "12 colocation": (
        [node("r", "Neg", "x", _class=["loc:@q", "loc:@out"]), retval("out", "q", path="out:0")],
        {"out:0": -1, "r:0": -1},
    ),
    "13 control edge from a suffixed retval": (
        [
            retval("out", "p", path="out:0"),
            retval("out1", "p:1", path="out:1"),
            node("r", "Neg", "x", "^out1"),
        ],
        {"out:0": 10, "out:1": 20, "r:0": -1},
    ),
    "14 port 1 named as port 0": ([retval("out", "p:1", path="out:0")], {"out:0": 20}),
    "15 two ports, two names": (
        [retval("a", "p", path="a:0"), retval("b", "p:1", path="b:0")],
        {"a:0": 10, "b:0": 20},
    ),
    "16 one tensor, two names": (
        [retval("a", "q", path="a:0"), retval("b", "q", path="b:0")],
        {"a:0": -1, "b:0": -1, "q:0": -1},
    ),
    "17 ports permuted": (
        [retval("out", "p", path="out:1"), retval("out1", "p:1", path="out:0")],
        {"out:0": 20, "out:1": 10},
    ),
    "18 returns a feed": ([retval("out", "x", path="out:0")], {"out:0": 1}),
    "gap among ports": ([retval("out", "q", path="out:2")], {"out:2": -1}),
    "device retval": ([retval("out", "q", op="_DeviceRetval")], {"out:0": -1}),
    "path names no retval": ([retval("out", "q", path="other:0")], {"out:0": -1}),
    "two retvals of one name": (
        [retval("out", "q"), retval("out", "p")],
        {"out:0": -1, "out_0:0": 10},
    ),
    "one waits for its sibling": (
        [
            retval("out", "q", path="out:0"),
            node("r", "Neg", "p", "^out"),
            retval("out1", "r", path="out:1"),
        ],
        {"out:0": -1, "out1:0": -10},
    ),
}


@pytest.mark.parametrize(("specs", "expected"), CASES.values(), ids=CASES)
def test_public_names_give_the_right_values(specs, expected):
    result = apply(graph_of(*specs), "strip-retvals")
    assert not any(op.endswith("Retval") for op in ops(result))
    for mode in MODES:
        assert run(result, [(expected, {"x:0": 1})], mode) == [list(expected.values())]


def test_4_an_unknown_op_is_no_obstacle():
    result = apply(graph_of(node("u", "Custom", "x"), retval("out", "u:1")), "strip-retvals")
    assert (nodes(result)["out"].op, nodes(result)["out"].input) == ("Identity", ["u:1"])


def test_19_control_inputs_still_run():
    check = node("check", "CheckNumerics", "x")
    check.attr["message"].s = b"bad x"
    result = apply(graph_of(check, retval("out", "k", "^check")), "strip-retvals")
    assert value(result, "out:0", {"x:0": 1}).tolist() == [10, 20]
    with pytest.raises(tf.errors.InvalidArgumentError, match="bad x"):
        value(result, "out:0", {"x:0": np.nan})


def test_a_dead_output_does_not_kill_its_sibling():
    test = node("test", "Less", "x", "q")
    outputs = retval("out", "s", path="out:0"), retval("out1", "s:1", path="out:1")
    result = apply(graph_of(test, node("s", "Switch", "x", "test"), *outputs), "strip-retvals")
    assert value(result, "out:0", {"x:0": 1}) == 1
    assert value(result, "out1:0", {"x:0": -1}) == -1


def test_new_names_are_reported_and_fetches_follow_them():
    data = graph_of(retval("_retval0", "q"), retval("other", "p")).SerializeToString()
    result = cli("run", "strip-retvals", "prune", "--fetch", "_retval0", stdin=data)
    assert result.err == 'strip-retvals: output "_retval0" is now "retval0": the name is illegal\n'
    assert list(nodes(as_def(result.out))) == ["x", "q", "retval0"]


def test_args_become_placeholders():
    arg = node("_arg0", "_Arg", index=0)
    arg.attr["_output_shapes"].list.shape.add().dim.add(size=2)
    graph = v1.GraphDef(node=[arg, node("n", "Neg", "_arg0"), retval("_retval0", "n")])
    result = apply(graph, "strip-retvals", "--args")
    assert imported(result).get_tensor_by_name("arg0:0").shape == [2]
    assert value(result, "retval0:0", {"arg0:0": [1, 2]}).tolist() == [-1, -2]
    assert "_arg0" in nodes(apply(graph, "strip-retvals"))


def test_a_graph_without_retvals_passes_through():
    assert apply(graph_of(), "strip-retvals") == apply(graph_of(), "convert")


@corpus.needs_corpus
@pytest.mark.parametrize(
    "name", ["chained_outputs", "one_tensor_twice", "returns_its_input", "two_signatures"]
)
def test_quantizer_exports(name):
    original = as_def((corpus.FOLDER.parent / "retval-exports" / f"{name}.pb").read_bytes())
    retvals = [node for node in original.node if node.op == "_Retval"]
    plain = v1.GraphDef(
        node=[n for n in original.node if n.op != "_Retval"], library=original.library
    )
    args = [op.outputs[0] for op in imported(plain).get_operations() if op.type == "_Arg"]
    feeds = {arg.name: np.random.default_rng(0).random(arg.shape) for arg in args}
    inner = [n.input[0] if ":" in n.input[0] else f"{n.input[0]}:0" for n in retvals]
    public = [node.attr["tf_saved_model.index_path"].list.s[0].decode() for node in retvals]
    public = [name.replace(":", "_0:") if name in feeds else name for name in public]
    for options in ([], ["--args"]):
        stripped = run(apply(original, "strip-retvals", *options), [(public, feeds)])
        np.testing.assert_equal(stripped, run(plain, [(inner, feeds)]))


@corpus.each(*corpus.GRAPH_DEFS, where=lambda row: "retval" in row["features"].split(","))
def test_corpus_dumps_become_ordinary_graphs(row):
    result = cli("strip-retvals", "--args", "--format", "pb", stdin=corpus.content(row))
    assert not {"_Arg", "_Retval"} & set(ops(as_def(result.out)))
    if "type_value" not in row["tf_imports"]:  # Python cannot import generic functions.
        imported(result.out)
