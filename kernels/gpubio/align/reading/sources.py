"""Reading a file of reads as UTF-8, straight into the caller's memory. Waiting on a pipe can be cancelled."""

import contextlib
import hashlib
import io
import itertools
import os
import select
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

from gpubio.runtime.errors import Cancelled, InputError
from gpubio.runtime.files.compression import Unpacked
from gpubio.runtime.files.paths import AnyPath, as_path, open_file
from gpubio.runtime.files.streams import as_utf8, size_of, standard_input, wide_encoding

CHECKED_BYTES = 2**20
HEAD_OF_FILE = READ_AHEAD = 2**20
HEAD_OF_PIPE = 2**13
"""This is far less than a pipe holds, since one program may be writing both mates' pipes in turn."""
_MILLISECONDS_BETWEEN_LOOKS = 50
LEAST_SHARED_READ, READERS = 2**22, 3  # one core cannot copy from the page cache as fast as a GPU aligns


class RawFile(io.RawIOBase):
    """The bytes of a file, a pipe or standard input, before they are decompressed. Making one never waits."""

    def __init__(self, source: AnyPath | bytes, name: str, stop: threading.Event) -> None:
        self._stop = stop
        self._owned = contextlib.ExitStack()
        file: IO[bytes]
        if isinstance(source, bytes):
            file = io.BytesIO(source)
        elif source == "-":
            file = standard_input()
            name = "standard input"
        else:
            file = self._owned.enter_context(open_file(as_path(source), _open_at_once))
            name = as_path(source).name
        self.name = name
        self._file = getattr(file, "raw", file)
        self.size = len(source) if isinstance(source, bytes) else size_of(file)
        self.status = os.fstat(file.fileno()) if isinstance(self._file, io.FileIO) else None
        self._readers = self._owned.enter_context(ThreadPoolExecutor(READERS, thread_name_prefix="gpubio-reads"))
        self.consumed = 0
        self._hash = hashlib.sha256()
        self._unhashed = CHECKED_BYTES

    @property
    def checksum(self) -> str:
        return self._hash.hexdigest()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self.size is not None

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_SET and offset < 0:  # as a damaged zip archive asks; bytes would raise a ValueError
            raise OSError("a place before its start")
        self.consumed = self._file.seek(offset, whence)
        return self.consumed

    def readinto(self, target: Any) -> int:
        view = memoryview(target)
        count = more = self._read_some(view)
        while more and self.consumed + count < 16:  # enough to tell the compression
            count += (more := self._read_some(view[count:]))
        self.consumed += count
        return count

    def close(self) -> None:
        self._owned.close()
        super().close()

    def hash_ahead(self) -> None:
        """Take the checksum of a file's start now. A pipe's is taken as its bytes pass."""
        if self.size is not None:
            start = self._file.tell()
            self._read_some(memoryview(bytearray(min(self.size, CHECKED_BYTES))))
            self._unhashed = 0
            self.seek(start)

    def _read_some(self, view: memoryview) -> int:
        count = None
        while count is None:
            if self._stop.is_set():
                raise Cancelled
            if len(view) >= LEAST_SHARED_READ and self.size and self.status and hasattr(os, "preadv"):
                count = self._read_in_parts(view)
            elif self._is_ready():
                count = self._file.readinto(view)  # type: ignore[union-attr]
        self._hash.update(view[: min(count, self._unhashed)])
        self._unhashed -= min(count, self._unhashed)
        return count

    def _read_in_parts(self, view: memoryview) -> int:
        start = self._file.tell()
        size = -(-len(view) // READERS)
        count = 0

        def read(first: int) -> int:
            return os.preadv(self._file.fileno(), [view[first : first + size]], start + first)

        for got in list(self._readers.map(read, range(0, len(view), size))):
            count += got
            if got < size:
                break
        self._file.seek(start + count)
        return count

    def _is_ready(self) -> bool:
        if self.size is not None or self.status is None or not hasattr(select, "poll"):
            return True
        waiting = select.poll()
        waiting.register(self._file, select.POLLIN)
        return bool(waiting.poll(_MILLISECONDS_BETWEEN_LOOKS))


class TextFile:
    """A file's decompressed text. ``head`` is its start, and ``readinto`` gives all of it, including the head."""

    def __init__(self, raw: RawFile, content: Unpacked, wanted: int) -> None:
        self._raw = raw
        self._content = content
        self._blocks = None
        started = time.thread_time()
        self.head = content.read(wanted)
        self.seconds_per_byte = (time.thread_time() - started) / max(len(self.head), 1)
        self.is_whole = len(self.head) < wanted
        self.size_in_heads = 1.0 if self.is_whole else (raw.size or 0) / max(raw.consumed, 1)
        """Roughly how many times as long as its head the text is, or 0 if that is unknown."""
        if wide_encoding(self.head, raw.name):
            self._blocks = as_utf8(itertools.chain([self.head], content.blocks(wanted)), raw.name)
            self.head = next(self._blocks)
        self._waiting = memoryview(self.head)
        self._given = 0

    def readinto(self, target: memoryview) -> int:
        """Read some more text, and return its size, which is 0 only at the end."""
        if not self._waiting:
            if self._blocks is None:
                count = self._content.readinto1(target)
                self._given += count
                return count
            self._waiting = memoryview(next(filter(None, self._blocks), b""))
        count = min(len(target), len(self._waiting))
        target[:count], self._waiting = self._waiting[:count], self._waiting[count:]
        self._given += count
        return count

    def share_used(self, unused: int) -> float:
        """Return the share of the file that is used, if the caller still holds ``unused`` bytes; or 0 if unknown."""
        if not self._raw.size:
            return 0.0
        used = self._given - unused
        share_of_a_byte = used / max(self._given + len(self._waiting), 1) / self._raw.size
        # Up to a block has been read but not unpacked. Within that, go by how far the head was compressed.
        least, most = (share_of_a_byte * (self._raw.consumed - held) for held in (READ_AHEAD, 0))
        return min(max(least, used / (self.size_in_heads * len(self.head))), most)


@contextlib.contextmanager
def open_text(raw: RawFile) -> Iterator[TextFile]:
    file: Any = io.BufferedReader(raw)
    with file:
        try:
            raw.hash_ahead()
        except OSError as error:
            raise InputError(f"Cannot read {raw.name}: {error.strerror}.") from None
        yield TextFile(raw, Unpacked(file, raw.name), HEAD_OF_PIPE if raw.size is None else HEAD_OF_FILE)


def _open_at_once(path: str, flags: int) -> int:
    """Opening a named pipe waits for its writer. Linux lets ``poll`` do that instead."""
    return os.open(path, flags | (os.O_NONBLOCK if sys.platform == "linux" else 0))
