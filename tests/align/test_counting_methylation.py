"""Counting methylation in files of alignments: our own, Bismark's and bwa-meth's."""

import collections
import gzip
import itertools
import random
import re
import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpubio
from gpubio import DataWarning, InputError, align
from gpubio.align.reading import bam_stream
from gpubio.align.result import METHYLATION_TABLES
from gpubio.align.writing import bgzf
from gpubio.align.writing.methylation import extraction
from tests.align import writing_twins as twins
from tests.align.test_writing_methylation import AS_THEY_ARE, LETTERS, overlapping_pairs
from tests.align.writing_twins import lines_of, tags_of, write

pysam = pytest.importorskip("pysam")
pytestmark = pytest.mark.filterwarnings("ignore::gpubio.DataWarning")
GENOME = {"one": "ACGTCAGACGCG" * 5}
EVERYTHING = {"min_base_quality": 0, "min_mapq": 0} | AS_THEY_ARE


def count(reference, alignments, **options):
    return align.count_methylation(reference, alignments, progress=False, **options)


def totals_of(result):
    return {row.context: (row.methylated, row.unmethylated) for row in result.methylation.itertuples()}


def assert_same(result, other):
    for name in METHYLATION_TABLES:
        pd.testing.assert_frame_equal(getattr(result, name), getattr(other, name))


def bam_of(path, lines, sequences, header=""):
    text = "".join(f"@SQ\tSN:{name}\tLN:{len(bases)}\n" for name, bases in sequences.items())
    with pysam.AlignmentFile(path, "wb", header=pysam.AlignmentHeader.from_text(header + text)) as file:
        for line in lines:
            file.write(pysam.AlignedSegment.fromstring("\t".join(line), file.header))
    return path


@pytest.fixture(scope="module")
def mouse(reference_data):
    return [reference_data / "align" / f"mouse_bs{name}.gz" for name in (".fa", "_1.fq", "_2.fq")]


@pytest.mark.parametrize(
    ("paired", "mark_duplicates", "bismark_flags"), list(itertools.product([False, True], repeat=3))
)
@settings(max_examples=1)
@given(st.integers(0, 2**32))
def test_our_own_file_gives_the_runs_tables(tmp_path, paired, mark_duplicates, bismark_flags, seed):
    rng = random.Random(seed)
    sequences, reads = overlapping_pairs(rng, 40)
    reads = reads if paired else twins.random_reads(rng, sequences, 60, paired=False, bisulfite=True)
    reads += [twins.Read(f"c{read.name}", read.bases, read.qualities, read.parts) for read in reads[:20]]
    rules = {"ignore": rng.randrange(9), "ignore_3prime_r2": rng.randrange(9)}
    shape = {"mark_duplicates": mark_duplicates, "bismark_flags": bismark_flags, "extended_cigar": rng.random() < 0.5}
    names = [tmp_path / f"{name}.CX_report.txt" for name in "ab"]
    run = write(tmp_path / "x.bam", sequences, reads, bisulfite=True, methylation=names[0], **shape, **rules)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bam_stream, "CHUNK_BYTES", rng.choice([100, 5000, 10**6]))
        patch.setattr(bam_stream, "_HEAD_BYTES", 64)
        patch.setattr(extraction, "WAITING_BYTES", rng.choice([3000, 10**6]))
        found = count(sequences, tmp_path / "x.bam", methylation=names[1], **rules)
    assert names[1].read_text() == names[0].read_text()
    for name in METHYLATION_TABLES:
        assert getattr(found, name).fillna(-1).to_dict("list") == pd.DataFrame(run.methylation.tables[name]).fillna(
            -1
        ).to_dict("list")


@settings(max_examples=6)
@given(st.integers(0, 2**32), st.sampled_from(["XG:Z:CT XG:Z:GA", "YD:Z:f YD:Z:r", "YD:A:f YD:A:r", "ZS:Z:+- ZS:Z:-+"]))
def test_calls_from_the_reference_are_those_of_xm_in_any_order(tmp_path, seed, strands):
    rng = random.Random(seed)
    sequences = twins.random_sequences(rng)
    reads = twins.random_reads(rng, sequences, 60, paired=True, bisulfite=True)
    write(tmp_path / "x.bam", sequences, reads, bisulfite=True)
    tags = dict(zip(("CT", "GA"), strands.split(), strict=True))
    lines = [[*line[:11], "XB:B:s,1,2", tags[tags_of(line).get("XG", "CT")]] for line in lines_of(tmp_path / "x.bam")]
    rng.shuffle(lines)
    names = [tmp_path / f"{name}.CX_report.txt" for name in "ab"]
    other = count(sequences, bam_of(tmp_path / "y.bam", lines, dict(reversed(sequences.items()))), methylation=names[0])
    assert_same(other, count(sequences, tmp_path / "x.bam", methylation=names[1]))
    assert names[1].read_text() == names[0].read_text()


@pytest.mark.parametrize("name", ["x.sam.gz", pytest.param("x.cram", marks=pytest.mark.slow)])
def test_sam_and_cram_are_read_as_bam_is(tmp_path, name):
    sequences = {"one": "".join(random.Random(1).choices("ACGT", k=5000))}
    reads = align.simulate_reads(sequences, pairs=200, length=80, insert=120, bisulfite="directional")
    run = align.map_reads(sequences, reads.reads, reads.mates, out=tmp_path / "x.bam", bisulfite=True, progress=False)
    (fasta := tmp_path / "one.fa").write_text(f">one\n{sequences['one']}\n")
    pysam.view("-h", "-T", str(fasta), "-o", str(tmp_path / name), str(tmp_path / "x.bam"), catch_stdout=False)
    fasta.unlink()
    assert_same(count(sequences, tmp_path / name), run)
    with pytest.raises(InputError, match="reference"):
        count({"one": sequences["one"][::-1]}, tmp_path / name)


@pytest.mark.parametrize(
    ("command", "order", "tag", "mates"),
    [
        ("", "unsorted", [], [2, 1]),
        ("--pbat", "coordinate", [], [1, 2]),
        ("--non_directional", "unsorted", [], [1, 2]),
        ("--non_directional", "coordinate", [], [2, 1]),
        ("--non_directional --strandID", "coordinate", ["YS:Z:CTOT"], [1, 2]),
    ],
)
def test_bismarks_complementary_strands_keep_their_mates(tmp_path, command, order, tag, mates):
    lines = [
        f"r 147 one 8 40 3M = 1 -10 ACG III XM:Z:.Z. XR:Z:GA XG:Z:CT {' '.join(tag)}".split(),
        f"r 99 one 1 40 3M = 8 10 ATG III XM:Z:.z. XR:Z:CT XG:Z:CT {' '.join(tag)}".split(),
    ]
    header = f'@HD\tVN:1.0\tSO:{order}\n@PG\tID:Bismark\tCL:"bismark {command} -1 a -2 b"\n'
    result = count(GENOME, bam_of(tmp_path / "x.bam", lines, GENOME, header))
    assert result.m_bias.sort_values("unmethylated")["mate"].tolist() == mates
    assert ("read 1 stands for" in result.run.notes[0]) == (bool(command) and mates == [2, 1])


@pytest.mark.parametrize(
    ("record", "reference", "message"),
    [
        ("one 1 60 3M * 0 0 ACG * NM:i:0", GENOME, r"record 1 \('r'\) has no XG, YD or ZS tag"),
        ("one 1 60 3M * 0 0 ACG * XG:Z:CT XM:Z:.Z", GENOME, "XM tag"),
        ("one 1 60 3M * 0 0 ACG * XG:Z:CT XM:Z:.Y.", GENOME, "XM tag"),
        ("one 59 60 3M * 0 0 ACG * YD:Z:f", GENOME, "past the end"),
        ("one 1 60 1M1S1M * 0 0 ACG * YD:Z:f", GENOME, "CIGAR"),
        ("one 1 60 3M * 0 0 ACG * YD:Z:f", {"chr1": GENOME["one"]}, "the reference lacks"),
        ("one 1 60 3M * 0 0 ACG * YD:Z:f", {"one": "ACGT"}, "'one' has 60 bases in x.bam, and 4"),
    ],
)
def test_records_that_cannot_be_counted_are_refused_and_nothing_is_written(tmp_path, record, reference, message):
    bam = bam_of(tmp_path / "x.bam", [f"r 0 {record}".split()], GENOME)
    with pytest.raises(InputError, match=message):
        count(reference, bam, methylation=tmp_path / "x.cov")
    assert list(tmp_path.iterdir()) == [bam]


@pytest.mark.slow
def test_a_large_file_is_unpacked_on_several_threads(tmp_path, monkeypatch):
    sequences = align.simulate_genome(20_000)
    reads = align.simulate_reads(sequences, pairs=3000, insert=200, bisulfite="directional", end_repair=3)
    run = align.map_reads(sequences, reads.reads, reads.mates, out=tmp_path / "x.bam", bisulfite=True, progress=False)
    monkeypatch.setattr(bam_stream, "LEAST_SHARED_GZIP", 0)
    assert_same(count(sequences, tmp_path / "x.bam", threads=3), run)


@pytest.mark.slow
def test_a_long_read_counts_to_its_end_and_any_index_gives_the_reference(tmp_path):
    bases = "".join(random.Random(2).choices("ACGT", k=6000))
    read = re.sub("C(?!G)", "T", bases)[1000:4000]
    run = align.map_reads({"one": bases}, [read], out=tmp_path / "x.bam", bisulfite="directional", progress=False)
    assert totals_of(run)["CpG"] == (bases[1000:4001].count("CG"), 0)
    assert 990 < run.m_bias["cycle"].max() <= 1000
    assert_same(
        count(align.build_index({"one": bases}, progress=False).save(tmp_path / "index"), tmp_path / "x.bam"), run
    )


def test_other_mistakes_are_named(tmp_path):
    bam = bam_of(tmp_path / "x.txt", [["r", "0", "one", "1", "3", "3M", "*", "0", "0", "ACG", "*", "YD:Z:f"]], GENOME)
    with pytest.warns(DataWarning, match="No read of x.txt counts"):
        assert repr(count(GENOME, bam)) == "0 reads: no calls"
    with pytest.raises(InputError, match="also an input"):
        count(GENOME, bam, methylation=bam)
    for content, message in ((b"", "is empty"), (b"@r\nA\n+\nI\n", "FASTQ"), (bam.read_bytes()[:-28], "cut short")):
        bam.write_bytes(content)
        with pytest.raises(InputError, match=message):
            count(GENOME, bam)


@settings(max_examples=40)
@given(st.data())
def test_any_damage_within_the_records_gives_counts_or_a_message(tmp_path, data):
    lines = [
        "r 99 one 1 40 1H1S2M1I1D3M = 3 9 ACGTCAG IIIIIII XB:B:s,1,2 YD:Z:f".split(),  # noqa: SIM905
        "r 147 one 3 40 3M1N4M = 1 -9 GTCGACG IIIIIII XM:Z:..X..Z. XR:Z:GA XG:Z:CT".split(),  # noqa: SIM905
    ]
    content = bytearray(gzip.decompress(bam_of(tmp_path / "x.bam", lines, GENOME).read_bytes()))
    for _ in range(data.draw(st.integers(1, 3))):
        content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    (tmp_path / "x.bam").write_bytes(bgzf.compress(content, 1) + bgzf.END_OF_FILE)
    try:
        result = count(GENOME, tmp_path / "x.bam", threads=1)
    except InputError as error:
        assert "x.bam" in str(error)  # noqa: PT017
    else:
        assert result.methylation[["methylated", "unmethylated"]].to_numpy().sum() <= 14


@pytest.mark.slow
def test_the_command_reads_a_pipe_and_saves_a_result_that_loads(tmp_path):
    lines = [["r", "0", "one", "1", "60", "6M", "*", "0", "0", "ACGTTA", "*", "YD:Z:f"]] * 2
    (tmp_path / "one.fa").write_text(f">one\n{GENOME['one']}\n")
    words = "methylation one.fa - --methylation - --methylation x.bedGraph --merge_CpG --ignore_3prime 1 --statistics s"
    done = subprocess.run(
        [sys.executable, "-c", "from gpubio.cli import main; main()", *words.split()],
        input=bam_of(tmp_path / "x.bam", lines, GENOME).read_bytes(),
        cwd=tmp_path,
        capture_output=True,
        check=True,
    )
    assert done.stdout == b"one\t2\t3\t100\t2\t0\n"
    assert b"2 reads: 100.0% of CpGs methylated." in done.stderr
    loaded = gpubio.load(tmp_path / "s")
    assert (type(loaded), loaded.paths) == (align.MethylationCounts, [tmp_path / "x.bedGraph"])
    assert_same(loaded, count(GENOME, tmp_path / "x.bam", ignore_3prime=1))


@pytest.mark.slow
def test_a_stretch_is_counted_by_the_runs_rules(mouse, tmp_path):
    options = {"bisulfite": True, "mark_duplicates": True, "methylation": tmp_path / "x.cov", "progress": False}
    run = align.map_reads(*mouse, out=tmp_path / "x.bam", **options)
    assert_same(count(mouse[0], tmp_path / "x.bam"), run)
    names = ["start", "methylated", "unmethylated"]
    table = pd.read_csv(tmp_path / "x.cov", sep="\t", usecols=[1, 4, 5], names=names).query("start <= 190_000")
    for ends, is_same in (({}, True), (run.ignored, True), (AS_THEY_ARE, False)):
        found = align.read_methylation(tmp_path / "x.bam", "chrREF", 1, 190_000, bins=190_000, **ends)
        assert (found[names].to_numpy().tolist() == table.to_numpy().tolist()) == is_same


def test_a_stretch_without_xm_tags_needs_the_reference(tmp_path):
    bam = bam_of(tmp_path / "x.bam", [["r", "0", "one", "1", "60", "3M", "*", "0", "0", "ACG", "*", "YD:Z:f"]], GENOME)
    pysam.index(str(bam))
    assert align.read_methylation(bam, "one").empty
    assert align.read_methylation(bam, "one", reference=GENOME).to_numpy().tolist() == [[2, 2, 1, 0, 1]]


@pytest.mark.slow
@pytest.mark.parametrize(("aligner", "level"), [("bismark", 0.586), ("bwameth", 0.595)])
def test_other_aligners_files_show_the_mouses_bias_in_either_order(mouse, tmp_path, aligner, level):
    sam = mouse[0].with_name(f"mouse_bs.{aligner}.sam.gz")
    pysam.sort("-o", str(tmp_path / "x.bam"), str(sam))
    result = count(mouse[0], sam)
    assert result.ignored == AS_THEY_ARE | {"ignore_r2": 2}
    assert result.methylation["share"][0] == pytest.approx(level, abs=0.001)
    assert_same(count(mouse[0], tmp_path / "x.bam"), result)


def test_the_m_bias_of_bismarks_records_adds_up_to_its_report(mouse):
    result = count(mouse[0], mouse[0].with_name("mouse_bs.bismark.sam.gz"), **EVERYTHING)
    report = mouse[0].with_name("mouse_bs.bismark_report.txt").read_text()
    sums = result.m_bias.groupby("context")[["methylated", "unmethylated"]].sum().stack()
    for (context, state), calls in sums.items():
        assert f"Total {state} C's in {context} context:\t{calls}\n" in report


def as_the_extractor_counts(lines):
    """Bismark's extractor takes lines two by two, and stops read 2 where it meets the end of read 1."""
    totals = collections.Counter()
    for pair in zip(lines[::2], lines[1::2], strict=True):
        assert pair[0][0] == pair[1][0]
        first, second = map(tags_of, pair)
        assert {first["XR"], second["XR"]} == {"CT", "GA"}
        calls = []
        for line in pair:
            steps = "".join(int(count) * letter for count, letter in re.findall(r"(\d+)(\D)", line[5]))
            assert set(steps) <= set("MIDS")
            positions = itertools.accumulate((step in "MD" for step in steps), initial=int(line[3]) - 1)
            placed = [(at, step) for at, step in zip(list(positions)[1:], steps, strict=True) if step != "D"]
            calls.append(
                [(at, call) for (at, step), call in zip(placed, tags_of(line)["XM"], strict=True) if step == "M"]
            )
        low, high = calls[0][0][0], calls[0][-1][0]
        beyond = [each for each in calls[1] if (each[0] > high if first["XR"] == first["XG"] else each[0] < low)]
        totals.update(call for _, call in calls[0] + beyond)
    return {context: (totals[letter.upper()], totals[letter]) for context, letter in LETTERS.items()}


@pytest.mark.slow
def test_our_proper_pairs_are_what_bismarks_extractor_needs_and_count_as_it_would(mouse, tmp_path):
    align.map_reads(*mouse, out=tmp_path / "x.bam", bisulfite=True, progress=False)
    pysam.view("-f", "2", "-F", "0xF00", "-o", str(tmp_path / "y.bam"), str(tmp_path / "x.bam"), catch_stdout=False)
    for file in (tmp_path / "y.bam", mouse[0].with_name("mouse_bs.bismark.sam.gz")):
        assert totals_of(count(mouse[0], file, **EVERYTHING)) == as_the_extractor_counts(lines_of(file))
