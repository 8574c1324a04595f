import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubio import InputError, align
from gpubio.align.data.scoring import Costs
from tests.align import twins
from tests.align.genomes import mutated, random_bases
from tests.align.twins import score_of_cigar

READ = "AAGCCTCCATACTTGAGTCCTGAACTGATGAA"


@pytest.mark.parametrize(
    ("reference", "whole", "local"),
    [
        ("CATGTGTGAAGCCTCCATACTTGAGTCCTGAACTGATGAACTAA", (64, 9, "32="), None),
        ("CATGTGTGAAGCCTCCATACCTGAGTCATGAACTGATGAACTAA", (48, 9, "12=1X6=1X12="), None),
        ("CATGTGTGAAGCCGCGCGTCCATACATGAGTCATGAACATGAACTAA", (13, 9, "5=5D7=1X6=1X5=2I5="), (24, 19, "5S7=1X6=1X5=7S")),
        ("CATGTGTGAAGCCGCCATACCTGAGTCATGAACATGAACTAA", (25, 9, "5=1X6=1X6=1X5=2I5="), (26, 9, "5=1X6=1X6=1X5=7S")),
    ],
)
def test_the_worked_cases_of_ariocs_talk(reference, whole, local):
    for end_to_end, expected in ((True, whole), (False, local or whole)):
        found = align.pairwise(READ, reference, scores="arioc", end_to_end=end_to_end)
        assert (found.score, found.position, found.cigar) == expected


def test_the_talks_score_of_11_leaves_each_gaps_first_base_free():
    drawn, costs = "5=1X5D6=1X6=1X5=2I5=", Costs.of("arioc", True)
    assert (score_of_cigar(drawn, costs), score_of_cigar(drawn, costs._replace(deletion_open=2, insertion_open=2))) == (
        5,
        11,
    )


@given(st.integers(0, 2**32), st.sampled_from(["bwa", "arioc", twins.UNEVEN_SCORES]), st.booleans())
def test_it_is_optimal_and_its_cigar_is_true(seed, scores, end_to_end):
    rng, costs = np.random.default_rng(seed), Costs.of(scores, end_to_end)
    reference = random_bases(rng, 60)
    read = mutated(rng, reference[rng.integers(10) : 50], rng.integers(5))
    found = align.pairwise(read, reference, scores=scores, end_to_end=end_to_end)
    _, _, net_score, *_ = twins.extended(100 * "#" + reference + 200 * "#", read, 100, 0, 160, costs)
    unknown = sum(ours == "N" and theirs != "-" for theirs, _, ours in zip(*found.text.split("\n"), strict=True))
    assert score_of_cigar(found.cigar, costs) + unknown * (costs.mismatch - 1) == found.score
    clips = bool(re.match(r"\d+S", found.cigar)) * costs.clip_5prime + found.cigar.endswith("S") * costs.clip_3prime
    assert found.score - clips == net_score
    assert sum(map(int, re.findall(r"(\d+)[=XIS]", found.cigar))) == len(read)


def test_gaps_go_leftmost_and_converted_bases_match():
    flank = "GATTACAGGCTTACCGATAGC"
    assert align.pairwise(flank + "TTT" + flank, flank + "TTTTT" + flank).cigar == "21=2D24="
    assert align.pairwise(flank.replace("C", "T"), flank, conversion="CT").cigar == "21="
    assert align.pairwise(flank, flank.replace("C", "T"), conversion="CT", end_to_end=True).score < 21
    assert align.pairwise("AAAA", "CCCC").cigar == "*"


@pytest.mark.parametrize(
    ("read", "options", "message"),
    [
        ("", {}, "string of bases"),
        ("AC-GT", {}, "without blanks or gaps"),
        (10**6 * "A", {}, "up to 25 bases"),
        ("A", {"scores": {"gap": 1}}, "keys are match"),
        ("A", {"scores": {"match": 5}}, "from 1 to 4"),
    ],
    ids=range(5),
)
def test_refusals(read, options, message):
    with pytest.raises(InputError, match=message):
        align.pairwise(read, READ, **options)
