import re

import pytest

from tests.support import corpus, models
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
    ops,
    placeholder,
    read,
    refusal,
    run,
    tf,
    v1,
)

BOTH_BRANCHES = [(["y:0"], {"x:0": 3, "p:0": p}) for p in (True, False)]


def encapsulated(graph, *runs, options=("--scope", "g"), **judging):
    """The result, which TensorFlow has found to compute the same in all three modes."""
    result = apply(graph, "encapsulate", *options)
    assert len(result.library.function) > len(as_def(graph).library.function)
    assert_same(graph, result, *runs, **judging)
    return result


def test_arguments_and_results_are_in_tensorflows_order():
    with building() as graph:
        variable = handle("v")
        assign(variable, 2.0, "init")
        z, b = placeholder("z"), placeholder("B")
        parts = tf.unstack(placeholder("u", shape=[11]), name="parts")
        second = tf.add_n([read(variable, "g/read"), z, b, parts[2], parts[10]], name="g/second")
        tf.add(second, tf.negative(second, name="g/first") * 2, name="y")
    feeds = {"z:0": 1, "B:0": 2, "u:0": list(range(11))}
    result = encapsulated(graph, (["init"], {}), (["y:0"], feeds))
    signature = functions(result)["g"].signature
    assert nodes(result)["g"].input == ["B", "parts:10", "parts:2", "z", "v"]
    assert [arg.name for arg in signature.input_arg][:2] == ["b_0_arg", "parts_10_arg"]
    assert [arg.name for arg in signature.output_arg] == ["g_first_0_retval", "g_second_0_retval"]


def test_a_glob_gives_one_function_per_scope_and_scopes_nest():
    with building() as graph:
        x = placeholder("x")
        for name in ("m/block_1/a", "m/block_1/b", "m/block_2/a", "m/block_x", "m/head/a"):
            x = tf.sin(x, name=name)
    runs = ["m/head/a:0"], {"x:0": 1}
    result = encapsulated(graph, runs, options=["--scope", "m/block_*"])
    assert list(functions(result)) == ["m_block_1", "m_block_2"]
    assert nodes(result)["m/block_1"].op == "PartitionedCall"
    result = encapsulated(graph, runs, options=["--scope", "m/block_*", "--scope", "m/"])
    assert ops(functions(result)["m"]) == ["PartitionedCall", "PartitionedCall", "Sin", "Sin"]


def test_groups_by_attr_lose_the_attr():
    with building() as graph:
        tf.sin(tf.sin(tf.sin(placeholder("x"), name="a"), name="b"), name="y")
    original = graph.as_graph_def()
    assert apply(original, "encapsulate") == apply(original, "convert")
    for name, group in zip("aby", [b"one", b"", b"two"], strict=True):
        nodes(original)[name].attr["_XlaCluster"].s = group
    result = encapsulated(original, (["y:0"], {"x:0": 1}), options=["--by-attr", "_XlaCluster"])
    assert list(functions(result)) == ["one", "two"] and "_XlaCluster" not in str(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--scope", "encodr"], 'no scope named "encodr"\nhint: did you mean "encoder"?'),
        (["--match", "decoder/*", "--name", "f"], 'no node matches "decoder/*"'),
        (["--by-attr", "_XlaCluster"], "no node is marked"),
        (["--match", "x", "--name", "f"], "none of the selected nodes can move"),
        (["--match", "*", "--name", "Relu"], 'an op is already named "Relu"'),
        (["--match", "*", "--name", "a/b"], "cannot name a function"),
    ],
)
def test_selectors_that_cannot_work(options, message):
    with building() as graph:
        tf.sin(placeholder("x"), name="encoder/a")
    assert message in refusal(graph, "encapsulate", *options)


def test_fetched_members_keep_their_names():
    with building() as graph:
        parts = tf.unstack(placeholder("x", shape=[3]), name="g/parts")
        with after(tf.negative(parts[0], name="g")):
            tf.no_op("g/done")
    fetches = ["g/parts:2", "g:0", "g/done"]
    options = ["--scope", "g", "--fetch", ",".join(fetches)]
    result = encapsulated(graph, (fetches, {"x:0": [1, 2, 3]}), options=options)
    assert [nodes(result)[name].op for name in ("g/parts", "g", "g/done")] == [
        "IdentityN",
        "Identity",
        "NoOp",
    ]


def test_feeds_and_variables_stay_outside():
    with building() as graph:
        weight = v1.get_variable("g/w", initializer=2.0, use_resource=False)
        default = v1.placeholder_with_default(1.0, (), "g/default")
        fed = tf.sin(placeholder("g/x"), name="g/fed")
        tf.add(weight * default, fed, name="g/y")
    runs = (["g/w/Assign"], {}), (["g/y:0"], {"g/fed:0": 1, "g/default:0": 5, "g/x:0": 0})
    options = ["--match=g/*", "--match=mul", "--name=f", "--feed=g/fed", "--fetch=g/y"]
    result = encapsulated(graph, *runs, options=options)
    assert {"g/w", "g/w/Assign", "g/w/initial_value", "g/default", "g/x", "g/fed"} <= nodes(
        result
    ).keys()


def test_a_call_is_not_named_so_that_inlining_it_would_repeat_a_name():
    with building() as graph:
        tf.sin(tf.sin(placeholder("x"), name="a"), name="f/a")
    result = encapsulated(graph, (["f/a:0"], {"x:0": 1}), options=["--match=a", "--name=f"])
    assert nodes(result)["f/a"].input == ["f_0"]


def test_a_path_that_leaves_and_returns_is_refused():
    with building() as graph:
        outside = tf.sin(tf.sin(placeholder("x"), name="g/a"), name="outside")
        with after(outside):
            tf.constant(1.0, name="g/b")
    assert "g/a -> outside -> g/b" in refusal(graph, "encapsulate", "--scope", "g")


def test_two_groups_can_block_each_other():
    with building() as graph:
        x = placeholder("x")
        tf.add(
            tf.sin(tf.sin(x, name="g/a"), name="h/a"),
            tf.sin(tf.sin(x, name="h/b"), name="g/b"),
            name="y",
        )
    encapsulated(graph, (["y:0"], {"x:0": 1}))
    assert "leaves it and comes back" in refusal(graph, "encapsulate", "--scope", "[gh]")


def test_a_cycle_through_a_loops_back_edge_is_refused():
    with building(v1_flow=True) as graph:
        start = tf.sin(placeholder("x"), name="g/a")
        _, total, _ = tf.while_loop(
            lambda i, *_: i < 3, lambda i, t, s: (i + 1, t + s, s), [0, 0.0, start]
        )
        tf.sin(total, name="g/b")
    assert "leaves it and comes back" in refusal(graph, "encapsulate", "--scope", "g")


def test_effects_are_control_results():
    with building() as graph:
        variable = handle("v")
        assign(variable, 1.0, "init")
        with after(add_to(variable, placeholder("x"), "g/add")):
            read(variable, "y")
    step = ["y:0"], {"x:0": 2}
    result = encapsulated(graph, (["init"], {}), step, step)
    assert dict(functions(result)["g"].control_ret) == {"g/add": "g/add"}
    assert nodes(result)["g"].op == "StatefulPartitionedCall"


def test_seeded_random_ops_keep_their_own_streams():
    with building() as graph:
        draws = [
            tf.raw_ops.RandomUniform(shape=[2], dtype=tf.float32, seed=1, seed2=2, name=f"{g}/r")
            for g in "gh"
        ]
        tf.stack(draws, name="y")
    result = encapsulated(
        graph, *[(["y:0"], {})] * 2, options=["--scope", "[gh]"], modes=["default", "raw"]
    )
    assert [function.signature.is_stateful for function in functions(result).values()] == [
        True,
        True,
    ]


@pytest.mark.parametrize("resource", [True, False])
@pytest.mark.parametrize("declared", [[], ["--feed", "x", "--fetch", "g/y"]])
def test_an_initializer_is_not_run_by_inference(resource, declared):
    with building() as graph, v1.variable_scope("g"):
        with graph.name_scope(None):
            x = placeholder("x")
        count = v1.get_variable("n", initializer=lambda: tf.constant(5.0), use_resource=resource)
        tf.multiply(x, count, name="y")
        with graph.name_scope(None):
            tf.group(count.initializer, name="init"), tf.group(count.assign_add(1.0), name="bump")
    runs = (["init"], {}), (["bump"], {}), (["g/y:0"], {"x:0": 2})
    result = encapsulated(
        graph, *runs, options=["--scope", "g", *declared], modes=["default", "raw"]
    )
    assert run(result, runs)[-1] == [12]


def two_heads():
    with building() as graph:
        logits = tf.sin(placeholder("x"), name="g/logits")
        tf.subtract(logits, placeholder("labels"), name="g/loss")
        tf.identity(logits, name="y")
    return graph


def test_no_fetch_comes_to_need_another_placeholder():
    error = refusal(two_heads(), "encapsulate", "--scope", "g")
    assert 'fetching "y" would then also need a value for "labels"' in error
    result = encapsulated(two_heads(), (["y:0"], {"x:0": 1}), options=["--scope=g", "--fetch=y"])
    assert nodes(result)["g/loss"].op == "Sub"
    both = ["y:0", "g/loss:0"], {"x:0": 1, "labels:0": 2}
    result = encapsulated(two_heads(), both, options=["--scope=g", "--feed=x,labels"])
    assert ops(functions(result)["g"]) == ["Sin", "Sub"]


def test_no_fetch_comes_to_run_another_effect():
    with building() as graph:
        x = placeholder("x")
        add_to(handle("v"), x, "g/add"), tf.sin(x, name="g/y")
    assert 'fetching "g/y" would then also run "g/add"' in refusal(
        graph, "encapsulate", "--scope=g"
    )


def test_a_demand_that_comes_through_another_group_counts():
    with building() as graph:
        x, other = placeholder("x"), placeholder("other")
        first = tf.sin(x, name="g/a")
        tf.add_n(
            [tf.sin(other, name="g/b"), tf.sin(first, name="h/a"), tf.sin(x, name="h/b")], name="y"
        )
        tf.identity(graph.get_tensor_by_name("h/b:0"), name="z")
    encapsulated(graph, (["z:0"], {"x:0": 1}), options=["--scope=h"])
    assert 'fetching "z" would then also need' in refusal(graph, "encapsulate", "--scope=[gh]")


def conditional():
    with building(v1_flow=True) as graph:
        x, p = placeholder("x"), placeholder("p", tf.bool)

        def taken():
            with tf.name_scope("then"):
                return tf.add(tf.sin(x), tf.constant(2.0), name="sum")

        tf.identity(tf.cond(p, taken, lambda: tf.constant(7.0, name="else/c"), name="g"), name="y")
    return graph


def test_a_whole_conditional():
    assert ops(encapsulated(conditional(), *BOTH_BRANCHES)).count("Switch") == 0


@pytest.mark.parametrize("members", [["g/then/Const", "g/then/Sin", "g/then/sum"], ["g/else/c"]])
def test_part_of_one_branch(members):
    encapsulated(
        conditional(), *BOTH_BRANCHES, options=["--name=f", *(f"--match={m}" for m in members)]
    )


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (["g/then/sum", "g/else/c"], "must run even when the input"),
        (["g/Merge"], '"g/Merge" must run even when the input'),
        (["g/then/Sin/Switch"], 'its result "g/then/Sin/Switch:1" is dead'),
    ],
)
def test_dead_tensors_do_not_cross_a_call(members, message):
    assert message in refusal(
        conditional(), "encapsulate", "--name=f", *(f"--match={m}" for m in members)
    )


def loop():
    with building(v1_flow=True) as graph:
        x = tf.sin(placeholder("x"), name="before")

        def body(i, total):
            with tf.name_scope("body"):
                [inner] = tf.while_loop(
                    lambda t: t < 20, lambda t: t * 2 + 1, [total], name="inner"
                )
                return i + 1, tf.cond(i > 0, lambda: inner + x, lambda: inner - 20)

        tf.identity(tf.while_loop(lambda i, _: i < 3, body, [0, x], name="g")[1], name="y")
    return graph


@pytest.mark.parametrize("selector", ["--scope=g", "--scope=g/body/inner", "--match=g/body/add*"])
def test_whole_loops_and_parts_of_a_body(selector):
    options = [selector, "--name=f"] if "match" in selector else [selector]
    encapsulated(loop(), (["y:0"], {"x:0": 1}), options=options)


def test_a_constant_in_a_loop_keeps_its_tie_to_the_frame():
    with building(v1_flow=True) as graph:
        tf.while_loop(lambda i: i < 3, lambda i: tf.add(i, 1, name="body/add"), [0], name="w")
    result = encapsulated(graph, (["w/Exit:0"], {}), options=["--scope=w/body"])
    assert nodes(functions(result)["w_body"])["w/body/add/y"].input == ["^w_identity_0_arg"]


@pytest.mark.parametrize(
    ("members", "message"),
    [(["g/Enter"], "holds only part of the loop"), (["before", "g/Less"], "spans loop frames")],
)
def test_loops_are_not_split(members, message):
    assert message in refusal(loop(), "encapsulate", "--name=f", *(f"--match={m}" for m in members))


@pytest.mark.parametrize("devices", [("/cpu:1", "/cpu:1"), ("/cpu:0", "/cpu:1")])
def test_devices_and_colocation(devices):
    with building() as graph:
        x = placeholder("x")
        members = []
        for index, device in enumerate(devices):
            with tf.device(device):
                members.append(tf.sin(x, name=f"g/{index}"))
        followers = []
        for member in members:
            with v1.colocate_with(member):
                followers.append(tf.cos(member))
        tf.add_n(followers, name="y")
    original = graph.as_graph_def()
    nodes(original)["g/0"].attr["_class"].list.s.append(b"loc:@x")
    result = encapsulated(original, (["y:0"], {"x:0": 1}))
    agree = devices[0] == devices[1]
    assert nodes(result)["g"].device == ("/device:CPU:1" if agree else "")
    assert nodes(result)["Cos_1"].attr["_class"].list.s == [b"loc:@g"] * agree
    assert nodes(result)["Cos_1"].device == "/device:CPU:1"
    assert nodes(functions(result)["g"])["g/0"].attr["_class"].list.s == [b"loc:@x_0_arg"]


def test_an_op_that_newer_graphs_may_not_use_still_runs():
    with building() as graph:
        tf.negative(tf.linalg.diag(tf.sin(placeholder("x", shape=[2])), name="old"), name="y")
    original = graph.as_graph_def()
    old = nodes(original)["old"]
    old.op, old.input[:], original.versions.producer = "BatchMatrixDiag", ["Sin"], 13
    del old.attr["align"]
    runs = ["y:0"], {"x:0": [1, 2]}
    encapsulated(original, runs, options=["--match=*", "--name=f"], modes=["raw", "default"])


def test_a_custom_op_needs_its_signature_only_inside_a_group(tmp_path):
    graph = """
        node { name: "u/op" op: "Custom" }
        node { name: "g/neg" op: "Neg" input: "u/op" attr { key: "T" value { type: DT_FLOAT } } }
    """
    assert "g" in functions(apply(graph, "encapsulate", "--scope=g"))
    assert '"Custom"\nhint: pass its signature with --op-defs' in refusal(
        graph, "encapsulate", "--scope=u"
    )
    (tmp_path / "ops").write_text('op { name: "Custom" output_arg { name: "out" type: DT_FLOAT } }')
    result = apply(graph, "encapsulate", "--scope=u", "--op-defs", tmp_path / "ops")
    assert list(functions(result)["u"].ret.values()) == ["u/op:out:0"]


@corpus.each(*corpus.GRAPH_DEFS, where=corpus.imports)
def test_corpus_scopes_compute_the_same_or_are_refused(row):
    if not (model := models.runnable(row["path"])):
        return
    original, runs = model
    every_feed = {name: values for _, feeds in runs for name, values in feeds.items()}
    runs = [  # An Exit that nothing reads comes to need all inputs of its loop's call.
        (names, every_feed | feeds if "/Exit" in names[0] else feeds) for names, feeds in runs
    ]
    expected, data = run(original, runs), original.SerializeToString()
    declared = [f"--fetch={names[0]}" for names, _ in runs]
    for scope in sorted({name.split("/")[0] for name in nodes(original) if "/" in name}):
        outcomes = {
            cli("encapsulate", "--scope", scope, *more, stdin=data) for more in ([], declared)
        }
        for result in outcomes:
            if result.code:
                assert re.search("cannot be one call|none of the selected", result.err), result.err
            else:
                assert_equal(expected, run(result.out, runs))
