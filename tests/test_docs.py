"""The docs are current, and their commands work. Blocks marked `sh` or `python` are run."""

import re
import runpy
import shutil
import sys

import pytest

from tests.support.cli import EXAMPLES, ROOT, shell, succeed

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def test_generated_pages_are_current():
    for name, make in runpy.run_path(str(ROOT / "docs" / "generate.py"))["PAGES"].items():
        assert (ROOT / "docs" / name).read_text() == make(), "run: make docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The files that the recipes speak of."""
    from tests.support import keras_models
    from tests.support.judge import building, placeholder, tf, v1

    folder = tmp_path_factory.mktemp("models")
    shutil.copytree(EXAMPLES, folder / "examples", ignore=shutil.ignore_patterns("build"))
    keras_models.export(keras_models.cnn, folder / "export")
    with building(v1_flow=True), v1.Session() as session:
        images, is_training = (
            placeholder("images", shape=[None, 2]),
            placeholder("is_training", tf.bool),
        )
        hidden = tf.matmul(images, v1.get_variable("w", [2, 2]), name="hidden")
        tf.identity(
            tf.cond(is_training, lambda: tf.nn.dropout(hidden, 0.5), lambda: hidden), name="logits"
        )
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(folder / "train" / "model"))
    return folder


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_commands_work_when_pasted(page, models, tmp_path):
    shutil.copytree(models, tmp_path, dirs_exist_ok=True)
    shell("git init --quiet", tmp_path)
    for language, code in blocks(page):
        result = (
            shell(code, tmp_path)
            if language == "sh"
            else shell(sys.executable, tmp_path, stdin=code.encode())
        )
        assert result.code == 0, f"{code}\n{result.err}"


def test_the_example_makefile(tmp_path):
    from tests.support.judge import assert_same

    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("build"))
    assert shell("make -j2 && make --question", tmp_path).code == 0
    deployed = (tmp_path / "build" / "deployed.pb").read_bytes()
    assert succeed("convert", "--format=pb", tmp_path / "build" / "deployed.pbtxt") == deployed
    fetchable = (tmp_path / "build" / "fetchable.pb").read_bytes()
    assert_same(fetchable, deployed, (["scores:0"], {"features:0": [[1, 2]]}))
