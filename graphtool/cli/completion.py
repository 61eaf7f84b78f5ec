"""Completion for bash, zsh and fish. Each script asks `graphtool __complete WORD...`."""

import os
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal

from typer.core import TyperCommand

from graphtool.cli.streams import write_result
from graphtool.cli.transforms import step_command, step_names
from graphtool.errors import GraphError
from graphtool.io.load import load
from graphtool.ir.graph import Graph
from graphtool.ir.names import is_legal
from graphtool.steps import Option, transform_names

_SCRIPTS = {
    "bash": """_graphtool() {
    mapfile -t COMPREPLY < <(graphtool __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _graphtool graphtool
""",
    "zsh": """#compdef graphtool
_graphtool() {
    local -a found
    found=(${(f)"$(graphtool __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
    compadd -a found || _files
}
compdef _graphtool graphtool
""",
    "fish": """function __graphtool_complete
    set -l current (commandline -ct)
    graphtool __complete (commandline -opc)[2..] "$current" 2>/dev/null
    or __fish_complete_path "$current"
end
complete -c graphtool -f -a '(__graphtool_complete)'
""",
}
_FROM_GRAPH: dict[str, Callable[[Graph], Iterable[str]]] = {
    **dict.fromkeys(("--feed", "--fetch", "--upstream-of", "--downstream-of"), Graph.by_name),
    "--signature": lambda graph: graph.origin.signatures,
    "--function": lambda graph: (function.name for function in graph.library.functions),
    "--op": lambda graph: (node.op for node in graph.nodes),
}


def completion(
    shell: Annotated[
        Literal["bash", "zsh", "fish"], Option("bash, zsh or fish.", flags=("SHELL",))
    ],
) -> None:
    """Print a completion script for a shell.

    It completes commands, options, the steps of run, and node names after --feed and --fetch. Load
    it from the shell's start-up file; in fish, pipe it to source.

    Example: source <(graphtool completion bash)
    """
    write_result([_SCRIPTS[shell].encode()])


def candidates(
    words: Sequence[str], commands: Sequence[str], find: Callable[[str], TyperCommand]
) -> list[str]:
    """What the last word may become. Where there is nothing, the shell offers files."""
    *before, current = words
    if current == "=":  # Bash splits `--fetch=y` into three words; the other shells leave it whole.
        current = ""
    before = [word for word in before if word != "="]
    start = ""
    if current.startswith("--") and "=" in current:
        flag, current = current.split("=", 1)
        before, start = [*before, flag], f"{flag}="
    *listed, current = current.split(",")
    start += "".join(f"{item}," for item in listed)
    found = (
        _choices(before, current, commands, find) if before else [*commands, "--help", "--version"]
    )
    return sorted({start + choice for choice in found if choice.startswith(current)})


def _choices(
    before: list[str], current: str, commands: Sequence[str], find: Callable[[str], TyperCommand]
) -> Iterable[str]:
    if before[0] not in commands:
        return ()
    steps = [word for word in before[1:] if word in transform_names()] if before[0] == "run" else []
    parameters: list[Any] = [
        p for c in (find(before[0]), *map(step_command, steps[-1:])) for p in c.params
    ]
    options = {flag: p for p in parameters for flag in p.opts if flag.startswith("-")}
    takes_value = {flag for flag, parameter in options.items() if not parameter.is_flag}
    pairs = pairwise(before)
    arguments = [
        word for flag, word in pairs if flag not in takes_value and not word.startswith("-")
    ]
    if before[-1] in _FROM_GRAPH and before[-1] in options and arguments:
        return _names_in(os.path.expanduser(arguments[0]), _FROM_GRAPH[before[-1]])
    if before[-1] in takes_value:
        metavar = options[before[-1]].metavar or ""
        return metavar.split("|") if "|" in metavar else ()
    if current.startswith("-"):
        return [*options, "--help"]
    if before[0] == "run" and arguments:
        return step_names()
    return _SCRIPTS if before[0] == "completion" else ()


def _names_in(path: str, names_of: Callable[[Graph], Iterable[str]]) -> list[str]:
    """Only names that mean nothing to a shell."""
    try:
        names = names_of(load(path)) if os.path.isfile(path) or os.path.isdir(path) else ()
    except GraphError:
        return []
    return [name for name in names if is_legal(name, in_function=True) and ">" not in name]
