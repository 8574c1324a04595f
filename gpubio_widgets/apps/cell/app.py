"""The virtual cell app: wires the sidebar and the run's buttons to the session and the tabs."""

import dataclasses
from collections.abc import Callable
from time import monotonic
from typing import Any

import ipywidgets

from gpubio import InputError, cell
from gpubio.cell.method.time_step import REFUSED, WARNING
from gpubio.runtime.notes import warning
from gpubio_widgets.apps.cell import views
from gpubio_widgets.apps.cell.cell_view import CellView, Timeline
from gpubio_widgets.apps.cell.controls import Sidebar, number_in
from gpubio_widgets.apps.cell.session import Example, Plan, Recipe, Request, Session, Simulating, Stretch
from gpubio_widgets.apps.cell.shown import Shown
from gpubio_widgets.shell import markup
from gpubio_widgets.shell.app import AnalysisApp

DRAWING_SHARE = 0.15  # of the time while a run is under way, since drawing holds up the worker
FIRST_EXAMPLE = "jak_stat_spatial"
FIRST_TRANSCRIPT = {"mRNAn": 1}
EXAMPLE_PASSAGES = {"jak_stat_spatial": FIRST_TRANSCRIPT, "jak_stat": FIRST_TRANSCRIPT, "binding": {"C": 500}}
# Less than the model's hour, which takes minutes on a small CPU. By then STAT1 has gathered in the nucleus.
EXAMPLE_SECONDS = {"jak_stat_spatial": 900}


class CellApp(AnalysisApp):
    """Watch a model's molecules diffuse and react. Without arguments it opens on JAK-STAT signalling in a round cell.

    ``model`` is a path, a model's text or a ``Model``, and ``options`` the controls' first values, as for
    ``gpubio.cell.simulate``. ``diffusion`` and ``units`` are as for ``read_model``, and ``rates`` and ``knock_out`` as
    for ``Model.with_changes``.
    ``client`` (a Dask client or a scheduler's address) and ``checkpoint`` are among the options.
    With either, a run has no Pause and no live curves. Continue always works on this machine.
    """

    def __init__(self, model: Any = None, **options: Any) -> None:
        super().__init__()
        self._session = Session()
        self._shown = Shown()
        self._next_preview = 0.0
        if model is None:
            options = {"first_passage": FIRST_TRANSCRIPT, "time": EXAMPLE_SECONDS[FIRST_EXAMPLE]} | options
        self._sidebar = sidebar = Sidebar(self._runner, self._changed, options)
        if model is None:
            sidebar.example.value = FIRST_EXAMPLE
            self._example_chosen()
        else:
            sidebar.file.set(model, "(text from Python)" if isinstance(model, str) and "\n" in model else None)

        self._pause = self._button("Pause", "Stop here, and keep the run.", self._pause_run)
        self._continue = self._button("Continue", "Go on, with the rates and knock-outs now set.", self._continue_run)
        self._halve = self._button("Rerun at dt/2", "If the curves move, the step was too long.", self._halve_step)
        self._runner.add_buttons(self._pause, self._continue, self._halve)

        page = self._page
        shown = self._shown
        self._timeline = Timeline(self._shown)
        self._cell = CellView(page, shown, self._timeline)
        self._density = views.DensityView(page, shown, self._timeline)
        self._export = views.export_view(page, shown)
        more = views.RegionsView(page, shown), views.PassageView(page, shown), views.PlanView(shown)
        self._assemble(
            "Virtual cell",
            "Where do the molecules go, and how far does one cell stray from the rate equations?",
            sidebar.widgets(),
            [self._cell, self._density, *more, self._export],
        )

        on_loop = self._runner.on_loop
        sidebar.file.observe(on_loop(self._source_changed), "changes")
        sidebar.example.observe(on_loop(self._example_chosen), "value")
        for control in (sidebar.shown, sidebar.units):
            control.observe(on_loop(self._show), "value")
        self._timeline.slider.observe(on_loop(self._draw_frame), "value")
        self._watch(*sidebar.inputs())

    @property
    def result(self) -> cell.Simulation | None:
        """The run on screen, ended or paused; or None while there is none."""
        return self._shown.result

    def _button(self, label: str, hint: str, action: Callable[[], object]) -> ipywidgets.Button:
        button = ipywidgets.Button(description=label, tooltip=hint, disabled=True, layout={"width": "auto"})
        button.on_click(self._runner.on_loop(action))
        return button

    def _example_chosen(self) -> None:
        if name := self._sidebar.example.value:
            self._sidebar.file.set(Example(name), f"Example: {name}")

    def _source_changed(self) -> None:
        sidebar = self._sidebar
        if self._shown.run and self.result is None:
            self._runner.cancel()
        sidebar.forget_model()
        if isinstance(source := sidebar.file.value, Example):
            sidebar.watch(EXAMPLE_PASSAGES.get(source.name, {}))
            sidebar.numbers["time"].value = str(EXAMPLE_SECONDS.get(source.name, ""))
        else:
            sidebar.example.value = ""
        self._shown.plan = self._shown.run = None
        self._show()
        self._changed()

    def _request(self) -> Request:
        sidebar = self._sidebar
        file = self._sidebar.file
        if file.value is None:
            raise InputError("Give the path of a model, upload one, or choose an example.")
        source = file.value, file.version(), file.as_code("model")
        time = number_in(sidebar.numbers["time"])
        changes = sidebar.experiment.changes()
        return Request(*source, time, sidebar.reading(), changes, sidebar.values(), sidebar.cluster.placement())

    def _has_planned(self, plan: Plan, asked: bool) -> None:
        shown = self._shown
        key = plan.request.source_key
        if key[0] != self._sidebar.file.changes:
            return
        if shown.plan and shown.plan.request.source_key != key:  # the file was edited
            shown.run = None
        shown.plan = plan
        self._sidebar.adopt(plan)
        if asked:
            self._simulate(Simulating(plan.recipe))
        else:
            self._show()

    def _pause_run(self) -> None:
        if self._shown.run:
            self._shown.run.pause.set()
            self._pause.disabled = True

    def _continue_run(self) -> None:
        """To the end of a paused run, or else for the Time again."""
        if (run := self._shown.run) and run.result and (plan := self._shown.plan):
            time = number_in(self._sidebar.numbers["time"])
            seconds = run.seconds_left or (plan.scheme.time if time is None else time)
            stretch = Stretch(seconds, self._sidebar.experiment.changes())
            self._simulate(Simulating(dataclasses.replace(self._with(run.recipe), stretches=(stretch,)), earlier=run))

    def _halve_step(self) -> None:
        if (run := self._shown.run) and run.result:
            dt = run.recipe.options["dt"] / 2
            placement = self._sidebar.cluster.placement().within(f"dt_{dt:g}")
            recipe = dataclasses.replace(self._with(run.recipe, dt=dt), placement=placement)
            self._simulate(Simulating(recipe, coarser=run))
            self._sidebar.numbers["dt"].value = str(dt)

    def _with(self, recipe: Recipe, **options: Any) -> Recipe:
        """Whether a long run is allowed follows the sidebar as it now stands."""
        options["allow_long"] = self._sidebar.options["allow_long"].value
        return dataclasses.replace(recipe, options=recipe.options | options)

    def _simulate(self, run: Simulating) -> None:
        shown = self._shown
        before = self._shown.run if self.result else None

        def go_back() -> None:
            if shown.run is run:
                shown.run = before
                self._show()

        shown.run = run
        self._runner.clear_failure()
        self._timeline.follow()
        self._show()
        self._runner.submit(
            "Running",
            run.run,
            lambda _: self._show(),
            lambda _: self._preview(),
            still_wanted=lambda: shown.run is run,
            on_stop=go_back,
        )

    def _preview(self) -> None:
        if (started := monotonic()) >= self._next_preview:
            self._redraw(self._cell)
            self._next_preview = started + (monotonic() - started) / DRAWING_SHARE

    def _draw_frame(self) -> None:
        self._redraw(self._cell, self._density)

    def _show(self) -> None:
        shown = self._shown
        shown.groups = self._sidebar.groups() if shown.plan else {}
        shown.units = self._sidebar.units.value
        self._pause.disabled = shown.run is None or shown.result is not None or not shown.run.is_live
        self._continue.disabled = self._halve.disabled = shown.result is None
        self._summarise()
        self._redraw()

    def _summarise(self) -> None:
        plan = self._shown.plan
        run = self._shown.run
        if plan is None:
            self._summary.value = ""
        elif run and run.result:
            state = f"Paused, with {run.seconds_left:,.6g} s to go" if run.seconds_left else "Done"
            seconds = sum(run.result.run.seconds.values())
            self._announce(repr(run.result), f"{state}. It took {seconds:.1f} s", run.result.run)
            if (plan.recipe.model, plan.recipe.options) != (run.recipe.model, run.recipe.options):
                self._summary.value += markup.hint(f"The next Run is {plan.size}.")
        else:
            checks = plan.scheme.checks
            doubts = checks.loc[checks["verdict"].isin([WARNING, REFUSED]), "detail"]
            advice = "" if run else " Press Run."
            notes = [*map(warning, doubts), *plan.scheme.model.notes]
            self._offer(repr(plan.scheme.model), f"{plan.size}.{advice}", notes=notes)
