"""Sorted output. The records are held as they were encoded, and are marked, compressed and indexed in one pass."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from isal import isal_zlib

from gpubio.align import sizing
from gpubio.align.backend import SortMemory
from gpubio.align.data.alignments import DUPLICATE, REVERSE
from gpubio.align.data.items import HEADER_BYTES, Items, Part
from gpubio.align.gpu.sorting import CardMemory
from gpubio.align.options.writing import OutputSettings
from gpubio.align.writing import bgzf, duplicate_metrics, duplicates, formats
from gpubio.align.writing.bam_index import BamIndex, extents_of
from gpubio.align.writing.destination import Destination
from gpubio.align.writing.external_sort import SORTING_BYTES, ExternalSort
from gpubio.align.writing.fields import SLACK, address_of, get8, get16, get32, i64, put16, put_number, put_text
from gpubio.align.writing.host_memory import SPILL_LEVEL, HostMemory, put_header
from gpubio.align.writing.methylation.calls import Calls
from gpubio.align.writing.methylation.counts import Methylation
from gpubio.runtime.compute.jit import exact_helper, kernel
from gpubio.runtime.files import output
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.pieces import Plain

_TAB, _NEWLINE, _ZERO = b"\t\n0"
_MORE_DIGITS = 3
"""The most by which the flag of a duplicate makes a line of SAM longer."""

PartEncoder = Callable[[Part], tuple[bytes | memoryview, np.ndarray]]
"""Gives sorted records as the bytes of the file, and their extents if they are BAM."""


class Unsorted(NamedTuple):
    """A batch that waits to be sorted."""

    records: Items
    signatures: Items
    """These are empty unless duplicates are to be marked."""
    reads: int
    """The number of reads, with any placeholders."""
    counts: np.ndarray
    """A row for each library, with the number of its primary records and that of its others."""

    def to_plain(self) -> Plain:
        """Compress it for a cluster or a checkpoint."""
        return {
            "unsorted records": np.frombuffer(isal_zlib.compress(self.records.data.data, SPILL_LEVEL), np.uint8),
            "signatures": np.frombuffer(isal_zlib.compress(self.signatures.data.data, SPILL_LEVEL), np.uint8),
            "unsorted counts": [self.records.length, self.signatures.length, self.reads],
            "records by library": self.counts,
        }

    @classmethod
    def from_plain(cls, plain: Plain) -> "Unsorted":
        records, signatures, reads = plain["unsorted counts"]
        return cls(
            Items.of(isal_zlib.decompress(plain["unsorted records"]), records),
            Items.of(isal_zlib.decompress(plain["signatures"]), signatures),
            reads,
            plain["records by library"],
        )


def keyed_records(
    data: np.ndarray, rows: np.ndarray, details: np.ndarray, starts: np.ndarray, is_bam: bool, memory: SortMemory
) -> Items:
    """Copy encoded records, and give each its key in the order of ``samtools sort`` and the number of its mark."""
    size = len(data) + len(rows) * HEADER_BYTES + SLACK
    return memory.new_items(size, len(rows), lambda out: _add_keys(out, data, rows, details, starts, is_bam))


class Sorter:
    """Takes a run's batches in order, and then writes them sorted. Past ``budget`` bytes, they go to the disk."""

    def __init__(
        self, job: Job, destination: Destination, memory: SortMemory, budget: int, libraries: list[str], keys: int
    ) -> None:
        """``keys`` is the size of the range of keys that the signatures of one library have."""
        self.memory = memory
        self._job = job
        self._destination = destination
        self._budget = budget
        self._records = ExternalSort(job, destination.folder / "records", memory)
        self._signatures = ExternalSort(job, destination.folder / "signatures", memory)
        self._reads = 0
        self._libraries = libraries
        self._first_keys = keys * np.arange(len(libraries) + 1)
        self._record_counts = np.zeros((len(libraries), 2), np.int64)
        self._metrics = np.zeros((len(libraries), duplicate_metrics.COUNTS), np.int64)
        self._marks = np.zeros(0, np.uint8)

    def add(self, batch: Unsorted) -> None:
        first_mark = duplicates.MARKS_PER_READ * self._reads
        self._records.add(batch.records, first_mark)
        self._signatures.add(batch.signatures, first_mark)
        self._reads += batch.reads
        self._record_counts += batch.counts
        if self._is_full(self._records.bytes_held + self._signatures.bytes_held):
            with output.blaming(self._destination.path):
                self._signatures.spill()
                self._records.spill()

    def mark_duplicates(self, options: OutputSettings, methylation: Methylation) -> int:
        """Return the number of duplicate reads. The calls of other bisulfite reads go to ``methylation``."""

        def find(part: Part) -> tuple[duplicates.Found, Calls, np.ndarray | int]:
            part = self._on_host(part)
            found = duplicates.find_duplicates(part)
            calls = methylation.caller.collect(duplicates.kept_payloads(part, found)) if options.bisulfite else {}
            if options.duplicate_metrics is None:
                return found, calls, 0
            counts = duplicate_metrics.count_part(part, found.is_duplicate, options.optical_distance, self._first_keys)
            return found, calls, counts

        self._marks = np.zeros(duplicates.MARKS_PER_READ * self._reads // 8 + 1, np.uint8)
        count = 0
        parts = self._signatures.map_parts(find, self._budget, whole_keys=True)
        with output.blaming(self._destination.path), contextlib.closing(parts):
            for found, calls, metrics in parts:
                duplicates.set_marks(self._marks, found.marks)
                count += found.duplicates
                self._metrics += metrics
                methylation.add(calls)
        return count

    def metrics_text(self) -> str:
        return duplicate_metrics.metrics_text(self._libraries, self._metrics, self._record_counts)

    def write(self, offset: int, level: int | None, is_bam: bool, index: BamIndex | None) -> None:
        """Write the records after a header of ``offset`` bytes."""
        encode = self._encoder(level, is_bam)

        def finish(part: Part) -> tuple[bytes | memoryview, np.ndarray | None]:
            data, extents = encode(part)
            return data, index.chunks_of(extents, data) if index else None

        parts = self._records.map_parts(finish, self._budget)
        with output.blaming(self._destination.path), contextlib.closing(parts):
            for data, chunks in parts:
                self._destination.write(data)
                if index and chunks is not None:
                    index.add(chunks, offset)
                offset += len(data)

    def _is_full(self, bytes_held: int) -> bool:
        return bytes_held > self._budget

    def _on_host(self, part: Part) -> Part:
        return part

    def _encoder(self, level: int | None, is_bam: bool) -> PartEncoder:
        def encode(part: Part) -> tuple[bytes | memoryview, np.ndarray]:
            out = np.empty(int(part.sizes.sum()) + len(part.sizes) * _MORE_DIGITS + SLACK, np.uint8)
            size = _copy_records(out, part.addresses, part.sizes, part.numbers, self._marks, is_bam)
            extents = extents_of(out, len(part.sizes) if is_bam else 0)
            return out[:size].data if level is None else bgzf.compress(out[:size].data, level), extents

        return encode


class CardSorter(Sorter):
    """It keeps the records on a GPU, which also compresses them. It writes only BAM."""

    def __init__(self, job: Job, destination: Destination, budget: int, libraries: list[str], keys: int) -> None:
        self._card = CardMemory(job.device)
        self._steps = 0
        super().__init__(job, destination, self._card, budget, libraries, keys)

    def _is_full(self, bytes_held: int) -> bool:
        """Another program may have taken a part of the card since the budget was set."""
        steps = bytes_held // sizing.LEAST_SORT_ON_CARD  # asking the card stalls the threads that use it
        is_due = steps > self._steps
        self._steps = steps
        needed = sizing.CARD_RESERVE + 2 * SORTING_BYTES * self._records.items_held
        return super()._is_full(bytes_held) or (is_due and self._job.device.free_memory() < needed)

    def _on_host(self, part: Part) -> Part:
        return HostMemory().table([self._card.items_on_host(part)], [0])

    def _encoder(self, level: int | None, is_bam: bool) -> PartEncoder:
        marks = self._job.upload(self._marks)
        self._job.device.synchronise()  # other streams will read it
        return lambda part: self._card.bam_blocks(part, marks, bgzf.BLOCK_BYTES)


@exact_helper
def _size_until(start: int, letter: int) -> int:
    """Return the number of bytes up to the next such letter, with that letter."""
    at = start
    while get8(at) != letter:
        at += 1
    return at + 1 - start


@kernel
def _add_keys(
    out: np.ndarray, data: np.ndarray, rows: np.ndarray, details: np.ndarray, starts: np.ndarray, is_bam: bool
) -> None:
    at = address_of(out)
    source = address_of(data)
    for row in range(len(rows)):
        record = rows[row]
        size = 4 + get32(source) if is_bam else _size_until(source, i64(_NEWLINE))
        place = starts[record["sequence"]] + record["position"] if record["sequence"] >= 0 else starts[-1]
        key = 2 * place + (details[row]["flag"] & REVERSE != 0)
        at = put_text(put_header(at, key, duplicates.mark_of(rows, row), size), source, size)
        source += size


@kernel
def _copy_records(
    out: np.ndarray, addresses: np.ndarray, sizes: np.ndarray, marks: np.ndarray, bits: np.ndarray, is_bam: bool
) -> int:
    """Copy the records, flag those whose mark is set in ``bits``, and return their size."""
    at = address_of(out)
    for item in range(len(addresses)):
        source = addresses[item]
        end = source + sizes[item]
        is_duplicate = len(bits) > 0 and bits[marks[item] >> 3] >> (marks[item] & 7) & 1 != 0
        if is_duplicate and not is_bam:
            name_size = _size_until(source, i64(_TAB))
            at = put_text(at, source, name_size)
            source += name_size
            flag = 0
            while get8(source) != _TAB:
                flag = 10 * flag + get8(source) - _ZERO
                source += 1
            at = put_number(at, flag | DUPLICATE)
        start = at
        at = put_text(at, source, end - source)
        if is_duplicate and is_bam:
            put16(start + formats.FLAG, get16(start + formats.FLAG) | DUPLICATE)
    return at - address_of(out)
