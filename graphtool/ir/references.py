"""How files spell references: `a`, `a:1`, `^a`, `a:output:0` and `loc:@a`."""

import re
from collections.abc import Container, Sequence
from itertools import count, repeat

from graphtool.errors import GraphError, quoted
from graphtool.ir.attrs import Attr, Attrs
from graphtool.ir.library import Library
from graphtool.ir.node import CONTROL, MissingNode, Node, Port
from graphtool.ir.ops import RETVALS
from graphtool.ir.order import by_name, content_key
from graphtool.memory import Memo

COLOCATION = "_class"
_LOCATION = b"loc:@"
_TENSOR = re.compile(r"([^:]*):([0-9]{1,9})")

# A port in a function body has no number if its node's signature is unknown. It then gets a
# number from here up, which stands for its spelling, so that it survives a load and a save.
UNRESOLVED = 1 << 30
_unresolved_indices: dict[str, int] = {}
_unresolved_spellings: dict[int, str] = {}
_next_unresolved = count(UNRESOLVED)


def parse_tensor(reference: str) -> tuple[str, int | None]:
    """The node name and the port, if one is given, of a main-graph reference."""
    if reference.startswith("^"):
        return reference[1:], CONTROL
    match = _TENSOR.fullmatch(reference)
    return (match[1], int(match[2])) if match else (reference, None)


def unresolved_spelling(port: Port) -> str | None:
    """What follows the node's name, if the port has no number."""
    return _unresolved_spellings.get(port.index)


def _unresolved(node: Node, spelling: str) -> Port:
    index = _unresolved_indices.setdefault(spelling, next(_next_unresolved))
    _unresolved_spellings[index] = spelling
    return Port(node, index)


class _Names(dict[str, Node]):
    def __init__(self, nodes: Sequence[Node]) -> None:
        super().__init__(zip(map(by_name, nodes), nodes, strict=True))
        if len(self) < len(nodes):
            # Of nodes with one name, the same one wins in any order, and a retval never does.
            ranked = sorted(nodes, key=lambda node: (node.op not in RETVALS, content_key(node)))
            self.update((node.name, node) for node in ranked)

    def __missing__(self, name: str) -> Node:
        node = self[name] = MissingNode(name)
        return node


class Resolver(dict[str, Port]):
    """Turns the references of a main graph into ports."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = _Names(nodes)
        # Most references are bare names. This makes their ports without a Python call for each.
        first_outputs = map(tuple.__new__, repeat(Port), zip(self.nodes.values(), repeat(0)))
        self.update(zip(self.nodes, first_outputs, strict=True))

    def __missing__(self, reference: str) -> Port:
        name, index = parse_tensor(reference)
        port = self[reference] = tuple.__new__(Port, (self.nodes[name], index or 0))
        return port

    def link(self, nodes: Sequence[Node], references: Sequence[list[str]]) -> list[Node]:
        """Give the nodes their edges. Returns those that had a data input after a control."""
        resolve = self.__getitem__
        split: Memo[Attrs, tuple[Attrs, tuple[Node, ...]]] = Memo(self._split_colocation)
        misordered = []
        for node, inputs in zip(nodes, references, strict=True):
            if inputs:
                node.inputs = ports = tuple(map(resolve, inputs))
                if "^" in "".join(inputs):
                    node.inputs = tuple([port for port in ports if port[1] != CONTROL])
                    node.controls = tuple({port[0]: 0 for port in ports if port[1] == CONTROL})
                    if node.inputs != ports[: len(node.inputs)]:
                        misordered.append(node)
            if COLOCATION in node.attrs:
                node.attrs, node.colocated_with = split[node.attrs]
        return misordered

    def _split_colocation(self, attrs: Attrs) -> tuple[Attrs, tuple[Node, ...]]:
        entries = attrs[COLOCATION].value.list.s[:]
        others = [entry for entry in entries if not entry.startswith(_LOCATION)]
        if len(others) == len(entries):
            return attrs, ()
        targets = tuple(
            self.nodes[entry[len(_LOCATION) :].decode(errors="surrogateescape")]
            for entry in entries
            if entry.startswith(_LOCATION)
        )
        rest = attrs.without(COLOCATION)
        return rest.updated({COLOCATION: Attr.list_of(s=others)}) if others else rest, targets


class BodyResolver(Resolver):
    """Turns the references of a function body into ports."""

    def __init__(self, args: Sequence[Node], nodes: Sequence[Node], library: Library) -> None:
        self.nodes = _Names(nodes)
        self._library = library
        for arg in args:
            self[arg.name] = Port(arg, 0)
            self.nodes.setdefault(arg.name, arg)

    def __missing__(self, reference: str) -> Port:
        if reference.startswith("^"):
            return super().__missing__(reference)
        name = reference.partition(":")[0]
        node, spelling = self.nodes[name], reference[len(name) :]
        index = self._library.output_indices(node).get(spelling)
        port = self[reference] = _unresolved(node, spelling) if index is None else Port(node, index)
        return port


def spell_in_body(port: Port, args: Container[Node], library: Library) -> str:
    node, index = port
    if index >= UNRESOLVED:
        return node.name + _unresolved_spellings[index]
    if node in args:
        return node.name
    names = library.require(node).output_names[node.attrs] or ()
    if index >= len(names):
        raise GraphError(f"{node.op} node {quoted(node)} has no output {index}")
    return node.name + names[index]


def with_colocation(attrs: Attrs, targets: Sequence[Node]) -> Attrs:
    """The attrs as a file holds them."""
    entries = [_LOCATION + target.name.encode(errors="surrogateescape") for target in targets]
    if others := attrs.get(COLOCATION):
        entries += others.value.list.s
    return attrs.updated({COLOCATION: Attr.list_of(s=entries)})
