"""Launching the inflating of gzip files, and of the blocks that were compressed on the card."""

import errno
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpubio.align.data.items import Blocks, offsets_of
from gpubio.align.gpu.stream import WARP, Transfers, borrowed_stream, pinned
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.compute.devices import Device, DeviceArray

WINDOW = 2**15
SPARE_BYTES = 2**10
"""So many must follow compressed data."""
CHECKSUM_BYTES = 2**16
"""A warp's share of the text."""
START, END, SIZE, MEMBERS = range(4)
"""The columns of a stretch."""


class Shape(NamedTuple):
    segment_bytes: int
    longest_stretch_bytes: int
    """It bounds the time of a kernel, since one warp decodes only a few megabytes a second."""
    resolving_threads: int = 1024


SHAPE = Shape(2**14, 2**20)
KERNELS = CudaFile(Path(__file__).with_suffix(".cu"), [SHAPE])


class Measured(NamedTuple):
    """Compressed data on the card, and the chain of stretches in it."""

    data: DeviceArray
    chain: np.ndarray

    @property
    def end_bit(self) -> int:
        """Where the next block starts."""
        return int(self.chain[-1, END])

    @property
    def text_bytes(self) -> int:
        return int(self.chain[-1, SIZE])


class Inflated(NamedTuple):
    text: np.ndarray
    window: np.ndarray
    checks: list[tuple[int, int, bytes | None]]
    """The CRC and length of each member's share of the text, and the member's trailer if it ends here."""


def measure(device: Device, read: Callable[[np.ndarray], int], size: int, first_bit: int, most_text: int) -> Measured:
    """Find whole blocks from ``first_bit`` on, in up to ``size`` bytes that ``read`` puts into an array.

    It stops before anything that is invalid or unusual, and before a file's last block. Those are left to the host.
    """
    with borrowed_stream(device) as stream:
        staged = pinned(size + SPARE_BYTES)
        size = read(staged[:size])
        staged[size : size + SPARE_BYTES] = 0
        data = stream.upload_pinned(staged[: size + SPARE_BYTES])
        segments = max(1, blocks_for(size, SHAPE.segment_bytes))
        starts = stream.xp.empty(segments, np.int64)
        stretches = stream.xp.empty((segments, 4), np.int64)
        KERNELS.launch("find_starts", SHAPE, segments, WARP, data, first_bit, 8 * size, starts)
        KERNELS.launch("measure", SHAPE, segments, WARP, data, 8 * size, starts, stretches)
        return Measured(data, _chain(stream.download(stretches), most_text))


def decode(device: Device, measured: Measured, window: np.ndarray) -> Inflated:
    """``window`` is the text before the blocks."""
    with borrowed_stream(device) as stream:
        data = measured.data
        count = len(measured.chain) - 1
        chain = stream.upload(measured.chain)
        symbols = stream.xp.empty(measured.text_bytes, np.uint16)
        member_ends = stream.xp.empty((measured.chain[-1, MEMBERS], 2), np.int64)
        text = stream.upload(window, stream.xp.empty(WINDOW + measured.text_bytes, np.uint8))
        limit = 8 * (len(data) - SPARE_BYTES)
        KERNELS.launch("decode_symbols", SHAPE, count, WARP, data, limit, chain, symbols, member_ends)
        for blocks, is_for_tails in ((1, True), (count, False)):
            KERNELS.launch("resolve", SHAPE, blocks, SHAPE.resolving_threads, symbols, chain, count, is_for_tails, text)
        checks = _checks(stream, text[WINDOW:], stream.download(member_ends))
        on_host = stream.download(text)
        return Inflated(on_host[WINDOW:], on_host[-WINDOW:].copy(), checks)


def _chain(stretches: np.ndarray, most_text: int) -> np.ndarray:
    """Follow the stretches of which each starts where the last ended. The sizes become running totals from 0."""
    by_start = {stretch[START]: stretch for stretch in stretches[stretches[:, END] > stretches[:, START]].tolist()}
    rows = []
    bit = int(stretches[0, START])
    size = members = 0
    while (stretch := by_start.get(bit)) and size + stretch[SIZE] <= most_text:
        rows.append([bit, stretch[END], size, members])
        bit = stretch[END]
        size += stretch[SIZE]
        members += stretch[MEMBERS]
    return np.array([*rows, [bit, bit, size, members]], np.int64)


def _checks(stream: Transfers, text: DeviceArray, member_ends: np.ndarray) -> list[tuple[int, int, bytes | None]]:
    ends = np.append(member_ends[:, 0], len(text))
    bounds = np.union1d(np.arange(0, len(text), CHECKSUM_BYTES), ends)
    inputs = map(stream.upload, (bounds, np.searchsorted(ends, bounds[1:]), ends))
    sums = stream.xp.zeros(len(ends), np.uint32)
    KERNELS.launch("checksums", SHAPE, len(bounds) - 1, WARP, text, *inputs, sums)
    trailers = [*(trailer.tobytes() for trailer in member_ends[:, 1]), None]
    return list(zip(stream.download(sums).tolist(), np.diff(ends, prepend=0).tolist(), trailers, strict=True))


def inflate_blocks(stream: Transfers, blocks: Blocks) -> DeviceArray:
    """The blocks' data must be pinned, and end in SPARE_BYTES more."""
    bounds = offsets_of(blocks.sizes)
    text = stream.xp.empty(bounds[-1], np.uint8)
    faults = stream.xp.zeros(1, np.int32)
    inputs = stream.upload_pinned(blocks.data), stream.upload(offsets_of(blocks.stored_sizes)), stream.upload(bounds)
    KERNELS.launch("inflate_blocks", SHAPE, len(blocks.sizes), WARP, *inputs, text, faults)
    if stream.download(faults)[0]:
        raise OSError(errno.EIO, "its temporary file was damaged")
    return text
