"""The tabs of the virtual cell app."""

import functools
import math
from collections.abc import Callable
from typing import Any

import ipywidgets
import pandas as pd

from gpubio import cell
from gpubio_widgets import plots
from gpubio_widgets.apps.cell import scene
from gpubio_widgets.apps.cell.scene import Timeline
from gpubio_widgets.apps.cell.state import CellState, Traces, why_only_an_ode
from gpubio_widgets.plots.cell.groups import JAK_STAT_READOUT, Group, Scale, labelled_table, labels_of, part_shown
from gpubio_widgets.plots.cell.levels import Levels, draw_time_courses
from gpubio_widgets.plots.cell.positions import FRAMES_AVERAGED, SLICE_SHARE, draw_density
from gpubio_widgets.shell import (
    Column,
    Export,
    ExportTab,
    Page,
    PlotPane,
    SortableTable,
    Tab,
    TabJob,
    controls,
    markup,
    table_export,
    warning,
)

CURVES_HEIGHT = scene.HEIGHT - 100  # Its axis and legend take the rest.
CHOOSE_SPECIES = "Choose a species under Show."
FEW_REPLICATES = 20
READING_THE_METHODS = (
    "Gillespie's method adds noise to the ODE, and particles add space to that. Where Gillespie's band is wide, or its "
    "mean leaves the ODE, noise matters. Where the particles' mean stays outside Gillespie's band, space matters, "
    "unless halving the time step brings it back."
)
NO_POSITIONS = "Only particles have positions. Choose them under Method, and press Run."
OWN_UNITS = "In the model's units"
SBML_NAMES = "Names of the ids"


class CellTab(Tab[CellState]):
    """The particles in 3D, beside their levels over time."""

    title = "Cell"

    def __init__(self, page: Page, state: CellState, timeline: Timeline) -> None:
        super().__init__(page, state)
        self._timeline = timeline
        self._scene = scene.Scene()
        self._legend = ipywidgets.HTML(layout={"flex": "1"})
        self._hint = ipywidgets.HTML()
        self._curves_hint = ipywidgets.HTML()
        self._cut = controls.tick("Cut open", "Show only a slice through the middle.")
        self._curves = PlotPane(page, "curves")
        self._curves_drawn_from: tuple[object, ...] = ()
        self.redraw_on(self._cut, timeline.slider)
        half = {"flex": "1 1 340px", "min_width": "0", "overflow": "hidden"}
        view = ipywidgets.Box([self._scene.plot], layout={"overflow": "hidden"}).add_class("gpubio-plot-scene")
        self._space = ipywidgets.VBox([view, self._hint], layout=half)
        halves = [self._space, ipywidgets.VBox([self._curves, self._curves_hint], layout=half)]
        self.body.children = [
            ipywidgets.HBox([self._legend, self._cut]),
            ipywidgets.HBox(halves, layout={"flex_flow": "row wrap"}),
            timeline,
        ]

    def depends_on(self) -> tuple[object, ...]:
        state = self.state
        return (
            state.data,
            state.traces,
            state.running,
            state.can_pause,
            state.groups,
            state.groups_chosen,
            state.units,
            self._has_positions,
        )

    @property
    def _has_positions(self) -> bool:
        state = self.state
        if state.traces:
            return state.traces.method == "particles"
        return state.request is None or state.request.options["method"] == "particles"

    def why_empty(self) -> str:
        return ""

    def draw(self) -> None:
        state = self.state
        traces = state.traces
        model = traces.model if traces else state.data
        time, frame = next(reversed([*self._timeline.frames_until_chosen(traces).items()]), (None, None))
        for widget in (self._space, self._cut, self._timeline):
            controls.set_visible(widget, self._has_positions)
        self._scene.show_space(model)
        self._scene.show_particles(frame, state.groups, self._cut.value)
        colours = {group.label: group.colour for group in state.groups}
        self._legend.value = markup.legend(colours | {"others": scene.OTHERS} if self._scene.has_others else colours)
        self._hint.value = markup.hint(_scene_hint(model, frame, self._cut.value))
        self._curves_hint.value = markup.hint(self._part_drawn(traces))
        self._draw_curves(traces)
        if time is not None:
            self._curves.move_vertical_line(time / Scale.of(model, state.units).seconds)

    def _part_drawn(self, traces: Traces | None) -> str:
        state = self.state
        if state.groups_chosen > len(state.groups):
            return f"Only the first {len(state.groups)} of the {state.groups_chosen} that are chosen have a colour."
        part = part_shown(traces.model, state.groups) if traces and state.groups else ""
        return part and f"The curves cover {part}. Choose others under Show."

    def _draw_curves(self, traces: Traces | None) -> None:
        state = self.state
        if traces is None or traces.ode is None or not state.groups:
            self._curves_drawn_from = ()
            self._curves.say(self._why_no_curves())
            return
        # Moving through the frames must not draw the curves again, which takes much longer.
        drawn_from = (traces, state.running, state.groups, state.units)
        if drawn_from == self._curves_drawn_from:
            return
        self._curves_drawn_from = drawn_from
        counts = traces.ode.head(1).assign(replicate=0) if traces.counts is None else traces.counts
        figure = draw_time_courses(
            Levels(traces.model, counts, traces.ode, traces.method),
            state.groups,
            state.units,
            height=CURVES_HEIGHT,
            cursor=traces.model.start_time if traces.method == "particles" else None,
            others=traces.others,
            names_groups=False,
        )
        (self._curves.update if state.running else self._curves.show)(figure)

    def _why_no_curves(self) -> str:
        state = self.state
        if state.running is None and state.outcome is None:
            return state.press_run
        if not state.groups:
            return CHOOSE_SPECIES
        if state.traces and state.traces.method != "particles":
            return "Running…"
        is_live = state.can_pause or (state.running is not None and state.running.request.job.is_plain)
        return "Starting…" if is_live else "On a cluster or with a checkpoint, the curves come last."


def _scene_hint(model: cell.Model | None, frame: pd.DataFrame | None, is_cut: bool) -> str:
    if model is None:
        return ""
    low, high = model.corners
    hint = f"Drag to turn it. The box is {' × '.join(f'{edge:.3g}' for edge in high - low)} µm."
    if frame is None:
        return hint
    hint += f" This is {f'the middle {scene.CUT_SHARE:.0%} of ' if is_cut else ''}the first replicate."
    if (total := round(frame["weight"].sum())) > len(frame):
        hint += f" Its {total:,} molecules are thinned to {len(frame):,}, and rare species are kept whole."
    return hint


class _ResultTab(Tab[CellState]):
    """A tab that needs the whole result, and so has nothing to show of a run that is under way."""

    def why_empty(self) -> str:
        return "Pause the run, or wait for it to end." if self.state.running else super().why_empty()

    @property
    def simulation(self) -> cell.Simulation:
        assert self.state.result
        return self.state.result.simulation


class _GroupMenu(ipywidgets.Dropdown):
    """Chooses one of the groups of species that are shown."""

    options: tuple[str, ...]
    value: str

    def __init__(self) -> None:
        super().__init__(description="Of", tooltip="One of the species that are chosen under Show.")
        self.style.description_width = "initial"

    def chosen_among(self, groups: list[Group]) -> Group:
        by_label = {group.label: group for group in groups}
        if self.options != tuple(by_label):
            wanted = next(label for label in (self.value, JAK_STAT_READOUT, *by_label) if label in by_label)
            self.options = tuple(by_label)
            self.value = wanted
        return by_label[self.value]


class DensityTab(Tab[CellState]):
    title = "Density"

    def __init__(self, page: Page, state: CellState, timeline: Timeline) -> None:
        super().__init__(page, state)
        self._timeline = timeline
        self._menu = _GroupMenu()
        planes = [("x and z", "xz"), ("x and y", "xy"), ("y and z", "yz")]
        self._plane = controls.menu("Plane", "The plane of the slice.", planes)
        self._pane = PlotPane(page, "density")
        self.redraw_on(self._menu, self._plane, timeline.slider)
        hint = markup.hint(
            f"This is the middle {SLICE_SHARE:.0%} of the first replicate, averaged over up to {FRAMES_AVERAGED} "
            "frames. White lines outline the regions."
        )
        menus = ipywidgets.HBox([self._menu, self._plane])
        self.body.children = [menus, ipywidgets.HTML(hint), self._pane, timeline]

    def depends_on(self) -> tuple[object, ...]:
        return (self.state.traces, self.state.running, self.state.groups)

    def why_empty(self) -> str:
        state = self.state
        if state.traces and state.traces.method != "particles":
            return NO_POSITIONS
        if state.traces is None or not state.traces.frames:
            return "This appears with the first frame." if state.running else state.press_run
        return "" if state.groups else CHOOSE_SPECIES

    def draw(self) -> None:
        traces = self.state.traces
        assert traces
        frames = self._timeline.frames_until_chosen(traces)
        controls.set_visible(self._timeline, True)
        if frames:
            group = self._menu.chosen_among(self.state.groups)
            self._pane.update(draw_density(traces.model, frames, group, self._plane.value))


class MethodsTab(_ResultTab):
    """The run beside the same model by the other methods. Gillespie's is quick, so only particles wait to be asked."""

    title = "Methods"

    def __init__(self, page: Page, state: CellState, reword: Callable[[str], str]) -> None:
        super().__init__(page, state)
        self._reword = reword
        self._menu = _GroupMenu()
        self._pane = PlotPane(page, "methods")
        self._refusals = ipywidgets.HTML()
        self._jobs: dict[str, TabJob[cell.Simulation | str]] = {
            "gillespie": TabJob(self, "Running Gillespie's method", "Add Gillespie"),
            "particles": TabJob(self, "Running particles", "Add particles"),
        }
        self.redraw_on(self._menu)
        top = ipywidgets.HBox([self._menu, *(job.button for job in self._jobs.values())])
        self.body.children = [top, self._pane, self._refusals, ipywidgets.HTML(markup.hint(READING_THE_METHODS))]

    def depends_on(self) -> tuple[object, ...]:
        return (self.state.outcome, self.state.groups, self.state.units)

    def why_empty(self) -> str:
        return super().why_empty() or ("" if self.state.groups else CHOOSE_SPECIES)

    def draw(self) -> None:
        state = self.state
        run = state.result
        assert run
        found = [run.simulation, why_only_an_ode(run.recipe.model)]
        for method, job in self._jobs.items():
            if method == run.simulation.method or found[1]:
                job.forget()
                continue
            is_quick = method == "gillespie" and run.recipe.job.is_plain
            found.append(job.get(run, functools.partial(state.by_method, run, method), unasked=is_quick))
        group = self._menu.chosen_among(state.groups)
        runs = [one for one in found if isinstance(one, cell.Simulation)]
        self._pane.show(plots.cell.methods(runs, species={group.label: group.species}, units=state.units))
        self._refusals.value = markup.notes(warning(self._reword(one)) for one in found if one and isinstance(one, str))


class RegionsTab(_ResultTab):
    title = "Regions"

    def __init__(self, page: Page, state: CellState) -> None:
        super().__init__(page, state)
        self._menu = _GroupMenu()
        self._pane = PlotPane(page, "regions")
        self._table = ipywidgets.HTML()
        self.redraw_on(self._menu)
        self.body.children = [self._menu, self._pane, self._table]

    def depends_on(self) -> tuple[object, ...]:
        return (self.state.outcome, self.state.groups, self.state.units)

    def why_empty(self) -> str:
        return super().why_empty() or ("" if self.state.groups else CHOOSE_SPECIES)

    def draw(self) -> None:
        result = self.simulation
        units = self.state.units
        group = self._menu.chosen_among(self.state.groups)
        self._pane.show(plots.cell.by_region(result, species={group.label: group.species}, units=units))
        levels = result.levels(units=units, by_region=True)
        last = levels[levels["time"] == levels["time"].max()].groupby("region", sort=False).mean()
        written = "{:.4g}" if units == "model" else "{:,.1f}"
        ends = pd.DataFrame({one.label: one.total(last).map(written.format) for one in self.state.groups})
        scale = Scale.of(result.model, units)
        hint = f"The means of the replicates at {scale.time_in_words(result.time)}, in {scale.level_unit}."
        volumes = {one.volume for one in result.model.species if one.name in group.species}
        if units == "nM" and len(last) > 1 and None not in volumes:
            stated = " or ".join(f"{volume:.3g}" for volume in sorted(filter(None, volumes)))
            hint += f" Each is per its region's own volume, whereas the Cell tab's total is per {stated} µm³."
        self._table.value = markup.hint(hint) + markup.table(ends.reset_index(allow_duplicates=True))


class FirstPassageTab(_ResultTab):
    title = "First passage"

    def __init__(self, page: Page, state: CellState) -> None:
        super().__init__(page, state)
        self._hint = ipywidgets.HTML()
        self._pane = PlotPane(page, "passage")
        self.body.children = [self._pane, self._hint]

    def depends_on(self) -> tuple[object, ...]:
        return (self.state.outcome, self.state.units)

    def why_empty(self) -> str:
        if reason := super().why_empty():
            return reason
        is_timed = self.state.result and self.state.result.recipe.options["first_passage"]
        return "" if is_timed else "Choose a species and a count under First passage, and press Run."

    def draw(self) -> None:
        times = self.simulation.first_passage["time"]
        median = times.fillna(math.inf).median()
        scale = Scale.of(self.simulation.model, self.state.units)
        hint = f"The median time is {median / scale.seconds:,.4g} {scale.time_unit}."
        if median == math.inf:
            hint = "Continue the run to time the rest."
        if len(times) < FEW_REPLICATES and self.simulation.method != "ode":
            hint += " More replicates will show the spread."
        self._hint.value = markup.hint(hint)
        self._pane.show(plots.cell.first_passage(self.simulation, units=scale.units))


class PlanTab(Tab[CellState]):
    title = "Plan"
    shows_result = False

    def __init__(self, page: Page, state: CellState) -> None:
        super().__init__(page, state)
        self._checks = ipywidgets.HTML()
        numbers = {"k": "k (µm³, s)", "k_nM": "k (nM, s)", "radius": "Radius (µm)", "probability": "Probability"}
        columns = [
            Column("reaction", "Reaction"),
            Column("equation", "Equation"),
            *(Column(name, title, _number_or_blank, largest_first=True) for name, title in numbers.items()),
        ]
        self._reactions = SortableTable(page, columns, ["reaction", "equation"])
        self.body.children = [self._checks, self._reactions]

    def why_empty(self) -> str:
        return "" if self.state.planned else "No run has been planned yet."

    def draw(self) -> None:
        assert self.state.planned
        plan = self.state.planned.plan
        self._reactions.fill(labelled_table(plan.reactions, plan.model))
        if plan.dt is None:
            self._checks.value = markup.headline("Reactions.", "This method has no time step to check, and no radii.")
            return
        advice = "No step passes every check."
        if plan.proposed_dt:
            advice = f"For a bias of about 1% or less, use {plan.proposed_dt:g} s."
        heading = markup.headline(f"Checks of the next run, at a step of {plan.dt:g} s.", advice)
        checks = labelled_table(plan.checks, plan.model)
        of_reactions = markup.headline("Reactions.", "A pair within the radius reacts with this probability in a step.")
        self._checks.value = heading + markup.table(checks.rename(columns=str.capitalize)) + of_reactions


def _number_or_blank(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.3g}"


def _export_tab(page: Page, state: CellState) -> ExportTab:
    def table(name: str, rows: Callable[[cell.Simulation], pd.DataFrame]) -> Callable[[], Export]:
        return lambda: table_export(name, rows(state.need_result().simulation))

    exports = {
        "Whole run (zip)": lambda: ("cell_result", state.need_result().simulation.save),
        "Counts": table("counts", lambda run: run.counts),
        "Concentrations": table("concentrations", lambda run: run.levels(units="nM")),
        OWN_UNITS: table("model_units", lambda run: run.levels(units="model")),
        "By region": table("region_counts", lambda run: run.levels(by_region=True)),
        "ODE": table("ode", lambda run: run.ode()),
        "First passage": table("first_passage", lambda run: run.first_passage),
        "Reactions": table("reactions", lambda run: run.reactions),
        "Frames": table("frames", lambda run: run.frames),
        SBML_NAMES: table("names", lambda run: pd.DataFrame(labels_of(run.model).items(), columns=["id", "name"])),
    }

    def is_offered(label: str) -> bool:
        offered = {
            SBML_NAMES: state.data and state.data.labels,
            OWN_UNITS: state.data and state.data.sbml,
            "Frames": not state.traces or state.traces.method == "particles",
        }
        return bool(offered.get(label, True))

    remark = "A run that is loaded can be resumed. The ODE is in molecules. An SBML model's tables have its ids."
    return ExportTab(page, state, exports, remark, is_offered=is_offered)


def make_tabs(page: Page, state: CellState, timeline: Timeline, reword: Callable[[str], str]) -> list[Tab[Any]]:
    return [
        CellTab(page, state, timeline),
        MethodsTab(page, state, reword),
        DensityTab(page, state, timeline),
        RegionsTab(page, state),
        FirstPassageTab(page, state),
        PlanTab(page, state),
        _export_tab(page, state),
    ]
