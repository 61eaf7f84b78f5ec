"""Generated graphs. Each has the feed `x`, a [1, 4] float, and the fetch `y`.

`python -m benchmarks.workloads KIND SIZE FILE` writes one. Sizes are nodes, or MiB for weights.
"""

import random
import struct
import sys

from graphtool.proto.schema import GraphDef

FLOAT = 1


class Builder:
    def __init__(self):
        self.graph, self.random = GraphDef(), random.Random(0)
        self.graph.versions.producer = 1882
        self.nodes = self.graph.node
        shape = self.add("x", "Placeholder", key="dtype").attr["shape"].shape
        shape.dim.add(size=1), shape.dim.add(size=4)

    def add(self, name, op, *inputs, key="T"):
        node = self.nodes.add(name=name, op=op, input=inputs)
        if key:
            node.attr[key].type = FLOAT
        return node

    def op(self, name, op, *inputs, **options):
        return self.add(name, op, *inputs, **options).name

    def tensor(self, name, *shape):
        tensor = self.add(name, "Const", key="dtype").attr["value"].tensor
        tensor.dtype = FLOAT
        for size in shape:
            tensor.tensor_shape.dim.add(size=size)
        return tensor

    def weights(self, name, *shape):
        count = shape[0] * shape[-1] if len(shape) > 1 else shape[0]
        values = (self.random.uniform(-0.01, 0.01) for _ in range(count))
        self.tensor(name, *shape).tensor_content = struct.pack(f"<{count}f", *values)
        return name

    def function(self, name, source):
        """Starts a function from `a` to `b`. Returns a call of it; nodes now go into its body."""
        call = self.graph.node.add(name=f"call_{name}", op="PartitionedCall", input=[source])
        call.attr["Tin"].list.type.append(FLOAT), call.attr["Tout"].list.type.append(FLOAT)
        call.attr["f"].func.name = name
        function = self.graph.library.function.add()
        function.signature.name, function.ret["b"] = name, "out:y:0"
        function.signature.input_arg.add(name="a", type=FLOAT)
        function.signature.output_arg.add(name="b", type=FLOAT)
        self.nodes = function.node_def
        return call.name

    def finish(self, last):
        self.nodes = self.graph.node
        self.op("y", "Identity", last)
        return self.graph


def residual(size):
    """Blocks with weights of their own, and a training tail that is a quarter of the graph."""
    b, last, activations = Builder(), "x", []
    for block in range(size // 12):
        scope = f"model/stage_{block // 100}/block_{block}"
        read = b.op(f"{scope}/kernel/read", "Identity", b.weights(f"{scope}/kernel", 4, 4))
        dense = b.op(f"{scope}/MatMul", "MatMul", last, read)
        biased = b.op(f"{scope}/BiasAdd", "BiasAdd", dense, b.weights(f"{scope}/bias", 4))
        b.tensor(f"{scope}/scale").float_val.append(0.5)
        active = b.op(
            f"{scope}/Tanh", "Tanh", b.op(f"{scope}/mul", "Mul", biased, f"{scope}/scale")
        )
        last = b.op(f"{scope}/add", "AddV2", last, active)
        activations.append(active)
    gradient = last
    for block, active in reversed(list(enumerate(activations))):
        step = b.op(f"gradients/block_{block}/TanhGrad", "TanhGrad", active, gradient)
        group = b.op(f"gradients/block_{block}/group", "NoOp", f"^{step}", f"^{gradient}", key=None)
        gradient = b.op(f"gradients/block_{block}/add", "AddV2", gradient, step, f"^{group}")
    b.op("train", "NoOp", f"^{gradient}", key=None)
    return b.finish(last)


def norms(size):
    """Layers with batch norms that are written out as arithmetic."""
    b, last = Builder(), "x"
    for block in range(size // 11):
        w, gamma, mean, variance = (
            b.weights(f"b{block}/{name}", *shape)
            for name, *shape in (("w", 4, 4), ("gamma", 4), ("mean", 4), ("variance", 4))
        )
        shift = b.op(
            f"b{block}/shift",
            "Mul",
            mean,
            b.op(f"b{block}/rsqrt", "Rsqrt", b.op(f"b{block}/abs", "Abs", variance)),
        )
        scaled = b.op(f"b{block}/mul", "Mul", b.op(f"b{block}/MatMul", "MatMul", last, w), gamma)
        last = b.op(f"b{block}/Tanh", "Tanh", b.op(f"b{block}/sub", "Sub", scaled, shift))
    return b.finish(last)


def retvals(size):
    """The residual network, as the quantizer exports one."""
    graph = residual(size)
    result = graph.node[-1]
    result.op, result.attr["index"].i = "_Retval", 0
    result.attr["tf_saved_model.index_path"].list.s.append(b"y:0")
    return graph


def chain(size):
    b, last = Builder(), "x"
    for index in range(size):
        last = b.op(f"model/stage_{index // 1000}/op_{index}", "Sin", last)
    return b.finish(last)


def fan(size):
    b = Builder()
    parts = [b.op(f"model/stage_{index // 1000}/op_{index}", "Sin", "x") for index in range(size)]
    b.add("total", "AddN", *parts).attr["N"].i = size
    return b.finish("total")


def attrs(size):
    """No two nodes have the same attrs."""
    graph = chain(size)
    for index, node in enumerate(graph.node):
        node.attr["_note"].s = b"note %d" % index
    return graph


def functions(size):
    b, last = Builder(), "x"
    for index in range(size // 5):
        last = b.function(f"f{index}", last)
        b.op("sin", "Sin", "a"), b.op("cos", "Cos", "a"), b.op("mul", "Mul", "sin:y:0", "cos:y:0")
        b.op("out", "Tanh", "mul:z:0")
    return b.finish(last)


def effects(size):
    """Updates of 100 variables, strictly one after the other."""
    b, last, done = Builder(), "x", []
    for index in range(100):
        variable = b.add(f"v{index}", "VarHandleOp", key="dtype")
        variable.attr["shared_name"].s = variable.name.encode()
        variable.attr["shape"].shape.unknown_rank = True
    for index in range(size // 10):
        for step in range(9):
            last = b.op(f"step_{index}/op_{step}", "Sin", last)
        done = [
            "^"
            + b.op(
                f"step_{index}/set", "AssignVariableOp", f"v{index % 100}", last, *done, key="dtype"
            )
        ]
    return b.finish(b.op("done", "Identity", last, *done))


def weights(mebibytes, field="tensor_content", in_function=False):
    """Sixteen large constants, all of which the fetch needs."""
    b, last, count = Builder(), "x", mebibytes << 14
    for index in range(16):
        name = f"w{index}"
        if in_function:
            last, name = b.function(f"f{index}", last), "w"
        tensor, data = b.tensor(name, count // 4, 4), struct.pack("<f", index) * count
        if field == "float_val":
            length = bytes(
                (len(data) >> shift & 0x7F) | 0x80 * (shift < 28) for shift in range(0, 35, 7)
            )
            tensor.MergeFromString(b"\x2a" + length + data)
        else:
            tensor.tensor_content = data
        if in_function:
            b.op("sum", "AddV2", "a", "w:output:0"), b.op("out", "Tanh", "sum:z:0")
        else:
            last = b.op(f"add{index}", "AddV2", last, name)
    return b.finish(last)


def write(kind, size, path):
    if kind == "mobilenet":
        from tests.support import keras_models

        keras_models.export(keras_models.mobilenet, path)
        return
    make = {
        "float_val": lambda size: weights(size, field="float_val"),
        "function_weights": lambda size: weights(size, in_function=True),
        "text": residual,
    }.get(kind) or globals()[kind]
    graph = make(size)
    with open(path, "wb") as file:
        file.write(str(graph).encode() if kind == "text" else graph.SerializeToString())


if __name__ == "__main__":
    write(sys.argv[1], int(sys.argv[2]), sys.argv[3])
