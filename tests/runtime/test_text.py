import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import zipfile

import pytest

from gpubio import InputError
from gpubio.runtime.compute import host
from gpubio.runtime.files.text import read_file

TEXT = "gene,Müller\na,1\n"
LINES = ["gene,Müller", "a,1", ""]


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return buffer.getvalue()


@pytest.fixture
def read(tmp_path):
    def write_and_read(data):
        (tmp_path / "table.csv").write_bytes(data)
        return read_file(tmp_path / "table.csv")

    return write_and_read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_encodings_and_line_endings(read, encoding, ending):
    assert read(TEXT.replace("\n", ending).encode(encoding)).lines() == LINES


@pytest.mark.parametrize(
    "pack",
    [
        gzip.compress,
        bz2.compress,
        lambda data: bz2.compress(data, 1),
        lzma.compress,
        lambda data: zipped({"table.csv": data, "__MACOSX/._table.csv": b"x"}),
    ],
)
def test_archives_are_known_by_content_and_checksummed_as_stored(read, pack):
    stored = pack(TEXT.encode())
    content = read(stored)
    assert content.lines() == LINES
    assert content.sha256 == hashlib.sha256(stored).hexdigest()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b" \n\n", "is empty"),
        (gzip.compress(TEXT.encode(), mtime=0)[:-9], "damaged or incomplete"),
        (zipped({"a.csv": "a", "b.csv": "b"}), "zip archive of 2 files"),
        (b"\xd0\xcf\x11\xe0 and more", "save it as .xlsx or CSV"),
        (gzip.compress(b"RDX3\nX\n", mtime=0), "R data file"),
        (b"binary\0content", "not a text file"),
        (codecs.BOM_UTF16_LE + b"a\0b", "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named_for_what_they_are(read, data, message):
    with pytest.raises(InputError, match=f"table.csv .*{message}"):
        read(data).lines()


def test_bad_paths(tmp_path):
    for path, message in ((tmp_path / "absent", "There is no file"), (tmp_path, "is a folder"), (3, "not a file path")):
        with pytest.raises(InputError, match=message):
            read_file(path)


def test_an_archive_that_would_not_fit_is_refused(read, monkeypatch):
    monkeypatch.setattr(host, "available_memory", lambda: 60_000)
    with pytest.raises(InputError, match="too big for the free memory"):
        read(gzip.compress(b"1," * 100_000))
