"""Finding each fold's winner and the top models of one order, for a batch of replicates.

The first few combinations are all scored exactly, and set the *bars*: the scores to beat. Each later piece is screened
against the bars, and the few that pass are scored exactly and raise them. Pieces grow many times over each round, so
the bars are high before most of the work begins.
"""

import dataclasses
from collections.abc import Callable

import numpy as np

from gpubio.epistasis.backend import kernels
from gpubio.epistasis.data.combinations import Combinations
from gpubio.epistasis.data.layout import Contenders, Study
from gpubio.epistasis.method.covariate_bound import Refits
from gpubio.epistasis.method.preparation import Problem
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.compute.jit import kernel
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.scheduler import Pace, halving, run_pieces

SCORES_AT_ONCE = {"cpu": 2**20, "gpu": 2**24}
KEYS_MADE_ON_HOST = 2**14
GROWTH_WITH_REFITS = {"cpu": 6, "gpu": 48}


NO_KEY = np.iinfo(np.int64).max


class Leaders:
    """Whatever the order in which contenders come, equal scores go to the combination that is first in rank."""

    def __init__(self, replicates: int, folds: int, top: int) -> None:
        self.bars = np.zeros((replicates, folds + 1))
        """For each fold, then for a place among the top."""
        self.bars[:, -1] = 0 if top else np.inf
        self.winners = np.full((replicates, folds), NO_KEY)
        self.top = top
        self.top_keys = np.empty(0, np.int64)
        self.top_scores = np.empty(0)

    def admit(self, contenders: Contenders) -> None:
        replicates, keys, scores = map(np.ascontiguousarray, contenders)  # one layout, so one compilation
        _crown(replicates, keys, scores, self.bars, self.winners)
        self._rank(keys, scores[:, -1])

    def admit_at(self, bar: int, contenders: Contenders) -> None:
        """As ``admit``, where only their scores for this one of the bars hold."""
        replicates, keys, scores = map(np.ascontiguousarray, contenders)
        if bar == self.winners.shape[1]:
            self._rank(keys, scores[:, bar])
        else:
            _crown(replicates, keys, np.where(np.arange(scores.shape[1]) == bar, scores, -1), self.bars, self.winners)

    def merge(self, bars: np.ndarray, winners: np.ndarray, top_keys: np.ndarray, top_scores: np.ndarray) -> None:
        """With the leaders of other combinations, or of some of the same."""
        best = np.maximum(self.bars[:, :-1], bars[:, :-1])
        ours, theirs = (
            np.where(own[:, :-1] == best, keys, NO_KEY) for own, keys in ((self.bars, self.winners), (bars, winners))
        )
        self.bars[:, :-1], self.winners = best, np.minimum(ours, theirs)
        self._rank(top_keys, top_scores)

    def _rank(self, keys: np.ndarray, overall: np.ndarray) -> None:
        """``keys`` differ from each other, but some may be among the top already."""
        if not self.top:
            return
        if len(keys) > self.top:  # of thousands, only their own best need sorting
            reach = overall >= np.partition(overall, -self.top)[-self.top]
            keys = keys[reach]
            overall = overall[reach]
        keys = np.concatenate([self.top_keys, keys])
        overall = np.concatenate([self.top_scores, overall])
        ranking = np.lexsort((keys, -overall))
        is_first = np.ones(len(keys), bool)
        is_first[1:] = keys[ranking[1:]] != keys[ranking[:-1]]
        best = ranking[is_first][: self.top]
        self.top_keys = keys[best]
        self.top_scores = overall[best]
        if len(best) == self.top:
            self.bars[0, -1] = self.top_scores[-1]


@kernel
def _crown(replicates: np.ndarray, keys: np.ndarray, scores: np.ndarray, bars: np.ndarray, winners: np.ndarray) -> None:
    for row in range(len(keys)):
        replicate = replicates[row]
        key = keys[row]
        for fold in range(winners.shape[1]):
            score = scores[row, fold]
            bar = bars[replicate, fold]
            if score > bar or (score == bar and key < winners[replicate, fold]):
                bars[replicate, fold] = score
                winners[replicate, fold] = key


class Contest:
    def __init__(
        self,
        job: Job,
        problem: Problem,
        planes: DeviceArray,
        combinations: Combinations,
        lost_cases: np.ndarray,
        top: int,
    ) -> None:
        """``lost_cases``: no fewer than each SNP's missing calls among cases. ``top`` is 0 for several replicates."""
        self._job = job
        self._study = problem.study
        self._planes = planes
        self._lost_cases = lost_cases
        self.combinations = combinations
        self._leaders = Leaders(len(planes), problem.study.folds, top)
        self._seen = 0
        self._bounds = problem.bounds if combinations.order > 1 else None
        self._room = max(len(planes), SCORES_AT_ONCE[job.device.kind] // (problem.study.folds + 3))
        self._pace = _pace(job, problem.study, len(planes), self._room // len(planes), self._bounds is not None, top)
        self._refits = problem.refits
        if self._refits:
            self._pace = dataclasses.replace(self._pace, growth=GROWTH_WITH_REFITS[job.device.kind])
        if problem.is_one_split:
            self._leaders.bars[:, 1] = np.inf  # so that nothing passes the screen for that fold's sake

    def run(self, ranks: range, report: Callable[[float, Leaders], None]) -> Leaders:
        """Returns the leaders of these ranks and of any earlier ones."""

        def work(first: int, last: int) -> None:
            for _ in halving(
                lambda *span: self._enter(range(*span)), ranks.start + first, ranks.start + last, self._job.device
            ):
                pass

        pace = dataclasses.replace(self._pace, first=max(self._pace.first, self._seen))
        for _ in run_pieces(work, len(ranks), pace, lambda done: report(done, self._leaders)):
            pass
        return self._leaders

    def _enter(self, entrants: range) -> None:
        job = self._job
        bounds = self._bounds
        bars = self._leaders.bars
        replicates = len(self._planes)
        waiting = [entrants]
        if bounds is None or not self._seen:
            self._score(_all_pairs(job, self.combinations, entrants.start, entrants.stop, replicates))
        while bounds and self._seen and waiting:
            ranks = waiting.pop()
            floors = bounds.floors(bars)
            limits = floors, bounds.allowances(bars, floors, self._lost_cases), min(self._room, len(ranks) * replicates)
            pairs, found = kernels(job).screen(
                job, self._study, bounds.sieve, self._planes, self.combinations, ranks, *limits
            )
            if found > len(pairs):  # ties or unscreened columns by the million
                size = max(1, len(ranks) * len(pairs) // (2 * found))
                waiting += [ranks[start : start + size] for start in reversed(range(0, len(ranks), size))]
            else:
                self._score(pairs)
        self._seen += len(entrants)

    def _score(self, pairs: DeviceArray) -> None:
        """Exactly, in parts that take a moment each, however many the samples."""
        job = self._job
        study = self._study
        leaders = self._leaders
        step = max(len(self._planes), min(self._room, 2**8 * SCORES_AT_ONCE[job.device.kind] // (32 * study.words)))
        for first in range(0, len(pairs), step):
            part = pairs[first : first + step]
            order = self.combinations.order
            if self._refits:
                self._score_in_each_fold(self._refits, part)
            else:
                leaders.admit(kernels(job).contend(job, study, self._planes, order, part, leaders.bars, leaders.top))
            job.report()

    def _score_in_each_fold(self, refits: Refits, pairs: DeviceArray) -> None:
        """With a fold's own residuals, those that might win it."""
        job = self._job
        leaders = self._leaders
        order = self.combinations.order
        separations = kernels(job).separations(job, self._study, self._planes, order, pairs)
        reaches = separations >= job.upload(refits.floors(leaders.bars))[pairs[:, 0]]
        rows = job.xp.flatnonzero(reaches.any(axis=1))
        if not len(rows):
            return
        hopefuls = job.download(pairs[rows])
        reaches = job.download(reaches[rows])
        for bar in np.flatnonzero(reaches.any(axis=0)).tolist():
            bars = np.full_like(leaders.bars, np.inf)
            own = job.upload(hopefuls[reaches[:, bar]])
            bars[:, bar] = leaders.bars[:, bar]
            top = leaders.top if bar == self._study.folds else 0
            leaders.admit_at(bar, kernels(job).contend(job, refits.studies[bar], self._planes, order, own, bars, top))
            job.report()


def _pace(job: Job, study: Study, replicates: int, room: int, is_screened: bool, top: int) -> Pace:
    """A round costs a GPU as much as thousands of exact scores, and a CPU as much as dozens."""
    if job.device.kind == "gpu":
        first = max(32, 2048 // replicates)
        growth = max(24, 320 // replicates)
        least = 2**34 // (study.words * study.folds * replicates)
    else:
        first = 48
        growth = 6
        least = 8 * study.snps
    first = min(room, max(first, 2 * top))
    return Pace(first, growth, NO_KEY, least) if is_screened else Pace(first, 64, room)


def _all_pairs(job: Job, combinations: Combinations, first: int, last: int, replicates: int) -> DeviceArray:
    xp = np if (last - first) * replicates <= KEYS_MADE_ON_HOST else job.xp
    pairs = xp.empty((replicates, last - first, 2), np.int64)
    pairs[..., 0], pairs[..., 1] = xp.arange(replicates)[:, None], combinations.keys(first, last, xp)
    return job.upload(pairs.reshape(-1, 2)) if xp is np else pairs.reshape(-1, 2)
