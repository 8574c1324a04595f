"""The best stretch without gaps, for all profiles at once.

The profiles lie end to end in one strip, with a node that matches nothing after each. The strip is cut into tiles that
fit the registers: each byte lane has ``registers`` consecutive nodes of one profile, so a row costs one addition and
one maximum for each register, and one shift. Cells are stored less 128, so that saturation stops them at 0.
"""

from typing import Any, NamedTuple

import numpy as np

from gpubio.hmmsearch.method.scores import CODES, Scores
from gpubio.runtime.compute.jit import inlined, kernel
from gpubio.runtime.compute.simd import REGISTER_BYTES as W
from gpubio.runtime.compute.simd import add_saturating, aligned_zeros, load, maximum, shift_in, splat_like, store

FEW, MANY = 4, 12  # registers
ZERO = -128


class Strip(NamedTuple):
    tiles: np.ndarray
    """int8, tiles x codes x registers x lanes."""
    owners: np.ndarray
    """Tiles x lanes: the profile, or -1."""

    @classmethod
    def of(cls, scores: Scores) -> "Strip":
        lengths = scores.lengths
        registers = FEW if (lengths // FEW + 1).sum() <= 2 * W else MANY
        lanes = lengths // registers + 1
        owners = np.append(np.repeat(np.arange(len(lanes)), lanes), np.full(-lanes.sum() % W, -1))
        nodes = (np.arange(len(owners)) - (np.cumsum(lanes) - lanes)[owners])[:, None] * registers + np.arange(
            registers
        )
        rows = np.where(
            (nodes < lengths[owners, None]) & (owners[:, None] >= 0), scores.starts[:-1][owners, None] + nodes, -1
        )
        gains = np.clip(scores.gains, ZERO, 127).astype(np.int8)[rows.reshape(-1, W, registers)]
        tiles = aligned_zeros(len(gains), CODES, registers, W, dtype=np.int8)
        tiles[:] = gains.transpose(0, 3, 2, 1)
        return cls(tiles, owners.reshape(-1, W))


@kernel
def best_stretches(
    strip: Strip, codes: np.ndarray, starts: np.ndarray, first: int, last: int, gains: np.ndarray
) -> None:
    """For the targets from ``first`` to ``last``; ``gains`` starts as zeros."""
    # What leaves a tile's last node at each residue enters the next tile at the residue after. Whole vectors are
    # stored, each over all but the last byte of the one before, which is why the edges run backwards.
    size = starts[last] - starts[first] + W + 1
    edges = np.full((2, size), ZERO, np.int8)
    lanes = np.empty(W, np.int8)
    for number in range(len(strip.tiles)):
        tile = strip.tiles[number]
        owners = strip.owners[number]
        before = edges[number % 2]
        after = edges[1 - number % 2]
        for target in range(first, last):
            residues = codes[starts[target] : starts[target + 1]]
            edge = size - 1 - (starts[target] - starts[first])
            if tile.shape[1] == MANY:
                store(lanes, 0, _through_many(tile, residues, before, after, edge))
            else:
                store(lanes, 0, _through_few(tile, residues, before, after, edge))
            best = ZERO
            for lane in range(W):
                best = max(best, lanes[lane])
                if lane == W - 1 or owners[lane + 1] != owners[lane]:
                    if owners[lane] >= 0:
                        gains[owners[lane], target] = max(gains[owners[lane], target], best - ZERO)
                    best = ZERO


@inlined
def _four(tile: np.ndarray, at: int, a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any, Any, Any, Any]:
    """Four cells from those diagonally before them, and the best of them."""
    a = add_saturating(a, load(tile, at))
    b = add_saturating(b, load(tile, at + W))
    c = add_saturating(c, load(tile, at + 2 * W))
    d = add_saturating(d, load(tile, at + 3 * W))
    return a, b, c, d, maximum(maximum(a, b), maximum(c, d))


@inlined
def _through_many(tile: np.ndarray, residues: np.ndarray, before: np.ndarray, after: np.ndarray, edge: int) -> Any:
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
def _through_few(tile: np.ndarray, residues: np.ndarray, before: np.ndarray, after: np.ndarray, edge: int) -> Any:
    best = a = b = c = last = splat_like(tile, ZERO)
    entering = np.int8(ZERO)
    for row in range(len(residues)):
        a, b, c, last, highest = _four(tile, residues[row] * (FEW * W), shift_in(last, entering), a, b, c)
        best = maximum(best, highest)
        entering = before[np.uint64(edge - row)]
        store(after, edge - row - (W - 1), last)
    return best
