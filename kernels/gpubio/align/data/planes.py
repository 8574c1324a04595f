"""Bases as three planes of bits, so that one XOR compares 64 of them.

An array of planes is uint64, with a row for each 64 bases; base i is bit i % 64 of row i // 64. A, C, G and T are 0 to
3 in the planes HIGH and LOW. Any other letter is UNKNOWN alone, and a place outside all sequences is UNKNOWN and LOW.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpubio.runtime.compute.jit import inlined

u64 = np.uint64
i64: Any = np.int64
"""Numba compiles a function anew for each width of integer, and each literal, that it is called with."""

LOW, HIGH, UNKNOWN = range(3)
PLANES = 3
A, C, G, T, N, OUTSIDE = range(6)


@inlined
def window(planes: np.ndarray, position: int) -> tuple[Any, Any, Any]:
    """The three planes of the 64 bases from ``position``. It reads the next row too."""
    row = u64(position) >> u64(6)
    shift = u64(position) & u64(63)
    return (
        _funnel(planes[row + u64(1), LOW], planes[row, LOW], shift),
        _funnel(planes[row + u64(1), HIGH], planes[row, HIGH], shift),
        _funnel(planes[row + u64(1), UNKNOWN], planes[row, UNKNOWN], shift),
    )


@inlined
def base_at(planes: np.ndarray, position: int) -> int:
    """From A to OUTSIDE."""
    row = u64(position) >> u64(6)
    shift = u64(position) & u64(63)
    low = planes[row, LOW] >> shift & u64(1)
    high = planes[row, HIGH] >> shift & u64(1)
    return i64(low | high << u64(1) | (planes[row, UNKNOWN] >> shift & u64(1)) << u64(2))


@inlined
def first_bits(count: int) -> Any:
    """All of them from 64 on. ``count`` is positive."""
    return ~u64(0) >> u64(64 - min(count, 64))


@inlined
def mixed(word: Any) -> Any:
    """A hash that no two words share: MurmurHash3's finaliser, moved so that a run of A is not always the lowest."""
    word += u64(0x9E3779B97F4A7C15)
    word = (word ^ word >> u64(33)) * u64(0xFF51AFD7ED558CCD)
    word = (word ^ word >> u64(33)) * u64(0xC4CEB9FE1A85EC53)
    return word ^ word >> u64(33)


def _of_a_word(name: str, result: Any, *constants: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        kind = ir.FunctionType(word, [word, *(constant.type for constant in constants)])
        return builder.call(builder.module.declare_intrinsic(f"llvm.{name}", [word], kind), [*arguments, *constants])

    return intrinsic(lambda _, word: (result(types.uint64), emit))


set_bits = _of_a_word("ctpop", types.int64)
reversed_bits = _of_a_word("bitreverse", types.uint64)
lowest_bit = _of_a_word("cttz", types.int64, ir.IntType(1)(0))
"""Its number, or 64 if none is set."""


@intrinsic
def _funnel(_: Any, high: Any, low: Any, shift: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        function = builder.module.declare_intrinsic("llvm.fshr", [word], ir.FunctionType(word, 3 * [word]))
        return builder.call(function, arguments)

    return types.uint64(types.uint64, types.uint64, types.uint64), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching an item, counted as in flat memory, without waiting for it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        item = builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])
        address = builder.bitcast(item, ir.IntType(8).as_pointer())
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [address, number(0), number(3), number(1)])

    return types.void(array, types.intp), emit
