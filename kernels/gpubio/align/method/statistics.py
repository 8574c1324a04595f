"""Counts over a run's records, like those of samtools flagstat and samtools depth. They add up in any order."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpubio.align.data.alignments import FIRST, MATE_UNMAPPED, PROPER, SECONDARY, SUPPLEMENTARY, UNMAPPED
from gpubio.align.data.genome import Genome
from gpubio.align.data.planes import i64, lowest_bit
from gpubio.align.method.mapq import MAX_MAPQ
from gpubio.runtime.compute.jit import lean_kernel

if TYPE_CHECKING:
    import pandas as pd

Columns = dict[str, np.ndarray]
"""A table without pandas, whose import would take a quarter of a small command's time. Text has the dtype object."""

COUNTS = ("reads", "mapped", "proper", "singletons", "supplementary")
READS, MAPPED, PROPERLY, SINGLETONS, SUPPLEMENTS = range(len(COUNTS))
LONGEST_COUNTED_INSERT = 20_000
COVERAGE_BINS = 20_000


class CoverageBins(NamedTuple):
    """Equal bins along the reference. Their width is a power of two, and each sequence starts a new one."""

    width: int
    firsts: np.ndarray
    """The first bin of each sequence, and then the end of the last sequence's bins."""

    @classmethod
    def of(cls, genome: Genome) -> "CoverageBins":
        width = 1 << int(genome.lengths.sum() // COVERAGE_BINS).bit_length()
        return cls(width, np.append(0, np.cumsum(-(-genome.lengths // width))))


class _Counters(NamedTuple):
    """Checkpoints store these arrays under their names."""

    counts: np.ndarray
    """In the order of COUNTS."""
    mapq: np.ndarray
    inserts: np.ndarray
    by_sequence: np.ndarray
    covered: np.ndarray
    """The aligned bases in each bin of the coverage."""


def _counter_bounds(bins: CoverageBins) -> np.ndarray:
    """Return where each of the counters starts in one flat array, and where the last one ends."""
    return np.cumsum([0, len(COUNTS), MAX_MAPQ + 1, LONGEST_COUNTED_INSERT + 1, len(bins.firsts) - 1, bins.firsts[-1]])


def named_counts(counts: np.ndarray, bins: CoverageBins) -> dict[str, np.ndarray]:
    """Split the result of ``Statistics.take`` by counter, with positions that count from the counter's start."""
    bounds = _counter_bounds(bins)
    parts = np.split(counts, np.searchsorted(counts[0], bounds[1:-1]), axis=1)
    return {name: part - [[start], [0]] for name, part, start in zip(_Counters._fields, parts, bounds, strict=False)}


def joined_counts(named: Mapping[str, np.ndarray], bins: CoverageBins) -> np.ndarray:
    """Undo ``named_counts``."""
    starts = zip(_Counters._fields, _counter_bounds(bins), strict=False)
    return np.concatenate([named[name] + [[start], [0]] for name, start in starts], axis=1)


class Statistics:
    """The counters of one thread, or of a whole run."""

    def __init__(self, bins: CoverageBins) -> None:
        bounds = _counter_bounds(bins)
        self._bins = bins
        self._flat = np.zeros(bounds[-1], np.int64)
        self._counters = _Counters._make(np.split(self._flat, bounds[1:-1]))

    def count(self, records: np.ndarray) -> None:
        _count_records(records, self._bins, self._counters)

    def take(self) -> np.ndarray:
        """Reset the counters, and return those that were not zero: a row of positions and a row of values."""
        positions = np.flatnonzero(self._flat != 0)
        counts = np.stack([positions, self._flat[positions]])
        self._flat[positions] = 0
        return counts

    def add(self, counts: np.ndarray) -> None:
        """Add what ``take`` returned."""
        self._flat[counts[0]] += counts[1]

    def brief_tables(self, duplicates: int | None = None) -> dict[str, Columns]:
        """Return the tables that are quick enough to show while a run is under way."""
        counts = dict(zip(COUNTS, self._counters.counts, strict=True))
        if duplicates is not None:
            counts["duplicates"] = duplicates
        kinds = np.array(list(counts), object)
        totals = np.array(list(counts.values()))
        mapq = self._counters.mapq.copy()
        sizes = np.flatnonzero(self._counters.inserts)
        return {
            "summary": {"kind": kinds, "count": totals, "share": totals / max(1, totals[READS])},
            "mapq": {"mapq": np.arange(len(mapq)), "reads": mapq},
            "insert_sizes": {"size": sizes, "pairs": self._counters.inserts[sizes]},
        }

    def tables(self, genome: Genome, duplicates: int | None) -> dict[str, Columns]:
        """Return the brief tables, and those of the reads and the depth along the reference."""
        bins = self._bins
        covered = self._counters.covered
        names = np.array(genome.names, object)
        sequence_of_bin = np.repeat(np.arange(len(names)), np.diff(bins.firsts))
        starts = (np.arange(len(covered)) - bins.firsts[sequence_of_bin]) * bins.width
        ends = np.minimum(starts + bins.width, genome.lengths[sequence_of_bin])
        sequences = {
            "sequence": names,
            "length": genome.lengths,
            "reads": self._counters.by_sequence,
            "depth": np.add.reduceat(covered, bins.firsts[:-1]) / genome.lengths,
        }
        coverage = {
            "sequence": names[sequence_of_bin],
            "start": starts + 1,
            "end": ends,
            "depth": covered / (ends - starts),
        }
        return self.brief_tables(duplicates) | {"sequences": sequences, "coverage": coverage}


def methylation_table(totals: Mapping[str, tuple[int, int]]) -> Columns:
    """``totals`` has the methylated and the unmethylated calls of each context."""
    methylated, unmethylated = np.array(list(totals.values()), np.int64).reshape(-1, 2).T
    with np.errstate(invalid="ignore"):
        share = methylated / (methylated + unmethylated)
    contexts = np.array(list(totals), object)
    return {"context": contexts, "methylated": methylated, "unmethylated": unmethylated, "share": share}


def as_frame(table: Columns) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(table).astype({name: str for name, column in table.items() if column.dtype == object})


@lean_kernel
def _count_records(records: np.ndarray, bins: CoverageBins, counters: _Counters) -> None:
    for record in records:
        flag = record["flag"]
        if flag & SECONDARY:
            continue
        counters.counts[SUPPLEMENTS if flag & SUPPLEMENTARY else READS] += 1
        if flag & UNMAPPED:
            continue
        start = i64(record["position"])
        end = i64(record["position"]) + record["span"]
        while start < end:
            number = start >> lowest_bit(bins.width)
            stop = min(end, (number + 1) * bins.width)
            counters.covered[bins.firsts[record["sequence"]] + number] += stop - start
            start = stop
        if not flag & SUPPLEMENTARY:
            counters.counts[MAPPED] += 1
            counters.counts[PROPERLY] += flag & PROPER > 0
            counters.counts[SINGLETONS] += flag & MATE_UNMAPPED > 0
            counters.mapq[record["mapq"]] += 1
            counters.by_sequence[record["sequence"]] += 1
            if flag & PROPER and flag & FIRST and abs(record["template_length"]) <= LONGEST_COUNTED_INSERT:
                counters.inserts[abs(record["template_length"])] += 1
