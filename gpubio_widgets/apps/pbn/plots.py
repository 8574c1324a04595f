"""Plots of a steady state, a screen, a time course and attractors."""

from collections.abc import Iterable
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from gpubio_widgets.apps.pbn.wiring_plot import shade
from gpubio_widgets.shell import theme
from gpubio_widgets.shell.panes import styled_by
from gpubio_widgets.shell.theme import CORNERS

FIRST_ROUND = "#c3c9d0"
CLAMP_COLOURS = {"knock-out": theme.BLUE, "forced on": theme.ORANGE}
PATTERN_COLOURS = {"0": shade(0), "1": shade(1), "*": shade(0.5)}


def _rows(names: Iterable[str], **options: Any) -> dict[str, Any]:
    """A frame with a labelled row for each name, from y = 0 downwards."""
    ticks = [(-row, theme.plain(name, 22)) for row, name in enumerate(names)]
    height = 90 + len(ticks) * (30 if len(ticks) <= 12 else 16)
    return theme.frame(height, yticks=ticks, ylim=(0.4 - len(ticks), 0.6), ylabel="", show_legend=False, **options)


def _bars(rows: pd.DataFrame, start: Any, end: Any, thickness: float, facts: Iterable[str] = ()) -> hv.Rectangles:
    y = -np.arange(len(rows))
    return hv.Rectangles(rows.assign(x0=start, x1=end, y0=y - thickness / 2, y1=y + thickness / 2), CORNERS, [*facts])


def probabilities(rows: pd.DataFrame) -> hv.Overlay:
    """``rows``: a steady state's, perhaps with a column of exact values."""
    figures = [name for name in ("probability", "low", "high", "exact") if name in rows]
    rows = rows.assign(shade=rows["probability"].map(shade), y=-np.arange(len(rows)))
    bars = _bars(rows, 0.0, rows["probability"], 0.7, ["query", *figures, "status", "shade"]).opts(
        line_color=theme.INK,
        line_width=0.5,
        hover_tooltips=[
            ("query", "@query"),
            *((name, f"@{name}{{0.00000}}") for name in figures),
            ("status", "@status"),
        ],
        hooks=[styled_by(fill_color="shade")],
    )
    text = rows["probability"].map("{:.4f}".format) + np.where(rows["status"] == "not converged", " ?", "")
    text += rows["exact"].map(" (exact {:.4f})".format) if "exact" in rows else ""
    is_long = rows["probability"] > (0.55 if "exact" in rows else 0.8)
    labels = rows.assign(x=np.where(is_long, 0, rows["probability"]) + 0.015, text=text)
    numbers = hv.Labels(labels, ["x", "y"], "text").opts(text_font_size="8.5pt", text_align="left", text_color="black")
    return (bars * numbers).opts(**_rows(rows["query"], xlim=(0, 1), xlabel="Long-run probability of being on"))


def magnified(rows: pd.DataFrame, first_round: pd.DataFrame, precision: float, reach: float) -> hv.Overlay:
    """Each interval about the exact value, or else about its own estimate."""
    centre = rows["exact" if "exact" in rows else "probability"]
    first_centre = centre if "exact" in rows else first_round["probability"]
    first = _bars(rows, first_round["low"] - first_centre, first_round["high"] - first_centre, 0.7)
    now = _bars(rows, rows["low"] - centre, rows["high"] - centre, 0.3)
    goal = [hv.VLine(x).opts(color=theme.VERMILION, line_dash="dashed", line_width=1) for x in (-precision, precision)]
    layers = [first.opts(color=FIRST_ROUND, line_alpha=0), now.opts(color=theme.BLUE, line_alpha=0), *goal]
    label = "Interval − exact value" if "exact" in rows else "Interval − estimate"
    return hv.Overlay([*layers, hv.VLine(0).opts(color=theme.INK, line_width=1)]).opts(
        **_rows(rows["query"], xlim=(-reach, reach), xlabel=label, yaxis=None, xticks=5)
    )


def ranked_screen(rows: pd.DataFrame) -> hv.Overlay:
    y = -np.arange(len(rows))
    is_on = rows["clamp"].str.rstrip('"').str.endswith("=1")
    rows = rows.assign(colour=np.where(is_on, CLAMP_COLOURS["forced on"], CLAMP_COLOURS["knock-out"]))
    figures = ["probability", "change", "change_low", "change_high"]
    bars = _bars(rows, 0.0, rows["change"], 0.7, ["clamp", *figures, "status", "colour"]).opts(
        line_alpha=0,
        hover_tooltips=[("clamp", "@clamp"), *((n.replace("_", " "), f"@{n}{{0.0000}}") for n in figures)],
        hooks=[styled_by(fill_color="colour")],
    )
    lows = rows["change_low"].to_numpy()
    highs = rows["change_high"].to_numpy()
    strokes = np.hstack([(lows, y, highs, y), *((end, y - 0.25, end, y + 0.25) for end in (lows, highs))])
    intervals = hv.Segments(tuple(strokes), CORNERS).opts(color="black", line_width=1)
    names = rows["clamp"] + np.where(rows["status"] == "not converged", " ?", "")
    low = min(0, rows["change_low"].min()) - 0.02
    high = max(0, rows["change_high"].max()) + 0.02
    label = f"Change in the probability of {theme.plain(rows['query'].iloc[0])}, from {rows['wild_type'].iloc[0]:.3f}"
    return (bars * intervals * hv.VLine(0).opts(color=theme.INK, line_width=1)).opts(
        **_rows(names, xlim=(low, high), xlabel=label)
    )


def readout_course(rows: pd.DataFrame) -> hv.Overlay:
    band = hv.Area(rows, "step", ["low", "high"]).opts(color=theme.SKY, line_alpha=0)
    line = hv.Curve(rows, "step", "probability").opts(color=theme.BLUE, tools=["hover"])
    label = f"P({theme.plain(rows['query'].iloc[0], 18)})"
    return (band * line).opts(**theme.frame(200, xlabel="Step", ylabel=label, ylim=(-0.02, 1.02)))


def course_map(table: pd.DataFrame, nodes: list[str]) -> hv.Overlay:
    grid = table.pivot(index="query", columns="step", values="probability").loc[nodes]
    margin = (grid.columns[1] - grid.columns[0]) / 2
    bounds = (-margin, 0.5 - len(nodes), grid.columns[-1] + margin, 0.5)
    image = hv.Image(grid.to_numpy(), ["step", "row"], "probability", bounds=bounds)
    return hv.Overlay([image.opts(cmap=theme.SEQUENTIAL, clim=(0, 1))]).opts(**_rows(nodes, xlabel="Step"))


def attractor_map(table: pd.DataFrame, all_nodes: list[str], nodes: list[str]) -> hv.Overlay:
    """A column for each attractor."""
    places = [all_nodes.index(node) for node in nodes]
    cells = pd.DataFrame(
        (number - 0.46, -row - 0.46, number + 0.46, -row + 0.46, node, pattern[place], PATTERN_COLOURS[pattern[place]])
        for number, pattern in zip(table["attractor"], table["pattern"], strict=True)
        for row, (node, place) in enumerate(zip(nodes, places, strict=True))
    ).set_axis([*CORNERS, "node", "value", "shade"], axis=1)
    tiles = hv.Rectangles(cells, CORNERS, ["node", "value", "shade"]).opts(
        line_alpha=0, hover_tooltips=[("node", "@node"), ("value", "@value")], hooks=[styled_by(fill_color="shade")]
    )
    ticks = table["attractor"].tolist()
    return hv.Overlay([tiles]).opts(**_rows(nodes, xlabel="Attractor", xticks=ticks, xlim=(0.5, len(ticks) + 0.5)))
