"""Launching the gapped extension."""

import collections
from pathlib import Path

from gpubio.align.data.alignments import HIT, NARROW_BAND, WIDE_BAND
from gpubio.align.data.scoring import Costs
from gpubio.align.gpu.stream import EXAMPLE_COSTS, Stream
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.compute.devices import DeviceArray

THREADS = 64

Shape = collections.namedtuple("Shape", ("width", *Costs._fields))  # type: ignore[misc]
KERNELS = CudaFile(
    Path(__file__).with_suffix(".cu"),
    [Shape._make((NARROW_BAND, *EXAMPLE_COSTS[0])), Shape._make((WIDE_BAND, *EXAMPLE_COSTS[1]))],
)


def extend(stream: Stream, hits: DeviceArray, rows: DeviceArray, count: DeviceArray, width: int) -> None:
    """Replace the hits in the first ``count`` rows by their extensions, where those score more."""
    blocks = blocks_for(hits.nbytes // HIT.itemsize, THREADS)  # only the card knows the count
    arguments = stream.reference.planes, *stream.batch, rows, count, hits
    KERNELS.launch("extend", Shape._make((width, *stream.costs)), blocks, THREADS, *arguments)
