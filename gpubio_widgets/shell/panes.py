"""Showing HoloViews plots among widgets."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import anywidget
import bokeh
import holoviews
import holoviews.plotting.bokeh
import ipywidgets
import numpy as np
import traitlets
from bokeh.models import GlyphRenderer, TapTool
from bokeh.resources import Resources
from jupyter_bokeh import BokehModel

from gpubio_widgets.shell import markup
from gpubio_widgets.shell.runner import Runner

SECONDS_TO_COME_TO_REST = 0.25
SECONDS_TO_CLOSE = 3


class Page(anywidget.AnyWidget):
    """Brings the theme and BokehJS to each page that shows the app, and has the plots drawn anew there."""

    _esm = Path(__file__).with_name("page.js").read_text("utf-8")
    _css = Path(__file__).with_name("theme.css").read_text("utf-8")
    version = traitlets.Unicode(bokeh.__version__).tag(sync=True)

    def __init__(self, runner: Runner, app: ipywidgets.Widget) -> None:
        super().__init__(layout={"height": "0"})
        self.runner = runner
        self._app = app
        self.has_bokeh = self._was_shown = False
        self.panes: list[PlotPane] = []
        self.on_msg(lambda _widget, message, _buffers: runner.soon(self._answer, bool(message.get("has_bokeh"))))

    def _answer(self, has_bokeh: bool) -> None:
        self.has_bokeh = has_bokeh
        if not has_bokeh:
            scripts = Resources(mode="inline", components=["bokeh", "bokeh-widgets"]).js_raw
            self.send({}, ["\n".join(scripts).encode()])
        for pane in self.panes:
            pane.mount()
        if has_bokeh and self._was_shown:
            _resend(self._app)
        self._was_shown |= has_bokeh


def _resend(widget: ipywidgets.Widget) -> None:
    """A page that is reloaded during a run misses what changes while it rebuilds the widgets."""
    if isinstance(widget, ipywidgets.HTML | ipywidgets.Label):
        widget.send_state("value")
    elif isinstance(widget, ipywidgets.Button | ipywidgets.FloatProgress):
        widget.send_state()
        widget.layout.send_state("display")
    for child in getattr(widget, "children", ()):
        _resend(child)


class Figure(BokehModel):
    def close(self) -> None:
        """Garbage collection closes it again, and jupyter_bokeh would then print a traceback under some other cell."""
        if self.comm is not None:
            super().close()


class PlotPane(ipywidgets.VBox):
    """Holds one plot. ``on_tap`` gets the row of the point that was tapped, in the layer that has the tap tool."""

    children: list[ipywidgets.Widget]

    def __init__(self, page: Page, name: str, on_tap: Callable[[int], object] | None = None) -> None:
        super().__init__(layout={"width": "100%", "overflow": "visible", "margin": "0"})
        self.add_class(f"gpubio-plot-{name}")
        self._page = page
        self._on_tap = on_tap
        self._text = ipywidgets.HTML()
        self.figure: Any = None
        page.panes.append(self)
        self.plot: Any = None

    def say(self, text: str) -> None:
        self.plot = None
        self._text.value = markup.hint(text)
        self.mount()

    def show(self, plot: Any) -> None:
        self.plot = plot
        self._text.value = ""
        self.mount()

    def refresh(self, plot: Any) -> None:
        """Put new data into the plot on show, which must have the same layers. It keeps its zoom and does not blink."""
        if self.figure is None:
            self.show(plot)
            return
        self.plot = plot
        for shown, new in zip(_sources(self.figure), _sources(_render(plot)), strict=True):
            if not _same_columns(shown.data, new.data):
                shown.data = dict(new.data)

    def reframe(self, plot: Any) -> None:
        """As ``refresh``, and move the axes to the new plot's ``xlim`` and ``ylim``."""
        self.refresh(plot)
        options = plot.opts.get("plot", backend="bokeh").kwargs
        for shown, (start, end) in ((self.figure.x_range, options["xlim"]), (self.figure.y_range, options["ylim"])):
            shown.update(start=start, end=end, reset_start=start, reset_end=end)

    def mount(self) -> None:
        old = [child for child in self.children if child is not self._text]
        self.figure = None if self.plot is None else _render(self.plot)
        self.children = [self._text if self.figure is None or not self._page.has_bokeh else Figure(self.figure)]
        for child in old:  # the page may still write to it, which JupyterLab would log as a warning
            asyncio.get_running_loop().call_later(SECONDS_TO_CLOSE, child.close)
        if self.figure is not None and self._on_tap is not None:
            self._listen(self.figure.select_one(TapTool).renderers[0].data_source.selected, self._on_tap)

    def _listen(self, selection: Any, on_tap: Callable[[int], object]) -> None:
        def tapped(row: int) -> None:
            if len(selection.indices):  # jupyter_bokeh reports each change twice
                selection.indices = []  # so that the same point can be tapped again
                on_tap(row)

        def selected(attr: str, old: list[int], new: list[int]) -> None:
            if len(new):
                self._page.runner.soon(tapped, int(new[-1]))

        selection.on_change("indices", selected)


class PanningPane(PlotPane):
    """``on_move`` gets the ends of the x axis once the user has panned or zoomed it, to bring the data for them."""

    def __init__(
        self, page: Page, name: str, on_move: Callable[[float, float], object], on_tap: Callable[[int], object] | None
    ) -> None:
        super().__init__(page, name, on_tap)
        self._on_move = on_move
        self._timer: asyncio.TimerHandle | None = None
        self._asked_for: tuple[float, float] | None = None

    def reframe(self, plot: Any) -> None:
        """Unless the user has moved on while the data were fetched: the view must not snap back."""
        asked_for = self._asked_for
        self._asked_for = None
        if self.figure is not None and asked_for not in (None, self._ends()):
            self.refresh(plot)
        else:
            super().reframe(plot)

    def _ends(self) -> tuple[float, float]:
        return self.figure.x_range.start, self.figure.x_range.end

    def mount(self) -> None:
        super().mount()
        if self.figure is not None:
            for end in ("start", "end"):
                self.figure.x_range.on_change(end, lambda attr, old, new: self._page.runner.soon(self._wait_for_rest))

    def _wait_for_rest(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(SECONDS_TO_COME_TO_REST, self._page.runner.soon, self._rest)

    def _rest(self) -> None:
        if self.figure is not None and self._ends() != self.plot.opts.get("plot", backend="bokeh").kwargs["xlim"]:
            self._asked_for = self._ends()
            self._on_move(*self._asked_for)


def tappable(plot: Any, _element: Any) -> None:
    """A HoloViews hook that makes a layer the one whose taps the pane reports."""
    renderer = plot.handles["glyph_renderer"]
    renderer.selection_glyph = renderer.nonselection_glyph = None
    plot.state.add_tools(TapTool(renderers=[renderer], visible=False))


def haloed(plot: Any, _element: Any) -> None:
    """A hook that keeps labels readable over lines."""
    plot.handles["glyph"].update(background_fill_color="white", background_fill_alpha=0.8)


def styled_by(**columns: str) -> Callable[[Any, Any], None]:
    """A hook that takes each of Bokeh's glyph properties from a column.

    HoloViews' own options would turn a column that is constant at first into a constant, which ``refresh`` cannot move.
    """

    def hook(plot: Any, element: Any) -> None:
        plot.handles["source"].data.update({name: element.dimension_values(name) for name in columns.values()})
        renderer = plot.handles["glyph_renderer"]
        renderer.hover_glyph = None
        renderer.glyph.update(**{attribute: {"field": name} for attribute, name in columns.items()})

    return hook


def shapes(kind: Any, outlines: Sequence[np.ndarray], *hooks: Callable[[Any, Any], None], **options: Any) -> Any:
    """A ``Path`` or ``Polygons`` of outlines, each points x 2, for a plot that sets its own limits.

    HoloViews takes many milliseconds over each outline, so it is given one, and Bokeh the rest.
    """

    def along(axis: int) -> list[Any]:
        # Bokeh's polygons have parts, and each part has rings.
        return [[[one[:, axis]]] if kind is holoviews.Polygons else one[:, axis] for one in outlines]

    def fill(plot: Any, _element: Any) -> None:
        plot.handles["source"].data = {"xs": along(0), "ys": along(1)}

    return kind(list(outlines[:1])).opts(hooks=[fill, *hooks], **options)


def _render(plot: Any) -> Any:
    figure = holoviews.render(plot, backend="bokeh")
    figure.output_backend = "canvas"  # WebGL leaves frames empty on machines that emulate it
    figure.toolbar.active_scroll = None  # the wheel scrolls the notebook, unless its tool is switched on
    for source in _sources(figure):
        source.syncable = False  # or the browser would send every update straight back
    return figure


def _sources(figure: Any) -> list[Any]:
    return [renderer.data_source for renderer in figure.renderers if isinstance(renderer, GlyphRenderer)]


def _same_columns(a: dict[str, Any], b: dict[str, Any]) -> bool:
    def same(one: Any, other: Any) -> bool:
        one = np.asarray(one)
        other = np.asarray(other)
        return np.array_equal(one, other, equal_nan=one.dtype.kind == other.dtype.kind == "f")

    return a.keys() == b.keys() and all(same(a[name], b[name]) for name in a)
