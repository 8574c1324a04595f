"""What the results of all analyses share: the record of their run, saving, and a summary for notebooks."""

import html
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.files.result_folders import Saved, write_saved
from gpubio.runtime.files.runs import Run

if TYPE_CHECKING:
    import pandas as pd

ROWS_SHOWN = 8


@dataclass(frozen=True, eq=False, repr=False)
class BaseResult:
    """A subclass implements the three private methods, and a ``__repr__`` that is the headline of its summary."""

    run: Run
    """What run.json holds: the parameters, seed, inputs, device, seconds of each stage, notes and findings."""

    def save(self, folder: AnyPath) -> Path:
        """Write the tables, run.json, and whatever else ``gpubio.load`` needs to bring the result back."""
        return write_saved(self._to_saved(), folder)

    def _repr_html_(self) -> str:
        return html_summary(repr(self), self.run, self._summary_table())

    def _summary_table(self) -> "pd.DataFrame":
        """The table whose first rows a notebook shows."""
        raise NotImplementedError

    def _to_saved(self) -> Saved:
        raise NotImplementedError

    @classmethod
    def _restore(cls, saved: Saved, device: str, threads: int | None) -> "BaseResult":
        raise NotImplementedError


def where_and_how_long(run: Run) -> str:
    device = run.device
    return f"{sum(run.seconds.values()):.2f} s on the {device['kind'].upper()} ({device['name']}): {device['reason']}."


def html_summary(headline: str, run: Run, table: "pd.DataFrame") -> str:
    notes = "".join(f"<li>{html.escape(note)}</li>" for note in run.notes)
    rows = table.head(ROWS_SHOWN).to_html(index=False, escape=True, border=0, float_format="{:.3g}".format)
    more = f"<p>and {len(table) - ROWS_SHOWN:,} more rows</p>" if len(table) > ROWS_SHOWN else ""
    # The classes stop Jupyter from typesetting a name that holds dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(headline)}</b><br>'
        f"{html.escape(where_and_how_long(run))}</p><ul>{notes}</ul>{rows}{more}</div>"
    )
