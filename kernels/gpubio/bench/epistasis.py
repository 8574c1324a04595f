"""Case-control studies of any size."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gpubio.runtime.compute import host

CALLS_PER_BLOCK = 2**22


def simulate_study(snps: int, samples: int, missing: float = 0.0, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """int8 calls, samples x SNPs and -1 where missing; and a status that is half cases.

    Nothing is planted, which is the slowest case. A real effect raises the score to beat, so fewer combinations pass
    the screen and need an exact score.
    """
    random = np.random.default_rng(seed)
    calls = np.empty((samples, snps), np.int8)
    frequency = random.uniform(0.05, 0.5, snps).astype(np.float32)
    rows = max(1, CALLS_PER_BLOCK // snps)

    def fill(first: int) -> None:
        own = np.random.default_rng([seed, first + 1])
        block = calls[first : first + rows]
        draws = own.random(block.shape, np.float32)
        block[:] = draws < frequency * (2 - frequency)
        block += draws < frequency**2
        if missing:
            block[own.random(block.shape, np.float32) < missing] = -1

    with ThreadPoolExecutor(host.usable_cores()) as pool:
        list(pool.map(fill, range(0, samples, rows)))
    return calls, random.permutation(np.arange(samples) % 2)
