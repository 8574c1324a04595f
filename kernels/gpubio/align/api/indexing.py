"""Building an index, and giving it short seeds when reads turn out to need them."""

import dataclasses
from typing import TYPE_CHECKING, Any

from gpubio.align import sizing
from gpubio.align.data.genome import Genome
from gpubio.align.data.index import WORKING_BYTES, Index
from gpubio.align.data.planes import PLANES
from gpubio.align.data.seed_tables import Seeding, SeedTable
from gpubio.align.method.indexing import build_alt_table, build_table, primary_assembly, seedings_for
from gpubio.align.options.reading import IndexOptions, SeedOptions
from gpubio.align.reading.beside_reference import alt_file, source_file, stamp_of, with_alt_contigs
from gpubio.align.reading.reference import read_genome
from gpubio.runtime import checks, notes
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.options import LocalJobOptions
from gpubio.runtime.options import keywords
from gpubio.runtime.plans import open_local_job

if TYPE_CHECKING:
    import pandas as pd

GPU_WORKING_BYTES = WORKING_BYTES["gpu"]
"""The memory that a GPU needs for aligning, beside the index."""


@keywords
def build_index(reference: Any, *, options: IndexOptions, job_options: LocalJobOptions) -> Index:
    """Index a reference for ``map_reads``. The index is the same on any device, and its ``save`` method stores it.

    Args:
        reference: A FASTA file, the prefix of BWA's index, or a mapping of names to sequences.
    """
    index = index_reference(reference, options, job_options)
    notes.issue_warnings(index.notes)
    return index


@keywords
def index_size(bases: float, *, options: SeedOptions) -> "pd.Series":
    """Return the expected bytes of each part of the index that ``build_index`` makes for a genome of this size."""
    import pandas as pd

    places = int(checks.number("bases", bases, 1))
    main, *short = seedings_for(places, options)
    sizes = {
        "bases": places * PLANES // 8,
        "H": 4 * 2 ** main.bits(places),
        "J": 8 * main.expected_entries(places),
        "short seeds": sum(seeding.expected_bytes(places) for seeding in short),
    }
    return pd.Series(sizes, name="bytes")


def index_reference(reference: Any, options: IndexOptions, job_options: LocalJobOptions) -> Index:
    stamp = stamp_of(source_file(reference))
    with open_local_job(job_options) as job:
        with job.stage("reading the reference"):
            genome = with_alt_contigs(read_genome(job, reference), alt_file(reference, options), options)
        tables = _build_tables(job, genome, seedings_for(genome.places, options))
        return Index(genome, tables, _alt_tables(job, genome, tables), options.sensitive is not False, stamp)


def default_index(job: Job, genome: Genome, bisulfite: bool, for_short_reads: bool) -> Index:
    """Build the index that ``build_index`` makes by default. Any short seeds that it lacks are kept beside it."""
    options = SeedOptions(bisulfite=bisulfite)
    usual = seedings_for(genome.places, options)
    wanted = seedings_for(genome.places, dataclasses.replace(options, sensitive=True)) if for_short_reads else usual
    tables = _build_tables(job, genome, wanted)
    return Index(genome, tables[: len(usual)], _alt_tables(job, genome, tables), _added_tables=tables[len(usual) :])


def _alt_tables(job: Job, genome: Genome, tables: list[SeedTable]) -> list[SeedTable]:
    if not genome.alt_contigs:
        return []
    with job.stage("indexing ALT contigs"):
        return [build_alt_table(job, genome, tables[0].seeding)]


def add_short_seeds(job: Job, index: Index) -> list[str]:
    """Make sure that ``index._for_short_reads()`` has short seeds, if the index allows them. Returns notes.

    The index keeps the table for the next run with short reads, and does not use it for long ones.
    """
    seeding = Seeding.short(index.bisulfite, index._genome.places)
    if index._tables[-1].seeding == seeding:
        return []
    if not index._may_add_short_seeds:
        note = "The reads are short and the index was built with sensitive=False, so some will not be found."
        return [notes.warning(note)]
    if not index._added_tables:
        index._require_sound()
        index._added_tables.extend(_build_tables(job, index._genome, [seeding]))
    return [
        "The reads are short, so short seeds were added. An index built with sensitive=True (--sensitive) has them."
    ]


def _build_tables(job: Job, genome: Genome, seedings: list[Seeding]) -> list[SeedTable]:
    sizing.admit_index(job, genome.places, seedings)
    planes = job.upload(primary_assembly(genome))
    tables = []
    for seeding in seedings:
        with job.stage("indexing short seeds" if seeding.is_short else "indexing"):
            tables.append(build_table(job, planes, seeding))
    del planes
    job.device.return_spare_memory()
    return tables
