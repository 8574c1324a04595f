"""A stable sort of items that need not fit in memory.

An item is a key, a number that travels with it, and some bytes. Items are held as they come, until the caller has them
spilled to the disk as one sorted run. The sorted whole is never made. It is cut into parts of a few megabytes, and each
thread collects its own part from the memory, or from the few blocks of each run that hold it.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from isal import isal_zlib

from gpubio.align.writing.fields import SLACK, address_of, get32, get64, i64, put32, put64, put_text, read_only
from gpubio.runtime.compute.jit import inlined, kernel
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.scheduler import run_stream

HEADER_BYTES = 20
"""Each item starts with its key and its number, of 8 bytes each, and with the count of its other bytes."""
SORTING_BYTES = 48
"""What an item takes in the arrays that sort it."""
PART_BYTES = 2**22
BLOCK_BYTES = 2**17
BLOCKS_PER_RUN = 4
"""A part has at least this many blocks for each run, since it must also unpack the block before them in every run."""
SPILL_LEVEL = 1

Result = TypeVar("Result")


class Items(NamedTuple):
    """Items one after another. ``data`` ends in SLACK bytes."""

    data: np.ndarray
    length: int

    @classmethod
    def of(cls, data: bytes, length: int) -> "Items":
        return cls(np.frombuffer(data, np.uint8), length)


class Part(NamedTuple):
    """Items in sorted order. The addresses are those of their bytes, which lie in ``buffers``."""

    keys: np.ndarray
    numbers: np.ndarray
    addresses: np.ndarray
    sizes: np.ndarray
    buffers: Sequence[Items]

    def taking(self, places: np.ndarray) -> "Part":
        return Part(self.keys[places], self.numbers[places], self.addresses[places], self.sizes[places], self.buffers)


class _Run(NamedTuple):
    """The blocks of one sorted run. ``offsets`` and ``items_before`` have one more entry, for its end."""

    first_keys: np.ndarray
    offsets: np.ndarray
    items_before: np.ndarray


class _Cut(NamedTuple):
    """A place in the sorted order. Items with this key are before it if they are of an earlier run than ``run``."""

    key: int
    run: int
    blocks: np.ndarray
    """For each run, the number of its blocks that start before this place."""


@inlined
def put_header(at: int, key: int, number: int, size: int) -> int:
    return put32(put64(put64(at, key), number), size)


class ExternalSort:
    def __init__(self, job: Job, spill_file: Path) -> None:
        self._job = job
        self._spill_file = spill_file
        self._batches: list[Items] = []
        self._bases: list[int] = []
        self._runs: list[_Run] = []
        self.bytes_held = 0

    def add(self, items: Items, base: int) -> None:
        """Keep the items, without copying them. ``base`` is added to their numbers."""
        self._batches.append(items)
        self._bases.append(base)
        self.bytes_held += len(items.data) + items.length * SORTING_BYTES

    def spill(self) -> None:
        """Write the items that are held as one sorted run, and let go of them."""
        first_keys = []
        items_before = [0]
        with self._spill_file.open("ab") as file:
            offsets = [file.tell()]
            parts = self._side_by_side(_packed, self._parts_in_memory(whole_keys=False), self._job.threads.count)
            with contextlib.closing(parts):
                for key, length, block in itertools.chain.from_iterable(parts):
                    first_keys.append(key)
                    items_before.append(items_before[-1] + length)
                    offsets.append(offsets[-1] + file.write(block))
                    self._job.report()
        if first_keys:
            self._runs.append(_Run(np.array(first_keys), np.array(offsets), np.array(items_before)))

    def map_parts(
        self, work: Callable[[Part], Result], memory: int, *, whole_keys: bool = False
    ) -> Generator[Result, None, None]:
        """Yield ``work(part)`` for each part, in order. It runs on the job's threads, and all items are then dropped.

        With ``whole_keys``, items that have the same key are in the same part.
        """
        at_once = self._job.threads.count
        parts: Sequence[Callable[[], Part]]
        if self._runs:
            self.spill()
            blocks = max(PART_BYTES // BLOCK_BYTES, BLOCKS_PER_RUN * len(self._runs))
            at_once = max(1, min(at_once, memory // (4 * blocks * BLOCK_BYTES)))  # a part is held in several forms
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
        return run_stream(self._job.threads, lambda collect: work(collect()), iter(parts), at_once)

    def _parts_in_memory(self, whole_keys: bool) -> list[Callable[[], Part]]:
        """Sort the items that are held, and hand them over to functions that each return one part."""
        batches = self._batches
        bases = self._bases
        self._batches = []
        self._bases = []
        self.bytes_held = 0
        table, firsts = _empty_table(batches)
        if not firsts[-1]:
            return []

        def scan(number: int, _last: int) -> None:
            _scan_into(table, firsts[number], batches[number], bases[number])

        self._job.threads.for_ranges(scan, len(batches), 1)
        order = _stable_order(table.keys)
        step = max(1, PART_BYTES * len(order) // sum(len(batch.data) for batch in batches))
        starts = np.arange(0, len(order), step)
        if whole_keys:
            starts = np.unique(np.searchsorted(table.keys, table.keys[order[starts]], sorter=order))
        return [functools.partial(table.taking, places) for places in np.split(order, starts[1:])]

    def _part_on_disk(self, start: _Cut, end: _Cut) -> Part:
        pieces = []
        with self._spill_file.open("rb") as file:
            for number, run in enumerate(self._runs):
                first = max(0, start.blocks[number] - (number != start.run))
                last = end.blocks[number]
                file.seek(run.offsets[first])
                blocks = [isal_zlib.decompress(file.read(size)) for size in np.diff(run.offsets[first : last + 1])]
                length = run.items_before[last] - run.items_before[first]
                pieces.append(Items.of(b"".join([*blocks, bytes(SLACK)]), length))
        table, firsts = _empty_table(pieces)
        inside = []
        for number, piece in enumerate(pieces):
            _scan_into(table, firsts[number], piece, 0)
            keys = table.keys[firsts[number] : firsts[number + 1]]
            low = 0 if number == start.run else _count_before(start, number, keys)
            high = len(keys) if number == end.run else _count_before(end, number, keys)
            inside.append(firsts[number] + np.arange(low, high))
        places = np.concatenate(inside)
        return table.taking(places[_stable_order(table.keys[places])])


def _cuts(runs: list[_Run], blocks_in_a_part: int, whole_keys: bool) -> list[_Cut]:
    """Cut the sorted order at the start of every so many blocks, in the order of their first keys."""
    keys = np.concatenate([run.first_keys for run in runs])
    order = _stable_order(keys)
    keys = keys[order]
    run_of_block = np.repeat(np.arange(len(runs)), [len(run.first_keys) for run in runs])[order]
    starts = np.arange(0, len(keys), blocks_in_a_part)
    if whole_keys:
        starts = np.unique(np.searchsorted(keys, keys[starts]))
    cuts = []
    before = np.zeros(len(runs), np.int64)
    for first, last in itertools.pairwise([*starts, len(keys)]):
        cuts.append(_Cut(keys[first], -1 if whole_keys else run_of_block[first], before))
        before = before + np.bincount(run_of_block[first:last], minlength=len(runs))
    return [*cuts, _Cut(np.iinfo(np.int64).max, len(runs), before)]


def _count_before(cut: _Cut, run: int, keys: np.ndarray) -> int:
    return int(np.searchsorted(keys, cut.key, "right" if run < cut.run else "left"))


def _stable_order(keys: np.ndarray) -> np.ndarray:
    """With each key's place in its low bits, NumPy's vectorised sort is stable, and far faster than its stable one."""
    bits = len(keys).bit_length()
    if not len(keys) or int(keys.max()).bit_length() + bits > 63:
        return np.argsort(keys, kind="stable")
    order = keys << bits
    order |= np.arange(len(keys))
    order.sort()
    order &= (1 << bits) - 1
    return order


def _empty_table(buffers: list[Items]) -> tuple[Part, np.ndarray]:
    """Return a table with room for the buffers' items, and the row at which each buffer's start."""
    firsts = np.cumsum([0, *(buffer.length for buffer in buffers)])
    keys, numbers, addresses = np.empty((3, firsts[-1]), np.int64)
    return Part(keys, numbers, addresses, np.empty(firsts[-1], np.int32), buffers), firsts


def _scan_into(table: Part, first: int, items: Items, base: int) -> None:
    rows = slice(first, first + items.length)
    _scan(read_only(items.data), base, table.keys[rows], table.numbers[rows], table.addresses[rows], table.sizes[rows])


@kernel
def _scan(
    data: np.ndarray, base: int, keys: np.ndarray, numbers: np.ndarray, addresses: np.ndarray, sizes: np.ndarray
) -> None:
    at = address_of(data)
    for item in range(len(keys)):
        keys[item] = get64(at)
        numbers[item] = base + get64(at + 8)
        sizes[item] = get32(at + 16)
        addresses[item] = at + HEADER_BYTES
        at += HEADER_BYTES + sizes[item]


def _packed(part: Part) -> list[tuple[int, int, bytes]]:
    """Return the part as compressed blocks, each with its first key and the number of its items."""
    starts = np.append(0, np.cumsum(part.sizes + HEADER_BYTES, dtype=np.int64))
    data = np.empty(starts[-1] + SLACK, np.uint8)
    _copy_items(data, part.keys, part.numbers, part.addresses, part.sizes)
    bounds = np.unique(np.searchsorted(starts, [*range(0, starts[-1], BLOCK_BYTES), starts[-1]])).tolist()
    return [
        (part.keys[first], last - first, isal_zlib.compress(data[starts[first] : starts[last]].data, SPILL_LEVEL))
        for first, last in itertools.pairwise(bounds)
    ]


@kernel
def _copy_items(
    out: np.ndarray, keys: np.ndarray, numbers: np.ndarray, addresses: np.ndarray, sizes: np.ndarray
) -> None:
    at = address_of(out)
    for item in range(len(keys)):
        size = i64(sizes[item])
        at = put_text(put_header(at, keys[item], numbers[item], size), addresses[item], size)
