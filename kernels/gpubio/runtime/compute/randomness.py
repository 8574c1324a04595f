"""Random numbers that are addressed by what is being drawn, so that no result depends on how the work is split."""

import numpy as np


def random_stream(seed: int, unit: int, part: int = 0) -> np.random.Generator:
    """The Philox stream of one part of one unit of work."""
    return np.random.Generator(np.random.Philox(key=seed % 2**64, counter=[0, unit, part, 0]))


def random_keys(seed: int, unit: int, count: int) -> np.ndarray:
    """The first 64-bit words of a unit's stream. Each seeds a fast generator in a kernel."""
    return random_stream(seed, unit).bit_generator.random_raw(count)
