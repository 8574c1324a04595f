"""Copying the SAM tags in a read's comment to its records, as text or in BAM's binary form."""

from collections.abc import Mapping, Sequence

import numpy as np

from gpubio.align.data.reads import Reads
from gpubio.align.writing.fields import (
    LETTERS,
    address_of,
    get8,
    get16,
    i64,
    packed,
    padded,
    put8,
    put16,
    put32,
    put_strand,
    put_text,
    read_only,
    room,
    translate_bases,
)
from gpubio.runtime.compute.jit import exact_helper, inlined, kernel
from gpubio.runtime.compute.scratch import Scratch
from gpubio.runtime.errors import InputError, quoted

COPIED, DROPPED, QUALITIES, BASES, OF_WHOLE_READ = range(5)
"""What becomes of a tag. Qualities and bases follow the strand and the clips of SEQ. Those of a whole read count its
bases, so a record that lacks some does not get them."""
_KINDS = dict.fromkeys(("OQ", "U2", "BD", "BI"), QUALITIES) | dict.fromkeys(("MM", "ML", "MN"), OF_WHOLE_READ)
_KINDS["E2"] = BASES

_TAB, _LF, _CR, _SPACE, _COLON, _COMMA, _POINT, _PLUS, _MINUS, _ZERO, _LAST_PRINTED, _EXPONENT = b"\t\n\r :,.+-0~e"
_CHARACTER, _INTEGER, _UNSIGNED, _FLOAT, _TEXT, _HEX, _ARRAY, _BYTE = b"AiIfZHBC"
_RG = packed("RG")
_VALUE = 5  # the offset of a value in XX:T:value
_CASE = 32
_WIDTHS = np.zeros(256, np.uint8)
_WIDTHS[list(b"cCsSiIf")] = 1, 1, 2, 2, 4, 4, 4
_IS_LETTER = np.array([chr(code).isascii() and chr(code).isalpha() for code in range(256)])
_IS_HEX = np.array([chr(code) in "0123456789ABCDEF" for code in range(256)])


class TagCopier:
    """``own_tags`` are those that the aligner writes itself. ``libraries`` has that of each read group's ID."""

    def __init__(self, own_tags: Sequence[str], libraries: Mapping[str, int], is_bam: bool) -> None:
        self._kinds = np.full(2**16, COPIED, np.uint8)
        for name, kind in (_KINDS | dict.fromkeys(own_tags, DROPPED)).items():
            self._kinds[packed(name)] = kind
        ids = [group.encode() for group in libraries]
        self._ids = padded(b"".join(ids))
        self._groups = np.column_stack([np.cumsum([0, *map(len, ids)]), [*libraries.values(), 0]]).astype(np.int64)
        self._is_bam = is_bam

    def copy(self, details: np.ndarray, rows: np.ndarray, reads: Reads, scratch: Scratch) -> int:
        """Fill in the details' tags, and the library of any read that names its group. Returns the tags' size."""
        fields = reads.fields[rows["read"]]
        # In an array, two characters can become four bytes.
        out = room(scratch, "tags", 3 * int((fields["bases"] - fields["name"]).sum()))
        inputs = read_only(reads.text), fields, reads.lengths[rows["read"]], self._kinds, self._ids, self._groups
        size, bad_row, start, end = _copy_tags(out, details, *inputs, self._is_bam)
        if bad_row >= 0:
            name = reads.text[fields["name"][bad_row] :][: fields["name_length"][bad_row]].tobytes().decode()
            found = quoted(reads.text[start:end].tobytes().decode(errors="replace"))
            raise InputError(
                f"The read {quoted(name)} has {found} in its comment, which is not a SAM tag such as BC:Z:ACGT. "
                "Separate tags by tabs, or leave out copy_comments (--copy-comments, -C)."
            )
        return size


@kernel
def _copy_tags(
    out: np.ndarray,
    details: np.ndarray,
    text: np.ndarray,
    fields: np.ndarray,
    lengths: np.ndarray,
    kinds: np.ndarray,
    ids: np.ndarray,
    groups: np.ndarray,
    is_bam: bool,
) -> tuple[int, int, int, int]:
    """Return the size that was written; and the first row with a bad tag, or -1, with that tag's span in the text."""
    at = address_of(out)
    origin = address_of(text)
    for row in range(len(details)):
        detail = details[row]
        detail["tags"] = at
        tag, last = _comment_in(detail["name"] + detail["name_length"], origin + fields[row]["bases"])
        while tag < last:
            end = tag
            while end < last and get8(end) != _TAB:
                end += 1
            after = _put_binary(at, tag, end) if end > tag else at
            if after < 0:
                return 0, row, tag - origin, end - origin
            kind = kinds[get16(tag)] if end > tag else DROPPED
            is_text = get8(tag + 3) == _TEXT
            if kind in (QUALITIES, BASES) and is_text and end - tag - _VALUE == lengths[row]:
                at = _put_along_read(at, tag, end, detail, kind == BASES, is_bam)
            elif kind != DROPPED and (kind != OF_WHOLE_READ or detail["length"] == lengths[row]):
                at = after if is_bam else put_text(put8(at, _TAB), tag, end - tag)
                if get16(tag) == _RG and is_text:
                    detail["library"] = _library_of(tag + _VALUE, end, address_of(ids), groups)
            tag = end + 1
        detail["tags_length"] = at - detail["tags"]
    return at - address_of(out), -1, 0, 0


@inlined
def _comment_in(start: int, limit: int) -> tuple[int, int]:
    """Return the part of a title that follows its first word, without blanks around it."""
    while start < limit and get8(start) > _SPACE:
        start += 1
    end = start
    while end < limit and get8(end) != _LF and get8(end) != _CR:
        end += 1
    while start < end and get8(start) <= _SPACE:
        start += 1
    return start, end


@exact_helper
def _library_of(start: int, end: int, ids: int, groups: np.ndarray) -> int:
    """A row of ``groups`` has the offset of a group's ID, and its library."""
    for group in range(len(groups) - 1):
        same = 0
        while start + same < end and get8(start + same) == get8(ids + groups[group, 0] + same):
            same += 1
        if same == end - start == groups[group + 1, 0] - groups[group, 0]:
            return groups[group, 1]
    return 0


@exact_helper
def _put_along_read(at: int, tag: int, end: int, detail: np.void, are_bases: bool, is_bam: bool) -> int:
    """Write a tag that has a letter for each base as sequenced, so that it has one for each base of SEQ."""
    length = i64(detail["length"])
    strand = i64(detail["strand"])
    if not length:
        return at
    at = put8(put16(at, get16(tag)), _TEXT) if is_bam else put_text(put8(at, _TAB), tag, i64(_VALUE))
    put_strand(
        at, end - detail["skipped"] - length if strand else tag + _VALUE + detail["skipped"], length, strand, i64(0)
    )
    if are_bases:
        translate_bases(at, length, LETTERS + strand)
    put8(at + length, 0)
    return at + length + is_bam


@exact_helper
def _put_binary(at: int, tag: int, end: int) -> int:
    """Write a tag as BAM holds it, and return the address after it; or -1 if the text is not a tag."""
    is_named = _IS_LETTER[get8(tag)] and (_IS_LETTER[get8(tag + 1)] or 0 <= get8(tag + 1) - _ZERO <= 9)
    if end - tag < _VALUE or not is_named or get8(tag + 2) != _COLON or get8(tag + 4) != _COLON:
        return -1
    kind = get8(tag + 3)
    value = tag + _VALUE
    at = put16(at, get16(tag))
    if kind == _ARRAY:
        return _put_array(put8(at, kind), value, end)
    if kind in (_INTEGER, _FLOAT):
        number, after = _number_at(value, end, kind == _FLOAT)
        if kind == _INTEGER and number >= 0:
            kind = _BYTE if number < 256 else _UNSIGNED
        return _put_number(put8(at, kind), number, kind) if after == end else -1
    for place in range(value, end):
        if not _SPACE <= get8(place) != _LAST_PRINTED + 1 or (kind == _HEX and not _IS_HEX[get8(place)]):
            return -1
    at = put_text(put8(at, kind), value, end - value)
    if kind == _CHARACTER and end - value == 1:
        return at
    return put8(at, 0) if kind == _TEXT or (kind == _HEX and (end - value) % 2 == 0) else -1


@exact_helper
def _put_array(start: int, value: int, end: int) -> int:
    kind = get8(value)
    if value == end or not _WIDTHS[kind]:
        return -1
    at = put32(put8(start, kind), 0)
    count = 0
    value += 1
    while value < end:
        number, after = _number_at(value + 1, end, kind == _FLOAT)
        at = _put_number(at, number, kind)
        if get8(value) != _COMMA or after < 0 or at < 0:
            return -1
        value = after
        count += 1
    put32(start + 1, count)
    return at


@exact_helper
def _put_number(at: int, number: float, kind: int) -> int:
    """Return -1 if the number does not fit the type, whose letter is a capital if it has no sign."""
    if kind == _FLOAT:
        return put32(at, np.float32(number).view(np.int32))
    values = 1 << 8 * i64(_WIDTHS[kind])
    lowest = -(values // 2) if kind & _CASE else 0
    put32(at, i64(number))
    return at + i64(_WIDTHS[kind]) if lowest <= number < lowest + values else -1


@exact_helper
def _number_at(start: int, end: int, may_be_fraction: bool) -> tuple[float, int]:
    """Return a decimal number and the address after it, which is -1 if there is none."""
    number, decimals, at = _digits_at(start, end, may_be_fraction)
    exponent = 0.0
    if may_be_fraction and 0 <= at < end and get8(at) | _CASE == _EXPONENT:
        exponent, _, at = _digits_at(at + 1, end, not may_be_fraction)
    return number * 10.0 ** (exponent - decimals), at


@inlined
def _digits_at(start: int, end: int, may_have_point: bool) -> tuple[float, int, int]:
    """Return the signed digits as a whole number, how many follow a point, and the address after them or -1."""
    at = start + (start < end and get8(start) in (_PLUS, _MINUS))
    number = 0.0
    digits = 0
    before_point = -1
    while at < end:
        if may_have_point and before_point < 0 and get8(at) == _POINT:
            before_point = digits
        elif 0 <= get8(at) - _ZERO <= 9:
            number = 10 * number + get8(at) - _ZERO
            digits += 1
        else:
            break
        at += 1
    return (
        -number if get8(start) == _MINUS else number,
        digits - before_point if before_point >= 0 else 0,
        at if digits else -1,
    )
