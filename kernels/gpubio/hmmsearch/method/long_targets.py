"""Joining what was found in the segments of a target that is too long for HMMER."""

import itertools
import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from gpubio.hmmsearch.data.hits import FILTERS, DomainRecord, Found, HitRecord
from gpubio.hmmsearch.data.sequences import Segments

USUAL_PROTEIN = 400
"""A domain in a window is scored as in a protein of this length, since that of its own protein is unknown."""

_POSITIONS = ("ali_from", "ali_to", "env_from", "env_to")
_COUNTS = ("expected_domains", "regions", "clustered_regions", "overlaps", "envelopes")


class _SegmentHit(NamedTuple):
    start: int
    end: int
    hit: HitRecord
    """Its positions count from the start of the target."""


class LongTarget:
    """Collects the results of one target's segments, which come in order."""

    def __init__(self, index: int, profiles: int) -> None:
        self.index = index
        self.length = 0
        self.passed = np.zeros((profiles, len(FILTERS)), bool)
        """For each profile and filter, whether any segment has passed."""
        self._segments = 0
        self._hits: dict[int, list[_SegmentHit]] = defaultdict(list)

    def count(self, segments: Segments) -> None:
        self._segments += len(segments)
        self.length = int(segments.offsets[-1] + segments.lengths[-1])

    def add(self, segments: Segments, found: Found) -> None:
        for hit in found.records():
            row = hit.target - segments.first
            start = int(segments.offsets[row])
            rescored = _as_in_a_protein(hit) if segments.is_window[row] else hit
            moved = tuple(
                domain._replace(**{name: getattr(domain, name) + start for name in _POSITIONS})
                for domain in rescored.domains
            )
            self._hits[hit.profile].append(_SegmentHit(start, start + hit.length, rescored._replace(domains=moved)))

    def found(self) -> Found:
        """Return one hit for each profile that has any."""
        hits = [_joined(sorted(parts), self._segments) for parts in self._hits.values()]
        return Found.from_records([hit._replace(target=self.index, length=self.length) for hit in hits])


def _as_in_a_protein(hit: HitRecord) -> HitRecord:
    """Give back what the domains paid for the window's length. Their P-values remain those of the window."""

    def gain(domain: DomainRecord) -> float:
        span = domain.env_to - domain.env_from + 1
        return _bits_of_length(min(hit.length, max(span, USUAL_PROTEIN)), span) - _bits_of_length(hit.length, span)

    domains = tuple(domain._replace(score=domain.score + gain(domain)) for domain in hit.domains)
    return hit._replace(score=hit.score + gain(hit.domains[hit.best_domain]), domains=domains)


def _bits_of_length(length: int, span: int) -> float:
    """Return the terms of a domain's score that depend on the target's length: its two flanks, less the null model."""
    flanks = (length - span) * math.log2(length / (length + 3)) + 2 * math.log2(2 / (length + 2))
    return flanks - length * math.log2(length / (length + 1)) + math.log2(length + 1)


def _joined(parts: list[_SegmentHit], segments: int) -> HitRecord:
    """Any segment could score by chance, so P grows with their number."""

    def ln_p(of_segment: float) -> float:
        return min(0.0, of_segment + math.log(segments))

    kept = [list(part.hit.domains) for part in parts]
    for place, (left, right) in enumerate(itertools.pairwise(parts)):
        if right.start < left.end:
            kept[place : place + 2] = _without_repeats(kept[place], kept[place + 1], right.start, left.end)
    domains = [domain._replace(ln_p=ln_p(domain.ln_p)) for domain in itertools.chain.from_iterable(kept)]
    domains.sort(key=lambda domain: domain.env_from)
    best = max((part.hit for part, own in zip(parts, kept, strict=True) if own), key=lambda hit: hit.score)
    counts: dict[str, Any] = {name: sum(getattr(part.hit, name) for part in parts) for name in _COUNTS}
    return best._replace(
        ln_p=ln_p(best.ln_p),
        best_domain=max(range(len(domains)), key=lambda index: domains[index].score),
        domains=tuple(domains),
        **counts,
    )


def _without_repeats(
    left: list[DomainRecord], right: list[DomainRecord], start: int, end: int
) -> tuple[list[DomainRecord], list[DomainRecord]]:
    """Two windows overlap from ``start`` to ``end``. Of a domain in both, keep the copy further from its edge."""
    repeats: tuple[set[DomainRecord], set[DomainRecord]] = set(), set()
    for one, other in itertools.product(left, right):
        shared = min(one.ali_to, other.ali_to) - max(one.ali_from, other.ali_from) + 1
        if 2 * shared > min(one.ali_to - one.ali_from, other.ali_to - other.ali_from) + 1:
            if end - one.ali_to < other.ali_from - 1 - start:
                repeats[0].add(one)
            else:
                repeats[1].add(other)
    return [each for each in left if each not in repeats[0]], [each for each in right if each not in repeats[1]]
