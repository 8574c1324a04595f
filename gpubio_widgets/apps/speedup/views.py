"""The tabs that show the curves and the points behind them."""

import ipywidgets
import pandas as pd

from gpubio.runtime.errors import counted
from gpubio_widgets.apps.speedup import plots
from gpubio_widgets.apps.speedup.comparison import speedups
from gpubio_widgets.apps.speedup.shown import (
    LIVE,
    NOT_RECORDED,
    RECORDED,
    Shown,
    duration,
    overtaking,
    provenance,
    rounded,
)
from gpubio_widgets.shell import markup, theme
from gpubio_widgets.shell.panes import Page, PlotPane

NOTHING_YET = {LIVE: "Not measured yet.", RECORDED: NOT_RECORDED}


class CurvesView:
    title = "Curves"

    def __init__(self, page: Page, shown: Shown) -> None:
        self._shown = shown
        self.headings = {run: ipywidgets.HTML() for run in (LIVE, RECORDED)}
        self.panes = {
            (run, measure): PlotPane(page, f"{name}-{measure}")
            for measure in ("time", "speedup")
            for run, name in ((LIVE, "live"), (RECORDED, "recorded"))
        }
        self._drawn: dict[PlotPane, tuple[pd.DataFrame, tuple[str, str], tuple[plots.Limits, ...]]] = {}
        layout = {"grid_template_columns": "repeat(2, minmax(0, 1fr))", "grid_gap": "0 14px", "overflow": "visible"}
        grid = ipywidgets.GridBox([*self.headings.values(), *self.panes.values()], layout=layout)
        hint = (
            "A point is a median, and its bar runs from the fastest repeat to the slowest. A speed-up is a ratio "
            "within one machine's run, so it ends where the slower side reached the time limit."
        )
        legend = markup.legend(plots.COLOURS | {"the GPU overtakes all threads": theme.ORANGE})
        self.widget = ipywidgets.VBox([ipywidgets.HTML(legend), grid, ipywidgets.HTML(markup.hint(hint))])

    def draw(self) -> None:
        shown = self._shown
        runs = self._shown.runs
        for run, curves in runs.items():
            self.headings[run].value = markup.headline(run) + markup.hint(provenance(curves) or NOTHING_YET[run])
        sizes = [shown.options.get("sizes", ()), *(curves["size"] for curves in runs.values())]
        x = plots.limits(sizes, (min(shown.workload.sizes), max(shown.workload.sizes)))
        times = {run: plots.time_points(curves) for run, curves in runs.items()}
        ratios = {run: plots.speedup_points(curves, shown.against) for run, curves in runs.items()}
        self._draw_row("time", times, "Time, seconds", x, (0.001, 1))
        self._draw_row("speedup", ratios, f"Speed-up over {shown.against}", x, (1, 100))

    def _draw_row(
        self, measure: str, points: dict[str, pd.DataFrame], label: str, x: plots.Limits, otherwise: plots.Limits
    ) -> None:
        """Both machines on the same axes, so that the eye can compare them."""
        y = plots.limits([each[end] for each in points.values() for end in ("low", "high")], otherwise)
        labels = self._shown.workload.unit, label
        for run, curves in self._shown.runs.items():
            pane = self.panes[run, measure]
            before = self._drawn.get(pane)
            if before is not None and before[0] is curves and before[1:] == (labels, (x, y)):
                continue
            plot = plots.curves(points[run], overtaking(curves), *labels, x, y)
            if before is not None and before[1] == labels:
                pane.reframe(plot)
            else:
                pane.show(plot)
            self._drawn[pane] = curves, labels, (x, y)


class PointsView:
    title = "Points"

    def __init__(self, shown: Shown) -> None:
        self._shown = shown
        self.widget = ipywidgets.HTML()

    def draw(self) -> None:
        parts = []
        for run, curves in self._shown.runs.items():
            parts.append(markup.headline(run, provenance(curves) or NOTHING_YET[run]))
            if not curves.empty:
                parts.append(markup.table(self._rows(curves), height=300) + "<br>")
        self.widget.value = "".join(parts)

    def _rows(self, curves: pd.DataFrame) -> pd.DataFrame:
        against = self._shown.against
        ratios = {
            (each.size, each.contestant): f"{rounded(each.speedup)}×"
            for each in speedups(curves, against).itertuples()
            if each.is_right
        }
        rows = [
            (
                f"{each.size:,}",
                each.contestant,
                duration(each.seconds),
                f"{duration(each.fastest)} to {duration(each.slowest)}, {counted(each.repeats, 'run')}",
                ratios.get((each.size, each.contestant), "–"),
                "checked" if each.is_right else "✗ WRONG",
            )
            for each in curves.sort_values("size", kind="stable").itertuples()
        ]
        size = f"Size, {self._shown.workload.unit}"
        return pd.DataFrame(rows, columns=[size, "Contestant", "Median", "Spread", f"Over {against}", "Answer"])
