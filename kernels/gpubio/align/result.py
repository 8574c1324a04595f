"""The result of mapping reads."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from gpubio.align.method.statistics import Columns, as_frame
from gpubio.runtime.errors import counted
from gpubio.runtime.files.result_folders import Saved
from gpubio.runtime.results import BaseResult

if TYPE_CHECKING:
    import pandas as pd

TABLES = ("summary", "mapq", "insert_sizes", "sequences", "coverage", "methylation")


@dataclass(frozen=True, eq=False, repr=False)
class Mapped(BaseResult):
    """The statistics of a run of ``map_reads``. The records themselves are in the files that ``paths`` names.

    ``save`` stores these tables, and does not copy the records.
    """

    _tables: Mapping[str, Columns]

    @functools.cached_property
    def summary(self) -> "pd.DataFrame":
        """The count and share of reads that are mapped, in proper pairs or singletons, and of other kinds of record."""
        return as_frame(self._tables["summary"])

    @functools.cached_property
    def mapq(self) -> "pd.DataFrame":
        """The number of mapped reads with each mapping quality."""
        return as_frame(self._tables["mapq"])

    @functools.cached_property
    def insert_sizes(self) -> "pd.DataFrame":
        """The number of proper pairs with each template length (TLEN)."""
        return as_frame(self._tables["insert_sizes"])

    @functools.cached_property
    def sequences(self) -> "pd.DataFrame":
        """The length, mapped reads and mean depth of each reference sequence."""
        return as_frame(self._tables["sequences"])

    @functools.cached_property
    def coverage(self) -> "pd.DataFrame":
        """The mean depth in about 20,000 bins. Positions count from 1 and include both ends."""
        return as_frame(self._tables["coverage"])

    @functools.cached_property
    def methylation(self) -> "pd.DataFrame":
        """For bisulfite reads, the calls in each context. The share at CHH shows how many escaped conversion."""
        return as_frame(self._tables["methylation"])

    @property
    def paths(self) -> list[Path]:
        """The files that were written: the alignments first, and then any index and tables."""
        return [Path(path) for path in self.run.findings["paths"]]

    def __repr__(self) -> str:
        summary = self._tables["summary"]
        counts = dict(zip(summary["kind"], summary["count"], strict=True))
        shares = dict(zip(summary["kind"], summary["share"], strict=True))
        proper = f", {shares['proper']:.2%} in proper pairs" if self.run.findings["paired"] else ""
        return f"{counted(counts['reads'], 'read')}: {shares['mapped']:.2%} mapped{proper}"

    def _summary_table(self) -> "pd.DataFrame":
        return self.summary

    def _to_saved(self) -> Saved:
        return Saved(self.run, {name: getattr(self, name) for name in TABLES}, {})

    @classmethod
    def _restore(cls, saved: Saved, device: str, threads: int | None) -> "Mapped":
        tables = {name: {key: column.to_numpy() for key, column in saved.tables[name].items()} for name in TABLES}
        return cls(saved.run, tables)
