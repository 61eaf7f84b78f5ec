"""Retyping all that a variable's handle or reference passes through, once it is a constant."""

from collections.abc import Mapping
from typing import NamedTuple

from graphtool.analysis.calls import first_argument, receivers, set_receivers
from graphtool.analysis.effects import is_handle
from graphtool.analysis.frames import uses_v1_flow
from graphtool.analysis.order import topological
from graphtool.analysis.shapes import INPUT_SHAPES, OUTPUT_SHAPES
from graphtool.errors import GraphError, printable, quoted
from graphtool.ir.attrs import TRUE_ATTRS, Attr, Attrs, int32_attrs, type_attrs
from graphtool.ir.dtypes import INT32, RESOURCE, shape_to_proto
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.names import NamePool
from graphtool.ir.node import Node, Port
from graphtool.ir.ops import MERGES, RETVALS, V1_FLOW, WHILES
from graphtool.ir.order import by_name
from graphtool.rewrite.pivots import pivot
from graphtool.rewrite.signatures import READ_ONLY_INPUTS, edit_lists


class Value(NamedTuple):
    """What a tensor holds, now that it is no handle any more."""

    dtype: int
    variable: str


Values = dict[int, Value]  # By position.


class Freezer:
    def __init__(self, graph: Graph, constants: Mapping[Node, Attrs]) -> None:
        """`constants` gives the attrs of the Const that each variable node becomes."""
        self._graph, self._library = graph, graph.library
        self._has_v1_flow = uses_v1_flow(graph)
        self._constants = constants
        self._specialized: dict[
            tuple[Function, frozenset[tuple[int, Value]]], tuple[str, Values]
        ] = {}

    def freeze(self) -> None:
        for body in (*sorted(self._library.functions, key=by_name), self._graph):
            frozen = {}
            for node in filter(self._constants.__contains__, body.nodes):
                node.become("Const", (), self._constants[node])
                frozen[node.out()] = Value(node.attr("dtype").type, node.name)
            for value in self._retype(body, frozen).values() if frozen else ():
                raise GraphError(
                    f"cannot freeze {quoted(value.variable)}: {body.title} returns its handle"
                )

    def _retype(self, body: Graph, frozen: dict[Port, Value]) -> Values:
        """Returns the results of a function that are now values."""
        names, order = body.name_pool(), topological(body)
        for node in order:
            if frozen.keys().isdisjoint(node.inputs):
                continue
            takes = self._library.require(node).input_types[node.attrs] or ()
            pairs = enumerate(zip(node.inputs, takes, strict=False))
            given = {
                k: frozen[port] for k, (port, dtype) in pairs if port in frozen and is_handle(dtype)
            }
            if given and node.op not in RETVALS:
                outputs = self._retype_node(body, node, given, names)
                frozen.update((node.out(index), value) for index, value in outputs.items())
        for node in (node for node in order if node.op in MERGES and node.out() in frozen):
            value = frozen[node.out()]
            if any(p not in frozen or frozen[p].dtype != value.dtype for p in node.inputs):
                raise _refusal(node, value, "merges it with a handle that is not frozen alike")
        results = (
            body.results if isinstance(body, Function) else [n for n in order if n.op in RETVALS]
        )
        return {
            k: frozen[r.inputs[0]]
            for k, r in enumerate(results)
            if r.inputs[0] in frozen and r.attr("T").type == RESOURCE
        }

    def _retype_node(self, body: Graph, node: Node, given: Values, names: NamePool) -> Values:
        """Returns the outputs that were handles, and are now values."""
        value = next(iter(given.values()))
        if receivers(self._library, node):
            return self._retype_call(node, given)
        if node.op == "IdentityN":
            node.become(
                node.op, node.inputs, _retyped(node.attrs, "T", given).without(OUTPUT_SHAPES)
            )
            return given
        if node.op in V1_FLOW or node.op in ("Identity", "RefIdentity"):
            count = 1 if node.op in MERGES else len(self._library.output_types(node) or ())
            attrs = node.attrs.updated(type_attrs(value.dtype)).without(OUTPUT_SHAPES)
            node.become(node.op.removeprefix("Ref"), node.inputs, attrs)
            return dict.fromkeys(range(count), value)
        self._read_plainly(body, node, value, len(given), names)
        return {}

    def _read_plainly(
        self, body: Graph, node: Node, value: Value, count: int, names: NamePool
    ) -> None:
        dtype = Attr.of(type=value.dtype)
        indices = Attrs(Tparams=dtype).updated(
            node.attrs.where(lambda key, _: key in ("Tindices", "batch_dims"))
        )
        match node.op:
            case "ReadVariableOp" | "_ReadVariablesOp" if count == len(node.inputs):
                node.forward(node.inputs, self._library.output_types(node) or ())
            case "ResourceGather":
                axis = Node(
                    names.fresh(f"{node}/axis"),
                    "Const",
                    attrs=int32_attrs(node.attr("batch_dims").i),
                )
                axis.controls = (node.inputs[0].node,) * self._has_v1_flow  # To be in its loop.
                attrs = indices.updated(Taxis=Attr.of(type=INT32))
                node.become("GatherV2", [*node.inputs, body.add(axis).out()], attrs)
            case "ResourceGatherNd":
                node.become("GatherNd", node.inputs, indices)
            case "VariableShape":
                node.become(
                    "Shape",
                    node.inputs,
                    Attrs(T=dtype, out_type=Attr.from_value(node.attr("out_type"))),
                )
            case "VarIsInitializedOp" | "IsVariableInitialized" | "DisableCopyOnRead":
                node.wait_for([pivot(body, node.inputs[0], names)])
                node.become(
                    *(("NoOp",) if node.op == "DisableCopyOnRead" else ("Const", (), TRUE_ATTRS))
                )
            case _:
                raise _refusal(node, value, "writes it, or needs its handle")

    def _retype_call(self, node: Node, given: Values) -> Values:
        args = {position - first_argument(node): value for position, value in given.items()}
        versions = [self._specialize(function, args) for function in receivers(self._library, node)]
        outputs = versions[-1][1]
        promised = [args] if node.op in WHILES else [results for _, results in versions]
        if any(_types(other) != _types(outputs) for other in promised):
            raise _refusal(node, next(iter(given.values())), "may give it or another handle")
        set_receivers(node, (name for name, _ in versions))
        attrs = _retyped(
            _retyped(node.attrs, "Tin", args), "T" if node.op in WHILES else "Tout", outputs
        )
        shapes = ["output_shapes", OUTPUT_SHAPES]
        count = len(self._library[versions[-1][0]].results)
        attrs = edit_lists(
            attrs,
            shapes,
            count,
            lambda items: [
                shape_to_proto(None) if k in outputs else s for k, s in enumerate(items)
            ],
        )
        node.become(node.op, node.inputs, attrs.without(READ_ONLY_INPUTS))
        return outputs

    def _specialize(self, original: Function, args: Values) -> tuple[str, Values]:
        """A copy that takes these values, and which of its results are values."""
        key = (
            original,
            frozenset((position, Value(value.dtype, "")) for position, value in args.items()),
        )
        if key in self._specialized:
            name, results = self._specialized[key]
            if not name:
                raise GraphError(
                    f"cannot freeze a variable that the recursive {original.title} takes"
                )
            return name, results
        self._specialized[key] = "", {}
        function = original.copy(self._library.fresh_name(f"{original.name}_frozen"))
        # A twin that TensorFlow may swap in would still take handles.
        function.attrs = function.attrs.without(
            INPUT_SHAPES, "api_implements", "api_preferred_device"
        )
        results = self._retype(
            function, {function.args[k].out(): value for k, value in args.items()}
        )
        function.retype(_types(args), _types(results))
        self._library.add(function)
        self._specialized[key] = function.name, results
        return function.name, results


def _types(values: Values) -> dict[int, int]:
    return {position: value.dtype for position, value in values.items()}


def _retyped(attrs: Attrs, key: str, values: Values) -> Attrs:
    types = _types(values)
    return edit_lists(
        attrs,
        [key],
        len(attrs[key].value.list.type) if key in attrs else 0,
        lambda old: [types.get(k, t) for k, t in enumerate(old)],
    )


def _refusal(node: Node, value: Value, problem: str) -> GraphError:
    return GraphError(
        f"cannot freeze {quoted(value.variable)}: {quoted(node)} ({printable(node.op)}) {problem}",
        "if a flag such as is_training decides that, fix it first: "
        "graphtool run MODEL bind --set FLAG=false simplify freeze",
    )
