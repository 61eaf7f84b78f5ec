"""Removing what nothing needs."""

from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import contextmanager

from graphtool.analysis.effects import Effect, Effects
from graphtool.analysis.interface import protected
from graphtool.analysis.reach import upstream, used_names
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.ops import ARGS, NEXT_ITERATIONS, PLACEHOLDERS
from graphtool.ir.order import sinks

_NEVER_ORPHANS = ARGS | PLACEHOLDERS | NEXT_ITERATIONS


@contextmanager
def sweeping(body: Graph, effects: Effects) -> Iterator[set[Node]]:
    """Around an edit: yields the nodes that must keep their names, then removes what it orphaned.

    Inputs stay, so that a run may still feed them. So do the writes of a function, because some
    ways of calling run them all.
    """
    kept = protected(body)
    roots = {*kept, *sinks(body.nodes), *(n for n in body.nodes if n.op in _NEVER_ORPHANS)}
    yield kept
    if isinstance(body, Function):
        roots.update(body.control_results.values())
        roots.update(node for node, effect in effects.of(body).items() if effect >= Effect.WRITE)
    body.retain(upstream(roots.intersection(body.nodes)))


@contextmanager
def dropping_unreachable_functions(graph: Graph) -> Iterator[None]:
    """Around an edit: removes the functions that it made unreachable, and no others."""
    spare = {function.name for function in graph.library.functions} - used_names(graph)
    spare.update(
        entry.registered_op_type
        for entry in graph.library.tables.registered_gradients
        if entry.gradient_func in spare
    )
    yield
    remove_unused_functions(graph, spare)


def remove_unused_functions(graph: Graph, keep: Iterable[str] = ()) -> None:
    library = graph.library
    if not library.functions and not library.tables.ByteSize():
        return
    used = used_names(graph, keep)
    library.retain(function for function in library.functions if function.name in used)
    _retain_gradients(graph, used)


def _retain_gradients(graph: Graph, used: Container[str]) -> None:
    tables = graph.library.tables
    gradients = [entry for entry in tables.gradient if entry.function_name in used]
    registered = [
        entry for entry in tables.registered_gradients if entry.registered_op_type in used
    ]
    del tables.gradient[:], tables.registered_gradients[:]
    tables.gradient.extend(gradients)
    tables.registered_gradients.extend(registered)


def prune_functions(graph: Graph, keep_ops: Collection[str] = ()) -> None:
    """Remove unused functions, and dead nodes from the others.

    Effects stay: some ways of calling run them all.
    """
    remove_unused_functions(graph)
    effects = Effects(graph.library)
    shrunk = [f for f in graph.library.functions if prune_body(f, effects, keep_ops)]
    if shrunk:
        remove_unused_functions(graph)


def prune_body(function: Function, effects: Effects, keep_ops: Collection[str] = ()) -> bool:
    """Returns whether any node might have gone."""
    needed = upstream([*function.args, *function.results, *function.control_results.values()])
    if needed.issuperset(function.nodes):
        return False
    kept = [node for node in function.nodes if node.op in keep_ops]
    function.retain(upstream([*needed, *effects.of(function), *kept]))
    return True
