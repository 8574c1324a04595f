"""Counting methylation in reads that have been aligned already."""

import contextlib
import os
import tempfile
from pathlib import Path
from typing import Any

from gpubio.align.api.planned_reference import PlannedReference, files_of
from gpubio.align.data.genome import Genome
from gpubio.align.options.methylation import HostJobOptions, MethylationOptions
from gpubio.align.options.reading import AltOptions
from gpubio.align.reading.bam_stream import open_records
from gpubio.align.result import MethylationCounts
from gpubio.align.writing.methylation import extraction
from gpubio.align.writing.methylation.counts import Methylation
from gpubio.runtime import notes, signals
from gpubio.runtime.compute.devices import Device, choose_device
from gpubio.runtime.errors import InputError
from gpubio.runtime.files import inputs, output
from gpubio.runtime.files.paths import AnyPath, as_path
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.options import keywords

COMPRESSION = 1
_NO_ALT = AltOptions(ignore_alt=True)


@keywords
def count_methylation(
    reference: Any, alignments: AnyPath, *, counting: MethylationOptions, job_options: HostJobOptions
) -> MethylationCounts:
    """Count methylation in aligned bisulfite reads, by the rules of ``map_reads``, and write the same tables.

    The reads may come from gpubio, Bismark, bwa-meth, BISCUIT or BSMAP, and may be in any order.

    Args:
        reference: The genome that they were aligned to, in any form that ``map_reads`` takes.
        alignments: A BAM, SAM or CRAM file, or "-" for standard input.
    """
    return count_in_file(reference, alignments, counting, job_options)


def count_in_file(
    reference: Any, alignments: AnyPath, options: MethylationOptions, job_options: JobOptions
) -> MethylationCounts:
    _check_places(options, files_of(reference, _NO_ALT) | inputs.at(alignments))
    if isinstance(reference, str) and reference == "-" and alignments == "-":
        raise InputError("The reference and the alignments cannot both come from standard input. Give one as a file.")
    device = Device(choose_device("cpu").name, "counting methylation needs no GPU")
    # The files are closed without the error that ended the block, which they would take for a failure to write.
    with (
        Job(device, job_options.threads, job_options.progress) as job,
        contextlib.closing(contextlib.ExitStack()) as cleanup,
    ):
        genome = genome_of(job, reference)
        methylation = Methylation(genome, options, cleanup, is_converted=True)
        for destination in methylation.destinations:
            destination.open()
        with job.stage("reading the alignments"), open_records(alignments, genome, job.threads.count) as stream:
            source = extraction.Source.of(stream, genome)
            if methylation.destinations:
                folder = methylation.destinations[0].folder
            else:
                folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gpubio-")))
            rules = methylation.caller.rules
            batches = extraction.extract_calls(job, stream, stream.chunks(), source, rules, folder / "mates")
            with contextlib.closing(batches):
                for batch in batches:
                    methylation.add(batch)
        methylation.finish(job, COMPRESSION)
        job.report()  # the last chance to cancel
        files = [destination for destination in methylation.destinations if destination.file]
        with signals.deferred():
            for destination in files:
                destination.publish()
        run_notes = genome.notes + extraction.notes_on(stream.header) + methylation.notes(check_conversion=True)
        if not methylation.reads:
            remedy = "Reads count if they are mapped and primary, are no duplicates, and reach min_mapq (--min-mapq)."
            run_notes.append(notes.warning(f"No read of {stream.name} counts. {remedy}"))
        run = job.record(
            analysis="align",
            parameters=options.methylation_parameters(),
            seed=None,
            inputs={
                "reference": {"name": genome.name, "sha256": genome.sha256},
                "alignments": {"name": stream.name, "sha256_of_first_mib": stream.sha256},
            },
            notes=run_notes,
            findings={
                "counted_reads": methylation.reads,
                "paths": [str(as_path(destination.path).absolute()) for destination in files],
                **methylation.findings,
            },
        )
    notes.issue_warnings(run.notes)
    return MethylationCounts(run, methylation.tables)


def genome_of(job: Job, reference: Any) -> Genome:
    """Take the bases from any reference of ``map_reads``. An index gives them sooner than FASTA does."""
    planned = PlannedReference(reference, _NO_ALT, bisulfite=True)
    planned.require_sound()
    return planned.genome(job)


def _check_places(options: MethylationOptions, read: inputs.Files) -> None:
    contents: dict[Path, str] = {}
    for content, place in options.methylation_paths().items():
        output.check(place, read=read)
        other = contents.setdefault(as_path(place).resolve(), content)
        if other != content and os.fspath(place) != os.devnull:
            raise InputError(f"The {other} and the {content} would both go to {place}. Choose two places.")
