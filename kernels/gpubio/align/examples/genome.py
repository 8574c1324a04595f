"""A made-up genome with repeats like a human's, of any size."""

import math
from typing import Any

import numpy as np

from gpubio.align.examples.splitmix import GOLDEN_STEP, share_of, splitmix64
from gpubio.runtime import checks
from gpubio.runtime.compute.jit import exact_helper, kernel
from gpubio.runtime.compute.randomness import random_keys, random_stream
from gpubio.runtime.jobs.job import Job

u64 = np.uint64
i64: Any = np.int64

LONGEST_CHROMOSOME = 10**9
TILE = 2**20
ALU = 300
L1 = 6000
OLD_FAMILY = 600
OLD_FAMILIES = 400
SATELLITE_UNIT = 171
"""These are the lengths of the consensus sequences, and the number of old families."""
SATELLITE_SHARE = 0.02
DUPLICATED_SHARE = 0.03
GAP_SHARE = 0.01

_BASES_BY_BYTE = np.repeat(np.frombuffer(b"ACGT", np.uint8), [76, 52, 53, 75])  # 41% GC
_COMPLEMENTS = np.frombuffer(bytes.maketrans(b"ACGT", b"TGCA"), np.uint8)
_LETTERS = np.frombuffer(b"ACGT", np.uint8)


def simulate_genome(bases: int, *, threads: int | None = None, seed: int = 0) -> dict[str, np.ndarray]:
    """Make up a genome with repeats like a human's. Returns each chromosome as an array of uint8 letters.

    Of the bases, 10% are Alu-like (5-15% from their consensus), 17% truncated and L1-like (2-20%), 13% in small old
    families (15-30%), 2% satellites, 3% recent duplications (0.2-5%) and 1% N. CpG is not depleted. The genome is the
    same for any number of threads.
    """
    bases = checks.whole_number("bases", bases, 10_000)
    rng = random_stream(checks.whole_number("seed", seed, 0), 0)
    letters = np.empty(bases, np.uint8)
    consensus = rng.choice(_BASES_BY_BYTE, ALU + L1 + OLD_FAMILY * OLD_FAMILIES)
    consensus[ALU - 20 : ALU] = ord("A")
    keys = random_keys(seed, 1, -(-bases // TILE))
    ends = _chromosome_ends(bases)
    chromosomes = np.split(letters, ends[:-1])
    satellites = rng.choice(_BASES_BY_BYTE, (3, SATELLITE_UNIT))

    def fill(first: int, last: int) -> None:
        _fill_with_repeats(letters[first:last], consensus, keys[first // TILE])

    def finish(number: int, _: int) -> None:
        _add_centromere_and_gaps(chromosomes[number], satellites[number % 3], random_stream(seed, 2, number))

    with Job("cpu", threads) as job:
        job.threads.for_ranges(fill, bases, TILE)
        _duplicate(job, letters, rng)
        job.threads.for_ranges(finish, len(chromosomes), 1)
    return {f"chr{number}": chromosome for number, chromosome in enumerate(chromosomes, 1)}


def _chromosome_ends(bases: int) -> np.ndarray:
    """Divide the bases among chromosomes, of which the first is five times as long as the last."""
    count = max(min(24, 2 + bases // 5_000_000), math.ceil(1.7 * bases / LONGEST_CHROMOSOME))
    sizes = np.linspace(5, 1, count)
    return (np.cumsum(sizes) / sizes.sum() * bases).round().astype(np.int64)


def _duplicate(job: Job, letters: np.ndarray, rng: np.random.Generator) -> None:
    """Add segmental duplications. No slot is used twice, so that the order of the copies cannot matter."""
    slot = min(40_000, len(letters) // 50)
    count = round(2 * DUPLICATED_SHARE * len(letters) / slot)
    sources, targets = slot * rng.choice(len(letters) // slot, (2, count), replace=False)
    sizes = rng.integers(slot // 40, slot, count)
    divergences = rng.uniform(0.002, 0.05, count)
    keys = rng.integers(2**64, size=count, dtype=u64)

    def copy(first: int, last: int) -> None:
        for n in range(first, last):
            _copy_diverged(
                letters[sources[n] :][: sizes[n]], letters[targets[n] :][: sizes[n]], divergences[n], keys[n]
            )

    job.threads.for_ranges(copy, count, 64)


def _add_centromere_and_gaps(chromosome: np.ndarray, satellite: np.ndarray, rng: np.random.Generator) -> None:
    """Add a centromere of higher-order repeats, with runs of N beside it and at both ends of the chromosome."""
    size = int(SATELLITE_SHARE * len(chromosome))
    gap = int(GAP_SHARE * len(chromosome))
    start = int(rng.uniform(0.2, 0.5) * len(chromosome))
    keys = rng.integers(2**64, size=2, dtype=u64)
    higher_order = np.tile(satellite, rng.integers(4, 13))
    _copy_diverged(higher_order.copy(), higher_order, 0.2, keys[0])
    _copy_diverged(np.tile(higher_order, size // len(higher_order) + 2), chromosome[start:][:size], 0.015, keys[1])
    end_gap = min(gap // 4, 10_000)
    chromosome[:end_gap] = chromosome[len(chromosome) - end_gap :] = ord("N")
    chromosome[start + size :][: gap - 2 * end_gap] = ord("N")


@kernel
def _fill_with_repeats(tile: np.ndarray, consensus: np.ndarray, state: Any) -> None:
    for at in range(0, len(tile), 8):
        state += GOLDEN_STEP
        draw = splitmix64(state)
        for offset in range(min(8, len(tile) - at)):
            tile[u64(at + offset)] = _BASES_BY_BYTE[draw >> u64(8 * offset) & u64(255)]
    at = 0
    while at < len(tile):
        state = splitmix64(state + GOLDEN_STEP)
        kind = share_of(state)
        extent = share_of(splitmix64(state))
        age = share_of(splitmix64(~state))
        if kind < 0.375:
            start = 0
            size = ALU
            divergence = 0.05 + 0.1 * age
        elif kind < 0.55:
            size = 100 + i64((L1 - 100) * extent**5)
            start = ALU + L1 - size
            divergence = 0.02 + 0.18 * age
        else:
            start = ALU + L1 + OLD_FAMILY * i64(OLD_FAMILIES * ((kind - 0.55) / 0.45) ** 2)
            size = 50 + i64((OLD_FAMILY - 50) * extent)
            divergence = 0.15 + 0.15 * age
        at += i64(state >> u64(1) & u64(0xFFFFF)) % 1220
        end = min(at + size, len(tile))
        _mutate(consensus, start, size, i64(state & u64(1)), tile, at, end, divergence, state)
        at += size


@kernel
def _copy_diverged(source: np.ndarray, target: np.ndarray, divergence: float, state: Any) -> None:
    _mutate(source, i64(0), len(source), i64(0), target, i64(0), len(target), divergence, state)


@exact_helper
def _mutate(
    source: np.ndarray,
    start: int,
    size: int,
    is_reverse: int,
    target: np.ndarray,
    at: int,
    end: int,
    divergence: float,
    state: Any,
) -> None:
    """Copy with changes until the source or the target runs out. One change in eight inserts or deletes a base."""
    done = 0
    scale = 1 / math.log1p(-divergence)
    while done < size and at < end:
        state += GOLDEN_STEP
        draw = splitmix64(state)
        run = min(i64(math.log(1 - share_of(draw)) * scale), size - done - 1, end - at - 1)
        for offset in range(run + 1):
            if is_reverse:
                target[u64(at + offset)] = _COMPLEMENTS[source[u64(start + size - 1 - done - offset)]]
            else:
                target[u64(at + offset)] = source[u64(start + done + offset)]
        change = i64(draw & u64(15))
        at += run
        done += run
        other = (i64(draw >> u64(4) & u64(127)) % 3 + 1 + ((target[at] >> 1 ^ target[at] >> 2) & 3)) & 3
        target[at] = _LETTERS[other]
        at += change != 0
        done += change != 1
