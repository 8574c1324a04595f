"""Launching mate rescue."""

from pathlib import Path

import numpy as np

from gpubio.align.data.alignments import HIT
from gpubio.align.gpu.stream import EXAMPLE_COSTS, WARP, Stream
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.compute.devices import DeviceArray

WARPS = 4
KERNELS = CudaFile(Path(__file__).with_suffix(".cu"), EXAMPLE_COSTS)


def scan(stream: Stream, windows: np.ndarray) -> DeviceArray:
    count = len(windows)
    hits = stream.room("scanned", 2 * len(windows), HIT)
    arguments = stream.reference.planes, *stream.batch, stream.upload("windows", windows), count, hits
    KERNELS.launch("scan", stream.costs, blocks_for(count, WARPS), WARPS * WARP, *arguments)
    return hits[: 2 * count * HIT.itemsize]
