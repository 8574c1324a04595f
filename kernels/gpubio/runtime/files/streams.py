"""Input of any size as blocks of UTF-8, read once from front to back, so that pipes work."""

import codecs
import contextlib
import hashlib
import io
import itertools
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any

from gpubio.runtime.errors import InputError, byte_size
from gpubio.runtime.files import bgzf, inputs
from gpubio.runtime.files.file_types import DOCUMENT, WORKBOOK, hint_on, what_it_looks_like
from gpubio.runtime.files.paths import AnyPath, as_path
from gpubio.runtime.files.text import ZIP_MAGIC, damaged, guess_encoding, open_file, unpacked_blocks

BLOCK = 2**20


class Stream:
    """``blocks`` gives all the content; ``head``, its first block, tells the format."""

    def __init__(self, file: IO[bytes], name: str, size: int | None, cleanup: contextlib.ExitStack) -> None:
        self.name = name
        self._size = size
        self._file = file
        self._stored = _Tap(file, cleanup.enter_context(ThreadPoolExecutor(1)))
        source: Any = self._stored
        try:
            if size and bgzf.is_cut_short(file):  # now, and not after hours of work
                raise damaged(name, EOFError(bgzf.CUT_SHORT))
            if source.peek(len(ZIP_MAGIC)) == ZIP_MAGIC:  # its index is at the end
                copy = cleanup.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
                shutil.copyfileobj(source, copy)
                self._size = copy.tell()
                copy.seek(0)
                source = io.BufferedReader(copy)
                if (kind := what_it_looks_like(source.peek())) in (WORKBOOK, DOCUMENT):
                    raise InputError(f"{name} is {kind}. Save it as plain text.")
        except OSError as error:
            raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None
        self._consumed = source.tell
        blocks = as_utf8(unpacked_blocks(source, name, BLOCK))
        self.head = next(blocks).removeprefix(codecs.BOM_UTF8)
        if not self.head.strip() and len(self.head) < BLOCK // 4:
            raise InputError(f"{name} is empty. Check the step that made it.")
        self.blocks = itertools.chain([self.head], blocks)
        self.estimated_size = len(self.head) * (self._size or 0) // max(self._consumed(), 1)
        """Of the content, or 0 if unknown."""

    def whole(self, most: int, whose_limit: str) -> bytes:
        """All the content, if it has no more than ``most`` bytes. ``whose_limit`` completes "the limit ..."."""
        content = io.BytesIO()
        for block in self.blocks:
            if content.tell() + len(block) > most:
                raise InputError(
                    f"{self.name} holds over {byte_size(most)}, which is the limit {whose_limit}.{hint_on(self.head)}"
                )
            content.write(block)
        return content.getvalue()

    @property
    def fraction(self) -> float:
        """The share read so far, or 0 if unknown."""
        return min(self._consumed() / self._size, 1.0) if self._size else 0.0

    @property
    def sha256(self) -> str:
        """Of the input as it is stored. Ask only after the last block."""
        while self._stored.read(BLOCK):  # padding that a decompressor left
            pass
        inputs.remember(self._file, sha256 := self._stored.hexdigest())
        return sha256


@contextlib.contextmanager
def open_stream(source: AnyPath | bytes, name: str = "the text") -> Iterator[Stream]:
    """Of a path, of standard input ("-"), or of content, which is then called ``name``."""
    with contextlib.ExitStack() as cleanup:
        if isinstance(source, bytes):
            yield Stream(io.BytesIO(source), name, len(source), cleanup)
        elif source == "-":
            yield Stream(standard_input(), "standard input", size_of(standard_input()), cleanup)
        else:
            location = as_path(source)
            file = cleanup.enter_context(open_file(location))
            yield Stream(file, location.name, size_of(file), cleanup)


def standard_input() -> IO[bytes]:
    if not hasattr(sys.stdin, "buffer"):
        raise InputError("There is no standard input to read for '-'. Give the path of a file.")
    return sys.stdin.buffer


def path_or_content(source: AnyPath | bytes) -> AnyPath | bytes:
    """A string that holds sequences, rather than naming a file, as its bytes."""
    if isinstance(source, str):
        is_bare_sequence = len(source) >= 30 and source.rstrip("*").isalpha() and not os.path.exists(source)  # noqa: PTH110
        if is_bare_sequence or source.startswith(">") or "\n" in source or "\r" in source:
            return source.encode(errors="replace")
    return source


def decoded(text: bytes) -> str:
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text.decode("cp1252", errors="replace")


class _Tap:
    """Counts and hashes what is read. Hashing is about as slow as parsing, so it has its own thread."""

    def __init__(self, file: IO[bytes], hasher: ThreadPoolExecutor) -> None:
        self._file = file
        self._hasher = hasher
        self._hash = hashlib.sha256()
        self._hashed: Future[None] = hasher.submit(self._hash.update, b"")
        self._peeked = b""
        self._count = 0

    def peek(self, size: int) -> bytes:
        self._peeked += self._file.read(max(size - len(self._peeked), 0))
        return self._peeked

    def read(self, size: int) -> bytes:
        data = self._peeked[:size]
        self._peeked = self._peeked[size:]
        data += self._file.read(size - len(data))
        self._hashed.result()
        if len(data) > 2**17:
            self._hashed = self._hasher.submit(self._hash.update, data)
        else:
            self._hash.update(data)
        self._count += len(data)
        return data

    def readinto(self, target: memoryview) -> int:
        data = self.read(len(target))
        target[: len(data)] = data
        return len(data)

    def tell(self) -> int:
        return self._count

    def hexdigest(self) -> str:
        self._hashed.result()
        return self._hash.hexdigest()


def as_utf8(blocks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(blocks, b"")
    blocks = itertools.chain([first], blocks)
    encoding = guess_encoding(first)
    if encoding.startswith("utf-8"):
        yield from blocks
    else:
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        yield from (decoder.decode(block).encode() for block in blocks)
        yield decoder.decode(b"", final=True).encode()


def size_of(file: IO[bytes]) -> int | None:
    """None for anything but a regular file."""
    try:
        status = os.fstat(file.fileno())
    except OSError:
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None
