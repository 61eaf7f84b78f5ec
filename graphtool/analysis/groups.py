"""Groups of nodes that are to become calls, and the edges that cross their borders."""

from collections.abc import Iterable, Sequence

from graphtool.analysis.interface import Interface
from graphtool.ir.attrs import Attrs
from graphtool.ir.dtypes import is_ref
from graphtool.ir.graph import Graph
from graphtool.ir.node import CONTROL, Node, Port
from graphtool.ir.ops import ARGS, PLACEHOLDERS, RETVALS, TRANSFERS
from graphtool.memory import Memo


class Group:
    def __init__(self, name: str, members: list[Node]) -> None:
        self.name = name
        self.members = members  # In topological order.
        self.clear_border()

    def clear_border(self) -> None:
        self.args: dict[Port, Node] = {}  # Each tensor that comes in, with a member that reads it.
        self.results: dict[Port, None] = {}
        self.controls_in: dict[Node, None] = {}
        self.controls_out: dict[Node, None] = {}
        self.fetched: dict[Node, int] = {}  # How many ports must stay fetchable by the old name.


def membership(groups: Iterable[Group]) -> dict[Node, Group]:
    return {node: group for group in groups for node in group.members}


def trace_borders(order: Sequence[Node], groups: Sequence[Group], fetches: Iterable[Port]) -> None:
    group_of = membership(groups).get
    for group in groups:
        group.clear_border()
    for node in order:
        home = group_of(node)
        for port in node.inputs:
            if (source := group_of(port[0])) is not home:
                if home:
                    home.args.setdefault(port, node)
                if source:
                    source.results[port] = None
        for control in node.controls:
            if (source := group_of(control)) is not home:
                if home:
                    home.controls_in[control] = None
                if source:
                    source.controls_out[control] = None
    for node, index in fetches:
        if home := group_of(node):
            home.fetched[node] = max(home.fetched.get(node, 0), index + 1)
            home.results.update(dict.fromkeys(map(node.out, range(index + 1))))
            if index == CONTROL:
                home.controls_out[node] = None


def immovable(graph: Graph, ends: Interface) -> dict[Node, str]:
    """The nodes that cannot live in a function body, each with the reason."""

    def reason(kind: tuple[str, Attrs]) -> str:
        op, attrs = kind
        if op in PLACEHOLDERS or op in ARGS or op in RETVALS or op in TRANSFERS:
            return "a run reaches it by name"
        if (signature := graph.library.signatures[op]) is None:
            return ""
        if "shared_name" in signature.attr_names or op == "TemporaryVariable":
            return "it names state, such as a variable"
        types = (*(signature.input_types[attrs] or ()), *(signature.output_types[attrs] or ()))
        return "a reference cannot cross a call" if any(map(is_ref, types)) else ""

    reasons = Memo(reason)
    found = {
        node: why
        for node in graph.nodes
        if node.op != "Const" and (why := reasons[node.op, node.attrs])
    }
    defaults = [port.node for node in found if node.op in PLACEHOLDERS for port in node.inputs]
    found.update((node, "it is a feed's default") for node in defaults if node.op == "Const")
    return found | {port.node: "it is fed" for port in ends.feeds}
