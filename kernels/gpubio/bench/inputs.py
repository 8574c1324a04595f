"""Simulated inputs of any size, for the speed-up curves and the benchmarks."""

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from gpubio import cell
from gpubio.hmmsearch.data.profiles import BACKGROUND
from gpubio.hmmsearch.data.sequences import ALPHABET, AMINO_ACIDS, Batch
from gpubio.runtime.compute import host

if TYPE_CHECKING:
    from pyhmmer.plan7 import HMM

CALLS_PER_BLOCK = 2**22
DENSITY = 100  # particles in a µm³
BINDING_TIME_STEP = 0.001
BINDING_STEPS = 1000
BOUND_SHARE_AT_END = 0.31893  # of the particles at the start, by the ODE


def simulate_study(snps: int, samples: int, missing: float = 0.0, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return genotypes as samples x SNPs, with -1 for a missing call, and a status in which half are cases.

    No effect is planted, which is the slowest case. A real effect raises the score to beat, so that fewer combinations
    pass the screen and need an exact score.
    """
    random = np.random.default_rng(seed)
    calls = np.empty((samples, snps), np.int8)
    frequency = random.uniform(0.05, 0.5, snps).astype(np.float32)
    rows = max(1, CALLS_PER_BLOCK // snps)

    def fill(first: int) -> None:
        own = np.random.default_rng([seed, first + 1])
        block = calls[first : first + rows]
        draws = own.random(block.shape, np.float32)
        block[:] = draws < frequency * (2 - frequency)
        block += draws < frequency**2
        if missing:
            block[own.random(block.shape, np.float32) < missing] = -1

    with ThreadPoolExecutor(host.usable_cores()) as threads:
        list(threads.map(fill, range(0, samples, rows)))
    return calls, random.permutation(np.arange(samples) % 2)


def binding(particles: float) -> "cell.Model":
    """The reaction A + B <-> C in a periodic cube, whose size keeps the density the same."""
    edge = (particles / DENSITY) ** (1 / 3)
    return cell.Model(
        (cell.Species("A", count=particles / 2), cell.Species("B", count=particles / 2), cell.Species("C")),
        cell.reactions("A + B <-> C", 0.1, 1),
        bounds=((0.0, 0.0, 0.0), (edge, edge, edge)),
        walls="periodic",
        name="binding",
        time=BINDING_STEPS * BINDING_TIME_STEP,
        dt=BINDING_TIME_STEP,
        record_every=0.01,
    )


def proteins(count: int, seed: int = 0) -> Batch:
    """Unrelated proteins, whose lengths are spread like a proteome's around a mean of 350."""
    rng = np.random.default_rng(seed)
    starts = np.append(0, np.cumsum(np.clip(rng.lognormal(5.6, 0.72, count), 20, 30_000).astype(np.int64)))
    return Batch(0, _residues(rng, starts[-1]), starts, b"", np.zeros((count, 2), np.int64))


def profiles(nodes: int, count: int, seed: int = 0) -> "list[HMM]":
    """Profiles that are each built from one random protein, with BLOSUM62."""
    from pyhmmer.easel import Alphabet, DigitalSequence
    from pyhmmer.plan7 import Background, Builder

    rng = np.random.default_rng(seed + 1)
    amino = Alphabet.amino()
    seeds = (DigitalSequence(amino, name=f"family{n}", sequence=_residues(rng, nodes).data) for n in range(count))
    return [Builder(amino).build(sequence, Background(amino))[0] for sequence in seeds]


def as_fasta(batch: Batch) -> bytes:
    letters = np.frombuffer(ALPHABET.encode(), np.uint8)[batch.codes].tobytes()
    starts = batch.starts.tolist()
    return b"".join(b">protein%d\n%b\n" % (n, letters[starts[n] : starts[n + 1]]) for n in range(len(starts) - 1))


def _residues(rng: np.random.Generator, count: int) -> np.ndarray:
    by_frequency = np.repeat(np.arange(AMINO_ACIDS, dtype=np.uint8), (BACKGROUND * 2**14).astype(int))
    return by_frequency[rng.integers(len(by_frequency), size=count, dtype=np.uint16)]
