"""Records in BAM's binary form, before compression."""

import struct

import numpy as np

from gpubio.align.data.alignments import SOFT_CLIP
from gpubio.align.data.genome import Genome
from gpubio.align.options import OutputSettings
from gpubio.align.writing.fields import NIBBLES, put_strand, put_text, translate_bases
from gpubio.align.writing.memory import WIDTH, address_of, boolean, fill, get32, i64, move_nibbles, put8, put16, put32
from gpubio.align.writing.sam import sam_header
from gpubio.align.writing.tags import put_tags
from gpubio.runtime.compute.jit import inlined, kernel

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


@inlined
def _bin(first: int, last: int) -> int:
    """Return the smallest of BAI's nested bins that holds both positions."""
    shift = 14
    bins_above = 4681
    while bins_above and first >> shift != last >> shift:
        shift += 3
        bins_above = bins_above >> 3
    return bins_above + (first >> shift) if bins_above else 0


@kernel
def encode_bam(out: np.ndarray, details: np.ndarray, rows: np.ndarray, group: np.ndarray, spare: int) -> int:
    """Write the records, and return their size. Each ends in ``spare`` bytes that are left for more tags."""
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
        at = put16(at, _bin(position, position + max(record["span"], 1) - 1))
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
        at = put_tags(at + length, record, detail, details[mate], address_of(group), len(group), boolean(True)) + spare
        put32(start, at - start - 4)
    return at - address_of(out)


def bam_header(genome: Genome, options: OutputSettings) -> bytes:
    text = sam_header(genome, options)
    parts = [b"BAM\1", struct.pack("<I", len(text)), text, struct.pack("<I", len(genome.names))]
    for name, length in zip(map(str.encode, genome.names), genome.lengths.tolist(), strict=True):
        parts += [struct.pack("<I", len(name) + 1), name, struct.pack("<xI", length)]
    return b"".join(parts)
