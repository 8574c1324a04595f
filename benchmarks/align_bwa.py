"""How far the records of gpubio mem agree with those of bwa mem, on the same command lines.

python -m benchmarks.align_bwa agreement --device cpu

The reference is 6 Mb of the sequence in GPUBIO_CHRX (see benchmarks/align.py), with an ALT contig of 200 kb that
differs at 1% of its bases. The peer is bwa, on PATH.
"""

import collections
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.timing import run_cases
from gpubio import align
from gpubio.runtime.compute import host
from gpubio.runtime.compute.devices import Device

SURE = 20
COMMAND_LINES = {
    "Pairs, as in sarek": "-K 100000000 -Y -B 3 genome.fa plain1.fq plain2.fq",
    # Among these alone, BWA finds no unique pairs from which to estimate the insert size.
    "Pairs from the ALT contig": "-I 400,50 -Y genome.fa alt1.fq alt2.fq",
    "Hi-C pairs": "-5SP genome.fa hic1.fq hic2.fq",
    "Reads of 1 to 20 kb": "genome.fa long.fq",
}


class Record(NamedTuple):
    flag: int
    sequence: str
    position: int
    mapq: int
    cigar: str
    has_xa: bool


def changed(rng: np.random.Generator, bases: str, rate: float) -> str:
    """A tenth of the changes are indels."""
    letters = list(bases)
    for place in np.flatnonzero(rng.random(len(bases)) < rate):
        others = [base for base in "ACGT" if base != bases[place]]
        letters[place] = rng.choice(
            [*others, "", bases[place] + "AC"], p=[0.9 / len(others)] * len(others) + [0.05] * 2
        )
    return "".join(letters)


def reverse_complement(bases: str) -> str:
    return bases[::-1].translate(str.maketrans("ACGT", "TGCA"))


def write_inputs(folder: Path) -> None:
    rng = np.random.default_rng(1)
    bases = "".join(Path(os.environ["GPUBIO_CHRX"]).read_text().splitlines()[1:]).upper()[10_000_000:16_000_000]
    haplotype = changed(rng, bases[1_000_000:1_200_000], 0.01)
    (folder / "genome.fa").write_text(f">chr\n{bases}\n>chr_alt\n{haplotype}\n")
    (folder / "genome.fa.alt").write_text("chr_alt\t4\n")
    for name, source, pairs in (("plain", bases, 50_000), ("alt", haplotype, 10_000)):
        simulated = align.simulate_reads({name: source}, pairs=pairs, error=0.006)
        simulated.write(folder / f"{name}1.fq", folder / f"{name}2.fq")

    def piece(length: int) -> str:
        start = rng.integers(len(bases) - length)
        return bases[start : start + length] if rng.random() < 0.5 else reverse_complement(bases[start:][:length])

    ligated = [changed(rng, piece(joint) + piece(400 - joint), 0.005) for joint in rng.integers(1, 400, 10_000)]
    files = {
        "hic1.fq": [fragment[:150] for fragment in ligated],
        "hic2.fq": [reverse_complement(fragment)[:150] for fragment in ligated],
        "long.fq": [changed(rng, piece(length), 0.02) for length in rng.integers(1001, 20_000, 500)],
    }
    for name, reads in files.items():
        (folder / name).write_text("".join(f"@r{at}\n{read}\n+\n{'I' * len(read)}\n" for at, read in enumerate(reads)))


def records_of(folder: Path, program: list[str], arguments: str) -> dict[tuple[str, int], list[Record]]:
    """By name and mate."""
    words = [*program, "-v1", f"-t{host.usable_cores()}", *arguments.split()]
    found = collections.defaultdict(list)
    for line in subprocess.run(words, cwd=folder, check=True, capture_output=True, text=True).stdout.splitlines():
        if not line.startswith("@"):
            name, flag, sequence, position, mapq, cigar, rest = line.split("\t", 6)
            record = Record(int(flag), sequence, int(position), int(mapq), cigar, "\tXA:Z:" in rest)
            found[name, int(flag) & 0xC0].append(record)
    return found


def agreement(device: Device, repeats: int) -> None:
    print(f"Of the reads that BWA gives a MAPQ of {SURE} or more, the share that agree in:")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder)
        subprocess.run(["bwa", "index", "genome.fa"], cwd=folder, check=True, capture_output=True)
        for label, arguments in COMMAND_LINES.items():
            ours = records_of(folder, [sys.executable, "-m", "gpubio", "mem", f"--device={device.spec}"], arguments)
            theirs = records_of(folder, ["bwa", "mem"], arguments)
            pairs = [(ours[read], records) for read, records in theirs.items() if records[0].mapq >= SURE]
            shares = {
                "place and CIGAR": [
                    one[0][1:3] == other[0][1:3] and one[0].cigar == other[0].cigar for one, other in pairs
                ],
                f"MAPQ of {SURE} or more": [one[0].mapq >= SURE for one, _ in pairs],
                "flags and sequences of all records": [
                    [record[:2] for record in one] == [record[:2] for record in other] for one, other in pairs
                ],
                "having XA": [one[0].has_xa == other[0].has_xa for one, other in pairs],
            }
            found = "; ".join(f"{what} {np.mean(agree):.2%}" for what, agree in shares.items())
            print(f"    {label} ({len(pairs):,} of {len(theirs):,}): {found}", flush=True)


if __name__ == "__main__":
    run_cases(__doc__, agreement)
