"""Average linkage in rounds. gpu/linkage.cu explains the method; this does the same arithmetic in the same order.

One thing differs. Writing a merged cluster's column would miss the cache at every row. So only its row is written, and
other rows catch up when they are next needed. A cluster that grew a hundred times meanwhile is then read only once.
"""

from typing import NamedTuple

import numpy as np

from gpubio.coexpression.data import Merges
from gpubio.runtime.compute.jit import helper, kernel
from gpubio.runtime.jobs.job import Job

GONE = -1
SCAN_STEP = 128
VALUES_BETWEEN_REPORTS = 10_000_000


class _Clusters(NamedTuple):
    size: np.ndarray
    nearest: np.ndarray
    best: np.ndarray
    runner_up: np.ndarray
    last_merge: np.ndarray
    merges_seen: np.ndarray
    """How many merges the cluster's row reflects."""


def average_linkage(job: Job, work: np.ndarray) -> Merges:
    leaves = len(work)
    nearest, last_merge, merges_seen = np.zeros((3, leaves), np.int64)
    clusters = _Clusters(
        np.ones(leaves, np.int64), nearest, np.empty(leaves), np.empty(leaves), last_merge, merges_seen
    )
    kept, dropped, size = np.empty((3, leaves - 1), np.int64)
    merges = Merges(kept, dropped, size, np.empty(leaves - 1))
    alive = np.arange(leaves, dtype=np.uint32)

    def rescan_all() -> None:
        done = leaves - len(alive)
        job.threads.for_ranges(lambda a, b: _rescan(work, clusters, merges, alive[a:b], done), len(alive), 512)

    np.fill_diagonal(work, GONE)
    rescan_all()
    while len(alive) > 1:
        left = _merge_rounds(work, clusters, alive, merges, max(1, len(alive) - 1 - VALUES_BETWEEN_REPORTS // leaves))
        if left == len(alive):
            rescan_all()
        alive = alive[:left]
        job.report(1 - left / leaves)
    return merges


@helper
def _catch_up(overlap: np.ndarray, clusters: _Clusters, merges: Merges, i: int, merges_done: int) -> None:
    """Bring row ``i`` up to date with the merges that it has not seen."""
    for merge in range(clusters.merges_seen[i], merges_done):
        overlap[i, merges.dropped[merge]] = GONE
        if clusters.last_merge[merges.kept[merge]] == merge:
            overlap[i, merges.kept[merge]] = overlap[merges.kept[merge], i]
    clusters.merges_seen[i] = merges_done


@kernel
def _rescan(overlap: np.ndarray, clusters: _Clusters, merges: Merges, stale: np.ndarray, merges_done: int) -> None:
    """Find the nearest neighbour, and the next highest overlap, of each of the ``stale`` clusters."""
    for i in stale:
        _catch_up(overlap, clusters, merges, np.int64(i), merges_done)  # type: ignore[arg-type]
        nearest = GONE
        best = overlap.dtype.type(GONE)
        runner_up = overlap.dtype.type(GONE)
        for start in range(0, len(overlap), SCAN_STEP):
            # Nearly every stretch holds nothing new, which a vector loop finds out quickly.
            stretch = overlap[i, start : start + SCAN_STEP]
            higher = False
            for j in range(len(stretch)):
                higher |= stretch[j] > runner_up
            for j in range(len(stretch) if higher else 0):
                if stretch[j] > best:
                    runner_up = best
                    best = stretch[j]
                    nearest = start + j
                elif stretch[j] > runner_up:
                    runner_up = stretch[j]
        clusters.nearest[i] = nearest
        clusters.best[i] = best
        clusters.runner_up[i] = runner_up


@kernel
def _weighted_mean(of_kept: float, of_dropped: float, dropped_share: float) -> float:
    return np.float64(of_kept) + (np.float64(of_dropped) - np.float64(of_kept)) * dropped_share


@kernel
def _merge_rounds(overlap: np.ndarray, clusters: _Clusters, alive: np.ndarray, merges: Merges, until: int) -> int:
    """Merge until at most ``until`` clusters are left or a round finds no pair. Returns how many are left."""
    size, nearest, best, runner_up, last_merge, _ = clusters
    leaves = len(overlap)
    left = len(alive)
    unmerged = np.empty(left, np.uint32)
    stale = np.empty(left, np.uint32)
    share = np.empty(leaves)
    while left > until:
        first = leaves - left
        last = first
        unmerged_count = 0
        stale_count = 0
        survivors = 0
        for i in alive[:left]:
            partner = nearest[i]
            if nearest[partner] != i:
                unmerged[unmerged_count] = i
                unmerged_count += 1
            elif i < partner:
                _catch_up(overlap, clusters, merges, np.int64(i), first)  # type: ignore[arg-type]
                _catch_up(overlap, clusters, merges, partner, first)
                share[last] = size[partner] / (size[i] + size[partner])
                size[i] += size[partner]
                merges.kept[last] = i
                merges.dropped[last] = partner
                merges.size[last] = size[i]
                merges.overlap[last] = best[i]
                stale[stale_count] = i
                last += 1
                stale_count += 1
            else:
                continue
            alive[survivors] = i
            survivors += 1
        if last == first:
            break
        left = survivors

        for merge in range(first, last):
            a = merges.kept[merge]
            b = merges.dropped[merge]
            kept = overlap[a]
            dropped = overlap[b]
            last_merge[a] = merge
            last_merge[b] = GONE
            for j in unmerged[:unmerged_count]:
                kept[j] = _weighted_mean(kept[j], dropped[j], share[merge])
                value = kept[j]
                if nearest[j] == a or nearest[j] == b:
                    if value > runner_up[j] or value == best[j]:
                        nearest[j] = a
                        best[j] = value
                    else:
                        stale[stale_count] = j
                        stale_count += 1
            for other in range(merge + 1, last):
                c = merges.kept[other]
                d = merges.dropped[other]
                with_c = _weighted_mean(kept[c], dropped[c], share[merge])
                with_d = _weighted_mean(kept[d], dropped[d], share[merge])
                kept[c] = overlap[c, a] = _weighted_mean(with_c, with_d, share[other])
        _rescan(overlap, clusters, merges, stale[:stale_count], last)
    return left
