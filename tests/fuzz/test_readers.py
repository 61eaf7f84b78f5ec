"""Damaged files give a result or a clean error, and nothing else."""

import os
import random
from contextlib import suppress

import pytest
from google.protobuf.message import DecodeError

import graphtool
from graphtool.io import table
from graphtool.io.checkpoint import Checkpoint
from graphtool.proto import schema
from graphtool.steps import transform_names
from tests.support import graphs
from tests.support.cli import ROOT, cli
from tests.support.judge import building, np, v1
from tests.test_every_transform import options

CASES = int(os.environ.get("FUZZ_CASES", "600"))
SEED = int(os.environ.get("FUZZ_SEED", "0"))
GOLDEN = sorted((ROOT / "tests" / "golden").glob("*.pbtxt"))


def mutated(data, choose, hot):
    """A few bytes changed, dropped, added or repeated, near one of the `hot` places."""
    data = bytearray(data)
    for _ in range(choose.randint(1, 3)):
        at = min(choose.choice(hot), len(data) - 1)
        new = bytes(
            [
                choose.choice(
                    [
                        0,
                        1,
                        0x7F,
                        0x80,
                        0xFF,
                        choose.randrange(256),
                        data[at] ^ 1 << choose.randrange(8),
                    ]
                )
            ]
        )
        data[at : at + 1] = choose.choice(
            [new, new, new, b"", new + data[at : at + 1], data[at : at + 9] * 2][
                : 6 if len(data) > 1 else 1
            ]
        )
    return bytes(data)


def test_the_wire_scanner_agrees_with_protobuf():
    weights = [
        graphs.const("w", f'tensor_content: "{"~" * 8400}"', [2100]),
        graphs.const("f", f"float_val: {[2] * 2100}", [2100]),
    ]
    body = graphs.function("g", weights[0], "w:output:0")
    valid = graphs.binary("".join(weights) + graphs.unary("n", "w", "^f") + graphs.library(body))
    hot = [
        at
        for at in range(len(valid))
        if valid[at] not in b"~\0@" or valid[at - 4 : at] != valid[at : at + 4]
    ]
    choose, accepted = random.Random(SEED), 0
    for _ in range(CASES * 5):
        data = mutated(valid, choose, hot)
        try:
            reference = schema.GraphDef.FromString(data).SerializeToString()
        except DecodeError:
            with pytest.raises(graphtool.GraphError):
                graphtool.load(data)
            continue
        ours, theirs = (cli("convert", stdin=source) for source in (data, reference))
        assert ours[:2] == theirs[:2], data
        accepted += ours.code == 0
    assert accepted > CASES / 10


@pytest.mark.parametrize("shard", range(2))
def test_broken_references_and_attrs_crash_no_command(shard):
    choose = random.Random(SEED * 2 + shard)
    sources = [graphs.binary(path.read_text()) for path in GOLDEN]
    odd = [
        "",
        "^",
        ":",
        "^^a",
        "x:",
        "x:9",
        "x:-1",
        "x:0:0",
        "^x:1",
        "x:a:b:c",
        "x:" + "9" * 30,
        "loop:1",
        "é",
    ]
    for _ in range(CASES * 2):
        graph = schema.GraphDef.FromString(choose.choice(sources))
        bodies = [graph.node, *(function.node_def for function in graph.library.function)]
        every = [node for body in bodies for node in body]
        for node in choose.sample(every, choose.randint(1, 2)):
            damage(
                node, choose.choice(every), choose.choice([*odd, *(n.name for n in every)]), choose
            )
        data = graph.SerializeToString()
        name = choose.choice([*transform_names(), "info", "check", "draw", "nodes", "convert"])
        with suppress(graphtool.GraphError):
            arguments = (
                ["--long", "--match=*"] if name == "nodes" else options(name, graphtool.load(data))
            )
            result = cli(name, *arguments, stdin=data)  # A crash raises.
            assert result.code == 0 or "error: " in result.err


def damage(node, other, reference, choose):
    key = choose.choice(sorted(node.attr) or ["T"])
    match choose.randrange(7):
        case 0 if node.input:
            node.input[choose.randrange(len(node.input))] = reference
        case 1:
            node.input.append(choose.choice([reference, f"^{reference}"]))
        case 2:
            del node.input[-1:]
        case 3:
            node.op = choose.choice(
                [other.op, "Merge", "Switch", "Enter", "Exit", "Const", "_Retval", "Identity"]
            )
        case 4:
            node.name = reference
        case 5 if node.attr:
            del node.attr[key]
        case 6 if other.attr:
            node.attr[key].CopyFrom(other.attr[choose.choice(sorted(other.attr))])


@pytest.mark.parametrize("trusting", [False, True], ids=["checksums", "past the checksums"])
def test_damaged_checkpoints(tmp_path, monkeypatch, trusting):
    with building(), v1.Session() as session:
        v1.get_variable("p", [6, 2], partitioner=v1.fixed_size_partitioner(2))
        v1.get_variable("s", initializer=["a", "bc"]), v1.get_variable("f", initializer=[1.0])
        session.run(v1.global_variables_initializer())
        prefix = v1.train.Saver().save(session, str(tmp_path / "m"), write_meta_graph=False)
    keys = [(b"p", b"6 2 1,4:-"), (b"s",), (b"f",)]
    expected = [Checkpoint(prefix).read(*key)[0].copy() for key in keys]
    if trusting:
        anything = type("Anything", (), {"__ne__": lambda *_: False})()
        for module in (table, graphtool.io.checkpoint):
            monkeypatch.setattr(module, "checksum", lambda _: anything)
    choose, refused = random.Random(SEED), 0
    files = {path: path.read_bytes() for path in sorted(tmp_path.glob("m.*"))}
    for _ in range(CASES * 3):
        path = choose.choice(list(files))
        path.write_bytes(mutated(files[path], choose, range(len(files[path]))))
        try:
            values = [Checkpoint(prefix).read(*key)[0] for key in keys]
            assert trusting or all(map(np.array_equal, values, expected))
        except graphtool.GraphError:
            refused += 1
        path.write_bytes(files[path])
    assert refused > CASES
