"""The kernels that ``cpu`` and ``gpu`` both offer. All but the bias and Forward filters give the same bits on both."""

from typing import Protocol

import numpy as np

from gpubio.hmmsearch.data.profiles import ProfileScores
from gpubio.hmmsearch.data.sequences import DeviceBatch, Pairs
from gpubio.hmmsearch.data.spans import SpanInputs, Workers
from gpubio.runtime.compute.devices import Device, DeviceArray
from gpubio.runtime.jobs.job import Job


class Filters(Protocol):
    """The kernels for one group of profiles."""

    def ssv(self, targets: DeviceBatch) -> DeviceArray:
        """Return the score of the best ungapped segment, as uint8 profiles x targets, exact below SSV_EXACT_BELOW."""

    def msv(self, targets: DeviceBatch, pairs: Pairs) -> np.ndarray:
        """Return each pair's highest MSV cell. If any cell overflows, return one that does."""

    def viterbi(self, targets: DeviceBatch, pairs: Pairs) -> np.ndarray:
        """Return each pair's highest Viterbi match cell. If any cell overflows, return one that does."""

    def bias(self, targets: DeviceBatch, pairs: Pairs) -> np.ndarray:
        """Return the nats that each target gains by having regions of the profile's mean composition."""

    def forward(self, targets: DeviceBatch, pairs: Pairs) -> np.ndarray:
        """Return each pair's Forward score, in nats."""


class Domains(Protocol):
    """The kernels of domain definition. They fill the arrays that they get, which are on the host.

    Each writes a span's items from the index ``items`` on, and sets its ``count`` and its Forward score, ``nats``.
    """

    most_nodes: int
    """The longest profile that they take."""

    def load(self, inputs: SpanInputs) -> SpanInputs:
        """Put the profiles and the residues on the device, as the other methods take them."""

    def find_regions(self, inputs: SpanInputs, spans: np.ndarray, regions: np.ndarray) -> None:
        """Find the regions of whole targets, by Forward, Backward and posterior decoding."""

    def sample(
        self, inputs: SpanInputs, spans: np.ndarray, random: int, segments: np.ndarray, odds: np.ndarray
    ) -> None:
        """Sample alignments of regions, each from the generator's state ``random``.

        ``odds`` starts as zeros, and gets each residue's null2 odds, summed over the samples.
        """

    def align(self, inputs: SpanInputs, spans: np.ndarray, columns: np.ndarray, odds: np.ndarray) -> None:
        """Align envelopes, with their columns in reverse. ``odds`` gets the null2 odds of each amino acid."""


def filters_for(job: Job, scores: ProfileScores) -> Filters:
    """Lay the scores out for the job's device."""
    if job.device.kind == "gpu":
        from gpubio.hmmsearch.gpu.filters import GpuFilters

        return GpuFilters(job, scores)
    from gpubio.hmmsearch.cpu.filters import CpuFilters

    return CpuFilters(job, scores)


def domains_on_host(workers: Workers) -> Domains:
    """Return the kernels of the host's cores, which define domains on either device. Threads may share them."""
    from gpubio.hmmsearch.cpu.domains import CpuDomains

    return CpuDomains(workers)


def domains_on_card(device: Device, count: int) -> list[Domains]:
    """Return the card's kernels for each of this many threads. The CPU has none."""
    if device.kind != "gpu":
        return []
    from gpubio.hmmsearch.gpu.domains import GpuDomains

    return [GpuDomains(device, number) for number in range(count)]
