"""Converting a profile to the table that domain definition reads, in which every float equals HMMER's."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpubio.hmmsearch.data import spans
from gpubio.hmmsearch.data.hits import ANNOTATIONS
from gpubio.hmmsearch.data.profiles import DD, DM, ENTRY, II, IM, MD, MI, MM, TRANSITIONS
from gpubio.hmmsearch.data.sequences import AMINO_ACIDS, CODES
from gpubio.hmmsearch.data.spans import NULL2_PART, ODDS_PART, PLACE_TRANSITIONS, QUAD, TABLE_SIZE, Workers, in_slices
from gpubio.hmmsearch.method.scores import local_transitions, match_scores
from gpubio.runtime.compute.jit import exact_helper, inlined, kernel

f32 = np.float32

# For each transition of a place, its column among a node's transitions, and whether it leaves the node before.
_SOURCES = np.zeros((PLACE_TRANSITIONS, 2), np.int64)
_SOURCES[[spans.FROM_MATCH, spans.FROM_INSERT, spans.FROM_DELETE]] = [(MM, 1), (IM, 1), (DM, 1)]
_SOURCES[[spans.FROM_BEGIN, spans.OPEN_DELETE, spans.OPEN_INSERT], 0] = ENTRY, MD, MI
_SOURCES[[spans.EXTEND_INSERT, spans.EXTEND_DELETE], 0] = II, DD

# HMMER's exponential is that of the Cephes library: a power of 2 times this polynomial of what remains.
_POLYNOMIAL = np.array(
    [1.98756915e-4, 1.3981999507e-3, 8.3334519073e-3, 4.1665795894e-2, 0.16666665459, 0.50000001201], f32
)
_LN_2_HEAD = f32(0.693359375)
_LN_2_TAIL = f32(-2.1219444e-4)
_POWERS_OF_2 = 2.0 ** np.arange(-128, 129)
_SMALLEST_FLOAT = np.finfo(f32).tiny

PROFILE = np.dtype(
    [(name, np.int64) for name in ("table", "letters", "nodes", "annotations")] + [("tau", float), ("slope", float)]
)
"""Where a profile's table and letters begin, the flags of its annotations, and the tail of its Forward scores."""


class StripedProfile(NamedTuple):
    table: np.ndarray
    letters: bytes
    """The annotations that an alignment shows, and then the consensus. Each has a letter for each node."""
    fields: tuple[int, int, float, float]
    """The last four fields of ``PROFILE``."""


class StripedProfiles(NamedTuple):
    """Several profiles, end to end."""

    rows: np.ndarray
    tables: np.ndarray
    letters: np.ndarray


def striped(hmms: Sequence[Any], workers: Workers) -> list[StripedProfile]:
    if not hmms:
        return []
    nodes = np.array([hmm.M for hmm in hmms])
    emissions = np.concatenate([np.asarray(hmm.match_emissions) for hmm in hmms])
    probabilities = np.concatenate([np.asarray(hmm.transition_probabilities) for hmm in hmms])
    rows = np.append(0, np.cumsum(nodes + 1))
    starts = np.append(0, np.cumsum(TABLE_SIZE * spans.vectors_for(nodes)))
    tables = np.zeros(starts[-1], f32)

    def fill(part: slice) -> None:
        _fill_tables(emissions, probabilities, rows, starts, part.start, part.stop, tables)

    in_slices(workers, fill, len(hmms), 16)
    return [_described(hmm, table.copy()) for hmm, table in zip(hmms, np.split(tables, starts[1:-1]), strict=True)]


def _described(hmm: Any, table: np.ndarray) -> StripedProfile:
    lines = {"RF": _line(hmm, "reference"), "CS": _line(hmm, "consensus_structure")}
    annotations = sum(ANNOTATIONS[name] for name, line in lines.items() if line)
    statistics = hmm.evalue_parameters
    letters = b"".join([*lines.values(), _line(hmm, "consensus")])
    return StripedProfile(table, letters, (hmm.M, annotations, statistics.f_tau, statistics.f_lambda))


def joined(profiles: Sequence[StripedProfile]) -> StripedProfiles:
    tables, letters, fields = zip(*profiles, strict=True)
    rows = np.array([(0, 0, *row) for row in fields], PROFILE)
    rows["table"][1:] = np.cumsum([len(table) for table in tables[:-1]])
    rows["letters"][1:] = np.cumsum([len(lines) for lines in letters[:-1]])
    return StripedProfiles(rows, np.concatenate(tables), np.frombuffer(b"".join(letters), np.uint8))


def _line(hmm: Any, name: str) -> bytes:
    try:
        return (getattr(hmm, name) or "").encode()
    except UnicodeDecodeError as error:  # pyhmmer expects ASCII, but HMMER prints any byte
        return error.object


@exact_helper
def _exp(nats: Any) -> Any:
    if not nats >= -88:
        return f32(0)
    power = np.floor(nats * f32(1 / math.log(2)) + f32(0.5))
    rest = nats - power * _LN_2_HEAD - power * _LN_2_TAIL
    series = f32(0)
    for coefficient in _POLYNOMIAL:
        series = series * rest + coefficient
    value = f32((series * (rest * rest) + rest + f32(1)) * _POWERS_OF_2[int(power) + 128])
    return value if value >= _SMALLEST_FLOAT and power > -127 else f32(0)


@kernel
def _fill_tables(
    emissions: np.ndarray,
    probabilities: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    first: int,
    last: int,
    tables: np.ndarray,
) -> None:
    """Fill a range of tables. ``rows`` has each profile's first row in the first two arrays, which is its node 0."""
    nats = np.empty(CODES, f32)
    for profile in range(first, last):
        own = slice(rows[profile], rows[profile + 1])
        transitions = np.zeros((own.stop - own.start - 1, TRANSITIONS), f32)
        local_transitions(probabilities[own], transitions)
        _fill_table(emissions[own], transitions, nats, tables[starts[profile] : starts[profile + 1]])


@inlined
def _fill_table(emissions: np.ndarray, transitions: np.ndarray, nats: np.ndarray, table: np.ndarray) -> None:
    """HMMER takes logarithms first, and its floats keep the rounding of that."""
    nodes = len(transitions)
    vectors = len(table) // TABLE_SIZE
    for node in range(nodes):
        lane, vector = divmod(node, vectors)
        place = vector * QUAD + lane
        for kind in range(PLACE_TRANSITIONS):
            source = node - _SOURCES[kind, 1]
            if source >= 0:
                probability = np.float64(transitions[source, _SOURCES[kind, 0]])
                table[place * PLACE_TRANSITIONS + kind] = _exp(f32(np.log(probability)))
        match_scores(emissions[node + 1], nats)
        for code in range(CODES):
            odds = _exp(nats[code])
            table[(ODDS_PART + code * QUAD) * vectors + place] = odds
            if code < AMINO_ACIDS:
                table[NULL2_PART * vectors + (vector * AMINO_ACIDS + code) * QUAD + lane] = odds
