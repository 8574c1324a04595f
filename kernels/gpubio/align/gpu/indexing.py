"""Building part of a seed table: collect the seeds, sort them by hash, and sort the locations of each hash."""

import itertools
from pathlib import Path

import numpy as np

from gpubio.align.data.genome import MARGIN
from gpubio.align.data.seed_tables import CHECK_BITS, LOCATION_BITS, Seeding
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

THREADS = 256
MOST_BLOCKS = 2**15
LISTS_IN_ONE_SORT = 2 ** (64 - LOCATION_BITS)
KERNELS = CudaFile(Path(__file__).with_suffix(".cu"), [Seeding.main(False, True), Seeding.short(True, 1)])


def sorted_chunk(
    job: Job, planes: DeviceArray, seeding: Seeding, bits: int, first: int, last: int
) -> tuple[DeviceArray, DeviceArray]:
    xp = job.xp
    places = 64 * len(planes) - MARGIN
    room = 0
    count = seeding.expected_entries(places) * (last - first) // 2**bits * 9 // 8 + 1024
    while count > room:
        room = count
        counter = xp.zeros(1, np.uint64)
        hashes = xp.empty(room, np.uint64)
        locations = xp.empty(room, np.uint64)
        arguments = planes, places, bits, first, last, room, counter, hashes, locations
        KERNELS.launch("collect", seeding, min(MOST_BLOCKS, blocks_for(places, THREADS)), THREADS, *arguments)
        count = int(counter[0])
    order = xp.argsort(hashes[:count])
    hashes = hashes[order]
    locations = locations[order]
    del order, arguments
    if count:
        _sort_lists(job, hashes, locations)
    starts = xp.searchsorted(hashes, xp.arange(first, last, dtype=np.uint64) << np.uint64(CHECK_BITS))
    hashes <<= np.uint64(LOCATION_BITS)
    hashes |= locations
    return starts, hashes


def _sort_lists(job: Job, hashes: DeviceArray, locations: DeviceArray) -> None:
    """Sort each hash's locations, by Arioc's tagged sort.

    With its list's number above each location, one plain radix sort orders 16 million lists.
    """
    xp = job.xp
    tags = job.xp.zeros(len(hashes), np.uint64)
    tags[1:] = hashes[1:] != hashes[:-1]
    xp.cumsum(tags, out=tags)
    firsts = xp.searchsorted(tags, xp.arange(0, int(tags[-1]) + 1, LISTS_IN_ONE_SORT, dtype=np.uint64))
    tags <<= np.uint64(LOCATION_BITS)
    locations |= tags
    for first, last in itertools.pairwise([*job.download(firsts).tolist(), len(tags)]):
        locations[first:last].sort()
    locations &= np.uint64(2**LOCATION_BITS - 1)
