from collections import Counter
from collections.abc import Mapping
from typing import Annotated

from graphtool.analysis.interface import chosen_fetches, feeds
from graphtool.errors import GraphError, listing, no_such, quoted
from graphtool.ir.graph import Graph
from graphtool.ir.names import is_legal, legal
from graphtool.ir.node import Node
from graphtool.ir.order import sorted_by_name
from graphtool.rewrite.naming import rename_nodes
from graphtool.steps import Option, transform


@transform("Edit", new_interface=True)
def rename(
    graph: Graph,
    *,
    names: Annotated[
        Mapping[str, str],
        Option("A node or scope, and its new name. Repeatable.", "OLD=NEW", ("--set",)),
    ],
) -> None:
    """Rename nodes, or whole scopes.

    All names change at once, so a swap works, and the longest OLD that fits a node wins. OLD/ means
    only what is inside the scope, and with an empty NEW the scope is dropped. A renamed variable goes
    on using the same state.

    Example: graphtool rename model.pb --set Placeholder=image --set model/dense_2=head -o named.pb
    """
    rules = {
        old.removesuffix(":0"): new.removesuffix(":0").rstrip("/") for old, new in names.items()
    }
    renamed: dict[Node, str] = {}
    used = set()
    for node in graph.nodes:
        if found := _matching_rules(node.name, rules):
            used.update(found)
            rest = node.name[len(found[0].rstrip("/")) :]
            renamed[node] = rules[found[0]] + rest if rules[found[0]] else rest[1:]
    for old in sorted(rules.keys() - used):
        known = {node.name[:end] for node in graph.nodes for end in _ends(node.name)}
        raise no_such("node or scope", old, known, "graphtool nodes lists them all")
    for name in sorted(name for name in renamed.values() if not is_legal(name)):
        raise GraphError(f"{quoted(name)} is no legal node name", f"try {quoted(legal(name))}")
    counts = Counter(renamed.get(node, node.name) for node in graph.nodes)
    if taken := sorted({name for name in renamed.values() if counts[name] > 1}):
        raise GraphError(f"several nodes would be named {listing(taken)}")

    ends = {port.node for port in (*feeds(graph), *chosen_fetches(graph))}
    for node in sorted_by_name(ends.intersection(renamed)):
        graph.explain(f"{quoted(node)} is now {quoted(renamed[node])}")
    rename_nodes(graph, renamed)


def _ends(name: str) -> list[int]:
    """Where the name ends, and each of its scopes, from the inside out."""
    return [len(name), *(end for end in range(len(name) - 1, 0, -1) if name[end] == "/")]


def _matching_rules(name: str, rules: Mapping[str, str]) -> list[str]:
    scopes = name.split("/")
    found: list[str] = []
    while scopes:
        prefix = "/".join(scopes)
        found += filter(rules.__contains__, (prefix,) if prefix == name else (f"{prefix}/", prefix))
        scopes.pop()
    return found
