"""Inflating on several threads must give what zlib gives, or an error."""

import contextlib
import gzip
import os
import random
import struct
import threading
import zlib
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from isal import igzip

from gpubio import InputError
from gpubio.align.reading import deflate, inflating, read_ahead
from gpubio.align.reading.inflating import ParallelGzip
from gpubio.align.writing import bgzf

pytestmark = pytest.mark.kernels


def fastq(count, seed=0):
    rng = random.Random(seed)
    return "".join(
        f"@run:{n}\n{''.join(rng.choices('ACGT', k=80))}\n+\n{''.join(rng.choices('F:,#', [40, 3, 2, 1], k=80))}\n"
        for n in range(count)
    ).encode()


TEXT = fastq(3000)


def packed(text, level=6, memory=4, strategy=zlib.Z_DEFAULT_STRATEGY, flush_every=2**30):
    """A low ``memory`` gives short blocks."""
    packer = zlib.compressobj(level, zlib.DEFLATED, 31, memory, strategy)
    parts = (text[at : at + flush_every] for at in range(0, len(text), flush_every))
    return b"".join(packer.compress(part) + packer.flush(zlib.Z_SYNC_FLUSH) for part in parts) + packer.flush()


@contextlib.contextmanager
def opened(data, piece=20_000, threads=3, skipped=0, overlap=500):
    with (
        mock.patch.multiple(inflating, PIECE_BYTES=piece, OVERLAP=overlap),
        contextlib.closing(ParallelGzip(lambda at, size: data[at : at + size], "a.gz", threads, 4, skipped)) as file,
    ):
        yield file


def inflated(data, **options):
    text = bytearray()
    room = memoryview(bytearray(7001))
    with opened(data, **options) as file:
        while count := file.readinto1(room):
            text += room[:count]
    return bytes(text)


def with_every_field(text):
    header = b"\x1f\x8b\x08\x1e" + bytes(6) + b"\4\0ab\0\0" + 5000 * b"n" + b"\0comment\0"
    return header + struct.pack("<H", zlib.crc32(header) & 0xFFFF) + packed(text)[10:]


FORMS = {
    "gzip": packed,
    "long blocks": gzip.compress,
    "ISA-L": igzip.compress,
    "one block": lambda text: igzip.compress(text, 0),
    "stored": lambda text: packed(text, 0),
    "fixed codes": lambda text: packed(text, strategy=zlib.Z_FIXED),
    "no matches": lambda text: packed(text, strategy=zlib.Z_HUFFMAN_ONLY),
    "flushed, as by pigz": lambda text: packed(text, flush_every=9000),
    "header fields": with_every_field,
    "members and padding": lambda text: (
        packed(text[:99_999]) + packed(b"") + bytes(9000) + packed(text[99_999:]) + b"\0"
    ),
    "bgzip": lambda text: bgzf.compress(text, 6) + bgzf.END_OF_FILE,
    "bgzip, then gzip": lambda text: bgzf.compress(text[:200_000], 1) + packed(text[200_000:]),
    "gzip, then bgzip": lambda text: packed(text[:200_000]) + bgzf.compress(text[200_000:], 1) + bgzf.END_OF_FILE,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_gzip_gives_its_text(form):
    data = FORMS[form](TEXT)
    assert gzip.decompress(data) == TEXT
    assert inflated(data) == TEXT
    assert inflated(data, piece=2**17, skipped=150_001, overlap=2**16) == TEXT[150_001:]


@st.composite
def contents(draw):
    """Runs of every short period, rare bytes with long codes, and copies from as far back as is allowed."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    text = bytearray()
    for kind in draw(st.lists(st.sampled_from(["run", "skewed", "random", "copy"]), max_size=30)):
        size = int(rng.choice([3, 17, 258, 5000, 40_000]))
        if kind == "run":
            text += (rng.bytes(rng.integers(1, 20)) * size)[:size]
        elif kind == "copy":
            text += text[-int(rng.integers(1, 2**15)) :][:size]
        else:
            text += rng.bytes(size) if kind == "random" else rng.geometric(0.3, size).astype(np.uint8).tobytes()
    return bytes(text)


@pytest.mark.slow
@given(contents(), st.integers(1, 9), st.integers(1, 9), st.sampled_from([3000, 50_000]))
def test_any_content_comes_back(text, level, memory, piece):
    assert inflated(packed(text, level, memory), piece=piece) == text


def test_the_longest_distance_reaches_the_first_byte_of_the_window():
    """zlib never writes that distance. This is a fixed block with one match of 3 bytes, 32,768 back."""
    start = random.Random(0).randbytes(2**15)
    bits = "110" + "0000001" + "11101" + 13 * "1" + "0000000"
    stream = b"\0\0\x80\xff\x7f" + start + int(bits[::-1], 2).to_bytes(5, "little")
    text = start + start[:3]
    data = packed(b"")[:10] + stream + struct.pack("<II", zlib.crc32(text), len(text))
    assert gzip.decompress(data) == inflated(data, piece=2**14) == text


def test_threads_decode_their_own_pieces_only_once():
    data = packed(TEXT)
    with mock.patch.object(ParallelGzip, "_decode", autospec=True, side_effect=ParallelGzip._decode) as decode:
        inflated(data, piece=40_000, threads=1)
    pieces = -(-len(data) // 10_000)
    assert pieces > 10
    assert decode.call_count <= pieces + 2


def test_a_block_that_is_only_content_misleads_no_thread():
    text = TEXT[:50_000] + packed(TEXT)
    data = packed(text, 0)
    assert deflate.find_block(np.frombuffer(data, np.uint8), 0, 8 * 100_000) > 0
    assert inflated(data) == text


@pytest.mark.parametrize(
    "form",
    [
        "members and padding",
        *(pytest.param(form, marks=pytest.mark.slow) for form in ("gzip", "stored", "bgzip, then gzip")),
    ],
)
def test_damage_is_an_error_whenever_it_is_one_for_zlib(form):
    data = FORMS[form](TEXT[:230_000])
    rng = random.Random(1)
    cuts = [data[:size] for size in [*range(len(data) - 12, len(data)), *rng.sample(range(20, len(data)), 8)]]
    places = [*range(len(data) - 9, len(data)), *rng.sample(range(20, len(data)), 12)]
    flips = [data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :] for at in places]
    for broken in [*cuts, *flips, data + b"junk after the end", *(data + data[:size] for size in (1, 10, 19, 3000))]:
        try:
            expected = gzip.decompress(broken)
        except (OSError, EOFError, zlib.error):
            with pytest.raises(InputError, match=r"a\.gz is a damaged or incomplete archive"):
                inflated(broken)
        else:
            assert inflated(broken) == expected


@pytest.mark.parametrize(
    ("data", "is_divided"),
    [
        (packed(TEXT), True),
        (FORMS["bgzip"](TEXT), True),
        (FORMS["one block"](TEXT), False),
        (b"".join(packed(TEXT[at : at + 200]) for at in range(0, 100_000, 200)), False),
    ],
    ids=["gzip", "bgzip", "one block", "tiny members"],
)
def test_a_file_is_divided_only_where_threads_gain(data, is_divided):
    with opened(data, piece=40_000) as file:
        assert file.can_be_divided() == is_divided


def text_from_reader(path, threads, parts=10**6):
    """Return the text of the parts, how far each is said to be, and whether threads shared the file."""
    stop = threading.Event()
    texts, fractions = [], []
    with read_ahead.RawFile(path, "the reads", stop) as raw:
        reader = read_ahead.FileReader(raw, 0, threads)
        try:
            part = reader.result()
            while not part.is_last and len(texts) < parts:
                reader.fill(read_ahead.Buffer([reader.room_for(500)], 500))
                part = reader.result()
                texts.append(part.text[part.start : part.end].tobytes())
                fractions.append(part.fraction)
            is_shared = any(thread.name.startswith("gpubio-inflate") for thread in threading.enumerate())
        finally:
            stop.set()
            reader.close()
    assert not any(thread.name.startswith("gpubio-inflate") for thread in threading.enumerate())
    return b"".join(texts), fractions, is_shared


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(inflating, "PIECE_BYTES", 40_000)
    monkeypatch.setattr(read_ahead, "LEAST_SHARED_GZIP", 1000)
    monkeypatch.setattr(read_ahead, "HEAD_OF_FILE", 50_000)


@pytest.mark.parametrize("form", ["gzip", "bgzip", "one block"])
@pytest.mark.usefixtures("small_pieces")
def test_a_reader_gives_the_same_on_any_number_of_threads(tmp_path, form):
    path = tmp_path / "a.fq.gz"
    path.write_bytes(FORMS[form](TEXT))
    for threads in (1, 2, 3):
        text, fractions, is_shared = text_from_reader(path, threads)
        assert text == TEXT.rstrip()
        assert is_shared == (threads >= {"bgzip": 2, "gzip": 3, "one block": 4}[form])
        assert fractions == sorted(fractions)
        assert fractions[2] == pytest.approx(0.5, abs=0.25)
    assert TEXT.startswith(text_from_reader(path, 3, parts=1)[0])  # closing early leaves no thread
    os.truncate(path, path.stat().st_size - 40)
    for threads in (1, 3):
        with pytest.raises(InputError, match=r"a\.fq\.gz is a damaged or incomplete archive \(Compressed file ended"):
            text_from_reader(path, threads)
