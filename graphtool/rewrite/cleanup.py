"""Removing what nothing needs."""

from collections.abc import Collection

from graphtool.analysis.effects import Effects
from graphtool.analysis.interface import interface
from graphtool.analysis.reach import upstream, used_names
from graphtool.ir.graph import Graph


def remove_unused_functions(graph: Graph) -> None:
    library = graph.library
    if not library.functions and not library.tables.ByteSize():
        return
    used = used_names(graph)
    library.retain(function for function in library.functions if function.name in used)
    tables = library.tables
    gradients = [entry for entry in tables.gradient if entry.function_name in used]
    registered = [
        entry for entry in tables.registered_gradients if entry.registered_op_type in used
    ]
    del tables.gradient[:], tables.registered_gradients[:]
    tables.gradient.extend(gradients)
    tables.registered_gradients.extend(registered)


def prune_functions(graph: Graph, keep_ops: Collection[str] = ()) -> None:
    """Remove dead nodes from bodies. Effects stay: some ways of calling run them all."""
    effects = Effects(graph.library)
    for function in graph.library.functions:
        kept = [node for node in function.nodes if node.op in keep_ops]
        function.retain(upstream([*interface(function).nodes(), *effects.of(function), *kept]))
