"""Explicit SIMD for Numba kernels: vectors as wide as the CPU's registers.

A vector holds int8, int16, float32 or LANES of int32, as the array that it came from does. Vectors take ``+ - *``, and
those of integers also ``& | ^ << >>`` and ``abs``. The intrinsics here work only inside kernels; they take an array as
flat memory and check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
_COUNTS_WHOLE_LANES = "+avx512vpopcntdq" in _FEATURES

LANES = 16 if "+avx512bw" in _FEATURES else 8 if "+avx2" in _FEATURES else 4
REGISTER_BYTES = 4 * LANES
MOST_PARTIAL_COUNTS = 2**26 if _COUNTS_WHOLE_LANES else 31
"""How many results of ``count_bits`` may be added before ``total_bits`` must be taken."""

Vector = Any

_INTS = ir.VectorType(ir.IntType(32), LANES)
_SHORTS = ir.VectorType(ir.IntType(16), 2 * LANES)
_BYTES = ir.VectorType(ir.IntType(8), 4 * LANES)


_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_REGISTERS = {types.int8: _BYTES, types.int16: _SHORTS, types.int32: _INTS, types.float32: _FLOATS}


class _VectorType(types.Type):
    def __init__(self, item: Any) -> None:
        self.item = item if item in _REGISTERS else types.int32
        super().__init__(name=f"{self.item}x{self.register.count}")

    @property
    def register(self) -> Any:
        return _REGISTERS[self.item]


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.register)


_VECTOR = _VectorType(types.int32)


def aligned_zeros(*shape: int, dtype: Any = np.int32) -> np.ndarray:
    """An array that starts a cache line, since a vector that straddles two takes twice as long to load."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


def _filled(kind: Any, value: int) -> Any:
    return ir.Constant(kind, [value] * kind.count)


def _spread(builder: Any, value: Any, register: Any = _INTS) -> Any:
    first = builder.insert_element(ir.Constant(register, None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _lane_numbers([0] * register.count))


def _lane_numbers(numbers: list[int]) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), len(numbers)), numbers)


def _overload_name(operation: str, register: Any) -> str:
    return f"{operation}.v{register.count}{'f32' if register == _FLOATS else register.element}"


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])


def _define(operation: Callable[..., Any], operands: int, emit: Callable[..., Any]) -> None:
    def one(a: Any) -> Any:
        return _VECTOR if a == _VECTOR else None

    def two(a: Any, b: Any) -> Any:
        return a if a == b and isinstance(a, _VectorType) else None

    type_callable(operation)(lambda _: one if operands == 1 else two)
    lower_builtin(operation, *[_VectorType] * operands)(lambda _c, builder, _s, arguments: emit(builder, *arguments))


def _arithmetic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return (
            getattr(builder, f"f{name}")(a, b, flags=["contract"])
            if a.type == _FLOATS
            else getattr(builder, name)(a, b)
        )

    return emit


for _operations, _emit in {
    (operator.add, operator.iadd): _arithmetic("add"),
    (operator.sub,): _arithmetic("sub"),
    (operator.mul,): _arithmetic("mul"),
    (operator.and_,): ir.IRBuilder.and_,
    (operator.or_,): ir.IRBuilder.or_,
    (operator.xor,): ir.IRBuilder.xor,
    (operator.lshift,): ir.IRBuilder.shl,
    (operator.rshift,): ir.IRBuilder.lshr,
}.items():
    for _operation in _operations:
        _define(_operation, 2, _emit)
_define(abs, 1, lambda builder, a: _call(builder, f"abs.v{LANES}i32", _INTS, a, ir.IntType(1)(0)))


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """``value`` in every lane."""
    return _VECTOR(types.int32), lambda _c, builder, _s, arguments: _spread(builder, arguments[0])


@intrinsic
def splat_like(_: Any, array: Any, value: Any) -> Any:
    """``value`` in every lane of a vector such as ``array`` gives."""
    kind = _VectorType(array.dtype)
    return kind(array, kind.item), lambda _c, builder, _s, arguments: _spread(builder, arguments[1], kind.register)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    kind = _VectorType(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = builder.bitcast(_address(context, builder, signature, arguments), kind.register.as_pointer())
        return builder.load(place, align=kind.item.bitwidth // 8, typ=kind.register)

    return kind(array, types.intp), emit


@intrinsic
def load_one(_: Any, array: Any, index: Any) -> Any:
    """One item in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(builder, builder.load(_address(context, builder, signature, arguments)))

    return _VECTOR(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = builder.bitcast(_address(context, builder, signature, arguments), vector.register.as_pointer())
        builder.store(arguments[2], place, align=vector.item.bitwidth // 8)

    return types.void(array, types.intp, _VectorType(array.dtype)), emit


def _of_two_integer_vectors(operation: str) -> Any:
    def typer(_: Any, a: Any, b: Any) -> Any:
        name = _overload_name(operation, a.register)
        return a(a, a), lambda _c, builder, _s, arguments: _call(builder, name, a.register, *arguments)

    return intrinsic(typer)


maximum = _of_two_integer_vectors("smax")
add_saturating = _of_two_integer_vectors("sadd.sat")


@intrinsic
def shift_in(_: Any, vector: Any, value: Any) -> Any:
    """Each item moves up a lane, and ``value`` enters the first."""
    count = vector.register.count

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        entering = _spread(builder, arguments[1], vector.register)
        return builder.shuffle_vector(entering, arguments[0], _lane_numbers(list(range(count - 1, 2 * count - 1))))

    return vector(vector, vector.item), emit


@intrinsic
def any_greater(_: Any, a: Any, b: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        compare = builder.fcmp_ordered if a.item == types.float32 else builder.icmp_signed
        bits = ir.IntType(a.register.count)
        return builder.icmp_unsigned("!=", builder.bitcast(compare(">", *arguments), bits), bits(0))

    return types.boolean(a, a), emit


@intrinsic
def where_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Of integers, lane by lane."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.select(builder.icmp_signed(">", *arguments[:2]), *arguments[2:])

    return a(a, a, a, a), emit


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """Of integers."""
    name = _overload_name("vector.reduce.smax", vector.register)
    item = vector.register.element
    return vector.item(vector), lambda _c, builder, _s, arguments: _call(builder, name, item, *arguments)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Of floats, by halves."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        (sums,) = arguments
        while (half := sums.type.count // 2) > 0:
            parts = (_lane_numbers(list(range(first, first + half))) for first in (0, half))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, lanes) for lanes in parts))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(vector), emit


@intrinsic
def lanes_at_least(_: Any, a: Any, b: Any) -> Any:
    """An integer whose bit i says whether a >= b in lane i."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(builder.icmp_signed(">=", *arguments), ir.IntType(LANES)), ir.IntType(64))

    return types.int64(_VECTOR, _VECTOR), emit


@intrinsic
def count_bits(_: Any, vector: Any) -> Any:
    """A partial count of each lane's set bits. Most CPUs count by the byte, and adding the bytes up is best put off."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind = _INTS if _COUNTS_WHOLE_LANES else _BYTES
        counts = _call(builder, f"ctpop.v{kind.count}{kind.element}", kind, builder.bitcast(arguments[0], kind))
        return builder.bitcast(counts, _INTS)

    return _VECTOR(_VECTOR), emit


@intrinsic
def total_bits(_: Any, partial: Any) -> Any:
    """Each lane's count, from a sum of partial ones."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        (sums,) = arguments
        if _COUNTS_WHOLE_LANES:
            return sums
        if LANES > 4:
            bytes_name, shorts_name = {
                8: ("x86.avx2.pmadd.ub.sw", "x86.avx2.pmadd.wd"),
                16: ("x86.avx512.pmaddubs.w.512", "x86.avx512.pmaddw.d.512"),
            }[LANES]
            shorts = _call(builder, bytes_name, _SHORTS, builder.bitcast(sums, _BYTES), _filled(_BYTES, 1))
            return _call(builder, shorts_name, _INTS, shorts, _filled(_SHORTS, 1))
        for shift, mask in ((8, 0x00FF00FF), (16, 0xFFFF)):
            halves = (sums, builder.lshr(sums, _filled(_INTS, shift)))
            sums = builder.add(*(builder.and_(half, _filled(_INTS, mask)) for half in halves))
        return sums

    return _VECTOR(_VECTOR), emit
