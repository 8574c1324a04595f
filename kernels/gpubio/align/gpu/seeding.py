"""Launching the seeding of reads."""

import collections
from pathlib import Path

import numpy as np

from gpubio.align.data.alignments import HIT, REPEATS
from gpubio.align.data.scoring import Costs
from gpubio.align.data.seed_tables import Seeding, SeedPass
from gpubio.align.gpu.stream import EXAMPLE_COSTS, WARP, Stream
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.compute.devices import DeviceArray

WARPS = 2
USUAL_HITS = 16

Shape = collections.namedtuple("Shape", Seeding._fields + Costs._fields)  # type: ignore[misc]
KERNELS = CudaFile(
    Path(__file__).with_suffix(".cu"),
    [
        Shape._make(Seeding.main(False, False) + EXAMPLE_COSTS[0]),
        Shape._make(Seeding.short(True, 1) + EXAMPLE_COSTS[1]),
    ],
)


def seed(stream: Stream, chosen: np.ndarray, seed_pass: SeedPass) -> tuple[DeviceArray, np.ndarray]:
    table = stream.reference.tables[seed_pass.table]
    count = len(chosen)
    inputs = (
        stream.reference.planes,
        *table[1:],
        *stream.batch,
        stream.name_hashes,
        stream.upload("chosen", chosen),
        count,
    )
    counter = stream.room("counter", 1, np.int32)
    repeats = stream.room("repeats", count, REPEATS)
    room = 0
    used = max(count * USUAL_HITS, 2**19)
    while used > room:
        room = used
        hits = stream.room("seeded", used, HIT)
        counter.data.memset_async(0, counter.nbytes, stream.cuda_stream)
        arguments = *inputs, *seed_pass.views, seed_pass.cap, seed_pass.samples, room, counter, hits, repeats
        KERNELS.launch(
            "seed_reads", Shape._make(table.seeding + stream.costs), blocks_for(count, WARPS), WARPS * WARP, *arguments
        )
        counted = stream.download("counter", counter, 1, np.int32)
        summaries = stream.download("repeats", repeats, count, REPEATS)
        stream.wait()
        used = int(counted[0])
    return hits[: used * HIT.itemsize], summaries.copy()
