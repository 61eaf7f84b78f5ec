"""A graph as Graphviz DOT, with scopes folded into boxes."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from graphtool.analysis.interface import chosen_fetches, feeds
from graphtool.analysis.sinks import is_housekeeping, likely_outputs
from graphtool.errors import counted, printable
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.node import Node
from graphtool.ir.ops import RETVALS

_MOST_BOXES = 60  # What a page can show.
_MOST_SINKS = 7  # To show as outputs, where none are declared.
_LONGEST_LABEL = 48
_MARKS = ("_cluster", "_XlaCluster")
_FEED, _FETCH, _CALL, _SCOPE, _PLAIN = "#c8e6c9", "#ffe0b2", "#d1c4e9", "#e3f2fd", "#ffffff"
_PREAMBLE = """digraph {
  graph [fontname="Helvetica", fontsize=10, nodesep=0.25, ranksep=0.35]
  node [fontname="Helvetica", fontsize=10, shape=box, style="rounded,filled", color="#607d8b"]
  edge [color="#607d8b", arrowsize=0.7]
"""

Box = Node | str  # A node by itself, or the title that several share.


def draw(graph: Graph, *, nodes: Sequence[Node] | None = None, depth: int | None = None) -> str:
    """DOT for the nodes, all by default, with one box for each scope `depth` levels down.

    Without a depth, as many scopes open as keep the picture readable. Depth 0 opens them all.
    """
    shown = graph.ordered() if nodes is None else list(nodes)
    outputs = [port.node for port in chosen_fetches(graph)] or [
        node for node in likely_outputs(graph)[:_MOST_SINKS] if not is_housekeeping(graph, node)
    ]
    colors = dict.fromkeys(outputs, _FETCH) | {port.node: _FEED for port in feeds(graph)}
    apart = colors if len(colors) <= _MOST_BOXES // 3 else {}
    titles = _fold([node for node in shown if node not in apart], depth)
    members: dict[Box, list[Node]] = {}
    for node in shown:
        members.setdefault(titles.get(node, node), []).append(node)
    number = {node: count for count, group in enumerate(members.values()) for node in group}

    clusters: dict[str, list[str]] = {}
    for count, (box, group) in enumerate(members.items()):
        marks = {_mark(node) for node in group}
        line = f"  n{count} [{_style(graph, box, group, colors)}]"
        clusters.setdefault(marks.pop() if len(marks) == 1 else "", []).append(line)
    lines = clusters.pop("", [])
    for count, (mark, boxes) in enumerate(clusters.items()):
        style = f'label={_text(mark)}; style="rounded,filled"; color="#7e57c2"; fillcolor="#f3eefc"'
        lines += [
            f"  subgraph cluster_{count} {{",
            f"    {style}",
            *(f"  {b}" for b in boxes),
            "  }",
        ]
    return _PREAMBLE + "".join(f"{line}\n" for line in (*lines, *_edges(number), "}"))


def _fold(nodes: list[Node], depth: int | None) -> dict[Node, str]:
    """The title of the box that each node goes into, where it shares one."""

    def titled(title: Callable[[Node], str]) -> dict[Node, str]:
        return {node: title(node) for node in nodes}

    def scope(node: Node, levels: int) -> str:
        return "/".join(node.name.split("/")[:levels])

    if depth == 0 or (depth is None and len(nodes) <= _MOST_BOXES):
        return {}
    if depth:
        return titled(lambda node: scope(node, depth))
    titles = titled(lambda node: scope(node, 1))
    if len(set(titles.values())) > _MOST_BOXES:  # Too flat: fold numbered series, or else ops.
        titles = titled(lambda node: re.sub(r"\d+", "*", scope(node, 1)))
        return titles if len(set(titles.values())) <= 2 * _MOST_BOXES else titled(lambda n: n.op)
    for levels in range(2, max(node.name.count("/") for node in nodes) + 2):
        inner = {n: scope(n, levels) for n in nodes if titles[n] == scope(n, levels - 1)}
        parts = Counter(outer for outer, _ in {(titles[n], title) for n, title in inner.items()})
        sizes = Counter(titles.values())
        # Open a whole level if it fits, and otherwise only a scope that holds most of the graph.
        for opened in (
            parts,
            {title: n for title, n in parts.items() if sizes[title] > len(nodes) / 2},
        ):
            room = _MOST_BOXES if opened is parts else 3 * _MOST_BOXES
            if len(sizes) + sum(opened.values()) - len(opened) <= room:
                titles |= {node: title for node, title in inner.items() if titles[node] in opened}
                break
    return titles


def _mark(node: Node) -> str:
    marks = (node.attrs[key].value.s for key in _MARKS if key in node.attrs)
    return next(marks, b"").decode(errors="replace")


def _style(graph: Graph, box: Box, group: list[Node], colors: dict[Node, str]) -> str:
    color = next((colors[node] for node in group if node in colors), None)
    if len(group) > 1:
        label = _text(str(box), counted(len(group), "node"))
        return f'label={label}, fillcolor="{color or _SCOPE}", shape=folder, style=filled'
    node = group[0]
    callees = [function.name for function in node.attrs.functions()]
    is_call = callees or graph.library.get(node.op)
    op = "result" if isinstance(graph, Function) and node.op in RETVALS else node.op
    label = _text(node.name, f"{op} {', '.join(sorted(callees))}".rstrip())
    return f'label={label}, fillcolor="{color or (_CALL if is_call else _PLAIN)}"'


def _edges(number: dict[Node, int]) -> Iterator[str]:
    is_data: dict[tuple[int, int], bool] = {}
    for node, box in number.items():
        for position, producer in enumerate(node.producers()):
            if number.get(producer, box) != box:
                edge = number[producer], box
                is_data[edge] = is_data.get(edge, False) or position < len(node.inputs)
    for (tail, head), solid in sorted(is_data.items()):
        yield f"  n{tail} -> n{head}{'' if solid else ' [style=dashed]'}"


def _text(*lines: str) -> str:
    """A DOT string. Graphviz also expands backslash sequences and HTML entities in one."""
    short = (s if len(s) <= _LONGEST_LABEL else f"…{s[-_LONGEST_LABEL:]}" for s in lines)
    escapes = {ord("\\"): "\\\\", ord('"'): '\\"', ord("&"): "&amp;"}
    return '"' + "\\n".join(printable(line).translate(escapes) for line in short) + '"'
