"""The speed-up app: wires the sidebar to the measurement and the tabs."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from gpubio import bench
from gpubio.runtime.errors import counted
from gpubio_widgets.apps.speedup.comparison import GPU, right_answers
from gpubio_widgets.apps.speedup.controls import Sidebar
from gpubio_widgets.apps.speedup.export import ExportView
from gpubio_widgets.apps.speedup.measuring import Measurement
from gpubio_widgets.apps.speedup.price_view import PriceView
from gpubio_widgets.apps.speedup.published import PublishedView
from gpubio_widgets.apps.speedup.shown import Shown, left_out, verdict
from gpubio_widgets.apps.speedup.views import CurvesView, PointsView
from gpubio_widgets.shell import markup
from gpubio_widgets.shell.app import App


class SpeedupApp(App):
    """Race a plain baseline, one thread, all threads and the GPU, beside the same race recorded on an H100.

    ``analysis``, ``sizes`` and ``options`` are the controls' first values, as for ``gpubio.bench.curves``.
    """

    def __init__(self, analysis: str = "coexpression", *, sizes: Iterable[int] | None = None, **options: Any) -> None:
        super().__init__()
        self._sidebar = sidebar = Sidebar(analysis, sizes, options)
        recorded = bench.recorded(analysis)
        self._shown = shown = Shown(sidebar.workload, recorded, recorded.iloc[:0])
        self._measurement: Measurement | None = None
        self._state = ""

        self._curves = CurvesView(self._page, shown)
        self._points = PointsView(shown)
        self._price = PriceView(self._runner, shown)
        self._published = PublishedView()
        self._export = ExportView(self._runner, shown, self._price)
        self._assemble(
            "Speed-up curves",
            "How much faster, than what, and from which size?",
            sidebar.widgets(),
            [self._curves, self._points, self._price, self._published, self._export],
        )
        for control in (sidebar.analysis, sidebar.sizes, sidebar.against, *sidebar.options.values()):
            control.observe(self._runner.on_loop(self._changed), "value")
        self._runner.soon(self._changed)

    @property
    def result(self) -> pd.DataFrame | None:
        """This machine's points on screen, as ``bench.curves`` gives them, or None before the first is measured."""
        return None if self._shown.live.empty else self._shown.live

    def _respond(self, label: str, run: bool) -> None:
        """Only Run measures: a timing is never quick enough to start unasked."""
        shown = self._shown
        sidebar = self._sidebar
        if shown.workload.analysis != sidebar.analysis.value:
            self._change_analysis()
        sidebar.describe_workload()
        shown.against = sidebar.against.value
        self._redraw()
        self._summarise()
        options = sidebar.values()
        if run:
            self._measure(options)
        elif self._measurement is None and self.result is not None and options != shown.options:
            self._summarise("The controls have changed. Press Run to measure again.")

    def _change_analysis(self) -> None:
        shown = self._shown
        sidebar = self._sidebar
        if self._measurement is not None:
            self._runner.cancel()
        self._measurement = None
        self._state = ""
        sidebar.sizes.value = ""  # they were in another unit
        shown.workload = sidebar.workload
        shown.recorded = bench.recorded(sidebar.analysis.value)
        shown.live = shown.live.iloc[:0]
        shown.options = {}

    def _measure(self, options: dict[str, Any]) -> None:
        def show(curves: pd.DataFrame, state: str = "Measuring. Leave the machine idle meanwhile.") -> None:
            if self._measurement is measurement:
                self._shown.live = curves
                self._state = state
                self._summarise()
                self._redraw()

        def end(curves: pd.DataFrame, state: str) -> None:
            show(curves, state + " No GPU took part." * (len(curves) > 0 and GPU not in set(curves["contestant"])))
            if self._measurement is measurement:
                self._measurement = None

        def has_finished(curves: pd.DataFrame) -> None:
            end(curves, f"Measured {counted(len(curves), 'point')}.{left_out(curves, options['sizes'])}")

        def has_stopped() -> None:
            measurement.catch_up()
            end(self._shown.live, f"Stopped after {counted(len(self._shown.live), 'point')}.")

        self._measurement = measurement = Measurement(self._shown.workload.analysis, options, show)
        self._shown.options = options
        show(self._shown.live.iloc[:0])
        self._runner.submit("Measuring", measurement.work, has_finished, measurement.catch_up, on_stop=has_stopped)

    def _summarise(self, advice: str = "") -> None:
        shown = self._shown
        verdicts = {run: verdict(curves, shown.workload.unit) for run, curves in shown.runs.items()}
        parts = [markup.headline(f"{run}: {text}") for run, text in verdicts.items() if text]
        parts.append(markup.hint(advice or self._state or "Press Run to measure this machine."))
        for run, curves in shown.runs.items():
            if wrong := len(curves) - len(right_answers(curves)):
                parts.append(
                    markup.error(f"{run}: a wrong answer at {counted(wrong, 'point')}, marked ✗ and not counted.")
                )
        self._summary.value = "".join(parts)
