"""Cutting a target that is too long for HMMER, such as a translated chromosome, into segments of a protein's size.

A score falls with the logarithm of the target's length, so a domain must be scored in its own protein. The target is
therefore cut at its stop codons, and a stretch that is still too long is cut into overlapping windows.
"""

from collections.abc import Iterator

import numpy as np

from gpubio.hmmsearch.data.hits import runs
from gpubio.hmmsearch.data.sequences import ALPHABET, Segments

SHORTEST_ORF = 20  # as in HMMER's esl-translate
WINDOW = 4000
WINDOW_STEP = 2000
RESIDUES_AT_ONCE = 2**22

_STOP = ALPHABET.index("*")


class Cutter:
    """Takes one target's residues in parts of any size, which do not affect where it is cut."""

    def __init__(self, target: int, header: bytes) -> None:
        self._target = target
        self._header = header
        self._waiting: list[np.ndarray] = []
        self._offset = 0
        """Where the residues that are waiting begin in the target."""
        self._is_in_windows = False

    def add(self, codes: np.ndarray) -> Iterator[Segments]:
        for first in range(0, len(codes), RESIDUES_AT_ONCE):
            self._waiting.append(codes[first : first + RESIDUES_AT_ONCE])
            if sum(map(len, self._waiting)) >= RESIDUES_AT_ONCE:
                segments = self._cut()
                yield segments.part(0, len(segments) - 1)

    def finish(self, codes: np.ndarray) -> Segments:
        """Return the rest. Its last segment ends with the target, even if that makes it short or empty."""
        self._waiting.append(codes)
        return self._cut()

    def _cut(self) -> Segments:
        """The last segment may yet grow, so it also stays among the waiting residues."""
        codes = np.concatenate(self._waiting)
        stops = np.flatnonzero(codes == _STOP)
        starts = np.append(0, stops + 1)
        ends = np.append(stops, len(codes))
        is_kept = ends - starts >= SHORTEST_ORF
        is_kept[-1] = True
        starts = starts[is_kept]
        ends = ends[is_kept]
        counts = 1 + np.maximum(0, -((starts + WINDOW - ends) // WINDOW_STEP))
        is_window = np.repeat(counts > 1, counts)
        is_window[0] |= self._is_in_windows
        offsets = np.repeat(starts, counts) + WINDOW_STEP * runs(0 * counts, counts)
        lengths = np.minimum(WINDOW, np.repeat(ends, counts) - offsets)
        segments = Segments(
            first=0,
            codes=codes[runs(offsets, lengths)],
            starts=np.append(0, np.cumsum(lengths)),
            headers=self._header,
            header_spans=np.tile([0, len(self._header)], (len(offsets), 1)),
            target=self._target,
            offsets=self._offset + offsets,
            is_window=is_window,
        )
        self._waiting = [codes[offsets[-1] :]]
        self._offset += int(offsets[-1])
        self._is_in_windows = bool(is_window[-1])
        return segments
