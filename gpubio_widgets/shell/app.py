"""The base of every app: its layout, and the one loop that keeps what is on screen in line with the controls.

After each change, the controls are turned into a ``Request``. ``_next_step`` then reads, plans, adjusts or runs until
nothing more is due. The summary and the tabs are always derived from the state, and never set directly.
"""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator, Sequence
from html import escape
from typing import Any, NamedTuple

import ipywidgets

from gpubio import Cancelled, InputError
from gpubio.runtime.jobs.progress import Update
from gpubio_widgets.shell import summaries
from gpubio_widgets.shell.cluster import require_address
from gpubio_widgets.shell.inputs import DataSettings, FileInput
from gpubio_widgets.shell.request import Request
from gpubio_widgets.shell.runner import Progress, Superseded, Work
from gpubio_widgets.shell.state import Outcome, Planned, Running, State
from gpubio_widgets.shell.tabs import Page, Tab, widgets_in

CANCELLED = "The run was cancelled."
SECONDS_BEFORE_MARKING = 0.4
"""A change that is dealt with sooner than this does not make the summary flicker."""


class _OwnRun(NamedTuple):
    request: Request
    work: Work


class App(ipywidgets.VBox):
    """A subclass makes its controls and tabs, calls ``_assemble``, and gives ``_request``."""

    _drawing_share = 0.1
    """The most of a run's time that drawing early results may take. It holds up the worker, and the page is slower."""

    def __init__(self, state: State[Any], css: str = "") -> None:
        super().__init__()
        self._state = state
        self._page = Page(self, self._refresh, css)
        self._runner = self._page.runner
        self._summary = ipywidgets.HTML().add_class("gpubio-summary")
        self._data_settings = DataSettings()
        self._wording = summaries.Wording()
        self._is_catching_up = False
        self._is_run_wanted = False
        self._own_run: _OwnRun | None = None
        self._waiting_for_run: list[asyncio.Future[None]] = []
        self._was_cancelled = False
        self._has_been_awaited = False
        self._marking_time = 0.0
        self._drawing_time = 0.0
        self._runner.run_button.on_click(self._runner.on_loop(self._press_run))
        self._runner.on_cancel = self._on_cancel
        self._runner.reword = self._reword

    async def run(self) -> Any:
        """Do what the Run button does, wait for it, and return the result. In a cell: ``await app.run()``.

        If the run is cancelled, this raises ``gpubio.Cancelled``. Interrupting the kernel cancels the run.
        """
        finished = asyncio.get_running_loop().create_future()
        self._runner.soon(self._press_run, finished)
        if not self._has_been_awaited:  # Run All has just scrolled to the notebook's last cell
            self._page.loader.wants_to_be_seen = True
            self._has_been_awaited = True
        with self._cancelling_if_interrupted():
            await finished
            result = self.result
            await self._runner.idle()
        return result

    async def idle(self) -> None:
        """Wait until the app has finished all that it is doing. In a cell: ``await app.idle()``."""
        with self._cancelling_if_interrupted():
            await self._runner.idle()

    @property
    def result(self) -> Any:
        """The result on screen, or None while there is none."""
        return self._state.result

    @property
    def is_out_of_date(self) -> bool:
        """Whether the controls have been changed since ``result`` was made."""
        return self._state.is_out_of_date

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: run this cell in JupyterLab to use the app>"

    # What a subclass gives. All of it is called on the loop.

    def _request(self) -> Request:
        """Read the controls, or raise ``InputError``. This is also the place to hide those that do not apply."""
        raise NotImplementedError

    def _reword(self, text: str) -> str:
        """Put a message or a note of the library into the app's words. Extend this for advice that needs more."""
        return self._wording(text)

    def _on_data(self, is_new_data_set: bool) -> None:
        """The data have been read. Controls may be changed here, before they are used to plan."""

    def _on_run(self) -> None:
        """A run has started."""

    def _on_result(self, is_first: bool) -> None:
        """There is a new result. ``is_first`` says whether it is the first for this data set."""

    def _on_refresh(self) -> None:
        """The state may have changed in any way, and the open tab has been drawn. This is called often."""

    # What a subclass calls.

    def _assemble(self, title: str, subtitle: str, sidebar: Sequence[ipywidgets.Widget], tabs: Sequence[Tab]) -> None:
        """Lay the app out, and respond from now on to every control in the sidebar."""
        header = ipywidgets.HTML(f'<h3>{escape(title)}</h3><div class="gpubio-hint">{escape(subtitle)}</div>')
        left = ipywidgets.VBox(sidebar).add_class("gpubio-sidebar")
        right = ipywidgets.VBox([self._runner, self._summary, self._page.set_tabs(tabs)]).add_class("gpubio-main")
        columns = ipywidgets.HBox([left, right], layout={"flex_flow": "row wrap"})
        self.children = [self._page.loader, self._page.style, header, columns]
        self.add_class("gpubio-app")
        for widget in widgets_in(left):
            if isinstance(widget, FileInput):
                widget.observe(self._runner.on_loop(self._controls_changed), "changes")
            elif isinstance(widget, ipywidgets.ValueWidget) and not isinstance(widget, ipywidgets.HTML):
                widget.observe(self._runner.on_loop(self._controls_changed), "value")
            if keyword := getattr(widget, "keyword", None):
                self._wording.add(keyword, widget.description, getattr(widget, "options", ()))
        self._runner.soon(self._controls_changed)

    def _controls_changed(self) -> None:
        """Take note of what the controls now ask for. Call this after changing something that ``_request`` reads."""
        state = self._state
        self._data_settings.follow_the_controls(self._runner.is_refusing)
        try:
            request = self._request()
        except InputError as error:
            state.request = None
            self._refuse(error)
        else:
            if request != state.request:
                state.request = request
                self._was_cancelled = False
                self._catch_up_soon()
        self._refresh()

    def _press_run(self, finished: "asyncio.Future[None] | None" = None) -> None:
        self._is_run_wanted = True
        if finished is not None:
            self._waiting_for_run.append(finished)
        try:
            self._controls_changed()
        except Exception as error:
            self._refuse(error)
        if self._is_run_wanted:
            self._catch_up_soon()
            self._refresh()

    def _run_instead(self, request: Request, work: Callable[[Progress], Any]) -> None:
        """Make the next result by other means than ``State.run``, such as continuing the present one.

        ``work`` runs on the worker. ``request`` is what its result will count as being made from.
        """
        if self._state.outcome is not None and self._state.request is not None:
            self._own_run = _OwnRun(request, work)
            self._catch_up_soon()

    # The loop.

    @contextlib.contextmanager
    def _cancelling_if_interrupted(self) -> Iterator[None]:
        try:
            yield
        except (asyncio.CancelledError, KeyboardInterrupt) as interrupt:
            self._runner.cancel()
            _without_traceback(interrupt)
            raise

    def _catch_up_soon(self) -> None:
        self._runner.show_refusal(None)
        self._runner.clear_failure()
        self._marking_time = time.monotonic() + SECONDS_BEFORE_MARKING
        asyncio.get_running_loop().call_later(1.1 * SECONDS_BEFORE_MARKING, self._runner.soon, self._refresh)
        if not self._is_catching_up:
            self._is_catching_up = True
            self._runner.start(self._catch_up())

    async def _catch_up(self) -> None:
        state = self._state
        try:
            while state.request is not None:
                request = state.request
                try:
                    if not await self._next_step(request):
                        break
                except Superseded:
                    pass
                except Cancelled:
                    if state.request is request and not self._is_run_wanted and self._own_run is None:
                        break
                except Exception as error:
                    if state.request is request:  # or else it is about input that has since been replaced
                        self._refuse(error)
                        break
                self._refresh()
        finally:
            self._is_catching_up = False
            self._refresh()

    async def _next_step(self, request: Request) -> bool:
        """Do the first thing that is due. Return whether there was any."""
        state = self._state
        planned = state.planned
        outcome = state.outcome
        is_cheap = outcome is not None and self._differs_cheaply(request, outcome.request) and not self._is_run_wanted
        if self._own_run is not None and outcome is not None:
            await self._run(self._own_run.request, outcome.planned, self._own_run.work)
        elif not request.reads_the_same_as(state.data_request):
            await self._read(request)
        elif outcome is not None and is_cheap and state.is_out_of_date:
            await self._adjust(request, outcome)
        elif planned is None or (planned.request != request and not (is_cheap and self._covers(planned, request))):
            await self._plan(request)
        elif self._is_run_wanted or self._should_run_unasked(planned):
            require_address(request.job)
            await self._run(request, planned, lambda progress: state.run(planned, progress))
        else:
            return False
        return True

    def _differs_cheaply(self, request: Request, other: Request) -> bool:
        return request.changes_from(other) <= set(self._state.cheap_options)

    def _covers(self, planned: Planned, request: Request) -> bool:
        """Whether the estimate of an earlier plan holds for this request too."""
        return planned.request.job == request.job and self._differs_cheaply(request, planned.request)

    def _should_run_unasked(self, planned: Planned) -> bool:
        state = self._state
        is_due = state.outcome is None or state.is_out_of_date
        return is_due and not self._was_cancelled and planned.request.job.is_plain and state.may_run_unasked(planned)

    async def _read(self, request: Request) -> None:
        state = self._state
        data = await self._runner.perform(
            "Reading",
            lambda progress: state.read(request, progress),
            is_wanted=lambda: request.reads_the_same_as(state.request),
            survives_cancel=True,
        )
        if not request.reads_the_same_as(state.request):
            return
        is_new_data_set = state.data_request is None or state.data_request.data != request.data
        state.data = data
        state.data_request = request
        if is_new_data_set:
            state.planned = None
            state.outcome = None
        self._on_data(is_new_data_set)
        self._controls_changed()

    async def _plan(self, request: Request) -> None:
        state = self._state
        earlier = state.planned
        data = state.data

        def work(progress: Progress) -> Planned:
            plan = state.plan(request, data, progress)
            if earlier is not None and self._covers(earlier, request):
                return Planned(request, data, plan, earlier.estimate)
            return Planned(request, data, plan, state.estimate(request, plan, progress))

        planned = await self._runner.perform(
            "Preparing", work, is_wanted=lambda: state.request is request, survives_cancel=True
        )
        if state.request is request:
            state.planned = planned
            self._data_settings.bind_to_their_data()

    async def _adjust(self, request: Request, outcome: Outcome[Any]) -> None:
        state = self._state
        result, seconds = await self._runner.perform(
            "Updating",
            _timed(lambda progress: state.adjust(outcome, request, progress)),
            is_wanted=lambda: state.request is request,
            survives_cancel=True,
        )
        self._show(dataclasses.replace(outcome, request=request, result=result, seconds=seconds, is_adjusted=True))

    async def _run(self, request: Request, planned: Planned, work: Work) -> None:
        state = self._state
        asked = state.request
        is_as_planned = self._own_run is None
        waiting = self._take_the_wish_to_run()
        running = Running(request, planned if is_as_planned else dataclasses.replace(planned, estimate=None))
        state.running = running
        started = time.perf_counter()
        try:
            self._on_run()
            self._refresh()
            result, seconds = await self._runner.perform("Running", _timed(work), on_update=self._preview)
            state.running = None
            self._show(Outcome(request, planned, result, seconds))
        except Cancelled as error:
            state.running = None
            _tell(waiting, error)
            partial = state.partial_result(running)
            if partial is not None:
                self._show(Outcome(request, planned, partial, time.perf_counter() - started, is_partial=True))
            raise
        except Exception as error:
            state.running = None
            _tell(waiting, error)
            if state.request is not asked:  # the loop goes on to the newer request, but a run must not end in silence
                self._runner.show_failure(error)
            raise
        _tell(waiting, None)

    def _preview(self, update: Update) -> None:
        if self._state.running is not None:
            self._state.running.early.update(update.early_results)
        started = time.monotonic()
        if started >= self._drawing_time:
            self._refresh()
            self._drawing_time = started + (time.monotonic() - started) / self._drawing_share

    def _show(self, outcome: Outcome[Any]) -> None:
        is_first = self._state.outcome is None
        self._state.outcome = outcome
        self._on_result(is_first)

    def _take_the_wish_to_run(self) -> "list[asyncio.Future[None]]":
        waiting = self._waiting_for_run
        self._waiting_for_run = []
        self._is_run_wanted = False
        self._own_run = None
        return waiting

    def _refuse(self, error: Exception) -> None:
        self._runner.show_refusal(error)
        _tell(self._take_the_wish_to_run(), error)

    def _on_cancel(self) -> None:
        self._was_cancelled = True
        _tell(self._take_the_wish_to_run(), Cancelled())

    def _refresh(self) -> None:
        state = self._state
        is_running = state.running is not None
        is_overtaken = state.running is not None and not state.is_asked_for(state.running.request)
        self._runner.run_button.disabled = is_running or self._is_run_wanted
        self._runner.remark = "Your change comes next; Cancel skips to it." if is_overtaken else ""
        if not self._is_catching_up or time.monotonic() >= self._marking_time:
            cleared = self._data_settings.cleared_labels
            self._summary.value = summaries.summary_html(state, self._wording.labels, self._reword, cleared)
            self._page.dim_tabs(lambda tab: summaries.is_behind(state, tab.shows_result, tab.is_live))
        self._page.draw_open_tab()
        self._on_refresh()


def _timed(work: Work) -> Work:
    def timed(progress: Progress) -> tuple[Any, float]:
        started = time.perf_counter()
        result = work(progress)
        return result, time.perf_counter() - started

    return timed


def _tell(waiting: "list[asyncio.Future[None]]", error: Exception | None) -> None:
    for future in waiting:
        if future.done():
            continue
        if error is None:
            future.set_result(None)
        else:
            future.set_exception(_without_traceback(Cancelled(CANCELLED)) if isinstance(error, Cancelled) else error)


def _without_traceback(error: BaseException) -> BaseException:
    """Have IPython show one plain sentence when this error ends a cell."""
    vars(error)["_render_traceback_"] = lambda: [CANCELLED]
    return error
