"""Turning packed genotypes into bit planes, and shuffling them.

The planes are int32, replicates x tiles x words x (low bit, high bit) x LANES. A tile is LANES neighbouring SNPs.
Because the SIMD lanes run across SNPs and not across samples, a short segment wastes no lanes.
"""

import numpy as np

from gpubio.epistasis.data.layout import PADDING, WORD, StudyArrays
from gpubio.runtime.compute.jit import kernel
from gpubio.runtime.compute.simd import LANES, aligned_zeros
from gpubio.runtime.jobs.job import Job

COLUMNS_PER_TASK = 2048
CALLS_PER_TASK = 2**22


def words_per_step(job: Job, sizes: np.ndarray) -> int:
    return 1


def bit_planes(job: Job, study: StudyArrays, packed: np.ndarray, sample_orders: np.ndarray) -> np.ndarray:
    replicates = max(len(packed), len(sample_orders))
    columns = packed.shape[2]
    planes = aligned_zeros(replicates, -(-columns // LANES), study.words, 2, LANES)
    parts = -(-columns // COLUMNS_PER_TASK)

    def work(first: int, last: int) -> None:
        for replicate, part in (divmod(task, parts) for task in range(first, last)):
            table = packed[replicate % len(packed)]
            sample_order = sample_orders[replicate % len(sample_orders)]
            start = part * COLUMNS_PER_TASK
            _make_planes(table, sample_order, planes[replicate], start, min(columns, start + COLUMNS_PER_TASK))

    job.threads.for_ranges(work, replicates * parts, CALLS_PER_TASK // (sample_orders.shape[1] * -(-columns // parts)))
    return planes


def shuffle_within(job: Job, packed: np.ndarray, groups: list[np.ndarray], keys: np.ndarray) -> np.ndarray:
    shuffled = np.repeat(packed[None], len(keys), axis=0)
    columns = packed.shape[1]
    members = np.concatenate(groups)
    ends = np.cumsum([len(group) for group in groups])
    step = max(64, CALLS_PER_TASK // len(members))
    job.threads.for_ranges(lambda a, b: _shuffle(shuffled, members, ends, keys, a, b), len(keys) * columns, step)
    return shuffled


@kernel
def _make_planes(packed: np.ndarray, sample_order: np.ndarray, planes: np.ndarray, first: int, last: int) -> None:
    # Even and odd positions are gathered apart, two bits at a time. Their low and high bits are then interleaved.
    halves = np.empty((2, last - first), np.uint32)
    for word in range(planes.shape[1]):
        halves.fill(0)
        for bit in range(WORD):
            sample = sample_order[word * WORD + bit]
            if sample != PADDING:
                source = packed[sample >> 2, first:last]
                target = halves[bit & 1]
                down = np.uint32(2 * (sample & 3))
                up = np.uint32(bit & 30)
                for column in range(len(source)):
                    target[column] |= np.uint32(np.uint32(source[column] >> down) & np.uint32(3)) << up
        for column in range(last - first):
            even = halves[0, column]
            odd = halves[1, column]
            tile = (first + column) // LANES
            lane = column % LANES
            planes[tile, word, 0, lane] = (even & 0x55555555) | (odd & 0x55555555) << 1
            planes[tile, word, 1, lane] = (even & 0xAAAAAAAA) >> 1 | (odd & 0xAAAAAAAA)


@kernel
def _shuffle(
    packed: np.ndarray, members: np.ndarray, ends: np.ndarray, keys: np.ndarray, first: int, last: int
) -> None:
    """Shuffle each column within each group by Fisher-Yates, with random numbers from SplitMix64."""
    for task in range(first, last):
        replicate, column = divmod(task, packed.shape[2])
        calls = packed[replicate, :, column]
        state = keys[replicate, column]
        start = 0
        for end in ends:
            for size in range(end - start, 1, -1):
                state += np.uint64(0x9E3779B97F4A7C15)
                mixed = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
                mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
                drawn = np.int64(mixed >> np.uint64(24)) * size >> 40
                a = members[start + size - 1]
                b = members[start + drawn]
                difference = ((calls[a >> 2] >> 2 * (a & 3)) ^ (calls[b >> 2] >> 2 * (b & 3))) & 3
                calls[a >> 2] ^= difference << 2 * (a & 3)
                calls[b >> 2] ^= difference << 2 * (b & 3)
            start = end
