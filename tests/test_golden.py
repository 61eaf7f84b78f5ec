"""Each file in `golden/` is a graph with its own `# RUN:` lines. BLESS=1 rewrites the `.out` files.

In a RUN line, `%s` is the file, and `show` lists a graph with its functions.
"""

import os
import shlex
from pathlib import Path

import pytest

from graphtool.steps import transform_names
from tests.support.cli import cli
from tests.support.digest import digest

CASES = sorted(Path(__file__).with_name("golden").glob("*.pbtxt"))
PINNED = ("control_to_data", "deploy", "functions", "placement", "strip_retvals")


def commands(case):
    lines = case.read_text().splitlines()
    return [line.removeprefix("# RUN: ") for line in lines if line.startswith("# RUN: ")]


def transcript(command, name):
    text, data = f"$ {command}\n", b""
    for stage in command.split(" | "):
        words = shlex.split(stage.replace("%s", name))
        code, data, errors = cli(
            *(["nodes", "-l", "--match=*"] if stage == "show" else words[1:]), stdin=data
        )
        text += errors
        if code:
            return f"{text}{data.decode()}[exit {code}]\n"
    return text + data.decode()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_golden(case, monkeypatch):
    monkeypatch.chdir(case.parent)
    actual = "\n".join(transcript(command, case.name) for command in commands(case))
    if os.environ.get("BLESS"):
        case.with_suffix(".out").write_text(actual)
    assert actual and actual == case.with_suffix(".out").read_text()


@pytest.mark.parametrize("name", transform_names())
def test_every_transform_has_a_golden_case(name):
    assert any(f"graphtool {name} " in f"{line} " for case in CASES for line in commands(case))


def test_the_canonical_bytes_stay():
    """A change here breaks users' caches and diffs."""
    sources = [case.read_bytes() for case in CASES if case.stem in PINNED]
    assert (
        digest(sources, "convert --format pb", "convert --format pbtxt")[:16] == "80f1ccd51d1b70f9"
    )
