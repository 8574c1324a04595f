"""An estimate's pieces on a cluster or with a checkpoint: each variant's rounds, and then further sets of chains."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gpubio.pbn.data.dynamics import Dynamics
from gpubio.pbn.method import estimator
from gpubio.pbn.method.compiler import Compiled
from gpubio.pbn.method.estimator import Estimates, Goal
from gpubio.pbn.method.sampler import Clamps, Sampler, SetName, sets_to_fill
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.pieces import Plain, Shared, Work


class SpreadSampler:
    """Offers what ``estimator.LocalSteps`` does."""

    def __init__(self, sampler: Sampler, seed: int, variants: Sequence[Clamps], goal: Goal) -> None:
        """Each worker makes one like ``sampler``."""
        assert sampler.job.spread
        self._job = sampler.job
        self._spread = sampler.job.spread
        self.meter = sampler.meter
        self._stages = self.updates = 0
        self._least = functools.partial(sets_to_fill, width=sampler.width)
        settings = (seed, sampler.width, sampler.own_starts)
        goal = dataclasses.replace(goal, admit=_admit_all)
        self._spread.share(Shared(_Prepared, (sampler.dynamics, sampler.compiled, settings, variants, goal)))

    def first_rounds(self, found: Estimates, show: Callable[[Estimates], None]) -> None:
        for result in self._over("rounds", _rounds, range(len(found.steps))):
            found.set_rows(result.pop("first"), result)
            show(found)

    def more_sets(self, names: np.ndarray, steps: int) -> Iterator[np.ndarray]:
        self._stages += 1
        for result in self._over(f"sets {self._stages}", functools.partial(_sets, steps), names):
            yield result["means"]

    def _over(self, stage: str, work: Work, units: range | np.ndarray) -> Iterator[Plain]:
        """These stages share one progress bar, so none may show its own share."""
        results = self._spread.over(stage, work, units, self._least)
        while True:
            with self._job.fraction_held():
                result = next(results, None)
            if result is None:
                return
            self.updates += result["updates"]
            self.meter.add(result.pop("updates"))
            yield result


class _Prepared:
    def __init__(
        self,
        job: Job,
        dynamics: Dynamics,
        compiled: Compiled,
        settings: tuple[int, int, bool],
        variants: Sequence[Clamps],
        goal: Goal,
    ) -> None:
        self.sampler = Sampler(job, dynamics, compiled, *settings)
        self.variants = variants
        self.goal = goal

    def updates(self) -> int:
        """Since the last call."""
        count = self.sampler.updates
        self.sampler.updates = 0
        return int(count)


def _admit_all(_work: float) -> None:
    """The client has judged the cost."""


def _rounds(own: _Prepared, numbers: range) -> Iterator[Plain]:
    own.updates()
    found = Estimates(len(numbers), own.sampler.queries, own.sampler.width, own.goal.confidence)
    estimator.run_rounds(
        own.sampler, [SetName(v, 0, own.variants[v]) for v in numbers], own.goal, found, lambda _: None
    )
    yield found.rows() | {"first": numbers.start, "updates": own.updates()}


def _sets(steps: int, own: _Prepared, names: np.ndarray) -> Iterator[Plain]:
    own.updates()
    for means in estimator.LocalSteps(own.sampler, own.variants, own.goal).more_sets(names, steps):
        yield {"means": means, "updates": own.updates()}
