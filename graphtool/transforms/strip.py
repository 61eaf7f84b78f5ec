from collections.abc import Callable, Sequence
from functools import cache
from typing import Annotated

from google.protobuf.message import Message

from graphtool.analysis.effects import Effects
from graphtool.analysis.interface import chosen_fetches
from graphtool.analysis.order import topological
from graphtool.errors import GraphError, UsageError, no_such, quoted
from graphtool.ir.attrs import Attr, Attrs, Weights
from graphtool.ir.dtypes import value_type
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.references import COLOCATION
from graphtool.proto.schema import AttrValue, NodeDef
from graphtool.rewrite.bypass import bypass
from graphtool.rewrite.cleanup import sweeping
from graphtool.steps import Option, transform

_CHECKS = ("Assert", "CheckNumerics", "CheckNumericsV2", "Print", "PrintV2")


def _check_options(**options: object) -> None:
    if not any(options.values()):
        raise UsageError("say what to strip", "such as --devices: see graphtool strip --help")


@transform("Edit", new_interface=True, check_options=_check_options)
def strip(
    graph: Graph,
    *,
    devices: Annotated[bool, Option("Device assignments.")] = False,
    colocation: Annotated[bool, Option("Colocation groups.")] = False,
    default_attrs: Annotated[bool, Option("Attrs whose value is the default.")] = False,
    debug_info: Annotated[bool, Option("Stack traces and original node names.")] = False,
    checks: Annotated[bool, Option("Assert, CheckNumerics and Print nodes.")] = False,
    unknown_fields: Annotated[bool, Option("Protobuf fields that the schema lacks.")] = False,
    attr: Annotated[
        Sequence[str], Option("The attr of this name. Repeatable.", "NAME", commas=True)
    ] = (),
) -> None:
    """Remove what a deployed graph does not need.

    Function bodies are included. An attr that belongs to a node's op goes only where it has its
    default value, since the node would otherwise compute something else.

    Example: graphtool strip model.pb --devices --default-attrs --attr _output_shapes -o lean.pb
    """
    if checks:
        effects = Effects(graph.library)
        for body in graph.bodies():
            _strip_checks(body, effects)
    for node in (node for body in graph.with_functions() for node in body.nodes):
        if devices:
            node.device = ""
        if colocation or COLOCATION in attr:
            node.colocated_with = ()
    if attr or default_attrs or colocation:
        _strip_attrs(graph, {*attr, *[COLOCATION] * colocation}, default_attrs)
    if debug_info:
        graph.header.ClearField("debug_info")
        _edit_extras(graph, lambda rest: rest.ClearField("experimental_debug_info"))
    if unknown_fields:
        _strip_unknown_fields(graph)


def _strip_checks(body: Graph, effects: Effects) -> None:
    """A check first turns into a node that only passes its inputs on, so that no effect is lost."""
    if not any(node.op in _CHECKS for node in body.nodes):
        return
    chosen = {port.node for port in chosen_fetches(body)}
    with sweeping(body, effects) as protected:
        names, made, targets = body.name_pool(), set(), []
        for node in [node for node in topological(body) if node.op in _CHECKS]:
            library, holder = body.library, node
            if node in protected and not library.output_types(node):
                holder = body.add(Node(names.fresh(f"{node}/inputs"), "", controls=node.controls))
                targets.append(node)
            holder.forward(node.inputs, map(value_type, library.input_types(node) or ()))
            made.add(holder)
            if holder is not node:
                node.become("NoOp")
                node.controls = (holder,)
        bypass(body, effects.of(body), protected, made=made)
        idle = {node for node in targets if not node.controls}
        if isinstance(body, Function):
            body.set_control_results(
                {k: n for k, n in body.control_results.items() if n not in idle}
            )
        elif len(idle) < len(body.nodes):
            idle -= chosen
        body.remove(idle.difference(control for node in body.nodes for control in node.controls))


def _strip_attrs(graph: Graph, names: set[str], defaults_too: bool) -> None:
    seen: set[str] = set()

    def stripped(op: str, attrs: Attrs) -> Attrs:
        seen.update(attrs)
        signature = graph.library.signatures[op]
        defaults = signature.defaults if signature else {}
        for name in sorted(names.intersection(attrs, signature.attr_names if signature else ())):
            if attrs[name] != defaults.get(name):
                node = min(
                    str(n)
                    for b in graph.with_functions()
                    for n in b.nodes
                    if n.attrs is attrs and n.op == op
                )
                raise GraphError(f"{op} node {quoted(node)} needs its attr {quoted(name)}")
        return attrs.where(
            lambda k, v: k not in names and not (defaults_too and v == defaults.get(k))
        )

    for body in graph.with_functions():
        body.edit_attrs(stripped)
    for function in graph.library.functions:
        function.attrs = stripped("", function.attrs)
        kept = {position: stripped("", attrs) for position, attrs in function.arg_attrs.items()}
        function.arg_attrs = {position: attrs for position, attrs in kept.items() if attrs}
    for name in sorted(names - seen - {COLOCATION}):
        graph.tell(f"no attr is named {quoted(name)}. {no_such('attr', name, seen).hint}".strip())


def _edit_extras(graph: Graph, edit: Callable[[NodeDef], object]) -> None:
    @cache
    def edited(extra: bytes) -> bytes:
        edit(rest := NodeDef.FromString(extra))
        return rest.SerializeToString()

    for body in graph.with_functions():
        for node in body.nodes:
            node.extra = node.extra and edited(node.extra)


def _strip_unknown_fields(graph: Graph) -> None:
    def known(attr: Attr) -> Attr:
        if isinstance(attr, Weights):
            attr.header.DiscardUnknownFields()
            return attr
        (value := AttrValue.FromString(attr.encoded)).DiscardUnknownFields()
        return Attr.from_value(value)

    def all_known(_: str, attrs: Attrs) -> Attrs:
        return Attrs((name, known(attr)) for name, attr in attrs.items())

    _edit_extras(graph, lambda rest: rest.DiscardUnknownFields())
    messages: list[Message] = [graph.header, graph.library.tables]
    for body in graph.with_functions():
        body.edit_attrs(all_known)
    for function in graph.library.functions:
        function.extra, function.attrs = b"", all_known("", function.attrs)
        function.arg_attrs = {k: all_known("", attrs) for k, attrs in function.arg_attrs.items()}
        messages.append(function.signature)
    for message in messages:
        message.DiscardUnknownFields()
