"""Reading pairs of genes out of the pair store."""

import numpy as np
import pandas as pd

from gpubio.coexpression.arrays import Groups
from gpubio.coexpression.backend import kernels
from gpubio.coexpression.edge_tests import q_values
from gpubio.coexpression.wiring import Wiring
from gpubio.runtime import host
from gpubio.runtime.devices import DeviceArray
from gpubio.runtime.errors import InputError
from gpubio.runtime.job import Job

MOST_EDGES = 5_000_000


def read_pairs(job: Job, store: DeviceArray, a: np.ndarray, b: np.ndarray, overlap: bool) -> np.ndarray:
    """The overlap or the correlation of genes ``a`` and ``b``, which broadcast; 1 for a gene with itself."""
    low, high = job.upload(np.minimum(a, b)), job.upload(np.maximum(a, b))
    return np.where(a == b, 1.0, job.download(store[low, high] if overlap else store[high, low]).astype(np.float64))


def read_block(job: Job, store: DeviceArray, rows: np.ndarray, columns: np.ndarray, overlap: bool) -> np.ndarray:
    needed, free = 8 * len(rows) * len(columns), host.available_memory()
    if needed > free:
        raise InputError(f"{len(rows):,} x {len(columns):,} values do not fit in memory; {free // 8:,} would.")
    block, step = np.empty((len(rows), len(columns))), 2**20 // max(1, len(columns))

    def read(first: int, last: int) -> None:
        block[first:last] = read_pairs(job, store, rows[first:last, None], columns, overlap)

    job.for_array_ranges(read, len(rows), step)
    return block


def count_edges(job: Job, store: DeviceArray, wiring: Wiring, genes: np.ndarray, threshold: float) -> int:
    return kernels(job).count_strong_pairs(job, store, genes, wiring.test is None, _least_weight(wiring, threshold))


def edge_table(
    job: Job, store: DeviceArray, wiring: Wiring, genes: np.ndarray, threshold: float, top: int | None
) -> pd.DataFrame:
    """Edges among ``genes`` of weight above ``threshold``, by first and then second gene, both as store rows."""
    weighted, least = wiring.test is None, _least_weight(wiring, threshold)
    count = count_edges(job, store, wiring, genes, threshold)
    if min(count, top or count) > MOST_EDGES:
        raise InputError(
            f"That is {count:,} edges, and the limit is {MOST_EDGES:,}. Raise the threshold, choose a module, "
            "or ask for the strongest with top=N."
        )
    if top is not None and count > 2 * top:
        least = _least_weight_of_top(job, store, genes, weighted, least, top)
    rows, columns = map(job.download, kernels(job).strong_pairs(job, store, genes, weighted, least))
    first, second = np.minimum(rows, columns), np.maximum(rows, columns)
    weight = np.abs(read_pairs(job, store, first, second, weighted))
    order = np.argsort(first.astype(np.int64) * len(store) + second)
    if top is not None:
        order = order[np.sort(np.argsort(-weight[order], kind="stable")[:top])]
    first, second = first[order], second[order]

    r = read_pairs(job, store, first, second, overlap=False)
    table = pd.DataFrame({"gene1": first, "gene2": second, "weight": weight[order], "r": r})
    if wiring.test is None:
        return table
    similarity = read_pairs(job, store, first, second, overlap=True)
    return table.assign(
        z=wiring.test.z(r), p=wiring.test.p(r), q=q_values(job, store, wiring.test, r), overlap=similarity
    )


def binned_overlap(job: Job, store: DeviceArray, genes_in_order: np.ndarray, bins: int) -> np.ndarray:
    """The mean overlap between runs of neighbouring genes; NaN where a run of one gene meets itself."""
    runs = Groups.of([np.sort(run) for run in np.array_split(genes_in_order, min(bins, len(genes_in_order)))])
    sums = np.add.reduceat(
        kernels(job).overlap_with_groups(job, store, runs)[:, runs.members], runs.starts[:-1], axis=1
    )
    pairs = np.outer(runs.sizes, runs.sizes) - np.diag(runs.sizes)
    return np.divide(sums, pairs, out=np.full_like(sums, np.nan), where=pairs > 0)


def _least_weight(wiring: Wiring, threshold: float) -> float:
    return max(float(np.nextafter(threshold, 2)), 0 if wiring.test is None else wiring.rule.parameter)


def _least_weight_of_top(job: Job, store: DeviceArray, genes: np.ndarray, upper: bool, low: float, top: int) -> float:
    """A weight that at least ``top`` edges reach, and few more unless they are tied."""
    high = 1.001
    for _ in range(60):
        middle = (low + high) / 2
        count = kernels(job).count_strong_pairs(job, store, genes, upper, middle)
        low, high = (middle, high) if count >= top else (low, middle)
        if top <= count <= 2 * top + 10_000:
            break
        job.report()
    return low
