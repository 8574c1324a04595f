"""Finding the mates in one file. As for ``bwa mem -p``, neighbours of one name are a pair, and the rest are single."""

import itertools
import re
from typing import NamedTuple

import numpy as np

from gpubio.align.data.planes import i64
from gpubio.align.reading.parsing import are_equal, are_numbered, fetch_later_title, name_in
from gpubio.align.reading.scanning import BASES, LENGTH, TITLE, TITLE_END
from gpubio.runtime.compute.jit import inlined, lean_kernel
from gpubio.runtime.errors import InputError, quoted

RECORDS_AHEAD = 2
"""Whether a record starts a pair depends on this many records after it."""
SAMPLED_NAMES = 200

_ONE = ord("1")


class Pairing(NamedTuple):
    """Which doubtful neighbours count as a pair. A file of single reads can hold either kind by chance."""

    takes_numbered: bool
    """Whether neighbours named x.1 and x.2 are mates."""
    takes_copies: bool
    """Whether neighbours with the same title and the same bases are mates."""


def pairing_of(names: list[str], source_name: str, interleaved: bool | None) -> Pairing | None:
    """Choose the rule from a file's first names. None means that its reads are single, whatever they are called."""
    if interleaved is not None:
        if interleaved:
            _refuse_other_numbering(names, source_name)
        return Pairing(True, True) if interleaved else None
    if 2 * sum(size for size in _runs(names) if size > 2) > len(names):  # such as the sample's name on every read
        return None
    if len(names) == 2 and re.fullmatch(r"[SED]RR\d+\.1", names[0]):  # the archives number a run's single reads so
        return Pairing(False, True)
    stems = ([re.sub(f"{mark}[12]$", "", name) for name in names] for mark in ("/", r"\."))
    is_mostly_pairs = any(4 * _runs(own).count(2) >= len(names) for own in stems)
    return Pairing(is_mostly_pairs or all(name.endswith((".1", ".2")) for name in names), is_mostly_pairs)


def _runs(names: list[str]) -> list[int]:
    return [len(list(run)) for _, run in itertools.groupby(names)]


def _refuse_other_numbering(names: list[str], source_name: str) -> None:
    """Refuse mates named like x_R1 and x_R2, which would all be taken for single reads."""

    def differ_in_number(one: str, other: str) -> bool:
        changes = [letters for letters in zip(one, other, strict=False) if letters[0] != letters[1]]
        is_known = one[-2:] in ("/1", ".1") and other == f"{one[:-1]}2"
        return len(one) == len(other) and changes in ([("1", "2")], [("1", "3")]) and not is_known

    if len(names) >= 4 and all(map(differ_in_number, names[::2], names[1::2])):
        raise InputError(
            f"In {source_name}, {quoted(names[0])} is followed by {quoted(names[1])}, so no read would find its mate. "
            "Give mates one name, which may end in /1 and /2, or align single reads with interleaved=False (--single)."
        )


@lean_kernel
def find_mates(text: np.ndarray, spans: np.ndarray, pairing: Pairing, is_second: np.ndarray) -> None:
    """Mark each record that is the mate of the one before it."""
    one = length = 0
    for record in range(len(spans)):
        fetch_later_title(text, spans, record, i64(0))
        other, stop, _ = name_in(text, i64(spans[record, TITLE]), i64(spans[record, TITLE_END]))
        is_mate = record > 0 and not is_second[record - 1] and length == stop - other
        if is_mate and are_numbered(text, one, other, length):
            is_mate = pairing.takes_numbered and are_equal(text, one, other, length - 1)
            is_mate = is_mate and not _continues_numbering(text, spans, record + 1, one, length - 1)
        elif is_mate:
            is_mate = are_equal(text, one, other, length)
            is_mate = is_mate and (pairing.takes_copies or not _is_copy(text, spans[record - 1], spans[record]))
        is_second[record] = is_mate
        one = other
        length = stop - other


@inlined
def _continues_numbering(text: np.ndarray, spans: np.ndarray, record: int, stem: int, length: int) -> bool:
    """Whether a record is named like x.3 after x.1 and x.2, which shows that the numbers count single reads."""
    if record == len(spans):
        return False
    start, stop, _ = name_in(text, i64(spans[record, TITLE]), i64(spans[record, TITLE_END]))
    starts_again = stop - start == length + 1 and text[stop - 1] == _ONE
    return stop - start > length and are_equal(text, stem, start, length) and not starts_again


@inlined
def _is_copy(text: np.ndarray, one: np.ndarray, other: np.ndarray) -> bool:
    title_length = i64(one[TITLE_END] - one[TITLE])
    return (
        title_length == other[TITLE_END] - other[TITLE]
        and one[LENGTH] == other[LENGTH]
        and are_equal(text, i64(one[TITLE]), i64(other[TITLE]), title_length)
        and are_equal(text, i64(one[BASES]), i64(other[BASES]), i64(one[LENGTH]))
    )
