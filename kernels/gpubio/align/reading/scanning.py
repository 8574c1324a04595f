"""Finding FASTQ or FASTA records. Lines end in LF or CR; blank ones, and spaces around them, are ignored."""

from typing import Any

import numpy as np

from gpubio.align.data.planes import lowest_bit
from gpubio.align.options.limits import MOST_BASES_IN_A_READ
from gpubio.align.reading.letters import between, word_at
from gpubio.runtime.compute.jit import inlined, kernel
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files.file_types import BAM, CRAM, SAM, hint_on, what_it_looks_like
from gpubio.runtime.files.streams import decoded

TITLE, TITLE_END, BASES, LENGTH, QUALITIES = range(5)
COLUMNS = 5
"""The columns of ``spans``, which is int32 and has a row for each record."""
FINE, NO_TITLE, NO_PLUS, UNEQUAL, TOO_LONG, CUT_SHORT, ENDLESS = range(7)
LONGEST_RECORD = 2**20
"""In bytes. It bounds the time and memory that a file without line ends can take."""

_LF, _CR, _SPACE, _TAB, _END_OF_FILE, _AT, _PLUS, _GREATER = b"\n\r \t\x1a@+>"
_BYTE_ORDER_MARK = 0xBFBBEF
_BLANKS = b"\n\r \t\x1a"


@inlined
def is_blank(byte: int) -> bool:
    return byte <= _SPACE and (byte == _LF or byte == _CR or byte == _SPACE or byte == _TAB or byte == _END_OF_FILE)  # noqa: SIM109


@inlined
def starts_with_bom(text: np.ndarray, at: int, end: int) -> bool:
    return word_at(text, at) & np.uint64(0xFFFFFF) == _BYTE_ORDER_MARK and at + 3 <= end


@inlined
def _next_line(text: np.ndarray, at: int, end: int) -> tuple[int, int, int]:
    """Return the next line's start and stop without blanks, and where its line break is. None is beyond ``end``."""
    while at < end:
        if is_blank(text[np.uint64(at)]):
            at += 1
        elif starts_with_bom(text, at, end):
            at += 3
        else:
            break
    after = at
    step = 64
    while step == 64 and after < end:
        step = lowest_bit(between(text, after, _LF, _LF) | between(text, after, _CR, _CR))
        after += step
    stop = after = min(after, end)
    while stop > at and is_blank(text[np.uint64(stop - 1)]):
        stop -= 1
    return at, stop, after


@kernel
def scan_fastq(text: np.ndarray, at: int, end: int, is_last: bool, spans: np.ndarray) -> tuple[int, int, int]:
    """Fill ``spans`` with the whole records from ``at``. Returns their number, their end, and any fault of the next."""
    for record in range(len(spans)):
        title, title_end, after = _next_line(text, at, end)
        if title == end or (after == end and not is_last):
            return record, at, FINE
        if text[title] != _AT:
            return record, at, NO_TITLE
        bases, stop, after = _next_line(text, after, end)
        plus = bases
        length = 0
        qualities = bases
        quality_count = 0
        if bases < end and text[bases] != _PLUS:
            length = stop - bases
            plus, _, after = _next_line(text, after, end)
            qualities, stop, after = _next_line(text, after, end)
            quality_count = stop - qualities
        if after == end and not is_last:
            return record, at, FINE
        if length > MOST_BASES_IN_A_READ:
            return record, at, TOO_LONG
        if plus < end and text[plus] != _PLUS:
            return record, at, NO_PLUS
        if qualities == end:
            return record, at, CUT_SHORT
        if quality_count != length:
            return record, at, UNEQUAL
        spans[record, TITLE] = title + 1
        spans[record, TITLE_END] = title_end
        spans[record, BASES] = bases
        spans[record, LENGTH] = length
        spans[record, QUALITIES] = qualities
        at = after
    return len(spans), at, FINE


@inlined
def _join_lines(text: np.ndarray, at: int, end: int, length: int) -> int:
    """Gather the next ``length`` characters on one line, and return its start. The text can still be scanned again."""
    first, stop, after = _next_line(text, at, end)
    joined = stop
    while joined < first + length:
        start, stop, after = _next_line(text, after, end)
        for offset in range(stop - start):
            text[joined + offset] = text[start + offset]
        joined += stop - start
    for vacated in range(joined, stop):
        text[vacated] = _LF
    return first


@kernel
def scan_wrapped_fastq(text: np.ndarray, at: int, end: int, is_last: bool, spans: np.ndarray) -> tuple[int, int, int]:
    """Do what ``scan_fastq`` does for records of any number of lines, which are joined in place.

    A line of qualities may start with '@' or '+', so only their count shows where a record ends.
    """
    for record in range(len(spans)):
        title, title_end, after = _next_line(text, at, end)
        if title == end or (after == end and not is_last):
            return record, at, FINE
        if text[title] != _AT:
            return record, at, NO_TITLE
        bases = after
        length = 0
        quality_count = 0
        start, stop, after = _next_line(text, after, end)
        while start < end and text[start] != _PLUS and text[start] != _AT and length <= MOST_BASES_IN_A_READ:
            length += stop - start
            start, stop, after = _next_line(text, after, end)
        plus = start
        qualities = after
        while after < end and quality_count < length:
            start, stop, after = _next_line(text, after, end)
            quality_count += stop - start
        if after == end and not is_last:
            return record, at, FINE
        if length > MOST_BASES_IN_A_READ:
            return record, at, TOO_LONG
        if plus < end and text[plus] != _PLUS:
            return record, at, NO_PLUS
        if plus == end or quality_count == 0 < length:
            return record, at, CUT_SHORT
        if quality_count != length:
            return record, at, UNEQUAL
        if length:
            bases = _join_lines(text, bases, end, length)
            qualities = _join_lines(text, qualities, end, length)
        spans[record, TITLE] = title + 1
        spans[record, TITLE_END] = title_end
        spans[record, BASES] = bases
        spans[record, LENGTH] = length
        spans[record, QUALITIES] = qualities
        at = after
    return len(spans), at, FINE


@kernel
def scan_fasta(text: np.ndarray, at: int, end: int, is_last: bool, spans: np.ndarray) -> tuple[int, int, int]:
    """Do what ``scan_fastq`` does, for FASTA."""
    for record in range(len(spans)):
        title, title_end, after = _next_line(text, at, end)
        if title == end or (after == end and not is_last):
            return record, at, FINE
        if text[title] != _GREATER:
            return record, at, NO_TITLE
        bases = after
        length = 0
        record_end = after
        while True:
            start, stop, after = _next_line(text, after, end)
            if after == end and not is_last:
                return record, at, FINE
            if start == end or text[start] == _GREATER:
                break
            if length == 0:
                bases = start
            length = length + stop - start
            record_end = after
            if length > MOST_BASES_IN_A_READ:
                return record, at, TOO_LONG
        if length:
            _join_lines(text, bases, end, length)
        spans[record, TITLE] = title + 1
        spans[record, TITLE_END] = title_end
        spans[record, BASES] = bases
        spans[record, LENGTH] = length
        spans[record, QUALITIES] = -1
        at = record_end
    return len(spans), at, FINE


class Scanner:
    """Finds the records of one file.

    FASTQ records are taken to have four lines, which is quicker, until one has more.
    """

    def __init__(self, head: bytes, name: str) -> None:
        self._scan: Any = scan_fasta if is_fasta(head, name) else scan_fastq

    def scan(self, text: np.ndarray, at: int, end: int, is_last: bool, spans: np.ndarray) -> tuple[int, int, int]:
        count, at, fault = self._scan(text, at, end, is_last, spans)
        if self._scan is scan_fastq and fault in (NO_PLUS, UNEQUAL):
            self._scan = scan_wrapped_fastq
            more, at, fault = self._scan(text, at, end, is_last, spans[count:])
            count += more
        return count, at, fault


def is_fasta(head: bytes, name: str) -> bool:
    """Whether a file is FASTA rather than FASTQ. Any other format is refused."""
    start = _without_blanks(head[:LONGEST_RECORD])
    if not start and len(head) < 2**13:
        raise InputError(f"{name} is empty. Check the step that made it.")
    refuse_alignments(start, name, "Turn it into FASTQ with 'samtools collate -Ou FILE | samtools fastq'.")
    if start[:1] not in b"@>":
        problem = f"it starts with {first_line(start)}, not with '@' or '>'"
        raise InputError(f"{name} is not FASTQ or FASTA: {problem}.{hint_on(head)}")
    return start.startswith(b">")


def refuse_alignments(start: bytes, name: str, remedy: str) -> None:
    if (kind := what_it_looks_like(start[:2000])) in (SAM, BAM, CRAM):
        raise InputError(f"{name} is {kind}. {remedy}")


def first_line(text: bytes) -> str:
    return quoted(decoded(b"".join(text[:200].splitlines()[:1])), 40)


def refusal(fault: int, rest: bytes, name: str, number: int) -> InputError:
    """Return the error for a fault in record ``number``, with which the text ``rest`` starts."""
    lines = [line for line in map(_without_blanks, rest[: 2 * LONGEST_RECORD].splitlines()) if line] or [b""]
    where = f"{name}, record {number:,} ({first_line(lines[0])})"
    if fault == NO_TITLE:
        return InputError(f"{where} does not start with '@'. The file is damaged, or mixes formats.")
    if fault == NO_PLUS:
        return InputError(f"{where} has no '+' line after its bases. The file is damaged, or mixes formats.")
    if fault == UNEQUAL:
        length, count = _lengths_in(lines)
        return InputError(f"{where} has {length:,} bases but {count:,} qualities. The file is damaged or cut short.")
    if fault == CUT_SHORT:
        return InputError(f"{where} is cut short. Copy or download the file again.")
    what = f"has over {MOST_BASES_IN_A_READ:,} bases" if fault == TOO_LONG else f"is over {LONGEST_RECORD:,} bytes long"
    return InputError(
        f"{where} {what}. For long reads use a long-read aligner, such as minimap2; "
        "if this is the reference, give it before the reads."
    )


def _lengths_in(lines: list[bytes]) -> tuple[int, int]:
    """Count the first record's bases, and its qualities up to what looks like the next title."""
    plus = next((number for number, line in enumerate(lines) if line.startswith(b"+")), len(lines))
    length = sum(map(len, lines[1:plus]))
    count = 0
    for line in lines[plus + 1 :]:
        if count >= length or (count and line.startswith(b"@") and count + len(line) > length):
            break
        count += len(line)
    return length, count


def _without_blanks(text: bytes) -> bytes:
    return text.strip(_BLANKS).removeprefix(b"\xef\xbb\xbf").strip(_BLANKS)
