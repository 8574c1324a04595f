"""Mapping reads from start to end."""

import contextlib
import os
from collections.abc import Mapping
from typing import Any

import pandas as pd

from gpubio.align import sizing
from gpubio.align.api import indexing
from gpubio.align.data import scoring
from gpubio.align.data.genome import Genome
from gpubio.align.data.index import Index, index_of, is_stored_index, open_index
from gpubio.align.method import bisulfite as conversions
from gpubio.align.options import Settings
from gpubio.align.pieces import Stream
from gpubio.align.reading.reads import AnyReads, ReadSource, open_reads
from gpubio.align.reading.reference import read_genome
from gpubio.align.result import Mapped
from gpubio.align.writing.encoder import Encoder
from gpubio.align.writing.output import OutputOptions, check_output, open_output
from gpubio.runtime import notes
from gpubio.runtime.compute.devices import Device, choose_device, device_spec
from gpubio.runtime.errors import byte_size
from gpubio.runtime.files.inputs import at as files_at
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.jobs import trials
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import Estimate
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.jobs.pieces import fingerprint
from gpubio.runtime.jobs.progress import Progress
from gpubio.runtime.plans import open_job

METHOD = 2  # of the pieces in a checkpoint
PAIRS_FOR_A_TRIAL = 1000


def map_reads(
    reference: Any,
    reads: AnyReads,
    mates: AnyReads | None = None,
    *,
    out: AnyPath | None = None,
    interleaved: bool | None = None,
    qualities: str = "auto",
    bisulfite: bool | str = False,
    check_library: bool = True,
    scores: scoring.Scores = "bwa",
    end_to_end: bool = False,
    repeat_cap: int = 500,
    insert_size: tuple[float, float] | None = None,
    read_group: str | Mapping[str, object] | None = None,
    sort: bool = False,
    mark_duplicates: bool = False,
    compression: int = 1,
    extended_cigar: bool = False,
    methylation: AnyPath | None = None,
    methylation_contexts: str = "cpg",
    bismark_flags: bool = False,
    device: str = "auto",
    threads: int | None = None,
    progress: Progress = True,
    allow_long: bool = False,
    client: Any = None,
    checkpoint: AnyPath | None = None,
    _command: str | None = None,
) -> Mapped:
    """Place short reads on a reference, as BWA-MEM does. The records are the same on any device.

    Args:
        reference: A FASTA file, a mapping of names to sequences, an ``Index``, or the folder of one.
        reads, mates: FASTQ or FASTA files, or lists of sequences.
        out: A .sam, .sam.gz or .bam file, or "-" for SAM on standard output. Without it, only statistics are kept.
        interleaved: In one file, neighbours of one name are mates and the rest are single. False makes all single.
            True also pairs a list's sequences two by two.
        qualities: "phred33", "phred64" or "solexa". By default the first reads tell. They are written as Phred+33.
        bisulfite: True (or "auto") finds the library's kind from the first reads. "directional", "pbat" or
            "non-directional" names it.
        check_library: Refuse first reads that contradict ``bisulfite``, by their conversion or by their strands.
        scores: "bwa", "arioc", or changes to the first: match, mismatch, gap_open, gap_extend and clip.
        end_to_end: Align every base of a read, without clipping.
        repeat_cap: The most locations that are tried for one seed. Fewer is faster, and less sure in repeats.
        insert_size: The mean and SD, for mates that face each other. By default the first 100,000 pairs tell.
        read_group: An ID, a mapping of tags, or a whole @RG line.
        sort, mark_duplicates: Sort by position, and index a BAM file. Marking duplicates sorts too.
        compression: From 0 to 9.
        extended_cigar: Write = and X in place of M.
        methylation: Where to write the cytosines: .cov, .bedGraph, .tsv, .CpG_report.txt or .CX_report.txt.
        methylation_contexts: "cpg", or "all" in a format that names each context: .tsv or .CX_report.txt.
        bismark_flags: For reads of the complementary strands, write Bismark's flags, which depart from SAM's.
        client: A Dask client, or its scheduler's address. ``device`` and ``threads`` are then the workers'.
        checkpoint: A folder that keeps finished pieces, so that the same call resumes a job that was killed.
    """
    settings = Settings.of(
        bisulfite=bisulfite,
        check_library=check_library,
        scores=scores,
        end_to_end=end_to_end,
        repeat_cap=repeat_cap,
        insert_size=insert_size,
    )
    is_bisulfite = settings.library is not None
    written: dict[str, Any] = {"read_group": read_group, "sort": sort, "mark_duplicates": mark_duplicates}
    written |= {"compression": compression, "extended_cigar": extended_cigar, "bismark_flags": bismark_flags}
    written |= {"methylation_contexts": methylation_contexts}
    options = OutputOptions(**written, bisulfite=is_bisulfite, methylation=methylation, command=_command)
    parameters = settings.parameters | {name: getattr(options, name) for name in written}
    out = os.devnull if out is None else out
    check_output(out, options, files_at(reference, reads, mates))
    if is_stored_index(reference):
        reference = open_index(reference)
    where = _device_for(device, reference) if client is None else device
    with (
        open_job(JobOptions(where, threads, progress, client=client, checkpoint=checkpoint)) as job,
        contextlib.ExitStack() as stack,
    ):
        source = stack.enter_context(open_reads(reads, mates, interleaved=interleaved, encoding=qualities))
        with job.stage("reading the reference"):
            genome = reference._genome if isinstance(reference, Index) else read_genome(job, reference)
        output = stack.enter_context(open_output(out, genome, options, job))
        sizing.admit(*job.capacity, source.estimated_reads, 0, allow_long)
        index, remarks = _index_for(job, reference, genome, is_bisulfite, source, allow_long)
        sizing.admit(*job.capacity, 0, index._bytes_to_upload(job.capacity[0]), allow_long)
        size = sizing.batch_size(job.device, source.read_length)
        if job.spread:
            identity = parameters | {"reference": fingerprint(genome.names, genome.md5s), "library": settings.library}
            identity |= {"seeds": [table.seeding for table in index._tables], "methylation": methylation is not None}
            identity |= {"format": [output.encoding["is_bam"], output.encoding["level"]]}
            size = sizing.piece_size(job.spread.workers, source.read_length)
            size = job.spread.begin("align", lambda: identity, method=METHOD, reads=size)["reads"]
        stream = Stream(job, index, settings, source, size)
        stream.estimate_inserts()
        if not allow_long and trials.could_be_long(sizing.estimate(*job.capacity, source.estimated_reads, 0).seconds):
            sizing.refuse_if_long(sizing.timed_estimate(job, source, stream.trial(output.encode), options))
        tables = stream.write_all(output).tables(genome, stream.bins)
        inputs = {"reference": {"name": genome.name, "sha256": genome.sha256}}
        for role, name, checksum in zip(("reads", "mates"), source.names, source.checksums, strict=False):
            inputs[role] = {"name": name, "sha256_of_first_mib": checksum}

    inserts = stream.inserts.described() if stream.inserts and source.pairs else {}
    findings = {"paired": source.pairs > 0, "single_reads": source.single_reads, "insert_size": inserts}
    remarks += stream.notes + (conversions.notes_on_calls(output.methylation_totals) if settings.check_library else [])
    run = job.record(
        analysis="align",
        parameters={"bisulfite": stream.library, "qualities": source.encoding} | parameters,
        seed=None,
        inputs=inputs,
        notes=genome.notes + source.notes + remarks,
        findings=findings | {"paths": [str(path.absolute()) for path in output.paths]},
    )
    if output.duplicates is not None:
        summary = tables["summary"]
        summary.loc[len(summary)] = "duplicates", output.duplicates, output.duplicates / max(1, summary["count"][0])
    notes.issue_warnings(run.notes)
    return Mapped(run, **tables, methylation=_methylation_table(output.methylation_totals))


def estimate(job: Job, index: Index, source: ReadSource, settings: Settings, options: OutputOptions) -> Estimate:
    """What ``map_reads`` would take to write a BAM file, from a trial that uses up ``source``."""
    if indexing.are_needed(source.first_lengths, source.paired):
        is_quick = sizing.is_quick_to_index(job, index._genome.places)
        index = indexing.added_to(index, job, True)[0] if is_quick else indexing.as_for_short_reads(index)
    stream = Stream(job, index, settings, source, sizing.batch_size(job.device, source.read_length))
    stream.estimate_inserts(PAIRS_FOR_A_TRIAL)
    encoder = Encoder(index._genome, options, is_bam=True, level=options.compression)
    return sizing.timed_estimate(job, source, stream.trial(encoder.encode), options)


def _index_for(
    job: Job, given: object, genome: Genome, bisulfite: bool, source: ReadSource, allow_long: bool
) -> tuple[Index, list[str]]:
    is_short = indexing.are_needed(source.first_lengths, source.paired)
    if isinstance(given, Index) and given.bisulfite == bisulfite:
        return indexing.added_to(given, job, allow_long) if is_short else (given, [])
    remarks = []
    if isinstance(given, Index):
        remarks.append(f"The index is {'not ' * bisulfite}for bisulfite reads, so its seeds were made anew.")
    return index_of(
        job, genome, sizing.seedings(genome.places, bisulfite, False, is_short or None), allow_long
    ), remarks


def _device_for(spec: str, reference: object) -> str | Device:
    """``auto`` leaves a GPU that cannot hold the index."""
    if device_spec(spec) == "auto" and isinstance(reference, Index) and (device := choose_device(spec)).kind == "gpu":
        needed = reference._bytes_to_upload(device)
        if not sizing.estimate(device, 1, 0, needed).fits:
            return Device(choose_device("cpu").name, f"the index, of {byte_size(needed)}, does not fit {device.name}")
    return spec


def _methylation_table(totals: Mapping[str, tuple[int, int]] | None) -> pd.DataFrame:
    calls = pd.DataFrame(list((totals or {}).values()), columns=["methylated", "unmethylated"], dtype=int)
    calls.insert(0, "context", pd.Series(list(totals or ()), dtype=str))
    return calls.assign(share=calls["methylated"] / (calls["methylated"] + calls["unmethylated"]))
