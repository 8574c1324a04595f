"""Profiles and targets in the terms of the filters: local, multi-hit, and rounded exactly as HMMER rounds them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpubio.hmmsearch.data.sequences import ALPHABET, Batch
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.compute.jit import inlined, kernel

f32 = np.float32

AMINO_ACIDS = 20
CODES = len(ALPHABET)
BACKGROUND = np.array(
    [
        *(0.0787945, 0.0151600, 0.0535222, 0.0668298, 0.0397062, 0.0695071, 0.0229198, 0.0590092, 0.0594422, 0.0963728),
        *(0.0237718, 0.0414386, 0.0482904, 0.0395639, 0.0540978, 0.0683364, 0.0540687, 0.0673417, 0.0114135, 0.0304133),
    ],
    f32,
)
_AMBIGUOUS = {"B": "DN", "J": "IL", "Z": "EQ", "O": "K", "U": "C", "X": ALPHABET[:AMINO_ACIDS]}
MEMBERS = np.array([[one in _AMBIGUOUS.get(code, code) for one in ALPHABET[:AMINO_ACIDS]] for code in ALPHABET])

# MSV counts thirds of a bit, and Viterbi 500ths. Each starts from a base, and pays to end one hit and go on.
MSV_SCALE = f32(3 / math.log(2))
MSV_BASE = 190
MSV_END = 3
MSV_TOP = 255
VITERBI_SCALE = f32(500 / math.log(2))
VITERBI_BASE = 12000
VITERBI_END = 500
VITERBI_TOP = 32767
NEVER = -32768

# A node's moves: seven that lead out of it, in the order of an HMM file, and starting a hit there. REACH is the most by
# which a deletion that goes on past the node can beat starting afresh.
MM, MI, MD, IM, II, DM, DD, ENTRY, REACH = range(9)
MOVES = 9


class Scores(NamedTuple):
    """Of several profiles, end to end. Tables by node have a last row that matches nothing, for padding."""

    starts: np.ndarray
    """Each profile's first node, and the end of the last."""
    gains: np.ndarray
    """int16, nodes x codes: for SSV and MSV."""
    matches: np.ndarray
    """int16, nodes x codes: for Viterbi."""
    moves: np.ndarray
    """int16, nodes x MOVES."""
    odds: np.ndarray
    """float32, nodes x codes: for Forward."""
    chances: np.ndarray
    """float32, nodes x MOVES."""
    best_gains: np.ndarray
    """int32, by profile: what HMMER adds to keep its bytes positive, which sets where they overflow."""
    entry_costs: np.ndarray
    """int32, by profile: for SSV and MSV."""
    compositions: np.ndarray
    """float32, profiles x codes: odds for the bias filter; NaN if the profile gives none."""

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)


class Targets(NamedTuple):
    """A batch on the device."""

    codes: DeviceArray
    """With 16 bytes to spare, since kernels read ahead."""
    starts: DeviceArray
    longest_first: DeviceArray
    msv_costs: DeviceArray
    """int32: of leaving the flank, which depends on the length."""
    viterbi_costs: DeviceArray

    @classmethod
    def of(cls, batch: Batch) -> "Targets":
        leaving = np.log(f32(3) / (batch.lengths + 3).astype(f32), dtype=float).astype(f32)
        costs = (
            np.floor(0.5 - (scale * leaving).astype(float)).astype(np.int32) for scale in (MSV_SCALE, VITERBI_SCALE)
        )
        order = np.argsort(-batch.lengths, kind="stable").astype(np.int32)
        return cls(np.append(batch.codes, np.zeros(16, np.uint8)), batch.starts, order, *costs)


def null_scores(lengths: np.ndarray) -> np.ndarray:
    """In nats, of unrelated sequences of these lengths."""
    stay = (np.maximum(lengths, 1).astype(f32) / (np.maximum(lengths, 1) + 1).astype(f32)).astype(float)
    return (lengths * np.log(stay) + np.log(1 - stay)).astype(f32)


def scores_of(hmms: Sequence[Any], for_ranges: Any) -> Scores:
    starts = np.cumsum([0, *(hmm.M for hmm in hmms)])
    rows = starts[-1] + 1
    by_node = [np.full((rows, width), NEVER, np.int16) for width in (CODES, CODES, MOVES)]
    by_node += [np.zeros((rows, width), f32) for width in (CODES, MOVES)]
    given = np.array([np.full(AMINO_ACIDS, np.nan) if (mean := hmm.composition) is None else mean for hmm in hmms], f32)
    shares = MEMBERS @ BACKGROUND
    compositions = np.where(shares > 0, given @ MEMBERS.T / np.where(shares > 0, shares, 1), 1).astype(f32)
    scores = Scores._make([starts, *by_node, *np.zeros((2, len(hmms)), np.int32), compositions])
    emissions = np.concatenate([np.asarray(hmm.match_emissions) for hmm in hmms])
    transitions = np.concatenate([np.asarray(hmm.transition_probabilities) for hmm in hmms])
    for_ranges(lambda first, last: _configure(emissions, transitions, scores, first, last), len(hmms), 16)
    return scores


@inlined
def _rounded(scale: Any, nats: Any) -> int:
    """Half away from zero, and to no less than ``NEVER``."""
    scaled = np.float64(scale * f32(nats))
    return int(max(NEVER, min(VITERBI_TOP, math.copysign(np.floor(abs(scaled) + 0.5), scaled))))


@kernel
def _configure(emissions: np.ndarray, transitions: np.ndarray, scores: Scores, first: int, last: int) -> None:
    """``emissions`` and ``transitions`` have a row for each profile's node 0 too."""
    nats = np.empty(CODES, f32)
    for profile in range(first, last):
        start = scores.starts[profile]
        end = scores.starts[profile + 1]
        best = 0
        for node in range(start, end):
            _match_scores(emissions[node + profile + 1], nats)
            for code in range(CODES):
                scores.gains[node, code] = _rounded(MSV_SCALE, nats[code])
                scores.matches[node, code] = _rounded(VITERBI_SCALE, nats[code])
                scores.odds[node, code] = math.exp(nats[code])
                best = max(best, scores.gains[node, code] if code < AMINO_ACIDS else 0)
        for node in range(start, end):
            for code in range(CODES):
                scores.gains[node, code] = max(scores.gains[node, code], best - MSV_TOP)
        chances = scores.chances[start:end]
        moves = scores.moves[start:end]
        length = end - start
        _move_chances(transitions[start + profile : end + profile + 1], chances)
        for node in range(length):
            for move in range(MOVES):
                moves[node, move] = _rounded(VITERBI_SCALE, np.log(np.float64(chances[node, move])))
            moves[node, II] = min(moves[node, II], -1)  # or an insertion could go on for free
        for node in range(length - 3, -1, -1):
            onward = max(moves[node + 1, DM] - moves[node + 2, ENTRY], moves[node + 1, REACH])
            moves[node, REACH] = max(NEVER, min(VITERBI_TOP, moves[node, DD] + onward))
        scores.best_gains[profile] = best
        scores.entry_costs[profile] = -_rounded(MSV_SCALE, np.log(np.float64(f32(2) / (f32(length) * f32(length + 1)))))


@inlined
def _match_scores(emitted: np.ndarray, nats: np.ndarray) -> None:
    """An ambiguous code gets the mean of its members' scores, weighted by how common they are."""
    for code in range(AMINO_ACIDS):
        nats[code] = np.log(np.float64(emitted[code]) / BACKGROUND[code])
    for code in range(AMINO_ACIDS, CODES):
        total = weight = f32(0)
        for member in range(AMINO_ACIDS):
            if MEMBERS[code, member]:
                total = total + nats[member] * BACKGROUND[member]
                weight = weight + BACKGROUND[member]
        nats[code] = total / weight if weight else -np.inf


@inlined
def _move_chances(transitions: np.ndarray, chances: np.ndarray) -> None:
    """A hit is as likely to start at a node as the profile is to use it, and nothing leads on from the last."""
    length = len(chances)
    total = f32(0)
    used = f32(1)
    for node in range(length):
        before = transitions[node]
        used = f32(used * (before[MM] + before[MI]) + (1.0 - used) * before[DM])
        chances[node, ENTRY], total = used, total + used * f32(length - node)
        for move in range(ENTRY if node < length - 1 else 0):
            chances[node, move] = transitions[node + 1, move]
    for node in range(length):
        chances[node, ENTRY] /= total
