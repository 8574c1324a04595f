"""Packing a reference's letters into bit planes."""

from collections.abc import Sequence

import numpy as np

from gpubio.align.data.genome import SPACER
from gpubio.align.data.planes import HIGH, LOW, UNKNOWN, first_bits
from gpubio.align.reading.letters import NUCLEOTIDES, advice_on, describe_byte, letters_between, planes_of, table_of
from gpubio.runtime.compute.jit import kernel
from gpubio.runtime.errors import InputError, quoted

u64 = np.uint64

OFFSET, LENGTH, PLACE, SEQUENCE, DONE = range(5)
"""The columns of ``pieces``, which is int64.

A piece is a stretch of one sequence that follows ``DONE`` of its bases. Its ``PLACE`` is a multiple of 64.
"""

_ALLOWED = table_of(NUCLEOTIDES)
_ORDINARY = table_of(b"ACGTUN")
_N, _U, _SMALL_A, _SMALL_Z = b"NUaz"


class Packer:
    """Packs letters, and notes the ambiguous ones. Several threads may use it, each on its own sequences."""

    def __init__(self, source_name: str, names: Sequence[str]) -> None:
        self._source_name = source_name
        self._names = names
        self._runs = [np.empty((0, 3), np.int64)]
        self.has_uracil = False
        self.runs = 0
        """Roughly how many runs of letters other than A, C, G, T and N there are so far."""

    def pack(self, letters: np.ndarray, pieces: np.ndarray, planes: np.ndarray) -> None:
        """Write pieces into the planes, and turn their letters into capitals.

        ``letters`` holds the pieces end to end, and then 64 spare bytes. The spacer after each piece is written too, so
        a sequence's pieces must come in order.
        """
        size = int(pieces[-1, OFFSET] + pieces[-1, LENGTH])
        has_odd_letters, has_uracil = _pack(letters, size, pieces, planes)
        if has_uracil:
            self.has_uracil = True
        if has_odd_letters:
            self._note_odd_letters(letters[:size], pieces)

    def ambiguous(self) -> np.ndarray:
        runs = np.concatenate(self._runs)
        return _joined(runs[np.argsort(runs[:, 0])])

    def _note_odd_letters(self, letters: np.ndarray, pieces: np.ndarray) -> None:
        offsets = np.flatnonzero(~_ORDINARY[letters])
        codes = letters[offsets]
        owners = pieces[np.searchsorted(pieces[:, OFFSET], offsets, "right") - 1]
        offsets -= owners[:, OFFSET]
        if not _ALLOWED[codes].all():
            bad = np.argmin(_ALLOWED[codes])
            name = quoted(self._names[owners[bad, SEQUENCE]])
            raise InputError(
                f"{self._source_name}, sequence {name} has {describe_byte(codes[bad])} "
                f"as base {owners[bad, DONE] + offsets[bad] + 1:,}. {advice_on(codes[bad])}"
            )
        places = owners[:, PLACE] + offsets
        self._runs.append(_joined(np.column_stack([places, places + 1, codes])))
        self.runs += len(self._runs[-1])


def _joined(runs: np.ndarray) -> np.ndarray:
    """Join neighbouring runs of the same letter."""
    is_first = np.ones(len(runs), np.bool_)
    is_first[1:] = (runs[1:, 0] != runs[:-1, 1]) | (runs[1:, 2] != runs[:-1, 2])
    joined = runs[is_first]
    joined[:, 1] = runs[np.roll(is_first, -1), 1]
    return joined


@kernel
def _pack(letters: np.ndarray, size: int, pieces: np.ndarray, planes: np.ndarray) -> tuple[bool, bool]:
    """Returns whether there was any letter other than A, C, G, T, U and N, and whether there was a U."""
    odd = u64(0)
    uracil = u64(0)
    for piece in range(len(pieces)):
        offset = pieces[piece, OFFSET]
        length = pieces[piece, LENGTH]
        row = u64(pieces[piece, PLACE] >> 6)
        for done in range(0, length, 64):
            inside = first_bits(length - done)
            low, high, unknown = planes_of(letters, offset + done)
            odd |= unknown & inside & ~letters_between(letters, offset + done, _N, _N)
            uracil |= inside & letters_between(letters, offset + done, _U, _U)
            planes[row, LOW] = low | ~inside
            planes[row, HIGH] = high & inside
            planes[row, UNKNOWN] = unknown | ~inside
            row += u64(1)
        for _ in range(SPACER // 64):
            planes[row, LOW] = ~u64(0)
            planes[row, HIGH] = u64(0)
            planes[row, UNKNOWN] = ~u64(0)
            row += u64(1)
    for at in range(u64(size)):
        letter = letters[at]
        letters[at] = letter ^ np.uint8(32) if _SMALL_A <= letter <= _SMALL_Z else letter
    return odd != 0, uracil != 0
