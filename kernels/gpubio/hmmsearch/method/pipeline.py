"""The search of one batch of targets: first the filters, and then the domains of the pairs that remain."""

import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import Future

from pyhmmer.plan7 import HMM

from gpubio.hmmsearch.data.sequences import Batch
from gpubio.hmmsearch.method.domains import BatchHits, DomainFinder
from gpubio.hmmsearch.method.filters import FilterCascade
from gpubio.hmmsearch.options import DomainOptions, FilterOptions
from gpubio.runtime.jobs.job import Job

Group = tuple[int, int]
"""A range of profiles that are filtered together: the index of the first, and one past the last."""

MOST_TASKS_BEHIND_A_GPU = 200


class SearchPipeline:
    """The profiles, ready on the job's device, and the threads that define domains."""

    def __init__(
        self, job: Job, hmms: Sequence[HMM], filters: FilterOptions, domains: DomainOptions, is_scan: bool = False
    ) -> None:
        self._job = job
        self._hmms = hmms
        self._filters = filters
        self._cascades: dict[Group, FilterCascade] = {}
        self._finder = DomainFinder(job, hmms, filters, domains, is_scan)
        # A worker of a cluster never closes its pipeline, but only drops it.
        self.close = weakref.finalize(self, self._finder.close)

    def cascade(self, group: Group) -> FilterCascade:
        """Return the filters of a group of profiles, which are prepared when first asked for."""
        if group not in self._cascades:
            with self._job.timed("preparing profiles"):
                self._cascades[group] = FilterCascade(self._job, self._hmms[slice(*group)], self._filters)
        return self._cascades[group]

    def start(self, group: Group, batch: Batch) -> Future[list[BatchHits]]:
        """Filter a batch, and return while its domains are still being defined."""
        return self._finder.submit(batch, group[0], self.cascade(group).run(batch))

    def wait_for_room(self) -> Iterator[float]:
        """Wait until the next batch should be filtered, and keep yielding the share of the wait that is over.

        On the CPU the filters share the domains' cores, so they wait for the last run. A GPU may run far ahead.
        """
        is_on_cpu = self._job.device.kind == "cpu"
        return self._finder.wait(min(1, self._job.threads.count - 1) if is_on_cpu else MOST_TASKS_BEHIND_A_GPU)

    def wait_for_all(self) -> Iterator[float]:
        """Wait for the domains of every batch, and keep yielding the share of the wait that is over."""
        return self._finder.wait(0)
