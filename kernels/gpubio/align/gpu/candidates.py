"""Launching the extension of hits, and their merging into the candidates."""

import collections
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpubio.align.data import candidates, scoring
from gpubio.align.data.alignments import HIT, NARROW_BAND, WIDE_BAND
from gpubio.align.data.candidates import Candidates
from gpubio.align.data.rules import ANY_NUMBER, LISTED_SHARE, SECONDARY_SHARE, Rules
from gpubio.align.data.scoring import Costs
from gpubio.align.gpu import banded
from gpubio.align.gpu.stream import EXAMPLE_COSTS, Stream
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.compute.devices import DeviceArray

THREADS = 64
CONSTANTS = {
    "most_extended": candidates.MOST_EXTENDED,
    "poor": candidates.POOR,
    "close": candidates.CLOSE,
    "far_behind": candidates.FAR_BEHIND,
    "least_unaligned": candidates.LEAST_UNALIGNED,
    "runners_up": candidates.RUNNERS_UP,
    "min_hit_score": scoring.MIN_HIT_SCORE,
    "min_reported_score": scoring.MIN_REPORTED_SCORE,
    "any_number": ANY_NUMBER,
}

Shape = collections.namedtuple("Shape", (*Costs._fields, *CONSTANTS))  # type: ignore[misc]
KERNELS = CudaFile(
    Path(__file__).with_suffix(".cu"), [Shape._make((*costs, *CONSTANTS.values())) for costs in EXAMPLE_COSTS]
)


class OnCard(NamedTuple):
    """The arrays of ``Candidates``."""

    hits: DeviceArray
    starts: DeviceArray


def merge(
    stream: Stream, hits: DeviceArray, known: OnCard, old: OnCard, old_count: int, rules: Rules, name: str
) -> tuple[Candidates, OnCard]:
    """Return the new candidates on both sides, in the buffers of this name."""
    shape = Shape._make((*stream.costs, *CONSTANTS.values()))
    count = hits.nbytes // HIT.itemsize
    reads = stream.read_count
    lengths = stream.batch[-1]
    counters = stream.room("counters", 3 + reads, np.int32)
    counters.data.memset_async(0, 4 * (3 + reads), stream.cuda_stream)
    narrow_count, wide_count, used, rows_left = (counters[4 * number :] for number in range(4))
    chosen = stream.room("chosen rows", count, np.int32)
    for width, chosen_count in ((NARROW_BAND, narrow_count), (WIDE_BAND, wide_count)):
        band = width == WIDE_BAND, candidates.least_gap(stream.costs, width)
        arguments = hits, count, *known, lengths, *band, chosen_count, chosen, rows_left
        KERNELS.launch("choose", shape, blocks_for(count, THREADS), THREADS, *arguments)
        banded.extend(stream, hits, chosen, chosen_count, width)

    most = old_count + count
    blocks = blocks_for(reads, THREADS)
    lists = (
        stream.room("lists", most, HIT),
        *(stream.room(each, reads, np.int32) for each in ("places", "sizes", "sums")),
    )
    listing = (SECONDARY_SHARE, ANY_NUMBER) if rules.secondary else (LISTED_SHARE, rules.max_xa)
    inputs = hits, count, rows_left, *old, lengths, stream.name_hashes, reads, rules.unpaired_penalty, *listing
    KERNELS.launch("merge", shape, blocks, THREADS, *inputs, used, *lists)
    merged = OnCard(stream.room(name, most, HIT), stream.room(f"starts of {name}", reads + 1, np.int32))
    KERNELS.launch("gather", shape, blocks, THREADS, *lists, reads, *merged)
    # Copying as many as there could be is quicker than waiting to learn how many there are.
    found = stream.download(name, merged.hits, most, HIT)
    starts = stream.download(f"starts of {name}", merged.starts, reads + 1, np.int32)
    stream.wait()
    return Candidates(found[: starts[-1]], starts), merged
