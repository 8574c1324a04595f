"""Launches linkage.cu."""

from pathlib import Path

import numpy as np

from gpubio.coexpression.data import Merges
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

KERNELS = CudaFile(Path(__file__).with_suffix(".cu"))
BLOCK = 256
RESCAN_BLOCK = 1024
ROUNDS_PER_REPLAY = 64


def average_linkage(job: Job, work: DeviceArray) -> Merges:
    xp = job.xp
    leaves = len(work)
    processors = xp.cuda.Device().attributes["MultiProcessorCount"]
    size, nearest, partner, stale, kept, dropped, merged_size = xp.empty((7, leaves), np.int32)
    best, runner_up, merged_overlap = xp.empty((3, leaves), work.dtype)
    share = xp.empty(leaves)
    counters = xp.empty(3, np.int32)
    neighbours = (nearest, best, runner_up, stale, counters)

    def launch(name: str, grid: int, block: int, *arguments: DeviceArray) -> None:
        KERNELS.launch(name, work.dtype, grid, block, work, leaves, *neighbours, *arguments)

    def rescan_all(merges_done: int) -> None:
        launch("mark_all_stale", blocks_for(leaves, BLOCK), BLOCK, size, merges_done)
        launch("rescan", 2 * processors, RESCAN_BLOCK)

    def one_round() -> None:
        pairs = (partner, share, kept, dropped)
        launch("find_pairs", blocks_for(leaves, BLOCK), BLOCK, *pairs, size, merged_size, merged_overlap)
        launch("merge_pairs", 4 * processors, BLOCK, *pairs)
        launch("rescan", 2 * processors, RESCAN_BLOCK)

    counters.fill(0)
    rescan_all(0)
    one_round()  # loads the kernels, which may not happen during a capture
    # A round takes less time than Python needs to launch it. A graph records many rounds and replays them in one call.
    with xp.cuda.Stream(non_blocking=True) as recorder:
        recorder.begin_capture()
        try:
            for _ in range(ROUNDS_PER_REPLAY):
                one_round()
        finally:
            rounds = recorder.end_capture()

    done = 0
    while done < leaves - 1:
        rounds.launch()
        before = done
        done = int(job.download(counters)[0])
        if done == before:
            rescan_all(done)
        job.report(done / leaves)
    columns = (job.download(column)[:-1].astype(np.int64) for column in (kept, dropped, merged_size))
    return Merges._make([*columns, job.download(merged_overlap)[:-1].astype(np.float64)])
