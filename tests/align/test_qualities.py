"""Qualities come out as Phred+33, however they were written."""

import math

import pysam
import pytest

from gpubio import InputError, align
from gpubio.align import sizing
from tests.align.genomes import sam_of
from tests.align.test_mapping import repetitive
from tests.align.test_reading_reads import fastq, read_all


def file_of(*qualities):
    return fastq((f"r{number}", "A" * len(own), own) for number, own in enumerate(qualities))


def written(*files, **options):
    return [record[2] for record in read_all(*files, **options)]


def in_phred_64(text):
    lines = text.split(b"\n")
    lines[3::4] = [bytes(byte + 31 for byte in line) for line in lines[3::4]]
    return b"\n".join(lines)


@pytest.mark.parametrize("given", ["IIII", "#5Ih", "~~~~", "BBBB", "FF:F", "DLSS", "@^hz"])
def test_phred_33_stays(given):
    assert written(file_of(given)) == [given]


def test_the_older_encodings_are_converted():
    assert written(file_of("@BJThi", "", "hhhh")) == ["!#+5IJ", "", "IIII"]
    phred = [round(10 * math.log10(1 + 10 ** (score / 10))) for score in range(-5, 41)]
    assert phred[:16] == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 7, 8, 9, 10, 10]
    assert written(file_of(bytes(range(59, 105)).decode())) == ["".join(chr(33 + score) for score in phred)]


def test_a_run_may_start_with_failed_reads_and_one_mate_may_hold_nothing_else():
    assert written(file_of(*1900 * ["BB"], "hh"), count=10) == [*1900 * ["##"], "II"]
    assert written(file_of("hh", "hB"), file_of("BB", "BB")) == ["II", "##", "I#", "##"]
    assert written(file_of("hh"), file_of("#I")) == ["II", "#I"]


@pytest.mark.parametrize(
    ("qualities", "message", "encoding", "last"),
    [
        (["DTZZ"], "Q35 to Q57 in Phred.33 and Q4 to Q26 in Phred.64", "phred64", "%5;;"),
        ([*3000 * ["BB"], "Bh"], "record 3,001 .* 'h' as quality 2. That is Q40 in Phred.64", "phred64", "#I"),
        (["#I", "Bh"], "record 2 .* were joined", "phred33", "Bh"),
        ([*3000 * ["hh"], "h#"], "record 3,001 .* '#' as quality 2. Phred.64, .* starts at '@'", "phred33", "h#"),
    ],
)
def test_what_is_ambiguous_is_refused_until_it_is_named(qualities, message, encoding, last):
    with pytest.raises(InputError, match=message) as caught:
        written(file_of(*qualities), count=500)
    assert "--qualities" in str(caught.value)
    assert written(file_of(*qualities), count=500, encoding=encoding)[-1] == last


def test_a_whole_run_in_phred_64_gives_the_same_records(device, tmp_path, monkeypatch):
    monkeypatch.setitem(sizing.READS_IN_A_BATCH, device, 700)
    index, reads = repetitive()
    old = in_phred_64(reads.reads), in_phred_64(reads.mates)
    expected = sam_of(index, reads.reads, reads.mates, device=device)
    assert sam_of(index, *old, device=device) == expected
    assert sam_of(index, *old, device=device, checkpoint=tmp_path / "kept") == expected
    mapped = align.map_reads(index, old[0], out=tmp_path / "a.bam", device=device)
    assert mapped.run.notes == ["The qualities of the reads were converted from Phred+64 to Phred+33."]
    with pysam.AlignmentFile(tmp_path / "a.bam") as file:
        assert list(next(file).get_forward_qualities()) == [byte - 64 for byte in old[0].split(b"\n")[3]]
