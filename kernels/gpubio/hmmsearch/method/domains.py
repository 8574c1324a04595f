"""Defining the domains of the pairs that the filters leave, on threads of their own while the filters go on.

A GPU is quick only with thousands of pairs at once, and slow with any single large one. So the host's cores take the
largest pairs of each batch, as many as they have time for, and the card takes the rest. Both give the same bits.

Every hit is kept, since the thresholds need the size of the whole database.
"""

import collections
import contextlib
import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pyhmmer.plan7 import HMM

from gpubio.hmmsearch.backend import Domains, domains_on_card, domains_on_host
from gpubio.hmmsearch.data.hits import FILTERS, Found
from gpubio.hmmsearch.data.sequences import Batch, Pairs
from gpubio.hmmsearch.data.spans import vectors_for
from gpubio.hmmsearch.method import envelopes, handover, striping
from gpubio.hmmsearch.method.envelopes import Candidates, ForRanges, define_domains
from gpubio.hmmsearch.method.filters import Filtered
from gpubio.hmmsearch.options import DomainOptions, FilterOptions
from gpubio.runtime.compute.threads import SECONDS_BETWEEN_REPORTS
from gpubio.runtime.jobs.job import Job

# Small tasks keep the cores evenly busy, and large ones fill the vectors and need less of Python.
FEWEST_CELLS_PER_TASK = 2**22
MOST_CELLS_PER_TASK = 2**25
FEWEST_NODES_COUNTED = 64  # a residue has costs of its own, however short the profile
HOST_CELLS_PER_THREAD = 2**23
"""Beside a GPU, the host takes pairs until each of its threads has this many cells to do."""
LARGEST_PAIR_ON_CARD = 2**22  # in cells
MOST_CELLS_ON_CARD = 2**31  # at one time, which bounds the memory for samples and alignments
ITEMS_PER_RANGE = 256
MOST_NODES_CACHED = 2**18  # in striped profiles, which take 230 bytes a node


@dataclass
class BatchHits:
    """What one batch of targets gave for one group of profiles."""

    found: Found
    passed: np.ndarray
    """For each profile of the group and each filter, the number of targets that passed."""
    core_seconds: float
    """The time that all threads together spent on the domains."""
    passed_by_target: np.ndarray | None = None
    """In a scan, for each target of the batch and each filter, the number of profiles that passed."""
    handed_over: int = 0
    """The number of pairs that were left to pyhmmer."""


@dataclass
class _OpenBatch:
    """A batch that still has tasks in a queue or on a thread."""

    targets: Batch
    first_profile: int
    hits: BatchHits
    parts: list[Found]
    tasks_left: int
    future: Future[list[BatchHits]]

    def count(self, pairs: Pairs, passed: np.ndarray | int) -> None:
        np.add.at(self.hits.passed, pairs.profiles - self.first_profile, passed)
        if self.hits.passed_by_target is not None:
            np.add.at(self.hits.passed_by_target, pairs.targets, passed)


class _Task(NamedTuple):
    """Some pairs of one batch. Their profiles are indices among all the profiles."""

    priority: tuple[int, ...]
    batch: _OpenBatch
    pairs: Pairs
    cells: int
    is_undecided: bool
    """Whether pyhmmer takes the pairs, and counts which filters they pass."""


class DomainFinder:
    """The threads that define domains. One thread submits batches, waits for them, and calls ``close`` at the end."""

    def __init__(
        self, job: Job, hmms: Sequence[HMM], filters: FilterOptions, options: DomainOptions, is_scan: bool = False
    ) -> None:
        self._is_scan = is_scan
        self._hmms = hmms
        self._nodes = np.array([hmm.M for hmm in hmms])
        self._filters = filters.in_force()
        self._options = options
        self._threads = job.threads.count
        self._pool = ThreadPoolExecutor(self._threads, thread_name_prefix="gpubio-domains")
        self._queue: queue.PriorityQueue[_Task] = queue.PriorityQueue()
        self._idle_kernels: list[Domains] = [domains_on_host() for _ in range(self._threads)]
        self._cells_on_host = 0
        self._card = domains_on_card(job.device)
        self._card_thread = ThreadPoolExecutor(1, thread_name_prefix="gpubio-domains-card")
        self._helpers = ThreadPoolExecutor(self._threads, thread_name_prefix="gpubio-domains-helper")
        self._card_queue: collections.deque[_Task] = collections.deque()
        self._batch_numbers = itertools.count()
        self._finished = threading.Semaphore(0)
        self._unfinished = 0
        self._lock = threading.Lock()
        self._striped: dict[int, striping.StripedProfile] = {}
        self._nodes_cached = 0

    def submit(self, batch: Batch, first_profile: int, filtered: Filtered) -> Future[list[BatchHits]]:
        """Start on the pairs that remain of a batch. Their profiles are counted from ``first_profile``."""
        hits = BatchHits(Found.joined([]), filtered.passed, 0.0)
        if self._is_scan:
            hits.passed_by_target = np.zeros((len(batch), len(FILTERS)), np.int64)
            for filters, failed in filtered.dropped:
                hits.passed_by_target[:, :filters] += np.bincount(failed, minlength=len(batch))[:, None]
        opened = _OpenBatch(batch, first_profile, hits, [], 0, Future())
        survivors, undecided = (
            Pairs(pairs.profiles + first_profile, pairs.targets) for pairs in (filtered.survivors, filtered.undecided)
        )
        # A domain that spans so long a profile would be left to pyhmmer in the end.
        nodes = self._nodes[survivors.profiles]
        is_huge = nodes * np.minimum(nodes, batch.lengths[survivors.targets]) > envelopes.MOST_CELLS
        undecided = Pairs.joined([undecided, survivors.where(is_huge)])
        survivors = survivors.where(~is_huge)
        opened.count(survivors, 1)
        for_host, for_card = self._share(batch, survivors)
        number = next(self._batch_numbers)
        host_tasks = [
            *self._split(opened, number, for_host),
            *self._split(opened, number, undecided, is_undecided=True),
        ]
        card_tasks = list(self._split(opened, number, for_card, size=MOST_CELLS_ON_CARD))
        opened.tasks_left = len(host_tasks) + len(card_tasks)
        self._unfinished += opened.tasks_left
        if not opened.tasks_left:
            opened.future.set_result([hits])
        with self._lock:
            self._cells_on_host += sum(task.cells for task in host_tasks)
        self._card_queue += card_tasks
        for _ in card_tasks:
            self._card_thread.submit(self._run_on_card)
        for task in host_tasks:
            self._queue.put(task)
        for _ in host_tasks:
            self._pool.submit(self._run_on_host)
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
        for pool in (self._pool, self._card_thread, self._helpers):
            pool.shutdown(cancel_futures=pool is not self._helpers)

    def _share(self, batch: Batch, pairs: Pairs) -> tuple[Pairs, Pairs]:
        """Return the pairs for the host, and those for the card."""
        if self._card is None:
            return pairs, pairs.where(np.arange(0))
        nodes = self._nodes[pairs.profiles]
        cells = nodes * batch.lengths[pairs.targets]
        largest_first = np.argsort(-cells)
        room = self._threads * HOST_CELLS_PER_THREAD - self._cells_on_host
        is_for_host = (cells > LARGEST_PAIR_ON_CARD) | (nodes > self._card.most_nodes)
        is_for_host[largest_first[np.cumsum(cells[largest_first]) <= room]] = True
        return pairs.where(is_for_host), pairs.where(~is_for_host)

    def _split(
        self, batch: _OpenBatch, number: int, pairs: Pairs, size: int = 0, is_undecided: bool = False
    ) -> Iterator[_Task]:
        """Yield tasks of about ``size`` cells. Pairs that can share a vector stay together."""
        if not len(pairs.profiles):
            return
        lengths = batch.targets.lengths[pairs.targets]
        nodes = self._nodes[pairs.profiles]
        order = np.lexsort((lengths, vectors_for(nodes)))
        work = (lengths * np.maximum(nodes, FEWEST_NODES_COUNTED))[order]
        size = size or min(max(work.sum() // (2 * self._threads), FEWEST_CELLS_PER_TASK), MOST_CELLS_PER_TASK)
        for part in envelopes.slices_of_size(work, size):
            cells = int(work[part].sum())
            # Batches are finished in order, each from its largest task to its smallest. A task of over twice the usual
            # size goes before them all, or it could keep one core busy long after the others have finished.
            priority = (-(cells // (2 * MOST_CELLS_PER_TASK)), number, -cells, is_undecided, part.start)
            yield _Task(priority, batch, pairs.where(order[part]), cells, is_undecided)

    def _run_on_host(self) -> None:
        task = self._queue.get_nowait()
        kernels = self._idle_kernels.pop()
        self._attempt([task], kernels, lambda work, count: work(0, count))
        self._idle_kernels.append(kernels)
        with self._lock:
            self._cells_on_host -= task.cells

    def _run_on_card(self) -> None:
        """Take the tasks that have gathered while the card was busy, all at once."""
        tasks: list[_Task] = []
        while self._card_queue and sum(task.cells for task in tasks) < MOST_CELLS_ON_CARD:
            tasks.append(self._card_queue.popleft())
        if tasks and self._card:
            self._attempt(tasks, self._card, self._on_helpers)

    def _on_helpers(self, work: Callable[[int, int], None], count: int) -> None:
        """The steps between the card's kernels are spread over threads of their own, so that they wait for no task."""
        step = max(ITEMS_PER_RANGE, -(-count // self._threads))
        list(self._helpers.map(lambda first: work(first, min(first + step, count)), range(0, count, step)))

    def _attempt(self, tasks: list[_Task], kernels: Domains, for_ranges: ForRanges) -> None:
        try:
            if wanted := [task for task in tasks if not task.batch.future.done()]:
                self._run(wanted, kernels, for_ranges)
        except Exception as error:
            for task in tasks:
                with contextlib.suppress(InvalidStateError):  # the batch was cancelled, or another of its tasks failed
                    task.batch.future.set_exception(error)
        finally:
            self._finished.release(len(tasks))

    def _run(self, tasks: list[_Task], kernels: Domains, for_ranges: ForRanges) -> None:
        started = time.thread_time()
        ends = np.cumsum([0, *(len(task.pairs.profiles) for task in tasks)])
        if tasks[0].is_undecided:
            found, left = Found.joined([]), np.arange(ends[-1])
        else:
            found, left = define_domains(kernels, self._candidates(tasks), self._options, for_ranges)
        rows = np.searchsorted(found.pairs["target"], ends)
        for number, task in enumerate(tasks):
            first, last = ends[number : number + 2]
            own = found.part(*rows[number : number + 2])
            own.pairs["target"] -= first
            self._finish(task, own, left[(left >= first) & (left < last)] - first, started)
            started = time.thread_time()

    def _finish(self, task: _Task, found: Found, left: np.ndarray, started: float) -> None:
        """Hand pyhmmer the pairs that are ``left``, name the hits, and add them to their batch."""
        batch = task.batch
        passed = np.zeros((len(left), len(FILTERS)), np.int64)
        parts = [found]
        for profile in np.unique(task.pairs.profiles[left]).tolist():
            rows = np.flatnonzero(task.pairs.profiles[left] == profile)
            targets = [batch.targets.residues(target) for target in task.pairs.targets[left[rows]]]
            records, passed[rows] = handover.search(self._hmms[profile], targets, self._filters, self._options)
            parts.append(Found.from_records([record._replace(target=left[rows[record.target]]) for record in records]))
        found = Found.joined(parts)
        profiles, targets_hit = task.pairs.where(found.pairs["target"])
        found.pairs["profile"] = profiles
        found.pairs["target"] = batch.targets.first + targets_hit.astype(np.int64)
        found.pairs["accession"] = ""
        if len(profiles):
            headers = batch.targets.headers_of(targets_hit)
            found.pairs["name"], found.pairs["description"] = zip(*headers, strict=True)
        with self._lock:
            if task.is_undecided:
                batch.count(task.pairs, passed)
            batch.parts.append(found)
            batch.hits.handed_over += len(left)
            batch.hits.core_seconds += time.thread_time() - started
            batch.tasks_left -= 1
            if not batch.tasks_left:
                batch.hits.found = Found.joined(batch.parts)
                with contextlib.suppress(InvalidStateError):
                    batch.future.set_result([batch.hits])

    def _candidates(self, tasks: list[_Task]) -> Candidates:
        used, profile_of_pair = np.unique(np.concatenate([task.pairs.profiles for task in tasks]), return_inverse=True)
        profiles = striping.joined([self._striped_profile(profile) for profile in used.tolist()])
        residues = []
        for task in tasks:
            codes = np.asarray(task.batch.targets.codes)
            firsts, lasts = (task.batch.targets.starts[task.pairs.targets + step].tolist() for step in (0, 1))
            residues += [codes[first:last] for first, last in zip(firsts, lasts, strict=True)]
        lengths = np.concatenate([task.batch.targets.lengths[task.pairs.targets] for task in tasks])
        return Candidates(profiles, profile_of_pair, np.concatenate(residues), lengths)

    def _striped_profile(self, profile: int) -> striping.StripedProfile:
        if (cached := self._striped.get(profile)) is not None:
            return cached
        striped = striping.striped(self._hmms[profile])
        with self._lock:
            if profile not in self._striped and self._nodes_cached + self._nodes[profile] <= MOST_NODES_CACHED:
                self._striped[profile] = striped
                self._nodes_cached += self._nodes[profile]
        return striped
