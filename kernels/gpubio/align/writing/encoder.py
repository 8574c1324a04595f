"""Turning a batch of records into the bytes of a file."""

from typing import NamedTuple

import numpy as np

from gpubio.align.data.alignments import Records
from gpubio.align.data.genome import Genome
from gpubio.align.data.reads import Reads
from gpubio.align.writing import bam, bgzf, duplicates, edits, header, methylation_calls, sam
from gpubio.align.writing.details import DETAIL, describe, list_other_parts, use_bismark_flags
from gpubio.align.writing.fields import Names, frozen, padded, room
from gpubio.align.writing.options import OutputOptions
from gpubio.runtime.compute.scratch import Scratch


class Encoded(NamedTuple):
    data: bytes | memoryview
    methylation: tuple[np.ndarray, np.ndarray] | None = None
    """The totals and the calls."""


class Encoder:
    """It never changes, so threads may share it. ``level`` is BGZF's, or None for plain text."""

    def __init__(self, genome: Genome, options: OutputOptions, *, is_bam: bool, level: int | None) -> None:
        self._genome = genome
        self._options = options
        self._is_bam = is_bam
        self._level = level
        self._names, self._name_ends, self._longest_name = Names.of(genome)
        contexts = ("CpG", "CHG", "CHH") if options.methylation_contexts == "all" else ("CpG",)
        self.listed_contexts = 0 if options.methylation is None else len(contexts)
        self._group = padded(str(options.read_group_fields.get("ID", "")).encode())

    def header(self) -> bytes | memoryview:
        return self._compressed((header.bam_header if self._is_bam else header.sam_header)(self._genome, self._options))

    def ending(self) -> bytes:
        return b"" if self._level is None else bgzf.END_OF_FILE

    def encode(self, reads: Reads, records: Records, scratch: Scratch) -> Encoded:
        rows = frozen(records.rows)
        details, most_bytes = self._describe(reads, rows, frozen(records.cigars), scratch)
        spare = duplicates.NOTE_BYTES if self._options.mark_duplicates else 0
        out = room(scratch, "records", most_bytes + len(rows) * (len(self._group) + spare))
        if self._is_bam:
            size = bam.encode_bam(out, details, rows, self._group, spare)
        else:
            size = sam.format_sam(out, details, rows, self._names, self._name_ends, self._group)
        if spare:
            duplicates.add_notes(out, details, rows)
        is_counted_now = self._options.bisulfite and not self._options.mark_duplicates
        return Encoded(
            self._compressed(out[:size].data), self._calls(details, rows, scratch) if is_counted_now else None
        )

    def _describe(self, reads: Reads, rows: np.ndarray, cigars: np.ndarray, scratch: Scratch) -> tuple[np.ndarray, int]:
        """The records' details, and the most bytes that the records can take without RG."""
        genome = self._genome
        options = self._options
        details = scratch.array("writing details", len(rows), DETAIL)
        inputs = frozen(reads.text), frozen(reads.fields), frozen(reads.lengths), frozen(genome.lengths)
        bad_row, md_bytes, sa_bytes, most_bytes = describe(details, rows, cigars, *inputs, self._longest_name)
        if bad_row >= 0:
            raise RuntimeError(f"Record {bad_row} of a batch does not fit its read or its sequence: {rows[bad_row]}.")
        bases = frozen(reads.planes), int(reads.rows), frozen(genome.planes), frozen(genome.starts)
        edits.find_edits(room(scratch, "MD", md_bytes), details, rows, *bases, frozen(genome.ambiguous))
        if options.bisulfite:
            xm_bytes = int(details["length"].sum())
            facing = scratch.array("writing facing", methylation_calls.work_shape(reads.rows), np.uint64)
            methylation_calls.call_cytosines(room(scratch, "XM", xm_bytes), details, rows, *bases, facing)
            most_bytes += xm_bytes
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

    def _calls(self, details: np.ndarray, rows: np.ndarray, scratch: Scratch) -> tuple[np.ndarray, np.ndarray]:
        totals = np.zeros(len(methylation_calls.CALLS), np.int64)
        listed = self.listed_contexts
        out = scratch.array("writing calls", int(details["length"].sum()) if listed else 0, np.int64)
        return totals, out[
            : methylation_calls.collect_calls(out, totals, listed, details, rows, frozen(self._genome.starts))
        ]

    def _compressed(self, data: bytes | memoryview) -> bytes | memoryview:
        return data if self._level is None else bgzf.compress(data, self._level)
