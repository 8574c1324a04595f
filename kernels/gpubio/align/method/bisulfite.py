"""What the first reads show of bisulfite: whether they were converted, and which strands were sequenced.

They are compared with the reference where their seeds place them. Their letters alone would mislead, since an amplicon
or a stranded transcript can be as poor in C as a converted read.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from gpubio.align.backend import Kernels, Pass
from gpubio.align.data import seed_tables
from gpubio.align.data.index import Index
from gpubio.align.data.planes import HIGH, LOW, A, C, G, N, T, base_at, i64
from gpubio.align.data.reads import Reads
from gpubio.align.data.scoring import LEAST_REPORTED, read_start
from gpubio.align.method.search import FIRST_CAP
from gpubio.align.reading.chunks import Chunk
from gpubio.runtime.compute.jit import inlined, lean_kernel
from gpubio.runtime.compute.scratch import Scratch
from gpubio.runtime.errors import InputError
from gpubio.runtime.notes import warning

UNCLEAR, UNCONVERTED, ORIGINAL, COPY = range(4)
"""What a read shows: nothing, its cytosines, T for C, or A for G."""

ENOUGH_READS = 500
MOST_FRAGMENTS = 20_000
FRAGMENTS_AT_ONCE = 500
FEWEST_CYTOSINES = 3
FEWEST_READS = 3
FEWEST_FOR_A_SHARE = 10
STRAY_SHARE = 0.02
MOST_LOST_SHARE = 0.1
"""Of reads from the other strands: what a one-sided library may have, and what one that was named may lose."""
BASES_BEFORE_ADAPTER = 48  # few inserts are shorter
MISMATCH = 4  # in matches
FEWEST_CALLS = 200
_OVERRIDE = "To align them as asked, give check_library=False (--no-check-library)."


class Sample(NamedTuple):
    """Counts of the first reads that are clear. A second mate counts as the strand of its first."""

    unconverted: int
    originals: int
    copies: int
    has_pairs: bool
    is_whole: bool
    """Whether it is of all the input."""

    @property
    def converted(self) -> int:
        return self.originals + self.copies

    @property
    def kind(self) -> str:
        """Where too few reads tell, it is the one that loses none."""
        if self.converted < FEWEST_FOR_A_SHARE and not self.is_whole:
            return seed_tables.NON_DIRECTIONAL
        if self.copies <= STRAY_SHARE * self.converted:
            return seed_tables.DIRECTIONAL
        return seed_tables.PBAT if self.originals <= STRAY_SHARE * self.converted else seed_tables.NON_DIRECTIONAL


def may_be_converted(reads: Reads) -> bool:
    """A quick test: whether a third of the first reads have, outside CpG, thrice as much G as C or the reverse."""
    first = reads.part(0, min(reads.fragments, FRAGMENTS_AT_ONCE))
    planes = first.planes[: -1 : 2 * reads.rows][first.lengths > 0] & np.uint64(2**BASES_BEFORE_ADAPTER - 1)
    is_c = planes[:, LOW] & ~planes[:, HIGH]
    is_g = planes[:, HIGH] & ~planes[:, LOW]
    c, g, cpg = (np.bitwise_count(bits).astype(int) for bits in (is_c, is_g, is_c & is_g >> np.uint64(1)))
    return bool(3 * np.count_nonzero(3 * (np.minimum(c, g) - cpg) < np.maximum(c, g) - cpg) > len(c))


def sample_of(chunks: Iterator[Chunk], kernels: Kernels, index: Index, report: Callable[[], None]) -> Sample:
    """The same reads count, whatever the size of a chunk."""
    # Of a plain index's seeds, converted reads keep few, and most of those are short.
    table, library = (0, seed_tables.AUTO) if index.bisulfite else (len(index._tables) - 1, None)
    how = Pass(table, FIRST_CAP, True, seed_tables.views_of(library, True))
    verdicts = np.empty((0, 2), np.uint8)
    are_pairs = np.empty(0, np.bool_)
    is_whole = True
    for reads in _slices(chunks):
        kernels.load(reads)
        hits = kernels.seed(np.arange(len(reads.lengths), dtype=np.int32), how)[0]
        own = np.zeros((reads.fragments, 2), np.uint8)
        _judge(index._genome.planes, reads, hits[np.unique(hits["read"], return_index=True)[1]], own)
        verdicts = np.concatenate([verdicts, own])
        are_pairs = np.append(are_pairs, ~reads.are_single()[:: 1 + reads.paired])
        report()
        needed = min(MOST_FRAGMENTS, 1 + int(np.searchsorted(np.count_nonzero(verdicts, 1).cumsum(), ENOUGH_READS)))
        if needed <= len(verdicts):
            verdicts = verdicts[:needed]
            are_pairs = are_pairs[:needed]
            is_whole = False
            break
    has_pairs = bool(are_pairs.any())
    first, second = (np.bincount(mate, minlength=4).tolist() for mate in verdicts[are_pairs == has_pairs].T)
    strands = first[ORIGINAL] + second[COPY], first[COPY] + second[ORIGINAL]
    return Sample(first[UNCONVERTED] + second[UNCONVERTED], *strands, has_pairs, is_whole)


def refuse_contradiction(sample: Sample, named: str | None) -> None:
    clear = sample.converted + sample.unconverted
    if named is None:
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
    elif (lost := _lost_by(named, sample)) >= FEWEST_READS and lost > MOST_LOST_SHARE * sample.converted:
        raise InputError(
            f"The library is not {named}: of the first {sample.converted:,} converted reads, {lost:,} are from the "
            f"other strands, and would be lost. Give bisulfite='{sample.kind}' (--bisulfite {sample.kind}). {_OVERRIDE}"
        )


def notes_on(sample: Sample, named: str) -> list[str]:
    if named == seed_tables.AUTO:
        strands = f"{sample.originals:,} are from the original strands and {sample.copies:,} from their complements"
        return [f"The library was aligned as {sample.kind}: of the first converted reads, {strands}."]
    if (lost := _lost_by(named, sample)) > STRAY_SHARE * sample.converted:
        return [f"{lost:,} of the first {sample.converted:,} converted reads are from strands that {named} leaves out."]
    return []


def notes_on_calls(totals: Mapping[str, tuple[int, int]] | None) -> list[str]:
    """For a run whose first reads were not like the rest."""
    methylated, unmethylated = (totals or {}).get("CHH", (0, 0))
    if methylated < max(FEWEST_CALLS, unmethylated):
        return []
    share = methylated / (methylated + unmethylated)
    return [warning(f"{share:.0%} of the cytosines at CHH were not converted, so the calls do not show methylation.")]


def _lost_by(named: str, sample: Sample) -> int:
    return {seed_tables.DIRECTIONAL: sample.copies, seed_tables.PBAT: sample.originals}.get(named, 0)


def _slices(chunks: Iterator[Chunk]) -> Iterator[Reads]:
    scratch = Scratch()
    for chunk in chunks:
        reads = chunk.parse(scratch)
        for first in range(0, reads.fragments, FRAGMENTS_AT_ONCE):
            yield reads.part(first, min(reads.fragments, first + FRAGMENTS_AT_ONCE))


@lean_kernel
def _judge(genome: np.ndarray, reads: Reads, hits: np.ndarray, verdicts: np.ndarray) -> None:
    """By the diagonal of each hit. ``verdicts`` has a row for each fragment."""
    for hit in hits:
        read = i64(hit["read"])
        place = hit["start"] - hit["first"]
        is_reverse = hit["frame"] & 1 == 1
        start = read_start(reads, read, i64(hit["frame"]))
        length = i64(reads.lengths[read])
        top = _best_stretch(genome, place, reads.planes, start, length, i64(1))
        bottom = _best_stretch(genome, place, reads.planes, start, length, i64(-1))
        is_bottom = bottom[0] > top[0]
        score, converted, kept, guanines = bottom if is_bottom else top
        # A run of T would pass for a converted copy of any run of C and T.
        if score < max(LEAST_REPORTED, length // 4) or min(max(converted, kept), guanines) < FEWEST_CYTOSINES:
            continue
        verdict = UNCONVERTED if kept > converted else ORIGINAL if is_bottom == is_reverse else COPY
        verdicts[read >> reads.paired, read & reads.paired] = verdict


@inlined
def _best_stretch(
    genome: np.ndarray, place: int, reads: np.ndarray, start: int, length: int, ahead: int
) -> tuple[int, int, int, int]:
    """Its score if one strand may be converted; and that strand's converted cytosines, kept ones, and guanines.

    CpG is left out, since most methylation is there. ``ahead`` is 1 for the top strand and -1 for the bottom one.
    """
    cytosine, thymine, guanine = (C, T, G) if ahead > 0 else (G, A, C)
    score = converted = kept = guanines = 0
    best = score, converted, kept, guanines
    for offset in range(length):
        theirs = base_at(genome, place + offset)
        ours = base_at(reads, start + offset)
        is_converted = theirs == cytosine and ours == thymine
        score += 1 if is_converted or ours == theirs < N else -MISMATCH
        guanines += ours == theirs == guanine
        if theirs == cytosine and base_at(genome, place + offset + ahead) != guanine:
            converted = converted + is_converted
            kept = kept + (ours == cytosine)
        if score <= 0:
            score = converted = kept = guanines = 0
        if score > best[0]:
            best = score, converted, kept, guanines
    return best
