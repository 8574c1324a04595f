"""Average linkage in rounds. gpu/linkage.cu explains the method; this does the same arithmetic in the same order."""

from typing import NamedTuple

import numpy as np

from gpubio.coexpression.arrays import Merges
from gpubio.runtime.jit import kernel
from gpubio.runtime.job import Job

VALUES_BETWEEN_REPORTS = 10_000_000


class _Clusters(NamedTuple):
    size: np.ndarray
    nearest: np.ndarray
    best: np.ndarray
    runner_up: np.ndarray


def average_linkage(job: Job, work: np.ndarray) -> Merges:
    leaves = len(work)
    clusters = _Clusters(np.ones(leaves, np.int64), np.empty(leaves, np.int64), np.empty(leaves), np.empty(leaves))
    kept, dropped, size = np.empty((3, leaves - 1), np.int64)
    merges = Merges(kept, dropped, size, np.empty(leaves - 1))
    alive = np.arange(leaves, dtype=np.uint32)

    def rescan_all() -> None:
        job.threads.for_ranges(lambda first, last: _rescan(work, clusters, alive, alive[first:last]), len(alive), 512)

    rescan_all()
    while len(alive) > 1:
        left = _merge_rounds(work, clusters, alive, merges, max(1, len(alive) - 1 - VALUES_BETWEEN_REPORTS // leaves))
        if left == len(alive):
            rescan_all()
        alive = alive[:left]
        job.report(1 - (left / leaves) ** 2)
    return merges


@kernel
def _rescan(overlap: np.ndarray, clusters: _Clusters, alive: np.ndarray, stale: np.ndarray) -> None:
    for i in stale:
        row, nearest = overlap[i], -1
        best = runner_up = overlap.dtype.type(-1)
        for j in alive:
            if row[j] > runner_up and j != i:
                if row[j] > best:
                    nearest, best, runner_up = j, row[j], best
                else:
                    runner_up = row[j]
        clusters.nearest[i], clusters.best[i], clusters.runner_up[i] = nearest, best, runner_up


@kernel
def _blend(of_kept: float, of_dropped: float, dropped_share: float) -> float:
    return np.float64(of_kept) + (np.float64(of_dropped) - np.float64(of_kept)) * dropped_share


@kernel
def _merge_rounds(overlap: np.ndarray, clusters: _Clusters, alive: np.ndarray, merges: Merges, until: int) -> int:
    """Merge until at most ``until`` clusters are left or a round finds no pair. Returns how many are left."""
    size, nearest, best, runner_up = clusters
    leaves, left = len(overlap), len(alive)
    resting, stale, share = np.empty(left, np.uint32), np.empty(left, np.uint32), np.empty(leaves)
    while left > until:
        first = last = leaves - left
        rest_count = stale_count = survivors = 0
        for i in alive[:left]:
            partner = nearest[i]
            if nearest[partner] != i:
                resting[rest_count] = i
                rest_count += 1
            elif i < partner:
                share[last] = size[partner] / (size[i] + size[partner])
                size[i] += size[partner]
                merges.kept[last], merges.dropped[last] = i, partner
                merges.size[last], merges.overlap[last] = size[i], best[i]
                stale[stale_count] = i
                last, stale_count = last + 1, stale_count + 1
            else:
                continue
            alive[survivors] = i
            survivors += 1
        if last == first:
            break
        left = survivors

        for merge in range(first, last):
            a, b = merges.kept[merge], merges.dropped[merge]
            kept, dropped, column = overlap[a], overlap[b], overlap[:, a]
            for j in resting[:rest_count]:
                kept[j] = _blend(kept[j], dropped[j], share[merge])
                column[j] = value = kept[j]
                if nearest[j] == a or nearest[j] == b:
                    if value > runner_up[j] or value == best[j]:
                        nearest[j], best[j] = a, value
                    else:
                        stale[stale_count] = j
                        stale_count += 1
            for other in range(merge + 1, last):
                c, d = merges.kept[other], merges.dropped[other]
                with_c, with_d = _blend(kept[c], dropped[c], share[merge]), _blend(kept[d], dropped[d], share[merge])
                kept[c] = column[c] = _blend(with_c, with_d, share[other])
        _rescan(overlap, clusters, alive[:left], stale[:stale_count])
    return left
