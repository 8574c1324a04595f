"""Reads of over 1,000 bases, which are aligned in windows."""

import re
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpubio import InputError, align
from gpubio.align.data.alignments import PROPER, REVERSE, SUPPLEMENTARY, UNMAPPED
from gpubio.align.method import long_reads
from tests.align.genomes import mutated, needs, random_bases, records_of
from tests.align.writing_twins import reverse_complement

RNG = np.random.default_rng(8)
BASES = random_bases(RNG, 60_000)
BASES = BASES[:50_000] + BASES[5000:6500] + BASES[51_500:]


@pytest.fixture(scope="module")
def index():
    return align.build_index({"one": BASES}, device="cpu")


@settings(max_examples=15)
@given(st.integers(1001, 2600), st.booleans(), st.integers(0, 2**32))
def test_the_score_is_the_optimum_and_the_cigar_has_it(index, length, is_reverse, seed):
    read = mutated(np.random.default_rng(seed), BASES[10_000:][:length], length // 150)
    [record] = records_of(index, [reverse_complement(read) if is_reverse else read], extended_cigar=True, device="cpu")
    best = align.pairwise(read, BASES[9900 : 10_100 + length])
    assert (record.flag, record.mapq, record.bases) == (REVERSE * is_reverse, 60, read)
    assert (record.tags["AS"], record.cigar) == (best.score, best.cigar)


def test_a_repeat_inside_a_read_neither_breaks_it_nor_lowers_its_mapq(index, device):
    spanning, inside = records_of(index, [BASES[1000:41_000], BASES[5100:6400]], device=device)
    assert (spanning.position, spanning.cigar, spanning.mapq, spanning.tags["AS"]) == (1001, "40000M", 60, 40_000)
    assert (inside.cigar, inside.mapq, inside.tags["XA"].count(";")) == ("1300M", 0, 1)


def test_a_chimera_is_split_and_noise_is_unmapped(index, device):
    reads = [BASES[10_000:13_000] + reverse_complement(BASES[20_000:21_200]), random_bases(RNG, 5000), "N" * 1500]
    records = records_of(index, reads, device=device)
    assert [record.flag for record in records] == [0, SUPPLEMENTARY | REVERSE, UNMAPPED, UNMAPPED]
    assert [round(record.span, -1) for record in records[:2]] == [3000, 1200]
    assert [record.bases for record in records[2:]] == reads[1:]


def test_long_reads_among_pairs_change_no_other_record(index, device, monkeypatch):
    monkeypatch.setattr(long_reads, "MOST_PADDED_BASES", 3000)
    starts = range(7000, 47_000, 1000)
    reads = {f"r{start}": BASES[start:][:100] for start in starts}
    mates = {f"r{start}": reverse_complement(BASES[start + 1400 :][:100]) for start in starts}
    options = {"insert_size": (1500, 20), "device": device}
    short = records_of(index, reads, mates, **options)
    long = {f"r{start}": BASES[start:][:1200] for start in (7000, 20_000, 21_000, 22_000, 46_000)}
    records = records_of(index, reads | long, mates, **options)
    assert [record for record in records if record.name not in long] == [
        each for each in short if each.name not in long
    ]
    assert [(record.flag, record.position, record.template_length) for record in records] == [
        (record.flag | PROPER, record.position, record.template_length) for record in short
    ]


def test_a_cigar_stays_within_what_bam_can_hold(index, monkeypatch):
    monkeypatch.setattr(long_reads, "MOST_OPERATIONS", 200)
    records = records_of(index, [mutated(RNG, BASES[10_000:30_000], 200)], extended_cigar=True)
    assert len(records) > 1
    assert max(len(re.findall(r"\d+", record.cigar)) for record in records) <= 200


def test_a_converted_long_read_gets_its_calls():
    [record] = records_of({"one": BASES}, [BASES[10_000:12_500].replace("C", "T")], bisulfite="directional")
    assert (record.cigar, len(re.findall("[zxh]", record.tags["XM"]))) == ("2500M", BASES[10_000:12_500].count("C"))


def test_a_long_read_is_checked_like_any_other(index):
    with pytest.raises(InputError, match=r"record 2 .* '!' as base 1501"):
        align.map_reads(index, f">a\nACGT\n>b\n{BASES[:1500]}!\n".encode())


@needs("samtools")
def test_samtools_finds_nothing_to_change(index, tmp_path):
    (tmp_path / "one.fa").write_text(f">one\n{BASES}\n")
    reads = [mutated(RNG, random_bases(RNG, 3000) + BASES[:4000], 60)] * 2 + [mutated(RNG, BASES[-30_000:], 900)]
    mapped = align.map_reads(index, reads, out=tmp_path / "a.bam", mark_duplicates=True)
    checked = subprocess.run(["samtools", "calmd", tmp_path / "a.bam", tmp_path / "one.fa"], capture_output=True)
    assert (checked.returncode, checked.stderr, mapped.summary["count"].iloc[-1]) == (0, b"", 1)


def test_a_library_of_long_pairs_has_an_insert_size(index):
    starts = range(10_000, 40_000, 2000)
    reads = [BASES[start:][:1100] for start in starts]
    mapped = align.map_reads(index, reads, [reverse_complement(BASES[start + 1300 :][:1200]) for start in starts])
    assert (mapped.insert_sizes.to_numpy().tolist(), mapped.run.notes) == ([[2500, 15]], [])
