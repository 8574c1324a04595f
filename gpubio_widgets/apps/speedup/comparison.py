"""What follows from a table of ``bench.curves``: speed-ups, and the cost of a job."""

from collections.abc import Mapping

import pandas as pd

BASELINE, ONE_THREAD, ALL_THREADS, GPU = CONTESTANTS = "baseline", "one thread", "all threads", "GPU"
RENTED = ALL_THREADS, GPU
"""A machine is paid for whole, so only these have a price."""


def speedups(curves: pd.DataFrame, against: str = BASELINE) -> pd.DataFrame:
    """How many times as fast as ``against`` each contestant is, at the sizes that both ran. ``curves`` is one run's.

    ``low`` and ``high`` pair the extreme repeats of the two. A ratio ``is_right`` only if both answers were.
    """
    pairs = curves.merge(curves[curves["contestant"] == against], on=["analysis", "size"], suffixes=("", "_against"))
    is_itself = pairs["contestant"] == against
    return pairs[["analysis", "size", "contestant"]].assign(
        speedup=pairs["seconds_against"] / pairs["seconds"],
        low=(pairs["fastest_against"] / pairs["slowest"]).mask(is_itself, 1.0),
        high=(pairs["slowest_against"] / pairs["fastest"]).mask(is_itself, 1.0),
        is_right=pairs["is_right"] & pairs["is_right_against"],
    )


def right_answers(curves: pd.DataFrame) -> pd.DataFrame:
    return curves[curves["is_right"].astype(bool)]


def costs(runs: Mapping[str, pd.DataFrame], size: int, prices: Mapping[tuple[str, str], float]) -> pd.DataFrame:
    """What jobs of one size cost. ``prices`` are for an hour, by the run's name and the contestant."""
    rows = [
        (name, point.contestant, point.hardware, size, point.seconds, prices[name, point.contestant])
        for name, curves in runs.items()
        for point in right_answers(curves).itertuples()
        if point.size == size and point.contestant in RENTED
    ]
    table = pd.DataFrame(rows, columns=["run", "contestant", "hardware", "size", "seconds", "price_an_hour"])
    return table.assign(cost_of_1000_jobs=1000 * table["seconds"] * table["price_an_hour"] / 3600)
