"""A reference genome. Its sequences are laid end to end, so that one number, a "place", names any base."""

from dataclasses import dataclass

import numpy as np

from gpubio.align.data.planes import HIGH, LOW, PLANES, UNKNOWN

SPACER = 256
"""The fewest OUTSIDE places between two sequences. No band is as wide, so no alignment can cross them."""
MARGIN = 2048
"""The fewest OUTSIDE places before the first sequence and after the last, so that kernels need not check bounds."""
LONGEST_SEQUENCE = 2**31 - 1  # SAM's limit
MOST_PLACES = 2**39
"""A seed's location has 40 bits, of which one is its strand."""


@dataclass(frozen=True, eq=False, repr=False)
class Genome:
    """The sequences of a reference. Its arrays are read-only, whether they were just made or are mapped from a file."""

    names: list[str]
    lengths: np.ndarray
    """The number of bases in each sequence, as int64."""
    starts: np.ndarray
    """The first place of each sequence, as int64. Each is a multiple of 64."""
    planes: np.ndarray
    ambiguous: np.ndarray
    """The runs of letters other than A, C, G, T and N, in order. A row of int64 holds the start, end and ASCII code."""
    md5s: list[str]
    """The MD5 of each sequence in capitals, as in SAM's M5 tag."""
    name: str
    sha256: str
    """The checksum of the file as it is stored. For sequences in memory, it is that of their names and MD5s."""
    notes: list[str]
    alt_contigs: tuple[int, ...] = ()
    """The numbers of the sequences that are other haplotypes of a stretch of the primary assembly, in order."""

    @property
    def is_alt(self) -> np.ndarray:
        """Whether each sequence is an ALT contig."""
        return np.isin(np.arange(len(self.names)), self.alt_contigs)

    @property
    def places(self) -> int:
        return 64 * len(self.planes)


def room_for(lengths: np.ndarray) -> np.ndarray:
    """Return the number of places from each sequence's start to the next one's."""
    return (lengths + 63) // 64 * 64 + SPACER


def rows_for(end: int) -> int:
    """Return the rows of planes that a genome needs if its last base comes before place ``end``."""
    return (end + 63) // 64 + MARGIN // 64


def mark_margins(planes: np.ndarray) -> None:
    """Mark the places before the first sequence and after the last as OUTSIDE."""
    outside = np.zeros(PLANES, np.uint64)
    outside[[LOW, UNKNOWN]] = ~np.uint64(0)
    planes[: MARGIN // 64] = planes[-MARGIN // 64 :] = outside


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Return the first place of each sequence, and then the place where one more would start."""
    return MARGIN + np.append(0, np.cumsum(room_for(lengths)))


def bases_of(genome: Genome, sequence: int, start: int, end: int) -> str:
    """Return the bases from ``start`` up to ``end``, counted from 0, in capitals. The range is cut to the sequence."""
    return letters_of(genome, sequence, start, end).tobytes().decode()


def letters_of(genome: Genome, sequence: int, start: int, end: int) -> np.ndarray:
    """Return what ``bases_of`` does, as an array of uint8."""
    origin = int(genome.starts[sequence])
    length = int(genome.lengths[sequence])
    first = origin + min(max(int(start), 0), length)
    last = max(origin + min(int(end), length), first)
    rows = genome.planes[first // 64 : (last + 63) // 64]
    low, high, unknown = (
        np.unpackbits(rows[:, plane].copy().view(np.uint8), bitorder="little") for plane in (LOW, HIGH, UNKNOWN)
    )
    letters = np.frombuffer(b"ACGTNN", np.uint8)[(low + 2 * high + 4 * unknown)[first % 64 :][: last - first]]
    runs = genome.ambiguous
    runs = runs[np.searchsorted(runs[:, 1], first, "right") : np.searchsorted(runs[:, 0], last)]
    for run_start, run_end, letter in runs.tolist():
        letters[max(run_start - first, 0) : run_end - first] = letter
    return letters
