"""Mapping reads from start to end."""

import contextlib
import dataclasses
import itertools
import os
import re
from collections.abc import Sequence
from typing import Any

from gpubio.align import pieces, sizing
from gpubio.align.api import provenance
from gpubio.align.api.planned_reference import PlannedReference, files_of
from gpubio.align.data.genome import Genome
from gpubio.align.data.index import Index
from gpubio.align.method.indexing import needs_short_seeds, seedings_for
from gpubio.align.method.statistics import CoverageBins, Statistics
from gpubio.align.options.alignment import AlignmentOptions
from gpubio.align.options.reading import InputOptions, SeedOptions
from gpubio.align.options.writing import OutputOptions, OutputSettings
from gpubio.align.pieces import ReadStream
from gpubio.align.reading.lanes import Lane, lanes_of, open_lanes, sources_by_role
from gpubio.align.reading.read_ahead import Inflating
from gpubio.align.reading.reads import AnyReads, ReadSource
from gpubio.align.reading.reference import is_read_once
from gpubio.align.result import Mapped
from gpubio.align.writing import header
from gpubio.align.writing.encoder import Encoding
from gpubio.align.writing.output import Output, check_output, encoding_for, open_output
from gpubio.runtime import notes
from gpubio.runtime.compute import driver
from gpubio.runtime.compute.devices import Device, choose_device
from gpubio.runtime.compute.scratch import Scratch
from gpubio.runtime.errors import InputError, byte_size
from gpubio.runtime.files import inputs
from gpubio.runtime.files.paths import AnyPath, as_path, is_path
from gpubio.runtime.jobs import trials
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import Estimate
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.options import keywords
from gpubio.runtime.plans import BasePlan

PAIRS_FOR_A_TRIAL = 1000
READS_TO_CHECK = 4000


@keywords
def map_reads(
    reference: Any,
    reads: AnyReads | Sequence[Lane],
    mates: AnyReads | None = None,
    *,
    out: AnyPath | None = None,
    reading: InputOptions,
    alignment: AlignmentOptions,
    writing: OutputOptions,
    job_options: JobOptions,
) -> Mapped:
    """Place short reads on a reference, as BWA-MEM does. The records are the same on any device.

    Args:
        reference: A FASTA file, a mapping of names to sequences, an ``Index``, the folder of one, or the prefix of
            BWA's index.
        reads, mates: FASTQ or FASTA files, or lists of sequences. ``reads`` alone may also be a BAM or CRAM file, or a
            list of ``Lane``.
        out: A .sam, .sam.gz, .bam or .cram file, or "-" for SAM on standard output. Without it, only statistics
            are kept.
    """
    return Plan(reference, reads, mates, out, reading, alignment, writing, job_options).run()


@keywords
def plan(
    reference: Any,
    reads: AnyReads | Sequence[Lane],
    mates: AnyReads | None = None,
    *,
    out: AnyPath | None = None,
    reading: InputOptions,
    alignment: AlignmentOptions,
    writing: OutputOptions,
    job_options: JobOptions,
) -> "Plan":
    """Check the arguments of ``map_reads`` and the start of each input file, and return the job without running it.

    Nothing is written, and nothing is read from a pipe or from standard input.

    Args:
        reference, reads, mates, out: As for ``map_reads``.
    """
    planned = Plan(reference, reads, mates, out, reading, alignment, writing, job_options)
    planned._inspect_inputs()  # a run does this as it goes, so map_reads need not open each file twice
    return planned


class Plan(BasePlan[Mapped]):
    """A run of ``map_reads`` that has been checked, and has not started. ``plan`` makes one."""

    def __init__(
        self,
        reference: Any,
        reads: AnyReads | Sequence[Lane],
        mates: AnyReads | None,
        out: AnyPath | None,
        reading: InputOptions,
        alignment: AlignmentOptions,
        writing: OutputOptions,
        job_options: JobOptions,
        command: str | None = None,
    ) -> None:
        super().__init__(job_options)
        self._reading = reading
        self._alignment = alignment
        self._lanes = lanes_of(reads, mates, writing.read_group, bool(reading.interleaved))
        self._sources = sources_by_role(self._lanes)
        groups = [header.line_of("@RG", lane.read_group) for lane in self._lanes if isinstance(lane.read_group, dict)]
        settings = OutputSettings(**writing.to_parameters(), bisulfite=bool(alignment.library), command=command)
        lines = groups + header.lines_from(settings.header_lines)
        self._writing = dataclasses.replace(settings, read_group=None, header=lines)
        self._out = os.devnull if out is None else out
        read = files_of(reference, reading) | inputs.at(*self._sources.values(), *settings.header_lines)
        check_output(self._out, self._writing, read)
        if isinstance(reference, str) and reference == "-" and "-" in self._sources.values():
            raise InputError("The reference and the reads cannot both come from standard input. Give one as a file.")
        if sum("-" in (lane.reads, lane.mates) for lane in self._lanes) > 1:
            raise InputError("Only one lane can come from standard input. Give the others as files.")

        self._reference = PlannedReference(reference, reading, self._writing.bisulfite)
        self._reference_bases = 0
        self._read_count = 0
        self._notes += self._reference.notes
        if self._reference.existing:
            self._leave_gpu_if_too_small(self._reference.existing)

    @property
    def index(self) -> Index | None:
        """The index that the run will use, or None if it has yet to be built.

        ``run`` builds it, and so does ``estimate`` for a small genome. Give it as the reference of later calls.
        """
        return self._reference.index

    @property
    def reference_bases(self) -> int:
        """The size of the reference. A file's is estimated from its start, and a pipe's is 0."""
        return self._reference_bases

    @property
    def read_count(self) -> int:
        """The number of reads, as estimated from the start of their files. It is 0 for a pipe."""
        return self._read_count

    def __repr__(self) -> str:
        reads = " and ".join(_name_of(source, role) for role, source in self._sources.items())
        existing = self._reference.existing
        reference = existing._genome.name if existing else _name_of(self._reference.given, "reference")
        return f"Map {reads if len(self._lanes) == 1 else f'{len(self._lanes)} lanes'} to {reference}"

    def _has_piped_reads(self) -> bool:
        return any(map(is_read_once, self._sources.values()))

    def _open_lanes(self, job: Job | None = None) -> contextlib.AbstractContextManager[list[ReadSource]]:
        """Only a job gets threads to inflate them. Asking it for its device would wait for the GPU to start."""
        if job is None:
            return open_lanes(self._lanes, self._reading, Inflating())
        aligns_elsewhere = job.executor.has_cluster or (self._job_options.spec != "cpu" and driver.is_installed())
        threads = sizing.inflating_threads(job.threads.count, aligns_elsewhere)
        return open_lanes(self._lanes, self._reading, Inflating(threads, lambda: sizing.gpu_for_inflating(job)))

    def _inspect_inputs(self) -> None:
        if not self._has_piped_reads():
            with self._open_lanes() as sources:
                self._read_count = sum(source.size.total for source in sources)
                header.check_lines(self._settings_for(sources))
                for source in sources:
                    if first := next(source.chunks(READS_TO_CHECK), None):
                        first.parse(Scratch())
        self._reference_bases = self._reference.estimated_bases()

    def _settings_for(self, sources: list[ReadSource]) -> OutputSettings:
        """Add the header lines of BAM and CRAM input. A lane's own read group replaces those of its file."""
        lines = [
            re.sub(r"\tPG:[^\t]*", "", line) if line.startswith("@RG") else line  # the @PG lines are not kept
            for lane, source in zip(self._lanes, sources, strict=True)
            for line in source.header_lines or ()
            if not (lane.read_group and line.startswith("@RG"))
        ]
        return dataclasses.replace(self._writing, header=[*self._writing.header_lines, *lines])

    def _encoding_of(self, lane: Lane, source: ReadSource, settings: OutputSettings) -> Encoding:
        copies = settings.copy_comments or source.header_lines is not None
        return encoding_for(self._out, dataclasses.replace(settings, read_group=lane.read_group, copy_comments=copies))

    def _leave_gpu_if_too_small(self, index: Index) -> None:
        """With device="auto", take the CPU if the card cannot hold the index."""
        options = self._job_options
        if options.client is not None or options.spec != "auto" or (device := choose_device("auto")).kind != "gpu":
            return
        needed = index._bytes_to_upload(device)
        if not sizing.estimate(device, 1, 0, needed).fits:
            cpu = Device(choose_device("cpu").name, f"the index, of {byte_size(needed)}, does not fit {device.name}")
            self._job_options = dataclasses.replace(options, device=cpu)

    def _estimate(self, job: Job) -> Estimate:
        can_index = bool(self._reference_bases) and sizing.is_quick_to_index(job, self._reference_bases)
        if self._has_piped_reads() or (self.index is None and not can_index):
            return self._estimate_without_reads(job)
        with self._open_lanes(job) as sources, self._reference.sound_by_the_end():
            source = sources[0]
            if can_index:
                index, _ = self._reference.index_for(job, self._reference.genome(job), _are_short(source))
            else:
                assert self.index
                index = self.index._for_short_reads() if _are_short(source) else self.index
            encoding = self._encoding_of(self._lanes[0], source, self._settings_for(sources))
            stream = ReadStream(job, index, self._alignment, source, encoding, sizing.piece_size(job, source.size))
            stream.estimate_inserts(PAIRS_FOR_A_TRIAL)
            return sizing.timed_estimate(job, _size_of(sources), stream.trial(), self._writing)

    def _estimate_without_reads(self, job: Job) -> Estimate:
        """Indexing is timed on random bases, and the reads are taken to go as fast as on a typical genome."""
        if self.index is not None:
            return sizing.estimate(*job.capacity, self._read_count, self.index._bytes_to_upload(job.device))
        if not self._reference_bases:
            return sizing.estimate(*job.capacity, self._read_count, 0)
        seedings = seedings_for(self._reference_bases, SeedOptions(bisulfite=self._writing.bisulfite))
        return sizing.estimate_with_indexing(job, self._reference_bases, seedings, self._read_count)

    def _run(self, job: Job) -> Mapped:
        if self._job_options.checkpoint is not None or job.executor.has_cluster:
            self._reference.require_sound()  # the pieces would outlast this run
        with contextlib.ExitStack() as stack:
            sources = stack.enter_context(self._open_lanes(job))
            genome = self._reference.genome(job)
            output = stack.enter_context(open_output(self._out, genome, self._settings_for(sources), job))
            stack.enter_context(self._reference.sound_by_the_end())
            sizing.admit(job, _size_of(sources).total, 0)
            statistics = Statistics(CoverageBins.of(genome))
            finished, index_notes = self._align_lanes(job, genome, sources, output, statistics)

        tables = statistics.tables(genome, output.duplicates) | output.methylation.tables
        of_inputs = genome.notes + [note for source in sources for note in source.notes] + self._notes + index_notes
        first = finished[0]
        run = job.record(
            analysis="align",
            parameters={"bisulfite": first.library, "qualities": first.source.encoding}
            | provenance.parameters_of(self._alignment, self._writing, self._lanes),
            seed=None,
            inputs=provenance.inputs_of(genome, self._lanes, finished),
            notes=[
                *dict.fromkeys(of_inputs),
                *provenance.notes_on_mapping(finished, tables["summary"], genome),
                *output.methylation.notes(check_conversion=self._alignment.check_library),
            ],
            findings=provenance.findings_of(finished)
            | {"paths": [str(path.absolute()) for path in output.paths]}
            | output.methylation.findings,
        )
        notes.issue_warnings(run.notes)
        return Mapped(run, tables)

    def _align_lanes(
        self, job: Job, genome: Genome, sources: list[ReadSource], output: Output, statistics: Statistics
    ) -> tuple[list[provenance.FinishedLane], list[str]]:
        """Align each lane as if it were alone, with its own insert size. Also returns notes on the index."""
        indexes = [self._reference.index_for(job, genome, _are_short(source)) for source in sources]
        size = _size_of(sources)
        first_index = indexes[0][0]
        sizing.admit(job, 0, first_index._bytes_to_upload(job.capacity[0]))
        layout = job.executor.begin(
            "align",
            lambda: provenance.identity_of(self._alignment, output.encoding, self._lanes, first_index),
            method=pieces.METHOD,
            reads=sizing.piece_size(job, size),
        )
        finished: list[provenance.FinishedLane] = []
        for lane, source, (index, _) in zip(self._lanes, sources, indexes, strict=True):
            encoding = self._encoding_of(lane, source, output.encoding.options)
            stream = ReadStream(job, index, self._alignment, source, encoding, layout["reads"])
            stream.estimate_inserts()
            rough = sizing.estimate(*job.capacity, size.total, 0)
            if not (finished or job.allow_long) and trials.could_be_long(rough.seconds):
                sizing.refuse_if_long(sizing.timed_estimate(job, size, stream.trial(), self._writing))
            stream.write_all(output, statistics, f" of lane {len(finished) + 1}" * (len(sources) > 1))
            inserts = stream.inserts.described() if stream.inserts and source.pairs else {}
            finished.append(provenance.FinishedLane(source, stream.library, inserts, stream.notes))
        return finished, [note for _, index_notes in indexes for note in index_notes]


def _size_of(sources: list[ReadSource]) -> sizing.ReadsSize:
    """The lanes are read one after another."""
    seconds = itertools.zip_longest(*(source.size.seconds_to_unpack for source in sources), fillvalue=0.0)
    return sizing.ReadsSize(
        sum(source.size.total for source in sources),
        max(source.size.length for source in sources),
        list(map(sum, seconds)),
    )


def _are_short(source: ReadSource) -> bool:
    return needs_short_seeds(source.first_lengths, source.paired)


def _name_of(source: object, role: str) -> str:
    if not is_path(source) or "\n" in str(source):
        return f"the {role}"
    return "standard input" if source == "-" else as_path(source).name
