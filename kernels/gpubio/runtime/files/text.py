"""From a path to text, however the file was compressed or encoded."""

import bz2
import codecs
import contextlib
import hashlib
import io
import itertools
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from isal import isal_zlib

from gpubio.runtime.compute import host
from gpubio.runtime.errors import InputError, byte_size
from gpubio.runtime.files import bgzf, inputs
from gpubio.runtime.files.file_types import hint_on, what_it_looks_like
from gpubio.runtime.files.paths import AnyPath, as_path

# Parsing holds the bytes, the text, its lines and the values at once.
MEMORY_PER_BYTE = 6
MEMORY_PER_LINE = 300
MEMORY_PER_SPLIT_BYTE = 32  # of text that is cut into a string for each word
ALWAYS_FITS = 2**24  # asking for the free memory takes longer than reading so little
LONGEST_LINE = 2**28
STREAMED_BETWEEN_CHECKS = 2**23
LEAST_FREE_MEMORY = 2**27
ZIP_MAGIC = b"PK\x03\x04"
GZIP_MAGIC = b"\x1f\x8b"

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    GZIP_MAGIC: lambda file: open_gzip(file, 2**14),
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_ISAL_ERROR: Any = isal_zlib.error
_ARCHIVE_ERRORS = (OSError, EOFError, RuntimeError, zlib.error, _ISAL_ERROR, lzma.LZMAError, zipfile.BadZipFile)
_DIRECTORY_ERRORS = (ValueError, OverflowError)  # from the names and offsets of a zip archive
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook; save it as .xlsx or CSV",
    b"\x89HDF": "an HDF5 file; AnnData files must end in .h5ad",
    b"%PDF": "a PDF; export the table as CSV",
    # RDX and PAR1 are also genes, with which a list may begin.
    rb"RDX\d\nX\n|X\n\0\0": "an R data file; write the table with write.csv",
    rb"PAR1[\0-\x08\x15]": "a Parquet file; read it with pandas and pass the DataFrame",
}
_ELSE_WINDOWS_1252 = "gpubio-windows-1252"


def _as_windows_1252(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_ELSE_WINDOWS_1252, _as_windows_1252)


@dataclass(frozen=True)
class FileContent:
    name: str
    sha256: str
    """Of the file as it lies on disk."""
    data: bytes
    """Decompressed."""

    @property
    def is_workbook(self) -> bool:
        return self.data.startswith(ZIP_MAGIC)

    def lines(self) -> list[str]:
        text = self._decode()
        if "\r" in text:
            text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
        count = text.count("\n")
        check_memory(self.name, f"{count:,} lines", count * MEMORY_PER_LINE)
        lines = text.lstrip("\ufeff").rstrip("\x1a").split("\n")
        if (longest := max(map(len, lines))) * MEMORY_PER_SPLIT_BYTE > ALWAYS_FITS and longest > _longest_line():
            raise _too_long(self.name, next(number for number, line in enumerate(lines, 1) if len(line) == longest))
        return lines

    @contextlib.contextmanager
    def read_as(self, what: str, own: tuple[str, ...] = ()) -> Iterator[None]:
        """Open a refusal with what the file looks like, unless that holds one of the words in ``own``."""
        with within_memory(self.name):
            try:
                yield
            except InputError as error:
                kind = None if self.is_workbook else what_it_looks_like(self.data)
                if kind is None or any(word in kind for word in own):
                    raise
                raise InputError(f"{self.name} looks like {kind}. It is not {what}: {error}") from None

    def _decode(self) -> str:
        _refuse_other_formats(self.name, self.data)
        encoding = guess_encoding(self.data)
        try:
            text = self.data.decode(encoding)
        except UnicodeDecodeError:
            if not encoding.startswith("utf-8"):
                raise InputError(f"{self.name} is cut short or is not text. Save it again as UTF-8.") from None
            text = self.data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
        if "\0" in text:
            raise _not_text(self.name, self.data)
        return text


def check_memory(name: str, what: str, needed: int) -> None:
    """A small archive can unpack to any number of lines or cells, each of which costs far more than its bytes."""
    if needed > ALWAYS_FITS and needed > (free := host.available_memory()):
        raise InputError(
            f"{name} is too big for the free memory: its {what} would take {byte_size(needed)}, and "
            f"{byte_size(free)} is free. Keep only what the analysis needs."
        )


@contextlib.contextmanager
def within_memory(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise InputError(f"{name} is too big for the free memory. Keep only what the analysis needs.") from None


def read_file(path: AnyPath) -> FileContent:
    location = as_path(path)
    name = location.name or str(location)
    limit = host.available_memory() // MEMORY_PER_BYTE
    with _opened(location) as file:
        stored = _read_up_to(file, limit, name)
        inputs.remember(file, sha256 := hashlib.sha256(stored).hexdigest())
    try:
        data = _decompress(stored, limit, name)
    except InputError:
        raise
    except (*_ARCHIVE_ERRORS, *_DIRECTORY_ERRORS, MemoryError) as error:
        raise damaged(name, error) from None
    if not data or data.isspace():
        raise InputError(f"{name} is empty.")
    return FileContent(name, sha256, data)


def stream_lines(path: AnyPath) -> Iterator[tuple[int, str]]:
    """The numbered lines that hold anything, stripped, for a file that may be too big to hold."""
    location = as_path(path)
    with _opened(location) as file:
        start = file.read(10)
        file.seek(0)
        try:
            if start.startswith(ZIP_MAGIC):
                stream: Any = io.BytesIO(read_file(location).data)
            else:
                stream = _unpacking(file, start)
            encoding = guess_encoding(head := stream.read(2000))
            _refuse_other_formats(location.name, head)
            if encoding == "utf-8" and b"\0" in head:
                raise _not_text(location.name, head)
            stream.seek(0)
            errors = _ELSE_WINDOWS_1252 if encoding.startswith("utf-8") else "replace"
            with io.TextIOWrapper(stream, encoding, errors) as text:
                yield from _filled_lines(text, location.name)
        except _ARCHIVE_ERRORS as error:
            raise damaged(location.name, error) from None


def _filled_lines(text: IO[str], name: str) -> Iterator[tuple[int, str]]:
    """A stream has no limit on its size, so the memory that its reader fills is watched instead."""
    longest = _longest_line()
    unchecked = 0
    for number in itertools.count(1):
        if not (line := text.readline(longest + 1)):
            return
        if len(line) > longest:
            raise _too_long(name, number)
        if (line := line.strip(" \t\n\x1a\ufeff")) and not line.isspace():
            yield number, line
            unchecked += len(line) + MEMORY_PER_LINE // MEMORY_PER_BYTE
            if unchecked > STREAMED_BETWEEN_CHECKS:
                check_memory(name, f"lines after the first {number:,}", LEAST_FREE_MEMORY)
                unchecked = 0


def _longest_line() -> int:
    return min(LONGEST_LINE, host.available_memory() // MEMORY_PER_SPLIT_BYTE)


def _too_long(name: str, number: int) -> InputError:
    return InputError(
        f"{name}, line {number}: the line is longer than the {byte_size(_longest_line())} that can be read. "
        "Has the file lost its line breaks?"
    )


def _refuse_other_formats(name: str, head: bytes) -> None:
    for magic, description in _OTHER_FORMATS.items():
        if re.match(magic, head):
            raise InputError(f"{name} is {description}.")


def _not_text(name: str, head: bytes) -> InputError:
    return InputError(f"{name} is not a text file.{hint_on(head)} Check the path, or export it as text.")


def unpacked_blocks(file: io.BufferedReader, name: str, size: int) -> Iterator[bytes]:
    """The decompressed content, ``size`` bytes at a time."""
    with unpacked(file, name) as stream:
        while block := stream.read(size):
            yield block


@contextlib.contextmanager
def unpacked(file: io.BufferedReader, name: str) -> Iterator[Any]:
    """The decompressed content, as a file whose failures are explained. Only a zip archive needs to seek."""
    start = b""
    try:
        start = file.peek(10)
        yield _only_member(file, name) if start.startswith(ZIP_MAGIC) else _unpacking(file, start)
    except _ARCHIVE_ERRORS as error:
        if start.startswith((ZIP_MAGIC, *_DECOMPRESSORS)):
            raise damaged(name, error) from None
        raise InputError(f"Cannot read {name}: {error}.") from None


def open_gzip(file: IO[bytes], bytes_at_once: int) -> io.BufferedReader:
    """Unlike ``igzip.open``, it inflates straight into the memory that ``readinto`` is given."""
    inflating: Any = isal_zlib._GzipReader(bgzf.checked(file), bytes_at_once)
    return io.BufferedReader(inflating)


def open_file(location: Path, opener: Callable[[str, int], int] | None = None) -> io.BufferedReader:
    with explaining_failure(location):
        return open(location, "rb", opener=opener)


def file_sha256(path: AnyPath) -> str:
    with _opened(as_path(path)) as file:
        inputs.remember(file, sha256 := hashlib.file_digest(file, "sha256").hexdigest())
        return sha256


@contextlib.contextmanager
def _opened(location: Path) -> Iterator[io.BufferedReader]:
    with explaining_failure(location), location.open("rb") as file:
        yield file


@contextlib.contextmanager
def explaining_failure(location: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"There is no file {location.absolute()}. Check the path.") from None
    except IsADirectoryError:
        if os.path.isfile(location / "run.json"):  # noqa: PTH113 - pathlib raises if the folder may not be searched
            raise InputError(
                f"{location} is a folder with a saved result, which gpubio.load opens. Give the path of an input file."
            ) from None
        raise InputError(f"{location} is a folder. Give the path of a file.") from None
    except OSError as error:
        raise InputError(f"Cannot read {location}: {error.strerror or error}.") from None


def damaged(name: str, error: Exception) -> InputError:
    return InputError(f"{name} is a damaged or incomplete archive ({str(error)[:200]}). Copy or download it again.")


def _unpacking(file: IO[bytes], start: bytes) -> IO[bytes]:
    return next((open_(file) for magic, open_ in _DECOMPRESSORS.items() if start.startswith(magic)), file)


def _members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    return [item for item in archive.infolist() if not item.is_dir() and not item.filename.startswith("__MACOSX")]


def _only_member(file: IO[bytes], name: str) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    members = _members(archive)
    if len(members) != 1:
        raise InputError(f"{name} is a zip archive of {len(members)} files. Unpack it and give one of them.")
    return archive.open(members[0])


def _decompress(stored: bytes, limit: int, name: str) -> bytes:
    for magic, opener in _DECOMPRESSORS.items():
        if stored.startswith(magic):
            return _read_up_to(opener(io.BytesIO(stored)), limit, name)
    if not stored.startswith(ZIP_MAGIC):
        return stored
    archive = zipfile.ZipFile(io.BytesIO(stored))
    members = _members(archive)
    if sum(member.file_size for member in members) > limit:
        raise _too_big(name, limit)
    if any(member.filename.startswith("xl/") for member in members):
        return stored
    if len(members) != 1:
        raise InputError(
            f"{name} is a zip archive of {len(members)} files, not an .xlsx workbook.{hint_on(stored)} "
            "Unpack it and give one file, or save it as .xlsx or CSV."
        )
    return _read_up_to(archive.open(members[0]), limit, name)


def _read_up_to(file: IO[bytes], limit: int, name: str) -> bytes:
    parts = []
    size = 0
    while part := file.read(2**24):
        parts.append(part)
        size += len(part)
        if size > limit:
            raise _too_big(name, limit)
    return b"".join(parts)


def _too_big(name: str, limit: int) -> InputError:
    return InputError(f"{name} is too big for the free memory, which would take {byte_size(limit)} of unpacked text.")


def guess_encoding(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    # Without its mark, UTF-16 still shows a zero in every other byte of Latin text.
    start = data[:2000]
    if start[1::2].count(0) > 0.4 * len(start):
        return "utf-16-le"
    return "utf-16-be" if start[::2].count(0) > 0.4 * len(start) else "utf-8"
