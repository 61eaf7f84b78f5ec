import re

import pytest

from tests.support.cli import cli
from tests.support.judge import (
    add_to,
    apply,
    as_def,
    assert_same,
    assign,
    building,
    config,
    functions,
    handle,
    imported,
    nodes,
    placeholder,
    read,
    run,
    slowly,
    tf,
    v1,
)

RUNS = [(["init"], {}), *[(["y:0"], {"x:0": 1}), (["state:0"], {})] * 3]


def looping(cond=lambda i, a, b: i < 5, more=lambda i, a, b: None, same=False):
    """A loop as tf.function traces it, which adds to one variable slowly and to another fast."""

    @tf.function(autograph=False)
    def loop(x):
        def body(i):
            add_to(a, slowly(x), "slow"), add_to(b, 2 * x, "fast"), more(i, a, b)
            return [i + 1]

        return tf.while_loop(lambda i: cond(i, a, b), body, [0])[0]

    with building() as graph:
        a = handle("a")
        b = tf.identity(a) if same else handle("b")
        tf.group(assign(a, 0.0, "set"), assign(b, 0.0, "set"), name="init")
        tf.identity(loop(placeholder("x")), name="y")
        tf.stack([read(a, "read"), read(b, "read")], name="state")
    return graph.as_graph_def()


def the_loop(graph_def):
    bodies = [graph_def, *graph_def.library.function]
    [loop] = [node for body in bodies for node in nodes(body).values() if node.op == "While"]
    return loop, functions(graph_def)[loop.attr["body"].func.name]


def tokens(original, result):
    return len(the_loop(result)[1].signature.input_arg) - len(
        the_loop(original)[1].signature.input_arg
    )


@pytest.mark.parametrize("inlined", [False, True])
def test_each_chain_gets_a_token_and_the_writes_still_happen(inlined):
    original = apply(looping(), "inline") if inlined else looping()
    result = apply(original, "control-to-data")
    body = the_loop(result)[1]
    assert (
        tokens(original, result) == 2 and not body.control_ret and not body.signature.control_output
    )
    waiting = {n.name for n in body.node_def if re.search(r"\^\S*(slow|fast)", " ".join(n.input))}
    assert waiting == {"token/end", "token_0/end"}
    assert run(result, RUNS, "default")[2][0].tolist() == [5, 10]
    assert_same(original, result, *RUNS)
    assert apply(result, "control-to-data") == result
    assert_same(original, apply(result, "run", "inline", "reduce-control-edges"), *RUNS)


def test_grappler_keeps_the_tokens_even_before_it_lowers_the_loop():
    options = config("default")
    options.graph_options.rewrite_options.function_optimization = 2  # Off.
    with v1.Session(graph=imported(apply(looping(), "control-to-data")), config=options) as session:
        assert [session.run(*each) for each in RUNS[:3]][2][0].tolist() == [5, 10]


def test_tensorflows_pass_adds_as_many_tokens():
    original = apply(looping(), "inline")
    text = tf.mlir.experimental.convert_graph_def(
        original, "tf-executor-convert-control-to-data-outputs"
    )
    result = apply(original, "control-to-data")
    body = the_loop(result)[1].signature
    [arguments] = re.findall(rf"func.func private @{body.name}\d*\((.*?)\) ->", text)
    assert arguments.count("%arg") == len(body.input_arg)


def test_a_condition_that_reads_waits_for_its_token():
    original = looping(cond=lambda i, a, b: read(a, "test") < 5)
    result = apply(original, "control-to-data")
    assert tokens(original, result) == 2
    assert run(result, RUNS[:2], "default")[1] == [5]
    assert_same(original, result, *RUNS)


def test_one_resource_under_two_names_is_one_chain():
    original = looping(same=True)
    for options in ([], ["--assume-distinct-args"]):
        result = apply(original, "control-to-data", *options)
        assert tokens(original, result) == 1
        assert_same(original, result, *RUNS)


def test_a_value_may_cross_between_chains():
    original = looping(more=lambda i, a, b: add_to(b, read(a, "peek"), "cross"))
    assert_same(original, apply(original, "control-to-data"), *RUNS)


def test_a_fetched_loop_keeps_its_name_and_its_effects():
    original = apply(looping(), "inline")
    fetch = f"{the_loop(original)[0].name}:2"
    result = apply(original, "control-to-data", f"--fetch={fetch}")
    assert run(result, [RUNS[0], ([fetch], {"x:0": 1}), RUNS[2]], "default")[2][0].tolist() == [
        5,
        10,
    ]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"more": lambda i, a, b: tf.raw_ops.Assert(condition=i >= 0, data=[i])}, "(Assert)"),
        ({"cond": lambda i, a, b: (add_to(a, 1.0, "w"), i < 5)[1]}, "(AssignAddVariableOp)"),
    ],
)
def test_unsafe_loops_stay(options, reason):
    original = looping(**options)
    result = cli("control-to-data", "-v", stdin=original.SerializeToString())
    assert reason in result.err and as_def(result.out) == apply(original, "convert")
