"""Hits, records and CIGARs as the kernels, the method and the writers share them."""

from typing import NamedTuple

import numpy as np

PAIRED, PROPER, UNMAPPED, MATE_UNMAPPED, REVERSE, MATE_REVERSE, FIRST, SECOND = (1 << bit for bit in range(8))
SECONDARY = 0x100
DUPLICATE = 0x400
SUPPLEMENTARY = 0x800
MATCH, INSERTION, DELETION, _, SOFT_CLIP, HARD_CLIP = range(6)

# Bisulfite turns C to T on the strand that was sequenced. Seen on the reference's forward strand, that is C to T for
# the top strand and G to A for the bottom one (Bismark's XG).
UNCONVERTED, C_TO_T, G_TO_A = range(3)

# The most seeds and hits of one read in one pass. They must fit in a GPU's shared memory.
MOST_SEEDS = 256
MOST_HITS = 64
# The widths of the two bands of gapped extension, in diagonals.
NARROW_BAND = 32
WIDE_BAND = 192

HIT = np.dtype(
    [
        ("start", "i8"),  # the place of its first aligned base
        ("read", "i4"),
        ("score", "i2"),  # of the aligned part; 0 if there is none
        ("net_score", "i2"),  # the score less the penalty for clipping, by which hits are ranked
        ("first", "i2"),  # the aligned part of the read, on the strand that aligns
        ("last", "i2"),
        ("span", "i2"),  # the number of reference bases that it covers
        ("strand_code", "u1"),  # conversion << 1 | is_reverse
        ("is_gapped", "u1"),
    ],
    align=True,
)
"""One local alignment of a read. The struct Hit in gpu/ungapped.cuh has the same layout."""

LONG_HIT = np.dtype(
    [(name, "i4" if HIT[name] == "i2" else HIT[name]) for name in HIT.names or ()],
    align=True,
)
"""The same for a read of over LONGEST_READ bases. Only the host sees it."""

WINDOW = np.dtype([("diagonal", "i8"), ("read", "i4"), ("width", "i2"), ("strand_code", "i2")], align=True)
"""A run of diagonals in which to look for a mate. A diagonal is the place that the read's first base would have."""

REPEATS = np.dtype([("repeat_bases", "i2"), ("disjoint_seeds", "i2")])
"""How many of a read's bases lie in seeds over the cap, and how many of its other seeds do not overlap each other.

A copy that those other seeds have missed must have at least that many mismatches.
"""

RECORD = np.dtype(
    [
        ("read", "i4"),
        ("sequence", "i4"),  # RNAME, or -1. An unmapped read has its mapped mate's, and its position
        ("position", "i4"),  # from 0, or -1
        ("span", "i4"),  # of the reference; 0 if unmapped
        ("mate", "i4"),  # the row of the mate's primary record, or -1 for a single read
        ("listed_by", "i4"),  # for an alternative, the row whose XA tag lists it
        ("template_length", "i4"),
        ("cigar", "i4"),  # its first operation in ``cigars``
        ("operations", "i4"),
        ("score", "i4"),  # AS
        ("suboptimal_score", "i4"),  # XS
        ("alt_score", "i4"),  # that of a better place on an ALT contig, or 0
        ("flag", "i2"),
        ("mapq", "u1"),
        ("conversion", "u1"),
        ("is_exact", "?"),  # known to have no edit, so NM and MD need no look at the reference
    ],
    align=True,
)
"""One line of the output, without its name, bases and tags."""


class Records(NamedTuple):
    """A batch's records in the order of the output. A read has its primary, supplementary and then secondary ones."""

    rows: np.ndarray
    cigars: np.ndarray
    """The operations as in BAM: uint32, length << 4 | operation. All clips are SOFT_CLIP here."""
    alternatives: np.ndarray = np.empty(0, RECORD)
    """The places that XA tags list, in order."""
