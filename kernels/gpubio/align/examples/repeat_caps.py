"""Measuring, on simulated reads, what the cap on repeats costs in speed and gains in accuracy."""

import functools
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import pandas as pd

from gpubio.align.api.inspection import judge_placements
from gpubio.align.api.mapping import map_reads
from gpubio.align.data.index import Index
from gpubio.align.examples.reads import simulate_reads
from gpubio.runtime.errors import InputError
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.options import Without, keywords
from gpubio.runtime.plans import open_local_job

ERROR_RATE = 0.01
SURE_MAPQ = 30
TIMINGS = 2


@keywords
def compare_repeat_caps(
    index: Index,
    *,
    caps: Sequence[int] = (1, 4, 16, 64, 200, 500),
    reads: int = 30_000,
    length: int = 100,
    job_options: Annotated[JobOptions, Without({"client", "checkpoint", "allow_long"})],
) -> pd.DataFrame:
    """Map simulated single reads, with 1% errors, under each ``repeat_cap``, and compare them with their origins.

    The table has a row for each cap: ``reads_per_second``, the shares of reads that are ``correct`` and that are
    ``sure`` (MAPQ 30 or more), and the number that are sure but ``misplaced``. So short a run gives only a rough speed.

    Args:
        index: The genome that the reads come from and are mapped to.
        caps: The caps to try.
        reads, length: The number of reads, and their length.
    """
    if not isinstance(index, Index):
        raise InputError(f"Cannot compare caps on a {type(index).__name__}. Give an Index, from build_index.")
    rows = []
    with open_local_job(job_options) as job, job.stage("comparing caps"), tempfile.TemporaryDirectory() as folder:
        library = "directional" if index.bisulfite else None
        simulated = simulate_reads(index, pairs=reads, length=length, error=ERROR_RATE, bisulfite=library)
        run = functools.partial(
            map_reads,
            index,
            simulated.reads,
            bisulfite=index.bisulfite,
            device=job_options.device,
            threads=job_options.threads,
            progress=lambda _: job.report(),
        )
        for cap in caps:
            judged = judge_placements(run(out=Path(folder, "reads.bam"), repeat_cap=cap).paths[0], simulated.truth)
            seconds = []
            for _ in range(TIMINGS):  # the run above may have compiled kernels
                started = time.perf_counter()
                run(repeat_cap=cap)
                seconds.append(time.perf_counter() - started)
            is_sure = judged["mapq"] >= SURE_MAPQ
            rows.append(
                {
                    "repeat_cap": cap,
                    "reads_per_second": reads / min(seconds),
                    "correct": judged["correct"].mean(),
                    "sure": is_sure.mean(),
                    "misplaced": int((is_sure & ~judged["correct"]).sum()),
                }
            )
            job.show_early("caps", pd.DataFrame(rows))
            job.report(len(rows) / len(caps))
    return pd.DataFrame(rows)
