"""The options of every Numba kernel.

Kernels are serial and release the GIL; ``runtime.threads`` spreads them over cores. That compiles several times
faster than ``parallel=True``, lets Cancel act between ranges, and is safe when two analyses run at once, which
aborts the process under Numba's fallback threading layer.

Numba's cache notices changes in a kernel's own file only, so a kernel calls no compiled function of another file.
"""

from collections.abc import Callable
from typing import TypeVar

import numba
from numba.core import event

from gpubio.runtime import progress

Function = TypeVar("Function", bound=Callable[..., object])


_OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_REORDER_SUMS = {"reassoc", "contract", "nsz"}


def kernel(function: Function) -> Function:
    """Compile with exact IEEE arithmetic."""
    return numba.njit(**_OPTIONS)(function)


def summing_kernel(function: Function) -> Function:
    """Compile with leave to reorder sums, which vectorising them needs. NaN still behaves."""
    return numba.njit(**_OPTIONS, fastmath=_REORDER_SUMS)(function)


def helper(function: Function) -> Function:
    """As ``summing_kernel``, for a function that only kernels call and that allocates nothing.

    It compiles sooner, and does not count references to its arrays, which threads would fight over.
    """
    return numba.njit(**_OPTIONS, fastmath=_REORDER_SUMS, no_cpython_wrapper=True, _nrt=False)(function)


def exact_helper(function: Function) -> Function:
    """As ``helper``, with exact IEEE arithmetic."""
    return numba.njit(**_OPTIONS, no_cpython_wrapper=True, _nrt=False)(function)


def inlined(function: Function) -> Function:
    """As ``helper``, for a function that takes or returns SIMD vectors, which must stay in registers."""
    return numba.njit(**_OPTIONS, no_cpython_wrapper=True, _nrt=False, forceinline=True)(function)


class _CompileListener(event.Listener):
    def on_start(self, _: event.Event) -> None:
        progress.compile_started()

    def on_end(self, _: event.Event) -> None:
        progress.compile_ended()


event.register("numba:compile", _CompileListener())
