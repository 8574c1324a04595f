"""One run of an analysis: its device, threads, progress and stage times."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpubio.runtime import VERSION, checks
from gpubio.runtime.compute import devices, host
from gpubio.runtime.compute.devices import Device, DeviceArray
from gpubio.runtime.compute.threads import Threads
from gpubio.runtime.errors import InputError
from gpubio.runtime.files.runs import Run
from gpubio.runtime.jobs.executor import Executor
from gpubio.runtime.jobs.options import MOST_THREADS
from gpubio.runtime.jobs.progress import Progress, Reporter


class Job:
    """Use it as a context manager. Everything below the public functions takes the open job as its first argument."""

    def __init__(
        self,
        device: str | Device = "auto",
        threads: int | None = None,
        progress: Progress = False,
        *,
        allow_long: bool = False,
    ) -> None:
        count = host.usable_cores() if threads is None else checks.whole_number("threads", threads, 1, MOST_THREADS)
        self._device = device if isinstance(device, Device) else devices.begin_choosing(device)
        self._reporter = Reporter(progress)
        self.threads = Threads(count, self.report)
        self.allow_long = allow_long
        self.has_listener = callable(progress)
        """Whether a function gets the updates, so that early results are worth making."""
        self.seconds: dict[str, float] = {}
        self._span: tuple[float, float] | None = (0.0, 1.0)
        """The part of the progress bar that reports move through. None while it is held still."""
        self._label = ""
        self._inactive_in: int | None = None
        """The thread that opened the job, until the device has been made that thread's current one."""

    def __enter__(self) -> "Job":
        with contextlib.ExitStack() as stack:
            self._activation = stack.enter_context(contextlib.ExitStack())
            self._inactive_in = threading.get_ident()
            stack.enter_context(self._reporter)
            stack.enter_context(self.threads)
            self.executor = Executor(self, stack.enter_context(contextlib.ExitStack()))
            self._open = stack.pop_all()
        return self

    @property
    def device(self) -> Device:
        """A GPU takes most of a second to start. It does so in the background, until this is first asked for."""
        if isinstance(self._device, str):
            self._device = devices.choose_device(self._device)
        if self._inactive_in == threading.get_ident():
            self._inactive_in = None
            self._activation.enter_context(self._device.active())
        return self._device

    @property
    def xp(self) -> Any:
        """The array library: NumPy or CuPy."""
        return self.device.xp

    @property
    def capacity(self) -> tuple[Device, int]:
        """The device and the threads that do the bulk of the work, for estimates and for the record."""
        return self.executor.cluster_capacity or (self.device, self.threads.count)

    def record(self, *, notes: Any = (), **fields: Any) -> Run:
        """Describe how the result was made. ``fields`` are those of ``Run`` that only the analysis knows."""
        device, threads = self.capacity
        return Run(
            gpubio_version=VERSION,
            device={"kind": device.kind, "name": device.name, "reason": device.reason, "threads": threads},
            seconds=dict(self.seconds),
            notes=[*notes, *self.executor.notes],
            **fields,
        )

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._inactive_in = None
        self._open.close()
        self.threads.report = self._reporter.report  # or a cycle would keep the job until the next garbage collection
        if isinstance(error, MemoryError):
            raise InputError(
                f"{self.device.name} ran out of memory ({error}). Close other programs and results, or use less data."
            ) from None

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Name a step in the progress display, and add its time to ``seconds``."""
        self.announce(name)
        with self.timed(name):
            yield

    def announce(self, name: str, fraction: float = 0.0) -> None:
        self._reporter.begin(self._label + name, self._on_bar(fraction))

    @contextlib.contextmanager
    def timed(self, name: str) -> Iterator[None]:
        """Add a step's time to ``seconds`` without showing it, for steps that alternate too quickly to be read."""
        started = time.perf_counter()
        yield
        if isinstance(self._device, Device):
            self.device.synchronise()
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - started

    @contextlib.contextmanager
    def labelled(self, label: str) -> Iterator[None]:
        """Put a label before the stages' names, for one of several passes through the same stages."""
        self._label = f"{label}: "
        try:
            yield
        finally:
            self._label = ""

    def report(self, fraction: float | None = None) -> None:
        """Update the display. Raises ``Cancelled`` if the user asked to stop."""
        self._reporter.report(self._on_bar(fraction))

    def _on_bar(self, fraction: float | None) -> float | None:
        if fraction is None or self._span is None:
            return None
        start, end = self._span
        return start + fraction * (end - start)

    def fraction_held(self) -> contextlib.AbstractContextManager[None]:
        """Hold the bar still, for a step whose own reports are not about the whole stage."""
        return self._reporting_in(None)

    def fraction_between(self, start: float, end: float) -> contextlib.AbstractContextManager[None]:
        """Map the reports of a step, which run from 0 to 1, onto this part of the stage's bar."""
        if self._span is None:
            return self.fraction_held()
        low, high = self._span
        return self._reporting_in((low + start * (high - low), low + end * (high - low)))

    @contextlib.contextmanager
    def _reporting_in(self, span: tuple[float, float] | None) -> Iterator[None]:
        outer = self._span
        self._span = span
        try:
            yield
        finally:
            self._span = outer

    def show_early(self, name: str, table: Any) -> None:
        self._reporter.early_results[name] = table
        self.report()

    def for_array_ranges(self, work: Callable[[int, int], object], total: int, step: int) -> None:
        """Run ``xp`` code on ranges: side by side on the CPU, and in turn on a GPU, which is parallel within."""
        if self.device.kind == "cpu":
            self.threads.for_ranges(work, total, step)
            return
        for first in range(0, total, max(1, step)):
            work(first, min(total, first + max(1, step)))
            self.report()

    def upload(self, array: np.ndarray) -> DeviceArray:
        return self.device.upload(array, self.threads)

    def download(self, array: DeviceArray) -> np.ndarray:
        return self.device.download(array)

    def download_into(self, array: DeviceArray, target: np.ndarray) -> None:
        """Copy a device array into one on the host. Both must have one dimension."""
        self.device.download_into(array, target, self.threads)
