"""Finding how a file encodes its qualities, and converting the older encodings to SAM's Phred+33.

Phred+33 starts at '!', Solexa's scale at ';' and Phred+64 at '@'. Sequencers rarely give over Q50, which is 'S' in the
first and 'r' in the others.
"""

from typing import NamedTuple

import numpy as np

from gpubio.align.options.reading import PHRED_33, PHRED_64, SOLEXA
from gpubio.align.reading.scanning import LENGTH, QUALITIES
from gpubio.runtime.compute.jit import kernel
from gpubio.runtime.errors import InputError

TITLES = {PHRED_33: "Phred+33", PHRED_64: "Phred+64", SOLEXA: "Solexa+64"}
LOWEST = {PHRED_33: ord("!"), PHRED_64: ord("@"), SOLEXA: ord(";")}
HIGHEST = ord("~")
USUAL_TOP_OF_33 = 33 + 50
TYPICAL_OF_64 = (64 + 30, 64 + 50)
"""Any run in Phred+64 reaches this range. In Phred+33 it would be Q61 to Q81, which only a consensus has."""
NO_SUSPECTS = (0, 0)
SAMPLED_RECORDS = 2000


def _table(encoding: str) -> np.ndarray:
    """Return the Phred+33 character for each byte, or 0 where the encoding has no such quality."""
    codes = np.arange(LOWEST[encoding], HIGHEST + 1)
    scores = codes - 64
    table = np.zeros(256, np.uint8)
    # Solexa's are log odds, where Phred's are log probabilities.
    table[codes] = 33 + (np.rint(10 * np.log10(1 + 10 ** (scores / 10))) if encoding == SOLEXA else scores)
    return table


TABLES = {encoding: _table(encoding) for encoding in (PHRED_64, SOLEXA)}


class Encodings(NamedTuple):
    by_file: tuple[str, ...]
    suspect: tuple[int, int] = NO_SUSPECTS
    """The range of characters that would show a later read to have another encoding than the first reads."""

    def notes(self, names: list[str]) -> list[str]:
        return [
            f"The qualities of {name} were converted from {TITLES[encoding]} to Phred+33."
            for name, encoding in zip(names, self.by_file, strict=True)
            if encoding != PHRED_33
        ]


def encodings_of(names: list[str], extremes: list[np.ndarray]) -> Encodings:
    """Choose the encodings from ``extremes_of`` each file's first reads.

    A file that shows none follows its mates' file.
    """
    told = [_evident_encoding(own) for own in extremes]
    common = next(filter(None, told), None)
    for name, own in zip(names, extremes, strict=True):
        if common is None and (high := own[:, 1].max(initial=0)) > USUAL_TOP_OF_33:
            low = own[:, 0].min()
            raise InputError(
                f"The first qualities of {name} run from {chr(low)!r} to {chr(high)!r}, which is Q{low - 33} to "
                f"Q{high - 33} in Phred+33 and Q{low - 64} to Q{high - 64} in Phred+64. "
                "Say which with qualities='phred33' or 'phred64' (--qualities)."
            )
    by_file = tuple(encoding or common or PHRED_33 for encoding in told)
    may_be_high = set(by_file) != {PHRED_33} or any(map(_has_high_phred_33, extremes))
    return Encodings(by_file, NO_SUSPECTS if may_be_high else TYPICAL_OF_64)


def advice_on(byte: int, encoding: str) -> str:
    """Return the remedy for a character that is no quality in a file's encoding, or is a suspect one."""
    if not LOWEST[PHRED_33] <= byte <= HIGHEST:
        return "Qualities run from '!' to '~'."
    problem = (
        f"That is Q{byte - 64} in Phred+64, but Q{byte - 33} in the Phred+33 that the first reads seem to have"
        if encoding == PHRED_33
        else f"{TITLES[encoding]}, which the file was taken to have, starts at {chr(LOWEST[encoding])!r}"
    )
    return (
        f"{problem}. Name the encoding with qualities='phred33', 'phred64' or 'solexa' (--qualities). "
        "If files of two kinds were joined, align them apart."
    )


def _evident_encoding(extremes: np.ndarray) -> str | None:
    """Return the encoding that these qualities show, or None if they fit several."""
    low = extremes[:, 0].min(initial=HIGHEST)
    high = extremes[:, 1].max(initial=0)
    if low < LOWEST[SOLEXA] or high > TYPICAL_OF_64[1]:
        return PHRED_33
    if high < TYPICAL_OF_64[0]:
        return None
    return SOLEXA if low < LOWEST[PHRED_64] else PHRED_64


def _has_high_phred_33(extremes: np.ndarray) -> bool:
    """Whether one read has both a quality that only Phred+33 has, and one that is typical of Phred+64."""
    low, high = extremes.T
    return bool(((high > TYPICAL_OF_64[1]) | ((low < LOWEST[SOLEXA]) & (high >= TYPICAL_OF_64[0]))).any())


@kernel
def extremes_of(text: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Return each record's lowest and highest quality, as bytes."""
    extremes = np.empty((len(spans), 2), np.int64)
    for record in range(len(spans)):
        low = np.uint8(HIGHEST)
        high = np.uint8(0)
        start = spans[record, QUALITIES]
        for offset in range(spans[record, LENGTH] if start >= 0 else 0):
            byte = text[np.uint64(start + offset)]
            low = min(low, byte)
            high = max(high, byte)
        extremes[record, 0] = low
        extremes[record, 1] = high
    return extremes


@kernel
def convert(text: np.ndarray, spans: np.ndarray, table: np.ndarray) -> tuple[int, int]:
    """Convert the qualities in place.

    Returns the record and offset of the first that the table lacks, or -1 for both.
    """
    for record in range(len(spans)):
        start = spans[record, QUALITIES]
        for offset in range(spans[record, LENGTH] if start >= 0 else 0):
            converted = table[text[np.uint64(start + offset)]]
            if converted == 0:
                return record, offset
            text[np.uint64(start + offset)] = converted
    return -1, -1
