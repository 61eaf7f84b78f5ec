"""Prints the tables of `docs/performance.md`, each with the worst row first."""

import argparse
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from benchmarks.cases import DUELS, SCALING, WEIGHTS, Workload
from benchmarks.measure import GRAPHTOOL, alternate, measure, middle, module, private_megabytes

LOOKING = ("info", "nodes", "check", "diff", "draw")
MOST_GROWTH = 12


@cache
def generated(workload):
    if not workload.size and workload.kind != "mobilenet":
        return workload.kind
    path = (
        folder / f"{workload.kind}_{workload.size}.{'pbtxt' if workload.kind == 'text' else 'pb'}"
    )
    measure(module("workloads", workload.kind, workload.size, path))
    return str(path)


def ours(command, source, fetch, suffix=".pb"):
    """The command line, and the same work through the API."""
    words, target = command.format(input=source).split(), str(folder / f"ours{suffix}")
    fetches = ["--fetch", fetch] if fetch else []
    line = [*words, source] if words[0] in LOOKING else ["run", source, *words, "-o", target]
    return [GRAPHTOOL, *line, *fetches], module("api", source, target, fetch, *words)


def against(ratio, target, *, at_most=False):
    """A cell, and how far it is from its target: below 1 is a miss."""
    if not target:
        return f"{ratio:.1f}x", float("inf")
    score = target / ratio if at_most else ratio / target
    return f"{'**' * (score < 1)}{ratio:.1f}x{'**' * (score < 1)} ({target:g})", score


def table(title, header, rows):
    done = []
    for row in rows:
        print(*row[1], sep=" | ", file=sys.stderr)
        done.append(row)
    print(f"\n### {title}\n\n| {header} |\n|{'---|' * (header.count('|') + 1)}")
    for _, cells in sorted(done, key=lambda row: row[0]):
        print(f"| {' | '.join(cells)} |", flush=True)


def duel(case):
    source, theirs = generated(case.workload), folder / f"theirs{case.suffix}"
    peers = [module("peers", route, source, theirs, case.fetch) for route in case.peers]
    peer = min(peers, key=lambda command: measure(command).inner_seconds) if peers[1:] else peers[0]
    line, api, other = alternate(
        [*ours(case.command, source, case.fetch, case.suffix), peer], repeats
    )
    if case.command != "info":
        measure(module("equivalent", folder / f"ours{case.suffix}", theirs))
    whole, whole_score = against(middle(other, "seconds") / middle(line, "seconds"), case.target)
    inner, inner_score = against(
        middle(other, "inner_seconds") / middle(api, "inner_seconds"), case.api_target
    )
    sides = (
        f"{middle(runs, 'seconds'):.2f} s, {middle(runs, 'megabytes'):,.0f} MB"
        for runs in (line, other)
    )
    route = peer[3].replace("transform_tool", "GTT").split("(")[0]
    cells = [f"`{case.command.split(' -')[0]}`", str(case.workload), route, *sides, whole, inner]
    return min(whole_score, inner_score), cells


def scaling(command, kind, most):
    sizes = (10_000, 100_000) if "encapsulate inline" in command else (20_000, 200_000)
    sources = [generated(Workload(kind, size)) for size in sizes]
    fetch = "y" if command.split()[0] in ("prune", "freeze", "to-function") else ""
    commands = [each for source in sources for each in ours(command, source, fetch)]
    commands += ours("prune", sources[1], "y")[:1] if most else ()
    small, small_api, large, large_api, *pruning = alternate(commands, repeats)
    growth = [
        against(middle(more, field) / middle(less, field), MOST_GROWTH, at_most=True)
        for less, more, field in (
            (small, large, "seconds"),
            (small_api, large_api, "inner_seconds"),
            (small, large, "megabytes"),
        )
    ]
    beside = [
        against(middle(large, "seconds") / middle(runs, "seconds"), most, at_most=True)
        for runs in pruning
    ]
    name = command.split(" -")[0].removesuffix(" {input}")
    cells = [f"`{name}`", f"{kind}, {sizes[1]:,}", f"{middle(large, 'seconds'):.2f} s"]
    cells += [text.removesuffix(f" ({MOST_GROWTH})") for text, _ in growth] + [
        beside[0][0] if beside else ""
    ]
    return min(score for _, score in (*growth, *beside)), cells


def copying(workload):
    source = generated(workload)
    line, _ = ours("prune", source, "y")
    pruning, copy = alternate(
        [line, ["cp", "--reflink=never", source, str(folder / "copy.pb")]], repeats
    )
    ratio, score = against(middle(pruning, "seconds") / middle(copy, "seconds"), 3, at_most=True)
    with subprocess.Popen(["cat", source], stdout=subprocess.PIPE) as cat:
        piped = private_megabytes(ours("prune", "-", "y")[0], cat.stdout)
    return score, [str(workload), ratio, f"{private_megabytes(line):.0f} MB", f"{piped:.0f} MB"]


parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--only", default="", help="the rows whose command or workload holds this text")
parser.add_argument("--table", choices=["peers", "scaling", "weights", "overlap"])
arguments = parser.parse_args()
repeats, only = arguments.repeats, arguments.only
with tempfile.TemporaryDirectory() as temporary:
    folder = Path(temporary)
    if arguments.table in (None, "peers"):
        header = (
            "Command | Workload | Peer | graphtool | TensorFlow | Whole process | Without imports"
        )
        table(
            "Beside TensorFlow",
            header,
            (duel(case) for case in DUELS if only in f"{case.command} {case.workload}"),
        )
    if arguments.table in (None, "scaling"):
        header = "Command | Workload | Time | Time, CLI | Time, API | Memory | Beside `prune`"
        table(
            "Ten times the input",
            header,
            (scaling(*case) for case in SCALING if only in f"{case[0]} {case[1]}"),
        )
    if arguments.table in (None, "weights"):
        header = "Workload | Time beside `cp` | Private memory | From a pipe"
        table(
            "Weights",
            header,
            (copying(workload) for workload in WEIGHTS if only in f"prune {workload}"),
        )
    if arguments.table == "overlap" or not (arguments.table or only):
        print(f"\n### Overlapping iterations\n\n{measure(module('overlap')).output}")
