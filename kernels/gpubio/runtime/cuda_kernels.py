"""Compiling ``.cu`` files with NVRTC on first use, and launching their kernels.

Every file is compiled once for each floating-point type, which it knows as ``real``. Whole-number arguments arrive
as ``int64`` and others as ``double``, so no launch depends on guessing a C type.
"""

import functools
import re
from pathlib import Path
from typing import Any

import numpy as np

from gpubio.runtime.progress import compiling

REAL_TYPES = {np.dtype(np.float32): "float", np.dtype(np.float64): "double"}
COMPILE_OPTIONS = ("--std=c++17",)
COMMON_HEADER = Path(__file__).with_name("common.cuh")

Shape = int | tuple[int, ...]


def full_source(path: Path, dtype: np.dtype) -> str:
    """The file with its headers pasted in, so that CuPy's cache notices a change in any of them."""
    own = re.sub(
        r'^#include "(.+)"$',
        lambda line: (path.parent / line[1]).read_text("utf-8"),
        path.read_text("utf-8"),
        flags=re.M,
    )
    return f"using real = {REAL_TYPES[dtype]};\n{COMMON_HEADER.read_text('utf-8')}\n{own}"


def blocks_for(items: int, per_block: int) -> int:
    return -(-items // per_block)


class CudaFile:
    def __init__(self, path: Path) -> None:
        self.path = path

    def launch(
        self, name: str, dtype: np.dtype, grid: Shape, block: Shape, *arguments: Any, shared_bytes: int = 0
    ) -> None:
        """Queue a kernel on the current stream. An empty grid does nothing."""
        grid, block = (tuple(map(int, shape)) if isinstance(shape, tuple) else (int(shape),) for shape in (grid, block))
        if 0 not in grid:
            self._kernel(name, dtype)(grid, block, tuple(map(_kernel_argument, arguments)), shared_mem=shared_bytes)

    def _kernel(self, name: str, dtype: np.dtype) -> Any:
        import cupy

        return _load_kernel(self.path, name, np.dtype(dtype), cupy.cuda.runtime.getDevice())


def _kernel_argument(value: Any) -> Any:
    if isinstance(value, int | np.integer | np.bool_):
        return np.int64(value)
    if isinstance(value, float | np.floating):
        return np.float64(value)
    if isinstance(value, np.ndarray) or not value.flags.c_contiguous:
        raise TypeError("a kernel takes only contiguous device arrays")
    return value


@functools.cache
def _load_kernel(path: Path, name: str, dtype: np.dtype, card: int) -> Any:
    return _load_module(path, dtype, card).get_function(name)


@functools.cache
def _load_module(path: Path, dtype: np.dtype, card: int) -> Any:
    import cupy

    module = cupy.RawModule(code=full_source(path, dtype), options=COMPILE_OPTIONS)
    with compiling():
        module.compile()
    return module
