"""A reference: all its sequences laid end to end, so that one number names a base."""

from dataclasses import dataclass

import numpy as np

SPACER = 256
"""The fewest OUTSIDE places between two sequences. No band is as wide, so no alignment can cross."""
MARGIN = 2048
"""The fewest before the first and after the last, so that kernels need not check for the ends."""
LONGEST_SEQUENCE = 2**31 - 1  # SAM's limit
MOST_PLACES = 2**39


@dataclass(frozen=True, eq=False, repr=False)
class Genome:
    """Its arrays are read-only, whether they were just made or are mapped from a file."""

    names: list[str]
    lengths: np.ndarray
    """int64."""
    starts: np.ndarray
    """int64: each sequence's first place. They are MARGIN, and then the first multiple of 64 that leaves a SPACER."""
    planes: np.ndarray
    ambiguous: np.ndarray
    """int64, a sorted row for each run of one letter other than A, C, G, T and N: start, end, the capital's code."""
    md5s: list[str]
    """Of each sequence in capitals, as SAM's M5."""
    name: str
    sha256: str
    """Of the file as it is stored; for sequences given in memory, of their names and MD5s."""
    notes: list[str]

    @property
    def places(self) -> int:
        return 64 * len(self.planes)
