"""Finding a batch's alignments: a quick pass for all reads, and costlier passes for the few that need them."""

from typing import NamedTuple

import numpy as np

from gpubio.align.backend import Kernels
from gpubio.align.data.alignments import HIT, NARROW_BAND, WIDE_BAND, WINDOW
from gpubio.align.data.reads import Reads
from gpubio.align.data.scoring import Costs
from gpubio.align.data.seed_tables import SeedPass
from gpubio.align.method import pairing
from gpubio.align.method.candidates import Candidates, keep_improved, merge, worth_extending
from gpubio.align.method.insert_size import InsertSizes
from gpubio.runtime.compute.jit import lean_kernel
from gpubio.runtime.compute.scratch import Scratch

FIRST_CAP = 16
SAFE_LEAD = 2  # mismatches by which the best hit must lead any copy that the seeds could have missed
FEWEST_DISJOINT_SEEDS = 3
WEAK_SHARE = 0.8
COMMON_SEEDS, SHORT_SEEDS = 1, 2  # the passes that a read may need


class SearchSettings(NamedTuple):
    costs: Costs
    views: tuple[int, int]
    """The views in which first and second mates are seeded."""
    single_views: int
    repeat_cap: int
    has_short_seeds: bool


class SearchResult(NamedTuple):
    candidates: Candidates
    repeat_fractions: np.ndarray
    """For each read, the share of its bases in seeds over the cap, like BWA-MEM's frac_rep, as float32.

    It is 0 if no better hit could be hiding behind those seeds.
    """


class Searcher:
    """It serves one thread. What it returns is valid until the next batch is loaded."""

    def __init__(self, kernels: Kernels, settings: SearchSettings, sequences: pairing.SequenceBounds) -> None:
        self._kernels = kernels
        self._settings = settings
        self._sequences = sequences
        self._scratch = Scratch()
        self._turn = 0

    def load(self, reads: Reads) -> None:
        self._kernels.load(reads)
        self._reads = reads

    def find(self) -> SearchResult:
        """Seed and extend the loaded reads, each on its own."""
        costs = self._settings.costs
        views = self._settings.views
        cap = self._settings.repeat_cap
        lengths = self._reads.lengths
        self._candidates = Candidates.empty(len(lengths))
        repeat_fractions = np.empty(len(lengths), np.float32)
        needs = np.empty(len(lengths), np.uint8)

        def run(chosen: np.ndarray, seed_pass: SeedPass) -> None:
            for own, own_views in self._by_views(chosen):
                hits, repeats = self._kernels.seed(own, seed_pass._replace(views=own_views))
                if len(hits):
                    self._add(hits)
                if seed_pass.table == 0:
                    _choose_later_passes(self._candidates, own, repeats, lengths, costs, repeat_fractions, needs)

        run(np.arange(len(lengths), dtype=np.int32), SeedPass(0, min(cap, FIRST_CAP), False, views))
        run(np.flatnonzero(needs & COMMON_SEEDS > 0).astype(np.int32), SeedPass(0, cap, True, views))
        if self._settings.has_short_seeds:
            run(
                np.flatnonzero(needs & SHORT_SEEDS > 0).astype(np.int32), SeedPass(1, min(cap, FIRST_CAP), False, views)
            )
        return SearchResult(self._candidates, repeat_fractions)

    def rescue(self, found: SearchResult, inserts: InsertSizes) -> SearchResult:
        """Look for the mate beside each good hit that has no partner in range."""
        self._candidates = found.candidates
        inputs = found.candidates, self._reads.lengths, self._settings.costs, inserts, self._sequences
        windows = self._scratch.array("windows", 2 * len(self._reads.lengths), WINDOW)
        while (count := pairing.rescue_windows(*inputs, windows)) > len(windows):
            windows = self._scratch.array("windows", count, WINDOW)
        if count:
            self._add(self._kernels.scan(windows[:count]))
        return SearchResult(self._candidates, found.repeat_fractions)

    def _by_views(self, chosen: np.ndarray) -> list[tuple[np.ndarray, tuple[int, int]]]:
        """Group the chosen reads by their views. In a bisulfite library, single reads have other views than mates."""
        of_mates = self._settings.views
        of_singles = (self._settings.single_views, self._settings.single_views)
        if of_mates == of_singles or not self._reads.paired:
            return [(chosen, of_singles)]
        if not (are_single := self._reads.are_single()).any():
            return [(chosen, of_mates)]
        return [(chosen[~are_single[chosen]], of_mates), (chosen[are_single[chosen]], of_singles)]

    def _add(self, hits: np.ndarray) -> None:
        """Extend those new hits that may gain from gaps, and merge them all into the candidates."""
        costs = self._settings.costs
        reads = self._reads
        rows = self._scratch.array("rows", len(hits), np.int32)
        copies = self._scratch.array("copies", len(hits), HIT)
        for width in (NARROW_BAND, WIDE_BAND):
            if count := worth_extending(hits, self._candidates, reads.lengths, costs, width, rows, copies):
                keep_improved(hits, rows[:count], self._kernels.extend(copies[:count], width))
        self._turn ^= 1
        room = self._scratch.array(f"candidates {self._turn}", len(self._candidates.hits) + len(hits), HIT)
        merged = Candidates(room, np.empty_like(self._candidates.starts))
        self._candidates = Candidates(room[: merge(self._candidates, hits, reads, costs, merged)], merged.starts)


@lean_kernel
def _choose_later_passes(
    found: Candidates,
    chosen: np.ndarray,
    repeats: np.ndarray,
    lengths: np.ndarray,
    costs: Costs,
    repeat_fractions: np.ndarray,
    needs: np.ndarray,
) -> None:
    """Set each chosen read's repeat fraction, and which later passes it ``needs``.

    A copy that the seeds missed has a mismatch in each disjoint seed that was tried, which limits its score.
    """
    for number, read in enumerate(chosen):
        repeat_bases = repeats[number]["repeat_bases"]
        disjoint_seeds = repeats[number]["disjoint_seeds"]
        perfect = lengths[read] * costs.match
        best = found.hits[found.starts[read]]["net_score"] if found.starts[read + 1] > found.starts[read] else -(2**15)
        may_hide = repeat_bases > 0 and best < perfect - (disjoint_seeds - SAFE_LEAD) * (costs.match + costs.mismatch)
        is_weak = best < WEAK_SHARE * perfect or (disjoint_seeds < FEWEST_DISJOINT_SEEDS and repeat_bases == 0)
        repeat_fractions[read] = repeat_bases / lengths[read] if may_hide else 0
        needs[read] = COMMON_SEEDS * may_hide + SHORT_SEEDS * is_weak
