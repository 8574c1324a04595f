"""Where a network's boxes and arrows go, in pixels of a pane of the usual width. Runs on the worker thread."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import networkx
import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from gpubio.pbn import Model
from gpubio.pbn.method.influences import signed_links

MOST_NODES = 80
MOST_NODES_IN_A_RING = 12
MOST_LINKS = 600
WIDTH = 840
BENDS = (0.08, 0.16, -0.16, 0.24, -0.24, 0.32, -0.32, 0.42, -0.42, 0.55, -0.55, 0.7, -0.7)
CURVE_POINTS = 160
PATH_POINTS = 16
SWEEPS = 8


@dataclass(frozen=True, eq=False)
class Diagram:
    nodes: pd.DataFrame
    """node, x, y."""
    links: pd.DataFrame
    """source, target, sign, and the path's points as complex numbers."""
    half_box: complex
    height: int
    links_left_out: int


def lay_out(model: Model, watched: Sequence[int]) -> Diagram:
    """Of a large network, only the nodes nearest upstream of those ``watched``."""
    graph = networkx.DiGraph()
    graph.add_nodes_from(range(len(model.nodes)))
    graph.add_edges_from((source, target, {"sign": sign}) for source, target, sign in signed_links(model))
    if len(graph) > MOST_NODES:
        layers = networkx.bfs_layers(graph.reverse(), list(watched) or [0])
        graph = graph.subgraph(itertools.islice(itertools.chain.from_iterable(layers), MOST_NODES))
    numbers = sorted(graph)
    places, half_box, height = _ring(len(numbers)) if len(numbers) <= MOST_NODES_IN_A_RING else _grid(len(numbers))
    centres = _seat(graph.to_undirected(), numbers, places)
    at = dict(zip(numbers, centres, strict=True))
    links = list(graph.edges(data="sign"))
    rows = [
        (
            model.nodes[a],
            model.nodes[b],
            sign,
            _loop(at[a], half_box) if a == b else _curve(at[a], at[b], centres, half_box),
        )
        for a, b, sign in links[:MOST_LINKS]
    ]
    nodes = pd.DataFrame({"node": [model.nodes[number] for number in numbers], "x": centres.real, "y": centres.imag})
    table = pd.DataFrame(rows, columns=["source", "target", "sign", "path"])
    return Diagram(nodes, table, half_box, height, len(links) - len(rows))


def _ring(count: int) -> tuple[np.ndarray, complex, int]:
    angles = 2 * np.pi * np.arange(count) / count
    return WIDTH / 2 + 345 * np.sin(angles) + 1j * (228 + 190 * np.cos(angles)), 45 + 19j, 480


def _grid(count: int) -> tuple[np.ndarray, complex, int]:
    """Staggered, and with places to spare, so that arrows find a way between the boxes."""
    columns = min(7, math.ceil(math.sqrt(count)))
    rows = math.ceil(1.25 * count / columns)
    row, column = np.divmod(np.arange(rows * columns), columns)
    row_height = max(64, 440 // rows)
    x = (column + 0.5 + row % 2 / 2) * WIDTH / (columns + 0.5)
    return x + 1j * (row + 0.45) * row_height, 32 + 10j, rows * row_height + 10


def _seat(graph: networkx.Graph, numbers: list[int], places: np.ndarray) -> np.ndarray:
    """Nodes take the places nearest to a spring layout's, and then swap while that shortens the links."""
    count = len(numbers)
    points = np.column_stack([places.real, places.imag])
    springs = networkx.spring_layout(graph, seed=1, iterations=200)
    wanted = np.array([springs[number] for number in numbers]) * np.ptp(points, axis=0) / 2 + points.mean(axis=0)
    taken = linear_sum_assignment(cdist(wanted, points, "sqeuclidean"))[1]
    seats = np.concatenate([taken, np.setdiff1d(np.arange(len(places)), taken)])
    linked = np.zeros((len(places), len(places)))
    cost = cdist(points, points) ** 1.5
    linked[:count, :count] = networkx.to_numpy_array(graph, numbers) * (1 - np.eye(count))
    for _, node in itertools.product(range(SWEEPS), range(count)):
        apart = cost[np.ix_(seats, seats)]
        if_moved = linked @ apart  # [i, j]: the cost of i's links from j's seat
        change = if_moved[node] + if_moved[:, node] - if_moved[node, node] - if_moved.diagonal()
        other = int(np.argmin(change + 2 * linked[node] * apart[node]))
        seats[[node, other]] = seats[[other, node]]
    return places[seats[:count]]


def _curve(start: complex, end: complex, centres: np.ndarray, half_box: complex) -> np.ndarray:
    """The gentlest arc that passes behind the fewest boxes. Opposite links bow to opposite sides."""
    along = np.linspace(0, 1, CURVE_POINTS)
    arcs = start + (end - start) * (along + 2j * np.array(BENDS)[:, None] * along * (1 - along))
    offsets = arcs[..., None] - centres
    inside = (np.abs(offsets.real) < half_box.real + 3) & (np.abs(offsets.imag) < half_box.imag + 3)
    is_end = (centres == start) | (centres == end)
    strays = ((arcs.real < 0) | (arcs.real > WIDTH) | (arcs.imag < 0)).any(axis=1)
    best = np.argmin(inside[..., ~is_end].any(axis=1).sum(axis=1) + len(centres) * strays)
    path = arcs[best, ~inside[best][:, is_end].any(axis=1)]
    return np.interp(np.linspace(0, len(path) - 1, PATH_POINTS), np.arange(len(path)), path)


def _loop(centre: complex, half_box: complex) -> np.ndarray:
    angles = np.linspace(np.pi, -np.pi / 2 + 0.3, PATH_POINTS)
    return centre + half_box + (1 + 1j) + 10 * np.exp(1j * angles)
