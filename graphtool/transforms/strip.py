from collections.abc import Callable, Sequence
from functools import cache
from typing import Annotated

from google.protobuf.message import Message

from graphtool.analysis.effects import Effects
from graphtool.errors import GraphError, UsageError, no_such, quoted
from graphtool.ir.attrs import Attr, Attrs, Weights
from graphtool.ir.graph import Graph
from graphtool.ir.references import COLOCATION
from graphtool.proto.schema import AttrValue, NodeDef
from graphtool.rewrite.checks import strip_checks
from graphtool.steps import Option, transform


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
            strip_checks(body, effects)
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
