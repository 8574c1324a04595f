"""Knowing a run's input files by any path or link, so that nothing is written over them."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterable, Mapping
from typing import IO, Any

from gpubio.runtime.errors import InputError
from gpubio.runtime.files.paths import AnyPath, as_path, is_path

Files = frozenset[tuple[int, int, int]]
"""Each file's device, inode and time of change. The last is needed because inodes are used again."""
NONE: Files = frozenset()

_read: dict[str, Files] = {}


def remember(file: IO[Any], sha256: str) -> None:
    """Models and results know their inputs by checksum, and this process knows the file that last had it."""
    with contextlib.suppress(OSError):  # content in memory has no descriptor
        _read[sha256] = _identity(os.fstat(file.fileno()))


def remember_joined(parts: Iterable[str], sha256: str) -> None:
    """For one input that is made of several, each with its own checksum."""
    if files := with_checksum(*parts):
        _read[sha256] = files


def with_checksum(*checksums: str) -> Files:
    return NONE.union(*(_read.get(sha256, NONE) for sha256 in checksums))


def of_run(described: Mapping[str, Mapping[str, str]]) -> Files:
    """Given a run's ``inputs``."""
    return with_checksum(*(about.get("sha256", "") for about in described.values()))


def at(*sources: object) -> Files:
    """Of those that are paths. A folder stands for the files in it, and "-" for standard input."""
    found = NONE
    for source in filter(is_path, sources):
        with contextlib.suppress(OSError, ValueError):
            if source == "-":
                found |= _identity(os.fstat(sys.stdin.fileno())) if sys.stdin else NONE
            elif (path := as_path(source)).is_dir():
                found |= at(*(file for file in path.iterdir() if file.is_file()))
            else:
                found |= _identity(path.stat())
    return found


def holds(inputs: Files, path: AnyPath) -> bool:
    try:
        return bool(inputs & _identity(as_path(path).stat()))
    except OSError:
        return False


def require_other(path: AnyPath, inputs: Files) -> None:
    if holds(inputs, path):
        raise InputError(f"Cannot write {path}: it is also an input. Choose another name.")


def _identity(status: os.stat_result) -> Files:
    """A pipe or a terminal may well be both read and written."""
    return frozenset([(status.st_dev, status.st_ino, status.st_mtime_ns)]) if stat.S_ISREG(status.st_mode) else NONE
