"""The SSV filter: the score of the best ungapped segment, for all profiles at once.

The profiles lie end to end, each followed by nodes that match nothing, and are cut into tiles that fit the
registers. Each byte lane has a few consecutive nodes of one profile, one in each register. So a row costs one addition
and one maximum for each register, and one shift. Cells are stored less 128, so that saturation stops them at 0.
"""

from typing import Any, NamedTuple

import numpy as np

from gpubio.hmmsearch.data.profiles import ProfileScores
from gpubio.hmmsearch.data.sequences import CODES
from gpubio.runtime.compute.jit import inlined, kernel
from gpubio.runtime.compute.simd import REGISTER_BYTES as W
from gpubio.runtime.compute.simd import add_saturating, aligned_zeros, load, maximum, shift_in, splat_like, store

# The numbers of registers that a tile can have.
FEW = 4
MANY = 12
ZERO = -128
SEPARATORS = 2  # a node takes at most 128 from a cell, which can hold 255


class Tiles(NamedTuple):
    scores: np.ndarray
    """The match scores, as int8 tiles x codes x registers x lanes."""
    owners: np.ndarray
    """For each tile and lane, the profile whose nodes it has, or -1."""


def tiles_of(scores: ProfileScores) -> Tiles:
    lengths = scores.lengths
    last_nodes = lengths + SEPARATORS - 1
    registers = FEW if (last_nodes // FEW + 1).sum() <= 2 * W else MANY
    lanes = last_nodes // registers + 1
    owners = np.append(np.repeat(np.arange(len(lanes)), lanes), np.full(-lanes.sum() % W, -1))
    lane_in_profile = np.arange(len(owners)) - (np.cumsum(lanes) - lanes)[owners]
    nodes = lane_in_profile[:, None] * registers + np.arange(registers)
    is_used = (nodes < lengths[owners, None]) & (owners[:, None] >= 0)
    rows = np.where(is_used, scores.starts[:-1][owners, None] + nodes, -1)
    by_lane = np.clip(scores.msv_scores, ZERO, 127).astype(np.int8)[rows.reshape(-1, W, registers)]
    by_code = aligned_zeros(len(by_lane), CODES, registers, W, dtype=np.int8)
    by_code[:] = by_lane.transpose(0, 3, 2, 1)
    return Tiles(by_code, owners.reshape(-1, W))


@kernel
def best_segments(
    tiles: Tiles, codes: np.ndarray, starts: np.ndarray, first: int, last: int, results: np.ndarray
) -> None:
    """Score the targets from ``first`` to ``last``. ``results`` is profiles x targets, and starts as zeros."""
    # What leaves a tile's last node at each residue enters the next tile at the residue after. Whole vectors are
    # stored, each over all but the last byte of the one before, which is why the edges run backwards.
    size = starts[last] - starts[first] + W + 1
    edges = np.full((2, size), ZERO, np.int8)
    lanes = np.empty(W, np.int8)
    for number in range(len(tiles.scores)):
        tile = tiles.scores[number]
        owners = tiles.owners[number]
        before = edges[number % 2]
        after = edges[1 - number % 2]
        for target in range(first, last):
            residues = codes[starts[target] : starts[target + 1]]
            edge = size - 1 - (starts[target] - starts[first])
            if tile.shape[1] == MANY:
                store(lanes, 0, _score_wide_tile(tile, residues, before, after, edge))
            else:
                store(lanes, 0, _score_narrow_tile(tile, residues, before, after, edge))
            best = ZERO
            for lane in range(W):
                best = max(best, lanes[lane])
                if lane == W - 1 or owners[lane + 1] != owners[lane]:
                    if owners[lane] >= 0:
                        results[owners[lane], target] = max(results[owners[lane], target], best - ZERO)
                    best = ZERO


@inlined
def _four(tile: np.ndarray, at: int, a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any, Any, Any, Any]:
    """Return four new cells, given those that are diagonally before them, and then the best of the four."""
    a = add_saturating(a, load(tile, at))
    b = add_saturating(b, load(tile, at + W))
    c = add_saturating(c, load(tile, at + 2 * W))
    d = add_saturating(d, load(tile, at + 3 * W))
    return a, b, c, d, maximum(maximum(a, b), maximum(c, d))


@inlined
def _score_wide_tile(tile: np.ndarray, residues: np.ndarray, before: np.ndarray, after: np.ndarray, edge: int) -> Any:
    best = a = b = c = d = e = f = g = h = i = j = k = last = splat_like(tile, ZERO)
    entering = np.int8(ZERO)
    for row in range(len(residues)):
        at = residues[row] * (MANY * W)
        first = shift_in(last, entering)
        i, j, k, last, late = _four(tile, at + 8 * W, h, i, j, k)
        e, f, g, h, middle = _four(tile, at + 4 * W, d, e, f, g)
        a, b, c, d, early = _four(tile, at, first, a, b, c)
        best = maximum(best, maximum(maximum(early, middle), late))
        entering = before[np.uint64(edge - row)]
        store(after, edge - row - (W - 1), last)
    return best


@inlined
def _score_narrow_tile(tile: np.ndarray, residues: np.ndarray, before: np.ndarray, after: np.ndarray, edge: int) -> Any:
    best = a = b = c = last = splat_like(tile, ZERO)
    entering = np.int8(ZERO)
    for row in range(len(residues)):
        a, b, c, last, highest = _four(tile, residues[row] * (FEW * W), shift_in(last, entering), a, b, c)
        best = maximum(best, highest)
        entering = before[np.uint64(edge - row)]
        store(after, edge - row - (W - 1), last)
    return best
