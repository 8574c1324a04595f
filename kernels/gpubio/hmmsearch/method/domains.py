"""Handing the pairs that survive the filters to pyhmmer, which finds their domains and final scores.

The survivors are few, but take longer than all the filters. So they run on every core while the filters go on, the
largest first. pyhmmer keeps every hit, since thresholds need the size of the whole database.
"""

import contextlib
import gc
import heapq
import itertools
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from pyhmmer.easel import Alphabet, DigitalSequence, DigitalSequenceBlock
from pyhmmer.plan7 import HMM, Pipeline

from gpubio.hmmsearch.backend import Pairs
from gpubio.hmmsearch.data.hits import HitRecord, record_of
from gpubio.hmmsearch.data.sequences import Batch
from gpubio.hmmsearch.method.filters import STAGES, Sieve
from gpubio.runtime.compute import denormals
from gpubio.runtime.compute.threads import SECONDS_BETWEEN_REPORTS
from gpubio.runtime.jobs.job import Job

CELLS_PER_TASK = 2**21  # enough to repay setting a profile up, and few enough to keep the cores level
MOST_TASKS_BEHIND = 2000
MOST_CELLS_KEPT = 2**22  # of one domain; its matrices take about 100 MB
_COUNTERS = ("n_past_msv", "n_past_bias", "n_past_vit", "n_past_fwd")


class _Target(NamedTuple):
    sequence: Any
    """Named by its place in the database."""
    name: str
    description: str


class _Found(NamedTuple):
    profile: int
    records: list[HitRecord]
    passed: list[int]
    seconds: float

    @property
    def longest(self) -> int:
        return max((one.env_to - one.env_from for record in self.records for one in record.domains), default=0)


class DomainFinder:
    """Use as a context manager. ``records`` and ``passed`` are complete after ``finish``."""

    def __init__(self, job: Job, hmms: Sequence[HMM], sieve: Sieve, null2: bool, seed: int) -> None:
        self._job = job
        self._hmms = hmms
        self._alphabet = Alphabet.amino()
        self._settings: dict[str, Any] = vars(sieve) | {"null2": null2, "seed": seed, "Z": 1}
        self._gathering: dict[int, list[_Target]] = defaultdict(list)
        self._residues = [0] * len(hmms)
        self._tasks: list[tuple[int, int, int, list[_Target]]] = []
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._unstarted = self._unfinished = self._largest_domain = 0
        self._finished: queue.SimpleQueue[Future[_Found]] = queue.SimpleQueue()
        self.records: list[HitRecord] = []
        self.passed = np.zeros((len(hmms), len(STAGES)), np.int64)
        self.core_seconds = 0.0

    def __enter__(self) -> "DomainFinder":
        self._pool = ThreadPoolExecutor(self._job.threads.count, thread_name_prefix="gpubio-domains")
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        if self._largest_domain > MOST_CELLS_KEPT:
            discard()

    def add(self, batch: Batch, pairs: Pairs) -> None:
        """A profile's targets gather, over several batches if need be, until they make a task."""
        targets = {place: self._target(batch, place) for place in np.unique(pairs.targets).tolist()}
        lengths = batch.lengths[pairs.targets].tolist()
        for profile, place, length in zip(pairs.profiles.tolist(), pairs.targets.tolist(), lengths, strict=True):
            self._gathering[profile].append(targets[place])
            self._residues[profile] += length
            if self._residues[profile] * self._hmms[profile].M >= CELLS_PER_TASK:
                self._queue(profile)
        self._start_queued()

    def keep_pace(self, fractions: tuple[float, float]) -> None:
        """On the CPU the filters need the same cores, so they wait. Beside a GPU, no core should be idle."""
        cores = self._job.threads.count
        if self._job.device.kind == "cpu":
            self._catch_up(cores - 1, fractions)
            return
        if len(self._tasks) < cores:
            self._start_all()
        self._catch_up(MOST_TASKS_BEHIND, fractions)

    def finish(self) -> None:
        self._start_all()
        self._catch_up(0, (0, 1))

    def _catch_up(self, most_left: int, fractions: tuple[float, float]) -> None:
        """Meanwhile the progress bar moves between ``fractions``."""
        at_first = self._unfinished
        while self._unfinished > most_left:
            with contextlib.suppress(queue.Empty):
                found = self._finished.get(timeout=SECONDS_BETWEEN_REPORTS).result()
                self._unfinished -= 1
                self.records += found.records
                self.passed[found.profile] += found.passed
                self.core_seconds += found.seconds
                self._largest_domain = max(self._largest_domain, found.longest * self._hmms[found.profile].M)
            self._job.report(float(np.interp(self._unfinished, (most_left, at_first), fractions[::-1])))

    def _target(self, batch: Batch, place: int) -> _Target:
        codes: Any = batch.codes[batch.starts[place] : batch.starts[place + 1]]
        sequence = DigitalSequence(self._alphabet, name=str(batch.first + place), sequence=codes)
        return _Target(sequence, *batch.header(place))

    def _queue(self, profile: int) -> None:
        cells = self._residues[profile] * self._hmms[profile].M
        self._residues[profile] = 0
        with self._lock:
            heapq.heappush(self._tasks, (-cells, next(self._numbers), profile, self._gathering.pop(profile)))
        self._unstarted += 1

    def _start_all(self) -> None:
        for profile in list(self._gathering):
            self._queue(profile)
        self._start_queued()

    def _start_queued(self) -> None:
        for _ in range(self._unstarted):
            self._pool.submit(self._run_largest).add_done_callback(self._finished.put)
        self._unfinished = self._unfinished + self._unstarted
        self._unstarted = 0

    def _run_largest(self) -> _Found:
        with self._lock:
            _, _, profile, targets = heapq.heappop(self._tasks)
        started = time.thread_time()
        block = DigitalSequenceBlock(self._alphabet, [target.sequence for target in targets])
        with borrowed(self._settings) as pipeline, denormals.flushed():
            hits: Any = pipeline.search_hmm(self._hmms[profile], block)
        headers = {target.sequence.name: target[1:] for target in targets}
        counts = hits.__getstate__()["pipeline"]
        records = [record_of(hit, profile, int(hit.name), *headers[hit.name]) for hit in hits]
        return _Found(profile, records, [counts[name] for name in _COUNTERS], time.thread_time() - started)


_idle: list[Pipeline] = []


@contextlib.contextmanager
def borrowed(settings: Mapping[str, Any]) -> Iterator[Pipeline]:
    try:
        pipeline = _idle.pop()
    except IndexError:
        pipeline = Pipeline(Alphabet.amino())
    for name, value in settings.items():
        setattr(pipeline, name, value)
    yield pipeline
    pipeline.clear()
    _idle.append(pipeline)


def discard() -> None:
    """Free their matrices, which never shrink."""
    _idle.clear()
    gc.collect()
