"""The distribution of the insert size, by BWA-MEM's rules. A distance is that between the 5' ends of two mates."""

import math
from typing import NamedTuple

import numpy as np

from gpubio.runtime.notes import warning

ORIENTATIONS = ("FF", "FR", "RF", "RR")
FR = 1
SAMPLED_PAIRS = 100_000
FARTHEST = 10_000
MOST_SAMPLED_FRAGMENTS = 500_000  # from the first pair on; they all wait in memory
FEWEST_PAIRS = 10
LEAST_SHARE = 0.05
LEAST_SPREAD = 10


class InsertSizes(NamedTuple):
    """The distances of proper pairs.

    Each array has an item for each of ORIENTATIONS, and ``high`` is 0 for an unused one.
    """

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    bonuses: np.ndarray
    """What each distance, counted from ``low``, adds to a pair's score, in matches."""

    @classmethod
    def of(cls, by_orientation: dict[int, tuple[float, float, float, float]]) -> "InsertSizes":
        """Make one from the low, high, mean and SD of each orientation that is used."""
        rows = [by_orientation.get(number, (1, 0, 0, 1)) for number in range(len(ORIENTATIONS))]
        low, high, mean, sd = np.array(rows, float).T.copy()
        low = np.maximum(1, low + 0.499).astype(np.int64)
        high = (high + 0.499).astype(np.int64)
        deviations = abs((low - mean)[:, None] + np.arange((high - low).max() + 1)) / (sd[:, None] * math.sqrt(2))
        return cls(low, high, mean, sd, 0.721 * np.log(2 * np.vectorize(math.erfc)(deviations) + 1e-300))

    def described(self) -> dict[str, dict[str, float]]:
        """Return the orientations that are used, as run.json holds them."""
        return {
            name: {"low": int(low), "high": int(high), "mean": float(mean), "sd": float(sd)}
            for name, low, high, mean, sd in zip(ORIENTATIONS, self.low, self.high, self.mean, self.sd, strict=True)
            if high
        }


FALLBACK = InsertSizes.of({FR: (1, 1000, 500, 250)})


def estimated(orientations: np.ndarray, distances: np.ndarray) -> tuple[InsertSizes, list[str]]:
    """Estimate the distribution from pairs whose mates both have a unique place. Returns it with any warning."""
    counts = np.bincount(orientations, minlength=4)
    found = {}
    for number in np.flatnonzero(counts >= max(FEWEST_PAIRS, LEAST_SHARE * counts.max())).tolist():
        values = np.sort(distances[orientations == number])
        first, third = (values[min(len(values) - 1, int(share * len(values) + 0.499))] for share in (0.25, 0.75))
        spread = max(LEAST_SPREAD, third - first)
        usual = values[(values >= first - 2 * spread) & (values <= third + 2 * spread)]
        mean = usual.mean()
        sd = max(LEAST_SPREAD, usual.std())
        found[number] = min(first - 3 * spread, mean - 4 * sd), max(third + 3 * spread, mean + 4 * sd), mean, sd
    if found:
        return InsertSizes.of(found), []
    advice = (
        f"Only {len(distances):,} pairs have a clear place, too few to estimate the insert size. Mates that face each "
        "other within 1,000 bases count as proper; give insert_size (--insert-size) to change that."
    )
    return FALLBACK, [warning(advice)]


def as_given(mean: float, sd: float, high: float | None = None, low: float | None = None) -> InsertSizes:
    """Return the distribution that a user has given, for mates that face each other."""
    sd = max(LEAST_SPREAD, sd)
    return InsertSizes.of({FR: (mean - 4 * sd if low is None else low, high or mean + 4 * sd, mean, sd)})
