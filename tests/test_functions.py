"""to-function, from-function and reorder-args."""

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
    imported,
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


def boundary(name, op, index, *inputs, **attrs):
    return graphs.unary(name, *inputs, op=op, index=f"i: {index}", **attrs)


def test_args_and_retvals_give_the_signature_in_index_order():
    graph = boundary("B/in", "_Arg", 0) + boundary("a", "_Arg", 1) + boundary("unused", "_Arg", 2)
    graph += graphs.unary("b_in", "B/in", "a", op="Sub") + graphs.const("k")
    graph += boundary("z", "_Retval", 0, "b_in", "^k") + boundary("a_out", "_Retval", 1, "a")
    result = apply(graph, "to-function", "--name=f")
    function = functions(result)["f"]
    assert [arg.name for arg in function.signature.input_arg] == ["b_in", "a", "unused"]
    assert [arg.name for arg in function.signature.output_arg] == ["z", "a_out"]
    assert nodes(function)["z/value"].input == ["b_in_0:z:0", "^k"]
    runs = ["z:0", "a_out:0"], {"B/in:0": 5, "a:0": 2, "unused:0": 0}
    assert_same(apply(graph, "strip-retvals"), apply(result, "strip-retvals"), runs)
    assert "has index 3" in refusal(graph.replace("i: 2", "i: 3"), "to-function", "--name=f")


def counter(resource=True):
    with building() as graph:
        count = v1.get_variable("n", initializer=1.0, use_resource=resource)
        x = placeholder("x")
        tf.group(count.initializer, name="init")
        (
            tf.group(count.assign_add(x), name="bump"),
            tf.sin(x, name="y"),
            tf.identity(count, name="now"),
        )
    return graph


@pytest.mark.parametrize("resource", [True, False])
def test_a_fetch_without_outputs_is_a_control_output(resource):
    result = apply(counter(resource), "to-function", "--name=f", "--fetch=y,bump")
    assert dict(functions(result)["f"].control_ret) == {"bump": "bump"}
    state = ["n:0" if not resource else "check:0"], {}
    result.MergeFrom(
        as_def(graphs.node("check", "ReadVariableOp", "n", dtype=graphs.FLOAT) * resource)
    )
    for mode in ("default", "raw", "wrap") if resource else ("default", "raw"):
        assert run(result, [INIT, (["y:0", "bump"], {"x:0": 3}), state], mode)[-1] == [4]


def test_default_fetches_do_not_gain_effects():
    assert "would then also run" in refusal(counter(), "to-function", "--name=f")


def test_an_effect_before_an_inner_feed_runs_once():
    with building() as graph:
        variable = handle("v")
        assign(variable, 0.0, "init")
        with after(add_to(variable, placeholder("x"), "add")):
            tf.add(tf.sin(read(variable, "y"), name="fed"), 1, name="z")
    result = apply(graph, "to-function", "--name=f", "--feed=x,fed", "--fetch=y,z")
    assert_same(graph, result, INIT, *[(["y:0", "z:0"], {"x:0": 1, "fed:0": 5})] * 2, modes=["raw"])


def test_a_v1_loop_with_an_unused_enter_in_an_untaken_if():
    with building() as graph:
        x = placeholder("x")
        tf.identity(tf.cond(x > 0, lambda: -x, lambda: x), name="y")
    with building(v1_flow=True) as loop:
        start, unused = placeholder("x"), tf.sin(tf.sin(tf.constant(1.0)))
        tf.identity(
            tf.while_loop(lambda t: t < 9, lambda t: (tf.sin(unused), t + 1)[1], [start]), name="y"
        )
    branch = loop.as_graph_def()
    nodes(branch)["y"].op, nodes(branch)["y"].attr["index"].i = "_Retval", 0
    original = graph.as_graph_def()
    original.library.function.append(functions(apply(branch, "to-function", "--name=loop"))["loop"])
    nodes(original)["cond"].attr["else_branch"].func.name = "loop"
    result = apply(original, "to-function", "--name=f", "--fetch=y")
    assert ops(functions(result)["loop"]).count("Enter") == 1
    assert all(value(models.shuffled(result, seed), "y:0", Y[1]) == -3 for seed in range(10))


def test_inner_feeds_and_ports():
    with building() as graph:
        parts = tf.unstack(tf.sin(placeholder("x", shape=[2]), name="inner"), name="parts")
        tf.add(parts[0], placeholder("more"), name="y")
    result = apply(graph, "to-function", "--name=f", "--feed=inner", "--fetch=parts:1,y")
    assert nodes(result)["f"].input == ["inner", "more"]
    assert_same(graph, result, (["parts:1", "y:0"], {"inner:0": [1, 2], "more:0": 4}))


def test_the_two_are_inverses():
    @tf.function
    def step(variable, x):
        add_to(variable, x, "add")
        return x, tf.sin(x)

    with building() as graph:
        step(handle("v"), placeholder("x"))
    [name] = functions(graph.as_graph_def())
    opened = apply(graph, "from-function", f"--name={name}")
    assert ops(opened).count("_Retval") == 2 and not functions(opened)
    closed = apply(opened, "to-function", "--name=f")
    before, later = functions(graph.as_graph_def())[name], functions(closed)["f"]
    assert later.signature.control_output == before.signature.control_output != []
    assert (later.ret, later.arg_attr.keys()) == (before.ret, before.arg_attr.keys())
    assert apply(closed, "from-function", "--name=f") == opened
    imported(opened)


@pytest.mark.parametrize("step", ["inline", "simplify", "encapsulate --match=* --name=g"])
def test_control_outputs_outlast_steps_in_between(step):
    bump = tf.function(lambda variable, x: add_to(variable, x, "add") and None, autograph=False)
    with building() as graph:
        tf.function(lambda v, x: (bump(v, x), -x)[1], autograph=False)(
            handle("v"), placeholder("x")
        )
    name = nodes(graph.as_graph_def())["StatefulPartitionedCall"].attr["f"].func.name
    steps = "from-function", f"--name={name}", *step.split(), "to-function", "--name=f"
    before = functions(graph.as_graph_def())[name].control_ret
    assert functions(apply(graph, "run", *steps))["f"].control_ret.keys() == before.keys() != set()


def test_what_one_call_cannot_do_is_refused():
    with building() as graph:
        drawn = tf.random.uniform([1])
        tf.subtract(v1.placeholder_with_default(drawn, [1]), drawn, name="y")
        tf.sin(
            tf.raw_ops.Switch(data=placeholder("x"), pred=placeholder("p", tf.bool))[1], name="t"
        )
    assert "would run twice" in refusal(graph, "to-function", "--name=f", "--fetch=y")
    assert '"t" is dead' in refusal(graph, "to-function", "--name=f", "--fetch=t")


def test_a_function_becomes_a_graph_that_runs():
    body = graphs.call("_c", "g", "x", _class='list { s: "loc:@gone" }') + graphs.unary(
        "y_RetVal", "_c:output:0"
    )
    graph = graphs.library(
        graphs.function("f", body, "y_RetVal:y:0"),
        graphs.function("g", graphs.unary("s", "x", op="Square"), "s:y:0"),
        graphs.function("other", "", "x"),
    )
    result = apply(graph, "run", "from-function", "--name=f", "strip-retvals", "--args")
    assert list(functions(result)) == ["g"]
    assert all(
        value(result, "y_RetVal_0:0", Y[1], mode) == -9 for mode in ("default", "raw", "wrap")
    )
    assert 'did you mean "other"' in refusal(graph, "from-function", "--name=othr")


@corpus.each(*corpus.GRAPH_DEFS, where=corpus.imports)
def test_corpus_graphs_as_functions(row):
    if model := models.runnable(row["path"]):
        original, runs = model
        runs = [*(each for each in runs if each[0] == ["init"]), runs[-1]]
        result = apply(original, "to-function", "--name=whole", f"--fetch={runs[-1][0][0]}")
        feeds = {f"{n.name}:0": 0 for n in result.node if n.op == "_Arg"} | runs[-1][1]
        placeholders = imported(original).get_tensor_by_name
        if any(
            placeholders(f"{name}:0").dtype == tf.resource for name in nodes(result)["whole"].input
        ):
            return
        for name in nodes(result)["whole"].input:
            feeds.setdefault(f"{name}:0", models.sample(placeholders(f"{name}:0"), 1, []))
        runs[-1] = runs[-1][0], feeds
        assert_equal(run(original, runs), run(result, runs))


@corpus.each(
    *corpus.GRAPH_DEFS,
    *corpus.CONTAINERS,
    where=lambda row: corpus.imports(row) and row["functions"] != "0",
)
def test_corpus_functions_round_trip(row):
    original = models.graph_def(row)
    for name, function in sorted(functions(original).items())[:4]:
        opened = cli("from-function", f"--name={name}", stdin=original.SerializeToString())
        if opened.code or not function.signature.output_arg:
            continue
        again = functions(apply(opened.out, "to-function", "--name=again"))["again"]
        assert [a.type for a in again.signature.input_arg] == [
            a.type for a in function.signature.input_arg
        ]
        assert again.control_ret.keys() == function.control_ret.keys()
        assert len(again.node_def) == len(function.node_def)


def resource_first(kind):
    """A node whose functions take a resource, then a float."""
    specs = tf.TensorSpec((), tf.resource), tf.TensorSpec((), tf.float32)

    def traced(body):
        function = tf.function(body, autograph=False).get_concrete_function(*specs)
        function.add_to_graph()
        return function

    def step(variable, x):
        add_to(variable, x, "add")
        return variable, x + 1

    with building() as graph:
        variable, x = handle("v"), placeholder("x")
        assign(variable, 1.0, "init")
        both, types, body = [variable, x], [tf.resource, tf.float32], traced(step)
        if kind == "While":
            out = tf.raw_ops.While(
                input=both,
                cond=traced(lambda _, x: x < 5),
                body=body,
                name="node",
                output_shapes=[(), ()],
            )
        elif kind == "If":
            out = tf.raw_ops.If(
                cond=x > 0,
                input=both,
                Tout=types,
                then_branch=body,
                else_branch=traced(lambda v, x: (v, x)),
                name="node",
            )
        elif kind == "Case":
            out = tf.raw_ops.Case(
                branch_index=0, input=both, Tout=types, branches=[body], name="node"
            )
        else:
            out = tf.raw_ops.StatefulPartitionedCall(args=both, Tout=types, f=body, name="node")
        with after(out[1]):
            tf.add(read(out[0], "read"), out[1], name="y")
    original = graph.as_graph_def(add_shapes=True)
    nodes(original)["node"].attr["_read_only_resource_inputs"].list.i.append(
        int(kind in ("If", "Case"))
    )
    return original


@pytest.mark.parametrize("kind", ["While", "If", "Case", "call"])
def test_resources_go_last(kind):
    original = resource_first(kind)
    result = apply(original, "reorder-args")
    node = nodes(result)["node"]
    assert node.input[-2:] == ["x", "v"]
    assert node.attr["_read_only_resource_inputs"].list.i == [len(node.input) - 1]
    assert functions(result).keys() == functions(original).keys()
    for name, function in functions(result).items():
        assert [arg.type for arg in function.signature.input_arg] == [1, 20]
        assert function.control_ret == functions(original)[name].control_ret
        assert function.arg_attr[0] == functions(original)[name].arg_attr[1]
    assert_same(original, result, INIT, Y, Y)
    assert apply(result, "reorder-args") == result


def test_a_fetched_while_keeps_its_ports_and_a_shared_body_is_copied():
    original = resource_first("While")
    loop = nodes(original)["node"]
    call = original.node.add(name="call", op="StatefulPartitionedCall", input=["v", "x"])
    call.attr["f"].CopyFrom(loop.attr["body"])
    call.attr["Tin"].CopyFrom(loop.attr["T"]), call.attr["Tout"].CopyFrom(loop.attr["T"])
    result = apply(original, "reorder-args", "--fetch=node:1,call:1,y")
    assert len(functions(result)) == 3
    assert_same(
        original, result, INIT, (["node:1"], Y[1]), (["call:1"], Y[1]), Y, modes=["raw", "default"]
    )
