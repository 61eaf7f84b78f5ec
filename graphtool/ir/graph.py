"""The graph: a main graph or a function body."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from graphtool.errors import GraphError, no_such
from graphtool.ir.attrs import Attrs
from graphtool.ir.library import Library
from graphtool.ir.names import NamePool
from graphtool.ir.node import MissingNode, Node, Port
from graphtool.ir.order import by_name, canonical_order
from graphtool.ir.origin import Origin
from graphtool.ir.placement import release_colocation
from graphtool.memory import Memo
from graphtool.proto.schema import GraphDef


class Note(NamedTuple):
    text: str
    important: bool  # Otherwise it is a detail, which the command line shows with -v.


class Graph:
    """Nodes in any order, with the library that they draw on and the interface that users see."""

    def __init__(self, nodes: Iterable[Node] = (), library: Library | None = None) -> None:
        self.nodes = list(nodes)
        self.library = library or Library()
        self.feeds: Sequence[str] = ()  # Declared tensor names. Without any, defaults apply.
        self.fetches: Sequence[str] = ()
        self.header = GraphDef()  # Versions, debug info and unknown fields.
        self.origin = Origin()
        self.notes: list[Note] = []
        self.misordered: list[Node] = []  # In the file, these had data after a control input.

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.nodes)} nodes>"

    def __getitem__(self, name: str) -> Node:
        """The node of a name, by a scan. To look up many, use `by_name()`."""
        for node in self.nodes:
            if node.name == name:
                return node
        raise self.no_such_node(name)

    def no_such_node(self, name: str) -> GraphError:
        error = no_such("node", name, self.by_name(), "graphtool nodes lists them all")
        for function in self.library.functions:
            if function is not self and name.partition("@")[0] in function.by_name():
                error.hint = f"{function.title} has one: inline first, and look for its new name"
        return error

    @property
    def title(self) -> str:
        """How messages speak of it."""
        return "the main graph"

    def by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    def bodies(self) -> list[Graph]:
        """This graph and its functions, except templates, whose ports depend on the caller."""
        functions = sorted(self.library.functions, key=by_name)
        return [self, *(function for function in functions if not function.is_template)]

    def with_functions(self) -> list[Graph]:
        """This graph and every function, for work that does not look at ports."""
        return [self, *self.library.functions]

    def ordered(self) -> list[Node]:
        """The nodes in canonical order: producers first, whatever order the file had."""
        return canonical_order(self.nodes)

    def consumers(self) -> defaultdict[Node, list[Node]]:
        """Who waits for each node right now, once per edge."""
        consumers = defaultdict(list)
        for node in self.nodes:
            for producer, _ in node.inputs:
                consumers[producer].append(node)
            for producer in node.controls:
                consumers[producer].append(node)
        return consumers

    def name_pool(self) -> NamePool:
        return NamePool(map(by_name, self.nodes))

    def add(self, node: Node) -> Node:
        self.nodes.append(node)
        return node

    def redirect(
        self, ports: Mapping[Port, Port], controls: Mapping[Node, Node] | None = None
    ) -> None:
        """Make every reader of a port read another, and likewise for control inputs."""
        no_port, no_control = ports.keys().isdisjoint, (controls or {}).keys().isdisjoint
        for node in self.nodes:
            if not no_port(node.inputs):
                node.inputs = tuple([ports.get(port, port) for port in node.inputs])
            if controls and not no_control(node.controls):
                moved = (controls.get(control, control) for control in node.controls)
                node.controls = tuple(dict.fromkeys(moved))

    def retain(self, kept: Container[Node]) -> None:
        """Remove all other nodes. Those kept must not wait for them, but may be colocated."""
        before, self.nodes = self.nodes, [node for node in self.nodes if node in kept]
        if any(
            target not in kept or isinstance(target, MissingNode)
            for node in before
            for target in node.colocated_with
        ):
            release_colocation(before, self.nodes)

    def remove(self, nodes: Collection[Node]) -> None:
        if nodes:
            self.retain(set(self.nodes).difference(nodes))

    def edit_attrs(self, edit: Callable[[str, Attrs], Attrs]) -> None:
        """Replace each node's attrs, given its op. A shared set is edited once, and stays shared."""
        edited: Memo[tuple[str, Attrs], Attrs] = Memo(lambda kind: edit(*kind))
        for node in self.nodes:
            node.attrs = edited[node.op, node.attrs]

    def rename_tensors(self, names: Mapping[str, str]) -> None:
        """Follow a change of names in the declared feeds and fetches. Keys omit `:0`."""
        self.feeds = [names.get(name.removesuffix(":0"), name) for name in self.feeds]
        self.fetches = [names.get(name.removesuffix(":0"), name) for name in self.fetches]

    def tell(self, text: str) -> None:
        """Record something that the user has to know, such as a new name."""
        self.notes.append(Note(text, important=True))

    def explain(self, text: str) -> None:
        """Record a detail, such as why something was left alone."""
        self.notes.append(Note(text, important=False))
