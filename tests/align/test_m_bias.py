"""Which ends the M-bias leaves out, in libraries whose bias and biology are known."""

import itertools
import random
import re

import numpy as np
import pandas as pd
import pytest

from gpubio import DataWarning, align
from gpubio.align.options.methylation import ENDS
from tests.align.writing_twins import reverse_complement

NONE = dict.fromkeys(ENDS, 0)
ADAPTER = "AGATCGGAAGAGCACACGTCTGAACTCCAGTCACTTGACTATCTCGTATGCCGTCTTCTGCTTGAAAAAGGGGGG"
GENOME = "".join(random.Random(0).choices(["CCGG", "CG", *"ACGT"], [1, 1, 22, 10, 10, 22], k=150_000))
STRANDS = GENOME, reverse_complement(GENOME)


@pytest.fixture(scope="module")
def index():
    return align.build_index({"one": GENOME}, bisulfite=True, device="cpu", progress=False)


def pair_of(rng, strand, start, size, level, length=75):
    """``level`` gives the chance that a C stays, from its distances to the fragment's ends and whether it is CpG."""
    bases = STRANDS[strand]
    converted = "".join(
        "T" if base == "C" and rng.random() >= level(at, size - 1 - at, bases[start + at + 1] == "G") else base
        for at, base in enumerate(bases[start : start + size])
    )
    return (converted + ADAPTER)[:length], (reverse_complement(converted) + ADAPTER)[:length]


def sheared(level, pairs=3000, sizes=(120, 250), seed=1):
    rng = random.Random(seed)
    places = [(rng.randrange(2), rng.randrange(len(GENOME) - 300), rng.randint(*sizes)) for _ in range(pairs)]
    return [pair_of(rng, *place, level) for place in places]


def mapped(index, pairs, **options):
    return align.map_reads(
        index, *map(list, zip(*pairs, strict=True)), bisulfite="directional", device="cpu", progress=False, **options
    )


@pytest.mark.parametrize(
    ("level", "ends"),
    [
        (lambda before, after, is_cpg: 0.7 * is_cpg, {}),
        (lambda before, after, is_cpg: 0.7 * is_cpg * (after >= 3), {"ignore_r2": 3}),
        (lambda before, after, is_cpg: 0.7 if is_cpg else 0.15 * (before < 9), {"ignore": 9}),
        (lambda before, after, is_cpg: 0.7 * is_cpg * (not 72 < before < 75), {"ignore_3prime": 2}),
        (lambda before, after, is_cpg: 0.7 * is_cpg * (before not in (0, 20)), {"ignore": 1}),
    ],
    ids=["no bias", "end repair", "random primers", "last cycles", "one bad cycle far from the end"],
)
def test_planted_bias_is_left_out_and_no_more(index, level, ends):
    result = mapped(index, sheared(level, sizes=(160, 250)))
    assert result.ignored == NONE | ends
    assert result.methylation["share"][0] == pytest.approx(0.7, abs=0.02)
    assert all(f"{name}={bases}" in result.run.notes[-1] for name, bases in ends.items())


@pytest.mark.slow
@pytest.mark.parametrize("is_trimmed", [False, True])
def test_end_repair_is_found_at_the_end_of_reads_that_reach_the_adapter(index, is_trimmed):
    pairs = sheared(lambda before, after, is_cpg: 0.7 * is_cpg * (after >= 3), sizes=(40, 70))
    if is_trimmed:
        pairs = [[read.partition(ADAPTER[:5])[0] or "N" for read in pair] for pair in pairs]
    result = mapped(index, pairs)
    assert result.ignored["ignore_r2"] == 3
    assert 3 <= result.ignored["ignore_3prime"] <= 5  # an adapter's first bases may align by chance
    assert result.methylation["share"][0] == pytest.approx(0.7, abs=0.02)


def test_neither_threads_nor_the_order_of_the_reads_changes_anything(index):
    pairs = sheared(lambda before, after, is_cpg: 0.7 * is_cpg * (after >= 2), pairs=1500)
    named = [{f"r{number}": pair[mate] for number, pair in enumerate(pairs)} for mate in range(2)]
    options = {"bisulfite": "directional", "insert_size": (185, 40), "device": "cpu", "progress": False}
    one = align.map_reads(index, *named, threads=1, **options)
    other = align.map_reads(index, *(dict(reversed(reads.items())) for reads in named), threads=3, **options)
    assert one.ignored == other.ignored == NONE | {"ignore_r2": 2}
    for name in ("methylation", "m_bias", "m_bias_3prime"):
        pd.testing.assert_frame_equal(getattr(one, name), getattr(other, name))


def test_rrbs_keeps_the_first_cpg_and_loses_the_one_that_was_filled_in(index, tmp_path):
    rng = random.Random(2)

    def level(before, after, is_cpg):
        """Cut sites are less methylated than what lies between them, which is biology."""
        return is_cpg * (0 if after == 1 else 0.2 if before == 0 else 0.8)

    pairs = []
    for strand, bases in enumerate(STRANDS):
        cuts = [found.start() + 1 for found in re.finditer("CCGG", bases)]
        fragments = [(start, end + 2 - start) for start, end in itertools.pairwise(cuts) if 40 < end - start < 200]
        pairs += [pair_of(rng, strand, *fragment, level) for fragment in 2 * fragments]
    result = mapped(index, pairs, methylation=tmp_path / "x.tsv")
    assert result.ignored == NONE | {"ignore_r2": 2, "ignore_3prime": 2}
    assert "as in RRBS" in result.run.notes[-1]
    table = pd.read_csv(tmp_path / "x.tsv", sep="\t").query("strand == '+'")
    at_cuts = table[[GENOME[position - 2 : position + 2] == "CCGG" for position in table["position"]]]
    assert at_cuts["methylated"].sum() > 200
    assert at_cuts["percent"].mean() == pytest.approx(20, abs=3)

    mixed = zip(*(pair[:: rng.choice([1, -1])] for pair in pairs), strict=True)
    with pytest.warns(DataWarning, match="non-directional RRBS"):
        assert align.map_reads(index, *map(list, mixed), bisulfite=True, device="cpu", progress=False).ignored == NONE


@pytest.mark.parametrize("amplicons", [1, 5, 150])
def test_amplicons_lose_nothing_where_their_ends_differ_for_real(index, amplicons):
    rng = random.Random(amplicons)
    starts = rng.sample(range(len(GENOME) - 300), amplicons)
    pairs = [
        pair_of(rng, 0, start, 160, lambda before, after, is_cpg: is_cpg * (min(before, after) > 12))
        for start in starts * (3000 // amplicons)
    ]
    result = mapped(index, pairs)
    assert result.ignored == NONE
    assert amplicons == 1 or "fixed places" in result.run.notes[-1]


@pytest.mark.slow
def test_a_library_full_of_unmarked_duplicates_is_still_judged(index):
    pairs = sheared(lambda before, after, is_cpg: 0.7 * is_cpg * (after >= 2), pairs=1500)
    assert mapped(index, 4 * pairs).ignored == NONE | {"ignore_r2": 2}


@pytest.mark.slow
def test_the_users_ends_override_the_m_bias_one_by_one(index):
    pairs = sheared(lambda before, after, is_cpg: 0.7 * is_cpg * (min(before, after) >= 2), pairs=2000)
    found = mapped(index, pairs, ignore=0, ignore_3prime=40)
    assert found.ignored == NONE | {"ignore_r2": 2, "ignore_3prime": 40}
    repeated = mapped(index, pairs, **found.ignored)
    pd.testing.assert_frame_equal(repeated.methylation, found.methylation)
    assert "M-bias" not in " ".join(repeated.run.notes)


@pytest.mark.parametrize("pairs", [10, 100, 1000, pytest.param(30_000, marks=pytest.mark.slow)])
def test_an_unbiased_simulation_loses_nothing(index, pairs):
    for seed, library in enumerate(("directional", "pbat", "non-directional")):
        reads = align.simulate_reads({"one": GENOME}, pairs=pairs, length=60, insert=110, bisulfite=library, seed=seed)
        result = align.map_reads(index, reads.reads, reads.mates, bisulfite=library, device="cpu", progress=False)
        assert result.ignored == NONE


@pytest.mark.parametrize(("library", "end"), [("directional", "ignore_r2"), ("pbat", "ignore")])
def test_the_simulators_end_repair_is_found_in_the_mate_that_is_a_copy(index, library, end):
    reads = align.simulate_reads({"one": GENOME}, pairs=3000, length=60, bisulfite=library, end_repair=5)
    result = align.map_reads(index, reads.reads, reads.mates, bisulfite=library, device="cpu", progress=False)
    assert result.ignored == NONE | {end: 5}


def test_the_first_bases_of_the_mouses_second_mates_are_left_out(reference_data):
    files = [reference_data / "align" / f"mouse_bs{name}.gz" for name in (".fa", "_1.fq", "_2.fq")]
    result = align.map_reads(*files, bisulfite=True, device="cpu", progress=False)
    assert result.ignored == NONE | {"ignore_r2": 2}
    assert "under Q20" in result.run.notes[-1]
    assert "the first 2 bases of read 2" in result.run.notes[-1]
    assert re.search(r"; 59\.\d% of CpGs methylated, conversion rate 99\.[67]\d%$", repr(result))
    shares = result.m_bias.query("context == 'CpG' and cycle == 1")["share"]
    np.testing.assert_allclose(shares, [0.68, 0.02], atol=0.01)
