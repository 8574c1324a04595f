"""The frame around a figure's layers: its size, title, axes, legend and colour bar, in Bokeh and in Matplotlib.

Every text is shown as it is given. Neither library gets the chance to read a user's name as TeX.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import holoviews as hv
import numpy as np
import pandas as pd
from bokeh import models
from holoviews.plotting.mpl import MPLRenderer
from matplotlib import ticker
from matplotlib.cm import ScalarMappable
from matplotlib.lines import Line2D

from gpubio_widgets.plots.base import theme
from gpubio_widgets.plots.base.layers import MARKERS, Dash, Layer
from gpubio_widgets.plots.base.theme import MATPLOTLIB_FONT_SCALE, POINTS_PER_PIXEL, ColourScale

Figure: TypeAlias = hv.Overlay
Limits = tuple[float | None, float | None]
Ticks = int | Sequence[float] | Sequence[tuple[float, str]]

USUAL_WIDTH = 620
"""In pixels. A figure without a width of its own has this one in a picture, and fills its place in a page."""
PIXELS_PER_INCH = 96
_FONT_POINTS = {"title": 10, "labels": 10, "ticks": 9, "legend": 9}
_PLAIN_NUMBER_IN_JAVASCRIPT = """
const size = Math.abs(tick);
if (size > 0 && size < 1e-4) return tick.toExponential(0);
return tick.toLocaleString("en", {notation: size < 1e4 ? "standard" : "compact", maximumSignificantDigits: 4});
"""


class Key(NamedTuple):
    """An entry of a legend. It is a line if it has a ``dash``, and otherwise a marker."""

    colour: str
    marker: str | None = None
    dash: Dash | None = None


class Section(NamedTuple):
    """A part of the report on a saved result."""

    title: str
    caption: str
    figures: Sequence[Figure] = ()
    table: pd.DataFrame | None = None


def figure(
    *layers: Layer,
    height: int,
    width: int | None = None,
    title: str = "",
    xlabel: str = "",
    ylabel: str = "",
    xlim: Limits = (None, None),
    ylim: Limits = (None, None),
    xticks: Ticks | None = None,
    yticks: Ticks | None = None,
    xrotation: int = 0,
    logx: bool = False,
    logy: bool = False,
    xaxis: bool = True,
    yaxis: bool = True,
    grid: bool = False,
    legend: Mapping[str, str | Key] | None = None,
    colour_bar: ColourScale | None = None,
    whole_x: bool = False,
    whole_y: bool = False,
    is_track: bool = False,
    toolbar: bool = True,
) -> Figure:
    """Draw the layers, each above the one before.

    ``height`` and ``width`` are those of the area within the axes, in pixels. Ticks are a rough number, positions, or
    pairs of a position and a label. A legend's entry may be just a colour. ``whole_x`` and ``whole_y`` put ticks only
    at whole numbers. A figure that ``is_track`` moves only sideways, and lines up with other tracks.
    """
    keys = {name: Key(key) if isinstance(key, str) else key for name, key in (legend or {}).items()}
    x = _Axis(xticks, logx, whole_x, xaxis)
    y = _Axis(yticks, logy, whole_y, yaxis)
    frame = _Frame(width or USUAL_WIDTH, x, y, keys, colour_bar, is_track)

    def shared(as_text: Callable[[str], str]) -> dict[str, Any]:
        return {
            "title": as_text(title).replace("{", "{{").replace("}", "}}"),  # HoloViews formats it
            "xlabel": as_text(xlabel),
            "ylabel": as_text(ylabel),
            "xlim": tuple(np.nan if end is None else float(end) for end in xlim),
            "ylim": tuple(np.nan if end is None else float(end) for end in ylim),
            "xticks": x.listed_ticks(as_text),
            "yticks": y.listed_ticks(as_text),
            "xrotation": xrotation,
            "logx": logx,
            "logy": logy,
            "xaxis": "bottom" if xaxis else None,
            "yaxis": "left" if yaxis else None,
            "padding": 0 if any(isinstance(layer, hv.Image) for layer in layers) else 0.04,
            "show_grid": grid,
            "show_frame": False,
            "show_legend": False,
        }

    overlay = hv.Overlay(list(layers))
    overlay.opts(
        backend="bokeh",
        frame_height=height,
        frame_width=width,
        responsive=False if width else "width",
        toolbar="above" if toolbar else None,
        shared_axes=False,
        fontsize={part: f"{points}pt" for part, points in _FONT_POINTS.items()},
        hooks=[frame.finish_bokeh],
        **shared(_for_bokeh),
    )
    return overlay.opts(
        backend="matplotlib",
        fig_inches=(frame.width / PIXELS_PER_INCH, height / PIXELS_PER_INCH),
        fig_bounds=(0, 0, 1, 1),  # labels lie outside, and saving widens the picture to hold them
        aspect="auto",
        sublabel_format="",
        fontsize={part: MATPLOTLIB_FONT_SCALE * points for part, points in _FONT_POINTS.items()},
        hooks=[frame.finish_matplotlib],
        **shared(_for_matplotlib),
    )


def named_rows(names: Iterable[object], row_pixels: int | None = None) -> dict[str, Any]:
    """The keywords of ``figure`` for a labelled row for each name, at y = 0, -1, -2 and so on."""
    labels = theme.distinct_labels(names)
    pixels = row_pixels or (28 if len(labels) <= 12 else 16)
    rows = max(1, len(labels))
    ticks = [(-row, label) for row, label in enumerate(labels)]
    return {"height": rows * pixels + 6, "yticks": ticks, "ylim": (0.4 - rows, 0.6)}


def _for_bokeh(text: str) -> str:
    """A space of no width breaks up the marks that Bokeh takes for the start of TeX."""
    return re.sub(r"([$\\])", "\\1\u200b", text)


def _for_matplotlib(text: str) -> str:
    return text.replace("$", r"\$")


def _plain_number(tick: float, _position: object = None) -> str:
    size = abs(tick)
    for limit, unit, suffix in ((1e12, 1e12, "T"), (1e9, 1e9, "B"), (1e6, 1e6, "M"), (1e4, 1e3, "K")):
        if size >= limit:
            return f"{tick / unit:.4g}{suffix}"
    return f"{tick:.0e}" if 0 < size < 1e-4 else f"{tick:,.4g}"


@dataclass(frozen=True)
class _Axis:
    ticks: Ticks | None
    is_log: bool
    is_whole: bool
    is_shown: bool

    @property
    def has_listed_ticks(self) -> bool:
        return self.ticks is not None and not isinstance(self.ticks, int)

    @property
    def tick_count(self) -> int:
        return self.ticks if isinstance(self.ticks, int) else 6

    def listed_ticks(self, as_text: Callable[[str], str]) -> list[tuple[float, str]] | None:
        if self.ticks is None or isinstance(self.ticks, int):
            return None
        pairs = [tick if isinstance(tick, tuple) else (tick, f"{tick:,.10g}") for tick in self.ticks]
        return [(float(place), as_text(str(label))) for place, label in pairs] or None

    def finish_bokeh(self, axis: Any, grid: Any, is_compact: bool) -> None:
        axis.update(axis_label_text_font_style="normal", minor_tick_line_color=None)
        if self.has_listed_ticks:
            return
        if self.is_log:
            axis.ticker = models.LogTicker(mantissas=[1], desired_num_ticks=self.tick_count + 1)
        else:
            axis.ticker = models.BasicTicker(desired_num_ticks=self.tick_count, min_interval=float(self.is_whole))
        grid.ticker = axis.ticker
        if self.is_whole and not (self.is_log or is_compact):
            axis.formatter = models.NumeralTickFormatter(format="0,0")
        elif self.is_log or is_compact:
            axis.formatter = models.CustomJSTickFormatter(code=_PLAIN_NUMBER_IN_JAVASCRIPT)

    def finish_matplotlib(self, axis: Any, is_compact: bool) -> None:
        axis.set_minor_locator(ticker.NullLocator())
        if self.has_listed_ticks or not self.is_shown:
            return
        if self.is_log:
            low, high = sorted(axis.get_view_interval())
            axis.set_major_locator(ticker.LogLocator(subs=(1,) if high > 30 * low else (1, 2, 5), numticks=9))
        else:
            steps = [1, 2, 5, 10]
            axis.set_major_locator(ticker.MaxNLocator(self.tick_count + 2, steps=steps, integer=self.is_whole))
        if self.is_whole and not (self.is_log or is_compact):
            axis.set_major_formatter("{x:,.0f}")
        elif self.is_log or is_compact:
            axis.set_major_formatter(_plain_number)
        else:
            axis.set_major_formatter(ticker.ScalarFormatter(useOffset=False))


@dataclass(frozen=True, eq=False)
class _Frame:
    """The parts of a frame for which HoloViews has no option that both libraries share."""

    width: int
    x: _Axis
    y: _Axis
    keys: Mapping[str, Key]
    colour_bar: ColourScale | None
    is_track: bool

    @property
    def legend_rows(self) -> int:
        """The fewest rows in which the legend fits."""
        widths = [38 + 6.2 * len(name) for name in self.keys]
        for rows in range(1, len(widths)):
            if sum(max(widths[first : first + rows]) for first in range(0, len(widths), rows)) <= self.width + 40:
                return rows
        return len(widths)

    def finish_bokeh(self, plot: Any, _element: Any) -> None:
        chart = plot.state
        chart.output_backend = "canvas"  # WebGL leaves frames empty on machines that emulate it
        if chart.frame_width is not None:
            chart.sizing_mode = None  # "fixed" would cut the colour bar off
        if chart.title is not None:
            chart.title.update(text_font_style="normal", text_color=theme.INK)
        self.x.finish_bokeh(chart.xaxis[0], chart.xgrid[0], is_compact=False)
        self.y.finish_bokeh(chart.yaxis[0], chart.ygrid[0], is_compact=self.is_track)
        self._add_tools(chart)
        if 0 < plot.xrotation < 90:
            chart.min_border_left = 70  # room for the first slanted label
        if self.is_track:
            chart.update(min_border_left=70, min_border_right=25)
        if self.keys:
            chart.add_layout(self._bokeh_legend(chart), "below")
        if self.colour_bar is not None:
            chart.add_layout(_bokeh_colour_bar(self.colour_bar), "right")

    def finish_matplotlib(self, plot: Any, _element: Any) -> None:
        axes = plot.handles["axis"]
        # HoloViews remembers the extent of a picture by its address in memory, which a later picture may reuse.
        MPLRenderer.drawn.pop(id(axes.figure), None)
        title = axes.get_title()
        axes.set_title("")
        axes.set_title(title, loc="left", fontsize=MATPLOTLIB_FONT_SCALE * _FONT_POINTS["title"], color=theme.INK)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_zorder(-1)  # so that the grid lies below the first layer
        if plot.show_grid:
            axes.grid(color=theme.PALE)
        self.x.finish_matplotlib(axes.xaxis, is_compact=False)
        self.y.finish_matplotlib(axes.yaxis, is_compact=self.is_track)
        if 0 < plot.xrotation < 90:
            for label in axes.get_xticklabels():
                label.set(horizontalalignment="right", rotation_mode="anchor")
        if self.colour_bar is not None:
            self._add_matplotlib_colour_bar(axes, self.colour_bar)
        if self.keys:
            plot.handles["bbox_extra_artists"].append(self._matplotlib_legend(axes))

    def _add_tools(self, chart: Any) -> None:
        hovers = [tool for tool in chart.tools if isinstance(tool, models.HoverTool)]
        if chart.toolbar_location is None:
            chart.toolbar = models.Toolbar(tools=hovers)
            return
        dimensions = "width" if self.is_track else "both"
        pan = models.PanTool(dimensions=dimensions)
        zooms = [models.BoxZoomTool(dimensions=dimensions), models.WheelZoomTool(dimensions=dimensions)]
        tools = [pan, *zooms, models.ResetTool(), models.SaveTool(), *hovers]
        # The wheel scrolls the page, unless its tool is switched on.
        chart.toolbar = models.Toolbar(tools=tools, logo=None, active_drag=pan, active_scroll=None)

    def _bokeh_legend(self, chart: Any) -> Any:
        items = []
        nowhere = models.ColumnDataSource({"x": [np.nan], "y": [np.nan]})
        for name, key in self.keys.items():
            samples = []
            if key.dash:
                samples.append(models.Line(line_color=key.colour, line_width=2, line_dash=key.dash))
            if key.marker or not key.dash:
                outline = theme.GREY if key.marker is None else key.colour
                marker = key.marker or "square"
                samples.append(models.Scatter(marker=marker, fill_color=key.colour, line_color=outline, size=10))
            renderers = [chart.add_glyph(nowhere, sample) for sample in samples]
            items.append(models.LegendItem(label={"value": name}, renderers=renderers))
        return models.Legend(
            items=items,
            orientation="horizontal",
            nrows=self.legend_rows,
            location="top_left",
            label_text_font_size=f"{_FONT_POINTS['legend']}pt",
            border_line_color=None,
            margin=0,
            padding=2,
            spacing=8 if self.legend_rows == 1 else 2,
        )

    def _matplotlib_legend(self, axes: Any) -> Any:
        samples = [
            Line2D(
                [],
                [],
                color=key.colour,
                linestyle=key.dash or "none",
                marker=MARKERS[key.marker] if key.marker else "" if key.dash else "s",
                markersize=6 if key.marker else 8,
                markeredgecolor=key.colour if key.marker else theme.GREY,
                markeredgewidth=1.5 if key.marker == "x" else 0.6,
            )
            for key in self.keys.values()
        ]
        below_the_axis = axes.xaxis.get_tightbbox() if self.x.is_shown else None
        top = 0 if below_the_axis is None else axes.transAxes.inverted().transform(below_the_axis.min)[1]
        return axes.legend(
            samples,
            [" " + _for_matplotlib(name) for name in self.keys],  # without the space, "_name" would be left out
            loc="upper left",
            bbox_to_anchor=(0, top),
            ncols=math.ceil(len(samples) / self.legend_rows),
            fontsize=MATPLOTLIB_FONT_SCALE * _FONT_POINTS["legend"],
            frameon=False,
            handletextpad=0.1,
            columnspacing=1.2,
            borderpad=0,
        )

    def _add_matplotlib_colour_bar(self, axes: Any, scale: ColourScale) -> None:
        place = axes.inset_axes([1 + 12 / self.width, 0, 12 / self.width, 1])
        bar = axes.figure.colorbar(ScalarMappable(scale.norm, scale.palette), cax=place)
        points = MATPLOTLIB_FONT_SCALE * _FONT_POINTS["ticks"]
        bar.set_label(_for_matplotlib(scale.label), fontsize=points)
        bar.outline.set_linewidth(0.5 * POINTS_PER_PIXEL)
        place.tick_params(labelsize=points)
        place.yaxis.set_major_formatter(_plain_number)


def _bokeh_colour_bar(scale: ColourScale) -> Any:
    kind = models.LogColorMapper if scale.is_log else models.LinearColorMapper
    return models.ColorBar(
        color_mapper=kind(scale.steps, low=scale.low, high=scale.high),
        title=_for_bokeh(scale.label),
        title_text_font_style="normal",
        formatter=models.CustomJSTickFormatter(code=_PLAIN_NUMBER_IN_JAVASCRIPT),
        width=12,
        padding=4,
    )
