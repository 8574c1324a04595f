"""Mapping reads from start to end."""

import contextlib
import dataclasses
import os
from contextlib import AbstractContextManager
from typing import Any

from gpubio.align import pieces, sizing
from gpubio.align.api.indexing import add_short_seeds, default_index
from gpubio.align.data.genome import Genome
from gpubio.align.data.index import Index
from gpubio.align.method.indexing import needs_short_seeds, seedings_for
from gpubio.align.method.statistics import Columns
from gpubio.align.options.alignment import AlignmentOptions
from gpubio.align.options.reading import IndexOptions, InputOptions
from gpubio.align.options.writing import OutputOptions, OutputSettings
from gpubio.align.pieces import ReadStream
from gpubio.align.reading.reads import AnyReads, ReadSource, open_reads, path_or_text
from gpubio.align.reading.reference import estimated_bases, is_read_once, read_genome
from gpubio.align.reading.stored_index import is_stored_index, open_index
from gpubio.align.result import Mapped
from gpubio.align.writing.output import Output, check_output, encoding_for, open_output
from gpubio.runtime import notes
from gpubio.runtime.compute.devices import Device, choose_device
from gpubio.runtime.compute.scratch import Scratch
from gpubio.runtime.errors import InputError, byte_size
from gpubio.runtime.files import inputs
from gpubio.runtime.files.paths import AnyPath, as_path, is_path
from gpubio.runtime.files.runs import Run
from gpubio.runtime.jobs import trials
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import Estimate
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.jobs.pieces import fingerprint
from gpubio.runtime.options import keywords
from gpubio.runtime.plans import BasePlan

PAIRS_FOR_A_TRIAL = 1000
READS_TO_CHECK = 4000
LEAST_USUAL_SHARE_MAPPED = 0.05
FEWEST_READS_TO_JUDGE = 100


@keywords
def map_reads(
    reference: Any,
    reads: AnyReads,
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
        reference: A FASTA file, a mapping of names to sequences, an ``Index``, or the folder of one.
        reads, mates: FASTQ or FASTA files, or lists of sequences.
        out: A .sam, .sam.gz or .bam file, or "-" for SAM on standard output. Without it, only statistics are kept.
    """
    return Plan(reference, reads, mates, out, reading, alignment, writing, job_options).run()


@keywords
def plan(
    reference: Any,
    reads: AnyReads,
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
        reads: AnyReads,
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
        self._writing = OutputSettings(**writing.to_parameters(), bisulfite=bool(alignment.library), command=command)
        self._out = os.devnull if out is None else out
        check_output(self._out, self._writing, inputs.at(reference, reads, mates))
        # Sequences in memory become text now, since an iterator can be read only once.
        self._reads = path_or_text(reads, "the reads", bool(reading.interleaved))
        self._mates = None if mates is None else path_or_text(mates, "the mates", bool(reading.interleaved))
        if isinstance(reference, str) and reference == "-" and "-" in (self._reads, self._mates):
            raise InputError("The reference and the reads cannot both come from standard input. Give one as a file.")

        if is_stored_index(reference):
            with self._planning() as job, job.stage("reading the reference"):
                reference = open_index(reference)
        self._reference = reference
        self._built_index: Index | None = None
        self._reference_bases = 0
        self._read_count = 0
        if isinstance(reference, Index):
            self._notes += reference.notes
            self._leave_gpu_if_too_small(reference)
            if reference.bisulfite != self._writing.bisulfite:
                kind = "for" if reference.bisulfite else "not for"
                self._notes.append(f"The index is {kind} bisulfite reads, so its seeds were made anew.")

    @property
    def index(self) -> Index | None:
        """The index that the run will use, or None if it has yet to be built.

        ``run`` builds it, and so does ``estimate`` for a small genome. Give it as the reference of later calls.
        """
        if isinstance(self._reference, Index) and self._reference.bisulfite == self._writing.bisulfite:
            return self._reference
        return self._built_index

    @property
    def reference_bases(self) -> int:
        """The size of the reference. A file's is estimated from its start, and a pipe's is 0."""
        return self._reference_bases

    @property
    def read_count(self) -> int:
        """The number of reads, as estimated from the start of their files. It is 0 for a pipe."""
        return self._read_count

    def __repr__(self) -> str:
        reads = " and ".join(_name_of(source, role) for role, source in self._read_sources().items())
        given = self._reference
        reference = given._genome.name if isinstance(given, Index) else _name_of(given, "reference")
        return f"Map {reads} to {reference}"

    def _read_sources(self) -> dict[str, AnyPath | bytes]:
        return {"reads": self._reads} if self._mates is None else {"reads": self._reads, "mates": self._mates}

    def _has_piped_reads(self) -> bool:
        return any(map(is_read_once, self._read_sources().values()))

    def _open_reads(self) -> AbstractContextManager[ReadSource]:
        reading = self._reading
        return open_reads(self._reads, self._mates, interleaved=reading.interleaved, encoding=reading.qualities)

    def _inspect_inputs(self) -> None:
        if not self._has_piped_reads():
            with self._open_reads() as source:
                self._read_count = source.size.total
                if first := next(source.chunks(READS_TO_CHECK), None):
                    first.parse(Scratch())
        if isinstance(self._reference, Index):
            self._reference_bases = int(self._reference._genome.lengths.sum())
        else:
            self._reference_bases = estimated_bases(self._reference)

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
        with self._open_reads() as source:
            if can_index:
                index, _ = self._index_for(job, self._genome(job), source)
            else:
                assert self.index
                index = self.index._for_short_reads() if _are_short(source) else self.index
            encoding = encoding_for(self._out, self._writing)
            size = sizing.piece_size(job, source.size.length)
            stream = ReadStream(job, index, self._alignment, source, encoding, size)
            stream.estimate_inserts(PAIRS_FOR_A_TRIAL)
            return sizing.timed_estimate(job, source.size, stream.trial(), self._writing)

    def _estimate_without_reads(self, job: Job) -> Estimate:
        """Indexing is timed on random bases, and the reads are taken to go as fast as on a typical genome."""
        if self.index is not None:
            return sizing.estimate(*job.capacity, self._read_count, self.index._bytes_to_upload(job.device))
        if not self._reference_bases:
            return sizing.estimate(*job.capacity, self._read_count, 0)
        seedings = seedings_for(self._reference_bases, IndexOptions(bisulfite=self._writing.bisulfite))
        return sizing.estimate_with_indexing(job, self._reference_bases, seedings, self._read_count)

    def _run(self, job: Job) -> Mapped:
        with contextlib.ExitStack() as stack:
            source = stack.enter_context(self._open_reads())
            genome = self._genome(job)
            output = stack.enter_context(open_output(self._out, genome, self._writing, job))
            sizing.admit(job, source.size.total, 0)
            index, index_notes = self._index_for(job, genome, source)
            sizing.admit(job, 0, index._bytes_to_upload(job.capacity[0]))
            layout = job.executor.begin(
                "align",
                lambda: self._identity(index, output),
                method=pieces.METHOD,
                reads=sizing.piece_size(job, source.size.length),
            )
            stream = ReadStream(job, index, self._alignment, source, output.encoding, layout["reads"])
            stream.estimate_inserts()
            rough = sizing.estimate(*job.capacity, source.size.total, 0)
            if not job.allow_long and trials.could_be_long(rough.seconds):
                sizing.refuse_if_long(sizing.timed_estimate(job, source.size, stream.trial(), self._writing))
            statistics = stream.write_all(output)

        tables = statistics.tables(genome, output.duplicates) | output.methylation.tables
        mapping_notes = _notes_on_mapping(stream.notes, tables["summary"], genome)
        run = self._record(job, genome, source, stream, output, index_notes + mapping_notes)
        notes.issue_warnings(run.notes)
        return Mapped(run, tables)

    def _genome(self, job: Job) -> Genome:
        with job.stage("reading the reference"):
            index = self._built_index or self._reference
            return index._genome if isinstance(index, Index) else read_genome(job, self._reference)

    def _index_for(self, job: Job, genome: Genome, source: ReadSource) -> tuple[Index, list[str]]:
        """Return the index for these reads, and notes. Whatever it lacks is built."""
        are_short = _are_short(source)
        if self.index is None:
            self._built_index = default_index(job, genome, self._writing.bisulfite, are_short)
        assert self.index
        if not are_short:
            return self.index, []
        index_notes = add_short_seeds(job, self.index)
        return self.index._for_short_reads(), [] if self._built_index else index_notes

    def _parameters(self) -> dict[str, Any]:
        """Return the options that shape the records, as run.json and checkpoints hold them."""
        alignment = self._alignment
        writing = self._writing
        return {
            "scores": alignment.scores,
            "end_to_end": alignment.end_to_end,
            "repeat_cap": alignment.repeat_cap,
            "insert_size": alignment.insert_size and list(alignment.insert_size),
            "read_group": writing.read_group,
            "sort": writing.sort,
            "mark_duplicates": writing.mark_duplicates,
            "compression": writing.compression,
            "extended_cigar": writing.extended_cigar,
            "bismark_flags": writing.bismark_flags,
            **writing.methylation_parameters(),
        }

    def _identity(self, index: Index, output: Output) -> dict[str, Any]:
        """Return all that a checkpoint's pieces depend on, apart from their own reads."""
        # Records that wait to be sorted are not yet in the form of any file.
        encoded_as = "unsorted_format" if self._writing.sort else "format"
        return self._parameters() | {
            "reference": fingerprint(index._genome.names, index._genome.md5s),
            "library": self._alignment.library,
            "seeds": [table.seeding for table in index._tables],
            **self._writing.methylation_identity(),
            encoded_as: [output.encoding.is_bam, output.encoding.level],
        }

    def _record(
        self, job: Job, genome: Genome, source: ReadSource, stream: ReadStream, output: Output, run_notes: list[str]
    ) -> Run:
        described = {"reference": {"name": genome.name, "sha256": genome.sha256}}
        for role, name, checksum in zip(self._read_sources(), source.names, source.checksums, strict=True):
            described[role] = {"name": name, "sha256_of_first_mib": checksum}
        all_notes = [*dict.fromkeys(genome.notes + source.notes + self._notes), *run_notes]
        all_notes += output.methylation.notes(check_conversion=self._alignment.check_library)
        return job.record(
            analysis="align",
            parameters={"bisulfite": stream.library, "qualities": source.encoding} | self._parameters(),
            seed=None,
            inputs=described,
            notes=all_notes,
            findings={
                "paired": source.pairs > 0,
                "single_reads": source.single_reads,
                "insert_size": stream.inserts.described() if stream.inserts and source.pairs else {},
                "paths": [str(path.absolute()) for path in output.paths],
                **output.methylation.findings,
            },
        )


def _notes_on_mapping(stream_notes: list[str], summary: Columns, genome: Genome) -> list[str]:
    """If almost nothing maps, ask about the reference. Advice on the insert size would then mislead."""
    counts = dict(zip(summary["kind"], summary["count"], strict=True))
    if counts["reads"] < FEWEST_READS_TO_JUDGE or counts["mapped"] >= LEAST_USUAL_SHARE_MAPPED * counts["reads"]:
        return stream_notes
    found = f"Only {counts['mapped']:,} of {counts['reads']:,} reads mapped to {genome.name}."
    others = [note for note in stream_notes if "insert size" not in note]
    return [notes.warning(f"{found} Is that the right reference?"), *others]


def _are_short(source: ReadSource) -> bool:
    return needs_short_seeds(source.first_lengths, source.paired)


def _name_of(source: object, role: str) -> str:
    if not is_path(source) or "\n" in str(source):
        return f"the {role}"
    return "standard input" if source == "-" else as_path(source).name
