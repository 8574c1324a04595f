"""Running an app's work off the kernel's event loop, with a progress bar and Cancel.

The worker thread only computes. Widgets, figures and an app's state are changed on the loop alone.
"""

import asyncio
import logging
import signal
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, ClassVar

import ipywidgets

from gpubio import Cancelled, DeviceError, InputError
from gpubio.runtime import notes
from gpubio.runtime.jobs.progress import Update
from gpubio_widgets.shell import controls, markup

SECONDS_BETWEEN_REDRAWS = 0.2

# One for all apps in the kernel: two jobs at once would only fight over cores and memory.
_WORKER = ThreadPoolExecutor(1, thread_name_prefix="gpubio-app")

Progress = Callable[[Update], None]
"""What work is given, to pass to gpubio as ``progress``. It raises ``Cancelled`` when the work should stop."""
Work = Callable[[Progress], Any]


class Superseded(Cancelled):
    """The work was stopped because its outcome is no longer wanted, and not by the Cancel button."""


@dataclass(eq=False)
class _Task:
    label: str
    is_wanted: Callable[[], bool]
    survives_cancel: bool
    stop: threading.Event = field(default_factory=threading.Event)
    latest: Update | None = None

    def report(self, update: Update) -> None:
        self.latest = update
        self.raise_if_stopped()

    def raise_if_stopped(self) -> None:
        if self.stop.is_set():
            raise Cancelled
        if not self.is_wanted():
            raise Superseded


class Runner(ipywidgets.VBox):
    """The bar with Run and Cancel. It runs an app's tasks in turn, and shows their progress and errors."""

    _at_work: ClassVar["Runner | None"] = None
    """The runner whose task the worker has. Its app may be gone from the page, if its cell was run again."""

    def __init__(self) -> None:
        try:
            self._loop = asyncio.get_running_loop()
        except RuntimeError:
            raise RuntimeError("gpubio's apps run in a Jupyter notebook. Start one with: gpubio lab") from None
        self._turn = asyncio.Lock()
        self._tasks: list[_Task] = []
        self._coroutines: set[asyncio.Task[None]] = set()
        self._callbacks: set[object] = set()
        self._was_cancelled = False
        self.on_cancel: Callable[[], object] = lambda: None
        self.reword: Callable[[str], str] = str
        self.remark = ""
        """A sentence that follows the progress."""

        narrow = {"width": "84px", "flex": "none"}
        self.run_button = ipywidgets.Button(description="Run", button_style="primary", layout=narrow)
        self.run_button.add_class("gpubio-run")
        self._cancel_button = ipywidgets.Button(description="Cancel", disabled=True, layout=narrow)
        self._cancel_button.add_class("gpubio-cancel")
        self._cancel_button.on_click(self.on_loop(self.cancel))
        self._stop_other_button = ipywidgets.Button(description="Stop it", layout=narrow | {"display": "none"})
        self._stop_other_button.on_click(self.on_loop(self._stop_other))
        self._bar = ipywidgets.FloatProgress(max=1, layout={"width": "130px", "flex": "none", "display": "none"})
        self._status = ipywidgets.Label().add_class("gpubio-status")
        self._refusal = ipywidgets.HTML()
        self._failure = ipywidgets.HTML()
        row = [self.run_button, self._cancel_button, self._bar, self._status, self._stop_other_button]
        super().__init__([ipywidgets.HBox(row), self._refusal, self._failure])

    def add_button(self, label: str, hint: str, action: Callable[[], object]) -> ipywidgets.Button:
        """Put a button before Cancel. It is disabled at first."""
        button = ipywidgets.Button(description=label, tooltip=hint, disabled=True, layout={"width": "auto"})
        button.on_click(self.on_loop(action))
        row = self.children[0]
        place = row.children.index(self._cancel_button)
        row.children = [*row.children[:place], button, *row.children[place:]]
        return button

    def on_loop(self, action: Callable[[], object]) -> Callable[..., None]:
        """Make a widget callback that runs ``action`` on the loop. JupyterLab delivers events on other threads."""
        return lambda *_: self.soon(action)

    def soon(self, action: Callable[..., object], *arguments: Any) -> None:
        """Call ``action`` on the loop, and show the error if it raises one."""

        def guarded() -> None:
            try:
                action(*arguments)
            except Exception as error:
                self.show_failure(error)
            finally:
                self._callbacks.discard(guarded)

        self._callbacks.add(guarded)
        self._loop.call_soon_threadsafe(guarded)

    def start(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Run a coroutine that awaits ``perform``. Its error is shown, and it ends quietly if it is cancelled."""

        async def guarded() -> None:
            try:
                await coroutine
            except Cancelled:
                pass
            except Exception as error:
                self.show_failure(error)

        self.clear_failure()
        running = self._loop.create_task(guarded())
        self._coroutines.add(running)
        running.add_done_callback(self._coroutines.discard)

    async def perform(
        self,
        label: str,
        work: Work,
        *,
        on_update: Callable[[Update], object] | None = None,
        is_wanted: Callable[[], bool] = lambda: True,
        survives_cancel: bool = False,
    ) -> Any:
        """Wait for the tasks ahead, run ``work(progress)`` on the worker, and return what it returns.

        This raises ``Cancelled`` after Cancel, and ``Superseded`` once ``is_wanted`` is false. A task that
        ``survives_cancel`` still gets its turn when the work ahead of it is cancelled.
        """
        task = _Task(label, is_wanted, survives_cancel)
        if self._cancel_button.disabled:
            self._cancel_button.disabled = False
            self._was_cancelled = False
            self._status.value = ""
        self._tasks.append(task)
        try:
            async with self._turn:
                task.raise_if_stopped()
                return await self._watch(task, work, on_update)
        finally:
            task.stop.set()  # if the loop is closing, the worker must not go on
            self._tasks.remove(task)
            self.soon(self._rest_if_idle)

    def cancel(self) -> None:
        """Stop the task under way, and drop those that wait."""
        for place, task in enumerate(self._tasks):
            if place == 0 or not task.survives_cancel:
                task.stop.set()
        self._was_cancelled = True
        self.on_cancel()

    async def idle(self) -> None:
        """Wait until nothing is running or about to run."""
        while self._coroutines or self._callbacks:
            await asyncio.sleep(0.01)

    def show_refusal(self, error: Exception | None) -> None:
        """Show why the controls cannot be used as they are, until this is called with None."""
        self._refusal.value = "" if error is None else self._as_message(error)

    @property
    def is_refusing(self) -> bool:
        return bool(self._refusal.value)

    def show_failure(self, error: Exception) -> None:
        """Show why one action failed, until the next action."""
        self._failure.value = self._as_message(error)

    def clear_failure(self) -> None:
        self._failure.value = ""

    def _as_message(self, error: Exception) -> str:
        if isinstance(error, InputError | DeviceError):
            return markup.error(self.reword(str(error)))
        logging.getLogger("gpubio").error("The app failed", exc_info=error)
        return markup.error(f"Something went wrong in gpubio: {error!r}. JupyterLab's log console has the details.")

    def _stop_other(self) -> None:
        other = Runner._at_work
        if other is not None and other is not self:
            other.cancel()

    @staticmethod
    def _listen_for_interrupt() -> None:
        """Between cells a kernel ignores Kernel > Interrupt. Have it stop a job that a button started."""

        def interrupted(*_: object) -> None:
            if (runner := Runner._at_work) is not None:
                runner.soon(runner.cancel)

        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
            signal.signal(signal.SIGINT, interrupted)

    async def _watch(self, task: _Task, work: Work, on_update: Callable[[Update], object] | None) -> Any:
        def on_the_worker() -> Any:
            Runner._at_work = self
            try:
                with notes.shown_elsewhere():
                    return work(task.report)
            finally:
                Runner._at_work = None

        queued = _WORKER.submit(on_the_worker)
        future = asyncio.wrap_future(queued)
        while not future.done():
            self._listen_for_interrupt()
            await asyncio.wait([future], timeout=SECONDS_BETWEEN_REDRAWS)
            if task.stop.is_set() and queued.cancel():
                raise Cancelled
            if not future.done():
                self._show_progress(task)
            if task.latest is not None and on_update is not None:
                on_update(task.latest)
        return future.result()

    def _show_progress(self, task: _Task) -> None:
        update = task.latest
        is_held_up = Runner._at_work not in (None, self)
        self._bar.value = update.fraction if update else 0
        controls.set_visible(self._bar, not is_held_up)
        controls.set_visible(self._stop_other_button, is_held_up)
        if task.stop.is_set():
            self._status.value = "Stopping…"
        elif is_held_up:
            self._status.value = "Waiting for the job of another app, or of an earlier run of this cell."
        else:
            doing = f"{task.label}: {update.label}…" if update else f"{task.label}…"
            self._status.value = f"{doing} {self.remark}".strip()

    def _rest_if_idle(self) -> None:
        if not self._tasks:
            self._cancel_button.disabled = True
            controls.set_visible(self._bar, False)
            controls.set_visible(self._stop_other_button, False)
            self._status.value = "Cancelled." if self._was_cancelled else ""
