"""The values that a checkpoint holds for a graph's variables."""

from collections.abc import Hashable, Mapping
from functools import cache
from typing import NamedTuple

from graphtool.analysis.effects import is_handle
from graphtool.analysis.reach import upstream
from graphtool.analysis.resources import source_of, state_key, state_name
from graphtool.analysis.shapes import fits_shape, variable_type
from graphtool.errors import GraphError, listing, printable, quoted
from graphtool.io.checkpoint import Checkpoint, find_prefix
from graphtool.io.load import load
from graphtool.io.save import too_large
from graphtool.ir.attrs import Attrs
from graphtool.ir.dtypes import STRING, dtype_name, shape_text
from graphtool.ir.graph import Graph
from graphtool.ir.library import Library
from graphtool.ir.node import Node, Port
from graphtool.ir.ops import VARIABLES
from graphtool.ir.order import sorted_by_name
from graphtool.ir.references import parse_tensor
from graphtool.ir.tensors import Array, const_attrs, read_tensor
from graphtool.proto.wire import MOST_BYTES
from graphtool.rewrite.assets import path_attrs
from graphtool.rewrite.cleanup import remove_unused_functions
from graphtool.rewrite.inlining import inline_calls


class Saved(NamedTuple):
    key: bytes
    part: bytes = b""


def read_variables(
    graph: Graph, assets: Mapping[Node, str], given: str | None
) -> dict[Node, Attrs]:
    """For each variable, the attrs of a Const with its value. `given` says where to look."""
    nodes = (node for body in graph.bodies() for node in body.nodes)
    states = sorted_by_name(n for n in nodes if n.op in VARIABLES or n.op.startswith("Mutable"))
    plan = _restore_plan(graph) if states else {}
    checkpoint = cache(lambda: Checkpoint(find_prefix(given, graph.origin)))
    values: dict[Node, Attrs] = {}
    for node in states:
        try:
            if node in assets:
                values[node] = path_attrs(assets[node])
            elif node.op in VARIABLES:
                saved = _saved_as(node, plan)
                values[node] = _checked(node, *checkpoint().read(*saved))
            elif state_key(node) in plan:
                raise GraphError("it is a mutable table, whose contents are in the checkpoint")
        except GraphError as error:
            cause = ": ".join(filter(None, (printable(error.file), error.message)))
            raise GraphError(f"cannot freeze {quoted(node)}: {cause}", error.hint) from None
    sizes = {node.name: attrs["value"].size for node, attrs in values.items()}
    if sum(sizes.values()) > MOST_BYTES:
        raise too_large(sum(sizes.values()), sizes)
    return values


def _saved_as(variable: Node, plan: Mapping[Hashable, set[Saved]]) -> Saved:
    """Without a restore op to follow, the key is the variable's name, as a v1 Saver has it."""
    if not plan:
        return Saved((state_name(variable) or (b"", variable.name.encode()))[1])
    if state_key(variable) not in plan:
        raise GraphError("the graph's restore op gives it no value, as with a local variable")
    first, *others = sorted(plan[state_key(variable)])
    if others:
        keys = listing(saved.key.decode(errors="replace") for saved in (first, *others))
        raise GraphError(
            f"its restore ops disagree on its key: {keys}",
            "freeze the .meta file, which says which one counts",
        )
    return first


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


def _restore_plan(graph: Graph) -> dict[Hashable, set[Saved]]:
    """Which key fills which state, as the restore op of the graph's file has it.

    The file is read again, because earlier steps may have pruned that op away.
    """
    origin = graph.origin
    if not origin.content:
        return {}
    whole = load(origin.content, tags=origin.meta.meta_info_def.tags[:] if origin.meta else ())
    whole.feeds = whole.fetches = ()
    if origin.meta and (name := origin.meta.saver_def.restore_op_name):
        roots = [node for node in whole.nodes if node.name == parse_tensor(name)[0]]
        whole.retain(upstream(roots))
    remove_unused_functions(whole)
    inline_calls(whole)
    library = whole.library
    plan: dict[Hashable, set[Saved]] = {}
    for node in whole.ordered():
        if len(node.inputs) > 1 and is_handle(library.dtype(node.inputs[0])):
            restore, index = source_of(library, node.inputs[1])
            if restore.op == "RestoreV2":
                keys, parts = (_strings(library, port) for port in restore.inputs[1:3])
                if index < min(len(keys), len(parts)):
                    state = state_key(source_of(library, node.inputs[0]).node)
                    plan.setdefault(state, set()).add(Saved(keys[index], parts[index]))
    return plan


def _strings(library: Library, port: Port) -> list[bytes]:
    tensor = read_tensor(source_of(library, port).node.attrs.get("value"))
    return list(tensor.first(1 << 20)) if tensor and tensor.dtype == STRING else []
