"""reduce-control-edges and relax-control-edges."""

import random
import re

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
    placeholder,
    read,
    refusal,
    run,
    slowly,
    tf,
    v1,
)

REDUCE, RELAX = "reduce-control-edges", "relax-control-edges"
X = graphs.source("x")


def edges(body):
    return {
        (name[1:], node.name)
        for node in nodes(body).values()
        for name in node.input
        if name[0] == "^"
    }


def chain(*names):
    return "".join(
        graphs.unary(name, source) for source, name in zip(["x", *names], names, strict=False)
    )


def test_implied_and_empty_edges_go():
    graph = X + chain("a", "b") + graphs.const("k") + graphs.node("join", "NoOp", "^k")
    graph += graphs.unary("other", "x") + graphs.unary("y", "b", "^a", "^b", "^join", "^other")
    result = apply(graph, REDUCE)
    assert edges(result) == {("other", "y")} and not {"k", "join"} & nodes(result).keys()
    assert_same(graph, result, (["y:0"], {"x:0": 1}))


def test_reduction_agrees_with_plain_reachability_across_batches(monkeypatch):
    monkeypatch.setattr("graphtool.transforms.reduce_control_edges._BATCH", 7)
    choose, reach, graph, expected = random.Random(1), {"x": set()}, X, set()
    for name in map("n{}".format, range(200)):
        data, *controls = choose.sample(list(reach)[-30:], min(len(reach), 4))
        indirect = set().union(*(reach[source] for source in (data, *controls)))
        expected |= {(source, name) for source in controls if source not in indirect}
        reach[name] = indirect | {data, *controls}
        graph += graphs.unary(name, data, *(f"^{source}" for source in controls))
    assert edges(apply(graph, REDUCE)) == expected


def branches():
    switch = graphs.source("p", "BOOL") + graphs.unary("s", "x", "p", op="Switch")
    return X + switch + graphs.unary("f", "s") + graphs.unary("t", "s:1", op="Identity")


@pytest.mark.parametrize(
    ("graph", "options"),
    [
        (
            branches()
            + graphs.unary("m", "t", "f", op="Merge", N="i: 2")
            + graphs.unary("y", "m", "^t"),
            [],
        ),
        (branches() + graphs.unary("y", "t", "f", "^t", op="Merge", N="i: 2"), []),
        (
            branches()
            + graphs.node("c", "ControlTrigger", "^t")
            + graphs.unary("y", "x", "^c", "^t"),
            [],
        ),
        (branches() + graphs.unary("y", "x", "^s", "^t"), ["--feed=x,p,t"]),
        (X + chain("a", "b") + graphs.unary("y", "b", "^a"), ["--feed=x,b"]),
        (X + chain("a") + graphs.call("c", "f", "a") + graphs.unary("y", "c", "^a", "^c"), []),
        (X + chain("a") + graphs.node("c", "Custom", "a") + graphs.unary("y", "c", "^a"), []),
    ],
    ids=[
        "through Merge",
        "into Merge",
        "ControlTrigger",
        "fed pivot",
        "fed tensor",
        "call",
        "unknown op",
    ],
)
def test_paths_that_prove_nothing(graph, options):
    assert edges(apply(graph, REDUCE, *options)) == edges(as_def(graph))


def test_a_pivot_is_not_replaced_by_its_switch():
    assert edges(apply(branches() + graphs.unary("y", "x", "^s", "^t"), REDUCE)) == {("t", "y")}


def test_a_guard_behind_a_fed_tensor_still_runs():
    with building() as graph:
        x = placeholder("x")
        check = tf.raw_ops.Assert(condition=x > 0, data=[x])
        with after(check):
            fed = tf.sin(x, name="fed")
        with after(check):
            tf.sin(fed, name="y")
    for transform in (REDUCE, RELAX):
        with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
            run(apply(graph, transform, "--feed=x,fed"), [(["y:0"], {"x:0": -1, "fed:0": 1})])


def program(steps):
    """Effects one after the other: `wa` writes the variable a, `ra` reads it, and `!` is a barrier."""
    with building() as graph:
        x, variables, last, values = placeholder("x"), {name: handle(name) for name in "ab"}, [], []
        tf.group([assign(variable, 1.0, "start") for variable in variables.values()], name="init")
        for position, step in enumerate(steps.split()):
            name, amount = f"e{position}", slowly(x) + position
            with after(*last):
                if step[0] == "r":
                    values.append(read(variables[step[1]], name))
                elif step[0] == "w":
                    assign(variables[step[1]], amount, name)
                else:
                    tf.raw_ops.Assert(
                        condition=graph.get_tensor_by_name("x:0") > 0, data=[x], name=name
                    )
            last = [graph.get_operation_by_name(name)]
        stacked = tf.stack([x, *values])
        with after(*last):
            tf.identity(stacked, name="y")
        tf.stack([read(variable, "final") for variable in variables.values()], name="state")
    return graph.as_graph_def()


def effect_order(graph_def):
    """Every pair of the program's effects that has a path between them."""
    before = {}
    for node in apply(graph_def, "convert").node:
        sources = {name.lstrip("^").split(":")[0] for name in node.input}
        before[node.name] = sources.union(*map(before.__getitem__, sources))
    steps = [name for name in before if re.fullmatch(r"e\d+", name)]
    return {(int(a[1:]), int(b[1:])) for a in steps for b in steps if a in before[b]}


def tensorflows_order(steps, ids=None):
    """The same pairs after TensorFlow's MLIR pass."""
    handle_type, lines = "tensor<!tf_type.resource<tensor<f32>>>", []
    for position, step in enumerate(steps.split()):
        tag = f'_parallel_execution_ids = "{ids[position]}"' if ids and ids[position] else ""
        op = {
            "r": f'%v{position}, %c{position} = tf_executor.island wraps "tf.ReadVariableOp"(%{step[-1]}) '
            f"{{{tag}}} : ({handle_type}) -> tensor<f32>",
            "w": f'%c{position} = tf_executor.island wraps "tf.AssignVariableOp"(%{step[-1]}, %x) '
            f"{{{tag}}} : ({handle_type}, tensor<f32>) -> ()",
            "!": f'%c{position} = tf_executor.island wraps "tf.Unknown"() {{{tag}}} : () -> ()',
        }
        lines.append(op[step[0]])
    text = f"""func.func @main(%a: {handle_type}, %b: {handle_type}, %x: tensor<f32>) {{
        tf_executor.graph {{ {chr(10).join(lines)} tf_executor.fetch }} func.return }}"""
    result = tf.mlir.experimental.run_pass_pipeline(text, "tf-executor-update-control-dependencies")
    islands = re.findall(r"(%\w+) = tf_executor.island(?:\((.*?)\))? wraps", result)
    position, before = {name: index for index, (name, _) in enumerate(islands)}, []
    for _, inputs in islands:
        direct = {position[name] for name in re.findall(r"%\w+", inputs)}
        before.append(direct.union(*(before[index] for index in direct)))
    assert len(before) == len(lines)
    return {(a, b) for b, earlier in enumerate(before) for a in earlier}


RUNS = [(["init"], {}), *[(["y:0"], {"x:0": 2}), (["state:0"], {}), (["y:0"], {"x:0": 5})] * 3]


@pytest.mark.parametrize(
    "steps", ["wa wb ra rb", "wa ra ra wb wa rb", "wa wb ! ra wb", "ra rb ra wb ! ! wa"]
)
@pytest.mark.parametrize("transform", [REDUCE, RELAX])
def test_effects_keep_the_order_that_they_need(steps, transform):
    original = program(steps)
    result = apply(original, transform)
    assert effect_order(result) == (
        tensorflows_order(steps) if transform == RELAX else effect_order(original)
    )
    assert_same(original, result, *RUNS)
    assert apply(result, transform) == result


def test_parallel_execution_ids():
    steps, ids = "! wa wa wa !", ["", "p0:0", "r1:2,,p0:0", "p0:1", ""]
    original = program(steps)
    for position, text in enumerate(ids):
        nodes(original)[f"e{position}"].attr["_parallel_execution_ids"].s = text.encode()
    order = effect_order(apply(original, RELAX))
    assert order == tensorflows_order(steps, ids) and (2, 3) not in order
    nodes(original)["e1"].attr["_parallel_execution_ids"].s = b"p0:0, r1:1"
    assert "malformed _parallel_execution_ids" in refusal(original, RELAX)


def test_no_order_is_invented_and_guards_stay():
    with building() as graph:
        x, variable = placeholder("x"), handle("v")
        writes = [assign(variable, x, name) for name in ("w1", "w2")]
        with after(tf.raw_ops.Assert(condition=x > 0, data=[x], name="check")):
            guarded = tf.sqrt(x, name="root")
        with after(*writes):
            tf.identity(guarded, name="y")
    result = cli(RELAX, "-v", stdin=graph.as_graph_def().SerializeToString())
    assert edges(as_def(result.out)) == {("check", "root"), ("w1", "y"), ("w2", "y")}
    assert '"w1" and "w2" race' in result.err


def test_v1_control_flow_and_gated_gradients_stay():
    graph = branches() + graphs.const("k").replace("attr", 'input: "^t" attr', 1)
    assert "it has v1 control flow" in cli(RELAX, "-v", stdin=graph).err
    assert edges(apply(graph, RELAX)) == {("t", "k")}
    with building() as graph:
        weight = v1.get_variable("w", initializer=1.0, use_resource=False)
        with after(tf.sin(weight * 2, name="use")):
            v1.assign_add(weight, 1.0, name="update")
    assert ("use", "update/value") in edges(apply(graph, RELAX))


@pytest.mark.parametrize("distinct", [False, True])
def test_arguments_may_be_one_resource(distinct):
    @tf.function(input_signature=[tf.TensorSpec((), tf.resource)] * 2 + [tf.TensorSpec(())])
    def step(a, b, x):
        with after(assign(a, slowly(x), "first")):
            add_to(b, x, "second")
        return x

    with building() as graph:
        a, b = handle("a"), handle("b")
        tf.group(assign(a, 0.0, "set"), assign(b, 0.0, "set"), name="init")
        tf.identity(step(a, b if distinct else a, placeholder("x")), name="y")
        tf.stack([read(a, "read"), read(b, "read")], name="state")
    result = apply(graph, RELAX, *["--assume-distinct-args"] * distinct)
    [body] = functions(result).values()
    assert (("first", "second") in edges(body)) != distinct
    assert_same(graph, result, *RUNS)


@corpus.each(*corpus.GRAPH_DEFS, where=corpus.imports)
def test_corpus_computes_the_same(row):
    if model := models.runnable(row["path"]):
        result = apply(model[0], "run", RELAX, REDUCE, "control-to-data", "colocate-splits")
        assert_equal(models.results(row["path"]), run(result, model[1]))
