import pytest

from tests.support import corpus, graphs, models
from tests.support.cli import cli, fail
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
    value,
)

Y = ["y:0"], {"x:0": 3}
INIT = ["init"], {}


def calls(graph_def):
    bodies = [graph_def, *graph_def.library.function]
    names = functions(graph_def)
    return [
        op for body in bodies for op in ops(body) if op.endswith("PartitionedCall") or op in names
    ]


def inlined(graph, *runs, options=(), **judging):
    result = apply(graph, "inline", *options)
    assert not calls(result)
    assert_same(graph, result, *runs, **judging)
    return result


def test_nested_calls_leave_no_scaffolding_and_no_functions():
    inner = tf.function(lambda a, b: (tf.sin(a), tf.cos(b)))
    outer = tf.function(lambda a: tf.add(*inner(a, tf.tanh(a))))
    with building() as graph:
        tf.negative(outer(placeholder("x")), name="y")
    result = inlined(graph, Y)
    assert sorted(ops(result)) == ["AddV2", "Cos", "Neg", "Placeholder", "Sin", "Tanh"]
    assert not functions(result)


def test_ports_are_mapped_through_the_signature_and_a_fetched_call_keeps_them():
    with building() as graph:
        tf.function(lambda a: tf.math.top_k(a, 2)[::-1])(placeholder("x", shape=[3]))
    result = inlined(graph, (["PartitionedCall:0", "PartitionedCall:1"], {"x:0": [5, 9, 7]}))
    assert value(result, "PartitionedCall:0", {"x:0": [5, 9, 7]}).tolist() == [1, 2]


def test_calls_inside_if_and_while():
    double = tf.function(lambda a: a * 2)

    def body(a):
        return [tf.cond(a > 5, lambda: double(a), lambda: a + 3)]

    with building() as graph:
        tf.identity(tf.while_loop(lambda a: double(a) < 50, body, [placeholder("x")])[0], name="y")
    inlined(graph, Y)


def test_effects_keep_their_order():
    @tf.function
    def bump(variable, amount):
        add_to(variable, amount, "add")
        return tf.constant(1.0)

    with building() as graph:
        variable, x = handle("v"), placeholder("x")
        assign(variable, 1.0, "init")
        with after(assign(variable, x * 10, "set")):
            done = bump(variable, x)
        with after(done):
            read(variable, "y")
    assert run(inlined(graph, INIT, Y), [INIT, Y])[1] == [33]


def test_an_unused_argument_still_runs_its_effect():
    with building() as graph:
        count = v1.get_variable("n", initializer=0.0, use_resource=False)
        first = tf.function(lambda a, _: -a)
        tf.identity(first(placeholder("x"), tf.sin(v1.assign_add(count, 1))), name="y")
    inlined(graph, (["n/Assign"], {}), Y, (["n:0"], {}), modes=["raw"])


def test_a_wait_for_an_inner_if_survives_beside_its_data_edge():
    @tf.function(autograph=False)
    def maybe(variable, x):
        return tf.cond(x > 0, lambda: (add_to(variable, x, "add"), x)[1], lambda: x), x

    with building() as graph:
        variable = handle("v")
        assign(variable, 1.0, "init"), read(variable, "state")
        first, second = maybe(variable, placeholder("x"))
        tf.sin(first, name="y"), tf.sin(second, name="z")
    result = apply(graph, "run", "inline", "simplify")
    assert_same(
        graph, result, INIT, Y, (["z:0"], Y[1]), (["state:0"], {}), modes=["raw", "default"]
    )


def with_call(name, make):
    """A graph with v1 control flow, around a call of a function that gives a constant."""
    with building(v1_flow=True) as graph:
        make(placeholder("x"), lambda a: tf.identity(a, name="site"))
    original = graph.as_graph_def()
    [site] = [node for node in original.node if node.name.endswith("site")]
    site.CopyFrom(as_def(graphs.call(site.name, name, site.input[0])).node[0])
    body = graphs.const("k", "float_val: 7")
    original.library.CopyFrom(
        as_def(graphs.library(graphs.function(name, body, "k:output:0"))).library
    )
    return original


def test_a_constant_result_of_a_dead_call_stays_dead():
    graph = with_call(
        "f", lambda x, f: tf.identity(tf.cond(x > 0, lambda: f(x), lambda: x), name="y")
    )
    result = inlined(graph, Y, (["y:0"], {"x:0": -3}), modes=["raw"])
    for mode in ("default", "wrap"):
        assert run(result, [Y, (["y:0"], {"x:0": -3})], mode) == [[7], [-3]]


def test_a_constant_in_a_loop_lands_in_its_frame():
    def make(x, f):
        tf.identity(tf.while_loop(lambda a: a < 20, lambda a: a + f(a), [x]), name="y")

    result = inlined(with_call("f", make), Y, modes=["raw"])
    assert all(value(result, "y:0", Y[1], mode) == 24 for mode in ("default", "wrap"))


def test_two_copies_of_a_loop_get_their_own_frames():
    with building(v1_flow=True) as graph:
        start = tf.sin(placeholder("x"), name="start")
        tf.identity(
            tf.while_loop(lambda a: a < 20, lambda a: a * 2 + 3, [start], name="g"), name="y"
        )
    once = apply(graph, "encapsulate", "--scope=g")
    second = once.node.add()
    second.CopyFrom(nodes(once)["g"])
    second.name, second.input[0], nodes(once)["y"].input[0] = "h", "g", "h"
    result = inlined(once, Y)
    assert len({node.attr["frame_name"].s for node in result.node if node.op == "Enter"}) == 2


def test_a_ref_argument_is_read_by_value():
    with building() as graph:
        weight = v1.get_variable("w", initializer=2.0, use_resource=False)
        tf.multiply(weight._ref(), placeholder("x"), name="g/y")
    called = apply(graph, "encapsulate", "--scope=g")
    inlined(called, (["w/Assign"], {}), (["g/y:0"], {"x:0": 3}))


def test_names_and_colocation():
    body = graphs.unary("_n", "x", _class='list { s: ["loc:@x", "loc:@nowhere"] }')
    graph = graphs.source("x") + graphs.call("y", "f", "x") + graphs.unary("y/_n", "x", op="Sin")
    result = inlined(graph + graphs.library(graphs.function("f", body, "_n:y:0")), Y)
    assert nodes(result)["y/_n_0"].attr["_class"].list.s == [b"loc:@x"]


def test_devices():
    body = graphs.unary("a", "x", device="/device:CPU:1") + graphs.unary("b", "a:y:0")
    rest = graphs.source("x") + graphs.library(graphs.function("f", body, "b:y:0"))
    result = nodes(
        inlined(rest + graphs.call("y", "f", "x", device="/job:localhost"), Y, modes=["raw"])
    )
    assert (result["y/a"].device, result["y/b"].device) == (
        "/job:localhost/device:CPU:1",
        "/job:localhost",
    )
    result = nodes(inlined(rest + graphs.node("y", "f", "x", device="/cpu:0"), Y))
    assert (result["y/a"].device, result["y/b"].device) == ("/cpu:0", "/cpu:0")


def test_resources_on_two_devices_do_not_meet_in_one_node():
    with building() as graph:
        variables = []
        for index in (0, 1):
            with tf.device(f"/cpu:{index}"):
                variables.append(handle(f"v{index}"))
        with after(*(assign(variable, 2.0, "set") for variable in variables)):
            tf.identity(tf.function(lambda a, b: read(a, "a") + read(b, "b"))(*variables), name="y")
    assert "IdentityN" not in ops(inlined(graph, (["y:0"], {})))


def test_a_direct_call_runs_effects_outside_control_ret():
    body = graphs.node(
        "v", "VarHandleOp", dtype=graphs.FLOAT, shape="shape {}", shared_name='s: "v"'
    )
    body += graphs.node("set", "AssignVariableOp", "v:resource:0", "x", dtype=graphs.FLOAT)
    graph = graphs.source("x") + graphs.node("y", "f", "x") + body.split("\n")[0]
    graph += graphs.node("now", "ReadVariableOp", "v", dtype=graphs.FLOAT)
    graph += graphs.library(graphs.function("f", body, "x", signature="is_stateful: true"))
    inlined(graph, Y, (["now:0"], {}), modes=["raw"])


def test_attrs_and_lists_are_bound():
    template = """library { function {
        signature { name: "Total" attr { name: "T" type: "type" default_value { type: DT_FLOAT } }
                    attr { name: "N" type: "int" }
                    input_arg { name: "xs" type_attr: "T" number_attr: "N" }
                    output_arg { name: "ys" type_attr: "T" number_attr: "N" } }
        node_def { name: "p" op: "Pack" input: "xs" attr { key: "T" value { placeholder: "T" } }
                   attr { key: "N" value { placeholder: "N" } } }
        node_def { name: "m" op: "Mul" input: ["p:output:0", "xs:1"] attr { key: "T" value { placeholder: "T" } } }
        node_def { name: "u" op: "Unpack" input: "m:z:0" attr { key: "T" value { placeholder: "T" } }
                   attr { key: "num" value { placeholder: "N" } } }
        ret { key: "ys" value: "u:output" } } }"""
    graph = graphs.source("x") + graphs.unary("n", "x") + template
    result = apply(graph + graphs.node("y", "Total", "x", "n", N="i: 2"), "inline")
    assert run(result, [(["y:0", "y:1"], {"x:0": 3})]) == [[-9, 9]]
    assert "nothing gives a type" in refusal(graph + graphs.node("y", "Total", "x", "n"), "inline")


@pytest.mark.parametrize(
    ("body", "rest", "reason"),
    [
        (graphs.call("n", "f", "x"), "", "it is recursive"),
        (graphs.call("n", "g", "x"), graphs.attrs(_noinline="b: true"), "marked _noinline"),
        (graphs.call("n", "g", "x"), graphs.attrs(api_implements='s: "a"'), "api_implements"),
    ],
)
def test_calls_that_stay_are_explained(body, rest, reason):
    both = graphs.function("f", body, "n:output:0", rest), graphs.function("g", "", "x")
    graph = graphs.source("x") + graphs.call("y", "f", "x") + graphs.library(*both)
    result = cli("inline", "-v", "--format=pb", stdin=graph)
    assert reason in result.err and "f" in functions(as_def(result.out))
    assert ops(as_def(result.out)) == ["Placeholder", "PartitionedCall"]


def test_calls_that_share_a_seeded_stream_stay():
    draw = tf.function(
        lambda: tf.raw_ops.RandomUniform(shape=[2], dtype=tf.float32, seed=1, seed2=2)
    )
    with building() as graph, after(first := draw()):
        tf.stack([first, draw()], name="y")
    result = apply(graph, "inline")
    assert len(calls(result)) == 2
    assert_same(graph, result, (["y:0"], {}), modes=["raw"])


def test_a_glob_selects_and_unrelated_functions_stay():
    library = graphs.library(*(graphs.function(name, "", "x") for name in ("f1", "g", "spare")))
    graph = graphs.source("x") + graphs.call("a", "f1", "x") + graphs.call("y", "g", "a") + library
    assert list(functions(apply(graph, "inline", "--function=f*"))) == ["g", "spare"]
    assert 'no function named "h*"' in refusal(graph, "inline", "--function=h*")


def test_growth_is_refused_before_it_happens():
    def doubling(level):
        body = graphs.call("a", f"f{level + 1}", "x") + graphs.call(
            "b", f"f{level + 1}", "a:output:0"
        )
        return graphs.function(f"f{level}", body, "b:output:0")

    library = graphs.library(*map(doubling, range(60)), graphs.function("f60", "", "x"))
    error = fail("inline", stdin=graphs.source("x") + graphs.call("y", "f0", "x") + library)
    assert "more than 2,000,000 nodes" in error


@corpus.each("savedmodel", where=lambda row: corpus.imports(row) and "call" in row["features"])
def test_corpus_saved_models_lose_their_calls(row):
    result = as_def(cli("inline", corpus.FOLDER / row["path"]).out)
    assert result.node and not calls(result)
    for runs, expected in models.served(row["path"]).values():
        assert_equal([expected], run(result, runs)[-1:], tolerance=1e-6)
