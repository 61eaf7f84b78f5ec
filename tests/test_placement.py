"""colocate-splits and set-device."""

import re

import pytest

from tests.support.cli import fail
from tests.support.judge import (
    apply,
    assert_same,
    assign,
    building,
    functions,
    handle,
    nodes,
    placeholder,
    read,
    refusal,
    tf,
    v1,
)

CPU1 = "/device:CPU:1"


def group(node):
    return [entry.decode() for entry in node.attr["_class"].list.s]


def test_splits_join_groups_as_in_tensorflows_pass():
    with building() as graph:
        x, other = placeholder("x", shape=[8]), placeholder("other")
        with v1.colocate_with(x):
            value = tf.sin(x)
        with v1.colocate_with(other):
            axis = tf.constant(0)

        def split(name, tensor, dimension=0):
            return tf.raw_ops.Split(axis=dimension, value=tensor, num_split=2, name=name)[0]

        parts = [split("chained", split("plain", value)), split("by_axis", value, axis)]
        parts += (
            split("ungrouped", x),
            split("marked", value),
            tf.split(value, [4, 4], name="sized")[0],
        )
        with tf.device("/cpu:0"):
            parts.append(split("placed", value))
        tf.concat(parts, 0, name="y")
    original = graph.as_graph_def()
    nodes(original)["marked"].attr["_class"].list.SetInParent()
    result = apply(original, "colocate-splits")
    assert_same(original, result, (["y:0"], {"x:0": range(8)}))
    text = tf.mlir.experimental.convert_graph_def(original, "func.func(tf-tpu-colocate-splits)")
    theirs = sorted(
        re.findall(r'"(loc:@\w+)"', line) for line in text.splitlines() if '"tf.Split' in line
    )
    ours = {node.name: group(node) for node in result.node if node.op.startswith("Split")}
    assert sorted(ours.values()) == theirs
    assert {name: entries for name, entries in ours.items() if entries} == {
        "plain": ["loc:@x"],
        "chained": ["loc:@x"],
        "by_axis": ["loc:@other"],
    }


def placed():
    with building() as graph:
        x, variable = placeholder("x"), handle("v")
        assign(variable, 1.0, "init")
        a = tf.sin(x, name="g/a")
        with v1.colocate_with(a):
            b = tf.cos(x, name="b")
        with tf.device("/cpu:0"):
            c = tf.tanh(x, name="c")
        tf.add_n([a, b, c, read(variable, "g/read"), tf.function(lambda t: -t)(x)], name="y")
    return graph.as_graph_def()


def moved(*options, graph=None):
    result = apply(graph or placed(), "set-device", "--device", CPU1, *options)
    assert_same(placed(), result, (["init"], {}), (["y:0"], {"x:0": 1}), modes=["raw", "default"])
    bodies = [result, *functions(result).values()]
    return {name for body in bodies for name, node in nodes(body).items() if node.device == CPU1}


def test_all_nodes_or_only_unplaced_ones():
    assert moved() - moved("--if-unset") == {"c"} and "Neg" in moved()


def test_a_group_moves_whole_or_not_at_all():
    assert moved("--scope=g") == {"g/a", "b", "g/read", "v", "init"}
    graph = placed()
    nodes(graph)["b"].device = "/cpu:0"
    assert moved("--op=Sin,Neg", "--if-unset", graph=graph) == {"Neg"}
    assert "no node is selected" in refusal(placed(), "set-device", "--device=", "--match=z*")


@pytest.mark.parametrize("device", ["gpu", "GPU:0", "/gpu:x", "/job:1", "/device:GPU:0/"])
def test_a_malformed_device(device):
    assert "malformed device" in fail("set-device", "missing.pb", "--device", device, code=2)
