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


def kernel(function: Function) -> Function:
    """Compile with exact IEEE arithmetic."""
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)


def summing_kernel(function: Function) -> Function:
    """Compile with leave to reorder sums, which vectorising them needs. NaN still behaves."""
    return numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})(function)


class _CompileListener(event.Listener):
    def on_start(self, _: event.Event) -> None:
        progress.compile_started()

    def on_end(self, _: event.Event) -> None:
        progress.compile_ended()


event.register("numba:compile", _CompileListener())
