"""Methylation calls: Bismark's XM tag, and which of its letters count towards the run's totals and table.

XM has a letter for each cytosine that a read covers, which gives its context and whether it is methylated. A call that
counts is kept as an int64: twice its place, plus 1 if it is methylated.
"""

import numpy as np

from gpubio.align.data.alignments import (
    C_TO_T,
    DELETION,
    INSERTION,
    LOWEST_MAPQ,
    MATCH,
    SECOND,
    SECONDARY,
    SOFT_CLIP,
    SUPPLEMENTARY,
    UNMAPPED,
)
from gpubio.align.data.genome import Genome
from gpubio.align.data.planes import HIGH, LOW, PLANES, UNKNOWN, first_bits, lowest_bit, window
from gpubio.align.data.reads import Reads
from gpubio.align.options.methylation import MethylationOptions
from gpubio.align.writing.fields import (
    WIDTH,
    address_of,
    fill,
    get8,
    get32,
    get64,
    i64,
    other_than,
    packed,
    put8,
    put32,
    put64,
    put_text,
    read_only,
    room,
)
from gpubio.runtime.compute.jit import exact_helper, inlined, kernel
from gpubio.runtime.compute.scratch import Scratch

CONTEXTS = ("CpG", "CHG", "CHH", "unknown")
CALLS = "zxhuZXHU"
"""The letters of XM in the order of CONTEXTS. Capitals are methylated."""
NO_CALL = ord(".")

_FLANK = 2
_LOWER_CASE_CALLS = packed(CALLS[:4])
_CASE_BIT = 5


def work_shape(rows_per_read: int) -> tuple[int, int]:
    return rows_per_read + 3, PLANES


@exact_helper
def _copy_bases(aligned_reference: np.ndarray, offset: int, planes: np.ndarray, place: int, count: int) -> None:
    """Copy ``count`` bases from a place of the reference to an offset of ``aligned_reference``, which must be clear."""
    while count:
        step = min(count, 64 - (offset & 63))
        low, high, unknown = window(planes, place)
        kept = first_bits(step)
        shift = np.uint64(offset & 63)
        aligned_reference[offset >> 6, LOW] |= (low & kept) << shift
        aligned_reference[offset >> 6, HIGH] |= (high & kept) << shift
        aligned_reference[offset >> 6, UNKNOWN] |= (unknown & kept) << shift
        offset += step
        place += step
        count -= step


@kernel
def call_cytosines(
    out: np.ndarray,
    details: np.ndarray,
    rows: np.ndarray,
    read_planes: np.ndarray,
    rows_per_read: int,
    planes: np.ndarray,
    starts: np.ndarray,
    aligned_reference: np.ndarray,
) -> None:
    """Write each mapped record's XM tag in ``out``.

    ``aligned_reference`` is room for the reference's base opposite each aligned base of one read, and two flanks.
    """
    at = address_of(out)
    for row in range(len(rows)):
        record = rows[row]
        detail = details[row]
        if record["flag"] & UNMAPPED or not detail["length"]:
            continue
        for word in range(len(aligned_reference)):
            aligned_reference[word, LOW] = aligned_reference[word, HIGH] = aligned_reference[word, UNKNOWN] = 0
        place = starts[record["sequence"]] + record["position"]
        flank = i64(_FLANK)
        _copy_bases(aligned_reference, flank - _FLANK, planes, place - _FLANK, flank)
        aligned = clipped = 0
        for index in range(detail["operations"]):
            item = get32(detail["cigar"] + 4 * index)
            operation = item & 15
            count = item >> 4
            if operation == DELETION:
                place += count
            elif operation == MATCH:
                _copy_bases(aligned_reference, _FLANK + aligned, planes, place, count)
                aligned += count
                place += count
            elif operation == INSERTION:
                for offset in range(_FLANK + aligned, _FLANK + aligned + count):
                    aligned_reference[offset >> 6, UNKNOWN] |= np.uint64(1 << (offset & 63))
                aligned += count
            elif index == 0:
                clipped = count
        _copy_bases(aligned_reference, _FLANK + aligned, planes, place, flank)

        for done in range(0, detail["length"], WIDTH):
            fill(at + done, NO_CALL)
        # Complementing a base inverts both its planes, so the bottom strand needs no rules of its own.
        ahead, flip = (1, np.uint64(0)) if record["conversion"] == C_TO_T else (-1, ~np.uint64(0))
        read = 64 * rows_per_read * (2 * record["read"] + i64(detail["strand"])) + clipped
        for done in range(0, aligned, 64):
            low, high, unknown = window(aligned_reference, _FLANK + done)
            read_low, read_high, read_unknown = window(read_planes, read + done)
            cytosines = (low ^ flip) & ~(high ^ flip) & ~unknown
            called = i64(cytosines & (read_low ^ flip) & ~read_unknown & first_bits(aligned - done))
            methylated = i64(~(read_high ^ flip))
            low, high, next_unknown = window(aligned_reference, _FLANK + done + ahead)
            cpg = (high ^ flip) & ~(low ^ flip) & ~next_unknown
            low, high, unknown = window(aligned_reference, _FLANK + done + 2 * ahead)
            unknown = ~cpg & (next_unknown | unknown)
            chg = ~cpg & ~unknown & (high ^ flip) & ~(low ^ flip)
            ones = i64(chg | unknown)
            twos = i64(~cpg & ~chg)
            while called:
                bit = lowest_bit(np.uint64(called))
                called &= called - 1
                letter = _LOWER_CASE_CALLS >> 8 * (ones >> bit & 1 | (twos >> bit & 1) << 1)
                put8(at + clipped - detail["skipped"] + done + bit, letter ^ (methylated >> bit & 1) << _CASE_BIT)
        detail["xm"] = at
        at += detail["length"]


_KINDS = np.array([max(0, CALLS.find(chr(code))) for code in range(256)], np.uint8)
_CONTEXTS = len(CONTEXTS)


@inlined
def is_counted(record: np.void) -> bool:
    """Whether a record's calls count: it must be mapped, primary and confidently placed."""
    return not record["flag"] & (UNMAPPED | SECONDARY | SUPPLEMENTARY) and record["mapq"] >= LOWEST_MAPQ


@exact_helper
def overlap_with_first_mate(rows: np.ndarray, row: int) -> tuple[int, int]:
    """Return the range that a second mate leaves to the first, as in Bismark, counted from the record's position."""
    record = rows[row]
    mate = rows[max(0, rows[row]["mate"])]
    is_same_strand = mate["sequence"] == record["sequence"] and mate["conversion"] == record["conversion"]
    if record["flag"] & SECOND and is_same_strand and is_counted(mate):
        start = mate["position"] - record["position"]
        return start, start + mate["span"]
    return 0, 0


@exact_helper
def put_calls(
    at: int, totals: np.ndarray, listed: int, xm: int, cigar: int, operations: int, start: int, skipped: tuple[int, int]
) -> int:
    """Add one record's letters to ``totals``, and write its calls in the first ``listed`` of the CONTEXTS.

    ``totals`` is in the order of CALLS. Returns the address after the last call.
    """
    along = 0
    end = cigar + 4 * operations
    while cigar < end:
        operation = get32(cigar) & 15
        count = get32(cigar) >> 4
        cigar += 4
        if operation == DELETION:
            along += count
        elif operation == INSERTION or operation == SOFT_CLIP:  # noqa: SIM109
            xm += count
        else:
            while count:
                step = min(count, WIDTH)
                called = other_than(xm, NO_CALL) & (1 << step) - 1
                while called:
                    bit = lowest_bit(np.uint64(called))
                    called &= called - 1
                    if not skipped[0] <= along + bit < skipped[1]:
                        kind = _KINDS[np.uint64(get8(xm + bit))]
                        totals[kind] += 1
                        if kind % _CONTEXTS < listed:
                            at = put64(at, 2 * (start + along + bit) + (kind >= _CONTEXTS))
                xm += step
                along += step
                count -= step
    return at


# The fields of a payload. The CIGAR and the letters of XM follow.
_PLACE = 0
_SKIPPED = 8
_OPERATIONS = 16
_CIGAR = 20

Calls = dict[str, np.ndarray]
"""What some reads add to a run's counts. The arrays own their memory."""


class Caller:
    """Turns records into calls. It never changes, so threads may share it."""

    def __init__(self, genome: Genome, options: MethylationOptions) -> None:
        self._genome = genome
        self._listed = 0 if options.methylation is None else 3 if options.methylation_contexts == "all" else 1

    def add_tags(self, details: np.ndarray, rows: np.ndarray, reads: Reads, scratch: Scratch) -> int:
        """Give each mapped record that has bases its XM tag, and return the most bytes that the tags' letters take."""
        genome = self._genome
        size = int(details["length"].sum())
        bases = read_only(reads.planes), int(reads.rows), read_only(genome.planes), read_only(genome.starts)
        aligned_reference = scratch.array("writing facing", work_shape(reads.rows), np.uint64)
        call_cytosines(room(scratch, "XM", size), details, rows, *bases, aligned_reference)
        return size

    def payloads(self, details: np.ndarray, rows: np.ndarray, scratch: Scratch) -> np.ndarray:
        """Pack each record's calls into bytes that may be moved. Returns where each starts, and where the last ends."""
        out = room(scratch, "payloads", int((_CIGAR + 4 * details["operations"] + details["length"]).sum()))
        return _write_payloads(out, details, rows, read_only(self._genome.starts))

    def collect(self, spans: np.ndarray) -> Calls:
        """Return the calls of payloads. Each row of ``spans`` holds the first address of one, and its end."""
        totals = np.zeros(len(CALLS), np.int64)
        out = np.empty(int((spans[:, 1] - spans[:, 0]).sum()) if self._listed else 0, np.int64)
        return {"totals": totals, "calls": out[: _collect(out, totals, self._listed, spans)]}

    def calls(self, details: np.ndarray, rows: np.ndarray, scratch: Scratch) -> Calls:
        payloads = self.payloads(details, rows, scratch)
        return self.collect(np.stack([payloads[:-1], payloads[1:]], axis=1))


@kernel
def _write_payloads(out: np.ndarray, details: np.ndarray, rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
    addresses = np.empty(len(rows) + 1, np.int64)
    at = address_of(out)
    for row in range(len(rows)):
        record = rows[row]
        detail = details[row]
        addresses[row] = at
        if is_counted(record):
            skipped = overlap_with_first_mate(rows, row)
            at = put64(at, starts[record["sequence"]] + record["position"])
            at = put32(put32(put32(at, skipped[0]), skipped[1]), detail["operations"])
            at = put_text(at, detail["cigar"], 4 * i64(detail["operations"]))
            at = put_text(at, detail["xm"], i64(detail["length"]))
    addresses[len(rows)] = at
    return addresses


@kernel
def _collect(out: np.ndarray, totals: np.ndarray, listed: int, spans: np.ndarray) -> int:
    call = address_of(out)
    for item in range(len(spans)):
        at = spans[item, 0]
        if at < spans[item, 1]:
            operations = get32(at + _OPERATIONS)
            skipped = (get32(at + _SKIPPED), get32(at + _SKIPPED + 4))
            xm = at + _CIGAR + 4 * operations
            call = put_calls(call, totals, listed, xm, at + _CIGAR, operations, get64(at + _PLACE), skipped)
    return (call - address_of(out)) >> 3
