"""What ``cpu`` and ``gpu`` both offer.

They draw the same random numbers and differ only in rounding, which in time parts their runs; each repeats itself.
"""

from typing import Protocol

import numpy as np

from gpubio.cell.data.arrays import Log, Particles, Task
from gpubio.runtime.jobs.job import Job


class Batch(Protocol):
    """Replicates that advance together."""

    def __init__(self, job: Job, task: Task) -> None: ...

    def advance(self, step: int) -> np.ndarray:
        """Run each up to ``step``, or to a bad law, growing buffers on the way. Returns their progress."""

    def log(self, records: int) -> Log:
        """So far, with the first ``records``."""

    def particles(self, replicates: int) -> list[Particles]:
        """Of the first ``replicates``, on the host."""


def start(job: Job, task: Task) -> Batch:
    if job.device.kind == "gpu":
        from gpubio.cell.gpu.batch import GpuBatch

        return GpuBatch(job, task)
    from gpubio.cell.cpu.batch import CpuBatch

    return CpuBatch(job, task)
