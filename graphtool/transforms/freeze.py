import os
from collections.abc import Hashable, Mapping
from functools import cache
from typing import Annotated

import numpy as np

from graphtool.analysis.effects import Effect, Effects, is_handle
from graphtool.analysis.interface import require_fetches, resolve
from graphtool.analysis.reach import upstream
from graphtool.analysis.resources import source_of, state_name
from graphtool.analysis.shapes import fits_shape, variable_type
from graphtool.errors import GraphError, printable, quoted
from graphtool.io.checkpoint import Checkpoint, find_prefix
from graphtool.io.save import too_large
from graphtool.ir.attrs import Attrs
from graphtool.ir.dtypes import STRING, dtype_name, shape_text
from graphtool.ir.graph import Graph
from graphtool.ir.names import NamePool, legal
from graphtool.ir.node import CONTROL, Node, Port
from graphtool.ir.ops import ARGS, RETVALS, VARIABLES
from graphtool.ir.order import sorted_by_name
from graphtool.ir.tensors import Array, const_attrs
from graphtool.proto.wire import MOST_BYTES
from graphtool.rewrite.branches import resolve_branches
from graphtool.rewrite.calls import tensor_type
from graphtool.rewrite.cleanup import remove_unused_functions
from graphtool.rewrite.freezing import Freezer
from graphtool.rewrite.inlining import inline_calls
from graphtool.rewrite.naming import rename_nodes
from graphtool.rewrite.restoring import Saved, bind_assets, identity, restore_plan, setup_nodes
from graphtool.steps import Option, transform
from graphtool.transforms.prune import prune


@transform("Deploy", new_interface=True)
def freeze(
    graph: Graph,
    *,
    checkpoint: Annotated[
        str | None, Option("A checkpoint prefix, or a folder that has one.", "PATH")
    ] = None,
) -> None:
    """Turn variables into constants, with the values in a checkpoint.

    The checkpoint is the SavedModel's own, or the one beside a .meta file. Calls are inlined, the
    graph is pruned to its fetches, and inputs and outputs take the names of the signature's keys. A
    variable that is written on the way to a fetch is refused. If lookup tables need filling, the
    node that does so stays, and is reported.

    Example: graphtool freeze export/ -o frozen.pb
    """
    fetches = [port.node for port in require_fetches(graph)]
    assets, setup = bind_assets(graph), setup_nodes(graph)
    if setup:  # As a sink, it holds on to the setup through inlining.
        setup = [graph.add(Node(graph.name_pool().fresh("setup"), "NoOp", controls=tuple(setup)))]
    _keep_only(graph, [*fetches, *setup])
    remove_unused_functions(graph)
    inline_calls(graph)
    while resolve_branches(graph):
        inline_calls(graph)
    keys = _signature_keys(graph)
    _keep_setup(graph, upstream(fetches), upstream(setup))
    prune(graph)

    states = [
        node
        for body in graph.bodies()
        for node in sorted_by_name(body.nodes)
        if node.op in VARIABLES or node.op.startswith("Mutable")
    ]
    if states:
        Freezer(graph, _read_values(graph, states, assets, checkpoint)).freeze()
        remove_unused_functions(graph)
    for path in sorted({assets[node] for node in graph.nodes if node in assets}):
        graph.tell(f"the graph reads the asset file {quoted(path)}")
    _name_by_keys(graph, keys)


def _keep_only(graph: Graph, roots: list[Node]) -> None:
    """A rough cut, which leaves the interface to `prune`."""
    ends = [node for node in graph.nodes if node.op in ARGS or node.op in RETVALS]
    graph.retain(upstream([*roots, *ends, *(port.node for port in resolve(graph, graph.feeds))]))


def _keep_setup(graph: Graph, needed: set[Node], setup: set[Node]) -> None:
    """What fills a table leads to no fetch, yet without it the table is empty."""
    library, effects = graph.library, Effects(graph.library)
    everywhere = [*needed, *(node for function in library.functions for node in function.nodes)]
    used = {
        identity(n)
        for n in everywhere
        if n.op not in VARIABLES and not n.inputs and is_handle(library.dtype(n.out()))
    }
    fillers = [
        node
        for node, effect in effects.of(graph).items()
        if effect >= Effect.WRITE
        and node in setup
        and node not in needed
        and any(
            identity(source_of(library, port).node) in used
            for port in node.inputs
            if is_handle(library.dtype(port))
        )
    ]
    if fillers:
        _keep_only(graph, [*needed, *fillers])
        name = graph.name_pool().fresh("init_all_tables")
        graph.fetches = [*(graph.fetches or map(str, require_fetches(graph))), name]
        graph.add(Node(name, "NoOp", controls=tuple(fillers)))
        graph.tell(f"run {quoted(name)} once before anything else, to fill the lookup tables")


def _read_values(
    graph: Graph, states: list[Node], assets: Mapping[Node, str], given: str | None
) -> dict[Node, Attrs]:
    plan = restore_plan(graph)
    checkpoint = cache(lambda: Checkpoint(find_prefix(given, graph.origin)))
    values: dict[Node, Attrs] = {}
    for node in states:
        try:
            if node in assets:
                values[node] = const_attrs(np.array(os.fsencode(assets[node]), object), STRING)
            elif node.op in VARIABLES:
                saved = _saved_as(node, plan)
                values[node] = _checked(node, *checkpoint().read(*saved))
            elif identity(node) in plan:
                raise GraphError("it is a mutable table, whose contents are in the checkpoint")
        except GraphError as error:
            cause = ": ".join(filter(None, (printable(error.file), error.message)))
            raise GraphError(f"cannot freeze {quoted(node)}: {cause}", error.hint) from None
    sizes = {node.name: attrs["value"].size for node, attrs in values.items()}
    if sum(sizes.values()) > MOST_BYTES:
        raise too_large(sum(sizes.values()), sizes)
    return values


def _saved_as(variable: Node, plan: Mapping[Hashable, Saved]) -> Saved:
    """Without a restore op to follow, the key is the variable's name, as a v1 Saver has it."""
    if not plan:
        return Saved((state_name(variable) or (b"", variable.name.encode()))[1])
    if identity(variable) not in plan:
        raise GraphError("the graph's restore op gives it no value, as with a local variable")
    return plan[identity(variable)]


def _checked(variable: Node, array: Array, dtype: int) -> Attrs:
    declared, shape = variable_type(variable)
    if variable.op == "Variable" and shape == ():  # In this old op, that also meant unknown.
        shape = None
    if declared != dtype or not fits_shape(array.shape, shape):
        raise GraphError(
            f"it is {dtype_name(declared)}{shape_text(shape)}, "
            f"and the checkpoint holds {dtype_name(dtype)}{shape_text(array.shape)}"
        )
    return const_attrs(array, dtype)


def _signature_keys(graph: Graph) -> list[list[list[str]]]:
    """For each declared feed, and each fetch, its keys. Pruning may rename them, but keeps order."""
    sides = zip((graph.feeds, graph.fetches), graph.origin.chosen_signature, strict=True)
    return [
        [
            [
                key
                for key, tensor in by_key.items()
                if tensor.removesuffix(":0") == name.removesuffix(":0")
            ]
            for name in names
        ]
        for names, by_key in sides
    ]


def _name_by_keys(graph: Graph, keys: list[list[list[str]]]) -> None:
    """Each input's Placeholder is renamed, and each output gets an Identity."""
    sides = [
        {
            key: resolve(graph, [name])[0]
            for name, own in zip(names, side, strict=False)
            for key in own
        }
        for names, side in zip((graph.feeds, graph.fetches), keys, strict=True)
    ]
    inputs = {port.node: key for key, port in reversed(sides[0].items())}
    outputs: dict[Node, str] = {}
    aliases: dict[Port, list[Node]] = {}
    for key, port in sides[1].items():
        if port.index == CONTROL or (str(port) == key and port.node not in inputs):
            outputs.setdefault(port.node, key)
        else:
            alias = graph.add(Node("", ""))
            alias.forward([port], [tensor_type(graph.library, port)])
            outputs[alias] = key
            aliases.setdefault(port, []).append(alias)
    fetched = [
        [alias.out() for alias in aliases.get(port, ())] or [port]
        for port in resolve(graph, graph.fetches)
    ]
    fed, public = resolve(graph, graph.feeds), NamePool()
    names = {node: public.fresh(legal(key)) for node, key in (*inputs.items(), *outputs.items())}
    clashing = sorted_by_name(n for n in graph.nodes if n.name in public.taken and n not in names)
    public.taken.update(node.name for node in graph.nodes)
    rename_nodes(graph, names | {node: public.fresh(node.name) for node in clashing})
    graph.feeds, graph.fetches = (
        list(map(str, fed)),
        [str(port) for ports in fetched for port in ports],
    )
    for kind, named in (("input", inputs), ("output", outputs)):
        for node, key in named.items():
            (graph.explain if node.name == key else graph.tell)(
                f"{kind} {quoted(key)} is {quoted(node)}"
            )
    graph.origin = graph.origin._replace(signatures={}, signature=None)
