"""The host's memory as the place where items wait to be sorted."""

import contextlib
import itertools
from collections.abc import Callable, Sequence

import numpy as np
from isal import isal_zlib

from gpubio.align.data.items import HEADER_BYTES, Blocks, Items, Part, block_bounds, offsets_of
from gpubio.align.writing.fields import SLACK, address_of, get32, get64, i64, put32, put64, put_text, read_only
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.compute.jit import inlined, kernel
from gpubio.runtime.compute.threads import Threads

SPILL_LEVEL = 1


@inlined
def put_header(at: int, key: int, number: int, size: int) -> int:
    return put32(put64(put64(at, key), number), size)


class HostMemory:
    """With ``threads``, it shares the work of ``table`` among them."""

    device = Device("", "")
    part_bytes = 2**22
    block_bytes = 2**17

    def __init__(self, threads: Threads | None = None) -> None:
        self._threads = threads
        self.parts_at_once = threads.count if threads else 1

    def new_items(self, size: int, length: int, fill: Callable[[np.ndarray], object]) -> Items:
        data = np.empty(size, np.uint8)
        fill(data)
        return Items(data, length)

    def working(self) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()

    def table(self, buffers: Sequence[Items], bases: Sequence[int]) -> Part:
        firsts = offsets_of([buffer.length for buffer in buffers])
        columns = [np.empty(firsts[-1], dtype) for dtype in (np.int64, np.int64, np.int64, np.int32)]

        def scan(first: int, last: int) -> None:
            for number in range(first, last):
                rows = slice(firsts[number], firsts[number + 1])
                _scan(read_only(buffers[number].data), bases[number], *(column[rows] for column in columns))

        if self._threads:
            self._threads.for_ranges(scan, len(buffers), 1)
        else:
            scan(0, len(buffers))
        return Part._make([*columns, buffers])

    def stable_order(self, keys: np.ndarray) -> np.ndarray:
        """With each key's place in its low bits, NumPy's quick, vectorised sort is stable too."""
        bits = len(keys).bit_length()
        if not len(keys) or int(keys.max()).bit_length() + bits > 63:
            return np.argsort(keys, kind="stable")
        order = keys << bits
        order |= np.arange(len(keys))
        order.sort()
        order &= (1 << bits) - 1
        return order

    def download(self, array: np.ndarray) -> np.ndarray:
        return array

    def packed(self, part: Part) -> tuple[np.ndarray, Blocks]:
        starts = offsets_of(part.sizes + HEADER_BYTES)
        data = np.empty(starts[-1] + SLACK, np.uint8)
        _copy_items(data, part.keys, part.numbers, part.addresses, part.sizes)
        bounds = block_bounds(starts, self.block_bytes)
        blocks = [isal_zlib.compress(data[a:b].data, SPILL_LEVEL) for a, b in itertools.pairwise(starts[bounds])]
        stored = np.frombuffer(b"".join(blocks), np.uint8), np.array(list(map(len, blocks)))
        return part.keys[bounds[:-1]], Blocks(*stored, np.diff(starts[bounds]), np.diff(bounds))

    def room_for_blocks(self, size: int) -> np.ndarray:
        return np.empty(size, np.uint8)

    def unpacked(self, blocks: Blocks) -> Part:
        ranges = itertools.pairwise(offsets_of(blocks.stored_sizes).tolist())
        texts = [isal_zlib.decompress(blocks.data[first:last].data) for first, last in ranges]
        return self.table([Items.of(b"".join([*texts, bytes(SLACK)]), int(blocks.lengths.sum()))], [0])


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


@kernel
def _copy_items(
    out: np.ndarray, keys: np.ndarray, numbers: np.ndarray, addresses: np.ndarray, sizes: np.ndarray
) -> None:
    at = address_of(out)
    for item in range(len(keys)):
        size = i64(sizes[item])
        at = put_text(put_header(at, keys[item], numbers[item], size), addresses[item], size)
