"""remove-identities, remove-dead-branches, fold-batch-norms, merge-duplicates, and all together."""

import pytest

from tests.support import corpus, graphs, models
from tests.support.cli import cli
from tests.support.judge import (
    add_to,
    after,
    apply,
    as_def,
    assert_equal,
    assert_same,
    assign,
    building,
    functions,
    handle,
    nodes,
    np,
    ops,
    placeholder,
    read,
    run,
    tf,
    v1,
    value,
)

Y = ["y:0"], {"x:0": 3}


def test_identities_go_and_fetches_keep_their_names():
    with building() as graph:
        x = tf.raw_ops.PreventGradient(input=tf.stop_gradient(tf.identity(placeholder("x"))))
        a, b = tf.identity_n([tf.raw_ops.Snapshot(input=x), tf.sin(x)])
        tf.identity(a + b, name="y")
    result = apply(graph, "remove-identities")
    assert sorted(ops(result)) == ["AddV2", "Identity", "Placeholder", "Sin"]
    assert_same(graph, result, Y)


def test_control_stays_control_and_last():
    graph = graphs.source("a") + graphs.const("c") + graphs.unary("i", "a", op="Identity")
    result = apply(graph + graphs.node("n", "NoOp", "^c", "^i"), "remove-identities")
    assert nodes(result)["n"].input == ["^a", "^c"]


@pytest.mark.parametrize("transform", ["remove-identities", "simplify"])
def test_branch_pivots_stay(transform):
    with building(v1_flow=True) as graph:
        tf.identity(
            tf.cond(placeholder("p", tf.bool), lambda: tf.constant(1), lambda: tf.constant(2)),
            name="y",
        )
    assert run(apply(graph, transform), [(["y:0"], {"p:0": p}) for p in (True, False)]) == [
        [1],
        [2],
    ]


def test_identities_that_mean_something_stay():
    with building() as graph:
        x, count = placeholder("x"), v1.get_variable("n", initializer=0.0, use_resource=False)
        with tf.device("/cpu:1"):
            moved = tf.identity(x, name="moved")
        first, _ = tf.identity_n([moved, tf.sin(v1.assign_add(count, 1.0))])
        tf.sin(tf.identity(first, name="fed"), name="y"), tf.sin(count, name="now")
    result = apply(graph, "remove-identities", "--feed=x,fed")
    assert {"moved", "n/read", "fed"} <= nodes(result).keys() and "IdentityN" not in ops(result)
    assert_same(graph, result, (["n/Assign"], {}), Y, (["now:0"], {}), modes=["raw"])


@pytest.mark.parametrize("v1_flow", [True, False])
@pytest.mark.parametrize("taken", [True, False])
def test_the_dead_branch_goes(v1_flow, taken):
    with building(v1_flow=v1_flow) as graph:
        x, flag = placeholder("x"), v1.placeholder_with_default(True, (), "flag")

        def plain():
            return tf.cond(tf.equal(flag, taken), lambda: x * 2, lambda: tf.nn.dropout(x, 0.5))

        branches = plain, lambda: tf.nn.dropout(x, 0.5)
        tf.identity(tf.cond(flag, *branches[:: 1 if taken else -1]), name="y")
    bound = apply(graph, "bind", f"--set=flag={taken}")
    assert_same(bound, apply(bound, "remove-dead-branches"), Y)
    result = apply(bound, "simplify")
    assert sorted(ops(result)) == ["Const", "Identity", "Mul", "Placeholder"] and not functions(
        result
    )
    assert value(result, "y:0", Y[1]) == 6


@pytest.mark.parametrize("index", [0, 1, 7, -1])
def test_case(index):
    with building() as graph:
        x = placeholder("x")
        tf.identity(
            tf.switch_case(tf.constant(index), [lambda: -x, lambda: x * 2, lambda: x * 5]), name="y"
        )
    result = apply(graph, "remove-dead-branches")
    assert len(functions(result)) == 1
    assert_same(graph, result, Y)


def test_a_resolved_merge_keeps_its_index_and_the_effects_behind_the_dead_branch():
    with building(v1_flow=True) as graph:
        x, variable, no = placeholder("x"), handle("v"), tf.constant(False)
        assign(variable, 0.0, "init"), read(variable, "state")
        with after(add_to(variable, x, "write")):
            later = tf.sin(x)
        taken, dead = (
            tf.raw_ops.Switch(data=x, pred=no)[0],
            tf.raw_ops.Switch(data=later, pred=no)[1],
        )
        merged, index = tf.raw_ops.Merge(inputs=[dead, taken])
        tf.add(merged, tf.cast(index, tf.float32), name="y")
    result = apply(graph, "remove-dead-branches")
    assert not {"Switch", "Merge"} & set(ops(result))
    assert_same(graph, result, (["init"], {}), Y, (["state:0"], {}), modes=["raw"])


def test_constant_branches_inside_and_around_a_loop():
    with building(v1_flow=True) as graph:
        x, yes = placeholder("x"), v1.placeholder_with_default(True, (), "yes")

        def looping(step):
            return lambda: tf.while_loop(
                lambda t: t < 20, lambda t: tf.cond(yes, lambda: t + step, lambda: t * 9), [x]
            )

        tf.identity(tf.cond(yes, looping(4.0), looping(5.0)), name="y")
    result = apply(graph, "run", "bind", "--set=yes=true", "remove-dead-branches")
    assert (ops(result).count("LoopCond"), ops(result).count("Merge")) == (1, 1)
    assert_same(graph, result, Y)


def test_a_fetch_on_a_dead_branch_is_not_removed():
    with building() as graph:
        tf.sin(tf.raw_ops.Switch(data=placeholder("x"), pred=False)[1], name="y")
    result = cli(
        "remove-dead-branches", "-v", "--fetch=y", stdin=graph.as_graph_def().SerializeToString()
    )
    assert "never taken" in result.err and "y" in nodes(as_def(result.out))


def numbers(*shape):
    return np.random.default_rng(sum(shape)).uniform(0.5, 1.5, shape).astype("f")


def layer(kind, x, layout):
    if kind == "MatMul":
        return tf.matmul(tf.reshape(x, [-1, 2]), numbers(4, 2), transpose_b=True)
    weights = numbers(3, 3, 2, 4 if kind == "Conv2D" else 2)
    return getattr(tf.raw_ops, kind)(
        input=x, filter=weights, strides=[1] * 4, padding="SAME", data_format=layout
    )


def batch_norm(op, x, layout="NHWC", is_training=False):
    statistics = dict(zip(("scale", "offset", "mean", "variance"), numbers(4, 4), strict=True))
    return getattr(tf.raw_ops, op)(
        x=x, **statistics, epsilon=0.1, data_format=layout, is_training=is_training
    )[0]


IMAGE = ["y:0"], {"x:0": numbers(1, 2, 2, 2)}


def as_nhwc(graph):
    """A CPU has no NCHW convolutions, so these are run between two transposes."""
    graph_def = as_def(as_def(graph).SerializeToString())
    for node in [
        node
        for node in graph_def.node
        if "Conv" in node.op and node.attr["data_format"].s == b"NCHW"
    ]:
        with building() as part:
            source = tf.transpose(placeholder("source", shape=None), [0, 2, 3, 1], name="to_nhwc")
            tf.transpose(source, [0, 3, 1, 2], name="to_nchw")
        graph_def.node.extend(part.as_graph_def().node[1:])
        added = nodes(graph_def)
        added["to_nhwc"].input[0], node.input[0] = node.input[0], "to_nhwc"
        added["to_nchw"].name, added["to_nchw"].input[0], node.name = node.name, "conv", "conv"
        node.attr["data_format"].s = b"NHWC"
    return graph_def


@pytest.mark.parametrize("kind", ["Conv2D", "DepthwiseConv2dNative"])
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize(
    "norm", ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", "arithmetic"]
)
def test_batch_norms_fold_into_one_bias(kind, layout, norm):
    with building() as graph:
        x = tf.nn.bias_add(layer(kind, placeholder("x", shape=None), layout), numbers(4), layout)
        k = numbers(4, 1, 1) if layout == "NCHW" else numbers(4)
        tf.tanh(
            (3 - tf.multiply(k, x)) / k * 0.5 - k
            if norm == "arithmetic"
            else batch_norm(norm, x, layout) * 0.1,
            name="y",
        )
    result = apply(graph, "fold-batch-norms")
    assert [op for op in ops(result) if op != "Const"] == ["Placeholder", kind, "BiasAdd", "Tanh"]
    assert_same(as_nhwc(graph), as_nhwc(result), IMAGE, modes=["raw"], tolerance=1e-5)


def test_a_transposed_matmul_is_scaled_along_its_rows():
    with building() as graph:
        product = tf.matmul(
            placeholder("x", shape=[1, 2]), [[1.0, 2.0], [3.0, 4.0]], transpose_b=True
        )
        tf.multiply(product, tf.constant([2.0, 3.0]), name="y")
    result = apply(graph, "fold-batch-norms")
    assert "Mul" not in ops(result) and value(result, "y:0", {"x:0": [[1, 1]]}).tolist() == [
        [6, 21]
    ]


@pytest.mark.parametrize(
    "tail",
    [
        lambda x: batch_norm("FusedBatchNormV3", x, is_training=True),
        lambda x: x * numbers(4) + x,
        lambda x: x * numbers(2, 1),
        lambda x: x * numbers(1, 1, 1, 1, 4),
        lambda x: numbers(4) / x,
    ],
    ids=["training", "other reader", "not per channel", "higher rank", "divisor"],
)
def test_what_cannot_fold_stays(tail):
    with building() as graph:
        tf.identity(tail(layer("Conv2D", placeholder("x", shape=None), "NHWC")), name="y")
    assert apply(graph, "fold-batch-norms") == apply(graph, "convert")


def test_weights_that_would_underflow_stay():
    with building() as graph:
        small = tf.constant([[1e-4]], tf.half)
        tf.multiply(tf.matmul(placeholder("x", tf.half, [1, 1]), small), small, name="y")
    assert "Mul" in ops(apply(graph, "fold-batch-norms"))


def test_a_shared_weight_is_not_changed_under_its_other_reader():
    with building() as graph:
        x, weights = placeholder("x", shape=[1, 2]), tf.constant(numbers(2, 2))
        tf.stack([tf.matmul(x, weights) * 2, tf.matmul(x, weights)], name="y")
    result = apply(graph, "fold-batch-norms")
    assert "Mul" not in ops(result)
    assert_same(graph, result, (["y:0"], {"x:0": [[1, 2]]}), tolerance=1e-6)


def test_equal_constants_and_pure_nodes_merge():
    packed = 'tensor_content: "\\0\\0\\200?\\0\\0\\200?"'
    graph = graphs.source("x") + graphs.const("a", shape=[2]) + graphs.const("b", packed, [2])
    graph += graphs.const("c", "float_val: [1, -1]", [2])
    graph += "".join(graphs.unary(f"m{k}", "x", k, op="Mul") for k in "abc")
    graph += graphs.unary("y", "ma", "mb", "mc", op="AddN", N="i: 3") + graphs.unary(
        "z", "x", "b", op="Mul"
    )
    result = apply(graph, "merge-duplicates")
    assert nodes(result)["y"].input == ["ma", "ma", "mc"] and nodes(result)["z"].op == "Identity"
    assert_same(graph, result, (["y:0", "z:0"], {"x:0": 3}))


def test_effects_feeds_and_branches_do_not_merge():
    with building(v1_flow=True) as graph:
        draws = [
            tf.raw_ops.RandomUniform(shape=[1], dtype=tf.float32, seed=1, seed2=1) for _ in "ab"
        ]
        ones = tf.cond(
            placeholder("p", tf.bool), lambda: tf.constant(1.0), lambda: tf.constant(1.0)
        )
        tf.add(
            tf.add_n(draws) + ones + placeholder("x") - placeholder("z"),
            tf.constant(1.0) - tf.constant(1.0, name="fed"),
            name="y",
        )
    result = apply(graph, "merge-duplicates", "--feed=p,x,z,fed")
    assert_same(
        graph,
        result,
        *((["y:0"], {"p:0": p, "x:0": 1, "z:0": 5, "fed:0": 9}) for p in (True, False)),
        modes=["raw"],
    )
    assert ops(result).count("RandomUniform") == 2


@corpus.each(*corpus.GRAPH_DEFS, where=corpus.imports)
def test_corpus_computes_the_same_after_simplify(row):
    if model := models.runnable(row["path"]):
        original, runs = model
        for declared in ([], [f"--fetch={names[0]}" for names, _ in runs]):
            result = apply(original, "simplify", *declared)
            feeds = {f"{name}:0" for name in nodes(result)}
            possible = [
                (names, {k: v for k, v in fed.items() if k in feeds}) for names, fed in runs
            ]
            assert_equal(models.results(row["path"]), run(result, possible), tolerance=1e-4)
            sources = original, result, models.shuffled(original)
            assert (
                len({cli("simplify", *declared, stdin=g.SerializeToString()).out for g in sources})
                == 1
            )
