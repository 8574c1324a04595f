import bz2
import gzip
import hashlib
import io
import lzma
import os
import random
import sys
import threading
import zipfile
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubio import Cancelled, InputError, align
from gpubio.align.examples import example
from gpubio.align.reading import read_ahead
from gpubio.align.reading.reads import open_reads
from gpubio.align.writing import bgzf
from gpubio.runtime.compute.scratch import Scratch

pytestmark = pytest.mark.kernels
needs_pipes = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")


def plain_planes(bases, rows):
    codes = ["ACGTN".find(base) % 5 for base in bases.upper().replace("U", "T")]
    strands = (codes, [code if code == 4 else 3 - code for code in reversed(codes)])
    return [
        [sum((code >> plane & 1) << bit for bit, code in enumerate(strand[64 * row :][:64])) for plane in range(3)]
        for strand in strands
        for row in range(rows)
    ]


def records_of(reads):
    records, planes = [], []
    for (name, name_length, bases, qualities, _), length in zip(
        reads.fields.tolist(), reads.lengths.tolist(), strict=True
    ):
        assert name >= 64
        assert max(bases, qualities) + length + 64 <= len(reads.text)
        spans = [(name, name_length), (bases, length), (qualities, length)]
        records.append(tuple(reads.text[at:][:size].tobytes().decode() if at >= 0 else None for at, size in spans))
        planes += plain_planes(records[-1][1], reads.rows)
    assert reads.planes.tolist() == [*planes, [0, 0, 0]]
    return records


def read_all(*files, count=64, **options):
    records, scratch = [], Scratch()
    with open_reads(*files, **options) as source:
        for chunk in source.chunks(count):
            assert chunk.first == len(records)
            assert 0 < chunk.count <= count
            records += [record for record in records_of(chunk.parse(scratch)) if record[0]]
            chunk.release()
    return records


def made_up(count, seed=0, lengths=(0, 1, 36, 63, 64, 65, 128, 150)):
    rng = random.Random(seed)
    return [
        (f"r{n}", "".join(rng.choices("ACGTACGTacgtNUR.", k=size)), "".join(rng.choices("@+>!I~", k=size)))
        for n, size in enumerate(rng.choices(lengths, k=count))
    ]


def fastq(records, suffix=""):
    return "".join(f"@{name}{suffix}\n{bases}\n+\n{qualities}\n" for name, bases, qualities in records).encode()


def named(*names):
    return fastq((name, "ACGT", "IIII") for name in names)


def wrapped(letters, width):
    return [letters[at : at + width] for at in range(0, len(letters), width)]


def zipped(text):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("reads.fq", text)
    return file.getvalue()


@given(st.integers(1, 60), st.integers(1, 20), st.integers(1, 700), st.booleans(), st.randoms(use_true_random=True))
def test_untidy_mates_are_read_alike_at_any_chunk_size(pairs, half, step, is_fasta, rng):
    def untidy(records, mate):
        lines = []
        for name, bases, qualities in records:
            title, width = (
                name + rng.choice(["", f"/{mate}", " 1:N:0:ACGT", f"/{mate}\t{'é' * 500}"]),
                rng.choice([rng.randint(1, 99), 1000]),
            )
            mark, rest = rng.choice(["", "", "\ufeff"]), [f"+{name}", *wrapped(qualities, rng.choice([width, 1000]))]
            lines += [mark + "@>"[is_fasta] + title, *wrapped(bases, width), *([] if is_fasta else rest)]
        text = "".join(line + rng.choice(["\n", "\n", "\r\n", "\r", " \n\n"]) for line in lines)
        return (text.rstrip() if rng.random() < 0.5 else text).encode()

    mates = made_up(pairs, rng.random()), made_up(pairs, rng.random(), (0, 1000, 5))
    expected = [(*record[:2], None) if is_fasta else record for pair in zip(*mates, strict=True) for record in pair]
    with mock.patch.multiple(read_ahead, STEP=step, SLACK=8, HEAD_OF_FILE=40):
        assert read_all(untidy(mates[0], 1), untidy(mates[1], 2), count=2 * half) == expected


@given(
    st.sampled_from(
        [
            fastq(made_up(6)),
            b">a\nAC\nGT\n>a\n\n>b\nNN\n>b\nA",
            b"@a\nAC\nGT\n+\nII\n@I\n@a\nA\nC\n+\n+\nI\n@b\n\n+\n\n@b\nAC\n+\nI\nI",
            gzip.compress(named("a", "b")),
        ]
    ),
    st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 9), st.binary(max_size=3) | st.sampled_from([b"\n", b"@", b"+"]))
    ),
)
def test_damaged_text_gives_one_answer_or_a_refusal_at_any_chunk_size(text, edits):
    for where, size, insertion in edits:
        text = text[: (at := int(where * len(text)))] + insertion + text[at + size :]

    def outcome(count):
        try:
            return read_all(text, count=count)
        except InputError:
            return None

    with mock.patch.object(read_ahead, "STEP", 7):
        assert outcome(2) == outcome(100)


@pytest.mark.parametrize(
    "store",
    [
        gzip.compress,
        bz2.compress,
        lzma.compress,
        zipped,
        lambda text: gzip.compress(text[:777]) + gzip.compress(text[777:]) + gzip.compress(b""),
        lambda text: text.decode().encode("utf-16"),
        lambda text: gzip.compress(("\ufeff" + text.decode()).encode("utf-16-be")),
    ],
)
@pytest.mark.parametrize("head", [1001, 2**20])
def test_compressed_and_encoded_files(store, head, tmp_path, monkeypatch):
    monkeypatch.setattr(read_ahead, "HEAD_OF_FILE", head)
    (path := tmp_path / "reads").write_bytes(store(fastq(records := made_up(100))))
    assert read_all(path) == records
    with open_reads(path) as source:
        assert source.checksums == [hashlib.sha256(path.read_bytes()).hexdigest()]


def fragments_in(text, count, **options):
    """The QNAME of each, in capitals for a pair."""
    names = []
    with open_reads(text, **options) as source:
        for chunk in source.chunks(count):
            reads = chunk.parse(Scratch())
            firsts = zip(reads.fields.tolist(), reads.are_single(), strict=True)
            for (at, size, *_), is_single in list(firsts)[:: 1 + reads.paired]:
                name = reads.text[at:][:size].tobytes().decode()
                names.append(name.lower() if is_single else name.upper())
    return " ".join(names)


@pytest.mark.parametrize(
    ("names", "interleaved", "fragments"),
    [
        ("a a b b", None, "A B"),
        ("a a b b", False, "a a b b"),
        ("a/1 a/2 b/1 b/2", None, "A B"),
        ("a/2 b/1 b/2 c/1 d/1 d/2 e/1", None, "a B c D e"),
        ("a a a b b", True, "A a B"),
        ("a/1 a/2 a/1 a/2", None, "A A"),
        ("x.1 x.2", None, "X"),
        ("w.2 x.1 x.2 y.1 z.1 z.2 z.1 z.2", None, "w.2 X y.1 Z Z"),
        ("SRR1.1.1 SRR1.1.2 SRR1.10.1 SRR1.10.2", None, "SRR1.1 SRR1.10"),
        ("SRR1.1 SRR1.1 SRR1.2 SRR1.2", None, "SRR1.1 SRR1.2"),
        ("SRR1.1 SRR1.2 SRR1.2 SRR1.3 SRR1.3", True, "srr1.1 SRR1.2 SRR1.3"),
        ("SRR1.1 SRR1.2", None, "srr1.1 srr1.2"),
        ("run.1 run.2 run.3", None, "run.1 run.2 run.3"),
        ("a.1 a.2 a.3 b.1 b.2 b.3", True, "a.1 a.2 a.3 b.1 b.2 b.3"),
        ("p q r gene.1 gene.2 s t", None, "p q r gene.1 gene.2 s t"),
        ("p q r twice twice s t u/1 u/2", None, "p q r twice twice s t U"),
        ("a/1 b/1", None, "a b"),
        ("a a a", None, "a a a"),
    ],
)
@pytest.mark.parametrize("count", [2, 4, 100])
def test_pairs_are_told_from_names(names, interleaved, fragments, count):
    assert fragments_in(named(*names.split()), count, interleaved=interleaved) == fragments


def test_mates_that_are_numbered_in_an_unknown_way_are_not_taken_for_single_reads():
    with pytest.raises(InputError, match=r"'a_R1' is followed by 'a_R2'.*--single"):
        fragments_in(named("a_R1", "a_R2", "b_R1", "b_R2"), 4, interleaved=True)


@given(st.lists(st.integers(1, 3), min_size=1), st.integers(1, 9), st.booleans(), st.integers(1, 300))
def test_neighbours_are_paired_alike_at_any_chunk_size(runs, half, is_fasta, step):
    names = [f"r{number}" for number, size in enumerate(runs) for _ in range(size)]
    form = ">{}\nACG\nTAC\nG\n" if is_fasta else "@{}\nACG\nTAC\nG\n+\n@II\n+II\n@\n"
    expected = " ".join(["r{0}", "R{0}", "R{0} r{0}"][size - 1].format(number) for number, size in enumerate(runs))
    with mock.patch.multiple(read_ahead, STEP=step, SLACK=8, HEAD_OF_FILE=40):
        assert fragments_in("".join(map(form.format, names)), 2 * half, interleaved=True) == expected


def test_a_plain_file_read_by_several_threads(tmp_path, monkeypatch):
    text = gzip.decompress(example()[1].read_bytes())
    (tmp_path / "reads.fq").write_bytes(text)
    monkeypatch.setattr(read_ahead, "HEAD_OF_FILE", 5000)
    monkeypatch.setattr(read_ahead, "LEAST_SHARED_READ", 100)
    assert read_all(tmp_path / "reads.fq", count=2000) == read_all(text)


def test_salts_depend_on_the_name_alone():
    def name_hashes(*files):
        with open_reads(*files) as source:
            return next(source.chunks(10)).parse(Scratch()).name_hashes.tolist()

    one, other = name_hashes(named("a-long-name1", "a-long-name2"))
    assert one != other
    assert name_hashes(named("a-long-name1/1 x"), named("a-long-name1/2 y")) == [one, one]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([b"\n"], "is empty"),
        ([named("a", "b", "c"), named("a", "c")], r"out of step: the reads, record 2 \('b'\).*the mates.*'c'"),
        ([named("a", "b"), named("a", "b", "c")], r"the mates, record 3 \('c'\) has no mate: the reads ends after 2"),
        ([fastq(made_up(9)), fastq(made_up(9))], "one is a copy of the other"),
        ([named("a/1", "a/2", "b") + b"@c\nAXZT\n+\nIIII\n"], r"record 4 \('c'\) has 'Z' as base 3"),
        ([b"@a\nACGT\n+\nIII\n" + named("b")], "record 1 .* 4 bases but 3 qualities"),
        ([b"@a\nAC\nGT\n+\nII\nIII\n"], "4 bases but 5 qualities"),
        ([b"@a\nAC\nGT\n+\nII\n"], "4 bases but 2 qualities"),
        ([b"@a\nAC\nGT\n"], "cut short"),
        ([b"@a\n" + 8400 * (60 * b"A" + b"\n") + b"+\n"], "long-read aligner"),
        ([named("a") + b"@b\nACGT\n+\nIII\n"], "record 2 .* 4 bases but 3 qualities"),
        ([named("a") + b"@b\nACGT\n"], "record 2 .* cut short"),
        ([named("a") + b"b\nACGT\n"], "record 2 .* does not start with '@'"),
        ([b"@a\nACGT\nIIII\n" + named("b")], r"record 1 .* no '\+' line"),
        ([b"@a\nACGT\n+\nI II\n"], "' ' as quality 2"),
        ([b">a\nMKVLA\n"], "'L' as base 4. If this is protein"),
        ([b">a\nAC>b\nGT\n"], "'>' as base 3"),
        ([b">a\n" + b"A" * 500_001], "long-read aligner"),
        ([b"@a\n" + b"A" * 3_000_000], "long-read aligner"),
        *(([named(name)], "SAM forbids") for name in ("", "a@b", "é", "a" * 255)),
        ([b"@HD\tVN:1.6\n"], "is a SAM file"),
        ([b"a\t4\t*\t0\t0\t*\t*\t0\t0\tA\tI\n"], "is a SAM file"),
        ([gzip.compress(b"BAM\1\0\0\0\0")], "ends within its header"),
        ([b"gene,count\n"], "not FASTQ or FASTA"),
        ([gzip.compress(named("a"))[:-5]], "damaged or incomplete"),
        ([gzip.compress(named("a") * 100_000)[:-5]], "damaged or incomplete"),
        ([example()[1], str(example()[1])], "both reads and mates"),
        ([["r1.fq.gz", "r2.fq.gz"]], "two arguments"),
        (["missing.fq"], "There is no file"),
        ([7], "Give a path"),
    ],
)
@pytest.mark.parametrize("count", [2, 100_000])
def test_refusals(files, message, count):
    def parse_all():
        with open_reads(*files) as source:
            for chunk in source.chunks(count if len(str(files)) < 2000 else 100_000):
                chunk.parse(Scratch())

    with pytest.raises(InputError, match=message):
        parse_all()


def test_sequences_in_memory_and_standard_input(monkeypatch):
    assert read_all({"a": "ACGU", "b": b""}) == [("a", "ACGU", None), ("b", "", None)]
    assert read_all(["AC"], ["GT"]) == read_all(["AC", "GT"], interleaved=True)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(named("a"))))
    assert read_all("-") == read_all(named("a").decode()) == [("a", "ACGT", "IIII")]


@pytest.mark.parametrize("way", ["file", "bytes", "standard input"])
@pytest.mark.parametrize("role", range(3))
def test_a_long_bgzip_file_without_its_closing_block_is_refused_in_any_role(way, role, tmp_path, monkeypatch):
    monkeypatch.setattr(read_ahead, "HEAD_OF_FILE", 5000)
    bases = "".join(random.Random(0).choices("ACGT", k=200_000))
    reads = ([(f"r{at}", bases[at + shift :][:90], 90 * "I") for at in range(900)] for shift in (0, 300))
    inputs = [f">one\n{bases}\n".encode(), *map(fastq, reads)]
    cut = bytes(bgzf.compress(inputs[role], 1))
    (tmp_path / "cut.gz").write_bytes(cut)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(cut)))
    inputs[role] = {"file": tmp_path / "cut.gz", "bytes": cut, "standard input": "-"}[way]
    with pytest.raises(InputError, match="closing block"):
        align.map_reads(*inputs, out=tmp_path / "a.bam", device="cpu")
    assert not (tmp_path / "a.bam").exists()


def test_chunks_stay_whole_until_released():
    with open_reads(fastq(records := made_up(200))) as source:
        chunks = list(source.chunks(4))
    assert [record for chunk in chunks for record in records_of(chunk.parse(Scratch()))] == records
    assert np.all(np.diff([0] + [chunk.fraction for chunk in chunks]) > 0)


def test_chunks_after_closing_are_cancelled():
    with open_reads(named("a", "b")) as source:
        chunks = source.chunks(2)
    with pytest.raises(Cancelled):
        next(chunks)


@needs_pipes
def test_one_program_may_write_both_pipes(tmp_path):
    paths, mates = [tmp_path / "1", tmp_path / "2"], (made_up(3000, 1, [28]), made_up(3000, 2, [90]))

    def write():
        with paths[1].open("wb") as second, paths[0].open("wb") as first:
            for one, other in zip(*mates, strict=True):
                first.write(fastq([one]))
                second.write(fastq([other]))

    for path in paths:
        os.mkfifo(path)
    threading.Thread(target=write, daemon=True).start()
    assert read_all(*paths, count=1000)[1::2] == mates[1]


@needs_pipes
def test_closing_early_ends_the_wait_on_a_silent_pipe():
    outlet, inlet = os.pipe()
    os.write(inlet, named("a", "b") * 1200)
    with open_reads(f"/dev/fd/{outlet}") as source:
        assert next(source.chunks(2000)).count == 2000
    assert not any(thread.name == "gpubio-reads" for thread in threading.enumerate())
    os.close(inlet)
    os.close(outlet)


def test_the_example_is_interleaved():
    with open_reads(example()[1]) as source:
        assert source.size.total == pytest.approx(9000, rel=0.1)
        assert sum(chunk.parse(Scratch()).lengths.sum() for chunk in source.chunks(4000)) == 9000 * 72
        assert (source.pairs, source.notes) == (4500, [])


@pytest.mark.parametrize("store", [bytes, gzip.compress, bz2.compress])
def test_progress_keeps_pace_with_the_reads(store, monkeypatch):
    monkeypatch.setattr(read_ahead, "HEAD_OF_FILE", 2**18)
    with open_reads(store(gzip.decompress(example()[1].read_bytes()))) as source:
        fractions = [chunk.fraction for chunk in source.chunks(1100)]
    assert max(fractions[:-1]) < fractions[-1] == 1
    if store is not bz2.compress:  # whose blocks are half of this file
        assert fractions[:-1] == pytest.approx(np.arange(1100, 9000, 1100) / 9000, rel=0.15)
