"""Where a batch's reads were placed, in the order of the output: read by read, each primary record first."""

from typing import NamedTuple

import numpy as np

PAIRED, PROPER, UNMAPPED, MATE_UNMAPPED, REVERSE, MATE_REVERSE, FIRST, SECOND = (1 << bit for bit in range(8))
DUPLICATE = 0x400
SUPPLEMENTARY = 0x800
MATCH, INSERTION, DELETION, _, SOFT_CLIP, HARD_CLIP = range(6)

# Bisulfite turns C to T on the strand that was sequenced. Seen on the reference's forward strand, that is C to T for
# the top strand and G to A for the bottom one (Bismark's XG).
UNCONVERTED, C_TO_T, G_TO_A = range(3)

RECORD = np.dtype(
    [
        ("read", "i4"),
        ("sequence", "i4"),  # RNAME, or -1. An unmapped read has its mapped mate's, and its position
        ("position", "i4"),  # from 0, or -1
        ("span", "i4"),  # of the reference; 0 if unmapped
        ("mate", "i4"),  # the row of the mate's primary record, or -1 for a single read
        ("template_length", "i4"),
        ("cigar", "i4"),  # its first operation in ``cigars``
        ("operations", "i2"),
        ("flag", "i2"),
        ("score", "i2"),  # AS
        ("rival_score", "i2"),  # XS
        ("mapq", "u1"),
        ("conversion", "u1"),
        ("is_exact", "?"),  # known to have no edit, so NM and MD need no look at the reference
    ],
    align=True,
)


class Records(NamedTuple):
    rows: np.ndarray
    cigars: np.ndarray
    """uint32, as in BAM: length << 4 | operation. Clips are SOFT_CLIP here, even on a supplementary record."""
