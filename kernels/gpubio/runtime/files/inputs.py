"""Recognising a run's input files under any path or link, so that nothing is written over them."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterable, Mapping
from typing import IO, Any

from gpubio.runtime.errors import InputError
from gpubio.runtime.files.paths import AnyPath, as_path, is_path

Files = frozenset[tuple[int, int, int]]
"""The device, inode and time of change of each file. The time is needed because inodes are used again."""
NONE: Files = frozenset()

_read: dict[str, Files] = {}


def remember(file: IO[Any], sha256: str) -> None:
    """Record which file has this checksum, since models and results know their inputs by checksum alone."""
    with contextlib.suppress(OSError):  # content in memory has no descriptor
        _read[sha256] = _identity(os.fstat(file.fileno()))


def remember_joined(parts: Iterable[str], sha256: str) -> None:
    """Record the files of an input that is made of several parts, given the checksum of each part."""
    if files := with_checksum(*parts):
        _read[sha256] = files


def with_checksum(*checksums: str) -> Files:
    """Return the files that this process has read with any of these checksums."""
    return NONE.union(*(_read.get(sha256, NONE) for sha256 in checksums))


def of_run(described: Mapping[str, Mapping[str, str]]) -> Files:
    """Return the files that a run has read, given its ``inputs``."""
    return with_checksum(*(about.get("sha256", "") for about in described.values()))


def at(*sources: object) -> Files:
    """Return the files at those sources that are paths. A folder stands for its files, and "-" for standard input."""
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
    """Tell whether the path leads to one of the inputs."""
    try:
        return bool(inputs & _identity(as_path(path).stat()))
    except OSError:
        return False


def require_other(path: AnyPath, inputs: Files) -> None:
    """Refuse an output that is also an input."""
    if holds(inputs, path):
        raise InputError(f"Cannot write {path}: it is also an input. Choose another name.")


def _identity(status: os.stat_result) -> Files:
    """Only a regular file has an identity, since a pipe or a terminal may well be both read and written."""
    return frozenset([(status.st_dev, status.st_ino, status.st_mtime_ns)]) if stat.S_ISREG(status.st_mode) else NONE
