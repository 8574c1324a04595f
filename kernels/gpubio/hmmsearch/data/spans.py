"""The arrays that the kernels of domain definition take and fill.

A span is a stretch of one target, against one profile: the whole target, a region of it, or an envelope.

Floating-point sums depend on their order, and HMMER's order follows from its vectors of four floats. So the kernels
stripe a profile as HMMER does: with Q vectors, node k (from 0) is in lane k // Q of vector k % Q. A node's *place* is
4 x vector + lane.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpubio.hmmsearch.data.sequences import AMINO_ACIDS, CODES
from gpubio.runtime.compute.devices import DeviceArray

QUAD = 4
SAMPLES = 200
"""The number of alignments that are drawn from a region which may hold several domains."""

# The transitions of a place. The first four lead into its match state, and the others leave the node.
FROM_BEGIN, FROM_MATCH, FROM_INSERT, FROM_DELETE, OPEN_DELETE, OPEN_INSERT, EXTEND_INSERT, EXTEND_DELETE = range(8)
PLACE_TRANSITIONS = 8

# A profile's table has three parts, which start at these multiples of its number of vectors. The transitions are laid
# out as places x transitions, the match odds as codes x places, and then the odds again as vectors x amino acids x 4.
ODDS_PART = QUAD * PLACE_TRANSITIONS
NULL2_PART = ODDS_PART + QUAD * CODES
TABLE_SIZE = NULL2_PART + QUAD * AMINO_ACIDS

MATCH, INSERT, DELETE, BEGIN = range(4)
"""The states of an alignment. A column is stored as 16 x its state + its posterior probability in tenths."""

FAILED = -1
"""The count of a span whose numbers overflowed, or whose items found no room."""

SPAN = np.dtype(
    [
        # Where its profile's table, its residues, its items, its null2 odds and its matrix begin.
        *((name, np.int64) for name in ("table", "residues", "items", "odds", "matrix")),
        *((name, np.int32) for name in ("pair", "nodes", "vectors", "length", "target_length", "room")),
        # The kernels fill in the rest. The ends are those of an envelope's alignment, from 1 within the envelope.
        *((name, np.int32) for name in ("count", "profile_from", "profile_to", "ali_from", "ali_to")),
        ("nats", np.float32),
        ("expected", np.float32),  # the domains of a target, or the correctly aligned residues of an envelope
    ],
    align=True,
)

REGION = np.dtype([("first", np.int32), ("last", np.int32), ("is_crowded", np.int32), ("expected", np.float32)])
"""A stretch of a target, from 1 and with both ends, and how many domains are expected to begin in it."""

SEGMENT = np.dtype([(name, np.uint16) for name in ("sample", "ali_from", "ali_to", "profile_from", "profile_to")])
"""One domain of one sampled alignment. Its positions count from 1 within the region."""
LONGEST_SAMPLED = 2**16 - 1


class SpanInputs(NamedTuple):
    """What spans refer to, on the host or on a device."""

    tables: DeviceArray
    """The profiles' tables, end to end, as float32."""
    codes: DeviceArray
    """The residues of the targets."""


class Workers(Protocol):
    """The threads that run the host's kernels."""

    count: int

    def each(self, work: Callable[[Any], None], items: Sequence[Any]) -> None:
        """Call ``work`` on every item, side by side, and wait for them all."""


def in_slices(workers: Workers, work: Callable[[slice], None], count: int, fewest: int) -> None:
    """Share this many items among the workers, in slices of at least ``fewest``."""
    step = max(fewest, -(-count // workers.count))
    workers.each(work, [slice(first, min(first + step, count)) for first in range(0, count, step)])


def vectors_for(nodes: np.ndarray) -> np.ndarray:
    return np.maximum(2, (nodes + QUAD - 1) // QUAD)
