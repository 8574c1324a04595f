"""The two passes before and after ``samtools markdup``.

It needs each mate's score, and methylation can be counted only after it, when mates lie far apart in the file. So until
then each BAM record ends in two temporary tags. One is ms, as ``samtools fixmate`` gives it. The other is an array of
four numbers: where XM's letters start in the record (0 if they do not count), the two ends of its overlap with the
first mate, and the flags that Bismark would invert. Those flags wait, since markdup finds a read's 5' end by its
strand.
"""

from pathlib import Path

import numpy as np
from isal import igzip

from gpubio.align.data.alignments import DUPLICATE, SUPPLEMENTARY
from gpubio.align.data.genome import Genome
from gpubio.align.writing import bgzf, formats
from gpubio.align.writing.fields import SLACK, address_of, get8, get16, get32, packed, put16, put32, put_text, read_only
from gpubio.align.writing.methylation import Methylation
from gpubio.align.writing.methylation_calls import CALLS, is_counted, overlap_with_first_mate, put_calls
from gpubio.runtime.compute.jit import kernel
from gpubio.runtime.jobs.job import Job

TEMPORARY_TAG_BYTES = 31
PIECE_BYTES = 2**24
LOWEST_SCORING_QUALITY = 15

_MATE_SCORE = packed("msi")
_ARRAY = packed("zzBi")
_ARRAY_LENGTH = 4
_XM, _FIRST_LEFT, _LAST_LEFT, _INVERTED = range(-4 * _ARRAY_LENGTH, 0, 4)  # from the record's end
_NAME_BYTES = 3


@kernel
def add_temporary_tags(records: np.ndarray, details: np.ndarray, rows: np.ndarray) -> None:
    """Write the two tags in the spare bytes of each record."""
    start = address_of(records)
    for row in range(len(rows)):
        end = start + 4 + get32(start)
        score = 0
        xm = 0
        if rows[row]["mate"] >= 0:
            mate = details[rows[row]["mate"]]
            for at in range(mate["qualities"], mate["qualities"] + mate["length"]):
                quality = get8(at) - formats.PHRED_OFFSET if mate["qualities"] else formats.NO_QUALITY
                score += quality if quality >= LOWEST_SCORING_QUALITY else 0
        if details[row]["xm"] and is_counted(rows[row]):
            # XM follows the qualities, NM and MD.
            detail = details[row]
            xm = formats.NAME + detail["name_length"] + 1 + 4 * detail["operations"] + (3 * detail["length"] + 1) // 2
            xm += 3 * _NAME_BYTES + (1 if detail["edits"] < 256 else 4) + detail["md_length"] + 1
        first, last = overlap_with_first_mate(rows, row)
        at = put32(put32(end - TEMPORARY_TAG_BYTES, _MATE_SCORE) - 1, score)
        put32(put32(at, _ARRAY), _ARRAY_LENGTH)
        put32(end + _XM, xm)
        put32(end + _FIRST_LEFT, first)
        put32(end + _LAST_LEFT, last)
        put32(end + _INVERTED, details[row]["flag"] ^ rows[row]["flag"])
        put16(start + formats.FLAG, rows[row]["flag"])
        start = end


def remove_temporary_tags(
    marked: Path, target: Path, genome: Genome, methylation: Methylation, listed: int, level: int, job: Job
) -> int:
    """Copy a BAM file without those tags, and count methylation on the way. Returns the number of duplicate reads."""
    piece, cleaned = np.empty((2, PIECE_BYTES + SLACK), np.uint8)
    calls = np.empty(PIECE_BYTES if listed else 0, np.int64)
    filled = duplicates = 0
    with marked.open("rb") as stored, igzip.open(stored) as source, target.open("wb") as sink:
        sink.write(bgzf.compress(_read_header(source), level))
        while added := source.readinto(piece[filled:PIECE_BYTES].data):
            filled += added
            totals = np.zeros(len(CALLS), np.int64)
            used, size, found, called = _clean(cleaned, piece[:filled], calls, totals, listed, read_only(genome.starts))
            if used < 0:
                raise RuntimeError("samtools markdup changed the records' tags. Try another version of pysam.")
            sink.write(bgzf.compress_on(job.threads, cleaned[:size].data, level))
            methylation.add(totals, calls[:called])
            piece[: filled - used] = piece[used:filled]
            filled -= used
            duplicates += found
            job.report(stored.tell() / marked.stat().st_size)
        if filled:
            raise RuntimeError("samtools markdup left its last record unfinished.")
        sink.write(bgzf.END_OF_FILE)
    return duplicates


def _read_header(source: igzip.IGzipFile) -> bytes:
    parts = [source.read(4)]

    def number() -> int:
        parts.append(source.read(4))
        return int.from_bytes(parts[-1], "little")

    parts.append(source.read(number()))
    for _ in range(number()):
        parts.append(source.read(number() + 4))
    return b"".join(parts)


@kernel
def _clean(
    out: np.ndarray, records: np.ndarray, calls: np.ndarray, totals: np.ndarray, listed: int, starts: np.ndarray
) -> tuple[int, int, int, int]:
    """Copy the whole records without their temporary tags, and collect their calls.

    Returns the bytes used, or -1 if a tag is missing; the bytes written; and the numbers of duplicates and of calls.
    """
    at = address_of(out)
    start = address_of(records)
    call = address_of(calls)
    duplicates = 0
    limit = start + len(records)
    while start + 4 <= limit and start + 4 + get32(start) <= limit:
        end = start + 4 + get32(start)
        flag = get16(start + formats.FLAG)
        if get32(end + _XM - 8) != _ARRAY or get32(end + _XM - 4) != _ARRAY_LENGTH:
            return -1, 0, 0, 0
        if flag & DUPLICATE:
            duplicates += not flag & SUPPLEMENTARY
        elif get32(end + _XM):
            xm = start + get32(end + _XM)
            skipped = (get32(end + _FIRST_LEFT), get32(end + _LAST_LEFT))
            cigar = start + formats.NAME + get8(start + formats.NAME_LENGTH)
            operations = get16(start + formats.OPERATIONS)
            place = starts[get32(start + formats.SEQUENCE)] + get32(start + formats.POSITION)
            call = put_calls(call, totals, listed, xm, cigar, operations, place, skipped)
        put16(start + formats.FLAG, flag ^ get32(end + _INVERTED))
        size = get32(start) - TEMPORARY_TAG_BYTES
        at = put_text(put32(at, size), start + 4, size)
        start = end
    return start - address_of(records), at - address_of(out), duplicates, (call - address_of(calls)) >> 3
