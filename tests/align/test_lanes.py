"""Several lanes in one output, and the read groups of unaligned BAM."""

import collections

import numpy as np
import pysam
import pytest

import gpubio
from gpubio import InputError, align
from tests.align.genomes import random_bases, records_of, sam_of

GENOME = {"one": random_bases(np.random.default_rng(0), 30_000)}


@pytest.fixture(scope="module")
def index():
    return align.build_index(GENOME, device="cpu")


def lane(prefix, group=None, seed=0, insert=300):
    simulated = align.simulate_reads(GENOME, pairs=100, insert=insert, insert_sd=20, length=100, seed=seed)
    files = []
    for text in (simulated.reads, simulated.mates):
        lines = text.splitlines()
        lines[::4] = [b"@%b%d" % (prefix.encode(), number) for number in range(100)]
        files.append(b"\n".join(lines) + b"\n")
    return align.Lane(*files, group)


def test_each_lane_is_aligned_as_if_alone(index, device, tmp_path):
    lanes = [lane("a", "A"), lane("b", {"ID": "B", "SM": "liver"}, 1, 700), align.Lane(lane("c").reads)]
    alone = [records_of(index, each.reads, each.mates, read_group=each.read_group or "C") for each in lanes]
    assert records_of(index, lanes, read_group="C", device=device) == [record for each in alone for record in each]
    groups = [line for line in sam_of(index, lanes, read_group="C") if line.startswith("@RG")]
    assert groups == [f"@RG\tID:{name}\tSM:liver" for name in "ABC"]

    saved = gpubio.load(align.map_reads(index, lanes).save(tmp_path / "saved"))
    means = [round(each["insert_size"]["FR"]["mean"], -2) for each in saved.run.findings["lanes"][:2]]
    assert (saved.summary["count"][0], means, len(saved.run.inputs)) == (500, [300, 700], 6)


def test_a_checkpoint_knows_each_lane(index, tmp_path):
    lanes = [lane("a", "A"), lane("b", "B", 1)]
    assert (
        sam_of(index, lanes, checkpoint=tmp_path) == sam_of(index, lanes, checkpoint=tmp_path) == sam_of(index, lanes)
    )
    with pytest.raises(InputError, match="its reads of lane 2 differed"):
        align.map_reads(index, [lanes[0], lane("b", "B", 2)], checkpoint=tmp_path, out=tmp_path / "a.sam")


def as_unaligned_bam(path, lanes):
    header = pysam.AlignmentHeader.from_dict({"RG": [each.read_group for each in lanes], "CO": ["kept"]})
    with pysam.AlignmentFile(path, "wb", header=header) as file:
        for each in lanes:
            mates = [text.decode().splitlines() for text in (each.reads, each.mates)]
            for at in range(0, 400, 4):
                for flag, lines in zip((77, 141), mates, strict=True):
                    fields = [lines[at][1:], flag, "*", 0, 0, "*", "*", 0, 0, lines[at + 1], lines[at + 3]]
                    line = "\t".join(map(str, [*fields, f"RG:Z:{each.read_group['ID']}"]))
                    file.write(pysam.AlignedSegment.fromstring(line, header))
    return path


@pytest.mark.parametrize("is_bam", [False, True])
def test_only_reads_of_one_library_are_copies(index, tmp_path, is_bam):
    lanes = [
        lane(name, {"ID": name, "SM": "s", "LB": library}) for name, library in (("a", "x"), ("ab", "y"), ("c", "x"))
    ]
    reads = as_unaligned_bam(tmp_path / "reads.bam", lanes) if is_bam else lanes
    align.map_reads(index, reads, out=tmp_path / "a.bam", duplicate_metrics=tmp_path / "a.txt")
    with pysam.AlignmentFile(tmp_path / "a.bam") as file:
        assert (len(file.header["RG"]), file.header.get("CO")) == (3, ["kept"] if is_bam else None)
        assert collections.Counter(record.get_tag("RG") for record in file if record.is_duplicate) == {"c": 200}
    rows = [line.split("\t") for line in (tmp_path / "a.txt").read_text().splitlines()[5:-1]]
    assert [(row[0], row[2], row[4], row[6]) for row in rows] == [("x", "200", "0", "100"), ("y", "100", "0", "0")]


def test_a_read_group_replaces_those_of_a_bam_file(index, tmp_path):
    reads = as_unaligned_bam(tmp_path / "reads.bam", [lane("a", {"ID": "old"})])
    lines = sam_of(index, reads, read_group="new")
    assert ("\tRG:Z:new" in lines[-1], "old" in "".join(lines[:5] + lines[-1:])) == (True, False)


def test_single_reads_among_pairs_are_not_counted_as_unmapped(index, tmp_path):
    one = lane("a")
    reads = b"".join(text.splitlines(True)[at] for text in (one.reads, one.mates) for at in range(4)) + lane("b").reads
    align.map_reads(index, reads, out=tmp_path / "a.bam", duplicate_metrics=tmp_path / "a.txt", insert_size=(300, 20))
    assert (tmp_path / "a.txt").read_text().splitlines()[5].split("\t")[1:5] == ["100", "1", "0", "0"]


def test_mates_are_not_taken_for_lanes(index, tmp_path):
    one = lane("a")
    (tmp_path / "1.fq").write_bytes(one.reads)
    (tmp_path / "2.fq").write_bytes(one.mates)
    with pytest.raises(InputError, match="If they are mates, give them as one lane"):
        align.plan(index, [align.Lane(tmp_path / "1.fq"), align.Lane(tmp_path / "2.fq")])


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (({"ID": "a", "PU": "1"}, {"ID": "a", "PU": "2"}), "Two different"),
        ((r"ID:a\tSM:1", r"ID:b\tSM:2", "c"), "an SM"),
    ],
)
def test_read_groups_must_be_clear(index, groups, message):
    with pytest.raises(InputError, match=message):
        align.plan(index, [align.Lane(["ACGT"], read_group=group) for group in groups])


def test_a_read_group_does_not_point_to_a_program_that_is_gone(index, tmp_path):
    reads = as_unaligned_bam(tmp_path / "reads.bam", [lane("a", {"ID": "a", "PG": "demultiplexer", "SM": "s"})])
    assert "@RG\tID:a\tSM:s" in sam_of(index, reads)
