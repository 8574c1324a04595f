import collections
import gzip
import os
import random
import re
from decimal import ROUND_HALF_UP, Context

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpubio import InputError
from gpubio.align.data.alignments import C_TO_T, DUPLICATE, LOWEST_MAPQ, SECOND
from gpubio.align.writing.fields import padded, read_only
from gpubio.align.writing.methylation import counts as methylation
from tests.align import writing_twins as twins
from tests.align.writing_twins import Part, Read, lines_of, write

pytestmark = pytest.mark.kernels


def percent(part, whole):
    return f"{Context(15, ROUND_HALF_UP).divide(100 * part, whole).normalize():f}"


def reference_cytosines(sequences):
    """For each sequence and position: the strand, the context and three letters."""
    for name, bases in sequences.items():
        padded = "NN" + re.sub("[^ACGT]", "N", bases) + "NN"
        for position, base in enumerate(bases, 1):
            top, bottom = padded[position + 1 :][:3], twins.reverse_complement(padded[position - 1 :][:3])
            three = top if base == "C" else bottom
            for context, pattern in (("CpG", "CG."), ("CHG", "C[ACT]G"), ("CHH", "C[ACT]{2}")):
                if re.fullmatch(pattern, three):
                    yield name, position, "+" if base == "C" else "-", context, three


def text_of(sequences, sites, letters, form):
    listed = (site for site in reference_cytosines(sequences) if letters != "z" or site[3] == "CpG")
    covered = sorted(sites.items(), key=lambda item: (list(sequences).index(item[0][0]), item[0][1]))
    if form == "cov":
        rows = [(name, at, at, percent(yes, yes + no), yes, no) for (name, at), (yes, no) in covered]
    elif form == "bedGraph":
        rows = [["track type=bedGraph"]]
        rows += [(name, at - 1, at, percent(yes, yes + no)) for (name, at), (yes, no) in covered]
    elif form == "tsv":
        rows = [["sequence", "position", "strand", "context", "percent", "methylated", "unmethylated"]]
        counted = [(site[:4], sites[site[:2]]) for site in listed if site[:2] in sites]
        rows += [(*site, percent(yes, yes + no), yes, no) for site, (yes, no) in counted]
    else:
        rows = [(*site[:3], *sites[site[:2]], site[3].replace("p", ""), site[4]) for site in listed]
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def expected(sequences, reads, letters, form="tsv"):
    def counts(part):
        return part.cigar and part.mapq >= LOWEST_MAPQ

    totals, sites = collections.Counter(), collections.defaultdict(lambda: [0, 0])
    for number, read in enumerate(reads):
        part = read.parts[0]
        first = reads[number - 1].parts[0] if part.flag & SECOND else Part()
        taken = range(first.position, first.position + first.span)
        for position, call in twins.calls(sequences, read, part) if counts(part) else ():
            if not (counts(first) and first.sequence == part.sequence and position in taken):
                totals[call] += 1
                if call.lower() in letters:
                    sites[list(sequences)[part.sequence], position + 1][call.islower()] += 1
    table = text_of(sequences, sites, letters, form)
    contexts = {"CpG": "z", "CHG": "x", "CHH": "h", "unknown": "u"}
    return {context: (totals[letter.upper()], totals[letter]) for context, letter in contexts.items()}, table


@pytest.mark.parametrize(
    ("name", "contexts", "letters", "form"),
    [
        ("x.cov", "cpg", "z", "cov"),
        ("x.bedGraph", "cpg", "z", "bedGraph"),
        ("x.tsv", "cpg", "z", "tsv"),
        ("x.TSV", "all", "zxh", "tsv"),
        ("x.CpG_report.txt", "cpg", "z", "report"),
        ("x.CX_report.txt", "cpg", "zxh", "report"),
        ("x.1", "cpg", "z", "cov"),
        ("x.txt", "all", "zxh", "tsv"),
    ],
)
@settings(max_examples=3)
@given(st.integers(0, 2**32), st.booleans(), st.booleans())
def test_table_and_totals_in_pieces_of_any_size(tmp_path, name, contexts, letters, form, seed, paired, extended_cigar):
    rng = random.Random(seed)
    sequences = twins.random_sequences(rng)
    reads = twins.random_reads(rng, sequences, 40, paired=paired, bisulfite=True)
    totals, table = expected(sequences, reads, letters, form)
    options = {"bisulfite": True, "methylation_contexts": contexts, "extended_cigar": extended_cigar}
    assert write(os.devnull, sequences, reads, **options).methylation.totals == totals
    write(os.devnull, sequences, reads, methylation=tmp_path / f"{name}.gz", **options)
    assert gzip.decompress((tmp_path / f"{name}.gz").read_bytes()).decode() == table
    with pytest.MonkeyPatch.context() as patch:
        for constant in ("REGION_PLACES", "WAITING_CALLS", "TEXT_BYTES"):
            patch.setattr(methylation, constant, rng.randint(30, 3000))
        output = write(os.devnull, sequences, reads, batch=6, threads=1, methylation=tmp_path / name, **options)
    assert (output.methylation.totals, (tmp_path / name).read_text()) == (totals, table)
    assert sorted(path.name for path in tmp_path.iterdir()) == [name, f"{name}.gz"]


def test_a_bedgraph_counts_from_0_and_a_report_lists_uncovered_cytosines(tmp_path):
    reads = [Read("r", "ACGTTA", None, [Part(0, 0, 0, "6M", 60, conversion=C_TO_T)])]
    for name in ("x.bedGraph", "x.CX_report.txt"):
        write(os.devnull, {"one": "ACGTCAGA"}, reads, bisulfite=True, methylation=tmp_path / name)
    assert (tmp_path / "x.bedGraph").read_text() == "track type=bedGraph\none\t1\t2\t100\n"
    assert (tmp_path / "x.CX_report.txt").read_text().replace("\t", " ").splitlines() == [
        "one 2 + 1 0 CG CGT",
        "one 3 - 0 0 CG CGT",
        "one 5 + 0 1 CHG CAG",
        "one 7 - 0 0 CHG CTG",
    ]


@pytest.mark.parametrize(
    ("name", "contexts", "message"),
    [
        *((name, "cpg", "ends in .cov") for name in ("x.bed", "x.bw", "x.csv", "x.vcf.gz", "x.cov.bz2", "x.xlsx")),
        *((name, "all", "ends in .tsv") for name in ("x.cov", "x.bedGraph.gz", "x.CpG_report.txt")),
    ],
)
def test_a_name_that_would_mislead_is_refused(tmp_path, name, contexts, message):
    with pytest.raises(InputError, match=message):
        write(
            os.devnull, {"one": "ACGT"}, [], bisulfite=True, methylation=tmp_path / name, methylation_contexts=contexts
        )
    assert not list(tmp_path.iterdir())


@given(st.lists(st.tuples(st.integers(0, 10**9), st.integers(1, 10**9)) | st.tuples(*2 * [st.integers(1, 200)])))
def test_percentages(pairs):
    out, counts = np.empty(200 * len(pairs) + 200, np.uint8), np.array(pairs, np.int64).ravel()
    genome = read_only(np.zeros((1, 3), np.uint64)), read_only(np.array([0])), padded(b"a"), np.array([0, 1])
    _, size = methylation.format_lines(out, len(out), counts, 0, methylation.COVERAGE, False, *genome)
    rows = [line.split("\t")[3:] for line in out[:size].tobytes().decode().splitlines()]
    assert rows == [[percent(yes, yes + no), str(yes), str(no)] for no, yes in pairs]


def test_overlapping_mates_count_once_unless_the_first_is_doubtful():
    for mapq, totals in ((10, (2, 1)), (9, (0, 2))):
        first = Read("r", "CGCG", None, [Part(99, 0, 0, "4M", mapq, conversion=C_TO_T)])
        second = Read("r", "CACA", None, [Part(147, 0, 2, "4M", 60, conversion=C_TO_T)])
        assert write(os.devnull, {"one": "CGCGCG"}, [first, second], bisulfite=True).methylation.totals["CpG"] == totals


@pytest.mark.parametrize(("name", "extended_cigar"), [("out.bam", False), ("out.sam", True)])
def test_marked_duplicates_are_left_out(tmp_path, name, extended_cigar):
    pytest.importorskip("pysam")
    rng = random.Random(3)
    sequences = twins.random_sequences(rng)
    reads = twins.random_reads(rng, sequences, 120, paired=True, bisulfite=True)
    reads += [Read(f"c{read.name}", read.bases, read.qualities, read.parts) for read in reads[:40]]
    options = {"bisulfite": True, "methylation": tmp_path / "table", "methylation_contexts": "all"}
    output = write(tmp_path / name, sequences, reads, mark_duplicates=True, extended_cigar=extended_cigar, **options)
    marked = {line[0] for line in lines_of(tmp_path / name) if int(line[1]) & DUPLICATE}
    assert len(marked) > 15
    kept = [read for read in reads if read.name not in marked]
    assert (output.methylation.totals, (tmp_path / "table").read_text()) == expected(sequences, kept, "zxh")


def test_bismarks_flags_leave_duplicates_to_the_5_prime_ends(tmp_path):
    pytest.importorskip("pysam")
    sequences = {"one": "ACGT" * 600}
    spans = {"a": (1000, 100), "same_end": (1020, 80), "b": (2000, 100), "same_start": (2000, 80)}
    reads = [
        Read(name, "ACGT" * (span // 4), "I" * span, [Part(16, 0, start, f"{span}M", 60, conversion=C_TO_T)])
        for name, (start, span) in spans.items()
    ]
    output = write(tmp_path / "out.bam", sequences, reads, bisulfite=True, bismark_flags=True, mark_duplicates=True)
    flags = {line[0]: int(line[1]) for line in lines_of(tmp_path / "out.bam")}
    assert flags == {"a": 0, "same_end": DUPLICATE, "b": 0, "same_start": 0}
    assert output.methylation.totals["CpG"] == (25 + 25 + 20, 0)


@pytest.mark.parametrize("paired", [False, True])
def test_bismarks_flags_and_marking_do_not_affect_each_other(tmp_path, paired):
    pytest.importorskip("pysam")
    rng = random.Random(4)
    sequences = twins.random_sequences(rng)
    reads = twins.random_reads(rng, sequences, 150, paired=paired, bisulfite=True)
    reads += [Read(f"c{read.name}", read.bases, read.qualities, read.parts) for read in reads[:40]]

    def flags(**options):
        write(tmp_path / "out.bam", sequences, reads, bisulfite=True, **options)
        return np.array(
            [int(line[1]) for line in sorted(lines_of(tmp_path / "out.bam"), key=lambda x: x[:1] + x[2:11])]
        )

    marks = flags(mark_duplicates=True) & DUPLICATE
    assert marks.any()
    assert list(flags(mark_duplicates=True, bismark_flags=True)) == list(flags(bismark_flags=True) | marks)


def test_bismarks_own_records_give_its_report(reference_data):
    sequences, reads, _ = twins.oracle(reference_data / "align", "mouse_bs.fa.gz", "mouse_bs.bismark.sam.gz")
    assert (
        write(os.devnull, sequences, reads, bisulfite=True).methylation.totals
        == expected(sequences, reads, "", "cov")[0]
    )

    # The report counts every record, whatever its MAPQ, and overlapping mates twice: 59.3% of CpGs.
    for read in reads:
        read.parts[0].flag, read.parts[0].mapq = read.parts[0].flag & 16, 60
    assert write(os.devnull, sequences, reads, bisulfite=True).methylation.totals == {
        "CpG": (5073, 3489),
        "CHG": (156, 42107),
        "CHH": (350, 112687),
        "unknown": (0, 42),
    }
