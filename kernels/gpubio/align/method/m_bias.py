"""M-bias: the methylation at each cycle of the reads, and which of their ends it shows to be biased.

Fragments that were sheared at random put every cytosine in every cycle, so all cycles should show one level. Each
position near an end is compared with the middle third of the same mate, by a Bayes factor. Where there is no bias, the
running product of such factors reaches 1/p with a chance of at most p, however many positions are tried.

Calls from one place are not independent, so each sample is scaled to its effective size. Libraries whose reads start at
fixed places have different cytosines in each cycle, and get rules of their own.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpubio.align.method.statistics import Columns

CONTEXTS = ("CpG", "CHG", "CHH", "unknown")
CPG, CHG, CHH, UNKNOWN_CONTEXT = range(4)
END_BASES = 30
"""The most bases that the M-bias can leave out at one end."""
MOST_CYCLES = 1000
MIDDLE = 2 * END_BASES
"""The zone of a read's middle third. The zones before it are the positions from the 5' end, and from the 3' end."""
BUCKETS = 256
PLACE_BITS = 6
"""Calls within one window of 64 bases count as being from one place, since neighbours are methylated alike."""

TOLERANCES = {CPG: 0.03, CHH: 0.01}
"""A position is not biased if its level is this near to that of the middle."""
FALSE_ALARM_RATE = 0.001
LONGEST_GAP = 3
"""A biased end holds no more positions in a row that look unbiased."""
FILLED_IN = 2
"""The bases that end repair adds opposite the overhang that MspI or TaqI leaves. The inner one is the cytosine."""
FIRST_CYCLES = 4
FEWEST_READS = 50
FIXED_START_DEPTH = 10

SHEARED, RESTRICTION, MIXED_RESTRICTION, FIXED_STARTS = range(4)
"""The kinds of library. In MIXED_RESTRICTION, each mate is read from either end of a cut fragment."""
_LEAST_EVIDENCE = math.log(4 * len(TOLERANCES) / FALSE_ALARM_RATE)


class Tallies(NamedTuple):
    """Sums over all calls that have the quality, before any end or overlap is left out. They add up in any order.

    The first axis of each is the mate. An axis of states has the unmethylated calls, and then the methylated ones.
    """

    reads: np.ndarray
    """The number of reads, and the number of bases in their middle thirds."""
    cycles: np.ndarray
    """By cycle, state and context."""
    last_bases: np.ndarray
    """By distance from the last aligned base, state and context."""
    zones: np.ndarray
    """By zone, state and context. A call is in the zone of its nearer end, if it is not in the middle third."""
    sketches: np.ndarray
    """By bucket, zone, and CpG or CHH. A call adds 1 or -1 to a bucket, and a hash of its place picks both.

    The sum of a sketch's squares estimates the sum over all places of the squared number of their calls.
    """

    @classmethod
    def within(cls, flat: np.ndarray) -> "Tallies":
        """Return views of an array of TALLY_SIZE numbers."""
        parts = np.split(flat, np.cumsum([math.prod(shape) for shape in _SHAPES])[:-1])
        return cls._make(part.reshape(shape) for part, shape in zip(parts, _SHAPES, strict=True))


_SHAPES = (2, 2), (2, MOST_CYCLES, 2, 4), (2, END_BASES, 2, 4), (2, MIDDLE + 1, 2, 4), (2, BUCKETS, MIDDLE + 1, 2)
TALLY_SIZE = sum(map(math.prod, _SHAPES))


class _Sample(NamedTuple):
    """The calls of one context in one zone."""

    methylated: int
    calls: int
    depth: float
    """The number of calls from the place of a typical call."""

    @classmethod
    def of(cls, tallies: Tallies, mate: int, zone: int, context: int) -> "_Sample":
        unmethylated, methylated = tallies.zones[mate, zone, :, context].tolist()
        calls = methylated + unmethylated
        squares = np.square(tallies.sketches[mate, :, zone, context // CHH], dtype=float).sum()
        return cls(methylated, calls, max(1.0, squares / max(1, calls)))

    @property
    def level(self) -> float:
        return self.methylated / self.calls

    @property
    def effective_calls(self) -> float:
        """The number of independent calls that they are worth if each place is wholly methylated or not at all."""
        return self.calls / self.depth


def kind_of_library(tallies: Tallies) -> int:
    """Tell from the first cycles whether the reads start at random, at a restriction site, or at other fixed places."""
    mates = [mate for mate in range(2) if tallies.reads[mate, 0] >= FEWEST_READS]
    for mate in mates:
        cpgs = _cpgs_per_read(tallies, mate, 0, FIRST_CYCLES)
        if cpgs > max(0.5, 2 * FIRST_CYCLES * _usual_cpgs_per_base(tallies, mate)):
            is_mixed = _is_rich_in_cpg(tallies, mate, 0) and _is_rich_in_cpg(tallies, mate, 1)
            return MIXED_RESTRICTION if is_mixed else RESTRICTION
    for mate in mates:
        # A deep random library is deep everywhere. Fixed starts show a cycle fewer places than the middle has.
        first = [_Sample.of(tallies, mate, zone, CHH) for zone in range(FIRST_CYCLES)]
        depth = sum(each.depth * each.calls for each in first) / max(1, sum(each.calls for each in first))
        places = sum(each.effective_calls for each in first) / FIRST_CYCLES
        if depth >= FIXED_START_DEPTH and 2 * places < _Sample.of(tallies, mate, MIDDLE, CHH).effective_calls:
            return FIXED_STARTS
    return SHEARED


def biased_bases(tallies: Tallies) -> list[int]:
    """Return the number of biased bases at each end, in the order of ``options.ENDS``."""
    kind = kind_of_library(tallies)
    if kind in (MIXED_RESTRICTION, FIXED_STARTS):
        return [0, 0, 0, 0]
    rule = _filled_in_bases if kind == RESTRICTION else _biased_run
    return [rule(tallies, mate, first_zone) for mate in range(2) for first_zone in (0, END_BASES)]


def _biased_run(tallies: Tallies, mate: int, first_zone: int) -> int:
    """Return the length of the run from one end that has the most evidence of bias, if that is enough."""
    longest = 0
    for context in TOLERANCES:
        total = best = 0.0
        length = gap = 0
        for distance, evidence in enumerate(_evidence_along(tallies, mate, first_zone, context)):
            total += evidence
            gap = 0 if evidence > 0 else gap + 1
            if gap > LONGEST_GAP:
                break
            if total > best:
                best = total
                length = distance + 1
        longest = max(longest, length if best >= _LEAST_EVIDENCE else 0)
    return longest


def _filled_in_bases(tallies: Tallies, mate: int, first_zone: int) -> int:
    """A cut fragment starts with the sample's own CpG, and its last base but one is a cytosine that was filled in.

    So that one is at the 3' end of a mate that starts with a CpG, and at the 5' end of the other mate.
    """
    is_that_end = _is_rich_in_cpg(tallies, mate, 0) == (first_zone == END_BASES)
    is_filled_in = is_that_end and _is_rich_in_cpg(tallies, mate, first_zone + FILLED_IN - 1)
    evidence = list(_evidence_along(tallies, mate, first_zone, CPG))[FILLED_IN - 1]
    return FILLED_IN if is_filled_in and evidence >= _LEAST_EVIDENCE else 0


def _is_rich_in_cpg(tallies: Tallies, mate: int, zone: int) -> bool:
    return _cpgs_per_read(tallies, mate, zone, 1) > 3 * _usual_cpgs_per_base(tallies, mate)


def _cpgs_per_read(tallies: Tallies, mate: int, first_zone: int, zones: int) -> float:
    return tallies.zones[mate, first_zone : first_zone + zones, :, CPG].sum() / max(1, tallies.reads[mate, 0])


def _usual_cpgs_per_base(tallies: Tallies, mate: int) -> float:
    return tallies.zones[mate, MIDDLE, :, CPG].sum() / max(1, tallies.reads[mate, 1])


def _evidence_along(tallies: Tallies, mate: int, first_zone: int, context: int) -> Iterator[float]:
    """Yield the logarithm of the Bayes factor for bias at each position from one end."""
    middle = _Sample.of(tallies, mate, MIDDLE, context)
    for zone in range(first_zone, first_zone + END_BASES):
        own = _Sample.of(tallies, mate, zone, context)
        if not (own.calls and middle.calls):
            yield 0.0
            continue
        tolerance = TOLERANCES[context]
        nearest = min(max(own.level, middle.level - tolerance), middle.level + tolerance)
        seen = np.array([own.level, 1 - own.level]) * own.effective_calls
        expected = np.array([nearest, 1 - nearest]) * middle.effective_calls + 1
        # With bias, any level is as likely as any other. Without it, the level is what the middle makes likely.
        yield _log_beta(*(seen + 1)) - _log_beta(*(seen + expected)) + _log_beta(*expected)


def _log_beta(first: float, second: float) -> float:
    return math.lgamma(first) + math.lgamma(second) - math.lgamma(first + second)


def levels_table(counts: np.ndarray, position: str) -> Columns:
    """Turn ``cycles`` or ``last_bases`` into a table. Its column ``position`` counts from 1. Empty rows are dropped."""
    by_context = counts[..., :UNKNOWN_CONTEXT].transpose(0, 3, 1, 2)
    mates, contexts, positions = np.nonzero(by_context.sum(axis=3))
    unmethylated, methylated = by_context[mates, contexts, positions].T
    return {
        "mate": mates + 1,
        "context": np.array(CONTEXTS, object)[contexts],
        position: positions + 1,
        "methylated": methylated,
        "unmethylated": unmethylated,
        "share": methylated / (methylated + unmethylated),
    }


def tables_of(tallies: Tallies) -> dict[str, Columns]:
    """Return a result's two tables of M-bias."""
    return {
        "m_bias": levels_table(tallies.cycles, "cycle"),
        "m_bias_3prime": levels_table(tallies.last_bases, "from_end"),
    }
