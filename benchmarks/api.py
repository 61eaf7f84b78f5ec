"""`python -m benchmarks.api INPUT OUTPUT FETCH COMMAND...` prints the seconds that the API takes."""

import sys
import time

import graphtool
from graphtool.cli.transforms import parse_steps


def prepare(words, target):
    """Everything is imported and parsed here, before the clock starts."""
    if words[0] in ("info", "check", "draw"):
        return getattr(graphtool, words[0])
    if words[0] == "diff":
        return lambda graph: graphtool.diff(graph, graphtool.load(words[1]))
    if words[0] == "nodes":
        return lambda graph: [node.name for node in graph.ordered()]
    steps = [
        (getattr(graphtool, name.replace("-", "_")), options)
        for name, options in parse_steps(words)
    ]

    def work(graph):
        for function, options in steps:
            function(graph, **options)
        graphtool.save(graph, target)

    return work


if __name__ == "__main__":
    import numpy  # noqa: F401

    source, target, fetch, *words = sys.argv[1:]
    work, load, _ = prepare(words, target), graphtool.load, graphtool.save
    start = time.perf_counter()
    graph = load(source, fetches=[name for name in fetch.split(",") if name])
    work(graph)
    print(time.perf_counter() - start)
