"""The search of the data as they are, with its stages shown, here or through a cluster and a checkpoint."""

import functools
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd

from gpubio.epistasis import cleaning, filtering
from gpubio.epistasis.combinations import Combinations
from gpubio.epistasis.filtering import Selection
from gpubio.epistasis.genotypes import Genotypes
from gpubio.epistasis.leaders import Leaders
from gpubio.epistasis.problem import Problem, Task, prepare
from gpubio.epistasis.relief import compare_samples
from gpubio.epistasis.searching import find_leaders, model_names, observed_planes
from gpubio.epistasis.spreading import SpreadSearch
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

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
    folds = [None, *filtering.held_out_folds(task)]
    rankings = spread.rankings(task, folds) if spread else _rankings(job, task, folds)
    scores, ranking = next(rankings)
    selection = Selection([np.sort(own[:keep]) for _, own in rankings], np.sort(ranking[:keep]))

    if verdicts is None:
        verdicts = pd.DataFrame({"snp": list(task.genotypes.snps), "status": cleaning.SEARCHED})
    rows = np.flatnonzero(verdicts["status"] == cleaning.SEARCHED)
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
        job.announce(method if fold is None else f"{filtering.fold_name(task, fold)}: {method}")
        yield filtering.rank_snps(job, task, likeness, fold)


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
