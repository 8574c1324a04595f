"""The thread pool that runs ranges of work on the CPU's cores."""

import functools
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np

SECONDS_BETWEEN_REPORTS = 0.1
COPY_BYTES = 2 * 2**20


class Threads:
    """A pool for functions that release the GIL. While it is open BLAS stays serial, or the two would compete."""

    def __init__(self, count: int, report: Callable[[float | None], None]) -> None:
        self.count = count
        self.report = report

    def __enter__(self) -> "Threads":
        _SERIAL_BLAS.acquire()
        self._pool = ThreadPoolExecutor(self.count, thread_name_prefix="gpubio")
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()
        _SERIAL_BLAS.release()

    def submit(self, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._pool.submit(work, *arguments)

    def result_of(self, future: Future[Any]) -> Any:
        """Wait for a future's result. Progress is reported meanwhile, so that Cancel and Ctrl-C act."""
        while not wait([future], SECONDS_BETWEEN_REPORTS).done:
            self.report(None)
        return future.result()

    def for_ranges(self, work: Callable[[int, int], object], total: int, step: int, *, measure: bool = False) -> None:
        """Call ``work(first, last)`` on each range of ``step`` items.

        The caller keeps reporting meanwhile, so Cancel and Ctrl-C act as soon as the ranges under way end.
        With ``measure``, the share of ranges done is reported as the stage's progress.
        """
        step = max(1, step)
        firsts = range(0, total, step)
        if len(firsts) <= 1:
            if firsts:
                work(0, total)
            return
        waiting = iter(firsts)
        done = []
        stop = threading.Event()

        def drain() -> None:
            try:
                while not stop.is_set() and (first := next(waiting, None)) is not None:
                    work(first, min(total, first + step))
                    done.append(first)
            finally:
                stop.set()

        workers = [self._pool.submit(drain) for _ in range(min(self.count, len(firsts)))]
        try:
            while wait(workers, SECONDS_BETWEEN_REPORTS).not_done:
                self.report(len(done) / len(firsts) if measure else None)
        finally:
            stop.set()
            wait(workers)
        for worker in workers:
            worker.result()

    def copy(self, source: np.ndarray, target: np.ndarray) -> None:
        """Do ``target[:] = source`` on all threads, since one core alone cannot keep the memory bus busy."""
        rows = COPY_BYTES // max(1, target[:1].nbytes)
        self.for_ranges(lambda first, last: np.copyto(target[first:last], source[first:last]), len(source), rows)


@functools.lru_cache(maxsize=1)
def _blas_controller(_modules_imported: int) -> Any:
    """Finding the libraries takes milliseconds, so it is repeated only after an import. SciPy brings its own BLAS."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _SerialBlas:
    """Holds BLAS to one thread until the last of any overlapping jobs has ended."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0

    def acquire(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._limit = _blas_controller(len(sys.modules)).limit(limits=1, user_api="blas")
                self._give_up_control()
            self._holders += 1

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._limit.restore_original_limits()
                self._give_up_control()

    def _give_up_control(self) -> None:
        """From threadpoolctl 3.8 on, OpenBLAS obeys only the first thread that limits it, until that leaves a block."""
        with _blas_controller(len(sys.modules)).limit():
            pass


_SERIAL_BLAS = _SerialBlas()
