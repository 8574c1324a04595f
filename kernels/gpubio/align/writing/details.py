"""What SAM and BAM both need to know of each record beyond its row, and how much room they will take."""

import numpy as np

from gpubio.align.data.alignments import (
    C_TO_T,
    DELETION,
    FIRST,
    HARD_CLIP,
    INSERTION,
    MATCH,
    REVERSE,
    SECOND,
    SECONDARY,
    SOFT_CLIP,
    SUPPLEMENTARY,
    UNMAPPED,
)
from gpubio.align.writing.fields import address_of, i64, packed, put8, put16, put_cigar, put_number, put_text
from gpubio.runtime.compute.jit import inlined, kernel

_ADDRESSES = ("name", "bases", "qualities", "cigar", "md", "xm", "sa", "xa", "tags")
_COUNTS = (
    "name_length",
    "length",
    "skipped",
    "operations",
    "md_length",
    "sa_length",
    "xa_length",
    "tags_length",
    "edits",
)
DETAIL = np.dtype(
    [(name, "i8") for name in _ADDRESSES]
    + [(name, "i4") for name in _COUNTS]
    + [("library", "i4"), ("flag", "i2"), ("mapq", "u1"), ("strand", "u1"), ("clip", "u1")],
    align=True,
)
"""The addresses and lengths of a record's variable fields. An address is 0 where there is no such field.

``bases``, ``qualities`` and ``length`` leave out what is hard-clipped, of which ``skipped`` bases come before SEQ.
"""

_FIXED_BYTES = 256
"""This is more than a record's numbers, separators and tag names take in either format."""
_OPERATION_BYTES = 10
_SA_FIXED_BYTES = 32
_COMMA = ord(",")
_SEMICOLON = ord(";")
_PLUS = packed("+,")
_MINUS = packed("-,")


@kernel
def describe(
    details: np.ndarray,
    rows: np.ndarray,
    cigars: np.ndarray,
    text: np.ndarray,
    fields: np.ndarray,
    lengths: np.ndarray,
    sequence_lengths: np.ndarray,
    keeps_bases: np.ndarray,
    longest_name: int,
) -> tuple[int, int, int, int]:
    """Fill in the details, and return four numbers.

    The first is the first row that contradicts its read or sequence, or -1. The others are the most bytes that the MD
    tags, the SA tags and the rest of the records can take. The rest leaves out RG, XM, XA, copied tags and the
    operations that = and X add. ``keeps_bases`` says for each sequence whether all its records have soft clips.
    """
    md_bytes = sa_bytes = other_bytes = parts = parts_bytes = 0
    for row in range(len(rows)):
        record = rows[row]
        detail = details[row]
        field = fields[record["read"]]
        length = lengths[record["read"]]
        operations = 0 if record["flag"] & UNMAPPED else record["operations"]
        in_read = in_reference = before = after = 0
        for index in range(record["cigar"], record["cigar"] + operations):
            operation = cigars[index] & 15
            count = i64(cigars[index] >> 4)
            in_read += 0 if operation == DELETION else count
            in_reference += count if operation == MATCH or operation == DELETION else 0  # noqa: SIM109
            if operation == SOFT_CLIP and index == record["cigar"]:
                before = count
            elif operation == SOFT_CLIP and in_read == length:
                after = count
            elif operation > max(INSERTION, DELETION):
                return row, 0, 0, 0
        if not record["flag"] & UNMAPPED and not (
            in_read == length
            and in_reference == record["span"]
            and 0 <= record["sequence"] < len(sequence_lengths)
            and 0 <= record["position"] <= sequence_lengths[record["sequence"]] - in_reference
        ):
            return row, 0, 0, 0

        detail["flag"] = record["flag"]
        detail["strand"] = record["flag"] & REVERSE != 0
        detail["clip"] = HARD_CLIP
        detail["mapq"] = record["mapq"]
        if not record["flag"] & (SUPPLEMENTARY | SECONDARY) or keeps_bases[record["sequence"]]:
            detail["clip"] = SOFT_CLIP
            before = 0
            after = 0
        if not record["flag"] & SUPPLEMENTARY:
            parts = 0
            parts_bytes = 0
        first = address_of(text) + (after if detail["strand"] else before)
        detail["name"] = address_of(text) + field["name"]
        detail["name_length"] = field["name_length"]
        detail["bases"] = first + field["bases"]
        detail["length"] = 0 if record["flag"] & SECONDARY else length - before - after
        detail["skipped"] = before
        detail["qualities"] = first + field["qualities"] if field["qualities"] >= 0 else 0
        detail["cigar"] = address_of(cigars) + 4 * record["cigar"]
        detail["operations"] = operations
        detail["xm"] = detail["sa_length"] = detail["xa_length"] = detail["tags_length"] = 0

        cigar_bytes = _OPERATION_BYTES * operations
        own_bytes = _SA_FIXED_BYTES + longest_name + cigar_bytes
        sa_bytes += parts_bytes + parts * own_bytes
        parts += 1
        parts_bytes += own_bytes
        md_bytes += 2 * (in_reference + operations) + 1
        other_bytes += _FIXED_BYTES + field["name_length"] + 2 * (length + longest_name) + cigar_bytes
        if record["mate"] >= 0:
            other_bytes += _OPERATION_BYTES * max(0, rows[record["mate"]]["operations"])
    return -1, md_bytes, sa_bytes, other_bytes


@inlined
def shows_c_to_t(record: np.void) -> bool:
    """Whether the read, as it was sequenced, has T for C rather than A for G: Bismark's XR."""
    return (record["conversion"] == C_TO_T) != (record["flag"] & REVERSE != 0)


@kernel
def use_bismark_flags(details: np.ndarray, rows: np.ndarray) -> None:
    """For the complementary strands, swap the mates' numbers or invert a single read's strand, as Bismark does."""
    for row in range(len(rows)):
        record = rows[row]
        if record["mate"] < 0:
            if not record["flag"] & UNMAPPED and not shows_c_to_t(record):
                details[row]["flag"] ^= REVERSE
            continue
        # One mate decides for both, so that a pair always keeps a first and a second.
        first = rows[rows[record["mate"]]["mate"]]
        second = rows[record["mate"]]
        if first["flag"] & SECOND:
            first, second = second, first
        if first["flag"] & UNMAPPED:
            is_complementary = not second["flag"] & UNMAPPED and shows_c_to_t(second)
        else:
            is_complementary = not shows_c_to_t(first)
        if is_complementary:
            details[row]["flag"] ^= FIRST | SECOND


@kernel
def list_other_parts(
    out: np.ndarray, details: np.ndarray, rows: np.ndarray, cigars: np.ndarray, names: np.ndarray, ends: np.ndarray
) -> None:
    """Write the SA tags. The name of sequence i is ``names[ends[i]:ends[i + 1]]``."""
    at = address_of(out)
    first = 0
    for row in range(len(rows)):
        if not rows[row]["flag"] & SUPPLEMENTARY:
            first = row
        details[row]["sa"] = at
        other = first
        while other == first or (other < len(rows) and rows[other]["flag"] & SUPPLEMENTARY):
            if other != row:
                part = rows[other]
                name = ends[rows[other]["sequence"]]
                at = put8(put_text(at, address_of(names) + name, ends[part["sequence"] + 1] - name), _COMMA)
                at = put8(put_number(at, part["position"] + 1), _COMMA)
                at = put16(at, _MINUS if details[other]["flag"] & REVERSE else _PLUS)
                cigar = address_of(cigars) + 4 * part["cigar"]
                at = put8(put_cigar(at, cigar, i64(part["operations"]), i64(SOFT_CLIP)), _COMMA)
                at = put8(put_number(at, i64(part["mapq"])), _COMMA)
                at = put8(put_number(at, i64(details[other]["edits"])), _SEMICOLON)
            other += 1
        details[row]["sa_length"] = at - details[row]["sa"]


def bytes_to_list(alternatives: np.ndarray, longest_name: int) -> int:
    return len(alternatives) * (_SA_FIXED_BYTES + longest_name) + _OPERATION_BYTES * int(
        alternatives["operations"].sum()
    )


@kernel
def list_alternatives(
    out: np.ndarray, details: np.ndarray, alternatives: np.ndarray, own: np.ndarray, names: np.ndarray, ends: np.ndarray
) -> None:
    """Write the XA tags. ``own`` has the details of the alternatives."""
    at = address_of(out)
    for row in range(len(alternatives)):
        other = alternatives[row]
        detail = details[other["listed_by"]]
        if not detail["xa_length"]:
            detail["xa"] = at
        name = ends[other["sequence"]]
        at = put8(put_text(at, address_of(names) + name, ends[other["sequence"] + 1] - name), _COMMA)
        at = put8(put_number(put8(at, _MINUS if other["flag"] & REVERSE else _PLUS), other["position"] + 1), _COMMA)
        at = put8(put_cigar(at, own[row]["cigar"], i64(other["operations"]), i64(SOFT_CLIP)), _COMMA)
        at = put8(put_number(at, i64(own[row]["edits"])), _SEMICOLON)
        detail["xa_length"] = at - detail["xa"]
