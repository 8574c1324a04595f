"""Reading alignments back from a BAM file: a region's depth, reads and methylation, and placements against the truth.

Positions count from 1 and include both ends.
"""

import contextlib
import itertools
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpubio.align.data.alignments import DUPLICATE, SUPPLEMENTARY, UNMAPPED
from gpubio.align.reading.bam import require_sound_index
from gpubio.align.writing.methylation_calls import LOWEST_MAPQ
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files.compression import Unpacked
from gpubio.runtime.files.file_types import BAM, SAM, what_it_looks_like
from gpubio.runtime.files.paths import AnyPath, as_path, open_file
from gpubio.runtime.jobs.progress import Progress, Reporter

SECONDARY = 0x100
FAILED = 0x200
UNCOUNTED = UNMAPPED | SECONDARY | FAILED | DUPLICATE  # as by samtools depth
RECORDS_AT_ONCE = 4000
WIDEST_READ_WHOLE = 200_000
PROBES = 200
NEAR_ENOUGH = 20
"""A read that starts within this many bases of its origin is placed correctly."""

_READ_COLUMNS = {"name": str, "mate": int, "start": int, "end": int, "strand": str, "mapq": int, "cigar": str}
_READ_COLUMNS |= {"bases": str, "conversion": str}
_DIFFERENCE_COLUMNS = {"read": int, "position": int, "length": int, "kind": str}
_EDITS = re.compile(r"[0-9]{1,9}(?:(?:[A-Z]|\^[A-Z]+)[0-9]{1,9})*")
_CPG_CALLS = {"Z": "methylated", "z": "unmethylated"}

Record = Any  # pysam's AlignedSegment, which is imported only when needed


@dataclass(frozen=True, eq=False)
class Region:
    """Made by ``read_region``."""

    records: int
    """How many overlap it. ``reads`` holds them all, or a random sample."""
    depth: pd.DataFrame
    """start, end and mean depth of each bin, over all the records."""
    reads: pd.DataFrame
    """In a random order that is the same at every call. ``bases`` are as sequenced, and ``conversion`` is XR."""
    differences: pd.DataFrame
    """``read`` is a row of ``reads``. ``kind`` is the base read at a mismatch, deletion, insertion (before
    ``position``) or clip; or, at a CpG of a bisulfite read, methylated or unmethylated."""

    def variants(self) -> pd.DataFrame:
        """For each position and ``kind`` of mismatch: how many of ``reads`` have it, and their share of those there."""
        mismatches = self.differences[self.differences["kind"].isin(list("ACGT"))]
        table = mismatches.groupby(["position", "kind"]).size().reset_index(name="reads")
        begun = np.searchsorted(np.sort(self.reads["start"]), table["position"], "right")
        ended = np.searchsorted(np.sort(self.reads["end"]), table["position"])
        return table.assign(share=table["reads"] / (begun - ended))


def read_region(
    bam: AnyPath,
    sequence: str,
    start: int = 1,
    end: int | None = None,
    *,
    bins: int = 1000,
    max_reads: int = 3000,
    progress: Progress = False,
) -> Region:
    """Depth, reads and mismatches in a stretch of a sorted, indexed BAM file. Memory does not grow with the depth."""
    bins = checks.whole_number("bins", bins, 1)
    sample = _Sample(checks.whole_number("max_reads", max_reads, 0))
    with _opened(bam) as file, Reporter(progress) as reporter:
        start, end = _checked_span(file, sequence, start, end)
        edges = _edges(start, end, bins)
        covered = np.zeros(len(edges), np.int64)
        count = 0
        for records in _batches(file, sequence, start, end, reporter):
            ends = np.array([at for record in records for block in record.get_blocks() for at in block], np.int64)
            covered += _distances_to(edges, ends[::2]) - _distances_to(edges, ends[1::2])
            count += len(records)
            sample.offer(records)
        differences = [(row, *each) for row, record in enumerate(sample.records) for each in _differences(record)]
        reads = _table(map(_described, sample.records), _READ_COLUMNS)
    depth = pd.DataFrame({"start": edges[:-1] + 1, "end": edges[1:], "depth": np.diff(covered) / np.diff(edges)})
    within = [each for each in differences if start < each[1] + each[2] and each[1] <= end]
    return Region(count, depth, reads, _table(within, _DIFFERENCE_COLUMNS))


def read_methylation(
    bam: AnyPath,
    sequence: str,
    start: int = 1,
    end: int | None = None,
    *,
    bins: int = 1000,
    max_reads: int = 20_000,
    progress: Progress = False,
) -> pd.DataFrame:
    """CpG calls along a stretch, by the rules of ``map_reads``' table: start, end, methylated, unmethylated, share.

    Bins without a call are left out. Beyond ``max_reads`` the calls come from a random sample of the reads, or, in a
    stretch of over 200,000 bases, from the first reads of each of 200 parts, so that the time is bounded.
    """
    bins = checks.whole_number("bins", bins, 1)
    sample = _Sample(checks.whole_number("max_reads", max_reads, 1))
    with _opened(bam) as file, Reporter(progress) as reporter:
        start, end = _checked_span(file, sequence, start, end)
        if end - start < WIDEST_READ_WHOLE:
            for batch in _batches(file, sequence, start, end, reporter, UNMAPPED | SECONDARY):
                sample.offer(batch)
            records = sample.records
        else:
            records = _probed(file, sequence, _edges(start, end, PROBES), -(-max_reads // PROBES), reporter)
        positions, is_methylated = np.array(list(_cpg_calls(records)), np.int64).reshape(-1, 2).T
    edges = _edges(start, end, bins)
    table = pd.DataFrame({"start": edges[:-1] + 1, "end": edges[1:]})
    for name, state in (("methylated", 1), ("unmethylated", 0)):
        table[name] = np.histogram(positions[is_methylated == state] - 0.5, edges)[0]
    calls = table["methylated"] + table["unmethylated"]
    return table.assign(share=table["methylated"] / calls)[calls > 0].reset_index(drop=True)


def judge_placements(bam: AnyPath, truth: pd.DataFrame) -> pd.DataFrame:
    """``SimulatedReads.truth``, with each read's ``mapq``, whether it is ``mapped``, and whether that is ``correct``.

    The file may be SAM or BAM, in any order, and may hold only the first mates.
    """
    rows = []
    with _opened(bam) as file:
        for record in file.fetch(until_eof=True):
            if record.flag & (SECONDARY | SUPPLEMENTARY):
                continue
            pair = record.query_name.partition("_")[0]
            if not pair.isdecimal() or not 0 < int(pair) <= len(truth) // 2:
                raise InputError(f"{bam} has the read {quoted(record.query_name)}, which is not of this simulation.")
            start = 0 if record.is_unmapped else record.reference_start + 1 - record.query_alignment_start
            place = record.reference_name or "", start, "+-"[record.is_reverse]
            rows.append((2 * int(pair) - 2 + record.is_read2, *place, record.mapping_quality, not record.is_unmapped))
    columns = {"row": int, "sequence": str, "position": int, "strand": str, "mapq": int, "mapped": bool}
    found = _table(rows, columns).set_index("row").rename_axis(None).sort_index()
    origins = truth.iloc[found.index]
    correct = found["mapped"] & ((found["position"] - origins["position"]).abs() <= NEAR_ENOUGH)
    for name in ("sequence", "strand"):
        correct &= found[name] == origins[name].astype(str)
    return origins.assign(mapq=found["mapq"], mapped=found["mapped"], correct=correct)


class _Sample:
    """The records with the lowest hashes of their names: mates stay together, and so does a read as the view moves."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.records: list[Record] = []
        self._hashes = np.empty(0, np.uint32)

    def offer(self, records: list[Record]) -> None:
        if self._size:
            checksums = np.array([zlib.crc32(record.query_name.encode()) for record in records], np.uint32)
            hashes = np.append(self._hashes, checksums * np.uint32(0x9E3779B1))
            pool = self.records + records
            kept = np.argsort(hashes, kind="stable")[: self._size]
            self._hashes = hashes[kept]
            self.records = [pool[row] for row in kept.tolist()]


@contextlib.contextmanager
def _opened(bam: AnyPath) -> Iterator[Any]:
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
    """htslib opens many other formats, and would look for a CRAM file's reference on the network."""
    if path.is_fifo():
        return
    with open_file(path) as file:
        head = Unpacked(file, path.name).read(2**13)
    if (kind := what_it_looks_like(head)) not in (SAM, BAM):
        found = f"looks like {kind}" if kind else "holds no alignments" if head else "is empty"
        raise InputError(f"{path.name} {found}. Give a whole BAM file.")
    require_sound_index(path)


def _checked_span(file: Any, sequence: str, start: int, end: int | None) -> tuple[int, int]:
    if not file.has_index():
        raise InputError(f"{os.fsdecode(file.filename)} has no index. Map with sort=True, to a name that ends in .bam.")
    if not isinstance(sequence, str) or file.get_tid(sequence) < 0:
        raise InputError(f"There is no sequence {quoted(sequence)} in {os.fsdecode(file.filename)}.")
    length = file.get_reference_length(sequence)
    start = checks.whole_number("start", start, 1, length)
    return start, length if end is None else checks.whole_number("end", end, start, length)


def _edges(start: int, end: int, bins: int) -> np.ndarray:
    """Counted from 0. All bins but the last have one width, or counts would rise and fall with it."""
    return np.append(np.arange(start - 1, end, -(-(end - start + 1) // bins)), end)


def _batches(
    file: Any, sequence: str, start: int, end: int, reporter: Reporter, unwanted: int = UNCOUNTED
) -> Iterator[list[Record]]:
    reporter.begin("reading the alignments")
    records = (record for record in file.fetch(sequence, start - 1, end) if _is_placed(record, unwanted))
    while batch := list(itertools.islice(records, RECORDS_AT_ONCE)):
        yield batch
        reporter.report(max(0, batch[-1].reference_start - start) / (end - start + 1))


def _probed(file: Any, sequence: str, edges: np.ndarray, each: int, reporter: Reporter) -> list[Record]:
    reporter.begin("sampling the alignments")
    records: list[Record] = []
    for part, (first, last) in enumerate(itertools.pairwise(edges.tolist())):
        starting_here = (record for record in file.fetch(sequence, first, last) if record.reference_start >= first)
        records += itertools.islice(starting_here, each)
        reporter.report(part / len(edges))
    return records


def _distances_to(edges: np.ndarray, places: np.ndarray) -> np.ndarray:
    """For each edge, the sum of its distances from the places before it."""
    before = np.searchsorted(places := np.sort(places), edges)
    return before * edges - np.append(0, np.cumsum(places))[before]


def _table(rows: Iterable[tuple[Any, ...]], columns: dict[str, type]) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=list(columns)).astype(columns)


def _tag(record: Record, name: str) -> str:
    """Bowtie 2, BWA and others put numbers under the names of Bismark's tags."""
    return value if record.has_tag(name) and isinstance(value := record.get_tag(name), str) else ""


def _calls(record: Record) -> str:
    return calls if len(calls := _tag(record, "XM")) == record.infer_query_length() else ""


def _reference_under(record: Record) -> str:
    """Each aligned base and each deletion, with mismatches in lower case. Nothing, if MD does not fit the CIGAR."""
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
    """SAM allows a mapped record without a CIGAR."""
    return not record.flag & unwanted and record.reference_end is not None


def _described(record: Record) -> tuple[Any, ...]:
    name = record.query_name, record.is_read1 + 2 * record.is_read2
    place = record.reference_start + 1, record.reference_end, "+-"[record.is_reverse], record.mapping_quality
    return *name, *place, record.cigarstring, record.get_forward_sequence() or "", _tag(record, "XR")


def _steps(record: Record) -> Iterator[tuple[str, int, int, int]]:
    """Each operation of the CIGAR, its length, and where it begins in SEQ (from 0) and in the reference."""
    offset = 0
    position = record.reference_start + 1
    for code, length in record.cigartuples:
        operation = "MIDNSHPMM"[code] if code < 9 else "P"
        yield operation, length, offset, position
        offset += length * (operation in "MIS")
        position += length * (operation in "MDN")


def _differences(record: Record) -> Iterator[tuple[int, int, str]]:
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


def _cpg_calls(records: list[Record]) -> Iterator[tuple[int, bool]]:
    """Where mates overlap, the first one speaks."""
    sure = [
        record
        for record in records
        if _is_placed(record, UNMAPPED | SECONDARY | SUPPLEMENTARY) and record.mapping_quality >= LOWEST_MAPQ
    ]
    spans = {
        (record.query_name, _tag(record, "XG")): range(record.reference_start + 1, record.reference_end + 1)
        for record in sure
        if record.is_read1
    }
    for record in sure:
        calls = _calls(record)
        spoken_for = spans.get((record.query_name, _tag(record, "XG")), ()) if record.is_read2 else ()
        for operation, length, offset, position in _steps(record):
            for match in re.finditer("[Zz]", calls[offset : offset + length] if operation == "M" else ""):
                if position + match.start() not in spoken_for:
                    yield position + match.start(), match[0] == "Z"
