"""The alignment of an envelope that has the most correctly aligned residues, in expectation."""

from typing import Any

import numpy as np

from gpubio.hmmsearch.cpu.posteriors import CELLS, FLANKS, SCALE, B, C, D, E, I, J, M, N, Work, cells_at, transition
from gpubio.hmmsearch.cpu.quads import filled, load, maximum, shift_up, slot_largest, store, where_greater
from gpubio.hmmsearch.data.spans import (
    BEGIN,
    DELETE,
    EXTEND_DELETE,
    EXTEND_INSERT,
    FAILED,
    FROM_BEGIN,
    FROM_DELETE,
    FROM_INSERT,
    FROM_MATCH,
    INSERT,
    MATCH,
    OPEN_DELETE,
    OPEN_INSERT,
    PLACE_TRANSITIONS,
    QUAD,
)
from gpubio.runtime.compute.jit import exact_helper, inlined
from gpubio.runtime.compute.simd import LANES

f32: Any = np.float32
i64: Any = np.int64


@inlined
def _if_possible(transitions: np.ndarray, vector: int, kind: int, value: Any) -> Any:
    """A transition adds nothing to the accuracy. As in HMMER, an impossible one gives 0."""
    return where_greater(transition(transitions, vector, kind), filled(0), value, filled(0))


@exact_helper
def fill_accuracies(work: Work, best: np.ndarray, vectors: int, rows: int) -> None:
    """Fill ``best`` with the highest sum of posterior probabilities that reaches each cell.

    The flanks get the same for B and E. For C it is put in J, which one hit leaves unused. The probabilities of each
    place are summed into ``work.row``, and those of N and C into the flanks of row 0.
    """
    _, _, _, transitions, flanks, sums, posteriors = work
    zero = filled(0)
    never = filled(-np.inf)
    stride = vectors * CELLS
    crosses_lane = filled(1)
    for at in range(0, stride, LANES):
        store(best, at, never)
        store(sums, at, zero)
    for vector in range(vectors):
        crosses_lane = _if_possible(transitions, vector, EXTEND_DELETE, crosses_lane)
    begin = c_total = zero
    c_state = never
    store(flanks, B, begin)
    store(flanks, J, c_state)
    for row in range(1, rows + 1):
        here = row * stride
        scale = load(flanks, row * FLANKS + SCALE)
        match, insert, delete = cells_at(best, here - CELLS)
        match = shift_up(match, never)
        insert = shift_up(insert, never)
        delete = shift_up(delete, never)
        end = deleted = never
        for vector in range(vectors):
            at = vector * CELLS
            of_match = load(posteriors, here + at + M) * scale
            of_insert = load(posteriors, here + at + I) * scale
            store(sums, at + M, load(sums, at + M) + of_match)
            store(sums, at + I, load(sums, at + I) + of_insert)
            matched = of_match + maximum(
                maximum(
                    _if_possible(transitions, vector, FROM_BEGIN, begin),
                    _if_possible(transitions, vector, FROM_MATCH, match),
                ),
                maximum(
                    _if_possible(transitions, vector, FROM_INSERT, insert),
                    _if_possible(transitions, vector, FROM_DELETE, delete),
                ),
            )
            match, insert, delete = cells_at(best, here - stride + at)
            inserted = of_insert + maximum(
                _if_possible(transitions, vector, OPEN_INSERT, match),
                _if_possible(transitions, vector, EXTEND_INSERT, insert),
            )
            store(best, here + at + M, matched)
            store(best, here + at + I, inserted)
            store(best, here + at + D, deleted)
            deleted = maximum(
                _if_possible(transitions, vector, OPEN_DELETE, matched),
                _if_possible(transitions, vector, EXTEND_DELETE, deleted),
            )
            end = maximum(end, matched)
        carried = shift_up(deleted, never)
        for _ in range(QUAD - 2):
            carried = maximum(carried, shift_up(where_greater(crosses_lane, zero, carried, zero), never))
        for vector in range(vectors):
            at = here + vector * CELLS + D
            store(best, at, maximum(load(best, at), carried))
            carried = _if_possible(transitions, vector, EXTEND_DELETE, carried)
        end = slot_largest(end)
        begin = begin + load(flanks, row * FLANKS + N)
        c_total = c_total + load(flanks, row * FLANKS + C)
        c_state = maximum(c_state + load(flanks, row * FLANKS + C), end)
        store(flanks, row * FLANKS + B, begin)
        store(flanks, row * FLANKS + E, end)
        store(flanks, row * FLANKS + J, c_state)
    store(flanks, N, begin)
    store(flanks, C, c_total)


@inlined
def cell_of(place: int) -> int:
    """Return where the match cell of a place lies in a row, for the first slot."""
    return (place >> 2) * CELLS + (place & 3)


@inlined
def place_before(place: int, vectors: int) -> int:
    """Return the place of the node before. That of the first node is negative."""
    if place >= QUAD:
        return place - QUAD
    return (vectors - 1) * QUAD + place - 1 if place else -1


@inlined
def node_of(place: int, vectors: int) -> int:
    """Nodes count from 1 here."""
    return (place & 3) * vectors + (place >> 2) + 1


@inlined
def _reached(probability: Any, accuracy: Any) -> Any:
    return accuracy if probability > 0 else f32(-np.inf)


@exact_helper
def trace_alignment(work: Work, best: np.ndarray, slot: int, span: Any, columns: np.ndarray) -> int:
    """Write the columns from the last to the first, set the span's ends, and return the number of columns."""
    tables, _, _, _, flanks, _, posteriors = work
    lane = slot * QUAD
    vectors = span.vectors
    stride = vectors * CELLS
    row = i64(span.length)
    while (
        row > 1
        and flanks[(row - 1) * FLANKS + J + lane] + flanks[row * FLANKS + C + lane] > flanks[row * FLANKS + E + lane]
    ):
        row -= 1
    place = vectors * QUAD - 1  # of equal ends, HMMER takes that in the last place
    while place and best[row * stride + cell_of(place) + lane] != flanks[row * FLANKS + E + lane]:
        place -= 1
    span.ali_to = row
    span.profile_to = node_of(place, vectors)
    state = i64(MATCH)
    count = 0
    while state != BEGIN:
        if row < 1 or place < 0 or span.profile_to > span.nodes:
            return FAILED
        span.ali_from = row
        span.profile_from = node_of(place, vectors)
        here = row * stride + lane
        tenths = 0
        if state != DELETE:
            probability = posteriors[here + cell_of(place) + state * LANES] * flanks[row * FLANKS + SCALE + lane]
            tenths = int(min(10.0, (probability + 0.05) * 10.0))
            here -= stride
            row -= 1
        columns[span.items + count] = 16 * state + tenths
        count += 1
        own = span.table + place * PLACE_TRANSITIONS
        if state != INSERT:
            place = place_before(place, vectors)
        at = here + cell_of(max(place, 0))
        if state == MATCH:
            highest = _reached(tables[own + FROM_MATCH], best[at + M])
            for other in range(INSERT, BEGIN):
                reached = _reached(tables[own + FROM_MATCH + other], best[at + other * LANES])
                if reached > highest:
                    state = other
                    highest = reached
            if _reached(tables[own + FROM_BEGIN], flanks[row * FLANKS + B + lane]) > highest:
                state = BEGIN
        else:
            own = span.table + max(place, 0) * PLACE_TRANSITIONS
            opened = _reached(tables[own + (OPEN_INSERT if state == INSERT else OPEN_DELETE)], best[at + M])
            extension = tables[own + (EXTEND_INSERT if state == INSERT else EXTEND_DELETE)]
            if opened >= _reached(extension, best[at + state * LANES]):
                state = MATCH
    return count
