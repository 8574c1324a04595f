"""The results of mapping reads, and of counting methylation in a file."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gpubio.align.method import m_bias
from gpubio.align.method.statistics import Columns, as_frame
from gpubio.runtime.errors import counted
from gpubio.runtime.files.result_folders import Saved
from gpubio.runtime.results import BaseResult

if TYPE_CHECKING:
    import pandas as pd

METHYLATION_TABLES = ("methylation", "m_bias", "m_bias_3prime")
TABLES = ("summary", "mapq", "insert_sizes", "sequences", "coverage", *METHYLATION_TABLES)


@dataclass(frozen=True, eq=False, repr=False)
class MethylationCounts(BaseResult):
    """The totals and the M-bias of ``count_methylation``. The cytosines are in the files that ``paths`` names.

    A ``Mapped`` has all this too. Its tables of methylation are empty unless the reads were bisulfite-converted.
    """

    _tables: Mapping[str, Columns]

    @functools.cached_property
    def methylation(self) -> "pd.DataFrame":
        """The calls that count in each context. The share at CHH shows how many cytosines escaped conversion."""
        return as_frame(self._tables["methylation"])

    @functools.cached_property
    def m_bias(self) -> "pd.DataFrame":
        """The calls by mate, context and cycle as sequenced, before any end or overlap is left out."""
        return as_frame(self._tables["m_bias"])

    @functools.cached_property
    def m_bias_3prime(self) -> "pd.DataFrame":
        """The same for the last 30 aligned bases of each read, of which the very last has ``from_end`` 1."""
        return as_frame(self._tables["m_bias_3prime"])

    @property
    def ignored(self) -> dict[str, int]:
        """The bases that the counts leave out at each end, by the name of the option that would set them."""
        return dict(self.run.findings.get("ignored", {}))

    @property
    def conversion_rate(self) -> float:
        """The share of the calls at CHH that are converted, or NaN. If CHH is methylated, the true rate is higher."""
        return 1 - self._share_at("CHH")

    @property
    def paths(self) -> list[Path]:
        """The files that were written: any alignments first, and then their index and the tables."""
        return [Path(path) for path in self.run.findings["paths"]]

    def __repr__(self) -> str:
        return f"{counted(self.run.findings['counted_reads'], 'read')}: {self._levels() or 'no calls'}"

    def _share_at(self, context: str) -> float:
        table = self._tables["methylation"]
        return float(dict(zip(table["context"], table["share"], strict=True)).get(context, np.nan))

    def _levels(self) -> str:
        levels = {"{:.1%} of CpGs methylated": self._share_at("CpG"), "conversion rate {:.2%}": self.conversion_rate}
        return ", ".join(words.format(share) for words, share in levels.items() if not np.isnan(share))

    def _summary_table(self) -> "pd.DataFrame":
        return self.methylation

    def _to_saved(self) -> Saved:
        return Saved(self.run, {name: getattr(self, name) for name in TABLES if name in self._tables}, {})

    @classmethod
    def _restore(cls, saved: Saved, device: str, threads: int | None) -> "MethylationCounts":
        kind, names = (MethylationCounts, METHYLATION_TABLES) if "alignments" in saved.run.inputs else (Mapped, TABLES)
        # A release without the M-bias saved neither of its tables.
        tables = m_bias.tables_of(m_bias.Tallies.within(np.zeros(m_bias.TALLY_SIZE, np.int64)))
        for name in names:
            if name in saved.tables or name not in tables:
                tables[name] = {key: column.to_numpy() for key, column in saved.tables[name].items()}
        return kind(saved.run, tables)


@dataclass(frozen=True, eq=False, repr=False)
class Mapped(MethylationCounts):
    """The statistics of a run of ``map_reads``. The records themselves are in the files that ``paths`` names.

    ``save`` stores these tables, and does not copy the records.
    """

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

    def __repr__(self) -> str:
        summary = self._tables["summary"]
        counts = dict(zip(summary["kind"], summary["count"], strict=True))
        shares = dict(zip(summary["kind"], summary["share"], strict=True))
        proper = f", {shares['proper']:.2%} in proper pairs" if self.run.findings["paired"] else ""
        mapping = f"{counted(counts['reads'], 'read')}: {shares['mapped']:.2%} mapped{proper}"
        return "; ".join(filter(None, [mapping, self._levels()]))

    def _summary_table(self) -> "pd.DataFrame":
        return self.summary
