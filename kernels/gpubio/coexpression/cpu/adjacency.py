"""Adjacency, connectivity and topological overlap."""

import numpy as np

from gpubio.coexpression.data import CANDIDATE_POWERS, SIGNED, THRESHOLD, UNSIGNED, AdjacencyRule, Groups
from gpubio.runtime.compute.jit import helper, kernel, summing_kernel
from gpubio.runtime.jobs.job import Job

ROWS_PER_TASK = 128
TRANSPOSE_TILE = 32
CHUNK = 1024  # values that stay in the first-level cache through several passes
# Smaller adjacencies become 0. They change no float64 distance, and their products would be slow subnormal numbers.
NEGLIGIBLE = 1e-18


def power_connectivities(job: Job, store: np.ndarray, kind: int) -> np.ndarray:
    k = np.zeros((len(store), len(CANDIDATE_POWERS)))
    job.threads.for_ranges(lambda a, b: _power_sums(store, kind, k, a, b), len(store), ROWS_PER_TASK, measure=True)
    return k


def adjacency(job: Job, store: np.ndarray, rule: AdjacencyRule, signed: bool, out: np.ndarray) -> np.ndarray:
    k = np.zeros(len(store))
    job.threads.for_ranges(lambda a, b: _adjacency(store, *rule, signed, out, k, a, b), len(store), ROWS_PER_TASK)
    return k


def finish_overlap(job: Job, store: np.ndarray, work: np.ndarray, k: np.ndarray, by_mean: bool) -> None:
    k = k.astype(store.dtype)
    job.threads.for_ranges(lambda a, b: _finish_overlap(store, work, k, by_mean, a, b), len(store), ROWS_PER_TASK)


def connectivity_within(job: Job, store: np.ndarray, groups: Groups, rule: AdjacencyRule) -> np.ndarray:
    # A task takes a band of a group's rows, and adds each adjacency to both genes in sums of its own.
    ends = zip(groups.starts[:-1].tolist(), groups.starts[1:].tolist(), strict=True)
    bands = [(start, top, min(end, top + 512)) for start, end in ends for top in range(start, end, 512)]
    sums = [np.zeros(bottom - start) for start, _, bottom in bands]

    def add_band(position: int, _: int) -> None:
        start, top, bottom = bands[position]
        _connectivity_within(store, groups.members[start:bottom], top - start, *rule, sums[position])

    job.threads.for_ranges(add_band, len(bands), 1)
    k = np.zeros(len(groups.members))
    for (start, _, bottom), part in zip(bands, sums, strict=True):
        k[start:bottom] += part
    return k


@helper
def _similarities(r: np.ndarray, kind: int, least: float, out: np.ndarray) -> None:
    """Write what is raised to the power: |r|, (1 + r) / 2 or max(r, 0). Values under ``least`` become 0."""
    real = r.dtype.type
    zero = real(0)
    half = real(0.5)
    floor = real(least)
    for j in range(len(r)):
        value = abs(r[j]) if kind == UNSIGNED else half + half * r[j] if kind == SIGNED else r[j]
        out[j] = value if value >= floor else zero


@helper
def _adjacencies(r: np.ndarray, kind: int, parameter: float, base: np.ndarray, out: np.ndarray) -> None:
    """Turn correlations into adjacencies. ``base`` is scratch space."""
    if kind == THRESHOLD:
        for j in range(len(r)):
            out[j] = abs(r[j]) >= parameter
        return
    _similarities(r, kind, NEGLIGIBLE ** (1 / parameter), base)
    if parameter != int(parameter):
        for j in range(len(r)):
            out[j] = base[j] ** r.dtype.type(parameter)
        return
    for j in range(len(r)):
        out[j] = base[j]
    for _ in range(int(parameter) - 1):
        for j in range(len(r)):
            out[j] *= base[j]


@summing_kernel
def _power_sums(store: np.ndarray, kind: int, k: np.ndarray, first: int, last: int) -> None:
    zero = store.dtype.type(0)
    least = store.dtype.type(NEGLIGIBLE ** (1 / 10))
    base = np.empty(CHUNK, store.dtype)
    for i in range(first, last):
        for start in range(0, len(store), CHUNK):
            r = store[i, start : start + CHUNK]
            _similarities(r, kind, 0.0, base)
            if start <= i < start + CHUNK:
                base[i - start] = zero
            # Named sums stay in vector registers; an array of them would not.
            s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = s9 = s10 = s12 = s14 = s16 = s18 = s20 = zero
            for j in range(len(r)):
                a = base[j]
                a2 = a * a
                s1 += a
                s2 += a2
                s3 += a2 * a
                a4 = a2 * a2 if a > least * least else zero
                s4 += a4
                s5 += a4 * a
                s6 += a4 * a2
                s7 += a4 * a2 * a
                s8 += a4 * a4
                a8 = a4 * a4
                a10 = a8 * a2 if a > least else zero
                s9 += a8 * a
                s10 += a8 * a2
                s12 += a10 * a2
                s14 += a10 * a4
                s16 += a10 * a4 * a2
                s18 += a10 * a8
                s20 += a10 * a10
            for column, total in enumerate((s1, s2, s3, s4, s5, s6, s7, s8, s9, s10, s12, s14, s16, s18, s20)):
                k[i, column] += total


@summing_kernel
def _adjacency(
    store: np.ndarray, kind: int, power: float, signed: bool, out: np.ndarray, k: np.ndarray, first: int, last: int
) -> None:
    base = np.empty(CHUNK, store.dtype)
    for i in range(first, last):
        for start in range(0, len(store), CHUNK):
            r = store[i, start : start + CHUNK]
            a = out[i, start : start + CHUNK]
            _adjacencies(r, kind, power, base, a)
            if start <= i < start + CHUNK:
                a[i - start] = 0
            total = 0.0
            for j in range(len(r)):
                total += a[j]
                a[j] = -a[j] if signed & (r[j] < 0) else a[j]
            k[i] += total


@kernel
def _finish_overlap(store: np.ndarray, work: np.ndarray, k: np.ndarray, by_mean: bool, first: int, last: int) -> None:
    one = store.dtype.type(1)
    half = store.dtype.type(0.5)
    for top in range(first, last, TRANSPOSE_TILE):
        bottom = min(last, top + TRANSPOSE_TILE)
        for i in range(top, bottom):
            shared = store[i, i + 1 :]
            a = work[i, i + 1 :]
            k_other = k[i + 1 :]
            k_own = k[i]
            for j in range(len(a)):
                most = half * (k_own + k_other[j]) if by_mean else min(k_own, k_other[j])
                shared[j] = a[j] = min(one, abs(shared[j] + a[j]) / (most + one - abs(a[j])))
            work[i, i] = one
        for j in range(top + 1, len(store)):
            source = store[top : min(bottom, j), j]
            target = work[j, top:bottom]
            for i in range(len(source)):
                target[i] = source[i]


@summing_kernel
def _connectivity_within(
    store: np.ndarray, members: np.ndarray, first: int, kind: int, parameter: float, sums: np.ndarray
) -> None:
    count = len(members)
    r = np.empty(count, store.dtype)
    base = np.empty(count, store.dtype)
    a = np.empty(count, store.dtype)
    for own in range(first, count):
        row = store[members[own]]
        for other in range(own):
            r[other] = row[np.uint64(members[other])]
        _adjacencies(r[:own], kind, parameter, base, a)
        total = 0.0
        for other in range(own):
            total += a[other]
            sums[other] += a[other]
        sums[own] += total
