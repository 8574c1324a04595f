import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import zipfile

import pytest
from xopen import xopen

from gpubio import InputError
from gpubio.runtime.compute import host
from gpubio.runtime.files import text
from gpubio.runtime.files.streams import open_stream
from gpubio.runtime.files.text import read_file, stream_lines

TEXT = "gene,Müller\na,1\n"
LINES = ["gene,Müller", "a,1", ""]


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return buffer.getvalue()


def zstandard(data):
    with xopen(buffer := io.BytesIO(), "wb", threads=0, format="zst") as sink:
        sink.write(data)
    return buffer.getvalue()


@pytest.fixture
def read(tmp_path):
    def write_and_read(data):
        (tmp_path / "table.csv").write_bytes(data)
        return read_file(tmp_path / "table.csv")

    return write_and_read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_encodings_and_line_endings(read, encoding, ending):
    assert read(TEXT.replace("\n", ending).encode(encoding)).lines() == LINES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["°C", "µ", "é", "±", "ÄÖ", "’", "‰", "€"])  # noqa: RUF001
def test_short_files_keep_their_one_special_character(read, encoding, word):
    for pattern in ("{}", "{}\n", "M{}ller\n", "id,{}\na,1\n", "id,{}\na,1\n\n"):
        content = pattern.format(word)
        assert read(content.encode(encoding)).lines() == content.split("\n")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_special_character_at_the_end_of_a_large_file(read, encoding):
    assert read((b"1," * 500 + b"\n") * 11_000 + "5 €".encode(encoding)).lines()[-1] == "5 €"


def test_a_description_in_an_unknown_encoding_does_not_stop_the_reading(read):
    assert read("gene,about\nTP53,protéine très\n".encode("mac-roman")).lines()[1].startswith("TP53,prot")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("block", [4, 5, 7, 64])
def test_streamed_lines_do_not_depend_on_the_blocks(tmp_path, monkeypatch, ending, encoding, block):
    monkeypatch.setattr(text, "_STREAMED_BLOCK", block)
    lines = ["abc", "", "37 °C " * 5 + "x", "é", "", "last"]
    (tmp_path / "lines").write_bytes(ending.join(lines).encode(encoding))
    assert list(stream_lines(tmp_path / "lines")) == [(number, line) for number, line in enumerate(lines, 1) if line]


@pytest.mark.parametrize(("name", "pack"), [("plain.csv.gz", bytes), ("gzipped.csv.xz", gzip.compress)])
def test_a_wrong_suffix_does_not_matter(tmp_path, name, pack):
    path = tmp_path / name
    path.write_bytes(pack(TEXT.encode()))
    assert read_file(path).lines() == LINES
    assert list(stream_lines(path)) == [(1, LINES[0]), (2, LINES[1])]
    with open_stream(path) as stream:
        assert stream.head == TEXT.encode()


@pytest.mark.parametrize(
    "pack",
    [
        gzip.compress,
        bz2.compress,
        lambda data: bz2.compress(data, 1),
        lzma.compress,
        zstandard,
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
        (zstandard(TEXT.encode())[:-3], "damaged or incomplete"),
        (b"\xd0\xcf\x11\xe0 and more", "Excel or Word file"),
        (TEXT.encode("utf-16-le"), "UTF-16 without a byte-order mark"),
        (TEXT.encode("utf-16-be"), "UTF-16 without a byte-order mark"),
        (gzip.compress(b"RDX3\nX\n", mtime=0), "R data file"),
        (b"binary\0content", "not a text file"),
        (codecs.BOM_UTF16_LE + b"a\0b", "not a text file"),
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
