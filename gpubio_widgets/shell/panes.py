"""Showing the public figures among widgets, with taps, and with updates that do not blink."""

import asyncio
from collections.abc import Callable
from typing import Any

import ipywidgets
import numpy as np
from bokeh.models import ColorBar, GlyphRenderer, Image, Legend, Span, TapTool
from jupyter_bokeh import BokehModel

from gpubio_widgets.plots.base import Figure
from gpubio_widgets.plots.base.charts import to_chart
from gpubio_widgets.plots.base.layers import IDS
from gpubio_widgets.shell import markup
from gpubio_widgets.shell.tabs import Page

SECONDS_TO_COME_TO_REST = 0.25
SECONDS_TO_CLOSE = 3

Ends = tuple[float, float]


class ChartWidget(BokehModel):
    def close(self) -> None:
        """Garbage collection closes it again, and jupyter_bokeh would then print a traceback under some other cell."""
        if self.comm is not None:
            super().close()


class PlotPane(ipywidgets.VBox):
    """Holds one figure, or a sentence in its place. ``on_tap`` gets the id of the item that was tapped."""

    children: list[ipywidgets.Widget]

    def __init__(self, page: Page, name: str, on_tap: Callable[[Any], object] | None = None) -> None:
        super().__init__(layout={"width": "100%", "overflow": "visible", "margin": "0"})
        self.add_class(f"gpubio-plot-{name}")
        self.figure: Figure | None = None
        self.chart: Any = None
        """The Bokeh model of the figure, which the browser mirrors."""
        self._page = page
        self._on_tap = on_tap
        self._text = ipywidgets.HTML()
        self._limits: list[Ends] = []
        page.on_load.append(self._mount_again)

    def say(self, text: str) -> None:
        """Show a sentence, or with "" nothing, in place of the figure."""
        self.figure = None
        self._text.value = markup.hint(text) if text else ""
        self._mount(None)

    def show(self, figure: Figure) -> None:
        """Draw a figure anew. Use this for a run's last figure: a browser that is still drawing one misses updates."""
        self.figure = figure
        self._text.value = ""
        self._mount(_render(figure))

    def update(self, figure: Figure) -> None:
        """Move the figure on screen to this one without a blink, if only its data, limits or title differ.

        The user's zoom is kept unless the limits differ.
        """
        self.figure = figure
        self._text.value = ""
        new = _render(figure)
        if self.chart is None or _structure(new) != _structure(self.chart):
            self._mount(new)
            return
        self.chart.title.text = new.title.text
        for shown, other in zip(_sources(self.chart), _sources(new), strict=True):
            if not all(_is_same_column(shown.data[name], other.data[name]) for name in shown.data):
                shown.data = dict(other.data)
        for shown, other in zip(_spans(self.chart), _spans(new), strict=True):
            shown.location = other.location
        for shown, other in zip(_colour_mappers(self.chart), _colour_mappers(new), strict=True):
            shown.update(low=other.low, high=other.high)
        limits = _limits(new)
        self._move_to(limits)
        self._limits = limits

    def move_vertical_line(self, x: float) -> None:
        """Move the figure's first vertical line, as for a cursor. This is much quicker than ``update``."""
        if self.chart is not None:
            next(span for span in _spans(self.chart) if span.dimension == "height").location = x

    def _move_to(self, limits: list[Ends]) -> None:
        if limits != self._limits:
            _set_range(self.chart.x_range, limits[0])
            _set_range(self.chart.y_range, limits[1])

    def _mount_again(self) -> None:
        if self.figure is not None:
            self.show(self.figure)

    def _mount(self, chart: Any) -> None:
        old = [child for child in self.children if child is not self._text]
        self.chart = chart
        if chart is not None:
            self._limits = _limits(chart)
            self._listen(chart)
        self.children = [ChartWidget(chart) if chart is not None and self._page.has_bokeh else self._text]
        for child in old:  # the page may still write to it, which JupyterLab would log as a warning
            asyncio.get_running_loop().call_later(SECONDS_TO_CLOSE, child.close)

    def _listen(self, chart: Any) -> None:
        on_tap = self._on_tap
        renderer = next((each for each in _glyph_renderers(chart) if IDS in each.data_source.data), None)
        if on_tap is None or renderer is None:
            return
        source = renderer.data_source

        def tapped(row: int) -> None:
            if len(source.selected.indices):  # jupyter_bokeh reports each change twice
                source.selected.indices = []  # so that the same item can be tapped again
                if row < len(source.data[IDS]):
                    on_tap(source.data[IDS][row])

        def selected(attr: str, old: list[int], new: list[int]) -> None:
            if len(new):
                self._page.runner.soon(tapped, int(new[-1]))

        chart.add_tools(TapTool(renderers=[renderer], visible=False))
        source.selected.on_change("indices", selected)


class PanningPane(PlotPane):
    """``on_move`` gets the ends of the x axis once the user has panned or zoomed it, to bring the data for them."""

    def __init__(
        self,
        page: Page,
        name: str,
        on_move: Callable[[float, float], object],
        on_tap: Callable[[Any], object] | None = None,
    ) -> None:
        super().__init__(page, name, on_tap)
        self._on_move = on_move
        self._timer: asyncio.TimerHandle | None = None
        self._asked_for: Ends | None = None

    def _move_to(self, limits: list[Ends]) -> None:
        """The view must not snap back if the user has moved on while the data were fetched."""
        asked_for = self._asked_for
        self._asked_for = None
        if asked_for not in (None, _limits(self.chart)[0]):
            return
        _set_range(self.chart.y_range, limits[1])
        # Writing back ends that were merely rounded would cut short a drag that has only paused.
        if asked_for is None or not np.allclose(limits[0], asked_for, rtol=0, atol=0.01 * np.ptp(asked_for)):
            _set_range(self.chart.x_range, limits[0])

    def _listen(self, chart: Any) -> None:
        super()._listen(chart)
        for end in ("start", "end"):
            chart.x_range.on_change(end, lambda attr, old, new: self._page.runner.soon(self._wait_for_rest))

    def _wait_for_rest(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(SECONDS_TO_COME_TO_REST, self._page.runner.soon, self._rest)

    def _rest(self) -> None:
        if self.chart is not None and _limits(self.chart)[0] != self._limits[0]:
            self._asked_for = _limits(self.chart)[0]
            self._on_move(*self._asked_for)


def _render(figure: Figure) -> Any:
    chart = to_chart(figure)
    for source in _sources(chart):
        source.syncable = False  # or the browser would send every update straight back
    return chart


def _glyph_renderers(chart: Any) -> list[Any]:
    return [renderer for renderer in chart.renderers if isinstance(renderer, GlyphRenderer)]


def _sources(chart: Any) -> list[Any]:
    return [renderer.data_source for renderer in _glyph_renderers(chart)]


def _spans(chart: Any) -> list[Any]:
    return [each for each in (*chart.renderers, *chart.center) if isinstance(each, Span)]


def _colour_mappers(chart: Any) -> list[Any]:
    glyphs = [renderer.glyph for renderer in _glyph_renderers(chart)]
    return [each.color_mapper for each in (*glyphs, *chart.right) if isinstance(each, Image | ColorBar)]


def _limits(chart: Any) -> list[Ends]:
    return [(each.start, each.end) for each in (chart.x_range, chart.y_range)]


def _set_range(axis_range: Any, ends: Ends) -> None:
    start, end = ends
    axis_range.update(start=start, end=end, reset_start=start, reset_end=end)


def _structure(chart: Any) -> list[object]:
    """All of a chart that ``PlotPane.update`` cannot change."""
    parts: list[object] = [chart.frame_width, chart.frame_height, len(_spans(chart)), len(_colour_mappers(chart))]
    for renderer in _glyph_renderers(chart):
        styles = renderer.glyph.properties_with_values(include_defaults=False)
        styles.pop("color_mapper", None)
        parts += [type(renderer.glyph), sorted(renderer.data_source.data), styles]
    for axis in (chart.xaxis[0], chart.yaxis[0]):
        parts += [type(axis), axis.visible, axis.axis_label, dict(axis.major_label_overrides)]
    parts += [item.label for legend in chart.below if isinstance(legend, Legend) for item in legend.items]
    return parts


def _is_same_column(one: Any, other: Any) -> bool:
    if len(one) != len(other):
        return False
    if len(one) and isinstance(one[0], np.ndarray):
        return all(map(_is_same_column, one, other))
    if isinstance(one, list) or isinstance(other, list):
        return list(one) == list(other)
    return np.array_equal(one, other, equal_nan=one.dtype.kind == other.dtype.kind == "f")
