"""Naming inputs and outputs by the keys of a SavedModel's signature."""

from collections.abc import Mapping, Sequence

from graphtool.analysis.interface import resolve
from graphtool.errors import listing, quoted
from graphtool.ir.graph import Graph
from graphtool.ir.names import NamePool, legal
from graphtool.ir.node import CONTROL, Node, Port
from graphtool.ir.order import sorted_by_name
from graphtool.rewrite.calls import tensor_type
from graphtool.rewrite.naming import rename_nodes


def name_by_keys(graph: Graph) -> None:
    """Each input's node is renamed, and each output gets an Identity. Other nodes make way."""
    signature = graph.origin.chosen_signature
    fed = _with_keys(graph, graph.feeds, signature.inputs)
    inputs = {port.node: keys[0] for port, keys in fed.items() if keys and port.index == 0}
    outputs: dict[Node, str] = {}
    fetches: list[Port] = []
    for port, keys in _with_keys(graph, graph.fetches, signature.outputs).items():
        fetches += [] if keys else [port]
        for key in keys:
            is_named = port.index == CONTROL or (str(port) == key and port.node not in inputs)
            fetches.append(port if is_named else _alias(graph, port))
            outputs.setdefault(fetches[-1].node, key)

    pool = NamePool()
    names = {node: pool.fresh(legal(key)) for node, key in (*inputs.items(), *outputs.items())}
    clashing = sorted_by_name(n for n in graph.nodes if n.name in pool.taken and n not in names)
    pool.taken.update(node.name for node in graph.nodes)
    rename_nodes(graph, names | {node: pool.fresh(node.name) for node in clashing})
    graph.feeds, graph.fetches = list(map(str, fed)), list(map(str, fetches))
    graph.origin = graph.origin._replace(signatures={}, signature=None)
    for kind, named in (("input", inputs), ("output", outputs)):
        for node, key in named.items():
            if node.name != key:
                graph.tell(f"{kind} {quoted(key)} is {quoted(node)}")
        if named:
            graph.explain(f"the {kind}s are {listing(named)}")


def _with_keys(
    graph: Graph, names: Sequence[str], by_key: Mapping[str, str]
) -> dict[Port, list[str]]:
    return {
        port: [key for key, name in by_key.items() if name.removesuffix(":0") == str(port)]
        for port in resolve(graph, names)
    }


def _alias(graph: Graph, port: Port) -> Port:
    alias = graph.add(Node("", ""))
    alias.forward([port], [tensor_type(graph.library, port)])
    return alias.out()
