import re

import pytest

import graphtool
from tests.support import corpus
from tests.support.cli import cli
from tests.support.graphs import FLOAT, call, const, function, library, node, source, unary

X = source("x")
NEG = unary("n", "x")
OVERLOOKED = "a fault that the importer overlooks: "
PYTHON_ONLY = "a limit of the Python importer alone: it cannot take arguments typed by an attr"
DISAGREEMENTS = {
    "multiple-use-next-iteration.pbtxt": OVERLOOKED + "a node has inputs from two frames",
    "function_functional_while.pbtxt": OVERLOOKED + "a While passes int32 for a float argument",
    "test25.pbtxt": OVERLOOKED + "a body names functions that the library lacks",
    "import_legacy_call_as_generic_func.pbtxt": PYTHON_ONLY,
    "legacy_call.pbtxt": PYTHON_ONLY,
}


@corpus.each(*corpus.GRAPH_DEFS, *corpus.CONTAINERS)
def test_corpus_verdicts_are_those_of_tensorflow(row):
    passes = cli("check", stdin=corpus.content(row)).code == 0
    is_exception = row["path"].split("/")[-1] in DISAGREEMENTS
    assert (passes == (row["tf_imports"] == "yes")) != is_exception


def calling(*functions):
    return X + call("c", "f", "x") + library(*functions)


def enter(name, frame):
    return unary(name, "x", op="Enter", frame_name=f's: "{frame}"')


FAULTS = {
    'node "x": is one of 2 nodes of that name': X + X,
    'node "_y": has an illegal name': X + unary("_y", "x"),
    'node "n": reads the missing node "x"': NEG,
    'node "n": waits for the missing node "c"': X + unary("n", "x", "^c"),
    'is colocated with the missing node "c"': X + unary("n", "x", _class='list { s: "loc:@c" }'),
    'reads "x:1", which is not among that node\'s 1 output': X + unary("n", "x:1"),
    "has 2 inputs, and Neg takes 1": X + unary("n", "x", "x"),
    'needs float32 as input 0, and "x" is int32': source("x", "INT32") + NEG,
    'needs float32_ref as input 0, and "x" is float32': X + unary("n", "x", "x", op="Assign"),
    'lacks the attr "T"': X + node("n", "Neg", "x"),
    'has an attr "T" that is no type': X + node("n", "Neg", "x", T="i: 1"),
    '"T" that may not be string': source("x", "STRING") + node("n", "Neg", "x", T="type: DT_STRING"),
    'has an attr "N" less than 1': unary("n", op="AddN", N="i: 0"),
    "has a data input after a control input": X + const("c") + unary("n", "^c", "x"),
    "is on a cycle: a -> b -> a": unary("a", "b") + unary("b", "a"),
    "has inputs from different frames": X + enter("e", "w") + unary("n", "x", "e", op="Add"),
    "has no frame_name": X + enter("e", ""),
    "has index 1, where the next _Arg should have 0": unary("a", op="_Arg", index="i: 1"),
    "the next _Retval should have 1": X + "".join(unary(n, "x", op="_Retval", index="i: 0") for n in "ab"),
    'has the malformed device "gpu"': source("x", device="gpu"),
    "has fewer _output_shapes than outputs": source("x", _output_shapes="list {}"),
    "which graph version 14 removed": X + unary("n", "x", op="BatchMatrixDiag") + "versions { producer: 27 }",
    'names the missing function "f"': calling(),
    'function "f": has no ret for the output "y"': calling(function("f", NEG, "")),
    'function "f", node "y": reads "n:z:0"': calling(function("f", NEG, "n:z:0")),
    'has a control_ret for the missing node "m"': calling(
        function("f", "", "x", 'control_ret { key: "k" value: "m" }', 'control_output: "k"')
    ),
    'has no control_ret for the control output "k"': calling(function("f", "", "x", "", 'control_output: "k"')),
    'passes (float32) to "f", not (float32, float32)': calling(
        function("f", "", "x", "", f'input_arg {{ name: "more" {FLOAT} }}')
    ),
    'function "Relu": is named like an op': X + library(function("Relu", "", "x")),
    'has the unknown op "Custom"': node("u", "Custom"),
}  # fmt: skip


@pytest.mark.parametrize("message", FAULTS)
def test_each_fault_is_reported_alone(message):
    result = cli("check", stdin=FAULTS[message])
    assert result.code == 1 and "1 fault" in result.err
    assert message in result.text


def test_every_fault_is_listed():
    graph = NEG + unary("a", "a") + unary("b", "b") + node("u", "Custom")
    assert re.findall('^node "(.)"', cli("check", stdin=graph).text, re.MULTILINE) == list("nuab")


def test_unknown_ops_can_be_declared_or_allowed(tmp_path):
    graph = node("u", "Custom") + unary("n", "u")
    assert cli("check", "--allow-unknown-ops", stdin=graph) == (0, b"", "")
    (tmp_path / "ops").write_text('op { name: "Custom" output_arg { name: "o" type: DT_INT32 } }')
    [fault] = graphtool.check(graphtool.load(graph.encode(), op_defs=[tmp_path / "ops"]))
    assert fault == (None, "n", 'needs float32 as input 0, and "u" is int32')
