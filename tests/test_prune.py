import pytest

from tests.support import corpus, models
from tests.support.cli import cli
from tests.support.judge import (
    add_to,
    after,
    apply,
    as_def,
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


@corpus.each(*corpus.GRAPH_DEFS, where=corpus.imports)
def test_corpus_keeps_what_tensorflow_keeps(row):
    original = models.graph_def(row)
    ends = models.sinks(original) or [original.node[0].name]
    for fetch in {ends[0], ends[-1], original.node[len(original.node) // 2].name}:
        result = apply(original, "prune", "--fetch", fetch)
        unhinted = as_def(original.SerializeToString())
        for node in unhinted.node:
            node.attr.pop("_class", None)
        needed = nodes(v1.graph_util.extract_sub_graph(unhinted, [fetch]))
        args = {node.name for node in original.node if node.op == "_Arg"}
        assert nodes(result).keys() == needed.keys() | args
        assert result.versions == original.versions
        imported(result)


@corpus.each(*corpus.GRAPH_DEFS, where=corpus.imports)
def test_corpus_computes_the_same(row):
    if model := models.runnable(row["path"]):
        original, runs = model
        result = apply(original, "prune", *(f"--fetch={names[0]}" for names, _ in runs))
        assert_same(original, result, *runs, modes=["raw"])


def test_a_cut_gives_a_placeholder_of_the_right_type_and_shape():
    with building() as graph:
        ids = tf.cast(placeholder("x", shape=[None, 3]), tf.int32, name="ids")
        tf.negative(ids, name="y")
    result = apply(graph.as_graph_def(add_shapes=True), "prune", "--feed", "ids", "--fetch", "y")
    fed = imported(result).get_tensor_by_name("ids:0")
    assert (ops(result), fed.dtype, fed.shape.as_list()) == (
        ["Placeholder", "Neg"],
        tf.int32,
        [None, 3],
    )
    assert_same(graph, result, (["y:0"], {"ids:0": [[1, 2, 3]]}))


def split_graph():
    with building() as graph:
        left, right = tf.split(placeholder("x", shape=[2]), 2, name="u")
        tf.subtract(left, right, name="y")
    return graph.as_graph_def().SerializeToString()


@pytest.mark.parametrize(
    ("feed", "feeds", "expected"),
    [
        ("u:1", {"x:0": [5, 0], "u_1:0": [2]}, 3),
        ("u", {"x:0": [0, 5], "u_0:0": [2]}, -3),
        ("u:0,u:1", {"u:0": [7], "u_1:0": [2]}, 5),
    ],
)
def test_one_placeholder_per_fed_tensor(feed, feeds, expected):
    result = cli("prune", "--feed", feed, "--fetch", "y", stdin=split_graph())
    assert value(result.out, "y:0", feeds) == [expected]
    assert f'is now "{list(feeds)[1][:-2]}"' in result.err
    assert ops(as_def(result.out)).count("Placeholder") == 2


def test_a_fed_tensor_can_be_fetched():
    assert list(nodes(apply(split_graph(), "prune", "--feed", "u:1", "--fetch", "u:1"))) == ["u_1"]


def test_a_control_edge_on_a_fed_node_keeps_only_effects():
    with building() as graph:
        counter = v1.get_variable("n", initializer=0.0, use_resource=False)
        pure, write = (
            tf.negative(placeholder("x"), name="pure"),
            v1.assign_add(counter, 1, name="write"),
        )
        tf.add(pure, write, name="y")
    graph = graph.as_graph_def()
    nodes(graph)["y"].input.extend(["^pure", "^write"])
    result = apply(graph, "prune", "--feed", "pure,write", "--fetch", "y,n/Assign")
    assert "x" not in nodes(result)
    runs = [(["n/Assign"], {}), (["y:0"], {"pure:0": 1, "write_0:0": 2}), (["n:0"], {})]
    assert run(result, runs) == [[None], [3], [1]]


def test_feeds_that_cannot_work_are_refused():
    with building(v1_flow=True) as graph:
        tf.while_loop(lambda i: i < 3, lambda i: tf.add(i, 1, name="step"), [0], name="loop")
        v1.assign(v1.get_variable("v", (), use_resource=False), 1, name="set")
    error = refusal(graph, "prune", "--feed", "loop/step", "--fetch", "loop/Exit")
    assert 'cannot feed "loop/step": it is inside the loop' in error
    assert '"set" needs the variable itself' in refusal(graph, "prune", "--feed=v", "--fetch=set")


def test_an_unused_loop_variable_drops_out():
    with building(v1_flow=True) as graph:
        tf.while_loop(lambda i, _: i < 3, lambda i, j: (i + 1, tf.sin(j)), [0, placeholder("x")])
    result = apply(graph, "prune", "--fetch", "while/Exit")
    assert not {"Sin", "Placeholder"} & set(ops(result))
    assert_same(graph, result, (["while/Exit:0"], {}), modes=["default", "raw"])


def test_keep_op_keeps_unreached_nodes_and_their_inputs():
    with building() as graph:
        x = placeholder("x")
        tf.negative(x, name="y")
        tf.raw_ops.Assert(condition=tf.greater(x, 0, name="positive"), data=[x], name="check")
    assert "check" not in nodes(apply(graph, "prune", "--fetch", "y"))
    assert {"check", "positive"} <= nodes(
        apply(graph, "prune", "--fetch=y", "--keep-op=Assert")
    ).keys()
    assert 'did you mean "Assert"' in refusal(graph, "prune", "--fetch=y", "--keep-op=Asert")


def test_nodes_stay_together_and_in_place_when_their_colocation_target_goes():
    with building() as graph:
        x = placeholder("x")
        with tf.device("/cpu:1"):
            tf.constant(0.0, name="anchor")
        tf.negative(tf.negative(x, name="a"), name="b")
    original = graph.as_graph_def()
    for name in "ab":
        nodes(original)[name].attr["_class"].list.s.append(b"loc:@anchor")
    result = apply(original, "prune", "--fetch", "b")
    assert "anchor" not in nodes(result)
    assert (nodes(result)["a"].device, nodes(result)["b"].attr["_class"].list.s) == (
        "/device:CPU:1",
        [b"loc:@a"],
    )
    assert_same(original, result, (["b:0"], {"x:0": 1}))


def test_function_bodies_lose_dead_nodes_but_no_effects():
    @tf.function
    def unused(x):
        return x + 1

    @tf.function
    def used(variable, x):
        tf.sin(unused(x))
        add_to(variable, x, "bump")
        return -x

    with building() as graph:
        variable = handle("v")
        assign(variable, 1.0, "init")
        y = tf.identity(used(variable, placeholder("x")), name="y")
        with after(y):
            read(variable, "now")
    result = apply(graph, "prune", "--fetch", "now,init")
    [body] = functions(result).values()
    assert "AssignAddVariableOp" in ops(body) and "Sin" not in ops(body)
    assert_same(graph, result, (["init"], {}), (["now:0"], {"x:0": 2}))


def test_every_way_to_reach_a_function_keeps_it():
    def function(name, extra=""):
        return f'function {{ signature {{ name: "{name}" }} {extra} }}'

    def attr(key, item):
        return f'attr {{ key: "{key}" value {{ {item} }} }}'

    inner = attr("g", 'func { name: "nested" }')
    nested = attr("f", f'list {{ func {{ name: "listed" {inner} }} }}')
    graph = f"""
        node {{ name: "n" op: "direct" {nested} {attr("_gradient_op_type", 's: "Custom"')} }}
        library {{
            {function("direct", attr("api_implements", 's: "lstm"') + attr("backward_function_name", 's: "backward"'))}
            {function("twin", attr("api_implements", 's: "lstm"') + attr("other", 'func { name: "held" }'))}
            {" ".join(map(function, ["listed", "nested", "backward", "held", "grad", "custom", "dead", "dead_grad"]))}
            gradient {{ function_name: "listed" gradient_func: "grad" }}
            gradient {{ function_name: "dead" gradient_func: "dead_grad" }}
            registered_gradients {{ gradient_func: "custom" registered_op_type: "Custom" }}
        }}"""
    result = apply(graph, "prune", "--fetch", "n")
    assert functions(as_def(graph)).keys() - functions(result).keys() == {"dead", "dead_grad"}
    assert [entry.gradient_func for entry in result.library.gradient] == ["grad"]
    assert len(result.library.registered_gradients) == 1


def test_retvals_are_the_default_fetches_and_indices_keep_no_gaps():
    def node(name, op, index, source=""):
        attrs = f'attr {{ key: "T" value {{ type: DT_FLOAT }} }} attr {{ key: "index" value {{ i: {index} }} }}'
        return f'node {{ name: "{name}" op: "{op}" {source and f"input: {source!r}"} {attrs} }}'

    graph = node("a", "_Arg", 0) + node("b", "_Arg", 1) + 'node { name: "junk" op: "NoOp" }'
    graph += node("first", "_Retval", 0, "b") + node("second", "_Retval", 1, "b")
    assert sorted(nodes(apply(graph, "prune"))) == ["a", "b", "first", "second"]
    assert nodes(apply(graph, "prune", "--fetch", "second"))["second"].attr["index"].i == 0


def test_without_fetches_the_error_lists_likely_outputs():
    with building() as graph:
        weights = v1.get_variable("w", (), use_resource=False)
        tf.multiply(placeholder("x"), weights, name="y")
        v1.train.Saver(), v1.global_variables_initializer()
    assert 'likely ones are "y", ' in refusal(graph, "prune")
