"""The card's memory as the place where items wait to be sorted, and are compressed."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpubio.align.data.items import EXTENT, HEADER_BYTES, Blocks, Items, Part, block_bounds, offsets_of
from gpubio.align.gpu import deflate, inflate
from gpubio.align.gpu.stream import WARP, Transfers, borrowed_stream, pinned
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.compute.devices import Device, DeviceArray

WARPS = 8
UPLOADS_AT_ONCE = 4
"""Each takes a pinned buffer, and pinning memory is slower than filling it."""


class Shape(NamedTuple):
    header_bytes: int = HEADER_BYTES


KERNELS = CudaFile(Path(__file__).with_suffix(".cu"), [Shape()])


class CardMemory:
    part_bytes = 24 * 2**20
    block_bytes = 2**16
    parts_at_once = 6

    def __init__(self, device: Device) -> None:
        self.device = device
        self.xp = device.xp
        self._uploads = threading.Semaphore(UPLOADS_AT_ONCE)
        self._own = threading.local()

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        with borrowed_stream(self.device) as self._own.stream:
            yield

    @property
    def _stream(self) -> Transfers:
        return self._own.stream

    def new_items(self, size: int, length: int, fill: Callable[[np.ndarray], object]) -> Items:
        with self.device.active():
            data = self.xp.empty(size, np.uint8)  # outside any stream, since CuPy keeps freed memory by stream
        with self._uploads, borrowed_stream(self.device) as stream:
            staged = pinned(size)
            fill(staged)
            stream.upload_pinned(staged, data)
        return Items(data, length)

    def table(self, buffers: Sequence[Items], bases: Sequence[int]) -> Part:
        addresses = np.array([buffer.data.data.ptr for buffer in buffers])
        return self._scanned(addresses, [buffer.length for buffer in buffers], bases, buffers)

    def stable_order(self, keys: DeviceArray) -> DeviceArray:
        return self.xp.argsort(keys)

    def download(self, array: DeviceArray) -> np.ndarray:
        return self._stream.download(array)

    def packed(self, part: Part) -> tuple[np.ndarray, Blocks]:
        data, ends = self._copied(part)
        starts = np.append(0, self._stream.download(ends)) + HEADER_BYTES * np.arange(len(ends) + 1)
        bounds = block_bounds(starts, self.block_bytes)
        first_keys = self._stream.download(part.keys)[bounds[:-1]]
        compressed, stored_sizes = deflate.compress(self._stream, data, starts[bounds])
        return first_keys, Blocks(compressed, stored_sizes, np.diff(starts[bounds]), np.diff(bounds))

    def room_for_blocks(self, size: int) -> np.ndarray:
        return pinned(size + inflate.SPARE_BYTES)

    def unpacked(self, blocks: Blocks) -> Part:
        data = inflate.inflate_blocks(self._stream, blocks)
        addresses = data.data.ptr + offsets_of(blocks.sizes)[:-1]
        return self._scanned(addresses, blocks.lengths, [0] * len(addresses), [Items(data, blocks.lengths.sum())])

    def items_on_host(self, part: Part) -> Items:
        return Items(self._stream.download(self._copied(part)[0]), len(part.keys))

    def bam_blocks(self, part: Part, marks: DeviceArray, block_bytes: int) -> tuple[memoryview, np.ndarray]:
        """Return BAM records as BGZF blocks, with the duplicates flagged, and the EXTENT of each."""
        xp = self.xp
        count = len(part.keys)
        ends, size = self._ends(part)
        records = xp.empty(size + deflate.SPARE_BYTES, np.uint8)
        extents = xp.empty(count * EXTENT.itemsize, np.uint8)
        arguments = part.numbers, part.addresses, part.sizes, ends, count, marks, len(marks) > 0, records, extents
        KERNELS.launch("copy_records", Shape(), blocks_for(count, WARPS), WARPS * WARP, *arguments)
        blocks, _ = deflate.compress(self._stream, records, np.append(np.arange(0, size, block_bytes), size))
        return blocks.data, self._stream.download(extents).view(EXTENT)

    def _scanned(
        self, addresses: np.ndarray, lengths: Sequence[int] | np.ndarray, bases: Sequence[int], buffers: Sequence[Items]
    ) -> Part:
        xp = self.xp
        rows = offsets_of(lengths)
        columns = [xp.empty(rows[-1], dtype) for dtype in (np.int64, np.int64, np.int64, np.int32)]
        described = self._stream.upload(np.column_stack([addresses, rows[:-1], rows[1:], bases]).astype(np.int64))
        KERNELS.launch("scan_items", Shape(), len(addresses), 1, described, *columns)
        return Part._make([*columns, buffers])

    def _ends(self, part: Part) -> tuple[DeviceArray, int]:
        ends = self.xp.cumsum(part.sizes, dtype=np.int64)
        return ends, int(self._stream.download(ends[-1:])[0])

    def _copied(self, part: Part) -> tuple[DeviceArray, DeviceArray]:
        """Return the items one after another, and the running total of their sizes without the headers."""
        count = len(part.keys)
        ends, size = self._ends(part)
        data = self.xp.empty(size + count * HEADER_BYTES + deflate.SPARE_BYTES, np.uint8)
        KERNELS.launch("copy_items", Shape(), blocks_for(count, WARPS), WARPS * WARP, *part[:4], ends, count, data)
        return data, ends
