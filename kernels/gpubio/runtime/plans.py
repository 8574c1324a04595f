"""What every analysis does between reading its input and returning its result."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Annotated, Generic, TypeVar

from gpubio.runtime.compute.devices import count_cards
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import Estimate
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.jobs.progress import Progress
from gpubio.runtime.options import Changes, Without, keywords

Outcome = TypeVar("Outcome")


class BasePlan(Generic[Outcome]):
    """An analysis whose input has been read and checked, but which has not run.

    A subclass reads and checks in its ``__init__``, within ``_planning``, and keeps only data on the host. It then
    implements ``_estimate`` and ``_run``, either of which may be called any number of times.
    """

    def __init__(self, job_options: JobOptions) -> None:
        self._job_options = job_options
        self._planning_seconds: dict[str, float] = {}
        self._notes: list[str] = []

    @property
    def notes(self) -> list[str]:
        """What was assumed or left out while the input was read. The result will have these notes too."""
        return list(self._notes)

    def estimate(self, *, progress: Progress = False) -> Estimate:
        """The job's size, and the memory and seconds that it needs on this machine, from a short timed trial."""
        with open_local_job(dataclasses.replace(self._job_options, progress=progress)) as job:
            job.announce("timing a trial")
            return self._estimate(job)

    @keywords
    def run(self, *, changes: Annotated[Changes[JobOptions], Without({"device", "threads"})]) -> Outcome:
        """Carry the plan out, and return what the analysis' main function would. Options stay as they were planned."""
        with open_job(changes.applied_to(self._job_options)) as job:
            job.seconds |= self._planning_seconds
            return self._run(job)

    @contextlib.contextmanager
    def _planning(self) -> Iterator[Job]:
        """A job on this machine. The times of its stages go into the result."""
        with open_local_job(self._job_options) as job:
            yield job
        self._planning_seconds |= job.seconds

    def _estimate(self, job: Job) -> Estimate:
        raise NotImplementedError

    def _run(self, job: Job) -> Outcome:
        """Refuse a job that is too big, or too long unless ``job.allow_long``. Otherwise run it."""
        raise NotImplementedError


def open_local_job(options: JobOptions) -> Job:
    """With a cluster, ``device`` is that of the workers, and this process uses what it has."""
    device = "auto" if _has_cluster(options) and options.spec != "cpu" else options.device
    return Job(device, options.threads, options.progress, allow_long=options.allow_long)


@contextlib.contextmanager
def open_job(options: JobOptions) -> Iterator[Job]:
    """A job whose executor has the cluster and the checkpoint that the options name."""
    with open_local_job(options) as job:
        if options.checkpoint is not None:
            job.executor.use_checkpoint(options.checkpoint)
        if _has_cluster(options):
            from gpubio.runtime.cluster.clients import connected

            with job.stage("waiting for workers"):
                job.executor.use_cluster(connected(options.client, options.spec, options.threads, job.report))
        yield job


def _has_cluster(options: JobOptions) -> bool:
    return options.client is not None or (options.spec == "gpu:all" and count_cards() > 1)
