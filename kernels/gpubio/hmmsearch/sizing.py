"""The memory and the time that a search needs, and the size of its pieces."""

import contextlib
import dataclasses
import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np
from pyhmmer.plan7 import HMM

from gpubio.hmmsearch.data.sequences import Batch, Sample
from gpubio.hmmsearch.method.domains import BatchHits
from gpubio.hmmsearch.method.filters import FilterCascade
from gpubio.hmmsearch.method.pipeline import Group, SearchPipeline
from gpubio.hmmsearch.options import DomainOptions, FilterOptions
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.errors import roughly
from gpubio.runtime.jobs import trials
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import LONG_JOB_SECONDS, Estimate
from gpubio.runtime.jobs.scheduler import halving

NODES_PER_GROUP = 2**18
PAIRS_PER_PIECE = 2**24
FEWEST_RESIDUES = 2**16
MOST_RESIDUES = 2**25
PACKED_CELLS_PER_PIECE = 2**41  # a GPU takes large batches of a packed database, since they need no reading
MOST_PACKED_RESIDUES = 2**31 - 2**20  # its kernels count the residues of a batch in 32 bits
SECONDS_PER_PIECE = {"cpu": 1.5, "gpu": 0.5}  # long enough for the domains' kernels to get many pairs at once
BYTES_PER_NODE = 520
BYTES_PER_PIECE = 400e6

# Cells (nodes x residues) a second, rounded down from the Pfam benchmark. All but the first are for one thread.
GPU_RATE = 2e12
CPU_RATE = 5e10
DOMAIN_RATE = 1.5e11
UNFILTERED_RATE = 5e8

MOST_TRIAL_SECONDS = 0.3
TRIAL_RESIDUES_PER_THREAD = 10_000
PROBE_RESIDUES = 400  # one protein, which is quick even if every profile hits it


class Layout(NamedTuple):
    """How a search is cut up. A piece is one batch of targets against one group of profiles."""

    groups: list[Group]
    residues: int
    """A batch ends with the target that brings it to this many residues."""
    targets: int
    """The most targets in a batch."""


def local_layout(kind: str, threads: int, hmms: Sequence[HMM]) -> Layout:
    """Size the pieces so that this kind of device filters one in about a second at most."""
    lengths = np.array([hmm.M for hmm in hmms])
    first_nodes = np.cumsum(lengths) - lengths
    firsts = np.flatnonzero(np.diff(first_nodes // NODES_PER_GROUP, prepend=-1)).tolist()
    groups = list(itertools.pairwise([*firsts, len(hmms)]))
    residues = _filter_rate(kind, threads) * SECONDS_PER_PIECE[kind] / min(lengths.sum(), NODES_PER_GROUP)
    largest_group = max(last - first for first, last in groups)
    return Layout(
        groups, int(np.clip(residues, FEWEST_RESIDUES, MOST_RESIDUES)), max(1, PAIRS_PER_PIECE // largest_group)
    )


def layout_for(job: Job, hmms: Sequence[HMM], filters: FilterOptions, residues: int, is_packed: bool) -> Layout:
    """Pieces that are sent or stored take about a second on the slowest worker, and each worker gets several."""
    if not (job.executor.has_cluster or job.executor.has_checkpoint):
        layout = local_layout(job.device.kind, job.threads.count, hmms)
        if is_packed and job.device.kind == "gpu" and filters.has_forward_filter:
            most = PACKED_CELLS_PER_PIECE // min(_nodes(hmms), NODES_PER_GROUP)
            return layout._replace(residues=min(most, MOST_PACKED_RESIDUES))
        # Without the filters the host keeps a row for every pair.
        return layout if filters.has_forward_filter else layout._replace(targets=max(1, layout.targets // 4))
    workers = job.executor.workers
    layout = local_layout("cpu", 1, hmms)
    seconds_per_cell = max(_seconds_per_cell(kind, threads, filters) for kind, threads in workers)
    size = 1 / seconds_per_cell / min(_nodes(hmms), NODES_PER_GROUP)
    if residues:
        size = min(size, residues * len(layout.groups) / (4 * len(workers)))
    return layout._replace(residues=int(np.clip(size, FEWEST_RESIDUES // 8, MOST_RESIDUES)))


def estimate_by_formula(job: Job, hmms: Sequence[HMM], filters: FilterOptions, residues: int) -> Estimate:
    """``residues`` is 0 for a stream of unknown length, which gets no time. The memory does not depend on it."""
    device, threads = job.capacity
    nodes = _nodes(hmms)
    amount = f"about {roughly(residues)}" if residues else "a stream of"
    return Estimate(
        f"{nodes:,} profile nodes × {amount} residues",
        device.name,
        int(nodes * BYTES_PER_NODE + BYTES_PER_PIECE),
        device.free_memory(),
        nodes * residues * _seconds_per_cell(device.kind, threads, filters),
    )


def estimate(
    job: Job, hmms: Sequence[HMM], filters: FilterOptions, residues: int, read_sample: Callable[[], Sample]
) -> Estimate:
    """Estimate the time from a trial on the start of the database."""
    rough = estimate_by_formula(job, hmms, filters, residues)
    if not residues or not rough.fits:
        return rough

    def seconds_per_cell(device: Device, threads: int) -> float:
        return _seconds_per_cell(device.kind, threads, filters)

    with job.stage("timing a trial"):
        sample = read_sample()
        # The trial uses all profiles if there is time, since a few of them may have most of the hits.
        seconds_for_all = _nodes(hmms) * TRIAL_RESIDUES_PER_THREAD * seconds_per_cell(job.device, job.threads.count)
        tried = hmms[:: math.ceil(seconds_for_all / MOST_TRIAL_SECONDS)]
        seconds = _timed_trial(job, tried, filters, sample)
    searching = trials.on_all_workers(job, seconds * _nodes(hmms) / _nodes(tried), seconds_per_cell)
    reading = sample.seconds_per_residue * sample.total_residues
    # Reading goes on beside the search if a core is free, so the time lies between the larger of the two and their sum.
    seconds = math.hypot(searching, reading)
    return dataclasses.replace(estimate_by_formula(job, hmms, filters, sample.total_residues), seconds=seconds)


def admit(
    job: Job, hmms: Sequence[HMM], filters: FilterOptions, residues: int, read_sample: Callable[[], Sample]
) -> None:
    """Refuse a search that does not fit the memory, or that takes over an hour and has not been allowed to."""
    cost = estimate_by_formula(job, hmms, filters, residues)
    if not cost.fits:
        nodes = max(0, int((cost.free_memory - BYTES_PER_PIECE) / BYTES_PER_NODE))
        raise cost.too_big(f"Profiles of {nodes:,} nodes in all would fit: search with part of the file at a time.")
    if job.allow_long or not trials.could_be_long(cost.seconds):
        return
    if cost.seconds < trials.WORST_FORMULA_ERROR * LONG_JOB_SECONDS:  # beyond that, no trial could save it
        cost = estimate(job, hmms, filters, residues, read_sample)
    if cost.is_long:
        raise cost.too_long("Use fewer profiles or sequences, more threads or a GPU, and leave the filters on.")


def _nodes(hmms: Sequence[HMM]) -> int:
    return sum(hmm.M for hmm in hmms)


def _seconds_per_cell(kind: str, threads: int, filters: FilterOptions) -> float:
    domain_rate = DOMAIN_RATE if filters.has_forward_filter else UNFILTERED_RATE
    return 1 / _filter_rate(kind, threads) + 1 / (threads * domain_rate)


def _filter_rate(kind: str, threads: int) -> float:
    return GPU_RATE if kind == "gpu" else CPU_RATE * threads


def _timed_trial(job: Job, hmms: Sequence[HMM], filters: FilterOptions, sample: Sample) -> float:
    """Return the seconds that these profiles would take against the whole database, judging by the sample."""
    layout = local_layout(job.device.kind, job.threads.count, hmms)
    # The targets are shuffled, since neighbours in a file are alike.
    targets = sample.batch.take(np.random.default_rng(0).permutation(np.flatnonzero(sample.batch.lengths)))
    FilterCascade(job, hmms[:1], filters)  # compiles the kernels that prepare a profile
    with contextlib.closing(SearchPipeline(job, hmms, filters, DomainOptions())) as pipeline:
        started = time.perf_counter()
        for group in layout.groups:
            pipeline.cascade(group)
        preparing = time.perf_counter() - started
        if not len(targets):
            return preparing

        def search(residues: int) -> None:
            _search(job, pipeline, layout.groups, _repeated_batches(targets, layout, residues))

        search(PROBE_RESIDUES)  # compiles the filters
        started = time.perf_counter()
        search(PROBE_RESIDUES)
        probes = trials.TRIAL_SECONDS / max(time.perf_counter() - started, 1e-9)
        first = int(min(PROBE_RESIDUES * max(1, probes), TRIAL_RESIDUES_PER_THREAD * job.threads.count))
        return preparing + trials.extrapolated(job, search, sample.total_residues, first)


def _search(job: Job, pipeline: SearchPipeline, groups: list[Group], batches: Iterator[Batch]) -> None:
    """Do the work of a search, and discard its hits."""
    futures: list[Future[list[BatchHits]]] = []

    def start(group: Group, batch: Batch) -> None:
        futures.extend(halving(lambda *span: pipeline.start(group, batch.part(*span)), 0, len(batch), job.device))

    with job.fraction_held():
        for batch in batches:
            for group in groups:
                start(group, batch)
                for _ in pipeline.wait_for_room():
                    job.report()
        for _ in pipeline.wait_for_all():
            job.report()
    for future in futures:
        future.result()


def _repeated_batches(targets: Batch, layout: Layout, residues: int) -> Iterator[Batch]:
    """Go round the targets until this many residues have been yielded. The last target is cut short to fit."""
    first = 0
    while residues > 0:
        end = targets.starts[first] + min(residues, layout.residues)
        last = min(int(np.searchsorted(targets.starts, end)), first + layout.targets, len(targets))
        batch = targets.part(first, last)
        yield dataclasses.replace(batch, codes=batch.codes[:residues], starts=np.minimum(batch.starts, residues))
        residues -= len(batch.codes)
        first = last % len(targets)
