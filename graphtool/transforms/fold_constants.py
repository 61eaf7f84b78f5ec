from collections.abc import Mapping

import numpy as np

from graphtool.analysis.attr_faults import attr_faults
from graphtool.analysis.constants import Constants
from graphtool.analysis.effects import Effects, works_in_place
from graphtool.analysis.interface import feeds
from graphtool.analysis.kernels import FAILURES, KERNELS, Job
from graphtool.analysis.order import topological
from graphtool.analysis.shapes import known_shape
from graphtool.ir.attrs import Attrs
from graphtool.ir.dtypes import Shape, dtype_name, element_count
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node, Port
from graphtool.ir.ops import PLACEHOLDERS
from graphtool.ir.tensors import Array, Tensor, const_attrs, numpy_type
from graphtool.proto.wire import MOST_BYTES
from graphtool.rewrite.cleanup import sweeping
from graphtool.steps import transform

_MOST_GROWN = 16 << 20  # Bytes of a result that is larger than each of its inputs.
_SHAPE_OPS = ("Shape", "Size", "Rank")


@transform("Deploy")
def fold_constants(graph: Graph) -> None:
    """Compute now what depends only on constants.

    This covers the arithmetic, cast, shape and layout ops that exports have, and Shape, Size and
    Rank of a placeholder whose shape is known. An op stays if it is not among these, would fail at
    run time, meets NaN or infinity, or has a result much larger than its inputs. Floats may differ
    from TensorFlow's by rounding.

    Example: graphtool fold-constants model.pb -o folded.pb
    """
    effects, room = Effects(graph.library), MOST_BYTES
    for body in graph.bodies():
        if any(
            node.op in KERNELS or node.op in _SHAPE_OPS for node in body.nodes
        ) and not works_in_place(body):
            with sweeping(body, effects) as protected:
                room = _fold(body, protected, room)


def _fold(body: Graph, protected: set[Node], room: int) -> int:
    """Returns how many more bytes of results there is room for."""
    fed = feeds(body)
    constants, names, fed_nodes = Constants(fed), body.name_pool(), {port.node for port in fed}
    moved: dict[Port, Port] = {}
    for node in topological(body):
        if moved:
            node.inputs = tuple(moved.get(port, port) for port in node.inputs)
        results: list[Attrs] = []
        if node.op in _SHAPE_OPS and node not in fed_nodes:
            results = _fold_shape(body, node, constants)
        elif (
            node.op in KERNELS
            and node not in fed_nodes
            and room > 0
            and all(map(constants.__contains__, node.inputs))
        ):
            results = _fold_values(body, node, constants)
        if results:
            room -= sum(attrs["value"].size for attrs in results)
            waits = constants.waits(filter(constants.__contains__, node.inputs), node)
            if len(results) == 1:
                node.become("Const", (), results[0])
                node.controls = waits
            elif node not in protected:
                for index, attrs in enumerate(results):
                    part = body.add(
                        Node(names.fresh(f"{node}/{index}"), "Const", (), attrs, waits, node.device)
                    )
                    moved[node.out(index)] = part.out()
                    constants.learn(part)
        constants.learn(node)
    return room


def _fold_shape(body: Graph, node: Node, constants: Constants) -> list[Attrs]:
    """Only a constant or a placeholder is sure to have the shape that the file records."""
    source = node.inputs[0]
    shape: Shape | None = None
    if source in constants:
        shape = tensor.shape if (tensor := constants[source].read()) else None
    elif source.node.op in PLACEHOLDERS and not source.node.producers():
        declared = Node("", source.node.op, attrs=source.node.attrs.without("_output_shapes"))
        shape = known_shape(body, declared.out())
    if shape is None or (node.op != "Rank" and min((0, *shape)) < 0):
        return []
    value = {"Shape": shape, "Size": element_count(shape), "Rank": len(shape)}[node.op]
    dtype = body.library.dtype(node.out())
    fits = dtype_name(dtype) in ("int32", "int64") and np.all(np.array(value, object) < 2**31)
    return [const_attrs(np.array(value, numpy_type(dtype)), dtype)] if fits else []


def _fold_values(body: Graph, node: Node, constants: Constants) -> list[Attrs]:
    signature = body.library.require(node)
    takes, gives = signature.input_types[node.attrs], signature.output_types[node.attrs]
    if not takes or not gives or any(attr_faults(signature, node.attrs)):
        return []
    tensors = {port: tensor for port in set(node.inputs) if (tensor := constants[port].read())}
    kind = numpy_type(gives[0])
    if (
        kind is None
        or tuple(port in tensors and tensors[port].dtype for port in node.inputs) != takes
        or any(dtype_name(dtype).startswith("q") for dtype in (*takes, *gives))
        or not all(tensor.is_affordable for tensor in tensors.values())
    ):
        return []
    arrays = {port: _widened(tensor.array()) for port, tensor in tensors.items()}
    if not all(np.isfinite(array).all() for array in arrays.values() if array.dtype.kind == "f"):
        return []
    most = _most_elements(tensors, kind.itemsize)
    try:
        with np.errstate(all="raise", under="ignore"):
            result = KERNELS[node.op](Job(node, most), *map(arrays.__getitem__, node.inputs))
            parts = [
                np.asarray(part, kind if kind.hasobject else None)
                for part in (result if isinstance(result, list) else [result])
            ]
            if sum(part.size for part in parts) > most or len(parts) != len(gives):
                return []
            return [const_attrs(part.astype(kind, copy=False), gives[0]) for part in parts]
    except FAILURES:
        return []


def _widened(array: Array) -> Array:
    """TensorFlow computes 16-bit floats in 32 bits, too."""
    return array.astype(np.float32) if array.dtype.name in ("float16", "bfloat16") else array


def _most_elements(tensors: Mapping[Port, Tensor], item_size: int) -> int:
    """Twice the inputs is fine, but not again and again."""
    sizes = [tensor.full_bytes for tensor in tensors.values()]
    strings = [len(s) for t in tensors.values() if t.values.dtype == object for s in t.values]
    sizes += [sum(strings)]
    most_bytes = max(Tensor.SMALL, *sizes, min(2 * sum(sizes), _MOST_GROWN))
    return most_bytes // max(item_size, *strings, 1)
