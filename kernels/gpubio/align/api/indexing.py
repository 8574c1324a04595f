"""Giving an index its table of short seeds once the reads prove to need it.

One error can spoil all of a short read's syncmers. On a large genome the table that finds such reads doubles the index
and does nothing for long reads, so it is not built until then.
"""

import dataclasses

import numpy as np

from gpubio.align.data.index import Index, index_of
from gpubio.align.data.scoring import LEAST_HIT
from gpubio.align.data.seed_tables import Seeding
from gpubio.runtime import notes
from gpubio.runtime.jobs.job import Job

# From these lengths on, the table finds under one more read in a thousand. A mate is also sought beside its partner.
LONG_SINGLE_READ = 100
LONG_MATE = 75
SHORT_SHARE = 0.1  # more than trimming leaves of long reads


def are_needed(lengths: np.ndarray, paired: bool) -> bool:
    """From the lengths of the first reads. Those that are too short for any hit have no say."""
    lengths = lengths[lengths >= LEAST_HIT]
    short = np.count_nonzero(lengths < (LONG_MATE if paired else LONG_SINGLE_READ))
    return bool(short > SHORT_SHARE * len(lengths))


def added_to(index: Index, job: Job, allow_long: bool) -> tuple[Index, list[str]]:
    """The index for short reads, and notes. ``index`` keeps the table for next time, and uses it for nothing else."""
    genome = index._genome
    seeding = Seeding.fine(index.bisulfite, genome.places)
    if index._tables[-1].seeding == seeding:
        return index, []
    if not index._may_add_short_seeds:
        remark = "The reads are short and the index was built with sensitive=False, so some will not be found."
        return index, [notes.warning(remark)]
    if not index._added_tables:
        index._added_tables.extend(index_of(job, genome, [seeding], allow_long)._tables)
    remark = (
        "The reads are short, so short seeds were added. An index built with sensitive=True (--sensitive) has them."
    )
    return as_for_short_reads(index), [remark]


def as_for_short_reads(index: Index) -> Index:
    """With the table that an earlier run added, if any."""
    if not index._added_tables:
        return index
    return dataclasses.replace(index, _tables=[index._tables[0], *index._added_tables])
