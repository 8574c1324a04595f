"""Threshold mode: edges as bits, and shared neighbours by AND and population count."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from gpubio.runtime.compute.jit import kernel, summing_kernel
from gpubio.runtime.jobs.job import Job

ROWS_PER_TASK = 64
COLUMNS_AT_A_TIME = 256


def correlation_sums(job: Job, store: np.ndarray) -> tuple[float, float]:
    sums = np.empty((2, len(store)))
    job.threads.for_ranges(lambda first, last: _row_sums(store, sums, first, last), len(store), 4 * ROWS_PER_TASK)
    return float(sums[0].sum()), float(sums[1].sum())


def edge_bits(job: Job, store: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    bits = np.zeros((len(store), -(-len(store) // 64)), np.uint64)

    def pack(first: int, last: int) -> None:
        is_edge = np.empty((last - first, len(store)), bool)
        _find_edges(store, least, first, is_edge)
        packed = np.packbits(is_edge, axis=1)
        bits.view(np.uint8)[first:last, : packed.shape[1]] = packed

    job.threads.for_ranges(pack, len(store), ROWS_PER_TASK)
    return bits, np.bitwise_count(bits).sum(axis=1, dtype=np.int64)


def shared_neighbours(
    job: Job, bits: np.ndarray, degree: np.ndarray, genes: np.ndarray, store: np.ndarray, work: np.ndarray
) -> None:
    rows = bits[genes]
    # Word w of neighbouring genes lies side by side, so one word of a row meets many genes in a vector loop.
    padded = np.pad(rows, ((0, -len(rows) % COLUMNS_AT_A_TIME), (0, 0)))
    panels = np.ascontiguousarray(padded.reshape(-1, COLUMNS_AT_A_TIME, bits.shape[1]).transpose(0, 2, 1))
    degree = degree[genes]
    job.threads.for_ranges(
        lambda first, last: _similarity(rows, panels, degree, genes, store, work, first, last),
        len(genes),
        ROWS_PER_TASK,
        measure=True,
    )


@intrinsic
def _popcount(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@summing_kernel
def _row_sums(store: np.ndarray, sums: np.ndarray, first: int, last: int) -> None:
    for i in range(first, last):
        row = store[i]
        total = 0.0
        squares = 0.0
        for j in range(i):
            r = np.float64(row[j])
            total += abs(r)
            squares += r * r
        sums[0, i] = total
        sums[1, i] = squares


@kernel
def _find_edges(store: np.ndarray, least: float, first: int, is_edge: np.ndarray) -> None:
    for i in range(first, first + len(is_edge)):
        row = store[i]
        out = is_edge[i - first]
        for j in range(len(row)):
            out[j] = abs(row[j]) >= least
        out[i] = False
        row[i + 1 :] = 0


@kernel
def _similarity(
    rows: np.ndarray,
    panels: np.ndarray,
    degree: np.ndarray,
    genes: np.ndarray,
    store: np.ndarray,
    work: np.ndarray,
    first: int,
    last: int,
) -> None:
    shared = np.empty(COLUMNS_AT_A_TIME, np.int64)
    for left in range(first - first % COLUMNS_AT_A_TIME, len(genes), COLUMNS_AT_A_TIME):
        panel = panels[left // COLUMNS_AT_A_TIME]
        right = min(len(genes), left + COLUMNS_AT_A_TIME)
        for i in range(first, last):
            shared[:] = 0
            for w in range(rows.shape[1]):
                word = rows[i, w]
                if word:  # most are empty in a sparse network
                    for j in range(COLUMNS_AT_A_TIME):
                        shared[j] += _popcount(word & panel[w, j])
            own_bytes = rows[i].view(np.uint8)
            for j in range(max(left, i + 1), right):
                both = shared[j - left] + ((own_bytes[genes[j] >> 3] >> (7 - (genes[j] & 7))) & 1)
                work[i, j] = work[j, i] = store[genes[i], genes[j]] = both / (degree[i] + degree[j] - both)
    for i in range(first, last):
        work[i, i] = 1
