"""The layers that figures are made of. Each is a HoloViews element that looks the same in Bokeh and in Matplotlib.

Coordinates and styles are single values, or sequences with a value for each item. Widths and sizes are in pixels. A
colour is a hex code or a CSS name, and None draws nothing. A layer may have no items.

``tooltips`` maps each label to the values that pointing at an item shows. ``ids`` gives each item the text, number or
tuple that an app receives when the item is tapped.

The styles are applied by hooks, for three reasons. HoloViews' own options differ between the two libraries. They turn
a column that happens to be constant into a constant, which an app could not update. And they are slow for many paths.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import holoviews as hv
import holoviews.plotting.bokeh
import holoviews.plotting.mpl
import numpy as np
from bokeh.models import HoverTool, Patches
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.markers import MarkerStyle
from matplotlib.transforms import offset_copy

from gpubio_widgets.plots.base.theme import BLUE, INK, MATPLOTLIB_FONT_SCALE, POINTS_PER_PIXEL, ColourScale

Layer: TypeAlias = hv.Element
Tooltips = Mapping[str, Any] | None
Dash = Literal["solid", "dashed", "dotted"]

IDS = "id"
"""The column of a layer's Bokeh source that holds its ``ids``."""
MARKERS = {"circle": "o", "square": "s", "triangle": "^", "inverted_triangle": "v", "diamond": "d", "x": "x"}
"""Bokeh's name for each marker, and Matplotlib's."""
_DASH_PIXELS = {"dashed": [6, 6], "dotted": [2, 4]}
"""As in Bokeh's legends. For a layer of several lines, its own patterns are so fine that they look solid."""
_TRANSPARENT = "#00000000"
_CORNERS = ["x0", "y0", "x1", "y1"]


def rectangles(
    x0: Any,
    y0: Any,
    x1: Any,
    y1: Any,
    *,
    fill: Any = BLUE,
    outline: Any = None,
    outline_width: Any = 1,
    alpha: Any = 1,
    tooltips: Tooltips = None,
    ids: Any = None,
) -> Layer:
    """``alpha`` is that of the fill. With an alpha of 0, a rectangle shows only while it is pointed at."""
    corners = _columns(x0, y0, x1, y1)
    look = _Look(len(corners[0]), _filled(fill, outline, outline_width, alpha), tooltips, ids)
    return look.applied_to(hv.Rectangles(_never_empty(corners), _CORNERS), _style_filled)


def segments(
    x0: Any,
    y0: Any,
    x1: Any,
    y1: Any,
    *,
    colour: Any = INK,
    width: Any = 1,
    alpha: Any = 1,
    dash: Dash = "solid",
    tooltips: Tooltips = None,
) -> Layer:
    """Straight lines, each from (x0, y0) to (x1, y1)."""
    ends = _columns(x0, y0, x1, y1)
    look = _Look(len(ends[0]), _stroked(colour, width, alpha, dash), tooltips)
    return look.applied_to(hv.Segments(_never_empty(ends), _CORNERS), _style_strokes)


def points(
    x: Any,
    y: Any,
    *,
    fill: Any = BLUE,
    size: Any = 7,
    marker: Any = "circle",
    outline: Any = None,
    outline_width: Any = 1,
    alpha: Any = 1,
    tooltips: Tooltips = None,
    ids: Any = None,
) -> Layer:
    """``marker`` is one of ``MARKERS``. The marker "x" has only an outline."""
    places = _columns(x, y)
    style = _filled(fill, outline, outline_width, alpha) | {"size": size, "marker": marker}
    return _Look(len(places[0]), style, tooltips, ids).applied_to(hv.Points(_never_empty(places)), _style_points)


def line(x: Any, y: Any, *, colour: str = BLUE, width: float = 2, alpha: float = 1, dash: Dash = "solid") -> Layer:
    """One line through the points, with a gap wherever a coordinate is NaN."""
    look = _Look(1, _stroked(colour, width, alpha, dash))
    return look.applied_to(hv.Curve(_never_empty(_columns(x, y))), _style_line)


def lines(
    paths: Sequence[Any],
    *,
    colour: Any = BLUE,
    width: Any = 2,
    alpha: Any = 1,
    dash: Dash = "solid",
    tooltips: Tooltips = None,
) -> Layer:
    """Each path is an array of points x 2. One such layer renders much faster than a ``line`` for each path."""
    outlines = [np.asarray(path, float) for path in paths]
    look = _Look(len(outlines), _stroked(colour, width, alpha, dash), tooltips, outlines=outlines)
    return look.applied_to(_joined(outlines), _style_paths)


def polygons(
    outlines: Sequence[Any],
    *,
    fill: Any = BLUE,
    outline: Any = None,
    outline_width: Any = 1,
    alpha: Any = 1,
    tooltips: Tooltips = None,
    ids: Any = None,
) -> Layer:
    """Each outline is an array of points x 2. A ring within it that winds the other way makes a hole."""
    rings = [np.asarray(each, float) for each in outlines]
    look = _Look(len(rings), _filled(fill, outline, outline_width, alpha), tooltips, ids, rings)
    return look.applied_to(_joined(rings), _style_polygons)


def band(x: Any, low: Any, high: Any) -> np.ndarray:
    """The outline of the area between two curves, for ``polygons``."""
    x, low, high = _columns(x, low, high)
    return np.column_stack([np.r_[x, x[::-1]], np.r_[high, low[::-1]]])


def labels(
    x: Any,
    y: Any,
    text: Any,
    *,
    colour: Any = INK,
    size: float = 9,
    align: Literal["left", "center", "right"] = "center",
    baseline: Literal["top", "middle", "bottom"] = "middle",
    offset: tuple[float, float] = (0, 0),
    halo: bool = False,
) -> Layer:
    """``size`` is in points, and ``offset`` in pixels to the right and up. A ``halo`` keeps text legible over lines."""
    texts = [text] if isinstance(text, str) else [str(each) for each in text]
    x, y, _ = _columns(x, y, np.zeros(len(texts)))
    style = {
        "text_color": colour,
        "text_font_size": f"{size}pt",
        "text_align": align,
        "text_baseline": baseline,
        "x_offset": offset[0],
        "y_offset": -offset[1],
        "background_fill_color": "white" if halo else None,
        "background_fill_alpha": 0.8,
    }
    columns = (*_never_empty([x, y]), np.resize(np.array(texts or [""], object), max(1, len(x))))
    element = hv.Labels(columns, vdims="text")
    return _Look(len(x), style).applied_to(element, _style_labels)


def vertical_line(x: float, *, colour: str = INK, width: float = 1, dash: Dash = "solid") -> Layer:
    """A line across the whole frame. It does not move the limits of the axes."""
    return _rule(hv.VLine(x), colour, width, dash)


def horizontal_line(y: float, *, colour: str = INK, width: float = 1, dash: Dash = "solid") -> Layer:
    """A line across the whole frame. It does not move the limits of the axes."""
    return _rule(hv.HLine(y), colour, width, dash)


def image(values: np.ndarray, bounds: tuple[float, float, float, float], scale: ColourScale) -> Layer:
    """``values`` has its first row at the top. ``bounds`` are the left, bottom, right and top edges."""

    def add_tooltip(plot: Any, _element: Any) -> None:
        _add_hover(plot, [(scale.label, "@image")])

    shared = {"clim": (scale.low, scale.high), "cnorm": "log" if scale.is_log else "linear"}
    element = hv.Image(np.asarray(values, np.float32), bounds=bounds)
    element.opts(backend="bokeh", cmap=scale.steps, hooks=[add_tooltip], **shared)
    return element.opts(backend="matplotlib", cmap=scale.palette, **shared)


@dataclass(frozen=True, eq=False)
class _Look:
    """How the items of one layer are drawn."""

    count: int
    style: dict[str, Any]
    """By the names of Bokeh's glyph properties."""
    tooltips: Tooltips = None
    ids: Any = None
    outlines: list[np.ndarray] | None = None

    def applied_to(self, element: Layer, style_artist: Callable[["_Look", Any], None]) -> Layer:
        for_matplotlib = functools.partial(self._style_matplotlib, style_artist)
        return element.opts(backend="bokeh", hooks=[self._style_bokeh]).opts(
            backend="matplotlib", hooks=[for_matplotlib]
        )

    def for_each_item(self, name: str) -> list[Any]:
        value = self.style[name]
        return list(value) if _is_sequence(value) else [value] * self.count

    def rgba(self, part: str) -> np.ndarray:
        """The colours of the "fill" or the "line", for Matplotlib."""
        names, inverse = np.unique([each or _TRANSPARENT for each in self.for_each_item(f"{part}_color")], False, True)
        colours = to_rgba_array(names.tolist())[inverse]
        colours[:, 3] *= np.asarray(self.style.get(f"{part}_alpha", 1), float)
        return colours

    @property
    def line_widths(self) -> np.ndarray:
        return POINTS_PER_PIXEL * np.array(self.for_each_item("line_width"), float)

    def _style_matplotlib(self, style_artist: Callable[["_Look", Any], None], plot: Any, _element: Any) -> None:
        artist = plot.handles["artist"]
        if self.count:
            style_artist(self, artist)
            return
        for each in artist if isinstance(artist, list) else [artist]:
            each.set_visible(False)

    def _style_bokeh(self, plot: Any, _element: Any) -> None:
        renderer = plot.handles["glyph_renderer"]
        data = {name: column if self.count else column[:0] for name, column in renderer.data_source.data.items()}
        if self.outlines is not None:
            data = {"xs": [each[:, 0] for each in self.outlines], "ys": [each[:, 1] for each in self.outlines]}
            if "fill_color" in self.style:
                renderer.glyph = Patches(xs="xs", ys="ys")
        for name, value in self.style.items():
            if _is_sequence(value):
                data[name] = _for_bokeh(value)
            setattr(renderer.glyph, name, {"field": name} if _is_sequence(value) else value)
        if pattern := _DASH_PIXELS.get(self.style.get("line_dash", "solid")):
            renderer.glyph.line_dash = pattern
        renderer.update(selection_glyph=None, nonselection_glyph=None, muted_glyph=None, hover_glyph=None)
        if self.ids is not None:
            data[IDS] = self.ids.tolist() if hasattr(self.ids, "tolist") else list(self.ids)
        if self.tooltips:
            data.update({f"tooltip_{n}": _for_bokeh(values) for n, values in enumerate(self.tooltips.values())})
            _add_hover(plot, [(label, f"@tooltip_{n}") for n, label in enumerate(self.tooltips)])
            renderer.hover_glyph = self._highlighted(renderer.glyph)
        renderer.data_source.data = data

    def _highlighted(self, glyph: Any) -> Any:
        if "fill_alpha" not in self.style:
            return glyph.clone(line_width=4, line_alpha=1)
        return glyph.clone(fill_alpha=0.3) if np.array_equal(self.style["fill_alpha"], 0) else None


def _filled(fill: Any, outline: Any, outline_width: Any, alpha: Any) -> dict[str, Any]:
    return {"fill_color": fill, "fill_alpha": alpha, "line_color": outline, "line_width": outline_width}


def _stroked(colour: Any, width: Any, alpha: Any, dash: Dash) -> dict[str, Any]:
    return {"line_color": colour, "line_width": width, "line_alpha": alpha, "line_dash": dash}


def _rule(element: Layer, colour: str, width: float, dash: Dash) -> Layer:
    element.opts(backend="bokeh", color=colour, line_width=width, line_dash=dash)
    return element.opts(backend="matplotlib", color=colour, linewidth=POINTS_PER_PIXEL * width, linestyle=dash)


def _is_sequence(value: Any) -> bool:
    return not isinstance(value, str) and np.iterable(value)


def _columns(*coordinates: Any) -> list[np.ndarray]:
    return list(np.broadcast_arrays(*(np.atleast_1d(np.asarray(each, float)) for each in coordinates)))


def _never_empty(columns: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    """HoloViews leaves an empty layer out, and an app could then not fill it later."""
    return tuple(column.copy() if len(column) else np.array([np.nan]) for column in columns)


def _joined(outlines: list[np.ndarray]) -> Layer:
    gap = np.full((1, 2), np.nan)
    return hv.Path([np.concatenate([gap, *(part for each in outlines for part in (each, gap))])])


def _for_bokeh(values: Any) -> Any:
    array = np.asarray(values)
    # An empty array counts as numbers, which BokehJS refuses where it expects colours.
    return array if array.size and array.dtype.kind in "fiu" else array.tolist()


def _add_hover(plot: Any, tooltips: list[tuple[str, str]]) -> None:
    renderers = [plot.handles["glyph_renderer"]]
    plot.state.add_tools(HoverTool(renderers=renderers, tooltips=tooltips, visible=False, limit=3))


def _style_filled(look: _Look, artist: Any) -> None:
    artist.set(alpha=None, facecolor=look.rgba("fill"), edgecolor=look.rgba("line"), linewidth=look.line_widths)


def _style_strokes(look: _Look, artist: Any) -> None:
    artist.set(alpha=None, edgecolor=look.rgba("line"), linewidth=look.line_widths, linestyle=look.style["line_dash"])


def _style_points(look: _Look, artist: Any) -> None:
    _style_filled(look, artist)
    names = look.for_each_item("marker")
    markers = {name: MarkerStyle(MARKERS[name]) for name in set(names)}
    paths = {name: marker.get_path().transformed(marker.get_transform()) for name, marker in markers.items()}
    artist.set_paths([paths[name] for name in names])
    diameters = POINTS_PER_PIXEL * np.array(look.for_each_item("size"), float)
    artist.set_sizes((diameters * np.where(np.array(names) == "diamond", 0.5**0.5, 1)) ** 2)  # as high as in Bokeh


def _style_line(look: _Look, artist: Any) -> None:
    artist.set(color=look.rgba("line")[0], linewidth=look.line_widths[0], linestyle=look.style["line_dash"])


def _style_paths(look: _Look, artist: Any) -> None:
    artist.set_segments(look.outlines)
    _style_strokes(look, artist)


def _style_polygons(look: _Look, artist: Any) -> None:
    areas = PolyCollection(look.outlines or [], zorder=artist.get_zorder())
    _style_filled(look, areas)
    artist.axes.add_collection(areas, autolim=False)
    artist.set_visible(False)


def _style_labels(look: _Look, artists: list[Any]) -> None:
    style = look.style
    axes = artists[0].axes
    right = POINTS_PER_PIXEL * style["x_offset"]
    up = -POINTS_PER_PIXEL * style["y_offset"]
    shared = {
        "fontsize": MATPLOTLIB_FONT_SCALE * float(style["text_font_size"].removesuffix("pt")),
        "horizontalalignment": style["text_align"],
        "verticalalignment": style["text_baseline"].replace("middle", "center"),
        "transform": offset_copy(axes.transData, axes.figure, right, up, units="points"),
        "parse_math": False,
        "clip_on": True,
    }
    if style["background_fill_color"]:
        shared["bbox"] = {"facecolor": "white", "alpha": style["background_fill_alpha"], "linewidth": 0, "pad": 0.5}
    for artist, colour in zip(artists, look.for_each_item("text_color"), strict=True):
        artist.set(color=colour, **shared)
