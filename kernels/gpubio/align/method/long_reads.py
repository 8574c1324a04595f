"""Reads that are too long for the kernels.

Such a read is cut into overlapping windows, which are aligned like any other reads. Alignments of neighbouring windows
that pair the same two bases somewhere in their overlap are then joined there.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpubio.align.data.alignments import DELETION, INSERTION, LONG_HIT, MATCH, SOFT_CLIP
from gpubio.align.data.candidates import Candidates
from gpubio.align.data.planes import PLANES, N
from gpubio.align.data.reads import Reads
from gpubio.align.data.scoring import Costs, base_scores
from gpubio.align.options.limits import LONGEST_READ, MOST_BASES_IN_A_READ

OVERLAP = 300
MOST_HITS_OF_A_WINDOW = 8
MOST_OPERATIONS = 2**16 - 1  # what a CIGAR of BAM can hold
MOST_PADDED_BASES = 2**21
"""Reads that are aligned together all take the memory of the longest."""


def runs_of(reads: Reads) -> list[tuple[int, int]]:
    """Cut a batch into ranges of fragments, in each of which either all or none have a long read."""
    if not reads.fields["long_length"].any():
        return [(0, reads.fragments)]
    longest = reads.fields["long_length"].reshape(reads.fragments, -1).max(axis=1)
    is_first = np.diff(longest > 0, prepend=longest[0] == 0)
    is_first |= (longest > 0) & (np.cumsum(longest > 0) % max(1, MOST_PADDED_BASES // longest.max()) == 0)
    firsts = np.flatnonzero(is_first).tolist()
    return list(zip(firsts, [*firsts[1:], reads.fragments], strict=True))


class Windows(NamedTuple):
    reads: Reads
    """The windows as single reads."""
    firsts: np.ndarray
    """The first window of each whole read, and then their end."""
    shifts: np.ndarray
    """Where each window starts on either strand of its read."""

    @classmethod
    def of(cls, whole: Reads) -> "Windows":
        counts = np.maximum(1, -(-(whole.lengths - OVERLAP) // (LONGEST_READ - OVERLAP)))
        firsts = np.append(0, np.cumsum(counts))
        read = np.repeat(np.arange(len(counts)), counts)
        lengths = np.minimum(whole.lengths[read], LONGEST_READ)
        spare = whole.lengths[read] - lengths
        forward = spare * (np.arange(len(read)) - firsts[read]) // np.maximum(1, counts[read] - 1)
        shifts = np.column_stack([forward, spare - forward])

        rows = -(-LONGEST_READ // 64)
        offsets = np.minimum(np.arange(64 * rows), np.maximum(lengths, 1)[:, None, None] - 1)
        strands = 64 * whole.rows * (2 * read[:, None] + [0, 1])
        codes = _codes_at(whole.planes, (strands + shifts)[:, :, None] + offsets)
        codes *= np.arange(64 * rows) < lengths[:, None, None]
        bits = np.append(codes, np.zeros(64, np.uint8)).reshape(-1, 1, 64) >> np.arange(PLANES, dtype=np.uint8)[:, None]
        planes = np.packbits(bits & 1, axis=2, bitorder="little").view(np.uint64).reshape(-1, PLANES)
        return cls(
            Reads(whole.text, whole.fields[read], lengths, whole.name_hashes[read], planes, rows, False), firsts, shifts
        )


def _codes_at(planes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the bases at these positions, from A to N."""
    bits = planes.view(np.uint8).reshape(-1, PLANES, 8)[positions >> 6, :, positions >> 3 & 7]
    bits = bits >> (positions & 7).astype(np.uint8)[..., None] & 1
    return np.minimum(bits[..., 0] | bits[..., 1] << 1 | bits[..., 2] << 2, N)


def worth_joining(found: Candidates) -> Candidates:
    """Return the best few hits of each window. Tracing the poor copies of its repeats would take most of the time."""
    counts = np.diff(found.starts)
    ranks = np.arange(len(found.hits)) - np.repeat(found.starts[:-1], counts)
    starts = np.append(0, np.cumsum(np.minimum(counts, MOST_HITS_OF_A_WINDOW))).astype(np.int32)
    return Candidates(found.hits[ranks < MOST_HITS_OF_A_WINDOW], starts)


@dataclass
class _Chain:
    """Alignments of neighbouring windows that have been joined."""

    pieces: list[np.ndarray]
    """The pairs of aligned bases. Each is a place, times MOST_BASES_IN_A_READ, plus an offset in the read."""
    strand_code: int
    last_window: int
    most_operations: int


class Joiner:
    """Turns the hits of windows into hits of the whole reads. ``cigars`` gets the CIGAR of each, in order."""

    def __init__(self, planes: np.ndarray, whole: Reads, windows: Windows, costs: Costs) -> None:
        self._planes = planes
        self._whole = whole
        self._windows = windows
        self._costs = costs
        self._scores = base_scores(costs)
        self.cigars: list[np.ndarray] = []

    def join(self, found: Candidates, traced: np.ndarray, operations: np.ndarray) -> Candidates:
        """``traced`` has a record for each hit, whose CIGAR is in ``operations``."""
        hits = []
        starts = [0]
        for read in range(len(self._whole.lengths)):
            chains = [each for strand in (0, 1) for each in self._chains(read, strand, found, traced, operations)]
            alignments = [self._alignment(read, chain) for chain in chains]
            alignments.sort(key=lambda alignment: -alignment[0]["net_score"])
            hits += [hit for hit, _ in alignments]
            self.cigars += [cigar for _, cigar in alignments]
            starts.append(len(hits))
        return Candidates(np.array(hits, LONG_HIT), np.array(starts, np.int32))

    def _chains(
        self, read: int, strand: int, found: Candidates, traced: np.ndarray, operations: np.ndarray
    ) -> list[_Chain]:
        step = -1 if strand else 1
        chains: list[_Chain] = []
        for window in range(self._windows.firsts[read], self._windows.firsts[read + 1])[::step]:
            open_chains = [chain for chain in chains if chain.last_window == window - step]
            for row in range(found.starts[window], found.starts[window + 1]):
                hit = found.hits[row]
                if hit["strand_code"] & 1 == strand:
                    cigar = operations[traced[row]["cigar"] :][: traced[row]["operations"]]
                    pairs = _aligned_pairs(cigar, int(hit["start"]), int(self._windows.shifts[window, strand]))
                    # With = and X, a mismatch makes two more operations, and it loses at least two points.
                    most_operations = len(cigar) + len(pairs) * self._costs.match - int(hit["score"])
                    new = _Chain([pairs], int(hit["strand_code"]), window, most_operations)
                    if not any(_extend(chain, new) for chain in open_chains if chain.last_window != window):
                        chains.append(new)
        return chains

    def _alignment(self, read: int, chain: _Chain) -> tuple[np.void, np.ndarray]:
        """Return a chain's LONG_HIT and its CIGAR."""
        costs = self._costs
        places, offsets = np.divmod(np.concatenate(chain.pieces), MOST_BASES_IN_A_READ)
        inserted = np.diff(offsets) - 1
        deleted = np.diff(places) - 1
        gaps = np.flatnonzero(inserted | deleted)
        own = 64 * self._whole.rows * (2 * read + (chain.strand_code & 1))
        bases = _codes_at(self._whole.planes, own + offsets), _codes_at(self._planes, places)
        score = int(self._scores[chain.strand_code >> 1][bases].sum())
        score -= costs.insertion_open * np.count_nonzero(inserted) + costs.insertion_extend * inserted.sum()
        score -= costs.deletion_open * np.count_nonzero(deleted) + costs.deletion_extend * deleted.sum()
        clips = int(offsets[0]), int(self._whole.lengths[read] - 1 - offsets[-1])

        hit = np.zeros(1, LONG_HIT)[0]
        hit["start"] = places[0]
        hit["read"] = read
        hit["score"] = score
        openings = (costs.clip_5prime, costs.clip_3prime)[:: -1 if chain.strand_code & 1 else 1]
        hit["net_score"] = score - sum(
            opening + clip * costs.clip_extend for clip, opening in zip(clips, openings, strict=True) if clip
        )
        hit["first"] = offsets[0]
        hit["last"] = offsets[-1] + 1
        hit["span"] = places[-1] + 1 - places[0]
        hit["strand_code"] = chain.strand_code

        runs = np.diff(gaps, prepend=-1, append=len(offsets) - 1)
        middle = np.column_stack(
            [runs[:-1] << 4 | MATCH, inserted[gaps] << 4 | INSERTION, deleted[gaps] << 4 | DELETION]
        )
        left_out = INSERTION if costs.end_to_end else SOFT_CLIP
        cigar = np.array([clips[0] << 4 | left_out, *middle.ravel(), runs[-1] << 4 | MATCH, clips[1] << 4 | left_out])
        return hit, cigar[cigar >> 4 > 0].astype(np.uint32)


def _aligned_pairs(cigar: np.ndarray, place: int, shift: int) -> np.ndarray:
    steps = np.repeat(cigar & 15, cigar >> 4)
    places = place - 1 + np.cumsum((steps == MATCH) | (steps == DELETION))
    offsets = shift - 1 + np.cumsum(steps != DELETION)
    return (places * MOST_BASES_IN_A_READ + offsets)[steps == MATCH]


def _extend(chain: _Chain, new: _Chain) -> bool:
    """Join the next window's alignment to a chain, in the middle of the pairs that they share, if there are any."""
    tail = chain.pieces[-1]
    pairs = new.pieces[0]
    if chain.strand_code != new.strand_code or pairs[0] > tail[-1] or pairs[-1] < tail[0]:
        return False
    shared = np.intersect1d(tail, pairs, assume_unique=True)
    if not len(shared) or chain.most_operations + new.most_operations > MOST_OPERATIONS:
        return False
    if pairs[-1] > tail[-1]:
        joint = shared[len(shared) // 2]
        chain.pieces[-1:] = tail[tail < joint], pairs[pairs >= joint]
    chain.last_window = new.last_window
    chain.most_operations += new.most_operations
    return True
