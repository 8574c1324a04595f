"""Random numbers that are addressed by what is being drawn, so that no result depends on how the work is split."""

import numpy as np


def random_keys(seed: int, unit: int, count: int) -> np.ndarray:
    """The first ``count`` 64-bit words of a unit's own Philox stream. Each seeds a fast generator in a kernel."""
    return np.random.Philox(key=seed % 2**64, counter=[0, unit, 0, 0]).random_raw(count)
