"""The tabs of density, regions, first passage, the plan and the export."""

from collections.abc import Callable

import ipywidgets
import pandas as pd

from gpubio_widgets.apps.cell import plots
from gpubio_widgets.apps.cell.cell_view import Timeline
from gpubio_widgets.apps.cell.groups import Group
from gpubio_widgets.apps.cell.shown import Shown
from gpubio_widgets.shell import controls, markup
from gpubio_widgets.shell.downloads import Export, ExportView, table_export
from gpubio_widgets.shell.panes import Page, PlotPane

FRAMES_AVERAGED = 5
USUAL_GROUP = "nuclear pSTAT1"


class _GroupView:
    """A plot of one of the groups on show."""

    def __init__(self, page: Page, shown: Shown, name: str) -> None:
        self._shown = shown
        self._key = ipywidgets.HTML()
        self.pane = PlotPane(page, name)
        self._menu = controls.menu("Of", "One of those chosen under Show.", [])
        self._menu.observe(page.runner.on_loop(self.draw), "value")

    def draw(self) -> None:
        raise NotImplementedError

    def _group(self) -> Group | None:
        groups = self._shown.groups
        chosen = self._menu.value
        if self._menu.options != tuple(groups):
            self._menu.options = tuple(groups)
            self._menu.value = next((name for name in (chosen, USUAL_GROUP, *groups) if name in groups), None)
        return groups.get(self._menu.value)


class DensityView(_GroupView):
    title = "Density"

    def __init__(self, page: Page, shown: Shown, timeline: Timeline) -> None:
        super().__init__(page, shown, "density")
        self._timeline = timeline
        self._across = controls.menu("Plane", "Of the slice.", [("x and z", "y"), ("x and y", "z"), ("y and z", "x")])
        self._across.observe(page.runner.on_loop(self.draw), "value")
        self.widget = ipywidgets.VBox([ipywidgets.HBox([self._menu, self._across]), self._key, self.pane, timeline])

    def draw(self) -> None:
        group = self._group()
        model = self._shown.model
        frames = list(self._timeline.frames_so_far().items())[-FRAMES_AVERAGED:]
        if not frames or group is None or model is None:
            self._key.value = ""
            self.pane.say("Press Run, and choose what to show.")
            return
        self._key.value = markup.hint(
            f"Molecules in the middle {plots.SLICE_SHARE:.0%} of the first replicate, averaged over the frames from "
            f"{frames[0][0]:,.6g} to {frames[-1][0]:,.6g} s. White lines outline the regions."
        )
        self.pane.show(plots.density_slice(model, [frame for _, frame in frames], group, self._across.value))


class RegionsView(_GroupView):
    title = "Regions"

    def __init__(self, page: Page, shown: Shown) -> None:
        super().__init__(page, shown, "regions")
        self._table = ipywidgets.HTML()
        self.widget = ipywidgets.VBox([ipywidgets.HBox([self._menu]), self._key, self.pane, self._table])

    def draw(self) -> None:
        shown = self._shown
        group = self._group()
        if shown.result is None or group is None:
            self._key.value = self._table.value = ""
            self.pane.say(shown.why_no_result if shown.result is None else "Choose what to show.")
            return
        levels = shown.result.levels(units="nM" if shown.units == "nM" else "counts", by_region=True)
        means = levels.groupby(["time", "region"], sort=False).mean()
        regions = list(levels["region"].unique())
        self._key.value = markup.legend(plots.region_colours(regions))
        self.pane.show(plots.by_region(group.total(means).unstack()[regions], shown.units))
        last = means.loc[levels["time"].max()]
        ends = pd.DataFrame({name: one.total(last).map("{:,.1f}".format) for name, one in shown.groups.items()})
        text = f"Means of the replicates at {shown.result.time:,.6g} s, in {shown.units}."
        volumes = {one.volume for one in shown.result.model.species if one.name in group.species}
        if shown.units == "nM" and len(regions) > 1 and shown.result.model.regions and None not in volumes:
            stated = " or ".join(f"{volume:.3g}" for volume in sorted(filter(None, volumes)))
            text += f" Each is per its region's own volume, whereas the Cell tab's total is per {stated} µm³."
        hint = markup.hint(text)
        self._table.value = hint + markup.table(ends.reset_index(allow_duplicates=True))


class PassageView:
    title = "First passage"

    def __init__(self, page: Page, shown: Shown) -> None:
        self._shown = shown
        self._key = ipywidgets.HTML()
        self.pane = PlotPane(page, "passage")
        self.widget = ipywidgets.VBox([self._key, self.pane])

    def draw(self) -> None:
        result = self._shown.result
        self._key.value = ""
        if result is None or (table := result.first_passage).empty:
            choose = "Choose a species and a count under First passage, and press Run."
            self.pane.say(self._shown.why_no_result if result is None else choose)
            return
        times, first = table["time"].dropna(), table.iloc[0]
        found = f"{first['species']} reached a count of {first['level']:,} in {len(times):,} of {len(table):,} runs."
        median = table["time"].fillna(float("inf")).median()
        more = f"The median time is {median:,.4g} s." if median <= result.time else "Continue the run to time the rest."
        self._key.value = markup.headline(found, more + " More replicates will show the spread." * (len(table) < 20))
        if times.empty:
            self.pane.say("")
        else:
            self.pane.show(plots.passage_histogram(times, (result.model.start_time, result.time)))


class PlanView:
    title = "Plan"

    def __init__(self, shown: Shown) -> None:
        self._shown = shown
        self.widget = ipywidgets.HTML()

    def draw(self) -> None:
        if self._shown.plan is None:
            self.widget.value = markup.hint("No model has been read yet.")
            return
        plan = self._shown.plan.scheme
        proposed = self._shown.plan.proposed_dt
        advice = f"For a bias of about 1% or less, use {proposed:g} s." if proposed else "No step passes every check."
        names = {"k": "k (µm³, s)", "k_nM": "k (nM, s)", "radius": "radius (µm)"}
        reactions = plan.reactions.drop(columns=["kind", "rebinding"]).rename(columns=names)
        self.widget.value = (
            markup.headline(f"Checks of the next run, at a step of {plan.dt:g} s.", advice)
            + markup.table(plan.checks)
            + "<br>"
            + markup.headline("Reactions.", "A pair within the radius reacts with this probability in a step.")
            + markup.table(reactions.astype(object).where(reactions.notna(), ""), height=300)
        )


def export_view(page: Page, shown: Shown) -> ExportView:
    def table(name: str, rows: Callable[[], pd.DataFrame]) -> Callable[[], Export]:
        return lambda: table_export(name, rows())

    need = shown.need_result
    exports = {
        "Whole run (zip)": lambda: ("cell_result", need().save),
        "Counts": table("counts", lambda: need().counts),
        "Concentrations": table("concentrations", lambda: need().levels(units="nM")),
        "By region": table("region_counts", lambda: need().levels(by_region=True)),
        "ODE": table("ode", lambda: need().ode()),
        "First passage": table("first_passage", lambda: need().first_passage),
        "Reactions": table("reactions", lambda: need().reactions),
        "Frames": table("frames", lambda: need().frames),
    }
    remark = "A run that is loaded can be resumed. The ODE is in molecules."
    return ExportView(
        page.runner, exports, remark, lambda: shown.run.recipe.code() if shown.run and shown.result else None
    )
