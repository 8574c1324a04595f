"""HMMER's chain of filters, on one batch of targets and one group of profiles.

SSV, MSV and Viterbi are in whole numbers, and equal HMMER's. The bias and Forward scores are rounded differently, so
a pair that one of them leaves close to a threshold is not decided here: pyhmmer gets it, along with the survivors.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpubio.hmmsearch import backend
from gpubio.hmmsearch.backend import SSV_EXACT_BELOW, Pairs
from gpubio.hmmsearch.data.sequences import Batch
from gpubio.hmmsearch.method.scores import (
    MSV_BASE,
    MSV_END,
    MSV_SCALE,
    MSV_TOP,
    NEVER,
    VITERBI_BASE,
    VITERBI_END,
    VITERBI_SCALE,
    VITERBI_TOP,
    Targets,
    null_scores,
    scores_of,
)
from gpubio.runtime import checks
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.scheduler import halving

if TYPE_CHECKING:
    from pyhmmer.plan7 import HMM

STAGES = ("MSV", "bias", "Viterbi", "Forward")
LOOPS = np.float32(3)  # nats that the whole-number filters charge, once, for all flanking residues
SLACK_BITS = 0.004
SLACK_PER_RESIDUE = 3e-7


@dataclass(frozen=True)
class Sieve:
    """The P-values above which a pair is dropped."""

    F1: float
    F2: float
    F3: float
    bias_filter: bool

    @classmethod
    def of(cls, F1: float, F2: float, F3: float, filters: bool, bias_filter: bool) -> "Sieve":
        limits = [min(1.0, checks.number(name, value, 0)) for name, value in {"F1": F1, "F2": F2, "F3": F3}.items()]
        if not checks.flag("filters", filters):
            return cls(1.0, 1.0, 1.0, False)
        return cls(limits[0], limits[1], limits[2], checks.flag("bias_filter", bias_filter))


class Outcome(NamedTuple):
    survivors: Pairs
    undecided: Pairs
    passed: np.ndarray
    """Profiles x stages: of the pairs that were dropped, how many had passed each."""

    def for_pyhmmer(self, first_profile: int) -> Pairs:
        profiles, targets = map(np.concatenate, zip(self.survivors, self.undecided, strict=True))
        return Pairs(profiles + first_profile, targets)


class Cascade:
    def __init__(self, job: Job, hmms: Sequence["HMM"], sieve: Sieve) -> None:
        self._job = job
        self._sieve = sieve
        self.scores = scores_of(hmms, job.threads.for_ranges)
        self.filters = backend.prepare(job, self.scores)
        self.statistics = np.array([hmm.evalue_parameters.as_vector() for hmm in hmms], float).T.reshape(3, 2, -1)
        """For MSV, Viterbi and Forward: the location and the slope of unrelated targets' scores, by profile."""
        msv, viterbi, (tau, slope) = self.statistics
        self.msv_bits = _gumbel_bits(sieve.F1, *msv)
        self.skip_bits = _gumbel_bits(sieve.F2, *msv)
        self.viterbi_bits = _gumbel_bits(sieve.F2, *viterbi)
        self.forward_bits = tau - (math.log(max(sieve.F3, 1e-323)) if sieve.F3 < 1 else math.inf) / slope

    def load(self, batch: Batch) -> None:
        self._lengths = batch.lengths
        self._on_host = Targets.of(batch)
        self.null = null_scores(self._lengths)
        self.targets = Targets(*map(self._job.upload, self._on_host))

    def all_scores(self, batch: Batch) -> tuple[Pairs, dict[str, np.ndarray]]:
        """Every stage on every pair, in nats."""
        self.load(batch)
        pairs, gains = self.candidates(np.full(len(self.msv_bits), -np.inf))
        scores = {"null": self.null[pairs.targets], "msv": self.msv(pairs, gains), "bias_null": self.biased_null(pairs)}
        return pairs, scores | {"viterbi": self.viterbi(pairs), "forward": self.filters.forward(self.targets, pairs)}

    def run_in_parts(self, batch: Batch) -> Iterator[tuple[Batch, Outcome]]:
        """In one, unless memory runs out."""
        return halving(
            lambda *span: (part := batch.part(*span), self.run(part)), 0, len(batch.lengths), self._job.device
        )

    def run(self, batch: Batch) -> Outcome:
        job = self._job
        passed = np.zeros((len(self.msv_bits), len(STAGES)), np.int64)
        undecided: list[Pairs] = []

        def decide(stage: int, margins: np.ndarray, is_unclear: np.ndarray | bool = False) -> np.ndarray:
            """Returns which pairs go on."""
            is_unclear = is_unclear | ~(np.abs(margins) > slack)
            undecided.append(pairs.where(is_unclear))
            passed[:, :stage] += np.bincount(pairs.profiles[(margins < 0) & ~is_unclear], minlength=len(passed))[
                :, None
            ]
            return (margins > 0) & ~is_unclear

        with job.timed("SSV"):
            self.load(batch)
            pairs, gains = self.candidates(self.msv_bits)
        with job.timed("MSV"):
            msv = self.msv(pairs, gains)
            goes_on = bits(msv, self.null[pairs.targets]) >= self.msv_bits[pairs.profiles]
            pairs = pairs.where(goes_on)
            msv = msv[goes_on]
        with job.timed("bias"):
            null = self.biased_null(pairs)
            # HMMER adds up a logarithm for each residue, in float32.
            slack = SLACK_BITS + SLACK_PER_RESIDUE * self._lengths[pairs.targets] * (
                4 + abs(null - self.null[pairs.targets])
            )
            to_skip = _margins(msv, null, self.skip_bits[pairs.profiles])
            goes_on = decide(1, _margins(msv, null, self.msv_bits[pairs.profiles]), ~(np.abs(to_skip) > slack))
            pairs = pairs.where(goes_on)
            null = null[goes_on]
            slack = slack[goes_on]
            margins = to_skip[goes_on]
        with job.timed("Viterbi"):
            asked = pairs.where(is_asked := margins < 0)
            margins[is_asked] = _margins(self.viterbi(asked), null[is_asked], self.viterbi_bits[asked.profiles])
            goes_on = decide(2, margins)
            pairs = pairs.where(goes_on)
            null = null[goes_on]
            slack = slack[goes_on]
        with job.timed("Forward"):
            if self._sieve.F3 < 1:
                forward = self.filters.forward(self.targets, pairs)
                pairs = pairs.where(decide(3, _margins(forward, null, self.forward_bits[pairs.profiles])))
        return Outcome(pairs, Pairs(*map(np.concatenate, zip(*undecided, strict=True))), passed)

    def candidates(self, least_bits: np.ndarray) -> tuple[Pairs, np.ndarray]:
        """The pairs whose best stretch could reach these MSV scores, and its gain."""
        job = self._job
        xp = self._job.xp
        costs = self._on_host.msv_costs
        of_profile = MSV_SCALE * (least_bits * math.log(2) + LOOPS) + self.scores.entry_costs + MSV_END - 0.01
        of_target = MSV_SCALE * self.null + costs
        # The flank's cost is in both bounds, and the rest of a target's part varies by under two units.
        lowest = np.minimum(of_profile + of_target[self._lengths > 0].min(initial=0), self._most_for_ssv() + 1)
        needed = np.clip(np.ceil(lowest), -MSV_TOP, MSV_TOP).astype(np.int16)
        shifts = np.where(self._lengths > 0, costs, 4 * MSV_TOP).astype(np.int16)
        gains = self.filters.ssv(self.targets)
        capped = job.upload(np.where(self._lengths > 0, SSV_EXACT_BELOW, 4 * MSV_TOP).astype(np.int16))
        places = xp.flatnonzero(gains >= xp.minimum(job.upload(needed)[:, None] + job.upload(shifts), capped))
        pairs = np.divmod(job.download(places).astype(np.int32), np.int32(len(costs)))
        return Pairs(*pairs), job.download(gains.reshape(-1)[places])

    def msv(self, pairs: Pairs, gains: np.ndarray) -> np.ndarray:
        """In nats. A stretch too weak to pay for a second one gives the score as it is."""
        costs = self._on_host.msv_costs[pairs.targets]
        gains = gains.astype(np.int32)
        highest = MSV_BASE - costs - self.scores.entry_costs[pairs.profiles] + gains
        may_go_on = (gains > costs + self._most_for_ssv()[pairs.profiles]) | (gains >= SSV_EXACT_BELOW)
        highest[may_go_on] = self.filters.msv(self.targets, pairs.where(may_go_on))
        nats = (highest - MSV_END - costs - MSV_BASE).astype(np.float32) / MSV_SCALE - LOOPS
        return np.where(highest + self.scores.best_gains[pairs.profiles] >= MSV_TOP, np.float32(np.inf), nats)

    def biased_null(self, pairs: Pairs) -> np.ndarray:
        null = self.null[pairs.targets]
        return null + self.filters.bias(self.targets, pairs) if self._sieve.bias_filter else null

    def viterbi(self, pairs: Pairs) -> np.ndarray:
        highest = self.filters.viterbi(self.targets, pairs)
        costs = self._on_host.viterbi_costs[pairs.targets]
        nats = (highest - VITERBI_END - costs - VITERBI_BASE).astype(np.float32) / VITERBI_SCALE - LOOPS
        return np.select([highest >= VITERBI_TOP, highest - VITERBI_END <= NEVER], [np.inf, -np.inf], nats).astype(
            np.float32
        )

    def _most_for_ssv(self) -> np.ndarray:
        """By profile: the gain, beyond the flank's cost, up to which MSV neither starts anew nor overflows."""
        return self.scores.entry_costs + np.minimum(MSV_END, MSV_TOP - 1 - MSV_BASE - self.scores.best_gains)


def bits(nats: np.ndarray, null: np.ndarray) -> np.ndarray:
    return ((nats - null).astype(float) / math.log(2)).astype(np.float32)


def _margins(nats: np.ndarray, null: np.ndarray, least_bits: np.ndarray) -> np.ndarray:
    """NaN where a score is."""
    with np.errstate(invalid="ignore"):
        return np.where(least_bits == -np.inf, np.inf, bits(nats, null) - least_bits)


def _gumbel_bits(p_value: float, location: np.ndarray, slope: np.ndarray) -> np.ndarray:
    return location - (math.log(-math.log1p(-max(p_value, 1e-323))) if p_value < 1 else math.inf) / slope
