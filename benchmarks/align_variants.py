"""Precision and recall of the variants that bcftools calls from our alignments and from BWA's.

python -m benchmarks.align_variants variants --device cpu --repeats 1

SNPs and indels are planted in two copies of 4 Mb of the reference, which give 2x150 reads at 30x with 0.6% errors.
The reads are aligned to the whole reference. Each repeat takes another stretch, and the counts are summed.
GPUBIO_CHRX names the reference, as for benchmarks/align.py. The peers are bwa, samtools and bcftools, on PATH.
"""

import collections
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pysam

from benchmarks.timing import run_cases
from gpubio import align
from gpubio.runtime.compute import host
from gpubio.runtime.compute.devices import Device

STRETCH = 4_000_000
DEPTH = 30
READ_LENGTH = 150
MEAN_GAP = 250
"""The mean distance between variants. They are denser than in people, so that 0.1 point is 8 variants of a kind."""
LEAST_GAP = 10
LONGEST_INDEL = 40
LEAST_QUALITY = 20
KINDS = ("SNPs", "indels")
ALIGNERS = ("gpubio", "bwa")


class Variant(NamedTuple):
    position: int
    """This counts from 1."""
    ref: str
    alt: str
    copies: int

    @property
    def kind(self) -> str:
        return KINDS[len(self.ref) != len(self.alt)]


class Score(NamedTuple):
    """A call is right if its position, alleles and genotype are those that were planted."""

    right: int
    called: int
    planted: int

    @property
    def precision(self) -> float:
        return 100 * self.right / self.called

    @property
    def recall(self) -> float:
        return 100 * self.right / self.planted


def plant(bases: str, start: int, end: int, rng: np.random.Generator) -> list[Variant]:
    """Half of the variants are indels, and two thirds are heterozygous. Half of the insertions are tandem copies."""
    variants = []
    at = start + 1000
    while (at := at + LEAST_GAP + int(rng.exponential(MEAN_GAP - LEAST_GAP))) < end - 1000:
        size = min(int(rng.zipf(1.8)), LONGEST_INDEL)
        ref = alt = bases[at]
        kind = rng.choice(["SNP", "deletion", "insertion", "copy"], p=[0.5, 0.25, 0.125, 0.125])
        if kind == "SNP":
            alt = str(rng.choice([base for base in "ACGT" if base != ref]))
        elif kind == "deletion":
            ref = bases[at : at + 1 + size]
        else:
            alt += bases[at + 1 : at + 1 + size] if kind == "copy" else "".join(rng.choice(list("ACGT"), size))
        if set(bases[at - READ_LENGTH : at + READ_LENGTH]) <= set("ACGT"):
            variants.append(Variant(at + 1, ref, alt, 1 + int(rng.random() < 1 / 3)))
        at += len(ref)
    return variants


def haplotypes(bases: str, start: int, end: int, variants: list[Variant], rng: np.random.Generator) -> dict[str, str]:
    carriers = rng.integers(2, size=len(variants))
    copies = {}
    for copy in range(2):
        parts = []
        done = start
        for variant, carrier in zip(variants, carriers, strict=True):
            if variant.copies == 2 or carrier == copy:
                parts += [bases[done : variant.position - 1], variant.alt]
                done = variant.position - 1 + len(variant.ref)
        copies[f"copy{copy + 1}"] = "".join([*parts, bases[done:end]])
    return copies


class Trial:
    """A folder with a reference of one sequence, and both aligners' indexes of it."""

    def __init__(self, folder: Path, fasta: Path, device: str) -> None:
        self._folder = folder
        self._gpubio = f"{shlex.quote(sys.executable)} -m gpubio"
        self._device = device
        (folder / "ref.fa").symlink_to(fasta.absolute())
        self._run(f"samtools faidx ref.fa; bwa index ref.fa; {self._gpubio} index ref.fa -o index --device {device}")
        with pysam.FastaFile(os.fspath(folder / "ref.fa")) as reference:
            self._name = reference.references[0]
            self.bases = reference.fetch(self._name).upper()

    def variants(self, start: int, end: int, seed: int) -> dict[str, set[Variant]]:
        """Return the normalised variants that were "planted" in a stretch, and those called with each aligner."""
        rng = np.random.default_rng(seed)
        planted = plant(self.bases, start, end, rng)
        self._write_vcf("planted", planted)
        pairs = (end - start) * DEPTH // (2 * READ_LENGTH)
        individual = haplotypes(self.bases, start, end, planted, rng)
        reads = align.simulate_reads(individual, pairs=pairs, length=READ_LENGTH, error=0.006, variants=0, seed=seed)
        reads.write(self._folder / "1.fq", self._folder / "2.fq")
        self._run(f"{self._gpubio} align index 1.fq 2.fq --sort -o gpubio.bam --device {self._device}")
        self._run(f"bwa mem -t {host.usable_cores()} -K 10000000 ref.fa 1.fq 2.fq | samtools sort -l 1 -o bwa.bam")
        for aligner in ALIGNERS:  # over the whole reference, so that calls from misplaced reads count too
            self._run(f"bcftools mpileup -Ou -f ref.fa {aligner}.bam | bcftools call -mv -o {aligner}.vcf")
        return {name: self._normalised(name) for name in ("planted", *ALIGNERS)}

    def _write_vcf(self, name: str, variants: list[Variant]) -> None:
        lines = [
            "##fileformat=VCFv4.2",
            f"##contig=<ID={self._name}>",
            '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
            "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tsample",
        ]
        for position, ref, alt, copies in variants:
            lines.append(f"{self._name}\t{position}\t.\t{ref}\t{alt}\t99\t.\t.\tGT\t{copies - 1}/1")
        (self._folder / f"{name}.vcf").write_text("\n".join(lines) + "\n")

    def _normalised(self, name: str) -> set[Variant]:
        rows = self._run(
            f"bcftools norm -Ou -f ref.fa -m -any {name}.vcf "
            f"| bcftools query -i 'QUAL>={LEAST_QUALITY}' -f '%POS %REF %ALT [%GT]\\n'"
        )
        fields = map(str.split, rows.upper().splitlines())
        return {Variant(int(at), ref, alt, genotype.count("1")) for at, ref, alt, genotype in fields if "1" in genotype}

    def _run(self, command: str) -> str:
        words = ["bash", "-e", "-o", "pipefail", "-c", command]
        return subprocess.run(words, cwd=self._folder, check=True, capture_output=True, text=True).stdout


def of_kind(found: dict[str, set[Variant]], kind: str) -> dict[str, set[Variant]]:
    return {name: {variant for variant in own if variant.kind == kind} for name, own in found.items()}


def score(found: dict[str, set[Variant]], aligner: str) -> Score:
    return Score(len(found[aligner] & found["planted"]), len(found[aligner]), len(found["planted"]))


def print_scores(found: dict[str, set[Variant]]) -> None:
    """The variants on which the aligners differ show whether a difference could be chance."""
    for kind in KINDS:
        own = of_kind(found, kind)
        print(f"{len(own['planted']):,} {kind}")
        for aligner, other in (ALIGNERS, ALIGNERS[::-1]):
            result = score(own, aligner)
            alone = own[aligner] - own[other]
            print(
                f"    {aligner:<7}precision {result.precision:.2f}%, recall {result.recall:.2f}%; it alone has "
                f"{len(alone & own['planted'])} right calls and {len(alone - own['planted'])} wrong ones",
                flush=True,
            )


def variants(device: Device, repeats: int) -> None:
    found: dict[str, set[Variant]] = collections.defaultdict(set)
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(Path(folder), Path(os.environ["GPUBIO_CHRX"]), device.spec)
        for seed in range(min(repeats, len(trial.bases) // STRETCH)):
            for name, own in trial.variants(seed * STRETCH, (seed + 1) * STRETCH, seed).items():
                found[name] |= own
    print_scores(found)


if __name__ == "__main__":
    run_cases(__doc__, variants)
