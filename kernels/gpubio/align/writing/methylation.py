"""Methylation: totals by context, and the table of cytosines.

Calls wait on disk, in a file for each region of the genome, and are counted region by region at the end. So memory
depends on neither the reads nor the genome, and the disk is read and written in order.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpubio.align.data.genome import Genome
from gpubio.align.options import REPORT, CytosineFormat, cytosine_format
from gpubio.align.writing import bgzf, cytosine_report
from gpubio.align.writing.destination import Destination
from gpubio.align.writing.fields import SLACK, Names, read_only
from gpubio.align.writing.methylation_calls import CALLS, CONTEXTS
from gpubio.runtime.compute.jit import kernel
from gpubio.runtime.files import output
from gpubio.runtime.jobs.job import Job

REGION_PLACES = 2**22
WAITING_CALLS = 2**22
TEXT_BYTES = 2**22


class Totals(NamedTuple):
    methylated: int
    unmethylated: int


class Methylation:
    """Collects a run's calls, and writes the table of cytosines if one was asked for."""

    def __init__(self, genome: Genome, table: Destination | None, contexts: str) -> None:
        self._genome = genome
        self._table = table
        self._contexts = contexts
        self._totals = np.zeros(len(CALLS), np.int64)
        self._waiting = np.empty(WAITING_CALLS if table else 0, np.int64)
        self._filled = 0
        self._regions: dict[int, Path] = {}

    @property
    def totals(self) -> dict[str, Totals]:
        unmethylated, methylated = self._totals.reshape(2, -1).tolist()
        return dict(zip(CONTEXTS, map(Totals, methylated, unmethylated), strict=True))

    def add(self, totals: np.ndarray, calls: np.ndarray) -> None:
        self._totals += totals
        while self._table and len(calls):
            taken, calls = np.split(calls, [len(self._waiting) - self._filled])
            self._waiting[self._filled :][: len(taken)] = taken
            self._filled += len(taken)
            if self._filled == len(self._waiting):
                self._spill_to_disk(self._table)

    def write_table(self, job: Job, level: int) -> None:
        if not (table := self._table):
            return
        form = cytosine_format(table.path, self._contexts)
        with job.stage("counting methylation"), output.blaming(table.path):
            self._spill_to_disk(table)
            for text in self._texts(job, form):
                table.write(bgzf.compress_on(job.threads, text, level) if form.is_compressed else text)
            table.write(bgzf.END_OF_FILE if form.is_compressed else b"")
            table.close()

    def _spill_to_disk(self, table: Destination) -> None:
        """Append the waiting calls to the file of each region."""
        calls = self._waiting[: self._filled]
        self._filled = 0
        calls.sort()
        firsts = np.arange(0, 2 * self._genome.places, 2 * REGION_PLACES)
        for region, part in enumerate(np.split(calls, np.searchsorted(calls, firsts[1:]))):
            if len(part):
                path = self._regions.setdefault(region, table.folder / f"calls-{region}")
                with output.blaming(table.path), path.open("ab") as file:
                    file.write((part - firsts[region]).astype(np.uint32).data)

    def _texts(self, job: Job, form: CytosineFormat) -> Iterator[memoryview]:
        genome = self._genome
        names = Names.of(self._genome)
        setting = form.layout, form.contexts == "all", read_only(genome.planes), read_only(genome.starts)
        text = np.empty(TEXT_BYTES + names.longest + cytosine_report.LINE_BYTES_BESIDE_NAME + SLACK, np.uint8)
        if form.layout in cytosine_report.HEADERS:
            yield memoryview(cytosine_report.HEADERS[form.layout])
        # Bismark's reports also list the cytosines that no read covers.
        regions = range(-(-genome.places // REGION_PLACES)) if form.layout == REPORT else self._regions
        for done, region in enumerate(sorted(regions)):
            first = region * REGION_PLACES
            counts = self._counts(job, region)
            while len(counts):
                places, size = cytosine_report.format_lines(
                    text, TEXT_BYTES, counts, first, *setting, names.text, names.ends
                )
                first += places
                counts = counts[2 * places :]
                job.report(done / len(regions))
                yield text[:size].data

    def _counts(self, job: Job, region: int) -> np.ndarray:
        """Return the unmethylated and the methylated calls at each place of a region, in turn."""
        counts = np.zeros(2 * min(REGION_PLACES, self._genome.places - region * REGION_PLACES), np.int64)
        if path := self._regions.get(region):
            with path.open("rb") as file:
                while piece := file.read(4 * WAITING_CALLS):
                    _count(counts, np.frombuffer(piece, np.uint32))
                    job.report()
            path.unlink()
        return counts


@kernel
def _count(counts: np.ndarray, calls: np.ndarray) -> None:
    for index in range(len(calls)):
        counts[calls[index]] += 1
