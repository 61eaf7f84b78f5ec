"""Reading files without copying them, and writing them whole or not at all."""

import errno
import mmap
import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from graphtool.errors import GraphError
from graphtool.proto.wire import Buffer

StrPath = str | os.PathLike[str]
_MAP_FROM = 1 << 20


class Input(NamedTuple):
    data: memoryview
    status: os.stat_result | None = None
    check_unchanged: Callable[[], None] = lambda: None


def read_file(path: str) -> Input:
    try:
        with open(path, "rb") as file:
            return read_stream(file, os.path.abspath(path))
    except OSError as error:
        raise GraphError(f"cannot read it: {error.strerror}", file=path) from None


def read_stream(file: BinaryIO, path: str | None = None) -> Input:
    """Large files are mapped, so that weights which no step reads never enter memory."""
    try:
        opened = os.fstat(file.fileno())
    except OSError:  # Not a real file.
        return Input(memoryview(file.read()))
    if not stat.S_ISREG(opened.st_mode) or opened.st_size < _MAP_FROM:
        return Input(memoryview(file.read()), opened)
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def check_unchanged() -> None:
        # A mapping follows its file, so a rewrite in place would swap the weights under us.
        changed = mapping.size() != opened.st_size
        with suppress(OSError):
            now = os.stat(path or "")
            changed |= os.path.samestat(now, opened) and now.st_mtime_ns != opened.st_mtime_ns
        if changed:
            raise GraphError(
                "the file changed while it was in use", "load it again", file=path or ""
            )

    return Input(memoryview(mapping)[file.tell() :], opened, check_unchanged)


def write_file(path: str, chunks: Iterable[Buffer]) -> None:
    """Replace a file in one step. Devices and FIFOs, which cannot be replaced, are written to."""
    try:
        try:
            existing = os.stat(path)
        except FileNotFoundError:
            existing = None
        if existing and not stat.S_ISREG(existing.st_mode):
            with open(path, "wb") as file:
                file.writelines(chunks)
        elif existing and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        elif not os.path.basename(path):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        else:
            _replace(os.path.realpath(path), existing, chunks)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise GraphError(f"cannot write it: {error.strerror}", file=path) from None


def _replace(target: str, existing: os.stat_result | None, chunks: Iterable[Buffer]) -> None:
    temporary = os.path.join(os.path.dirname(target), f".graphtool-{os.urandom(8).hex()}.tmp")
    mode = stat.S_IMODE(existing.st_mode) if existing else 0o666
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.writelines(chunks)
        if existing:
            with suppress(PermissionError, AttributeError):  # Only root may give a file away.
                os.chown(temporary, existing.st_uid, existing.st_gid)
            os.chmod(temporary, mode)
        os.replace(temporary, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise
