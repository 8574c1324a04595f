"""Inflating on several threads or on a GPU must give what zlib gives, or an error."""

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

from gpubio import InputError, align
from gpubio.align.data.items import Blocks, offsets_of
from gpubio.align.gpu import deflate as deflate_on_gpu
from gpubio.align.gpu import inflate as inflate_on_gpu
from gpubio.align.gpu.stream import borrowed_stream, pinned
from gpubio.align.reading import deflate, inflating, read_ahead
from gpubio.align.reading.inflating import GzipOnCard, ParallelGzip
from gpubio.align.writing import bgzf
from gpubio.runtime.compute.devices import choose_device
from tests.align.writing_twins import lines_of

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
def opened(data, piece=20_000, threads=3, skipped=0, overlap=500, device="cpu"):
    def read_into(at, target):
        part = data[at : at + len(target)]
        target.data[: len(part)] = part
        return len(part)

    arguments = lambda at, size: data[at : at + size], "a.gz", threads, 4, skipped
    with (
        mock.patch.multiple(inflating, PIECE_BYTES=piece, CARD_PIECE_BYTES=16 * piece, OVERLAP=overlap),
        mock.patch.object(inflate_on_gpu, "SHAPE", inflate_on_gpu.Shape(2**10, 2**17)),
    ):
        file = ParallelGzip(*arguments) if device == "cpu" else GzipOnCard(choose_device(device), read_into, *arguments)
        with contextlib.closing(file):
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
def test_every_form_of_gzip_gives_its_text(form, device):
    data = FORMS[form](TEXT)
    assert gzip.decompress(data) == TEXT
    assert inflated(data, device=device) == TEXT
    assert inflated(data, piece=2**17, skipped=150_001, overlap=2**16, device=device) == TEXT[150_001:]


@pytest.mark.gpu
@pytest.mark.parametrize("form", sorted(set(FORMS) - {"one block", "members and padding"}))
def test_a_gpu_leaves_only_the_end_of_a_file_to_the_host(form):
    data = FORMS[form](TEXT) + with_every_field(b"") + packed(b"")
    with mock.patch.object(deflate, "resolve", side_effect=deflate.resolve) as resolve:
        assert inflated(data, piece=2**16 if form in ("ISA-L", "stored") else 2**15, device="gpu") == TEXT
    assert not any(len(call.args[0]) for call in resolve.call_args_list)


@pytest.mark.gpu
def test_the_host_goes_on_when_a_gpu_runs_out_of_memory():
    outcomes = [mock.DEFAULT, MemoryError]
    with mock.patch.object(inflate_on_gpu, "decode", wraps=inflate_on_gpu.decode, side_effect=outcomes):
        assert inflated(packed(TEXT), device="gpu") == TEXT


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
@given(text=contents(), level=st.integers(1, 9), memory=st.integers(1, 9), piece=st.sampled_from([3000, 50_000]))
def test_any_content_comes_back(device, text, level, memory, piece):
    assert inflated(packed(text, level, memory) + packed(b""), piece=piece, device=device) == text


def compressed_on_gpu(text, bounds):
    """Return the blocks, their sizes, and what the GPU makes of them again."""
    with borrowed_stream(choose_device("gpu")) as stream:
        on_card = stream.upload(np.frombuffer(text + bytes(deflate_on_gpu.SPARE_BYTES), np.uint8))
        data, sizes = deflate_on_gpu.compress(stream, on_card, bounds)
        padded = pinned(len(data) + inflate_on_gpu.SPARE_BYTES)
        padded[: len(data)] = data
        back = inflate_on_gpu.inflate_blocks(stream, Blocks(padded, sizes, np.diff(bounds), None))
        return data.tobytes(), sizes, stream.download(back).tobytes()


@pytest.mark.gpu
@given(contents(), st.sampled_from([1000, bgzf.BLOCK_BYTES, 2**16 - 1, 200_000]))
def test_zlib_reads_what_a_gpu_compresses(text, block_bytes):
    text += b"x"
    data, _, back = compressed_on_gpu(text, np.append(np.arange(0, len(text), block_bytes), len(text)))
    assert gzip.decompress(data) == back == text


@pytest.mark.gpu
def test_a_gpus_blocks_are_bgzf_and_no_larger_than_the_hosts():
    """Counts like Fibonacci's numbers give the deepest Huffman tree, and random bytes cannot be compressed."""
    rng = np.random.default_rng(0)
    counts = np.round(1.62 ** np.arange(22)).astype(int)
    skewed = rng.permutation(np.repeat(np.arange(22, dtype=np.uint8), counts)).tobytes()
    for text in (TEXT, skewed, rng.bytes(2 * bgzf.BLOCK_BYTES), bytes(100_000)):
        data, sizes, back = compressed_on_gpu(text, np.append(np.arange(0, len(text), bgzf.BLOCK_BYTES), len(text)))
        assert gzip.decompress(data) == back == text
        assert [struct.unpack_from("<H", data, at + 16)[0] + 1 for at in offsets_of(sizes)[:-1]] == sizes.tolist()
        assert data.startswith(bgzf.END_OF_FILE[:16])
        assert len(data) <= len(bgzf.compress(text, 1)) + 100


def test_the_longest_distance_reaches_the_first_byte_of_the_window(device):
    """zlib never writes that distance. This is a fixed block with one match of 3 bytes, 32,768 back."""
    start = random.Random(0).randbytes(2**15)
    bits = "110" + "0000001" + "11101" + 13 * "1" + "0000000"
    stream = b"\0\0\x80\xff\x7f" + start + int(bits[::-1], 2).to_bytes(5, "little")
    text = start + start[:3]
    data = packed(b"")[:10] + stream + struct.pack("<II", zlib.crc32(text), len(text))
    assert gzip.decompress(data) == inflated(data + packed(b""), piece=2**14 + 100, device=device) == text


def test_threads_decode_their_own_pieces_only_once():
    data = packed(TEXT)
    with mock.patch.object(ParallelGzip, "_decode", autospec=True, side_effect=ParallelGzip._decode) as decode:
        inflated(data, piece=40_000, threads=1)
    pieces = -(-len(data) // 10_000)
    assert pieces > 10
    assert decode.call_count <= pieces + 2


def test_a_block_that_is_only_content_misleads_no_thread(device):
    text = TEXT[:50_000] + packed(TEXT)
    data = packed(text, 0)
    assert deflate.find_block(np.frombuffer(data, np.uint8), 0, 8 * 100_000) > 0
    assert inflated(data, piece=2**16, device=device) == text


@pytest.mark.parametrize(
    "form",
    [
        "members and padding",
        *(pytest.param(form, marks=pytest.mark.slow) for form in ("gzip", "stored", "bgzip, then gzip")),
    ],
)
def test_damage_is_an_error_whenever_it_is_one_for_zlib(form, device):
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
                inflated(broken, device=device)
        else:
            assert inflated(broken, device=device) == expected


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
        reader = read_ahead.FileReader(raw, 0, read_ahead.Inflating(threads))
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


@pytest.mark.gpu
@pytest.mark.usefixtures("small_pieces")
def test_a_run_inflates_on_its_gpu_and_gives_the_same_records(tmp_path):
    genome = align.simulate_genome(30_000)
    reads = align.simulate_reads(genome, pairs=1500)
    files = [tmp_path / "1.fq.gz", tmp_path / "2.fq.gz"]
    files[0].write_bytes(packed(reads.reads))
    files[1].write_bytes(FORMS["bgzip"](reads.mates))
    found = []
    for device in ("cpu", "gpu"):
        with mock.patch.object(inflate_on_gpu, "decode", wraps=inflate_on_gpu.decode) as decode:
            align.map_reads(genome, *files, out=tmp_path / "a.bam", mark_duplicates=True, device=device, threads=1)
        assert decode.called == (device == "gpu")
        found.append(lines_of(tmp_path / "a.bam"))
    assert found[0] == found[1]
