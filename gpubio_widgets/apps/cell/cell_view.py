"""The first tab: the particles in 3D, beside their levels over time."""

import ipywidgets
import pandas as pd
from bokeh.models import Span

from gpubio_widgets.apps.cell import plots, scene
from gpubio_widgets.apps.cell.shown import Shown
from gpubio_widgets.shell import controls, markup
from gpubio_widgets.shell.panes import Page, PlotPane

MILLISECONDS_A_FRAME = 150


class Timeline(ipywidgets.HBox):
    """Chooses a frame. At its right end, it follows a run under way."""

    def __init__(self, shown: Shown) -> None:
        self._shown = shown
        self.slider = ipywidgets.IntSlider(max=0, readout=False, layout={"flex": "1", "width": "auto"})
        self._play = ipywidgets.Play(max=0, interval=MILLISECONDS_A_FRAME, show_repeat=False, layout={"flex": "none"})
        self._clock = ipywidgets.Label(layout={"width": "100px", "flex": "none"}).add_class("gpubio-clock")
        ipywidgets.jslink((self.slider, "value"), (self._play, "value"))  # on a reload, the first sets the second
        super().__init__([self._play, self.slider, self._clock])
        self.add_class("gpubio-timeline")

    def follow(self) -> None:
        self.slider.value = self.slider.max

    def frames_so_far(self) -> dict[float, pd.DataFrame]:
        """Up to the chosen one. This also extends the slider to the frames that have come."""
        frames = list(self._shown.run.frames.items()) if self._shown.run else []
        if (last := max(0, len(frames) - 1)) != self.slider.max:
            was_at_end = self.slider.value == self.slider.max
            self._play.max = self.slider.max = last
            if was_at_end:
                self.follow()
        chosen = frames[: self.slider.value + 1]
        self._clock.value = f"t = {chosen[-1][0]:,.6g} s" if chosen else ""
        return dict(chosen)


class CellView:
    title = "Cell"

    def __init__(self, page: Page, shown: Shown, timeline: Timeline) -> None:
        self._shown = shown
        self._timeline = timeline
        self.scene = scene.Scene()
        self._key = ipywidgets.HTML()
        self._space_hint = ipywidgets.HTML()
        self._curve_hint = ipywidgets.HTML()
        self.cut = controls.tick("Cut open", "Show only a slice through the middle.")
        self.cut.observe(page.runner.on_loop(self.draw), "value")
        self.curves = PlotPane(page, "curves")
        self._layout: object = None
        self._counts: object = None
        half = {"flex": "1 1 340px", "min_width": "0", "overflow": "hidden"}
        view = ipywidgets.Box([self.scene.plot], layout={"overflow": "hidden"}).add_class("gpubio-plot-scene")
        left = ipywidgets.VBox([view, self._space_hint], layout=half)
        right = ipywidgets.VBox([self.curves, self._curve_hint], layout=half)
        self._key.layout.flex = "1"
        top = ipywidgets.HBox([self._key, self.cut])
        self.widget = ipywidgets.VBox([top, ipywidgets.HBox([left, right], layout={"flex_flow": "row wrap"}), timeline])

    def draw(self) -> None:
        shown = self._shown
        frames = self._timeline.frames_so_far()
        time, frame = next(reversed(frames.items()), (None, None))
        self.scene.show_space(shown.model)
        self.scene.show_particles(frame, shown.groups, self.cut.value)
        key = {name: group.colour for name, group in shown.groups.items()}
        self._key.value = markup.legend(key | {"others": scene.OTHERS} if self.scene.has_others else key)
        hint = ""
        if shown.model is not None:
            low, high = scene.corners_of(shown.model)
            hint = f"Drag to turn it. The box is {' × '.join(f'{edge:.3g}' for edge in high - low)} µm."
        if frame is not None and (total := round(frame["weight"].sum())) > len(frame):
            hint += f" Of {total:,} molecules, {len(frame):,} are drawn, rare species first."
        self._space_hint.value = markup.hint(hint)
        self._draw_curves()
        if self.curves.figure is not None and time is not None:
            self.curves.figure.select_one(Span).location = time

    def _draw_curves(self) -> None:
        shown = self._shown
        run = self._shown.run
        counts, ode = (run.counts, run.ode) if run else (None, None)
        if run is None or ode is None or not shown.groups:
            self._layout = None
            self._curve_hint.value = ""
            waiting = "Starting…" if run and run.is_live else "On a cluster or with a checkpoint, the curves come last."
            self.curves.say("Press Run." if run is None else waiting if shown.groups else "Choose what to show.")
            return
        # A browser that is still mounting a plot misses its updates, so the finished one is drawn whole.
        layout = id(run), len(ode), run.result is None, shown.groups, shown.units
        if layout == self._layout and counts is self._counts:
            return
        tables = {"counts": ode.head(1) if counts is None else counts, "ode": ode}
        hint = "Solid: the mean of the replicates, with a band of ± 1 sd. Dashed: the ODE."
        if run.coarser is not None:
            tables["coarser"] = run.coarser[1]
            hint += f" Dotted: the mean at dt = {run.coarser[0]:g} s."
        factors = 1 / pd.Series(run.recipe.model.molecules_per_nanomolar) if shown.units == "nM" else None
        plot = plots.time_courses(tables, shown.groups, factors, shown.units, scene.HEIGHT)
        (self.curves.refresh if layout == self._layout else self.curves.show)(plot)
        self._layout = layout
        self._counts = counts
        self._curve_hint.value = markup.hint(hint)
