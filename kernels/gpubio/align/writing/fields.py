"""Writing the fields of a record, and the buffers that this needs.

The functions work on plain addresses, which cost one register to pass where an array costs seven. None checks bounds.
Each one that writes a field returns the address after it, and may overwrite SLACK bytes from there.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpubio.align.data.alignments import SOFT_CLIP
from gpubio.align.data.genome import Genome
from gpubio.align.data.planes import lowest_bit
from gpubio.runtime.compute.jit import exact_helper, inlined
from gpubio.runtime.compute.scratch import Scratch

WIDTH = 32
"""The number of bytes in one wide move."""

i64: Any = np.int64
boolean: Any = np.bool_
"""Arguments pass through these, or Numba would compile a helper anew for each width of integer and each constant."""

_BYTE = ir.IntType(8)
_WORD = ir.IntType(64)
_BYTES = ir.VectorType(_BYTE, WIDTH)


def packed(text: str) -> int:
    """Return up to 7 letters as the number from which ``put64`` writes them."""
    return int.from_bytes(text.encode(), "little")


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1, typ=kind)


def _store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=1)


def _shuffled(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes)))


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(_BYTES, None), builder.trunc(value, _BYTE), ir.IntType(32)(0))
    return _shuffled(builder, first, [0] * WIDTH)


def _bits(builder: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, ir.IntType(WIDTH)), _WORD)


def _on_words(emit: Callable[..., Any]) -> Any:
    """Make an intrinsic that takes one to three int64 arguments, and returns an int64."""
    count = emit.__code__.co_argcount - 1

    def lower(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        result = emit(builder, *arguments)
        return _WORD(0) if result is None else result

    typed = types.int64(*count * [types.int64]), lower
    return intrinsic((lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed)[count - 1])


def _getter(bits: int, *, signed: bool = False) -> Any:
    widen = ir.IRBuilder.sext if signed else ir.IRBuilder.zext
    return _on_words(lambda builder, at: widen(builder, _load(builder, at, ir.IntType(bits)), _WORD))


def _putter(bits: int) -> Any:
    def emit(builder: Any, at: Any, value: Any) -> Any:
        _store(builder, at, builder.trunc(value, ir.IntType(bits)))
        return builder.add(at, _WORD(bits // 8))

    return _on_words(emit)


get8 = _getter(8)
get16 = _getter(16)
get32 = _getter(32, signed=True)
get64 = _getter(64)
put8, put16, put32, put64 = (_putter(bits) for bits in (8, 16, 32, 64))
"""Each returns the address after what it wrote."""


@intrinsic
def address_of(_: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(context.make_array(signature.args[0])(context, builder, arguments[0]).data, _WORD)

    return types.int64(array), emit


@_on_words
def fill(builder: Any, at: Any, value: Any) -> None:
    _store(builder, at, _spread(builder, value))


@_on_words
def move(builder: Any, at: Any, source: Any, less: Any) -> None:
    """Copy WIDTH bytes, and subtract ``less`` from each."""
    _store(builder, at, builder.sub(_load(builder, source, _BYTES), _spread(builder, less)))


@_on_words
def move_reversed(builder: Any, at: Any, source: Any, less: Any) -> None:
    backwards = _shuffled(builder, _load(builder, source, _BYTES), range(WIDTH)[::-1])
    _store(builder, at, builder.sub(backwards, _spread(builder, less)))


@_on_words
def translate(builder: Any, at: Any, codes: Any) -> Any:
    """Turn A, C, G and T of either case into the four bytes of ``codes``. Returns a bit for each other byte."""
    letters = _load(builder, at, _BYTES)
    capitals = builder.and_(letters, _spread(builder, _WORD(0xDF)))
    others = None
    for number, base in enumerate(b"ACGT"):
        differs = builder.icmp_unsigned("!=", capitals, _spread(builder, _WORD(base)))
        letters = builder.select(differs, letters, _spread(builder, builder.lshr(codes, _WORD(8 * number))))
        others = differs if others is None else builder.and_(others, differs)
    _store(builder, at, letters)
    return _bits(builder, others)


@_on_words
def move_nibbles(builder: Any, at: Any, source: Any) -> None:
    """Pack each two bytes into one, with the first in its high half."""
    codes = _load(builder, source, _BYTES)
    high, low = (_shuffled(builder, codes, range(first, WIDTH, 2)) for first in (0, 1))
    _store(builder, at, builder.or_(builder.shl(high, ir.Constant(high.type, [4] * (WIDTH // 2))), low))


@_on_words
def other_than(builder: Any, at: Any, value: Any) -> Any:
    """Return a word whose bit i says whether byte i differs from ``value``."""
    return _bits(builder, builder.icmp_unsigned("!=", _load(builder, at, _BYTES), _spread(builder, value)))


@_on_words
def sum_from(builder: Any, at: Any, count: Any, least: Any) -> Any:
    """Of the first ``count`` bytes, at most WIDTH, take those from ``least`` up. Returns their sum << 8 | how many."""
    values = _load(builder, at, _BYTES)
    is_inside = builder.icmp_unsigned("<", ir.Constant(_BYTES, list(range(WIDTH))), _spread(builder, count))
    is_taken = builder.and_(is_inside, builder.icmp_unsigned(">=", values, _spread(builder, least)))
    wide = ir.VectorType(ir.IntType(16), WIDTH)
    taken = builder.zext(builder.select(is_taken, values, ir.Constant(_BYTES, None)), wide)
    add = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(wide.element, [wide]), f"llvm.vector.reduce.add.v{WIDTH}i16"
    )
    total = builder.zext(builder.call(add, [taken]), _WORD)
    return builder.or_(builder.shl(total, _WORD(8)), builder.ctpop(_bits(builder, is_taken)))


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
