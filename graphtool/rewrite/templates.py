"""Giving a function's attrs, such as `$T`, their values."""

from graphtool.errors import GraphError, quoted
from graphtool.ir.attrs import Attr, Attrs
from graphtool.ir.dtypes import UNKNOWN
from graphtool.ir.function import Function
from graphtool.ir.node import Node, Port, copy_nodes
from graphtool.ir.ops import Signature
from graphtool.ir.references import spell_in_body
from graphtool.proto.schema import AttrValue, OpDef


def instantiate(template: Function, given: Attrs) -> Function:
    """A function without attrs, with one argument or result for each element of a list.

    It has the template's name, and is not added to the library.
    """
    library, signature = template.library, Signature(template.signature)
    values = signature.defaults.updated(given)
    function = Function(
        OpDef(name=template.name, is_stateful=template.signature.is_stateful), library
    )

    def elements(arg: OpDef.ArgDef) -> list[tuple[str, int]]:
        types = signature.arg_types(arg, values)
        if types is None or UNKNOWN in types:
            raise GraphError(f"nothing gives a type to {quoted(arg.name)} of {template.title}")
        return [(f"{arg.name}_{k}" if len(types) > 1 else arg.name, t) for k, t in enumerate(types)]

    args = {
        old: [function.add_arg(name, dtype).out() for name, dtype in elements(arg)]
        for old, arg in zip(template.args, template.signature.input_arg, strict=True)
    }
    copies = copy_nodes(template.inner_nodes())
    for copy in copies.values():
        copy.attrs = Attrs((k, _bound(attr, values, template)) for k, attr in copy.attrs.items())

    def expand(port: Port) -> list[Port]:
        """The tensors that a reference stands for: one, or a whole list."""
        spelling = spell_in_body(port, args, library)[len(port.node.name) :]
        if port.node in args:
            named = {f":{k}": tensor for k, tensor in enumerate(args[port.node])}
        else:
            node = copies.get(port.node, port.node)
            library.require(node)
            named = {name: node.out(k) for name, k in library.output_indices(node).items()}
        found = [
            tensor for name, tensor in named.items() if spelling in (name, name.rpartition(":")[0])
        ]
        if not found and spelling.count(":") > 1:
            raise GraphError(f"{template.title} has no tensor {quoted(port.node.name + spelling)}")
        return found

    def heirs(node: Node) -> list[Node]:
        return [port.node for port in args[node]] if node in args else [copies.get(node, node)]

    for node, copy in copies.items():
        copy.inputs = tuple(tensor for port in node.inputs for tensor in expand(port))
        copy.controls = tuple(heir for control in node.controls for heir in heirs(control))
        copy.colocated_with = tuple(h for target in node.colocated_with for h in heirs(target))
    function.nodes += copies.values()
    for result, arg in zip(template.results, template.signature.output_arg, strict=True):
        tensors = [tensor for port in result.inputs for tensor in expand(port)]
        if len(tensors) != len(parts := elements(arg)):
            raise GraphError(f"the ret for {quoted(result)} of {template.title} does not fit it")
        for (name, dtype), tensor in zip(parts, tensors, strict=True):
            function.add_result(name, dtype, tensor)
    function.set_control_results(
        {label: heir for label, node in template.control_results.items() for heir in heirs(node)}
    )
    function.attrs = template.attrs
    return function


def _bound(attr: Attr, values: Attrs, template: Function) -> Attr:
    if attr.kind != "placeholder" and not attr.functions():
        return attr
    root = AttrValue.FromString(attr.encoded)
    pending = [root]
    while pending:
        value = pending.pop()
        if value.HasField("placeholder"):
            if value.placeholder not in values:
                raise GraphError(
                    f"nothing gives a value to the attr {quoted(value.placeholder)} "
                    f"of {template.title}"
                )
            value.CopyFrom(values[value.placeholder].value)
        else:
            for function in [value.func] if value.HasField("func") else value.list.func:
                pending += function.attr.values()
    return Attr.from_value(root)
