"""The tabs that run an analysis of their own: at once if it is quick, and otherwise at the press of a button."""

import ipywidgets
import pandas as pd

from gpubio import pbn
from gpubio_widgets.apps.pbn import plots, wiring_plot
from gpubio_widgets.apps.pbn.session import Call, Plan
from gpubio_widgets.apps.pbn.shown import Shown
from gpubio_widgets.shell import controls, markup
from gpubio_widgets.shell.app import MAX_SECONDS_UNASKED
from gpubio_widgets.shell.panes import Page, PlotPane

MOST_CLAMPS_DRAWN = 30
MOST_ATTRACTORS_DRAWN = 24
MOST_TIMES = 100
MOST_NODES_UNASKED = 16


class _AnalysisView:
    title: str

    def __init__(self, page: Page, shown: Shown, action: str, panes: list[str], *own: ipywidgets.Widget) -> None:
        self._shown = shown
        self._runner = page.runner
        self._action = action
        self._text = ipywidgets.HTML()
        self._panes = [PlotPane(page, name) for name in panes]
        self.button = ipywidgets.Button(description=action, button_style="primary", layout={"width": "auto"})
        self.button.on_click(page.runner.on_loop(self._start))
        for control in own:
            control.style.description_width = "initial"
            control.observe(page.runner.on_loop(self.draw), "value")
        self.widget = ipywidgets.VBox([ipywidgets.HBox([*own, self.button]), self._text, *self._panes])
        self.widget.add_class(f"gpubio-{panes[0]}")

    def _call(self, plan: Plan) -> Call:
        raise NotImplementedError

    def _offer(self, plan: Plan) -> tuple[str, bool]:
        """What the analysis would do, and whether it is quick."""
        raise NotImplementedError

    def _draw_table(self, plan: Plan, table: pd.DataFrame) -> str:
        """Fill the panes, and return the HTML that explains them."""
        raise NotImplementedError

    def draw(self) -> None:
        plan = self._shown.plan
        result = None if plan is None else self._shown.result_of(self._call(plan))
        controls.set_visible(self.button, plan is not None and result is None)
        if plan is None:
            return
        if result is not None:
            key = self._draw_table(plan, result.table)
            self._text.value = markup.headline(repr(result)) + markup.notes(result.run.notes) + key
            return
        offer, is_quick = self._offer(plan)
        self._text.value = markup.hint(offer)
        for pane in self._panes:
            pane.say("")
        if is_quick:
            self._start()

    def _start(self) -> None:
        if self._shown.plan is None:
            return
        call = self._call(self._shown.plan)

        def is_asked_for() -> bool:
            return self._shown.plan is not None and self._call(self._shown.plan) == call

        def finish(result: pbn.Result) -> None:
            if is_asked_for():
                self._shown.finished[call.analysis.__name__] = call, result
                self.draw()

        self._runner.submit(
            self.title, call, finish, still_wanted=lambda: is_asked_for() and not self._shown.result_of(call)
        )


class ScreenView(_AnalysisView):
    title = "Screen"

    def __init__(self, page: Page, shown: Shown) -> None:
        super().__init__(page, shown, "Run the screen", ["screen"])

    def _call(self, plan: Plan) -> Call:
        return plan.call(pbn.screen, queries=plan.readout)

    def _offer(self, plan: Plan) -> tuple[str, bool]:
        what = f"Knocks out and forces on each of {plan.screened_nodes:,} nodes in turn, and watches {plan.readout}."
        placement = plan.request.placement
        estimate = plan.screen_estimate
        is_quick = placement.is_plain and plan.screened_nodes > 0 and estimate.seconds <= 3
        return f"{what} {placement.describe(estimate)}.", is_quick

    def _draw_table(self, plan: Plan, table: pd.DataFrame) -> str:
        table = table.dropna()  # the notes tell of clamps without figures
        if table.empty:
            return ""
        others = table[~table["clamp"].isin([f"{plan.readout}={value}" for value in (0, 1)])]
        rows = (table if others.empty else others).head(MOST_CLAMPS_DRAWN)
        self._panes[0].show(plots.ranked_screen(rows))
        hint = f"The clamps of other nodes that move {plan.readout} most. Black ticks mark each interval's ends."
        hint += " A ? marks what has not converged." * bool((rows["status"] == "not converged").any())
        return markup.hint(hint) + markup.legend(plots.CLAMP_COLOURS)


class CourseView(_AnalysisView):
    title = "Time course"

    def __init__(self, page: Page, shown: Shown) -> None:
        self.steps = controls.menu("Steps", "How long to follow the network.", [50, 100, 500, 2000, 10_000])
        super().__init__(page, shown, "Follow it", ["course", "course-map"], self.steps)

    def _call(self, plan: Plan) -> Call:
        steps = self.steps.value
        return plan.call(pbn.time_course, queries=plan.queries, steps=steps, every=max(1, steps // MOST_TIMES))

    def _offer(self, plan: Plan) -> tuple[str, bool]:
        return "Follows a population of cells from the start.", plan.estimate.seconds <= MAX_SECONDS_UNASKED

    def _draw_table(self, plan: Plan, table: pd.DataFrame) -> str:
        self._panes[0].show(plots.readout_course(table[table["query"] == plan.readout]))
        self._panes[1].show(plots.course_map(table, plan.diagram.nodes["node"].tolist()))
        start = "at the file's initial levels" if plan.model.initial_levels else "at random"
        hint = f"The share of cells with each node on. They start {start}, unless Start (in More options) is set."
        return markup.hint(hint) + markup.legend(wiring_plot.shade_key())


class AttractorsView(_AnalysisView):
    title = "Attractors"

    def __init__(self, page: Page, shown: Shown) -> None:
        super().__init__(page, shown, "Find the attractors", ["attractors"])

    def _call(self, plan: Plan) -> Call:
        return plan.call(pbn.attractors)

    def _offer(self, plan: Plan) -> tuple[str, bool]:
        what = "Finds the sets of states that the network never leaves without noise. A large network is sampled."
        return what, plan.free_nodes <= MOST_NODES_UNASKED

    def _draw_table(self, plan: Plan, table: pd.DataFrame) -> str:
        rows = table.head(MOST_ATTRACTORS_DRAWN)
        self._panes[0].show(plots.attractor_map(rows, list(plan.model.nodes), plan.diagram.nodes["node"].tolist()))
        names = {"attractor": "Attractor", "kind": "Kind", "size": "States", "basin": "Share of starts that reach it"}
        hint = markup.hint(f"The {len(rows)} with the largest basins.") * (len(rows) < len(table))
        key = dict(zip(("off", "on", "changing"), plots.PATTERN_COLOURS.values(), strict=True))
        return hint + markup.table(rows[list(names)].rename(columns=names), height=150) + markup.legend(key)
