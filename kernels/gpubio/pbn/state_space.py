"""Every state of a few nodes, numbered so that the first node is the highest bit."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from gpubio.pbn.circuit import Circuit
from gpubio.pbn.dynamics import Dynamics

BLOCK_BITS = 16
"""A circuit is evaluated on 2^16 states at a time, which takes 8 kB for each gate."""


class StateSpace:
    def __init__(self, nodes: Sequence[int], clamps: Mapping[int, bool]) -> None:
        self.nodes = list(nodes)
        self.clamps = clamps
        self.size = 1 << len(nodes)
        self.bit = {node: 1 << place for place, node in enumerate(reversed(self.nodes))}

    @classmethod
    def unclamped(cls, dynamics: Dynamics) -> "StateSpace":
        return cls([node for node in range(len(dynamics.start)) if node not in dynamics.clamps], dynamics.clamps)

    def truth_tables(self, circuit: Circuit, literals: Sequence[int], report: Callable[[], object]) -> np.ndarray:
        """A row of packed bits for each literal. Below 8 states, the spare bits mean nothing."""
        block = np.arange(max(8, min(self.size, 1 << BLOCK_BITS)))
        width = len(block) // 8
        false = np.zeros(width, np.uint8)
        constant = (false, ~false)
        values = {node: constant[int(value)] for node, value in self.clamps.items()}
        values |= {node: np.packbits(block & bit != 0) for node, bit in self.bit.items() if bit < len(block)}
        tables = np.empty((len(literals), max(1, self.size // 8)), np.uint8)
        for first in range(0, self.size, len(block)):
            values |= {node: constant[first & bit != 0] for node, bit in self.bit.items() if bit >= len(block)}
            for table, bits in zip(tables, circuit.evaluate(literals, values.__getitem__, false), strict=True):
                table[first // 8 : first // 8 + width] = bits
            report()
        return tables

    def unpacked(self, tables: np.ndarray) -> np.ndarray:
        return np.unpackbits(tables, axis=-1, count=self.size).view(bool)

    def independent_law(self, chance_of_one: np.ndarray) -> np.ndarray:
        """Each state's probability, from each node's."""
        law = np.ones(1)
        for node in self.nodes:
            law = np.outer(law, [1 - chance_of_one[node], chance_of_one[node]]).ravel()
        return law

    def rows(self, states: np.ndarray) -> np.ndarray:
        """States x nodes, clamped ones included."""
        rows = np.empty((len(states), len(self.nodes) + len(self.clamps)), bool)
        rows[:, list(self.clamps)] = list(self.clamps.values())
        rows[:, self.nodes] = states[:, None] & np.array(list(self.bit.values())[::-1], np.int64)
        return rows
