"""Finding a batch's alignments: a quick pass for all reads, and costlier passes for the few that need them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpubio.align.backend import Kernels
from gpubio.align.data.alignments import WINDOW
from gpubio.align.data.candidates import Candidates
from gpubio.align.data.reads import Reads
from gpubio.align.data.rules import Rules
from gpubio.align.data.scoring import MIN_HIT_SCORE, Costs
from gpubio.align.data.seed_tables import SeedPass
from gpubio.align.method import pairing
from gpubio.align.method.insert_size import InsertSizes
from gpubio.runtime.compute.devices import DeviceArray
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
    has_alt_contigs: bool
    rules: Rules


class SearchResult(NamedTuple):
    candidates: Candidates
    """The hits on the primary assembly."""
    on_alt: Candidates
    repeat_fractions: np.ndarray
    """For each read, the share of its bases in seeds over the cap, like BWA-MEM's frac_rep, as float32.

    It is 0 if no better hit could be hiding behind those seeds.
    """

    def copy(self) -> "SearchResult":
        """Return one that outlasts the searcher's next batch."""
        candidates, on_alt = (Candidates(each.hits.copy(), each.starts.copy()) for each in self[:2])
        return SearchResult(candidates, on_alt, self.repeat_fractions)


class Searcher:
    """It serves one thread. What it returns is valid until the next batch is loaded."""

    def __init__(self, kernels: Kernels, settings: SearchSettings, sequences: pairing.SequenceBounds) -> None:
        self._kernels = kernels
        self._settings = settings
        self._sequences = sequences
        self._scratch = Scratch()

    def load(self, reads: Reads) -> None:
        self._kernels.load(reads)
        self._reads = reads

    def find(self) -> SearchResult:
        """Seed and extend the loaded reads, each on its own."""
        settings = self._settings
        lengths = self._reads.lengths
        found = Candidates.empty(len(lengths))
        repeat_fractions = np.empty(len(lengths), np.float32)
        repeat_bases = np.empty(len(lengths), np.int16)
        needs = np.empty(len(lengths), np.uint8)

        def run(is_chosen: np.ndarray, table: int, is_thorough: bool) -> None:
            nonlocal found
            for chosen, hits, repeats in self._seeded(is_chosen, table, is_thorough):
                found = self._kernels.merge(hits, found, found, settings.rules, "candidates")
                if table == 0:
                    _choose_later_passes(found, chosen, repeats, lengths, settings, repeat_fractions, needs)
                if settings.has_alt_contigs and table == 0 and not is_thorough:
                    repeat_bases[chosen] = repeats["repeat_bases"]

        run(np.ones(len(lengths), np.bool_), 0, False)
        run(needs & COMMON_SEEDS > 0, 0, True)
        if settings.has_short_seeds:
            run(needs & SHORT_SEEDS > 0, 1, False)
        on_alt = self._find_on_alt(found, repeat_bases) if settings.has_alt_contigs else Candidates.empty(len(lengths))
        return SearchResult(found, on_alt, repeat_fractions)

    def _find_on_alt(self, on_primary: Candidates, repeat_bases: np.ndarray) -> Candidates:
        """Common seeds are tried where the ALT contigs alone make them common, as the many alleles of HLA do."""
        rules = self._settings.rules
        rules = rules._replace(max_xa=rules.max_xa_with_alt)
        found = Candidates.empty(len(repeat_bases))
        is_chosen = np.ones(len(repeat_bases), np.bool_)
        for is_thorough in (False, True):
            for chosen, hits, repeats in self._seeded(is_chosen, 1 + self._settings.has_short_seeds, is_thorough):
                found = self._kernels.merge(hits, on_primary, found, rules, "candidates on ALT")
                is_chosen[chosen] = repeats["repeat_bases"] > repeat_bases[chosen]
        return found

    def rescue(self, found: SearchResult, inserts: InsertSizes) -> SearchResult:
        """Look for the mate beside each good hit that has no partner in range."""
        rules = self._settings.rules
        inputs = found.candidates, self._reads.lengths, rules.unpaired_penalty, inserts, self._sequences
        windows = self._scratch.array("windows", 2 * len(self._reads.lengths), WINDOW)
        while (count := pairing.rescue_windows(*inputs, windows)) > len(windows):
            windows = self._scratch.array("windows", count, WINDOW)
        if not count:
            return found
        hits = self._kernels.scan(windows[:count])
        known = found.candidates
        return found._replace(candidates=self._kernels.merge(hits, known, known, rules, "candidates"))

    def _seeded(
        self, is_chosen: np.ndarray, table: int, is_thorough: bool
    ) -> Iterator[tuple[np.ndarray, DeviceArray, np.ndarray]]:
        """Yield each group of the chosen reads with its hits and its REPEATS. A thorough pass tries common seeds."""
        cap = self._settings.repeat_cap if is_thorough else min(self._settings.repeat_cap, FIRST_CAP)
        for chosen, views in self._by_views(np.flatnonzero(is_chosen).astype(np.int32)):
            yield chosen, *self._kernels.seed(chosen, SeedPass(table, cap, is_thorough, views))

    def _by_views(self, chosen: np.ndarray) -> list[tuple[np.ndarray, tuple[int, int]]]:
        """Group the chosen reads by their views. In a bisulfite library, single reads have other views than mates."""
        of_mates = self._settings.views
        of_singles = (self._settings.single_views, self._settings.single_views)
        if of_mates == of_singles or not self._reads.paired:
            return [(chosen, of_singles)]
        if not (are_single := self._reads.are_single()).any():
            return [(chosen, of_mates)]
        return [(chosen[~are_single[chosen]], of_mates), (chosen[are_single[chosen]], of_singles)]


@lean_kernel
def _choose_later_passes(
    found: Candidates,
    chosen: np.ndarray,
    repeats: np.ndarray,
    lengths: np.ndarray,
    settings: SearchSettings,
    repeat_fractions: np.ndarray,
    needs: np.ndarray,
) -> None:
    """Set each chosen read's repeat fraction, and which later passes it ``needs``.

    A copy that the seeds missed has a mismatch in each disjoint seed that was tried, which limits its score.
    """
    costs = settings.costs
    shortest_part = max(MIN_HIT_SCORE, settings.rules.min_score // costs.match)
    for number, read in enumerate(chosen):
        repeat_bases = repeats[number]["repeat_bases"]
        disjoint_seeds = repeats[number]["disjoint_seeds"]
        perfect = lengths[read] * costs.match
        best = -(2**15)
        left_out = 0
        if found.starts[read + 1] > found.starts[read]:
            hit = found.hits[found.starts[read]]
            best = hit["net_score"]
            left_out = max(hit["first"], lengths[read] - hit["last"])
        may_hide = repeat_bases > 0 and best < perfect - (disjoint_seeds - SAFE_LEAD) * (costs.match + costs.mismatch)
        is_weak = best < WEAK_SHARE * perfect or (disjoint_seeds < FEWEST_DISJOINT_SEEDS and repeat_bases == 0)
        repeat_fractions[read] = repeat_bases / lengths[read] if may_hide else 0
        needs[read] = COMMON_SEEDS * may_hide + SHORT_SEEDS * (is_weak or left_out >= shortest_part)
