"""The calls of a file of alignments, from any aligner and in any order.

A read's letters are those of its XM tag, or else are called from the reference. Mates that lie in one chunk of the
file are joined there. The others wait in an external sort by their names, so memory is bounded whatever the order.
"""

import contextlib
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpubio.align.data.alignments import (
    C_TO_T,
    G_TO_A,
    INSERTION,
    MATE_UNMAPPED,
    PAIRED,
    REVERSE,
    SECOND,
    SOFT_CLIP,
    UNCONVERTED,
)
from gpubio.align.data.genome import Genome, starts_of
from gpubio.align.data.items import HEADER_BYTES, Items, Part
from gpubio.align.data.planes import PLANES, A, C, G, N, T, base_at, hash64, lowest_bit
from gpubio.align.method.m_bias import CHG, CHH, CONTEXTS, CPG, UNKNOWN_CONTEXT
from gpubio.align.reading.bam_stream import RecordChunk, RecordStream, name_at
from gpubio.align.writing import formats
from gpubio.align.writing.external_sort import ExternalSort
from gpubio.align.writing.fields import (
    SLACK,
    WIDTH,
    address_of,
    get8,
    get16,
    get32,
    get64,
    i64,
    other_than,
    packed,
    put8,
    put_text,
    read_only,
)
from gpubio.align.writing.host_memory import put_header
from gpubio.align.writing.methylation import calls
from gpubio.align.writing.methylation.calls import KINDS, UNCOUNTED, Calls, Rules, is_aligned, takes_bases, takes_places
from gpubio.align.writing.methylation.tags import CALLS, NO_CALL
from gpubio.runtime.compute.jit import exact_helper, inlined, kernel
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files import output
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.scheduler import run_stream

WAITING_BYTES = 2**28
"""The most memory for reads whose mates are in another chunk."""

BY_FLAGS, BY_ORDER, EXCHANGED = range(3)
"""How mates are numbered. For the complementary strands, Bismark's flags call read 1 the second mate."""
_FINE, _MALFORMED, _MISFIT, _OUTSIDE, _UNKNOWN_SEQUENCE, _UNTAGGED, _BAD_CALLS, _LEFT_OUT = range(8)
_FAULTS = {
    _MALFORMED: "is malformed. Copy or download the file again.",
    _MISFIT: "has a CIGAR that does not fit its bases. Check the step that made it.",
    _OUTSIDE: "reaches past the end of its sequence. Check the step that made it.",
    _UNKNOWN_SEQUENCE: "lies on a sequence that the reference lacks. Give the one that the reads were aligned to.",
    _UNTAGGED: "has no XG, YD or ZS tag to say which strand was converted. Give the output of a bisulfite aligner.",
    _BAD_CALLS: "has an XM tag that is not one of Bismark's letters for each base. Check the step that made it.",
}
_MAPQ = 13
_MATE_SEQUENCE = 24
_MATE_POSITION = 28
_XM, _XR, _XG, _YD, _YS, _ZS, _CT, _GA = map(packed, ("XM", "XR", "XG", "YD", "YS", "ZS", "CT", "GA"))
_TEXT, _HEX, _ARRAY, _LETTER, _FORWARD, _BACKWARD, _PLUS, _MINUS, _SLASH = b"ZHBAfr+-/"
_WIDTHS = np.zeros(256, np.int64)
_WIDTHS[list(b"AcCsSiIf")] = 1, 1, 1, 2, 2, 4, 4, 4
_BASES = np.array(["ACGT".find(letter) if letter in "ACGT" else N for letter in "=ACMGRSVTWYHKDBN"], np.int64)
_LETTERS = np.frombuffer(CALLS.encode(), np.uint8)
_METHYLATED = len(CONTEXTS)
_ONLY_XM = read_only(np.zeros((0, PLANES), np.uint64))


class Source(NamedTuple):
    """What the kernels need to know of a file and its reference."""

    starts: np.ndarray
    """The place of each of the file's sequences, or -1."""
    lengths: np.ndarray
    planes: np.ndarray
    """The reference. If it is empty, records without Bismark's tags are passed over."""
    numbering: int

    @classmethod
    def of(cls, stream: RecordStream, genome: Genome | None) -> "Source":
        starts = stream.starts_in(genome) if genome else starts_of(stream.lengths)[:-1]
        return cls(
            starts, stream.lengths, read_only(genome.planes) if genome else _ONLY_XM, numbering_of(stream.header)
        )


def numbering_of(header: str) -> int:
    command = _bismarks_command(header)
    if re.search(r"--pbat\b", command):
        return EXCHANGED
    is_in_order = re.search(r"(?m)^@HD.*\tSO:unsorted", header)
    return BY_ORDER if is_in_order and re.search("--non_d", command) else BY_FLAGS


def notes_on(header: str) -> list[str]:
    command = _bismarks_command(header)
    if numbering_of(header) != BY_FLAGS or not re.search("--non_d", command) or re.search("--strandID", command):
        return []
    return ["In a sorted file of Bismark's non-directional pairs, read 1 stands for the mate of the original strand."]


def _bismarks_command(header: str) -> str:
    return "".join(re.findall(r"(?m)^@PG\tID:Bismark\t.*", header))


def extract_calls(
    job: Job, stream: RecordStream, chunks: Iterator[RecordChunk], source: Source, rules: Rules, spill_file: Path
) -> Generator[Calls, None, None]:
    """Yield the calls of some chunks of a stream, in batches."""

    def of_chunk(chunk: RecordChunk) -> tuple[Calls, Items]:
        room = np.empty(len(chunk.data) + len(chunk.offsets) * calls.CIGAR + SLACK, np.uint8)
        keys, addresses = np.empty((2, len(chunk.offsets)), np.int64)
        count, fault = _write_payloads(room, keys, addresses, chunk.data, chunk.offsets, source, rules)
        if fault:
            name = quoted(name_at(chunk.data, chunk.offsets[count]))
            raise InputError(f"{stream.name}, record {chunk.first + count + 1:,} ({name}) {_FAULTS[fault]}")
        order = np.argsort(keys[:count])
        reads, lone = _joined(keys[order], addresses[order], False)
        return calls.calls_of(reads, rules), Items(_as_items(keys[order][lone], addresses[order][lone]), len(lone))

    def of_part(part: Part) -> Calls:
        return calls.calls_of(_joined(part.keys, part.addresses, True)[0], rules)

    waiting = ExternalSort(job, spill_file)
    with contextlib.closing(run_stream(job.threads, of_chunk, chunks, job.threads.count)) as results:
        for batch, lone in results:
            yield batch
            if lone.length:
                waiting.add(lone, 0)
            if waiting.bytes_held > WAITING_BYTES:
                with output.blaming(spill_file):
                    waiting.spill()
            job.report(stream.fraction)
    with job.fraction_held(), output.blaming(spill_file):
        yield from waiting.map_parts(of_part, WAITING_BYTES, whole_keys=True)


@exact_helper
def _value_end(at: int, kind: int, end: int) -> int:
    """Return the address after a tag's value. It is past ``end`` if the tag is malformed."""
    if kind == _TEXT or kind == _HEX:  # noqa: SIM109
        for start in range(at, end, WIDTH):
            zeros = ~other_than(start, 0) & (1 << WIDTH) - 1
            if zeros:
                return start + lowest_bit(np.uint64(zeros)) + 1
        return end + 1
    if kind == _ARRAY and _WIDTHS[get8(at)]:
        return at + 5 + _WIDTHS[get8(at)] * (get32(at + 1) & 2**32 - 1)
    return at + _WIDTHS[kind] if _WIDTHS[kind] else end + 1


@inlined
def _conversion_named(at: int, size: int) -> int:
    return UNCONVERTED if size != 2 else C_TO_T if get16(at) == _CT else G_TO_A if get16(at) == _GA else UNCONVERTED


@exact_helper
def _read_tags(at: int, end: int, length: int) -> tuple[int, int, int, int, int]:
    """Return a fault, the address of XM or 0, the conversions of the genome and of the read, and YS's length."""
    xm = xm_size = bismarks = others = of_read = strand_size = 0
    is_undecided = False
    while at < end:
        name = get16(at)
        kind = get8(at + 2)
        value = at + 3
        at = _value_end(value, kind, end)
        if at > end:
            return _MALFORMED, 0, 0, 0, 0
        size = at - value - 1
        first = get8(value)
        if name == _YD and (kind == _TEXT or kind == _LETTER):  # noqa: SIM109 - bwa-meth's and BISCUIT's
            others = C_TO_T if first == _FORWARD else G_TO_A if first == _BACKWARD else UNCONVERTED
            is_undecided = others == UNCONVERTED
        elif kind != _TEXT:
            continue
        elif name == _XM:
            xm = value
            xm_size = size
        elif name == _XG:
            bismarks = _conversion_named(value, size)
        elif name == _XR:
            of_read = _conversion_named(value, size)
        elif name == _YS:
            strand_size = size if get16(value) == _CT else 0
        elif name == _ZS:  # BSMAP's
            others = C_TO_T if first == _PLUS else G_TO_A if first == _MINUS else UNCONVERTED
    if not bismarks:
        return _FINE if others else _LEFT_OUT if is_undecided else _UNTAGGED, 0, others, 0, 0
    is_bad = xm != 0 and (xm_size != length or not _are_calls(xm, length))
    return _BAD_CALLS if is_bad else _FINE, xm, bismarks, of_read, strand_size


@inlined
def _are_calls(xm: int, length: int) -> bool:
    least = 0
    for done in range(0, length, WIDTH):
        called = other_than(xm + done, NO_CALL) & (1 << min(length - done, WIDTH)) - 1
        while called:
            least = min(least, KINDS[get8(xm + done + lowest_bit(np.uint64(called)))])
            called &= called - 1
    return least == 0


@exact_helper
def _call_from_reference(
    out: int, room: int, bases: int, cigar: int, place: int, conversion: int, planes: np.ndarray
) -> None:
    """Write the letters of XM, by the rules of ``tags``. ``bases`` is where the CIGAR ends, and SEQ begins.

    ``room`` takes the reference's base opposite each aligned base, with a flank of two on either side.
    """
    facing = put8(put8(room, base_at(planes, place - 2)), base_at(planes, place - 1))
    offset = clipped = 0
    for at in range(cigar, bases, 4):
        operation = get32(at) & 15
        count = get32(at) >> 4
        if is_aligned(operation) or operation == INSERTION:
            clipped = offset if facing == room + 2 else clipped
            for step in range(count):
                facing = put8(facing, N if operation == INSERTION else base_at(planes, place + step))
        place += count * takes_places(operation)
        offset += count * takes_bases(operation)
    put8(put8(facing, base_at(planes, place)), base_at(planes, place + 1))
    for step in range(offset):
        put8(out + step, NO_CALL)
    ahead, cytosine, guanine, thymine = (1, C, G, T) if conversion == C_TO_T else (-1, G, C, A)
    for at in range(room + 2, facing):
        if get8(at) != cytosine:
            continue
        offset = clipped + at - room - 2
        nibble = get8(bases + (offset >> 1)) >> 4 * (1 - (offset & 1)) & 15
        base = _BASES[nibble] if nibble else cytosine
        if base == cytosine or base == thymine:  # noqa: SIM109
            second = get8(at + ahead)
            third = get8(at + 2 * ahead)
            if second == guanine:
                context = CPG
            elif max(second, third) >= N:
                context = UNKNOWN_CONTEXT
            else:
                context = CHG if third == guanine else CHH
            put8(out + offset, _LETTERS[context + _METHYLATED * (base == cytosine)])


@exact_helper
def _name_hash(record: int) -> int:
    """Hash a read's name. Early releases of Bismark put /1 and /2 after it, which are left out."""
    length = get8(record + formats.NAME_LENGTH) - 1
    if length > 2 and get8(record + formats.NAME + length - 2) == _SLASH:
        length -= 2 * (get8(record + formats.NAME + length - 1) - 49 >> 1 == 0)
    mixed = np.uint64(0)
    for done in range(0, length, 8):
        mixed = hash64(mixed ^ np.uint64(get64(record + formats.NAME + done) << 8 * max(0, done + 8 - length)))
    return i64(mixed)


@inlined
def _pair_key(record: int, flag: int) -> int:
    """Return a positive number that a read shares with its mate alone, or 0 if no mate can overlap it."""
    sequence = get32(record + formats.SEQUENCE)
    if flag & (PAIRED | MATE_UNMAPPED) != PAIRED or get32(record + _MATE_SEQUENCE) != sequence:
        return 0
    # Merged files may use a name twice, but hardly at the same places.
    places = (sequence << 32) + get32(record + formats.POSITION) + get32(record + _MATE_POSITION)
    return i64(hash64(np.uint64(_name_hash(record) ^ places)) >> np.uint64(2)) | 1


@exact_helper
def _extent_fault(record: int, end: int, source: Source) -> int:
    """Check all that lies before a record's tags."""
    sequence = get32(record + formats.SEQUENCE)
    length = get32(record + formats.LENGTH)
    cigar = record + formats.NAME + get8(record + formats.NAME_LENGTH)
    bases = cigar + 4 * get16(record + formats.OPERATIONS)
    if length < 0 or bases + (length + 1) // 2 + length > end or not -1 <= sequence < len(source.starts):
        return _MALFORMED
    if not length or bases == cigar or sequence < 0:
        return _LEFT_OUT
    span = has_ended = 0
    for at in range(cigar, bases, 4):
        operation = get32(at) & 15
        count = get32(at) >> 4
        if count < 0 or operation > 8 or (has_ended and takes_places(operation)):
            return _MISFIT
        has_ended |= operation == SOFT_CLIP and span > 0
        span += count * takes_places(operation)
        length -= count * takes_bases(operation)
    if length:
        return _MISFIT
    if source.starts[sequence] < 0:
        return _UNKNOWN_SEQUENCE
    return _FINE if 0 <= get32(record + formats.POSITION) <= source.lengths[sequence] - span else _OUTSIDE


@kernel
def _write_payloads(
    out: np.ndarray,
    keys: np.ndarray,
    addresses: np.ndarray,
    data: np.ndarray,
    offsets: np.ndarray,
    source: Source,
    rules: Rules,
) -> tuple[int, int]:
    """Pack each record that counts. Returns their number and no fault, or the row of a bad record and its fault."""
    room = np.empty(len(data), np.uint8)
    at = address_of(out)
    count = 0
    for row in range(len(offsets)):
        record = address_of(data) + offsets[row]
        flag = get16(record + formats.FLAG)
        if flag & UNCOUNTED or get8(record + _MAPQ) < rules.min_mapq:
            continue
        end = record + 4 + get32(record)
        length = get32(record + formats.LENGTH)
        operations = get16(record + formats.OPERATIONS)
        cigar = record + formats.NAME + get8(record + formats.NAME_LENGTH)
        bases = cigar + 4 * operations
        qualities = bases + (length + 1) // 2
        fault = _extent_fault(record, end, source)
        if not fault:
            fault, xm, conversion, of_read, strand_size = _read_tags(qualities + length, end, length)
        if fault == _LEFT_OUT or (not len(source.planes) and (fault == _UNTAGGED or not (fault or xm))):
            continue
        if fault:
            return row, fault

        mate = i64(flag & (PAIRED | SECOND) == PAIRED | SECOND)
        if flag & PAIRED and (strand_size == len("CTOT") or source.numbering == EXCHANGED):
            mate = 1 - mate
        elif flag & PAIRED and source.numbering == BY_ORDER:
            for other in (row + 1, row - 1):
                if 0 <= other < len(offsets) and _name_hash(address_of(data) + offsets[other]) == _name_hash(record):
                    mate = i64(other < row)
        # Bismark's flags invert a single read of a complementary strand, so its tags come first.
        is_reverse = of_read != conversion if of_read else flag & REVERSE != 0
        place = source.starts[get32(record + formats.SEQUENCE)] + get32(record + formats.POSITION)
        calls.start_payload(at, place, cigar, operations, (mate, conversion, i64(is_reverse)))
        letters = calls.letters_in(at)
        if not xm:
            xm = letters
            _call_from_reference(xm, address_of(room), bases, cigar, place, conversion, source.planes)
        keys[count] = _pair_key(record, flag)
        addresses[count] = at
        count += 1
        at = calls.put_letters(letters, xm, qualities, length, rules.min_base_quality)
    return count, _FINE


@kernel
def _joined(keys: np.ndarray, addresses: np.ndarray, is_final: bool) -> tuple[np.ndarray, np.ndarray]:
    """Join the mates among payloads that are sorted by their keys.

    Returns rows for ``calls_of``, and the numbers of the payloads whose mates may yet come.
    """
    reads = np.zeros((len(keys), 2), np.int64)
    lone = np.empty(len(keys), np.int64)
    count = lone_count = first = 0
    while first < len(keys):
        last = first + 1
        while last < len(keys) and keys[last] == keys[first] and keys[first]:
            last += 1
        first_mate = 0
        for item in range(first, last):
            first_mate = first_mate if get8(addresses[item] + calls.MATE) else addresses[item]
        for item in range(first, last):
            address = addresses[item]
            if keys[item] and last - first == 1 and not is_final:
                lone[lone_count] = item
                lone_count += 1
                continue
            reads[count, 0] = address
            if first_mate and get8(address + calls.MATE) and calls.overlaps(address, first_mate):
                reads[count, 1] = first_mate
            count += 1
        first = last
    return reads[:count], lone[:lone_count]


@kernel
def _as_items(keys: np.ndarray, addresses: np.ndarray) -> np.ndarray:
    size = SLACK
    for address in addresses:
        size += HEADER_BYTES + calls.end_of(address) - address
    out = np.empty(size, np.uint8)
    at = address_of(out)
    for item in range(len(keys)):
        size = calls.end_of(addresses[item]) - addresses[item]
        at = put_text(put_header(at, keys[item], i64(0), size), addresses[item], size)
    return out
