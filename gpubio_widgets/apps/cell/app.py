"""The virtual cell app. It connects the sidebar and the buttons of a run to the state and the tabs."""

import functools
from typing import Any

from gpubio import cell
from gpubio_widgets.apps.cell import tabs
from gpubio_widgets.apps.cell.controls import EXAMPLES, FIRST_EXAMPLE, OF_ONE_MODEL, Sidebar
from gpubio_widgets.apps.cell.scene import Timeline
from gpubio_widgets.apps.cell.state import CHANGES, CellState, Example, Segment, changes_in
from gpubio_widgets.shell import App, Request


class CellApp(App):
    """Watch a model's molecules diffuse and react. Without arguments it opens on JAK-STAT signalling in a round cell.

    ``model`` is a path, a model's text or a ``Model``. ``options`` are the controls' first values, as for
    ``gpubio.cell.simulate``. Among them, ``diffusion`` and ``units`` are as for ``read_model``, and ``rates`` and
    ``knock_out`` as for ``Model.with_changes``.

    With ``client`` or ``checkpoint``, a run has no Pause and no live curves. Continue always works on this machine.
    """

    _state: CellState

    def __init__(self, model: Any = None, **options: Any) -> None:
        super().__init__(CellState())
        if model is None:
            first = EXAMPLES[FIRST_EXAMPLE]
            options = {"first_passage": first.first_passage, "time": first.time} | options
        sidebar = Sidebar(self._page, self._controls_changed, options)
        self._sidebar = sidebar
        if model is None:
            sidebar.set_example(FIRST_EXAMPLE)
        else:
            sidebar.set_model(model)
        self._data_settings.add(sidebar.file, *(sidebar.options[name] for name in OF_ONE_MODEL))

        runner = self._runner
        sidebar.example.observe(runner.on_loop(self._example_chosen), "value")
        sidebar.file.observe(runner.on_loop(self._file_changed), "changes")
        for control in (sidebar.species, sidebar.units):
            control.observe(runner.on_loop(self._take_what_to_show), "value")
        self._pause = runner.add_button("Pause", "Stop here, and keep the run.", self._pause_run)
        self._continue = runner.add_button("Continue", "Go on, with the rates and knock-outs now set.", self._go_on)
        self._halve = runner.add_button("Rerun at dt/2", "If the curves move, the step was too long.", self._halve_step)

        self._timeline = Timeline()
        self._assemble(
            "Virtual cell",
            "Where do the molecules go, and how far does one cell stray from the rate equations?",
            sidebar.widgets(),
            tabs.make_tabs(self._page, self._state, self._timeline, self._reword),
        )

    @property
    def result(self) -> cell.Simulation | None:
        """The last run that ended or was paused, or None while there is none."""
        run = self._state.result
        return None if run is None else run.simulation

    def _request(self) -> Request:
        return self._sidebar.request()

    def _reword(self, text: str) -> str:
        return super()._reword(self._state.labelled(text))

    def _on_data(self, is_new_data_set: bool) -> None:
        if is_new_data_set:
            self._data_settings.cleared_labels += self._sidebar.offer(self._state.data)
            self._take_what_to_show()

    def _on_run(self) -> None:
        self._state.prepare_for_run()
        self._timeline.follow()

    def _on_refresh(self) -> None:
        state = self._state
        is_running = state.running is not None
        self._pause.disabled = not (is_running and state.can_pause) or state.pause.is_set()
        self._continue.disabled = is_running or state.outcome is None or not self._has_the_runs_model()
        self._halve.disabled = self._continue.disabled or not (state.result and state.result.recipe.options.get("dt"))
        if state.planned is not None:
            self._sidebar.show_defaults(state.planned.plan)

    def _has_the_runs_model(self) -> bool:
        state = self._state
        return bool(state.request and state.outcome and state.request.data == state.outcome.request.data)

    def _example_chosen(self) -> None:
        name = self._sidebar.example.value
        if name and self._sidebar.file.value != Example(name):
            self._data_settings.clear_all()
            self._sidebar.start_afresh_with(name)

    def _file_changed(self) -> None:
        if not self._sidebar.file.content.is_example:
            self._sidebar.example.value = ""

    def _take_what_to_show(self) -> None:
        self._state.groups = self._sidebar.groups()
        self._state.groups_chosen = len(self._sidebar.species.value)
        self._state.units = self._sidebar.units.value

    def _pause_run(self) -> None:
        self._state.pause.set()
        self._refresh()

    def _go_on(self) -> None:
        """Go on to the end of a paused run, or else for the Time again."""
        state = self._state
        self._controls_changed()
        if state.outcome is None or state.request is None or state.running is not None:
            return
        run = state.outcome.result
        now = state.request
        applied = CHANGES if run.seconds_left else (*CHANGES, "time")
        seconds = run.seconds_left or now.options["time"] or run.recipe.model.time or state.outcome.planned.plan.time
        work = functools.partial(state.continued, run, Segment(seconds, changes_in(now)), now.job.allow_long)
        self._run_instead(state.outcome.request.with_options(**{name: now.options[name] for name in applied}), work)

    def _halve_step(self) -> None:
        state = self._state
        if state.outcome is None or state.request is None or state.running is not None:
            return
        run = state.outcome.result
        dt = run.recipe.options["dt"] / 2
        job = state.request.job
        self._sidebar.options.set("dt", dt)
        self._controls_changed()
        work = functools.partial(state.repeated, run, dt, job.within(f"dt_{dt:g}"))
        self._run_instead(state.outcome.request.with_options(dt=dt).with_job(job), work)
