"""A stable sort of items that need not fit in memory, be that the host's or a card's.

Items are held as they come, until the caller has them spilled to the disk as one sorted run. The sorted whole is never
made. It is cut into parts of some megabytes, and each thread collects its own part from the memory, or from the few
blocks of each run that hold it.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from gpubio.align.backend import SortMemory
from gpubio.align.data.items import Blocks, Items, Part, offsets_of
from gpubio.align.writing.host_memory import HostMemory
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.scheduler import run_stream

SORTING_BYTES = 48
"""What an item takes in the arrays that sort it."""
BLOCKS_PER_RUN = 4
"""A part has at least this many blocks for each run, since it must also unpack the block before them in every run."""

Result = TypeVar("Result")


class _Run(NamedTuple):
    """The blocks of one sorted run. ``offsets`` has their places in the file, and then the end of the last."""

    first_keys: np.ndarray
    offsets: np.ndarray
    sizes: np.ndarray
    lengths: np.ndarray


class _Cut(NamedTuple):
    """A place in the sorted order. Items with this key are before it if they are of an earlier run than ``run``."""

    key: int
    run: int
    blocks: np.ndarray
    """For each run, the number of its blocks that start before this place."""


class ExternalSort:
    def __init__(self, job: Job, spill_file: Path, memory: SortMemory | None = None) -> None:
        self._job = job
        self._spill_file = spill_file
        self._memory = memory or HostMemory(job.threads)
        self._batches: list[Items] = []
        self._bases: list[int] = []
        self._runs: list[_Run] = []
        self.bytes_held = 0
        self.items_held = 0

    def add(self, items: Items, base: int) -> None:
        """Keep items that are in this sort's memory. ``base`` is added to their numbers."""
        self._batches.append(items)
        self._bases.append(base)
        self.bytes_held += len(items.data) + items.length * SORTING_BYTES
        self.items_held += items.length

    def spill(self) -> None:
        """Write the items that are held as one sorted run, and let go of them."""
        written = []
        with self._spill_file.open("ab") as file:
            start = file.tell()
            parts = self._side_by_side(self._memory.packed, self._parts_in_memory(False), self._memory.parts_at_once)
            with contextlib.closing(parts):
                for first_keys, blocks in parts:
                    file.write(blocks.data.data)
                    written.append((first_keys, *blocks[1:]))
                    self._job.report()
        if written:
            first_keys, stored_sizes, sizes, lengths = map(np.concatenate, zip(*written, strict=True))
            self._runs.append(_Run(first_keys, start + offsets_of(stored_sizes), sizes, lengths))

    def map_parts(
        self, work: Callable[[Part], Result], budget: int, *, whole_keys: bool = False
    ) -> Generator[Result, None, None]:
        """Yield ``work(part)`` for each part, in order. It runs on the job's threads, and all items are then dropped.

        With ``whole_keys``, items that have the same key are in the same part.
        """
        memory = self._memory
        at_once = memory.parts_at_once
        parts: Sequence[Callable[[], Part]]
        if self._runs:
            self.spill()
            blocks = max(memory.part_bytes // memory.block_bytes, BLOCKS_PER_RUN * len(self._runs))
            at_once = max(1, min(at_once, budget // (4 * blocks * memory.block_bytes)))  # a part takes several forms
            cuts = _cuts(self._runs, blocks, whole_keys)
            parts = [functools.partial(self._part_on_disk, *ends) for ends in itertools.pairwise(cuts)]
        else:
            parts = self._parts_in_memory(whole_keys)
        with contextlib.closing(self._side_by_side(work, parts, at_once)) as results:
            for done, result in enumerate(results):
                self._job.report(done / len(parts))
                yield result
        self._spill_file.unlink(missing_ok=True)

    def _side_by_side(
        self, work: Callable[[Part], Result], parts: Sequence[Callable[[], Part]], at_once: int
    ) -> Generator[Result, None, None]:
        def run(collect: Callable[[], Part]) -> Result:
            with self._memory.working():
                return work(collect())

        return run_stream(self._job.threads, run, iter(parts), at_once)

    def _parts_in_memory(self, whole_keys: bool) -> list[Callable[[], Part]]:
        """Sort the items that are held, and hand them over to functions that each return one part."""
        memory = self._memory
        batches = self._batches
        bases = self._bases
        count = self.items_held
        self._batches = []
        self._bases = []
        self.bytes_held = 0
        self.items_held = 0
        if not count:
            return []
        step = max(1, memory.part_bytes * count // sum(len(batch.data) for batch in batches))
        starts = np.arange(0, count, step)
        with memory.working():
            table = memory.table(batches, bases)
            order = memory.stable_order(table.keys)
            if whole_keys:
                firsts = memory.device.xp.searchsorted(table.keys, table.keys[order[::step]], sorter=order)
                starts = np.unique(memory.download(firsts))
        bounds = itertools.pairwise([*starts.tolist(), count])
        return [functools.partial(table.taking, order[first:last]) for first, last in bounds]

    def _part_on_disk(self, start: _Cut, end: _Cut) -> Part:
        firsts = np.maximum(0, start.blocks - (np.arange(len(self._runs)) != start.run))
        own = [
            _Run(
                run.first_keys[first:last],
                run.offsets[first : last + 1],
                run.sizes[first:last],
                run.lengths[first:last],
            )
            for run, first, last in zip(self._runs, firsts, end.blocks, strict=True)
        ]
        places = offsets_of([run.offsets[-1] - run.offsets[0] for run in own])
        data = self._memory.room_for_blocks(places[-1])
        with self._spill_file.open("rb") as file:
            for run, (first, last) in zip(own, itertools.pairwise(places), strict=True):
                file.seek(run.offsets[0])
                file.readinto(data[first:last].data)
        by_block = zip(*((np.diff(run.offsets), run.sizes, run.lengths) for run in own), strict=True)
        table = self._memory.unpacked(Blocks(data, *map(np.concatenate, by_block)))
        rows = offsets_of([run.lengths.sum() for run in own])
        keys = self._memory.download(table.keys)
        low = _count_before(keys, start.key, rows[max(0, start.run)])
        high = _count_before(keys, end.key, rows[end.run + 1])
        return table.taking(self._memory.stable_order(table.keys)[low:high])


def _cuts(runs: list[_Run], blocks_in_a_part: int, whole_keys: bool) -> list[_Cut]:
    """Cut the sorted order at the start of every so many blocks, in the order of their first keys."""
    keys = np.concatenate([run.first_keys for run in runs])
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    run_of_block = np.repeat(np.arange(len(runs)), [len(run.first_keys) for run in runs])[order]
    starts = np.arange(0, len(keys), blocks_in_a_part)
    if whole_keys:
        starts = np.unique(np.searchsorted(keys, keys[starts]))
    cuts = []
    before = np.zeros(len(runs), np.int64)
    for first, last in itertools.pairwise([*starts, len(keys)]):
        cuts.append(_Cut(int(keys[first]), -1 if whole_keys else run_of_block[first], before))
        before = before + np.bincount(run_of_block[first:last], minlength=len(runs))
    return [*cuts, _Cut(np.iinfo(np.int64).max, len(runs) - 1, before)]


def _count_before(keys: np.ndarray, key: int, rows: int) -> int:
    """Count the smaller keys, and the equal ones among the first ``rows``."""
    return int((keys < key).sum() + (keys[:rows] == key).sum())
