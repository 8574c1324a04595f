"""The best combinations so far: each fold's winner, the top models, and the scores that it takes to join them."""

import numpy as np

from gpubio.epistasis.arrays import Contenders
from gpubio.runtime.compute.jit import kernel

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
