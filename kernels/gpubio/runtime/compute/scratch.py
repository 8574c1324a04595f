"""Buffers that are reused from batch to batch, since touching fresh memory costs more than most of the work on it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np


class Scratch:
    """A set of named buffers. Only one thread at a time may use it."""

    def __init__(self, allocate: Callable[[int], Any] = lambda size: np.empty(size, np.uint8)) -> None:
        self._allocate = allocate
        self._memory: dict[str, np.ndarray] = {}

    def array(self, name: str, shape: int | tuple[int, ...], dtype: Any = np.uint8) -> np.ndarray:
        """Return an uninitialised array, which reuses the memory of the last array of that name."""
        size = (math.prod(shape) if isinstance(shape, tuple) else int(shape)) * np.dtype(dtype).itemsize
        if len(self._memory.get(name, ())) <= size:
            self._memory[name] = self._allocate(size + size // 4 + 1)
        return self._memory[name][:size].view(dtype).reshape(shape)
