"""The tabs that run an analysis of their own: at once if it is quick, and otherwise at the press of a button."""

import functools
from collections.abc import Callable

import ipywidgets
import pandas as pd

from gpubio import pbn
from gpubio_widgets import plots
from gpubio_widgets.apps.pbn.state import Call, PbnState, Prepared
from gpubio_widgets.apps.pbn.tabs.steady_state import ROWS_ON_A_PAGE, four_decimals
from gpubio_widgets.plots.pbn.charts import clamp_labels
from gpubio_widgets.shell import (
    MAX_SECONDS_UNASKED,
    Column,
    Estimate,
    Kept,
    Page,
    PlotPane,
    Progress,
    SortableTable,
    Tab,
    TabJob,
    controls,
    counted,
    describe_estimate,
    markup,
)

MOST_SCREEN_SECONDS_UNASKED = 3
MOST_ATTRACTOR_NODES_UNASKED = 16


class AnalysisTab(Tab[PbnState]):
    """A subclass gives ``_offer`` and ``_draw_result``, and puts what shows its result in ``self._figures``."""

    shows_result = False

    def __init__(self, page: Page, state: PbnState, function: Callable[..., pbn.Result], action: str) -> None:
        super().__init__(page, state)
        self._function = function
        self._job = TabJob[pbn.Result](self, self.title, action)
        self._started: Call | None = None
        self._text = ipywidgets.HTML()
        self._figures = ipywidgets.VBox(layout={"overflow": "visible"})
        self.body.children = [self._text, self._job.button, self._figures]

    def depends_on(self) -> tuple[object, ...]:
        prepared = self.state.prepared
        call = self.state.call_of(self._function)
        return (call, call and call.request.job, prepared and prepared.layout)

    def why_empty(self) -> str:
        return "" if self.state.prepared is not None else "This appears once the controls have been accepted."

    def draw(self) -> None:
        call = self.state.call_of(self._function)
        prepared = self.state.prepared
        assert call is not None
        assert prepared is not None
        result = self.state.result_of(self._function)
        controls.set_visible(self._figures, result is not None)
        if result is None:
            self._offer(call, prepared)
        else:
            self._job.forget()
            notes = markup.notes(map(self.page.runner.reword, result.run.notes))
            self._text.value = markup.headline(repr(result)) + notes
            self._draw_result(result, call, prepared)

    def stop_if_not_asked_for(self) -> None:
        """Work for settings that have since changed would hold up everything else, even while the tab is closed."""
        if self.state.request is not None and self._started not in (None, self.state.call_of(self._function)):
            self._started = None
            self._job.forget()

    def _start(self, call: Call, offer: str, *, unasked: bool) -> None:
        self._text.value = markup.hint(offer)
        self._started = call
        self._job.get(call, functools.partial(self.state.carry_out, call), unasked=unasked)

    def _offer(self, call: Call, prepared: Prepared) -> None:
        """Say what the analysis would do, through ``_start``."""
        raise NotImplementedError

    def _draw_result(self, result: pbn.Result, call: Call, prepared: Prepared) -> None:
        raise NotImplementedError


def _side_by_side(pane: PlotPane, table: SortableTable) -> ipywidgets.HBox:
    """In a narrow window the table moves below the plot."""
    pane.layout.width = "auto"
    pane.layout.flex = "1 1 360px"
    table.layout.flex = "1 1 400px"
    pane.layout.min_width = "0"
    table.layout.min_width = "0"
    return ipywidgets.HBox(
        [pane, table], layout={"flex_flow": "row wrap", "align_items": "flex-start", "overflow": "visible"}
    )


class ScreenTab(AnalysisTab):
    title = "Screen"

    def __init__(self, page: Page, state: PbnState) -> None:
        super().__init__(page, state, pbn.screen, "Run the screen")
        self._timing = TabJob[Estimate](self, "Timing the screen")
        self._ranked = Kept[pd.DataFrame]()
        self._labels: dict[str, str] = {}
        self._hint = ipywidgets.HTML()
        self._pane = PlotPane(page, "screen")
        columns = [
            Column("rank", "Rank"),
            Column("clamp", "Clamp", lambda clamp: self._labels[clamp]),
            Column("probability", "P", four_decimals, largest_first=True),
            Column("change", "Change", lambda change: "–" if pd.isna(change) else f"{change:+.4f}", largest_first=True),
            Column("status", "Status"),
        ]
        self._table = SortableTable(
            page, columns, ["clamp", "status"], on_change=self.redraw, size=ROWS_ON_A_PAGE, sort_by="rank"
        )
        self._figures.children = [self._hint, _side_by_side(self._pane, self._table)]
        self.body.children = [*self.body.children, self._timing.button]

    def _offer(self, call: Call, prepared: Prepared) -> None:
        nodes = len(call.model.nodes) - len(call.options["clamp"] or {})
        if not nodes:
            self._text.value = markup.hint("Every node is in “Clamped”, so there is none left to screen.")
            return
        readout = call.options["queries"]
        offer = f"This knocks out and forces on {counted(nodes, 'node')} in turn, and watches {readout}."
        self._text.value = markup.hint(offer)
        job = call.request.job

        def estimate_screen(progress: Progress) -> Estimate:
            plan = pbn.plan_screen(call.model, **call.request.keywords(pbn.plan_screen), progress=False)
            return plan.estimate(progress=progress)

        estimate = self._timing.get((call, job), estimate_screen)
        if estimate is not None:
            is_quick = job.is_plain and estimate.seconds <= MOST_SCREEN_SECONDS_UNASKED
            self._start(call, f"{offer} {describe_estimate(estimate, job)}", unasked=is_quick)

    def _draw_result(self, result: pbn.Result, call: Call, prepared: Prepared) -> None:
        self._timing.forget()
        self._hint.value = markup.hint(
            f"The clamps are ranked by how far they move {call.options['queries']}, and those that decide it outright "
            "come last. The plot follows the table, and its black ticks mark the ends of each interval."
        )
        ranked = self._ranked.get(result, lambda: _with_ranks(result.table))
        self._labels = clamp_labels(ranked["clamp"])
        self._table.fill(ranked)
        if self._table.visible.empty:
            self._pane.say("No clamp matches the filter.")
        else:
            self._pane.show(plots.pbn.screen(result, clamps=self._table.visible["clamp"]))


def _with_ranks(screen: pd.DataFrame) -> pd.DataFrame:
    rows = screen.sort_values("status", key=lambda status: status == "clamped", kind="stable")
    return rows.assign(rank=range(1, len(rows) + 1))


class TimeCourseTab(AnalysisTab):
    title = "Time course"

    def __init__(self, page: Page, state: PbnState) -> None:
        super().__init__(page, state, pbn.time_course, "Follow it")
        self._steps = controls.menu("Steps", "How long to follow the network.", [50, 100, 500, 2000, 10_000])
        self._steps.style.description_width = "initial"
        self._steps.layout.width = "150px"
        self._steps.observe(page.runner.on_loop(self._steps_chosen), "value")
        self._hint = ipywidgets.HTML()
        self._curve = PlotPane(page, "course")
        self._heatmap = PlotPane(page, "course-map")
        self._figures.children = [self._hint, self._curve, self._heatmap]
        self.body.children = [self._steps, *self.body.children]

    def depends_on(self) -> tuple[object, ...]:
        request = self.state.request
        return (*super().depends_on(), request and request.options.get("readout"))

    def _steps_chosen(self) -> None:
        self.state.time_course_steps = self._steps.value
        self.page.refresh()

    def _offer(self, call: Call, prepared: Prepared) -> None:
        estimate = None if self.state.planned is None else self.state.planned.estimate
        is_quick = estimate is not None and estimate.seconds <= MAX_SECONDS_UNASKED
        self._start(call, "This follows a population of cells from the start.", unasked=is_quick)

    def _draw_result(self, result: pbn.Result, call: Call, prepared: Prepared) -> None:
        start = "at the file's initial levels" if call.model.initial_levels else "at random"
        self._hint.value = markup.hint(
            f"This is the share of cells with each node on. They start {start}, unless “Start” under “More options” "
            "says otherwise."
        )
        self._curve.show(plots.pbn.time_course(result, queries=call.request.options["readout"]))
        self._heatmap.show(plots.pbn.time_course_heatmap(result, queries=prepared.layout.nodes))


class AttractorsTab(AnalysisTab):
    title = "Attractors"

    def __init__(self, page: Page, state: PbnState) -> None:
        super().__init__(page, state, pbn.attractors, "Find the attractors")
        self._rows = Kept[pd.DataFrame]()
        self._pane = PlotPane(page, "attractors")
        columns = [
            Column("attractor", "Attractor"),
            Column("kind", "Kind"),
            Column("size", "States", lambda size: "–" if pd.isna(size) else f"{size:,.0f}", largest_first=True),
            Column("basin", "Basin", lambda share: "–" if pd.isna(share) else f"{share:.2%}", largest_first=True),
        ]
        self._table = SortableTable(page, columns, ["kind"], on_change=self.redraw, size=12, sort_by="attractor")
        hint = "An attractor's basin is the share of starts that reach it. The plot follows the table."
        self._figures.children = [ipywidgets.HTML(markup.hint(hint)), _side_by_side(self._pane, self._table)]

    def _offer(self, call: Call, prepared: Prepared) -> None:
        offer = "This finds the sets of states that the network never leaves without noise. A large network is sampled."
        self._start(call, offer, unasked=prepared.free_nodes <= MOST_ATTRACTOR_NODES_UNASKED)

    def _draw_result(self, result: pbn.Result, call: Call, prepared: Prepared) -> None:
        self._table.fill(self._rows.get(result, lambda: result.table))
        numbers = self._table.visible["attractor"].tolist()
        if numbers:
            self._pane.show(plots.pbn.attractors(result, nodes=prepared.layout.nodes, numbers=numbers))
        else:
            self._pane.say("No attractor matches the filter.")
