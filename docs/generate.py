"""Write `commands.md` and the man page from the commands themselves: `make docs`."""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

from graphtool import __version__
from graphtool.cli.adapter import flags_of, option_of, options_of
from graphtool.cli.app import commands_by_topic, find_command
from graphtool.cli.frame import Reading, Writing

INTRO = [
    "INPUT is a GraphDef, MetaGraph or SavedModel, text or binary: a file, a SavedModel folder, or "
    "standard input. Its content decides, never its extension. A transform writes a canonical "
    "GraphDef: to standard output in the input's encoding, unless -o or -i is given.",
    "Feeds and fetches default to the SavedModel's signature, else to the _Arg and _Retval nodes, "
    "else to the placeholders and every sink. --feed and --fetch also take a signature's keys.",
    "The exit code is 0 when done; 1 for bad input, a refused transform, faults found by check or "
    "differences found by diff; and 2 for bad usage, or any trouble in diff.",
]
ENVIRONMENT = [
    ("NO_COLOR", "Turns colour off."),
    ("GRAPHTOOL_TRACEBACK", "Shows where an internal error arose."),
]
SHARED = {"Options for reading": Reading, "Options for writing": Writing}


class Entry(NamedTuple):
    name: str
    usage: str
    paragraphs: list
    options: list
    example: str


def shared_options(bundle):
    rows = ((flags_of(parameter), option_of(parameter)) for parameter in options_of(bundle))
    return [
        (f"{', '.join(flags)} {option.metavar or ''}".strip(), option.help)
        for flags, option in rows
    ]


def entry(name):
    command = find_command(name)
    text, example = command.help.split("\b\nExample:\n")
    shared = {row[1] for bundle in SHARED.values() for row in shared_options(bundle)}
    arguments = [p for p in command.params if not p.opts[0].startswith("-")]
    own = [p for p in command.params if p not in arguments and p.help not in shared]
    usage = [p.metavar if p.required else f"[{p.metavar}]" for p in arguments]
    usage += (f"{p.opts[0]} {p.metavar}" for p in own if p.required)
    return Entry(
        name,
        " ".join(["graphtool", name, *usage]),
        [" ".join(paragraph.split()) for paragraph in text.strip().split("\n\n")],
        [(f"{', '.join(p.opts)} {p.metavar or ''}".strip(), p.help) for p in own],
        example.strip(),
    )


def markdown():
    def prose(text):
        return re.sub(r"(?<![\w'])(--?[a-z][\w-]*|_\w+)", r"`\1`", text).replace("*", r"\*")

    def table(rows):
        cells = (f"| `{flags}` | {prose(text)} |".replace("pb|", r"pb\|") for flags, text in rows)
        return ["\n".join(["| | |", "|---|---|", *cells])] if rows else []

    def wrapped(paragraphs):
        return [textwrap.fill(prose(text), 100, break_on_hyphens=False) for text in paragraphs]

    topics = commands_by_topic()
    index = (
        f"| {topic} | {' '.join(f'[{n}](#{n})' for n in names)} |"
        for topic, names in topics.items()
    )
    parts = ["# Commands", "<!-- Written by `make docs`, from the commands' own help. -->"]
    parts += ["\n".join(["| | |", "|---|---|", *index]), *wrapped(INTRO)]
    for title, bundle in SHARED.items():
        parts += [f"## {title}", *table(shared_options(bundle))]
    for topic, names in topics.items():
        parts.append(f"## {topic}")
        for name, usage, paragraphs, options, example in map(entry, names):
            parts += [
                f"### {name}",
                f"`{usage}`",
                *wrapped(paragraphs),
                *table(options),
                f"    {example}",
            ]
    return "\n\n".join([*parts, "## Environment", *table(ENVIRONMENT)]) + "\n"


def man_page():
    def roff(text):
        return r"\&" + text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")

    def tagged(rows):
        return [line for tag, text in rows for line in (".TP", rf"\fB{roff(tag)}\fR", roff(text))]

    def paragraphs(texts):
        return [line for text in texts for line in (".PP", roff(text))]

    lines = [f'.TH GRAPHTOOL 1 "" "graphtool {__version__}"', ".nh", ".ad l", ".SH NAME"]
    lines += [r"graphtool \- inspect and transform TensorFlow graph files, without TensorFlow"]
    lines += [
        ".SH SYNOPSIS",
        "graphtool COMMAND [INPUT] [OPTIONS]",
        ".SH DESCRIPTION",
        *paragraphs(INTRO),
    ]
    for title, bundle in SHARED.items():
        lines += [f".SH {title.upper()}", *tagged(shared_options(bundle))]
    for topic, names in commands_by_topic().items():
        lines.append(f".SH {topic.upper()}")
        for _, usage, texts, options, example in map(entry, names):
            lines += [f".SS {roff(usage)}", *paragraphs(texts), *tagged(options)]
            lines += paragraphs([f"Example: {example}"])
    return "\n".join([*lines, ".SH ENVIRONMENT", *tagged(ENVIRONMENT)]) + "\n"


PAGES = {"commands.md": markdown, "graphtool.1": man_page}

if __name__ == "__main__":
    for name, make in PAGES.items():
        Path(__file__).with_name(name).write_text(make(), encoding="utf-8")
