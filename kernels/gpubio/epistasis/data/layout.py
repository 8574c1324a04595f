"""The arrays and codes that the method and its kernels exchange.

Kernels see the samples in *seats*, sorted into segments: fold 0's cases, fold 0's controls, fold 1's cases and so on,
each padded to whole words of 32. A *replicate* is the study with its genotypes seated in one way. The trait stays with
the seats, so a permutation is just another seating, and many replicates go through a kernel together.
"""

from typing import NamedTuple

import numpy as np

from gpubio.runtime.compute.devices import DeviceArray

# The same codes stand in gpu/exact.cu.
LOW, HIGH, UNASSIGNED = range(3)
ACCURACY, POOLED_T, WELCH_T = range(3)
TRAINING, TESTING = range(2)

WORD = 32
EMPTY_SEAT = NONE = -1


class Columns(NamedTuple):
    """int32, for each SNP. A code too large for two bits has its higher base-4 digits in further columns."""

    levels: DeviceArray
    dropped_code: DeviceArray
    """The code whose samples are left out of the combination, or NONE."""
    next_digits: DeviceArray
    """The column of the second digit; the third follows it."""


class Seats(NamedTuple):
    starts: DeviceArray
    """int32: segment s takes the words from ``starts[s]`` to ``starts[s + 1]``."""
    sizes: DeviceArray
    """int32: the samples in each segment."""
    addends: DeviceArray
    """float64, seats x 2 or 3: what a sample adds to its cell.

    (1, 0) for a case and (0, 1) for a control; a residual's positive and negative part; or (1, y, y squared).
    """


class Rule(NamedTuple):
    """How cells are labelled and models scored."""

    score: int
    tie: int
    empty: int
    threshold_cases: int
    threshold_controls: int
    """The threshold as a ratio; both 0 for that of the samples themselves."""
    least_group: int
    """A t between groups smaller than this counts as 0."""


class Sieve(NamedTuple):
    """What the screen needs: see ``sieve``."""

    levels: int
    """3, or 4 where calls are missing."""
    drops_missing: bool
    case_weight: int
    control_weight: int


class Study(NamedTuple):
    """All that is the same in every replicate, on the device."""

    snps: int
    folds: int
    step: int
    """Each segment's words are a multiple of this."""
    segment_steps: np.ndarray
    """On the host."""
    words: int
    columns: Columns
    seats: Seats
    is_counted: bool
    """Whether the addends only count cases and controls."""
    rule: Rule
    most_levels: tuple[int, ...]
    """Of the four SNPs that have the most."""


class Candidates(NamedTuple):
    pairs: DeviceArray
    """int64, candidates x 2: the replicate and the key."""
    found: int
    """More than ``len(pairs)`` if there was no room for them all."""


class Contenders(NamedTuple):
    """On the host, in no particular order."""

    replicates: np.ndarray
    keys: np.ndarray
    scores: np.ndarray
    """Contenders x (folds + 1): the training score in each fold, then over all folds. Never negative."""
