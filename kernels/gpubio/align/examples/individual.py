"""The simulated individual. Its variants and methylation are functions of the place, so no genome is too big."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from gpubio.align.data.genome import Genome, letters_of
from gpubio.align.data.index import Index
from gpubio.align.examples.splitmix import GOLDEN_STEP, share_of, splitmix64
from gpubio.align.reading.reference import as_array, checked_letters, read_genome
from gpubio.align.reading.stored_index import is_stored_index, open_index
from gpubio.runtime.compute.jit import exact_helper, inlined, kernel
from gpubio.runtime.jobs.job import Job

u64 = np.uint64
i64: Any = np.int64

CELL = 16
"""Each stretch of this many bases holds at most one variant."""
LONGEST_INDEL = 10
TILE = 2**20
"""Roughly the most bases that are looked at in one piece. It is a multiple of CELL."""
C = 1
G = 2
OTHER = 4
CODES = np.full(256, OTHER, np.uint8)
CODES[list(b"ACGTUacgtu")] = [0, 1, 2, 3, 3] * 2
_METHYLATION_DOMAIN = 512


class Individual(NamedTuple):
    key: int
    variants: float
    indel_share: float
    methylation: float


class Window(NamedTuple):
    """The letters of sequence number ``sequence``, from position ``origin`` on."""

    letters: np.ndarray
    sequence: int
    origin: int


class Sequences:
    """The reference's sequences. Those in memory are neither copied nor checked, and any unknown letter counts as N."""

    def __init__(self, job: Job, reference: Any) -> None:
        self._source: Genome | list[Any]
        if is_stored_index(reference):
            reference = open_index(reference)
        if isinstance(reference, Mapping):
            self.names = list(map(str, reference))
            self._source = list(map(checked_letters, self.names, reference.values()))
            self.lengths = np.array(list(map(len, self._source)), np.int64)
        else:
            self._source = reference._genome if isinstance(reference, Index) else read_genome(job, reference)
            self.names = self._source.names
            self.lengths = self._source.lengths

    def window(self, sequence: int, start: int, end: int) -> Window:
        """Return a stretch of a sequence, with a whole cell to spare on each side where the sequence has one."""
        start = max(start // CELL - 1, 0) * CELL
        end = (end // CELL + 2) * CELL
        if isinstance(self._source, Genome):
            letters = letters_of(self._source, sequence, start, end)
        else:
            letters = np.ascontiguousarray(as_array(self._source[sequence][start:end]))
        letters.flags.writeable = False
        return Window(letters, int(sequence), int(start))

    def tiles(self) -> Iterator[tuple[Window, int, int]]:
        for sequence, length in enumerate(self.lengths.tolist()):
            for start in range(0, length, TILE):
                yield self.window(sequence, start, start + TILE), start, min(start + TILE, length)


@inlined
def draw_at(individual: Individual, window: Window, place: int, purpose: int) -> Any:
    return splitmix64(u64(individual.key) + u64((window.sequence << 36 | place << 2) + purpose) * GOLDEN_STEP)


@inlined
def code_at(window: Window, place: int) -> int:
    at = u64(place - window.origin)
    return CODES[window.letters[at]] if at < u64(len(window.letters)) else OTHER


@exact_helper
def variant_in(individual: Individual, window: Window, cell: int) -> tuple[int, int, int, int]:
    """Return a cell's variant as in VCF.

    That is its place (-1 if there is none), the lengths of REF and ALT, and ALT at two bits a base.
    """
    draw = draw_at(individual, window, cell, 0)
    if share_of(draw) >= individual.variants * CELL:
        return -1, 0, 0, 0
    for place in range(cell * CELL, (cell + 1) * CELL):
        if code_at(window, place) == OTHER:
            return -1, 0, 0, 0
    draw = splitmix64(draw)
    bits = i64(splitmix64(draw) >> u64(1))
    if share_of(draw) >= individual.indel_share:
        place = cell * CELL + bits % CELL
        return place, 1, 1, (code_at(window, place) + 1 + bits // CELL % 3) & 3
    size = 1
    while size < LONGEST_INDEL and bits >> size & 1:
        size += 1
    place = (cell + 1) * CELL - 1 - size
    if bits & 1:
        while place >= cell * CELL and code_at(window, place) == code_at(window, place + size):
            place -= 1
        return (place if place >= cell * CELL else -1), 1 + size, 1, i64(code_at(window, place))
    inserted = bits >> 16 & (1 << 2 * size) - 1
    while place >= cell * CELL and code_at(window, place) == inserted >> 2 * size - 2:
        inserted = (inserted << 2 | code_at(window, place)) & (1 << 2 * size) - 1
        place -= 1
    return (place if place >= cell * CELL else -1), 1, 1 + size, inserted << 2 | code_at(window, place)


@inlined
def is_cpg(window: Window, place: int) -> bool:
    return code_at(window, place) == C and code_at(window, place + 1) == G


@inlined
def level_at(individual: Individual, window: Window, place: int) -> float:
    """Return the level of methylation of a CpG.

    Domains are mostly methylated or mostly not, as in mammals, and the mean over many is the one that was asked for.
    """
    mean = individual.methylation
    is_high = share_of(draw_at(individual, window, place // _METHYLATION_DOMAIN, 1)) < mean
    spread = 0.4 * min(mean, 1 - mean) * (share_of(draw_at(individual, window, place, 2)) - 0.5)
    return 0.2 * mean + 0.8 * is_high + spread


@kernel
def list_variants(individual: Individual, window: Window, start: int, end: int, rows: np.ndarray) -> int:
    """Fill in a row for each variant, and return their number.

    A row holds the sequence, the place, and then REF and ALT at two bits a base, below a bit that marks their end.
    """
    count = 0
    for cell in range(start // CELL, end // CELL):
        place, replaced, size, bases = variant_in(individual, window, cell)
        if place >= 0:
            original = 1
            for offset in range(replaced - 1, -1, -1):
                original = original << 2 | code_at(window, place + offset)
            rows[count, 0] = window.sequence
            rows[count, 1] = place
            rows[count, 2] = original
            rows[count, 3] = bases | 1 << 2 * size
            count += 1
    return count


@kernel
def list_cpgs(
    individual: Individual, window: Window, start: int, end: int, places: np.ndarray, levels: np.ndarray
) -> int:
    count = 0
    for place in range(start, end):
        if is_cpg(window, place):
            places[count] = place
            levels[count] = level_at(individual, window, place)
            count += 1
    return count
