"""Finding duplicates by the rules of ``samtools markdup -S``, from what is known when a read is aligned.

Each mapped primary record gives a signature, which is sorted by the place of the read's unclipped end. Pairs with the
same two ends and orientation are copies of one molecule, and the one with the best qualities stays. A read without a
mapped mate gives way to any pair that starts where it does, and otherwise to a better single read.

The verdicts are two marks for each read. Mark 2 r is for the primary record of read r. Mark 2 r + 1 is for the
secondary, supplementary and unmapped records of the fragment whose first read is r.

Reads of different libraries are never copies, so each library has a range of keys of its own.

Methylation can be counted only once the duplicates are known, so a signature can carry a payload: a read's calls.
"""

from typing import NamedTuple

import numpy as np

from gpubio.align.backend import SortMemory
from gpubio.align.data.alignments import FIRST, MATE_UNMAPPED, REVERSE, SECONDARY, SOFT_CLIP, SUPPLEMENTARY, UNMAPPED
from gpubio.align.data.items import HEADER_BYTES, Items, Part
from gpubio.align.options.limits import MOST_BASES_IN_A_READ
from gpubio.align.writing import formats
from gpubio.align.writing.fields import (
    SLACK,
    WIDTH,
    address_of,
    get8,
    get32,
    get64,
    i64,
    put8,
    put32,
    put64,
    put_text,
    room,
    sum_from,
)
from gpubio.align.writing.host_memory import put_header
from gpubio.runtime.compute.jit import exact_helper, inlined, kernel
from gpubio.runtime.compute.scratch import Scratch

MARKS_PER_READ = 2
LOWEST_SCORING_QUALITY = 15

# The fields of a signature, by their offsets.
GROUP = 0  # copies have the same key and group. It is the mate's end and the orientation, or minus _START
_SCORE = 8
_POSITION = 12
_OTHER_RECORDS = 16  # the step from its mark to that of its fragment's other records, or 0
_START = 20  # a bit for the strand and conversion, if the key is the 5' end of a read with a mapped mate
FLAG = 21  # its low byte
NAME = 22  # it ends in a zero, and the payload follows
ONLY_A_START = -(2**8)
"""The group of a signature that only says where a paired read starts."""


class Found(NamedTuple):
    """What one part of the signatures has shown."""

    is_duplicate: np.ndarray
    marks: np.ndarray
    duplicates: int
    """The number of duplicate reads, with their unmapped mates."""


def key_starts(lengths: np.ndarray) -> np.ndarray:
    """Return the key of each sequence's start, and one after them all. Clipped ends may reach into the gaps."""
    gap = 2 * MOST_BASES_IN_A_READ + 2
    return np.cumsum([gap, *(lengths.astype(np.int64) + gap)], dtype=np.int64)


@inlined
def mark_of(rows: np.ndarray, row: int) -> int:
    """Return the mark that says whether a record is a duplicate."""
    if rows[row]["flag"] & (UNMAPPED | SECONDARY | SUPPLEMENTARY):
        return _mark_of_other_records(rows, row)
    return MARKS_PER_READ * i64(rows[row]["read"])


@inlined
def _mark_of_other_records(rows: np.ndarray, row: int) -> int:
    mate = rows[row]["mate"] if rows[row]["mate"] >= 0 else row
    return MARKS_PER_READ * i64(min(rows[row]["read"], rows[mate]["read"])) + 1


def signatures_of(
    rows: np.ndarray,
    details: np.ndarray,
    cigars: np.ndarray,
    starts: np.ndarray,
    payloads: np.ndarray,
    scratch: Scratch,
    memory: SortMemory,
) -> Items:
    """``starts`` comes from ``key_starts``. ``payloads`` has the address of each row's payload, and their end."""
    variable = 2 * int(details["name_length"].sum()) + int(payloads[-1] - payloads[0])
    out = room(scratch, "signatures", variable + 2 * len(rows) * (HEADER_BYTES + NAME + 1))
    size, count = _write_signatures(out, rows, details, cigars, starts, payloads)
    return memory.new_items(size + SLACK, count, lambda data: np.copyto(data, out[: len(data)]))


@inlined
def _unclipped_ends(record: np.void, cigars: np.ndarray, starts: np.ndarray) -> tuple[int, int]:
    """Return the keys that the read's first and last base would have, had it not been clipped."""
    before = cigars[record["cigar"]]
    after = cigars[record["cigar"] + record["operations"] - 1]
    first = starts[record["sequence"]] + record["position"]
    last = first + record["span"] - 1
    first -= i64(before >> 4) if before & 15 == SOFT_CLIP else 0
    last += i64(after >> 4) if after & 15 == SOFT_CLIP else 0
    return first, last


@exact_helper
def _quality_score(detail: np.void) -> int:
    if not detail["qualities"]:
        return formats.NO_QUALITY * i64(detail["length"])
    score = 0
    end = detail["qualities"] + detail["length"]
    for at in range(detail["qualities"], end, WIDTH):
        found = sum_from(at, min(WIDTH, end - at), i64(formats.PHRED_OFFSET + LOWEST_SCORING_QUALITY))
        score += (found >> 8) - formats.PHRED_OFFSET * (found & 255)
    return score


@exact_helper
def _pair_signature(record: np.void, mate: np.void, cigars: np.ndarray, starts: np.ndarray) -> tuple[int, int]:
    """Return the key and the group of a read whose mate is mapped."""
    first, last = _unclipped_ends(record, cigars, starts)
    mates_first, mates_last = _unclipped_ends(mate, cigars, starts)
    is_reverse = record["flag"] & REVERSE != 0
    is_mate_reverse = mate["flag"] & REVERSE != 0
    end = last if is_reverse else first
    mates_end = mates_last if is_mate_reverse else mates_first
    is_leftmost = end <= mates_end
    orientation = i64(is_reverse)
    if is_reverse == is_mate_reverse:
        # Such a pair is known by its outer ends. Read from the other strand, it has its mates exchanged.
        end = first if is_leftmost else last
        mates_end = mates_last if is_leftmost else mates_first
        orientation = 2 + i64(is_reverse != (record["flag"] & FIRST != 0))
    return end, mates_end << 5 | i64(record["conversion"]) << 3 | i64(is_leftmost) << 2 | orientation


@kernel
def _write_signatures(
    out: np.ndarray, rows: np.ndarray, details: np.ndarray, cigars: np.ndarray, starts: np.ndarray, payloads: np.ndarray
) -> tuple[int, int]:
    """Return the size and the number of the signatures."""
    scores = np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        scores[row] = _quality_score(details[row])
    at = address_of(out)
    count = 0
    for row in range(len(rows)):
        record = rows[row]
        detail = details[row]
        if record["flag"] & (UNMAPPED | SECONDARY | SUPPLEMENTARY):
            continue
        first, last = _unclipped_ends(record, cigars, starts)
        is_reverse = record["flag"] & REVERSE != 0
        library = detail["library"] * starts[-1]
        five_prime = library + (last if is_reverse else first)
        # After conversion the two strands are different molecules, even where they have the same ends.
        start = 1 << 2 * i64(record["conversion"]) + is_reverse
        mark = mark_of(rows, row)
        score = scores[row]
        if record["mate"] < 0 or record["flag"] & MATE_UNMAPPED:
            key = five_prime
            group = -start
            start = 0
        else:
            key, group = _pair_signature(record, rows[record["mate"]], cigars, starts)
            key += library
            score += scores[record["mate"]]
            if key != five_prime:
                at = put_header(at, five_prime, mark, i64(NAME + 1))
                put64(at + GROUP, ONLY_A_START)
                put8(at + _START, start)
                at = put8(at + NAME, 0)
                count += 1
                start = 0

        has_other_records = detail["sa_length"] + detail["xa_length"] > 0 or record["flag"] & MATE_UNMAPPED != 0
        signature = at + HEADER_BYTES
        put64(signature + GROUP, group)
        put32(signature + _SCORE, score)
        put32(signature + _POSITION, record["position"])
        put32(signature + _OTHER_RECORDS, _mark_of_other_records(rows, row) - mark if has_other_records else 0)
        put8(signature + _START, start)
        put8(signature + FLAG, record["flag"])
        end = put8(put_text(signature + NAME, detail["name"], i64(detail["name_length"])), 0)
        end = put_text(end, payloads[row], payloads[row + 1] - payloads[row])
        put_header(at, key, mark, end - signature)
        at = end
        count += 1
    return at - address_of(out), count


def find_duplicates(part: Part) -> Found:
    """The part must hold all the signatures of each of its keys."""
    is_duplicate = np.zeros(len(part.keys), np.bool_)
    marks = np.empty(2 * len(part.keys), np.int64)
    marked, unmapped_mates = _judge(is_duplicate, marks, part.keys, part.numbers, part.addresses)
    return Found(is_duplicate, marks[:marked], int(is_duplicate.sum()) + unmapped_mates)


def kept_payloads(part: Part, found: Found) -> np.ndarray:
    """Return the first address and the end of the payload of each read that is no duplicate, as rows."""
    kept = ~found.is_duplicate
    return _payloads(part.addresses[kept], part.sizes[kept])


@exact_helper
def _is_better(one: int, other: int) -> bool:
    """Compare two copies. Of equally good ones, a pair wins by its name and a single read by its position."""
    if get32(one + _SCORE) != get32(other + _SCORE):
        return get32(one + _SCORE) > get32(other + _SCORE)
    if get64(one + GROUP) < 0:
        return get32(one + _POSITION) < get32(other + _POSITION)
    at = NAME
    while get8(one + at) and get8(one + at) == get8(other + at):
        at += 1
    return get8(one + at) < get8(other + at)


@kernel
def _judge(
    is_duplicate: np.ndarray, marks: np.ndarray, keys: np.ndarray, numbers: np.ndarray, addresses: np.ndarray
) -> tuple[int, int]:
    """Fill in ``is_duplicate`` and ``marks``. Returns the numbers of marks, and of the duplicates' unmapped mates."""
    # A hash table from a group to its best copy so far. A slot is empty if it is from an earlier key.
    slot_count = 2
    while slot_count < 2 * len(keys):
        slot_count *= 2
    slots = np.full(slot_count, -1, np.int64)
    marked = 0
    unmapped_mates = 0
    first = 0
    while first < len(keys):
        last = first + 1
        while last < len(keys) and keys[last] == keys[first]:
            last += 1
        if last - first == 1:
            first = last
            continue
        size = 2
        while size < 2 * (last - first):
            size *= 2
        starts_of_pairs = 0
        for item in range(first, last):
            starts_of_pairs |= get8(addresses[item] + _START)

        for item in range(first, last):
            group = get64(addresses[item] + GROUP)
            if group == ONLY_A_START:
                continue
            loser = item
            if group >= 0 or not starts_of_pairs & -group:
                slot = (group * 0x2545F4914F6CDD1D) >> 32 & size - 1
                while slots[slot] >= first and get64(addresses[slots[slot]] + GROUP) != group:
                    slot = (slot + 1) & size - 1
                if slots[slot] < first:
                    slots[slot] = item
                    continue
                if _is_better(addresses[item], addresses[slots[slot]]):
                    loser = slots[slot]
                    slots[slot] = item
            is_duplicate[loser] = True
            marks[marked] = numbers[loser]
            marks[marked + 1] = numbers[loser] + get32(addresses[loser] + _OTHER_RECORDS)
            marked += 2
            unmapped_mates += get8(addresses[loser] + FLAG) & MATE_UNMAPPED != 0
        first = last
    return marked, unmapped_mates


@kernel
def _payloads(addresses: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    spans = np.empty((len(addresses), 2), np.int64)
    for item in range(len(addresses)):
        at = addresses[item] + NAME
        while get8(at):
            at += 1
        spans[item, 0] = at + 1
        spans[item, 1] = addresses[item] + sizes[item]
    return spans


@kernel
def set_marks(bits: np.ndarray, marks: np.ndarray) -> None:
    for mark in marks:
        bits[mark >> 3] |= 1 << (mark & 7)
