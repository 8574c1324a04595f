"""Records as SAM's text and in BAM's binary form. One function writes the tags of both."""

import numpy as np

from gpubio.align.data.alignments import C_TO_T, FIRST, SECONDARY, SOFT_CLIP, UNMAPPED
from gpubio.align.writing.details import shows_c_to_t
from gpubio.align.writing.fields import (
    LETTERS,
    NIBBLES,
    WIDTH,
    address_of,
    boolean,
    fill,
    get32,
    i64,
    move_nibbles,
    packed,
    put8,
    put16,
    put32,
    put64,
    put_cigar,
    put_number,
    put_strand,
    put_text,
    translate_bases,
)
from gpubio.runtime.compute.jit import exact_helper, inlined, kernel

ALIGNMENT_TAGS = ("NM", "MD", "MC", "MQ", "AS", "XS", "SA", "XA", "pa")
BISULFITE_TAGS = ("XM", "XR", "XG", "YS")
_NM, _MD, _MC, _MQ, _AS, _XS, _SA, _XA, _PA = map(packed, ALIGNMENT_TAGS)
_XM, _XR, _XG, _YS = map(packed, BISULFITE_TAGS)
_RG, _CT, _GA, _CTOT, _CTOB = map(packed, ("RG", "CT", "GA", "CTOT", "CTOB"))
_SAM_FLOAT = packed("\t\0\0:f:")
_BAM_FLOAT = packed("\0\0f")
_SAM_NUMBER = packed("\t\0\0:i:")
_SAM_TEXT = packed("\t\0\0:Z:")
_BAM_BYTE = packed("\0\0C")
_BAM_INTEGER = packed("\0\0i")
_BAM_TEXT = packed("\0\0Z")


_TAB, _NEWLINE, _NOTHING, _SAME, _POINT = b"\t\n*=."


WINDOW_BITS = 14
BAI_DEPTH = 5
"""The smallest bins of an index hold 2^14 bases, and BAI has this many levels of bins that are each 8 times as wide."""
PHRED_OFFSET = 33
NO_QUALITY = 0xFF
SEQUENCE = 4
POSITION = 8
NAME_LENGTH = 12
OPERATIONS = 16
FLAG = 18
LENGTH = 20
NAME = 36
"""The offsets of a record's fields. A record starts with the number of its other bytes."""


@exact_helper
def _put_integer(at: int, name: int, value: int, is_bam: bool) -> int:
    if not is_bam:
        return put_number(put64(at, _SAM_NUMBER | name << 8) - 2, value)
    if 0 <= value < 256:
        return put32(at, _BAM_BYTE | name | value << 24)
    return put64(at, _BAM_INTEGER | name | value << 24) - 1


@exact_helper
def _put_thousandths(at: int, name: int, value: int, is_bam: bool) -> int:
    if is_bam:
        return put32(put32(at, _BAM_FLOAT | name) - 1, np.float32(value / 1000).view(np.int32))
    point = put_number(put64(at, _SAM_FLOAT | name << 8) - 2, value // 1000)
    end = put_number(point, 1000 + value % 1000)
    put8(point, _POINT)
    return end


@inlined
def _open(at: int, name: int, is_bam: bool) -> int:
    return put64(at, _BAM_TEXT | name if is_bam else _SAM_TEXT | name << 8) - (5 if is_bam else 2)


@inlined
def _close(at: int, is_bam: bool) -> int:
    put8(at, 0)
    return at + is_bam


@exact_helper
def put_tags(
    at: int, record: np.void, detail: np.void, mate: np.void, group: int, group_length: int, is_bam: bool
) -> int:
    """Write all tags of a record. ``mate`` is the detail of its mate, and is ignored for a single read."""
    is_mapped = not record["flag"] & UNMAPPED
    if is_mapped:
        at = _put_integer(at, i64(_NM), i64(detail["edits"]), is_bam)
        at = _close(put_text(_open(at, i64(_MD), is_bam), detail["md"], i64(detail["md_length"])), is_bam)
    if detail["xm"]:
        at = _close(put_text(_open(at, i64(_XM), is_bam), detail["xm"], i64(detail["length"])), is_bam)
        at = _close(put16(_open(at, i64(_XR), is_bam), _CT if shows_c_to_t(record) else _GA), is_bam)
        at = _close(put16(_open(at, i64(_XG), is_bam), _CT if record["conversion"] == C_TO_T else _GA), is_bam)
        if record["mate"] >= 0 and (detail["flag"] ^ record["flag"]) & FIRST:  # the mates' numbers are Bismark's
            at = _close(put32(_open(at, i64(_YS), is_bam), _CTOT if record["conversion"] == C_TO_T else _CTOB), is_bam)
    if record["mate"] >= 0 and mate["operations"]:
        at = _open(at, i64(_MC), is_bam)
        at = _close(put_cigar(at, mate["cigar"], i64(mate["operations"]), i64(mate["clip"])), is_bam)
    if record["mate"] >= 0:
        at = _put_integer(at, i64(_MQ), i64(mate["mapq"]), is_bam)
    if is_mapped:
        at = _put_integer(at, i64(_AS), i64(record["score"]), is_bam)
    if is_mapped and not record["flag"] & SECONDARY:
        at = _put_integer(at, i64(_XS), i64(record["suboptimal_score"]), is_bam)
    if detail["sa_length"]:
        at = _close(put_text(_open(at, i64(_SA), is_bam), detail["sa"], i64(detail["sa_length"])), is_bam)
    if record["alt_score"] and not record["flag"] & SECONDARY:
        at = _put_thousandths(at, i64(_PA), round(1000 * record["score"] / record["alt_score"]), is_bam)
    if detail["xa_length"]:
        at = _close(put_text(_open(at, i64(_XA), is_bam), detail["xa"], i64(detail["xa_length"])), is_bam)
    at = put_text(at, detail["tags"], i64(detail["tags_length"]))
    if group_length:
        at = _close(put_text(_open(at, i64(_RG), is_bam), group, group_length), is_bam)
    return at


@exact_helper
def _put_name(at: int, names: np.ndarray, ends: np.ndarray, sequence: int) -> int:
    if sequence < 0:
        return put8(at, _NOTHING)
    return put_text(at, address_of(names) + ends[sequence], ends[sequence + 1] - ends[sequence])


@kernel
def format_sam(
    out: np.ndarray, details: np.ndarray, rows: np.ndarray, names: np.ndarray, ends: np.ndarray, group: np.ndarray
) -> int:
    """Write the records, and return their size."""
    at = address_of(out)
    for row in range(len(rows)):
        record = rows[row]
        detail = details[row]
        mate = max(record["mate"], 0)
        mate_sequence = i64(rows[mate]["sequence"] if record["mate"] >= 0 else -1)
        length = i64(detail["length"])
        strand = i64(detail["strand"])
        none = i64(0)

        at = put8(put_text(at, detail["name"], i64(detail["name_length"])), _TAB)
        at = put8(put_number(at, i64(detail["flag"])), _TAB)
        at = put8(_put_name(at, names, ends, i64(record["sequence"])), _TAB)
        at = put8(put_number(at, record["position"] + 1), _TAB)
        at = put8(put_number(at, i64(record["mapq"])), _TAB)
        if detail["operations"]:
            at = put_cigar(at, detail["cigar"], i64(detail["operations"]), i64(detail["clip"]))
        else:
            at = put8(at, _NOTHING)
        at = put8(at, _TAB)
        at = put8(at, _SAME) if 0 <= mate_sequence == record["sequence"] else _put_name(at, names, ends, mate_sequence)
        at = put8(put_number(put8(at, _TAB), rows[mate]["position"] + 1 if mate_sequence >= 0 else 0), _TAB)
        at = put8(put_number(at, i64(record["template_length"])), _TAB)
        put_strand(at, detail["bases"], length, strand, none)
        at = put8(translate_bases(at, length, LETTERS + strand) if length else put8(at, _NOTHING), _TAB)
        if length and detail["qualities"]:
            at = put_strand(at, detail["qualities"], length, strand, none)
        else:
            at = put8(at, _NOTHING)
        at = put8(put_tags(at, record, detail, details[mate], address_of(group), len(group), boolean(False)), _NEWLINE)
    return at - address_of(out)


@inlined
def bin_of(first: int, last: int, depth: int) -> int:
    """Return the smallest of an index's nested bins that holds both positions."""
    shift = WINDOW_BITS
    bins_above = ((1 << 3 * depth) - 1) // 7
    while bins_above and first >> shift != last >> shift:
        shift += 3
        bins_above = bins_above >> 3
    return bins_above + (first >> shift) if bins_above else 0


@kernel
def encode_bam(out: np.ndarray, details: np.ndarray, rows: np.ndarray, group: np.ndarray) -> int:
    """Write the records, and return their size."""
    at = address_of(out)
    for row in range(len(rows)):
        record = rows[row]
        detail = details[row]
        start = at
        mate = max(record["mate"], 0)
        position = i64(record["position"])
        length = i64(detail["length"])
        strand = i64(detail["strand"])

        at = put32(put32(at + SEQUENCE, record["sequence"]), position)
        at = put8(put8(at, detail["name_length"] + 1), record["mapq"])
        at = put16(at, bin_of(position, position + max(record["span"], 1) - 1, i64(BAI_DEPTH)))
        at = put32(put16(put16(at, detail["operations"]), detail["flag"]), length)
        at = put32(at, rows[mate]["sequence"] if record["mate"] >= 0 else -1)
        at = put32(at, rows[mate]["position"] if record["mate"] >= 0 else -1)
        at = put32(at, record["template_length"])
        at = put8(put_text(at, detail["name"], i64(detail["name_length"])), 0)
        cigar = detail["cigar"]
        while cigar < detail["cigar"] + 4 * detail["operations"]:
            item = get32(cigar)
            at = put32(at, item - SOFT_CLIP + detail["clip"] if item & 15 == SOFT_CLIP else item)
            cigar += 4

        put_strand(at, detail["bases"], length, strand, i64(0))
        put8(translate_bases(at, length, NIBBLES + strand), 0)
        done = 0
        while done < length:
            move_nibbles(at + (done >> 1), at + done)
            done += WIDTH
        at += (length + 1) >> 1
        if detail["qualities"]:
            put_strand(at, detail["qualities"], length, strand, i64(PHRED_OFFSET))
        else:
            done = 0
            while done < length:
                fill(at + done, NO_QUALITY)
                done += WIDTH
        at = put_tags(at + length, record, detail, details[mate], address_of(group), len(group), boolean(True))
        put32(start, at - start - 4)
    return at - address_of(out)
