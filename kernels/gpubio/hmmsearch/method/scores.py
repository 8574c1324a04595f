"""Converting profiles and target lengths to the filters' scores: local, multi-hit, and rounded exactly as in HMMER."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpubio.hmmsearch.data.profiles import (
    BACKGROUND,
    DD,
    DD_BOUND,
    DM,
    ENTRY,
    II,
    MI,
    MINUS_INFINITY,
    MM,
    MSV_MAX,
    MSV_SCALE,
    TRANSITIONS,
    VITERBI_MAX,
    VITERBI_SCALE,
    ProfileScores,
)
from gpubio.hmmsearch.data.sequences import AMINO_ACIDS, CODES, MEMBERS
from gpubio.runtime.compute.jit import inlined, kernel
from gpubio.runtime.compute.threads import Threads

f32 = np.float32


def null_scores(lengths: np.ndarray) -> np.ndarray:
    """Return the null model's scores, in nats, for sequences of these lengths."""
    stay = (np.maximum(lengths, 1).astype(f32) / (np.maximum(lengths, 1) + 1).astype(f32)).astype(float)
    return (lengths * np.log(stay) + np.log(1 - stay)).astype(f32)


def flank_costs(lengths: np.ndarray, scale: np.float32) -> np.ndarray:
    """Return the cost of leaving the flanking state (N, J or C) in targets of these lengths, in a filter's units."""
    leaving = np.log(f32(3) / (lengths + 3).astype(f32), dtype=float).astype(f32)
    return np.floor(0.5 - (scale * leaving).astype(float)).astype(np.int32)


def profile_scores(hmms: Sequence[Any], threads: Threads) -> ProfileScores:
    starts = np.cumsum([0, *(hmm.M for hmm in hmms)])
    rows = starts[-1] + 1
    scores = ProfileScores(
        starts=starts,
        msv_scores=np.full((rows, CODES), MINUS_INFINITY, np.int16),
        viterbi_scores=np.full((rows, CODES), MINUS_INFINITY, np.int16),
        viterbi_transitions=np.full((rows, TRANSITIONS), MINUS_INFINITY, np.int16),
        forward_odds=np.zeros((rows, CODES), f32),
        forward_transitions=np.zeros((rows, TRANSITIONS), f32),
        msv_biases=np.zeros(len(hmms), np.int32),
        entry_costs=np.zeros(len(hmms), np.int32),
        compositions=_composition_odds(hmms),
    )
    emissions = np.concatenate([np.asarray(hmm.match_emissions) for hmm in hmms])
    transitions = np.concatenate([np.asarray(hmm.transition_probabilities) for hmm in hmms])
    threads.for_ranges(lambda first, last: _configure(emissions, transitions, scores, first, last), len(hmms), 16)
    return scores


def _composition_odds(hmms: Sequence[Any]) -> np.ndarray:
    unknown = np.full(AMINO_ACIDS, np.nan)
    compositions = np.array([unknown if hmm.composition is None else hmm.composition for hmm in hmms], f32)
    # Unlike a product of matrices, cumsum adds in HMMER's order.
    background = np.cumsum(MEMBERS * BACKGROUND, axis=1)[:, -1]
    emitted = np.cumsum(MEMBERS * compositions[:, None], axis=2)[:, :, -1]
    is_residue = background > 0
    return np.where(is_residue, emitted / np.where(is_residue, background, 1), 1).astype(f32)


@kernel
def exact_biased_nulls(odds: np.ndarray, nodes: np.ndarray, codes: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the bias filter's null score of each target, rounded at every step as in HMMER, which is far slower."""
    nats = np.empty(len(nodes), f32)
    for pair in range(len(nats)):
        nats[pair] = _exact_biased_null(odds[pair], nodes[pair], codes[starts[pair] : starts[pair + 1]])
    return nats


@inlined
def _exact_biased_null(odds: np.ndarray, nodes: int, residues: np.ndarray) -> Any:
    one = f32(1)
    stay = f32(len(residues)) / f32(len(residues) + 1)
    run = f32(nodes / 8)  # the mean length of a biased stretch
    ordinary = f32(0.999)
    biased = f32(0.001)
    nats = f32(0)
    for at, code in enumerate(residues):
        if at:
            into_biased = ordinary * (one - stay) + biased * (run / (run + one))
            ordinary = ordinary * stay + biased * (one / (run + one))
            biased = into_biased
        biased *= odds[code]
        larger = max(ordinary, biased)
        ordinary /= larger
        biased /= larger
        nats += f32(np.log(np.float64(larger)))
    nats += f32(np.log(np.float64(ordinary + biased)))
    return nats + f32(len(residues)) * np.log(stay) + np.log(one - stay)


@inlined
def _rounded(scale: Any, nats: Any) -> int:
    """Scale a score, round its halves away from zero, and keep it within 16 bits."""
    scaled = np.float64(scale * f32(nats))
    return int(max(MINUS_INFINITY, min(VITERBI_MAX, math.copysign(np.floor(abs(scaled) + 0.5), scaled))))


@kernel
def _configure(emissions: np.ndarray, probabilities: np.ndarray, scores: ProfileScores, first: int, last: int) -> None:
    """Fill in the scores of a range of profiles. The two inputs also have a row for each profile's node 0."""
    nats = np.empty(CODES, f32)
    for profile in range(first, last):
        start = scores.starts[profile]
        end = scores.starts[profile + 1]
        bias = 0
        for node in range(start, end):
            match_scores(emissions[node + profile + 1], nats)
            for code in range(CODES):
                scores.msv_scores[node, code] = _rounded(MSV_SCALE, nats[code])
                scores.viterbi_scores[node, code] = _rounded(VITERBI_SCALE, nats[code])
                scores.forward_odds[node, code] = math.exp(nats[code])
                bias = max(bias, scores.msv_scores[node, code] if code < AMINO_ACIDS else 0)
        for node in range(start, end):
            for code in range(CODES):
                scores.msv_scores[node, code] = max(scores.msv_scores[node, code], bias - MSV_MAX)
        forward = scores.forward_transitions[start:end]
        viterbi = scores.viterbi_transitions[start:end]
        length = end - start
        local_transitions(probabilities[start + profile : end + profile + 1], forward)
        for node in range(length):
            for transition in range(TRANSITIONS):
                viterbi[node, transition] = _rounded(VITERBI_SCALE, np.log(np.float64(forward[node, transition])))
            viterbi[node, II] = min(viterbi[node, II], -1)  # or an insertion could go on for free
        for node in range(length - 3, -1, -1):
            onward = max(viterbi[node + 1, DM] - viterbi[node + 2, ENTRY], viterbi[node + 1, DD_BOUND])
            viterbi[node, DD_BOUND] = max(MINUS_INFINITY, min(VITERBI_MAX, viterbi[node, DD] + onward))
        scores.msv_biases[profile] = bias
        scores.entry_costs[profile] = -_rounded(MSV_SCALE, np.log(np.float64(f32(2) / (f32(length) * f32(length + 1)))))


@inlined
def match_scores(emitted: np.ndarray, nats: np.ndarray) -> None:
    """Score each code at one node. An ambiguous code gets the mean score of its amino acids, weighted by frequency."""
    for code in range(AMINO_ACIDS):
        nats[code] = np.log(np.float64(emitted[code]) / BACKGROUND[code])
    for code in range(AMINO_ACIDS, CODES):
        total = f32(0)
        weight = f32(0)
        for member in range(AMINO_ACIDS):
            if MEMBERS[code, member]:
                total += nats[member] * BACKGROUND[member]
                weight += BACKGROUND[member]
        nats[code] = total / weight if weight else -np.inf


@inlined
def local_transitions(probabilities: np.ndarray, transitions: np.ndarray) -> None:
    """Copy a profile's transitions, but none from its last node. Entry follows each match state's occupancy."""
    length = len(transitions)
    total = f32(0)
    occupancy = f32(1)
    for node in range(length):
        before = probabilities[node]
        occupancy = f32(occupancy * (before[MM] + before[MI]) + (1.0 - occupancy) * before[DM])
        transitions[node, ENTRY] = occupancy
        total += occupancy * f32(length - node)
        for transition in range(ENTRY if node < length - 1 else 0):
            transitions[node, transition] = probabilities[node + 1, transition]
    for node in range(length):
        transitions[node, ENTRY] /= total
