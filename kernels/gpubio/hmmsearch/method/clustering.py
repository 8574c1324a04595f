"""Finding the envelopes of a crowded region, by clustering the domains of its sampled alignments as HMMER does."""

import math
from typing import Any

import numpy as np

from gpubio.hmmsearch.data.spans import FAILED, SAMPLES
from gpubio.runtime.compute.jit import exact_helper, inlined, kernel

f32: Any = np.float32
i64: Any = np.int64

FEWEST_SAMPLES = SAMPLES // 4
"""A cluster is an envelope if this many samples have a domain in it."""
END_SHARE = f32(0.02)  # an envelope reaches the furthest end that this share of its samples has
MOST_DIAGONALS_APART = 4
_FIRST, _LAST, _SUPPORT = range(3)


@kernel
def find_envelopes(
    spans: np.ndarray, segments: np.ndarray, odds: np.ndarray, envelopes: np.ndarray, null2: np.ndarray
) -> None:
    """Replace each span's count by that of its envelopes, and fill in the null2 scores of its residues.

    ``envelopes`` has a row for every ``FEWEST_SAMPLES`` segments, which gets the first and the last residue.
    """
    for span in spans:
        if span.count != FAILED:
            for at in range(span.length):
                null2[span.residues + at] = np.log(odds[span.odds + at] / f32(SAMPLES))
            tally = np.zeros(max(span.length, span.nodes, SAMPLES) + 2, np.int64)
            order = np.zeros(2 * span.count + 1, np.int64)
            own = envelopes[span.items // FEWEST_SAMPLES :]
            clusters = _cluster(segments[span.items : span.items + span.count], tally, order, own)
            span.count = _drop_dominated(own[:clusters], tally)


@inlined
def _mostly_shared(shared: int, one: int, other: int) -> bool:
    return 5 * shared >= 4 * min(one, other)


@inlined
def _ends(segment: Any) -> tuple[Any, Any, Any, Any]:
    return (
        i64(segment.ali_from),
        i64(segment.ali_to),
        i64(segment.profile_from),
        i64(segment.profile_to),
    )


@inlined
def _are_linked(one: Any, other: Any) -> bool:
    """They must overlap in the target and in the profile, and begin or end on nearly the same diagonal."""
    a_from, a_to, a_node, a_last_node = _ends(one)
    b_from, b_to, b_node, b_last_node = _ends(other)
    apart = min(abs(a_from - a_node - b_from + b_node), abs(a_to - a_last_node - b_to + b_last_node))
    shared_nodes = min(a_last_node, b_last_node) - max(a_node, b_node)  # HMMER counts one too few here
    return (
        (apart <= MOST_DIAGONALS_APART)
        & _mostly_shared(min(a_to, b_to) - max(a_from, b_from) + 1, a_to - a_from + 1, b_to - b_from + 1)
        & _mostly_shared(shared_nodes, a_last_node - a_node + 1, b_last_node - b_node + 1)
    )


@exact_helper
def _cluster(segments: np.ndarray, tally: np.ndarray, order: np.ndarray, found: np.ndarray) -> int:
    """Cluster by single linkage, and write the clusters that have enough samples, sorted by their first residue."""
    count = len(segments)
    # The segments without a cluster form a list, sorted by their first residue. The index `count` heads and ends it.
    following = order[: count + 1]
    members = order[count + 1 :]
    for index in range(count):
        tally[segments[index].ali_from + 1] += 1
    for at in range(1, len(tally)):
        tally[at] += tally[at - 1]
    for index in range(count):
        members[tally[segments[index].ali_from]] = index
        tally[segments[index].ali_from] += 1
    for at in range(len(tally)):
        tally[at] = 0
    previous = count
    for index in members:
        following[previous] = index
        previous = index
    following[previous] = count

    clusters = 0
    while following[count] != count:
        members[0] = following[count]
        following[count] = following[members[0]]
        size = 1
        done = 0
        while done < size:
            member = segments[members[done]]
            done += 1
            previous = count
            index = following[count]
            while index != count and segments[index].ali_from <= member.ali_to:
                if _are_linked(member, segments[index]):
                    following[previous] = following[index]
                    members[size] = index
                    size += 1
                else:
                    previous = index
                index = following[index]
        if size >= FEWEST_SAMPLES:
            clusters = _add_cluster(segments, members[:size], tally, found, clusters)
    return clusters


@exact_helper
def _add_cluster(segments: np.ndarray, members: np.ndarray, tally: np.ndarray, found: np.ndarray, count: int) -> int:
    """Return the new number of clusters. ``tally`` is left as zeros."""
    support = 0
    for index in members:
        tally[segments[index].sample] = 1
    for sample in range(SAMPLES):
        support += tally[sample]
        tally[sample] = 0
    if support < FEWEST_SAMPLES:
        return count
    enough = math.ceil(f32(support) * END_SHARE)
    first = last = first_node = last_node = 0
    for end in range(4):
        first, last, first_node = last, first_node, last_node
        last_node = _outermost(segments, members, end, enough, tally)
    if first > last or first_node > last_node:
        return count
    at = count
    while at and found[at - 1, _FIRST] > first:
        for field in range(3):
            found[at, field] = found[at - 1, field]
        at -= 1
    found[at, _FIRST] = first
    found[at, _LAST] = last
    found[at, _SUPPORT] = support
    return count + 1


@inlined
def _outermost(segments: np.ndarray, members: np.ndarray, end: int, enough: int, tally: np.ndarray) -> int:
    """Return the outermost position of one of the four ``_ends`` that enough members have, or else the commonest."""
    lowest = len(tally)
    highest = 0
    for index in members:
        position = _ends(segments[index])[end]
        tally[position] += 1
        lowest = min(lowest, position)
        highest = max(highest, position)
    chosen = commonest = most = 0
    for position in range(lowest, highest + 1):
        if tally[position] >= enough and (end % 2 or not chosen):
            chosen = position
        if tally[position] > most:
            commonest = position
            most = tally[position]
        tally[position] = 0
    return chosen if chosen else commonest


@exact_helper
def _drop_dominated(found: np.ndarray, is_dropped: np.ndarray) -> int:
    """Of two envelopes that are mostly the same, keep that with more samples. Return how many are left."""
    kept = 0
    for one in range(len(found)):
        first = found[one, _FIRST]
        last = found[one, _LAST]
        for other in range(one + 1, len(found)):
            shared = min(last, found[other, _LAST]) - found[other, _FIRST] + 1
            if _mostly_shared(shared, last - first + 1, found[other, _LAST] - found[other, _FIRST] + 1):
                lead = found[one, _SUPPORT] - found[other, _SUPPORT]
                if not lead and first == found[other, _FIRST]:
                    return FAILED  # HMMER's choice then depends on the order in which it came upon the clusters
                is_dropped[other if lead > 0 else one] = 1
        if not is_dropped[one]:
            found[kept, _FIRST] = first
            found[kept, _LAST] = last
            kept += 1
    return kept
