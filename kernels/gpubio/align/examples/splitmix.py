"""SplitMix64 for kernels: ``splitmix64(key + n * GOLDEN_STEP)`` is the n-th word of a key's stream."""

from typing import Any

import numpy as np

from gpubio.runtime.compute.jit import inlined

u64 = np.uint64

GOLDEN_STEP = u64(0x9E3779B97F4A7C15)


@inlined
def splitmix64(word: Any) -> Any:
    word = (word ^ word >> u64(30)) * u64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> u64(27)) * u64(0x94D049BB133111EB)
    return word ^ word >> u64(31)


@inlined
def share_of(word: Any) -> float:
    """Turn a word's high bits into a number from 0 up to 1."""
    return np.int64(word >> u64(11)) * 2.0**-53
