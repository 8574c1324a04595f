"""What the simulators in ``cpu`` and ``gpu`` both offer.

They draw the same random numbers and differ only in rounding, which in time makes their runs part. Each of them repeats
its own runs exactly.
"""

from typing import Protocol

import numpy as np

from gpubio.cell.data.arrays import Log, Particles, Task
from gpubio.runtime.jobs.job import Job


class Batch(Protocol):
    """Replicates that advance together."""

    def __init__(self, job: Job, task: Task) -> None: ...

    def advance(self, step: int) -> np.ndarray:
        """Run each replicate up to ``step``, or until it fails. Return their ``PROGRESS`` records."""

    def log(self, records: int) -> Log:
        """Return what has been recorded so far, with this many records of counts."""

    def variables(self) -> np.ndarray:
        """Return each replicate's variables as they now stand."""

    def particles(self, replicates: int) -> list[Particles]:
        """Return the particles of the first ``replicates``, on the host."""


def start(job: Job, task: Task) -> Batch:
    if job.device.kind == "gpu":
        from gpubio.cell.gpu.batch import GpuBatch

        return GpuBatch(job, task)
    from gpubio.cell.cpu.batch import CpuBatch

    return CpuBatch(job, task)
