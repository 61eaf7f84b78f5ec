"""Real TensorFlow, as the judge of what a graph computes."""

from contextlib import contextmanager
from uuid import uuid4

import pytest

from tests.support.cli import fail, succeed

tf = pytest.importorskip("tensorflow", reason="TensorFlow is not installed")
np = pytest.importorskip("numpy")
v1 = tf.compat.v1
v1.logging.set_verbosity(v1.logging.ERROR)

# TensorFlow runs one file in three ways that can disagree: a Session as it comes, a Session with
# its optimizers off, where calls stay calls, and a wrapped function, where calls are inlined.
MODES = ("default", "raw", "wrap")


@contextmanager
def building(*, v1_flow=False):
    """A fresh graph to build in. `tf.cond` and loops give Switch and Merge with `v1_flow`."""
    (v1.disable_control_flow_v2 if v1_flow else v1.enable_control_flow_v2)()
    try:
        with tf.Graph().as_default() as graph:
            yield graph
    finally:
        v1.enable_control_flow_v2()


def placeholder(name, dtype=tf.float32, shape=()):
    return v1.placeholder(dtype, shape, name)


def handle(name, dtype=tf.float32, shape=()):
    return tf.raw_ops.VarHandleOp(dtype=dtype, shape=shape, shared_name=name, name=name)


def assign(variable, value, name):
    return tf.raw_ops.AssignVariableOp(resource=variable, value=value, name=name)


def add_to(variable, value, name):
    return tf.raw_ops.AssignAddVariableOp(resource=variable, value=value, name=name)


def read(variable, name, dtype=tf.float32):
    return tf.raw_ops.ReadVariableOp(resource=variable, dtype=dtype, name=name)


def slowly(value):
    """The same float, some milliseconds later, so that a missing control edge shows."""
    square = tf.fill([192, 192], value)
    for _ in range(3):
        square = tf.sin(tf.matmul(square, square))
    return value + tf.floor(tf.abs(square[0, 0]) / 2)


def after(*ops):
    return tf.control_dependencies(ops)


def as_def(graph):
    """A GraphDef from a tf.Graph, bytes, text or a GraphDef."""
    from google.protobuf import text_format

    if isinstance(graph, tf.Graph):
        return graph.as_graph_def()
    if isinstance(graph, str):
        return text_format.Parse(graph, v1.GraphDef())
    return v1.GraphDef.FromString(graph) if isinstance(graph, bytes) else graph


def apply(graph, *arguments):
    """The GraphDef that a graphtool command makes of a graph."""
    return as_def(succeed(*arguments, stdin=as_def(graph).SerializeToString()))


def refusal(graph, *arguments):
    return fail(*arguments, stdin=as_def(graph).SerializeToString())


def nodes(graph):
    """The nodes of a GraphDef or a FunctionDef, by name."""
    return {
        node.name: node for node in (graph.node_def if hasattr(graph, "node_def") else graph.node)
    }


def ops(graph):
    return [node.op for node in nodes(graph).values()]


def functions(graph_def):
    return {function.signature.name: function for function in graph_def.library.function}


def imported(graph):
    with tf.Graph().as_default() as result:
        copy = as_def(graph).SerializeToString()  # The importer writes into what it is given.
        tf.import_graph_def(as_def(copy), name="")
    return result


def config(mode, threads=4):
    proto = v1.ConfigProto(
        operation_timeout_in_ms=60_000,
        inter_op_parallelism_threads=threads,
        intra_op_parallelism_threads=1,
        use_per_session_threads=True,
        allow_soft_placement=True,
        device_count={"CPU": 2},
    )
    if mode == "raw":
        proto.graph_options.rewrite_options.disable_meta_optimizer = True
        proto.graph_options.optimizer_options.opt_level = -1
    return proto


def run(graph, runs, mode="raw"):
    """The results of several runs on one state. Each run is (fetches, feeds).

    A name without a port is a node to run for its effect.
    """
    graph_def = as_def(graph)
    if mode != "wrap":
        with v1.Session(graph=imported(graph_def), config=config(mode)) as session:
            return [session.run(list(fetches), feeds) for fetches, feeds in runs]
    graph_def = _with_unique_function_names(graph_def)
    wrapped = v1.wrap_function(lambda: tf.import_graph_def(graph_def, name=""), [])
    element, results = wrapped.graph.as_graph_element, []
    for fetches, feeds in runs:
        function = wrapped.prune(list(map(element, feeds)), list(map(element, fetches)))
        values = function(*(tf.constant(v, element(name).dtype) for name, v in feeds.items()))
        results.append([None if value is None else value.numpy() for value in values])
    return results


def _with_unique_function_names(original):
    """Eager TensorFlow has one table of functions for the whole process."""
    graph_def, suffix = as_def(original.SerializeToString()), uuid4().hex
    names = {name: f"{name}_{suffix}" for name in functions(graph_def)}
    for body in (graph_def.node, *(function.node_def for function in graph_def.library.function)):
        for node in body:
            node.op = names.get(node.op, node.op)
            for attr in node.attr.values():
                for function in [attr.func] if attr.HasField("func") else attr.list.func:
                    function.name = names.get(function.name, function.name)
    for function in graph_def.library.function:
        function.signature.name = names[function.signature.name]
    return graph_def


def value(graph, fetch, feeds=None, mode="raw"):
    return run(graph, [([fetch], feeds or {})], mode)[0][0]


def assert_equal(expected, actual, tolerance=0):
    for one_run, other_run in zip(expected, actual, strict=True):
        for one, other in zip(map(np.asarray, one_run), map(np.asarray, other_run), strict=True):
            assert (one.dtype, one.shape) == (other.dtype, other.shape)
            if one.dtype == object:
                assert one.tolist() == other.tolist()
            elif tolerance and one.dtype.kind in "fV":
                one, other = one.astype(float), other.astype(float)
                scale = np.abs(one[np.isfinite(one)]).max(initial=1)
                np.testing.assert_allclose(other, one, rtol=tolerance, atol=tolerance * scale)
            else:
                assert one.tobytes() == other.tobytes(), (one, other)


def assert_same(before, later, *runs, modes=MODES, tolerance=0):
    for mode in modes:
        assert_equal(run(before, runs, mode), run(later, runs, mode), tolerance)
