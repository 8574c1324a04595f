"""From the folds' winners to each order's model, and to the best over all orders, as Java MDR chooses them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpubio.epistasis import scores
from gpubio.epistasis.arrays import TESTING, TRAINING


@dataclass(frozen=True)
class Choice:
    """For one order; each array has an item for each replicate."""

    order: int
    fold: np.ndarray
    """A fold that the chosen model won."""
    key: np.ndarray
    consistency: np.ndarray
    cv_training: np.ndarray
    cv_testing: np.ndarray
    statistic: np.ndarray
    """What a permutation test compares: CV testing, or without folds, the overall figure."""
    merit: np.ndarray

    @classmethod
    def among(cls, order: int, score: int, winners: np.ndarray, tallies: np.ndarray) -> "Choice":
        """``winners``: replicates x folds of keys. ``tallies``: each winner's, in the fold that it won."""
        same = winners[:, :, None] == winners[:, None, :]
        consistency = same.sum(axis=2)
        testing = tallies[:, :, TESTING]
        where_won = (same @ testing.reshape(*winners.shape, -1)).reshape(testing.shape)
        fold = np.lexsort((winners, -scores.merit(score, where_won), -consistency))[:, 0]
        rows = np.arange(len(winners))
        cv_training, cv_testing = scores.over_folds(score, tallies)
        has_folds = winners.shape[1] > 1
        merit = scores.merit(score, tallies[:, :, TESTING if has_folds else TRAINING].sum(axis=1))
        statistic = cv_testing if has_folds else cv_training
        return cls(order, fold, winners[rows, fold], consistency[rows, fold], cv_training, cv_testing, statistic, merit)


def best_of(choices: Sequence[Choice]) -> np.ndarray:
    """For each replicate, the place in ``choices``: by CV testing, then by consistency, then the lower order."""
    merits, consistencies = (np.column_stack([getattr(c, name) for c in choices]) for name in ("merit", "consistency"))
    return np.lexsort((-consistencies, -merits))[:, 0]
