"""Plots along the reference. Each has the same layers whatever the data, so that it can be refreshed in place."""

from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
from bokeh.models import AdaptiveTicker, BoxZoomTool, NumeralTickFormatter, PanTool, SaveTool, WheelZoomTool

from gpubio.align import Region
from gpubio_widgets.apps.align.locus import Atlas, Locus
from gpubio_widgets.shell import theme
from gpubio_widgets.shell.panes import styled_by, tappable
from gpubio_widgets.shell.theme import CORNERS

BASE_COLOURS = {"A": theme.GREEN, "C": theme.BLUE, "G": theme.ORANGE, "T": theme.VERMILION}
MARK_COLOURS = {"deletion": theme.INK, "insertion": theme.PURPLE, "clip": "#f0e442"}
CALL_COLOURS = {"methylated": "#6a3d9a", "unmethylated": theme.SKY}
READ_COLOURS = {"+": "#c3c9d0", "-": "#cfe0ee"}
ROWS = 60
FEWEST_ROWS = 30
MOST_LETTERS = 130
MOST_NAMES = 24
LEAST_SHARE = 0.2
LEAST_READS = 2
"""Of a mismatch that is coloured in the depth."""


def overview(atlas: Atlas, locus: Locus) -> hv.Overlay:
    columns = atlas.overview
    lengths = atlas.sequences["length"]
    starts = lengths.cumsum() - lengths
    total = float(lengths.sum())
    top = 1.1 * columns["depth"].quantile(0.99) or columns["depth"].max() or 1.0  # one spike must not flatten the rest
    is_odd = (columns["sequence"] != columns["sequence"].shift()).cumsum() % 2 == 1
    bars = pd.DataFrame({"x0": columns["left"], "y0": 0.0, "x1": columns["right"], "y1": columns["depth"]})
    targets = bars.assign(y1=top, sequence=columns["sequence"], depth=columns["depth"].map(_depth))
    bars["colour"] = np.where(is_odd, theme.BLUE, theme.SKY)
    left = starts[locus.sequence] + locus.start - 1.0
    right = starts[locus.sequence] + float(locus.end)
    here = pd.DataFrame({"x0": [left], "y0": 0.0, "x1": right, "y1": top})
    named = lengths[lengths >= total / MOST_NAMES]
    ticks = [
        (starts[name] + length / 2, theme.plain(str(name), max(4, int(100 * length / total))))
        for name, length in named.items()
    ]
    layers = (
        _coloured(bars, line_color="colour")
        * hv.Rectangles(here, CORNERS).opts(color=theme.VERMILION, fill_alpha=0.2, line_color=theme.VERMILION)
        * _targets(targets, [("sequence", "@sequence"), ("depth", "@depth")])
    )
    axes = {"xlim": (0, total), "ylim": (0, top), "xticks": ticks or [(total / 2, f"{len(lengths):,} sequences")]}
    options = theme.frame(95, xlabel="", ylabel="Depth", yticks=3, hooks=[_aligned], **axes)
    return layers.opts(**options | {"toolbar": None, "default_tools": [], "active_tools": []})


def depth(locus: Locus, bins: pd.DataFrame, variants: pd.DataFrame | None) -> hv.Overlay:
    top = 1.1 * max(1.0, bins["depth"].max())
    bars = pd.DataFrame({"x0": bins["start"] - 0.5, "y0": 0.0, "x1": bins["end"] + 0.5, "y1": bins["depth"]})
    targets = bars.assign(y1=top, place=_spans(bins), depth=bins["depth"].map(_depth), differing="")
    marks = _no_rows(*CORNERS, "colour")
    if variants is not None:
        variants = variants[(variants["share"] >= LEAST_SHARE) & (variants["reads"] >= LEAST_READS)]
        rows = np.searchsorted(bins["end"], variants["position"])
        there = bins["depth"].to_numpy()[rows]
        stacked = variants.groupby("position")["share"].cumsum()
        x = variants["position"]
        colours = variants["kind"].map(BASE_COLOURS)
        heights = {"y0": (stacked - variants["share"]) * there, "y1": stacked * there}
        marks = pd.DataFrame({"x0": x - 0.5, "x1": x + 0.5, **heights, "colour": colours})
        for row, variant in zip(rows, variants.itertuples(), strict=True):
            targets.loc[targets.index[row], "differing"] += f"{variant.kind} {variant.share:.0%} "
    targets["differing"] = targets["differing"].replace("", "–")
    layers = (
        hv.Rectangles(bars, CORNERS).opts(color="#c3c9d0", line_color="#c3c9d0")
        * _coloured(marks, line_color="colour")
        * _targets(targets, [("position", "@place"), ("depth", "@depth"), ("variants", "@differing")])
    )
    return layers.opts(**_along(locus, 160, ylabel="Depth", ylim=(0, top)))


def stacked(reads: pd.DataFrame, locus: Locus) -> pd.DataFrame:
    """As many as fit, each with its ``row``. They come in a random order, so deep places are thinned evenly."""
    gap = max(1, locus.width // 200)
    taken = np.zeros(locus.width, int)
    kept = []
    for label, start, end in zip(reads.index, reads["start"] - locus.start, reads["end"] - locus.start, strict=True):
        if (span := taken[max(0, start) : end + gap + 1]).max() < ROWS:
            span += 1
            kept.append(label)
    reads = reads.loc[kept].sort_values("start", kind="stable")
    free_from = np.zeros(ROWS, int)
    rows = []
    for start, end in zip(reads["start"], reads["end"], strict=True):
        rows.append(int(np.argmax(free_from <= start)))
        free_from[rows[-1]] = end + gap + 1
    return reads.assign(row=np.array(rows, int))


def pile_up(locus: Locus, reads: pd.DataFrame, region: Region, reference: str) -> hv.Overlay:
    """``reads`` are from ``stacked``."""
    y = -1.0 - reads["row"]
    is_tied = reads["mapq"] == 0
    boxes = pd.DataFrame({"x0": reads["start"] - 0.5, "y0": y - 0.32, "x1": reads["end"] + 0.5, "y1": y + 0.32})
    boxes["fill"] = np.where(is_tied, "white", reads["strand"].map(READ_COLOURS))
    boxes["edge"] = np.where(is_tied, theme.GREY, boxes["fill"])
    boxes["read"] = [theme.shortened(read.name, 60) + f"/{read.mate}" * bool(read.mate) for read in reads.itertuples()]
    boxes[["strand", "mapq", "cigar"]] = reads[["strand", "mapq", "cigar"]]

    found = region.differences[region.differences["read"].isin(reads.index)]
    kind = found["kind"]
    left = found["position"] - 0.5
    level = found["read"].map(y)
    half = np.where(kind == "deletion", 0.25, 0.42)
    marks = pd.DataFrame({"x0": left, "y0": level - half, "x1": left + found["length"], "y1": level + half})
    # A clip is drawn as a stub, or it would lie over the next read.
    stub = max(1, locus.width // 200)
    is_before = found["position"] < found["read"].map(reads["start"])
    marks.loc[(kind == "clip") & is_before, "x0"] = marks["x1"] - stub
    marks.loc[(kind == "clip") & ~is_before, "x1"] = marks["x0"] + stub
    marks.loc[kind == "insertion", "x0"] = left - stub / 3
    marks.loc[kind == "insertion", "x1"] = left + stub / 3
    marks["colour"] = [(BASE_COLOURS | MARK_COLOURS | CALL_COLOURS).get(each, theme.GREY) for each in kind]

    rows = max(FEWEST_ROWS, reads["row"].to_numpy().max(initial=0) + 1)
    x = np.arange(locus.start, locus.end + 1.0)
    strip = rows / 25
    bases = pd.DataFrame({"x0": x - 0.5, "y0": 0.0, "x1": x + 0.5, "y1": strip})
    bases["colour"] = [BASE_COLOURS.get(base, theme.GREY) for base in reference]
    letters = pd.DataFrame({"x": x, "y": strip / 2, "text": list(reference)})
    letters = letters if locus.width <= MOST_LETTERS else letters[:1].assign(text="")
    tooltips = [("read", "@read"), ("strand", "@strand"), ("MAPQ", "@mapq"), ("CIGAR", "@cigar")]
    style = styled_by(fill_color="fill", line_color="edge")
    layers = (
        hv.Rectangles(_never_empty(boxes), CORNERS, list(boxes.columns[4:])).opts(
            hover_tooltips=tooltips, hooks=[style, tappable]
        )
        * _coloured(marks, line_color="colour").opts(line_width=0.5, clone=False)
        * _coloured(bases).opts(line_alpha=0, clone=False)
        * hv.Labels(letters, ["x", "y"], "text").opts(text_font_size="8pt", text_color="white")
    )
    return layers.opts(**_along(locus, 430, ylim=(-rows - 0.7, strip), yaxis=None, xaxis=None))


def methylation(locus: Locus, calls: pd.DataFrame, truth: pd.DataFrame | None) -> hv.Overlay:
    counts = calls["methylated"] + calls["unmethylated"]
    points = pd.DataFrame({"x": (calls["start"] + calls["end"]) / 2, "y": 100 * calls["share"]})
    points["size"] = 3 + 4 * np.sqrt((counts / max(1, counts.quantile(0.9))).clip(upper=1))
    points["place"] = _spans(calls)
    points["calls"] = [f"{part:,} of {whole:,}" for part, whole in zip(calls["methylated"], counts, strict=True)]
    line = _no_rows("x", "y") if truth is None else pd.DataFrame({"x": truth["position"], "y": 100 * truth["level"]})
    tooltips = [("position", "@place"), ("methylated", "@calls")]
    layers = hv.Curve(_never_empty(line), "x", "y").opts(color=theme.ORANGE, line_width=1.5) * hv.Points(
        _never_empty(points), ["x", "y"], list(points.columns[2:])
    ).opts(color=theme.BLUE, alpha=0.6, line_alpha=0, hover_tooltips=tooltips, hooks=[styled_by(size="size")])
    return layers.opts(**_along(locus, 300, ylabel="CpG methylation, %", ylim=(-4, 104)))


def _along(locus: Locus, height: int, **options: Any) -> dict[str, Any]:
    limits = locus.start - 0.5, locus.end + 0.5
    frame = theme.frame(height, xlim=limits, xlabel="", hooks=[_aligned, _sideways], **options)
    return frame | {"default_tools": [], "active_tools": []}


def _aligned(plot: Any, _element: Any) -> None:
    plot.state.update(min_border_left=70, min_border_right=25)
    plot.state.yaxis.formatter = NumeralTickFormatter(format="0.[000]a")  # 400k, since a long label moves the frame


def _sideways(plot: Any, _element: Any) -> None:
    """Tools that move only along the reference."""
    figure = plot.state
    pan = PanTool(dimensions="width")
    others = [tool for tool in figure.tools if not isinstance(tool, PanTool | BoxZoomTool | WheelZoomTool | SaveTool)]
    figure.tools = [pan, BoxZoomTool(dimensions="width"), WheelZoomTool(dimensions="width"), SaveTool(), *others]
    figure.toolbar.active_drag = pan
    figure.xaxis.formatter = NumeralTickFormatter(format="0,0")
    figure.xaxis.ticker = AdaptiveTicker(mantissas=[1, 2, 5], min_interval=1)


def _coloured(boxes: pd.DataFrame, **columns: str) -> hv.Rectangles:
    return hv.Rectangles(_never_empty(boxes), CORNERS, "colour").opts(hooks=[styled_by(fill_color="colour", **columns)])


def _targets(boxes: pd.DataFrame, tooltips: list[tuple[str, str]]) -> hv.Rectangles:
    """Unseen, and as high as the plot, so that a low bar is as easy to point at as a high one."""
    layer = hv.Rectangles(boxes, CORNERS, list(boxes.columns[4:]))
    return layer.opts(alpha=0, hover_fill_alpha=0.3, hover_tooltips=tooltips, hooks=[tappable])


def _no_rows(*columns: str) -> pd.DataFrame:
    return pd.DataFrame(columns=list(columns), dtype=float)


def _never_empty(rows: pd.DataFrame) -> pd.DataFrame:
    """HoloViews leaves out an empty layer. A row without a place draws nothing."""
    placeless = {name: [np.nan if name in (*CORNERS, "x", "y", "size") else "white"] for name in rows}
    return rows if len(rows) else pd.DataFrame(placeless)


def _spans(bins: pd.DataFrame) -> list[str]:
    ends = zip(bins["start"], bins["end"], strict=True)
    return [f"{start:,}" if start == end else f"{start:,}–{end:,}" for start, end in ends]


def _depth(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
