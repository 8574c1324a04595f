"""Opening a packed database. Only its table of contents is read here."""

import contextlib
import hashlib
import json
import mmap
import os
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from isal import isal_zlib

from gpubio.hmmsearch.data.packed import FORMAT_VERSION, MAGIC, PACK_AGAIN, PREFIX, PackedTargets, Section, Sizes
from gpubio.runtime.errors import InputError
from gpubio.runtime.files import inputs, stored
from gpubio.runtime.files.file_types import hint_on
from gpubio.runtime.files.paths import AnyPath, as_path, explaining_failure, is_path, open_file


def is_packed(source: object) -> bool:
    """Tell whether this is the path or the content of a packed database. A pipe is left untouched."""
    if isinstance(source, bytes):
        return source.startswith(MAGIC)
    with contextlib.suppress(OSError, ValueError):  # which opening it as sequences will report
        if is_path(source) and source != "-" and as_path(source).is_file():
            with as_path(source).open("rb") as file:
                return file.read(len(MAGIC)) == MAGIC
    return False


def opened(source: AnyPath | bytes, *, stays_on_card: bool) -> PackedTargets:
    """Map the file, or take its content. A database that is searched only once need not stay on a GPU."""
    if isinstance(source, bytes):
        _require_magic(source[:4096], "The content")
        return _database("the packed database", np.frombuffer(source, np.uint8), stays_on_card, lambda: False)
    path = as_path(source)
    with open_file(path) as file, explaining_failure(path):
        _require_magic(file.read(4096), path.name)
        content = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        database = _database(path.name, content, stays_on_card, _Watch(file.fileno()))
        inputs.remember(file, database.sha256)
    database.path = path
    return database


class _Watch:
    """Tells whether an open file has been written to. Replacing it under its name does not affect the mapped one."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = os.dup(descriptor)
        weakref.finalize(self, os.close, self._descriptor)
        self._at_first = self._state()

    def __call__(self) -> bool:
        return self._state() != self._at_first

    def _state(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns


def _require_magic(head: bytes, name: str) -> None:
    if not head.startswith(MAGIC):
        raise InputError(f"{name} is not a packed database.{hint_on(head)} Make one with gpubio pack.")


def _database(name: str, content: np.ndarray, stays_on_card: bool, has_changed: Callable[[], bool]) -> PackedTargets:
    with stored.reporting_damage(name, PACK_AGAIN):
        text = _table_of_contents(name, content)
        contents: Any = json.loads(text)
        sections = []
        start = PREFIX.size
        for about in contents["sections"]:
            sizes = Sizes(*(about[field] for field in Sizes._fields))
            end = start + sum(sizes.array_bytes)
            sections.append(Section(name, sizes, about["checksums"], content[start:end], stays_on_card))
            start = end
        sha256 = hashlib.sha256(text).hexdigest()
        return PackedTargets(name, sha256, contents["notes"], sections, contents["has_gaps"], has_changed)


def _table_of_contents(name: str, content: np.ndarray) -> bytes:
    if len(content) < PREFIX.size:
        raise ValueError("it is cut short")
    _, version, checksum, offset, size = PREFIX.unpack_from(content.data)
    if version != FORMAT_VERSION:
        raise InputError(
            f"{name} has format version {version}, and this gpubio reads version {FORMAT_VERSION}. "
            "Update gpubio, or make it anew with gpubio pack."
        )
    if len(content) != offset + size:
        raise ValueError(f"it has {len(content):,} bytes, and should have {offset + size:,}")
    text = content[offset:].tobytes()
    if isal_zlib.crc32(text) != checksum:
        raise ValueError("its table of contents does not match its checksum")
    return text
