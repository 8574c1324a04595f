import gzip
import re

import numpy as np
import pytest

from gpubio import InputError, align
from gpubio.align import simulate_reads
from gpubio.align.examples.genome import _chromosome_ends, simulate_genome

COMPLEMENTS = str.maketrans("ACGT", "TGCA")


@pytest.fixture(scope="module")
def genome():
    rng = np.random.default_rng(0)
    return {name: "".join(rng.choice(list("ACGT"), size)) for name, size in (("a", 30_000), ("tiny", 20), ("b", 9001))}


def forward_reads(simulated):
    """Each read as on the forward strand, with its row of the truth."""
    mates = (text.decode().splitlines()[1::4] for text in (simulated.reads, simulated.mates))
    reads = [read for pair in zip(*mates, strict=True) for read in pair]
    for read, row in zip(reads, simulated.truth.itertuples(), strict=True):
        yield (read if row.strand == "+" else read[::-1].translate(COMPLEMENTS)), row


def test_reads_differ_from_their_places_at_the_error_rate(genome):
    simulated = simulate_reads(genome, pairs=2000, variants=0, error=0.02)
    wrong = [
        sum(map(str.__ne__, read, genome[row.sequence][row.position - 1 :][:150]))
        for read, row in forward_reads(simulated)
    ]
    assert np.mean(wrong) / 150 == pytest.approx(0.02, rel=0.05)
    inserts = abs(np.diff(simulated.truth.position)[::2]) + 150
    assert (inserts.mean(), inserts.std()) == pytest.approx((400, 50), abs=4)


def test_an_index_gives_the_reads_of_its_reference(genome, tmp_path):
    index = align.build_index(genome, device="cpu", progress=False)
    expected = simulate_reads(genome, pairs=50).reads
    assert simulate_reads(index, pairs=50).reads == expected
    assert simulate_reads(index.save(tmp_path / "index"), pairs=50).reads == expected


def test_names_hold_the_truth(genome):
    simulated = simulate_reads(genome, pairs=50)
    names = re.findall(r"^@\d+_(\d+)_([+-])(\d+)_([+-])(\d+)/2$", simulated.mates.decode(), re.M)
    told = [(list(genome)[int(name[0]) - 1], int(name[at + 1]), name[at]) for name in names for at in (1, 3)]
    assert told == list(simulated.truth.itertuples(index=False, name=None))


def test_reads_come_from_the_genome_with_its_left_aligned_variants(genome):
    simulated = simulate_reads(genome, pairs=2000, error=0, variants=0.02, indel_share=0.5)
    bases = {name: list(letters) for name, letters in genome.items()}
    for name, position, ref, alt in simulated.variants.itertuples(index=False):
        assert genome[name].startswith(ref, position - 1)
        assert ref[-1] != alt[-1]
        bases[name][position - 1 : position - 1 + len(ref)] = [alt] + [""] * (len(ref) - 1)
    assert len(simulated.variants) == pytest.approx(0.02 * 39_000, rel=0.1)
    for read, row in forward_reads(simulated):
        assert 0 <= "".join(bases[row.sequence][max(row.position - 2, 0) :][:400]).find(read) <= 11


@pytest.mark.parametrize(
    ("library", "origins"), [("directional", "OB OT"), ("pbat", "CTOB CTOT"), ("non-directional", "CTOB CTOT OB OT")]
)
def test_bisulfite_converts_all_but_methylated_cpgs(genome, library, origins):
    simulated = simulate_reads(genome, pairs=1500, error=0, variants=0, bisulfite=library)
    levels = simulated.methylation.set_index(["sequence", "position"]).level.to_dict()
    assert len(levels) == sum(letters.count("CG") for letters in genome.values())
    assert sorted(set(simulated.truth.origin)) == origins.split()
    first_mates = simulated.truth[::2]
    assert ((first_mates.strand == "+") == first_mates.origin.isin(["OT", "CTOB"])).all()
    calls = []
    for read, row in forward_reads(simulated):
        is_bottom, original = row.origin.endswith("B"), genome[row.sequence][row.position - 1 :][:150]
        base, converted = "GA" if is_bottom else "CT"
        assert read.replace(base, converted) == original.replace(base, converted)
        for found in re.finditer(base, original):
            level = levels.get((row.sequence, row.position + found.start() - is_bottom), 0)
            calls.append((level, read[found.start()] == base))
    level, kept = np.array(calls).T
    assert not kept[level == 0].any()
    for chosen in (level > 0.5, (level > 0) & (level < 0.5)):
        assert kept[chosen].mean() == pytest.approx(level[chosen].mean(), abs=0.02)


def test_only_the_seed_changes_the_reads(genome, tmp_path):
    text = "".join(f">{name}\n{letters}\n" for name, letters in genome.items()).encode()
    simulated = simulate_reads(genome, pairs=300, threads=1)
    assert simulated.reads == simulate_reads(text, pairs=300, threads=3).reads
    assert simulated.reads != simulate_reads(genome, pairs=300, seed=1).reads
    simulated.write(tmp_path / "1.fq", tmp_path / "2.fq.gz")
    assert (tmp_path / "1.fq").read_bytes() == simulated.reads
    assert gzip.decompress((tmp_path / "2.fq.gz").read_bytes()) == simulated.mates


def test_gaps_are_avoided_and_short_sequences_hold_short_fragments(genome):
    truth = simulate_reads({"gap": "N" * 5000, "short": genome["a"][:200]}, pairs=100, variants=0).truth
    assert (set(truth.sequence), set(truth.position)) == ({"short"}, {1, 51})


@pytest.mark.parametrize(
    ("letters", "options", "message"),
    [
        ("N" * 999, {}, "too few stretches"),
        ("ACGT", {}, "longest sequence has 4"),
        ("A" * 999, {"insert": 99}, "insert"),
    ],
    ids=["gap", "short", "insert"],
)
def test_refusals(letters, options, message):
    with pytest.raises(InputError, match=message):
        simulate_reads({"a": letters}, pairs=500, **options)


def test_the_synthetic_genome_has_repeats_and_ignores_the_thread_count():
    letters, again = (np.concatenate(list(simulate_genome(2_500_000, threads=threads).values())) for threads in (1, 3))
    assert np.array_equal(letters, again)
    shares = np.bincount(letters)[list(b"ACGTN")] / 2_500_000
    assert shares == pytest.approx([0.29, 0.205, 0.205, 0.29, 0.01], abs=0.01)
    _, counts = np.unique(letters[letters != ord("N")][:2_400_000].view("S20"), return_counts=True)
    assert 0.01 < counts[counts > 1].sum() / counts.sum() < 0.2


@pytest.mark.parametrize("bases", [100_000, 3_200_000_000, 14_500_000_000, 32_000_000_000])
def test_synthetic_chromosomes_fit_sam(bases):
    ends = _chromosome_ends(bases)
    assert ends[-1] == bases
    assert np.diff(ends, prepend=0).max() <= 10**9
