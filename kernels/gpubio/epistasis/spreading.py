"""A search's pieces on a cluster or with a checkpoint: the folds' filters, combinations and permutations."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpubio.epistasis import significance
from gpubio.epistasis.combinations import Combinations
from gpubio.epistasis.contest import Contest
from gpubio.epistasis.filtering import rank_snps
from gpubio.epistasis.leaders import Leaders
from gpubio.epistasis.planning import Plan
from gpubio.epistasis.problem import Task, prepare
from gpubio.epistasis.relief import Likeness, compare_samples
from gpubio.epistasis.searching import observed_planes
from gpubio.epistasis.shuffles import Shuffles
from gpubio.runtime.jobs.executor import Executor
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.pieces import Plain, Shared, fingerprint

FEWEST_COMBINATIONS = 2**12


class SpreadSearch:
    def __init__(self, spread: Executor, plan: Plan) -> None:
        data, outcome, options, _ = plan.task
        seed = plan.seed
        has_own_folds = plan.has_own_folds
        self._spread = spread
        self._seed = seed
        self._has_own_folds = has_own_folds
        self._shared: Task | None = None
        # Sums of a trait's values are rounded differently on each kind of device.
        self._kind = None if outcome.values is None else (spread.cluster_capacity or (spread._job.device,))[0].kind
        names = np.frombuffer(hashlib.sha256("\n".join(data.snps).encode()).digest(), np.uint8)
        identity = dataclasses.asdict(options) | {
            "seed": seed,
            "kind of device": self._kind,
            "genotypes": fingerprint(data.packed, names, *data.wide.values()),
            "trait or covariates": fingerprint(data.trait, outcome.addends),
            "own folds": fingerprint(outcome.fold) if has_own_folds else None,
        }
        if options.missing == "draw" and plan.cleaned.undrawn is None:
            identity["missing"] = "level"  # the same pieces, since no call is missing
        is_done_in_each_fold = options.filters(len(data.snps)) or outcome.fold_values is not None
        spread.begin("epistasis", lambda: identity, method=2 if is_done_in_each_fold else 1)

    def rankings(self, task: Task, folds: list[int | None]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """As ``filtering.rank_snps``, for each of ``folds``. Only the ranking of all samples is whole."""
        self._share(task)
        for result in self._spread.over("filter", _rank, folds, lambda *_: 1):
            yield result["scores"], result["ranking"]

    def leaders(self, task: Task, stage: str, combinations: Combinations, show: Callable[[Leaders], None]) -> Leaders:
        self._share(task)
        leaders = Leaders(1, task.options.folds, task.options.top)
        work = functools.partial(_contend, combinations.order)
        for result in self._spread.over(stage, work, range(combinations.count), lambda *_: FEWEST_COMBINATIONS):
            leaders.merge(**result)
            show(leaders)
        return leaders

    def null_models(self, task: Task) -> Iterator[list[significance.Repeat]]:
        self._share(task)
        work = functools.partial(_permute, self._has_own_folds)
        for result in self._spread.over("permutations", work, range(task.options.permutations), lambda *_: 1):
            yield [tuple(repeat) for repeat in result["repeats"]]

    def _share(self, task: Task) -> None:
        if task is not self._shared:
            bare: Any = {"samples": (), "levels": _no_levels, "snps": list(task.genotypes.snps)}
            sent = task._replace(genotypes=dataclasses.replace(task.genotypes, **bare))
            self._spread.share(Shared(_Prepared, (sent, self._seed), self._kind))
            self._shared = task


class _Prepared:
    def __init__(self, job: Job, task: Task, seed: int) -> None:
        self.job = job
        self.task = task
        self.seed = seed
        self.problem = prepare(job, *task)
        self.likeness: Likeness | None = None
        self.contest: Contest | None = None
        self.shuffles: Shuffles | None = None


def _no_levels(_snp: int) -> tuple[str, ...]:
    return ()


def _rank(own: _Prepared, folds: list[int | None]) -> Iterator[Plain]:
    own.likeness = own.likeness or compare_samples(own.job, own.task.genotypes)
    for fold in folds:
        scores, ranking = rank_snps(own.job, own.task, own.likeness, fold)
        needed = slice(None if fold is None else own.task.options.keep)
        yield {"scores": scores[needed], "ranking": ranking[needed]}


def _contend(order: int, own: _Prepared, ranks: range) -> Iterator[Plain]:
    """A worker keeps its bars, so it returns the leaders of all its pieces so far. Merging them twice does no harm."""
    if own.contest is None or own.contest.combinations.order != order:
        combinations = Combinations(own.problem.study.snps, order)
        planes = observed_planes(own.job, own.problem)
        own.contest = Contest(own.job, own.problem, planes, combinations, own.problem.missing[0], own.task.options.top)
    leaders = own.contest.run(ranks, lambda *_: own.job.report())
    yield {name: getattr(leaders, name).copy() for name in ("bars", "winners", "top_keys", "top_scores")}


def _permute(has_own_folds: bool, own: _Prepared, repeats: range) -> Iterator[Plain]:
    own.contest = None
    own.shuffles = own.shuffles or Shuffles(own.problem, own.task.outcome, own.task.options, own.seed, has_own_folds)
    for batch in significance.null_models(own.job, own.task, own.problem, own.shuffles, repeats):
        yield {"repeats": [[int(order), *rest] for order, *rest in batch]}
