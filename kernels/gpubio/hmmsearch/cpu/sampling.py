"""Drawing alignments of a region from its Forward matrix, with the random numbers and the choices of HMMER."""

from typing import Any

import numpy as np

from gpubio.hmmsearch.cpu.accuracy import cell_of, node_of, place_before
from gpubio.hmmsearch.cpu.posteriors import CELLS, FLANKS, LEAVE, SCALE, B, C, D, E, I, J, M, N, Work, null2_odds
from gpubio.hmmsearch.data.sequences import AMINO_ACIDS, CODES, MEMBERS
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
    SAMPLES,
)
from gpubio.runtime.compute.jit import exact_helper, inlined
from gpubio.runtime.compute.simd import LANES

f32: Any = np.float32
i64: Any = np.int64
u64 = np.uint64

TOO_NEAR = f32(2e-6)  # rounding moves the border between two choices by far less than this share of their total
TINY = f32(1e-30)


@inlined
def _next(random: int) -> int:
    """Easel's fast generator is Knuth's linear congruential one, on 32 bits."""
    return i64(np.uint32(random * 69069 + 1))


@exact_helper
def _choose_exactly(random: int, count: int, weights: tuple[Any, Any, Any, Any]) -> int:
    """HMMER divides the weights by their compensated sum, and then again by the sum of those shares."""
    total = lost = f32(0)
    for index in range(count):
        added = weights[index] - lost
        lost = (total + added - total) - added
        total += added
    whole = 0.0
    for index in range(count):
        whole += weights[index] / total if total else f32(1 / count)
    so_far = 0.0
    for index in range(count - 1):
        so_far += weights[index] / total if total else f32(1 / count)
        if random * 2.0**-32 < so_far / whole:
            return index
    return count - 1


@inlined
def _chooses_first(random: int, a: Any, b: Any) -> bool:
    total = a + b
    beyond = f32(random) * f32(2.0**-32) * total - a
    if abs(beyond) > total * TOO_NEAR + TINY:
        return beyond < 0
    return _choose_exactly(random, 2, (a, b, a, b)) == 0


@inlined
def _state_before_match(random: int, begin: Any, match: Any, insert: Any, delete: Any) -> int:
    two = begin + match
    three = two + insert
    total = three + delete
    point = f32(random) * f32(2.0**-32) * total
    margin = total * TOO_NEAR + TINY
    if begin + margin < point < two - margin:
        return MATCH
    if min(abs(point - begin), abs(point - two), abs(point - three)) > margin:
        return BEGIN if point < begin else MATCH if point < two else INSERT if point < three else DELETE
    return (_choose_exactly(random, 4, (begin, match, insert, delete)) - 1) & 3


@inlined
def _choose_end(random: int, matrix: np.ndarray, first: int, vectors: int, total: Any) -> tuple[int, int]:
    """Return the state and the place at which a domain ends, in the row that begins at ``first``."""
    point = random * 2.0**-32
    scale = f32(1) / total
    so_far = 0.0
    for _ in range(2):  # rounding can leave the shares' sum below the point
        for vector in range(vectors):
            for state in (MATCH, DELETE):
                for lane in range(QUAD):
                    so_far += matrix[u64(first + vector * CELLS + state * LANES + lane)] * scale
                    if point < so_far:
                        return state, vector * QUAD + lane
    return MATCH, -1


@inlined
def odds_of(odds: np.ndarray, first: int, step: int, code: int) -> Any:
    """Return the null2 odds of a code, given those of the amino acids. An ambiguous code has the mean of its own."""
    if code < AMINO_ACIDS:
        return odds[u64(first + code * step)]
    total = members = f32(0)
    for member in range(AMINO_ACIDS):
        if MEMBERS[min(code, CODES - 1), member]:
            total += odds[first + member * step]
            members += f32(1)
    return total / members if members else f32(1)


@exact_helper
def sample_region(
    work: Work,
    slot: int,
    span: Any,
    codes: np.ndarray,
    random: int,
    spare: np.ndarray,
    segments: np.ndarray,
    odds: np.ndarray,
) -> int:
    """Write the domains of every sample, add up each residue's null2 odds, and return the number of domains."""
    tables, _, settings, _, flanks, _, matrix = work
    lane = slot * QUAD
    vectors = i64(span.vectors)
    table = span.table
    stride = vectors * CELLS
    leave = settings[LEAVE + lane]
    stay = f32(1) - leave
    null2 = spare[: AMINO_ACIDS * QUAD]
    emitted = spare[AMINO_ACIDS * QUAD :][: vectors * QUAD]
    residues = codes[span.residues :]
    sums = odds[span.odds :]
    count = 0
    for sample in range(SAMPLES):
        row = unscored = i64(span.length)
        flank = i64(C)
        while flank != N:
            while True:  # back through C or J, to the end of a domain
                if row < 1:
                    return FAILED
                random = _next(random)
                at = row * FLANKS + lane
                ending = flanks[u64(at + E)] * f32(0.5) * flanks[u64(at + SCALE)]
                if not _chooses_first(random, flanks[u64(at - FLANKS + flank)] * stay, ending):
                    break
                row -= 1
            random = _next(random)
            state, place = _choose_end(random, matrix, row * stride + lane, vectors, flanks[row * FLANKS + E + lane])
            last_row = row
            first_place = last_place = -1
            for at in range(len(emitted)):
                emitted[at] = 0
            while state != BEGIN:
                if row < 1 or place < 0:
                    return FAILED
                random = _next(random)
                own = table + place * PLACE_TRANSITIONS
                if state == MATCH:
                    emitted[u64(place)] += f32(1)
                    first_place = place
                    last_place = place if last_place < 0 else last_place
                    row -= 1
                    place = place_before(place, vectors)
                    at = row * stride + lane + cell_of(max(place, 0))
                    state = _state_before_match(
                        random,
                        flanks[u64(row * FLANKS + B + lane)] * tables[u64(own + FROM_BEGIN)],
                        matrix[u64(at + M)] * tables[u64(own + FROM_MATCH)],
                        matrix[u64(at + I)] * tables[u64(own + FROM_INSERT)],
                        matrix[u64(at + D)] * tables[u64(own + FROM_DELETE)],
                    )
                    continue
                if state == INSERT:
                    emitted[u64(place)] += f32(1)  # HMMER counts an insertion with its node's match state
                    row -= 1
                    opening = tables[u64(own + OPEN_INSERT)]
                    extension = tables[u64(own + EXTEND_INSERT)]
                else:
                    place = place_before(place, vectors)
                    own = table + max(place, 0) * PLACE_TRANSITIONS
                    opening = tables[u64(own + OPEN_DELETE)]
                    extension = tables[u64(own + EXTEND_DELETE)]
                at = row * stride + lane + cell_of(max(place, 0))
                if _chooses_first(random, matrix[u64(at + M)] * opening, matrix[u64(at + state * LANES)] * extension):
                    state = MATCH

            if count == span.room:
                return FAILED
            segment = segments[span.items + count]
            segment.sample = sample
            segment.ali_from = row + 1
            segment.ali_to = last_row
            segment.profile_from = node_of(first_place, vectors)
            segment.profile_to = node_of(last_place, vectors)
            count += 1
            share = f32(1) / f32(last_row - row)
            for at in range(len(emitted)):
                emitted[at] *= share
            null2_odds(tables, span, emitted, emitted, False, null2)
            for at in range(last_row, unscored):
                sums[u64(at)] += f32(1)
            unscored = row + 1  # HMMER leaves out a domain's first residue
            for at in range(unscored, last_row):
                sums[u64(at)] += odds_of(null2, 0, QUAD, residues[u64(at)])

            random = _next(random)
            at = row * FLANKS + lane
            flank = N if _chooses_first(random, flanks[at + N] * leave, flanks[at + J] * leave) else J
        for at in range(unscored):
            sums[u64(at)] += f32(1)
    return count
