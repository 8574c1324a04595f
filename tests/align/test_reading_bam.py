"""BAM and CRAM as reads."""

import array
import contextlib
import gzip
import hashlib
import io
import os
import random
import shutil
import subprocess
import threading
from unittest import mock

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubio import Cancelled, InputError, align
from gpubio.align.reading import bam_reads, cram, inflating, read_ahead
from gpubio.align.reading.interleaved import Pairing
from gpubio.align.reading.scanning import BASES, LENGTH, QUALITIES
from gpubio.align.writing import bgzf

pysam = pytest.importorskip("pysam")
pytestmark = pytest.mark.kernels

GROUPS = ["@RG\tID:a\tSM:é", "@CO\tfrom the lab"]
REFERENCE = "".join(random.Random(0).choices("ACGT", k=500))
COMPLEMENTS = str.maketrans("ACGTRYKMBVDH", "TGCAYRMKVBHD")


def line(name, flag, bases="ACGTT", qualities="ABCDE", tags="", cigar=None):
    place = "*\t0\t0\t*" if flag & 4 else f"chr\t11\t60\t{cigar or f'{len(bases)}M'}"
    return f"{name}\t{flag}\t{place}\t*\t0\t0\t{bases or '*'}\t{qualities or '*'}\t{tags}".rstrip("\t")


def write(path, lines, order="unsorted", **options):
    """For CRAM, the header names the reference by its MD5 and its path."""
    text = "\n".join([f"@HD\tVN:1.6\tSO:{order}", "@SQ\tSN:chr\tLN:500", *GROUPS, "@PG\tID:old", ""])
    header = pysam.AlignmentHeader.from_text(text)
    if path.suffix == ".cram":
        options["reference_filename"] = os.fspath(path.with_name("ref.fa"))
        path.with_name("ref.fa").write_text(f">chr\n{REFERENCE}\n")
    with pysam.AlignmentFile(path, "w" + path.suffix[1], header=header, **options) as file:
        for own in lines:
            file.write(pysam.AlignedSegment.fromstring(own, header) if isinstance(own, str) else own)
    return path


@contextlib.contextmanager
def reader_of(source, threads=1):
    stop = threading.Event()
    with read_ahead.RawFile(source, "the reads", stop) as raw:
        reader = read_ahead.FileReader(raw, 0, read_ahead.Inflating(threads))
        try:
            yield reader, stop
        finally:
            stop.set()
            reader.close()


def reads_of(source, count=6, threads=1):
    """Return the title, bases and qualities of each read, and whether it is a second mate."""
    reads = []
    with reader_of(source, threads) as (reader, _):
        part = reader.result()
        assert reader.header_lines == GROUPS
        reader.pairing = Pairing(False, True)
        while not part.is_last:
            reader.fill(read_ahead.Buffer([reader.room_for(count)], count))
            part = reader.result()
            for record, span in enumerate(part.spans):
                bases, qualities = (
                    part.text[at:][: span[LENGTH]].tobytes().decode(errors="replace") for at in span[[BASES, QUALITIES]]
                )
                title = part.title(record).decode(errors="replace")
                reads.append((title, bases, qualities * int(span[QUALITIES] >= 0), bool(part.is_second[record])))
    return reads


def made_up(seed, fragments):
    """Return lines of SAM, and the reads that they stand for."""
    rng = random.Random(seed)
    lines, reads = [], []
    for number in range(fragments):
        group = []
        for turn, flag in enumerate(rng.choice([[0], [0x41], [0x81], [0x41, 0x81], [0x41, 0x81]])):
            state = rng.choice([0, 4, 16])
            bases = "".join(rng.choices("ACGTACGTNRYKMBVDHSW", k=rng.choice([1, 2, 33, 150] + [0] * (state == 4))))
            qualities = "".join(rng.choices("!+@Ih~", k=len(bases) * (rng.random() < 0.9)))
            tags = rng.choice(["", "\tRG:Z:a", "\tRX:Z:AC-GT\tRG:Z:a"])
            reads.append((f"r{number}{tags}", bases, qualities, turn == 1))
            stored = (bases[::-1].translate(COMPLEMENTS), qualities[::-1]) if state == 16 else (bases, qualities)
            group.append(line(f"r{number}", flag | state, *stored, f"AS:i:3{tags}"))
            group += [line(f"r{number}", flag | kind, cigar="3H5M") for kind in (0x100, 0x800) if rng.random() < 0.2]
        lines += rng.sample(group, len(group))
    return lines, reads


@given(st.integers(0, 10**6), st.integers(1, 40), st.sampled_from([50, 700, 2**20]), st.sampled_from([2, 6, 1000]))
def test_records_become_the_reads_that_were_sequenced(tmp_path_factory, seed, fragments, step, count):
    lines, reads = made_up(seed, fragments)
    path = write(tmp_path_factory.mktemp("bam") / "a.bam", lines)
    with mock.patch.multiple(read_ahead, STEP=step, HEAD_OF_FILE=step), mock.patch.object(bam_reads, "STEP", step):
        assert reads_of(path, count) == reads


@pytest.mark.skipif(not shutil.which("samtools"), reason="needs samtools")
def test_the_reads_are_those_of_samtools_fastq(tmp_path):
    path = write(tmp_path / "a.bam", made_up(1, 300)[0])
    text = subprocess.run(["samtools", "fastq", "-n", "-T", "RX,RG", path], capture_output=True, text=True, check=True)
    rows = text.stdout.split("\n")
    theirs = zip(rows[:-1:4], rows[1::4], rows[3::4], strict=True)
    for (title, bases, qualities, _), other in zip([read for read in reads_of(path) if read[1]], theirs, strict=True):
        assert (f"@{title}", bases, qualities or other[2]) == other  # samtools makes up qualities that are missing


@pytest.mark.parametrize(
    ("name", "options", "threads"),
    [
        ("a.bam", {}, 3),
        pytest.param("a.cram", {"format_options": [b"version=2.1", b"no_ref=1"]}, 1, marks=pytest.mark.slow),
        ("a.cram", {"format_options": [b"version=3.0", b"no_ref=1", b"seqs_per_slice=100"]}, 2),
        pytest.param("a.cram", {"format_options": [b"version=3.1", b"embed_ref=1"]}, 1, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("is_pipe", [False, True])
def test_each_format_is_read_from_a_file_or_a_pipe(tmp_path, monkeypatch, name, options, threads, is_pipe):
    monkeypatch.setattr(read_ahead, "LEAST_SHARED_GZIP", 1000)
    monkeypatch.setattr(read_ahead, "HEAD_OF_FILE", 20_000)
    monkeypatch.setattr(inflating, "PIECE_BYTES", 20_000)
    qualities = [str(number) * 50 for number in range(100, 1000)]
    lines = [line(f"r{own[:3]}", 0, REFERENCE[10:160], own, "RG:Z:a") for own in qualities]
    path = write(tmp_path / name, lines, **options)
    if is_pipe:
        os.mkfifo(pipe := tmp_path / "pipe")
        threading.Thread(target=pipe.write_bytes, args=[path.read_bytes()], daemon=True).start()
    expected = [(f"r{own[:3]}\tRG:Z:a", REFERENCE[10:160], own, False) for own in qualities]
    assert reads_of(pipe if is_pipe else path, 200, threads) == expected


def test_tags_are_kept_unless_they_describe_an_alignment(tmp_path):
    kept = (
        "RG:Z:a\tBC:Z:AC GT\tem:Z:\tzA:A:!\tzH:H:1AE3\tMM:Z:C+m,0;\tML:B:C,0,255\tzc:B:c,-128,127\tzs:B:s,-32768\t"
        "zS:B:S,65535\tzi:B:i,-2147483648\tzI:B:I,4294967295\tz0:B:c\tzf:B:f,0.5,-1e-10\trq:f:0.9995\tn1:i:0\t"
        "n2:i:-129\tn3:i:4294967295\tXT:i:31"
    )
    dropped = "NM:i:0\tMD:Z:5\tAS:i:5\tXS:i:0\tXA:Z:x\tSA:Z:x\tMC:Z:5M\tMQ:i:9\tPG:Z:old\tXM:Z:..z..\tXR:Z:CT\tXG:Z:CT"
    lines = [
        line("a", 0, tags=f"{dropped}\t{kept}"),
        line("b", 16, tags="OQ:Z:12345\tE2:Z:AACGN\tQT:Z:12345\tXT:A:U"),
        line("c", 4, tags="XM:Z:ACGTACGT\tOQ:Z:12345"),
    ]
    assert [read[0] for read in reads_of(write(tmp_path / "a.bam", lines))] == [
        f"a\t{kept}",
        "b\tOQ:Z:54321\tE2:Z:NCGTT\tQT:Z:12345",
        "c\tXM:Z:ACGTACGT\tOQ:Z:12345",
    ]


def test_every_float_keeps_its_value(tmp_path):
    drawn = np.random.default_rng(0).integers(2**32, size=20_000, dtype=np.uint32).view(np.float32)
    values = np.concatenate([drawn, np.float32([0, 1e-45, 3.4028235e38, -np.inf, 100, 1e9, 123456790, 1e-5])])
    record = pysam.AlignedSegment()
    record.query_name, record.flag = "a", 4
    record.set_tag("zf", array.array("f", values.tobytes()))
    words = reads_of(write(tmp_path / "a.bam", [record]))[0][0].split(",")[1:]
    np.testing.assert_array_equal(np.float32([float(word) for word in words]), values)
    assert words[-8:] == ["0", "1e-45", "3.4028235e38", "-inf", "100", "1e9", "123456790", "0.00001"]


def test_pairs_come_from_the_flags_and_not_from_the_names(tmp_path):
    lines = [line("a", 4), line("a", 4), line("b", 0x45), line("b", 0x45), line("c", 0x85), line("c", 0x45, "TTTTT")]
    reads = reads_of(write(tmp_path / "a.bam", lines))
    assert [read[3] for read in reads] == [False] * 5 + [True]
    assert reads[4][1] == "TTTTT"


def test_a_sorted_file_is_read_if_no_mates_are_apart(tmp_path):
    lines = [line("a", 0), line("b", 0x4D), line("b", 0x8D)]
    assert len(reads_of(write(tmp_path / "a.bam", lines, "coordinate"))) == 3


@pytest.mark.parametrize(
    ("lines", "order", "message"),
    [
        ([line("a", 0x41), line("b", 0x41)], "coordinate", r"1 \('a'\) .* sorted by coordinate.*samtools collate"),
        ([line("a", 0x41), line("b", 0), line("a", 0x81)], "unsorted", r"3 \('a'\) .* not grouped.*samtools collate"),
        ([line("a", 0x41), line("a", 0x141), line("a", 0x81, cigar="5M2H")], "unsorted", r"3 \('a'\) .* hard-clipped"),
        ([line("a", 0), line("b", 0, "", "", cigar="5M")], "unsorted", r"record 2 \('b'\) .* has no bases"),
        ([line("a b", 4)], "unsorted", "that SAM forbids"),
        ([line("a", 0x100)], "unsorted", "a.bam holds no reads"),
        ([], "unsorted", "a.bam holds no reads"),
    ],
)
def test_files_that_cannot_give_the_sequenced_reads_are_refused(tmp_path, lines, order, message):
    with pytest.raises(InputError, match=message):
        reads_of(write(tmp_path / "a.bam", lines, order))


def test_bam_that_is_cut_or_garbled_gives_an_error_and_never_a_crash(tmp_path):
    lines = [line("a", 0x41, tags="ML:B:C,1,2\tRX:Z:AC\trq:f:1"), line("a", 0x91, tags="OQ:Z:12345")]
    data = gzip.decompress(write(tmp_path / "a.bam", lines).read_bytes())
    first = data.index(b"a\0", data.index(b"chr\0")) - 36
    second = first + 4 + data[first]
    for size in set(range(4, len(data))) - {first, second}:
        with pytest.raises(InputError, match="damaged or incomplete"):
            reads_of(bgzf.compress(data[:size], 1) + bgzf.END_OF_FILE)
    with pytest.raises(InputError, match="lacks bgzip's closing block"):
        reads_of(bgzf.compress(data, 1))
    for at in range(first, len(data)):
        for byte in (0, 10, 255):
            with contextlib.suppress(InputError):
                assert len(reads_of(data[:at] + bytes([byte]) + data[at + 1 :])) in (1, 2)


def test_cram_that_is_cut_or_garbled_is_refused(tmp_path):
    data = write(tmp_path / "a.cram", [line(f"r{number}", 4) for number in range(500)]).read_bytes()
    flipped = [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in (28, 70, len(data) - 100)]
    for broken in (data[:10], data[:60], data[:-100], data[:-38], *flipped):
        with pytest.raises(InputError, match="the reads is a damaged or incomplete"):
            reads_of(broken)


def test_htslib_follows_neither_the_header_nor_the_environment_to_a_reference(tmp_path, monkeypatch):
    """Each of these leads to a local copy here, but could as well lead to a server."""
    path = write(tmp_path / "a.cram", [line("a", 0, REFERENCE[10:15])])
    (tmp_path / hashlib.md5(REFERENCE.encode()).hexdigest()).write_text(REFERENCE)
    for name in ("REF_PATH", "REF_CACHE"):
        monkeypatch.setenv(name, f"{tmp_path}/%s")
    with pysam.AlignmentFile(path) as file:
        assert file.header["SQ"][0]["UR"] == os.fspath(tmp_path / "ref.fa")
        assert next(file).query_sequence == REFERENCE[10:15]
    with pytest.raises(InputError, match=r"a\.cram is a CRAM file that needs the reference.*--reference"):
        reads_of(path)


def as_bam(data, fasta=None):
    with contextlib.ExitStack() as cleanup:
        write_fasta = fasta and (lambda path: path.write_text(f">chr\n{fasta}\n"))
        bam = cram.CramAsBam(data[:99], io.BytesIO(data[99:]), "a", 1, cleanup, write_fasta)
        text = bam_reads.BamText(b"", bam, "a", 2**20)
        return text.first_text()[0]


def test_htslib_also_takes_sam_and_a_reference_that_it_is_given(tmp_path):
    lines = [line("a", 0, REFERENCE[10:15])]
    data = write(tmp_path / "a.cram", lines).read_bytes()
    sam = f"@SQ\tSN:chr\tLN:500\n{lines[0]}\n".encode()
    assert as_bam(data, REFERENCE) == as_bam(sam) == f"@a\n{REFERENCE[10:15]}\n+\nABCDE\n".encode()
    with pytest.raises(InputError, match="aligned to another reference"):
        as_bam(data, REFERENCE[::-1])
    with pytest.raises(InputError, match="Cannot read a as SAM: SEQ and QUAL"):
        as_bam(sam.replace(b"ABCDE", b"ABC"))
    with pytest.raises(InputError, match="not SAM, BAM or CRAM"):
        as_bam(b">a\nACGT\n")


def test_waiting_for_cram_on_a_pipe_can_be_cancelled_and_leaves_no_process(tmp_path):
    data = write(tmp_path / "a.cram", made_up(0, 1500)[0], format_options=[b"no_ref=1"]).read_bytes()
    others = psutil.Process().children()
    os.mkfifo(pipe := tmp_path / "pipe")
    with reader_of(pipe) as (reader, stop), pipe.open("wb") as writer:
        writer.write(data[:-2000])
        writer.flush()
        assert len(data) > 2**16 + 2 * read_ahead.HEAD_OF_PIPE  # so htslib has been started
        stop.set()
        with pytest.raises(Cancelled):
            reader.result()
    assert psutil.Process().children() == others


@pytest.mark.parametrize("number", [0, 127, 128, 2**14 - 1, 2**14, 2**21, 2**28 - 1, 2**28, 2**31 - 1])
def test_crams_numbers_come_back(number):
    stored = iter(cram._itf8(number))
    assert cram._number(lambda size: bytes(next(stored) for _ in range(size))) == number
    assert next(stored, None) is None


@pytest.mark.filterwarnings("ignore::gpubio.DataWarning")
@pytest.mark.parametrize("qualities", ["auto", "phred64"])
def test_bam_is_aligned_with_its_own_pairs_and_qualities(tmp_path, qualities):
    """These qualities would be taken for Phred+64 in FASTQ."""
    first, second = REFERENCE[10:110], REFERENCE[300:400][::-1].translate(COMPLEMENTS)
    lines = [line("a", 0x8D, second, 100 * "h"), line("a", 0x4D, first, ""), line("b", 4, first, 100 * "h")]
    path = write(tmp_path / "a.bam", lines)
    options = {"out": tmp_path / "a.sam", "qualities": qualities, "device": "cpu", "progress": False}
    align.map_reads({"chr": REFERENCE}, path, **options)
    with pysam.AlignmentFile(tmp_path / "a.sam") as file:
        found = [(own.query_name, own.flag & 0xD1, own.reference_start, own.qual) for own in file]
    assert found == [("a", 0x41, 10, None), ("a", 0x91, 300, 100 * "h"), ("b", 0, 10, 100 * "h")]
    with pytest.raises(InputError, match="holds its own mates"):
        align.map_reads({"chr": REFERENCE}, path, path.read_bytes(), **options)
