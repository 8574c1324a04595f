"""Targets as the filters see them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

ALPHABET = "ACDEFGHIKLMNPQRSTVWY-BJZOUX*~"
"""A residue's code is its place here, as in HMMER."""
LONGEST_TARGET = 100_000  # HMMER's limit


class Batch(NamedTuple):
    """Consecutive targets of a database, empty ones too."""

    first: int
    """The place of the first in the database."""
    codes: np.ndarray
    """uint8: all their residues, end to end."""
    starts: np.ndarray
    """int64: where each begins in ``codes``, and where the last ends."""
    header: Callable[[int], tuple[str, str]]
    """The name and description of a target, by its place in the batch. Few are ever asked for."""

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    def part(self, first: int, last: int) -> "Batch":
        starts = self.starts[first : last + 1]
        codes = self.codes[starts[0] : starts[-1]]
        return Batch(self.first + first, codes, starts - starts[0], lambda place: self.header(first + place))

    def only(self, places: np.ndarray) -> "Batch":
        """These targets, counted afresh from 0."""
        codes = np.concatenate([self.codes[:0], *(self.codes[self.starts[at] : self.starts[at + 1]] for at in places)])
        return Batch(0, codes, np.append(0, np.cumsum(self.lengths[places])), lambda place: self.header(places[place]))
