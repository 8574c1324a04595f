"""Turning a batch of records into the bytes of a file."""

from typing import NamedTuple

import numpy as np

from gpubio.align.backend import SortMemory
from gpubio.align.data.alignments import PROPER, SECONDARY, SUPPLEMENTARY, Records
from gpubio.align.data.genome import Genome
from gpubio.align.data.items import Items
from gpubio.align.data.reads import Reads
from gpubio.align.options.writing import OutputSettings
from gpubio.align.writing import bgzf, duplicates, edits, formats, header
from gpubio.align.writing.copied_tags import TagCopier
from gpubio.align.writing.details import (
    DETAIL,
    bytes_to_list,
    describe,
    list_alternatives,
    list_other_parts,
    use_bismark_flags,
)
from gpubio.align.writing.fields import Names, padded, read_only, room
from gpubio.align.writing.host_memory import HostMemory
from gpubio.align.writing.methylation.calls import Caller, Calls
from gpubio.align.writing.sorting import Unsorted, keyed_records
from gpubio.runtime.compute.scratch import Scratch


class Encoded(NamedTuple):
    """A batch as it goes to the output."""

    data: bytes | memoryview
    calls: Calls
    """The methylation calls. There are none unless the reads are converted, nor if duplicates are to be marked."""
    unsorted: Unsorted | None = None
    """The records, in place of ``data``, if they are to be sorted."""


class Encoding(NamedTuple):
    """How batches are turned into bytes. Unlike an ``Encoder``, it is small enough to send to a cluster."""

    options: OutputSettings
    is_bam: bool
    level: int | None
    """BGZF's level of compression, or None for plain text."""


class Encoder:
    """It never changes, so threads may share it. An ``Encoding`` gives the three arguments after the genome.

    Records that are to be sorted go into ``memory``, which is the host's by default.
    """

    def __init__(
        self, genome: Genome, options: OutputSettings, is_bam: bool, level: int | None, memory: SortMemory | None = None
    ) -> None:
        self._memory = memory or HostMemory()
        self._genome = genome
        self._options = options
        self._is_bam = is_bam
        self._level = level
        self._names, self._name_ends, self._longest_name = Names.of(genome)
        self._caller = Caller(genome, options) if options.bisulfite else None
        self._group = padded(str(options.read_group_fields.get("ID", "")).encode())
        self._key_starts = duplicates.key_starts(genome.lengths)
        self._is_alt = genome.is_alt
        self._keeps_bases = self._is_alt | options.soft_clip_splits
        self.libraries, by_group = header.libraries_of(options)
        self._library = by_group.get(str(options.read_group_fields.get("ID")), 0)
        own_tags = (
            formats.ALIGNMENT_TAGS + formats.BISULFITE_TAGS * options.bisulfite + ("RG",) * bool(len(self._group))
        )
        self._copier = TagCopier(own_tags, by_group, is_bam) if options.copy_comments else None

    def header(self) -> bytes | memoryview:
        return self._compressed((header.bam_header if self._is_bam else header.sam_header)(self._genome, self._options))

    def ending(self) -> bytes:
        return b"" if self._level is None else bgzf.END_OF_FILE

    def encode(self, reads: Reads, records: Records, scratch: Scratch) -> Encoded:
        """Encode a batch. The result may point into ``scratch``."""
        rows = read_only(records.rows)
        cigars = read_only(records.cigars)
        details, most_bytes = self._describe(reads, rows, cigars, scratch)
        if len(records.alternatives):
            most_bytes += self._list_alternatives(reads, details, read_only(records.alternatives), cigars, scratch)
        out = room(scratch, "records", most_bytes + len(rows) * len(self._group))
        if self._is_bam:
            size = formats.encode_bam(out, details, rows, self._group)
        else:
            size = formats.format_sam(out, details, rows, self._names, self._name_ends, self._group)
        caller = self._caller
        calls = caller.calls(details, rows, scratch) if caller and not self._options.mark_duplicates else {}
        if not self._options.sort:
            return Encoded(self._compressed(out[:size].data), calls)
        signatures = Items.of(b"", 0)
        if self._options.mark_duplicates:
            payloads = caller.payloads(details, rows, scratch) if caller else np.zeros(len(rows) + 1, np.int64)
            signatures = duplicates.signatures_of(
                rows, details, cigars, self._key_starts, payloads, scratch, self._memory
            )
        keyed = keyed_records(out[:size], rows, details, self._key_starts, self._is_bam, self._memory)
        is_other = rows["flag"] & (SECONDARY | SUPPLEMENTARY) > 0
        counts = np.bincount(2 * details["library"] + is_other, minlength=2 * len(self.libraries)).reshape(-1, 2)
        return Encoded(b"", calls, Unsorted(keyed, signatures, len(reads.lengths), counts))

    def _describe(self, reads: Reads, rows: np.ndarray, cigars: np.ndarray, scratch: Scratch) -> tuple[np.ndarray, int]:
        """Return the records' details, and the most bytes that the records can take without their RG tags."""
        options = self._options
        details, (md_bytes, sa_bytes, most_bytes) = self._with_edits("records", reads, rows, cigars, scratch)
        details["library"] = self._library
        if self._copier:
            most_bytes += self._copier.copy(details, rows, reads, scratch)
        if options.splits_as_secondary:
            is_paired_alt = self._is_alt[rows["sequence"]] & (rows["flag"] & PROPER > 0)  # bwa -M leaves these alone
            details["flag"][(rows["flag"] & SUPPLEMENTARY > 0) & ~is_paired_alt] ^= SUPPLEMENTARY | SECONDARY
        if self._caller:
            most_bytes += self._caller.add_tags(details, rows, reads, scratch)
        if options.bismark_flags:
            use_bismark_flags(details, rows)
        if sa_bytes:
            list_other_parts(room(scratch, "SA", sa_bytes), details, rows, cigars, self._names, self._name_ends)
        if options.extended_cigar:
            # MD's bound has two bytes for each base and each operation, and no CIGAR has more operations than those.
            edits.extend_cigars(room(scratch, "CIGAR", 2 * md_bytes), details)
            operations = details["operations"]
            most_bytes += 5 * int(operations.sum() + operations[rows["mate"]].sum())
        return details, most_bytes + md_bytes + sa_bytes

    def _with_edits(
        self, name: str, reads: Reads, rows: np.ndarray, cigars: np.ndarray, scratch: Scratch
    ) -> tuple[np.ndarray, list[int]]:
        """Return the rows' details with NM and MD, in buffers of this name; and the three sizes from ``describe``."""
        genome = self._genome
        details = scratch.array(f"writing details of {name}", len(rows), DETAIL)
        inputs = read_only(reads.text), read_only(reads.fields), read_only(reads.lengths), read_only(genome.lengths)
        bad_row, *sizes = describe(details, rows, cigars, *inputs, self._keeps_bases, self._longest_name)
        if bad_row >= 0:
            raise RuntimeError(f"Record {bad_row} of a batch does not fit its read or its sequence: {rows[bad_row]}.")
        bases = read_only(reads.planes), int(reads.rows), read_only(genome.planes), read_only(genome.starts)
        edits.find_edits(room(scratch, f"MD of {name}", sizes[0]), details, rows, *bases, read_only(genome.ambiguous))
        return details, sizes

    def _list_alternatives(
        self, reads: Reads, details: np.ndarray, alternatives: np.ndarray, cigars: np.ndarray, scratch: Scratch
    ) -> int:
        """Give the details their XA tags, and return the most bytes that those take."""
        own, _ = self._with_edits("alternatives", reads, alternatives, cigars, scratch)
        size = bytes_to_list(alternatives, self._longest_name)
        list_alternatives(room(scratch, "XA", size), details, alternatives, own, self._names, self._name_ends)
        return size

    def _compressed(self, data: bytes | memoryview) -> bytes | memoryview:
        return data if self._level is None else bgzf.compress(data, self._level)
