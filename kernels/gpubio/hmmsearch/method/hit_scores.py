"""From aligned envelopes to hits: the scores, corrected for biased composition, and the alignments' text."""

import math
from typing import Any

import numpy as np

from gpubio.hmmsearch.cpu.sampling import odds_of
from gpubio.hmmsearch.data.hits import DOMAIN_DTYPE, PAIR_DTYPE
from gpubio.hmmsearch.data.sequences import ALPHABET, CODES
from gpubio.hmmsearch.data.spans import DELETE, INSERT, MATCH, ODDS_PART, QUAD
from gpubio.runtime.compute.jit import exact_helper, inlined, kernel

f32: Any = np.float32
i64: Any = np.int64
f64 = np.float64

LN_2 = math.log(2)
NULL2_PRIOR_NATS = math.log(1 / 256)


def _numbers_of(dtype: np.dtype) -> np.dtype:
    return np.dtype([(name, dtype[name]) for name in dtype.names or () if not dtype[name].hasobject])


# The kernels fill the rows of hits and domains, but for their text.
PAIR_NUMBERS = _numbers_of(PAIR_DTYPE)
DOMAIN_NUMBERS = _numbers_of(DOMAIN_DTYPE)

_RESIDUES = np.frombuffer(ALPHABET.encode(), np.uint8)
_INSERTED = np.frombuffer(ALPHABET.lower().encode(), np.uint8)
_CODE_OF = np.array([ALPHABET.find(chr(byte).upper()) if byte < 128 else -1 for byte in range(256)])
_TENTHS = np.frombuffer(b"0123456789*", np.uint8)
_BLANK, _DOT, _DASH, _PLUS, END_OF_ALIGNMENT = b" .-+\n"


@kernel
def fill_null2(envelopes: np.ndarray, codes: np.ndarray, odds: np.ndarray, null2: np.ndarray) -> None:
    """Give the residues of these envelopes their null2 scores."""
    nats = np.empty(CODES, f32)
    for span in envelopes:
        for code in range(CODES):
            nats[code] = np.log(odds_of(odds, span.odds, 1, code))
        for at in range(span.residues, span.residues + span.length):
            null2[np.uint64(at)] = nats[codes[np.uint64(at)]]


@exact_helper
def _bias_nats(null2_nats: Any) -> Any:
    """Return ln(1 + e^x), with x the evidence for null2. HMMER looks it up in steps of a thousandth."""
    evidence = f32(NULL2_PRIOR_NATS + null2_nats)
    larger = max(evidence, f32(0))
    if not abs(evidence) < f32(15.7):
        return larger
    return larger + f32(math.log(1 + math.exp(-int(abs(evidence) * f32(1000)) / 1000)))


@inlined
def _bits(nats: Any, null: Any) -> Any:
    return f32((nats - null) / LN_2)


@inlined
def _ln_p(bits: Any, profile: Any) -> float:
    return 0.0 if bits < profile.tau else -profile.slope * (bits - profile.tau)


@inlined
def _compensated_sum(values: np.ndarray) -> Any:
    total = lost = f32(0)
    for value in values:
        added = value - lost
        lost = (total + added - total) - added
        total += added
    return total


@kernel
def score_hits(
    targets: np.ndarray,
    nulls: np.ndarray,
    profiles: np.ndarray,
    envelopes: np.ndarray,
    null2: np.ndarray,
    has_null2: bool,
    pairs: np.ndarray,
    domains: np.ndarray,
) -> None:
    """Fill in ``pairs`` and ``domains``. Each pair has a row in the first three arrays, and each domain an envelope."""
    first = 0
    for index, pair in enumerate(pairs):
        target = targets[index]
        null = nulls[index]
        flank_nats = math.log(f64(f32(target.length) / f32(target.length + 3)))
        summed = summed_null2 = f32(0)
        covered = last_end = 0
        for number in range(pair.domains):
            span = envelopes[first + number]
            domain = domains[first + number]
            correction = f32(0)
            for value in null2[span.residues : span.residues + span.length] if has_null2 else null2[:0]:
                correction += value
            if span.nats - correction > 0:
                summed += span.nats
                summed_null2 += correction
                covered += span.length
            bias = _bias_nats(correction) if has_null2 else f32(0)
            domain.score = _bits(f32(span.nats + (target.length - span.length) * flank_nats), null + bias)
            domain.bias = bias * (1 / LN_2)
            domain.ln_p = _ln_p(domain.score, profiles[index])
            domain.accuracy = f64(span.expected) / span.length
            before = span.residues - target.residues
            domain.env_from = before + 1
            domain.env_to = before + span.length
            domain.ali_from = before + span.ali_from
            domain.ali_to = before + span.ali_to
            domain.profile_from = span.profile_from
            domain.profile_to = span.profile_to
            domain.annotations = profiles[index].annotations
            pair.overlaps += before < last_end
            last_end = domain.env_to
            if domain.score > domains[first + pair.best_domain].score:
                pair.best_domain = number
        first += pair.domains

        # The score is that of the whole target, or that of its good domains together if that is higher.
        nats = target.nats
        bias = summed_bias = f32(0)
        if has_null2:
            bias = _bias_nats(_compensated_sum(null2[target.residues : target.residues + target.length]))
            summed_bias = _bias_nats(summed_null2)
        summed = f32(summed + (target.length - covered) * flank_nats)
        if covered and _bits(summed, null + summed_bias) > _bits(nats, null + bias):
            nats = summed
            bias = summed_bias
        pair.score = _bits(nats, null + bias)
        pair.bias = _bits(nats, null) - f32(pair.score)
        pair.ln_p = _ln_p(pair.score, profiles[index])


@kernel
def write_alignments(
    envelopes: np.ndarray,
    letter_starts: np.ndarray,
    annotation_counts: np.ndarray,
    columns: np.ndarray,
    codes: np.ndarray,
    tables: np.ndarray,
    letters: np.ndarray,
    text: np.ndarray,
) -> None:
    """Write the ``lines`` of each ``DomainRecord``, and ``END_OF_ALIGNMENT``, into ``text``, which starts as zeros."""
    start = 0
    for index, span in enumerate(envelopes):
        width = span.count + 1
        annotations = annotation_counts[index]
        node = span.profile_from - 2
        residue = span.residues + span.ali_from - 2
        for column in range(span.count):
            state, tenths = divmod(i64(columns[span.items + span.count - 1 - column]), 16)
            node += state != INSERT
            residue += state != DELETE
            at = start + column
            letter = _DOT
            for line in range(annotations + 1):
                letter = _DOT if state == INSERT else letters[letter_starts[index] + line * span.nodes + node]
                text[at] = letter
                at += width
            code = codes[residue]
            lane, vector = divmod(np.uint32(node), np.uint32(span.vectors))
            is_likely = tables[span.table + (ODDS_PART + code * QUAD) * span.vectors + vector * QUAD + lane] > 1
            text[at] = (
                _BLANK if state != MATCH else letter if _CODE_OF[letter] == code else _PLUS if is_likely else _BLANK
            )
            text[at + width] = _DASH if state == DELETE else _INSERTED[code] if state == INSERT else _RESIDUES[code]
            text[at + 2 * width] = _DOT if state == DELETE else _TENTHS[tenths]
        start += (annotations + 4) * width
        text[start - 1] = END_OF_ALIGNMENT
