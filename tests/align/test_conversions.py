"""The first reads tell a bisulfite library's kind, and whether it is one at all."""

import numpy as np
import pytest

from gpubio import DataWarning, InputError, align
from gpubio.align import sizing
from tests.align.genomes import random_bases, sam_of
from tests.align.test_interleaved import records_in
from tests.align.test_mapping import repetitive
from tests.align.twins import reverse_complement

KINDS = ["directional", "pbat", "non-directional"]


def mapped_share(mapped):
    return mapped.summary.set_index("kind")["share"]["mapped"]


def treated(rng, bases, kept=0.0):
    """CpG is methylated, and so is a share ``kept`` of the other cytosines."""
    is_kept = rng.random(len(bases)) < kept
    return "".join(
        "T" if base == "C" and bases[at + 1 : at + 2] != "G" and not is_kept[at] else base
        for at, base in enumerate(bases)
    )


@pytest.mark.parametrize("library", KINDS)
@pytest.mark.parametrize("is_paired", [False, True])
def test_the_kind_is_found(device, library, is_paired, monkeypatch):
    index, reads = repetitive(library)
    files = [b"".join(records_in(text)[:700]) for text in (reads.reads, reads.mates)[: 1 + is_paired]]
    mapped = align.map_reads(index, *files, bisulfite=True, device=device)
    assert mapped.run.parameters["bisulfite"] == library
    assert mapped_share(mapped) > 0.99
    expected = sam_of(index, *files, bisulfite=library, device=device)
    monkeypatch.setitem(sizing.READS_IN_A_BATCH, device, 130)
    assert sam_of(index, *files, bisulfite="auto", device=device) == expected
    assert align.map_reads(index, *files, bisulfite=True, device=device).run.notes == mapped.run.notes


@pytest.mark.parametrize(
    ("library", "named"),
    [("pbat", "directional"), ("directional", "pbat"), ("non-directional", "pbat"), ("non-directional", "directional")],
)
def test_a_named_kind_that_would_lose_reads_is_refused(device, library, named, tmp_path):
    index, reads = repetitive(library)
    with pytest.raises(InputError, match=f"is not {named}.*bisulfite='{library}'"):
        align.map_reads(index, reads.reads, reads.mates, bisulfite=named, out=tmp_path / "a.bam", device=device)
    assert not list(tmp_path.iterdir())
    assert mapped_share(align.map_reads(index, reads.reads, bisulfite=named, check_library=False, device=device)) < 0.8


@pytest.mark.parametrize("named", [True, *KINDS])
def test_unconverted_reads_are_refused_as_bisulfite(device, named):
    index, reads = repetitive("directional")[0], repetitive()[1]
    with pytest.raises(InputError, match=r"not bisulfite-converted.*check_library=False"):
        align.map_reads(index, reads.reads, reads.mates, bisulfite=named, device=device)


def test_an_unconverted_control_can_be_aligned_and_one_behind_converted_reads_is_noticed():
    (index, converted), control = repetitive("directional"), repetitive()[1].reads
    mapped = align.map_reads(index, control, bisulfite="directional", check_library=False)
    assert mapped.methylation["share"][2] > 0.97
    with pytest.warns(DataWarning, match="at CHH were not converted"):
        align.map_reads(index, b"".join(records_in(converted.reads)[:600]) + control, bisulfite=True)


@pytest.mark.parametrize("library", KINDS)
@pytest.mark.parametrize("count", [30, 2500])
def test_converted_reads_are_refused_as_plain(device, library, count):
    reads = b"".join(records_in(repetitive(library)[1].reads)[:count])
    with pytest.raises(InputError, match=r"are bisulfite-converted.*bisulfite=True"):
        align.map_reads(repetitive()[0], reads, device=device)


@pytest.mark.parametrize("shares", [(0.25, 0.09, 0.41, 0.25), (0.25, 0.41, 0.09, 0.25), (0.1, 0.65, 0.1, 0.15)])
def test_an_amplicon_is_judged_by_the_reference_and_not_by_its_letters(device, shares):
    rng = np.random.default_rng(0)
    amplicon = "".join(rng.choice(list("ACGT"), 150, p=shares))
    genome = {"one": random_bases(rng, 2000) + amplicon + random_bases(rng, 2000)}
    assert mapped_share(align.map_reads(genome, 100 * [amplicon], device=device)) == 1
    with pytest.raises(InputError, match="not bisulfite-converted"):
        align.map_reads(genome, 100 * [amplicon], bisulfite=True, device=device)
    for library, read in [
        ("directional", treated(rng, amplicon)),
        ("pbat", reverse_complement(treated(rng, amplicon))),
    ]:
        mapped = align.map_reads(genome, 100 * [read], bisulfite=True, device=device)
        assert (mapped.run.parameters["bisulfite"], mapped_share(mapped)) == (library, 1)


def test_methylated_islands_with_adapter_and_plants_are_converted(device):
    rng = np.random.default_rng(1)
    islands = ["CGG" + "".join(rng.choice(["CG", "CG", "C", "G", "A", "T"], 35)) + "C" for _ in range(60)]
    genome = {"one": "C" + "".join(islands) + "CGG" + (plant := random_bases(rng, 6000))}
    reduced = [
        (treated(rng, island) + "AGATCGGAAGAGCACACGTCTGAACTCCAGTCACATCACGATCTCGTATGCCGTCTTCTG")[:80]
        for island in islands
    ]
    for reads in (reduced, [treated(rng, plant[at : at + 100], 0.25) for at in range(0, 5900, 20)]):
        mapped = align.map_reads(genome, reads, bisulfite=True, device=device)
        assert (mapped.run.parameters["bisulfite"], mapped_share(mapped)) == ("directional", 1)
        with pytest.raises(InputError, match="are bisulfite-converted"):
            align.map_reads(genome, reads, device=device)


def test_runs_of_one_base_are_not_taken_for_conversion():
    genome = {"one": random_bases(np.random.default_rng(3), 500) + 25 * "T" + 20 * "CTT"}
    assert align.map_reads(genome, 50 * ["GG" + 80 * "T"]).summary["count"][0] == 50


def test_reads_that_are_mostly_of_another_genome_tell_too():
    index, reads = repetitive("pbat")
    others = align.simulate_reads({"other": random_bases(np.random.default_rng(2), 50_000)}, pairs=4000).reads
    mapped = align.map_reads(index, others + b"".join(records_in(reads.reads)[:40]), bisulfite=True)
    assert mapped.run.parameters["bisulfite"] == "pbat"


def test_real_libraries(reference_data):
    genome, reads, mates = (reference_data / f"align/mouse_bs{end}.gz" for end in (".fa", "_1.fq", "_2.fq"))
    index = align.build_index(genome, bisulfite=True)
    for files, library in [((reads, mates), "directional"), ((mates, reads), "pbat"), ((mates,), "pbat")]:
        assert align.map_reads(index, *files, bisulfite=True).run.parameters["bisulfite"] == library
    with pytest.raises(InputError, match="are bisulfite-converted"):
        align.map_reads(align.build_index(genome, sensitive=False), reads, mates)
    with pytest.raises(InputError, match="not bisulfite-converted"):
        align.map_reads(*align.example(), bisulfite=True)
