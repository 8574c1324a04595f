"""Joining the hits of the overlapping windows in which a target of over 100,000 residues was searched."""

import itertools
import math
from collections import defaultdict
from typing import Any

import numpy as np

from gpubio.hmmsearch.data.hits import PASSED_COLUMNS, DomainRecord, HitRecord
from gpubio.hmmsearch.data.sequences import LONGEST_TARGET, WINDOW_OVERLAP, WINDOW_STEP, Windows

_POSITIONS = ("ali_from", "ali_to", "env_from", "env_to")
_COUNTS = ("expected_domains", "regions", "clustered_regions", "overlaps", "envelopes")


def targets_of(rows: np.ndarray, windows: Windows) -> np.ndarray:
    """Turn indices that count every window into those of the targets."""
    return rows - np.searchsorted(np.fromiter(windows, np.int64), rows, side="right")


def joined_hits(records: list[HitRecord], windows: Windows) -> list[HitRecord]:
    """Return one hit for each profile and target, in which positions count from the start of the target."""
    continuing = np.fromiter(windows, np.int64)
    rows_of: dict[int, list[int]] = {}
    for row, target in zip(continuing.tolist(), targets_of(continuing, windows).tolist(), strict=True):
        rows_of.setdefault(target, [row - 1]).append(row)
    hits = []
    parts: dict[tuple[int, int], list[HitRecord]] = defaultdict(list)
    targets = targets_of(np.array([record.target for record in records], np.int64), windows).tolist()
    for record, target in zip(records, targets, strict=True):
        if target in rows_of:
            parts[record.profile, target].append(record._replace(target=record.target - rows_of[target][0]))
        else:
            hits.append(record._replace(target=target))
    for (_, target), of_windows in parts.items():
        count = len(rows_of[target])
        length = (count - 1) * WINDOW_STEP + windows[rows_of[target][-1]]
        hits.append(_joined(of_windows, count)._replace(target=target, length=length))
    return hits


def joined_sequences(sequences: np.ndarray, windows: Windows) -> np.ndarray:
    """Join the rows of a scan's sequences. A sequence keeps the highest counts that one of its windows has."""
    firsts = np.setdiff1d(np.arange(len(sequences)), list(windows))
    joined = sequences[firsts]
    joined["length"] = np.add.reduceat(sequences["length"] - WINDOW_OVERLAP, firsts) + WINDOW_OVERLAP
    for name in PASSED_COLUMNS:
        joined[name] = np.maximum.reduceat(sequences[name], firsts)
    return joined


def _joined(hits: list[HitRecord], windows: int) -> HitRecord:
    """Each hit's ``target`` is the number of its window. Any window could score by chance, so P grows with them."""

    def ln_p(of_window: float) -> float:
        return min(0.0, of_window + math.log(windows))

    hits = sorted(hits, key=lambda hit: hit.target)
    found = {hit.target: list(hit.domains) for hit in hits}
    for number in found:
        if number + 1 in found:
            found[number], found[number + 1] = _without_repeats(found[number], found[number + 1])
    domains = [
        domain._replace(
            ln_p=ln_p(domain.ln_p), **{name: getattr(domain, name) + number * WINDOW_STEP for name in _POSITIONS}
        )
        for number, of_window in found.items()
        for domain in of_window
    ]
    domains.sort(key=lambda domain: domain.env_from)
    best = max((hit for hit in hits if found[hit.target]), key=lambda hit: hit.score)
    counts: dict[str, Any] = {name: sum(getattr(hit, name) for hit in hits) for name in _COUNTS}
    return best._replace(
        ln_p=ln_p(best.ln_p),
        best_domain=max(range(len(domains)), key=lambda index: domains[index].score),
        domains=tuple(domains),
        **counts,
    )


def _without_repeats(
    left: list[DomainRecord], right: list[DomainRecord]
) -> tuple[list[DomainRecord], list[DomainRecord]]:
    """Of a domain that neighbouring windows both found, keep the copy that is further from its window's edge."""
    repeats: tuple[set[DomainRecord], set[DomainRecord]] = set(), set()
    late = [domain for domain in left if domain.ali_to > WINDOW_STEP]
    early = [domain for domain in right if domain.ali_from <= WINDOW_OVERLAP]
    for one, other in itertools.product(late, early):
        shared = min(one.ali_to - WINDOW_STEP, other.ali_to) - max(one.ali_from - WINDOW_STEP, other.ali_from) + 1
        if 2 * shared > min(one.ali_to - one.ali_from, other.ali_to - other.ali_from) + 1:
            if LONGEST_TARGET - one.ali_to < other.ali_from - 1:
                repeats[0].add(one)
            else:
                repeats[1].add(other)
    return [each for each in left if each not in repeats[0]], [each for each in right if each not in repeats[1]]
