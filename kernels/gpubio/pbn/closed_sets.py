"""Attractors in a graph of states, and how one is described."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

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
