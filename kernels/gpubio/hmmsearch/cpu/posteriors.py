"""Forward, Backward and posterior decoding, with every sum in HMMER's order, so that each float equals HMMER's.

That order leaves a span only four lanes. So several spans whose profiles have equally many vectors run side by side,
one in each slot of a wide vector. Beyond the end of a shorter span, its slot gets a residue that matches nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpubio.hmmsearch.cpu.quads import (
    SLOTS,
    any_greater,
    filled,
    gather,
    load,
    load_repeated,
    load_starts,
    shift_down,
    shift_up,
    slot_largest,
    slot_total,
    store,
    where_greater,
)
from gpubio.hmmsearch.data.sequences import ALPHABET, AMINO_ACIDS
from gpubio.hmmsearch.data.spans import (
    DELETE,
    EXTEND_DELETE,
    EXTEND_INSERT,
    FROM_BEGIN,
    FROM_DELETE,
    FROM_INSERT,
    FROM_MATCH,
    INSERT,
    MATCH,
    NULL2_PART,
    ODDS_PART,
    OPEN_DELETE,
    OPEN_INSERT,
    PLACE_TRANSITIONS,
    QUAD,
)
from gpubio.runtime.compute.jit import exact_helper, inlined
from gpubio.runtime.compute.simd import LANES

f32 = np.float32

# The states outside the profile, and the factors by which a row was scaled down. Each is a vector in a row of flanks.
E, N, J, B, C, SCALE, SCALE_RATIO = range(0, 7 * LANES, LANES)
FLANKS = 7 * LANES
# The settings of the slots: the probability of leaving N, J or C, the span's length, and whether its profile is short.
LEAVE, LENGTH, IS_SHORT = range(0, 3 * LANES, LANES)
SETTINGS = 3 * LANES
# The cells of one vector of nodes.
M, I, D = (state * LANES for state in (MATCH, INSERT, DELETE))  # noqa: E741
CELLS = 3 * LANES
TRANSITIONS = PLACE_TRANSITIONS * LANES

RESCALE_ABOVE = 1e4
OWN_SCALES_ABOVE = np.nextafter(f32(1e16), f32(0))
SHORT_PROFILE = 100  # below this many nodes, HMMER's Forward follows deletions through all lanes, whatever they add
NEGLIGIBLE = 2.0**-26  # a float does not change when this share of it is added
_NOTHING = ALPHABET.index("*")


class Work(NamedTuple):
    """The memory in which one group of spans is worked on. All but ``odds_starts`` is float32."""

    tables: np.ndarray
    odds_starts: np.ndarray
    """For each residue and slot, where its match odds begin in ``tables``."""
    settings: np.ndarray
    transitions: np.ndarray
    """Vectors x transitions x lanes."""
    flanks: np.ndarray
    row: np.ndarray
    """One row of cells."""
    matrix: np.ndarray
    """Rows x vectors x states x lanes."""


@exact_helper
def prepare(work: Work, group: np.ndarray, codes: np.ndarray, is_multihit: bool) -> None:
    """Fill the slots with a group of spans, of which the first is the longest. Spare slots stay empty."""
    vectors = group[0].vectors
    for slot in range(SLOTS):
        span = group[min(slot, len(group) - 1)]
        length = span.length if slot < len(group) else 0
        for lane in range(QUAD):
            own = slot * QUAD + lane
            work.settings[LEAVE + own] = f32(2 + is_multihit) / f32(span.target_length + 2 + is_multihit)
            work.settings[LENGTH + own] = length
            work.settings[IS_SHORT + own] = span.nodes < SHORT_PROFILE
            for vector in range(vectors):
                for kind in range(PLACE_TRANSITIONS):
                    value = work.tables[np.uint64(span.table + (vector * QUAD + lane) * PLACE_TRANSITIONS + kind)]
                    work.transitions[np.uint64(vector * TRANSITIONS + kind * LANES + own)] = value
        for row in range(group[0].length + 1):
            code = codes[span.residues + row] if row < length else _NOTHING
            work.odds_starts[row * SLOTS + slot] = span.table + (ODDS_PART + code * QUAD) * vectors


@inlined
def transition(transitions: np.ndarray, vector: int, kind: int) -> Any:
    return load(transitions, vector * TRANSITIONS + kind * LANES)


@inlined
def cells_at(matrix: np.ndarray, at: int) -> tuple[Any, Any, Any]:
    return load(matrix, at + M), load(matrix, at + I), load(matrix, at + D)


@inlined
def _arriving(transitions: np.ndarray, vector: int, begin: Any, match: Any, insert: Any, delete: Any) -> Any:
    return (
        begin * transition(transitions, vector, FROM_BEGIN)
        + match * transition(transitions, vector, FROM_MATCH)
        + insert * transition(transitions, vector, FROM_INSERT)
        + delete * transition(transitions, vector, FROM_DELETE)
    )


@exact_helper
def forward(work: Work, vectors: int, rows: int, is_multihit: bool, keeps_rows: bool) -> None:
    """Fill the flanks, and with ``keeps_rows`` the matrix. Without it, each row replaces the one before."""
    tables, odds_starts, settings, transitions, flanks, _, matrix = work
    zero = filled(0)
    one = filled(1)
    leave = load(settings, LEAVE)
    stay = one + leave * filled(-1)
    to_j = filled(0.5 if is_multihit else 0)
    to_c = filled(0.5 if is_multihit else 1)
    stride = vectors * CELLS if keeps_rows else 0
    last = vectors - 1
    for at in range(0, vectors * CELLS, LANES):
        store(matrix, at, zero)
    end = j_state = c_state = zero
    n_state = scale = one
    begin = leave
    for row in range(rows + 1):
        store(flanks, row * FLANKS + E, end)
        store(flanks, row * FLANKS + N, n_state)
        store(flanks, row * FLANKS + J, j_state)
        store(flanks, row * FLANKS + B, begin)
        store(flanks, row * FLANKS + C, c_state)
        store(flanks, row * FLANKS + SCALE, scale)
        if row == rows:
            break
        before = row * stride
        here = before + stride
        starts = load_starts(odds_starts, row * SLOTS)
        # The last vector's match cells come first, since the deletions that they open enter the first vector.
        match, insert, delete = cells_at(matrix, before + (last - 1) * CELLS)
        matched = _arriving(transitions, last, begin, match, insert, delete) * gather(tables, starts, last * QUAD)
        opened = shift_up(matched * transition(transitions, last, OPEN_DELETE), zero)
        match, insert, delete = cells_at(matrix, before + last * CELLS)
        match = shift_up(match, zero)
        insert = shift_up(insert, zero)
        delete = shift_up(delete, zero)
        end = extended = zero
        for vector in range(vectors):
            matched = _arriving(transitions, vector, begin, match, insert, delete) * gather(
                tables, starts, vector * QUAD
            )
            match, insert, delete = cells_at(matrix, before + vector * CELLS)
            inserted = match * transition(transitions, vector, OPEN_INSERT) + insert * transition(
                transitions, vector, EXTEND_INSERT
            )
            deleted = extended + opened
            store(matrix, here + vector * CELLS + M, matched)
            store(matrix, here + vector * CELLS + I, inserted)
            store(matrix, here + vector * CELLS + D, deleted)
            opened = matched * transition(transitions, vector, OPEN_DELETE)
            extended = deleted * transition(transitions, vector, EXTEND_DELETE)
            end = end + matched
        _carry_deletions_up(matrix, here + D, transitions, vectors, extended, load(settings, IS_SHORT))
        for vector in range(vectors):
            end = end + load(matrix, here + vector * CELLS + D)
        end = slot_total(end)
        n_state = n_state * stay
        c_state = c_state * stay + end * to_c
        j_state = j_state * stay + end * to_j
        begin = j_state * leave + n_state * leave
        scale = one
        if any_greater(end, filled(RESCALE_ABOVE)):
            scale = where_greater(end, filled(RESCALE_ABOVE), end, one)
            n_state = n_state / scale
            c_state = c_state / scale
            j_state = j_state / scale
            begin = begin / scale
            end = end / scale
            shrink = one / scale
            for at in range(here, here + vectors * CELLS, LANES):
                store(matrix, at, load(matrix, at) * shrink)


@inlined
def _carry_deletions_up(
    matrix: np.ndarray, first: int, transitions: np.ndarray, vectors: int, carried: Any, is_short: Any
) -> None:
    """Add the deletions that cross into the next lanes.

    What is carried shrinks at least as fast as the cells that it meets. So once it changes none, it never will.
    """
    zero = filled(0)
    for _ in range(QUAD - 1):
        carried = shift_up(carried, zero)
        goes_on = is_short
        for vector in range(vectors):
            cell = load(matrix, first + vector * CELLS)
            if not any_greater(carried, cell * filled(NEGLIGIBLE)):
                return
            store(matrix, first + vector * CELLS, cell + carried)
            goes_on = where_greater(cell + carried, cell, filled(1), goes_on)
            carried = carried * transition(transitions, vector, EXTEND_DELETE)
        carried = carried * slot_largest(goes_on)


@inlined
def _carry_deletions_down(cells: np.ndarray, transitions: np.ndarray, vectors: int, carried: Any) -> None:
    for _ in range(QUAD - 1):
        carried = shift_down(carried)
        for vector in range(vectors - 1, -1, -1):
            carried = carried * transition(transitions, vector, EXTEND_DELETE)
            cell = load(cells, vector * CELLS + D)
            if not any_greater(carried, cell * filled(NEGLIGIBLE)):
                return
            store(cells, vector * CELLS + D, cell + carried)


@exact_helper
def forward_nats(work: Work, slot: int, length: int) -> Any:
    lane = slot * QUAD
    scales = f32(0)
    for row in range(1, length + 1):
        scale = work.flanks[np.uint64(row * FLANKS + SCALE + lane)]
        if scale > 1:
            scales = f32(scales + math.log(np.float64(scale)))
    return f32(scales + np.log(np.float64(work.flanks[length * FLANKS + C + lane] * work.settings[LEAVE + lane])))


@exact_helper
def backward(work: Work, vectors: int, rows: int, is_multihit: bool, keeps_rows: bool) -> None:
    """Turn Forward's flanks into posterior probabilities.

    With ``keeps_rows``, the match and insert cells of the matrix become such probabilities too, but for the factor in
    their row's SCALE. The SCALE of row 0 is NaN if the numbers overflowed.
    """
    tables, odds_starts, settings, transitions, flanks, cells, matrix = work
    zero = filled(0)
    one = filled(1)
    leave = load(settings, LEAVE)
    stay = one + leave * filled(-1)
    lengths = load(settings, LENGTH)
    to_j = filled(0.5 if is_multihit else 0)
    to_c = filled(0.5 if is_multihit else 1)
    for at in range(0, vectors * CELLS, LANES):
        store(cells, at, zero)
    n_state = j_state = c_state = has_own_scales = zero
    for row in range(rows, 0, -1):
        starts = load_starts(odds_starts, row * SLOTS)
        onward = shift_down(load(cells, M) * gather(tables, starts, 0))
        from_match = shift_down(transition(transitions, 0, FROM_MATCH))
        from_insert = shift_down(transition(transitions, 0, FROM_INSERT))
        from_delete = shift_down(transition(transitions, 0, FROM_DELETE))
        begin = zero
        for vector in range(vectors - 1, -1, -1):
            at = vector * CELLS
            match = load(cells, at + M)
            insert = load(cells, at + I)
            store(cells, at + M, insert * transition(transitions, vector, OPEN_INSERT) + onward * from_match)
            store(cells, at + I, insert * transition(transitions, vector, EXTEND_INSERT) + onward * from_insert)
            store(cells, at + D, onward * from_delete)
            onward = match * gather(tables, starts, vector * QUAD)
            from_match = transition(transitions, vector, FROM_MATCH)
            from_insert = transition(transitions, vector, FROM_INSERT)
            from_delete = transition(transitions, vector, FROM_DELETE)
            begin = begin + onward * transition(transitions, vector, FROM_BEGIN)
        begin = slot_total(begin)
        # A slot holds only zeros until the row at which its span ends.
        c_state = where_greater(lengths, filled(row), c_state * stay, where_greater(filled(row), lengths, zero, leave))
        j_state = begin * leave + j_state * stay
        n_state = begin * leave + n_state * stay
        end = c_state * to_c + j_state * to_j

        delete = shift_down(load(cells, D) + end)
        extended = zero
        for vector in range(vectors - 1, -1, -1):
            extended = delete * transition(transitions, vector, EXTEND_DELETE)
            delete = load(cells, vector * CELLS + D) + (extended + end)
            store(cells, vector * CELLS + D, delete)
        _carry_deletions_down(cells, transitions, vectors, extended)

        # Forward's scales serve here too, unless the numbers threaten to overflow.
        flank = row * FLANKS
        forward_scale = load(flanks, flank + SCALE)
        has_own_scales = where_greater(begin, filled(OWN_SCALES_ABOVE), one, has_own_scales)
        scale = where_greater(
            has_own_scales, zero, where_greater(begin, filled(RESCALE_ABOVE), begin, one), forward_scale
        )
        shrink = one / scale
        delete = shift_down(load(cells, D))
        for vector in range(vectors - 1, -1, -1):
            at = vector * CELLS
            match = (load(cells, at + M) + end + delete * transition(transitions, vector, OPEN_DELETE)) * shrink
            insert = load(cells, at + I) * shrink
            delete = load(cells, at + D)
            store(cells, at + M, match)
            store(cells, at + I, insert)
            if keeps_rows:
                at += row * vectors * CELLS
                store(matrix, at + M, load(matrix, at + M) * match)
                store(matrix, at + I, load(matrix, at + I) * insert)
        n_state = n_state / scale
        j_state = j_state / scale
        c_state = c_state / scale
        store(flanks, flank + E, load(flanks, flank + E) * (end / scale) * forward_scale)
        store(flanks, flank + B, load(flanks, flank + B) * (begin / scale) * forward_scale)
        store(flanks, flank + N, load(flanks, flank - FLANKS + N) * n_state * stay)
        store(flanks, flank + J, load(flanks, flank - FLANKS + J) * j_state * stay)
        store(flanks, flank + C, load(flanks, flank - FLANKS + C) * c_state * stay)
        store(flanks, flank + SCALE_RATIO, forward_scale / scale)

    starts = load_starts(odds_starts, 0)
    begin = zero
    for vector in range(vectors):
        onward = load(cells, vector * CELLS + M) * gather(tables, starts, vector * QUAD)
        begin = begin + onward * transition(transitions, vector, FROM_BEGIN)
    begin = slot_total(begin)
    total = begin * leave + n_state * stay
    factor = one / total
    store(flanks, B, leave * begin * factor)
    for flank in range(FLANKS, (rows + 1) * FLANKS, FLANKS):
        for at in range(flank, flank + SCALE_RATIO, LANES):
            store(flanks, at, load(flanks, at) * factor)
        factor = factor * load(flanks, flank + SCALE_RATIO)
    store(flanks, SCALE, (total + factor) * zero)


@inlined
def null2_odds(
    tables: np.ndarray, span: Any, matches: np.ndarray, inserts: np.ndarray, has_inserts: bool, odds: np.ndarray
) -> None:
    """Average the profile's odds, given the share of a domain's residues that each place emits.

    ``odds`` gets the odds of amino acid a at index 4a. An insert state has the odds 1.
    """
    size = AMINO_ACIDS * QUAD
    for part in range(0, size, 5 * LANES):
        a = b = c = d = e = filled(0)
        for vector in range(span.vectors):
            at = span.table + NULL2_PART * span.vectors + vector * size + part
            share = load_repeated(matches, vector * QUAD)
            a = a + share * load(tables, at)
            b = b + share * load(tables, at + LANES)
            c = c + share * load(tables, at + 2 * LANES)
            d = d + share * load(tables, at + 3 * LANES)
            e = e + share * load(tables, at + 4 * LANES)
            if has_inserts:
                share = load_repeated(inserts, vector * QUAD)
                a, b, c, d, e = a + share, b + share, c + share, d + share, e + share
        store(odds, part, slot_total(a))
        store(odds, part + LANES, slot_total(b))
        store(odds, part + 2 * LANES, slot_total(c))
        store(odds, part + 3 * LANES, slot_total(d))
        store(odds, part + 4 * LANES, slot_total(e))
