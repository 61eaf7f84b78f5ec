"""bind, rename, set-shape, strip and add-defaults."""

import pytest

from tests.support import corpus, graphs, models
from tests.support.cli import cli, fail, succeed
from tests.support.judge import (
    after,
    apply,
    as_def,
    assert_equal,
    assert_same,
    building,
    functions,
    imported,
    nodes,
    np,
    ops,
    placeholder,
    refusal,
    run,
    tf,
    v1,
    value,
)

Y = ["y:0"], {"x:0": 3}


def passing(dtype, shape=None):
    with building() as graph:
        tf.identity(placeholder("x", dtype, shape), name="y")
    return graph


@pytest.mark.parametrize(
    ("dtype", "text", "expected"),
    [
        ("bool", "False", False), ("bool", "1", True), ("int64", "-9007199254740993", -9007199254740993),
        ("float32", ".5", 0.5), ("float32", "1.", 1), ("float64", "-inf", -np.inf), ("float16", "1e-2", 0.01),
        ("int32", "1,2", [1, 2]), ("uint8", "[[1],[255]]", [[1], [255]]), ("int32", "[]", []),
        (object, "A=b,c", b"A=b,c"), (object, '["a","é"]', [b"a", "é".encode()]),
    ],
)  # fmt: skip
def test_bind_parses_by_dtype(dtype, text, expected):
    result = apply(passing(tf.as_dtype(np.dtype(dtype))), "bind", "--set", f"x={text}")
    actual = np.asarray(value(result, "y:0"), object if dtype is object else None)
    assert_equal([[np.array(expected, dtype)]], [[actual]])


@pytest.mark.parametrize(
    ("dtype", "text"),
    [("bool", "2"), ("bool", "no"), ("int32", "1.5"), ("uint8", "256"), ("uint8", "-1"), ("int32", "true"),
     ("float16", "1e9"), ("float32", "[[1],[2,3]]"), ("float32", "")],
)  # fmt: skip
def test_bind_refuses_what_does_not_fit(dtype, text):
    assert "is no value" in refusal(passing(dtype), "bind", "--set", f"x={text}")


def test_bind_checks_shapes_and_removes_a_default():
    assert "has the shape [?,2]" in refusal(passing("int32", [None, 2]), "bind", "--set=x=1,2")
    with building() as graph:
        tf.negative(v1.placeholder_with_default(1.0, (), "x"), name="y")
    result = apply(graph, "bind", "--set=x=4", "--feed=x")
    assert ops(result) == ["Const", "Neg"] and value(result, "y:0") == -4


def test_binding_an_inner_tensor_keeps_a_write_that_others_wait_for():
    with building() as graph:
        count = v1.get_variable("n", initializer=0.0, use_resource=False)
        with after(v1.assign_add(count, 1.0)):
            inner = tf.sin(placeholder("x"), name="m")
        with after(inner):
            tf.negative(placeholder("z"), name="y")
    runs = (["n/Assign"], {}), (["y:0"], {"x:0": 1, "z:0": 1}), (["n:0"], {})
    assert_same(graph, apply(graph, "bind", "--set=m=3"), *runs, modes=["raw"])


def test_a_renamed_temporary_variable_is_still_found():
    with building() as graph:
        scratch = tf.raw_ops.TemporaryVariable(shape=[], dtype=tf.float32, name="t")
        tf.raw_ops.DestroyTemporaryVariable(ref=v1.assign(scratch, 2.0), var_name="t", name="y")
    assert value(apply(graph, "rename", "--set=t=u"), "y:0") == 2


def test_set_shape_does_not_pin_a_tensor_that_grows_in_a_loop():
    with building() as graph:
        grow = [
            lambda t: tf.size(t) < 9,
            lambda t: [tf.concat([t, t], 0)],
            [placeholder("x", shape=[None])],
        ]
        tf.reshape(tf.while_loop(*grow)[0], [4, 4], name="y")
    assert_same(
        graph,
        apply(graph, "set-shape", "--set=x=2"),
        (["y:0"], {"x:0": [1, 2]}),
        modes=["default", "raw"],
    )


def test_rename_swaps_and_follows_scopes_and_colocation():
    with building() as graph:
        a = tf.sin(placeholder("x"), name="s/a")
        with v1.colocate_with(a), after(a):
            tf.add(a, tf.cos(a, name="s/b"), name="y"), tf.tanh(a, name="s2/c")
    result = apply(
        graph, "rename", "--set=x=y", "--set=y=x", "--set=s=t/u", "--set=s/b=b", "--set=s2/="
    )
    assert sorted(nodes(result)) == ["b", "c", "t/u/a", "x", "y"]
    assert value(result, "x:0", {"y:0": 3}) == value(graph, "y:0", {"x:0": 3})


@pytest.mark.parametrize("resource", [True, False])
def test_a_renamed_variable_keeps_its_state(resource):
    with building() as graph:
        a, b = (
            v1.get_variable(n, initializer=k, use_resource=resource)
            for n, k in (("a", 1.0), ("b", 5.0))
        )
        tf.subtract(a, b, name="y"), v1.global_variables_initializer()
    both = graph.as_graph_def()
    with building():  # The renamed graph reads what the original has initialized.
        tf.import_graph_def(both, name="")
        tf.import_graph_def(apply(both, "rename", "--set=a=b", "--set=b=a"), name="new")
        with v1.Session() as session:
            session.run("init")
            assert session.run("new/y:0") == -4


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("x=y", 'would be named "y"'),
        ("x=_x", "no legal node name"),
        ("x=", "no legal"),
        ("xx=z", 'did you mean "x"'),
    ],
)
def test_renames_that_cannot_work(rule, message):
    assert message in refusal(passing("float32"), "rename", "--set", rule)


def test_set_shape_clears_stale_shapes_below():
    with building() as graph:
        x = placeholder("x", shape=[1, 2])
        doubled = tf.while_loop(
            lambda t: t[0, 0] < 9, lambda t: [tf.function(lambda u: u * 2)(t)], [x]
        )[0]
        tf.identity(doubled, name="y"), tf.sin(placeholder("z", shape=[7]), name="other")
    result = apply(graph.as_graph_def(add_shapes=True), "set-shape", "--set=x=?,3")
    assert imported(result).get_tensor_by_name("x:0").shape.as_list() == [None, 3]
    assert "_output_shapes" in nodes(result)["other"].attr
    for mode in ("default", "raw"):
        assert value(result, "y:0", {"x:0": np.ones((2, 3))}, mode).tolist() == [[16] * 3] * 2
    assert "is no shape" in fail("set-shape", "--set=x=1x2", code=2)
    assert "no input" in refusal(graph, "set-shape", "--set=y=-1")


def test_strip_checks_keeps_values_and_other_effects():
    @tf.function
    def checked(x):
        with after(tf.raw_ops.Assert(condition=x > 5, data=[x])):
            return tf.debugging.check_numerics(x, "inner") + 1

    with building() as graph:
        x, count = placeholder("x"), v1.get_variable("n", initializer=0.0, use_resource=False)
        tf.raw_ops.Assert(condition=x > 5, data=[x], name="loose")
        tf.negative(
            tf.raw_ops.Print(input=checked(x), data=[tf.sin(v1.assign_add(count, 1.0))]), name="y"
        )
    result = apply(graph, "strip", "--checks")
    used = {op for body in (result, *result.library.function) for op in ops(body)}
    assert not used & {"Assert", "CheckNumerics", "Print", "Greater"} and "loose" not in nodes(
        result
    )
    assert run(result, [(["n/Assign"], {}), Y, (["n:0"], {})])[1:] == [[-4], [1]]


def test_strip_and_add_defaults_reach_function_bodies():
    with building() as graph, tf.device("/cpu:0"):
        x = placeholder("x", shape=[1, 1])
        with v1.colocate_with(x):
            tf.identity(tf.function(lambda t: tf.matmul(t, t, transpose_a=True))(x), name="y")
    original = graph.as_graph_def(add_shapes=True)
    original.node[0].experimental_debug_info.original_node_names.append("formerly")
    options = "--devices --colocation --default-attrs --debug-info --attr _output_shapes"
    result = apply(original, "strip", *options.split())
    assert not any(
        word in str(result)
        for word in ("device", "_class", "transpose_b", "formerly", "_output_shapes")
    )
    [body] = functions(apply(result, "add-defaults")).values()
    assert (
        "transpose_b" in nodes(body)["MatMul"].attr and nodes(body)["MatMul"].attr["transpose_a"].b
    )
    assert_same(original, result, (["y:0"], {"x:0": [[3]]}))
    assert 'needs its attr "transpose_a"' in refusal(original, "strip", "--attr=transpose_a")
    assert (
        'did you mean "_output_shapes"'
        in cli("strip", "--attr=_output_shape", stdin=original.SerializeToString()).err
    )


def test_unknown_fields_go_on_request():
    graph = as_def(graphs.source("x") + graphs.library(graphs.function("f", "", "x")))
    clean, function = apply(graph, "convert"), graph.library.function[0]
    for message in (
        graph,
        graph.node[0],
        graph.node[0].attr["dtype"],
        graph.library,
        function,
        function.signature,
    ):
        message.MergeFromString(b"\xf8\x07\x01")
    assert "strip --unknown-fields" in refusal(graph, "convert", "--format=pbtxt")
    assert succeed("strip", "--unknown-fields", stdin=graph.SerializeToString()) == succeed(
        "convert", stdin=clean.SerializeToString()
    )


@corpus.each(*corpus.GRAPH_DEFS, where=corpus.imports)
def test_corpus_computes_the_same_after_edits(row):
    if model := models.runnable(row["path"]):
        options = "strip --devices --colocation --default-attrs --debug-info add-defaults"
        assert_equal(
            models.results(row["path"]), run(apply(model[0], "run", *options.split()), model[1])
        )
