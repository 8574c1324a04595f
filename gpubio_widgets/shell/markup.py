"""HTML for apps. Every function here escapes the text that it is given."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

import ipywidgets
import pandas as pd

from gpubio.runtime.notes import WARNING_PREFIX


def heading(text: str) -> ipywidgets.HTML:
    return ipywidgets.HTML(f"<h4>{escape(text)}</h4>")


def hint(text: str) -> str:
    return f'<div class="gpubio-hint">{escape(text)}</div>'


def with_hint(text: str, *children: ipywidgets.Widget) -> ipywidgets.VBox:
    return ipywidgets.VBox([ipywidgets.HTML(hint(text)), *children])


def headline(bold: str, rest: str = "") -> str:
    return f'<div><b>{escape(bold)}</b> <span class="gpubio-hint">{escape(rest)}</span></div>'


def error(text: str) -> str:
    return f'<div class="gpubio-message gpubio-error" role="alert">{escape(text)}</div>'


def notes(texts: Iterable[str]) -> str:
    """Warnings in view, and the rest folded away."""
    warnings = []
    remarks = []
    for text in texts:
        if text.startswith(WARNING_PREFIX):
            warnings.append(
                f'<div class="gpubio-message gpubio-warning">{escape(text.removeprefix(WARNING_PREFIX))}</div>'
            )
        else:
            remarks.append(hint(text))
    folded = f'<details><summary class="gpubio-hint">Notes ({len(remarks)})</summary>{"".join(remarks)}</details>'
    return "".join(warnings) + (folded if remarks else "")


def code(text: str) -> str:
    return f"<pre>{escape(text)}</pre>"


def legend(colours: Mapping[str, str]) -> str:
    keys = "".join(f"<span>{_swatch(colour)}{escape(name)}</span>" for name, colour in colours.items())
    return f'<div class="gpubio-legend">{keys}</div>'


def table(
    rows: pd.DataFrame,
    *,
    height: int = 260,
    swatches: Sequence[str] = (),
    bars: Sequence[float] = (),
    marked: int | None = None,
) -> str:
    """``swatches``: a colour before each row's first cell. ``bars``: a length from 0 to 1 after its last."""
    head = "".join(f"<th>{escape(str(name))}</th>" for name in [*rows.columns, *[""] * bool(bars)])
    body = []
    for position, row in enumerate(rows.itertuples(index=False)):
        cells = [f"{cell:.3g}" if isinstance(cell, float) else escape(str(cell)) for cell in row]
        if swatches:
            cells[0] = _swatch(swatches[position]) + cells[0]
        if bars:
            cells.append(f'<div class="gpubio-bar"><div style="width:{bars[position]:.0%}"></div></div>')
        start = '<tr class="gpubio-marked">' if position == marked else "<tr>"
        body.append(start + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>")
    return (
        f'<div class="gpubio-scroll" style="max-height:{height}px"><table><tr>{head}</tr>{"".join(body)}</table></div>'
    )


def _swatch(colour: str) -> str:
    return f'<span class="gpubio-swatch" style="background:{escape(colour)}"></span>'
