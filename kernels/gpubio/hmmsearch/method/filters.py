"""HMMER's cascade of filters, for one batch of targets and one group of profiles.

The SSV, MSV and Viterbi scores are integers, and equal HMMER's. The bias and Forward scores are rounded differently.
So a pair that is close to a threshold gets its bias score again, with HMMER's rounding. If it is close to Forward's
threshold, it stays undecided here, and pyhmmer filters it again.
"""

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpubio.hmmsearch import backend
from gpubio.hmmsearch.data.hits import FILTERS
from gpubio.hmmsearch.data.profiles import MSV_BASE, MSV_END, MSV_MAX, MSV_SCALE, SSV_EXACT_BELOW, VITERBI_SCALE
from gpubio.hmmsearch.data.sequences import LONGEST_TARGET, Batch, DeviceBatch, Pairs
from gpubio.hmmsearch.method import verdicts
from gpubio.hmmsearch.method.scores import exact_biased_nulls, flank_costs, null_scores, profile_scores
from gpubio.hmmsearch.method.verdicts import FAILS, FLANK_NATS, PASSES, UNCLEAR
from gpubio.hmmsearch.options import FilterOptions
from gpubio.runtime.jobs.job import Job

if TYPE_CHECKING:
    from pyhmmer.plan7 import HMM

# The most by which our bias and Forward scores may differ from HMMER's.
TOLERANCE_BITS = 0.004
TOLERANCE_PER_RESIDUE = 3e-7
NEAR_PAIRS_PER_RANGE = 128
_UNREACHABLE = 4 * MSV_MAX  # an SSV score that keeps empty targets out
_SMALLEST_P = 1e-323


class Filtered(NamedTuple):
    survivors: Pairs
    """The pairs that passed every filter."""
    undecided: Pairs
    passed: np.ndarray
    """For each profile and filter, how many of the dropped pairs had passed it."""
    dropped: list[tuple[int, np.ndarray]]
    """The same pairs by their targets: a number of filters, and the target of each pair that passed just so many."""


class NullDistribution(NamedTuple):
    """How unrelated targets score in one filter. There is a value for each profile."""

    location: np.ndarray
    slope: np.ndarray


@functools.cache
def _by_length() -> verdicts.ByLength:
    lengths = np.arange(LONGEST_TARGET + 1)
    costs = (flank_costs(lengths, scale) for scale in (MSV_SCALE, VITERBI_SCALE))
    return verdicts.ByLength(null_scores(lengths), *costs)


class FilterCascade:
    def __init__(self, job: Job, hmms: Sequence["HMM"], options: FilterOptions) -> None:
        self._job = job
        self.options = options = options.in_force()
        self._scores = profile_scores(hmms, job.threads)
        self.kernels = backend.filters_for(job, self._scores)
        self._by_length = _by_length()
        self._least_of_target = (MSV_SCALE * self._by_length.null + self._by_length.msv_costs).min()
        self._costs = job.upload(self._by_length.msv_costs), job.upload(self._by_length.viterbi_costs)
        statistics = np.array([hmm.evalue_parameters.as_vector() for hmm in hmms], float).T
        self.msv_null = NullDistribution(*statistics[0:2])
        self.viterbi_null = NullDistribution(*statistics[2:4])
        self.forward_null = NullDistribution(*statistics[4:6])
        # For each profile, the least score that passes.
        self._msv_bits = _gumbel_bits(options.F1, self.msv_null)
        self._skip_viterbi_bits = _gumbel_bits(options.F2, self.msv_null)
        self._viterbi_bits = _gumbel_bits(options.F2, self.viterbi_null)
        self._forward_bits = _exponential_bits(options.F3, self.forward_null)

    def load(self, batch: Batch) -> None:
        """Put a batch on the device, as ``targets``."""
        codes, starts = batch.on_device(self._job)
        self._lengths = lengths = (starts[1:] - starts[:-1]).astype(np.int32)
        longest_first = self._job.xp.argsort(-lengths).astype(np.int32)
        self.targets = DeviceBatch(codes, starts, longest_first, *(costs[lengths] for costs in self._costs))

    def all_scores(self, batch: Batch) -> tuple[Pairs, dict[str, np.ndarray]]:
        """Return every pair, and its score in every filter, in nats."""
        self.load(batch)
        pairs, highest = self._ssv(np.full(len(self._msv_bits), -np.inf))
        self._score_msv(pairs, highest)
        nats = {"null": pairs["null"].copy(), "msv": pairs["nats"].copy()}
        self._add_bias(pairs)
        self._score_viterbi(pairs, np.arange(len(pairs)))
        forward = self.kernels.forward(self.targets, _indices(pairs))
        return _indices(pairs), nats | {"bias_null": pairs["null"], "viterbi": pairs["nats"], "forward": forward}

    def run(self, batch: Batch) -> Filtered:
        job = self._job
        passed = np.zeros((len(self._msv_bits), len(FILTERS)), np.int64)
        undecided: list[Pairs] = []
        dropped: list[tuple[int, np.ndarray]] = []

        def sift(name: str, found: np.ndarray) -> np.ndarray:
            """Count the pairs that this filter drops, set the unclear ones aside, and return the rows that pass."""
            undecided.append(_indices(pairs, np.flatnonzero(found == UNCLEAR)))
            failed = _indices(pairs, np.flatnonzero(found == FAILS))
            passed[:, : FILTERS.index(name)] += np.bincount(failed.profiles, minlength=len(passed))[:, None]
            dropped.append((FILTERS.index(name), failed.targets))
            return np.flatnonzero(found == PASSES)

        with job.timed("loading targets"):
            self.load(batch)
        with job.timed("SSV"):
            pairs, highest = self._ssv(self._msv_bits)
        with job.timed("MSV"):
            self._score_msv(pairs, highest)
            pairs = pairs.take(np.flatnonzero(_judged(pairs, self._msv_bits) != FAILS))  # this score is exact
        with job.timed("bias"):
            self._add_bias(pairs)
            verdicts.set_tolerances(pairs, self._by_length.null, float(TOLERANCE_BITS), TOLERANCE_PER_RESIDUE)
            # As in HMMER, a pair whose MSV score already passes F2 skips the Viterbi filter.
            found, skips = self._settled(batch, pairs, self._msv_bits, self._skip_viterbi_bits)
            found[skips == UNCLEAR] = UNCLEAR
            rows = sift("bias", found)
            pairs = pairs.take(rows)
        with job.timed("Viterbi"):
            self._score_viterbi(pairs, np.flatnonzero(skips[rows] == FAILS))
            pairs = pairs.take(sift("Viterbi", *self._settled(batch, pairs, self._viterbi_bits)))
        with job.timed("Forward"):
            if self.options.has_forward_filter:
                verdicts.set_tolerances(pairs, self._by_length.null, float(TOLERANCE_BITS), TOLERANCE_PER_RESIDUE)
                pairs["nats"] = self.kernels.forward(self.targets, _indices(pairs))
                pairs = pairs.take(sift("Forward", _judged(pairs, self._forward_bits)))
        return Filtered(_indices(pairs), Pairs.joined(undecided), passed, dropped)

    def _settled(self, batch: Batch, pairs: np.ndarray, *thresholds: np.ndarray) -> np.ndarray:
        """Judge the pairs by each threshold. Those near one get HMMER's own null score, which leaves no doubt."""
        found = np.array([_judged(pairs, least_bits) for least_bits in thresholds])
        rows = np.flatnonzero((found == UNCLEAR).any(axis=0))
        if len(rows):
            near = pairs.take(rows)
            near["tolerance"] = 0
            if self.options.bias_filter:
                self._set_exact_null(batch.take(near["target"]), near)
            pairs[rows] = near
            found[:, rows] = [_judged(near, least_bits) for least_bits in thresholds]
        return found

    def _set_exact_null(self, targets: Batch, pairs: np.ndarray) -> None:
        odds = self._scores.compositions[pairs["profile"]]
        nodes = self._scores.lengths[pairs["profile"]]

        def work(first: int, last: int) -> None:
            own = odds[first:last], nodes[first:last], targets.codes, targets.starts[first : last + 1]
            pairs["null"][first:last] = exact_biased_nulls(*own)

        self._job.threads.for_ranges(work, len(pairs), NEAR_PAIRS_PER_RANGE)

    def _ssv(self, least_bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the pairs whose best ungapped segment could reach these MSV scores, as ``verdicts.begin`` does."""
        job = self._job
        xp = job.xp
        entry_costs = self._scores.entry_costs
        limits = self._single_segment_limits()
        of_profile = MSV_SCALE * (least_bits * math.log(2) + FLANK_NATS) + entry_costs + MSV_END - 0.01
        # The flank's cost is in both bounds, and the rest of a target's part hardly varies.
        lowest = np.minimum(of_profile + self._least_of_target, limits + 1)
        needed = job.upload(np.clip(np.ceil(lowest), -MSV_MAX, MSV_MAX).astype(np.int16))
        has_residues = self._lengths > 0
        shifts = xp.where(has_residues, self.targets.msv_costs, _UNREACHABLE).astype(np.int16)
        saturated = xp.where(has_residues, SSV_EXACT_BELOW, _UNREACHABLE).astype(np.int16)
        ssv = self.kernels.ssv(self.targets)
        kept = xp.flatnonzero(ssv >= xp.minimum(needed[:, None] + shifts, saturated))
        places, lengths, scores = map(job.download, (kept, self._lengths[kept % len(shifts)], ssv.reshape(-1)[kept]))
        pairs = np.empty(len(kept), verdicts.CANDIDATE)
        highest = np.empty(len(kept), np.int32)
        verdicts.begin(pairs, places, lengths, scores, len(shifts), self._by_length, entry_costs, limits, highest)
        return pairs, highest

    def _score_msv(self, pairs: np.ndarray, highest: np.ndarray) -> None:
        rows = np.flatnonzero(highest == verdicts.NEEDS_MSV)
        highest[rows] = self.kernels.msv(self.targets, _indices(pairs, rows))
        verdicts.set_msv(pairs, highest, self._by_length.msv_costs, self._scores.msv_biases)

    def _add_bias(self, pairs: np.ndarray) -> None:
        if self.options.bias_filter:
            pairs["null"] += self.kernels.bias(self.targets, _indices(pairs))

    def _score_viterbi(self, pairs: np.ndarray, rows: np.ndarray) -> None:
        highest = self.kernels.viterbi(self.targets, _indices(pairs, rows))
        verdicts.set_viterbi(pairs, rows, highest, self._by_length.viterbi_costs)

    def _single_segment_limits(self) -> np.ndarray:
        """Return the SSV score, less the flank's cost, up to which MSV neither adds a segment nor overflows."""
        return self._scores.entry_costs + np.minimum(MSV_END, MSV_MAX - 1 - MSV_BASE - self._scores.msv_biases)


def bit_scores(nats: np.ndarray, null: np.ndarray) -> np.ndarray:
    return ((nats - null).astype(float) / math.log(2)).astype(np.float32)


def _judged(pairs: np.ndarray, least_bits: np.ndarray) -> np.ndarray:
    found = np.empty(len(pairs), np.uint8)
    verdicts.judge(pairs, least_bits, found)
    return found


def _indices(pairs: np.ndarray, rows: np.ndarray | None = None) -> Pairs:
    """Return the pairs, or those in these rows, as the kernels take them."""
    columns = pairs["profile"], pairs["target"]
    return Pairs(*(column.copy() if rows is None else column[rows] for column in columns))


def _gumbel_bits(p_value: float, null: NullDistribution) -> np.ndarray:
    """Return the scores that have this P-value in a Gumbel distribution."""
    log_rate = math.log(-math.log1p(-max(p_value, _SMALLEST_P))) if p_value < 1 else math.inf
    return null.location - log_rate / null.slope


def _exponential_bits(p_value: float, null: NullDistribution) -> np.ndarray:
    """Return the scores that have this P-value in an exponential tail."""
    log_p = math.log(max(p_value, _SMALLEST_P)) if p_value < 1 else math.inf
    return null.location - log_p / null.slope
