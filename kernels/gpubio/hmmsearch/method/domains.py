"""Domain definition: pyhmmer finds the domains and the final scores of the pairs that the filters leave.

Those pairs are few, but they take longer than all the filters. So they run on threads of their own while the filters
go on to the next batch. pyhmmer keeps every hit, since the thresholds need the size of the whole database.
"""

import contextlib
import gc
import itertools
import math
import queue
import struct
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pyhmmer.easel import Alphabet, DigitalSequence, DigitalSequenceBlock
from pyhmmer.plan7 import HMM, Hit, OptimizedProfile, Pipeline

from gpubio.hmmsearch.data.hits import ANNOTATIONS, FILTERS, DomainRecord, HitRecord
from gpubio.hmmsearch.data.sequences import Batch
from gpubio.hmmsearch.method.filters import Filtered
from gpubio.hmmsearch.options import DomainOptions, FilterOptions
from gpubio.runtime.compute import denormals
from gpubio.runtime.compute.threads import SECONDS_BETWEEN_REPORTS

CELLS_PER_TASK = 2**21  # few enough to keep the cores evenly busy
MOST_CELLS_KEPT = 2**22  # after a larger domain, whose matrices take over 100 MB, the pipelines are freed
MOST_NODES_CACHED = 2**18  # in optimised profiles, which take about 320 bytes a node

_AMINO = Alphabet.amino()
_PASSED_COUNTERS = ("n_past_msv", "n_past_bias", "n_past_vit", "n_past_fwd")

# HMMER's serialised hit is the only place that has ln P and the counts of regions. Each part starts with its own size.
_HIT = struct.Struct(">I12xff4xd16xf5i12xi")
_DOMAIN = struct.Struct(">I4q24xfffd")
_ALIGNMENT = struct.Struct(">I3i20xqB")
_FLOAT32 = struct.Struct("f")
_BITS_PER_NAT = 1 / math.log(2)
_ANY_ANNOTATION = sum(ANNOTATIONS.values())

# A pipeline refers to itself, so only the garbage collector can free it, and that cannot see its megabytes of matrices.
# Pipelines are therefore reused from one search to the next.
_idle_pipelines: list[Pipeline] = []


@dataclass
class BatchHits:
    """What one batch of targets gave for one group of profiles."""

    records: list[HitRecord]
    passed: np.ndarray
    """For each profile of the group and each filter, the number of targets that passed."""
    core_seconds: float
    """The time that all threads together spent on the domains."""
    passed_by_target: np.ndarray | None = None
    """In a scan, for each target of the batch and each filter, the number of profiles that passed."""


class _Target(NamedTuple):
    sequence: Any
    """pyhmmer's sequence, whose name is the target's index in the database."""
    name: str
    description: str


@dataclass
class _OpenBatch:
    """A batch that still has tasks in the queue or on a thread."""

    first_profile: int
    first_target: int
    hits: BatchHits
    tasks_left: int
    future: Future[list[BatchHits]]


class _Task(NamedTuple):
    """Some targets of one batch, against one profile."""

    priority: tuple[int, ...]
    batch: _OpenBatch
    profile: int
    targets: list[_Target]


class DomainFinder:
    """The threads that define domains. One thread submits batches, waits for them, and calls ``close`` at the end."""

    def __init__(
        self, hmms: Sequence[HMM], filters: FilterOptions, options: DomainOptions, threads: int, is_scan: bool = False
    ) -> None:
        self._is_scan = is_scan
        self._hmms = hmms
        self._filters = filters.in_force()
        self._options = options
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="gpubio-domains")
        self._queue: queue.PriorityQueue[_Task] = queue.PriorityQueue()
        self._batch_numbers = itertools.count()
        self._finished = threading.Semaphore(0)
        self._unfinished = 0
        self._lock = threading.Lock()
        self._optimized: dict[int, OptimizedProfile] = {}
        self._nodes_cached = 0
        self._largest_domain = 0

    def submit(self, batch: Batch, first_profile: int, filtered: Filtered) -> Future[list[BatchHits]]:
        """Start on the pairs that remain of a batch. Their profiles are counted from ``first_profile``."""
        parts = list(self._split(batch, first_profile, filtered))
        hits = BatchHits([], filtered.passed, 0.0)
        if self._is_scan:
            hits.passed_by_target = np.zeros((len(batch), len(FILTERS)), np.int64)
            for filters, failed in filtered.dropped:
                hits.passed_by_target[:, :filters] += np.bincount(failed, minlength=len(batch))[:, None]
        opened = _OpenBatch(first_profile, batch.first, hits, len(parts), Future())
        if not parts:
            opened.future.set_result([hits])
        batch_number = next(self._batch_numbers)
        for number, (cells, profile, targets) in enumerate(parts):
            # Batches are finished in order, each from its largest task to its smallest. A task of over twice the usual
            # size goes before them all, or it could keep one core busy long after the others have finished.
            priority = (-(cells // (2 * CELLS_PER_TASK)), batch_number, -cells, number)
            self._queue.put(_Task(priority, opened, profile, targets))
        for _ in parts:
            self._pool.submit(self._run_next)
        self._unfinished += len(parts)
        return opened.future

    def wait(self, most_left: int) -> Iterator[float]:
        """Wait until no more than this many tasks are unfinished. Meanwhile, keep yielding the share that is done."""
        awaited = self._unfinished - most_left
        while self._unfinished > most_left:
            if self._finished.acquire(timeout=SECONDS_BETWEEN_REPORTS):
                self._unfinished -= 1
            yield 1 - (self._unfinished - most_left) / awaited

    def close(self) -> None:
        """Drop the tasks that have not started, and wait for the others."""
        self._pool.shutdown(cancel_futures=True)
        if self._largest_domain > MOST_CELLS_KEPT:
            free_pipelines()

    def _split(self, batch: Batch, first_profile: int, filtered: Filtered) -> Iterator[tuple[int, int, list[_Target]]]:
        """Yield the cells, the profile and the targets of each task."""
        pairs = filtered.remaining
        targets = {index: _target_of(batch, index) for index in np.unique(pairs.targets).tolist()}
        gathered: dict[int, list[_Target]] = defaultdict(list)
        cells: dict[int, int] = defaultdict(int)
        profiles = (pairs.profiles + first_profile).tolist()
        lengths = batch.lengths[pairs.targets].tolist()
        for profile, index, length in zip(profiles, pairs.targets.tolist(), lengths, strict=True):
            gathered[profile].append(targets[index])
            cells[profile] += length * self._hmms[profile].M
            if cells[profile] >= CELLS_PER_TASK:
                yield cells.pop(profile), profile, gathered.pop(profile)
        for profile, rest in gathered.items():
            yield cells[profile], profile, rest

    def _run_next(self) -> None:
        task = self._queue.get_nowait()
        future = task.batch.future
        try:
            if not future.done():
                self._run(task)
        except Exception as error:
            with contextlib.suppress(InvalidStateError):  # the batch was cancelled, or another of its tasks failed
                future.set_exception(error)
        finally:
            self._finished.release()

    def _run(self, task: _Task) -> None:
        started = time.thread_time()
        found, passed = self._search(task.profile, task.targets)
        by_name = {target.sequence.name: target for target in task.targets}
        records = [
            record_of(hit, task.profile, int(hit.name), by_name[hit.name].name, by_name[hit.name].description)
            for hit in found
        ]
        longest = max((domain.env_to - domain.env_from for record in records for domain in record.domains), default=0)
        batch = task.batch
        by_target = None if batch.hits.passed_by_target is None else self._passed_by_target(task, records, passed)
        with self._lock:
            if batch.hits.passed_by_target is not None:
                rows = [int(name) - batch.first_target for name in by_name]
                batch.hits.passed_by_target[rows] += by_target
            self._largest_domain = max(self._largest_domain, longest * self._hmms[task.profile].M)
            batch.hits.records += records
            batch.hits.passed[task.profile - batch.first_profile] += passed
            batch.hits.core_seconds += time.thread_time() - started
            batch.tasks_left -= 1
            if not batch.tasks_left:
                batch.future.set_result([batch.hits])

    def _search(self, profile: int, targets: list[_Target]) -> tuple[Any, list[int]]:
        """Return pyhmmer's hits, and how many of the targets passed each filter."""
        block = DigitalSequenceBlock(_AMINO, [target.sequence for target in targets])
        with self._pipeline() as pipeline, denormals.flushed():
            found: Any = pipeline.search_hmm(self._optimized_profile(profile, pipeline), block)
        counters = found.__getstate__()["pipeline"]
        return found, [counters[name] for name in _PASSED_COUNTERS]

    def _passed_by_target(self, task: _Task, records: list[HitRecord], passed: list[int]) -> np.ndarray:
        """pyhmmer counts only in total. In the rare task of which it drops a pair, those without a hit run again."""
        by_target = np.ones((len(task.targets), len(FILTERS)), np.int64)
        if passed[-1] < len(task.targets):
            with_hit = {record.target for record in records}
            for row, target in enumerate(task.targets):
                if int(target.sequence.name) not in with_hit:
                    by_target[row] = self._search(task.profile, [target])[1]
        return by_target

    def _optimized_profile(self, profile: int, pipeline: Pipeline) -> OptimizedProfile:
        """Return a copy for this task alone, since a search changes it. Copying is far quicker than converting."""
        if (cached := self._optimized.get(profile)) is not None:
            return cached.copy()
        hmm = self._hmms[profile]
        optimized = hmm.to_profile(pipeline.background).to_optimized()
        with self._lock:
            if profile not in self._optimized and self._nodes_cached + hmm.M <= MOST_NODES_CACHED:
                self._optimized[profile] = optimized.copy()
                self._nodes_cached += hmm.M
        return optimized

    @contextlib.contextmanager
    def _pipeline(self) -> Iterator[Pipeline]:
        try:
            pipeline = _idle_pipelines.pop()
        except IndexError:
            pipeline = Pipeline(_AMINO)
        pipeline.F1 = self._filters.F1
        pipeline.F2 = self._filters.F2
        pipeline.F3 = self._filters.F3
        pipeline.bias_filter = self._filters.bias_filter
        pipeline.null2 = self._options.null2
        pipeline.seed = self._options.seed  # type: ignore[attr-defined, unused-ignore]
        pipeline.Z = 1  # which lets every hit through
        yield pipeline
        pipeline.clear()
        _idle_pipelines.append(pipeline)


def free_pipelines() -> None:
    """Free the matrices of pyhmmer's idle pipelines, which never shrink."""
    _idle_pipelines.clear()
    gc.collect()


def _target_of(batch: Batch, index: int) -> _Target:
    codes: Any = batch.residues(index)
    return _Target(DigitalSequence(_AMINO, name=str(batch.first + index), sequence=codes), *batch.header(index))


def record_of(hit: Hit, profile: int, target: int, name: str, description: str) -> HitRecord:
    """Copy pyhmmer's hit into plain values. ``profile`` and ``target`` count from 0. The hit's own name is not used."""
    state = bytes(memoryview(hit.__getstate__()))  # type: ignore[arg-type]
    offset, score, uncorrected, ln_p, expected, *region_counts, domain_count, best = _HIT.unpack_from(state)
    regions, clustered, overlaps, envelopes = region_counts
    domains = []
    length = 0
    for _ in range(domain_count):
        size, env_from, env_to, ali_from, ali_to, nats, correct, bits, domain_ln_p = _DOMAIN.unpack_from(state, offset)
        offset += size
        size, columns, profile_from, profile_to, length, flags = _ALIGNMENT.unpack_from(state, offset)
        annotations = flags & _ANY_ANNOTATION
        start = offset + _ALIGNMENT.size
        lines = state[start : start + (4 + annotations.bit_count()) * (columns + 1) - 1].decode("latin-1")
        offset += size
        accuracy = correct / (env_to - env_from + 1)
        ends = profile_from, profile_to, ali_from, ali_to, env_from, env_to
        domains.append(DomainRecord(bits, nats * _BITS_PER_NAT, domain_ln_p, *ends, accuracy, annotations, lines))
    (bias,) = _FLOAT32.unpack(_FLOAT32.pack(uncorrected - score))
    counts = regions, clustered, overlaps, envelopes
    return HitRecord(
        profile, target, name, description, length, score, bias, ln_p, expected, *counts, best, tuple(domains)
    )
