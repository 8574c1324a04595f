"""The result of mapping reads."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gpubio.runtime.errors import counted
from gpubio.runtime.files.result_folders import Saved
from gpubio.runtime.results import BaseResult

TABLES = ("summary", "mapq", "insert_sizes", "sequences", "coverage", "methylation")


@dataclass(frozen=True, eq=False, repr=False)
class Mapped(BaseResult):
    """The statistics of a run of ``map_reads``. The records themselves are in the files that ``paths`` names.

    ``save`` stores these tables, and does not copy the records.
    """

    summary: pd.DataFrame
    """The count and share of reads that are mapped, in proper pairs or singletons, and of other kinds of record."""
    mapq: pd.DataFrame
    """The number of mapped reads with each mapping quality."""
    insert_sizes: pd.DataFrame
    """The number of proper pairs with each template length (TLEN)."""
    sequences: pd.DataFrame
    """The length, mapped reads and mean depth of each reference sequence."""
    coverage: pd.DataFrame
    """The mean depth in about 20,000 bins. Positions count from 1 and include both ends."""
    methylation: pd.DataFrame
    """For bisulfite reads, the calls in each context. The share at CHH shows how many cytosines escaped conversion."""

    @property
    def paths(self) -> list[Path]:
        """The files that were written: the alignments first, and then any index and table of cytosines."""
        return [Path(path) for path in self.run.findings["paths"]]

    def __repr__(self) -> str:
        rows = self.summary.set_index("kind")
        proper = f", {rows['share']['proper']:.2%} in proper pairs" if self.run.findings["paired"] else ""
        return f"{counted(rows['count']['reads'], 'read')}: {rows['share']['mapped']:.2%} mapped{proper}"

    def _summary_table(self) -> pd.DataFrame:
        return self.summary

    def _to_saved(self) -> Saved:
        return Saved(self.run, {name: getattr(self, name) for name in TABLES}, {})

    @classmethod
    def _restore(cls, saved: Saved, device: str, threads: int | None) -> "Mapped":
        return cls(saved.run, *(saved.tables[name] for name in TABLES))
