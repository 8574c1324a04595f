"""The tabs: the curves, the points behind them, what they cost, and what others have published."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import ipywidgets
import pandas as pd

from gpubio_widgets.apps.speedup.state import LIVE, RECORDED, RENTED, SpeedupState, provenance
from gpubio_widgets.plots import speedup as plots
from gpubio_widgets.plots.base import Figure, theme
from gpubio_widgets.plots.speedup import ALL_THREADS, GPU, precise_duration, rounded
from gpubio_widgets.shell import Export, ExportTab, Page, PlotPane, Tab, controls, counted, markup, table_export

CURVES_HINT = (
    "A point is a median, and its bar runs from the fastest repeat to the slowest. A speed-up is a ratio within one "
    "machine's run, so it ends where the slower side reached the time limit."
)
PRICE_HINT = (
    "The prices are examples, not quotes: type your own, for an hour, in any one currency. This table compares "
    "different machines, and assumes that each is kept busy with such jobs."
)
# The label and the example price of each machine that can be rented.
MACHINES = {
    (LIVE, ALL_THREADS): ("This machine's CPU", 0.1),
    (LIVE, GPU): ("The same with its GPU", 1.0),
    (RECORDED, ALL_THREADS): ("The H100's host alone", 0.8),
    (RECORDED, GPU): ("The H100 with its host", 4.0),
}


class Paper(NamedTuple):
    subject: str
    citation: str
    work: str
    figures: list[tuple[str, str]]


PAPERS = [
    Paper(
        "Multifactor dimensionality reduction, 2009",
        "Sinnott-Armstrong, Greene, Cancare and Moore (2009), BMC Research Notes 2:149, doi:10.1186/1756-0500-2-149",
        "All triples of 1,000 SNPs in 1,600 people.",
        [
            ("One GeForce GTX 280", "193 s"),
            ("C++ on a cluster, 150 cores", "69 s"),
            ("Their GPU workstation against Java MDR on 8 cores", "160 times as fast"),
        ],
    ),
    Paper(
        "Co-expression networks (FastGCN), 2015",
        "Liang, Zhang, Jin and Zhu (2015), PLoS ONE 10(1):e0116776, doi:10.1371/journal.pone.0116776",
        "A threshold network of 16,000 genes in 590 individuals.",
        [
            ("Tesla K20c, all genes", "8.0 s; about 80 times as fast as R on one thread"),
            ("Tesla K20c, half the genes filtered out", "2.1 s; over 63 times as fast as R on one thread"),
        ],
    ),
    Paper(
        "Probabilistic Boolean networks, 2016",
        "Mizera, Pang and Yuan (2016)",
        "Steady-state probabilities by the two-state rule.",
        [("Tesla K80 against their sequential program", "231 to 345 times as fast")],
    ),
]
PUBLISHED_HINT = (
    "History, not gpubio's results: other programs, on the hardware of their day, each against a baseline of its "
    "authors' choosing. Dividing one of these times by one of ours would mostly measure the years in between."
)


class _BothMachinesTab(Tab[SpeedupState]):
    """A tab that has the recorded run to show, even before this machine is measured."""

    is_live = True

    def depends_on(self) -> tuple[object, ...]:
        return (self.state.data, self.state.live, self.state.against)

    def why_empty(self) -> str:
        return "Loading…" if self.state.data is None else ""


class CurvesTab(_BothMachinesTab):
    title = "Curves"

    def __init__(self, page: Page, state: SpeedupState) -> None:
        super().__init__(page, state)
        names = {LIVE: "live", RECORDED: "recorded"}
        self._headings = {run: ipywidgets.HTML() for run in names}
        self._times = {run: PlotPane(page, f"{name}-time") for run, name in names.items()}
        self._speedups = {run: PlotPane(page, f"{name}-speedup") for run, name in names.items()}
        self._shown: dict[PlotPane, tuple[pd.DataFrame, list[object]]] = {}
        layout = {"grid_template_columns": "repeat(2, minmax(0, 1fr))", "grid_gap": "0 14px", "overflow": "visible"}
        cells = [*self._headings.values(), *self._times.values(), *self._speedups.values()]
        legend = ipywidgets.HTML(markup.legend(plots.COLOURS | {plots.OVERTAKING: theme.ORANGE}))
        grid = ipywidgets.GridBox(cells, layout=layout)
        self.body.children = [legend, grid, ipywidgets.HTML(markup.hint(CURVES_HINT))]

    def draw(self) -> None:
        runs = self.state.runs
        for run, other in ((LIVE, RECORDED), (RECORDED, LIVE)):
            self._headings[run].value = markup.headline(run) + markup.hint(provenance(runs[run]))
            shared: dict[str, Any] = {"beside": runs[other], "title": "", "legend": False}
            speedups = plots.speedups(runs[run], against=self.state.against, **shared)
            self._update(self._times[run], plots.times(runs[run], **shared), runs[run])
            self._update(self._speedups[run], speedups, runs[run])

    def _update(self, pane: PlotPane, figure: Figure, curves: pd.DataFrame) -> None:
        """A measurement waits for this at every point, so a figure with the same curves and axes is left as it is."""
        options = figure.opts.get("plot", backend="bokeh").kwargs
        axes = [options[name] for name in ("xlim", "ylim", "ylabel")]
        shown_curves, shown_axes = self._shown.get(pane, (None, None))
        if curves is not shown_curves or axes != shown_axes:
            self._shown[pane] = (curves, axes)
            pane.update(figure)


class PointsTab(_BothMachinesTab):
    title = "Points"

    def __init__(self, page: Page, state: SpeedupState) -> None:
        super().__init__(page, state)
        self._text = ipywidgets.HTML()
        self.body.children = [self._text]

    def draw(self) -> None:
        parts = []
        for run, curves in self.state.runs.items():
            parts.append(markup.headline(run, provenance(curves)))
            if not curves.empty:
                parts.append(markup.table(self._rows(curves), height=300) + "<br>")
        self._text.value = "".join(parts)

    def _rows(self, curves: pd.DataFrame) -> pd.DataFrame:
        against = self.state.against
        speedups = plots.right_answers(plots.speedup_table(curves, against))
        ratios = {(row.size, row.contestant): f"{rounded(row.speedup)}×" for row in speedups.itertuples()}
        rows = [
            (
                f"{row.size:,}",
                row.contestant,
                precise_duration(row.seconds),
                f"{precise_duration(row.fastest)} to {precise_duration(row.slowest)}, {counted(row.repeats, 'run')}",
                ratios.get((row.size, row.contestant), "–"),
                "checked" if row.is_right else "✗ WRONG",
            )
            for row in curves.sort_values("size", kind="stable").itertuples()
        ]
        size = f"Size, {self.state.unit}"
        return pd.DataFrame(rows, columns=[size, "Contestant", "Median", "Spread", f"Over {against}", "Answer"])


class PriceTab(_BothMachinesTab):
    title = "Price"

    def __init__(self, page: Page, state: SpeedupState) -> None:
        super().__init__(page, state)
        wide = {"style": {"description_width": "150px"}, "layout": {"width": "290px"}}
        self._prices = {
            machine: ipywidgets.BoundedFloatText(price, min=0.001, max=1e9, step=0.1, description=label, **wide)
            for machine, (label, price) in MACHINES.items()
        }
        self._size = ipywidgets.Dropdown(description="Size of the job", **wide)
        self._text = ipywidgets.HTML()
        self.redraw_on(*self._prices.values(), self._size)
        self.body.children = [
            ipywidgets.HTML(markup.hint(PRICE_HINT)),
            markup.heading("Price of an hour"),
            *self._prices.values(),
            markup.heading("Price to performance"),
            self._size,
            self._text,
        ]

    def draw(self) -> None:
        table = self.costs()
        cost = table["cost_of_1000_jobs"]
        rows = {
            "Machine": [MACHINES[machine][0] for machine in zip(table["run"], table["contestant"], strict=True)],
            "One job": table["seconds"].map(precise_duration),
            "Cost of 1,000 jobs": cost.map(rounded),
            "Jobs per unit of money": (1000 / cost).map(rounded),
        }
        hint = "The best value is shaded. A machine that did not run this size, or got it wrong, is left out."
        shown = markup.table(pd.DataFrame(rows), bars=list(cost.min() / cost), marked=int(cost.argmin()))
        self._text.value = shown + markup.hint(hint)

    def costs(self) -> pd.DataFrame:
        """What jobs of the chosen size cost on each machine."""
        self._offer_sizes()
        rows = [
            (run, row.contestant, row.hardware, row.size, row.seconds, self._prices[run, row.contestant].value)
            for run, curves in self.state.runs.items()
            for row in plots.right_answers(curves).itertuples()
            if row.size == self._size.value and row.contestant in RENTED
        ]
        table = pd.DataFrame(rows, columns=["run", "contestant", "hardware", "size", "seconds", "price_an_hour"])
        return table.assign(cost_of_1000_jobs=1000 * table["seconds"] * table["price_an_hour"] / 3600)

    def _offer_sizes(self) -> None:
        """The size that is chosen at first is the largest of those that the most machines ran."""
        machines: Counter[int] = Counter()
        for run, curves in self.state.runs.items():
            machines.update(plots.right_answers(curves[curves["contestant"].isin(RENTED)])["size"])
            controls.set_visible(self._prices[run, GPU], GPU in set(curves["contestant"]))
        options = tuple((plots.amount(size, self.state.unit), size) for size in sorted(machines))
        if options != self._size.options:
            self._size.options = options
            self._size.value = max(machines, key=lambda size: (machines[size], size))


class PublishedTab(Tab[SpeedupState]):
    title = "Published"
    shows_result = False

    def draw(self) -> None:
        if not self.body.children:
            self.body.children = [ipywidgets.HTML(markup.hint(PUBLISHED_HINT) + "".join(map(_account, PAPERS)))]


def export_tab(page: Page, state: SpeedupState, price: PriceTab) -> ExportTab:
    def speedups() -> Export:
        table = plots.speedup_table(state.need_result(), state.against)
        return table_export("speedups", table.assign(against=state.against))

    exports: dict[str, Callable[[], Export]] = {
        "Times": lambda: table_export("curves", state.need_result()),
        "Speed-ups": speedups,
        "Recorded times": lambda: table_export("recorded", state.runs[RECORDED]),
        "Prices": lambda: table_export("prices", price.costs()),
    }
    return ExportTab(page, state, exports, "", hint="Tables are tab-separated.")


def _account(paper: Paper) -> str:
    rows = pd.DataFrame(paper.figures, columns=["What they ran", "What they reported"])
    return "<br>" + markup.headline(paper.subject, paper.work) + markup.table(rows) + markup.hint(f"{paper.citation}.")
