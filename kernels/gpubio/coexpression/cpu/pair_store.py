"""Filling the triangles of the pair store, and looking up sums and strong pairs in it."""

import numpy as np

from gpubio.coexpression.data import Groups
from gpubio.runtime.compute.jit import kernel, summing_kernel
from gpubio.runtime.jobs.job import Job

ROWS_PER_TASK = 512
TRANSPOSE_TILE = 32


def mean_overlap_within(job: Job, store: np.ndarray, groups: Groups) -> np.ndarray:
    means = np.empty(len(groups.sizes))
    job.threads.for_ranges(lambda first, last: _means_within(store, *groups, means, first, last), len(means), 1024)
    return means


def overlap_with_groups(job: Job, store: np.ndarray, groups: Groups) -> np.ndarray:
    sums = np.zeros((len(groups.sizes), len(store)))
    members = groups.members.astype(np.uint32)  # unsigned indices spare a test for negative ones
    job.threads.for_ranges(
        lambda first, last: _sums_with_groups(store, members, groups.starts, sums, first, last),
        len(store),
        2 * ROWS_PER_TASK,
    )
    return sums


def count_strong_pairs(job: Job, store: np.ndarray, genes: np.ndarray, upper: bool, least: float) -> int:
    return int(_count_by_row(job, store, genes, upper, least).sum())


def strong_pairs(
    job: Job, store: np.ndarray, genes: np.ndarray, upper: bool, least: float
) -> tuple[np.ndarray, np.ndarray]:
    counts = _count_by_row(job, store, genes, upper, least)
    columns = np.empty(counts.sum(), np.int32)
    places = np.cumsum(counts) - counts
    job.threads.for_ranges(
        lambda first, last: _scan(store, genes, upper, least, places, columns, first, last), len(genes), ROWS_PER_TASK
    )
    return np.repeat(genes.astype(np.int32), counts), columns


def _count_by_row(job: Job, store: np.ndarray, genes: np.ndarray, upper: bool, least: float) -> np.ndarray:
    counts = np.zeros(len(genes), np.int64)
    nowhere = np.empty(0, np.int32)
    job.threads.for_ranges(
        lambda first, last: _scan(store, genes, upper, least, counts, nowhere, first, last), len(genes), ROWS_PER_TASK
    )
    return counts


@kernel
def _scan(
    store: np.ndarray,
    genes: np.ndarray,
    upper: bool,
    least: float,
    places: np.ndarray,
    columns: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Advance each row's place by its number of strong pairs. Unless ``columns`` is empty, write the pairs to it."""
    for own in range(first, last):
        row = store[genes[own]]
        place = places[own]
        for other in genes[own + 1 :] if upper else genes[:own]:
            is_strong = abs(row[np.uint64(other)]) >= least
            if len(columns) and is_strong:
                columns[place] = other
            place += is_strong
        places[own] = place


@kernel
def _means_within(
    store: np.ndarray, members: np.ndarray, starts: np.ndarray, means: np.ndarray, first: int, last: int
) -> None:
    for group in range(first, last):
        genes = members[starts[group] : starts[group + 1]]
        total = 0.0
        for a in genes:
            for b in genes:
                if a < b:
                    total += store[a, b]
        means[group] = total / (len(genes) * (len(genes) - 1) / 2)


@summing_kernel
def _sums_with_groups(
    store: np.ndarray, members: np.ndarray, starts: np.ndarray, sums: np.ndarray, first: int, last: int
) -> None:
    # A member before the gene holds their overlap in its own row; one after it, in the gene's row.
    later = starts[:-1].copy()
    for group in range(len(sums)):
        for member in members[starts[group] : starts[group + 1]]:
            begin = max(first, member + 1)
            row = store[member, begin:last]
            out = sums[group, begin:last]
            for j in range(len(row)):
                out[j] += row[j]
    for gene in range(first, last):
        row = store[gene]
        for group in range(len(sums)):
            while later[group] < starts[group + 1] and members[later[group]] <= gene:
                later[group] += 1
            after = members[later[group] : starts[group + 1]]
            total = 0.0
            for position in range(len(after)):
                total += row[after[position]]
            sums[group, gene] += total


def triangle_product(job: Job, rows: np.ndarray, store: np.ndarray, upper: bool) -> None:
    # Each tile is one serial BLAS call, so Cancel acts between tiles and the result is the same for any thread count.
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
