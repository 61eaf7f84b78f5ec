"""A graph's feeds and fetches: those declared, or else the defaults."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from graphtool.analysis.sinks import fetchable_sinks, likely_outputs
from graphtool.errors import GraphError, counted, listing, quoted
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.node import CONTROL, CONTROL_RESULT, Node, Port
from graphtool.ir.ops import ARGS, PLACEHOLDERS, RETVALS
from graphtool.ir.order import sorted_by_name
from graphtool.ir.references import parse_tensor


class Interface(NamedTuple):
    feeds: list[Port]
    fetches: list[Port]  # A node that is run only for its effect has the port CONTROL.

    def nodes(self) -> set[Node]:
        return {port.node for port in (*self.feeds, *self.fetches)}


def interface(graph: Graph) -> Interface:
    """The tensors that must keep their names and values."""
    require_one_signature(graph)
    return Interface(feeds(graph), fetches(graph))


def require_one_signature(graph: Graph) -> None:
    origin = graph.origin
    if origin.signatures and not origin.signature and not graph.fetches:
        raise GraphError(
            f"the model has several signatures: {listing(origin.signatures, 50)}",
            "choose one with --signature KEY, or name the outputs with --fetch",
        )


def feeds(graph: Graph) -> list[Port]:
    if isinstance(graph, Function):
        return [arg.out() for arg in graph.args]
    if not graph.feeds:
        inputs = [node for node in graph.nodes if node.op in ARGS or node.op in PLACEHOLDERS]
        return [node.out() for node in by_index(inputs)]
    ports = resolve(graph, graph.feeds)
    for port in ports:
        if port.index == CONTROL:
            raise GraphError(f"cannot feed {quoted(port)}: it is no tensor")
    return ports


def fetches(graph: Graph) -> list[Port]:
    return chosen_fetches(graph) or default_fetches(graph)


def protected(graph: Graph) -> set[Node]:
    """The nodes that a rewrite leaves under their names: the interface, and other sinks."""
    if isinstance(graph, Function):
        return interface(graph).nodes()
    named = (port.node for port in (*feeds(graph), *chosen_fetches(graph)))
    return {*named, *fetchable_sinks(graph)}


def default_fetches(graph: Graph) -> list[Port]:
    if marked := _marked_fetches(graph):
        return marked
    ports = []
    for node in fetchable_sinks(graph):
        types = graph.library.output_types(node)
        ports += [node.out(index) for index in range(1 if types is None else len(types))]
        ports += [node.out(CONTROL)] if types == () else []
    return ports


def chosen_fetches(graph: Graph) -> list[Port]:
    """The fetches that someone has named: the user, a signature, or the graph's retvals."""
    if isinstance(graph, Function):
        return [node.out(CONTROL) for node in (*graph.results, *graph.control_results.values())]
    return resolve(graph, graph.fetches) if graph.fetches else _marked_fetches(graph)


def require_fetches(graph: Graph) -> list[Port]:
    """For a step that removes whatever the fetches do not need."""
    require_one_signature(graph)
    if chosen := chosen_fetches(graph):
        return chosen
    likely = likely_outputs(graph)
    hint = f"name the outputs with --fetch; likely ones are {listing(likely)}"
    raise GraphError("nothing says what to keep", hint if likely else "")


def _marked_fetches(graph: Graph) -> list[Port]:
    marked = [node for node in graph.nodes if node.op in RETVALS or CONTROL_RESULT in node.attrs]
    return [node.out(CONTROL) for node in by_index(marked)]


def by_index(nodes: list[Node]) -> list[Node]:
    """Arguments or retvals in the order of their `index`, then any other nodes by name."""

    def position(node: Node) -> tuple[bool, int]:
        index = node.attrs.get("index") if node.op in ARGS or node.op in RETVALS else None
        return index is None, index.value.i if index else 0

    return sorted(sorted_by_name(nodes), key=position)


def index_faults(graph: Graph) -> Iterator[tuple[Node, str]]:
    """Arguments, and likewise retvals, are numbered from 0 without a gap or a repeat."""
    for kind in (ARGS, RETVALS):
        expected = 0
        for node in by_index([n for n in graph.nodes if n.op in kind and "index" in n.attrs]):
            if (index := node.attr("index").i) != expected:
                yield node, f"has index {index}, where the next {node.op} should have {expected}"
            expected = index + 1


def resolve(graph: Graph, names: Sequence[str]) -> list[Port]:
    """The ports that users mean by `y`, `y:1` or `^y`."""
    if isinstance(names, str):
        raise TypeError(f"feeds and fetches are lists of names, not the string {names!r}")
    if not names:
        return []
    parsed = [parse_tensor(name) for name in names]
    wanted = {name for name, _ in parsed}
    matches = [node for node in graph.nodes if node.name in wanted]
    found = {node.name: node for node in sorted(matches, key=lambda node: node.op not in RETVALS)}
    ports = []
    for name, index in parsed:
        if (node := found.get(name)) is None:
            raise graph.no_such_node(name)
        types = graph.library.output_types(node)
        if node.op in RETVALS or (index is None and types == ()):
            index = CONTROL
        if index is not None and types is not None and index >= len(types):
            has = counted(len(types), "output")
            raise GraphError(f"no tensor {quoted(f'{name}:{index}')}: its {node.op} node has {has}")
        ports.append(node.out(index or 0))
    return list(dict.fromkeys(ports))


def resolve_key(graph: Graph, name: str) -> Port:
    """A tensor by its name, or by its key in the signature."""
    inputs, outputs = graph.origin.chosen_signature
    by_key = outputs | inputs
    is_key = name in by_key and all(node.name != name for node in graph.nodes)
    return resolve(graph, [by_key[name] if is_key else name])[0]
