"""Methylation: the totals by context, and the table of cytosines in Bismark's formats or as TSV.

Calls wait on disk, in a file for each region of the genome, and are counted region by region at the end. So memory
depends on neither the reads nor the genome, and the disk is read and written in order.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpubio.align.data.genome import Genome
from gpubio.align.data.planes import C, G, N, T, base_at
from gpubio.align.method import bisulfite
from gpubio.align.method.statistics import Columns, methylation_table
from gpubio.align.options.methylation import (
    BEDGRAPH,
    COVERAGE,
    REPORT,
    TSV,
    CytosineFormat,
    MethylationOptions,
    cytosine_format,
)
from gpubio.align.writing import bgzf
from gpubio.align.writing.destination import Destination
from gpubio.align.writing.fields import (
    SLACK,
    Names,
    address_of,
    get8,
    i64,
    packed,
    put8,
    put32,
    put_number,
    put_text,
    read_only,
)
from gpubio.align.writing.methylation.calls import CALLS, CONTEXTS, Caller, Calls
from gpubio.runtime.compute.jit import exact_helper, inlined, kernel
from gpubio.runtime.files import output
from gpubio.runtime.jobs.job import Job

HEADERS = {
    BEDGRAPH: b"track type=bedGraph\n",
    TSV: b"sequence\tposition\tstrand\tcontext\tpercent\tmethylated\tunmethylated\n",
}
LINE_BYTES_BESIDE_NAME = 96

_CPG, _CHG, _CHH, _UNKNOWN = range(4)
_CONTEXT_NAMES = np.array([packed(name) for name in ("CpG", "CHG", "CHH")])
_BISMARKS_CPG = packed("CG")
_LETTERS = packed("ACGTN")
_TAB, _NEWLINE, _POINT, _ZERO, _PLUS, _MINUS = b"\t\n.0+-"


REGION_PLACES = 2**22
WAITING_CALLS = 2**22
TEXT_BYTES = 2**22


@exact_helper
def _put_percent(at: int, part: int, whole: int) -> int:
    """Write a percentage to 15 significant digits, as Bismark does."""
    units = 100 * part // whole
    rest = 100 * part % whole
    at = put_number(at, units)
    if not rest:
        return at
    at = put8(at, _POINT)
    digits = units
    while rest and digits < 10**14:
        digit = 10 * rest // whole
        rest = 10 * rest % whole
        at = put8(at, _ZERO + digit)
        digits = 10 * digits + digit
    if 2 * rest >= whole:
        # It would take 10^13 calls on one cytosine for this to carry past the point.
        while get8(at - 1) == _ZERO + 9:
            at -= 1
        put8(at - 1, get8(at - 1) + 1)
    while get8(at - 1) == _ZERO:
        at -= 1
    return at


@inlined
def _base_after(planes: np.ndarray, place: int, distance: int, is_top: bool) -> int:
    """Return a later base along the cytosine's own strand.

    It is N for any other letter, and past the sequence's end.
    """
    base = base_at(planes, place + distance if is_top else place - distance)
    if base >= N:
        return N
    return base if is_top else T - base


@exact_helper
def _surroundings(planes: np.ndarray, place: int) -> tuple[int, int, int]:
    """Return a place's context, the sign of its cytosine's strand, and the three letters from there."""
    base = base_at(planes, place)
    if base != C and base != G:
        return _UNKNOWN, 0, 0
    second = _base_after(planes, place, i64(1), base == C)
    third = _base_after(planes, place, i64(2), base == C)
    if second == G:
        context = _CPG
    elif second == N or third == N:
        context = _UNKNOWN
    else:
        context = _CHG if third == G else _CHH
    letters = (_LETTERS >> 8 * C & 255) | (_LETTERS >> 8 * second & 255) << 8 | (_LETTERS >> 8 * third & 255) << 16
    return context, _PLUS if base == C else _MINUS, letters


@inlined
def _put_counts(at: int, methylated: int, unmethylated: int) -> int:
    return put_number(put8(put_number(at, methylated), _TAB), unmethylated)


@inlined
def _put_three(at: int, letters: int) -> int:
    return put32(at, letters) - 1


@kernel
def format_lines(
    out: np.ndarray,
    enough: int,
    counts: np.ndarray,
    first: int,
    layout: int,
    has_all_contexts: bool,
    planes: np.ndarray,
    starts: np.ndarray,
    names: np.ndarray,
    ends: np.ndarray,
) -> tuple[int, int]:
    """Write lines until there are ``enough`` bytes. Returns the number of places done and of bytes written.

    ``counts`` holds the unmethylated and then the methylated calls at each place from ``first``.
    """
    at = address_of(out)
    done = 0
    sequence = 0
    context = strand = letters = 0
    while 2 * done < len(counts) and at - address_of(out) < enough:
        place = first + done
        unmethylated = counts[2 * done]
        methylated = counts[2 * done + 1]
        calls = methylated + unmethylated
        done += 1
        if not calls and layout != REPORT:
            continue
        if layout == TSV or layout == REPORT:  # noqa: SIM109
            context, strand, letters = _surroundings(planes, place)
            if context > (_CHH if has_all_contexts else _CPG):
                continue
        while sequence + 1 < len(starts) and starts[sequence + 1] <= place:
            sequence += 1
        position = place - starts[sequence] + 1
        at = put8(put_text(at, address_of(names) + ends[sequence], ends[sequence + 1] - ends[sequence]), _TAB)
        if layout == BEDGRAPH:
            at = put8(put_number(at, position - 1), _TAB)
        at = put8(put_number(at, position), _TAB)
        if layout == BEDGRAPH:
            at = _put_percent(at, methylated, calls)
        elif layout == COVERAGE:
            at = put8(put_number(at, position), _TAB)
            at = _put_counts(put8(_put_percent(at, methylated, calls), _TAB), methylated, unmethylated)
        elif layout == TSV:
            at = put8(put8(at, strand), _TAB)
            at = put8(_put_three(at, _CONTEXT_NAMES[context]), _TAB)
            at = _put_counts(put8(_put_percent(at, methylated, calls), _TAB), methylated, unmethylated)
        else:
            at = put8(put8(at, strand), _TAB)
            at = put8(_put_counts(at, methylated, unmethylated), _TAB)
            at = put32(at, _BISMARKS_CPG) - 2 if context == _CPG else _put_three(at, _CONTEXT_NAMES[context])
            at = _put_three(put8(at, _TAB), letters)
        at = put8(at, _NEWLINE)
    return done, at - address_of(out)


class Totals(NamedTuple):
    methylated: int
    unmethylated: int


class Methylation:
    """Collects a run's calls, and writes the table of cytosines if one was asked for."""

    def __init__(
        self, genome: Genome, options: MethylationOptions, cleanup: contextlib.ExitStack, *, is_converted: bool
    ) -> None:
        table = None if options.methylation is None else Destination(options.methylation, cleanup)
        self.destinations = [table] if table else []
        """The files to be written. The caller opens them, and publishes them after ``finish``."""
        self.caller = Caller(genome, options)
        self._is_converted = is_converted
        self._genome = genome
        self._table = table
        self._contexts = options.methylation_contexts
        self._totals = np.zeros(len(CALLS), np.int64)
        self._waiting = np.empty(WAITING_CALLS if table else 0, np.int64)
        self._filled = 0
        self._regions: dict[int, Path] = {}

    @property
    def totals(self) -> dict[str, Totals]:
        unmethylated, methylated = self._totals.reshape(2, -1).tolist()
        return dict(zip(CONTEXTS, map(Totals, methylated, unmethylated), strict=True))

    @property
    def tables(self) -> dict[str, Columns]:
        return {"methylation": methylation_table(self.totals if self._is_converted else {})}

    @property
    def findings(self) -> dict[str, Any]:
        return {}

    def notes(self, *, check_conversion: bool) -> list[str]:
        return bisulfite.notes_on_calls(self.totals) if check_conversion else []

    def add(self, batch: Calls) -> None:
        if not batch:
            return
        self._totals += batch["totals"]
        calls = batch["calls"]
        while self._table and len(calls):
            taken, calls = np.split(calls, [len(self._waiting) - self._filled])
            self._waiting[self._filled :][: len(taken)] = taken
            self._filled += len(taken)
            if self._filled == len(self._waiting):
                self._spill_to_disk(self._table)

    def finish(self, job: Job, level: int) -> None:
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
        text = np.empty(TEXT_BYTES + names.longest + LINE_BYTES_BESIDE_NAME + SLACK, np.uint8)
        if form.layout in HEADERS:
            yield memoryview(HEADERS[form.layout])
        # Bismark's reports also list the cytosines that no read covers.
        regions = range(-(-genome.places // REGION_PLACES)) if form.layout == REPORT else self._regions
        for done, region in enumerate(sorted(regions)):
            first = region * REGION_PLACES
            counts = self._counts(job, region)
            while len(counts):
                places, size = format_lines(text, TEXT_BYTES, counts, first, *setting, names.text, names.ends)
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
