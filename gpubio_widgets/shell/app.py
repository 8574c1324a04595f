"""The frame of every app: a title, controls on the left, and on the right the run bar above tabs of results."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from typing import Any, Protocol

import ipywidgets

from gpubio import InputError
from gpubio.runtime.files.runs import Run
from gpubio.runtime.jobs.progress import Progress
from gpubio_widgets.shell import markup
from gpubio_widgets.shell.panes import Page
from gpubio_widgets.shell.runner import Runner

# Once there is a result, a control that is changed acts at once, unless that would take longer than this.
MAX_SECONDS_UNASKED = 10
CONTROLS_CHANGED = "The controls have changed."


class View(Protocol):
    """One tab."""

    title: str
    widget: ipywidgets.Widget

    def draw(self) -> None:
        """Show the app's current state. Called only while the tab is open."""


class App(ipywidgets.VBox):
    def __init__(self) -> None:
        super().__init__()
        self._runner = Runner(self._start)
        self._page = Page(self._runner, self)
        self._summary = ipywidgets.HTML()
        self._summary.add_class("gpubio-summary")

    async def run(self) -> Any:
        """Do what the Run button does, wait for it, and return the result. In a cell: ``await app.run()``."""
        self._runner.soon(self._start)
        await self._runner.idle()
        if self._runner.failure is not None:
            raise self._runner.failure
        return self.result

    async def idle(self) -> None:
        await self._runner.idle()

    @property
    def result(self) -> Any:
        """The result on screen, or None before the first run."""
        raise NotImplementedError

    def _respond(self, label: str, run: bool) -> None:
        """Submit a task under ``label`` that reads what the controls ask for; if ``run``, go on to the analysis."""
        raise NotImplementedError

    def _start(self) -> None:
        self._changed(run=True)

    def _changed(self, run: bool = False) -> None:
        self._runner.clear_failure()
        self._respond("Preparing" if run else "Reading", run)  # apart, so that a change does not replace a waiting Run

    def _assemble(self, title: str, subtitle: str, sidebar: Sequence[ipywidgets.Widget], views: Sequence[View]) -> None:
        self._views = list(views)
        self._outdated = list(views)
        self._tabs = ipywidgets.Tab([view.widget for view in views], titles=[view.title for view in views])
        self._tabs.observe(self._runner.on_loop(self._draw_open_tab), "selected_index")
        header = ipywidgets.HTML(f'<h3>{escape(title)}</h3><div class="gpubio-hint">{escape(subtitle)}</div>')
        left = ipywidgets.VBox(sidebar).add_class("gpubio-sidebar")
        right = ipywidgets.VBox([self._runner, self._summary, self._tabs]).add_class("gpubio-main")
        self.children = [self._page, header, ipywidgets.HBox([left, right], layout={"flex_flow": "row wrap"})]
        self.add_class("gpubio-app")

    def _watch(self, *controls: ipywidgets.Widget) -> None:
        """Respond to what the controls now ask for, and to each change."""
        for control in controls:
            control.observe(self._runner.on_loop(self._changed), "changes" if control.has_trait("changes") else "value")
        self._runner.soon(self._changed)

    def _offer(self, headline: str, *hints: str, notes: Iterable[str] = ()) -> None:
        """Say what a run would do, or is doing."""
        self._summary.value = markup.headline(headline) + "".join(map(markup.hint, hints)) + markup.notes(notes)

    def _announce(self, headline: str, work: str, run: Run) -> None:
        where = f"{work} on the {run.device['kind'].upper()}: {run.device['reason']}."
        self._offer(headline, where, notes=run.notes)

    def _redraw(self, *views: View) -> None:
        """Mark tabs as out of date, by default all. Each is drawn when it is next seen."""
        self._outdated = [view for view in self._views if view in (views or self._views) or view in self._outdated]
        self._draw_open_tab()

    def _open(self, view: View) -> None:
        self._tabs.selected_index = self._views.index(view)

    def _draw_open_tab(self) -> None:
        view = self._views[self._tabs.selected_index]
        if view in self._outdated:
            self._outdated.remove(view)
            view.draw()


class Session(Protocol):
    """Keeps what was read from one request to the next."""

    def plan(self, request: Any, progress: Progress) -> Any:
        """Read the inputs and size the job. Called on the worker."""


class AnalysisApp(App):
    """The controls make a request, the session makes a plan of it, and that is run or else offered."""

    _session: Session

    def _request(self) -> Any:
        raise NotImplementedError

    def _has_planned(self, plan: Any, asked: bool) -> None:
        raise NotImplementedError

    def _respond(self, label: str, run: bool) -> None:
        try:
            request = self._request()
        except InputError:
            self._fall_behind()
            raise
        self._runner.submit(
            label,
            lambda progress: self._session.plan(request, progress),
            lambda plan: self._has_planned(plan, run),
            on_stop=(lambda: None) if run else self._fall_behind,
            is_a_change=not run,
        )

    def _may_start(self, seconds: float) -> bool:
        """Whether a job of that length follows a change unasked. Nobody who pressed Cancel wants the next one."""
        return seconds <= MAX_SECONDS_UNASKED and not self._runner.was_cancelled

    def _fall_behind(self) -> None:
        """A change was refused or cancelled, so what is on show must not pass for its outcome."""
        if self._summary.value:
            self._offer(CONTROLS_CHANGED, "The tabs still show what came before.")


def python_call(name: str, function: Callable[..., Any], data: str, options: Mapping[str, Any], **as_code: str) -> str:
    """The call that reproduces a result, without the options that are at their defaults."""
    defaults = function.__kwdefaults__ or {}
    given = {key: repr(value) for key, value in options.items() if key not in defaults or value != defaults[key]}
    arguments = [data, *(f"{key}={value}" for key, value in (as_code | given).items())]
    return f"{name}(\n" + "".join(f"    {argument},\n" for argument in arguments) + ")"
