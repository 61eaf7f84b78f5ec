"""Choosing nodes by name, scope, op and position."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase, translate

from graphtool.analysis.interface import resolve_key
from graphtool.analysis.reach import closure
from graphtool.errors import GraphError, listing, no_such, quoted
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.ops import builtin_ops
from graphtool.ir.order import by_name


def matcher(globs: Sequence[str]) -> Callable[[str], object]:
    """Tests a whole name against any of the globs. `*` also matches `/`."""
    return re.compile("|".join(f"(?:{translate(glob)})" for glob in globs)).match


def scopes(nodes: Sequence[Node], glob: str) -> dict[str, list[Node]]:
    """The nodes in each scope that a glob matches. `*` stays within one level.

    A node that is named like the scope counts as inside: TensorFlow names a layer's result so.
    """
    levels = glob.rstrip("/").split("/")
    prefix = re.split(r"[*?[]", glob.rstrip("/"))[0]
    head = re.compile("/".join(["[^/]*"] * len(levels))).match
    found: defaultdict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.name.startswith(prefix):
            start = head(node.name)
            found[start[0] if start else ""].append(node)
    return {
        scope: members
        for scope, members in sorted(found.items())
        if len(parts := scope.split("/")) == len(levels)
        and all(map(fnmatchcase, parts, levels))
        and any(node.name != scope for node in members)
    }


def require_scopes(nodes: Sequence[Node], glob: str) -> dict[str, list[Node]]:
    if found := scopes(nodes, glob):
        return found
    known = {node.name[: slash.start()] for node in nodes for slash in re.finditer("/", node.name)}
    hint = "a scope is the start of node names, up to a slash; inline those in functions first"
    raise no_such("scope", glob, known, hint)


def require_matches(nodes: Sequence[Node], globs: Sequence[str]) -> list[Node]:
    """The nodes that match any of the globs, each of which must match something."""
    chosen: dict[Node, None] = {}
    for glob in globs:
        matches = matcher([glob])
        if not (found := [node for node in nodes if matches(node.name)]):
            hint = no_such("node", glob, [node.name for node in nodes]).hint
            raise GraphError(f"no node matches {quoted(glob)}", hint)
        chosen.update(dict.fromkeys(found))
    return list(chosen)


def require_functions(graph: Graph, glob: str) -> list[Function]:
    functions, matches = sorted(graph.library.functions, key=by_name), matcher([glob])
    if found := [f for f in functions if f.name == glob or matches(f.name)]:
        return found
    names = list(map(by_name, functions))
    raise no_such("function", glob, names, f"the graph has {listing(names) or 'no functions'}")


def require_ops(graph: Graph, ops: Iterable[str]) -> None:
    """An op that is neither known nor in the graph is a typing mistake."""
    for op in ops:
        if graph.library.signatures[op] is None:
            used = {node.op for body in graph.with_functions() for node in body.nodes}
            if op not in used:
                raise no_such("op", op, used.union(builtin_ops()))


def select(
    graph: Graph,
    *,
    op: Sequence[str] = (),
    match: Sequence[str] = (),
    scope: Sequence[str] = (),
    upstream_of: Sequence[str] = (),
    downstream_of: Sequence[str] = (),
    depth: int | None = None,
) -> list[Node]:
    """The nodes that pass every kind of filter given, in canonical order.

    Several values of one kind are alternatives.
    """
    nodes = graph.ordered()
    tests: list[set[Node]] = []
    if op:
        tests.append({node for node in nodes if node.op in op})
    if match:
        matches = matcher(match)
        tests.append({node for node in nodes if matches(node.name)})
    if scope:
        found = (group for glob in scope for group in scopes(nodes, glob).values())
        tests.append({node for group in found for node in group})
    if upstream_of:
        tests.append(closure(_named(graph, upstream_of), Node.producers, depth))
    if downstream_of:
        tests.append(closure(_named(graph, downstream_of), graph.consumers().__getitem__, depth))
    return [node for node in nodes if all(node in test for test in tests)]


def _named(graph: Graph, names: Sequence[str]) -> list[Node]:
    return [resolve_key(graph, name).node for name in names]
