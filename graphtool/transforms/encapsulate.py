from collections.abc import Mapping, Sequence
from typing import Annotated

from graphtool.analysis.groups import Group, immovable
from graphtool.analysis.interface import interface
from graphtool.analysis.order import topological
from graphtool.analysis.outlining import Outlining
from graphtool.analysis.selection import require_matches, require_scopes
from graphtool.errors import GraphError, UsageError, counted, listing, no_such, quoted
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.rewrite.calls import require_new_function_name
from graphtool.rewrite.outline import outline
from graphtool.steps import Option, transform

_CLUSTER = "_cluster"


def _check_options(scope: object, match: object, name: object, by_attr: object) -> None:
    if sum(map(bool, (scope, match, by_attr))) > 1:
        raise UsageError("give only one of --scope, --match and --by-attr")
    if bool(match) != (name is not None):
        raise UsageError("--match and --name go together")


@transform("Core", check_options=_check_options)
def encapsulate(
    graph: Graph,
    *,
    scope: Annotated[
        Sequence[str], Option("One function per scope that this glob matches. Repeatable.", "GLOB")
    ] = (),
    match: Annotated[
        Sequence[str], Option("One function of all nodes that match. Repeatable.", "GLOB")
    ] = (),
    name: Annotated[str | None, Option("The name of the function for --match.", "NAME")] = None,
    by_attr: Annotated[
        str | None, Option("One function per value of this attr, such as _XlaCluster.", "ATTR")
    ] = None,
) -> None:
    """Turn groups of nodes into functions, each with one call.

    Without a selector, the groups are those that `cluster` marked. Feeds, variables, ops on
    references and initializers stay outside, and fetches keep their names. A group is refused if
    a call could not do the same: it would form a cycle, split a loop, pass a dead tensor, or make
    a fetch need a placeholder or an effect that it did not need before.

    Example: graphtool encapsulate model.pb --scope 'model/block_*' -o blocks.pb
    """
    if name is not None:
        require_new_function_name(graph.library, name)
        if not _encapsulate(graph, {name: require_matches(graph.nodes, match)}):
            raise _nothing_moves()
    elif scope:
        _encapsulate_scopes(graph, scope)
    else:
        _encapsulate_marked(graph, by_attr)


def _encapsulate_scopes(graph: Graph, globs: Sequence[str]) -> None:
    """Inner scopes go first, so that an outer one holds their calls."""
    found = {
        name: nodes for glob in globs for name, nodes in require_scopes(graph.nodes, glob).items()
    }
    done = 0
    while found:
        outer = {name[:end] for name in found for end, char in enumerate(name) if char == "/"}
        done += _encapsulate(graph, {n: nodes for n, nodes in found.items() if n not in outer})
        found = {
            name: [node for node in graph.nodes if f"{node.name}/".startswith(f"{name}/")]
            for name in found
            if name in outer
        }
    if not done:
        raise _nothing_moves()


def _encapsulate_marked(graph: Graph, by_attr: str | None) -> None:
    key = by_attr or _CLUSTER
    marked = [node for node in graph.nodes if key in node.attrs]
    selected: dict[str, list[Node]] = {}
    for node in marked:
        value = node.attr(key)
        if not value.HasField("s"):
            raise GraphError(f"attr {quoted(key)} of node {quoted(node)} is not a string")
        if value.s:
            selected.setdefault(value.s.decode(errors="backslashreplace"), []).append(node)
    if by_attr and not selected:
        known = {name for node in graph.nodes for name in node.attrs} - {key}
        hint = no_such("attr", key, known).hint
        raise GraphError(f"no node is marked with the attr {quoted(key)}", hint)
    if selected and not _encapsulate(graph, selected, mark=key) and by_attr:
        raise _nothing_moves()


def _encapsulate(graph: Graph, selected: Mapping[str, list[Node]], mark: str | None = None) -> int:
    """Returns how many functions were made."""
    order, ends = topological(graph), interface(graph)
    fixed = immovable(graph, ends)
    groups = {name: Group(name, []) for name in sorted(selected)}
    group_of = {node: groups[name] for name, nodes in selected.items() for node in nodes}
    for node in order:
        if node in fixed and node in group_of:
            graph.explain(f"{quoted(node)} stays outside: {fixed[node]}")
        elif node in group_of:
            group_of[node].members.append(node)
    filled = [group for group in groups.values() if group.members]

    outlining = Outlining(graph, order, ends, group_of)
    if mark == _CLUSTER:  # In a pipe, `cluster` may have known of feeds and fetches that we do not.
        filled = outlining.split_by_demand(filled)
    if left_out := outlining.prepare(filled):
        graph.tell(
            f"{counted(len(left_out), 'node')} left outside, so that no fetch needs more than "
            f"before: {listing(sorted(map(str, left_out)), 3)}"
        )
    if mark:
        graph.edit_attrs(lambda _, attrs: attrs.without(mark))
    outline(graph, filled, outlining.effects)
    return len(filled)


def _nothing_moves() -> GraphError:
    return GraphError(
        "none of the selected nodes can move into a function",
        "feeds, placeholders, variables and ops on references stay outside",
    )
