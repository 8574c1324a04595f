"""Tests of 64 bytes at once, each giving a word with a bit for each byte. They check no bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

SPARE = 64
"""The bytes that must exist before and after any text that is tested."""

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
"""``between(text, at, low, high)``: which bytes are from ``low`` to ``high``."""
letters_between = _test(0xDF)
"""The same for two capitals, whatever the case of the text."""


@intrinsic
def word_at(_: Any, text: Any, at: Any) -> Any:
    """Eight bytes, the first of them lowest."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature.args[0], *arguments, item=_WORD), align=1)

    return types.uint64(text, types.intp), emit


@intrinsic
def copy_64(_: Any, source: Any, at: Any, target: Any, to: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        loaded = builder.load(_address(context, builder, signature.args[0], *arguments[:2]), align=1)
        builder.store(loaded, _address(context, builder, signature.args[2], *arguments[2:]), align=1)

    return types.void(source, types.intp, target, types.intp), emit
