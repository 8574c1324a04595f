"""Reading records back from SAM and BAM files with pysam, whichever aligner wrote them."""

import contextlib
import functools
import itertools
import os
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gpubio.align.data.alignments import DUPLICATE, SECONDARY, UNMAPPED
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files.compression import Unpacked
from gpubio.runtime.files.file_types import BAM, GZIP_MAGIC, SAM, what_it_looks_like
from gpubio.runtime.files.paths import AnyPath, as_path, open_file
from gpubio.runtime.files.text import read_file
from gpubio.runtime.jobs.progress import Reporter

FAILED = 0x200
UNCOUNTED = UNMAPPED | SECONDARY | FAILED | DUPLICATE  # as by samtools depth
RECORDS_AT_ONCE = 4000
_EDITS = re.compile(r"[0-9]{1,9}(?:(?:[A-Z]|\^[A-Z]+)[0-9]{1,9})*")
_CPG_CALLS = {"Z": "methylated", "z": "unmethylated"}
Record = Any  # pysam's AlignedSegment, which is imported only when needed
_LAST_BIN = 37450


class RecordSample:
    """A random sample of records, which are those with the lowest hashes of their names.

    So mates stay together, and a read stays in the sample as the region moves.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self.records: list[Record] = []
        self._hashes = np.empty(0, np.uint32)

    def offer(self, records: list[Record]) -> None:
        if self._size:
            checksums = np.array([zlib.crc32(record.query_name.encode()) for record in records], np.uint32)
            hashes = np.append(self._hashes, checksums * np.uint32(0x9E3779B1))
            offered = self.records + records
            kept = np.argsort(hashes, kind="stable")[: self._size]
            self._hashes = hashes[kept]
            self.records = [offered[row] for row in kept.tolist()]


@contextlib.contextmanager
def open_alignments(bam: AnyPath) -> Iterator[Any]:
    """Open a local SAM or BAM file, and report any damage as an InputError."""
    path = as_path(bam).absolute()  # htslib would take a URL, or "-"
    try:
        import pysam
    except ImportError:
        raise InputError("Reading alignments needs pysam, which is not installed. Run `pip install pysam`.") from None
    _require_alignments(path)
    try:
        with pysam.AlignmentFile(os.fspath(path)) as file:
            yield file
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read alignments from {bam} ({error}). Give a whole BAM file.") from None


def _require_alignments(path: Path) -> None:
    """Refuse other formats. htslib opens many, and would look for a CRAM file's reference on the network."""
    if path.is_fifo():
        return
    with open_file(path) as file:
        head = Unpacked(file, path.name).read(2**13)
    if (kind := what_it_looks_like(head)) not in (SAM, BAM):
        found = f"looks like {kind}" if kind else "holds no alignments" if head else "is empty"
        raise InputError(f"{path.name} {found}. Give a whole BAM file.")
    check_bam_index(path)


def checked_span(file: Any, sequence: str, start: int, end: int | None) -> tuple[int, int]:
    """Return the start and end of a region, once the file has proved to have an index and that region."""
    if not file.has_index():
        raise InputError(f"{os.fsdecode(file.filename)} has no index. Map with sort=True, to a name that ends in .bam.")
    if not isinstance(sequence, str) or file.get_tid(sequence) < 0:
        raise InputError(f"There is no sequence {quoted(sequence)} in {os.fsdecode(file.filename)}.")
    length = file.get_reference_length(sequence)
    start = checks.whole_number("start", start, 1, length)
    return start, length if end is None else checks.whole_number("end", end, start, length)


def record_batches(
    file: Any, sequence: str, start: int, end: int, reporter: Reporter, unwanted: int = UNCOUNTED
) -> Iterator[list[Record]]:
    """Yield the placed records that overlap a region, in lists. Those with any ``unwanted`` flag are left out."""
    reporter.begin("reading the alignments")
    records = (record for record in file.fetch(sequence, start - 1, end) if _is_placed(record, unwanted))
    while batch := list(itertools.islice(records, RECORDS_AT_ONCE)):
        yield batch
        reporter.report(max(0, batch[-1].reference_start - start) / (end - start + 1))


def sample_along(file: Any, sequence: str, edges: np.ndarray, each: int, reporter: Reporter) -> list[Record]:
    """Return the first ``each`` records that start between each two edges."""
    reporter.begin("sampling the alignments")
    records: list[Record] = []
    for part, (first, last) in enumerate(itertools.pairwise(edges.tolist())):
        starting_here = (record for record in file.fetch(sequence, first, last) if record.reference_start >= first)
        records += itertools.islice(starting_here, each)
        reporter.report(part / len(edges))
    return records


def _tag(record: Record, name: str) -> str:
    """Return a text tag, or "". Bowtie 2, BWA and others put numbers under the names of Bismark's tags."""
    return value if record.has_tag(name) and isinstance(value := record.get_tag(name), str) else ""


def _calls(record: Record) -> str:
    """Return the XM tag, or "" if it does not fit the read."""
    return calls if len(calls := _tag(record, "XM")) == record.infer_query_length() else ""


def _reference_under(record: Record) -> str:
    """Return the reference's base at each match and deletion, in lower case at mismatches; or "" if MD is unusable."""
    edits = _tag(record, "MD")
    if not (record.query_length and _EDITS.fullmatch(edits)):
        return ""
    spanned = sum(int(part) if part.isdigit() else 1 for part in re.findall("[0-9]+|[A-Z]", edits))
    if spanned != sum(length for operation, length, _, _ in _steps(record) if operation in "MD"):
        return ""
    try:
        return record.get_reference_sequence()
    except AssertionError:
        return ""


def _is_placed(record: Record, unwanted: int) -> bool:
    """Whether a record has a CIGAR and none of the ``unwanted`` flags. SAM allows a mapped record without a CIGAR."""
    return not record.flag & unwanted and record.reference_end is not None


def read_row(record: Record) -> tuple[Any, ...]:
    """Return a record as a row of ``Region.reads``."""
    name = record.query_name, record.is_read1 + 2 * record.is_read2
    place = record.reference_start + 1, record.reference_end, "+-"[record.is_reverse], record.mapping_quality
    return *name, *place, record.cigarstring, record.get_forward_sequence() or "", _tag(record, "XR")


def _steps(record: Record) -> Iterator[tuple[str, int, int, int]]:
    """Yield each CIGAR operation, its length, and where it begins in SEQ (from 0) and in the reference (from 1)."""
    offset = 0
    position = record.reference_start + 1
    for code, length in record.cigartuples:
        operation = "MIDNSHPMM"[code] if code < 9 else "P"
        yield operation, length, offset, position
        offset += length * (operation in "MIS")
        position += length * (operation in "MDN")


def differences_of(record: Record) -> Iterator[tuple[int, int, str]]:
    """Yield the position, length and kind of each of a record's rows in ``Region.differences``."""
    bases = record.query_sequence
    calls = _calls(record)
    reference = _reference_under(record)
    used = 0
    for operation, length, offset, position in _steps(record):
        if operation == "M":
            for match in re.finditer("[a-z]", reference[used : used + length]):
                if not calls or calls[offset + match.start()] == ".":  # a conversion is no mismatch
                    yield position + match.start(), 1, bases[offset + match.start()]
            for match in re.finditer("[Zz]", calls[offset : offset + length]):
                yield position + match.start(), 1, _CPG_CALLS[match[0]]
        elif operation in "ID":
            yield position, length, "insertion" if operation == "I" else "deletion"
        elif operation in "SH":
            yield position - length * (position == record.reference_start + 1), length, "clip"
        used += length * (operation in "MD")


def write_records(path: Path, like: Any, records: list[Record]) -> None:
    """Write a BAM file without compression, under the header of an open file."""
    with type(like)(os.fspath(path), "wbu", template=like) as file:
        for record in records:
            file.write(record)


def check_bam_index(bam: Path) -> None:
    """Refuse a damaged index before htslib loads it, since one that is cut short or garbled would end the process."""
    places = (place for suffix in (".csi", ".bai") for place in (Path(f"{bam}{suffix}"), bam.with_suffix(suffix)))
    if index := next(filter(Path.is_file, places), None):
        status = index.stat()
        if not _is_valid(index, status.st_size, status.st_mtime_ns):
            raise InputError(f"{index.name} is damaged or cut short. Make it again with 'samtools index'.")


@functools.lru_cache(16)
def _is_valid(index: Path, size: int, changed_at: int) -> bool:
    """Walk through a BAI file. Its size and time of change are arguments only so that the cache notices a change."""
    data = read_file(index).data
    with index.open("rb") as file:
        if file.read(2) == GZIP_MAGIC:  # CSI, whose blocks have checksums
            return True
    try:
        magic, sequences = struct.unpack_from("<4sI", data)
        at = 8
        for _ in range(sequences):
            (bins,) = struct.unpack_from("<I", data, at)
            at += 4
            seen = set()
            for _ in range(bins):
                number, chunks = struct.unpack_from("<II", data, at)
                if number > _LAST_BIN or number in seen or not chunks:
                    return False
                seen.add(number)
                at += 8 + 16 * chunks
            at += 4 + 8 * struct.unpack_from("<I", data, at)[0]
    except struct.error:
        return False
    return magic == b"BAI\1" and len(data) - at in (0, 8)
