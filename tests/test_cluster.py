import json
import subprocess
import sys

import pytest

from tests.support import corpus, models
from tests.support.cli import ROOT, cli, succeed
from tests.support.judge import (
    add_to,
    after,
    apply,
    assert_equal,
    assert_same,
    assign,
    building,
    functions,
    handle,
    nodes,
    placeholder,
    read,
    run,
    tf,
)

Y = ["y:0"], {"x:0": 3}


def clusters(graph_def, attr="_cluster"):
    found = {}
    for node in graph_def.node:
        if attr in node.attr:
            found.setdefault(node.attr[attr].s, []).append(node.name)
    return sorted(map(sorted, found.values()))


def clustered(graph, *runs, options=(), **judging):
    """The clusters, once TensorFlow has found that they compute the same as calls."""
    marked = apply(graph, "cluster", "--min-size=1", *options)
    assert_same(graph, apply(marked, "encapsulate"), *runs, **judging)
    return clusters(marked)


def chain(x, *names, op=tf.sin):
    for name in names:
        x = op(x, name=name)
    return x


def test_no_path_leaves_a_cluster_and_returns():
    with building() as graph:
        b = chain(placeholder("x"), "a", "b")
        tf.add(b, chain(tf.cos(b), "c"), name="y")
    assert clustered(graph, Y, options=["--exclude-op=Cos"]) == [["a", "b"], ["c", "y"]]


def test_earlier_merges_count_as_paths():
    with building() as graph:
        a, b = (chain(placeholder("x"), "a"), chain(placeholder("z"), "b"))
        tf.raw_ops.Atan2(
            y=tf.add(a, tf.cos(b), name="c"), x=tf.add(b, tf.cos(a), name="d"), name="y"
        )
    found = clustered(graph, (["y:0"], {"x:0": 1, "z:0": 2}), options=["--op=Sin,AddV2"])
    assert len(found) == 3


def test_sizes():
    with building() as graph:
        chain(chain(placeholder("x"), "a", "b", "c"), "d", "y", op=tf.identity)
    assert clusters(apply(graph, "cluster")) == []
    assert clusters(apply(graph, "cluster", "--min-size=3")) == [list("abcdy")]
    assert clustered(graph, Y, options=["--max-size=2"]) == [["a", "b"], ["c", "d"]]


def test_devices_colocation_and_scopes_part_clusters():
    with building() as graph:
        chain(placeholder("x"), *"abcdefy")
    original = graph.as_graph_def()
    node = nodes(original)
    node["a"].device, node["b"].device = "/cpu:1", "/device:CPU:1"
    node["c"].attr["_class"].list.s.append(b"loc:@a")
    node["d"].attr["_XlaScope"].s, node["f"].attr["_XlaScope"].s = b"one", b"two"
    assert clustered(original, Y) == [["a", "b", "c"], ["d", "e"], ["f", "y"]]


def test_branches_and_frames_part_clusters():
    with building(v1_flow=True) as graph:
        x = chain(placeholder("x"), "before")
        picked = tf.cond(x > 0, lambda: chain(x, "t1", "t2"), lambda: tf.constant(2.0) * x)
        looped = tf.while_loop(lambda a: a < 9, lambda a: chain(a, "l1", "l2") + a + 2, [picked])
        tf.add(looped, x, name="y")
    found = clustered(graph, Y, (["y:0"], {"x:0": -1}))
    assert ["cond/t1", "cond/t2"] in [members[:2] for members in found]
    assert all(len({name[:4] == "cond" for name in members}) == 1 for members in found[1:])
    assert any({"while/l1", "while/l2"} <= set(members) for members in found)


def stateful():
    with building() as graph:
        variable = handle("v")
        assign(variable, 1.0, "init")
        with after(add_to(variable, chain(placeholder("x"), "a"), "write")):
            chain(read(variable, "read"), "y")
    return graph, (["init"], {}), Y, Y


def test_effects_join_only_on_request():
    assert clustered(*stateful()) == [["a"], ["y"]]
    ops = "--op=Sin,AssignAddVariableOp,ReadVariableOp"
    assert clustered(*stateful(), options=[ops]) == [["a", "read", "write", "y"]]
    for_xla = apply(stateful()[0], "cluster", "--min-size=1", "--attr=_XlaCluster", ops)
    assert clusters(for_xla, "_XlaCluster") == [["a", "write"], ["read", "y"]]


def test_a_pipe_need_not_repeat_the_feeds_and_fetches():
    with building() as graph:
        inner = chain(placeholder("x"), "a", "inner")
        chain(inner, "y"), tf.add(inner, chain(placeholder("z"), "b"), name="other")
    runs = Y, (["inner:0"], {"x:0": 1}), (["other:0"], {"x:0": 1, "z:0": 2})
    clustered(graph, *runs, options=["--feed=x,z", "--fetch=y,inner,other"])
    clustered(graph, runs[0], runs[2], options=["--feed=x,z"])


def test_coarsening_joins_groups_that_are_not_neighbours():
    with building() as graph:
        x = placeholder("x")
        ends = [chain(tf.cos(chain(x, f"{side}1")), f"{side}2") for side in "ab"]
        tf.add(*ends, name="y")
    assert len(clustered(graph, Y, options=["--op=Sin"])) == 4
    assert clustered(graph, Y, options=["--op=Sin", "--coarsen"]) == [["a1", "b1"], ["a2", "b2"]]


@corpus.each(*corpus.GRAPH_DEFS, where=corpus.imports)
@pytest.mark.parametrize("options", [[], ["--coarsen", "--min-size=1"]], ids=["plain", "coarse"])
def test_corpus_through_cluster_encapsulate_and_inline(row, options):
    original, runs = models.runnable(row["path"]) or (models.graph_def(row), None)
    result = cli("cluster", *options, stdin=original.SerializeToString())
    if result.code and not runs:  # Such as a loop that TensorFlow imports but cannot run.
        return
    marked = result.out
    assert (
        succeed("cluster", *options, stdin=models.shuffled(original).SerializeToString()) == marked
    )
    called = apply(marked, "encapsulate")
    assert len(functions(called)) == len(functions(original)) + len(
        clusters(apply(marked, "convert"))
    )
    flat = apply(
        called, "inline", *(["--function=cluster_*"] if "cluster_0" in functions(called) else [])
    )
    assert not any(name.startswith("cluster_") for name in functions(flat))
    for step in (marked, called, flat) if runs else ():
        assert_equal(models.results(row["path"]), run(step, runs))


@corpus.needs_corpus
def test_as_many_nodes_as_tensorflow_in_no_more_clusters(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "tests.support.xla_clusters", tmp_path], cwd=ROOT, check=True
    )
    cases = json.loads((tmp_path / "cases.json").read_text())
    assert len(cases) >= 8
    for path, (fetches, theirs) in cases.items():
        original = models.runnable(path)[0]
        ops = {nodes(original)[name].op for members in theirs for name in members}
        ours = clusters(apply(original, "cluster", f"--op={','.join(ops)}", f"--fetch={fetches}"))
        assert sum(map(len, ours)) >= sum(map(len, theirs)), path
        assert len(ours) <= len(theirs), path
