"""The files beside a SavedModel, whose paths TensorFlow's loader would feed."""

import os

import numpy as np

from graphtool.analysis.resources import source_of
from graphtool.ir.attrs import Attrs
from graphtool.ir.dtypes import STRING
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.tensors import const_attrs


def bind_assets(graph: Graph) -> dict[Node, str]:
    """Returns the constants that now hold the paths, and the variables that stand for them."""
    files, folder = graph.origin.assets, os.path.dirname(graph.origin.path or "")
    bound = {
        n: os.path.join(folder, "assets", files[n.name]) for n in graph.nodes if n.name in files
    }
    for node, path in bound.items():
        node.become("Const", (), path_attrs(path))
    for node in graph.nodes:  # TF2 keeps each path in a variable that no checkpoint holds.
        if node.op == "AssignVariableOp" and node.inputs[1:] and node.inputs[1].node in bound:
            bound[source_of(graph.library, node.inputs[0]).node] = bound[node.inputs[1].node]
            node.become("NoOp")
    return bound


def path_attrs(path: str) -> Attrs:
    return const_attrs(np.array(os.fsencode(path), object), STRING)
