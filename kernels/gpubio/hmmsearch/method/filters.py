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
from gpubio.hmmsearch.data.profiles import (
    MINUS_INFINITY,
    MSV_BASE,
    MSV_END,
    MSV_MAX,
    MSV_SCALE,
    SSV_EXACT_BELOW,
    VITERBI_BASE,
    VITERBI_END,
    VITERBI_MAX,
    VITERBI_SCALE,
)
from gpubio.hmmsearch.data.sequences import LONGEST_TARGET, Batch, DeviceBatch, Pairs
from gpubio.hmmsearch.method.scores import exact_biased_nulls, flank_costs, null_scores, profile_scores
from gpubio.hmmsearch.options import FilterOptions
from gpubio.runtime.jobs.job import Job

if TYPE_CHECKING:
    from pyhmmer.plan7 import HMM

FLANK_NATS = np.float32(3)  # what the integer filters charge, once, for all the unaligned residues
# The most by which our bias and Forward scores may differ from HMMER's.
TOLERANCE_BITS = 0.004
TOLERANCE_PER_RESIDUE = 3e-7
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


class _ByLength(NamedTuple):
    """What depends only on a target's length, for every length. Looking it up spares the host work for each target."""

    null: np.ndarray
    msv_costs: np.ndarray
    viterbi_costs: np.ndarray
    least_msv_part: float
    """The least that a target's null score and flank add to the SSV score that it needs."""


@functools.cache
def _by_length() -> _ByLength:
    lengths = np.arange(LONGEST_TARGET + 1)
    null = null_scores(lengths)
    costs = flank_costs(lengths, MSV_SCALE)
    return _ByLength(null, costs, flank_costs(lengths, VITERBI_SCALE), float((MSV_SCALE * null + costs).min()))


class FilterCascade:
    def __init__(self, job: Job, hmms: Sequence["HMM"], options: FilterOptions) -> None:
        self._job = job
        self.options = options = options.in_force()
        self._scores = profile_scores(hmms, job.threads)
        self.kernels = backend.filters_for(job, self._scores)
        self._by_length = _by_length()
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
        self._lengths = batch.lengths
        codes, starts = batch.on_device(self._job)
        lengths = (starts[1:] - starts[:-1]).astype(np.int32)
        longest_first = self._job.xp.argsort(-lengths).astype(np.int32)
        self.targets = DeviceBatch(codes, starts, longest_first, *(costs[lengths] for costs in self._costs))

    def all_scores(self, batch: Batch) -> tuple[Pairs, dict[str, np.ndarray]]:
        """Return every pair, and its score in every filter, in nats."""
        self.load(batch)
        pairs, ssv = self._ssv(np.full(len(self._msv_bits), -np.inf))
        return pairs, {
            "null": self._null(pairs),
            "msv": self._msv(pairs, ssv),
            "bias_null": self._biased_null(pairs),
            "viterbi": self._viterbi(pairs),
            "forward": self.kernels.forward(self.targets, pairs),
        }

    def run(self, batch: Batch) -> Filtered:
        job = self._job
        passed = np.zeros((len(self._msv_bits), len(FILTERS)), np.int64)
        undecided: list[Pairs] = []
        dropped: list[tuple[int, np.ndarray]] = []

        def decide(name: str, margins: np.ndarray, is_unclear: np.ndarray | bool = False) -> np.ndarray:
            """Count the pairs that this filter drops, set the unclear ones aside, and return which ones pass."""
            is_unclear = is_unclear | ~(np.abs(margins) > tolerance)
            undecided.append(pairs.where(is_unclear))
            failed = pairs.where((margins < 0) & ~is_unclear)
            passed[:, : FILTERS.index(name)] += np.bincount(failed.profiles, minlength=len(passed))[:, None]
            dropped.append((FILTERS.index(name), failed.targets))
            return (margins > 0) & ~is_unclear

        def settle(*margins: np.ndarray) -> None:
            """Give the pairs that are near a threshold HMMER's own null score, which leaves no doubt."""
            near = np.flatnonzero((np.abs(margins) <= tolerance).any(axis=0))
            tolerance[near] = 0
            if self.options.bias_filter:
                null[near] = self._exact_null(batch, pairs.where(near))

        with job.timed("loading targets"):
            self.load(batch)
        with job.timed("SSV"):
            pairs, ssv = self._ssv(self._msv_bits)
        with job.timed("MSV"):
            msv = self._msv(pairs, ssv)
            passes = bit_scores(msv, self._null(pairs)) >= self._msv_bits[pairs.profiles]
            pairs = pairs.where(passes)
            msv = msv[passes]
        with job.timed("bias"):
            null = self._biased_null(pairs)
            tolerance = self._tolerance(pairs, null)
            settle(*(_margins(msv, null, bits[pairs.profiles]) for bits in (self._msv_bits, self._skip_viterbi_bits)))
            # As in HMMER, a pair whose MSV score already passes F2 skips the Viterbi filter.
            skip_margins = _margins(msv, null, self._skip_viterbi_bits[pairs.profiles])
            may_or_may_not_skip = ~(np.abs(skip_margins) > tolerance)
            passes = decide("bias", _margins(msv, null, self._msv_bits[pairs.profiles]), may_or_may_not_skip)
            pairs = pairs.where(passes)
            null = null[passes]
            tolerance = tolerance[passes]
            margins = skip_margins[passes]
        with job.timed("Viterbi"):
            is_scored = margins < 0
            viterbi = np.full(len(margins), np.inf, np.float32)
            viterbi[is_scored] = self._viterbi(pairs.where(is_scored))
            settle(_margins(viterbi, null, self._viterbi_bits[pairs.profiles]))
            passes = decide("Viterbi", _margins(viterbi, null, self._viterbi_bits[pairs.profiles]))
            pairs = pairs.where(passes)
            null = null[passes]
        with job.timed("Forward"):
            if self.options.has_forward_filter:
                tolerance = self._tolerance(pairs, null)
                forward = self.kernels.forward(self.targets, pairs)
                pairs = pairs.where(decide("Forward", _margins(forward, null, self._forward_bits[pairs.profiles])))
        return Filtered(pairs, Pairs.joined(undecided), passed, dropped)

    def _tolerance(self, pairs: Pairs, null: np.ndarray) -> np.ndarray:
        """HMMER adds up a float32 logarithm for each residue, so its error grows with the length and the score."""
        size_of_sum = 4 + abs(null - self._null(pairs))
        return TOLERANCE_BITS + TOLERANCE_PER_RESIDUE * self._lengths[pairs.targets] * size_of_sum

    def _exact_null(self, batch: Batch, pairs: Pairs) -> np.ndarray:
        odds = self._scores.compositions[pairs.profiles]
        nodes = self._scores.lengths[pairs.profiles]
        targets = batch.take(pairs.targets)
        return exact_biased_nulls(odds, nodes, targets.codes, targets.starts)

    def _ssv(self, least_bits: np.ndarray) -> tuple[Pairs, np.ndarray]:
        """Return the pairs whose best ungapped segment could reach these MSV scores, and that segment's score."""
        job = self._job
        xp = job.xp
        costs = self.targets.msv_costs
        has_residues = self.targets.starts[1:] > self.targets.starts[:-1]
        of_profile = MSV_SCALE * (least_bits * math.log(2) + FLANK_NATS) + self._scores.entry_costs + MSV_END - 0.01
        # The flank's cost is in both bounds, and the rest of a target's part hardly varies.
        lowest = np.minimum(of_profile + self._by_length.least_msv_part, self._single_segment_limits() + 1)
        needed = np.clip(np.ceil(lowest), -MSV_MAX, MSV_MAX).astype(np.int16)
        shifts = xp.where(has_residues, costs, _UNREACHABLE).astype(np.int16)
        ssv = self.kernels.ssv(self.targets)
        saturated = xp.where(has_residues, SSV_EXACT_BELOW, _UNREACHABLE).astype(np.int16)
        kept = xp.flatnonzero(ssv >= xp.minimum(job.upload(needed)[:, None] + shifts, saturated))
        profiles, targets = np.divmod(job.download(kept).astype(np.int32), np.int32(len(costs)))
        return Pairs(profiles, targets), job.download(ssv.reshape(-1)[kept])

    def _msv(self, pairs: Pairs, ssv: np.ndarray) -> np.ndarray:
        """Return MSV scores in nats. Where the best segment is too weak to pay for a second one, SSV has the answer."""
        costs = self._by_length.msv_costs[self._lengths[pairs.targets]]
        ssv = ssv.astype(np.int32)
        highest = MSV_BASE - costs - self._scores.entry_costs[pairs.profiles] + ssv
        needs_msv = (ssv > costs + self._single_segment_limits()[pairs.profiles]) | (ssv >= SSV_EXACT_BELOW)
        highest[needs_msv] = self.kernels.msv(self.targets, pairs.where(needs_msv))
        nats = (highest - MSV_END - costs - MSV_BASE).astype(np.float32) / MSV_SCALE - FLANK_NATS
        overflows = highest + self._scores.msv_biases[pairs.profiles] >= MSV_MAX
        return np.where(overflows, np.float32(np.inf), nats)

    def _null(self, pairs: Pairs) -> np.ndarray:
        return self._by_length.null[self._lengths[pairs.targets]]

    def _biased_null(self, pairs: Pairs) -> np.ndarray:
        null = self._null(pairs)
        return null + self.kernels.bias(self.targets, pairs) if self.options.bias_filter else null

    def _viterbi(self, pairs: Pairs) -> np.ndarray:
        highest = self.kernels.viterbi(self.targets, pairs)
        costs = self._by_length.viterbi_costs[self._lengths[pairs.targets]]
        nats = (highest - VITERBI_END - costs - VITERBI_BASE).astype(np.float32) / VITERBI_SCALE - FLANK_NATS
        overflows = highest >= VITERBI_MAX
        has_no_path = highest - VITERBI_END <= MINUS_INFINITY
        return np.select([overflows, has_no_path], [np.inf, -np.inf], nats).astype(np.float32)

    def _single_segment_limits(self) -> np.ndarray:
        """Return the SSV score, less the flank's cost, up to which MSV neither adds a segment nor overflows."""
        return self._scores.entry_costs + np.minimum(MSV_END, MSV_MAX - 1 - MSV_BASE - self._scores.msv_biases)


def bit_scores(nats: np.ndarray, null: np.ndarray) -> np.ndarray:
    return ((nats - null).astype(float) / math.log(2)).astype(np.float32)


def _margins(nats: np.ndarray, null: np.ndarray, least_bits: np.ndarray) -> np.ndarray:
    """Return by how many bits each score passes its threshold. A score of NaN gives NaN."""
    with np.errstate(invalid="ignore"):
        return np.where(least_bits == -np.inf, np.inf, bit_scores(nats, null) - least_bits)


def _gumbel_bits(p_value: float, null: NullDistribution) -> np.ndarray:
    """Return the scores that have this P-value in a Gumbel distribution."""
    log_rate = math.log(-math.log1p(-max(p_value, _SMALLEST_P))) if p_value < 1 else math.inf
    return null.location - log_rate / null.slope


def _exponential_bits(p_value: float, null: NullDistribution) -> np.ndarray:
    """Return the scores that have this P-value in an exponential tail."""
    log_p = math.log(max(p_value, _SMALLEST_P)) if p_value < 1 else math.inf
    return null.location - log_p / null.slope
