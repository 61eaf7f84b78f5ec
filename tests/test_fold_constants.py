import pytest

from graphtool.analysis.kernels import KERNELS
from tests.support import graphs
from tests.support.judge import (
    apply,
    assert_equal,
    assert_same,
    building,
    nodes,
    np,
    ops,
    placeholder,
    run,
    tf,
)

MATRIX = np.array([[-7, 0, 3], [8, -2, 5]])
CUBE = np.arange(24).reshape(2, 3, 4)
EMPTY = np.zeros((0, 3))
TYPES = [
    "float32",
    "float64",
    "float16",
    tf.bfloat16.as_numpy_dtype,
    "int32",
    "int64",
    "uint8",
    "bool",
]
DIVISORS = np.array([2, -3, 5])

UNARY = "Sqrt Rsqrt Reciprocal Exp Log Log1p Sin Cos Tanh Sigmoid Floor Ceil Round "
UNARY += "Neg Abs Sign Square Relu Relu6 ZerosLike OnesLike LogicalNot"
BINARY = "RealDiv Pow Add AddV2 Sub Mul Div FloorDiv FloorMod Mod SquaredDifference "
BINARY += "Maximum Minimum Less LessEqual Greater GreaterEqual Equal NotEqual LogicalAnd LogicalOr"


def ints(*values):
    return tf.constant(values, tf.int32)


def strided(begin, end, strides, /, **masks):
    return [CUBE, ints(*begin), ints(*end), ints(*strides)], {
        f"{k}_mask": v for k, v in masks.items()
    }


def cases():
    """For each op, inputs and attrs. Arrays are tried in every type. Some cases must fail."""
    reductions = [
        ([MATRIX, axes], {"keep_dims": keep})
        for axes in (ints(), ints(-1), ints(0, 1), ints(2))
        for keep in (0, 1)
    ]
    return {
        **{op: [[MATRIX], [abs(MATRIX) + 0.5], [np.array(2.5)], [EMPTY]] for op in UNARY.split()},
        **{
            op: [[MATRIX, DIVISORS], [abs(MATRIX), np.array(2)], [MATRIX, MATRIX], [EMPTY, DIVISORS],
                 [MATRIX, MATRIX.T], [np.array(1.0), np.array(0.1)]]
            for op in BINARY.split()
        },
        **dict.fromkeys(["Sum", "Prod", "Max", "Min", "Mean", "All", "Any"], reductions),
        "Cast": [([x], {"DstT": to}) for x in (MATRIX * 0.7, abs(MATRIX)) for to in TYPES],
        "AddN": [[[MATRIX, MATRIX, MATRIX]], [[MATRIX, DIVISORS]]],
        "BiasAdd": [[MATRIX, DIVISORS], [MATRIX, np.array([1])]],
        "MatMul": [([MATRIX, MATRIX], {"transpose_a": a, "transpose_b": b}) for a in (0, 1) for b in (0, 1)],
        "SelectV2": [[tf.constant([True, False, True]), MATRIX, np.array(1)]],
        "Reshape": [[CUBE, ints(-1, 4)], [CUBE, ints(-2, 4)], [EMPTY, ints(3, 0)], [CUBE, ints(5)]],
        "Transpose": [[CUBE, ints(2, 0, 1)], [CUBE, ints(0, 0, 1)]],
        "ConcatV2": [[[MATRIX, EMPTY, MATRIX], tf.constant(0)], [[MATRIX, MATRIX], tf.constant(-1)]],
        "Pack": [([[MATRIX, MATRIX]], {"axis": axis}) for axis in (0, -1)],
        "Unpack": [([CUBE], {"num": 3, "axis": 1}), ([DIVISORS], {"num": 3})],
        "Slice": [[CUBE, ints(0, 1, 2), ints(1, -1, 0)], [CUBE, ints(0, 0, 3), ints(1, 1, 2)]],
        "StridedSlice": [
            strided([1, -1], [2, 0], [1, -1]),
            strided([1, 2, 9], [0, 0, -9], [1, -1, -2], begin=1, end=3),
            strided([0, -1], [0, 0], [1, 1], ellipsis=1, shrink_axis=2),
            strided([0, 1, 0], [0, 2, 2], [1, 1, 1], new_axis=1, shrink_axis=3, begin=2),
            strided([1, 2, 3], [2, 3, 4], [1, 1, 1], shrink_axis=7),
            strided([5], [6], [1], shrink_axis=1),
            strided([1], [0], [-1], shrink_axis=1),
            strided([0], [1], [0]),
        ],
        "Tile": [[MATRIX, ints(2, 0)], [MATRIX, ints(2, 3)], [MATRIX, ints(2)]],
        "Fill": [[ints(2, 0), np.array(3)], [ints(2, 2), np.array(3)], [ints(-1), np.array(3)]],
        "Range": [list(map(np.array, bounds)) for bounds in ((1, 9, 3), (5, 0, -2), (3, 3, 1), (5, 0, 1), (0, 5, 0))],
        "GatherV2": [[CUBE, index, tf.constant(-1)] for index in (ints(3, 0), tf.constant(1), ints(4), ints(-1))],
        "Pad": [[MATRIX, ints([1, 0], [0, 2])], [MATRIX, ints([-1, 0], [0, 2])]],
        "Squeeze": [([CUBE[:1, :, :1]], {"axis": axes}) for axes in ([], [-1], [1])],
        "ExpandDims": [[MATRIX, tf.constant(axis)] for axis in (0, -1, 5)],
        "ReverseV2": [[CUBE, ints(0, -1)], [CUBE, ints()], [CUBE, ints(0, 0)]],
        "Split": [([tf.constant(axis), CUBE], {"num_split": 2}) for axis in (-1, 1)],
        "BroadcastTo": [[DIVISORS, ints(2, 3)], [DIVISORS, ints(2, 2)]],
    }  # fmt: skip


def typed(item, dtype):
    if isinstance(item, list):
        return [typed(part, dtype) for part in item]
    return (
        item.astype("int64" if dtype == "uint8" else dtype).astype(dtype)
        if isinstance(item, np.ndarray)
        else item.numpy()
    )


@pytest.mark.parametrize("op", sorted(KERNELS))
def test_each_kernel_gives_what_tensorflow_gives_or_nothing(op):
    function, folded = getattr(tf.raw_ops, op), 0
    parameters = function.__wrapped__.__code__.co_varnames
    for case in cases()[op]:
        inputs, attrs = case if isinstance(case, tuple) else (case, {})
        attrs = {
            key: bool(v) if key.startswith(("keep", "transpose")) else v for key, v in attrs.items()
        }
        for dtype in TYPES:
            values = typed(inputs, dtype)
            try:
                expected = [
                    t.numpy()
                    for t in tf.nest.flatten(
                        function(
                            **dict(
                                zip(
                                    parameters,
                                    tf.nest.map_structure(tf.constant, values),
                                    strict=False,
                                )
                            ),
                            **attrs,
                        )
                    )
                ]
            except (
                tf.errors.NotFoundError,
                tf.errors.UnimplementedError,
            ):  # No kernel for the type.
                continue
            except (tf.errors.InvalidArgumentError, TypeError):
                expected = None
            if (graph := constant_graph(function, parameters, values, attrs)) is None:
                continue
            result = apply(graph, "fold-constants")
            if op not in ops(result):
                folded += 1
                assert expected is not None, (values, attrs)
                names = [f"out{index}:0" for index in range(len(expected))]
                tolerance = 1e-6 if expected[0].dtype.itemsize > 2 else 1e-2
                assert_equal([expected], run(result, [(names, {})]), tolerance)
    assert folded


def constant_graph(function, parameters, values, attrs):
    """Built on placeholders, so that TensorFlow's own checks of shapes let a failing case through."""
    with building() as graph:
        constants = []

        def stand_in(array):
            constants.append(tf.constant(array).op.node_def)
            return placeholder(f"in{len(constants) - 1}", array.dtype, None)

        try:
            outputs = function(
                **dict(zip(parameters, tf.nest.map_structure(stand_in, values), strict=False)),
                **attrs,
            )
        except TypeError:
            return None
        for index, output in enumerate(tf.nest.flatten(outputs)):
            tf.identity(output, name=f"out{index}")
    graph_def = graph.as_graph_def()
    for index, constant in enumerate(constants):
        nodes(graph_def)[f"in{index}"].CopyFrom(constant)
        [node for node in graph_def.node if node.name == constant.name][-1].name = f"in{index}"
    return graph_def


def folds(make):
    with building() as graph:
        tf.identity(make(), name="y")
    result = apply(graph, "fold-constants")
    if is_folded := set(ops(result)) - {"Placeholder"} == {"Const", "Identity"}:
        assert_same(
            graph, result, (["y:0"], {"x:0": np.zeros((2, 3))} if "x" in nodes(result) else {})
        )
    return is_folded


def test_integers_wrap_and_what_is_undefined_stays():
    big = 2**31 - 1
    assert folds(lambda: tf.constant(big) + 1) and folds(lambda: tf.reduce_prod([big, big]))
    assert folds(lambda: tf.cast(tf.constant(2**40 + 5, tf.int64), tf.int32))
    assert not folds(lambda: tf.constant(1) // 0)
    assert not folds(lambda: tf.constant(-big - 1) // -1)
    assert not folds(lambda: tf.cast(2.0**31, tf.int32))
    assert not folds(lambda: tf.maximum(float("nan"), 1.0))


def test_subnormal_numbers_are_zero():
    assert folds(lambda: tf.exp(-100.0) > 0) and folds(lambda: tf.constant(1e-40) * 1e10)
    empty = graphs.const("c", "", [0, 2**62, 4]) + graphs.unary("y", "c")
    assert ops(apply(empty, "fold-constants")) == ["Const", "Neg"]


def test_strings_and_shapes():
    assert folds(lambda: tf.concat([tf.constant([b"a\0"]), tf.fill([2], b"")], 0)[0])
    assert folds(lambda: tf.raw_ops.Shape(input=placeholder("x", shape=[2, 3]))[1] * 2)
    assert folds(lambda: tf.raw_ops.Size(input=placeholder("x", shape=[2, 3])))
    assert folds(lambda: tf.raw_ops.Rank(input=placeholder("x", shape=[None, 3])))
    assert not folds(lambda: tf.raw_ops.Shape(input=placeholder("x", shape=[None, 3])))


def test_large_results_and_unknown_ops_stay():
    assert not folds(lambda: tf.fill([10**6, 10**6], 1.0))
    assert not folds(lambda: tf.range(2000.0)[:, None] * tf.constant(np.ones(2000, "f")))
    assert not folds(lambda: tf.math.erf(1.0))
    huge = graphs.const("c", shape=[10**6, 10**6]) + graphs.unary("y", "c")
    assert ops(apply(huge, "run", "fold-constants", "merge-duplicates", "simplify")) == [
        "Const",
        "Neg",
    ]


def test_a_fed_constant_is_none_and_a_branch_keeps_its_tie():
    with building(v1_flow=True) as graph:
        fed = tf.constant(1.0, name="fed")
        p = placeholder("p", tf.bool)
        tf.add(
            tf.cond(p, lambda: tf.constant(2.0) * 3, lambda: -tf.constant(4.0)), fed + 1, name="y"
        )
    result = apply(graph, "fold-constants", "--feed=fed,p")
    assert not {"Mul", "Neg"} & set(ops(result))
    assert_same(graph, result, *((["y:0"], {"p:0": p, "fed:0": 10}) for p in (True, False)))
