"""Unpacking compressed input. ISA-L reads gzip, xopen bzip2, xz and Zstandard, and zipfile an archive of one file.

A bgzip file needs one check of our own. Each of its blocks is a whole gzip member, so a file that ends after any of
them unpacks without a fault. Only the empty block that closes it shows that nothing is missing.
"""

import contextlib
import io
import os
import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any, Protocol

from gpubio.runtime.errors import Cancelled, InputError
from gpubio.runtime.files.file_types import DOCUMENT, GZIP_MAGIC, WORKBOOK, ZIP_MAGIC, what_it_looks_like
from gpubio.runtime.files.paths import unreadable

_SMALLEST_READ = 2**14
_GZIP_INPUT = 2**19
_CACHED_BYTES = 2**20  # so much unpacked data is still in the processor's cache when it is copied
BGZIP_BLOCK = 2**16  # the largest that the format allows
BGZIP_HEADER = re.compile(rb"\x1f\x8b\x08\x04.{6}\x06\x00BC\x02\x00(..)", re.DOTALL)  # ends with the block's size - 1
_CUT_SHORT = "it lacks bgzip's closing block, so it was cut short"


class Content(Protocol):
    """Anything that gives a file's content from front to back."""

    def readinto1(self, target: memoryview) -> int:
        """Fill the start of ``target`` and return the number of bytes, which is 0 only at the end."""


class Unpacked:
    """The content of a file that may be compressed. A failure to read it raises an InputError that names the file.

    ``file`` must be able to ``peek``, and only a zip archive needs it to seek. The caller closes it.
    """

    def __init__(self, file: Any, name: str) -> None:
        self._name = name
        self.is_compressed = False
        self.is_gzip = False
        self._can_seek = file.seekable()
        with self._explaining_failure():
            if file.peek(len(ZIP_MAGIC)).startswith(ZIP_MAGIC):
                self.is_compressed = True
                self._content: Any = _only_member(file, name)
                return
            source: Any = _CompressedSource(file)
            self.is_gzip = file.peek(len(GZIP_MAGIC)).startswith(GZIP_MAGIC)
            content = open_gzip(source) if self.is_gzip else _open_other(source)
            self.is_compressed = content is not source
            self._content = content if self.is_compressed else file
        if self.is_compressed and self._can_seek:
            require_bgzip_end(file, name)

    def read(self, size: int) -> bytes:
        with self._explaining_failure():
            return self._content.read(size)

    def readinto1(self, target: memoryview) -> int:
        # A decompressor fills all of the target, so on a pipe it could wait for more than is needed.
        takes_all = not self.is_compressed or (self.is_gzip and self._can_seek)
        with self._explaining_failure():
            return self._content.readinto1(target if takes_all else target[:_CACHED_BYTES])

    def blocks(self, size: int) -> Iterator[bytes]:
        """Yield the rest of the content, ``size`` bytes at a time."""
        while block := self.read(size):
            yield block

    @contextlib.contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except (InputError, Cancelled):
            raise
        except Exception as error:  # each decompressor has its own classes of errors
            if self.is_compressed:
                raise damaged(self._name, error) from None
            if isinstance(error, OSError):
                raise unreadable(self._name, error) from None
            raise


def open_gzip(file: Any) -> io.BufferedReader:
    """Unlike ``igzip.open``, which wraps the same reader, this unpacks straight into the caller's memory."""
    from isal import isal_zlib

    reader: Any = isal_zlib._GzipReader(file, _GZIP_INPUT)
    return io.BufferedReader(reader)


def _open_other(file: Any) -> Any:
    from xopen import xopen

    return xopen(file, "rb", threads=0)  # with threads, xopen would start other programs


def damaged(name: str, cause: Exception | str) -> InputError:
    return InputError(f"{name} is a damaged or incomplete archive ({str(cause)[:200]}). Copy or download it again.")


def require_bgzip_end(file: IO[bytes], name: str) -> None:
    """Refuse a bgzip file that was cut short now, and not after hours of work. The file must be able to seek."""
    try:
        position = file.tell()
        file.seek(max(position, file.seek(0, os.SEEK_END) - BGZIP_BLOCK))
        tail = file.read()
        file.seek(position)
    except OSError as error:
        raise unreadable(name, error) from None
    if _ends_in_a_filled_block(tail):
        raise damaged(name, _CUT_SHORT)


def _ends_in_a_filled_block(tail: bytes) -> bool:
    """Judge by the end of the file and not by its start, since files of plain gzip and of bgzip can be joined."""
    if tail.endswith(bytes(4)):  # a gzip member ends with its unpacked size
        return False
    ends = (header.start() + int.from_bytes(header[1], "little") + 1 for header in BGZIP_HEADER.finditer(tail))
    return len(tail) in ends


class _CompressedSource(io.RawIOBase):
    """The file as a decompressor sees it. It has no name, so xopen goes by the content and not by a wrong suffix."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._is_pipe = not file.seekable()
        self._count = 0
        self._tail = b""

    def readable(self) -> bool:
        return True

    def peek(self, size: int) -> bytes:
        return self._file.peek(size)

    def readinto(self, target: Any) -> int:
        # Reading only a little ahead keeps the position in the file a good measure of progress and of the unpacked
        # size. On a pipe, a large read could wait for a writer that is itself waiting on another pipe.
        size = _SMALLEST_READ if self._is_pipe else max(_SMALLEST_READ, self._count // 32)
        view = memoryview(target)[:size]
        count = self._file.readinto(view)
        self._count += count
        if self._is_pipe:
            self._tail = (self._tail + view[:count])[-BGZIP_BLOCK:]
            if not count and _ends_in_a_filled_block(self._tail):
                raise EOFError(_CUT_SHORT)
        return count


def _only_member(file: io.BufferedReader, name: str) -> IO[bytes]:
    head = file.peek()
    archive = zipfile.ZipFile(file)
    members = [item for item in archive.infolist() if not item.is_dir() and not item.filename.startswith("__MACOSX")]
    if len(members) != 1:
        if (kind := what_it_looks_like(head)) in (WORKBOOK, DOCUMENT):
            raise InputError(f"{name} is {kind}. Save it as plain text.")
        raise InputError(f"{name} is a zip archive of {len(members)} files. Unpack it and give one of them.")
    return archive.open(members[0])
