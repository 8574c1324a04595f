"""The measurement on screen, and the words for it."""

import threading
from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

from gpubio import bench
from gpubio_widgets.plots import speedup as plots
from gpubio_widgets.plots.speedup import ALL_THREADS, BASELINE, GPU, ONE_THREAD, amount
from gpubio_widgets.shell import (
    Outcome,
    Planned,
    Progress,
    Request,
    Running,
    State,
    Summary,
    Update,
    counted,
    python_call,
    warning,
)

LIVE = "This machine"
RECORDED = "Recorded H100"
RENTED = (ALL_THREADS, GPU)
"""A machine is paid for whole, so only these contestants have a price."""
MAX_SECONDS_TO_DRAW = 3


class Race(NamedTuple):
    """What is known about an analysis before this machine is measured."""

    workload: Any
    """A row of ``bench.workloads``."""
    recorded: pd.DataFrame
    no_points: pd.DataFrame


class SpeedupState(State[pd.DataFrame]):
    data: Race
    press_run = "Nothing has been measured yet. Press Run first."

    def __init__(self) -> None:
        super().__init__()
        self.against = BASELINE
        self._points_found = 0
        self._is_drawn = threading.Event()

    def read(self, request: Request, progress: Progress) -> Race:
        analysis = request.data["analysis"].value
        workload = next(row for row in bench.workloads().itertuples() if row.analysis == analysis)
        recorded = bench.recorded(analysis)
        return Race(workload, recorded, recorded.iloc[:0])

    def plan(self, request: Request, data: Race, progress: Progress) -> None:
        """A measurement has no plan."""

    def estimate(self, request: Request, plan: None, progress: Progress) -> None:
        """Without an estimate, only Run starts a measurement."""

    def run(self, planned: Planned, progress: Progress) -> pd.DataFrame:
        """Drawing takes a core and Python's lock, so the worker waits at each new point until it has been drawn."""
        self._points_found = 0

        def report(update: Update) -> None:
            progress(update)
            points = len(update.early_results.get("curves", ()))
            if points > self._points_found:
                self._points_found = points
                self._is_drawn.clear()
                self._is_drawn.wait(MAX_SECONDS_TO_DRAW)
                progress(update)

        return bench.curves(planned.data.workload.analysis, **planned.request.keywords(bench.curves), progress=report)

    def note_drawn(self) -> None:
        if len(self.early.get("curves", ())) >= self._points_found:
            self._is_drawn.set()

    def partial_result(self, running: Running) -> pd.DataFrame | None:
        return running.early.get("curves")

    def describe_plan(self, planned: Planned) -> Summary:
        hint = "" if self.running is None else "Measuring. Leave the machine idle meanwhile."
        return self._verdicts(hint)

    def describe_outcome(self, outcome: Outcome[pd.DataFrame]) -> Summary:
        curves = outcome.result
        sentences = [f"Measured {counted(len(curves), 'point')}."]
        if not outcome.is_partial:
            sentences.append(_left_out(curves, outcome.request.options["sizes"]))
        if len(curves) and GPU not in set(curves["contestant"]):
            sentences.append("No GPU took part.")
        return self._verdicts(" ".join(filter(None, sentences)))

    def python(self, outcome: Outcome[pd.DataFrame]) -> str:
        analysis = outcome.request.data["analysis"]
        keywords = outcome.request.shown_keywords(bench.curves)
        call = python_call("curves = bench.curves", bench.curves, analysis, **keywords)
        return f"from gpubio import bench\n\n{call}\nrecorded = bench.recorded({analysis.code})"

    @property
    def unit(self) -> str:
        return self.data.workload.unit

    @property
    def live(self) -> pd.DataFrame | None:
        """This machine's points: those of the run under way, or else those of the last."""
        return self.result if self.running is None else self.early.get("curves")

    @property
    def runs(self) -> dict[str, pd.DataFrame]:
        return {LIVE: self.data.no_points if self.live is None else self.live, RECORDED: self.data.recorded}

    def _verdicts(self, hint: str) -> Summary:
        verdicts = []
        warnings = []
        for run, curves in self.runs.items():
            if plots.raced_sizes(curves):
                verdicts.append(f"{run}: {_verdict(curves, self.unit)}")
            if wrong := len(curves) - len(plots.right_answers(curves)):
                warnings.append(
                    warning(f"{run}: a wrong answer at {counted(wrong, 'point')}, marked ✗ and not counted.")
                )
        return Summary(" ".join(verdicts), [hint], warnings)


def provenance(curves: pd.DataFrame) -> str:
    if curves.empty:
        return "Not measured yet."
    # The other contestants' hardware is a part of these.
    widest = curves[curves["contestant"].isin(RENTED)]
    hardware = (curves if widest.empty else widest)["hardware"].unique()
    return f"{'; '.join(hardware)}; gpubio {', '.join(curves['version'].astype(str).unique())}"


def _left_out(curves: pd.DataFrame, sizes: Iterable[int]) -> str:
    """What a finished run lacks altogether. Only these two contestants take part on every machine."""
    absent = [f"“{name}”" for name in (BASELINE, ONE_THREAD) if name not in set(curves["contestant"])]
    if skipped := set(sizes) - set(curves["size"]):
        absent.append(counted(len(skipped), "size"))
    return f"The time limit left out {' and '.join(absent)}: raise it to see more." if absent else ""


def _verdict(curves: pd.DataFrame, unit: str) -> str:
    sizes = plots.raced_sizes(curves)
    size = plots.overtaking_size(curves)
    if size is None:
        return f"The GPU has no clear lead over all threads at {amount(sizes[-1], unit)}."
    if size <= sizes[0]:
        return f"The GPU beats all threads from the smallest size, {amount(sizes[0], unit)}."
    return f"The GPU overtakes all threads at about {amount(float(f'{size:.2g}'), unit)}."
