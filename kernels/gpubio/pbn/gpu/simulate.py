"""Launching the simulator."""

from pathlib import Path
from typing import NamedTuple

from gpubio.pbn.backend import Advance
from gpubio.pbn.data.arrays import TILE, Chains, Program
from gpubio.pbn.gpu import generator
from gpubio.runtime.compute.cuda_kernels import CudaFile
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

FEWEST_TILES_PER_PROCESSOR = 3  # below which global memory is quicker, for it leaves room for more

KERNELS = CudaFile(Path(__file__).with_suffix(".cu"), variants=[])  # the tests make theirs from models


class Shape(NamedTuple):
    synchronous: bool
    noise: int
    rows: int
    work_rows: int
    queries: int
    in_shared: bool
    is_small: bool
    counts_in_registers: bool
    rules: str

    @classmethod
    def of(cls, program: Program, shared_bytes: int) -> "Shape":
        """``shared_bytes``: of a processor. Gates that stay in registers need no rows."""
        ways = generator.is_small(program), generator.counts_in_registers(program)
        work_rows = program.rows + 1 if all(ways) else program.work_rows
        in_shared = 4 * TILE * work_rows * FEWEST_TILES_PER_PROCESSOR <= shared_bytes
        sizes = (program.rows, work_rows, len(program.observer.counted))
        return cls(program.is_synchronous, program.noise.kind, *sizes, in_shared, *ways, generator.generate(program))


def prepare(job: Job, program: Program) -> Advance:
    shape = Shape.of(program, job.device.shared_bytes)
    noise = program.noise
    instructions, digits, nodes, clamps = map(job.upload, program.rules)
    flips = (noise.scale, noise.shift, job.upload(noise.targets), len(noise.targets), job.upload(noise.logarithms))
    _, counted, latched = map(job.upload, program.observer)
    model = (*flips, instructions, digits, nodes, len(nodes), clamps, len(clamps), counted, latched, len(latched))
    tile_bytes = 4 * TILE * shape.work_rows

    def advance(chains: Chains, looks: int, stride: int, counts: DeviceArray) -> None:
        overflow = 0 if shape.in_shared else job.xp.empty(len(counts) * tile_bytes, "uint8")
        arguments = (*chains, *model, looks, stride, counts, overflow)
        KERNELS.launch("advance", shape, len(counts), TILE, *arguments, shared_bytes=tile_bytes * shape.in_shared)
        job.device.synchronise()

    return advance
