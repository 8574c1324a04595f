"""Vectors of floats that hold several of HMMER's vectors of four side by side, one in each slot.

Unlike those of ``runtime.compute.simd``, they round every product, as HMMER's do. They take ``+ * /``. The intrinsics
work only inside kernels; they take an array as flat memory and check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gpubio.hmmsearch.data.spans import QUAD
from gpubio.runtime.compute.simd import LANES

SLOTS = LANES // QUAD

_REGISTER = ir.VectorType(ir.FloatType(), LANES)
_ONE_SLOT = ir.VectorType(ir.FloatType(), QUAD)
_ZEROS = ir.Constant(_REGISTER, None)


class _QuadsType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"quads{SLOTS}")


@register_model(_QuadsType)
class _QuadsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _REGISTER)


_QUADS = _QuadsType()
_STARTS = types.UniTuple(types.int64, SLOTS)


def _define(operation: Callable[..., Any], emit: Callable[..., Any]) -> None:
    type_callable(operation)(lambda _: lambda a, b: _QUADS if a == b == _QUADS else None)
    lower_builtin(operation, _QuadsType, _QuadsType)(lambda _c, builder, _s, arguments: emit(builder, *arguments))


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)


def _shuffled(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes))


def _pointer(context: Any, builder: Any, kind: Any, register: Any, array: Any, index: Any) -> Any:
    return builder.bitcast(
        builder.gep(context.make_array(kind)(context, builder, array).data, [index]), register.as_pointer()
    )


def _loaded(context: Any, builder: Any, kind: Any, register: Any, array: Any, index: Any) -> Any:
    return builder.load(_pointer(context, builder, kind, register, array, index), align=4, typ=register)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@intrinsic
def filled(_: Any, value: Any) -> Any:
    """``value`` in every lane."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_ZEROS, arguments[0], ir.IntType(32)(0))
        return _shuffled(builder, first, first, [0] * LANES)

    return _QUADS(types.float32), emit


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    return _QUADS(array, types.intp), lambda context, builder, _s, given: _loaded(
        context, builder, array, _REGISTER, *given
    )


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, array, _REGISTER, *arguments[:2]), align=4)

    return types.void(array, types.intp, _QUADS), emit


@intrinsic
def load_repeated(_: Any, array: Any, index: Any) -> Any:
    """The same four floats in every slot."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        four = _loaded(context, builder, array, _ONE_SLOT, *arguments)
        return _shuffled(builder, four, four, list(range(QUAD)) * SLOTS)

    return _QUADS(array, types.intp), emit


@intrinsic
def load_starts(_: Any, array: Any, index: Any) -> Any:
    """An int64 for each slot, as a tuple for ``gather``."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _loaded(context, builder, array, context.get_value_type(_STARTS), *arguments)

    return _STARTS(array, types.intp), emit


@intrinsic
def gather(_: Any, array: Any, starts: Any, offset: Any) -> Any:
    """In each slot, the four floats at ``offset`` from that slot's own start."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        indices = [builder.add(start, arguments[2]) for start in cgutils.unpack_tuple(builder, arguments[1])]
        parts = [_loaded(context, builder, array, _ONE_SLOT, arguments[0], index) for index in indices]
        while len(parts) > 1:
            both = list(range(2 * parts[0].type.count))
            parts = [_shuffled(builder, a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        return parts[0]

    return _QUADS(array, _STARTS, types.intp), emit


@intrinsic
def shift_up(_: Any, vector: Any, entering: Any) -> Any:
    """Within each slot every float moves up a lane, and the first lane is taken from ``entering``."""
    lanes = [lane - 1 if lane % QUAD else LANES + lane for lane in range(LANES)]
    return _QUADS(_QUADS, _QUADS), lambda _c, builder, _s, arguments: _shuffled(
        builder, arguments[0], arguments[1], lanes
    )


@intrinsic
def shift_down(_: Any, vector: Any) -> Any:
    """Within each slot every float moves down a lane, and 0 enters the last."""
    lanes = [lane + 1 if (lane + 1) % QUAD else LANES + lane for lane in range(LANES)]
    return _QUADS(_QUADS), lambda _c, builder, _s, arguments: _shuffled(builder, arguments[0], _ZEROS, lanes)


def _over_each_slot(combine: Callable[..., Any]) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        (vector,) = arguments
        for distance in (1, 2):
            swapped = _shuffled(builder, vector, vector, [lane ^ distance for lane in range(LANES)])
            vector = combine(builder, vector, swapped)
        return vector

    return intrinsic(lambda _, vector: (_QUADS(_QUADS), emit))


slot_total = _over_each_slot(ir.IRBuilder.fadd)
"""(a + b) + (c + d), in all four lanes of each slot."""
slot_largest = _over_each_slot(_larger)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _QUADS(_QUADS, _QUADS), lambda _c, builder, _s, arguments: _larger(builder, *arguments)


@intrinsic
def where_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return _QUADS(_QUADS, _QUADS, _QUADS, _QUADS), emit


@intrinsic
def any_greater(_: Any, a: Any, b: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        bits = ir.IntType(LANES)
        return builder.icmp_unsigned("!=", builder.bitcast(builder.fcmp_ordered(">", *arguments), bits), bits(0))

    return types.boolean(_QUADS, _QUADS), emit
