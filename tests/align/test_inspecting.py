"""Reading regions, methylation and placements back from BAM files."""

import numpy as np
import pandas as pd
import pytest

import gpubio
from gpubio import InputError, align
from gpubio.align.api import inspection

pysam = pytest.importorskip("pysam")
DWV = "NC_004830.2"
RANDOM = "".join(np.random.default_rng(0).choice(list("ACGT"), 20_000))


def mapped_to(folder, *data, **options):
    align.map_reads(*data, out=folder / "out.bam", device="cpu", progress=False, **{"sort": True} | options)
    return folder / "out.bam"


@pytest.fixture(scope="module")
def bee(tmp_path_factory):
    return mapped_to(tmp_path_factory.mktemp("bee"), *align.example())


@pytest.fixture(scope="module")
def bisulfite(tmp_path_factory):
    folder, genome = tmp_path_factory.mktemp("bisulfite"), {"one": RANDOM}
    reads = align.simulate_reads(genome, pairs=2000, length=100, insert=170, variants=0.005, bisulfite="directional")
    return mapped_to(folder, genome, reads.reads, reads.mates, bisulfite=True, methylation=folder / "out.cov")


def test_depth_is_that_of_samtools_however_few_reads_are_kept(bee, monkeypatch):
    monkeypatch.setattr("gpubio.align.reading.bam.RECORDS_AT_ONCE", 50)
    lines = pysam.depth("-a", "-r", f"{DWV}:2001-2900", str(bee)).splitlines()
    expected = np.array([int(line.split()[2]) for line in lines])
    whole, sampled = (align.read_region(bee, DWV, 2001, 2900, max_reads=most) for most in (10_000, 20))
    assert whole.depth["depth"].tolist() == sampled.depth["depth"].tolist() == expected.tolist()
    assert whole.records == sampled.records == len(whole.reads) > 100
    pd.testing.assert_frame_equal(sampled.reads, whole.reads.head(20))
    binned = align.read_region(bee, DWV, 2001, 2900, bins=9, max_reads=0).depth
    assert np.allclose(binned["depth"], expected.reshape(9, 100).mean(axis=1))


def test_variants_are_those_that_pysam_counts(bee):
    with pysam.AlignmentFile(bee) as file:
        counts = np.array(file.count_coverage(DWV, 5000, 5400, quality_threshold=0))
    reference = align.build_index(align.example()[0], device="cpu", progress=False).bases(DWV, 5001, 5400)
    expected = {(5001 + at, "ACGT"[base]): counts[base, at] for base, at in zip(*counts.nonzero(), strict=True)}
    variants = align.read_region(bee, DWV, 5001, 5400).variants().set_index(["position", "kind"])
    assert variants["reads"].to_dict() == {key: n for key, n in expected.items() if key[1] != reference[key[0] - 5001]}
    assert variants["share"].max() == 1


@pytest.mark.parametrize("extended_cigar", [False, True])
def test_each_kind_of_difference_is_where_it_was_planted(tmp_path, extended_cigar):
    genome = RANDOM[:1000] + "ACGTCA" + RANDOM[1000:2000]
    before, after, other = genome[950:1000], genome[1006:1056], "ACGT".replace(genome[1030], "")[0]
    reads = {
        "deleted": before + "ACCA" + after[:24] + other + after[25:],
        "inserted": before + "ACGAATCA" + after,
        "clipped": "N" * 12 + before,
    }
    region = align.read_region(mapped_to(tmp_path, {"a:1": genome}, reads, extended_cigar=extended_cigar), "a:1")
    found = {(region.reads["name"][row], *rest) for row, *rest in region.differences.itertuples(index=False)}
    assert found == {
        ("deleted", 1003, 2, "deletion"),
        ("deleted", 1031, 1, other),
        ("inserted", 1004, 2, "insertion"),
        ("clipped", 939, 12, "clip"),
    }
    assert dict(zip(region.reads["name"], region.reads["bases"], strict=True)) == reads


def test_methylation_is_the_table_of_map_reads(bisulfite):
    names = ["start", "methylated", "unmethylated"]
    table = pd.read_csv(bisulfite.with_suffix(".cov"), sep="\t", usecols=[1, 4, 5], names=names)
    found = align.read_methylation(bisulfite, "one", 3001, 9000, bins=6000)
    assert found[names].to_numpy().tolist() == table[table["start"].between(3001, 9000)].to_numpy().tolist()


def test_a_wide_stretch_is_probed_from_end_to_end(bisulfite, monkeypatch):
    whole = align.read_methylation(bisulfite, "one", bins=20)
    monkeypatch.setattr(inspection, "WIDEST_READ_WHOLE", 1000)
    probed = align.read_methylation(bisulfite, "one", bins=20, max_reads=1000)
    assert probed["methylated"].sum() < whole["methylated"].sum() / 2
    assert np.allclose(probed["share"], whole["share"], atol=0.15)


def test_a_conversion_is_no_mismatch(bisulfite):
    kinds = align.read_region(bisulfite, "one", 1, 5000).differences["kind"].value_counts()
    assert kinds[list("ACGT")].sum() < kinds["unmethylated"] < kinds["methylated"]


def test_a_region_without_reads_has_empty_tables(tmp_path):
    bam = mapped_to(tmp_path, {"one": RANDOM}, [RANDOM[:80]])
    region = align.read_region(bam, "one", 5000, 5100)
    assert (region.records, len(region.variants()), region.depth["depth"].max()) == (0, 0, 0)
    assert align.read_methylation(bam, "one").empty


def test_half_the_reads_of_an_exact_copy_are_misplaced_and_all_of_those_have_mapq_0(tmp_path):
    genome = {"one": RANDOM[:4000], "copy": RANDOM[:4000], "unique": RANDOM[4000:8000]}
    reads = align.simulate_reads(genome, pairs=900, length=100)
    for mates, count in ((reads.mates, 1800), (None, 900)):
        judged = align.judge_placements(mapped_to(tmp_path, genome, reads.reads, mates), reads.truth)
        is_unique = judged["sequence"] == "unique"
        assert len(judged) == count
        assert judged["correct"][is_unique].all()
        assert 0.4 < judged["correct"][~is_unique].mean() < 0.6
        assert judged["mapq"][~judged["correct"]].max() == 0


def test_bad_input_is_named_and_reading_can_be_cancelled(bee, tmp_path):
    unsorted = mapped_to(tmp_path, {"one": RANDOM}, [RANDOM[:80]], sort=False)
    for arguments, message in [
        ((bee, "chr1"), "no sequence 'chr1'"),
        ((bee, DWV, 5, 10**6), "end"),
        ((unsorted, "one"), "sort=True"),
        ((tmp_path / "absent.bam", DWV), "There is no file"),
    ]:
        with pytest.raises(InputError, match=message):
            align.read_region(*arguments)
    with pytest.raises(InputError, match="not of this simulation"):
        align.judge_placements(bee, align.simulate_reads({"one": RANDOM}, pairs=5).truth)

    def cancel(_):
        raise gpubio.Cancelled

    with pytest.raises(gpubio.Cancelled):
        align.read_region(bee, DWV, progress=cancel)
