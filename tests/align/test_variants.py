"""The variants that bcftools calls from our alignments are as good as those from BWA's."""

import shutil

import pytest

from gpubio import align

pytest.importorskip("pysam")


@pytest.mark.slow
@pytest.mark.skipif(not all(map(shutil.which, ["bwa", "samtools", "bcftools"])), reason="needs bwa, samtools, bcftools")
def test_precision_and_recall_are_within_a_tenth_of_a_point_of_bwas(tmp_path):
    from benchmarks.align_variants import KINDS, Trial, of_kind, score

    bases = b"".join(own.tobytes() for own in align.simulate_genome(3_000_000).values())
    (tmp_path / "genome.fa").write_bytes(b">chr1\n%b\n" % bases)
    found = Trial(tmp_path, tmp_path / "genome.fa", "cpu").variants(0, 2_000_000, seed=0)
    for kind in KINDS:
        ours, theirs = (score(of_kind(found, kind), aligner) for aligner in ("gpubio", "bwa"))
        assert ours.planted > 3500  # the aligners differ by a few calls by chance
        assert ours.precision >= max(98, theirs.precision - 0.1)
        assert ours.recall >= max(95, theirs.recall - 0.1)
