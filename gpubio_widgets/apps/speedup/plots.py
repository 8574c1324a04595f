"""Time and speed-up against size, on logarithmic axes. A plot always has the same layers, so that it can grow."""

from collections.abc import Iterable, Sequence
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
from bokeh.models import CustomJSTickFormatter, LogTicker

from gpubio_widgets.apps.speedup.comparison import CONTESTANTS, GPU, speedups
from gpubio_widgets.apps.speedup.shown import amount, duration, rounded
from gpubio_widgets.shell import theme
from gpubio_widgets.shell.panes import styled_by

COLOURS = dict(zip(CONTESTANTS, (theme.GREY, theme.SKY, theme.BLUE, theme.GREEN), strict=True))
MARKERS = dict(zip(CONTESTANTS, ("square", "triangle", "circle", "diamond"), strict=True))
ENDS = ["x0", "y0", "x1", "y1"]
HEIGHT = 280

Limits = tuple[float, float]


def time_points(curves: pd.DataFrame) -> pd.DataFrame:
    points = curves.rename(columns={"seconds": "y", "fastest": "low", "slowest": "high"})
    words = [f"{duration(each.y)} ({duration(each.low)} to {duration(each.high)})" for each in points.itertuples()]
    return points.assign(words=words)


def speedup_points(curves: pd.DataFrame, against: str) -> pd.DataFrame:
    points = speedups(curves, against).rename(columns={"speedup": "y"})
    words = [f"{rounded(each.y)}× ({rounded(each.low)} to {rounded(each.high)})" for each in points.itertuples()]
    return points.assign(words=words)


def limits(columns: Iterable[Sequence[float]], otherwise: Limits) -> Limits:
    """Around all the values, and wide enough to hold two labelled ticks."""
    values = [float(value) for column in columns for value in column] or otherwise
    low, high = np.log10([min(values), max(values)])
    margin = max(0.07 * (high - low), (1.1 - (high - low)) / 2)
    return float(10 ** (low - margin)), float(10 ** (high + margin))


def curves(points: pd.DataFrame, overtakes: float | None, unit: str, label: str, x: Limits, y: Limits) -> hv.Overlay:
    """``points`` are those of ``time_points`` or ``speedup_points``."""
    points = points.astype({"size": float, "y": float, "is_right": bool}).sort_values("size", kind="stable")
    is_right = points["is_right"]
    dots = pd.DataFrame(
        {
            "x": points["size"],
            "y": points["y"],
            "colour": np.where(is_right, points["contestant"].map(COLOURS), theme.VERMILION),
            "shape": np.where(is_right, points["contestant"].map(MARKERS), "x"),
            "across": np.where(is_right, np.where(points["contestant"] == GPU, 11, 7), 13),
            "thickness": np.where(is_right, 1, 3),
            "contestant": points["contestant"],
            "job": [amount(size, unit) for size in points["size"]],
            "words": points["words"],
            "answer": np.where(is_right, "checked", "WRONG"),
        }
    )
    strokes = _strokes(points)
    notes = [(each.size, each.y, "wrong\n") for each in points[~is_right].itertuples()]
    if overtakes is not None:
        strokes.append((overtakes, y[0], overtakes, y[1], theme.ORANGE, 1.5))
    tooltips = [("", "@contestant"), ("size", "@job"), ("median", "@words"), ("answer", "@answer")]
    dot_style = styled_by(
        fill_color="colour", line_color="colour", marker="shape", size="across", line_width="thickness"
    )
    layers = (
        hv.Segments(pd.DataFrame(strokes, columns=[*ENDS, "colour", "thickness"]), ENDS, ["colour", "thickness"]).opts(
            hooks=[styled_by(line_color="colour", line_width="thickness")]
        )
        * hv.Points(dots, ["x", "y"], list(dots.columns[2:])).opts(hover_tooltips=tooltips, hooks=[dot_style])
        * hv.Labels(pd.DataFrame(notes, columns=["x", "y", "text"]), ["x", "y"], "text").opts(
            text_color=theme.VERMILION, text_font_size="9pt", text_baseline="bottom"
        )
    )
    axes = {"logx": True, "logy": True, "xlim": x, "ylim": y, "xlabel": f"Size, {unit}", "ylabel": label}
    return layers.opts(**theme.frame(HEIGHT, show_grid=True, hooks=[_plain_ticks], **axes))


def _strokes(points: pd.DataFrame) -> list[tuple[Any, ...]]:
    """Each point's spread, and the lines between right answers."""
    strokes = []
    for name, colour in COLOURS.items():
        own = points[(points["contestant"] == name) & points["is_right"]]
        x = own["size"].tolist()
        y = own["y"].tolist()
        strokes += [(*ends, colour, 2.0) for ends in zip(x, y, x[1:], y[1:], strict=False)]
        strokes += [(each.size, each.low, each.size, each.high, colour, 1.5) for each in own.itertuples()]
    return strokes


def _plain_ticks(plot: Any, _element: Any) -> None:
    code = (
        "return tick.toLocaleString('en', {notation: tick < 1e4 ? 'standard' : 'compact', maximumSignificantDigits: 3})"
    )
    for axis in plot.state.axis:
        axis.update(formatter=CustomJSTickFormatter(code=code), ticker=LogTicker(mantissas=[1], desired_num_ticks=7))
