"""Inspect and transform TensorFlow graph files, without TensorFlow.

graph = graphtool.load("model.pb", fetches=["logits"])
graphtool.prune(graph)
graphtool.save(graph, "small.pb")
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from graphtool.errors import GraphError as GraphError
    from graphtool.io.load import load as load
    from graphtool.io.save import save as save
    from graphtool.io.save import to_bytes as to_bytes
    from graphtool.ir.attrs import Attr as Attr
    from graphtool.ir.function import Function as Function
    from graphtool.ir.graph import Graph as Graph
    from graphtool.ir.node import Node as Node
    from graphtool.ir.node import Port as Port
    from graphtool.reports.check import check as check
    from graphtool.reports.diff import diff as diff
    from graphtool.reports.draw import draw as draw
    from graphtool.reports.info import info as info
    from graphtool.transforms.add_defaults import add_defaults as add_defaults
    from graphtool.transforms.bind import bind as bind
    from graphtool.transforms.cluster import cluster as cluster
    from graphtool.transforms.colocate_splits import colocate_splits as colocate_splits
    from graphtool.transforms.control_to_data import control_to_data as control_to_data
    from graphtool.transforms.encapsulate import encapsulate as encapsulate
    from graphtool.transforms.fold_batch_norms import fold_batch_norms as fold_batch_norms
    from graphtool.transforms.fold_constants import fold_constants as fold_constants
    from graphtool.transforms.freeze import freeze as freeze
    from graphtool.transforms.from_function import from_function as from_function
    from graphtool.transforms.inline import inline as inline
    from graphtool.transforms.merge_duplicates import merge_duplicates as merge_duplicates
    from graphtool.transforms.prune import prune as prune
    from graphtool.transforms.reduce_control_edges import (
        reduce_control_edges as reduce_control_edges,
    )
    from graphtool.transforms.relax_control_edges import relax_control_edges as relax_control_edges
    from graphtool.transforms.remove_dead_branches import (
        remove_dead_branches as remove_dead_branches,
    )
    from graphtool.transforms.remove_identities import remove_identities as remove_identities
    from graphtool.transforms.rename import rename as rename
    from graphtool.transforms.reorder_args import reorder_args as reorder_args
    from graphtool.transforms.set_device import set_device as set_device
    from graphtool.transforms.set_shape import set_shape as set_shape
    from graphtool.transforms.simplify import simplify as simplify
    from graphtool.transforms.strip import strip as strip
    from graphtool.transforms.strip_retvals import strip_retvals as strip_retvals
    from graphtool.transforms.to_function import to_function as to_function
else:
    _HOMES = {
        "GraphError": "errors",
        "load": "io.load",
        "save": "io.save",
        "to_bytes": "io.save",
        "Attr": "ir.attrs",
        "Function": "ir.function",
        "Graph": "ir.graph",
        "Node": "ir.node",
        "Port": "ir.node",
        "check": "reports.check",
        "diff": "reports.diff",
        "draw": "reports.draw",
        "info": "reports.info",
    }

    def __dir__():
        from graphtool.steps import transform_names

        return [*_HOMES, *(name.replace("-", "_") for name in transform_names())]

    def __getattr__(name):
        """Each name is imported on first use, so that a command pays only for its own."""
        if name == "__all__":
            return __dir__()
        if name not in _HOMES and (name.startswith("_") or name not in __dir__()):
            raise AttributeError(f"module 'graphtool' has no attribute {name!r}")
        return getattr(import_module(f"graphtool.{_HOMES.get(name, f'transforms.{name}')}"), name)
