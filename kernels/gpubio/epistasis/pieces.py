"""A search's pieces on a cluster or with a checkpoint: the folds' filters, combinations and permutations."""

import dataclasses
import functools
import hashlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from gpubio.epistasis.data.combinations import Combinations
from gpubio.epistasis.data.genotypes import Genotypes
from gpubio.epistasis.method import permutation_test, quality_control, snp_selection
from gpubio.epistasis.method.exhaustive_search import Contest, Leaders
from gpubio.epistasis.method.model_selection import find_leaders, model_names, observed_planes
from gpubio.epistasis.method.permutation_test import Shuffles
from gpubio.epistasis.method.planning import Plan
from gpubio.epistasis.method.preparation import Problem, Task, prepare
from gpubio.epistasis.method.relief import Likeness, compare_samples
from gpubio.epistasis.method.snp_selection import Selection, rank_snps
from gpubio.runtime.compute.devices import DeviceArray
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

    def null_models(self, task: Task) -> Iterator[list[permutation_test.Repeat]]:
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
    for batch in permutation_test.null_models(own.job, own.task, own.problem, own.shuffles, repeats):
        yield {"repeats": [[int(order), *rest] for order, *rest in batch]}


SECONDS_BETWEEN_LEADER_BOARDS = 0.1
LEADERS_SHOWN = 10


def search_orders(
    job: Job, spread: SpreadSearch | None, task: Task, problem: Problem, planes: DeviceArray, fold_name: str = ""
) -> list[Leaders]:
    leaders = []
    for order in task.options.orders:
        stage = f"{fold_name}: order {order}" if fold_name else f"order {order}"
        job.announce(stage)
        with job.timed(f"order {order}"):
            board = _LeaderBoard(job, task.genotypes, order)
            if spread:
                leaders.append(spread.leaders(task, stage, board.combinations, functools.partial(board, None)))
            else:
                leaders.append(find_leaders(job, problem, planes, order, task.options.top, board))
    return leaders


def search_selection(job: Job, spread: SpreadSearch | None, task: Task, selection: Selection) -> list[Leaders]:
    def search_part(part: Task, fold_name: str) -> list[Leaders]:
        with job.timed("bit planes"):
            problem = prepare(job, *part)
            planes = observed_planes(job, problem)
        return search_orders(job, spread, part, problem, planes, fold_name)

    return selection.leaders(task, search_part)


def select_snps(
    job: Job, spread: SpreadSearch | None, task: Task, verdicts: pd.DataFrame | None
) -> tuple[Selection, pd.DataFrame]:
    """Run the Relief filter. Also gives the table of SNPs, which extends the quality filters' ``verdicts``."""
    keep = task.options.keep
    folds = [None, *snp_selection.held_out_folds(task)]
    rankings = spread.rankings(task, folds) if spread else _rankings(job, task, folds)
    scores, ranking = next(rankings)
    selection = Selection([np.sort(own[:keep]) for _, own in rankings], np.sort(ranking[:keep]))

    if verdicts is None:
        verdicts = pd.DataFrame({"snp": list(task.genotypes.snps), "status": quality_control.SEARCHED})
    rows = np.flatnonzero(verdicts["status"] == quality_control.SEARCHED)
    verdicts.loc[rows, "relief_score"] = scores
    verdicts.loc[rows[ranking], "relief_rank"] = np.arange(len(rows)) + 1
    verdicts.loc[rows[ranking[keep:]], "status"] = "filtered out"
    if selection.by_fold:
        verdicts["folds_kept"] = np.bincount(rows[np.concatenate(selection.by_fold)], minlength=len(verdicts))
    return selection, verdicts


def _rankings(job: Job, task: Task, folds: list[int | None]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    job.announce("comparing samples")
    likeness = compare_samples(job, task.genotypes)
    for fold in folds:
        method = task.options.snp_filter
        job.announce(method if fold is None else f"{snp_selection.fold_name(task, fold)}: {method}")
        yield snp_selection.rank_snps(job, task, likeness, fold)


class _LeaderBoard:
    def __init__(self, job: Job, genotypes: Genotypes, order: int) -> None:
        self._job = job
        self._shown_at = time.monotonic()
        self.combinations = Combinations(len(genotypes.snps), order)
        self._names = functools.partial(model_names, genotypes, self.combinations)

    def __call__(self, fraction: float | None, leaders: Leaders) -> None:
        self._job.report(fraction)
        if leaders.top and time.monotonic() - self._shown_at > SECONDS_BETWEEN_LEADER_BOARDS:
            names = self._names(leaders.top_keys[:LEADERS_SHOWN])
            scores = leaders.top_scores[:LEADERS_SHOWN]
            self._job.show_early("leaders", pd.DataFrame({"snps": names, "training": scores}))
            self._shown_at = time.monotonic()
