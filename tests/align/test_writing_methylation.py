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
from gpubio.align.data.alignments import C_TO_T, DUPLICATE, REVERSE, SECOND
from gpubio.align.method import m_bias
from gpubio.align.options.methylation import COVERAGE, ENDS
from gpubio.align.writing.fields import padded, read_only
from gpubio.align.writing.methylation import counts, tables
from tests.align import writing_twins as twins
from tests.align.writing_twins import Part, Read, lines_of, write

pytestmark = pytest.mark.kernels
LETTERS = {"CpG": "z", "CHG": "x", "CHH": "h", "unknown": "u"}
AS_THEY_ARE = dict.fromkeys(ENDS, 0)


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


def bases_of(sequences, read, part, min_base_quality):
    """For each position that a read spans: its call, whether it has the quality, and its distances from both ends."""
    qualities = [ord(letter) - 33 for letter in read.qualities or "~" * len(read.bases)]
    steps = [step for step, *_ in twins.columns(sequences, read, part) if step != "D"]
    aligned = [offset for offset, step in enumerate(steps) if step != "S"]
    calls = twins.calls(sequences, read, part)
    offset = 0
    for step, _, _, position in twins.columns(sequences, read, part):
        cycle = len(steps) - 1 - offset if part.flag & REVERSE else offset
        from_end = abs(offset - aligned[0 if part.flag & REVERSE else -1])
        call = next(calls)[1] if step in "=XI" else "."
        if step in "=XD":
            yield position, call, step == "D" or qualities[cycle] >= min_base_quality, cycle, from_end
        offset += step != "D"


def is_adapter(first, second, position, min_mapq):
    """Whether a base of a second mate lies beyond the start of a first that overlaps it and faces it."""
    overlaps = first.sequence == second.sequence and -second.span < second.position - first.position < first.span
    if not (first.cigar and first.mapq >= min_mapq and overlaps and (first.flag ^ second.flag) & REVERSE):
        return False
    return position >= first.position + first.span if first.flag & REVERSE else position < first.position


def counted(sequences, reads, min_base_quality=20, min_mapq=10, **ignored):
    """The sequence, position and letter of each call that counts, and the M-bias from either end."""
    kept, cycles, last_bases, taken = [], collections.Counter(), collections.Counter(), set()
    for number, read in enumerate(reads):
        part = read.parts[0]
        mate = 2 if part.flag & SECOND else 1
        taken = taken if mate == 2 else set()
        first, last = (ignored.get(name, 0) for name in ENDS[2 * mate - 2 : 2 * mate])
        counts = part.cigar and part.mapq >= min_mapq
        bases = bases_of(sequences, read, part, min_base_quality) if counts else ()
        for position, call, is_good, cycle, from_end in bases:
            if is_good and call in "zZxXhH":
                cycles[mate, cycle + 1, call] += 1
                last_bases[mate, from_end + 1, call] += from_end < 30
            if mate == 2 and is_adapter(reads[number - 1].parts[0], part, position, min_mapq):
                continue
            if is_good and cycle >= first and from_end >= last and (part.sequence, position) not in taken:
                taken.add((part.sequence, position))
                kept.append((list(sequences)[part.sequence], position + 1, call))
    return kept, cycles, +last_bases


def expected(sequences, reads, letters, form="tsv", **rules):
    totals, sites = collections.Counter(), collections.defaultdict(lambda: [0, 0])
    for name, position, call in counted(sequences, reads, **rules)[0]:
        totals[call] += 1
        if call.lower() in letters:
            sites[name, position][call.islower()] += 1
    table = text_of(sequences, sites, letters, form)
    return {context: (totals[letter.upper()], totals[letter]) for context, letter in LETTERS.items()}, table


def as_counter(table):
    mates, contexts, positions, *states, _ = table.values()
    return +collections.Counter(
        {
            (mate, position, case(LETTERS[context])): count
            for case, column in zip((str.upper, str.lower), states, strict=True)
            for mate, context, position, count in zip(mates, contexts, positions, column, strict=True)
        }
    )


def overlapping_pairs(rng, count):
    """Random pairs, moved so close that most mates overlap."""
    sequences = dict([next(iter(twins.random_sequences(rng).items()))])
    reads = twins.random_reads(rng, sequences, count, paired=True, bisulfite=True)
    for read in reads:
        for part in read.parts[:1] if read.parts[0].cigar else ():
            part.position, part.is_exact = rng.randrange(40), False
    for read, mate in zip(reads, [reads[number ^ 1] for number in range(len(reads))], strict=True):
        if not read.parts[0].cigar:
            read.parts[0].position = mate.parts[0].position
    return sequences, reads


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
    options = {"bisulfite": True, "methylation_contexts": contexts, "extended_cigar": extended_cigar} | AS_THEY_ARE
    assert write(os.devnull, sequences, reads, **options).methylation.totals == totals
    write(os.devnull, sequences, reads, methylation=tmp_path / f"{name}.gz", **options)
    assert gzip.decompress((tmp_path / f"{name}.gz").read_bytes()).decode() == table
    with pytest.MonkeyPatch.context() as patch:
        for constant in ("REGION_PLACES", "WAITING_CALLS", "WAITING_KEYS", "TEXT_BYTES"):
            patch.setattr(tables if constant == "TEXT_BYTES" else counts, constant, rng.randint(30, 3000))
        output = write(os.devnull, sequences, reads, batch=6, threads=1, methylation=tmp_path / name, **options)
    assert (output.methylation.totals, (tmp_path / name).read_text()) == (totals, table)
    assert sorted(path.name for path in tmp_path.iterdir()) == [name, f"{name}.gz"]


@settings(max_examples=12)
@given(st.integers(0, 2**32), st.lists(st.integers(0, 30), min_size=4, max_size=4), st.sets(st.sampled_from(ENDS)))
def test_ends_are_left_out_alike_whether_given_or_found(tmp_path, seed, bases, given_ends):
    rng = random.Random(seed)
    sequences, reads = overlapping_pairs(rng, 25)
    rules = {"min_base_quality": rng.choice([0, 20, 21]), "min_mapq": rng.choice([0, 10])}
    ends = dict(zip(ENDS, bases, strict=True))
    given = {name: ends[name] * rng.choice([1, 3]) for name in sorted(given_ends)}
    path = tmp_path / "x.CX_report.txt"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(m_bias, "biased_bases", lambda _: bases)
        found = write(os.devnull, sequences, reads, batch=10, bisulfite=True, methylation=path, **rules, **given)
    found = found.methylation
    assert found.findings["ignored"] == ends | given
    assert (found.totals, path.read_text()) == expected(sequences, reads, "zxh", "report", **rules, **ends | given)
    assert (as_counter(found.tables["m_bias"]), as_counter(found.tables["m_bias_3prime"])) == counted(
        sequences, reads, **rules
    )[1:]


def test_a_base_that_is_left_out_of_the_first_mate_lets_the_second_speak():
    for qualities, rules, totals in (("IIIIII", {}, (3, 0)), ("II#III", {}, (2, 1)), ("IIIIII", {"ignore": 3}, (1, 2))):
        first = Read("r", "CGCGCG", qualities, [Part(99, 0, 0, "6M", 60, conversion=C_TO_T)])
        second = Read("r", "CACACA", "IIIIII", [Part(147, 0, 0, "6M", 60, conversion=C_TO_T)])
        found = write(os.devnull, {"one": "CGCGCG"}, [first, second], bisulfite=True, **rules)
        assert found.methylation.totals["CpG"] == totals


@pytest.mark.parametrize("region_places", [2**22, 7, 8])
def test_several_tables_at_once_and_merged_strands(tmp_path, monkeypatch, region_places):
    monkeypatch.setattr(counts, "REGION_PLACES", region_places)
    rng = random.Random(5)
    sequences = {"one": "".join(rng.choices(["CG", "CG", *"ACGT"], k=800))}
    reads = twins.random_reads(rng, sequences, 60, paired=False, bisulfite=True)
    paths = [tmp_path / name for name in ("x.cov", "x.CX_report.txt", "x.merged_CpG_evidence.cov")]
    assert write(os.devnull, sequences, reads, bisulfite=True, methylation=paths, **AS_THEY_ARE).paths == paths
    assert paths[0].read_text() == expected(sequences, reads, "z", "cov")[1]
    assert paths[1].read_text() == expected(sequences, reads, "zxh", "report")[1]

    # As coverage2cytosine does, add up each two lines of the report of CpGs.
    rows = [line.split("\t") for line in expected(sequences, reads, "z", "report")[1].splitlines()]
    pairs = zip(rows[::2], rows[1::2], strict=True)
    sums = [(int(top[1]), *(int(top[state]) + int(bottom[state]) for state in (3, 4))) for top, bottom in pairs]
    sums = [(at, percent(yes, yes + no), yes, no) for at, yes, no in sums if yes + no]
    merged = [tmp_path / name for name in ("y.cov", "y.bedGraph", "y.tsv")]
    write(os.devnull, sequences, reads, bisulfite=True, methylation=merged, merge_cpg=True, **AS_THEY_ARE)
    cov, bedgraph, tsv = (path.read_text().replace("\t", " ").splitlines() for path in merged)
    assert cov == [f"one {at} {at + 1} {share} {yes} {no}" for at, share, yes, no in sums]
    assert bedgraph[1:] == [f"one {at - 1} {at + 1} {share}" for at, share, _, _ in sums]
    assert tsv[1:] == [f"one {at} . CpG {share} {yes} {no}" for at, share, yes, no in sums]
    assert paths[2].read_text() == merged[0].read_text()


def test_the_m_bias_report_has_bismarks_form(tmp_path):
    first = Read("r", "CGTA", None, [Part(99, 0, 0, "4M", 60, conversion=C_TO_T)])
    second = Read("r", "TACA", None, [Part(147, 0, 0, "4M", 60, conversion=C_TO_T)])
    write(os.devnull, {"one": "CGCAAA"}, [first, second], bisulfite=True, m_bias=tmp_path / "M-bias.txt")
    sections = [part.splitlines() for part in (tmp_path / "M-bias.txt").read_text().split("\n\n")[:-1]]
    assert [lines[0] for lines in sections] == [
        f"{name} context (R{mate})" for mate in "12" for name in list(LETTERS)[:3]
    ]
    assert sections[0][1:3] == ["=" * 16, "position\tcount methylated\tcount unmethylated\t% methylation\tcoverage"]
    assert sections[0][3:] == ["1\t1\t0\t100.00\t1", "2\t0\t0\t\t0", "3\t0\t0\t\t0"]
    assert sections[3][-1] == "4\t0\t1\t0.00\t1"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"merge_cpg": True}, "no table to merge"),
        ({"merge_cpg": True, "methylation": "x.CpG_report.txt"}, "no table to merge"),
        ({"methylation": ["x.cov", "./x.cov"]}, "table 1 and the methylation table 2 would both go"),
        ({"methylation": "x.txt", "m_bias": "x.txt"}, "would both go"),
        ({"m_bias": "x.png"}, "another format"),
        ({"ignore_r2": -1}, "ignore_r2"),
        ({"ignore": 3, "bisulfite": False}, "ignore is for bisulfite reads"),
    ],
)
def test_options_that_contradict_each_other_are_refused(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        write(os.devnull, {"one": "ACGT"}, [], **{"bisulfite": True} | options)
    assert not list(tmp_path.iterdir())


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
    out, calls = np.empty(200 * len(pairs) + 200, np.uint8), np.array(pairs, np.int64).ravel()
    genome = read_only(np.zeros((1, 3), np.uint64)), read_only(np.array([0])), padded(b"a"), np.array([0, 1])
    _, size = tables.format_lines(out, len(out), calls, 0, COVERAGE, False, False, *genome)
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
    options = {"bisulfite": True, "methylation": tmp_path / "table", "methylation_contexts": "all"} | AS_THEY_ARE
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
    found = write(os.devnull, sequences, reads, bisulfite=True).methylation
    assert found.findings["ignored"] == AS_THEY_ARE | {"ignore_r2": 2}
    assert found.totals == expected(sequences, reads, "", "cov", ignore_r2=2)[0]

    # The report counts every record, whatever its MAPQ, and overlapping mates twice: 59.3% of CpGs.
    for read in reads:
        read.parts[0].flag, read.parts[0].mapq = read.parts[0].flag & 16, 60
    assert write(
        os.devnull, sequences, reads, bisulfite=True, min_base_quality=0, **AS_THEY_ARE
    ).methylation.totals == {
        "CpG": (5073, 3489),
        "CHG": (156, 42107),
        "CHH": (350, 112687),
        "unknown": (0, 42),
    }
