"""Finding each fold's winner and the top models of one order, for a batch of replicates.

The first few combinations are all scored exactly, and set the *bars*: the scores to beat. Each later piece is screened
against the bars, and the few that pass are scored exactly and raise them. Pieces grow many times over each round, so
the bars are high before most of the work begins.
"""

from collections.abc import Callable

import numpy as np

from gpubio.epistasis.arrays import Contenders, Study
from gpubio.epistasis.backend import kernels
from gpubio.epistasis.combinations import Combinations
from gpubio.epistasis.problem import Problem
from gpubio.runtime.devices import DeviceArray
from gpubio.runtime.job import Job
from gpubio.runtime.scheduler import Pace, run_pieces

NO_KEY = np.iinfo(np.int64).max
SCORES_AT_ONCE = {"cpu": 2**20, "gpu": 2**24}
KEYS_MADE_ON_HOST = 2**14


class Leaders:
    """Whatever the order in which contenders come, equal scores go to the combination that is first in rank."""

    def __init__(self, replicates: int, folds: int, top: int) -> None:
        self.bars = np.zeros((replicates, folds + 1))
        """For each fold, then for a place among the top."""
        self.bars[:, -1] = 0 if top else np.inf
        self.winners = np.full((replicates, folds), NO_KEY)
        self._top, self.top_keys, self.top_scores = top, np.empty(0, np.int64), np.empty(0)

    def admit(self, contenders: Contenders) -> None:
        replicates, keys, scores = contenders
        fold_bars, before = self.bars[:, :-1], self.bars[:, :-1].copy()
        rows, folds = np.nonzero(scores[:, :-1] >= (before if len(before) == 1 else before[replicates]))
        places, own = (replicates[rows], folds), scores[rows, folds]
        np.maximum.at(fold_bars, places, own)
        self.winners[fold_bars > before] = NO_KEY
        np.minimum.at(self.winners, places, np.where(own == fold_bars[places], keys[rows], NO_KEY))
        if self._top:
            keys, overall = np.concatenate([self.top_keys, keys]), np.concatenate([self.top_scores, scores[:, -1]])
            if len(keys) >= self._top:
                self.bars[0, -1] = np.partition(overall, -self._top)[-self._top]
            reach = np.flatnonzero(overall >= self.bars[0, -1])
            best = reach[np.lexsort((keys[reach], -overall[reach]))[: self._top]]
            self.top_keys, self.top_scores = keys[best], overall[best]


def run_contest(
    job: Job,
    problem: Problem,
    planes: DeviceArray,
    combinations: Combinations,
    lost_cases: np.ndarray,
    top: int,
    report: Callable[[float, Leaders], None],
) -> Leaders:
    """``lost_cases``: no fewer than each SNP's missing calls among cases. ``top`` is 0 for more than one replicate."""
    study, replicates, order = problem.study, len(planes), combinations.order
    leaders, bounds = Leaders(replicates, study.folds, top), problem.bounds if order > 1 else None
    room = max(replicates, SCORES_AT_ONCE[job.device.kind] // (study.folds + 3))

    def contend(pairs: DeviceArray) -> None:
        # In parts that take a moment each, however many the samples.
        step = max(replicates, min(room, 2**8 * SCORES_AT_ONCE[job.device.kind] // (32 * study.words)))
        for first in range(0, len(pairs), step):
            leaders.admit(kernels(job).contend(job, study, planes, order, pairs[first : first + step], leaders.bars))
            job.report()

    def work(first: int, last: int) -> None:
        if bounds is None or first == 0:
            contend(_all_pairs(job, combinations, first, last, replicates))
            return
        waiting = [range(first, last)]
        while waiting:
            ranks, floors = waiting.pop(), bounds.floors(leaders.bars)
            limits = floors, bounds.allowances(leaders.bars, floors, lost_cases), min(room, len(ranks) * replicates)
            pairs, found = kernels(job).screen(job, study, bounds.sieve, planes, combinations, ranks, *limits)
            if found > len(pairs):  # ties or unscreened columns by the million
                size = max(1, len(ranks) * len(pairs) // (2 * found))
                waiting += [ranks[start : start + size] for start in reversed(range(0, len(ranks), size))]
            else:
                contend(pairs)

    pace = _pace(job, study, replicates, room // replicates, bounds is not None, top)
    for _ in run_pieces(work, combinations.count, pace, lambda done: report(done, leaders)):
        pass
    return leaders


def _pace(job: Job, study: Study, replicates: int, room: int, is_screened: bool, top: int) -> Pace:
    """A round costs a GPU as much as thousands of exact scores, and a CPU as much as dozens."""
    if job.device.kind == "gpu":
        first, growth = max(32, 2048 // replicates), max(24, 320 // replicates)
        least = 2**34 // (study.words * study.folds * replicates)
    else:
        first, growth, least = 48, 6, 8 * study.snps
    first = min(room, max(first, 2 * top))
    return Pace(first, growth, NO_KEY, least) if is_screened else Pace(first, 64, room)


def _all_pairs(job: Job, combinations: Combinations, first: int, last: int, replicates: int) -> DeviceArray:
    xp = np if (last - first) * replicates <= KEYS_MADE_ON_HOST else job.xp
    pairs = xp.empty((replicates, last - first, 2), np.int64)
    pairs[..., 0], pairs[..., 1] = xp.arange(replicates)[:, None], combinations.keys(first, last, xp)
    return job.upload(pairs.reshape(-1, 2)) if xp is np else pairs.reshape(-1, 2)
