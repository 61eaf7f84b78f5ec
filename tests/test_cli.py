"""The frame that every command shares: streams, files, exit codes and bad input."""

import codecs
import gzip
import os
import pty
import stat
import subprocess
import sys
from importlib.metadata import version

import pytest

import graphtool
from graphtool.steps import transform_names
from tests.support.cli import EXAMPLES, SHELL_ENV, cli, fail, shell, succeed
from tests.support.graphs import binary, const, source, unary

TEXT = (EXAMPLES / "classifier.pbtxt").read_text()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.pbtxt").write_text(TEXT)
    (tmp_path / "m.pb").write_bytes(binary(TEXT))
    return tmp_path


def on_terminal(*arguments, streams=("stdin", "stdout", "stderr"), env=None):
    ours, theirs = pty.openpty()
    child = subprocess.Popen(
        ["graphtool", *arguments], env=SHELL_ENV | (env or {}), **dict.fromkeys(streams, theirs)
    )
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal:
        try:
            while chunk := terminal.read(4096):
                shown += chunk
        except OSError:
            pass
    return child.wait(), shown.decode()


@pytest.mark.parametrize(
    ("name", "is_text"),
    [("a.pbtxt", True), ("a.TXT", True), ("a.txtpb", True), ("a.textproto", True), ("a", False)],
)
def test_the_extension_chooses_the_output_format(folder, name, is_text):
    assert cli("convert", "m.pb", "-o", name) == (0, b"", "")
    assert (folder / name).read_bytes().startswith(b"node {") == is_text


def test_stdout_and_in_place_keep_the_inputs_encoding(folder):
    assert succeed("convert", "m.pb") == binary(TEXT)
    assert succeed("convert", "m.pbtxt", "--format", "pb") == binary(TEXT)
    (folder / "text.pb").write_text(TEXT)
    succeed("convert", "-i", "text.pb")
    assert (folder / "text.pb").read_bytes() == succeed("convert", "m.pbtxt")


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode(),
        f"\n\n# é\n{TEXT}# no final newline".encode(),
        TEXT.replace("  ", "\t").encode(),
    ],
    ids=["bom", "crlf", "comments", "tabs"],
)
def test_text_as_people_save_it(saved):
    assert succeed("convert", "--format=pb", stdin=saved) == binary(TEXT)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the input is empty"),
        (b"# nothing\n", "the input is empty"),
        (b'node {\n  name: "a"\n  opp: "b" }', "line 3, column"),
        (TEXT.encode()[:-200], "line 3"),
        (binary(TEXT)[:-30], "truncated"),
        (bytes(range(256)), "not a valid TensorFlow graph"),
        (gzip.compress(TEXT.encode()), "gzip"),
        (TEXT.encode("utf-16"), "UTF-16"),
        (b"item { id: 1 }", "label map"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named_and_changes_nothing(folder, content, message):
    (folder / "bad.pb").write_bytes(content)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for target in (["-o", "m.pb"], ["-o", "new.pb"], ["-i"]):
        error = fail("strip-retvals", "bad.pb", *target)
        assert error.startswith("error: bad.pb: ") and message in error
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_errors_name_the_file_the_step_and_near_matches():
    assert fail("prune", "m.pb", "--fetch", "head/logit").startswith(
        'error: m.pb: prune: no node named "head/logit"\nhint: did you mean "head/logits"'
    )
    assert "missing.pb: cannot read it" in fail("convert", "missing.pb")
    assert "no/such.pb: cannot write it" in fail("convert", "m.pb", "-o", "no/such.pb")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("prun m.pb", 'did you mean "prune"'),
        ("prune m.pb --fech y", "--fetch"),
        ("prune m.pb -i -o x", "only one of -i and -o"),
        ("prune -i", "-i needs an input file"),
        ("convert m.pb --format json", "json"),
        ("run missing.pb prune encapsulat", 'did you mean "encapsulate"'),
        ("run missing.pb prune encapsulate --match x", "--match and --name go together"),
        ("run m.pb", "no steps to run"),
    ],
)
def test_bad_usage_comes_before_any_reading(arguments, message):
    assert message in fail(*arguments.split(), code=2)


def test_convert_check():
    assert cli("convert", "--check", "m.pb") == (0, b"", "")
    assert "not in canonical form" in fail("convert", "--check", "m.pbtxt")


def test_run_gives_the_bytes_of_a_pipe():
    piped = shell(
        "graphtool strip-retvals m.pb --fetch scores | graphtool prune --fetch scores"
        " | python -m graphtool encapsulate --scope head --fetch scores"
    )
    steps = "strip-retvals prune encapsulate --scope head --fetch scores"
    assert piped == (0, succeed("run", "m.pb", *steps.split()), "")


def test_a_failed_stage_fails_the_pipeline(folder):
    result = shell("set +o pipefail; graphtool prune m.pb --fetch no | graphtool convert -o out.pb")
    assert result.code == 1 and not (folder / "out.pb").exists()


def test_output_keeps_the_mode_and_follows_a_link(folder):
    (folder / "real.pb").touch(0o640)
    (folder / "link.pb").symlink_to("real.pb")
    succeed("convert", "m.pb", "-o", "link.pb")
    assert (folder / "link.pb").is_symlink() and (folder / "real.pb").read_bytes() == binary(TEXT)
    assert stat.S_IMODE((folder / "real.pb").stat().st_mode) == 0o640


def test_output_to_a_device_or_a_fifo():
    script = """
        graphtool convert m.pb -o /dev/null; test -c /dev/null
        mkfifo pipe; graphtool convert m.pb -o pipe & cat pipe; wait $!"""
    assert shell(script) == (0, binary(TEXT), "")


def test_a_terminal_gets_a_preview_that_cannot_parse(folder):
    weights = const("w", " ".join(["float_val: 2"] * 999), [999])
    (folder / "big.pb").write_bytes(binary(weights))
    code, shown = on_terminal("strip-retvals", "big.pb")
    assert code == 0 and "elided>" in shown and "add -o FILE" in shown
    assert "strip-retvals: 1 -> 1 nodes" in shown
    assert "line " in fail("convert", stdin=shown[shown.index("node {") : shown.index("hint")])


def test_a_terminal_is_not_waited_for():
    code, shown = on_terminal("prune")
    assert code == 2 and "no input" in shown and "\x1b[" in shown
    assert "\x1b[" not in on_terminal("prune", env={"NO_COLOR": "1"})[1]


def test_verbose_and_quiet():
    assert cli("prune", "m.pb", "-v").err == "prune: 10 -> 8 nodes\n"
    assert on_terminal("prune", "m.pb", "-q", "-o", "x.pb") == (0, "")


def test_version():
    assert succeed("--version") == f"graphtool {graphtool.__version__}\n".encode()


def test_a_plain_transform_imports_little():
    report = subprocess.run(
        [sys.executable, "-v", "-m", "graphtool", "prune", "m.pb", "-o", "x.pb"],
        capture_output=True, text=True, check=True,
    ).stderr  # fmt: skip
    loaded = {line.split("'")[1] for line in report.splitlines() if line.startswith("import '")}
    assert {name for name in loaded if ".transforms." in name} == {"graphtool.transforms.prune"}
    assert not loaded & {"rich", "numpy", "tensorflow"}
    assert "pydantic" not in loaded or not version("typer").startswith("0.28.")


def test_the_api_offers_every_transform_with_its_type():
    typed = (EXAMPLES.parent / "graphtool" / "__init__.py").read_text()
    for name in graphtool.__all__:
        assert f" {name} as {name}" in typed and getattr(graphtool, name)
    assert {name.replace("-", "_") for name in transform_names()} <= set(graphtool.__all__)


def test_the_api_gives_the_bytes_of_the_command(folder):
    graph = graphtool.load(folder / "m.pbtxt", fetches=["head/logits"])
    graphtool.prune(graph)
    graphtool.save(graph, folder / "api.pb")
    assert (folder / "api.pb").read_bytes() == succeed("prune", "m.pb", "--fetch=head/logits")
    with pytest.raises(graphtool.GraphError, match="nothing says what to keep"):
        graphtool.prune(graphtool.load((source("x") + unary("y", "x")).encode()))
