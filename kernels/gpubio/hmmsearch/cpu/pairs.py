"""The MSV, Viterbi, Forward and bias filters, which take one profile and one target at a time.

A profile of Q vectors is striped (Farrar 2007): lane r of vector q has node rQ + q. So a cell's predecessor is in the
vector before it, and a row needs only one shift. Each kernel stripes a profile when it reaches its first pair.
"""

import math
from typing import Any

import numpy as np

from gpubio.hmmsearch.data.profiles import (
    DD,
    DD_BOUND,
    DM,
    ENTRY,
    II,
    IM,
    MD,
    MI,
    MINUS_INFINITY,
    MM,
    MSV_BASE,
    MSV_END,
    MSV_MAX,
    TRANSITIONS,
    VITERBI_BASE,
    VITERBI_END,
    VITERBI_MAX,
    ProfileScores,
)
from gpubio.hmmsearch.data.sequences import CODES, DeviceBatch, Pairs
from gpubio.runtime.compute.jit import exact_helper, inlined, kernel
from gpubio.runtime.compute.simd import LANES, any_greater, largest, load, maximum, shift_in, splat_like, store, total
from gpubio.runtime.compute.simd import add_saturating as plus

f32 = np.float32
SHORTS = 2 * LANES
FLOATS = LANES
# The working memory has PARTS vectors for each vector of nodes: first the transitions, and then the cells of the match,
# insert and delete states. After all those come the match scores of each code.
MATCH, INSERT, DELETE, PARTS = range(TRANSITIONS, TRANSITIONS + 4)
RESCALE_ABOVE = 1e4
NEGLIGIBLE = 1e-9


def work_size(nodes: int) -> int:
    """Return the number of cells of working memory that a profile of this length needs."""
    return (nodes + SHORTS) * (PARTS + CODES)


@exact_helper
def _stripe(
    match_scores: np.ndarray, transitions: np.ndarray, start: int, end: int, lanes: int, work: np.ndarray
) -> int:
    """Copy the nodes from ``start`` to ``end`` into the working memory, and return the number of vectors they fill."""
    vectors = (end - start + lanes - 1) // lanes
    for vector in range(vectors):
        for lane in range(lanes):
            node = start + lane * vectors + vector
            node = node if node < end else len(transitions) - 1
            for transition in range(TRANSITIONS):
                work[(vector * PARTS + transition) * lanes + lane] = transitions[node, transition]
            for code in range(CODES):
                work[((PARTS + code) * vectors + vector) * lanes + lane] = match_scores[node, code]
    return vectors


@inlined
def _clear(work: np.ndarray, vectors: int, lanes: int, initial: Any) -> None:
    for vector in range(vectors):
        for part in range(MATCH, PARTS):
            store(work, (vector * PARTS + part) * lanes, initial)


@kernel
def _residues(targets: DeviceBatch, target: int) -> np.ndarray:
    return targets.codes[targets.starts[target] : targets.starts[target + 1]]


@kernel
def msv(scores: ProfileScores, targets: DeviceBatch, pairs: Pairs, work: np.ndarray, highest: np.ndarray) -> None:
    initial = splat_like(work, 0)
    vectors = 0
    for pair, profile in enumerate(pairs.profiles):
        if pair == 0 or profile != pairs.profiles[pair - 1]:
            vectors = _stripe(
                scores.msv_scores,
                scores.viterbi_transitions,
                scores.starts[profile],
                scores.starts[profile + 1],
                SHORTS,
                work,
            )
        _clear(work, vectors, SHORTS, initial)
        cost = MSV_END + targets.msv_costs[pairs.targets[pair]] + scores.entry_costs[profile]
        best_end = MSV_BASE + MSV_END
        best = initial
        cell = initial
        begin = splat_like(work, best_end - cost)
        to_beat = splat_like(work, best_end)
        for code in _residues(targets, pairs.targets[pair]):
            before = shift_in(cell, 0)
            row = (PARTS + code) * vectors * SHORTS
            for vector in range(vectors):
                at = (vector * PARTS + MATCH) * SHORTS
                cell = maximum(before, begin) + load(work, row + vector * SHORTS)
                before = load(work, at)
                store(work, at, cell)
                best = maximum(best, cell)
            if any_greater(best, to_beat):  # then a further segment can build on this one
                best_end = largest(best)
                begin = splat_like(work, best_end - cost)
                to_beat = splat_like(work, best_end)
                if best_end >= MSV_MAX:
                    break
        highest[pair] = largest(best)


@kernel
def viterbi(scores: ProfileScores, targets: DeviceBatch, pairs: Pairs, work: np.ndarray, highest: np.ndarray) -> None:
    vectors = 0
    for pair, profile in enumerate(pairs.profiles):
        if pair == 0 or profile != pairs.profiles[pair - 1]:
            vectors = _stripe(
                scores.viterbi_scores,
                scores.viterbi_transitions,
                scores.starts[profile],
                scores.starts[profile + 1],
                SHORTS,
                work,
            )
        target = pairs.targets[pair]
        highest[pair] = _viterbi(work, vectors, _residues(targets, target), VITERBI_END + targets.viterbi_costs[target])


@inlined
def _best_onward(work: np.ndarray, at: int, match: Any, insert: Any, delete: Any) -> Any:
    """Return the best score with which these cells reach the next node's match state."""
    better = maximum(plus(match, load(work, at + MM * SHORTS)), plus(insert, load(work, at + IM * SHORTS)))
    return maximum(better, plus(delete, load(work, at + DM * SHORTS)))


@inlined
def _cells(work: np.ndarray, at: int, lanes: int) -> tuple[Any, Any, Any]:
    return load(work, at + MATCH * lanes), load(work, at + INSERT * lanes), load(work, at + DELETE * lanes)


@exact_helper
def _viterbi(work: np.ndarray, vectors: int, residues: np.ndarray, cost: int) -> int:
    impossible = splat_like(work, MINUS_INFINITY)
    size = PARTS * SHORTS
    _clear(work, vectors, SHORTS, impossible)
    best_end = VITERBI_BASE + VITERBI_END
    best = impossible
    last = (vectors - 1) * size
    begin = splat_like(work, best_end - cost)
    to_beat = splat_like(work, best_end)
    for code in residues:
        match, insert, delete = _cells(work, last, SHORTS)
        arriving = shift_in(_best_onward(work, last, match, insert, delete), MINUS_INFINITY)
        deleting = impossible
        row = (PARTS + code) * vectors * SHORTS
        for vector in range(vectors):
            at = vector * size
            match, insert, delete = _cells(work, at, SHORTS)
            onward = _best_onward(work, at, match, insert, delete)
            insert = maximum(plus(match, load(work, at + MI * SHORTS)), plus(insert, load(work, at + II * SHORTS)))
            match = plus(
                maximum(arriving, plus(begin, load(work, at + ENTRY * SHORTS))), load(work, row + vector * SHORTS)
            )
            store(work, at + MATCH * SHORTS, match)
            store(work, at + INSERT * SHORTS, insert)
            store(work, at + DELETE * SHORTS, deleting)
            deleting = maximum(plus(match, load(work, at + MD * SHORTS)), plus(deleting, load(work, at + DD * SHORTS)))
            arriving = onward
            best = maximum(best, match)
        # Deletions that cross into the next lane are followed only while they could beat starting afresh.
        deleting = shift_in(deleting, MINUS_INFINITY)
        store(work, DELETE * SHORTS, deleting)
        at = 0
        while any_greater(plus(deleting, load(work, at + DD_BOUND * SHORTS)), begin):
            deleting = plus(deleting, load(work, at + DD * SHORTS))
            at += size
            if at > last:
                deleting = shift_in(deleting, MINUS_INFINITY)
                at = 0
            store(work, at + DELETE * SHORTS, maximum(deleting, load(work, at + DELETE * SHORTS)))
        if any_greater(best, to_beat):
            best_end = largest(best)
            begin = splat_like(work, best_end - cost)
            to_beat = splat_like(work, best_end)
            if best_end == VITERBI_MAX:
                break
    return largest(best)


@kernel
def forward(scores: ProfileScores, targets: DeviceBatch, pairs: Pairs, work: np.ndarray, nats: np.ndarray) -> None:
    vectors = 0
    for pair, profile in enumerate(pairs.profiles):
        if pair == 0 or profile != pairs.profiles[pair - 1]:
            vectors = _stripe(
                scores.forward_odds,
                scores.forward_transitions,
                scores.starts[profile],
                scores.starts[profile + 1],
                FLOATS,
                work,
            )
        nats[pair] = _forward(work, vectors, _residues(targets, pairs.targets[pair]))


@inlined
def _summed_onward(work: np.ndarray, at: int, match: Any, insert: Any, delete: Any) -> Any:
    return (
        match * load(work, at + MM * FLOATS)
        + insert * load(work, at + IM * FLOATS)
        + delete * load(work, at + DM * FLOATS)
    )


@exact_helper
def _forward(work: np.ndarray, vectors: int, residues: np.ndarray) -> float:
    zero = splat_like(work, f32(0))
    size = PARTS * FLOATS
    last = (vectors - 1) * size
    _clear(work, vectors, FLOATS, zero)
    # For a deletion that enters a lane, these are the share that passes right through, and its sum over the cells.
    through = splat_like(work, f32(1))
    summed = zero
    for vector in range(vectors):
        summed = summed + through
        through = through * load(work, vector * size + DD * FLOATS)
    leave = f32(3) / f32(len(residues) + 3)
    stay = f32(1) - leave
    n_state = f32(1)  # the N state
    j_state = f32(0)  # the J and C states, which are equal
    scale = 0.0
    entering = zero
    for code in residues:
        begin = splat_like(work, (n_state + j_state) * leave)
        row = (PARTS + code) * vectors * FLOATS
        ends = zero
        deleting = zero
        for vector in range(vectors):  # the last row's deletions get what entered their lanes
            store(work, vector * size + DELETE * FLOATS, load(work, vector * size + DELETE * FLOATS) + entering)
            entering = entering * load(work, vector * size + DD * FLOATS)
        match, insert, delete = _cells(work, last, FLOATS)
        arriving = shift_in(_summed_onward(work, last, match, insert, delete), f32(0))
        for vector in range(vectors):
            at = vector * size
            match, insert, delete = _cells(work, at, FLOATS)
            onward = _summed_onward(work, at, match, insert, delete)
            insert = match * load(work, at + MI * FLOATS) + insert * load(work, at + II * FLOATS)
            match = (arriving + begin * load(work, at + ENTRY * FLOATS)) * load(work, row + vector * FLOATS)
            store(work, at + MATCH * FLOATS, match)
            store(work, at + INSERT * FLOATS, insert)
            store(work, at + DELETE * FLOATS, deleting)
            arriving = onward
            ends = ends + (match + deleting)
            deleting = deleting * load(work, at + DD * FLOATS) + match * load(work, at + MD * FLOATS)
        deleting = shift_in(deleting, f32(0))
        entering = deleting
        while any_greater(deleting, begin * splat_like(work, f32(NEGLIGIBLE))):
            deleting = shift_in(deleting * through, f32(0))
            entering = entering + deleting
        end = total(ends + entering * summed)
        n_state = n_state * stay
        j_state = j_state * stay + end * f32(0.5)
        if end > RESCALE_ABOVE:
            shrink = splat_like(work, f32(1) / end)
            for vector in range(vectors):
                for part in range(MATCH, PARTS):
                    store(work, vector * size + part * FLOATS, load(work, vector * size + part * FLOATS) * shrink)
            n_state = n_state / end
            j_state = j_state / end
            entering = entering * shrink
            scale = scale + math.log(np.float64(end))
    return scale + np.log(np.float64(j_state) * leave)


@kernel
def bias(scores: ProfileScores, targets: DeviceBatch, pairs: Pairs, _work: np.ndarray, nats: np.ndarray) -> None:
    """Run Forward on a model of two states: one emits ordinary residues, and one the profile's mean composition."""
    for pair, profile in enumerate(pairs.profiles):
        residues = _residues(targets, pairs.targets[pair])
        odds = scores.compositions[profile]
        stay = np.float64(f32(len(residues)) / f32(len(residues) + 1))
        back = 1 / ((scores.starts[profile + 1] - scores.starts[profile]) / 8 + 1)
        ordinary = 0.999
        biased = 0.001 * odds[residues[0]]
        scale = 0.0
        for first in range(1, len(residues), 32):  # rescaling after each residue would take longer than the sum
            for at in range(first, min(first + 32, len(residues))):
                odds_here = odds[residues[np.uint64(at)]]
                turning = (1 - stay) * odds_here
                staying = (1 - back) * odds_here
                ordinary, biased = ordinary * stay + biased * back, ordinary * turning + biased * staying
            if biased > 1e200:
                ordinary = ordinary * 1e-200
                biased = biased * 1e-200
                scale = scale + math.log(1e200)
        nats[pair] = scale + np.log(ordinary + biased)
