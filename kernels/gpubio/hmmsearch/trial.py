"""Timing the filters and the domains on a sample of the targets."""

import time
from collections.abc import Iterator, Sequence

import numpy as np
from pyhmmer.plan7 import HMM

from gpubio.hmmsearch.batches import Batch
from gpubio.hmmsearch.cascade import Cascade, Sieve
from gpubio.hmmsearch.domains import DomainFinder
from gpubio.runtime.jobs import trials
from gpubio.runtime.jobs.job import Job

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
