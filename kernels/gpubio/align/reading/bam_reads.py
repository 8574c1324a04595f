"""Turning the records of BAM into FASTQ text, as ``samtools fastq`` does.

A title is the name, and then the tags that say nothing of an earlier alignment, as in SAM. Two marks in the text keep
what FASTQ cannot say, and ``read_marks`` finds them: a first mate's record ends in CR, and a missing quality is DEL.
"""

import math
import re
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from gpubio.align.data.alignments import FIRST, HARD_CLIP, PAIRED, REVERSE, SECOND, SECONDARY, SUPPLEMENTARY, UNMAPPED
from gpubio.align.data.planes import first_bits, i64
from gpubio.align.reading.letters import SPARE, word_at
from gpubio.align.reading.parsing import are_equal
from gpubio.align.reading.scanning import LENGTH, QUALITIES, TITLE
from gpubio.runtime.compute.jit import exact_helper, inlined, lean_kernel
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files.compression import Content, damaged
from gpubio.runtime.files.streams import decoded

STEP = 2**21
"""The most bytes of BAM that are unpacked at once, unless a record needs more."""
LARGEST_RECORD = 2**28
"""It bounds the memory that a damaged size can take."""
MOST_GROWTH = 5
"""Text is at most this many times as long as its record, which an array of bytes like -100 reaches."""
REMEMBERED_MATES = 2**16

ALIGNMENT_TAGS = """
    AM AS BQ CC CG CM CP H0 H1 H2 HI IH MC MD MF MQ NH NM OA OC OP PG PQ SA SM TS UQ
    X0 X1 XA XG XN XO XR XS XB YC YD YS YT ZS pa nM jI jM cg cm cs de dv ms nn rl s1 s2 tp zd
    ct do dt mc DI DS DT
"""
"""SAM's own; those of BWA, Bowtie 2, Bismark, bwa-meth, STAR and minimap2; and those of fixmate and of duplicates."""
_KEEP, _DROP, _DROP_LETTER, _DROP_CALLS, _BY_BASE, _BASES = range(6)
_TAG_RULES = np.zeros(2**16, np.uint8)
for _rule, _tags in {
    _DROP: ALIGNMENT_TAGS,
    _DROP_LETTER: "XT ts",  # as numbers, these say where an adapter is
    _DROP_CALLS: "XM",  # as text of another length than the read, it is Drop-seq's UMI
    _BY_BASE: "OQ U2 BD BI",
    _BASES: "E2",
}.items():
    _TAG_RULES[np.frombuffer("".join(_tags.split()).encode(), "<u2")] = _rule

FINE, NEEDS_INPUT, NEEDS_ROOM, MALFORMED, HARD_CLIPPED, NO_BASES, APART, BAD_TEXT = range(8)
_NAME_LENGTH, _OPERATIONS, _FLAG, _LENGTH, _NAME = 12, 16, 18, 20, 36
"""Offsets in a record, from the start of its size."""
_HIGHEST_QUALITY = 93
_TAB, _LF, _CR, _SPACE, _DEL, _AT, _PLUS, _MINUS, _COLON, _COMMA, _DOT, _ZERO, _E = b"\t\n\r \x7f@+-:,.0e"
_LETTER, _ARRAY, _HEX, _TEXT, _FLOAT, _INTEGER, _FIRST_SIGNED = b"ABHZfia"
_WIDTHS = np.zeros(256, np.int64)
_WIDTHS[list(b"cCsSiIf")] = 1, 1, 2, 2, 4, 4, 4
_LETTERS = np.frombuffer(b"=ACMGRSVTWYHKDBN", np.uint8)
_TWO_LETTERS = np.column_stack([_LETTERS.repeat(16), np.tile(_LETTERS, 16)])
_COMPLEMENTS = np.frombuffer(bytes.maketrans(b"ACMGRVTYHKDB", b"TGKCYBARDMHV"), np.uint8)
_NOT_FINITE = np.frombuffer(b"infnan", np.uint8)
_MIXER = np.uint64(0xFF51AFD7ED558CCD)
_REMEDY = "Pipe in the output of 'samtools collate -Ou FILE', and give '-' for the reads."


class BamText:
    """The reads of unpacked BAM as FASTQ text. ``head`` is what has been read of ``content`` so far."""

    def __init__(self, head: bytes, content: Content, name: str, step: int) -> None:
        self._content = content
        self._name = name
        self._data = np.frombuffer(bytearray(head) + bytes(SPARE), np.uint8)
        self._at = 0
        self._end = len(head)
        self._has_ended = False
        self._step = step
        self._waiting = memoryview(b"")
        self._lone_mates = np.zeros(REMEMBERED_MATES, np.uint64)
        self.records = 0
        self.record_bytes = 0
        """These two count the records that have been turned into text or passed over."""
        self._take(4)
        header = self._take(self._count()).split(b"\0")[0]
        for _ in range(self._count()):
            self._take(self._count() + 4)
        self._is_sorted = bool(re.search(rb"(?m)^@HD.*\tSO:coordinate", header))
        self.header_lines = [decoded(line) for line in header.splitlines() if line.startswith((b"@RG\t", b"@CO\t"))]

    def first_text(self) -> tuple[bytes, bool]:
        """Return the text of about ``step`` bytes of records, and whether that is all."""
        while self._end - self._at < self._step and not self._has_ended:
            self._read_more()
        room = memoryview(bytearray(MOST_GROWTH * (self._end - self._at) + SPARE))
        text = room[: self.readinto1(room)].tobytes()
        if not text:
            raise InputError(f"{self._name} holds no reads. Check the step that made it.")
        return text, self._has_ended and self._at == self._end and not self._waiting

    def readinto1(self, target: memoryview) -> int:
        if not self._waiting:
            size = self._convert(np.frombuffer(target, np.uint8))
            if size >= 0:
                return size
            room = np.empty(2**14, np.uint8)
            while (size := self._convert(room)) < 0:
                room = np.empty(2 * len(room), np.uint8)
            self._waiting = room[:size].data
        size = min(len(target), len(self._waiting))
        target[:size] = self._waiting[:size]
        self._waiting = self._waiting[size:]
        return size

    def _convert(self, out: np.ndarray) -> int:
        """Return the size of the text, which is 0 only at the end; or -1 if the next record may not fit."""
        while True:
            at, size, records, fault = write_fastq(
                self._data, self._at, self._end, self._has_ended, self._is_sorted, self._lone_mates, out
            )
            self.records += records
            self.record_bytes += at - self._at
            self._at = at
            if fault not in (FINE, NEEDS_INPUT, NEEDS_ROOM):
                raise self._refusal(fault)
            if size or fault == FINE:
                return size
            if fault == NEEDS_ROOM:
                return -1
            if self._has_ended:
                raise damaged(self._name, f"it ends within or soon after record {self.records + 1:,}")
            self._read_more()

    def _read_more(self) -> None:
        held = self._end - self._at
        wanted = max(held, STEP if self.records else self._step)
        data = self._data
        if len(data) < held + wanted + SPARE:
            self._data = np.empty(2 * held + wanted + SPARE, np.uint8)
        self._data[:held] = data[self._at : self._end]
        count = self._content.readinto1(self._data[held : held + wanted].data)
        self._at = 0
        self._end = held + count
        self._has_ended = count == 0

    def _take(self, size: int) -> bytes:
        while self._end - self._at < size:
            if self._has_ended:
                raise damaged(self._name, "it ends within its header")
            self._read_more()
        self._at += size
        return self._data[self._at - size : self._at].tobytes()

    def _count(self) -> int:
        if (count := int.from_bytes(self._take(4), "little")) >= 2**31:
            raise damaged(self._name, "its header is malformed")
        return count

    def _refusal(self, fault: int) -> InputError:
        if fault == MALFORMED:
            return damaged(self._name, f"record {self.records + 1:,} or the next is malformed")
        name = self._data[self._at + _NAME :][: self._data[self._at + _NAME_LENGTH] - 1].tobytes()
        where = f"{self._name}, record {self.records + 1:,} ({quoted(decoded(name))})"
        if fault == APART:
            cause = "the file is sorted by coordinate" if self._is_sorted else "the file is not grouped by name"
            return InputError(f"{where} is not next to its mate, since {cause}. {_REMEDY}")
        if fault == BAD_TEXT:
            return InputError(f"{where} has a name, a quality or a tag that SAM forbids. Check the step that made it.")
        problem = "is hard-clipped, so some of its bases are lost" if fault == HARD_CLIPPED else "has no bases"
        return InputError(
            f"{where} is a primary alignment that {problem}. Give the original reads, or accept the loss by turning "
            "the file into FASTQ with 'samtools collate -Ou FILE | samtools fastq'."
        )


@lean_kernel
def read_marks(text: np.ndarray, spans: np.ndarray, takes_pairs: bool, is_second: np.ndarray) -> None:
    """Note each second mate in ``is_second``, and each read without qualities in ``spans``."""
    for record in range(len(spans)):
        is_second[record] = takes_pairs and record > 0 and text[spans[record, TITLE] - 2] == _CR
        if spans[record, LENGTH] and text[spans[record, QUALITIES]] == _DEL:
            spans[record, QUALITIES] = -1


@inlined
def _unsigned(data: np.ndarray, at: int, width: int) -> int:
    return i64(word_at(data, at) & first_bits(8 * width))


@intrinsic
def _put(_: Any, out: Any, to: Any, byte: Any) -> Any:
    """Write a byte, and return the next offset. A function would be compiled anew for each constant."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        builder.store(values[2], builder.gep(context.make_array(out)(context, builder, values[0]).data, [values[1]]))
        return builder.add(values[1], values[1].type(1))

    return types.intp(out, types.intp, types.uint8), emit


@exact_helper
def _put_digits(out: np.ndarray, to: int, number: int, decimals: int) -> int:
    """Write a whole number, with a point before its last ``decimals`` digits."""
    if number < 0:
        to = _put(out, to, _MINUS)
        number = -number
    digits = 1
    rest = number // 10
    while rest or digits <= decimals:
        digits += 1
        rest //= 10
    end = to + digits + (decimals > 0)
    at = end
    for place in range(digits):
        if place == decimals > 0:
            at = _put(out, at - 1, _DOT) - 1
        at = _put(out, at - 1, _ZERO + number % 10) - 1
        number //= 10
    return end


@exact_helper
def _put_float(out: np.ndarray, to: int, bits: int) -> int:
    """Write the fewest digits that give the same float32 again."""
    if bits >> 31:
        to = _put(out, to, _MINUS)
    value = np.uint32(bits & 0x7FFFFFFF).view(np.float32)
    if not math.isfinite(value):
        for letter in range(3):
            to = _put(out, to, _NOT_FINITE[letter + 3 * math.isnan(value)])
        return to
    exact = np.float64(value)
    first = math.floor(math.log10(exact * 1.0000001)) if exact else 0  # the float for 1e-5 is a little less
    power = first
    while np.float32(np.rint(exact / 10.0**power) * 10.0**power) != value:
        power -= 1
    digits = np.rint(exact / 10.0**power)
    if -5 <= first < 9:
        return _put_digits(out, to, int(np.rint(digits * 10.0 ** max(power, 0))), max(-power, 0))
    to = _put(out, _put_digits(out, to, int(digits), first - power), _E)
    return _put_digits(out, to, first, i64(0))


@inlined
def _put_value(out: np.ndarray, to: int, data: np.ndarray, at: int, kind: int) -> int:
    width = _WIDTHS[kind]
    value = _unsigned(data, at, width)
    if kind == _FLOAT:
        return _put_float(out, to, value)
    if kind >= _FIRST_SIGNED:
        value -= value >> 8 * width - 1 << 8 * width
    return _put_digits(out, to, value, i64(0))


@exact_helper
def _put_tags(out: np.ndarray, to: int, data: np.ndarray, at: int, end: int, length: int, is_reversed: bool) -> int:
    """Return the end of the text, or a fault as a negative number."""
    while at < end:
        rule = _TAG_RULES[_unsigned(data, at, 2)]
        kind = i64(data[at + 2])
        value = at + 3
        stop = value
        is_text = kind in (_TEXT, _HEX)
        if is_text:
            while stop < end and data[np.uint64(stop)]:
                stop += 1
            stop += 1
        elif kind == _ARRAY and _WIDTHS[data[value]]:
            stop += 5 + _WIDTHS[data[value]] * _unsigned(data, value + 1, 4)
        else:
            stop += 1 if kind == _LETTER else _WIDTHS[kind]
        if stop > end or stop == value:
            return -MALFORMED
        has_one_per_base = is_text and stop - 1 - value == length
        is_dropped = rule == _DROP or (rule == _DROP_LETTER and kind == _LETTER)
        if not (is_dropped or (rule == _DROP_CALLS and (has_one_per_base or not is_text))):
            if min(data[at], data[at + 1]) <= _SPACE:
                return -BAD_TEXT
            to = _put(out, _put(out, _put(out, _put(out, to, _TAB), data[at]), data[at + 1]), _COLON)
            to = _put(out, _put(out, to, _INTEGER if _WIDTHS[kind] and kind != _FLOAT else kind), _COLON)
            if is_text or kind == _LETTER:
                size = stop - value - is_text
                if _copy(out, to, data, value, size) < _SPACE:
                    return -BAD_TEXT
                if is_reversed and has_one_per_base and rule >= _BY_BASE:
                    _reverse(out, to, size, rule == _BASES)
                to += size
            elif kind == _ARRAY:
                to = _put(out, to, data[value])
                for item in range(value + 5, stop, _WIDTHS[data[value]]):
                    to = _put_value(out, _put(out, to, _COMMA), data, item, i64(data[value]))
            else:
                to = _put_value(out, to, data, value, kind)
        at = stop
    return to


@inlined
def _copy(out: np.ndarray, to: int, data: np.ndarray, at: int, size: int) -> int:
    """Returns the lowest byte."""
    lowest = np.uint8(255)
    for offset in range(size):
        byte = data[np.uint64(at + offset)]
        out[np.uint64(to + offset)] = byte
        lowest = min(lowest, byte)
    return i64(lowest)


@exact_helper
def _reverse(out: np.ndarray, start: int, size: int, are_bases: bool) -> None:
    for offset in range((size + 1) // 2):
        left = np.uint64(start + offset)
        right = np.uint64(start + size - 1 - offset)
        one = out[left]
        other = out[right]
        out[left] = _COMPLEMENTS[other] if are_bases else other
        out[right] = _COMPLEMENTS[one] if are_bases else one


@exact_helper
def _put_read(out: np.ndarray, to: int, data: np.ndarray, at: int, last_byte: int) -> int:
    """Write the record at ``at``. Return the end of the text, or a fault as a negative number."""
    flag = _unsigned(data, at + _FLAG, 2)
    length = _unsigned(data, at + _LENGTH, 4)
    name_length = i64(data[at + _NAME_LENGTH]) - 1
    cigar = at + _NAME + name_length + 1
    bases = cigar + 4 * _unsigned(data, at + _OPERATIONS, 2)
    qualities = bases + (length + 1) // 2
    end = at + 4 + _unsigned(data, at, 4)
    if qualities + length > end:
        return -MALFORMED
    if cigar < bases and (data[cigar] & 15 == HARD_CLIP or data[bases - 4] & 15 == HARD_CLIP):
        return -HARD_CLIPPED
    if not length and not flag & UNMAPPED:
        return -NO_BASES
    to = _put(out, to, _AT)
    if _copy(out, to, data, at + _NAME, name_length) <= _SPACE:
        return -BAD_TEXT
    is_reversed = flag & REVERSE != 0
    to = _put_tags(out, to + name_length, data, qualities + length, end, length, is_reversed)
    if to < 0:
        return to
    letters = _put(out, to, _LF)
    for pair in range((length + 1) // 2):
        codes = data[np.uint64(bases + pair)]
        first = _TWO_LETTERS[codes, 0]
        second = _TWO_LETTERS[codes, 1]
        _put(out, _put(out, letters + 2 * pair, first), second)
    to = _put(out, _put(out, _put(out, letters + length, _LF), _PLUS), _LF)
    highest = np.uint8(0)
    for offset in range(length):
        quality = data[np.uint64(qualities + offset)]
        highest = max(highest, quality)
        out[np.uint64(to + offset)] = min(quality, np.uint8(_HIGHEST_QUALITY + 1)) + np.uint8(33)
    if highest > _HIGHEST_QUALITY and data[qualities] != 0xFF:
        return -BAD_TEXT
    if is_reversed:
        _reverse(out, letters, length, is_reversed)
        _reverse(out, to, length, not is_reversed)
    return _put(out, to + length, last_byte)


@exact_helper
def _next_primary(data: np.ndarray, at: int, end: int) -> tuple[int, int, int, int]:
    """Return the next primary record's start and end, the number of records before it, and any fault."""
    skipped = 0
    while end - at >= _NAME:
        size = 4 + _unsigned(data, at, 4)
        if not _NAME + data[at + _NAME_LENGTH] <= size <= LARGEST_RECORD or data[at + _NAME_LENGTH] < 2:
            return at, at, skipped, MALFORMED
        if at + size > end:
            break
        if not _unsigned(data, at + _FLAG, 2) & (SECONDARY | SUPPLEMENTARY):
            return at, at + size, skipped, FINE
        at += size
        skipped += 1
    return at, at, skipped, NEEDS_INPUT


@inlined
def _mate_number(data: np.ndarray, at: int) -> int:
    """Return 1 or 2, or 0 for a single read."""
    flag = _unsigned(data, at + _FLAG, 2) & (PAIRED | FIRST | SECOND)
    return (flag == PAIRED | FIRST) + 2 * (flag == PAIRED | SECOND)


@inlined
def _has_met_mate(data: np.ndarray, at: int, lone_mates: np.ndarray) -> bool:
    """Note a mate that stands alone, and return whether its own mate is among the latest that did."""
    key = np.uint64(0)
    for offset in range(data[at + _NAME_LENGTH]):
        key = (key ^ np.uint64(data[at + _NAME + offset])) * _MIXER
        key ^= key >> np.uint64(32)
    slot = key % np.uint64(len(lone_mates))
    mate = np.uint64(_mate_number(data, at))
    has_met = lone_mates[slot] == key ^ mate ^ np.uint64(3)
    lone_mates[slot] = key ^ mate
    return has_met


@lean_kernel
def write_fastq(
    data: np.ndarray, at: int, end: int, is_last: bool, is_sorted: bool, lone_mates: np.ndarray, out: np.ndarray
) -> tuple[int, int, int, int]:
    """Write whole single reads and pairs, each first mate before its second.

    Returns the start of the next record, the size of the text, the number of records, and why it stopped.
    """
    to = records = i64(0)
    while True:
        at, stop, skipped, fault = _next_primary(data, at, end)
        records += skipped
        if fault:
            return at, to, records, FINE if is_last and at == end else fault
        mate = _mate_number(data, at)
        other = at
        if mate:
            following, after, skipped, fault = _next_primary(data, stop, end)
            if fault and not (is_last and following == end):
                return at, to, records, fault
            size = i64(data[at + _NAME_LENGTH])
            is_mate = not fault and _mate_number(data, following) == 3 - mate and data[following + _NAME_LENGTH] == size
            if is_mate and are_equal(data, at + _NAME, following + _NAME, size):
                other = following
                stop = after
        if to + MOST_GROWTH * (stop - at) > len(out):
            return at, to, records, NEEDS_ROOM
        is_pair = other != at
        if mate and not is_pair and (is_sorted or _has_met_mate(data, at, lone_mates)):
            return at, to, records, APART
        for turn in range(1 + is_pair):
            own = at if turn == (is_pair and mate == 2) else other
            to = _put_read(out, to, data, own, i64(_CR if is_pair and not turn else _LF))
            if to < 0:
                return own, 0, records + (own != at) * (1 + skipped), -to
        records += 1 + is_pair * (1 + skipped)
        at = stop
