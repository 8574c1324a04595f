"""Sequencing fragments of the simulated individual into FASTQ records, which all have one size."""

from typing import Any, NamedTuple

import numpy as np

from gpubio.align.examples.individual import (
    CELL,
    OTHER,
    C,
    G,
    Individual,
    Window,
    code_at,
    draw_at,
    is_cpg,
    level_at,
    variant_in,
)
from gpubio.align.examples.splitmix import GOLDEN_STEP, share_of, splitmix64
from gpubio.runtime.compute.jit import exact_helper, inlined, kernel

u64 = np.uint64
i64: Any = np.int64

PAIR, START, SIZE, KEY = range(4)
"""The columns of ``fragments``, which is int64."""
PLACE_1, PLACE_2, ORIGIN = range(3)
"""The columns of ``truth``. Places count from 1, and are 0 until the pair is made."""
ORIGINS = ("OT", "OB", "CTOB", "CTOT")
"""Bit 0 of an index says that read 1 is on the reverse strand."""
MOST_UNKNOWN = 0.05

_LETTERS = np.frombuffer(b"ACGT", np.uint8)
_AT, _UNDERSCORE, _PLUS, _MINUS, _SLASH, _ZERO, _LF = b"@_+-/0\n"
_GRADES = 16
_QUANTILES = -np.log1p(-(np.arange(256) + 0.5) / 256)
_QUALITIES = (33 + np.clip(40 - np.outer(np.geomspace(1, 9, _GRADES), _QUANTILES**1.2), 2, 40).round()).astype(np.uint8)
"""Random picks from a row give qualities like those of an unbinned Illumina run. Later rows are worse."""


class Protocol(NamedTuple):
    length: int
    error: float
    is_bisulfite: bool
    share_of_copies: float
    """The share of pairs whose read 1 is from the complement of the converted strand."""
    end_repair: int
    pair_digits: int
    sequence_digits: int
    place_digits: int

    @property
    def record_size(self) -> int:
        return self.pair_digits + self.sequence_digits + 2 * self.place_digits + 2 * self.length + 13


@kernel
def sequence_fragments(
    individual: Individual,
    protocol: Protocol,
    window: Window,
    fragments: np.ndarray,
    codes: np.ndarray,
    places: np.ndarray,
    texts: tuple[np.ndarray, np.ndarray],
    truth: np.ndarray,
) -> None:
    """Write both reads of each fragment, and their truth. Fragments with too many N are passed over.

    ``codes`` and ``places`` are room for the longest fragment and two more cells.
    """
    length = protocol.length
    for fragment in range(len(fragments)):
        pair = fragments[fragment, PAIR]
        state = u64(fragments[fragment, KEY])
        size = _copy_fragment(individual, window, fragments[fragment, START], fragments[fragment, SIZE], codes, places)
        if size < length:
            continue
        is_bottom = i64(state & u64(1))
        is_copy = i64(share_of(splitmix64(state)) < protocol.share_of_copies)
        if protocol.is_bisulfite:
            _convert(individual, window, codes, places, size, is_bottom, splitmix64(~state))
            _repair_end(codes, size, is_bottom, protocol.end_repair)
        is_reverse = is_bottom ^ is_copy
        left = places[0] + 1
        right = places[size - length] + 1
        truth[pair, PLACE_1 + is_reverse] = left
        truth[pair, PLACE_2 - is_reverse] = right
        truth[pair, ORIGIN] = is_reverse + 2 * is_copy
        for mate in range(2):
            text = texts[mate]
            at = _write_number(text, pair, 0, _AT, pair + 1, protocol.pair_digits)
            at = _write_number(text, pair, at, _UNDERSCORE, window.sequence + 1, protocol.sequence_digits)
            for named in range(2):
                sign = _MINUS if is_reverse ^ named else _PLUS
                text[pair, at] = _UNDERSCORE
                at = _write_number(text, pair, at + 1, sign, truth[pair, named], protocol.place_digits)
            at = _write_number(text, pair, at, _SLASH, mate + 1, 1)
            state = splitmix64(state + GOLDEN_STEP)
            _write_read(protocol, codes, size, is_reverse ^ mate, state, text, pair, at)


@exact_helper
def _copy_fragment(
    individual: Individual, window: Window, start: int, size: int, codes: np.ndarray, places: np.ndarray
) -> int:
    """Copy a fragment with its variants.

    Returns its size, which is less at the window's end, and 0 if it has too many N.
    """
    count = 0
    unknown = 0
    place = start
    end = window.origin + len(window.letters)
    while count < size and place < end:
        cell = place // CELL
        variant, replaced, inserted, bases = variant_in(individual, window, cell)
        if 0 <= variant < place:  # the fragment may start among deleted bases
            place = max(place, variant + replaced)
        while place < min((cell + 1) * CELL, end):
            if place == variant:
                for offset in range(inserted):
                    codes[count] = bases >> 2 * offset & 3
                    places[count] = place + min(offset, 1)
                    count += 1
                place += replaced
                continue
            code = code_at(window, place)
            if code == OTHER:
                code = i64(draw_at(individual, window, place, 3) & u64(3))
                unknown += count < size
            codes[u64(count)] = code
            places[u64(count)] = place
            count += 1
            place += 1
    return min(count, size) if unknown <= MOST_UNKNOWN * min(count, size) else 0


@inlined
def _convert(
    individual: Individual, window: Window, codes: np.ndarray, places: np.ndarray, size: int, is_bottom: int, state: Any
) -> None:
    for at in range(size):
        if codes[at] == (G if is_bottom else C):
            cpg = places[at] - is_bottom
            state += GOLDEN_STEP
            if not (is_cpg(window, cpg) and share_of(splitmix64(state)) < level_at(individual, window, cpg)):
                codes[at] ^= 2


@inlined
def _repair_end(codes: np.ndarray, size: int, is_bottom: int, bases: int) -> None:
    """Convert every cytosine among the last bases of the converted strand."""
    for step in range(min(bases, size)):
        at = step if is_bottom else size - 1 - step
        if codes[at] == (G if is_bottom else C):
            codes[at] ^= 2


@inlined
def _write_number(text: np.ndarray, pair: int, at: int, before: int, number: int, digits: int) -> int:
    text[pair, at] = before
    for digit in range(digits, 0, -1):
        text[pair, at + digit] = _ZERO + number % 10
        number = number // 10
    return at + digits + 1


@inlined
def _write_read(
    protocol: Protocol, codes: np.ndarray, size: int, is_reverse: int, state: Any, text: np.ndarray, pair: int, at: int
) -> None:
    """Write a read's bases and qualities. Errors grow fourfold along the read, and mostly have low qualities."""
    length = protocol.length
    row = u64(pair)
    text[pair, at] = text[pair, at + length + 1] = text[pair, at + length + 3] = text[pair, at + 2 * length + 4] = _LF
    text[pair, at + length + 2] = _PLUS
    grade = share_of(state) ** 3 * _GRADES / 2
    grade_step = _GRADES / 2 / length
    chance = protocol.error * (0.4 + 0.6 / length)
    chance_step = protocol.error * 1.2 / length
    source, step, complement = (size - 1, -1, 3) if is_reverse else (0, 1, 0)
    quality = _QUALITIES[0, 128]
    for cycle in range(length):
        state += GOLDEN_STEP
        draw = splitmix64(state)
        fresh = _QUALITIES[u64(i64(grade)), draw & u64(255)]
        quality = fresh if draw & u64(256) else quality
        code = i64(codes[u64(source)] ^ complement)
        called_quality = quality
        if share_of(draw) < chance:
            code = (code + 1 + i64(draw >> u64(9) & u64(0xFFFF)) % 3) & 3
            called_quality = _QUALITIES[_GRADES - 1, draw & u64(255) | u64(192)]
        text[row, u64(at + 1 + cycle)] = _LETTERS[u64(code)]
        text[row, u64(at + length + 4 + cycle)] = called_quality
        source += step
        grade += grade_step
        chance += chance_step
