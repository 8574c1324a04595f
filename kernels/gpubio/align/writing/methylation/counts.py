"""A run's methylation: the totals by context, the M-bias, and the files that were asked for.

Calls wait on disk, in a file for each region of the genome, and are counted region by region at the end. So memory
depends on neither the reads nor the genome, and the disk is read and written in order.
"""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpubio.align.data.genome import Genome
from gpubio.align.data.planes import HIGH, LOW
from gpubio.align.method import bisulfite, m_bias
from gpubio.align.method.m_bias import CONTEXTS, CPG, Tallies
from gpubio.align.method.statistics import Columns, methylation_table
from gpubio.align.options.methylation import ENDS, REPORT, CallOptions, MethylationOptions
from gpubio.align.writing import bgzf
from gpubio.align.writing.destination import Destination
from gpubio.align.writing.fields import Names
from gpubio.align.writing.methylation import tables
from gpubio.align.writing.methylation.calls import KEY_BITS, Caller, Calls, are_kept
from gpubio.runtime.compute.jit import lean_kernel
from gpubio.runtime.errors import counted
from gpubio.runtime.files import output
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.notes import warning

REGION_PLACES = 2**22
WAITING_CALLS = 2**22
WAITING_KEYS = 2**20

_LIBRARY_NOTES = {
    m_bias.RESTRICTION: "Most reads start at a CpG, as in RRBS, so only a cytosine that end repair filled in can be "
    "told to be biased. The first CpG of a fragment always counts.",
    m_bias.MIXED_RESTRICTION: warning(
        "The reads look like non-directional RRBS, where the M-bias cannot part real CpGs from those that end repair "
        "filled in. So cut sites will seem less methylated than they are. Trim the filled-in bases before aligning."
    ),
    m_bias.FIXED_STARTS: "The reads start at fixed places, as amplicons do, so the M-bias cannot tell bias from "
    "biology. To leave out primers, give ignore (--ignore) and ignore_r2 (--ignore-r2).",
}


class Totals(NamedTuple):
    methylated: int
    unmethylated: int


class Sums:
    """All that is kept of calls apart from their places. It does not depend on the order or the size of batches."""

    def __init__(self, options: CallOptions) -> None:
        self._given = options.given_ends()
        self._flat = np.zeros(m_bias.TALLY_SIZE, np.int64)
        self.tallies = Tallies.within(self._flat)
        self._merged_keys = np.zeros((2, 0), np.int64)
        self._waiting_keys: list[np.ndarray] = []
        self._waiting_count = 0

    def add(self, batch: Calls) -> None:
        positions, values = batch["tallies"]
        self._flat[positions] += values
        self._waiting_keys.append(batch["keys"])
        self._waiting_count += batch["keys"].shape[1] + 1
        if self._waiting_count > WAITING_KEYS:
            self._merge_keys()

    def biased(self) -> list[int]:
        """Return the bases that the M-bias leaves out at each of the ENDS. They are 0 where the user has spoken."""
        found = m_bias.biased_bases(self.tallies)
        return [0 if name in self._given else bases for name, bases in zip(ENDS, found, strict=True)]

    def ignored(self) -> dict[str, int]:
        """Return the bases that are left out at each end, for either reason."""
        return dict(zip(ENDS, self.biased(), strict=True)) | self._given

    def totals(self, biased: list[int]) -> dict[str, Totals]:
        keys, counts = self._merge_keys()
        sums = np.zeros((2, len(CONTEXTS)), np.int64)
        np.add.at(sums.ravel(), keys % sums.size, counts * are_kept(keys, biased))
        return dict(zip(CONTEXTS, map(Totals, sums[1].tolist(), sums[0].tolist()), strict=True))

    def _merge_keys(self) -> np.ndarray:
        keys, counts = np.concatenate([self._merged_keys, *self._waiting_keys], axis=1)
        distinct, numbers = np.unique(keys, return_inverse=True)
        self._merged_keys = np.stack([distinct, np.zeros_like(distinct)])
        np.add.at(self._merged_keys[1], numbers, counts)
        self._waiting_keys = []
        self._waiting_count = 0
        return self._merged_keys


class Methylation:
    """Collects a run's calls, and writes the files that were asked for. The results are ready after ``finish``."""

    destinations: list[Destination]
    """The files to be written. The caller opens them, and publishes them after ``finish``."""
    totals: dict[str, Totals]
    tables: dict[str, Columns]
    findings: dict[str, Any]

    def __init__(
        self, genome: Genome, options: MethylationOptions, cleanup: contextlib.ExitStack, *, is_converted: bool
    ) -> None:
        self.destinations = [Destination(path, cleanup) for path in options.methylation_paths().values()]
        self.caller = Caller(genome, options)
        self._genome = genome
        self._options = options
        self._is_converted = is_converted
        self._tables = list(zip(options.cytosine_tables(), self.destinations, strict=False))
        self._sums = Sums(options)
        self._waiting = np.empty(WAITING_CALLS if self._tables else 0, np.int64)
        self._filled = 0
        self._bounds = _region_bounds(genome)
        self._regions: dict[int, Path] = {}

    @property
    def reads(self) -> int:
        """The number of reads that have been counted."""
        return int(self._sums.tallies.reads[:, 0].sum())

    def add(self, batch: Calls) -> None:
        if not batch:
            return
        self._sums.add(batch)
        calls = batch["calls"]
        while len(calls):
            taken, calls = np.split(calls, [len(self._waiting) - self._filled])
            self._waiting[self._filled :][: len(taken)] = taken
            self._filled += len(taken)
            if self._filled == len(self._waiting):
                self._spill_to_disk()

    def finish(self, job: Job, level: int) -> None:
        """Judge the ends, and write and close the files. ``level`` is that of their compression."""
        self.totals = {}
        self.findings = {}
        if self._is_converted:
            biased = self._sums.biased()
            self.totals = self._sums.totals(biased)
            self.findings = {"ignored": self._sums.ignored()}
            self._write_files(job, level, biased)
        self.tables = {"methylation": methylation_table(self.totals)} | m_bias.tables_of(self._sums.tallies)

    def notes(self, *, check_conversion: bool) -> list[str]:
        """Say what was left out of the counts, and warn of unconverted reads if that is asked for."""
        if not self.reads:
            return []
        return self._notes_on_rules() + (bisulfite.notes_on_calls(self.totals) if check_conversion else [])

    def _notes_on_rules(self) -> list[str]:
        options = self._options
        tallies = self._sums.tallies
        reads = ("read 1", "read 2") if tallies.reads[1, 0] else ("each read", "")
        ends = [
            f"the {'last' if end % 2 else 'first'} {counted(bases, 'base').removeprefix('1 ')} of {reads[end // 2]} "
            f"({ENDS[end]}={bases})"
            for end, bases in enumerate(self._sums.biased())
            if bases
        ]
        is_judged = len(options.given_ends()) < len(ENDS)
        parts = [f"bases under Q{options.min_base_quality}"] * bool(options.min_base_quality)
        parts += [f"the ends that the M-bias shows to be biased: {', '.join(ends)}"] * bool(ends)
        notes = [f"The methylation counts leave out {', and '.join(parts)}."] * bool(parts)
        kind = m_bias.kind_of_library(tallies)
        return [*notes, _LIBRARY_NOTES[kind]] if is_judged and kind in _LIBRARY_NOTES else notes

    def _write_files(self, job: Job, level: int, biased: list[int]) -> None:
        def write(destination: Destination, text: bytes | memoryview) -> None:
            is_compressed = _is_compressed(destination)
            destination.write(bgzf.compress_on(job.threads, memoryview(text), level) if is_compressed else text)

        if self._options.m_bias is not None:
            write(self.destinations[-1], tables.m_bias_report(self._sums.tallies))
        if self._tables:
            with job.stage("counting methylation"):
                self._spill_to_disk()
                for table, destination in self._tables:
                    write(destination, tables.HEADERS.get(table.layout, b""))
                self._write_regions(job, biased, write)
        for destination in self.destinations:
            destination.write(bgzf.END_OF_FILE if _is_compressed(destination) else b"")
            destination.close()

    def _write_regions(self, job: Job, biased: list[int], write: Callable[[Destination, memoryview], None]) -> None:
        names = Names.of(self._genome)
        # Bismark's reports also list the cytosines that no read covers.
        has_report = any(table.layout == REPORT for table, _ in self._tables)
        regions = range(len(self._bounds) - 1) if has_report else sorted(self._regions)
        for done, region in enumerate(regions):
            counts = self._counts(job, region, biased)
            first = int(self._bounds[region])
            for table, destination in self._tables:
                for text in tables.lines_of(table, counts[table.has_all_contexts], first, self._genome, names):
                    write(destination, text)
                    job.report(done / len(regions))

    def _spill_to_disk(self) -> None:
        """Append the waiting calls to the file of each region."""
        table = self.destinations[0]
        calls = self._waiting[: self._filled]
        self._filled = 0
        calls.sort()
        for region, part in enumerate(np.split(calls, np.searchsorted(calls, self._bounds[1:-1] << KEY_BITS))):
            if len(part):
                path = self._regions.setdefault(region, table.folder / f"calls-{region}")
                with output.blaming(table.path), path.open("ab") as file:
                    file.write(part.data)

    def _counts(self, job: Job, region: int, biased: list[int]) -> dict[bool, np.ndarray]:
        """Return the unmethylated and the methylated calls at each place of a region, in turn.

        There is an array for the tables that have all contexts, and one for the others.
        """
        first, last = self._bounds[region : region + 2].tolist()
        counts = {table.has_all_contexts: np.zeros(2 * (last - first), np.int64) for table, _ in self._tables}
        if path := self._regions.get(region):
            with output.blaming(self.destinations[0].path), path.open("rb") as file:
                while piece := file.read(8 * WAITING_CALLS):
                    calls = np.frombuffer(piece, np.int64).copy()
                    kept = are_kept(calls, biased)
                    for has_all_contexts, array in counts.items():
                        _count(array, calls, kept, first, has_all_contexts)
                    job.report()
                path.unlink()
        return counts


def _is_compressed(destination: Destination) -> bool:
    return os.fspath(destination.path).lower().endswith(".gz")


def _region_bounds(genome: Genome) -> np.ndarray:
    """Return the first place of each region, and their end. A G goes with the base before it, so no CpG is cut."""
    firsts = np.arange(0, genome.places - 1, REGION_PLACES)
    rows = genome.planes[firsts // 64]
    is_g = (rows[:, HIGH] & ~rows[:, LOW]) >> (firsts % 64).astype(np.uint64) & np.uint64(1)
    return np.append(firsts + is_g.astype(np.int64), genome.places)


@lean_kernel
def _count(counts: np.ndarray, calls: np.ndarray, kept: np.ndarray, first: int, has_all_contexts: bool) -> None:
    for index in range(len(calls)):
        call = calls[index]
        if kept[index] and (has_all_contexts or call & 3 == CPG):
            counts[2 * ((call >> KEY_BITS) - first) + (call >> 2 & 1)] += 1
