"""Which letters are bases, and SIMD tests that classify 64 bytes of text at once.

Each test gives a word with a bit for each byte. None of them checks bounds.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpubio.runtime.compute.jit import inlined

NUCLEOTIDES = b"ACGTUNRYSWKMBDHVX"
"""The IUPAC codes, and the X that some repeat maskers write."""

_A, _C, _G, _T, _U = b"ACGTU"


def table_of(letters: bytes) -> np.ndarray:
    """Return a table by byte, which is True for these letters in either case."""
    table = np.zeros(256, np.bool_)
    table[list(letters + letters.lower())] = True
    return table


def describe_byte(byte: int) -> str:
    return repr(chr(byte)) if byte < 128 else f"the byte {byte:#x}"


def advice_on(byte: int) -> str:
    """Return the remedy for a character that is not a base."""
    if chr(byte) in "EFILPQZefilpqz*":
        return "If this is protein, give DNA instead."
    if chr(byte) == "-":
        return "If this is an alignment, remove its gaps."
    if chr(byte) == ">":
        return "If files were joined, end each with a line break first."
    return "Give A, C, G, T or IUPAC letters."


@inlined
def planes_of(text: np.ndarray, at: int) -> tuple[Any, Any, Any]:
    """Return the planes LOW, HIGH and UNKNOWN of 64 letters. U counts as T."""
    a = letters_between(text, at, _A, _A)
    c = letters_between(text, at, _C, _C)
    g = letters_between(text, at, _G, _G)
    t = letters_between(text, at, _T, _U)
    return c | t, g | t, ~(a | c | g | t)


SPARE = 64
"""The number of bytes that must exist before and after any text that is tested."""

_BYTES = ir.VectorType(ir.IntType(8), 64)
_WORD = ir.IntType(64)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, *, item: Any = _BYTES) -> Any:
    return builder.bitcast(
        builder.gep(context.make_array(kind)(context, builder, array).data, [index]), item.as_pointer()
    )


def _spread(builder: Any, byte: Any) -> Any:
    first = builder.insert_element(ir.Constant(_BYTES, None), byte, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), 64), None))


def _test(kept_bits: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        loaded = builder.load(_address(context, builder, signature.args[0], *arguments[:2]), align=1)
        kept, low, high = (_spread(builder, byte) for byte in (ir.IntType(8)(kept_bits), *arguments[2:]))
        above = builder.sub(builder.and_(loaded, kept), low)
        return builder.bitcast(builder.icmp_unsigned("<=", above, builder.sub(high, low)), _WORD)

    return intrinsic(lambda _, text, at, low, high: (types.uint64(text, types.intp, types.uint8, types.uint8), emit))


between = _test(0xFF)
"""``between(text, at, low, high)`` tells which bytes are from ``low`` to ``high``."""
letters_between = _test(0xDF)
"""The same test for a range of capitals, which ignores the case of the text."""


@intrinsic
def word_at(_: Any, text: Any, at: Any) -> Any:
    """Load eight bytes as one word, with the first of them lowest."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature.args[0], *arguments, item=_WORD), align=1)

    return types.uint64(text, types.intp), emit


@intrinsic
def copy_64(_: Any, source: Any, at: Any, target: Any, to: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        loaded = builder.load(_address(context, builder, signature.args[0], *arguments[:2]), align=1)
        builder.store(loaded, _address(context, builder, signature.args[2], *arguments[2:]), align=1)

    return types.void(source, types.intp, target, types.intp), emit
