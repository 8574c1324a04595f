"""Compiling ``.cu`` files with NVRTC on first use, and launching their kernels.

A file is compiled once for each of its variants: a floating-point type, which it knows as ``real``, or a named tuple
of whole numbers, which it knows as constants in capitals. A text field NAME is generated code, and stands in for
``#include "NAME.generated"``. Whole-number arguments arrive as ``int64`` and others as ``double``, so no launch
depends on guessing a C type.
"""

import functools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from gpubio.runtime.compute.compilation import compiling

REAL_TYPES = {np.dtype(np.float32): "float", np.dtype(np.float64): "double"}
COMPILE_OPTIONS = ("--std=c++17",)
USUAL_SHARED_BYTES = 48 * 1024  # a kernel must ask for more
COMMON_HEADER = Path(__file__).with_name("common.cuh")

_WHOLE_NUMBERS = (int, np.integer, np.bool_)
_FRACTIONS = (float, np.floating)

Shape = int | tuple[int, ...]
Variant = Any


def full_source(path: Path, variant: Variant) -> str:
    """Return the file with its headers pasted in, so that CuPy's cache notices a change in any of them."""
    fields = {} if isinstance(variant, np.dtype) else variant._asdict()
    opening = "".join(f"#define {name.upper()} {int(v)}\n" for name, v in fields.items() if not isinstance(v, str))

    def included(line: re.Match[str]) -> str:
        name, _, suffix = line[1].partition(".")
        return fields[name] if suffix == "generated" else (path.parent / line[1]).read_text("utf-8")

    own = re.sub(r'^#include "(.+)"$', included, path.read_text("utf-8"), flags=re.M)
    return "\n".join([opening or f"using real = {REAL_TYPES[variant]};", COMMON_HEADER.read_text("utf-8"), own])


def blocks_for(items: int, per_block: int) -> int:
    return -(-items // per_block)


class CudaFile:
    def __init__(self, path: Path, variants: Iterable[Variant] = REAL_TYPES) -> None:
        """``variants`` are those that the tests compile."""
        self.path = path
        self.variants = list(variants)

    def launch(
        self,
        name: str,
        variant: Variant,
        grid: Shape,
        block: Shape,
        *arguments: Any,
        shared_bytes: int = 0,
        cooperative: bool = False,
    ) -> None:
        """Queue a kernel on the current stream. An empty grid does nothing.

        The blocks of a ``cooperative`` launch are all on the card at once, so they may wait for each other.
        """
        grid = _dimensions(grid)
        block = _dimensions(block)
        if 0 not in grid:
            kernel = self._kernel(name, variant)
            values = tuple(map(_kernel_argument, arguments))
            if shared_bytes > USUAL_SHARED_BYTES:
                kernel.max_dynamic_shared_size_bytes = shared_bytes
            if cooperative:
                # Asking RawModule for this would link NVIDIA's device runtime, which our own barriers do not need.
                kernel.kernel(grid, block, values, shared_mem=shared_bytes, enable_cooperative_groups=True)
            else:
                kernel(grid, block, values, shared_mem=shared_bytes)

    def resident_blocks(self, name: str, variant: Variant, threads: int, shared_bytes: int) -> int:
        """The most blocks that the card holds at once."""
        import cupy

        function = self._kernel(name, variant).kernel.ptr
        driver = cupy.cuda.driver
        runtime = cupy.cuda.runtime
        processors = runtime.deviceGetAttribute(runtime.cudaDevAttrMultiProcessorCount, runtime.getDevice())
        return processors * driver.occupancyMaxActiveBlocksPerMultiprocessor(function, threads, shared_bytes)

    def _kernel(self, name: str, variant: Variant) -> Any:
        import cupy

        return _load_kernel(self.path, name, variant, cupy.cuda.runtime.getDevice())


def _dimensions(shape: Shape) -> tuple[int, ...]:
    return tuple(map(int, shape)) if isinstance(shape, tuple) else (int(shape),)


def _kernel_argument(value: Any) -> Any:
    if isinstance(value, _WHOLE_NUMBERS):
        return np.int64(value)
    if isinstance(value, _FRACTIONS):
        return np.float64(value)
    if isinstance(value, np.ndarray) or not value.flags.c_contiguous:
        raise TypeError("a kernel takes only contiguous device arrays")
    return value


@functools.cache
def _load_kernel(path: Path, name: str, variant: Variant, card: int) -> Any:
    return _load_module(path, variant, card).get_function(name)


@functools.cache
def _load_module(path: Path, variant: Variant, card: int) -> Any:
    import cupy

    module = cupy.RawModule(code=full_source(path, variant), options=COMPILE_OPTIONS)
    with compiling():
        module.compile()
    return module
