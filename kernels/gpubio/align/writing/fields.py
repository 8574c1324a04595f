"""Writing the fields of a record, and the buffers that this needs.

Each function that writes returns the address after its field, and may overwrite SLACK bytes from there.
"""

from typing import NamedTuple

import numpy as np

from gpubio.align.data.alignments import SOFT_CLIP
from gpubio.align.data.genome import Genome
from gpubio.align.data.planes import lowest_bit
from gpubio.align.writing.memory import (
    WIDTH,
    address_of,
    get8,
    get32,
    move,
    move_reversed,
    packed,
    put8,
    put64,
    translate,
)
from gpubio.runtime.compute.jit import exact_helper, inlined
from gpubio.runtime.compute.scratch import Scratch

SLACK = 2 * WIDTH
LETTERS = 0
NIBBLES = 2
"""The rows of ALPHABETS for SAM and for BAM. The row after each gives the complements."""

_BY_NIBBLE = "=ACMGRSVTWYHKDBN"
_OPERATIONS = np.frombuffer(b"MIDNSHP=X", np.uint8)
_MINUS = ord("-")
_ZEROS = 0x3030303030303030
_SMALL_NUMBERS = np.array([packed(str(number)) | len(str(number)) << 24 for number in range(1000)], np.int32)


def _alphabets() -> np.ndarray:
    nibbles = np.full(256, _BY_NIBBLE.index("N"))
    for letter in _BY_NIBBLE[1:] + "U":
        nibbles[[ord(letter), ord(letter.lower())]] = _BY_NIBBLE.index(letter.replace("U", "T"))
    complements = np.array([int(f"{nibble:04b}"[::-1], 2) for nibble in range(16)])[nibbles]
    letters = np.frombuffer(_BY_NIBBLE.encode(), np.uint8)
    return np.array([letters[nibbles], letters[complements], nibbles, complements], np.uint8)


ALPHABETS = _alphabets()
_CODES_OF_ACGT = np.ascontiguousarray(ALPHABETS[:, list(b"ACGT")]).view(np.uint32).ravel()


@exact_helper
def _put_any_number(at: int, value: int) -> int:
    if value < 0:
        at = put8(at, _MINUS)
        value = -value
    high = value // 10**8
    low = value % 10**8
    # Eight digits at once: split into halves, quarters and eighths, each in its own part of the word.
    digits = low // 10**4 | low % 10**4 << 32
    hundreds = digits * 10486 >> 20 & 0x7F0000007F
    digits = hundreds | digits - 100 * hundreds << 16
    tens = digits * 103 >> 10 & 0x000F000F000F000F
    digits = tens | digits - 10 * tens << 8
    if high:
        put64(at, _SMALL_NUMBERS[high])
        return put64(at + (_SMALL_NUMBERS[high] >> 24), digits | _ZEROS)
    zeros = lowest_bit(np.uint64(digits)) >> 3
    return put64(at, (digits | _ZEROS) >> 8 * zeros) - zeros


@inlined
def put_number(at: int, value: int) -> int:
    """Write a whole number of up to 11 digits as text."""
    if 0 <= value < 1000:
        text = _SMALL_NUMBERS[np.uint64(value)]
        put64(at, text)
        return at + (text >> 24)
    return _put_any_number(at, value)


@inlined
def put_text(at: int, source: int, length: int) -> int:
    done = 0
    while done < length:
        move(at + done, source + done, 0)
        done += WIDTH
    return at + length


@exact_helper
def put_strand(at: int, source: int, length: int, strand: int, less: int) -> int:
    """Copy bytes, backwards if ``strand`` is 1, and subtract ``less`` from each."""
    done = 0
    while done < length:
        if strand:
            move_reversed(at + done, source + length - done - WIDTH, less)
        else:
            move(at + done, source + done, less)
        done += WIDTH
    return at + length


@exact_helper
def translate_bases(at: int, length: int, alphabet: int) -> int:
    """Turn a read's own letters into those of a row of ALPHABETS, in place."""
    end = at + length
    while at < end:
        others = translate(at, _CODES_OF_ACGT[alphabet]) & (1 << min(end - at, WIDTH)) - 1
        while others:
            place = at + lowest_bit(np.uint64(others))
            put8(place, get8(address_of(ALPHABETS) + 256 * alphabet + get8(place)))
            others &= others - 1
        at += WIDTH
    return end


@exact_helper
def put_cigar(at: int, cigar: int, operations: int, clip: int) -> int:
    """Write a CIGAR as text, with the operation ``clip`` in place of each SOFT_CLIP."""
    end = cigar + 4 * operations
    while cigar < end:
        operation = get32(cigar) & 15
        at = put8(put_number(at, get32(cigar) >> 4), _OPERATIONS[clip if operation == SOFT_CLIP else operation])
        cigar += 4
    return at


class Names(NamedTuple):
    """The names of the reference's sequences. That of sequence i is ``text[ends[i]:ends[i + 1]]``."""

    text: np.ndarray
    ends: np.ndarray
    longest: int

    @classmethod
    def of(cls, genome: Genome) -> "Names":
        names = [name.encode() for name in genome.names]
        return cls(padded(b"".join(names)), np.cumsum([0, *map(len, names)], dtype=np.int64), max(map(len, names)))


def room(scratch: Scratch, name: str, size: int) -> np.ndarray:
    """Return a reused buffer for ``size`` bytes and the slack after them."""
    return scratch.array(f"writing {name}", size + SLACK)


def padded(text: bytes) -> np.ndarray:
    """Return text as an array that has slack after its end, which a wide move may read."""
    return np.frombuffer(text + bytes(SLACK), np.uint8)[: len(text)]


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view. Numba would compile once for arrays that can be written, and again for the others."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
