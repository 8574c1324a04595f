"""Choosing a reference's seed tables, and building each in chunks that fit the device."""

import itertools
import math

import numpy as np

from gpubio.align import backend
from gpubio.align.data.genome import MARGIN, Genome, mark_margins
from gpubio.align.data.planes import PLANES, UNKNOWN
from gpubio.align.data.scoring import MIN_HIT_SCORE
from gpubio.align.data.seed_tables import BLOCK_BITS, Seeding, SeedTable, empty_heads
from gpubio.align.options.reading import SeedOptions
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

BYTES_TO_SORT_AN_ENTRY = {"cpu": 32, "gpu": 96}
MOST_ENTRIES_IN_A_CHUNK = 2**29
MOST_PLACES_FOR_SHORT_SEEDS = 2**28
"""A larger genome gets its short seeds only when reads need them, since they double the index."""
# From these lengths on, the short seeds find under one more read in a thousand. A mate is also sought by its partner.
LONG_SINGLE_READ = 100
LONG_MATE = 75
SHORT_SHARE = 0.1  # more than trimming leaves of long reads


def seedings_for(places: int, options: SeedOptions) -> list[Seeding]:
    """Return the kind of seed of each table that an index of this size gets."""
    main = Seeding.main(options.bisulfite, options.sparse)
    is_small = places <= MOST_PLACES_FOR_SHORT_SEEDS and not options.sparse
    has_short_seeds = is_small if options.sensitive is None else options.sensitive
    return [main, Seeding.short(options.bisulfite, places)] if has_short_seeds else [main]


def needs_short_seeds(lengths: np.ndarray, paired: bool) -> bool:
    """Decide from the lengths of the first reads. One error can spoil all the syncmers of a short read."""
    lengths = lengths[lengths >= MIN_HIT_SCORE]  # nothing would find the others
    short = np.count_nonzero(lengths < (LONG_MATE if paired else LONG_SINGLE_READ))
    return bool(short > SHORT_SHARE * len(lengths))


def primary_assembly(genome: Genome) -> np.ndarray:
    """Return the genome's planes, with N in place of any ALT contigs, so that those give no seeds."""
    return _masked(genome, genome.is_alt, slice(0, len(genome.planes))) if genome.alt_contigs else genome.planes


def build_alt_table(job: Job, genome: Genome, seeding: Seeding) -> SeedTable:
    """Build the table of the ALT contigs from the stretch of the genome that holds them."""
    first = int(genome.starts[genome.alt_contigs[0]]) - MARGIN
    end = int((genome.starts + genome.lengths)[genome.alt_contigs[-1]]) + MARGIN
    table = build_table(job, job.upload(_masked(genome, ~genome.is_alt, slice(first // 64, -(-end // 64)))), seeding)
    entries = table.entries + np.uint64(2 * first)
    entries.flags.writeable = False
    return table._replace(entries=entries)


def _masked(genome: Genome, is_masked: np.ndarray, rows: slice) -> np.ndarray:
    """Return a copy of some rows of the planes, with N in place of the chosen sequences."""
    planes = genome.planes[rows].copy()
    unknown = np.where(np.arange(PLANES) == UNKNOWN, ~np.uint64(0), np.uint64(0))
    for start, length in zip(genome.starts[is_masked].tolist(), genome.lengths[is_masked].tolist(), strict=True):
        planes[max(0, start // 64 - rows.start) : max(0, -(-(start + length) // 64) - rows.start)] = unknown
    mark_margins(planes)
    planes.flags.writeable = False
    return planes


def build_table(job: Job, planes: DeviceArray, seeding: Seeding) -> SeedTable:
    """Build one table on the job's device, and return it in the host's memory."""
    places = 64 * len(planes)
    bits = seeding.bits(places)
    fitting = job.device.free_memory() // (2 * BYTES_TO_SORT_AN_ENTRY[job.device.kind])
    entries_in_a_chunk = max(1, min(fitting, MOST_ENTRIES_IN_A_CHUNK))
    chunks = min(2**bits, math.ceil((seeding.expected_entries(places) + 1) / entries_in_a_chunk))
    # A chunk is of whole blocks, unless there is only one.
    grain = 2**BLOCK_BITS if bits > BLOCK_BITS else 1
    slots = sorted({2**bits // grain * chunk // chunks * grain for chunk in range(chunks + 1)})
    # Memory that is never touched costs nothing, so J starts with room to spare.
    bases, heads = empty_heads(bits)
    used = 0
    entries = np.empty(seeding.expected_entries(places) * 9 // 8, np.uint64)
    for first, last in itertools.pairwise(slots):
        starts, part = backend.sorted_chunk(job, planes, seeding, bits, first, last)
        starts += used
        if grain > 1:
            bases[first // grain : last // grain] = job.download(starts[::grain])
            starts = (starts.reshape(-1, grain) - starts[::grain, None]).reshape(-1)
        job.download_into(starts.astype(np.uint32), heads[first:last])
        if used + len(part) > len(entries):
            earlier = entries
            entries = np.empty((used + len(part)) * slots[-1] // last * 9 // 8, np.uint64)
            job.threads.copy(earlier[:used], entries[:used])
        job.download_into(part, entries[used : used + len(part)])
        used += len(part)
        del starts, part
        job.report(last / slots[-1])
    bases[-1] = used if len(bases) > 1 else 0
    heads[-1] = used - bases[-1]
    table = SeedTable(seeding, bits, bases, heads, entries[:used])
    for array in table.arrays.values():
        array.flags.writeable = False  # as when mapped from a file, or Numba would compile each kernel twice
    return table
