"""Reads with more than one alignment: XA tags, secondary and supplementary records, and ALT contigs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubio import InputError, align
from gpubio.align.data.alignments import PROPER, SECONDARY, SUPPLEMENTARY, UNMAPPED
from tests.align.genomes import random_bases, records_of, sam_of
from tests.align.writing_twins import reverse_complement

RNG = np.random.default_rng(5)
UNIT = random_bases(RNG, 100)
CHROMOSOME = random_bases(RNG, 6000)
NOVEL = random_bases(RNG, 600)


def changed(bases, *places):
    letters = list(bases)
    for place in places:
        letters[place] = "CATG"["ACGT".index(letters[place])]
    return "".join(letters)


def with_copies(*copies):
    return {f"c{number}": "T" * 10 + bases + "T" * 10 for number, bases in enumerate([UNIT, *copies])}


def test_xa_lists_the_places_within_four_fifths_of_the_score(device):
    near = changed(UNIT, 50)
    gapped = reverse_complement(UNIT[:70] + "GG" + UNIT[70:])
    far = changed(UNIT, 40, 45, 50, 55, 60)
    [record] = records_of(with_copies(near, gapped, far), [UNIT], device=device)
    listed = [place.split(",") for place in record.tags["XA"].split(";")[:-1]]
    assert (record.sequence, listed[0], len(listed)) == ("c0", ["c1", "+11", "100M", "1"], 2)
    assert (listed[1][:2], "2D" in listed[1][2], listed[1][3]) == (["c2", "-11"], True, "2")


@given(st.integers(0, 8), st.integers(0, 8))
def test_xa_is_whole_or_absent(copies, most):
    genome = with_copies(*(changed(UNIT, 60 + number, 70 + number, 80, 85) for number in range(copies)))
    [record] = records_of(genome, [UNIT], max_xa=most, device="cpu")
    assert record.tags.get("XA", "").count(";") == (copies if copies <= most else 0)


def test_secondary_records_replace_xa_and_count_as_no_read(device):
    genome = with_copies(changed(UNIT, 50), UNIT[:60] + NOVEL[:40], UNIT[:40] + NOVEL[:60])
    records = records_of(genome, [UNIT], secondary=True, device=device)
    assert [(record.sequence, record.flag, record.mapq) for record in records[1:]] == [
        ("c1", SECONDARY, 0),
        ("c2", SECONDARY, 0),
    ]
    assert [(record.bases, record.qualities, record.cigar[-1]) for record in records[1:]] == [
        ("*", "*", "M"),
        ("*", "*", "H"),
    ]
    assert [sorted(record.tags) for record in records[:2]] == [["AS", "MD", "NM", "XS"], ["AS", "MD", "NM"]]
    assert list(align.map_reads(genome, [UNIT], secondary=True).summary["count"]) == [1, 1, 0, 0, 0]


@pytest.mark.parametrize("turn", [str, reverse_complement])
def test_the_ways_to_write_a_split_read(device, turn):
    genome = {"one": CHROMOSOME, "copy": changed(CHROMOSOME[2900:3200], 150)}
    read = turn(CHROMOSOME[1000:1050]) + turn(CHROMOSOME[3000:3100])

    def written(**options):
        records = records_of(genome, [read], device=device, **options)
        assert all("SA" in record.tags for record in records)
        return [
            (round(record.position / 1000), record.flag & ~16, record.mapq == 60, len(record.bases))
            for record in records
        ]

    [long, short] = written()
    assert (long, short[:3], short[3] < 60) == ((3, 0, False, 150), (1, SUPPLEMENTARY, False), True)
    assert written(soft_clip_splits=True)[1] == (1, SUPPLEMENTARY, False, 150)
    assert written(splits_as_secondary=True)[1] == (1, SECONDARY, False, short[3])
    assert written(keep_split_mapq=True)[1][2]
    assert [part[:3] for part in written(five_prime_primary=True)] == [(1, 0, True), (3, SUPPLEMENTARY, False)]
    assert len(records_of(genome, [read], min_score=60, device=device)) == 1
    assert records_of(genome, [read], min_score=120, device=device)[0].flag == UNMAPPED


def test_pairing_and_rescue_can_be_turned_off(device):
    reads = [CHROMOSOME[1000:1100]], [reverse_complement(changed(CHROMOSOME[1300:1400], *range(12, 100, 13)))]

    def flags(**options):
        records = records_of({"one": CHROMOSOME}, *reads, insert_size=(400, 20), device=device, **options)
        assert records[0].tags["MQ"] == records[1].mapq
        return records[1].flag & (PROPER | UNMAPPED)

    assert (flags(), flags(pair_mates=False), flags(rescue_mates=False)) == (PROPER, 0, UNMAPPED)
    hi_c = align.map_reads({"one": CHROMOSOME}, *reads, pair_mates=False, rescue_mates=False, device=device)
    assert hi_c.run.notes == []


@pytest.mark.parametrize(("penalty", "sequence"), [(None, "one"), (5, "better")])
def test_the_unpaired_penalty_decides_between_a_proper_and_a_better_place(penalty, sequence):
    mate = changed(CHROMOSOME[1300:1400], 40, 60)
    reads = [CHROMOSOME[1000:1100]], [reverse_complement(mate)]
    records = records_of({"one": CHROMOSOME, "better": mate}, *reads, insert_size=(400, 20), unpaired_penalty=penalty)
    assert records[1].sequence == sequence


@pytest.mark.parametrize(
    ("given", "is_proper"), [((340, 10), False), ((340, 10, 420), True), ((410, 30, 500, 405), False)]
)
def test_the_range_of_proper_inserts_can_be_given(given, is_proper):
    reads = [CHROMOSOME[1000:1100]], [reverse_complement(CHROMOSOME[1300:1400])]
    assert bool(records_of({"one": CHROMOSOME}, *reads, insert_size=given)[0].flag & PROPER) == is_proper


HAPLOTYPE = changed(CHROMOSOME[1000:2000], 250, 270) + NOVEL
ALLELES = {f"HLA-{number}": changed(CHROMOSOME[4000:4300], 150, 160, number % 100) for number in range(600)}
WITH_ALT = {"alt_first": HAPLOTYPE, "chr": CHROMOSOME, **ALLELES, "decoy": UNIT}


@pytest.fixture(scope="module")
def fasta(tmp_path_factory):
    path = tmp_path_factory.mktemp("alt") / "genome.fa"
    path.write_text("".join(f">{name}\n{bases}\n" for name, bases in WITH_ALT.items()))
    lines = ["@SQ\tSN:chr\tLN:6000", "alt_first\t0\tchr\t1001", *(f"{name}\t4" for name in ALLELES), "not_here\t4"]
    path.with_name("genome.fa.alt").write_text("\r\n".join(lines))
    return path


def places(reference, read, **options):
    return [(record.sequence, record.flag, record.mapq) for record in records_of(reference, [read], **options)]


def test_a_copy_on_an_alt_contig_costs_no_mapq(fasta, device):
    index = align.build_index(fasta, device=device)
    [record] = records_of(index, [CHROMOSOME[1500:1600]], device=device)
    assert (record.sequence, record.mapq, record.tags["XA"]) == ("chr", 60, "alt_first,+501,100M,0;")
    assert places(index, CHROMOSOME[1500:1600], ignore_alt=True, device=device)[0][2] == 0
    assert places(index, NOVEL[100:200], device=device) == [("alt_first", 0, 60)]
    assert places(index, UNIT, device=device) == [("decoy", 0, 60)]

    primary, alt = records_of(index, [NOVEL[590:] + HAPLOTYPE[210:310]], device=device)
    assert (primary.sequence, primary.mapq, primary.tags["pa"], "XA" in primary.tags) == ("chr", 60, "0.900", False)
    assert (alt.sequence, alt.flag, alt.cigar, alt.tags["XA"]) == (
        "alt_first",
        SUPPLEMENTARY,
        "10S100M",
        "chr,+1211,10S100M,2;",
    )


def test_hundreds_of_alleles_do_not_hide_the_primary_assembly(fasta, device):
    found = places(fasta, ALLELES["HLA-0"][110:210], device=device)
    assert (found[0], found[1][0][:3], found[1][1:]) == (("chr", 0, 60), "HLA", (SUPPLEMENTARY, 0))


@pytest.mark.parametrize("as_secondary", [False, True])
def test_mates_pair_on_the_primary_assembly(fasta, as_secondary):
    reads = [HAPLOTYPE[210:310]], [reverse_complement(HAPLOTYPE[500:600])]
    records = records_of(fasta, *reads, insert_size=(400, 20), splits_as_secondary=as_secondary)
    assert [(record.sequence, record.flag) for record in records] == [("chr", 99), ("alt_first", 2147), ("chr", 147)]


def test_bam_holds_what_sam_does(fasta, tmp_path):
    import pysam

    reads = [HAPLOTYPE[210:310], HAPLOTYPE[220:317], CHROMOSOME[1500:1600]]
    align.map_reads(fasta, reads, out=tmp_path / "a.bam")
    with pysam.AlignmentFile(tmp_path / "a.bam") as file:
        assert [line.get("AH") for line in file.header["SQ"][:3]] == ["*", None, "*"]
        for record, expected in zip(file, records_of(fasta, reads), strict=True):
            tags = expected.tags | ({"pa": np.float32(expected.tags["pa"])} if "pa" in expected.tags else {})
            assert dict(record.tags) == tags


def test_a_stored_index_knows_its_alt_contigs_and_follows_the_options(fasta, tmp_path):
    reads = [HAPLOTYPE[210:310], CHROMOSOME[1500:1600]]
    aware = align.build_index(fasta).save(tmp_path / "aware")
    plain = align.build_index(fasta, ignore_alt=True).save(tmp_path / "plain")
    assert sam_of(aware, reads) == sam_of(fasta, reads) == sam_of(plain, reads, alt=f"{fasta}.alt")
    assert sam_of(aware, reads, ignore_alt=True) == sam_of(WITH_ALT, reads) == sam_of(plain, reads)


@pytest.mark.parametrize(("names", "message"), [("chr1_alt", "names no sequence"), ("a\nb", "every sequence")])
def test_a_list_of_alt_contigs_must_fit(tmp_path, names, message):
    (tmp_path / "names").write_text(names)
    with pytest.raises(InputError, match=message):
        align.map_reads({"a": UNIT, "b": NOVEL}, [UNIT], alt=tmp_path / "names")


def test_an_empty_alt_file_names_none(tmp_path):
    (tmp_path / "a.fa").write_text(f">a\n{UNIT}\n")
    (tmp_path / "a.fa.alt").touch()
    assert places(tmp_path / "a.fa", UNIT) == [("a", 0, 60)]


def test_a_pair_that_gains_nothing_over_its_unpaired_mates_is_not_proper():
    reads = [CHROMOSOME[1000:1100]], [reverse_complement(CHROMOSOME[1300:1400])]
    flags = [records_of({"one": CHROMOSOME}, *reads, insert_size=(430, 10), unpaired_penalty=n)[0].flag for n in (2, 9)]
    assert flags == [97, 99]
