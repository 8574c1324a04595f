"""Launching the gapped extension."""

import collections
from pathlib import Path

import numpy as np

from gpubio.align.data.alignments import HIT, NARROW_BAND, WIDE_BAND
from gpubio.align.data.scoring import Costs
from gpubio.align.gpu.stream import EXAMPLE_COSTS, Stream
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for

THREADS = 64

Shape = collections.namedtuple("Shape", ("width", *Costs._fields))  # type: ignore[misc]
KERNELS = CudaFile(
    Path(__file__).with_suffix(".cu"),
    [Shape._make((NARROW_BAND, *EXAMPLE_COSTS[0])), Shape._make((WIDE_BAND, *EXAMPLE_COSTS[1]))],
)


def extend(stream: Stream, hits: np.ndarray, width: int) -> np.ndarray:
    count = len(hits)
    on_card = stream.upload("extended", hits)
    arguments = stream.reference.planes, *stream.batch, count, on_card
    KERNELS.launch("extend", Shape._make((width, *stream.costs)), blocks_for(count, THREADS), THREADS, *arguments)
    found = stream.download("extended", on_card, count, HIT)
    stream.wait()
    return found
