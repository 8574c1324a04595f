"""The tables of cytosines, in Bismark's formats or as TSV, and its report of the M-bias."""

from collections.abc import Iterator

import numpy as np

from gpubio.align.data.genome import Genome
from gpubio.align.data.planes import C, G, N, T, base_at
from gpubio.align.method.m_bias import CHG, CHH, CONTEXTS, CPG, UNKNOWN_CONTEXT, Tallies
from gpubio.align.options.methylation import BEDGRAPH, COVERAGE, REPORT, TSV, CytosineTable
from gpubio.align.writing.fields import (
    SLACK,
    Names,
    address_of,
    get8,
    i64,
    packed,
    put8,
    put32,
    put_number,
    put_text,
    read_only,
)
from gpubio.runtime.compute.jit import exact_helper, inlined, kernel

HEADERS = {
    BEDGRAPH: b"track type=bedGraph\n",
    TSV: b"sequence\tposition\tstrand\tcontext\tpercent\tmethylated\tunmethylated\n",
}
LINE_BYTES_BESIDE_NAME = 96
TEXT_BYTES = 2**22

_CONTEXT_NAMES = np.array([packed(name) for name in CONTEXTS[:UNKNOWN_CONTEXT]])
_M_BIAS_COLUMNS = "position\tcount methylated\tcount unmethylated\t% methylation\tcoverage"
_BISMARKS_CPG = packed("CG")
_LETTERS = packed("ACGTN")
_TAB, _NEWLINE, _POINT, _ZERO, _PLUS, _MINUS = b"\t\n.0+-"


@exact_helper
def _put_percent(at: int, part: int, whole: int) -> int:
    """Write a percentage to 15 significant digits, as Bismark does."""
    units = 100 * part // whole
    rest = 100 * part % whole
    at = put_number(at, units)
    if not rest:
        return at
    at = put8(at, _POINT)
    digits = units
    while rest and digits < 10**14:
        digit = 10 * rest // whole
        rest = 10 * rest % whole
        at = put8(at, _ZERO + digit)
        digits = 10 * digits + digit
    if 2 * rest >= whole:
        # It would take 10^13 calls on one cytosine for this to carry past the point.
        while get8(at - 1) == _ZERO + 9:
            at -= 1
        put8(at - 1, get8(at - 1) + 1)
    while get8(at - 1) == _ZERO:
        at -= 1
    return at


@inlined
def _base_after(planes: np.ndarray, place: int, distance: int, is_top: bool) -> int:
    """Return a later base along the cytosine's own strand.

    It is N for any other letter, and past the sequence's end.
    """
    base = base_at(planes, place + distance if is_top else place - distance)
    if base >= N:
        return N
    return base if is_top else T - base


@exact_helper
def _surroundings(planes: np.ndarray, place: int) -> tuple[int, int, int]:
    """Return a place's context, the sign of its cytosine's strand, and the three letters from there."""
    base = base_at(planes, place)
    if base != C and base != G:
        return UNKNOWN_CONTEXT, 0, 0
    second = _base_after(planes, place, i64(1), base == C)
    third = _base_after(planes, place, i64(2), base == C)
    if second == G:
        context = CPG
    elif second == N or third == N:
        context = UNKNOWN_CONTEXT
    else:
        context = CHG if third == G else CHH
    letters = (_LETTERS >> 8 * C & 255) | (_LETTERS >> 8 * second & 255) << 8 | (_LETTERS >> 8 * third & 255) << 16
    return context, _PLUS if base == C else _MINUS, letters


@inlined
def _put_counts(at: int, methylated: int, unmethylated: int) -> int:
    return put_number(put8(put_number(at, methylated), _TAB), unmethylated)


@inlined
def _put_three(at: int, letters: int) -> int:
    return put32(at, letters) - 1


@kernel
def format_lines(
    out: np.ndarray,
    enough: int,
    counts: np.ndarray,
    first: int,
    layout: int,
    has_all_contexts: bool,
    is_merged: bool,
    planes: np.ndarray,
    starts: np.ndarray,
    names: np.ndarray,
    ends: np.ndarray,
) -> tuple[int, int]:
    """Write lines until there are ``enough`` bytes. Returns the number of places done and of bytes written.

    ``counts`` holds the unmethylated and then the methylated calls at each place from ``first``. It must not end
    within a CpG.
    """
    at = address_of(out)
    done = 0
    sequence = 0
    context = strand = letters = 0
    while 2 * done < len(counts) and at - address_of(out) < enough:
        place = first + done
        unmethylated = counts[2 * done]
        methylated = counts[2 * done + 1]
        done += 1
        width = 1
        if is_merged and done < len(counts) // 2:
            has_calls = methylated + unmethylated + counts[2 * done] + counts[2 * done + 1] > 0
            if has_calls and base_at(planes, place) == C and base_at(planes, place + 1) == G:
                unmethylated += counts[2 * done]
                methylated += counts[2 * done + 1]
                done += 1
                width = 2
        calls = methylated + unmethylated
        if not calls and layout != REPORT:
            continue
        if layout == TSV or layout == REPORT or is_merged:  # noqa: SIM109
            context, strand, letters = _surroundings(planes, place)
            if context > (CHH if has_all_contexts else CPG):
                continue
        while sequence + 1 < len(starts) and starts[sequence + 1] <= place:
            sequence += 1
        position = place - starts[sequence] + 1
        at = put8(put_text(at, address_of(names) + ends[sequence], ends[sequence + 1] - ends[sequence]), _TAB)
        at = put8(put_number(at, position - (layout == BEDGRAPH)), _TAB)
        if layout == BEDGRAPH:
            at = _put_percent(put8(put_number(at, position + width - 1), _TAB), methylated, calls)
        elif layout == COVERAGE:
            at = put8(put_number(at, position + width - 1), _TAB)
            at = _put_counts(put8(_put_percent(at, methylated, calls), _TAB), methylated, unmethylated)
        elif layout == TSV:
            at = put8(put8(at, strand if width == 1 else _POINT), _TAB)
            at = put8(_put_three(at, _CONTEXT_NAMES[context]), _TAB)
            at = _put_counts(put8(_put_percent(at, methylated, calls), _TAB), methylated, unmethylated)
        else:
            at = put8(put8(at, strand), _TAB)
            at = put8(_put_counts(at, methylated, unmethylated), _TAB)
            at = put32(at, _BISMARKS_CPG) - 2 if context == CPG else _put_three(at, _CONTEXT_NAMES[context])
            at = _put_three(put8(at, _TAB), letters)
        at = put8(at, _NEWLINE)
    return done, at - address_of(out)


def lines_of(
    table: CytosineTable, counts: np.ndarray, first: int, genome: Genome, names: Names
) -> Iterator[memoryview]:
    """Yield a region's text in parts, each of which overwrites the last. The arguments are as for ``format_lines``."""
    text = np.empty(TEXT_BYTES + names.longest + LINE_BYTES_BESIDE_NAME + SLACK, np.uint8)
    form = table.layout, table.has_all_contexts, table.is_merged
    reference = read_only(genome.planes), read_only(genome.starts), names.text, names.ends
    while len(counts):
        places, size = format_lines(text, TEXT_BYTES, counts, first, *form, *reference)
        first += places
        counts = counts[2 * places :]
        yield text[:size].data


def m_bias_report(tallies: Tallies) -> bytes:
    """Return the text of Bismark's M-bias.txt, which MultiQC reads."""
    lines = []
    has_pairs = bool(tallies.reads[1, 0])
    for mate in range(1 + has_pairs):
        cycles = np.flatnonzero(tallies.cycles[mate].any(axis=(1, 2))).max(initial=-1) + 1
        for context, name in enumerate(CONTEXTS[:UNKNOWN_CONTEXT]):
            title = f"{name} context" + f" (R{mate + 1})" * has_pairs
            lines += [title, "=" * len(title), _M_BIAS_COLUMNS]
            for cycle, (unmethylated, methylated) in enumerate(tallies.cycles[mate, :cycles, :, context].tolist(), 1):
                calls = methylated + unmethylated
                percent = f"{100 * methylated / calls:.2f}" if calls else ""
                lines.append(f"{cycle}\t{methylated}\t{unmethylated}\t{percent}\t{calls}")
            lines.append("")
    return "".join(f"{line}\n" for line in lines).encode()
