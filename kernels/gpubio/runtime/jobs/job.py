"""One run of an analysis: its device, threads, progress and stage times."""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubio.runtime import checks
from gpubio.runtime.compute import host
from gpubio.runtime.compute.devices import Device, DeviceArray, choose_device, count_cards, device_spec
from gpubio.runtime.compute.threads import Threads
from gpubio.runtime.errors import InputError
from gpubio.runtime.files.atomic import AnyPath, as_path
from gpubio.runtime.jobs.progress import Progress, Reporter

if TYPE_CHECKING:
    from gpubio.runtime.jobs.executor import Spread

MOST_THREADS = 1024


class Job:
    """Use as a context manager; everything below the public functions takes the open job as its first argument."""

    def __init__(self, device: str | Device = "auto", threads: int | None = None, progress: Progress = False) -> None:
        count = host.usable_cores() if threads is None else checks.whole_number("threads", threads, 1, MOST_THREADS)
        self._remote: tuple[Any, str, int | None] | None = None
        self._checkpoint: Path | None = None
        self.spread: Spread | None = None
        """Set if the job has a cluster or a checkpoint."""
        self.device = device if isinstance(device, Device) else choose_device(device)
        self.xp = self.device.xp
        self._reporter = Reporter(progress)
        self.threads = Threads(count, self.report)
        self.seconds: dict[str, float] = {}
        self._is_held = False
        self._label = ""

    def __enter__(self) -> "Job":
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.device.active())
            stack.enter_context(self._reporter)
            stack.enter_context(self.threads)
            if self._remote or self._checkpoint:
                from gpubio.runtime.jobs import executor

                self.spread = executor.Spread(self, self._checkpoint, stack.enter_context(contextlib.ExitStack()))
                if self._remote:
                    self.spread.connect(*self._remote)
            self._open = stack.pop_all()
        return self

    @classmethod
    def spreading(
        cls, device: str | Device, threads: int | None, progress: Progress, client: Any, checkpoint: AnyPath | None
    ) -> "Job":
        """With a cluster, ``device`` and ``threads`` are the workers', and this process uses what it has."""
        spec = device.spec if isinstance(device, Device) else device_spec(device)
        has_cluster = client is not None or (spec == "gpu:all" and count_cards() > 1)
        job = cls("auto" if has_cluster and spec != "cpu" else device, threads, progress)
        job._remote = (client, spec, threads and job.threads.count) if has_cluster else None
        job._checkpoint = None if checkpoint is None else as_path(checkpoint)
        return job

    @property
    def capacity(self) -> tuple[Device, int]:
        """The device and the threads that do the bulk of the work, for estimates and for the record."""
        return self.spread.capacity if self.spread else (self.device, self.threads.count)

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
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
        self._reporter.begin(self._label + name, fraction)

    @contextlib.contextmanager
    def timed(self, name: str) -> Iterator[None]:
        """For steps that alternate too quickly to be shown."""
        started = time.perf_counter()
        yield
        self.device.synchronise()
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - started

    @contextlib.contextmanager
    def labelled(self, label: str) -> Iterator[None]:
        """For one of several passes through the same stages."""
        self._label = f"{label}: "
        try:
            yield
        finally:
            self._label = ""

    def report(self, fraction: float | None = None) -> None:
        """Update the display. Raises ``Cancelled`` if the user asked to stop."""
        self._reporter.report(None if self._is_held else fraction)

    @contextlib.contextmanager
    def fraction_held(self) -> Iterator[None]:
        """For a step within a stage, whose own reports would move the stage's bar."""
        was_held = self._is_held
        self._is_held = True
        try:
            yield
        finally:
            self._is_held = was_held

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
        """Both have one dimension."""
        self.device.download_into(array, target, self.threads)
