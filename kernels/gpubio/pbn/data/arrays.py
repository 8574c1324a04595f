"""The arrays and codes that the method and its kernels exchange.

Simulation is bit-sliced: a 32-bit *word* holds one node of 32 trajectories, so one AND serves them all. A word's
trajectories share their random generators, and make one *chain*. 32 words make a *tile*: a warp on a GPU, and a few
vectors on a CPU. A tile has a *row* for each node, and a literal here is twice a row, plus 1 if it is negated.
"""

from typing import NamedTuple

import numpy as np

from gpubio.runtime.compute.devices import DeviceArray

# The same codes stand in gpu/simulate.cu.
TILE = 32
EXCLUSIVE, AFTER, RULE = range(3)
NONE = COIN = -1
ROW_BITS = 16
LOG_TABLE_BITS = 10
LOG_FRACTION_BITS = 26


class Noise(NamedTuple):
    """The gap between flips is (-log2 of a uniform number, in fixed point) * ``scale`` >> ``shift``."""

    kind: int
    scale: int
    shift: int
    targets: DeviceArray
    """int32, for each node that noise can flip: its number << ROW_BITS | its row."""
    logarithms: DeviceArray
    """int32: log2(1 + i / 2**LOG_TABLE_BITS) in fixed point."""


class Rules(NamedTuple):
    """An instruction is a row to write and two literals to AND; or a row, COIN, and the number of a coin to toss."""

    instructions: DeviceArray
    coins: DeviceArray
    """int64, coins x 2: a probability's binary digits as a whole number, and how many they are."""
    nodes: DeviceArray
    """int32, nodes x 5: first and last instruction, result (NONE if it never changes), row, and whether noise flips it.

    In a synchronous program a node's instructions rely on those before them.
    """
    clamps: DeviceArray
    """int32, clamps x 2: a row and its word."""


class Observer(NamedTuple):
    instructions: DeviceArray
    counted: DeviceArray
    """int32 literals."""
    latched: DeviceArray
    """int32, latches x 2: a row, and the literal that it takes after each look."""


class Program(NamedTuple):
    is_synchronous: bool
    rows: int
    """Those that last between steps. Row ``rows`` is all zeros, and those after it hold the gates' values."""
    work_rows: int
    noise: Noise
    rules: Rules
    observer: Observer


class Chains(NamedTuple):
    """All that changes, with a first axis for the tiles and a last for their words."""

    state: DeviceArray
    """int32 x rows."""
    coin_generators: DeviceArray
    """int32 x 4: xoshiro128++, which tosses the coins that choose predictors."""
    noise_generators: DeviceArray
    """int64 x 2: the generator of gaps and of asynchronous choices, and the cells before the next flip."""
    clamps: DeviceArray
    """int32, tiles x 2 x 3: the node (or NONE), row and word of each clamp that a screen adds."""

    def take(self, tiles: np.ndarray) -> "Chains":
        return Chains._make(array[tiles] for array in self)
