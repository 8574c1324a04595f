"""The best alignment of two sequences, by filling the whole matrix (Gotoh 1982)."""

import html
import itertools
from dataclasses import dataclass

import numpy as np

from gpubio.align.data.planes import N
from gpubio.align.data.scoring import Costs, base_scores
from gpubio.align.data.seed_tables import conversion_of
from gpubio.align.options.alignment import ScoringOptions
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.options import keywords

MOST_CELLS = 25_000_000
"""Bounds the memory, since the whole matrix is kept."""
NEVER = -(2**29)
_CODES = np.array(["ACGT".find(chr(byte).upper().replace("U", "T")) % (N + 1) for byte in range(128)])


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """The best local alignment of a read with a reference, from ``pairwise``."""

    score: int
    position: int
    """Where it starts in the reference, counted from 1. It is 0 if nothing aligns."""
    cigar: str
    """The CIGAR, with = for matches and X for mismatches."""
    matrix: np.ndarray
    """The best score of a path to each cell.

    After a first row and column for no base, it has a row for each base of the read and a column for each base of the
    reference. A path that skips the start of the read pays for that clip.
    """
    path: np.ndarray
    """The row and column of each cell that the alignment passes through."""
    text: str
    """The alignment in three lines: the reference, the matches and the read."""

    def __repr__(self) -> str:
        return f"Score {self.score} at position {self.position}: {self.cigar}\n{self.text}"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


@keywords
def pairwise(read: str, reference: str, *, scoring: ScoringOptions, conversion: str | None = None) -> Alignment:
    """Align a read to the forward strand of a reference, exactly, with the scores and the ties of ``map_reads``.

    For a bisulfite read, ``conversion`` is Bismark's XG: "CT" or "GA".
    """
    costs = Costs.of(scoring.scores, scoring.end_to_end)
    read_bases = _codes("read", read)
    reference_bases = _codes("reference", reference)
    cells = len(read_bases) * len(reference_bases)
    if cells > MOST_CELLS:
        raise InputError(
            f"That is {cells:,} cells, and the most is {MOST_CELLS:,}. Give a reference of up to "
            f"{MOST_CELLS // len(read_bases):,} bases, or use map_reads."
        )
    pair_scores = base_scores(costs)[conversion_of(conversion)].astype(np.int32)[read_bases][:, reference_bases]
    clips, end_clips = (
        np.append(0, opening + costs.clip_extend * np.arange(1, len(read_bases) + 1))
        for opening in (costs.clip_5prime, costs.clip_3prime)
    )
    best, aligned = _fill(pair_scores, clips, costs)
    ends = aligned[1:].max(1) - end_clips[-2::-1]
    row = int(len(ends) - np.argmax(ends[::-1]) if costs.end_to_end else np.argmax(ends) + 1)
    last = row
    column = int(np.argmax(aligned[row]))
    steps = []
    path = []
    while True:
        steps.append("=" if pair_scores[row - 1, column - 1] > 0 else "X")
        path.append((row, column))
        row -= 1
        column -= 1
        if best[row, column] <= -clips[row]:
            break
        while best[row, column] != aligned[row, column]:
            for step in _gap(best, row, column, costs):
                steps.append(step)
                path.append((row, column))
                row -= step == "I"
                column -= step == "D"
    left_out = "I" if costs.end_to_end else "S"
    operations = left_out * row + "".join(steps[::-1]) + left_out * (len(read_bases) - last)
    cigar = "".join(f"{len(list(run))}{kind}" for kind, run in itertools.groupby(operations))
    matrix = np.maximum(best, -clips[:, None].astype(np.int32))
    score = (
        int(ends[last - 1])
        + operations.startswith("S") * costs.clip_5prime
        + operations.endswith("S") * costs.clip_3prime
    )
    if score <= 0 and not costs.end_to_end:
        return Alignment(0, 0, "*", matrix, np.empty((0, 2), int), "")
    return Alignment(
        score, column + 1, cigar, matrix, np.array(path[::-1]), _text(read, reference[column:], operations)
    )


def _codes(name: str, letters: object) -> np.ndarray:
    if not isinstance(letters, str) or not letters.isascii() or not letters.isalpha():
        raise InputError(f"The {name} is {quoted(letters)}; give a string of bases, without blanks or gaps.")
    return _CODES[np.frombuffer(letters.encode(), np.uint8)]


def _fill(pair_scores: np.ndarray, clips: np.ndarray, costs: Costs) -> tuple[np.ndarray, np.ndarray]:
    """Return two matrices: the best scores of all paths, and of the paths that end in a pair of bases."""
    best, aligned = np.full((2, len(pair_scores) + 1, pair_scores.shape[1] + 1), NEVER, np.int32)
    inserted = best[0]
    slope = costs.deletion_extend * np.arange(best.shape[1])
    for row in range(1, len(best)):
        aligned[row, 1:] = np.maximum(best[row - 1, :-1], -clips[row - 1]) + pair_scores[row - 1]
        inserted = np.maximum(inserted, best[row - 1] - costs.insertion_open) - costs.insertion_extend
        undeleted = np.maximum(aligned[row], inserted)
        best[row] = np.maximum(undeleted, np.maximum.accumulate(undeleted + slope) - slope - costs.deletion_open)
    return best, aligned


def _gap(best: np.ndarray, row: int, column: int, costs: Costs) -> str:
    """Return the operations of the shortest gap that leads to this cell."""
    for kind, before, opening, extending in (
        ("D", best[row, :column], costs.deletion_open, costs.deletion_extend),
        ("I", best[:row, column], costs.insertion_open, costs.insertion_extend),
    ):
        lengths = np.arange(1, len(before) + 1)
        if (fits := before[::-1] - opening - extending * lengths == best[row, column]).any():
            return kind * int(lengths[fits][0])
    raise AssertionError("no move leads here")


def _text(read: str, reference: str, operations: str) -> str:
    read_bases = iter(read)
    reference_bases = iter(reference)
    columns = [
        (" ", " ", next(read_bases).lower())
        if kind == "S"
        else (
            "-" if kind == "I" else next(reference_bases).upper(),
            "|" if kind == "=" else " ",
            "-" if kind == "D" else next(read_bases).upper(),
        )
        for kind in operations
    ]
    return "\n".join("".join(line) for line in zip(*columns, strict=True))
