from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphtool.analysis.constants import Constants
from graphtool.analysis.effects import Effects
from graphtool.analysis.interface import chosen_fetches, feeds
from graphtool.analysis.order import topological
from graphtool.ir.attrs import Attr, type_attrs
from graphtool.ir.dtypes import dtype_name
from graphtool.ir.graph import Graph
from graphtool.ir.names import NamePool
from graphtool.ir.node import Node, Port
from graphtool.ir.tensors import Array, const_attrs
from graphtool.rewrite.cleanup import sweeping
from graphtool.steps import transform

_LAYERS = {"Conv2D": 4, "DepthwiseConv2dNative": 4, "MatMul": 2}  # With the rank of their tensors.
_BATCH_NORMS = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")


class _Affine(NamedTuple):
    """x * scale + shift, for each channel. None stands for no such step."""

    scale: Array | None = None
    shift: Array | None = None

    def then(self, step: "_Affine") -> "_Affine":
        scale, shift = self
        if step.scale is not None:
            scale = step.scale if scale is None else scale * step.scale
            shift = None if shift is None else shift * step.scale
        if step.shift is not None:
            shift = step.shift if shift is None else shift + step.shift
        return _Affine(scale, shift)


@transform("Deploy")
def fold_batch_norms(graph: Graph) -> None:
    """Fold batch norms, scales and shifts into the layer before them.

    After a Conv2D, DepthwiseConv2dNative or MatMul with constant weights, a run of inference batch
    norms and of per-channel Mul, RealDiv, Add, Sub and BiasAdd leaves new weights and one BiasAdd.
    A weight or a result that has other readers is not changed under them. Values may differ by
    rounding.

    Example: graphtool run frozen.pb fold-constants fold-batch-norms -o folded.pb
    """
    effects = Effects(graph.library)
    for body in graph.bodies():
        if any(node.op in _LAYERS for node in body.nodes):
            with sweeping(body, effects) as protected, np.errstate(all="ignore"):
                order = topological(body)
                folder = _Folder(body, order, protected)
                for node in order:
                    if node.op in _LAYERS:
                        folder.fold_after(node)


class _Folder:
    def __init__(self, body: Graph, order: Sequence[Node], protected: Container[Node]) -> None:
        self._body, self._protected = body, protected
        self._consumers: Mapping[Node, list[Node]] = body.consumers()
        self._names: NamePool = body.name_pool()
        self._constants = Constants(fed := feeds(body))
        ports = [*fed, *chosen_fetches(body), *(port for node in order for port in node.inputs)]
        self._needed_whole = {port.node for port in ports if port.index > 0}
        for node in order:
            self._constants.learn(node)

    def fold_after(self, layer: Node) -> None:
        dtype = layer.attr("T").type
        weights = self._values(layer.inputs[1])
        if weights is None or weights.ndim != _LAYERS[layer.op] or "float" not in dtype_name(dtype):
            return
        is_nchw = layer.op != "MatMul" and layer.attr("data_format").s == b"NCHW"
        scale_shape = _scale_shape(layer, weights.shape)
        channels = [1] * weights.ndim
        channels[1 if is_nchw else -1] = int(np.prod(scale_shape))

        chain, total = [layer], _Affine()
        while chain[-1] not in self._protected and len(readers := self._consumers[chain[-1]]) == 1:
            if (step := self._step(readers[0], chain[-1].out(), channels, is_nchw)) is None:
                break
            chain.append(readers[0])
            total = total.then(step)
        while chain[-1].op == "Identity":
            chain.pop()
        if [node.op for node in chain[1:] if node.op != "Identity"] in ([], ["BiasAdd"]):
            return
        scaled = None if total.scale is None else weights * total.scale.reshape(scale_shape)
        exact = scaled, total.shift
        if all(array is None or _survives(array, weights.dtype) for array in exact):
            new_weights, bias = (None if a is None else a.astype(weights.dtype) for a in exact)
            self._rewrite(chain, new_weights, bias, is_nchw)

    def _values(self, port: Port) -> Array | None:
        tensor = self._constants[port].read() if port in self._constants else None
        return tensor.array() if tensor and tensor.is_affordable else None

    def _step(self, node: Node, x: Port, channels: list[int], is_nchw: bool) -> _Affine | None:
        """What a node does to x, if that is the same affine step throughout each channel."""
        if x not in node.inputs or node in self._needed_whole:
            return None
        count, is_first = max(channels), node.inputs[0] == x
        found = [self._values(port) for port in node.inputs if port != x]
        values = [
            array.astype(np.float64)
            for array in found
            if array is not None and array.dtype.kind in "fV"
        ]
        if len(values) < len(found):
            return None
        if node.op == "Identity":
            return _Affine()
        if node.op == "BiasAdd" or node.op in _BATCH_NORMS:
            fits = node.attr("data_format").s == (b"NCHW" if is_nchw else b"NHWC")
            if not fits or not is_first or any(array.shape != (count,) for array in values):
                return None
            if node.op == "BiasAdd":
                return _Affine(shift=values[0])
            gamma, beta, mean, variance = values
            scale = gamma / np.sqrt(variance + node.attr("epsilon").f)
            return None if node.attr("is_training").b else _Affine(scale, beta - mean * scale)
        if len(values) != 1 or values[0].ndim > len(channels):
            return None
        if any(
            size not in (1, limit)
            for size, limit in zip(values[0].shape[::-1], channels[::-1], strict=False)
        ):
            return None
        k = np.broadcast_to(values[0].reshape(-1), count)
        return {
            "Mul": _Affine(scale=k),
            "Add": _Affine(shift=k),
            "AddV2": _Affine(shift=k),
            "Sub": _Affine(shift=-k) if is_first else _Affine(np.full(count, -1.0), k),
            "RealDiv": _Affine(scale=1 / k) if is_first else None,
        }.get(node.op)

    def _rewrite(
        self, chain: list[Node], weights: Array | None, bias: Array | None, is_nchw: bool
    ) -> None:
        """The last node of the chain keeps its name, and all that the chain waited for."""
        layer, last, constants = chain[0], chain[-1], self._constants
        dtype = layer.attr("T").type
        waits = [
            w
            for node in chain[1:]
            for w in constants.waits(filter(constants.__contains__, node.inputs), node)
        ]
        ties = constants[layer.inputs[1]].waits

        def constant(name: str, array: Array) -> Port:
            attrs = const_attrs(array, dtype)
            return self._body.add(
                Node(self._names.fresh(name), "Const", (), attrs, ties, layer.device)
            ).out()

        if weights is not None:
            layer.inputs = layer.inputs[0], constant(f"{layer}/weights", weights)
        if bias is None:
            last.become(layer.op, layer.inputs, layer.attrs)
            last.device, waits = layer.device, [*layer.controls, *waits]
        else:
            attrs = type_attrs(dtype).updated(
                data_format=Attr.of(s=b"NCHW" if is_nchw else b"NHWC")
            )
            last.become("BiasAdd", [layer.out(), constant(f"{last}/bias", bias)], attrs)
        last.controls = tuple(dict.fromkeys(waits))


def _scale_shape(layer: Node, weights: tuple[int, ...]) -> tuple[int, ...]:
    """The shape in which one factor for each output channel broadcasts over the weights."""
    if layer.op == "DepthwiseConv2dNative":
        return weights[2:]
    return (weights[0], 1) if layer.op == "MatMul" and layer.attr("transpose_b").b else weights[-1:]


def _survives(array: Array, kind: np.dtype[Any]) -> bool:
    """Whether rounding to this type neither overflows nor wipes out even the largest values."""
    largest = np.abs(array).max(initial=0)
    return bool(abs(float(largest.astype(kind)) - largest) <= largest / 100)
