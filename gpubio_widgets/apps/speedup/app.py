"""The speed-up app, which joins its sidebar, its state and its tabs."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from gpubio_widgets.apps.speedup import tabs
from gpubio_widgets.apps.speedup.controls import Sidebar
from gpubio_widgets.apps.speedup.state import SpeedupState
from gpubio_widgets.shell import App, Request


class SpeedupApp(App):
    """Race a plain baseline, one thread, all threads and the GPU, beside the same race recorded on an H100.

    ``analysis``, ``sizes`` and ``options`` are the controls' first values, as for ``gpubio.bench.curves``.
    """

    _state: SpeedupState
    _drawing_share = 1.0  # the worker waits for each point to be drawn

    def __init__(self, analysis: str = "coexpression", *, sizes: Iterable[int] | None = None, **options: Any) -> None:
        state = SpeedupState()
        super().__init__(state)
        self._sidebar = Sidebar(analysis, options | {"sizes": None if sizes is None else list(sizes)})
        self._sidebar.analysis.observe(self._runner.on_loop(self._analysis_chosen), "value")
        page = self._page
        price = tabs.PriceTab(page, state)
        self._assemble(
            "Speed-up curves",
            "How much faster, than what, and from which size?",
            self._sidebar.widgets(),
            [
                tabs.CurvesTab(page, state),
                tabs.PointsTab(page, state),
                price,
                tabs.PublishedTab(page, state),
                tabs.export_tab(page, state, price),
            ],
        )

    @property
    def result(self) -> pd.DataFrame | None:
        """This machine's points, as ``bench.curves`` gives them, or None before the first measurement has ended."""
        return self._state.result

    def _request(self) -> Request:
        self._state.against = self._sidebar.against.value
        return self._sidebar.request()

    def _on_refresh(self) -> None:
        self._state.note_drawn()

    def _analysis_chosen(self) -> None:
        if self._state.running is not None:
            self._runner.cancel()
        self._sidebar.options.set("sizes", None)  # they were in another unit
