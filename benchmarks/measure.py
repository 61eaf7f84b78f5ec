"""Running one process. This one stays small, because a child's peak memory starts from ours."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

ENV = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"}
GRAPHTOOL = str(Path(sys.executable).with_name("graphtool"))


class Run(NamedTuple):
    seconds: float
    megabytes: float  # Peak resident memory, mapped files included.
    output: str

    @property
    def inner_seconds(self):
        return float(self.output.split()[-1])


def module(name, *arguments):
    return [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]


def measure(command):
    for path in map(Path, command):  # Replacing a file costs more than making one, for any tool.
        if path.stem in ("ours", "theirs", "copy") and "benchmarks.equivalent" not in command:
            path.unlink(missing_ok=True)
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        child = subprocess.Popen(command, env=ENV, stdout=output, stderr=subprocess.PIPE)
        errors = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"{command} failed:\n{errors.decode()[-2000:]}")
        output.seek(max(output.tell() - 400, 0))
        return Run(seconds, usage.ru_maxrss / 1024, output.read().decode(errors="replace"))


def alternate(commands, repeats):
    """The runs of each command, taken in turn."""
    return list(
        zip(*([measure(command) for command in commands] for _ in range(repeats)), strict=True)
    )


def middle(runs, field):
    return median(getattr(run, field) for run in runs)


def private_megabytes(command, stdin=None):
    """The peak of memory that is no mapped file, sampled while the process runs. Linux only."""
    child, peak = subprocess.Popen(command, env=ENV, stdin=stdin), 0
    while child.poll() is None:
        with suppress(OSError, IndexError):
            status = Path(f"/proc/{child.pid}/status").read_text()
            peak = max(peak, int(status.split("RssAnon:")[1].split()[0]))
        time.sleep(0.002)
    return peak / 1024
