"""Intrinsics on plain addresses, which cost one register to pass where an array costs seven. None checks bounds."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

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
