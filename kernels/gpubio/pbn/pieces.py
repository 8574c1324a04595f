"""Splits the sampling of a steady state or a screen into pieces, and merges what they find.

In the first stage, a unit of work is one variant, whose first set of chains runs until it has converged. In each later
stage, a unit is one further set of chains.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpubio.pbn import sizing
from gpubio.pbn.data.dynamics import Dynamics, Variant
from gpubio.pbn.data.network import Queries
from gpubio.pbn.method import estimator
from gpubio.pbn.method.compiler import Compiled, compile_network
from gpubio.pbn.method.estimator import SPARE_SETS, Estimates, StoppingRule
from gpubio.pbn.method.sampler import GROUPS_PER_SET, LARGE_GROUP, SMALL_GROUP, ChainSet, Sampler, sets_to_fill
from gpubio.pbn.options import SamplingOptions
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import Estimate
from gpubio.runtime.jobs.pieces import Least, Plain, Shared, Work, fingerprint


class LongRunSampling:
    """Samples the long-run probabilities of some queries in each variant of a network."""

    def __init__(
        self, job: Job, dynamics: Dynamics, queries: Queries, variants: Sequence[Variant], options: SamplingOptions
    ) -> None:
        self._job = job
        self._queries = queries
        self._variants = variants
        self._options = options
        self._rule = StoppingRule.of(options, dynamics)
        group_size = LARGE_GROUP if len(variants) == 1 else SMALL_GROUP
        compiled = compile_network(dynamics, queries)
        self._sampler = Sampler(job, dynamics, compiled, options.seed, group_size, dynamics.depends_on_start)
        self._estimates = Estimates(len(variants), len(queries.literals), group_size, options.confidence)
        self._sets_to_fill = functools.partial(sets_to_fill, group_size=group_size)
        self.trajectory_steps = 0
        """The steps of all trajectories in the finished pieces, wherever those ran."""

    @property
    def trajectories(self) -> int:
        return int(self._estimates.groups.sum()) // GROUPS_PER_SET * self._sampler.trajectories_per_set

    def estimate(self) -> Estimate:
        return sizing.estimate_long_run(self._sampler, self._variants, self._rule)

    def run(self, show: Callable[[Estimates], None]) -> Estimates:
        """``show`` gets the estimates each time that they have changed."""
        sizing.check_long_run(self._sampler, self._variants, self._rule)
        self._begin()
        self._run_first_sets(show)
        self._add_sets(show)
        self._job.report(1)
        return self._estimates

    def _begin(self) -> None:
        dynamics = self._sampler.dynamics
        # Method 1 knew no initial levels, and its default noise was always exclusive.
        has_newer_default = dynamics.is_noise_automatic and dynamics.noise != "exclusive"

        def identity() -> dict[str, Any]:
            parameters = dynamics.parameters()
            if has_newer_default:
                del parameters["noise"]
            return {
                **parameters,
                "precision": self._options.precision,
                "confidence": self._options.confidence,
                "max_steps": self._options.max_steps,
                "queries": self._queries.texts,
                "model": dynamics.network._sha256,
                "seed": self._options.seed,
                "screened clamps": fingerprint(self._variants),
            }

        method = 2 if has_newer_default or dynamics.network._initial_levels else 1
        self._job.executor.begin("pbn", identity, method=method)

    def _run_first_sets(self, show: Callable[[Estimates], None]) -> None:
        sampler = self._sampler
        executor = self._job.executor
        usual_steps, usual_sets = self._rule.usual_size(sampler)

        def expect_the_rest() -> None:
            steps = estimator.steps_left(self._estimates, self._rule, usual_steps * usual_sets)
            sampler.progress.expect(steps * sampler.trajectories_per_set)

        def take(first: int, rows: dict[str, np.ndarray]) -> None:
            self._estimates.set_rows(first, rows)
            expect_the_rest()
            show(self._estimates)

        settings = (sampler.seed, sampler.group_size, sampler.independent_starts)
        shared = Shared(_prepare, (sampler.dynamics, sampler.compiled, *settings, self._variants, self._rule))
        executor.share(shared, prepared=_Worker(sampler, self._variants, self._rule, after_round=take))
        expect_the_rest()
        # A piece lasts as long as its slowest variant, so pieces are small only where that has a use.
        is_split = executor.has_cluster or executor.has_checkpoint
        least = self._sets_to_fill if is_split else lambda *_: len(self._variants)
        for result in self._results("rounds", _converge, range(len(self._variants)), least):
            take(result["first"], {name: result[name] for name in Estimates.STORED})

    def _add_sets(self, show: Callable[[Estimates], None]) -> None:
        estimates = self._estimates
        stages = (f"sets {number}" for number in itertools.count(1))
        while (wanted := estimator.sets_still_needed(estimates, self._rule)).any():
            work = float(wanted @ estimates.steps.astype(float)) * self._sampler.trajectories_per_set
            sizing.check_further_work(self._sampler, work)
            self._sampler.progress.expect(SPARE_SETS * work)  # the sets may prove too few
            # A new set runs for as long as its variant's first did, and the sets of a batch must be equally long.
            for steps in np.unique(estimates.steps[wanted > 0]).tolist():
                sets = _next_sets(estimates, np.where(estimates.steps == steps, wanted, 0))
                variants = iter(sets[:, 0].tolist())
                for result in self._results(
                    next(stages), functools.partial(_run_sets, steps), sets, self._sets_to_fill
                ):
                    for means in result["means"]:
                        estimates.add_set(next(variants), means)
                    show(estimates)

    def _results(self, stage: str, work: Work, units: range | np.ndarray, least: Least) -> Iterator[Plain]:
        """All stages share one progress bar. Work in this process has moved it already, and other work does so here."""
        progress = self._sampler.progress
        for result in self._job.executor.over(stage, work, units, least, progress="own"):
            self.trajectory_steps += result["updates"]
            progress.add(max(0, self.trajectory_steps - progress.done))
            yield result


def _next_sets(estimates: Estimates, counts: np.ndarray) -> np.ndarray:
    """The variant and the number of each new set, where each variant gets ``counts`` more."""
    variants = np.arange(len(counts)).repeat(counts)
    places = np.arange(len(variants)) - (counts.cumsum() - counts).repeat(counts)
    return np.column_stack([variants, estimates.groups[variants, 0] // GROUPS_PER_SET + places])


@dataclass(frozen=True)
class _Worker:
    """What a process needs to run pieces."""

    sampler: Sampler
    variants: Sequence[Variant]
    rule: StoppingRule
    after_round: Callable[[int, dict[str, np.ndarray]], None]
    """Gets the first variant of an unfinished piece, and the piece's estimates so far."""


def _prepare(
    job: Job,
    dynamics: Dynamics,
    compiled: Compiled,
    seed: int,
    group_size: int,
    independent_starts: bool,
    variants: Sequence[Variant],
    rule: StoppingRule,
) -> _Worker:
    sampler = Sampler(job, dynamics, compiled, seed, group_size, independent_starts)
    return _Worker(sampler, variants, rule, after_round=lambda *_: None)


def _converge(worker: _Worker, variants: range) -> Iterator[Plain]:
    def after_round(so_far: Estimates) -> None:
        worker.after_round(variants.start, so_far.rows() | {"passes": so_far.passes})

    done_before = worker.sampler.progress.done
    sets = [ChainSet(variant, 0, worker.variants[variant]) for variant in variants]
    estimates = estimator.run_rounds(worker.sampler, sets, worker.rule, after_round)
    yield estimates.rows() | {"first": variants.start, "updates": worker.sampler.progress.done - done_before}


def _run_sets(steps: int, worker: _Worker, sets: np.ndarray) -> Iterator[Plain]:
    sampler = worker.sampler
    for first in range(0, len(sets), sampler.sets_per_batch):
        done_before = sampler.progress.done
        batch = sets[first : first + sampler.sets_per_batch].tolist()
        chains = sampler.start([ChainSet(variant, number, worker.variants[variant]) for variant, number in batch])
        means = sampler.second_half_means(chains, steps)
        del chains  # or two batches would be in memory at once
        yield {"means": means, "updates": sampler.progress.done - done_before}
