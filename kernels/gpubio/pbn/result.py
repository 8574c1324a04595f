"""The result of any analysis of a Boolean network."""

import copy
from pathlib import Path

import pandas as pd

from gpubio.runtime import results
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.files.result_folders import Saved, write_saved
from gpubio.runtime.files.runs import Run


class Result:
    """One table, and how it was made. It never changes: the table is a copy."""

    def __init__(self, run: Run, kind: str, table: pd.DataFrame) -> None:
        self._run = run
        self._kind = kind
        self._table = table

    @property
    def table(self) -> pd.DataFrame:
        """Saved under the name of the function that made it, such as steady_state.tsv."""
        return self._table.copy()

    @property
    def converged(self) -> bool:
        """False if a sampled figure may still depend on the start, or if a list of attractors may be incomplete."""
        return self._run.findings["converged"]

    @property
    def run(self) -> Run:
        """What run.json holds: parameters, seed, inputs, device, seconds by stage, notes and findings."""
        return copy.deepcopy(self._run)

    def save(self, folder: AnyPath) -> Path:
        """Write the table and run.json, for ``gpubio.load`` and for other programs."""
        return write_saved(Saved(self._run, {self._kind: self._table}, {}), folder)

    def __repr__(self) -> str:
        return self._run.findings["headline"]

    def _repr_html_(self) -> str:
        return results.html_summary(repr(self), self._run, self._table)

    @classmethod
    def _restore(cls, saved: Saved, device: str, threads: int | None) -> "Result":
        ((kind, table),) = saved.tables.items()
        return cls(saved.run, kind, table)
