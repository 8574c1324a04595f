"""Launching the compression of BGZF blocks."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpubio.align.data.items import offsets_of
from gpubio.align.gpu.stream import WARP, Transfers
from gpubio.runtime.compute.cuda_kernels import CudaFile
from gpubio.runtime.compute.devices import DeviceArray

PLAN_BYTES = 340
TOKEN_BYTES = 4
SPARE_BYTES = 64
"""So many follow the text, since kernels read whole words here and whole vectors on the host."""


class Shape(NamedTuple):
    hash_bits: int = 13
    shortest_match: int = 5
    """Bases and qualities take only a few bits each, so a shorter match costs more than its literals."""


KERNELS = CudaFile(Path(__file__).with_suffix(".cu"), [Shape()])


def compress(stream: Transfers, text: DeviceArray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Make a block of each range between two bounds. Returns the blocks on the host, and their sizes."""
    xp = stream.xp
    count = len(bounds) - 1
    tokens = xp.empty(TOKEN_BYTES * len(text), np.uint8)
    inputs = text, stream.upload(bounds), tokens, xp.empty(PLAN_BYTES * count, np.uint8)
    planned = xp.empty(count, np.int64)
    KERNELS.launch("plan_blocks", Shape(), count, WARP, *inputs, planned)
    sizes = stream.download(planned).copy()
    offsets = offsets_of(sizes)
    out = xp.zeros(8 * (offsets[-1] // 8 + 1), np.uint8)
    KERNELS.launch("write_blocks", Shape(), count, WARP, *inputs, stream.upload(offsets), out)
    return stream.download(out[: offsets[-1]]), sizes
