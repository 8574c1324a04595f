"""What ``cpu`` and ``gpu`` both offer. They give the same bits."""

from collections.abc import Callable
from typing import Protocol

from gpubio.pbn.data.arrays import Chains, Program
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

Advance = Callable[[Chains, int, int, DeviceArray], None]
"""Takes chains, looks, stride and counts. ``looks`` times, it runs ``stride`` steps and then adds the trajectories in
which each counted literal is true to the counts, which are int32, tiles x literals x words."""


class Kernels(Protocol):
    def prepare(self, job: Job, program: Program) -> Advance:
        """``program`` is on the host."""


def kernels(job: Job) -> Kernels:
    if job.device.kind == "gpu":
        from gpubio.pbn import gpu

        return gpu
    from gpubio.pbn.cpu import simulate

    return simulate
