"""Launching the seeding of reads."""

import collections
from pathlib import Path

import numpy as np

from gpubio.align.backend import HIT, REPEATS, Pass
from gpubio.align.data.scoring import Costs
from gpubio.align.data.seed_tables import Seeding
from gpubio.align.gpu.stream import EXAMPLE_COSTS, WARP, Lane
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for

WARPS = 2
USUAL_HITS = 16

Shape = collections.namedtuple("Shape", Seeding._fields + Costs._fields)  # type: ignore[misc]
KERNELS = CudaFile(
    Path(__file__).with_suffix(".cu"),
    [Shape._make(Seeding.main(False, False) + EXAMPLE_COSTS[0]), Shape._make(Seeding.fine(True, 1) + EXAMPLE_COSTS[1])],
)


def seed(lane: Lane, chosen: np.ndarray, how: Pass) -> tuple[np.ndarray, np.ndarray]:
    table = lane.reference.tables[how.table]
    count = len(chosen)
    inputs = lane.reference.planes, *table[1:], *lane.batch, lane.salts, lane.upload("chosen", chosen), count
    counter = lane.room("counter", 1, np.int32)
    repeats = lane.room("repeats", count, REPEATS)
    room = 0
    used = max(count * USUAL_HITS, 2**19)
    while used > room:
        room = used
        hits = lane.room("seeded", used, HIT)
        counter.data.memset_async(0, counter.nbytes, lane.stream)
        arguments = *inputs, *how.views, how.cap, how.samples, room, counter, hits, repeats
        KERNELS.launch(
            "seed_reads", Shape._make(table.seeding + lane.costs), blocks_for(count, WARPS), WARPS * WARP, *arguments
        )
        counted = lane.download("counter", counter, 1, np.int32)
        lane.wait()
        used = int(counted[0])
    results = lane.download("seeded", hits, used, HIT), lane.download("repeats", repeats, count, REPEATS)
    lane.wait()
    return results[0], results[1].copy()
