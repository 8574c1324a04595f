"""Launching the kernel of gillespie.cu."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpubio.cell.data import network as layout
from gpubio.cell.data.network import COLUMNS, Ensemble, Network
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

THREADS = 64
TEAMS = THREADS // COLUMNS
MOST_SHARED_BYTES = 32 * 1024
MOST_ROWS_IN_REGISTERS = 16


class Variant(NamedTuple):
    has_switches: bool
    flows: bool
    in_shared: bool
    rows: int


KERNELS = CudaFile(
    Path(__file__).with_suffix(".cu"),
    variants=[Variant(False, False, True, 9), Variant(True, False, True, 0), Variant(True, True, False, 0)],
)


class GpuEnsemble:
    def __init__(self, job: Job, network: Network, ensemble: Ensemble, times: np.ndarray) -> None:
        self._job = job
        self._host = ensemble
        replicates, rows, species = ensemble.records.shape
        flows = bool(network.sizes["flows"][0])
        per_replicate = layout.padded_reactions(network) + species + 2 + flows * layout.scratch_size(network)
        per_replicate += (COLUMNS - per_replicate) % (2 * COLUMNS)  # Neighbouring teams then use different banks.
        in_shared = 8 * TEAMS * per_replicate <= MOST_SHARED_BYTES
        has_switches = flows or len(network.events) + len(network.timed) > 0
        # The kernel with switches takes longer to compile, so one of those serves models of any size.
        table_rows = layout.padded_reactions(network) // COLUMNS
        fixed_rows = 0 if has_switches or table_rows > MOST_ROWS_IN_REGISTERS else table_rows
        self._variant = Variant(has_switches, flows, in_shared, fixed_rows)
        self._shared_bytes = 8 * TEAMS * per_replicate * in_shared
        self._blocks = blocks_for(replicates, TEAMS)
        self._arrays = {
            name: job.xp.empty(array.nbytes, np.uint8) if name in ("records", "variables") else self._upload(array)
            for name, array in ensemble._asdict().items()
        }
        memory = job.xp.empty(0 if in_shared else self._blocks * TEAMS * per_replicate, np.float64)
        sizes = replicates, len(network.propensities), species, ensemble.state.shape[1], per_replicate, rows
        self._arguments = *map(self._upload, network), *self._arrays.values(), memory, self._upload(times), *sizes

    def advance(self, rows: int, steps: int) -> np.ndarray:
        arguments = *self._arguments, rows, steps
        KERNELS.launch("advance", self._variant, self._blocks, THREADS, *arguments, shared_bytes=self._shared_bytes)
        return self._job.download(self._arrays["progress"]).view(layout.PROGRESS)

    def on_host(self) -> Ensemble:
        for array, target in zip(self._arrays.values(), self._host, strict=True):
            if target.size:
                self._job.download_into(array, _bytes_of(target))
        return self._host

    def _upload(self, array: np.ndarray) -> DeviceArray:
        return self._job.upload(_bytes_of(array))


def _bytes_of(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)
