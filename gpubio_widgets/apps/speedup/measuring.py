"""Running ``bench.curves`` so that drawing its points does not slow the runs that it times."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from gpubio import bench
from gpubio.runtime.jobs.progress import Update

MAX_SECONDS_TO_DRAW = 3


class Measurement:
    """Drawing takes a core and Python's lock, so the worker waits at each new point until ``draw`` has had it."""

    def __init__(self, analysis: str, options: Mapping[str, Any], draw: Callable[[pd.DataFrame], object]) -> None:
        self._analysis = analysis
        self._options = options
        self._draw = draw
        self._so_far: pd.DataFrame | None = None
        self._is_drawn = threading.Event()
        self._is_drawn.set()

    def work(self, progress: Callable[[Update], None]) -> pd.DataFrame:
        """On the worker."""

        def report(update: Update) -> None:
            table = update.early_results.get("curves")
            if table is not None and len(table) > (0 if self._so_far is None else len(self._so_far)):
                self._so_far = table
                self._is_drawn.clear()
                progress(update)
                self._is_drawn.wait(MAX_SECONDS_TO_DRAW)
            progress(update)

        return bench.curves(self._analysis, **self._options, progress=report)

    def catch_up(self, _update: Update | None = None) -> None:
        """On the loop."""
        if not self._is_drawn.is_set():
            try:
                self._draw(self._so_far)
            finally:
                self._is_drawn.set()
