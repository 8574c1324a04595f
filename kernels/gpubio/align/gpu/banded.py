"""Launching the gapped alignments."""

import collections
from pathlib import Path

import numpy as np

from gpubio.align.backend import HIT, NARROW, WIDE
from gpubio.align.data.scoring import Costs
from gpubio.align.gpu.stream import EXAMPLE_COSTS, Lane
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for

THREADS = 64

Shape = collections.namedtuple("Shape", ("width", *Costs._fields))  # type: ignore[misc]
KERNELS = CudaFile(
    Path(__file__).with_suffix(".cu"),
    [Shape._make((NARROW, *EXAMPLE_COSTS[0])), Shape._make((WIDE, *EXAMPLE_COSTS[1]))],
)


def extend(lane: Lane, hits: np.ndarray, width: int) -> np.ndarray:
    count = len(hits)
    on_card = lane.upload("extended", hits)
    arguments = lane.reference.planes, *lane.batch, count, on_card
    KERNELS.launch("extend", Shape._make((width, *lane.costs)), blocks_for(count, THREADS), THREADS, *arguments)
    found = lane.download("extended", on_card, count, HIT)
    lane.wait()
    return found
