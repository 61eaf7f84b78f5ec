"""Typed Python functions become typer commands."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, get_args, get_origin

import typer
from typer.core import TyperCommand

from graphtool.errors import UsageError, quoted
from graphtool.steps import Option


def options_of(function: Callable[..., object]) -> list[inspect.Parameter]:
    """The parameters of a function or NamedTuple that are annotated with an `Option`."""
    parameters = inspect.signature(function).parameters.values()
    return [parameter for parameter in parameters if get_origin(parameter.annotation) is Annotated]


def make_command(
    name: str,
    doc: str | None,
    sources: Sequence[Callable[..., object]],
    action: Callable[..., object],
    **settings: Any,
) -> TyperCommand:
    """A command with the options of all sources. The action gets one dict of values for each."""
    groups = [options_of(source) for source in sources]

    def callback(**values: Any) -> object:
        return action(*({p.name: _value(p, values[p.name]) for p in group} for group in groups))

    # A command's own options come last among the sources, and first in its help.
    parameters = [_for_typer(parameter) for group in reversed(groups) for parameter in group]
    callback.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    callback.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    settings["help_option_names"] = ["-h", "--help"]
    app.command(name, help=_help(doc or ""), context_settings=settings)(callback)
    command = typer.main.get_command(app)
    assert isinstance(command, TyperCommand)
    return command


def flags_of(parameter: inspect.Parameter) -> tuple[str, ...]:
    return option_of(parameter).flags or (f"--{parameter.name.replace('_', '-')}",)


def option_of(parameter: inspect.Parameter) -> Option:
    option: Option = get_args(parameter.annotation)[1]
    return option


def _help(doc: str) -> str:
    """`\\b` keeps an example on one line, so that it can be pasted."""
    return re.sub(r"\n\nExample: ", "\n\n\b\nExample:\n  ", inspect.cleandoc(doc))


def _for_typer(parameter: inspect.Parameter) -> inspect.Parameter:
    kind, option = get_args(parameter.annotation)
    default = parameter.default
    if get_origin(kind) in (Sequence, Mapping):
        kind, default = list[str] | None, default if default is parameter.empty else None
    flags = flags_of(parameter)
    settings: dict[str, Any] = {
        "help": option.help,
        "metavar": option.metavar,
        "show_default": False,
    }
    if flags[0].startswith("-"):
        info = typer.Option(*flags, **settings)
    else:
        info = typer.Argument(help=option.help, metavar=flags[0], show_default=False)
    return parameter.replace(
        kind=parameter.KEYWORD_ONLY, annotation=Annotated[kind, info], default=default
    )


def _value(parameter: inspect.Parameter, value: Any) -> Any:
    kind, option = get_args(parameter.annotation)
    if get_origin(kind) is Mapping:
        return _pairs(flags_of(parameter)[0], option, value or ())
    if get_origin(kind) is Sequence and option.commas:
        items = [item.strip() for text in value or () for item in text.split(",")]
        if value and not any(items):
            raise UsageError(f"{flags_of(parameter)[0]} needs a value")
        return tuple(filter(None, items))
    return tuple(value or ()) if get_origin(kind) is Sequence else value


def _pairs(flag: str, option: Option, texts: Iterable[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise UsageError(f"{flag} takes {option.metavar}, not {quoted(text)}")
        if pairs.setdefault(key, value) != value:
            raise UsageError(f"{flag} gives {quoted(key)} two values")
    return pairs


def function_command(function: Callable[..., object], **settings: Any) -> TyperCommand:
    """The command for a function whose first parameters are NamedTuples of shared options."""
    parameters = inspect.signature(function).parameters.values()
    shared = [p.annotation for p in parameters if get_origin(p.annotation) is not Annotated]

    def action(*values: dict[str, Any]) -> object:
        bundles = (kind(**fields) for kind, fields in zip(shared, values, strict=False))
        return function(*bundles, **values[-1])

    return make_command(
        function.__name__, function.__doc__, [*shared, function], action, **settings
    )
