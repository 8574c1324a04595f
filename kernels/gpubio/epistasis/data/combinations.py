"""Combinations of SNPs in lexicographic order, without ever listing them all.

The *rank* of a combination is its place in that order. Its *key* is the number whose digits, in base ``snps``, are its
SNPs. Keys sort in the same order as ranks, and kernels exchange combinations as keys.
"""

import bisect
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpubio.runtime.compute.devices import DeviceArray


class Combinations:
    def __init__(self, snps: int, order: int) -> None:
        self.snps = snps
        self.order = order
        self.count = math.comb(snps, order)

    def at(self, rank: int) -> list[int]:
        """Return the SNPs of the combination that has this rank.

        Counted from the end, a rank is a sum of one binomial for each SNP. This is the combinatorial number system.
        """
        left = self.count - 1 - rank
        combination = []
        for size in range(self.order, 0, -1):
            after = bisect.bisect_right(range(self.snps), left, key=lambda n, size=size: math.comb(n, size)) - 1  # type: ignore[misc]
            left -= math.comb(after, size)
            combination.append(self.snps - 1 - after)
        return combination

    def rank_of(self, combination: Sequence[int]) -> int:
        return self.count - 1 - sum(math.comb(self.snps - 1 - snp, self.order - i) for i, snp in enumerate(combination))

    def key_of(self, combination: Sequence[int]) -> int:
        return functools.reduce(lambda key, snp: key * self.snps + snp, combination, 0)

    def keys(self, first: int, last: int, xp: Any = np) -> DeviceArray:
        """Return the keys of the ranks from ``first`` up to ``last``, as an array of the library ``xp``."""
        if self.order < 2:
            return xp.arange(first, last, dtype=np.int64)
        left = xp.arange(self.count - 1 - first, self.count - 1 - last, -1, dtype=np.int64)
        keys = xp.zeros_like(left)
        for binomials in map(xp.asarray, reversed(self._binomials)):
            after = xp.searchsorted(binomials, left, side="right") - 1
            left -= binomials[after]
            keys = keys * self.snps + (self.snps - 1 - after)
        return keys

    def members(self, keys: np.ndarray) -> np.ndarray:
        """Return the SNPs of each key, along a new last axis."""
        return keys[..., None] // self.snps ** np.arange(self.order - 1, -1, -1) % self.snps

    def span(self, first: int, last: int) -> tuple[np.ndarray, int, int]:
        """Return the keys of the prefixes in a range of ranks, and the range's first and last key.

        The *prefix* of a combination is all of its SNPs except the last two.
        """
        lowest = self.at(first)
        highest = self.at(last - 1)
        shorter = self._prefixes
        prefixes = shorter.keys(shorter.rank_of(lowest[:-2]), shorter.rank_of(highest[:-2]) + 1)
        return prefixes, self.key_of(lowest), self.key_of(highest)

    @functools.cached_property
    def _prefixes(self) -> "Combinations":
        return Combinations(self.snps, self.order - 2)

    @functools.cached_property
    def _binomials(self) -> list[np.ndarray]:
        """C(n, size), with a row for each size from 1 and an item for each n below ``snps``."""
        rows = [np.ones(self.snps, np.int64)]
        for _ in range(self.order):
            rows.append(np.cumsum(rows[-1]) - rows[-1])
        return rows[1:]
