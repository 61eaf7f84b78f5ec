"""Who calls whom."""

from collections import Counter
from collections.abc import Iterable, Iterator

from graphtool.analysis.reach import CycleError, closure, named_functions, toposort
from graphtool.ir.attrs import Attr, Attrs
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.library import Library
from graphtool.ir.node import Node
from graphtool.ir.ops import CASES, IFS, PARTITIONED_CALLS, WHILES
from graphtool.memory import Memo
from graphtool.proto.schema import AttrValue

# The attrs that name the functions to which a node hands its inputs, by position.
_FUNCTION_ATTRS = {
    **dict.fromkeys(PARTITIONED_CALLS, ("f",)),
    **dict.fromkeys(IFS, ("then_branch", "else_branch")),
    **dict.fromkeys(CASES, ("branches",)),
    **dict.fromkeys(WHILES, ("cond", "body")),
}


def callee(library: Library, node: Node) -> Function | None:
    """The function that a direct or partitioned call runs."""
    if node.op in PARTITIONED_CALLS and "f" in node.attrs:
        return library.get(node.attr("f").func.name)
    return library.get(node.op)


def bound_attrs(call: Node) -> Attrs:
    """The values that a call gives to its function's attrs."""
    if call.op not in PARTITIONED_CALLS:
        return call.attrs
    return Attrs((key, Attr.from_value(value)) for key, value in call.attr("f").func.attr.items())


def first_argument(node: Node) -> int:
    """The input that is argument 0: If and Case have their selector first."""
    return int(node.op in IFS or node.op in CASES)


def receivers(library: Library, node: Node) -> list[Function]:
    """The functions that take a node's inputs: of a call, If, Case or While (cond, then body).

    There are none if any is missing or a template, or does not fit the node.
    """
    if node.op in _FUNCTION_ATTRS:
        attrs = filter(None, map(node.attrs.get, _FUNCTION_ATTRS[node.op]))
        found = [library.get(named.name) for attr in attrs for named in attr.functions()]
    elif direct := library.get(node.op):
        found = [direct]
    else:
        return []
    count, outputs = len(node.inputs) - first_argument(node), library.output_types(node) or ()
    fitting = [f for f in found if f and not f.is_template and len(f.args) == count]
    givers = fitting[1:] if node.op in WHILES else fitting
    fits = givers and all(len(f.results) == len(outputs) for f in givers)
    return fitting if fits and len(fitting) == len(found) else []


def is_tied(function: Function) -> bool:
    """Whether its signature has to match that of a gradient, or of another implementation."""
    gradients = function.library.tables.gradient
    return "api_implements" in function.attrs or any(
        function.name in (entry.function_name, entry.gradient_func) for entry in gradients
    )


def set_receivers(node: Node, names: Iterator[str]) -> None:
    """Point a node at other functions, in the order of `receivers`."""
    if node.op not in _FUNCTION_ATTRS:
        node.op = next(names)
    for key in _FUNCTION_ATTRS.get(node.op, ()):
        value = AttrValue.FromString(node.attrs[key].encoded)
        for named in [value.func] if value.HasField("func") else value.list.func:
            named.name = next(names)
        node.attrs = node.attrs.updated({key: Attr.from_value(value)})


def count_uses(bodies: Iterable[Graph]) -> Counter[str]:
    """How often nodes name each function, or op."""
    names: Memo[tuple[str, Attrs], list[str]] = Memo(
        lambda kind: [kind[0], *(function.name for function in kind[1].functions())]
    )
    return Counter(name for body in bodies for n in body.nodes for name in names[n.op, n.attrs])


def recursive_functions(library: Library) -> set[str]:
    uses = {
        f.name: sorted(filter(library.get, named_functions(f.nodes))) for f in library.functions
    }
    users: dict[str, list[str]] = {name: [] for name in uses}
    for name, used in uses.items():
        for other in used:
            users[other].append(name)
    found: set[str] = set()
    while True:
        try:
            toposort({name: used for name, used in uses.items() if name not in found})
            return found
        except CycleError as error:
            found |= closure(error.cycle, uses.__getitem__) & closure(
                error.cycle, users.__getitem__
            )
