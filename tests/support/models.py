"""Corpus graphs as TensorFlow reads them, and inputs to run them on."""

import random
from contextlib import suppress
from functools import cache

from google.protobuf import text_format

from tests.support import corpus
from tests.support.judge import config, imported, np, run, tf, v1


def graph_def(row):
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    message = {"metagraph": v1.MetaGraphDef, "savedmodel": SavedModel}.get(row["kind"], v1.GraphDef)
    if b"\x12" not in corpus.content(row):
        parsed = text_format.Parse(corpus.content(row).decode(), message())
    else:
        parsed = message.FromString(corpus.content(row))
    parsed = parsed.meta_graphs[0] if row["kind"] == "savedmodel" else parsed
    return getattr(parsed, "graph_def", parsed)


def shuffled(original, seed=0):
    """The same graph, in every other order and spelling that the canonical form ignores."""
    shuffle, copy = random.Random(seed), v1.GraphDef.FromString(original.SerializeToString())

    def reorder(items):
        keys = {item.SerializeToString(deterministic=True): shuffle.random() for item in items}
        items.sort(key=lambda item: keys[item.SerializeToString(deterministic=True)])

    for body in (copy.node, *(function.node_def for function in copy.library.function)):
        reorder(body)
        for node in body:
            controls = [name for name in node.input if name.startswith("^")] * 2
            shuffle.shuffle(controls)
            data = [name for name in node.input if not name.startswith("^")]
            if body is copy.node:
                data = [name if ":" in name else f"{name}:0" for name in data]
            node.input[:] = data + controls
    reorder(copy.library.function)
    reorder(copy.library.gradient)
    copy.library.SetInParent()
    copy.versions.SetInParent()
    return copy


def sinks(graph):
    used = {name.lstrip("^").split(":")[0] for node in graph.node for name in node.input}
    return sorted(node.name for node in graph.node if node.name not in used)


def sample(tensor, size, any_shape):
    known = tensor.shape.rank is not None
    shape = [size if dim is None else dim for dim in tensor.shape] if known else any_shape
    generator = np.random.default_rng(len(tensor.name))
    if tensor.dtype == tf.string:
        example = tf.train.Example()  # What the corpus's models parse.
        example.features.feature["x"].float_list.value.append(1.5)
        return np.full(shape, example.SerializeToString(), object)
    values = generator.random(shape) if tensor.dtype.is_floating else np.ones(shape)
    return np.asarray(values).astype(tensor.dtype.as_numpy_dtype)


def _ancestors(op):
    seen, pending = {op}, [op]
    while pending:
        op = pending.pop()
        fresh = {*(tensor.op for tensor in op.inputs), *op.control_inputs} - seen
        seen |= fresh
        pending += fresh
    return seen


# A size for unknown dimensions, and a shape for tensors of unknown rank.
_SHAPE_GUESSES = ((2, []), (1, [1, 784]), (28, [1, 28, 28, 1]), (300, []))
# These touch files, wait for ever, or give other values each time.
_UNREPEATABLE = ("Save", "Restore", "Queue", "Reader", "Summary", "Iterator", "Dataset", "Send",
                 "Recv", "File", "TPU", "Xla", "Collective", "Stage", "MergeV2", "Print")  # fmt: skip


@cache
def runnable(path):
    """A corpus graph with seeded random ops, and runs that give the same each time.

    Each run feeds only what its fetch needs. Returns None if there is no such run.
    """
    original = graph_def(next(row for row in corpus.ROWS if row["path"] == path))
    for position, node in enumerate(original.node):
        if "seed2" in node.attr:
            node.attr["seed"].i, node.attr["seed2"].i = 1, position + 1
    graph = imported(original)
    ends = [graph.get_operation_by_name(name) for name in sinks(original)]
    setup = [([op.name], {}) for op in ends if op.name == "init"]
    runs = []
    for op in [op for op in ends if op.outputs and op.type != "Placeholder"][-8:]:
        before = _ancestors(op)
        kinds = {other.type for other in before}
        if any(word in kind for kind in kinds for word in _UNREPEATABLE):
            continue
        if any(t.dtype in (tf.resource, tf.variant) for t in op.outputs) or op.name.endswith(
            ("switch_t", "switch_f")
        ):
            continue
        inputs = [other.outputs[0] for other in before if other.type in ("Placeholder", "_Arg")]
        if any(tensor.dtype in (tf.resource, tf.variant) for tensor in inputs):
            continue
        for guess in _SHAPE_GUESSES:
            attempt = [op.outputs[0].name], {t.name: sample(t, *guess) for t in inputs}
            try:
                first, second = (run(original, [*setup, attempt])[-1] for _ in range(2))
            except (tf.errors.OpError, ValueError):
                continue
            if repr(first) == repr(second):
                runs.append(attempt)
            break
    return (original, setup + runs) if runs else None


@cache
def results(path):
    return run(*runnable(path))


@cache
def served(path):
    """For each signature of a SavedModel that runs: runs that restore and use it, and the result."""
    from tensorflow.python.tools import saved_model_utils

    folder, found = (corpus.FOLDER / path).parent, {}
    with v1.Session(graph=tf.Graph(), config=config("raw")) as session:
        try:
            tags = {
                tag
                for tags in saved_model_utils.get_saved_model_tag_sets(str(folder))
                for tag in tags
            }
            meta = v1.saved_model.loader.load(session, tags, str(folder))
        except (tf.errors.OpError, ValueError):
            return {}
        saver, setup = meta.saver_def, []
        if saver.restore_op_name and (folder / "variables").exists():
            setup = [
                (
                    [saver.restore_op_name],
                    {saver.filename_tensor_name: f"{folder}/variables/variables"},
                )
            ]
        for key, signature in sorted(meta.signature_def.items()):
            if key.startswith("__") or not all(info.name for info in signature.inputs.values()):
                continue
            tensor = session.graph.get_tensor_by_name
            feeds = {
                info.name: sample(tensor(info.name), 2, [2]) for info in signature.inputs.values()
            }
            fetches = [info.name for _, info in sorted(signature.outputs.items())]
            with suppress(tf.errors.OpError, ValueError):
                found[key] = [*setup, (fetches, feeds)], session.run(fetches, feeds)
    return found
