"""How well two labellings of the same items agree."""

import numpy as np
import pandas as pd


def adjusted_rand_index(a, b):
    table = pd.crosstab(np.asarray(a), np.asarray(b)).to_numpy(float)

    def pairs(counts):
        return (counts * (counts - 1) / 2).sum()

    rows, columns = pairs(table.sum(axis=1)), pairs(table.sum(axis=0))
    expected, most = rows * columns / pairs(table.sum()), (rows + columns) / 2
    return 1.0 if most == expected else (pairs(table) - expected) / (most - expected)


def assert_same_modules(found, expected):
    """Identical, except that modules of equal size may have swapped numbers."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert np.array_equal(np.bincount(found), np.bincount(expected))
    assert np.array_equal(found == 0, expected == 0)
    assert len(set(zip(found, expected, strict=True))) == len(set(expected))
