"""Running an app's work off the kernel's event loop, with progress and Cancel.

The worker thread only computes. Widgets and plots are touched on the loop alone.
"""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, ClassVar

import ipywidgets

import gpubio
from gpubio.runtime import notes
from gpubio.runtime.jobs.progress import Update
from gpubio_widgets.shell import controls, markup

SECONDS_BETWEEN_REDRAWS = 0.2

# One for all apps in the kernel: two jobs at once would only fight over cores and memory.
_WORKER = ThreadPoolExecutor(1, thread_name_prefix="gpubio-app")

Work = Callable[[Callable[[Update], None]], Any]


@dataclass
class _Task:
    label: str
    work: Work
    then: Callable[[Any], object]
    on_update: Callable[[Update], object] | None
    still_wanted: Callable[[], bool]
    on_stop: Callable[[], object]
    is_a_change: bool


class Runner(ipywidgets.VBox):
    """Runs tasks in turn, and shows their progress and errors."""

    _at_work: ClassVar["Runner | None"] = None
    """Whose task the worker has. That app may be gone from the page, if its cell was run again."""

    def __init__(self, start: Callable[[], object]) -> None:
        try:
            self._loop = asyncio.get_running_loop()
        except RuntimeError:
            raise RuntimeError("gpubio's apps run in a Jupyter notebook. Start one with: gpubio lab") from None
        self._waiting: dict[str, _Task] = {}
        self._draining: asyncio.Task[None] | None = None
        self._stop = threading.Event()
        self.failure: BaseException | None = None
        self.was_cancelled = False
        """Whether a task was, since the runner was last idle."""

        narrow = {"width": "84px", "flex": "none"}
        self.run_button = ipywidgets.Button(description="Run", button_style="primary", layout=narrow)
        self.cancel_button = ipywidgets.Button(description="Cancel", disabled=True, layout=narrow)
        self.stop_other_button = ipywidgets.Button(description="Stop it", layout=narrow | {"display": "none"})
        self._bar = ipywidgets.FloatProgress(max=1, layout={"width": "130px", "flex": "none", "display": "none"})
        self.status = ipywidgets.Label()
        self.message = ipywidgets.HTML()
        self.status.add_class("gpubio-status")
        self.run_button.add_class("gpubio-run").on_click(self.on_loop(start))
        self.cancel_button.on_click(self.on_loop(self.cancel))
        self.stop_other_button.on_click(self.on_loop(self._stop_other))
        row = [self.run_button, self.cancel_button, self._bar, self.status, self.stop_other_button]
        super().__init__([ipywidgets.HBox(row), self.message])

    def add_buttons(self, *buttons: ipywidgets.Button) -> None:
        """Between Run and Cancel."""
        row = self.children[0]
        row.children = [row.children[0], *buttons, *row.children[1:]]

    def on_loop(self, action: Callable[[], object]) -> Callable[..., None]:
        """A widget callback that runs ``action`` on the loop: JupyterLab delivers events on other threads."""
        return lambda *_: self.soon(action)

    def soon(self, action: Callable[..., object], *arguments: Any) -> None:
        def guarded() -> None:
            try:
                action(*arguments)
            except Exception as error:
                self.show_failure(error)

        self._loop.call_soon_threadsafe(guarded)

    def submit(
        self,
        label: str,
        work: Work,
        then: Callable[[Any], object],
        on_update: Callable[[Update], object] | None = None,
        still_wanted: Callable[[], bool] = lambda: True,
        on_stop: Callable[[], object] = lambda: None,
        is_a_change: bool = False,
    ) -> None:
        """Queue ``work(progress)``, whose result goes to ``then``. It replaces a waiting task of the same label.

        ``on_stop`` is called in place of ``then`` if the work is cancelled or fails. A task that ``is_a_change``
        catches up with the controls, so it still gets its turn when the work ahead of it is cancelled.
        """
        self._waiting.pop(label, None)
        self._waiting[label] = _Task(label, work, then, on_update, still_wanted, on_stop, is_a_change)
        if self._draining is None or self._draining.done():
            self._draining = self._loop.create_task(self._drain())

    def cancel(self) -> None:
        for label in [label for label, task in self._waiting.items() if not task.is_a_change]:
            self.soon(self._waiting.pop(label).on_stop)
        self._stop.set()

    def _stop_other(self) -> None:
        if (other := Runner._at_work) is not None and other is not self:
            other.cancel()

    async def idle(self) -> None:
        while True:
            await asyncio.sleep(0.01)  # lets callbacks that are on their way submit their tasks
            if self._draining is None or self._draining.done():
                return
            await asyncio.shield(self._draining)

    def clear_failure(self) -> None:
        self.failure = None
        self.message.value = ""

    def show_failure(self, error: Exception) -> None:
        self.failure = error
        text = str(error)
        if not isinstance(error, gpubio.InputError | gpubio.DeviceError):
            logging.getLogger("gpubio").error("The app failed", exc_info=error)
            text = f"Something went wrong in gpubio: {error!r}. JupyterLab's log console has the details."
        self.message.value = markup.error(text)

    async def _drain(self) -> None:
        self.cancel_button.disabled = self.was_cancelled = False
        while self._waiting:
            task = self._waiting.pop(next(iter(self._waiting)))
            try:
                if task.still_wanted():
                    task.then(await self._watch(task))
            except gpubio.Cancelled:
                self.was_cancelled = True
                self.soon(task.on_stop)
            except Exception as error:
                if task.label not in self._waiting:  # or else it is about input that has since been replaced
                    self.show_failure(error)
                self.soon(task.on_stop)
        self.cancel_button.disabled = True
        self.run_button.disabled = False
        self._bar.layout.display = self.stop_other_button.layout.display = "none"
        self.status.value = "Cancelled." if self.was_cancelled else ""

    async def _watch(self, task: _Task) -> Any:
        latest: list[Update] = []
        self._stop.clear()

        def progress(update: Update) -> None:
            if self._stop.is_set():
                raise gpubio.Cancelled
            latest[:] = [update]

        def work() -> Any:
            Runner._at_work = self
            try:
                with notes.shown_elsewhere():
                    return task.work(progress)
            finally:
                Runner._at_work = None

        queued = _WORKER.submit(work)
        future = asyncio.wrap_future(queued)
        while (await asyncio.wait([future], timeout=SECONDS_BETWEEN_REDRAWS))[1]:
            if self._stop.is_set() and queued.cancel():
                raise gpubio.Cancelled
            self._show_progress(task, latest[0] if latest else None)
            if latest and task.on_update is not None:
                task.on_update(latest[0])
        return future.result()

    def _show_progress(self, task: _Task, update: Update | None) -> None:
        is_held_up = Runner._at_work not in (None, self)
        self.run_button.disabled = True
        self._bar.value = update.fraction if update else 0
        controls.set_visible(self._bar, not is_held_up)
        controls.set_visible(self.stop_other_button, is_held_up)
        doing = f"{task.label}: {update.label}…" if update else f"{task.label}…"
        if self._stop.is_set():
            doing = "Stopping…"
        elif is_held_up:
            doing = "Waiting for the job of another app in this notebook, or of an earlier run of this cell."
        elif any(waiting.is_a_change for waiting in self._waiting.values()):
            doing += " Your change comes next; Cancel skips to it."
        self.status.value = doing
