"""Everything that would stop TensorFlow from importing or running a graph."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from graphtool.analysis.attr_faults import attr_faults
from graphtool.analysis.frames import Frames
from graphtool.analysis.interface import index_faults
from graphtool.analysis.order import find_cycles, path_text
from graphtool.analysis.shapes import OUTPUT_SHAPES
from graphtool.errors import counted, quoted
from graphtool.ir.attrs import Attrs
from graphtool.ir.devices import parse_device
from graphtool.ir.dtypes import UNKNOWN, dtype_name, value_type
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.library import Library
from graphtool.ir.names import is_legal
from graphtool.ir.node import MissingNode, Node, Port
from graphtool.ir.ops import CASES, IFS, PARTITIONED_CALLS, WHILES, Types, builtin_ops
from graphtool.ir.order import by_name
from graphtool.ir.references import unresolved_spelling
from graphtool.memory import Memo, collector_paused


class Fault(NamedTuple):
    function: str | None  # None in the main graph.
    node: str | None  # None if the fault is the function's own.
    problem: str

    def __str__(self) -> str:
        places = (("function", self.function), ("node", self.node))
        where = ", ".join(f"{kind} {quoted(name)}" for kind, name in places if name is not None)
        return f"{where}: {self.problem}"


def check(graph: Graph, *, allow_unknown_ops: bool = False) -> list[Fault]:
    """The faults of a graph and its functions. Shapes are not inferred, and so not checked."""
    with collector_paused():
        checker = _Checker(graph, allow_unknown_ops)
        faults = [Fault(None, node.name, problem) for node, problem in checker.body_faults(graph)]
        for function in sorted(graph.library.functions, key=by_name):
            faults += (Fault(function.name, None, text) for text in _function_faults(function))
            found = checker.body_faults(function)
            faults += (Fault(function.name, node.name, problem) for node, problem in found)
        faults += _library_faults(graph.library)
    return list(dict.fromkeys(faults))


class _Checker:
    def __init__(self, graph: Graph, allow_unknown_ops: bool) -> None:
        self._library, self._producer = graph.library, graph.header.versions.producer
        self._allow_unknown_ops = allow_unknown_ops
        self._kinds: Memo[tuple[str, Attrs, str], list[str]] = Memo(
            lambda kind: list(self._kind_faults(*kind))
        )

    def body_faults(self, body: Graph) -> Iterator[tuple[Node, str]]:
        order = body.ordered()
        function = body if isinstance(body, Function) else None
        args, results = (set(function.args), set(function.results)) if function else (set(), set())
        names = Counter(node.name for node in order if node not in results)
        for node in order:
            if node not in results and names[node.name] > 1:
                yield node, f"is one of {names[node.name]} nodes of that name"
            if node not in args and node not in results:
                if not is_legal(node.name, in_function=function is not None):
                    yield node, "has an illegal name"
                for problem in self._kinds[node.op, node.attrs, node.device]:
                    yield node, problem
            if node.inputs or node not in results:
                for problem in self._edge_faults(node, bool(function and function.is_template)):
                    yield node, problem
            for target in () if function else node.colocated_with:  # A body tolerates these.
                if isinstance(target, MissingNode):
                    yield node, f"is colocated with the missing node {quoted(target)}"
        yield from ((node, "has a data input after a control input") for node in body.misordered)
        for cycle in find_cycles(order):
            yield cycle[0], f"is on a cycle: {path_text(cycle)}"
        yield from Frames(order).faults
        if not function:
            yield from index_faults(body)

    def _kind_faults(self, op: str, attrs: Attrs, device: str) -> Iterator[str]:
        """The faults that all nodes of one op, attrs and device share."""
        if parse_device(device) is None:
            yield f"has the malformed device {quoted(device)}"
        for named in attrs.functions():
            if named.name and self._library.signatures[named.name] is None:
                yield f"names the missing function {quoted(named.name)}"
        if (signature := self._library.signatures[op]) is None:
            if not self._allow_unknown_ops:
                yield f"has the unknown op {quoted(op)}"
            return
        definition = signature.definition
        if definition.HasField("deprecation") and self._producer >= definition.deprecation.version:
            yield f"has the op {op}, which graph version {definition.deprecation.version} removed"
        yield from attr_faults(signature, attrs)
        inputs, outputs = signature.input_types[attrs], signature.output_types[attrs]
        if inputs is not None and outputs is not None:
            yield from _call_faults(self._library, op, attrs, inputs, outputs)
            cached = attrs.get(OUTPUT_SHAPES)
            if cached and len(cached.value.list.shape) < len(outputs):
                yield f"has fewer {OUTPUT_SHAPES} than outputs"

    def _edge_faults(self, node: Node, is_template: bool) -> Iterator[str]:
        for control in node.controls:
            if isinstance(control, MissingNode):
                yield f"waits for the missing node {quoted(control)}"
        expected = None if is_template else self._library.input_types(node)
        if expected is not None and len(expected) != len(node.inputs):
            yield f"has {counted(len(node.inputs), 'input')}, and {node.op} takes {len(expected)}"
            expected = None
        for position, port in enumerate(node.inputs):
            if isinstance(port.node, MissingNode):
                yield f"reads the missing node {quoted(port.node)}"
            elif not is_template and (types := self._library.output_types(port.node)) is not None:
                if port.index >= len(types):
                    has = counted(len(types), "output")
                    yield f"reads {quoted(_spelled(port))}, which is not among that node's {has}"
                elif expected and not _fits(types[port.index], expected[position]):
                    given, wanted = dtype_name(types[port.index]), dtype_name(expected[position])
                    yield f"needs {wanted} as input {position}, and {quoted(port)} is {given}"


def _spelled(port: Port) -> str:
    spelling = unresolved_spelling(port)
    return port.node.name + (f":{port.index}" if spelling is None else spelling)


def _fits(given: int, wanted: int) -> bool:
    return UNKNOWN in (given, wanted) or wanted in (given, value_type(given))


def _call_faults(
    library: Library, op: str, attrs: Attrs, inputs: Types, outputs: Types
) -> Iterator[str]:
    """Whether the functions that a node runs take and give what it says."""
    if op not in PARTITIONED_CALLS and op not in IFS and op not in CASES and op not in WHILES:
        return
    passed = inputs[1:] if op in IFS or op in CASES else inputs
    for key, attr in sorted(attrs.items()):
        for named in () if key.startswith("_") else attr.functions():
            if (function := library.get(named.name)) and not function.is_template:
                takes = [arg.type for arg in function.signature.input_arg]
                gives = [arg.type for arg in function.signature.output_arg]
                if takes != list(passed):
                    yield f"passes {_types(passed)} to {quoted(named.name)}, not {_types(takes)}"
                if gives != list(outputs) and key != "cond":
                    yield f"expects {_types(outputs)} of {quoted(named.name)}, not {_types(gives)}"


def _types(dtypes: Sequence[int]) -> str:
    return f"({', '.join(map(dtype_name, dtypes))})"


def _function_faults(function: Function) -> Iterator[str]:
    signature = function.signature
    if function.name in builtin_ops():
        yield "is named like an op"
    for arg in (*signature.input_arg, *signature.output_arg):
        if not (arg.type or arg.type_attr or arg.type_list_attr):
            yield f"gives {quoted(arg.name)} no type"
    for result in function.results:
        if not result.inputs:
            yield f"has no ret for the output {quoted(result)}"
    for name in sorted(function.stray_returns):
        yield f"has a ret for {quoted(name)}, which is no output"
    for label in sorted({*signature.control_output, *function.control_results}):
        node = function.control_results.get(label)
        if node is None:
            yield f"has no control_ret for the control output {quoted(label)}"
        elif isinstance(node, MissingNode):
            yield f"has a control_ret for the missing node {quoted(node)}"
        elif label not in signature.control_output:
            yield f"has a control_ret for {quoted(label)}, which is no control output"


def _library_faults(library: Library) -> Iterator[Fault]:
    for name, count in sorted(Counter(map(by_name, library.functions)).items()):
        if count > 1:
            yield Fault(name, None, f"is one of {count} functions of that name")
    for entry in library.tables.gradient:
        if library.signatures[entry.gradient_func] is None:
            problem = f"has the missing gradient function {quoted(entry.gradient_func)}"
            yield Fault(entry.function_name, None, problem)
