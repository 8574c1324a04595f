"""Reading input of any size and encoding in blocks, once from front to back, so that pipes work."""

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
from typing import IO, TYPE_CHECKING, Any

from gpubio.runtime.errors import InputError, byte_size
from gpubio.runtime.files import inputs
from gpubio.runtime.files.compression import Unpacked, require_bgzip_end
from gpubio.runtime.files.file_types import UNMARKED_UTF16, ZIP_MAGIC, binary_format, hint_on
from gpubio.runtime.files.paths import AnyPath, as_path, open_file, unreadable

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

BLOCK = 2**20
_BYTES_WORTH_A_THREAD = 2**17
_WIDE_ENCODINGS = ("utf_16", "utf_32")  # these count only with a byte-order mark
# Latin-1 takes the five bytes that Windows-1252 leaves undefined, so that any bytes can be decoded.
_ENCODINGS = ["utf_8", *_WIDE_ENCODINGS, "cp1252", "latin_1"]


class Stream:
    """An open input. ``blocks`` yields all its content, and ``head``, the first of those blocks, tells the format."""

    def __init__(self, file: IO[bytes], name: str, size: int | None, cleanup: contextlib.ExitStack) -> None:
        self.name = name
        self._size = size
        self._file = file
        self._stored = _HashingReader(file, cleanup.enter_context(ThreadPoolExecutor(1)))
        if size:
            require_bgzip_end(file, name)
        source: Any = self._stored
        try:
            if source.peek(len(ZIP_MAGIC)) == ZIP_MAGIC:  # an archive's index is at its end
                copy = cleanup.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
                shutil.copyfileobj(source, copy)
                self._size = copy.tell()
                copy.seek(0)
                source = io.BufferedReader(copy)
        except OSError as error:
            raise unreadable(name, error) from None
        self._consumed = source.tell
        blocks = as_utf8(Unpacked(source, name).blocks(BLOCK), name)
        self.head = next(blocks).removeprefix(codecs.BOM_UTF8)
        if not self.head.strip() and len(self.head) < BLOCK // 4:
            raise InputError(f"{name} is empty. Check the step that made it.")
        self.blocks = itertools.chain([self.head], blocks)
        self.estimated_size = len(self.head) * (self._size or 0) // max(self._consumed(), 1)
        """The size of the unpacked content in bytes, or 0 if it is unknown."""

    def whole(self, most: int, whose_limit: str) -> bytes:
        """Return all the content, and refuse more than ``most`` bytes. ``whose_limit`` completes "the limit ..."."""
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
        """The share of the input that has been read, or 0 if its size is unknown."""
        return min(self._consumed() / self._size, 1.0) if self._size else 0.0

    @property
    def sha256(self) -> str:
        """The checksum of the input as it is stored. Ask for it only after the last block."""
        while self._stored.read(BLOCK):  # padding that a decompressor left
            pass
        sha256 = self._stored.hexdigest()
        inputs.remember(self._file, sha256)
        return sha256


@contextlib.contextmanager
def open_stream(source: AnyPath | bytes, name: str = "the text") -> Iterator[Stream]:
    """Open a path, standard input ("-"), or content in memory, which messages then call ``name``."""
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


def size_of(file: IO[bytes]) -> int | None:
    """Return the size of a regular file, or None for a pipe or anything else."""
    try:
        status = os.fstat(file.fileno())
    except OSError:
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def path_or_content(source: AnyPath | bytes) -> AnyPath | bytes:
    """Turn a string that holds sequences, rather than naming a file, into bytes. Return anything else as it is."""
    if isinstance(source, str):
        is_bare_sequence = len(source) >= 30 and source.rstrip("*").isalpha() and not os.path.exists(source)  # noqa: PTH110
        if is_bare_sequence or source.startswith(">") or "\n" in source or "\r" in source:
            return source.encode(errors="replace")
    return source


def decoded(text: bytes) -> str:
    """Decode text in UTF-8, UTF-16 or Windows-1252. This never fails."""
    return text.decode("ascii") if text.isascii() else str(_charset_of(text))


def wide_encoding(head: bytes, name: str) -> str | None:
    """Return the encoding of text in UTF-16 or UTF-32, or None for text in which ASCII takes one byte a character."""
    if binary_format(head) == UNMARKED_UTF16:
        raise InputError(f"{name} looks like {UNMARKED_UTF16}.")
    mark = head[:4]
    encoding = None if mark.isascii() else _charset_of(mark).encoding
    return encoding if encoding in _WIDE_ENCODINGS else None


def as_utf8(blocks: Iterator[bytes], name: str) -> Iterator[bytes]:
    """Recode UTF-16 and UTF-32 for parsers of ASCII. Other text passes as it is, and its names need ``decoded``."""
    first = next(blocks, b"")
    blocks = itertools.chain([first], blocks)
    if encoding := wide_encoding(first, name):
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        yield from (decoder.decode(block).encode() for block in blocks)
        yield decoder.decode(b"", final=True).encode()
    else:
        yield from blocks


def _charset_of(text: bytes) -> "CharsetMatch":
    from charset_normalizer import from_bytes

    # With samples of no length, the library takes the first encoding that is valid. If it judges by how much a sample
    # looks like prose, it misreads short tables, and turns "°C" in UTF-8 into "Â°C".
    match = from_bytes(text, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    assert match is not None
    return match


class _HashingReader:
    """A file that counts and hashes what is read. Hashing is about as slow as parsing, so it has its own thread."""

    def __init__(self, file: IO[bytes], hasher: ThreadPoolExecutor) -> None:
        self._file = file
        self._hasher = hasher
        self._hash = hashlib.sha256()
        self._hashed: Future[None] = hasher.submit(self._hash.update, b"")
        self._peeked = b""
        self._count = 0

    def seekable(self) -> bool:
        return False

    def peek(self, size: int) -> bytes:
        self._peeked += self._file.read(max(size - len(self._peeked), 0))
        return self._peeked

    def read(self, size: int) -> bytes:
        data = self._peeked[:size]
        self._peeked = self._peeked[size:]
        data += self._file.read(size - len(data))
        self._hashed.result()
        if len(data) > _BYTES_WORTH_A_THREAD:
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
