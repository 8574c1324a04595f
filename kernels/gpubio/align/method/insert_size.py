"""How far apart mates lie, by BWA-MEM's rules. A distance is that between their 5' ends."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpubio.align.reading.chunks import Chunk
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.notes import warning

ORIENTATIONS = ("FF", "FR", "RF", "RR")
FR = 1
SAMPLED_PAIRS = 100_000
FARTHEST = 10_000
MOST_SAMPLED_FRAGMENTS = 500_000  # from the first pair on; they all wait in memory
FEWEST_PAIRS = 10
LEAST_SHARE = 0.05
LEAST_SPREAD = 10
LONGEST_GIVEN = 100_000


class Inserts(NamedTuple):
    """By orientation. One that makes no proper pair has ``high`` 0."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    bonuses: np.ndarray
    """By distance beyond ``low``: what it adds to a pair's score, in matches."""

    @classmethod
    def of(cls, by_orientation: dict[int, tuple[float, float, float, float]]) -> "Inserts":
        low, high, mean, sd = np.array(
            [by_orientation.get(number, (1, 0, 0, 1)) for number in range(4)], float
        ).T.copy()
        low = np.maximum(1, low + 0.499).astype(np.int64)
        high = (high + 0.499).astype(np.int64)
        deviations = abs((low - mean)[:, None] + np.arange((high - low).max() + 1)) / (sd[:, None] * math.sqrt(2))
        return cls(low, high, mean, sd, 0.721 * np.log(2 * np.vectorize(math.erfc)(deviations) + 1e-300))

    def described(self) -> dict[str, dict[str, float]]:
        rows = (
            {name: values[number].item() for name, values in zip(self._fields[:4], self, strict=False)}
            for number in range(4)
        )
        return {name: row for name, row in zip(ORIENTATIONS, rows, strict=True) if row["high"]}


FALLBACK = Inserts.of({FR: (1, 1000, 500, 250)})


def given(insert_size: object) -> Inserts:
    """From (mean, SD), for mates that face each other."""
    if not isinstance(insert_size, tuple | list) or len(insert_size) != 2:
        raise InputError(f"insert_size is {quoted(insert_size)}; give the mean and the SD, such as (400, 50).")
    mean = checks.number("The insert size's mean", insert_size[0], 1, LONGEST_GIVEN)
    sd = max(LEAST_SPREAD, checks.number("The insert size's SD", insert_size[1], 0, LONGEST_GIVEN / 10))
    return Inserts.of({FR: (mean - 4 * sd, mean + 4 * sd, mean, sd)})


def sampled(chunks: Iterator[Chunk], pairs: int) -> Iterator[tuple[Chunk, int]]:
    """Those with any of the first ``pairs``, each with how many of its fragments cover these. The first has a pair."""
    room = None
    for chunk in chunks:
        places = np.flatnonzero(chunk.are_pairs())
        room = MOST_SAMPLED_FRAGMENTS + int(places[0]) if room is None else room
        if len(places := places[places < room][:pairs]):
            yield chunk, int(places[-1]) + 1
        pairs = pairs - len(places)
        room = room - chunk.fragments
        if pairs == 0 or room <= 0:
            return


def estimated(orientations: np.ndarray, distances: np.ndarray) -> tuple[Inserts, list[str]]:
    """From the pairs whose mates both have a clear best place; with any warning."""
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
        return Inserts.of(found), []
    advice = (
        f"Only {len(distances):,} pairs have a clear place, too few to estimate the insert size. Mates that face each "
        "other within 1,000 bases count as proper; give insert_size (--insert-size) to change that."
    )
    return FALLBACK, [warning(advice)]
