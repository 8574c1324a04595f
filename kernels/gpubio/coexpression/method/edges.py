"""Reading edges and blocks of values out of the pair store."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpubio.coexpression.backend import kernels
from gpubio.coexpression.data import Groups
from gpubio.coexpression.method.edge_tests import q_values
from gpubio.coexpression.method.overlap import Adjacency
from gpubio.runtime.compute import host
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.errors import InputError
from gpubio.runtime.jobs.job import Job

MOST_EDGES = 5_000_000
"""The most edges in one table, which then takes about half a gigabyte."""
MOST_EXPORTED = 20_000_000
"""The most edges in a file, which then takes over a gigabyte. More are written only if ``top`` asks for them."""
STRONGEST_SAVED = 1_000_000
EDGES_AT_A_TIME = 2**15
BYTES_PER_SELECTED_EDGE = 48


class Pairs(NamedTuple):
    """Pairs of genes, each packed into one number."""

    places: np.ndarray
    """Each pair's first gene times ``genes``, plus its second gene."""
    genes: int

    def parts(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the first and second genes, some pairs at a time. There is always one part, though it may be empty."""
        for start in range(0, max(1, len(self.places)), EDGES_AT_A_TIME):
            first, second = np.divmod(self.places[start : start + EDGES_AT_A_TIME], self.genes)
            yield first.astype(np.int32), second.astype(np.int32)

    def linked_genes(self) -> np.ndarray:
        is_linked = np.zeros(self.genes, bool)
        for first, second in self.parts():
            is_linked[first] = is_linked[second] = True
        return np.flatnonzero(is_linked)


def read_pairs(job: Job, store: DeviceArray, a: np.ndarray, b: np.ndarray, overlap: bool) -> np.ndarray:
    """Read the overlap or the correlation of genes ``a`` and ``b``, which broadcast. A gene with itself has 1."""
    low = job.upload(np.minimum(a, b))
    high = job.upload(np.maximum(a, b))
    return np.where(a == b, 1.0, job.download(store[low, high] if overlap else store[high, low]).astype(np.float64))


def read_block(job: Job, store: DeviceArray, rows: np.ndarray, columns: np.ndarray, overlap: bool) -> np.ndarray:
    needed = 8 * len(rows) * len(columns)
    free = host.available_memory()
    if needed > free:
        raise InputError(f"{len(rows):,} x {len(columns):,} values do not fit in memory; {free // 8:,} would.")
    block = np.empty((len(rows), len(columns)))
    step = 2**20 // max(1, len(columns))

    def read(first: int, last: int) -> None:
        block[first:last] = read_pairs(job, store, rows[first:last, None], columns, overlap)

    job.for_array_ranges(read, len(rows), step)
    return block


def count_edges(job: Job, store: DeviceArray, adjacency: Adjacency, genes: np.ndarray, threshold: float) -> int:
    return kernels(job).count_strong_pairs(
        job, store, genes, adjacency.test is None, _least_weight(adjacency, threshold)
    )


def check_table_size(count: int, top: int | None) -> None:
    if min(count, top or count) > MOST_EDGES:
        raise InputError(
            f"That is {count:,} edges, and a table holds at most {MOST_EDGES:,}. Raise the threshold, choose a module, "
            "ask for the strongest with top=N, or write them with to_cytoscape or to_graphml."
        )


def check_export_size(count: int, top: int | None) -> None:
    if top is None and count > MOST_EXPORTED:
        raise InputError(
            f"That is {count:,} edges, and over {MOST_EXPORTED:,} are written only if asked for by number. Set a "
            "threshold (--export-threshold), choose a module (--export-module), or take the strongest with top=N "
            f"(--export-top N); top={count} writes them all."
        )
    if (wanted := min(count, top or count)) > (most := host.available_memory() // BYTES_PER_SELECTED_EDGE):
        raise InputError(
            f"{wanted:,} edges cannot be put in order in the free memory; {most:,} can (top, --export-top)."
        )


def select_edges(
    job: Job, store: DeviceArray, adjacency: Adjacency, genes: np.ndarray, threshold: float, top: int | None
) -> Pairs:
    """Find the edges among ``genes`` above ``threshold``, or the ``top`` of them, sorted by first and second gene."""
    weighted = adjacency.test is None
    least = _least_weight(adjacency, threshold)
    if top is not None and count_edges(job, store, adjacency, genes, threshold) > 2 * top:
        least = _least_weight_of_top(job, store, genes, weighted, least, top)
    rows, columns = kernels(job).strong_pairs(job, store, genes, weighted, least)
    places = job.download(job.xp.minimum(rows, columns)).astype(np.int64)
    places *= len(store)
    places += job.download(job.xp.maximum(rows, columns))
    del rows, columns
    places.sort()
    pairs = Pairs(places, len(store))
    if top is None or top >= len(places):
        return pairs
    weights = np.concatenate([np.abs(read_pairs(job, store, *part, weighted)) for part in pairs.parts()])
    weakest = np.partition(weights, -top)[-top]
    is_kept = weights > weakest
    is_kept[np.flatnonzero(weights == weakest)[: top - np.count_nonzero(is_kept)]] = True
    return Pairs(places[is_kept], len(store))


def edge_tables(
    job: Job, store: DeviceArray, adjacency: Adjacency, pairs: Pairs, weights_only: bool = False
) -> Iterator[pd.DataFrame]:
    """Yield tables of the pairs with their measures, a part at a time. Genes are given as rows of the store."""
    test = adjacency.test
    q = np.empty(0)
    if test is not None and not weights_only:
        every_r = np.concatenate([read_pairs(job, store, *part, overlap=False) for part in pairs.parts()])
        q = q_values(job, store, test, every_r)
    done = 0
    for first, second in pairs.parts():
        job.report(done / max(1, len(pairs.places)))
        columns = {
            "gene1": first,
            "gene2": second,
            "weight": np.abs(read_pairs(job, store, first, second, test is None)),
        }
        if not weights_only:
            r = read_pairs(job, store, first, second, overlap=False)
            columns["r"] = r
            if test is not None:
                columns["z"] = test.z(r)
                columns["p"] = test.p(r)
                columns["q"] = q[done : done + len(r)]
                columns["overlap"] = read_pairs(job, store, first, second, overlap=True)
        done += len(first)
        yield pd.DataFrame(columns, copy=False)


def binned_overlap(job: Job, store: DeviceArray, genes_in_order: np.ndarray, bins: int) -> np.ndarray:
    """Average the overlap between runs of neighbouring genes. It is NaN where a run of one gene meets itself."""
    runs = Groups.of([np.sort(run) for run in np.array_split(genes_in_order, min(bins, len(genes_in_order)))])
    sums = np.add.reduceat(
        kernels(job).overlap_with_groups(job, store, runs)[:, runs.members], runs.starts[:-1], axis=1
    )
    pairs = np.outer(runs.sizes, runs.sizes) - np.diag(runs.sizes)
    return np.divide(sums, pairs, out=np.full_like(sums, np.nan), where=pairs > 0)


def _least_weight(adjacency: Adjacency, threshold: float) -> float:
    return max(float(np.nextafter(threshold, 2)), 0 if adjacency.test is None else adjacency.rule.parameter)


def _least_weight_of_top(job: Job, store: DeviceArray, genes: np.ndarray, upper: bool, low: float, top: int) -> float:
    """Bisect for a weight that at least ``top`` edges reach, and not many more unless they are tied."""
    high = 1.001
    for _ in range(60):
        middle = (low + high) / 2
        count = kernels(job).count_strong_pairs(job, store, genes, upper, middle)
        if count >= top:
            low = middle
        else:
            high = middle
        if top <= count <= 2 * top + 10_000:
            break
        job.report()
    return low
