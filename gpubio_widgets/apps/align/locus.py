"""Places on the reference: naming them, moving between them, and finding those that have reads."""

import re
from typing import NamedTuple

import pandas as pd

from gpubio import InputError, align
from gpubio.runtime.errors import quoted
from gpubio.runtime.jobs.progress import Progress

NARROWEST = 30
OVERVIEW_COLUMNS = 600


class Locus(NamedTuple):
    """Counted from 1, with both ends."""

    sequence: str
    start: int
    end: int

    def __str__(self) -> str:
        return f"{self.sequence}:{self.start:,}-{self.end:,}"

    @property
    def width(self) -> int:
        return self.end - self.start + 1

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2


class Atlas:
    def __init__(self, mapped: align.Mapped) -> None:
        self._bam = mapped.paths[0]
        self.sequences = mapped.sequences.set_index("sequence")
        self._bins = bins = mapped.coverage
        widths = bins["end"] - bins["start"] + 1
        self._reads_per_base = self.sequences["reads"].sum() / max(1, (bins["depth"] * widths).sum())
        self.overview = _overview(bins.assign(width=widths))
        """Columns along all sequences laid end to end, each with the sequence, start and end of its deepest bin."""

    def around(self, sequence: str, middle: float, width: float) -> Locus:
        """As near to that as the sequence allows."""
        length = int(self.sequences["length"][sequence])
        width = min(length, max(NARROWEST, round(width)))
        start = min(max(1, round(middle - (width - 1) / 2)), length - width + 1)
        return Locus(sequence, start, start + width - 1)

    def whole(self, sequence: str) -> Locus:
        return Locus(sequence, 1, int(self.sequences["length"][sequence]))

    def at_column(self, column: int) -> Locus:
        row = self.overview.iloc[column]
        return Locus(row["sequence"], int(row["start"]), int(row["end"]))

    def typical(self) -> Locus:
        """A place to start at: well covered, but not the deepest, which tends to be an artefact."""
        depths = self.overview["depth"]
        covered = (depths[depths > 0] if depths.any() else depths).sort_values(kind="stable")
        return self.at_column(covered.index[len(covered) * 2 // 3])

    def reads_near(self, area: Locus, width: int, progress: Progress) -> Locus:
        """The middle of the area or, if no read is there, its deepest place. It reads the BAM file, so may be slow."""
        middle = self.around(area.sequence, area.middle, width)
        if area.width <= width or align.read_region(self._bam, *middle, max_reads=0, progress=progress).records:
            return middle
        bins = align.read_region(self._bam, *area, bins=4 * area.width // width, max_reads=0, progress=progress).depth
        deepest = bins.iloc[int(bins["depth"].argmax())]
        return self.around(area.sequence, deepest[["start", "end"]].mean(), width) if deepest["depth"] else middle

    def parse(self, typed: str, current: Locus, width: int) -> Locus:
        """A name, name:position or name:start-end. Without a name, on the current sequence."""
        if (typed := typed.strip()) in self.sequences.index:  # a name may hold a colon
            return self.whole(typed)
        parts = re.fullmatch(r"(?:(.+):)?\s*(\d[\d,]{0,18})(?:\s*(?:[-–]|\.\.)\s*(\d[\d,]{0,18}))?", typed)
        name = (parts[1] or current.sequence) if parts else typed
        if parts is None or name not in self.sequences.index:
            raise InputError(f"There is no sequence {quoted(name)}. Type a name, or a place such as {current}.")
        ends = sorted(int(number.replace(",", "")) for number in parts.groups()[1:] if number)
        if ends[0] > (length := self.whole(name).end):
            raise InputError(f"{quoted(name)} has only {length:,} bases.")
        first = max(1, ends[0])
        last = min(length, ends[-1])
        return self.around(name, (first + last) / 2, width if len(ends) == 1 else last - first + 1)

    def bins_in(self, locus: Locus) -> pd.DataFrame:
        bins = self._bins[self._bins["sequence"] == locus.sequence]
        return bins[(bins["end"] >= locus.start) & (bins["start"] <= locus.end)]

    def likely_reads(self, locus: Locus) -> float:
        return float(self.bins_in(locus)["depth"].mean() * locus.width * self._reads_per_base)


def _overview(bins: pd.DataFrame) -> pd.DataFrame:
    ends = bins["width"].cumsum()
    bins = bins.assign(left=ends - bins["width"], right=ends, bases=bins["depth"] * bins["width"])
    columns = bins.groupby(bins["left"] * OVERVIEW_COLUMNS // ends.iloc[-1])
    deepest = bins.loc[columns["depth"].idxmax()]
    left = columns["left"].min().to_numpy()
    right = columns["right"].max().to_numpy()
    table = {"left": left, "right": right, "depth": columns["bases"].sum().to_numpy() / (right - left)}
    return pd.DataFrame(table | {name: deepest[name].to_numpy() for name in Locus._fields})
