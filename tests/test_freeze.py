import json
import shutil

import pytest

from tests.support import corpus, keras_models, models
from tests.support.cli import cli, fail, succeed
from tests.support.judge import (
    MODES,
    apply,
    as_def,
    assert_equal,
    building,
    config,
    imported,
    nodes,
    np,
    ops,
    placeholder,
    refusal,
    run,
    tf,
    v1,
    value,
)


def no_variables(graph_def):
    used = [op for body in (graph_def, *graph_def.library.function) for op in ops(body)]
    return not any("Var" in op or op.startswith("Resource") for op in used)


@pytest.mark.parametrize("name", ["cnn", "mobilenet", "lstm", "embedding"])
def test_keras_exports_give_the_answers_of_keras(tmp_path, name):
    sample, expected = keras_models.export(getattr(keras_models, name), tmp_path / "export")
    succeed("run", tmp_path / "export", "freeze", "simplify", "-o", tmp_path / "model.pb")
    result = as_def((tmp_path / "model.pb").read_bytes())
    [key] = json.loads(succeed("info", "--json", tmp_path / "export"))["signatures"][
        "serving_default"
    ]["inputs"]
    assert no_variables(result) and apply(result, "simplify") == result
    for mode in MODES:
        np.testing.assert_allclose(
            value(result, "output_0:0", {f"{key}:0": sample}, mode), expected, atol=1e-5
        )
    if name in ("cnn", "mobilenet"):
        network = pytest.importorskip("cv2").dnn.readNetFromTensorflow(str(tmp_path / "model.pb"))
        network.setInput(sample.transpose(0, 3, 1, 2))
        np.testing.assert_allclose(network.forward(), expected, atol=1e-5)
        assert len(result.node) <= 270 and not {"Mul", "Rsqrt", "NoOp"} & set(ops(result))


def saved(folder, build, *, v1_flow=False, feeds=None, **saver_options):
    """A .meta file beside its checkpoint, and what the tensor `y` gives."""
    with building(v1_flow=v1_flow), v1.Session(config=config("raw")) as session:
        tf.identity(build(), name="y")
        session.run(
            [
                v1.global_variables_initializer(),
                v1.local_variables_initializer(),
                v1.tables_initializer(),
            ]
        )
        v1.train.Saver(**saver_options).save(session, str(folder / "model"))
        return folder / "model.meta", session.run("y:0", feeds)


def frozen(meta, *options):
    result = as_def(succeed("freeze", meta, "--fetch=y", *options))
    assert no_variables(result) and cli("check", stdin=result.SerializeToString()).code == 0
    return result


def variable(name, initial, resource=True, **options):
    return v1.get_variable(name, initializer=initial, use_resource=resource, **options)


@pytest.mark.parametrize("resource", [True, False], ids=["resource", "ref"])
@pytest.mark.parametrize("v1_flow", [True, False], ids=["v1", "v2"])
def test_variables_inside_calls_branches_and_loops(tmp_path, resource, v1_flow):
    if not resource and not v1_flow:
        v1_flow = True  # Functions cannot take references.

    def build():
        x, scale = placeholder("x"), variable("scale", 1.5, resource)
        table = variable("table", [[1.0, 2.0], [3.0, 4.0]], resource)
        scaled = tf.function(lambda t: t * scale) if not v1_flow else lambda t: t * scale

        def body(i, total):
            row = tf.gather(table, i % 2)[0] + tf.gather_nd(table, [1, 1])
            return i + 1, tf.cond(i > 0, lambda: scaled(total) + row, lambda: total + scale)

        return tf.switch_case(
            tf.cast(x, tf.int32),
            [lambda: x, lambda: tf.while_loop(lambda i, _: i < 3, body, [0, x])[1]],
        )

    meta, expected = saved(tmp_path, build, v1_flow=v1_flow, feeds={"x:0": 1})
    result = frozen(meta)
    for mode in MODES:
        assert value(result, "y:0", {"x:0": 1}, mode) == expected
        assert value(apply(result, "simplify"), "y:0", {"x:0": 1}, mode) == expected


@pytest.mark.parametrize(
    "initial",
    [
        lambda: tf.constant([[b"", b"a\0b"], [b"x" * 300, "é".encode()]]),
        lambda: tf.constant(b"one"),
        lambda: tf.constant([1.5, -2], tf.half),
        lambda: tf.constant([1.5, -2], tf.bfloat16),
        lambda: tf.constant(3.25, tf.bfloat16),
        lambda: tf.constant(1 + 2j),
        lambda: tf.constant([True, False]),
        lambda: tf.constant(-(2**40), tf.int64),
        lambda: tf.zeros([0, 3]),
        lambda: tf.range(5000.0),
    ],
)
def test_types(tmp_path, initial):
    meta, expected = saved(tmp_path, lambda: variable("v", initial()))
    assert_equal([[expected]], run(frozen(meta), [(["y:0"], {})]))


@pytest.mark.parametrize("axis", [0, 1])
def test_partitioned_variables_in_sharded_files(tmp_path, axis):
    def build(parts=3):
        partitioner = v1.fixed_size_partitioner(parts, axis)
        whole = v1.get_variable("p", [200, 7], partitioner=partitioner, use_resource=False)
        with tf.device("/cpu:1"):
            return whole + variable("other", 1.0)

    meta, expected = saved(tmp_path, build, sharded=True)
    assert len(list(tmp_path.glob("*.data-*"))) == 2
    assert_equal([[expected]], run(frozen(meta), [(["y:0"], {})]))
    (tmp_path / "again").mkdir()
    differently, _ = saved(tmp_path / "again", lambda: build(2))
    assert_equal([[expected]], run(frozen(differently, "--checkpoint", tmp_path), [(["y:0"], {})]))


def test_keys_follow_the_restore_op_or_else_the_names(tmp_path):
    with building() as graph, v1.Session() as session:
        a, b = variable("a", 1.0), variable("b", 5.0)
        tf.subtract(a, b, name="y")
        plain = graph.as_graph_def()
        session.run(v1.global_variables_initializer())
        v1.train.Saver({"b": a, "a": b}).save(session, str(tmp_path / "model"))
    assert value(frozen(tmp_path / "model.meta"), "y:0") == -4
    assert (
        value(apply(plain, "freeze", "--fetch=y", "--checkpoint", tmp_path / "model.index"), "y:0")
        == 4
    )
    with graph.as_default():
        v1.train.Saver()
    assert "disagree on its key" in refusal(graph, "freeze", "--fetch=y", "--checkpoint", tmp_path)
    steps = "prune", "rename", "--set=a=c", "freeze", "--fetch=y"
    assert value(succeed("run", tmp_path / "model.meta", *steps), "y:0") == -4


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda index, data: index.unlink(), "there is no checkpoint index"),
        (lambda index, data: data.unlink(), "cannot read it"),
        (lambda index, data: data.write_bytes(b"\1" + data.read_bytes()[1:]), "checksum"),
        (lambda index, data: data.write_bytes(b"\0"), "cut short"),
        (lambda index, data: index.write_bytes(b"\1" + index.read_bytes()[1:]), "checksum"),
        (lambda index, data: index.write_bytes(b"text"), "damaged"),
    ],
)
def test_a_damaged_checkpoint_names_the_variable(tmp_path, harm, message):
    meta, _ = saved(tmp_path, lambda: variable("v", [1.0, 2.0]))
    harm(tmp_path / "model.index", next(tmp_path.glob("*.data-*")))
    error = fail("freeze", meta, "--fetch=y")
    assert 'cannot freeze "v"' in error and message in error


@pytest.mark.parametrize(
    ("name", "initial", "message"),
    [
        ("w", [1.0], 'no key named "v"'),
        ("v", [1.0, 2.0], "holds float32[2]"),
        ("v", [1], "holds int32[1]"),
    ],
)
def test_a_mismatched_checkpoint(tmp_path, name, initial, message):
    (tmp_path / "other").mkdir()
    saved(tmp_path / "other", lambda: variable(name, initial))
    meta, _ = saved(tmp_path, lambda: variable("v", [1.0]))
    error = fail("freeze", meta, "--fetch=y", "--checkpoint", tmp_path / "other")
    assert 'cannot freeze "v"' in error and message in error


@pytest.mark.parametrize(("resource", "v1_flow"), [(True, False), (True, True), (False, True)])
def test_a_written_variable_is_refused_until_its_flag_is_bound(tmp_path, resource, v1_flow):
    def build():
        mean, flag = (
            variable("mean", 2.0, resource),
            v1.placeholder_with_default(False, (), "is_training"),
        )
        return tf.cond(flag, lambda: v1.assign_add(mean, 1.0, name="update") + 0, lambda: mean * 3)

    meta, _ = saved(tmp_path, build, v1_flow=v1_flow)
    error = fail("freeze", meta, "--fetch=y")
    assert '"mean"' in error and "(AssignAdd" in error and "bind --set" in error
    for steps in (["freeze"], ["simplify", "freeze"]):
        result = as_def(
            succeed("run", meta, "--fetch=y", "bind", "--set=is_training=false", *steps)
        )
        assert no_variables(result) and value(result, "y:0") == 6


def test_a_local_variable_is_refused(tmp_path):
    local = {"collections": [v1.GraphKeys.LOCAL_VARIABLES], "trainable": False}
    meta, _ = saved(tmp_path, lambda: variable("v", 1.0) + variable("count", 1.0, **local))
    assert 'cannot freeze "count"' in fail("freeze", meta, "--fetch=y")


@pytest.mark.parametrize("from_file", [False, True])
def test_a_lookup_table_keeps_its_initializer(tmp_path, from_file):
    (tmp_path / "words").write_text("a\nb\n")
    module = tf.Module()
    module.offset = tf.Variable(10, dtype=tf.int64)
    module.table = tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer(str(tmp_path / "words"), tf.string, -2, tf.int64, -1)
        if from_file
        else tf.lookup.KeyValueTensorInitializer(["a", "b"], tf.range(2, dtype=tf.int64)),
        -1,
    )
    serve = tf.function(lambda word: {"id": module.table[word] + module.offset}, autograph=False)
    tf.saved_model.save(
        module,
        tmp_path / "export",
        serve.get_concrete_function(tf.TensorSpec((), tf.string, "word")),
    )
    (tmp_path / "words").unlink()
    export, runs = tmp_path / "export", [(["init_all_tables"], {}), (["id:0"], {"word:0": "b"})]
    for steps in ("freeze simplify", "simplify freeze", "rename --set=NoOp=ready freeze"):
        result = cli("run", export, *steps.split())
        assert 'run "init_all_tables" once' in result.err
        assert ("asset file" in result.err) == from_file
        assert (
            run(result.out, runs)[1]
            == run(apply(result.out, "simplify", "--fetch=id"), runs)[1]
            == [11]
        )
    error = fail("run", export, "prune", "freeze")
    assert "nothing is left to fill" in error and "freeze first" in error
    assert "NoOp" in nodes(as_def(succeed("to-function", export, "--name=f")))


def test_a_variable_that_the_loader_changes_is_refused(tmp_path):
    with building(), v1.Session() as session:
        count = variable("v", 1.0)
        signature = v1.saved_model.predict_signature_def(
            {"x": (x := placeholder("x"))}, {"y": x * count}
        )
        session.run(count.initializer)
        builder = v1.saved_model.Builder(str(tmp_path / "m"))
        builder.add_meta_graph_and_variables(
            session, ["serve"], {"s": signature}, main_op=tf.group(count.assign_add(5.0))
        )
        builder.save()
    assert 'cannot freeze "v"' in fail("freeze", tmp_path / "m")


def test_names_are_the_signatures_keys(tmp_path):
    serve = tf.function(lambda x, z: {"x": -x, "a b": z, "twin": z}, autograph=False)
    specs = tf.TensorSpec((), name="x"), tf.TensorSpec((), name="z")
    tf.saved_model.save(tf.Module(), tmp_path, serve.get_concrete_function(*specs))
    shutil.rmtree(tmp_path / "variables")
    result = cli("run", tmp_path, "freeze", "simplify")
    assert 'output "x" is "x_0"' in result.err and 'output "a b" is "a_b"' in result.err
    assert run(result.out, [(["x_0:0", "a_b:0", "twin:0"], {"x:0": 1, "z:0": 2})]) == [[-1, 2, 2]]


@corpus.each("savedmodel", where=corpus.imports)
def test_corpus_saved_models_freeze_to_the_same_answers(row):
    path = corpus.FOLDER / row["path"]
    signatures = json.loads(succeed("info", "--json", path))["signatures"]
    for key, (runs, expected) in models.served(row["path"]).items():
        inputs, outputs = signatures[key]["inputs"], signatures[key]["outputs"]
        feeds = {f"{name}:0": runs[-1][1][f"{tensor['name']}:0"] for name, tensor in inputs.items()}
        fetches = [f"{name}_0:0" if name in inputs else f"{name}:0" for name in outputs]
        for steps in (["freeze"], ["freeze", "simplify"]):
            result = as_def(succeed("run", path, "--format=pb", f"--signature={key}", *steps))
            setup = [(["init_all_tables"], {})] * ("init_all_tables" in nodes(result))
            assert no_variables(result)
            assert_equal([expected], run(result, [*setup, (fetches, feeds)])[-1:], tolerance=1e-6)


@corpus.each(
    "metagraph", where=lambda row: "ssd" not in row["path"] and "metrics" not in row["path"]
)
def test_corpus_checkpoints_freeze_to_the_same_answers(row):
    path = corpus.FOLDER / row["path"]
    fetch = {"fsrcnn_ckpt": "NCHW_output", "model": "pred", "export": "Add"}[path.stem]
    result = cli(
        "freeze", path, "--fetch", fetch, *["--feed=IteratorGetNext"] * ("fsr" in path.stem)
    )
    if not path.with_suffix(".index").exists():
        assert result.code == 1 and "there is no checkpoint index" in result.err
        return
    inputs = [
        op.outputs[0] for op in imported(result.out).get_operations() if op.type == "Placeholder"
    ]
    feeds = {tensor.name: models.sample(tensor, 4, [1]) for tensor in inputs}
    with tf.Graph().as_default(), v1.Session(config=config("raw")) as session:
        v1.train.import_meta_graph(str(path)).restore(session, str(path.with_suffix("")))
        assert_equal(
            [[session.run(f"{fetch}:0", feeds)]], run(result.out, [([f"{fetch}:0"], feeds)])
        )


@corpus.each("savedmodel", where=lambda row: "estimator" in row["path"])
def test_an_estimator_with_vocabularies(row, tmp_path):
    """The corpus leaves its asset files out."""
    folder = shutil.copytree(
        (corpus.FOLDER / row["path"]).parent, tmp_path / "export", copy_function=shutil.copyfile
    )
    folder.chmod(0o755)
    (folder / "assets").mkdir()
    for suffix in ("", "_1"):
        name = f"vocab_compute_and_apply_vocabulary{suffix}_vocabulary"
        (folder / "assets" / name).write_text("Cash\nCard\n")
    examples = [tf.train.Example() for _ in range(2)]
    examples[0].features.feature["payment_type"].bytes_list.value.append(b"Card")
    examples = [example.SerializeToString() for example in examples]
    with v1.Session(graph=tf.Graph()) as session:
        signature = v1.saved_model.loader.load(session, ["serve"], str(folder)).signature_def[
            "serving_default"
        ]
        expected = session.run(
            signature.outputs["scores"].name, {signature.inputs["inputs"].name: examples}
        )
    result = succeed("run", folder, "freeze", "simplify")
    runs = (["init_all_tables"], {}), (["scores:0"], {"inputs:0": examples})
    assert_equal([[expected]], run(result, runs)[1:], tolerance=1e-5)
