"""The result of mapping reads."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gpubio.runtime import results as summary
from gpubio.runtime.errors import counted
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.files.result_folders import Saved, write_saved
from gpubio.runtime.files.runs import Run

TABLES = ("summary", "mapq", "insert_sizes", "sequences", "coverage", "methylation")


@dataclass(frozen=True, eq=False, repr=False)
class Mapped:
    """Statistics of a run. The records themselves are in the files that ``paths`` names."""

    run: Run
    summary: pd.DataFrame
    """How many reads are mapped, in proper pairs, or mapped without their mate; and other kinds of record."""
    mapq: pd.DataFrame
    insert_sizes: pd.DataFrame
    """Of proper pairs, as TLEN."""
    sequences: pd.DataFrame
    """Each reference sequence's reads and mean depth."""
    coverage: pd.DataFrame
    """Mean depth in about 20,000 bins. Positions count from 1 and include both ends."""
    methylation: pd.DataFrame
    """For bisulfite reads, the calls by context. Methylation at CHH shows how much escaped conversion."""

    @property
    def paths(self) -> list[Path]:
        return [Path(path) for path in self.run.findings["paths"]]

    def save(self, folder: AnyPath) -> Path:
        """The tables, and not the records."""
        return write_saved(Saved(self.run, {name: getattr(self, name) for name in TABLES}, {}), folder)

    def __repr__(self) -> str:
        rows = self.summary.set_index("kind")
        proper = f", {rows['share']['proper']:.2%} in proper pairs" if self.run.findings["paired"] else ""
        return f"{counted(rows['count']['reads'], 'read')}: {rows['share']['mapped']:.2%} mapped{proper}"

    def _repr_html_(self) -> str:
        return summary.html_summary(repr(self), self.run, self.summary)

    @classmethod
    def _restore(cls, saved: Saved, device: str, threads: int | None) -> "Mapped":
        return cls(saved.run, *(saved.tables[name] for name in TABLES))
