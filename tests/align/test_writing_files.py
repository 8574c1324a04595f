import contextlib
import dataclasses
import gzip
import hashlib
import io
import os
import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gpubio
from gpubio import InputError
from gpubio.align.data.alignments import C_TO_T, DUPLICATE, G_TO_A, SUPPLEMENTARY
from gpubio.align.options.writing import OutputSettings
from gpubio.align.reading.lanes import lanes_of
from gpubio.align.writing import bgzf
from gpubio.align.writing.output import open_output
from gpubio.runtime.compute.scratch import Scratch
from gpubio.runtime.jobs.job import Job
from tests.align import writing_twins as twins
from tests.align.writing_twins import Part, Read, lines_of, write

pysam = pytest.importorskip("pysam")
needs_samtools = pytest.mark.skipif(not shutil.which("samtools"), reason="needs samtools on PATH")

SEQUENCES = twins.random_sequences(random.Random(0))
READS = twins.random_reads(random.Random(0), SEQUENCES, 60, paired=True)


@contextlib.contextmanager
def opened(path, genome=None, **options):
    genome = genome or twins.genome_of(SEQUENCES)
    with Job("cpu", 2) as job, open_output(path, genome, OutputSettings(**options), job) as output:
        yield output


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def in_coordinate_order(lines):
    return sorted(lines, key=lambda line: ([*SEQUENCES, "*"].index(line[2]), int(line[3]), int(line[1]) & 16))


def test_the_header_even_without_reads(tmp_path):
    options = {"read_group": r"@RG\tSM:liver\tID:a b", "command": "gpubio -R 'a\tb'\n@SQ é\udcff"}
    expected = (
        "@HD\tVN:1.6\tSO:unsorted\tGO:query\n"
        f"@SQ\tSN:one\tLN:4\tM5:{hashlib.md5(b'ACGT').hexdigest()}\n"
        "@RG\tID:a b\tSM:liver\n"
        f"@PG\tID:gpubio\tPN:gpubio\tVN:{gpubio.__version__}\tCL:gpubio -R 'a\\tb'\\n@SQ é\\udcff\n"
    )
    for name in ("out.sam", "out.SAM.gz", "new/out.bam"):
        assert write(tmp_path / name, {"one": "ACGT"}, [], **options).paths == [tmp_path / name]
        with pysam.AlignmentFile(tmp_path / name) as file:
            assert (str(file.header), list(file)) == (expected, [])
    assert (tmp_path / "out.SAM.gz").read_bytes().endswith(bgzf.END_OF_FILE)


@pytest.mark.parametrize("group", ["x", {"ID": "x"}, "@RG\tID:x\n", r"@RG\tSM:x\tID:x", r"ID:x\tSM:x"])
def test_ways_to_give_a_read_group(group):
    [lane] = lanes_of(["ACGT"], None, OutputSettings(read_group=group).read_group, False)
    assert list(lane.read_group.items()) == [("ID", "x"), ("SM", "x")]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("read_group", group) for group in ("", "a\tb", "a\nb", 3, "@RG ID:x", r"@RG\tSM:y", r"@RG\tID:x\tID:y")),
        *(("read_group", {"ID": "x"} | more) for more in ({"sample": "y"}, {"SM": None}, {"SM": "a\tb"})),
        ("sort", "yes"),
        ("compression", 10),
        ("methylation_contexts", "CHG"),
        ("methylation", "table.cov"),
        ("bismark_flags", True),
        ("command", ["gpubio"]),
    ],
)
def test_bad_options_are_named(name, value):
    with pytest.raises(InputError, match=name):
        OutputSettings(**{name: value})


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("out.cram", {"extended_cigar": True}, "CRAM stores = and X as M"),
        ("out.txt", {}, "ends in .sam"),
        ("file/out.bam", {}, "Cannot write"),
        (".", {}, "folder"),
        (None, {}, "not a file path"),
        ("-", {"sort": True}, "not standard output"),
        ("out.bam", {"bisulfite": True, "methylation": "file/table"}, "Cannot write"),
        ("out.bam", {"bisulfite": True, "methylation": "./out.bam"}, "ends in .cov"),
        ("-", {"bisulfite": True, "methylation": "-"}, "two places"),
    ],
)
def test_refusals_come_before_any_work(tmp_path, monkeypatch, out, options, message):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    with pytest.raises(InputError, match=message), opened(out, **options):
        pytest.fail("it opened")
    assert list(contents(tmp_path)) == ["file"]


def test_streams(tmp_path, capfd):
    write(tmp_path / "out.sam", SEQUENCES, READS)
    text = (tmp_path / "out.sam").read_text()
    assert write("-", SEQUENCES, READS).paths == write(os.devnull, SEQUENCES, READS).paths == []
    assert capfd.readouterr().out == text
    with contextlib.redirect_stdout(io.StringIO()) as notebook:
        write("-", SEQUENCES, READS)
    assert notebook.getvalue() == text
    for name, decode in (("pipe", bytes), ("pipe.sam.gz", gzip.decompress)):
        os.mkfifo(tmp_path / name)
        with ThreadPoolExecutor(1) as reader:
            piped = reader.submit((tmp_path / name).read_bytes)
            write(tmp_path / name, SEQUENCES, READS)
        assert decode(piped.result()).decode() == text


def test_a_full_disk_is_reported(tmp_path):
    resource = pytest.importorskip("resource")
    write(tmp_path / "out.sam", SEQUENCES, READS)
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(InputError, match=r"Cannot write .*out\.sam"):
            write(tmp_path / "out.sam", SEQUENCES, READS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before


def test_threads_encode_side_by_side(tmp_path):
    batches = [twins.batch_of(READS[first : first + 6]) for first in range(0, len(READS), 6)]
    with opened(tmp_path / "out.bam") as output, ThreadPoolExecutor(4) as pool:
        for encoded in pool.map(lambda batch: output.encoder_for(output.encoding).encode(*batch, Scratch()), batches):
            output.write(encoded)
    assert lines_of(tmp_path / "out.bam") == twins.expected_lines(SEQUENCES, READS)


@pytest.mark.parametrize("error", [KeyboardInterrupt, FileNotFoundError])
def test_a_failure_leaves_earlier_files_and_nothing_else(tmp_path, error):
    for name in ("out.bam", "out.bam.bai", "table"):
        (tmp_path / name).write_text("old")
    before = contents(tmp_path)
    with (  # noqa: PT012
        pytest.raises(error),
        opened(tmp_path / "out.bam", sort=True, bisulfite=True, methylation=tmp_path / "table") as output,
    ):
        output.write(output.encoder_for(output.encoding).encode(*twins.batch_of(READS), Scratch()))
        raise error
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["out.bam", "out.sam", "out.sam.gz"])
def test_sorting(tmp_path, capfd, name):
    output = write(tmp_path / name, SEQUENCES, READS, sort=True)
    assert lines_of(tmp_path / name) == in_coordinate_order(twins.expected_lines(SEQUENCES, READS))
    assert output.paths == sorted(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")
    with pysam.AlignmentFile(tmp_path / name) as file:
        assert (file.header["HD"]["SO"], len(file.header["PG"])) == ("coordinate", 1)
        assert file.compression == ("NONE" if name == "out.sam" else "BGZF")
        assert name != "out.bam" or file.count("z") == sum(line[2] == "z" for line in lines_of(tmp_path / name))


def test_a_long_sequence_gets_csi_and_stale_indexes_go(tmp_path):
    for name in ("out.bam.bai", "out.bai"):
        (tmp_path / name).touch()
    genome = dataclasses.replace(twins.genome_of({"wheat": "ACGT"}), lengths=np.array([2**31 - 1]))
    far = Read("r", "ACGT", None, [Part(0, 0, 2**31 - 9, "4M", is_exact=True)])
    with opened(tmp_path / "out.bam", genome, sort=True) as output:
        output.write(output.encoder_for(output.encoding).encode(*twins.batch_of([far]), Scratch()))
    assert sorted(contents(tmp_path)) == ["out.bam", "out.bam.csi"]
    with pysam.AlignmentFile(tmp_path / "out.bam") as file:
        assert file.count("wheat", 2**31 - 100) == 1
    with opened(tmp_path / "out.sam", genome) as output:
        output.write(output.encoder_for(output.encoding).encode(*twins.batch_of([far]), Scratch()))
    assert lines_of(tmp_path / "out.sam") == lines_of(tmp_path / "out.bam")
    write(tmp_path / "out.bam", SEQUENCES, READS)
    assert sorted(contents(tmp_path)) == ["out.bam", "out.sam"]


@needs_samtools
@pytest.mark.parametrize("paired", [False, True])
def test_duplicates_are_those_of_fixmate_and_markdup(tmp_path, paired):
    rng = random.Random(2)
    reads = twins.random_reads(rng, SEQUENCES, 80, paired=paired)
    reads = [
        read
        for mates in zip(*[iter(reads)] * (1 + paired), strict=True)
        for read in mates
        if all(m.bases for m in mates)
    ]
    for read in reads[:60]:
        qualities = read.qualities and "".join(rng.choices("#/0I", k=len(read.bases)))
        reads.append(Read(f"c{read.name}", read.bases, qualities, read.parts))
    output = write(tmp_path / "out.bam", SEQUENCES, reads, mark_duplicates=True)
    write(tmp_path / "plain.bam", SEQUENCES, reads)
    steps = "samtools fixmate -m plain.bam - | samtools sort | samtools markdup -S -l 1000 - theirs.bam"
    subprocess.run(f"samtools quickcheck out.bam && {steps}", shell=True, cwd=tmp_path, check=True)

    ours, theirs = (lines_of(tmp_path / name) for name in ("out.bam", "theirs.bam"))
    assert sorted(line[:6] for line in ours) == sorted(line[:6] for line in theirs)
    assert output.duplicates == sum(int(line[1]) & (DUPLICATE | SUPPLEMENTARY) == DUPLICATE for line in ours) > 30
    unmarked = [[name, str(int(flag) & ~DUPLICATE), *rest] for name, flag, *rest in ours]
    assert unmarked == in_coordinate_order(lines_of(tmp_path / "plain.bam"))


def test_bisulfite_strands_are_not_each_others_duplicates(tmp_path):
    pairs = {"top": (C_TO_T, 99, 147), "top2": (C_TO_T, 99, 147), "bottom": (G_TO_A, 83, 163)}
    reads = [
        Read(name, "ACGT", "IIII", [Part(flag, 0, 50 if flag & 16 else 10, "4M", conversion=conversion)])
        for name, (conversion, *flags) in pairs.items()
        for flag in flags
    ]
    assert write(tmp_path / "out.bam", SEQUENCES, reads, mark_duplicates=True, bisulfite=True).duplicates == 2


def test_no_reads_can_be_sorted_and_marked(tmp_path):
    output = write(
        tmp_path / "out.bam", SEQUENCES, [], mark_duplicates=True, bisulfite=True, methylation=tmp_path / "t"
    )
    assert (output.duplicates, lines_of(tmp_path / "out.bam"), (tmp_path / "t").read_text()) == (0, [], "")
    assert [path.name for path in output.paths] == ["out.bam", "out.bam.bai", "t"]
