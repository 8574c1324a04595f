"""Treating floating-point numbers too small for full precision as 0, since x86 takes a hundred times longer on them."""

import contextlib
import platform
from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpubio.runtime.compute.jit import kernel

_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_FLUSH_RESULTS_AND_INPUTS = 0x8040


@contextlib.contextmanager
def flushed() -> Iterator[None]:
    """Flush denormal numbers to 0 in the calling thread. On processors other than x86 this does nothing."""
    before = _swap_mode(_FLUSH_RESULTS_AND_INPUTS) if _IS_X86 else None
    try:
        yield
    finally:
        if before is not None:
            _swap_mode(before)


@intrinsic
def _control_register(_: Any, new: Any) -> Any:
    """Set the MXCSR register to ``new`` unless that is negative, and return its earlier value."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        place = cgutils.alloca_once(builder, ir.IntType(32))
        address = builder.bitcast(place, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse.stmxcsr"), [address])
        old = builder.load(place)
        with builder.if_then(builder.icmp_signed(">=", arguments[0], ir.IntType(32)(0))):
            builder.store(arguments[0], place)
            builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse.ldmxcsr"), [address])
        return old

    return types.int32(types.int32), emit


@kernel
def _swap_mode(bits: int) -> int:
    return _control_register(_control_register(-1) & ~_FLUSH_RESULTS_AND_INPUTS | bits) & _FLUSH_RESULTS_AND_INPUTS
