"""A run's output, from opening it to giving the finished files their names."""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path

from gpubio.align import sizing
from gpubio.align.data.genome import Genome
from gpubio.align.options.writing import OutputSettings
from gpubio.align.writing import duplicates, header
from gpubio.align.writing.bam_index import BamIndex
from gpubio.align.writing.cram import INDEX_SUFFIX, CramDestination
from gpubio.align.writing.destination import Destination
from gpubio.align.writing.duplicate_metrics import METRICS
from gpubio.align.writing.encoder import Encoded, Encoder, Encoding
from gpubio.align.writing.host_memory import HostMemory
from gpubio.align.writing.methylation.counts import Methylation
from gpubio.align.writing.sorting import CardSorter, Sorter
from gpubio.runtime import signals
from gpubio.runtime.errors import InputError
from gpubio.runtime.files import inputs, output
from gpubio.runtime.files.paths import AnyPath, as_path
from gpubio.runtime.jobs.job import Job

SAM = ".sam"
COMPRESSED_SAM = ".sam.gz"
BAM = ".bam"
CRAM = ".cram"
INDEX_SUFFIXES = (".bai", ".csi", INDEX_SUFFIX)


def check_output(out: AnyPath, options: OutputSettings, read: inputs.Files = inputs.NONE) -> None:
    """Refuse all that can be refused without a genome, and create nothing."""
    if _format_of(out) == CRAM and options.extended_cigar:
        raise InputError("CRAM stores = and X as M. Write .bam, or leave out extended_cigar (--extended-cigar).")
    header.check_lines(options)
    if options.duplicate_metrics is not None:
        output.require_suffix(options.duplicate_metrics, METRICS)
    places = {"alignments": out, **options.methylation_paths(), "metrics": options.duplicate_metrics}
    contents = {as_path(os.fspath(out) + suffix).resolve(): "index" for suffix in INDEX_SUFFIXES}
    for index in contents:
        inputs.require_other(index, read)
    for content, place in places.items():
        if place is not None:
            output.check(place, read=read)
            other = contents.setdefault(as_path(place).resolve(), content)
            if other != content and os.fspath(place) != os.devnull:
                raise InputError(f"The {other} and the {content} would both go to {place}. Choose two places.")
    if options.sort and not output.regular_file(out):
        name = "standard output" if out == output.STANDARD_OUTPUT else out
        raise InputError(f"Sorting and marking duplicates need a file, not {name}. Give a name that ends in .bam.")


def encoding_for(out: AnyPath, options: OutputSettings) -> Encoding:
    suffix = _format_of(out)
    if suffix == CRAM:
        return Encoding(options, True, 0)
    return Encoding(options, suffix == BAM, None if suffix == SAM else options.compression)


@contextlib.contextmanager
def open_output(out: AnyPath, genome: Genome, options: OutputSettings, job: Job) -> Iterator["Output"]:
    """Open a path that ends in .sam, .sam.gz, .bam or .cram, "-" for standard output, or a pipe or device.

    When the block ends without an error, the files are sorted if that was asked for, and get their names.
    """
    check_output(out, options)
    cleanup = contextlib.ExitStack()
    try:
        opened = Output(out, genome, options, job, cleanup)
        yield opened
        opened._finish()
    finally:
        cleanup.close()  # without the caller's error, which it would take for a failure to write


class Output:
    """The open files of a run. The attributes below are set when it has been finished."""

    paths: list[Path]
    """The files that were written: the alignments, their index, and any tables. Streams are left out."""
    duplicates: int | None
    """The number of reads that were marked as duplicates, or None if that was not asked for."""
    methylation: Methylation
    """It has the result's tables, notes and findings on methylation, which are empty for unconverted reads."""

    def __init__(
        self, out: AnyPath, genome: Genome, options: OutputSettings, job: Job, cleanup: contextlib.ExitStack
    ) -> None:
        self.paths = []
        self.duplicates = None
        self._options = options
        self._job = job
        self._format = _format_of(out)
        self.encoding = encoding_for(out, options)
        self._genome = genome
        self._cleanup = cleanup
        self._encoder = Encoder(genome, *self.encoding)
        self._header = self._encoder.header()

        self._cram = (
            CramDestination(out, cleanup, genome, job, is_indexed=options.sort) if self._format == CRAM else None
        )
        self._main = self._cram or Destination(out, cleanup)
        self._index = None
        self._bam_index = BamIndex(genome.lengths) if options.sort and self._format == BAM else None
        if self._bam_index or (self._cram and options.sort):
            suffix = self._bam_index.suffix if self._bam_index else INDEX_SUFFIX
            self._index = Destination(os.fspath(out) + suffix, cleanup)
            if not self._index.file:
                raise InputError(f"Cannot write {self._index.path}: it is not a file. Choose another place.")
        self.methylation = Methylation(genome, options, cleanup, is_converted=options.bisulfite)
        self._destinations = [*filter(None, (self._main, self._index)), *self.methylation.destinations]
        for destination in self._destinations:
            destination.open()
        self._has_header = False

    def encoder_for(self, encoding: Encoding) -> Encoder:
        """Return an encoder whose batches ``write`` takes. Ask for the first once the index is on the device."""
        return Encoder(self._genome, *encoding, self._sorter.memory if self._sorter else None)

    @functools.cached_property
    def _sorter(self) -> Sorter | None:
        if not self._options.sort:
            return None
        job = self._job
        layout = self._encoder.libraries, int(duplicates.key_starts(self._genome.lengths)[-1])
        if self._format == BAM and (budget := sizing.sort_memory_on_card(job, self._options)):
            self._cleanup.callback(job.device.return_spare_memory)
            return CardSorter(job, self._main, budget, *layout)
        return Sorter(job, self._main, HostMemory(job.threads), sizing.sort_memory_on_host(self._options), *layout)

    def write(self, encoded: Encoded) -> None:
        """Write a batch. One thread must do this, in the order of the reads."""
        if self._sorter and encoded.unsorted:
            self._sorter.add(encoded.unsorted)
        else:
            self._write(encoded.data)
        self.methylation.add(encoded.calls)

    def _write(self, data: bytes | memoryview) -> None:
        # The header waits, so that a run that fails at once leaves nothing on a stream.
        if not self._has_header:
            self._has_header = True
            self._main.write(self._header)
        self._main.write(data)

    def _finish(self) -> None:
        if self._sorter:
            self._write_sorted(self._sorter)
        self._write(self._encoder.ending())
        self._main.close()
        if self._cram and self._index:
            self._index.write(self._cram.index)
            self._index.close()
        self.methylation.finish(self._job, self._options.compression)
        self._job.report()  # the last chance to cancel
        with signals.deferred():
            metrics = self._write_metrics()
            self._remove_stale_indexes()
            for destination in self._destinations:
                if destination.file:
                    destination.publish()
                    self.paths.append(as_path(destination.path))
            self.paths += metrics

    def _write_sorted(self, sorter: Sorter) -> None:
        options = self._options
        if options.mark_duplicates:
            with self._job.stage("marking duplicates"):
                self.duplicates = sorter.mark_duplicates(options, self.methylation)
        with self._job.stage("sorting"):
            self._write(b"")
            sorter.write(len(self._header), self.encoding.level, self.encoding.is_bam, self._bam_index)
        if self._index and self._bam_index:
            self._index.write(self._bam_index.content())
            self._index.close()

    def _write_metrics(self) -> list[Path]:
        """Return the file that was written, if there is one."""
        path = self._options.duplicate_metrics
        if path is None or self._sorter is None:
            return []
        output.write(path, [self._sorter.metrics_text()], METRICS)
        return [as_path(path)] if output.regular_file(path) else []

    def _remove_stale_indexes(self) -> None:
        if self._main.file and self._format != SAM:
            for file in (as_path(self._main.path), self._main.file):
                stems = [file, file.with_suffix("")] if self._format in (BAM, CRAM) else [file]
                suffixes = (INDEX_SUFFIX,) if self._format == CRAM else (".bai", ".csi")
                for stale in (Path(f"{stem}{suffix}") for stem in stems for suffix in suffixes):
                    with output.blaming(stale):
                        if os.path.isfile(stale):  # noqa: PTH113 - unlike pathlib, it accepts a name that is too long
                            stale.unlink()


def _format_of(out: AnyPath) -> str:
    name = as_path(out).name.lower()
    for suffix in (SAM, COMPRESSED_SAM, BAM, CRAM):
        if name.endswith(suffix):
            return suffix
    if output.regular_file(out):
        raise InputError(f"Cannot tell the format of {out}. Give a name that ends in .sam, .sam.gz, .bam or .cram.")
    return SAM
