"""From aligned reads to methylation calls, whether they were just aligned or come from a file.

A read is first packed as a payload, which holds all that its calls depend on and may be moved or stored. Which ends are
biased is known only when all reads have been seen. So a call keeps its distances from the ends, and is judged last.

A call is an int64 that has its place above KEY_BITS. The bits below are its key, which holds these from the lowest:

- Its letter's number in CALLS, in 3 bits, and its mate, in 1.
- Its position from the 5' end and from the last aligned base, counted from 1, in 5 bits each. FAR stands for any that
  cannot be left out later.
- The same two positions of the first mate's base, if that one lies over a second mate's call. Otherwise they are 0.
"""

from typing import NamedTuple

import numpy as np

from gpubio.align.data.alignments import (
    DELETION,
    DUPLICATE,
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
from gpubio.align.data.genome import MOST_PLACES, Genome
from gpubio.align.data.planes import hash64, lowest_bit, u64
from gpubio.align.data.reads import Reads
from gpubio.align.method import m_bias
from gpubio.align.method.m_bias import BUCKETS, CHH, CPG, END_BASES, MIDDLE, MOST_CYCLES, PLACE_BITS, Tallies
from gpubio.align.options.methylation import ENDS, CallOptions, MethylationOptions
from gpubio.align.reading.bam import FAILED
from gpubio.align.writing.fields import (
    WIDTH,
    address_of,
    fill,
    get8,
    get32,
    get64,
    i64,
    other_than,
    put8,
    put32,
    put64,
    put_strand,
    put_text,
    read_only,
    room,
)
from gpubio.align.writing.formats import NO_QUALITY, PHRED_OFFSET
from gpubio.align.writing.methylation import tags
from gpubio.align.writing.methylation.tags import CALLS, NO_CALL
from gpubio.runtime.compute.jit import exact_helper, inlined, kernel, lean_kernel
from gpubio.runtime.compute.scratch import Scratch

UNCOUNTED = UNMAPPED | SECONDARY | SUPPLEMENTARY | FAILED | DUPLICATE
KEY_BITS = 24
FAR = END_BASES + 1
_OWN_BITS = 14
KINDS = np.array([CALLS.find(chr(code)) for code in range(256)], np.int8)
"""The number in CALLS of each letter, or -1."""

SKIP = 3
PADDING = 6
"""The operations N and P of a CIGAR, which only other aligners write."""

# The fields of a payload, by their offsets. The CIGAR follows, and then a letter for each base of SEQ.
_PLACE = 0
_SPAN = 8
_LENGTH = 12
_OPERATIONS = 16
_FIVE_PRIME = 20  # the offset in SEQ of the first base that was sequenced. Hard clips put it outside
_THREE_PRIME = 24  # the offset of the last one that was aligned
MATE = 28
_CONVERSION = 29
_IS_REVERSE = 30
CIGAR = 31
_DOUBTFUL = ord("!")
"""The letter of any base whose quality is too low."""

Calls = dict[str, np.ndarray]
"""What some reads add to a run's counts. The arrays own their memory."""


class Rules(NamedTuple):
    """The options as the kernels take them."""

    min_base_quality: int
    min_mapq: int
    ignored: np.ndarray
    """The bases that the user leaves out at each of the ENDS."""
    farthest: np.ndarray
    """For each end, the position from which calls are FAR."""
    listed: int
    """The number of CONTEXTS, from the first, whose single calls a table needs."""

    @classmethod
    def of(cls, options: CallOptions, listed: int) -> "Rules":
        given = options.given_ends()
        ignored = np.array([given.get(name, 0) for name in ENDS], np.int64)
        farthest = np.array([0 if name in given else FAR for name in ENDS], np.int64)
        return cls(options.min_base_quality, options.min_mapq, ignored, farthest, listed)


class Caller:
    """Turns the records of a run into calls. It never changes, so threads may share it."""

    def __init__(self, genome: Genome, options: MethylationOptions) -> None:
        self._genome = genome
        listed = [1 + CHH * table.has_all_contexts for table in options.cytosine_tables()]
        self.rules = Rules.of(options, max(listed, default=0))

    def add_tags(self, details: np.ndarray, rows: np.ndarray, reads: Reads, scratch: Scratch) -> int:
        """Give each mapped record that has bases its XM tag, and return the most bytes that the tags' letters take."""
        genome = self._genome
        size = int(details["length"].sum())
        bases = read_only(reads.planes), int(reads.rows), read_only(genome.planes), read_only(genome.starts)
        aligned_reference = scratch.array("writing facing", tags.work_shape(reads.rows), np.uint64)
        tags.call_cytosines(room(scratch, "XM", size), details, rows, *bases, aligned_reference)
        return size

    def payloads(self, details: np.ndarray, rows: np.ndarray, scratch: Scratch) -> np.ndarray:
        """Return the address of each record's payload, and their end. That of a first mate follows any it overlaps."""
        out = room(scratch, "payloads", 2 * int((CIGAR + 4 * details["operations"] + details["length"]).sum()))
        return _write_payloads(out, details, rows, read_only(self._genome.starts), self.rules)

    def collect(self, spans: np.ndarray) -> Calls:
        """Return the calls of payloads. Each row of ``spans`` holds the first address of one, and its end."""
        return calls_of(_with_first_mates(spans), self.rules)

    def calls(self, details: np.ndarray, rows: np.ndarray, scratch: Scratch) -> Calls:
        payloads = self.payloads(details, rows, scratch)
        return self.collect(np.stack([payloads[:-1], payloads[1:]], axis=1))


def calls_of(reads: np.ndarray, rules: Rules) -> Calls:
    """Each row of ``reads`` has the address of a payload, and that of a first mate's that overlaps it, or 0."""
    flat = np.zeros(m_bias.TALLY_SIZE, np.int64)
    by_key = np.zeros(2**_OWN_BITS, np.int64)
    most = _most_calls(reads)
    calls = np.empty(most if rules.listed else 0, np.int64)
    overlapped = np.empty(most, np.int32)
    listed_count, overlapped_count = _collect(calls, overlapped, by_key, Tallies.within(flat), reads, rules)
    keys = np.concatenate([_nonzero(by_key), np.unique(overlapped[:overlapped_count], return_counts=True)], axis=1)
    return {"tallies": _nonzero(flat), "keys": keys, "calls": calls[:listed_count].copy()}


def _nonzero(counts: np.ndarray) -> np.ndarray:
    positions = np.flatnonzero(counts != 0)
    return np.stack([positions, counts[positions]])


def are_kept(calls: np.ndarray, biased: list[int]) -> np.ndarray:
    """Judge calls or their keys, given the bases that the M-bias leaves out at each of the ENDS."""
    return _are_kept(calls, np.array(biased, np.int64))


@kernel
def _are_kept(calls: np.ndarray, biased: np.ndarray) -> np.ndarray:
    kept = np.empty(len(calls), np.bool_)
    for index in range(len(calls)):
        key = calls[index]
        end = key >> 2 & 2
        is_first_mate_kept = key >> 14 & FAR > biased[0] and key >> 19 & FAR > biased[1]
        kept[index] = key >> 4 & FAR > biased[end] and key >> 9 & FAR > biased[end + 1] and not is_first_mate_kept
    return kept


@inlined
def is_aligned(operation: int) -> bool:
    """Whether an operation is M, = or X."""
    return operation == MATCH or operation > PADDING


@inlined
def takes_bases(operation: int) -> bool:
    return is_aligned(operation) | (operation == INSERTION) | (operation == SOFT_CLIP)


@inlined
def takes_places(operation: int) -> bool:
    return is_aligned(operation) | (operation == DELETION) | (operation == SKIP)


@inlined
def letters_in(payload: int) -> int:
    return payload + CIGAR + 4 * get32(payload + _OPERATIONS)


@inlined
def end_of(payload: int) -> int:
    return letters_in(payload) + get32(payload + _LENGTH)


@exact_helper
def start_payload(at: int, place: int, cigar: int, operations: int, traits: tuple[int, int, int]) -> None:
    """Write all but the letters. ``traits`` are the mate, from 0, the conversion, and 1 for the reverse strand."""
    mate, conversion, is_reverse = traits
    span = length = first_aligned = hard_before = hard_after = 0
    last_aligned = -1
    for index in range(operations):
        operation = get32(cigar + 4 * index) & 15
        count = get32(cigar + 4 * index) >> 4
        if operation == HARD_CLIP:
            hard_before += count * (length == 0)
            hard_after += count * (length > 0)
        elif is_aligned(operation) or operation == INSERTION:
            first_aligned = length if last_aligned < 0 else first_aligned
            last_aligned = length + count - 1
        span += count * takes_places(operation)
        length += count * takes_bases(operation)
    at = put32(put32(put32(put64(at, place), span), length), operations)
    at = put32(at, length - 1 + hard_after if is_reverse else -hard_before)
    at = put32(at, first_aligned if is_reverse else last_aligned)
    put_text(put8(put8(put8(at, mate), conversion), is_reverse), cigar, 4 * operations)


@exact_helper
def put_letters(at: int, xm: int, qualities: int, length: int, min_quality: int) -> int:
    """Copy the letters of XM, but mark each base of too low a quality. ``qualities`` may be ``at`` itself."""
    for offset in range(length):
        letter = get8(xm + offset)
        put8(at + offset, letter if get8(qualities + offset) >= min_quality else _DOUBTFUL)
    return at + length


@inlined
def overlaps(second: int, first: int) -> bool:
    """Whether two payloads have bases from the same part of the same strand."""
    ahead = get64(second + _PLACE) - get64(first + _PLACE)
    is_same_strand = get8(second + _CONVERSION) == get8(first + _CONVERSION)
    return is_same_strand and -get32(second + _SPAN) < ahead < get32(first + _SPAN)


@exact_helper
def _put_record(at: int, record: np.void, detail: np.void, starts: np.ndarray, min_quality: int) -> int:
    traits = i64(record["flag"] & SECOND != 0), i64(record["conversion"]), i64(record["flag"] & REVERSE != 0)
    place = starts[record["sequence"]] + record["position"]
    start_payload(at, place, detail["cigar"], i64(detail["operations"]), traits)
    letters = letters_in(at)
    length = i64(detail["length"])
    if detail["qualities"]:
        put_strand(letters, detail["qualities"], length, i64(detail["strand"]), i64(PHRED_OFFSET))
    else:
        for done in range(0, length, WIDTH):
            fill(letters + done, NO_QUALITY)
    return put_letters(letters, detail["xm"], letters, length, min_quality)


@kernel
def _write_payloads(
    out: np.ndarray, details: np.ndarray, rows: np.ndarray, starts: np.ndarray, rules: Rules
) -> np.ndarray:
    counts = np.empty(len(rows), np.bool_)
    for row in range(len(rows)):
        counts[row] = not rows[row]["flag"] & UNCOUNTED and rows[row]["mapq"] >= rules.min_mapq
    addresses = np.empty(len(rows) + 1, np.int64)
    at = address_of(out)
    for row in range(len(rows)):
        record = rows[row]
        addresses[row] = at
        if not counts[row]:
            continue
        at = _put_record(at, record, details[row], starts, rules.min_base_quality)
        if record["flag"] & SECOND and counts[record["mate"]]:
            mate = rows[record["mate"]]
            if -record["span"] < record["position"] - mate["position"] < mate["span"]:
                end = _put_record(at, mate, details[record["mate"]], starts, rules.min_base_quality)
                at = end if overlaps(addresses[row], at) else at
    addresses[len(rows)] = at
    return addresses


@kernel
def _with_first_mates(spans: np.ndarray) -> np.ndarray:
    reads = np.empty((len(spans), 2), np.int64)
    count = 0
    for item in range(len(spans)):
        if spans[item, 0] < spans[item, 1]:
            end = end_of(spans[item, 0])
            reads[count, 0] = spans[item, 0]
            reads[count, 1] = end if end < spans[item, 1] else 0
            count += 1
    return reads[:count]


@lean_kernel
def _most_calls(reads: np.ndarray) -> int:
    bases = 0
    for item in range(len(reads)):
        bases += get32(reads[item, 0] + _LENGTH)
    return bases


@inlined
def _limits(rules: Rules, mate: int) -> tuple[int, int, int, int]:
    """Return the ``ignored`` and the ``farthest`` of both ends of a mate, as values that can stay in registers."""
    end = 2 * mate
    return rules.ignored[end], rules.ignored[end + 1], rules.farthest[end], rules.farthest[end + 1]


@inlined
def _positions(before: int, after: int, limits: tuple[int, int, int, int]) -> int:
    """Return a base's two positions as a key holds them, or 0 if the user leaves it out.

    ``before`` bases were sequenced before it, and ``after`` were aligned after it.
    """
    five_prime = before + 1 if before < limits[2] else FAR
    three_prime = after + 1 if after < limits[3] else FAR
    return (five_prime | three_prime << 5) * ((before >= limits[0]) & (after >= limits[1]))


@inlined
def _positions_in_first_mate(payload: int, place: int, rules: Rules) -> int:
    """Return the ``_positions`` of the base at a place that it spans, or 0 if it does not count. A deletion counts."""
    along = place - get64(payload + _PLACE)
    offset = 0
    cigar = payload + CIGAR
    while True:
        operation = get32(cigar) & 15
        count = get32(cigar) >> 4
        if takes_places(operation):
            if along < count:
                break
            along -= count
        offset += count * takes_bases(operation)
        cigar += 4
    if is_aligned(operation):
        offset += along
    if operation == SKIP or (is_aligned(operation) and get8(letters_in(payload) + offset) == _DOUBTFUL):
        return 0
    before = abs(offset - get32(payload + _FIVE_PRIME))
    return _positions(before, abs(offset - get32(payload + _THREE_PRIME)), _limits(rules, i64(0)))


@inlined
def _bounds_by_first_mate(payload: int, first_mate: int) -> tuple[int, int, int, int]:
    """Return the first place and the end of a read's first mate, and those of their fragment as far as that one tells.

    What a second mate has beyond the start of a first that faces it is adapter, and Bismark leaves it out too.
    """
    if not first_mate:
        return 0, 0, 0, MOST_PLACES
    start = get64(first_mate + _PLACE)
    end = start + get32(first_mate + _SPAN)
    turn = get8(payload + _IS_REVERSE) - get8(first_mate + _IS_REVERSE)
    return start, end, start if turn > 0 else 0, end if turn < 0 else MOST_PLACES


@inlined
def _tally(tallies: Tallies, mate: int, kind: int, place: int, before: int, after: int, third: int) -> None:
    """Add a call to the M-bias. A counter that does not apply gets 0, since branches here could not be predicted."""
    own = u64(mate)
    state = u64(kind >> 2)
    context = u64(kind & 3)
    tallies.cycles[own, u64(min(before, MOST_CYCLES - 1)), state, context] += before < MOST_CYCLES
    tallies.last_bases[own, u64(min(after, END_BASES - 1)), state, context] += after < END_BASES
    nearer = min(before, after)
    is_near_an_end = nearer < min(third, END_BASES)
    zone = u64(nearer + END_BASES * (before >= after) if is_near_an_end else MIDDLE)
    is_in_a_zone = is_near_an_end | (nearer >= third)
    tallies.zones[own, zone, state, context] += is_in_a_zone
    mixed = i64(hash64(u64(place >> PLACE_BITS)))
    is_sketched = is_in_a_zone & ((kind & 3 == CPG) | (kind & 3 == CHH))
    tallies.sketches[own, u64(mixed & BUCKETS - 1), zone, context >> u64(1)] += (mixed >> 63 | 1) * is_sketched


@lean_kernel
def _collect(
    calls: np.ndarray, overlapped: np.ndarray, by_key: np.ndarray, tallies: Tallies, reads: np.ndarray, rules: Rules
) -> tuple[int, int]:
    """Write the calls that tables list, and count the keys. Returns the lengths of ``calls`` and of ``overlapped``.

    Keys under a first mate are too many to have counters, and are written to ``overlapped`` one by one.
    """
    listed_count = overlapped_count = 0
    for item in range(len(reads)):
        payload = reads[item, 0]
        first_mate = reads[item, 1]
        mate = get8(payload + MATE)
        letters = letters_in(payload)
        limits = _limits(rules, mate)
        five_prime = get32(payload + _FIVE_PRIME)
        three_prime = get32(payload + _THREE_PRIME)
        sequenced = abs(three_prime - five_prime) + 1
        third = sequenced // 3
        tallies.reads[mate, 0] += 1
        tallies.reads[mate, 1] += sequenced - 2 * third
        place = get64(payload + _PLACE)
        shared_from, shared_to, fragment_from, fragment_to = _bounds_by_first_mate(payload, first_mate)
        offset = 0
        for cigar in range(payload + CIGAR, letters, 4):
            operation = get32(cigar) & 15
            count = get32(cigar) >> 4
            for done in range(0, count if is_aligned(operation) else 0, WIDTH):
                at = letters + offset + done
                called = other_than(at, NO_CALL) & other_than(at, _DOUBTFUL) & (1 << min(count - done, WIDTH)) - 1
                while called:
                    step = done + lowest_bit(u64(called))
                    called &= called - 1
                    kind = i64(KINDS[u64(get8(letters + offset + step))])
                    before = abs(offset + step - five_prime)
                    after = abs(offset + step - three_prime)
                    _tally(tallies, mate, kind, place + step, before, after, third)
                    own = _positions(before, after, limits)
                    other = 0
                    if shared_from <= place + step < shared_to:
                        other = _positions_in_first_mate(first_mate, place + step, rules)
                    if not own or not fragment_from <= place + step < fragment_to or other == FAR | FAR << 5:
                        continue
                    key = kind | mate << 3 | own << 4 | other << _OWN_BITS
                    if other:
                        overlapped[overlapped_count] = key
                        overlapped_count += 1
                    else:
                        by_key[u64(key)] += 1
                    if kind & 3 < rules.listed:
                        calls[listed_count] = place + step << KEY_BITS | key
                        listed_count += 1
            place += count * takes_places(operation)
            offset += count * takes_bases(operation)
    return listed_count, overlapped_count
