"""How well two labellings of the same items agree."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


def adjusted_rand_index(a: ArrayLike, b: ArrayLike) -> float:
    """1 for the same groups, whatever their numbers; about 0 for chance."""
    table = pd.crosstab(np.asarray(a), np.asarray(b)).to_numpy(float)

    def pairs(counts: np.ndarray) -> float:
        return float((counts * (counts - 1) / 2).sum())

    rows, columns = pairs(table.sum(axis=1)), pairs(table.sum(axis=0))
    expected = rows * columns / pairs(table.sum())
    most = (rows + columns) / 2
    return 1.0 if most == expected else (pairs(table) - expected) / (most - expected)
