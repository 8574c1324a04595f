"""Building part of a seed table: collect, count, scatter, and sort each bucket."""

import numpy as np

from gpubio.align.cpu.syncmers import HASHES, OFFSETS, STRETCH, seeds_of, workspace
from gpubio.align.data.genome import MARGIN
from gpubio.align.data.planes import i64
from gpubio.align.data.seed_tables import CHECK_BITS, LOCATION_BITS, Seeding
from gpubio.runtime.compute.jit import lean_kernel
from gpubio.runtime.jobs.job import Job

u64 = np.uint64

PLACES_PER_RANGE = 2**21
SHORT_BUCKET = 48


def sorted_chunk(
    job: Job, planes: np.ndarray, seeding: Seeding, bits: int, first: int, last: int
) -> tuple[np.ndarray, np.ndarray]:
    parts: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def collect(start: int, end: int) -> None:
        slots = np.empty(2 * (end - start), np.uint32)
        entries = np.empty(2 * (end - start), u64)
        count = _collect(planes, start, end, seeding, seeding.views, bits, first, last, workspace(), slots, entries)
        parts[start] = slots[:count].copy(), entries[:count].copy()

    job.threads.for_ranges(collect, 64 * len(planes) - MARGIN, PLACES_PER_RANGE)
    # Each thread has its own slots, and goes through all that was collected.
    in_order = [parts[start] for start in sorted(parts)]
    share = -(-(last - first) // job.threads.count)
    ends = np.zeros(last - first + 1, np.int64)
    entries = np.empty(sum(len(slots) for slots, _ in in_order), u64)

    def distribute(into: np.ndarray) -> None:
        def scatter(start: int, end: int) -> None:
            for slots, collected in in_order:
                _scatter(slots, collected, start, end, ends[1:], into)

        job.threads.for_ranges(scatter, last - first, share)

    distribute(entries[:0])
    ends[1:] = np.cumsum(ends[:-1])
    distribute(entries)

    def sort(start: int, end: int) -> None:
        own = ends[start : end + 1]
        _sort_short_buckets(own, entries)
        for slot in np.flatnonzero(np.diff(own) > SHORT_BUCKET).tolist():
            entries[own[slot] : own[slot + 1]].sort()

    job.threads.for_ranges(sort, last - first, 2**18)
    return ends[:-1], entries


@lean_kernel
def _collect(
    planes: np.ndarray,
    start: int,
    end: int,
    seeding: Seeding,
    views: int,
    bits: int,
    first: int,
    last: int,
    work: np.ndarray,
    slots: np.ndarray,
    entries: np.ndarray,
) -> int:
    """Fill in the slots and entries of the seeds from ``start`` to ``end`` that fall in this chunk.

    Returns their number.
    """
    count = 0
    for place in range(start, end, STRETCH):
        for view in range(3):
            kmers = min(STRETCH, end - place) if views >> view & 1 else 0
            for seed in range(seeds_of(planes, place, kmers, seeding, view, seeding.step, work)):
                slot = i64(work[HASHES, seed] >> u64(64 - bits))
                check = work[HASHES, seed] << u64(bits)
                check = check >> u64(64 - CHECK_BITS) << u64(LOCATION_BITS)
                if first <= slot < last:
                    slots[count] = slot - first
                    entries[count] = check | u64(2 * place) + work[OFFSETS, seed]
                    count += 1
    return count


@lean_kernel
def _scatter(slots: np.ndarray, entries: np.ndarray, first: int, last: int, ends: np.ndarray, into: np.ndarray) -> None:
    """Put the entries of slots ``first`` to ``last`` in their buckets. If ``into`` is empty, only count them."""
    for at in range(len(slots)):
        if first <= slots[at] < last:
            if len(into):
                into[ends[slots[at]]] = entries[at]
            ends[slots[at]] += 1


@lean_kernel
def _sort_short_buckets(ends: np.ndarray, entries: np.ndarray) -> None:
    for slot in range(len(ends) - 1):
        start = ends[slot]
        end = ends[slot + 1]
        for next_one in range(start + 1, end if end - start <= SHORT_BUCKET else start):
            entry = entries[next_one]
            at = next_one
            while at > start and entries[at - 1] > entry:
                entries[at] = entries[at - 1]
                at -= 1
            entries[at] = entry
