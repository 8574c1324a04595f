"""Following one read through the aligner, step by step."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpubio.align.api.indexing import build_index
from gpubio.align.cpu import syncmers
from gpubio.align.cpu.kernels import CpuKernels
from gpubio.align.data import seed_tables
from gpubio.align.data.genome import Genome
from gpubio.align.data.index import Index
from gpubio.align.data.reads import Reads
from gpubio.align.data.rules import Rules
from gpubio.align.data.scoring import Costs
from gpubio.align.data.seed_tables import BLOCK_BITS, CHECK_BITS, LOCATION_BITS, SeedPass, SeedTable
from gpubio.align.method.indexing import LONG_SINGLE_READ
from gpubio.align.method.pairing import SequenceBounds
from gpubio.align.method.search import FIRST_CAP, Searcher, SearchSettings
from gpubio.align.method.smith_waterman import Alignment, pairwise
from gpubio.align.options.alignment import SingleReadOptions
from gpubio.align.options.limits import LONGEST_READ
from gpubio.align.reading.reads import open_reads
from gpubio.align.reading.stored_index import is_stored_index, open_index
from gpubio.runtime.compute.scratch import Scratch
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.options import keywords

FLANK = 10
_COMPLEMENTS = str.maketrans("ACGTUacgtu.", "TGCAATGCAAN")


@dataclass(frozen=True, eq=False)
class Explanation:
    """The result of ``explain_read``.

    Positions and offsets count from 1, and offsets are in the read as it was given.
    """

    seeds: pd.DataFrame
    """The seeds of the first pass, and how often each occurs in the reference."""
    locations: pd.DataFrame
    """Up to 16 locations of each seed. ``diagonal`` is the position that the alignment's first base would have."""
    nongapped: pd.DataFrame
    """The best alignments without gaps that the first pass found."""
    hits: pd.DataFrame
    """The alignments after all passes and gapped extension, best first."""
    alignment: Alignment | None
    """The best hit, as an alignment of its strand of the read with the reference from ``window_start`` on."""
    window_start: int
    read: str
    """The read's bases, in capitals."""

    def evidence(self) -> pd.DataFrame:
        """Return ``hits`` with what the first pass found at each: its ``seeds``, and its best ``nongapped_score``.

        A hit that only a later pass found has no seeds, and NaN for that score.
        """
        hits = [hit for _, hit in self.hits.iterrows()]
        return self.hits.assign(
            seeds=[_overlapping(self.locations, hit)["offset"].nunique() for hit in hits],
            nongapped_score=[_overlapping(self.nongapped, hit)["score"].max() for hit in hits],
        )


def _overlapping(table: pd.DataFrame, hit: pd.Series) -> pd.DataFrame:
    is_alike = (table["sequence"] == hit["sequence"]) & (table["strand"] == hit["strand"])
    return table[is_alike & (table.get("end", table["start"]) >= hit["start"]) & (table["start"] <= hit["end"])]


@keywords
def explain_read(reference: Any, read: str, *, options: SingleReadOptions) -> Explanation:
    """Show the steps that ``map_reads`` takes with one single read. With ``bisulfite=True``, all strands are tried.

    Hits on ALT contigs are not shown.

    Args:
        reference: Any reference that ``map_reads`` takes.
        read: The read's bases.
    """
    if not isinstance(read, str) or not (read.isascii() and read.replace(".", "N").isalpha()):
        raise InputError(f"The read is {quoted(read)}; give a string of bases.")
    if len(read) > LONGEST_READ:
        raise InputError(f"The read has {len(read):,} bases, so it is aligned in windows. Give up to {LONGEST_READ:,}.")
    read = read.upper().replace(".", "N")
    costs = Costs.of(options.scores, options.end_to_end)
    cap = options.repeat_cap
    views = seed_tables.views_of(options.library, paired=False)
    index = _index_of(reference, bool(options.library))
    if len(read) < LONG_SINGLE_READ:
        index = index._for_short_reads()
    with open_reads([read]) as source, Job("cpu", 1) as job:
        reads = next(source.chunks(2)).parse(Scratch())
        genome = index._genome
        kernels = CpuKernels(job.device, index._on(job), costs)
        settings = SearchSettings(costs, views, views[0], cap, len(index._tables) > 1, False, Rules.of(options, costs))
        searcher = Searcher(kernels, settings, SequenceBounds(genome.starts, genome.lengths))
        searcher.load(reads)
        first_pass = kernels.seed(np.zeros(1, np.int32), SeedPass(0, min(cap, FIRST_CAP), False, views))[0]
        nongapped = _hit_table(genome, first_pass, len(read))
        hits = _hit_table(genome, searcher.find().candidates.hits, len(read))
        seeds, locations = _seeds_and_locations(genome, index._tables[0], reads, read, views[0])
    if hits.empty:
        return Explanation(seeds, locations, nongapped, hits, None, 0, read)
    best = hits.iloc[0]
    flank = FLANK + len(read) - (best["read_end"] - best["read_start"] + 1)
    length = genome.lengths[index._numbers[best["sequence"]]]
    start = int(max(1, best["start"] - flank))
    end = int(min(length, best["end"] + flank))
    strand = read if best["strand"] == "+" else read.translate(_COMPLEMENTS)[::-1]
    alignment = pairwise(
        strand,
        index.bases(best["sequence"], start, end),
        scores=options.scores,
        end_to_end=options.end_to_end,
        conversion=best["conversion"] or None,
    )
    return Explanation(seeds, locations, nongapped, hits, alignment, start, read)


def _index_of(reference: Any, bisulfite: bool) -> Index:
    index = open_index(reference) if is_stored_index(reference) else reference
    if not isinstance(index, Index):
        return build_index(index, bisulfite=bisulfite, progress=False)
    index._require_sound()
    if index.bisulfite != bisulfite:
        raise InputError(f"The index was built with bisulfite={index.bisulfite}. Give the same here.")
    return index


def _position_columns(genome: Genome, places: np.ndarray, strands: np.ndarray) -> dict[str, Any]:
    numbers = np.searchsorted(genome.starts, places, "right") - 1
    names = pd.Series([genome.names[number] for number in numbers], dtype=str)
    return {"sequence": names, "strand": np.where(strands, "-", "+"), "start": places - genome.starts[numbers] + 1}


def _hit_table(genome: Genome, hits: np.ndarray, length: int) -> pd.DataFrame:
    is_reverse = hits["strand_code"] & 1 == 1
    columns = _position_columns(genome, hits["start"], is_reverse)
    columns["end"] = columns["start"] + hits["span"] - 1
    columns["read_start"] = np.where(is_reverse, length - hits["last"], hits["first"]) + 1
    columns["read_end"] = np.where(is_reverse, length - hits["first"], hits["last"])
    columns["score"] = hits["score"].astype(int)
    columns["gapped"] = hits["is_gapped"] == 1
    columns["conversion"] = np.array(["", *seed_tables.CONVERSIONS])[hits["strand_code"] >> 1]
    return pd.DataFrame(columns)


def _seeds_and_locations(
    genome: Genome, table: SeedTable, reads: Reads, read: str, views: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    k = table.seeding.k
    work = syncmers.workspace()
    seeds = []
    found = []
    for view in (view for view in range(3) if views >> view & 1):
        count = syncmers.seeds_of_read(reads.planes, max(0, len(read) - k + 1), table.seeding, view, work)
        for hashed, marked in work[[syncmers.HASHES, syncmers.OFFSETS], :count].T.tolist():
            slot, check = divmod(hashed >> 64 - table.bits - CHECK_BITS, 2**CHECK_BITS)
            start, end = (int(table.bases[at >> BLOCK_BITS]) + int(table.heads[at]) for at in (slot, slot + 1))
            own = table.entries[start:end][table.entries[start:end] >> np.uint64(LOCATION_BITS) == check]
            seeds.append((marked // 2 + 1, read[marked // 2 :][:k], len(own)))
            found += [
                (marked // 2, entry % 2**LOCATION_BITS // 2, (entry ^ marked) & 1) for entry in own[:FIRST_CAP].tolist()
            ]
    offsets, places, strands = np.array(found, int).reshape(-1, 3).T
    locations = {"offset": offsets + 1} | _position_columns(genome, places, strands)
    locations["diagonal"] = locations["start"] - np.where(strands, len(read) - k - offsets, offsets)
    return pd.DataFrame(seeds, columns=["offset", "kmer", "occurrences"]), pd.DataFrame(locations)
