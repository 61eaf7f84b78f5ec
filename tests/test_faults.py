"""Whatever goes wrong, the old file survives whole. Past a limit comes a quick refusal."""

import os
import signal
import subprocess
import sys

import pytest

from graphtool.proto import schema, wire
from tests.support import graphs
from tests.support.cli import shell

CAPPED = "ulimit -v 3000000; ulimit -t 30; export OPENBLAS_NUM_THREADS=1; "


@pytest.fixture
def folder(tmp_path):
    """With 4 MiB of weights, which are mapped and not read, and an old output."""
    graph = schema.GraphDef.FromString(
        graphs.binary(graphs.const("w", "", [1 << 20]) + graphs.unary("y", "w"))
    )
    graph.node[0].attr["value"].tensor.tensor_content = os.urandom(1 << 22)
    (tmp_path / "m.pb").write_bytes(graph.SerializeToString())
    (tmp_path / "out.pb").write_bytes(b"old")
    return tmp_path


def assert_untouched(folder):
    assert (
        sorted(os.listdir(folder)) == ["m.pb", "out.pb"]
        and (folder / "out.pb").read_bytes() == b"old"
    )


def test_a_full_disk(folder):
    result = shell("ulimit -f 1000; graphtool convert m.pb -o out.pb", folder)
    assert result.code == 1 and "out.pb: cannot write it" in result.err
    assert_untouched(folder)
    result = shell("graphtool convert m.pb > /dev/full", folder)
    assert (result.code, result.err) == (
        1,
        "error: <stdout>: cannot write it: No space left on device\n",
    )


# Sends a signal to itself when half of the output is written.
INTERRUPTED = """
import os, sys, time
from graphtool.cli import app
from graphtool.io import save

def interrupted(*arguments, serialize=save.serialize):
    first, *rest = serialize(*arguments)
    yield first
    os.kill(os.getpid(), int(os.environ["SIGNAL"]))
    time.sleep(60)

save.serialize = interrupted
app.console()
"""


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_signal_in_mid_write(folder, name):
    number = getattr(signal, name)
    done = subprocess.run(
        [sys.executable, "-c", INTERRUPTED, "convert", "m.pb", "-o", "out.pb"],
        cwd=folder,
        env=os.environ | {"SIGNAL": str(int(number))},
        capture_output=True,
        preexec_fn=lambda: name == "SIGKILL" or signal.signal(number, signal.SIG_DFL),
    )
    assert (done.returncode, done.stderr) == (-number if name == "SIGKILL" else 128 + number, b"")
    if name == "SIGKILL":
        next(folder.glob(".graphtool-*.tmp")).unlink()
    assert_untouched(folder)


def test_a_read_only_folder(folder):
    folder.chmod(0o555)
    # Root may write anywhere, unless it gives up that capability.
    plain_user = "setpriv --bounding-set=-dac_override --inh-caps=-dac_override " * (
        os.geteuid() == 0
    )
    result = shell(f"{plain_user}graphtool convert m.pb -o out.pb", folder)
    folder.chmod(0o755)
    assert (result.code, result.err) == (1, "error: out.pb: cannot write it: Permission denied\n")
    assert_untouched(folder)


def test_a_closed_pipe_ends_quietly(folder):
    assert shell("graphtool convert m.pb | head -c 1", folder) == (141, b"\n", "")


def test_the_output_may_be_the_input(folder):
    expected = shell("graphtool prune m.pb --fetch w", folder).out
    assert shell("graphtool prune m.pb --fetch w -o ./m.pb", folder).code == 0
    assert (folder / "m.pb").read_bytes() == expected


def test_parallel_jobs_with_one_target(folder):
    (folder / "Makefile").write_text(
        "all: 1 2 3 4 5 6\n1 2 3 4 5 6:\n\tgraphtool rename m.pb --set y=y$@ -o out.pb\n"
    )
    assert shell("make -j6 && rm Makefile && graphtool check out.pb", folder).code == 0
    assert sorted(os.listdir(folder)) == ["m.pb", "out.pb"]


def capped(command, data):
    result = shell(CAPPED + command, stdin=data.encode() if isinstance(data, str) else data)
    assert "internal error" not in result.err and "out of memory" not in result.err
    return result


def test_a_result_over_2_gib(folder):
    graph = schema.GraphDef.FromString(graphs.binary(
        graphs.source("x") + "".join(graphs.call(f"c{k}", "f", "x") for k in range(600))
        + graphs.library(graphs.function("f", graphs.const("w"), "w:output:0"))
    ))  # fmt: skip
    graph.library.function[0].node_def[0].attr["value"].tensor.tensor_content = bytes(1 << 22)
    result = capped("graphtool inline", graph.SerializeToString())
    assert result.code == 1 and "2 GiB at most" in result.err


def test_an_input_over_2_gib(tmp_path):
    with open(tmp_path / "huge.pb", "wb") as file:
        size, head = 2**31 + 8, []
        for number, before in (
            (4, b""),
            (8, b""),
            (2, wire.delimited(1, b"value")),
            (5, b"\n\x01w\x12\x05Const"),
            (1, b""),
        ):
            head.insert(0, before + wire.header(number, size))
            size += len(head[0])
        file.write(b"".join(head))
        file.truncate(size)  # A hole, which takes no room on disk.
    result = capped(f"graphtool convert {tmp_path}/huge.pb -o {tmp_path}/out.pb", b"")
    assert result.code == 1 and "2 GiB at most" in result.err and '"w"' in result.err


@pytest.mark.parametrize("depth", [150, 100_000])
def test_deep_nesting(depth):
    text = (
        'node { name: "n" op: "NoOp" '
        + 'attr { key: "f" value { func { ' * depth
        + "} } } " * depth
        + "}"
    )
    value = b""
    for _ in range(min(depth, 3000)):
        value = wire.delimited(
            10, wire.delimited(2, wire.delimited(1, b"f") + wire.delimited(2, value))
        )
    binary = wire.delimited(
        1, b"\n\x01n\x12\x04NoOp" + wire.delimited(5, b"\n\x01f" + wire.delimited(2, value))
    )
    for data in (text, binary):
        result = capped("graphtool convert", data)
        assert result.code == 1 and ("nested too deeply" in result.err or "too deep" in result.err)


def test_growth_by_folding_stops():
    doubling = "".join(
        graphs.unary(f"n{k}", f"c{k}")
        + graphs.unary(f"c{k + 1}", f"c{k}", f"n{k}", "axis", op="ConcatV2", N="i: 2")
        for k in range(60)
    )
    graph = graphs.const("c0", shape=[1]) + graphs.const("axis", "", dtype="INT32") + doubling
    result = capped("graphtool simplify --format pb", graph)
    assert result.code == 0 and len(result.out) < 40 << 20


@pytest.mark.parametrize(
    "command", ["info", "nodes -l", "simplify", "diff - <(graphtool strip --devices $M)"]
)
def test_a_huge_shape_with_one_value_is_never_expanded(tmp_path, command):
    huge = [graphs.const(name, shape=[10**6, 10**6]) for name in "ab"]
    graph = (
        "".join(huge)
        + graphs.unary("m", "a", "b", op="MatMul")
        + graphs.unary("y", "m", "a", op="Mul")
    )
    (tmp_path / "m").write_text(graph.replace("float_val: 1", "float_val: [1, 1]"))
    result = capped(f"M={tmp_path}/m; graphtool {command}", graph)
    assert result.code == 0 and len(result.out) < 2000


def test_a_chain_of_100_000_nodes_needs_no_recursion():
    chain = graphs.source("n0") + "".join(
        graphs.unary(f"n{k + 1}", f"n{k}") for k in range(100_000)
    )
    assert (
        capped("graphtool run cluster encapsulate inline --format pb | graphtool check", chain).code
        == 0
    )
