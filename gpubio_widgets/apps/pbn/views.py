"""The tabs of the steady state, and the export."""

from collections.abc import Callable

import ipywidgets

from gpubio import InputError
from gpubio_widgets.apps.pbn import plots, wiring_plot
from gpubio_widgets.apps.pbn.shown import Shown
from gpubio_widgets.shell import markup, theme
from gpubio_widgets.shell.app import python_call
from gpubio_widgets.shell.downloads import Export, ExportView, table_export
from gpubio_widgets.shell.panes import Page, PlotPane


class WiringView:
    title = "Wiring"

    def __init__(self, page: Page, shown: Shown, tap_node: Callable[[str], object]) -> None:
        self._shown = shown
        self._tap_node = tap_node
        self._key = ipywidgets.HTML()
        self.pane = PlotPane(page, "wiring", self._tapped)
        self._drawn: object = None
        self.widget = ipywidgets.VBox([self._key, self.pane])

    def draw(self) -> None:
        plan = self._shown.plan
        sampling = self._shown.sampling
        if plan is None:
            self.pane.say("No network has been read yet.")
            return
        diagram = plan.diagram
        hint = "Tap a node to knock it out, again to force it on, and again to free it."
        hint += " Clamped nodes and fixed inputs have a thick rim." * bool(plan.clamps)
        if len(diagram.nodes) < len(plan.model.nodes):
            hint += (
                f" Of {len(plan.model.nodes):,} nodes, the plots show the {len(diagram.nodes)} nearest upstream of "
                f"{plan.readout}. Change the readout to look elsewhere; the downloads hold them all."
            )
        if diagram.links_left_out:
            hint += f" {diagram.links_left_out:,} more links are not drawn."
        self._key.value = markup.hint(hint) + markup.legend(wiring_plot.shade_key() | wiring_plot.LINK_KEY)
        plot = wiring_plot.wiring_plot(diagram, sampling.table if sampling else None, plan.clamps)
        (self.pane.refresh if self._drawn is diagram else self.pane.show)(plot)
        self._drawn = diagram

    def _tapped(self, row: int) -> None:
        if self._shown.plan is not None:
            self._tap_node(self._shown.plan.diagram.nodes["node"].iloc[row])


class ProbabilitiesView:
    title = "Probabilities"

    def __init__(self, page: Page, shown: Shown) -> None:
        self._shown = shown
        self._key = ipywidgets.HTML()
        self._bars = PlotPane(page, "probabilities")
        self._intervals = PlotPane(page, "intervals")
        self._bars.layout.width = "58%"
        self._intervals.layout.width = "42%"
        self._drawn: object = None
        self.widget = ipywidgets.VBox([self._key, ipywidgets.HBox([self._bars, self._intervals])])

    def draw(self) -> None:
        sampling = self._shown.sampling
        if sampling is None or sampling.table is None:
            self._key.value = ""
            self._drawn = None
            self._bars.say("Press Run." if sampling is None else "Warming up…")
            self._intervals.say("")
            return
        plan = sampling.plan
        table = sampling.table
        precision = plan.request.options["precision"]
        wanted = table["query"].isin([*plan.diagram.nodes["node"], plan.readout])
        rows = (table if sampling.exact is None else table.assign(exact=sampling.exact))[wanted]
        first = (table if sampling.first_round is None else sampling.first_round)[wanted]
        widest = (table["high"] - table["low"]).max() / 2
        hint = f"On the right are the intervals, magnified. The widest is ±{widest:.2g}."
        if sampling.exact is not None:
            share = plan.request.options["confidence"]
            hint += f" Each holds the exact value in about {share:.0%} of runs; linked nodes tend to miss together."
        hint += " A ? marks what has not converged." * bool((rows["status"] == "not converged").any())
        key = {"first round": plots.FIRST_ROUND, "latest": theme.BLUE, "precision asked for": theme.VERMILION}
        self._key.value = markup.hint(hint) + markup.legend(key)
        reach = 1.15 * max(precision, (first["high"] - first["low"]).max())
        # A browser that is still mounting a plot misses its updates, so the finished one is drawn whole.
        is_narrowing = sampling.result is None and self._drawn is sampling
        self._drawn = sampling
        for pane, plot in (
            (self._bars, plots.probabilities(rows)),
            (self._intervals, plots.magnified(rows, first, precision, reach)),
        ):
            (pane.refresh if is_narrowing else pane.show)(plot)


def export_view(page: Page, shown: Shown) -> ExportView:
    def table(name: str) -> Callable[[], Export]:
        return lambda: table_export(name, shown.need_result(name).table)

    def rules() -> Export:
        if shown.plan is None:
            raise InputError("No network has been read yet.")
        return "network.bnet", shown.plan.model.write

    def code() -> str | None:
        calls = [call for call, _ in shown.finished.values()]
        if not calls:
            return None
        lines = [
            python_call(f"{name} = pbn.{name}", c.analysis, "model", c.shown_options)
            for name, (c, _) in shown.finished.items()
        ]
        return "\n".join([f"from gpubio import pbn\n\nmodel = {calls[0].model_code}", *lines])

    exports = {
        "Steady state (zip)": lambda: ("pbn_result", shown.need_result("steady_state").save),
        "Probabilities": table("steady_state"),
        "Screen": table("screen"),
        "Time course": table("time_course"),
        "Attractors": table("attractors"),
        "Rules": rules,
    }
    return ExportView(page.runner, exports, "The rules are BoolNet's text, without the clamps.", code)
