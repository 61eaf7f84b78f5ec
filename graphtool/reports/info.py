"""What a graph is, and what its inputs and outputs are called."""

from collections import Counter
from collections.abc import Iterable, Mapping
from heapq import nsmallest
from typing import TypedDict

from graphtool.analysis import interface
from graphtool.analysis.shapes import known_shape, variable_type
from graphtool.analysis.sinks import is_input_pipeline, likely_outputs
from graphtool.errors import GraphError
from graphtool.ir import ops
from graphtool.ir.dtypes import (
    UNKNOWN,
    Shape,
    dtype_name,
    element_count,
    shape_from_proto,
    value_type,
)
from graphtool.ir.graph import Graph
from graphtool.ir.node import CONTROL, Node, Port
from graphtool.ir.order import by_name, sorted_by_name
from graphtool.memory import collector_paused

_LARGEST_LISTED = 10


class Tensor(TypedDict):
    name: str
    op: str
    dtype: str | None  # None for a node without outputs.
    shape: list[int] | None  # -1 is an unknown size, None an unknown rank.


class Constant(Tensor):
    function: str | None
    elements: int
    bytes: int  # In the file.


class Signature(TypedDict):
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]


class Info(TypedDict):
    container: str
    format: str
    bytes: int
    producer: int
    tags: list[str]
    nodes: int  # In the main graph.
    functions: int
    function_nodes: dict[str, int]
    inputs: list[Tensor]
    input_candidates: list[Tensor]  # The outputs of queues and iterators.
    outputs: list[Tensor]
    outputs_declared: bool  # Otherwise they are the sinks, the likeliest first.
    signature: str | None
    signatures: dict[str, Signature]
    ops: dict[str, int]  # In function bodies too, as is all that follows.
    unknown_ops: list[str]
    parameters: int  # The elements of all variables and floating-point constants.
    largest_tensors: list[Constant]
    variables: list[Tensor]
    devices: dict[str, int]
    control_flow: dict[str, int]


def info(graph: Graph) -> Info:
    """A summary that `json.dumps` can write. It reads no weights, and a broken graph has one too."""
    with collector_paused():
        return _summarize(graph)


def _summarize(graph: Graph) -> Info:
    origin, library = graph.origin, graph.library
    bodies = {f.name: f.inner_nodes() for f in sorted(library.functions, key=by_name)}
    nodes = [*graph.nodes, *(node for body in bodies.values() for node in body)]
    op_counts = _ranked(node.op for node in nodes)
    variables = [_variable(n) for n in sorted_by_name(n for n in nodes if n.op in ops.VARIABLES)]
    constants = _constants([(None, graph.nodes), *bodies.items()])
    weights = [c for c in constants if (c["dtype"] or "").startswith(("float", "bfloat", "q"))]
    pipelines = {op for op in op_counts if is_input_pipeline(op)}
    outputs = _found(graph, graph.fetches) if graph.fetches else interface.chosen_fetches(graph)
    return Info(
        container=origin.container,
        format="text" if origin.format == "pbtxt" else "binary",
        bytes=len(origin.content),
        producer=graph.header.versions.producer,
        tags=sorted(origin.meta.meta_info_def.tags) if origin.meta else [],
        nodes=len(graph.nodes),
        functions=len(library.functions),
        function_nodes={name: len(body) for name, body in bodies.items()},
        inputs=[
            _tensor(graph, port)
            for port in (_found(graph, graph.feeds) if graph.feeds else interface.feeds(graph))
        ],
        input_candidates=[
            _tensor(graph, node.out(index))
            for node in sorted_by_name(node for node in graph.nodes if node.op in pipelines)
            for index in range(len(library.output_types(node) or ()))
        ],
        outputs=[_tensor(graph, port) for port in outputs or map(Node.out, likely_outputs(graph))],
        outputs_declared=bool(outputs),
        signature=origin.signature,
        signatures={
            key: Signature(inputs=_keyed(graph, ends.inputs), outputs=_keyed(graph, ends.outputs))
            for key, ends in origin.signatures.items()
        },
        ops=op_counts,
        unknown_ops=sorted(op for op in op_counts if library.signatures[op] is None),
        parameters=sum(element_count(t["shape"] or ()) for t in (*variables, *weights)),
        largest_tensors=nsmallest(_LARGEST_LISTED, constants, lambda c: (-c["bytes"], c["name"])),
        variables=variables,
        devices=_ranked(node.device for node in nodes if node.device),
        control_flow={
            op: count
            for op, count in op_counts.items()
            if op in ops.V1_FLOW or op in ops.FUNCTIONAL_FLOW
        },
    )


def _ranked(items: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(items).items(), key=lambda pair: (-pair[1], pair[0])))


def _found(graph: Graph, names: Iterable[str]) -> list[Port]:
    """A broken signature may name tensors that the graph does not have."""
    try:
        return interface.resolve(graph, list(names))
    except GraphError:
        return []


def _keyed(graph: Graph, names: Mapping[str, str]) -> dict[str, Tensor]:
    return {k: _tensor(graph, port) for k, name in names.items() for port in _found(graph, [name])}


def _tensor(graph: Graph, port: Port) -> Tensor:
    node = port.node
    source = node.inputs[0] if node.op in ops.RETVALS and node.inputs else port
    if source.index == CONTROL or graph.library.output_types(source.node) == ():
        return Tensor(name=node.name, op=node.op, dtype=None, shape=None)
    dtype, shape = value_type(graph.library.dtype(source)), known_shape(graph, source)
    return _described(str(port), node.op, dtype, shape)


def _described(name: str, op: str, dtype: int, shape: Shape | None) -> Tensor:
    sizes = None if shape is None else list(shape)
    return Tensor(name=name, op=op, dtype=dtype_name(dtype), shape=sizes)


def _variable(node: Node) -> Tensor:
    return _described(node.name, node.op, *variable_type(node))


def _constants(bodies: list[tuple[str | None, list[Node]]]) -> list[Constant]:
    constants = []
    for function, nodes in bodies:
        for node in nodes:
            if node.op == "Const" and (value := node.attrs.get("value")):
                header = value.tensor_header()
                shape = header and shape_from_proto(header.tensor_shape)
                tensor = _described(node.name, "Const", header.dtype if header else UNKNOWN, shape)
                elements = element_count(shape or ())
                constants.append(
                    Constant(**tensor, function=function, elements=elements, bytes=value.size)
                )
    return constants
