"""Running the command line: in this process where that will do, else as users do."""

import io
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from graphtool.cli.app import main

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
SHELL_ENV = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


class Result(NamedTuple):
    code: int
    out: bytes
    err: str

    @property
    def text(self):
        return self.out.decode()


class _Stdin(io.BytesIO):
    name = "<stdin>"


def cli(*arguments, stdin=b""):
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    source = io.TextIOWrapper(_Stdin(stdin.encode() if isinstance(stdin, str) else stdin))
    with mock.patch.multiple(sys, stdin=source, stdout=out, stderr=err):
        code = main(list(map(str, arguments)))
    out.flush()
    return Result(code, out.buffer.getvalue(), err.getvalue())


def succeed(*arguments, stdin=b""):
    result = cli(*arguments, stdin=stdin)
    assert result.code == 0, result.err
    return result.out


def fail(*arguments, stdin=b"", code=1):
    """The error message of a command that must fail cleanly."""
    result = cli(*arguments, stdin=stdin)
    assert (result.code, result.out) == (code, b""), result.err
    assert "error: " in result.err
    return result.err


def shell(script, cwd=None, env=None, stdin=b""):
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-ec", script],
        cwd=cwd,
        env=SHELL_ENV | (env or {}),
        input=stdin,
        capture_output=True,
        timeout=300,
    )
    return Result(done.returncode, done.stdout, done.stderr.decode())
