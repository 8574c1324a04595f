"""Why nearly all combinations need no exact score.

Give each case the weight w1 and each control w0, and let d = w1 * cases - w0 * controls in a cell of the training data,
which hold M cases. However the cells are labelled,

    sensitivity + specificity - 1  <=  (sum |d| + |sum d|) / (2 * w1 * M).

With weights in the inverse ratio of the classes, sum d is next to 0 and the bound is all but equal to MDR's score. It
is also a whole number that is linear in the counts, which is what makes the screen fast. A combination whose bound
falls short of the best exact score so far cannot win, so the screen changes no result.
"""

from fractions import Fraction

import numpy as np

from gpubio.epistasis.data.layout import UNASSIGNED, Rule, Sieve

MOST_FOLDS = 32  # whose sums a GPU thread can hold
LARGEST = 2**31 - 1
HEADROOM = 10  # a bound and its allowances stay below this many times the weight of all samples


class Bounds:
    """Turns the scores to beat into the screen's floors."""

    def __init__(self, sieve: Sieve, sizes: np.ndarray, unscreened: np.ndarray) -> None:
        self.sieve = sieve
        self._unscreened = unscreened
        held = sizes.reshape(-1, 2).astype(np.int64)
        training = held if len(held) == 1 else held.sum(axis=0) - held
        cases, controls = np.vstack([training, training.sum(axis=0)]).T
        self._scale = 2.0 * sieve.case_weight * np.maximum(cases, 1e-9) * (1 - 1e-12)  # a bar may be infinite
        # Under ``drop``, sum d differs between combinations, so the kernels add it.
        self._imbalance = (
            0 if sieve.drops_missing else np.abs(sieve.case_weight * cases - sieve.control_weight * controls)
        )

    def floors(self, bars: np.ndarray) -> np.ndarray:
        return np.clip(np.floor((2 * bars - 1) * self._scale - self._imbalance), 0, LARGEST).astype(np.int32)

    def allowances(self, bars: np.ndarray, floors: np.ndarray, lost_cases: np.ndarray) -> np.ndarray | None:
        """What each SNP adds to the bound: for the cases that ``drop`` may take out of M, or enough to pass anyway."""
        if not self.sieve.drops_missing and not self._unscreened.any():
            return None
        can_be_reached = np.isfinite(bars)
        enough = floors[:, :-1][can_be_reached[:, :-1]].max()
        highest = max(0, 2 * bars[can_be_reached].max() - 1)
        for_drop = np.minimum(enough, np.ceil(2 * self.sieve.case_weight * highest * lost_cases))
        return np.where(self._unscreened, enough, for_drop * self.sieve.drops_missing).astype(np.int32)


def bounds_for(rule: Rule, sizes: np.ndarray, levels: np.ndarray, dropped_code: np.ndarray) -> Bounds | None:
    """For a study whose cases and controls are simply counted. None where the bound is wrong, or too loose to help."""
    folds = len(sizes) // 2
    cases = int(sizes[::2].sum())
    controls = int(sizes[1::2].sum())
    own_threshold = rule.threshold_cases * controls != rule.threshold_controls * cases
    heaviest = LARGEST // (HEADROOM * folds * 2 * max(cases, controls))
    if rule.tie == UNASSIGNED or own_threshold or folds > MOST_FOLDS or not heaviest:
        return None
    drops_missing = bool((dropped_code >= 0).any())
    unscreened = (levels > 4) | (drops_missing & (levels == 4) & (dropped_code < 0))
    ratio = Fraction(max(cases, controls), min(cases, controls)).limit_denominator(heaviest)
    weights = ratio.as_integer_ratio()[:: 1 if controls >= cases else -1]
    most_levels = 4 if drops_missing else int(levels[~unscreened].max(initial=3))
    return Bounds(Sieve(most_levels, drops_missing, *weights), sizes, unscreened)
