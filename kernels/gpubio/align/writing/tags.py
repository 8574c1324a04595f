"""A record's tags. One function writes them for SAM and for BAM, so the two cannot differ."""

import numpy as np

from gpubio.align.data.alignments import C_TO_T, UNMAPPED
from gpubio.align.writing.details import shows_c_to_t
from gpubio.align.writing.fields import put_cigar, put_number, put_text
from gpubio.align.writing.memory import i64, packed, put8, put16, put32, put64
from gpubio.runtime.compute.jit import exact_helper, inlined

_NM, _MD, _XM, _XR, _XG, _MC, _AS, _XS, _SA, _RG = (
    packed(name) for name in ("NM", "MD", "XM", "XR", "XG", "MC", "AS", "XS", "SA", "RG")
)
_CT = packed("CT")
_GA = packed("GA")
_SAM_NUMBER = packed("\t\0\0:i:")
_SAM_TEXT = packed("\t\0\0:Z:")
_BAM_BYTE = packed("\0\0C")
_BAM_INTEGER = packed("\0\0i")
_BAM_TEXT = packed("\0\0Z")


@exact_helper
def _put_integer(at: int, name: int, value: int, is_bam: bool) -> int:
    if not is_bam:
        return put_number(put64(at, _SAM_NUMBER | name << 8) - 2, value)
    if 0 <= value < 256:
        return put32(at, _BAM_BYTE | name | value << 24)
    return put64(at, _BAM_INTEGER | name | value << 24) - 1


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
    if record["mate"] >= 0 and mate["operations"]:
        at = _open(at, i64(_MC), is_bam)
        at = _close(put_cigar(at, mate["cigar"], i64(mate["operations"]), i64(mate["clip"])), is_bam)
    if is_mapped:
        at = _put_integer(at, i64(_AS), i64(record["score"]), is_bam)
        at = _put_integer(at, i64(_XS), i64(record["suboptimal_score"]), is_bam)
    if detail["sa_length"]:
        at = _close(put_text(_open(at, i64(_SA), is_bam), detail["sa"], i64(detail["sa_length"])), is_bam)
    if group_length:
        at = _close(put_text(_open(at, i64(_RG), is_bam), group, group_length), is_bam)
    return at
