"""Help, completion and progress."""

import os
import pty
import select
import shutil
import subprocess

import pytest

from graphtool.cli.app import command_names
from tests.support.cli import EXAMPLES, SHELL_ENV, cli, shell, succeed


def test_help_groups_the_commands():
    text = succeed("--help").decode()
    titles = [line for line in text.splitlines() if line.endswith(":") and line[0] != " "]
    assert titles[-7:] == [
        "Look:",
        "Core:",
        "Functions:",
        "Control edges and placement:",
        "Deploy:",
        "Edit:",
        "Shell:",
    ]
    assert all(f"\n  {name} " in text for name in command_names())


@pytest.mark.parametrize("name", command_names())
def test_each_command_has_an_example(name):
    example = succeed(name, "--help").decode().split("Example:")[1].split("\n")[1]
    assert "graphtool " in example and f" {name} " in example


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("str", "strip strip-retvals"),
        ("prune --keep", "--keep-op --keep-order"),
        ("prune -o x classifier.pbtxt --fetch head/", "head/Softmax head/logits head/weights"),
        ("prune classifier.pbtxt --feed=labels,fe", "--feed=labels,features"),
        ("prune classifier.pbtxt --feed = fe", "features"),
        ("run classifier.pbtxt prune fold-", "fold-batch-norms fold-constants"),
        ("run classifier.pbtxt prune encapsulate --by", "--by-attr"),
        ("convert --format pbt", "pbtxt"),
        ("prune cla", ""),
        ("prune Makefile --fetch x", ""),
    ],
)
def test_candidates(monkeypatch, words, expected):
    monkeypatch.chdir(EXAMPLES)
    assert cli("__complete", *words.split()).text.split() == expected.split()


def typed_into(command, keys, awaited):
    """What a program on a terminal shows, up to the awaited text."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    env, shown = SHELL_ENV | {"TERM": "xterm"}, b""
    with subprocess.Popen(
        command, cwd=EXAMPLES, env=env, start_new_session=True, **streams
    ) as child:
        while awaited not in shown and select.select([ours], [], [], 30)[0]:
            shown += os.read(ours, 4096)
            if keys and b"ready>" in shown:
                keys = not os.write(ours, keys)
        child.kill()
    os.close(ours), os.close(theirs)
    return shown


@pytest.mark.parametrize("name", ["bash", "zsh"])
def test_completion_in_a_real_shell(name, tmp_path):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    setup = "autoload -U compinit; compinit -u -D; " * (name == "zsh")
    (tmp_path / ".zshrc").write_text(
        f"{setup}source <(graphtool completion {name}); PS1='ready> '\n"
    )
    command = {
        "bash": ["bash", "--rcfile", tmp_path / ".zshrc"],
        "zsh": ["env", f"ZDOTDIR={tmp_path}", "zsh", "-d"],
    }
    keys = b"graphtool ru\tclassi\tpru\t--fetch hidden/Re\t-v -o /dev/null\n"
    assert b"10 -> 4 nodes" in typed_into(command[name], keys, b" nodes")


@pytest.mark.skipif(not shutil.which("fish"), reason="fish is not installed")
def test_completion_in_fish():
    lines = "run classi", "run classifier.pbtxt pru", "prune classifier.pbtxt --fetch hidden/Re"
    script = "graphtool completion fish | source" + "".join(
        f"; complete -C 'graphtool {line}'" for line in lines
    )
    assert shell(f'fish --no-config -c "{script}"', EXAMPLES).text.split() == [
        "classifier.pbtxt",
        "prune",
        "hidden/Relu",
    ]


def test_long_work_shows_progress_on_a_terminal(tmp_path):
    os.mkfifo(tmp_path / "slow.pb")  # Reading it takes for ever.
    assert b"reading" in typed_into(["graphtool", "info", tmp_path / "slow.pb"], b"", b"reading")
