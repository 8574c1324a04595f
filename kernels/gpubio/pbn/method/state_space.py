"""Every state of a few nodes, numbered so that the first node is the highest bit."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpubio.pbn.data.circuit import Circuit
from gpubio.pbn.data.dynamics import Dynamics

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


MOST_LISTED_STATES = 64
UNVERIFIED = "unverified"


class Attractor(NamedTuple):
    kind: str
    size: int | None
    basin: float
    pattern: str
    states: str


def closed_classes(graph: Any) -> np.ndarray:
    """For each vertex of a CSR graph: its strongly connected component, from 0, if no edge leaves that, or else -1."""
    from scipy.sparse.csgraph import connected_components

    count, component = connected_components(graph, connection="strong")
    sources = np.repeat(component, np.diff(graph.indptr))
    is_closed = np.ones(count, bool)
    is_closed[sources[sources != component[graph.indices]]] = False
    return np.where(is_closed, np.cumsum(is_closed, dtype=np.int32) - 1, -1)[component]


def graph_of(targets: np.ndarray, degrees: np.ndarray) -> Any:
    from scipy.sparse import csr_array

    starts = np.concatenate([[0], np.cumsum(degrees)]).astype(np.int32)
    return csr_array((np.ones(len(targets)), targets.astype(np.int32, copy=False), starts), shape=(len(degrees),) * 2)


def round_trip(first: int, following: Callable[[int], int]) -> list[int]:
    cycle = [first]
    while (state := following(cycle[-1])) != first:
        cycle.append(state)
    return cycle


def kind_of(size: int, branches: bool) -> str:
    return "fixed point" if size == 1 else "complex" if branches else "cycle"


def pattern_of(always: np.ndarray, ever: np.ndarray) -> str:
    return np.frombuffer(b"0*1", np.uint8)[always.astype(np.uint8) + ever].tobytes().decode()


def bit_strings(rows: np.ndarray) -> str:
    return " ".join(row.tobytes().decode() for row in rows.astype(np.uint8) + np.uint8(ord("0")))
