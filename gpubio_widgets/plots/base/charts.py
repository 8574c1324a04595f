"""Turning a figure straight into a Bokeh chart, for the apps and the reports.

The chart is the one that HoloViews renders, and is finished by the same hooks, but takes a fraction of the time.
Options that a user adds to a figure are not applied, so those figures go through HoloViews.
"""

import math
from types import SimpleNamespace
from typing import Any

import bokeh.plotting
import holoviews as hv
import numpy as np
from bokeh import models

from gpubio_widgets.plots.base.frames import Figure
from gpubio_widgets.plots.base.layers import Layer

_GLYPHS = {hv.Points: models.Scatter, hv.Curve: models.Line, hv.Segments: models.Segment}
_RULES = {hv.VLine: "height", hv.HLine: "width"}


def to_chart(figure: Figure) -> Any:
    frame = SimpleNamespace(**_options(figure, "plot"))
    # HoloViews pads both axes by the same number of pixels, if it knows the width.
    aspect = frame.frame_width / frame.frame_height if frame.frame_width else 1
    places = [_places(layer) for layer in figure if type(layer) not in _RULES]
    chart = bokeh.plotting.figure(
        x_range=_range([x for x, _ in places], frame.xlim, frame.padding / max(aspect, 1), frame.logx),
        y_range=_range([y for _, y in places], frame.ylim, frame.padding * min(aspect, 1), frame.logy),
        x_axis_type="log" if frame.logx else "linear",
        y_axis_type="log" if frame.logy else "linear",
        title=models.Title(text=frame.title.format(), text_font_size=frame.fontsize["title"]),
        tools=[],
        toolbar_location=frame.toolbar,
        width=None,
        height=None,
        frame_width=frame.frame_width,
        frame_height=frame.frame_height,
        sizing_mode="stretch_width",
        align="start",
        outline_line_alpha=0,
        **{f"min_border_{side}": 10 for side in ("top", "bottom", "left", "right")},
    )
    _label(chart.xaxis[0], frame.xlabel, frame.xticks, frame.xaxis, frame.fontsize)
    _label(chart.yaxis[0], frame.ylabel, frame.yticks, frame.yaxis, frame.fontsize)
    if frame.xrotation:
        chart.xaxis[0].major_label_orientation = math.radians(frame.xrotation)
    for grid in chart.grid:
        if frame.show_grid:
            grid.ticker = grid.axis.ticker
        else:
            grid.grid_line_color = None
    for layer in figure:
        _add_layer(chart, layer)
    for hook in frame.hooks:
        hook(SimpleNamespace(state=chart, xrotation=frame.xrotation), figure)
    return chart


def _options(element: Figure | Layer, group: str) -> dict[str, Any]:
    return hv.Store.lookup_options("bokeh", element, group).kwargs


def _label(axis: Any, label: str, ticks: list[tuple[float, str]] | None, side: str | None, fonts: Any) -> None:
    axis.update(
        visible=side is not None,
        axis_label=label,
        axis_label_text_font_size=fonts["labels"],
        major_label_text_font_size=fonts["ticks"],
    )
    if ticks:
        # BokehJS looks a label up by the text of its number, which is "1" and never "1.0".
        places = [int(place) if place.is_integer() else place for place, _ in ticks]
        axis.ticker = models.FixedTicker(ticks=places)
        axis.major_label_overrides = {place: text for place, (_, text) in zip(places, ticks, strict=True)}


def _places(layer: Layer) -> tuple[np.ndarray, np.ndarray]:
    """The layer's coordinates along each axis."""
    if isinstance(layer, hv.Image):
        left, bottom, right, top = layer.bounds.lbrt()
        return np.array([left, right]), np.array([bottom, top])
    columns = list(layer.columns().values())[: max(2, layer.ndims)]
    return np.concatenate(columns[::2]), np.concatenate(columns[1::2])


def _range(places: list[np.ndarray], limits: tuple[float, float], padding: float, is_log: bool) -> Any:
    """A limit that is NaN follows the data."""
    values = np.concatenate([[], *places])
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (np.nan, np.nan)
    if low == high:
        low, high = low - 1, high + 1
    if is_log and low > 0:
        padded = low / (high / low) ** padding, high * (high / low) ** padding
    else:
        padded = low - (high - low) * padding, high + (high - low) * padding
    start, end = np.where(np.isfinite(limits), limits, padded).tolist()
    if start == end:
        room = abs(start) / 10 or 0.5
        start, end = start - room, end + room
    if is_log and start <= 0:
        start = 0.01 if end > 0.01 else end / 100
    ends = {name: value for name, value in (("start", start), ("end", end)) if math.isfinite(value)}
    return models.Range1d(**ends, **{f"reset_{name}": value for name, value in ends.items()})


def _add_layer(chart: Any, layer: Layer) -> None:
    if type(layer) in _RULES:
        style = _options(layer, "style")
        line = {"line_color": style["color"], "line_width": style["line_width"], "line_dash": style["line_dash"]}
        chart.renderers.append(models.Span(location=layer.data, dimension=_RULES[type(layer)], level="glyph", **line))
        return
    glyph, data = _unstyled(layer)
    glyph.update(**{name: name for name in data})
    renderer = chart.add_glyph(models.ColumnDataSource(data), glyph)
    for hook in _options(layer, "plot")["hooks"]:
        hook(SimpleNamespace(state=chart, handles={"glyph_renderer": renderer}), layer)


def _unstyled(layer: Layer) -> tuple[Any, dict[str, Any]]:
    """The layer's glyph, and a column for each of its coordinates."""
    if isinstance(layer, hv.Image):
        left, bottom, right, top = layer.bounds.lbrt()
        data = {"x": [left], "y": [bottom], "dw": [right - left], "dh": [top - bottom], "image": [layer.data[::-1]]}
        options = _options(layer, "plot")
        low, high = options["clim"]
        kind = models.LogColorMapper if options["cnorm"] == "log" else models.LinearColorMapper
        mapper = kind(_options(layer, "style")["cmap"], low=low, high=high, nan_color="rgba(0, 0, 0, 0)")
        return models.Image(color_mapper=mapper), data
    if isinstance(layer, hv.Path):
        return models.MultiLine(), {"xs": [], "ys": []}  # its hook holds the paths
    columns = layer.columns()
    if isinstance(layer, hv.Rectangles):
        left, right = np.sort([columns["x0"], columns["x1"]], axis=0)
        bottom, top = np.sort([columns["y0"], columns["y1"]], axis=0)
        return models.Quad(), {"left": left, "right": right, "bottom": bottom, "top": top}
    if isinstance(layer, hv.Labels):
        return models.Text(), columns | {"text": columns["text"].tolist()}
    return _GLYPHS[type(layer)](), columns
