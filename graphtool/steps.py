"""What makes a function a transform: one definition serves as command, `run` step and API."""

import functools
import importlib
import os
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Concatenate, Literal, NamedTuple, ParamSpec

from graphtool.analysis.interface import chosen_fetches, resolve
from graphtool.analysis.sinks import fetchable_sinks
from graphtool.errors import GraphError, blaming, listing
from graphtool.ir.graph import Graph
from graphtool.ir.ops import RETVALS
from graphtool.ir.order import by_name
from graphtool.memory import collector_paused

Options = ParamSpec("Options")
Transform = Callable[Concatenate[Graph, Options], None]
Topic = Literal["Core", "Functions", "Control edges and placement", "Deploy", "Edit"]


class Option(NamedTuple):
    """Describes a keyword parameter, in its `Annotated` type."""

    help: str
    metavar: str | None = None
    flags: tuple[str, ...] = ()  # By default, the parameter's name. A bare word is an argument.
    commas: bool = False  # Whether one value may be a comma-separated list.


# The options by which several commands choose nodes.
OpFilter = Annotated[
    Sequence[str], Option("Only nodes of this op. Repeatable.", "TYPE", commas=True)
]
NameFilter = Annotated[Sequence[str], Option("Only names that match. Repeatable.", "GLOB")]
ScopeFilter = Annotated[Sequence[str], Option("Only nodes in this scope. Repeatable.", "GLOB")]
DistinctArgs = Annotated[
    bool, Option("Treat resource arguments and placeholders as different resources.")
]


class Step(NamedTuple):
    """What the command line needs to know about a transform."""

    function: Transform[...]
    topic: Topic
    check_options: Callable[..., None]


_steps: dict[str, Step] = {}


def transform(
    topic: Topic,
    *,
    new_interface: bool = False,
    check_options: Callable[..., None] = lambda **_: None,
) -> Callable[[Transform[Options]], Transform[Options]]:
    """Wrap a transform in the check that feeds and fetches keep their names.

    One that exists to change the interface says so, and updates the declared names itself.
    `check_options` gets every option before any input is read, and may raise UsageError.
    """

    def wrap(function: Transform[Options]) -> Transform[Options]:
        name = function.__name__.replace("_", "-")

        @functools.wraps(function)
        def step(graph: Graph, /, *args: Options.args, **given: Options.kwargs) -> None:
            options = _with_defaults(function, given)
            with blaming(graph.origin.name, name), collector_paused():
                check_options(**options)
                _require_unique_names(graph)
                resolve(graph, [*graph.feeds, *graph.fetches])
                fetches = [] if new_interface else _fetch_names(graph)
                function(graph, *args, **options)
                _check_names_kept(graph, fetches)

        _steps[name] = Step(step, topic, check_options)
        return step

    return wrap


def transform_names() -> list[str]:
    files = os.listdir(os.path.join(os.path.dirname(__file__), "transforms"))
    stems = (file[:-3] for file in files if file.endswith(".py") and not file.startswith("_"))
    return sorted(stem.replace("_", "-") for stem in stems)


def find_step(name: str) -> Step:
    """Imports this transform and no other."""
    importlib.import_module(f"graphtool.transforms.{name.replace('-', '_')}")
    return _steps[name]


def _with_defaults(function: Callable[..., None], given: dict[str, Any]) -> Any:
    """Where a list of names is expected, a lone string means that name, never its characters."""
    defaults = function.__kwdefaults__ or {}
    return defaults | {
        key: [value] if isinstance(value, str) and defaults.get(key) == () else value
        for key, value in given.items()
    }


def _require_unique_names(graph: Graph) -> None:
    """Real exports give a retval the name of another node. Any other repeat is ambiguous."""
    names = [node.name for node in graph.nodes if node.op not in RETVALS]
    if len(set(names)) < len(names):
        repeated = sorted(name for name, count in Counter(names).items() if count > 1)
        raise GraphError(f"several nodes share a name: {listing(repeated)}")


def _fetch_names(graph: Graph) -> list[str]:
    nodes = [port.node for port in chosen_fetches(graph)] or fetchable_sinks(graph)
    return [node.name for node in nodes]


def _check_names_kept(graph: Graph, fetches: list[str]) -> None:
    try:
        resolve(graph, [*graph.feeds, *graph.fetches])
    except GraphError as error:
        raise AssertionError(f"the step lost a feed or a fetch: {error.message}") from None
    if fetches and (lost := set(fetches).difference(map(by_name, graph.nodes))):
        raise AssertionError(f"the step lost the fetches {listing(sorted(lost))}")
