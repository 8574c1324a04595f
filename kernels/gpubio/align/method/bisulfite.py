"""Finding out from the first reads whether they are bisulfite-converted, and which strands were sequenced.

The reads are compared with the reference where their seeds place them. Their letters alone would mislead, since an
amplicon or a stranded transcript can be as poor in C as a converted read.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from gpubio.align.backend import Kernels
from gpubio.align.data import seed_tables
from gpubio.align.data.index import Index
from gpubio.align.data.planes import HIGH, LOW, A, C, G, N, T, base_at, i64
from gpubio.align.data.reads import Reads
from gpubio.align.data.scoring import MIN_REPORTED_SCORE, read_start
from gpubio.align.data.seed_tables import SeedPass
from gpubio.align.method.search import FIRST_CAP
from gpubio.align.options.alignment import AUTO, DIRECTIONAL, NON_DIRECTIONAL, PBAT
from gpubio.runtime.compute.jit import inlined, lean_kernel
from gpubio.runtime.errors import InputError
from gpubio.runtime.notes import warning

UNCLEAR, UNCONVERTED, ORIGINAL, COPY = range(4)
"""The classes of read. An ORIGINAL strand shows T for C, and its complementary COPY shows A for G."""

ENOUGH_READS = 500
MOST_FRAGMENTS = 20_000
FRAGMENTS_AT_ONCE = 500
FEWEST_CYTOSINES = 3
FEWEST_READS = 3
FEWEST_FOR_A_SHARE = 10
STRAY_SHARE = 0.02
MOST_LOST_SHARE = 0.1
"""A library whose kind was named is refused if more than this share of its reads would be lost."""
BASES_BEFORE_ADAPTER = 48  # few inserts are shorter
MISMATCH = 4  # in matches
FEWEST_CALLS = 200
_OVERRIDE = "To align them as asked, give check_library=False (--no-check-library)."


class ConversionSample(NamedTuple):
    """How many of the first reads fall in each class. A second mate counts as the strand of its first mate."""

    unconverted: int
    originals: int
    copies: int
    has_pairs: bool
    is_whole: bool
    """Whether the sample covers all the input."""

    @property
    def converted(self) -> int:
        return self.originals + self.copies

    @property
    def kind(self) -> str:
        """The kind of library. If too few reads show it, this is non-directional, which loses no read."""
        if self.converted < FEWEST_FOR_A_SHARE and not self.is_whole:
            return NON_DIRECTIONAL
        if self.copies <= STRAY_SHARE * self.converted:
            return DIRECTIONAL
        return PBAT if self.originals <= STRAY_SHARE * self.converted else NON_DIRECTIONAL


def may_be_converted(reads: Reads) -> bool:
    """Test quickly, from the letters alone, whether the first reads need a closer look.

    They do if over a third have, outside CpG, three times as much G as C, or the reverse.
    """
    first = reads.part(0, min(reads.fragments, FRAGMENTS_AT_ONCE))
    planes = first.planes[: -1 : 2 * reads.rows][first.lengths > 0] & np.uint64(2**BASES_BEFORE_ADAPTER - 1)
    is_c = planes[:, LOW] & ~planes[:, HIGH]
    is_g = planes[:, HIGH] & ~planes[:, LOW]
    c, g, cpg = (np.bitwise_count(bits).astype(int) for bits in (is_c, is_g, is_c & is_g >> np.uint64(1)))
    return bool(3 * np.count_nonzero(3 * (np.minimum(c, g) - cpg) < np.maximum(c, g) - cpg) > len(c))


def sample_of(batches: Iterator[Reads], kernels: Kernels, index: Index, report: Callable[[], None]) -> ConversionSample:
    """Classify the first reads that can be placed. The same reads count, whatever the size of a batch."""
    # Of a plain index's seeds, converted reads keep few, and most of those are short.
    table = 0 if index.bisulfite else len(index._tables) - 1
    library = AUTO if index.bisulfite else None
    seed_pass = SeedPass(table, FIRST_CAP, True, seed_tables.views_of(library, True))
    classes = np.empty((0, 2), np.uint8)
    are_pairs = np.empty(0, np.bool_)
    is_whole = True
    for reads in _slices(batches):
        kernels.load(reads)
        hits = kernels.download(kernels.seed(np.arange(len(reads.lengths), dtype=np.int32), seed_pass)[0])
        own = np.zeros((reads.fragments, 2), np.uint8)
        _classify_reads(index._genome.planes, reads, hits[np.unique(hits["read"], return_index=True)[1]], own)
        classes = np.concatenate([classes, own])
        are_pairs = np.append(are_pairs, ~reads.are_single()[:: 1 + reads.paired])
        report()
        needed = min(MOST_FRAGMENTS, 1 + int(np.searchsorted(np.count_nonzero(classes, 1).cumsum(), ENOUGH_READS)))
        if needed <= len(classes):
            classes = classes[:needed]
            are_pairs = are_pairs[:needed]
            is_whole = False
            break
    has_pairs = bool(are_pairs.any())
    first, second = (np.bincount(mate, minlength=4).tolist() for mate in classes[are_pairs == has_pairs].T)
    strands = first[ORIGINAL] + second[COPY], first[COPY] + second[ORIGINAL]
    return ConversionSample(first[UNCONVERTED] + second[UNCONVERTED], *strands, has_pairs, is_whole)


def refuse_contradiction(sample: ConversionSample, library: str | None) -> None:
    """Raise InputError if the sample contradicts the library that the user named, or None for unconverted reads."""
    clear = sample.converted + sample.unconverted
    if library is None:
        # Converted reads are placed less often than the others, so even a minority is a sign.
        if sample.converted >= max(FEWEST_READS, clear / 4):
            raise InputError(
                f"The reads are bisulfite-converted: of the first {clear:,} that could be placed, "
                f"{sample.converted:,} show T for most C, or A for most G. "
                f"Give bisulfite=True (--bisulfite). {_OVERRIDE}"
            )
    elif sample.unconverted >= FEWEST_FOR_A_SHARE and sample.unconverted > sample.converted:
        raise InputError(
            f"The reads are not bisulfite-converted: of the first {clear:,} that could be placed, "
            f"{sample.unconverted:,} have kept most cytosines outside CpG, which would pass for methylation. "
            f"Leave out bisulfite (--bisulfite). {_OVERRIDE}"
        )
    elif (lost := _lost_by(library, sample)) >= FEWEST_READS and lost > MOST_LOST_SHARE * sample.converted:
        raise InputError(
            f"The library is not {library}: of the first {sample.converted:,} converted reads, {lost:,} are from the "
            f"other strands, and would be lost. Give bisulfite='{sample.kind}' (--bisulfite {sample.kind}). {_OVERRIDE}"
        )


def notes_on(sample: ConversionSample, library: str) -> list[str]:
    """Return notes on the kind of library that was found, or on reads that the named kind leaves out."""
    if library == AUTO:
        strands = f"{sample.originals:,} are from the original strands and {sample.copies:,} from their complements"
        return [f"The library was aligned as {sample.kind}: of the first converted reads, {strands}."]
    if (lost := _lost_by(library, sample)) > STRAY_SHARE * sample.converted:
        return [
            f"{lost:,} of the first {sample.converted:,} converted reads are from strands that {library} leaves out."
        ]
    return []


def notes_on_calls(totals: Mapping[str, tuple[int, int]] | None) -> list[str]:
    """Return a warning if most cytosines at CHH were not converted, as when later reads differ from the first."""
    methylated, unmethylated = (totals or {}).get("CHH", (0, 0))
    if methylated < max(FEWEST_CALLS, unmethylated):
        return []
    share = methylated / (methylated + unmethylated)
    return [warning(f"{share:.0%} of the cytosines at CHH were not converted, so the calls do not show methylation.")]


def _lost_by(library: str, sample: ConversionSample) -> int:
    """Return how many of the sampled reads come from strands that this kind of library is not aligned to."""
    return {DIRECTIONAL: sample.copies, PBAT: sample.originals}.get(library, 0)


def _slices(batches: Iterator[Reads]) -> Iterator[Reads]:
    for reads in batches:
        for first in range(0, reads.fragments, FRAGMENTS_AT_ONCE):
            yield reads.part(first, min(reads.fragments, first + FRAGMENTS_AT_ONCE))


@lean_kernel
def _classify_reads(genome: np.ndarray, reads: Reads, hits: np.ndarray, classes: np.ndarray) -> None:
    """Classify each hit's read along the hit's diagonal.

    ``classes`` has a row for each fragment and a column for each mate.
    """
    for hit in hits:
        read = i64(hit["read"])
        place = hit["start"] - hit["first"]
        is_reverse = hit["strand_code"] & 1 == 1
        start = read_start(reads, read, i64(hit["strand_code"]))
        length = i64(reads.lengths[read])
        top = _best_stretch(genome, place, reads.planes, start, length, i64(1))
        bottom = _best_stretch(genome, place, reads.planes, start, length, i64(-1))
        is_bottom = bottom[0] > top[0]
        score, converted, kept, guanines = bottom if is_bottom else top
        # A run of T would pass for a converted copy of any run of C and T.
        if score < max(MIN_REPORTED_SCORE, length // 4) or min(max(converted, kept), guanines) < FEWEST_CYTOSINES:
            continue
        read_class = UNCONVERTED if kept > converted else ORIGINAL if is_bottom == is_reverse else COPY
        classes[read >> reads.paired, read & reads.paired] = read_class


@inlined
def _best_stretch(
    genome: np.ndarray, place: int, reads: np.ndarray, start: int, length: int, ahead: int
) -> tuple[int, int, int, int]:
    """Find the best-scoring stretch of a read if one strand may be converted.

    Returns its score, and that strand's counts of converted cytosines, kept cytosines and guanines. CpG is left out,
    since most methylation is there. ``ahead`` is 1 for the top strand and -1 for the bottom one.
    """
    cytosine, thymine, guanine = (C, T, G) if ahead > 0 else (G, A, C)
    score = converted = kept = guanines = 0
    best = score, converted, kept, guanines
    for offset in range(length):
        reference_base = base_at(genome, place + offset)
        read_base = base_at(reads, start + offset)
        is_converted = reference_base == cytosine and read_base == thymine
        score += 1 if is_converted or read_base == reference_base < N else -MISMATCH
        guanines += read_base == reference_base == guanine
        if reference_base == cytosine and base_at(genome, place + offset + ahead) != guanine:
            converted += is_converted
            kept += read_base == cytosine
        if score <= 0:
            score = converted = kept = guanines = 0
        if score > best[0]:
            best = score, converted, kept, guanines
    return best
