"""What a search will cost, and the pieces that it is cut into."""

import dataclasses
import math
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from pyhmmer.plan7 import HMM

from gpubio.hmmsearch.data.sequences import Batch
from gpubio.hmmsearch.method.domains import DomainFinder
from gpubio.hmmsearch.method.filters import Cascade, Sieve
from gpubio.hmmsearch.reading.targets import Targets
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.errors import roughly
from gpubio.runtime.jobs import trials
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import LONG_JOB_SECONDS, Estimate

NODES_PER_GROUP = 2**18
PAIRS_PER_PIECE = 2**22
FEWEST_RESIDUES = 2**16
MOST_RESIDUES = 2**25
BYTES_PER_NODE = 520
BYTES_PER_PIECE = 400e6
# Cells (nodes x residues) a second, rounded down from the Pfam job. The last two are for one thread.
GPU_RATE = 2e12
CPU_RATE = 5e10
DOMAIN_RATE = 5e10
UNFILTERED_RATE = 3e8
SECONDS_PER_PIECE = {"cpu": 0.25, "gpu": 0.05}  # the domains wait for a GPU's first piece
TRIAL_RESIDUES = 10_000
MOST_TRIAL_SECONDS = 0.3


class Pieces(NamedTuple):
    """A piece is one batch of targets against one group of profiles."""

    groups: list[slice]
    residues: int
    targets: int
    """The most in a batch."""


def pieces_for(device: Device, threads: int, lengths: Sequence[int]) -> Pieces:
    ends = np.cumsum(lengths)
    firsts = np.flatnonzero(np.diff((ends - lengths) // NODES_PER_GROUP, prepend=-1)).tolist()
    groups = [slice(*span) for span in zip(firsts, [*firsts[1:], len(lengths)], strict=True)]
    residues = _filter_rate(device.kind, threads) * SECONDS_PER_PIECE[device.kind] / min(ends[-1], NODES_PER_GROUP)
    most_profiles = max(group.stop - group.start for group in groups)
    return Pieces(
        groups, int(np.clip(residues, FEWEST_RESIDUES, MOST_RESIDUES)), max(1, PAIRS_PER_PIECE // most_profiles)
    )


def spread_pieces(workers: Sequence[tuple[str, int]], lengths: Sequence[int], residues: int, filters: bool) -> Pieces:
    """Of about a second on the slowest worker, and several for each."""
    pieces = pieces_for(Device("", ""), 1, lengths)
    seconds = max(_seconds_per_cell(kind, threads, filters) for kind, threads in workers)
    size = 1 / seconds / min(sum(lengths), NODES_PER_GROUP)
    size = min(size, residues * len(pieces.groups) / (4 * len(workers))) if residues else size
    return pieces._replace(residues=int(np.clip(size, FEWEST_RESIDUES // 8, MOST_RESIDUES)))


def estimate(job: Job, hmms: Sequence[HMM], database: Targets, sieve: Sieve) -> Estimate:
    """From a timed trial on the start of the database. A stream of unknown length has no time."""
    rough = _by_formula(*job.capacity, hmms, database, sieve)
    if not database.estimated_residues or not rough.fits:
        return rough
    with job.stage("timing a trial"):
        sample = database.sample()
        nodes = sum(hmm.M for hmm in hmms)

        def per_cell(device: Device, threads: int) -> float:
            return _seconds_per_cell(device.kind, threads, sieve.F3 < 1)

        # All profiles, if there is time, since a few of them may have most of the hits.
        stride = nodes * TRIAL_RESIDUES * per_cell(job.device, job.threads.count) / MOST_TRIAL_SECONDS
        tried = hmms[:: math.ceil(stride)]
        pieces = pieces_for(job.device, job.threads.count, [hmm.M for hmm in tried])
        seconds = Trial(job, tried, sieve, sample.batch, *pieces).seconds_for(database.estimated_residues)
    searching = trials.on_all_workers(job, seconds * nodes / sum(hmm.M for hmm in tried), per_cell)
    reading = sample.seconds_per_residue * database.estimated_residues
    # Reading goes on beside the search, if a core is free: the time lies between the larger and their sum.
    return dataclasses.replace(
        _by_formula(*job.capacity, hmms, database, sieve), seconds=math.hypot(searching, reading)
    )


def admit(job: Job, hmms: Sequence[HMM], database: Targets, sieve: Sieve, allow_long: bool) -> None:
    cost = _by_formula(*job.capacity, hmms, database, sieve)
    if not cost.fits:
        nodes = max(0, int((cost.free_memory - BYTES_PER_PIECE) / BYTES_PER_NODE))
        raise cost.too_big(f"Profiles of {nodes:,} nodes in all would fit: search with part of the file at a time.")
    if allow_long or not trials.could_be_long(cost.seconds):
        return
    if cost.seconds < trials.WORST_FORMULA_ERROR * LONG_JOB_SECONDS:  # or no trial could save it
        cost = estimate(job, hmms, database, sieve)
    if cost.is_long:
        raise cost.too_long("Use fewer profiles or sequences, more threads or a GPU, and leave the filters on.")


def _by_formula(device: Device, threads: int, hmms: Sequence[HMM], database: Targets, sieve: Sieve) -> Estimate:
    """Memory does not depend on the residues, which are streamed."""
    nodes = sum(hmm.M for hmm in hmms)
    residues = database.estimated_residues
    size = f"{nodes:,} profile nodes × {f'about {roughly(residues)}' if residues else 'a stream of'} residues"
    seconds = nodes * residues * _seconds_per_cell(device.kind, threads, sieve.F3 < 1)
    return Estimate(size, device.name, int(nodes * BYTES_PER_NODE + BYTES_PER_PIECE), device.free_memory(), seconds)


def _seconds_per_cell(kind: str, threads: int, filters: bool) -> float:
    return 1 / _filter_rate(kind, threads) + 1 / (threads * (DOMAIN_RATE if filters else UNFILTERED_RATE))


def _filter_rate(kind: str, threads: int) -> float:
    return GPU_RATE if kind == "gpu" else CPU_RATE * threads


PROBE_RESIDUES = 400  # one protein, which is quick even if every profile hits it
FIRST_RESIDUES_PER_THREAD = 10_000


class Trial:
    """``groups``, ``residues`` and ``targets`` cut it into pieces, as they do the search."""

    def __init__(
        self,
        job: Job,
        hmms: Sequence[HMM],
        sieve: Sieve,
        sample: Batch,
        groups: list[slice],
        residues: int,
        targets: int,
    ) -> None:
        self._job = job
        self._hmms = hmms
        self._sieve = sieve
        self._groups = groups
        self._most_residues = residues
        self._most_targets = targets
        # Shuffled, since a file's neighbours are alike.
        self._sample = sample.only(np.random.default_rng(0).permutation(np.flatnonzero(sample.lengths)))
        Cascade(job, hmms[:1], sieve)  # compiles the kernels that prepare a profile
        started = time.perf_counter()
        self._cascades = [Cascade(job, hmms[group], sieve) for group in groups]
        self._seconds_to_prepare = time.perf_counter() - started

    def seconds_for(self, residues: int) -> float:
        if not len(self._sample.codes):
            return self._seconds_to_prepare
        with self._job.fraction_held():
            self._search(PROBE_RESIDUES)  # compiles the filters
            started = time.perf_counter()
            self._search(PROBE_RESIDUES)
            probes = trials.TRIAL_SECONDS / max(time.perf_counter() - started, 1e-9)
        first = int(min(PROBE_RESIDUES * max(1, probes), FIRST_RESIDUES_PER_THREAD * self._job.threads.count))
        return self._seconds_to_prepare + trials.extrapolated(self._job, self._search, residues, first)

    def _search(self, residues: int) -> None:
        with DomainFinder(self._job, self._hmms, self._sieve, null2=True, seed=1) as finder:
            for whole in self._batches(residues):
                for cascade, group in zip(self._cascades, self._groups, strict=True):
                    for batch, outcome in cascade.run_in_parts(whole):
                        finder.add(batch, outcome.for_pyhmmer(group.start))
                    finder.keep_pace((0, 0))
            finder.finish()

    def _batches(self, residues: int) -> Iterator[Batch]:
        """Round and round the sample. The last target is cut to make up the number."""
        sample = self._sample
        first = 0
        while residues > 0:
            end = sample.starts[first] + min(residues, self._most_residues)
            last = min(int(np.searchsorted(sample.starts, end)), first + self._most_targets, len(sample.starts) - 1)
            batch = sample.part(first, last)
            yield batch._replace(codes=batch.codes[:residues], starts=np.minimum(batch.starts, residues))
            residues = residues - len(batch.codes)
            first = last % (len(sample.starts) - 1)
