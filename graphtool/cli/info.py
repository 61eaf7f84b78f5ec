"""The `info` command, and how its summary is laid out."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

from graphtool.cli.frame import InputName, Reading
from graphtool.cli.streams import is_terminal, print_lines
from graphtool.errors import byte_size, counted, printable
from graphtool.ir.dtypes import element_count, shape_text
from graphtool.reports.info import Info, Tensor
from graphtool.reports.info import info as summarize
from graphtool.steps import Option

Rows = list[tuple[str, ...]]
_MOST_ROWS = 5
_SHORT_NAME = 34
_WIDEST_COLUMN = 40  # A longer name pushes only its own row to the right.


def info(
    reading: Reading,
    input: InputName = None,
    *,
    as_json: Annotated[bool, Option("Print everything, as JSON.", flags=("--json",))] = False,
) -> None:
    """Show what a file is, with its inputs and outputs.

    Outputs are those of the signature or the _Retval nodes. Where the file declares none, they are
    the sinks, with savers, initializers and optimizers last. Counts cover function bodies, and
    parameters are the elements of variables and floating-point constants.

    Example: graphtool info model.pb
    """
    summary = summarize(reading.load_checked(input))
    if as_json:
        print_lines([json.dumps(summary, indent=2)])
        return
    sections = [(title, _aligned(rows)) for title, rows in _sections(summary) if rows]
    if is_terminal(sys.stdout):
        _show(sections)
    else:
        print_lines(
            f"{'' if position else title:12}{line}"
            for title, lines in sections
            for position, line in enumerate(lines)
        )


def _show(sections: list[tuple[str, list[str]]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table.grid(Column(style="bold cyan", width=12), Column(overflow="fold"))
    for title, lines in sections:
        table.add_row(title, Text("\n".join(lines)))
    Console().print(table)


def _aligned(rows: Rows) -> list[str]:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max((len(row[i]) for row in cells if len(row) > i + 1), default=0) for i in range(4)]
    widths = [min(width, _WIDEST_COLUMN) for width in widths]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _sections(summary: Info) -> Iterator[tuple[str, Rows]]:
    kind = f"{summary['container']}, {summary['format']}, {byte_size(summary['bytes'])}"
    tags = f", tags {','.join(summary['tags'])}" if summary["tags"] else ""
    yield "File", [(f"{kind}, producer {summary['producer']}{tags}",)]
    inner = sum(summary["function_nodes"].values())
    functions = f", and {inner:,} in {counted(summary['functions'], 'function')}"
    yield "Nodes", [(f"{summary['nodes']:,}{functions if summary['functions'] else ''}",)]
    for key, signature in summary["signatures"].items():
        yield "Signature", [(key + " (in use)" * (key == summary["signature"]),)]
        for title, tensors in (
            ("  inputs", signature["inputs"]),
            ("  outputs", signature["outputs"]),
        ):
            yield title, _few([(name, _type(t), t["name"]) for name, t in tensors.items()])
    if not summary["signatures"]:
        yield "Inputs", _tensors(summary["inputs"]) or [("none",)]
        yield "Candidates", _tensors(summary["input_candidates"])
        yield "Outputs" if summary["outputs_declared"] else "Sinks", _tensors(summary["outputs"])
    yield "Ops", _counts(summary["ops"], 12)
    yield "Unknown ops", _counts({op: summary["ops"][op] for op in summary["unknown_ops"]}, 12)
    yield "Flow", _counts(summary["control_flow"], 12)
    yield "Devices", _counts(summary["devices"], 4)
    by_size = sorted(summary["function_nodes"].items(), key=lambda pair: -pair[1])
    yield "Functions", _few([(_short(name), counted(size, "node")) for name, size in by_size], 3)
    yield "Parameters", [(f"{summary['parameters']:,}",)]
    variables = sorted(summary["variables"], key=lambda v: -element_count(v["shape"] or ()))
    yield "Variables", _few([(_short(t["name"]), _type(t)) for t in variables], 3)
    largest = [t for t in summary["largest_tensors"] if t["dtype"] != "string"][:3]
    yield "Largest", [(_short(t["name"]), _type(t), byte_size(t["bytes"])) for t in largest]


def _short(name: str) -> str:
    """For names that nobody needs to copy. Their ends tell them apart."""
    return name if len(name) <= _SHORT_NAME else f"...{name[3 - _SHORT_NAME :]}"


def _type(tensor: Tensor) -> str:
    shape = tensor["shape"]
    return (tensor["dtype"] or "no output") + ("" if shape is None else shape_text(shape))


def _tensors(tensors: Sequence[Tensor]) -> Rows:
    return _few([(tensor["name"], _type(tensor), tensor["op"]) for tensor in tensors])


def _few(rows: Rows, limit: int = _MOST_ROWS) -> Rows:
    return rows if len(rows) <= limit + 1 else [*rows[:limit], (f"and {len(rows) - limit:,} more",)]


def _counts(counts: Mapping[str, int], limit: int) -> Rows:
    items = _few([(f"{name} ({count:,})",) for name, count in counts.items()], limit)
    return [(", ".join(item[0] for item in items),)] if items else []
