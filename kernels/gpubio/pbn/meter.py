"""The progress of a stage whose length shows only as it goes."""

from gpubio.runtime.jobs.job import Job

MOST_BEFORE_THE_END = 0.99


class Meter:
    """Work is steps times trajectories. What is left of it shares what is left of the bar, which never goes back."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._shown = 0.0
        self._left = 0.0

    def expect(self, work: float) -> None:
        """From here to the stage's end."""
        self._left = work

    def add(self, work: float) -> None:
        """Cancel acts here."""
        if self._left <= 0:
            return self._job.report()
        self._shown += (MOST_BEFORE_THE_END - self._shown) * min(1, work / self._left)
        self._left -= work
        self._job.report(self._shown)
