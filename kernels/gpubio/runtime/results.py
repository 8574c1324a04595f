"""The short description of a result that a notebook or a terminal shows."""

import html

import pandas as pd

from gpubio.runtime.files.result_folders import Run

ROWS_SHOWN = 8


def where_and_how_long(run: Run) -> str:
    device = run.device
    return f"{sum(run.seconds.values()):.2f} s on the {device['kind'].upper()} ({device['name']}): {device['reason']}."


def html_summary(headline: str, run: Run, table: pd.DataFrame) -> str:
    notes = "".join(f"<li>{html.escape(note)}</li>" for note in run.notes)
    rows = table.head(ROWS_SHOWN).to_html(index=False, escape=True, border=0, float_format="{:.3g}".format)
    more = f"<p>and {len(table) - ROWS_SHOWN:,} more rows</p>" if len(table) > ROWS_SHOWN else ""
    # The classes stop Jupyter from typesetting a name that holds dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(headline)}</b><br>'
        f"{html.escape(where_and_how_long(run))}</p><ul>{notes}</ul>{rows}{more}</div>"
    )
