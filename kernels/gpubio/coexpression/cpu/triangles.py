"""Symmetric matrix products, a triangle at a time."""

import numpy as np

from gpubio.runtime.compute.jit import kernel
from gpubio.runtime.jobs.job import Job

TRANSPOSE_TILE = 32


def triangle_product(job: Job, rows: np.ndarray, store: np.ndarray, upper: bool) -> None:
    # One serial BLAS call a tile: Cancel acts between tiles, and the bits do not depend on the thread count.
    side = min(1056, 48 * max(4, len(rows) // 300))
    bands = [slice(first, first + side) for first in range(0, len(rows), side)]
    tiles = [(early, late) for position, late in enumerate(bands) for early in bands[:position]]
    tiles += [(band, band) for band in bands]  # half the work each, so they even out the end

    def multiply(position: int, _: int) -> None:
        down, across = tiles[position] if upper else tiles[position][::-1]
        if down is across:
            square = rows[down] @ rows[down].T
            lower = np.tri(len(square), dtype=bool)
            np.copyto(store[down, down], square, where=~lower if upper else lower)
        else:
            np.matmul(rows[down], rows[across].T, out=store[down, across])

    job.threads.for_ranges(multiply, len(tiles), 1, measure=True)


def mirror_correlations(job: Job, store: np.ndarray) -> None:
    job.threads.for_ranges(lambda first, last: _mirror(store, first, last), len(store), 4 * TRANSPOSE_TILE)


@kernel
def _mirror(store: np.ndarray, first: int, last: int) -> None:
    one = store.dtype.type(1)
    for i in range(first, last):
        row = store[i, :i]
        for j in range(i):
            row[j] = min(one, max(-one, row[j]))
        store[i, i] = one
    for top in range(first, last, TRANSPOSE_TILE):
        bottom = min(last, top + TRANSPOSE_TILE)
        for j in range(bottom - 1):
            start = max(top, j + 1)
            source = store[start:bottom, j]
            target = store[j, start:bottom]
            for i in range(bottom - start):
                target[i] = source[i]
