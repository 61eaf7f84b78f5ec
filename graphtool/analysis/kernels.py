"""Ops as numpy computes them. A kernel raises wherever TensorFlow would fail, or might differ."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from graphtool.ir.dtypes import dtype_name, element_count
from graphtool.ir.node import Node
from graphtool.ir.tensors import Array, numpy_type


class Job:
    """One evaluation: a node's attrs, and the room that its result may take."""

    def __init__(self, node: Node, most_elements: int) -> None:
        self.attr, self._most_elements = node.attr, most_elements

    def reserve(self, shape: Sequence[int]) -> Sequence[int]:
        _require(min((0, *shape)) == 0 and element_count(shape) <= self._most_elements)
        return shape


Kernel = Callable[..., Any]  # From a Job and the inputs to an array, or a list for several outputs.
FAILURES = (ArithmeticError, IndexError, TypeError, ValueError)


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _vector(array: Array) -> list[int]:
    _require(array.ndim == 1)
    return [int(item) for item in array]


def _scalar(array: Array) -> int:
    _require(array.ndim == 0)
    return int(array)


def _flushed(x: Any) -> Any:
    """TensorFlow's arithmetic takes subnormal numbers for zero."""
    return x * (np.abs(x) >= np.finfo(x.dtype).tiny) if x.dtype.kind == "f" else x


def _elementwise(kinds: str, function: Callable[..., Any]) -> Kernel:
    """For inputs of these numpy kinds: Float, signed Integer, Unsigned, Bool."""

    def kernel(job: Job, *inputs: Array) -> Any:
        _require(all(array.dtype.kind in kinds for array in inputs))
        job.reserve(np.broadcast_shapes(*(array.shape for array in inputs)))
        return _flushed(function(*map(_flushed, inputs)))

    return kernel


def _reduction(kinds: str, function: Callable[..., Any]) -> Kernel:
    def kernel(job: Job, x: Array, axes: Array) -> Any:
        _require(x.dtype.kind in kinds and axes.ndim <= 1 and x.size)
        return function(x, tuple(_vector(axes.reshape(-1))), keepdims=job.attr("keep_dims").b)

    return kernel


def _divide(x: Array, y: Array) -> Any:
    return x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


def _floor_divide(job: Job, x: Array, y: Array) -> Any:
    _require(
        dtype_name(job.attr("T").type)[-2:] != "16" or x.dtype.kind != "f"
    )  # Rounding decides.
    return _elementwise("fiu", lambda x, y: np.floor(x / y) if x.dtype.kind == "f" else x // y)(
        job, x, y
    )


def _cast(job: Job, x: Array) -> Array:
    target = numpy_type(job.attr("DstT").type)
    _require(target is not None and target.kind in "fiubV" and x.dtype.kind in "fiub")
    _require(not job.attr("Truncate").b)
    if target is not None and target.kind in "iu" and x.dtype.kind == "f" and x.size:
        limits = np.iinfo(target)  # Beyond them, C++ leaves the result undefined.
        _require(limits.min <= float(x.min()) and float(x.max()) <= limits.max)
    return x


def _reshape(_: Job, x: Array, shape: Array) -> Array:
    _require(min((0, *_vector(shape))) >= -1)
    return x.reshape(_vector(shape))


def _transpose(_: Job, x: Array, order: Array) -> Array:
    _require(sorted(_vector(order)) == list(range(x.ndim)))
    return x.transpose(_vector(order))


def _concat(job: Job, *inputs: Array) -> Array:
    job.reserve([sum(x.size for x in inputs[:-1])])
    return np.concatenate(inputs[:-1], _scalar(inputs[-1]))


def _pack(job: Job, *inputs: Array) -> Array:
    job.reserve([len(inputs), *inputs[0].shape])
    return np.stack(inputs, job.attr("axis").i)


def _unpack(job: Job, x: Array) -> list[Array]:
    _require(x.shape[job.attr("axis").i] == job.attr("num").i)
    return list(np.moveaxis(x, job.attr("axis").i, 0))


def _slice(_: Job, x: Array, begin: Array, size: Array) -> Array:
    index = []
    for start, length, limit in zip(_vector(begin), _vector(size), x.shape, strict=True):
        stop = limit if length == -1 else start + length
        _require(0 <= start <= stop <= limit)
        index.append(slice(start, stop))
    return x[tuple(index)]


def _strided_slice(job: Job, x: Array, *bounds: Array) -> Any:
    index: list[Any] = []
    for position, (start, stop, step) in enumerate(zip(*map(_vector, bounds), strict=True)):
        names = ("ellipsis", "new_axis", "shrink_axis", "begin", "end")
        ellipsis, new, shrink, no_start, no_stop = (
            job.attr(f"{n}_mask").i >> position & 1 for n in names
        )
        _require(step > 0 if shrink else step)
        span = slice(None if no_start else start, None if no_stop else stop, step)
        index.append(... if ellipsis else None if new else start if shrink else span)
    return x[tuple(index)]


def _tile(job: Job, x: Array, counts: Array) -> Array:
    _require(min((0, *_vector(counts))) == 0)
    job.reserve([size * count for size, count in zip(x.shape, _vector(counts), strict=True)])
    return np.tile(x, _vector(counts))


def _fill(job: Job, shape: Array, value: Array) -> Array:
    _require(value.ndim == 0)
    return np.broadcast_to(value, job.reserve(_vector(shape)))


def _range(job: Job, *bounds: Array) -> Array:
    _require(bounds[0].dtype.kind == "i")  # With floats, rounding decides the length.
    start, stop, step = map(_scalar, bounds)
    _require((stop - start) * step >= 0)
    job.reserve([len(range(start, stop, step))])
    return np.array(range(start, stop, step), bounds[0].dtype)


def _gather(job: Job, x: Array, indices: Array, axis: Array) -> Array:
    _require(job.attr("batch_dims").i == 0 and indices.min(initial=0) >= 0)
    length = x.shape[_scalar(axis)]
    _require(indices.max(initial=-1) < length)
    job.reserve([x.size // max(length, 1), indices.size])
    return np.take(x, indices, _scalar(axis))


def _pad(job: Job, x: Array, widths: Array) -> Array:
    _require(widths.shape == (x.ndim, 2) and x.dtype.kind in "fiub")
    job.reserve([size + sum(_vector(pair)) for size, pair in zip(x.shape, widths, strict=True)])
    return np.pad(x, widths)


def _select(job: Job, condition: Array, x: Array, y: Array) -> Array:
    job.reserve(np.broadcast_shapes(condition.shape, x.shape, y.shape))
    return np.where(condition, x, y)


def _matmul(job: Job, a: Array, b: Array) -> Any:
    _require(a.ndim == b.ndim == 2 and a.dtype.kind in "fi")
    a, b = a.T if job.attr("transpose_a").b else a, b.T if job.attr("transpose_b").b else b
    job.reserve([a.shape[0], b.shape[1]])
    return a @ b


def _bias_add(job: Job, x: Array, bias: Array) -> Any:
    _require(job.attr("data_format").s == b"NHWC" and x.ndim > 1 and bias.shape == x.shape[-1:])
    return x + bias


def _add_n(_: Job, *inputs: Array) -> Any:
    _require(len({x.shape for x in inputs}) == 1 and inputs[0].dtype.kind in "fiu")
    return reduce(np.add, inputs)


# fmt: off
_ELEMENTWISE: dict[str, dict[str, Callable[..., Any]]] = {
    "f": {
        "Sqrt": np.sqrt, "Rsqrt": lambda x: 1 / np.sqrt(x), "Reciprocal": np.reciprocal,
        "Exp": np.exp, "Log": np.log, "Log1p": np.log1p, "Sin": np.sin, "Cos": np.cos,
        "Tanh": np.tanh, "Sigmoid": lambda x: 1 / (1 + np.exp(-x)), "RealDiv": np.divide,
        "Floor": np.floor, "Ceil": np.ceil, "Round": np.rint,
    },
    "fi": {"Neg": np.negative, "Abs": np.abs, "Sign": np.sign, "Pow": np.power},
    "fiu": {
        "Add": np.add, "AddV2": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": _divide,
        "FloorMod": np.mod, "Mod": np.fmod, "Square": np.square,
        "SquaredDifference": lambda x, y: np.square(np.subtract(x, y)),
        "Maximum": np.maximum, "Minimum": np.minimum,
        "Relu": lambda x: np.maximum(x, 0), "Relu6": lambda x: np.clip(x, 0, 6),
        "Less": np.less, "LessEqual": np.less_equal,
        "Greater": np.greater, "GreaterEqual": np.greater_equal,
    },
    "fiub": {
        "Equal": np.equal, "NotEqual": np.not_equal,
        "ZerosLike": np.zeros_like, "OnesLike": np.ones_like,
    },
    "b": {"LogicalAnd": np.logical_and, "LogicalOr": np.logical_or, "LogicalNot": np.logical_not},
}
KERNELS: dict[str, Kernel] = {
    **{op: _elementwise(kinds, f) for kinds, ops in _ELEMENTWISE.items() for op, f in ops.items()},
    "Sum": _reduction("fiu", np.sum), "Prod": _reduction("fiu", np.prod),
    "Max": _reduction("fiu", np.max), "Min": _reduction("fiu", np.min),
    "Mean": _reduction("f", np.mean), "All": _reduction("b", np.all), "Any": _reduction("b", np.any),
    "Cast": _cast, "AddN": _add_n, "BiasAdd": _bias_add, "MatMul": _matmul, "SelectV2": _select,
    "FloorDiv": _floor_divide,
    "Reshape": _reshape, "Transpose": _transpose, "ConcatV2": _concat, "Pack": _pack,
    "Unpack": _unpack, "Slice": _slice, "StridedSlice": _strided_slice, "Tile": _tile,
    "Fill": _fill, "Range": _range, "GatherV2": _gather, "Pad": _pad,
    "Squeeze": lambda job, x: x.squeeze(tuple(job.attr("squeeze_dims").list.i) or None),
    "ExpandDims": lambda _, x, axis: np.expand_dims(x, axis.item()),
    "ReverseV2": lambda _, x, axes: np.flip(x, tuple(_vector(axes))),
    "Split": lambda job, axis, x: np.split(x, job.attr("num_split").i, _scalar(axis)),
    "BroadcastTo": lambda job, x, shape: np.broadcast_to(x, job.reserve(_vector(shape))),
}
# fmt: on
