"""What runs in a Dask worker: a session for each job, which holds the shared input on the worker's device."""

import os
import pickle
import queue
import socket
import threading
import time
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np

from gpubio.runtime import VERSION
from gpubio.runtime.compute import host
from gpubio.runtime.compute.devices import choose_device, count_cards
from gpubio.runtime.errors import Cancelled
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.pieces import Plain, completed, started

IDLE_SECONDS = 120
"""After this long without a piece a session ends, so that a client that was killed leaves no memory taken."""


class Machine(NamedTuple):
    host: str
    visible_cards: str | None
    cards: int
    cores: int


class Hardware(NamedTuple):
    kind: str
    name: str
    free_memory: int
    matrix_rate: float
    capability: tuple[int, int]


class _Session(threading.Thread):
    """The thread that runs all of one job's pieces. A Job must stay on one thread, which Dask does not promise."""

    def __init__(self, name: str, device: str, threads: int) -> None:
        super().__init__(name="gpubio-session", daemon=True)
        self._key = name
        self._job = Job(device, threads, self._check)
        self.received = bytearray()
        self.is_over = False
        self.tasks: queue.SimpleQueue[tuple[bytes, Future[Any]] | None] = queue.SimpleQueue()

    def run(self) -> None:
        try:
            with self._job as job:
                self._serve(job)
            job.device.return_spare_memory()
        except queue.Empty:
            pass
        finally:
            with _LOCK:
                self.is_over = True
                if _SESSIONS.get(self._key) is self:
                    del _SESSIONS[self._key]
            while not self.tasks.empty():
                if task := self.tasks.get():
                    task[1].set_result(None)

    def _serve(self, job: Job) -> None:
        prepared = None
        while task := self.tasks.get(timeout=IDLE_SECONDS):
            try:
                job.report()
                if prepared is None:
                    shared = pickle.loads(self.received)
                    prepared = shared.prepare(job, *shared.inputs)
                    self.received = bytearray()
                    del shared
                start = time.perf_counter()
                work, encode, units = pickle.loads(task[0])
                results = completed(started(job.device, work, prepared, units), job.threads.result_of)
                task[1].set_result((list(map(encode, results)), time.perf_counter() - start))
            except Cancelled:
                task[1].set_result(None)
            except Exception as error:
                task[1].set_exception(error)

    def _check(self, _update: object) -> None:
        if self.is_over:
            raise Cancelled


_SESSIONS: dict[str, _Session] = {}
_LOCK = threading.Lock()


def version() -> str:
    return VERSION


def machine() -> Machine:
    return Machine(socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES"), count_cards(), host.usable_cores())


def hardware(spec: str, threads: int) -> Hardware:
    device = choose_device(spec)
    rate = device.matrix_rate(np.dtype(np.float32), threads)
    return Hardware(device.kind, device.name, device.free_memory(), rate, device.capability)


def receive(token: str, part: bytes, is_first: bool, settings: dict[str, tuple[str, int]], dask_worker: Any) -> None:
    """Take in a part of the pickled ``Shared``. ``settings`` has each worker's device and threads."""
    key = token + dask_worker.address
    if is_first:
        _SESSIONS[key] = _Session(key, *settings[dask_worker.address])
        _SESSIONS[key].start()
    _SESSIONS[key].received += part


def run_piece(key: str, task: bytes) -> tuple[list[Plain], float] | None:
    """Return a piece's results and the seconds that they took, or None if the session has ended."""
    outcome: Future[Any] = Future()
    with _LOCK:
        if key not in _SESSIONS:
            return None
        _SESSIONS[key].tasks.put((task, outcome))
    return outcome.result()


def end(token: str, dask_worker: Any) -> None:
    """End a job's session. A piece that is under way stops at its next progress report."""
    if session := _SESSIONS.get(token + dask_worker.address):
        session.is_over = True
        session.tasks.put(None)
