"""TensorFlow's own routes to the same results, each from a file to a file.

`python -m benchmarks.peers ROUTE INPUT OUTPUT FETCH` prints the seconds after its imports.
Each route does its imports, and returns the work.
"""

import sys
import time
from pathlib import Path


def read(path):
    from google.protobuf import text_format
    from tensorflow.core.framework.graph_pb2 import GraphDef

    if path.endswith(".pbtxt"):
        return text_format.Parse(Path(path).read_text(), GraphDef())
    return GraphDef.FromString(Path(path).read_bytes())


def transform_tool(transforms):
    """The C++ Graph Transform Tool."""
    from tensorflow.python.util._pywrap_transform_graph import TransformGraphWithStringInputs

    def work(path, fetch):
        data = (
            read(path).SerializeToString() if path.endswith(".pbtxt") else Path(path).read_bytes()
        )
        feeds = b"x" if transforms == "fold_constants" else b""
        return TransformGraphWithStringInputs(data, feeds, fetch.encode(), transforms.encode())

    return work


def grappler(optimizer):
    from tensorflow.core.protobuf import config_pb2, meta_graph_pb2
    from tensorflow.python.grappler import tf_optimizer

    def work(path, fetch):
        meta, config = meta_graph_pb2.MetaGraphDef(graph_def=read(path)), config_pb2.ConfigProto()
        meta.collection_def["train_op"].node_list.value.extend(fetch.split(","))
        options = config.graph_options.rewrite_options
        options.optimizers.append(optimizer)
        options.min_graph_nodes, options.meta_optimizer_iterations = -1, options.ONE
        options.disable_tfg_optimizer = True
        return tf_optimizer.OptimizeGraph(config, meta).SerializeToString()

    return work


def extract_sub_graph():
    from tensorflow.python.framework.graph_util_impl import extract_sub_graph

    return lambda path, fetch: extract_sub_graph(read(path), [fetch]).SerializeToString()


def restore_output_tensor_names():
    from tensorflow.compiler.mlir.quantization.tensorflow.python import save_model

    return lambda path, _: save_model._restore_output_tensor_names(read(path)).SerializeToString()


def text_format():
    from google.protobuf import text_format
    from tensorflow.core.framework import graph_pb2  # noqa: F401

    return lambda path, _: text_format.MessageToString(read(path)).encode()


def saved_model_cli():
    from tensorflow.python.tools import saved_model_cli

    def work(path, _):
        saved_model_cli._show_inputs_outputs(path, "serve", "serving_default")
        return b""

    return work


def convert_variables_to_constants_v2():
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
    from tensorflow.python.util._pywrap_transform_graph import TransformGraphWithStringInputs

    def work(path, _):
        model = tf.saved_model.load(path)
        frozen = convert_variables_to_constants_v2(model.signatures["serving_default"])
        ends = (tensors[0].op.name.encode() for tensors in (frozen.inputs, frozen.outputs))
        data = frozen.graph.as_graph_def().SerializeToString()
        return TransformGraphWithStringInputs(data, *ends, b"fold_constants fold_batch_norms")

    return work


if __name__ == "__main__":
    route, source, target, fetch = sys.argv[1:]
    name, _, argument = route.partition(" ")
    work = globals()[name](*[argument] if argument else [])
    start = time.perf_counter()
    Path(target).write_bytes(work(source, fetch))
    print(time.perf_counter() - start)
