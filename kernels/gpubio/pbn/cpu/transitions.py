"""Steps of a Markov chain, applied to the probabilities of all states.

Indices are unsigned, because the test for negative ones would stop the loops from being vectorised.
"""

import numpy as np

from gpubio.runtime.compute.jit import kernel


@kernel
def update_one_node(distribution: np.ndarray, changes: np.ndarray, updated: np.ndarray) -> None:
    """Add an asynchronous step's flow to ``updated``. ``changes`` is bits x states: the chance that the bit changes."""
    for place in range(len(changes)):
        bit = np.uint64(1 << place)
        change = changes[place]
        for first in range(0, len(distribution), 2 << place):
            for off in range(np.uint64(first), np.uint64(first) + bit):
                flow = distribution[off] * change[off] - distribution[off + bit] * change[off + bit]
                updated[off] -= flow
                updated[off + bit] += flow


@kernel
def flip_independently(distribution: np.ndarray, bits: np.ndarray, chance: float) -> None:
    """Flip each of these bits of the state with the same probability, in place."""
    for bit in bits:
        for first in range(np.uint64(0), np.uint64(len(distribution)), bit + bit):
            for off in range(first, first + bit):
                flow = chance * (distribution[off] - distribution[off + bit])
                distribution[off] -= flow
                distribution[off + bit] += flow
