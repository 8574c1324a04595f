import gzip
import random
import re
import shutil
import struct
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubio.align.data.alignments import C_TO_T, G_TO_A
from gpubio.align.options.writing import OutputSettings
from gpubio.align.writing import bgzf
from gpubio.align.writing.encoder import Encoder
from gpubio.runtime.compute.scratch import Scratch
from tests.align import writing_twins as twins
from tests.align.writing_twins import Part, Read, lines_of, tags_of, write

pytestmark = pytest.mark.kernels
pysam = pytest.importorskip("pysam")
needs_samtools = pytest.mark.skipif(not shutil.which("samtools"), reason="needs samtools on PATH")
SEEDS = st.integers(0, 2**32)


def recalculated(path, sequences):
    fasta = path.with_suffix(".fa")
    fasta.write_text("".join(f">{name}\n{bases}\n" for name, bases in sequences.items()))
    done = subprocess.run(["samtools", "calmd", path, fasta], capture_output=True, text=True, check=True)
    assert "different" not in done.stderr
    return [line.split("\t") for line in done.stdout.splitlines() if not line.startswith("@")]


@given(SEEDS, st.booleans(), st.booleans(), st.booleans(), st.sampled_from([None, "g", 70 * "g"]))
def test_every_format_holds_what_the_twin_says(tmp_path, seed, paired, bisulfite, extended_cigar, read_group):
    rng, options = random.Random(seed), {"bisulfite": bisulfite, "extended_cigar": extended_cigar}
    sequences = twins.random_sequences(rng)
    reads = twins.random_reads(rng, sequences, 12, paired=paired, bisulfite=bisulfite)
    expected = twins.expected_lines(sequences, reads, read_group=read_group, **options)
    for name in ("out.sam", "out.sam.gz", "out.bam"):
        write(tmp_path / name, sequences, reads, batch=rng.choice([2, 100]), read_group=read_group, **options)
        assert lines_of(tmp_path / name) == expected


class FencedScratch(Scratch):
    """Gives no more room than is asked for, with a fence after it."""

    def __init__(self):
        self.fences = []

    def array(self, name, shape, dtype=np.uint8):
        memory = np.full(np.prod(shape) * np.dtype(dtype).itemsize + 4096, 0xA5, np.uint8)
        self.fences.append(memory[-4096:])
        return memory[:-4096].view(dtype).reshape(shape)


@given(SEEDS, st.booleans(), st.booleans(), st.integers(0, 2))
def test_no_buffer_is_overrun(seed, is_bam, extended_cigar, count):
    rng, scratch = random.Random(seed), FencedScratch()
    sequences = twins.random_sequences(rng)
    batch = twins.batch_of(twins.random_reads(rng, sequences, count, paired=True, bisulfite=True))
    options = OutputSettings(bisulfite=True, extended_cigar=extended_cigar, read_group=300 * "g")
    encoder = Encoder(twins.genome_of(sequences), options, is_bam=is_bam, level=None)
    assert bytes(encoder.encode(*batch, scratch).data) == bytes(encoder.encode(*batch, Scratch()).data)
    assert all((fence == 0xA5).all() for fence in scratch.fences)


@pytest.mark.parametrize("part", [Part(0, 0, 0, "5M"), Part(0, 0, 5, "4M"), Part(0, 1, 0, "4M"), Part(0, 0, -1, "4M")])
def test_a_record_that_cannot_be_right_is_not_written(tmp_path, part):
    with pytest.raises(RuntimeError, match="does not fit"):
        write(tmp_path / "out.sam", {"one": "ACGTACGT"}, [Read("r", "ACGT", None, [part])])


@needs_samtools
@pytest.mark.parametrize("name", ["out.sam", "out.bam"])
def test_calmd_changes_nothing_even_at_the_references_iupac_letters(tmp_path, name):
    rng = random.Random(1)
    sequences = twins.random_sequences(rng, odd=0.2)
    reads = twins.random_reads(rng, sequences, 150, paired=True)
    for read in reads:  # calmd takes an R over an R for a match, against SAM's specification
        read.bases = re.sub("[^ACGTU]", "N", read.bases.upper())
    write(tmp_path / name, sequences, reads)
    assert recalculated(tmp_path / name, sequences) == lines_of(tmp_path / name)


@pytest.mark.parametrize(("flag", "bases"), [(0, "ACRGNTAY"), (16, "RTANCYGT")])
def test_only_a_c_g_and_t_can_match(tmp_path, flag, bases):
    read = Read("r", bases, None, [Part(flag, 0, 0, "8M")])
    write(tmp_path / "out.sam", {"one": "ACRGNTRY"}, [read], extended_cigar=True)
    (line,) = lines_of(tmp_path / "out.sam")
    assert (line[5], tags_of(line)["NM"], tags_of(line)["MD"]) == ("2=1X1=1X1=2X", "4", "2R1N1R0Y0")


def test_bam_bins_are_those_of_htslib(tmp_path):
    sequences = {"one": "ACGT" * 40_000}
    places = [0, 2**14 - 4, 2**14 - 3, 2**14, 2**17 - 2, 2**17]
    reads = [Read("r", "ACGT", None, [Part(0, 0, place, "4M")]) for place in places] + [Read("r", "A", None, [Part()])]
    encoder = Encoder(twins.genome_of(sequences), OutputSettings(), is_bam=True, level=None)
    bins = [struct.unpack_from("<H", encoder.encode(*twins.batch_of([r]), Scratch()).data, 14)[0] for r in reads]
    write(tmp_path / "out.sam", sequences, reads)
    with pysam.AlignmentFile(tmp_path / "out.sam") as file:
        assert bins == [record.bin for record in file]


@pytest.mark.parametrize("level", [0, 1, 2, 3, 6])
def test_blocks_hold_even_noise(level):
    noise = random.Random(0).randbytes(200_000)
    blocks, at = bgzf.compress(noise, level), 0
    assert gzip.decompress(blocks) == noise
    while at < len(blocks):
        assert blocks[at : at + 16] == bgzf.END_OF_FILE[:16]
        at += struct.unpack_from("<H", blocks, at + 16)[0] + 1
    assert at == len(blocks)


@pytest.mark.parametrize(
    ("conversion", "flags", "bismark_pair", "bismark_single", "conversions"),
    [
        (C_TO_T, (99, 147), [99, 147], 0, ["CT", "CT", "GA", "CT"]),
        (G_TO_A, (83, 163), [83, 163], 16, ["CT", "GA", "GA", "GA"]),
        (C_TO_T, (83, 163), [147, 99], 0, ["GA", "CT", "CT", "CT"]),
        (G_TO_A, (99, 147), [163, 83], 16, ["GA", "GA", "CT", "GA"]),
    ],
    ids=["OT", "OB", "CTOT", "CTOB"],
)
def test_bismarks_flags(tmp_path, conversion, flags, bismark_pair, bismark_single, conversions):
    def written(flags, bismark_flags):
        reads = [Read("r", "AACG", "ABCD", [Part(flag, 0, 0, "4M", conversion=conversion)]) for flag in flags]
        write(tmp_path / "out.sam", {"one": "AACGT"}, reads, bisulfite=True, bismark_flags=bismark_flags)
        return lines_of(tmp_path / "out.sam")

    assert [tags_of(line)[tag] for line in written(flags, True) for tag in ("XR", "XG")] == conversions
    for given_flags, expected in ((flags, bismark_pair), ([flags[0] & 16], [bismark_single])):
        assert [int(line[1]) for line in written(given_flags, True)] == expected
        lines = written(given_flags, True)
        strand = ["CTOT" if conversion == C_TO_T else "CTOB"] if len(lines) == 2 and expected != list(flags) else []
        assert [tag[5:] for tag in lines[0] if tag.startswith("YS:")] == strand
        others = [[field for field in line[2:] if not field.startswith("YS:")] for line in lines]
        assert others == [line[2:] for line in written(given_flags, False)]


def test_bismarks_own_records_come_back(tmp_path, reference_data):
    sequences, reads, lines = twins.oracle(reference_data / "align", "mouse_bs.fa.gz", "mouse_bs.bismark.sam.gz")
    write(tmp_path / "out.bam", sequences, reads, bisulfite=True)
    assert len(lines) == 6844
    assert [line[:16] for line in lines_of(tmp_path / "out.bam")] == lines


@needs_samtools
@pytest.mark.parametrize(("fasta", "name"), [("chrM", "chrM"), ("ecoli_1K", "ecoli_1K"), ("bee_virus", "bee")])
def test_bwas_own_records_come_back(tmp_path, reference_data, fasta, name):
    sequences, reads, lines = twins.oracle(reference_data / "align", f"{fasta}.fa.gz", f"{name}.bwa.sam.gz")
    write(tmp_path / "out.sam", sequences, reads)
    ours = lines_of(tmp_path / "out.sam")
    assert [line[:11] for line in ours] == [line[:11] for line in lines]
    assert recalculated(tmp_path / "out.sam", sequences) == ours
    for our_tags, its_tags in zip(map(tags_of, ours), map(tags_of, lines), strict=True):
        if "N" not in our_tags.get("MD", "N"):  # bwa makes up bases for the reference's Ns
            assert all(our_tags.get(tag) == its_tags.get(tag) for tag in ("NM", "MD", "SA"))
