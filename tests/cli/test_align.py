import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpubio
from gpubio import align
from tests.align.genomes import random_bases, sam_of

REFERENCE, READS = align.example()
PROGRAM = [sys.executable, "-m", "gpubio", "align", "--device", "cpu", REFERENCE]


def records(lines):
    return [line for line in lines if not line.startswith("@PG")]


def test_index_and_then_align_with_flags(command):
    assert "2 sequences" in command("index", REFERENCE, "-o", "bee").out
    flags = "-o a.sam -t 1 -R lane --scores mismatch=3,gap-open=5 --insert-size 120,15 --statistics saved"
    outcome = command("align", "bee", READS, *flags.split())
    assert (outcome.code, outcome.out) == (0, "")
    assert repr(gpubio.load("saved")) in outcome.err
    options = {"read_group": "lane", "scores": {"mismatch": 3, "gap_open": 5}, "insert_size": (120, 15)}
    assert records(Path("a.sam").read_text().splitlines()) == records(sam_of(REFERENCE, READS, **options))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["index", READS, "-o", "bee"], "FASTQ"),
        (["align", REFERENCE, "absent.fq", "-o", "a.bam"], "no file"),
        (["align", REFERENCE, READS, "--insert-size", "400"], "the mean and the SD"),
        (["align", REFERENCE, READS, "--scores", "match=lots"], "whole number"),
        (["align", REFERENCE, READS, "--qualities", "phred64"], "Phred+64"),
        (["align", "-", "-"], "both come from standard input"),
    ],
)
def test_refusals_leave_nothing(command, words, message):
    outcome = command(*words)
    assert (outcome.code, outcome.out, list(Path().iterdir())) == (2, "", [])
    assert message in outcome.err


@pytest.mark.parametrize(
    ("words", "outcome"),
    [
        ("genome.fa reads.fq --bisulfite", "aligned as pbat"),
        ("--bisulfite genome.fa reads.fq", "aligned as pbat"),
        ("genome.fa reads.fq --bisulfite --qualities phred33", "aligned as pbat"),
        ("--bisulfite pbat genome.fa reads.fq", "100.00% mapped"),
        ("genome.fa reads.fq --bisulfite directional", "--bisulfite pbat"),
        ("genome.fa reads.fq --bisulfite pabt", "directional, pbat"),
        ("genome.fa reads.fq", "are bisulfite-converted"),
        ("genome.fa reads.fq --no-check-library", "% mapped"),
    ],
)
def test_bisulfite_may_stand_alone(command, words, outcome):
    bases = random_bases(np.random.default_rng(0), 5000)
    Path("genome.fa").write_text(f">one\n{bases}\n")
    Path("reads.fq").write_bytes(align.simulate_reads({"one": bases}, pairs=100, bisulfite="pbat").reads)
    assert outcome in command("align", *words.split()).err


def test_in_a_pipeline():
    done = subprocess.run([*PROGRAM, "-"], input=gzip.decompress(READS.read_bytes()), capture_output=True, check=True)
    assert records(done.stdout.decode().splitlines()) == records(sam_of(REFERENCE, READS))
    with subprocess.Popen([*PROGRAM, READS], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert child.stdout.readline().startswith(b"@HD")
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 141)
