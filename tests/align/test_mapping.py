"""What the records of whole runs must say, above all in the cases that trip other aligners."""

import collections
import functools
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpubio
from gpubio import DataWarning, InputError, align
from gpubio.align import sizing
from gpubio.align.method import insert_size
from tests.align.genomes import mutated, needs, random_bases, records_of, sam_of
from tests.align.twins import reverse_complement

RNG = np.random.default_rng(0)
ONE, TWO = random_bases(RNG, 6000), random_bases(RNG, 3000)
USUAL = {"insert_size": (400, 50)}


@functools.cache
def plain():
    return align.build_index({"one": ONE, "two": TWO}, device="cpu")


@functools.cache
def repetitive(bisulfite=None):
    genome = align.simulate_genome(400_000)
    reads = align.simulate_reads(genome, pairs=2500, error=0.015, variants=0.005, indel_share=0.3, bisulfite=bisulfite)
    return align.build_index(genome, bisulfite=bool(bisulfite), device="cpu"), reads


@pytest.mark.kernels
@settings(max_examples=15)
@given(st.integers(0, 2**32), st.sampled_from(["bwa", "arioc"]), st.booleans())
def test_a_unique_read_gets_the_exact_optimum(device, seed, scores, end_to_end):
    rng, options = np.random.default_rng(seed), {"scores": scores, "end_to_end": end_to_end}
    starts = rng.integers(100, 5000, 12).tolist()
    reads = [mutated(rng, ONE[at : at + rng.integers(120, 300)], rng.integers(5)) for at in starts]
    given_reads = [reverse_complement(read) if number % 2 else read for number, read in enumerate(reads)]
    records = [r for r in records_of(plain(), given_reads, device=device, **options) if r.flag < 2048]
    for number, (record, read, at) in enumerate(zip(records, reads, starts, strict=True)):
        best = align.pairwise(read, ONE[at - 50 : at + 400], **options)
        assert (record.flag, record.bases, record.tags["AS"]) == (16 * (number % 2), read, best.score)
        assert record.position == at - 50 + best.position


@pytest.mark.parametrize(("gap", "kind"), [(1, "D"), (15, "D"), (17, "D"), (60, "D"), (90, "D"), (14, "I"), (40, "I")])
def test_long_gaps(device, gap, kind):
    read = ONE[1000:1125] + (ONE[1125 + gap :][:125] if kind == "D" else TWO[:gap][::-1] + ONE[1125:1250])
    (record,) = records_of(plain(), [read], device=device)
    assert f"M{gap}{kind}" in record.cigar
    assert (record.position, record.tags["AS"], record.mapq) == (1001, 250 - 6 - gap, 60)


def test_a_gap_is_leftmost_on_either_strand_and_clipping_must_gain_five(device):
    genome, read = (
        {"one": ONE[:500] + "G" + 8 * "CA" + "T" + ONE[500:900]},
        ONE[440:500] + "G" + 7 * "CA" + "T" + ONE[500:560],
    )
    other = {"A": "C", "C": "G", "G": "T", "T": "A"}
    ends = [ONE[100:199] + other[ONE[199]], ONE[100:198] + other[ONE[198]] + other[ONE[199]]]
    cigars = [record.cigar for record in records_of(genome, [read, reverse_complement(read), *ends], device=device)]
    assert cigars == ["61M2D75M", "61M2D75M", "100M", "98M2S"]


def test_a_chimera_gets_a_supplementary_record(device):
    first, second = records_of(plain(), [ONE[200:290] + reverse_complement(TWO[700:760])], device=device)
    assert (first.flag, first.sequence, first.position, second.flag, second.sequence) == (0, "one", 201, 2064, "two")
    assert "H" in second.cigar
    assert first.tags["SA"].startswith("two,701,-,")
    assert (
        len(records_of(plain(), [ONE[200:290] + reverse_complement(TWO[700:760])], end_to_end=True, device=device)) == 1
    )


def test_repeats_get_mapq_0_and_even_coverage_unless_the_mate_decides(device):
    unit = random_bases(np.random.default_rng(1), 200)
    genome = {f"copy{number}": ONE[1000 * number :][:900] + unit + TWO[100 * number :][:100] for number in range(4)}
    records = records_of(genome, 400 * [unit[20:170]], device=device)
    assert {record.mapq for record in records} == {0}
    assert min(collections.Counter(record.sequence for record in records).values()) > 70
    _, mate = records_of(genome, [ONE[2680:2830]], [reverse_complement(unit[20:170])], device=device, **USUAL)
    assert (mate.flag, mate.sequence, mate.position, mate.mapq, mate.template_length) == (147, "copy2", 921, 40, -390)


@pytest.mark.parametrize("orientation", ["FR", "RF", "FF", "RR"])
def test_each_orientation_is_learnt_and_rescues_a_mate_without_seeds(device, orientation):
    def spoilt(bases):
        return "".join(reverse_complement(base) if at % 13 == 6 else base for at, base in enumerate(bases))

    pairs = []
    for number, at in enumerate(range(100, 5000, 100)):
        left, right = ONE[at : at + 100], ONE[at + 300 + number % 7 :][:100]
        left, right = spoilt(left) if number in (4, 5) else left, spoilt(right) if number in (6, 7) else right
        pair = {
            "FR": (left, reverse_complement(right)),
            "RF": (reverse_complement(left), right),
            "FF": (left, right),
            "RR": (right, left),
        }[orientation]
        is_other_strand, is_same = number % 2, orientation in ("FF", "RR")
        pairs.append(
            (tuple(map(reverse_complement, pair[::-1])) if is_same else pair[::-1]) if is_other_strand else pair
        )
        if is_other_strand and is_same:
            pairs[-1] = tuple(map(reverse_complement, {"FF": (right, left), "RR": (left, right)}[orientation]))
    reads, mates = map(list, zip(*pairs, strict=True))
    assert list(align.map_reads(plain(), reads, mates, device=device).run.findings["insert_size"]) == [orientation]
    assert all(
        record.flag & 6 == 2 and record.cigar == "100M" for record in records_of(plain(), reads, mates, device=device)
    )


@pytest.mark.kernels
@pytest.mark.parametrize("library", [None, "non-directional"])
def test_device_threads_and_batches_change_no_record(device, monkeypatch, library):
    index, reads = repetitive(library)
    monkeypatch.setattr(insert_size, "SAMPLED_PAIRS", 777)
    expected = sam_of(index, reads.reads, reads.mates, bisulfite=library or False, device="cpu", threads=1)
    monkeypatch.setitem(sizing.READS_IN_A_BATCH, device, 330)
    assert sam_of(index, reads.reads, reads.mates, bisulfite=library or False, device=device, threads=5) == expected


@pytest.mark.parametrize("library", [None, "directional", "pbat", "non-directional"])
def test_simulated_reads_go_home(device, library):
    index, reads = repetitive(library)
    records = records_of(index, reads.reads, reads.mates, bisulfite=library or False, device=device)
    found, truth = pd.DataFrame(record for record in records if record.flag < 2048), reads.truth
    is_right = (found["sequence"] == truth["sequence"].astype(str)) & (
        (found["position"] - truth["position"]).abs() <= 50
    )
    assert is_right.mean() > 0.98
    assert (found["mapq"] >= 30).mean() > 0.93
    assert (~is_right & (found["mapq"] >= 30)).sum() <= 2
    if library:
        tags = found["tags"][::2][is_right].map(lambda tags: tags["XR"] + tags["XG"])
        origins = tags.map({"CTCT": "OT", "CTGA": "OB", "GACT": "CTOT", "GAGA": "CTOB"})
        assert (origins == truth["origin"][origins.index].astype(str)).mean() > 0.999


def test_bisulfite_at_a_sequences_end_and_far_from_its_mate(device):
    reference = ONE[:900] + "TTC"
    reads = [reference[:100].replace("C", "T")], [reverse_complement(reference[-100:].replace("C", "T"))]
    first, second = records_of({"one": reference}, *reads, bisulfite=True, insert_size=(900, 50), device=device)
    assert (first.flag, second.flag, second.cigar, second.tags["XM"][-1]) == (99, 147, "100M", "u")
    methylated, mismatched = reference[:100], reference[:50] + reference[50:100].replace("T", "C", 1)
    records = records_of({"one": reference}, [methylated, mismatched], bisulfite=True, device=device)
    assert [record.tags["AS"] for record in records] == [100, 95]


@pytest.mark.parametrize("hopeless", ["", 100 * "N", "ACGTACGTAC", 100 * "A"])
def test_an_unmappable_read_takes_its_mates_place(device, hopeless):
    lost, found = records_of(plain(), [hopeless], [TWO[-100:]], device=device, **USUAL)
    assert lost[1:10] == (69, "two", 2901, 0, "*", "=", 2901, 0, hopeless or "*")
    assert found[1:9] == (137, "two", 2901, 60, "100M", "=", 2901, 0)


def test_amplicons_of_one_length_and_a_reference_too_short_for_a_pair(device):
    mapped = align.map_reads(plain(), 30 * [ONE[:100]], 30 * [reverse_complement(ONE[200:300])], device=device)
    assert mapped.run.findings["insert_size"] == {"FR": {"low": 259, "high": 339, "mean": 299, "sd": 10}}
    assert mapped.insert_sizes.to_numpy().tolist() == [[300, 30]]
    with pytest.warns(DataWarning, match="too few to estimate the insert size") as caught:
        records = records_of({"short": f"NN{ONE[:60]}NN"}, 30 * [ONE[5:55]], 30 * [TWO[:50]], device=device)
    assert len(caught) == 1
    assert records[0][1:6] == (73, "short", 8, 60, "50M")


def test_no_alignment_crosses_from_one_of_many_scaffolds_to_the_next(device):
    whole = random_bases(np.random.default_rng(2), 600_000)
    scaffolds = {f"s{number}": whole[200 * number :][:200] for number in range(3000)}
    assert sum(line.startswith("@SQ") for line in sam_of(scaffolds, ["A"], device=device)) == 3000
    records = records_of(scaffolds, [whole[599_710:599_860]], device=device)
    assert [record[2:6] for record in records] == [("s2998", 111, 60, "90M60S"), ("s2999", 1, 60, "90H60M")]
    (whole_read,) = records_of(scaffolds, [whole[599_660:599_810]], end_to_end=True, device=device)
    assert (whole_read.cigar, whole_read.position + whole_read.span - 1) == ("140M10I", 200)


def test_the_longest_read_and_other_letters_in_the_reference(device):
    genome = {"one": ONE[:1500] + "NR" + ONE[1502:]}
    (record,) = records_of(genome, [ONE[1000:2000]], scores={"match": 4, "gap_extend": 4}, device=device)
    assert (record.cigar, record.tags["NM"], record.tags["MD"], record.tags["AS"]) == ("1000M", 2, "500N0R498", 3990)


@pytest.mark.slow
def test_places_past_32_bits_and_an_index_that_bai_cannot_hold(device, tmp_path):
    blank = np.full(1_500_000_000, ord("N"), np.uint8)
    last = blank[:600_000_000].copy()
    last[-6000:] = np.frombuffer(ONE.encode(), np.uint8)
    index = align.build_index(
        {"first": TWO + ONE[:200], "a": blank, "b": blank, "c": blank, "far": last}, sparse=True, device=device
    )
    far, repeat = records_of(index, [ONE[3000:3070] + ONE[3074:3150], ONE[:150]], device=device)
    assert (far.sequence, far.position, far.span, far.mapq, repeat.mapq) == ("far", 599_997_001, 150, 60, 0)
    if device == "cpu":
        paths = align.map_reads(index, [ONE[3000:3150]], out=tmp_path / "far.bam", sort=True, device=device).paths
        assert paths[1].name == "far.bam.csi"


@needs("bcftools")
def test_bcftools_calls_the_planted_variants(tmp_path):
    genome = {"one": random_bases(np.random.default_rng(3), 40_000)}
    (fasta := tmp_path / "genome.fa").write_text(f">one\n{genome['one']}\n")
    reads = align.simulate_reads(genome, pairs=4000, variants=0.002, indel_share=0.3)
    align.map_reads(fasta, reads.reads, reads.mates, out=tmp_path / "a.bam", mark_duplicates=True, read_group="lane")
    steps = "bcftools mpileup -Ou -f genome.fa a.bam | bcftools call -mv -Ou | bcftools norm -f genome.fa"
    text = subprocess.run(steps, shell=True, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    called = {(int(row[1]), row[3], row[4]) for row in map(str.split, text.splitlines()) if row[0] == "one"}
    planted = set(reads.variants[["position", "ref", "alt"]].itertuples(index=False, name=None))
    assert len(planted) > 60
    assert {variant for variant in called ^ planted if 200 < variant[0] < 39_800} == set()


def test_statistics_add_up_and_come_back(tmp_path):
    index, reads = repetitive("directional")
    mapped = align.map_reads(index, reads.reads, reads.mates, bisulfite=True, read_group="a", out=tmp_path / "a.sam")
    records = records_of(index, reads.reads, reads.mates, bisulfite=True)
    counts, coverage = mapped.summary.set_index("kind")["count"], mapped.coverage
    assert counts["proper"] == sum(record.flag & 2050 == 2 for record in records)
    assert counts["mapped"] == mapped.mapq["reads"].sum() == mapped.sequences["reads"].sum()
    assert coverage["depth"] @ (coverage["end"] - coverage["start"] + 1) == pytest.approx(sum(r.span for r in records))
    assert list(mapped.methylation["share"][:3]) == pytest.approx([0.7, 0, 0], abs=0.03)
    again = gpubio.load(mapped.save(tmp_path / "saved"))
    assert (again.paths, repr(again)) == ([tmp_path / "a.sam"], repr(mapped))
    pd.testing.assert_frame_equal(again.methylation, mapped.methylation)


def test_cancel_and_a_late_error_leave_no_file(device, tmp_path, monkeypatch):
    def cancel(update):
        if update.stage == "aligning" and update.fraction > 0:
            raise gpubio.Cancelled

    monkeypatch.setitem(sizing.READS_IN_A_BATCH, device, 200)
    index, reads = repetitive()
    with pytest.raises(gpubio.Cancelled):
        align.map_reads(index, reads.reads, out=tmp_path / "a.bam", progress=cancel, device=device)
    with pytest.raises(InputError, match="2,500"):
        align.map_reads(
            index, reads.reads, reads.mates[: reads.mates.rindex(b"\n@2") + 1], out=tmp_path / "a.bam", device=device
        )
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeat_cap": 0}, "from 1 to 1024"),
        ({"insert_size": 400}, "the mean and the SD"),
        ({"bisulfite": "yes"}, "directional, pbat"),
        ({"out": "reads.sam"}, "also an input"),
        ({"out": "a.bcf"}, r"\.bam"),
    ],
)
def test_refusals(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "reads.sam").write_text(">r\nACGT\n")
    with pytest.raises(InputError, match=message):
        align.map_reads(plain(), "reads.sam", **options)


def test_one_reads_way():
    way = align.explain_read(plain(), reverse_complement(TWO[500:570] + TWO[573:650]))
    assert set(way.seeds["occurrences"]) == {0, 1}
    assert set(way.locations["diagonal"]) == {501, 504}
    assert len(way.nongapped) == 2
    assert way.hits[["sequence", "strand", "start", "end", "score"]].to_numpy().tolist() == [
        ["two", "-", 501, 650, 138]
    ]
    assert (way.alignment.score, way.window_start + way.alignment.position - 1) == (138, 501)
    assert align.explain_read(plain(), "ACGT").alignment is None


def test_the_evidence_for_a_gapped_hit_has_the_seeds_of_both_sides_and_the_score_of_one():
    way = align.explain_read(plain(), TWO[500:570] + TWO[573:650])
    best = way.evidence().iloc[0]
    assert best["seeds"] == (way.seeds["occurrences"] > 0).sum()
    assert 77 <= best["nongapped_score"] < best["score"] == 147 - 9
    assert align.explain_read(plain(), "ACGT").evidence().empty
