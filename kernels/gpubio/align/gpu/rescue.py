"""Launching the search for mates."""

from pathlib import Path

import numpy as np

from gpubio.align.backend import HIT
from gpubio.align.gpu.stream import EXAMPLE_COSTS, WARP, Lane
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for

WARPS = 4
KERNELS = CudaFile(Path(__file__).with_suffix(".cu"), EXAMPLE_COSTS)


def scan(lane: Lane, windows: np.ndarray) -> np.ndarray:
    count = len(windows)
    hits = lane.room("scanned", 2 * len(windows), HIT)
    arguments = lane.reference.planes, *lane.batch, lane.upload("windows", windows), count, hits
    KERNELS.launch("scan", lane.costs, blocks_for(count, WARPS), WARPS * WARP, *arguments)
    found = lane.download("scanned", hits, 2 * count, HIT)
    lane.wait()
    return found
