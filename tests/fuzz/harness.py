"""One case: a random graph, random transforms, and TensorFlow's verdict on the result."""

import re
from collections import Counter

from hypothesis import note

import graphtool
from tests.fuzz import programs
from tests.support import models
from tests.support.cli import cli
from tests.support.judge import as_def, assert_equal, nodes, np, run, tf, v1

OUTCOMES = Counter()
ROUNDING = {"fold_constants", "fold_batch_norms", "simplify"}
PLAIN = [
    "inline", "remove_identities", "remove_dead_branches", "reduce_control_edges",
    "relax_control_edges", "control_to_data", "reorder_args", "merge_duplicates", "colocate_splits",
    "add_defaults", *sorted(ROUNDING),
]  # fmt: skip
EFFECTS = [
    "Neg",
    "AddV2",
    "Const",
    "Identity",
    "ReadVariableOp",
    "AssignAddVariableOp",
    "NoOp",
    "If",
]


def write_checkpoint(prefix):
    values = [np.float32(value) for value in programs.INITIAL.values()]
    names = list(programs.INITIAL)
    tf.raw_ops.SaveV2(
        prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), tensors=values
    )


def steps(choose, program, is_declared, checkpoint):
    """One transform, or a few that belong together, each with its options."""
    names = [node.name for node in program.graph_def.node]
    kinds = [
        lambda: [(choose.of(PLAIN), {})],
        lambda: [(choose.of(PLAIN), {})],
        lambda: [(choose.of(PLAIN), {})],
        lambda: [
            ("cluster", {"min_size": 1, "coarsen": choose.chance(2),
                         "max_size": choose.of([None, 3]), "op": choose.of([(), EFFECTS])}),
            ("encapsulate", {}),
        ],
        lambda: [("encapsulate", {"scope": choose.some(["a", "c", "a/b"], 2)})],
        lambda: [("encapsulate", {"match": _stretch(choose, names), "name": f"g{choose.below(99)}"})],
        lambda: [("bind", {"values": {"p": str(program.feeds["p:0"])}}),
                 (choose.of(["remove_dead_branches", "simplify"]), {})],
        lambda: [("strip", {choose.of(["checks", "colocation", "devices", "default_attrs"]): True})],
        lambda: [("set_shape", {"shapes": {"x": "1,2"}})],
        lambda: [("set_device", {"device": "/cpu:0", "if_unset": False, "op": choose.of([(), ["Neg"]])})],
    ]  # fmt: skip
    if is_declared:
        kinds += [
            lambda: [("prune", {})],
            lambda: [
                ("rename", {"names": {choose.of(names): "c/new", choose.of(["a", "c"]): "moved"}})
            ],
            lambda: [("to_function", {"name": f"h{choose.below(99)}"})],
            lambda: [("freeze", {"checkpoint": checkpoint})],
        ]
    return choose.of(kinds)()


def _stretch(choose, names):
    start = choose.below(len(names))
    return (
        names[start : start + 1 + choose.below(40)] if choose.chance(2) else choose.some(names, 5)
    )


def transformed(data, feeds, fetches, sequence, reload):
    """The bytes and the new names. A refusal leaves the graph as it was before that step."""
    graph, done = graphtool.load(data, feeds=feeds, fetches=fetches), []
    for name, options in sequence:
        before = graphtool.to_bytes(graph), list(graph.feeds), list(graph.fetches)
        try:
            getattr(graphtool, name)(graph, **options)
            done.append(name)
        except graphtool.GraphError:
            assert name not in (*PLAIN, "cluster") and (name, options) != ("encapsulate", {}), name
            graph = graphtool.load(before[0], feeds=before[1], fetches=before[2])
        if reload:
            graph = graphtool.load(
                graphtool.to_bytes(graph), feeds=graph.feeds, fetches=graph.fetches
            )
    return graphtool.to_bytes(graph), list(graph.feeds), list(graph.fetches), done


def observed(graph_def):
    """With nodes of its own that set and read the variables, whatever became of the graph's."""
    result = as_def(graph_def.SerializeToString())
    top = programs.Block(None, result, result.node)
    writes = []
    for name, initial in programs.INITIAL.items():
        result.node.append(programs.variable_node(f"o/{name}", name))
        variable = programs.Value(f"o/{name}", 0, programs.FLOAT, f"o/{name}")
        typed = {"dtype" if name in programs.RESOURCES else "T": programs.dtype(programs.FLOAT)}
        value = v1.AttrValue(tensor=tf.make_tensor_proto(initial, tf.float32))
        start = top.add("Const", outputs=[1], name="o/k", dtype=programs.dtype(1), value=value)
        write, read = (
            ("AssignVariableOp", "ReadVariableOp") if "dtype" in typed else ("Assign", "Neg")
        )
        writes += top.add(write, [variable, *start], name="o/set", **typed)
        top.add(read, [variable], name=f"o/{name}/now", **typed)
    top.add("NoOp", controls=[write.node for write in writes], name="o/init")
    return result


def outcome(graph_def, feeds, fetch_sets):
    """The values of each run, and those of the variables after it."""
    state = [f"o/{name}/now:0" for name in programs.INITIAL], {}
    ops = {f"{node.name}:0": node.op for node in graph_def.node}
    feeds = {  # Without those that were bound, or pruned as unused.
        name: value
        for name, value in feeds.items()
        if name not in ("x:0", "z:0", "p:0") or ops.get(name) == "Placeholder"
    }
    runs = [step for fetches in fetch_sets for step in ((fetches, feeds), state)]
    return run(observed(graph_def), [(["o/init"], {}), *runs])


def _tensor(name, like):
    return name if ":" in name or ":" not in like else f"{name}:0"


def one_case(choose, checkpoint):
    program = programs.program(choose)
    feeds, fetches, is_declared = dict(program.feeds), list(program.fetches), choose.chance(2)
    if is_declared and program.inner:
        # TensorFlow ignores a value fed for an output of a node that it lowers.
        if choose.chance(3) and not re.match(r"site[_:]", name := choose.of(program.inner)):
            feeds[name] = np.float32([[7, -4]])
        if choose.chance(3):
            fetches = list(dict.fromkeys([*fetches, choose.of(program.inner)]))
    sequence = [
        step
        for _ in range(1 + choose.below(3))
        for step in steps(choose, program, is_declared, checkpoint)
    ]
    source = as_def(program.graph_def.SerializeToString())
    if not is_declared and choose.chance(6):
        for index, name in enumerate(fetches[:-1]):
            retval = nodes(source)[name[:-2]]
            retval.op, retval.attr["index"].i = "_Retval", index
        fetches.pop()
        sequence.insert(choose.of([0, len(sequence)]), ("strip_retvals", {}))
    declared = (list(feeds), fetches) if is_declared else ([], [])
    data, reload = source.SerializeToString(), choose.chance(2)
    note(f"{declared}\n{sequence}\n{listing(data)}")

    result, new_feeds, new_fetches, done = transformed(data, *declared, sequence, reload)
    note(f"After {done}:\n{listing(result)}")
    OUTCOMES.update(["cases", *done])
    OUTCOMES["refusals"] += len(sequence) - len(done)
    assert graphtool.check(graphtool.load(result)) == []
    assert (
        transformed(models.shuffled(source).SerializeToString(), *declared, sequence, reload)[0]
        == result
    )

    later_feeds, later_fetches = feeds, fetches
    if is_declared:
        values = [
            value for name, value in feeds.items() if name != "p:0" or len(new_feeds) == len(feeds)
        ]
        later_feeds = {
            _tensor(name, ":"): value for name, value in zip(new_feeds, values, strict=True)
        }
        later_fetches = list(map(_tensor, new_fetches, fetches))
    # One call runs everything, so then only all fetches together are the same as before.
    sets = [slice(None)] + [
        slice(k, k + 1) for k in range(len(fetches)) if "to_function" not in done
    ]
    if b"RandomUniform" in data:  # Each set of fetches has its own copy of a function's streams.
        sets = [choose.of(sets)] * 2
    tolerance = 1e-5 if ROUNDING.intersection(done) else 0
    before = program.graph_def, feeds, [fetches[part] for part in sets]
    # The order in the file sways the order of running, and so shows up a missing control edge.
    later = (
        models.shuffled(as_def(result), choose.below(99)),
        later_feeds,
        [later_fetches[part] for part in sets],
    )
    assert_equal(outcome(*before), outcome(*later), tolerance)


def listing(data):
    return cli("nodes", "--long", "--match=*", stdin=data).text
