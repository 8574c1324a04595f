"""From a path to text, however the file was compressed or encoded."""

import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

from gpubio.runtime import host
from gpubio.runtime.errors import InputError
from gpubio.runtime.files import AnyPath, as_path
from gpubio.runtime.limits import byte_size

# Parsing holds the bytes, the text, its lines and the values at once.
MEMORY_PER_BYTE = 6
ZIP_MAGIC = b"PK\x03\x04"

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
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
    b"RDX": "an R data file; write the table with write.csv",
    b"X\n\0\0": "an R data file; write the table with write.csv",
    b"PAR1": "a Parquet file; read it with pandas and pass the DataFrame",
}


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
        return text.lstrip("\ufeff").rstrip("\x1a").split("\n")

    def _decode(self) -> str:
        for magic, description in _OTHER_FORMATS.items():
            if self.data.startswith(magic):
                raise InputError(f"{self.name} is {description}.")
        encoding = _guess_encoding(self.data)
        try:
            text = self.data.decode(encoding)
        except UnicodeDecodeError:
            if not encoding.startswith("utf-8"):
                raise InputError(f"{self.name} is cut short or is not text. Save it again as UTF-8.") from None
            text = self.data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
        if "\0" in text:
            raise InputError(f"{self.name} is not a text file. Give a CSV, TSV or .xlsx table.")
        return text


def read_file(path: AnyPath) -> FileContent:
    location = as_path(path)
    name, limit = location.name or str(location), host.available_memory() // MEMORY_PER_BYTE
    try:
        with location.open("rb") as file:
            stored = _read_up_to(file, limit, name)
    except FileNotFoundError:
        raise InputError(f"There is no file {location.absolute()}. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{location} is a folder. Give the path of a file.") from None
    except OSError as error:
        raise InputError(f"Cannot read {location}: {error.strerror}.") from None
    try:
        data = _decompress(stored, limit, name)
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{name} is a damaged or incomplete archive ({error}). Copy or download it again.") from None
    if not data or data.isspace():
        raise InputError(f"{name} is empty.")
    return FileContent(name, hashlib.sha256(stored).hexdigest(), data)


def _decompress(stored: bytes, limit: int, name: str) -> bytes:
    for magic, opener in _DECOMPRESSORS.items():
        if stored.startswith(magic):
            return _read_up_to(opener(io.BytesIO(stored)), limit, name)
    if not stored.startswith(ZIP_MAGIC):
        return stored
    archive = zipfile.ZipFile(io.BytesIO(stored))
    members = [item for item in archive.infolist() if not item.is_dir() and not item.filename.startswith("__MACOSX")]
    if sum(member.file_size for member in members) > limit:
        raise _too_big(name, limit)
    if any(member.filename.startswith("xl/") for member in members):
        return stored
    if len(members) != 1:
        raise InputError(f"{name} is a zip archive of {len(members)} files, not an .xlsx workbook. Give one table.")
    return _read_up_to(archive.open(members[0]), limit, name)


def _read_up_to(file: IO[bytes], limit: int, name: str) -> bytes:
    parts, size = [], 0
    while part := file.read(2**24):
        parts.append(part)
        size += len(part)
        if size > limit:
            raise _too_big(name, limit)
    return b"".join(parts)


def _too_big(name: str, limit: int) -> InputError:
    return InputError(f"{name} is too big for the free memory, which would take {byte_size(limit)} of unpacked text.")


def _guess_encoding(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    # Without its mark, UTF-16 still shows a zero in every other byte of Latin text.
    start = data[:2000]
    if start[1::2].count(0) > 0.4 * len(start):
        return "utf-16-le"
    return "utf-16-be" if start[::2].count(0) > 0.4 * len(start) else "utf-8"
