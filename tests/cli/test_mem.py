"""gpubio mem, on the command lines that pipelines give bwa mem."""

import collections
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gpubio import align
from tests.align.genomes import mutated, needs, random_bases, sam_of
from tests.align.writing_twins import reverse_complement

REFERENCE, READS = align.example()


def body(lines):
    return [line for line in lines if not line.startswith("@PG")]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("-K 100000000 -t1", {"interleaved": False}),
        ("-pMa -T20 -U 9", {"splits_as_secondary": True, "secondary": True, "min_score": 20, "unpaired_penalty": 9}),
        (
            "-5SPp -Y",
            {"five_prime_primary": True, "rescue_mates": False, "pair_mates": False, "soft_clip_splits": True},
        ),
        ("-p -A2 -L 3,3", {"scores": {"match": 2, "mismatch": 8, "gap_open": 12, "gap_extend": 2, "clip": 3}}),
        ("-p -O 6,4 -L 2,9", {"scores": {"insertion_open": 4, "clip": 2, "clip_3prime": 9}}),
        ("-p -x intractg -B4 -E50", {"scores": {"gap_open": 16, "gap_extend": 50}}),
        ("-p -I 120 -h 0,7", {"insert_size": (120, 12), "max_xa": 0, "max_xa_with_alt": 7}),
        ("-p -I 120,15,130,110 --device cpu", {"insert_size": (120, 15, 130, 110)}),
        (r"-p -R '@RG\tID:a\tSM:b' -H '@CO\t--x'", {"read_group": {"ID": "a", "SM": "b"}, "header": "@CO\t--x"}),
    ],
)
def test_each_flag_is_an_option_of_align(command, flags, options):
    outcome = command("mem", *shlex.split(flags), REFERENCE, READS, "-o", "a.sam")
    assert outcome.code == 0, outcome.err
    assert body(Path("a.sam").read_text().splitlines()) == body(sam_of(REFERENCE, READS, **options))


def test_the_flags_of_bam_decide_its_pairs_whatever_its_name(command):
    command("align", REFERENCE, READS, "-o", "a.bam")
    Path("a.bam").rename("63")
    assert "in proper pairs" in command("mem", REFERENCE, "63", "-o", "a.sam").err


def test_what_is_said_follows_the_verbosity(command):
    def said(*flags):
        return command("mem", *flags, "-pk", "17", "-w100", "-o", "a.sam", REFERENCE, READS, "-").err

    assert all(text in said() for text in ("no effect here: -k -w.", "- is ignored", "% mapped"))
    assert (said("-v2").count("\n"), said("-v", "1")) == (1, "")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-O 6,5,4", "up to 2 numbers"),
        ("-B x", "a whole number"),
        ("-h 1,2,3", "up to 2 numbers"),
        ("-x ont2d", "long-read aligner"),
        ("-V", "option -V not recognized"),
        ("-R a -R b", "2 read groups for 1 lane"),
    ],
)
def test_refusals(command, flags, message):
    outcome = command("mem", *flags.split(), REFERENCE, READS)
    assert (outcome.code, outcome.out, message in outcome.err) == (2, "", True)


def test_lanes_are_parted_by_commas_and_the_index_is_found(command):
    bases = random_bases(np.random.default_rng(0), 1000)
    Path("genome.fa").write_text(f">one\n{bases}\n")
    for name in ("a", "b", "a,c"):
        Path(name).write_text(f">{name}\n{bases[:100]}\n")
    assert "genome.fa.gpubio" in command("index", "genome.fa").out
    outcome = command("align", "genome.fa", "a,b", "-R", "1", "-R", "2", "-o", "a.sam")
    assert "The index in genome.fa.gpubio was used." in outcome.err
    assert [line[-1] for line in body(Path("a.sam").read_text().splitlines())[2:]] == list("1112")
    assert command("mem", "genome.fa", "a,c", "-o", "a.sam").code == 0
    assert "2 lanes and the mates 1" in command("align", "genome.fa", "a,b", "a,c").err


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A genome with an ALT contig, BWA's index of it, and pairs of which a third are chimeras."""
    folder = tmp_path_factory.mktemp("bwa")
    rng = np.random.default_rng(3)
    bases = random_bases(rng, 100_000)
    haplotype = mutated(rng, bases[20_000:40_000], 60, 1).replace("N", "A")
    (folder / "genome.fa").write_text(f">chr\n{bases}\n>chr_alt\n{haplotype}\n")
    subprocess.run(
        "mkdir bwa; bwa index -p bwa/genome genome.fa; bwa index genome.fa", shell=True, cwd=folder, check=True
    )
    for prefix in ("bwa/genome", "genome.fa"):
        (folder / f"{prefix}.alt").write_text("chr_alt\t4\n")

    def piece(length):
        source = haplotype if rng.random() < 0.1 else bases
        start = rng.integers(len(source) - length)
        return rng.choice([str, reverse_complement])(source[start : start + length])

    pairs = []
    for number in range(1000):
        length = int(rng.normal(400, 30))
        joint = rng.choice([length, length, rng.integers(45, 65)])
        fragment = piece(joint) + piece(length - joint)
        ends = fragment[:150], reverse_complement(fragment)[:150]
        pairs.append([f"@r{number} BC:Z:AC\n{end}\n+\n{'I' * 150}\n" for end in ends])
    for name, mates in (("1.fq", [0]), ("2.fq", [1]), ("both.fq", [0, 1])):
        (folder / name).write_text("".join(pair[mate] for pair in pairs for mate in mates))
    return folder


PIPELINES = {
    "sarek": r"""INDEX=`find -L ./bwa -name "*.amb" | sed 's/\.amb$//'`
        {} mem -K 100000000 -Y -B 3 -R "@RG\tID:f.s.1\tPU:1\tSM:p_s\tLB:s\tDS:genome.fa\tPL:ILLUMINA" \
        -t 2 $INDEX 1.fq 2.fq""",
    "GATK": "cat both.fq | {} mem -K 100000000 -p -v 3 -t 16 -Y genome.fa /dev/stdin -",
    "Hi-C": "{} mem -5SP -T30 -t2 genome.fa 1.fq 2.fq",
    "4DN": "{} mem -t 2 -SP5M -C genome.fa 1.fq 2.fq",
}


@needs("bwa", "samtools")
@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline_switches_by_one_word(folder, name):
    def records(program):
        line = "set -o pipefail\n" + PIPELINES[name].format(program) + " | samtools view -b | samtools view"
        found = collections.defaultdict(list)
        for record in subprocess.check_output(["bash", "-c", line], cwd=folder, text=True).splitlines():
            fields = record.split("\t")
            tags = sorted(tag[:2] for tag in fields[11:] if not tag.startswith("MQ"))  # bwa has MQ from 0.7.18 on
            found[fields[0], int(fields[1]) & 192].append((*fields[1:4], int(fields[4]) >= 30, fields[5], tags))
        return found

    ours = records(f"{shlex.quote(sys.executable)} -m gpubio")
    theirs = records("bwa")
    assert list(ours) == list(theirs)
    assert np.mean([ours[read][0][1:4] == theirs[read][0][1:4] for read in ours]) >= 0.995
    assert np.mean([ours[read] == theirs[read] for read in ours]) >= 0.97


@needs("bwa")
def test_uneven_penalties_mean_what_they_do_in_bwa(command, folder):
    """Each read has one gap or two mismatches near an end, where the penalties decide whether that end is clipped."""
    rng = np.random.default_rng(4)
    bases = (folder / "genome.fa").read_text().split()[1]
    reads = []
    for start in rng.integers(50_000, 99_000, 600):
        read = bases[start : start + 100]
        at = rng.choice([rng.integers(3, 14), rng.integers(86, 96)])
        edits = [
            read[at + 3 :],
            random_bases(rng, 3) + read[at:],
            reverse_complement(read[at : at + 2]) + read[at + 2 :],
        ]
        reads.append(rng.choice([str, reverse_complement])(read[:at] + rng.choice(edits)))
    Path("reads.fa").write_text("".join(f">r{number}\n{read}\n" for number, read in enumerate(reads)))

    def cigars(text):
        return np.array([line.split("\t")[5] for line in text.splitlines() if not line.startswith("@")])

    def flags_of(*values):
        return ["-O", values[0], "-E", values[1], "-L", values[2], folder / "genome.fa", "reads.fa"]

    assert command("mem", "-o", "a.sam", *flags_of("3,9", "2,1", "1,8")).code == 0
    ours = cigars(Path("a.sam").read_text())
    same, *exchanged = (
        np.mean(ours == cigars(subprocess.check_output(["bwa", "mem", *flags_of(*values)], text=True)))
        for values in (("3,9", "2,1", "1,8"), ("9,3", "1,2", "1,8"), ("3,9", "2,1", "8,1"))
    )
    assert same >= 0.98
    assert max(exchanged) < 0.9
