"""Finding a batch's alignments: a quick pass for all reads, and dearer ones for the few that need them."""

from typing import NamedTuple

import numpy as np

from gpubio.align.backend import HIT, NARROW, WIDE, WINDOW, Kernels, Pass
from gpubio.align.data.reads import Reads
from gpubio.align.data.scoring import Costs
from gpubio.align.method import candidates as pool
from gpubio.align.method import pairing
from gpubio.align.method.candidates import Pool
from gpubio.align.method.insert_size import Inserts
from gpubio.runtime.compute.jit import lean_kernel
from gpubio.runtime.compute.scratch import Scratch

FIRST_CAP = 16
SAFE_LEAD = 2  # mismatches by which the best hit must lead any copy that the seeds could have missed
FEWEST_BREAKS = 3
WEAK_SHARE = 0.8
COMMON_SEEDS, SHORT_SEEDS = 1, 2  # the passes that a read may need


class Strategy(NamedTuple):
    costs: Costs
    views: tuple[int, int]
    """Of first and of second mates."""
    single_views: int
    repeat_cap: int
    has_fine_table: bool


class Found(NamedTuple):
    pool: Pool
    doubts: np.ndarray
    """float32, by read: the share of it in seeds that were too common to follow, if a better hit could hide there."""


class Searcher:
    """For one thread. What it returns is good until it is given the next batch."""

    def __init__(self, kernels: Kernels, strategy: Strategy, sequences: pairing.Sequences) -> None:
        self._kernels = kernels
        self._strategy = strategy
        self._sequences = sequences
        self._scratch = Scratch()
        self._turn = 0

    def load(self, reads: Reads) -> None:
        self._kernels.load(reads)
        self._reads = reads

    def find(self) -> Found:
        costs, views, _, cap, has_fine_table = self._strategy
        lengths = self._reads.lengths
        self._pool = Pool.empty(len(lengths))
        doubts = np.empty(len(lengths), np.float32)
        needs = np.empty(len(lengths), np.uint8)

        def run(chosen: np.ndarray, how: Pass) -> None:
            for own, own_views in self._by_views(chosen):
                hits, repeats = self._kernels.seed(own, how._replace(views=own_views))
                if len(hits):
                    self._add(hits)
                if how.table == 0:
                    _judge(self._pool, own, repeats, lengths, costs, doubts, needs)

        run(np.arange(len(lengths), dtype=np.int32), Pass(0, min(cap, FIRST_CAP), False, views))
        run(np.flatnonzero(needs & COMMON_SEEDS > 0).astype(np.int32), Pass(0, cap, True, views))
        if has_fine_table:
            run(np.flatnonzero(needs & SHORT_SEEDS > 0).astype(np.int32), Pass(1, min(cap, FIRST_CAP), False, views))
        return Found(self._pool, doubts)

    def rescue(self, found: Found, inserts: Inserts) -> Found:
        """Look beside each good hit that has no partner in range."""
        self._pool = found.pool
        inputs = found.pool, self._reads.lengths, self._strategy.costs, inserts, self._sequences
        windows = self._scratch.array("windows", 2 * len(self._reads.lengths), WINDOW)
        while (count := pairing.rescue_windows(*inputs, windows)) > len(windows):
            windows = self._scratch.array("windows", count, WINDOW)
        if count:
            self._add(self._kernels.scan(windows[:count]))
        return Found(self._pool, found.doubts)

    def _by_views(self, chosen: np.ndarray) -> list[tuple[np.ndarray, tuple[int, int]]]:
        """In a bisulfite library, single reads are not seen as mates are."""
        of_mates = self._strategy.views
        of_singles = (self._strategy.single_views, self._strategy.single_views)
        if of_mates == of_singles or not self._reads.paired:
            return [(chosen, of_singles)]
        if not (are_single := self._reads.are_single()).any():
            return [(chosen, of_mates)]
        return [(chosen[~are_single[chosen]], of_mates), (chosen[are_single[chosen]], of_singles)]

    def _add(self, hits: np.ndarray) -> None:
        costs = self._strategy.costs
        reads = self._reads
        rows = self._scratch.array("rows", len(hits), np.int32)
        copies = self._scratch.array("copies", len(hits), HIT)
        for width in (NARROW, WIDE):
            if count := pool.worth_extending(hits, self._pool, reads.lengths, costs, width, rows, copies):
                pool.adopt(hits, rows[:count], self._kernels.extend(copies[:count], width))
        self._turn ^= 1
        room = self._scratch.array(f"pool {self._turn}", len(self._pool.hits) + len(hits), HIT)
        merged = Pool(room, np.empty_like(self._pool.starts))
        self._pool = Pool(room[: pool.merge(self._pool, hits, reads, costs, merged)], merged.starts)


@lean_kernel
def _judge(
    found: Pool,
    chosen: np.ndarray,
    repeats: np.ndarray,
    lengths: np.ndarray,
    costs: Costs,
    doubts: np.ndarray,
    needs: np.ndarray,
) -> None:
    """A copy that the seeds missed has a mismatch in each seed that was followed, which limits its score."""
    for number, read in enumerate(chosen):
        skipped = repeats[number]["skipped"]
        breaks = repeats[number]["breaks"]
        perfect = lengths[read] * costs.match
        best = found.hits[found.starts[read]]["merit"] if found.starts[read + 1] > found.starts[read] else -(2**15)
        may_hide = skipped > 0 and best < perfect - (breaks - SAFE_LEAD) * (costs.match + costs.mismatch)
        is_weak = best < WEAK_SHARE * perfect or (breaks < FEWEST_BREAKS and skipped == 0)
        doubts[read] = skipped / lengths[read] if may_hide else 0
        needs[read] = COMMON_SEEDS * may_hide + SHORT_SEEDS * is_weak
