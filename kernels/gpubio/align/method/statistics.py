"""Counts over all records, which add up in any order."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gpubio.align.data.alignments import FIRST, MATE_UNMAPPED, PROPER, SUPPLEMENTARY, UNMAPPED
from gpubio.align.data.genome import Genome
from gpubio.align.data.planes import i64, lowest_bit
from gpubio.align.method.mapq import BEST_QUALITY
from gpubio.runtime.compute.jit import lean_kernel

COUNTS = ("reads", "mapped", "proper", "singletons", "supplementary")
READS, MAPPED, PROPERLY, SINGLETONS, SUPPLEMENTS = range(len(COUNTS))
LONGEST_COUNTED_INSERT = 20_000
COVERAGE_BINS = 20_000


class Bins(NamedTuple):
    width: int
    firsts: np.ndarray
    """Each sequence's first bin, and the end of the last."""

    @classmethod
    def of(cls, genome: Genome) -> "Bins":
        width = 1 << int(genome.lengths.sum() // COVERAGE_BINS).bit_length()
        return cls(width, np.append(0, np.cumsum(-(-genome.lengths // width))))


class Tally(NamedTuple):
    counts: np.ndarray
    mapq: np.ndarray
    inserts: np.ndarray
    by_sequence: np.ndarray
    covered: np.ndarray
    """Bases, by bin."""

    @classmethod
    def empty(cls, bins: Bins) -> "Tally":
        sizes = len(COUNTS), BEST_QUALITY + 1, LONGEST_COUNTED_INSERT + 1, len(bins.firsts) - 1, bins.firsts[-1]
        return cls._make(np.zeros(size, np.int64) for size in sizes)

    def brief_tables(self) -> dict[str, pd.DataFrame]:
        sizes = np.flatnonzero(self.inserts)
        return {
            "summary": pd.DataFrame(
                {"kind": COUNTS, "count": self.counts, "share": self.counts / max(1, self.counts[READS])}
            ),
            "mapq": pd.DataFrame({"mapq": np.arange(len(self.mapq)), "reads": self.mapq.copy()}),
            "insert_sizes": pd.DataFrame({"size": sizes, "pairs": self.inserts[sizes]}),
        }

    def tables(self, genome: Genome, bins: Bins) -> dict[str, pd.DataFrame]:
        names = np.array(genome.names, object)
        owners = np.repeat(np.arange(len(genome.names)), np.diff(bins.firsts))
        starts = (np.arange(len(owners)) - bins.firsts[owners]) * bins.width
        ends = np.minimum(starts + bins.width, genome.lengths[owners])
        sequences = {"sequence": pd.Series(names, dtype=str), "length": genome.lengths, "reads": self.by_sequence}
        sequences["depth"] = np.add.reduceat(self.covered, bins.firsts[:-1]) / genome.lengths
        coverage = {"sequence": pd.Series(names[owners], dtype=str), "start": starts + 1, "end": ends}
        coverage["depth"] = self.covered / (ends - starts)
        return self.brief_tables() | {"sequences": pd.DataFrame(sequences), "coverage": pd.DataFrame(coverage)}


@lean_kernel
def add_records(records: np.ndarray, bins: Bins, tally: Tally) -> None:
    for record in records:
        flag = record["flag"]
        tally.counts[SUPPLEMENTS if flag & SUPPLEMENTARY else READS] += 1
        if flag & UNMAPPED:
            continue
        start = i64(record["position"])
        end = i64(record["position"]) + record["span"]
        while start < end:
            number = start >> lowest_bit(bins.width)
            stop = min(end, (number + 1) * bins.width)
            tally.covered[bins.firsts[record["sequence"]] + number] += stop - start
            start = stop
        if not flag & SUPPLEMENTARY:
            tally.counts[MAPPED] += 1
            tally.counts[PROPERLY] += flag & PROPER > 0
            tally.counts[SINGLETONS] += flag & MATE_UNMAPPED > 0
            tally.mapq[record["mapq"]] += 1
            tally.by_sequence[record["sequence"]] += 1
            if flag & PROPER and flag & FIRST and abs(record["template_length"]) <= LONGEST_COUNTED_INSERT:
                tally.inserts[abs(record["template_length"])] += 1
