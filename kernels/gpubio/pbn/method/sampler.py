"""The progress of a stage whose length shows only as it goes."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpubio.pbn.backend import Advance, kernels
from gpubio.pbn.data.arrays import NONE, TILE, Chains
from gpubio.pbn.data.dynamics import Dynamics
from gpubio.pbn.method.compiler import Compiled
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.compute.randomness import random_stream
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.scheduler import Pace, run_pieces

MOST_BEFORE_THE_END = 0.99


class Meter:
    """Work is steps times trajectories. What is left of it shares what is left of the bar, which never goes back."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._shown = 0.0
        self._left = 0.0

    def expect(self, work: float) -> None:
        """From here to the stage's end."""
        self._left = work

    def add(self, work: float) -> None:
        """Cancel acts here."""
        if self._left <= 0:
            return self._job.report()
        self._shown += (MOST_BEFORE_THE_END - self._shown) * min(1, work / self._left)
        self._left -= work
        self._job.report(self._shown)


GROUPS = 32
MOST_LOOKS = 2**25  # whose counts fit in 32 bits
STEPS_PER_UNSEEN_LOOK = 64
TILES_TO_FILL_A_GPU = 4096
BYTES_PER_BATCH = {"cpu": 2**26, "gpu": 2**29}

Clamps = tuple[tuple[int, bool], ...]
"""Up to two that a screen adds: a node and its value."""


class SetName(NamedTuple):
    variant: int
    number: int
    clamps: Clamps = ()


class Sampler:
    def __init__(
        self, job: Job, dynamics: Dynamics, compiled: Compiled, seed: int, width: int, own_starts: bool
    ) -> None:
        """``width``: the chains of a group. With ``own_starts`` each trajectory draws a start, else each group."""
        self.job = job
        self.dynamics = dynamics
        self.width = width
        self.own_starts = own_starts
        self.compiled = compiled
        self._seed = seed
        self.meter = Meter(job)
        self.trajectories_per_set = GROUPS * width * 32
        self.queries = len(compiled.program.observer.counted)
        self.stride = 1 if dynamics.update == "sync" else len(dynamics.start) // 2 | 1
        """Steps between looks. An asynchronous step changes little. It is odd, lest it hide a cycle of two."""
        self.sets_per_batch = max(
            1,
            BYTES_PER_BATCH[job.device.kind] // (width * TILE * 4 * (2 * compiled.program.rows + 3 * self.queries + 8)),
        )
        self.sets_to_fill = sets_to_fill(job.device.kind, job.threads.count, width)
        self.updates = 0
        """Steps times trajectories, so far."""

    @functools.cached_property
    def _advance(self) -> Advance:
        return kernels(self.job).prepare(self.job, self.compiled.program)

    def for_trial(self, own_starts: bool) -> "Sampler":
        """One whose work is not counted as this one's."""
        return Sampler(self.job, self.dynamics, self.compiled, self._seed, self.width, own_starts)

    def start(self, sets: Sequence[SetName]) -> Chains:
        job = self.job
        rows = self.compiled.program.rows
        width = self.width
        keys = np.empty((len(sets), width, 3, TILE), np.uint64)
        clamps = np.full((len(sets), width, 2, 3), NONE, np.int32)
        until = np.zeros((len(sets), width, 1, TILE), np.int64)
        words = np.zeros(
            (len(sets), width, rows, TILE if self.own_starts else TILE // width),
            np.int32 if self.own_starts else np.int8,
        )
        for place, name in enumerate(sets):
            random = random_stream(self._seed, name.variant, name.number)
            keys[place] = random.bit_generator.random_raw(keys.shape[1:])
            until[place] = random.geometric(self.dynamics.perturbation or 1, until.shape[1:]) - 1
            self._draw_starts(random, words[place, :, : len(self.compiled.kept)])
            for slot, (node, value) in enumerate(name.clamps):
                clamps[place, :, slot] = node, self.compiled.row_of[node], -value
                words[place, :, self.compiled.row_of[node]] = -value
        state = job.upload(words.reshape(-1, *words.shape[2:]))
        state = state if self.own_starts else state.astype(np.int32).repeat(width, axis=2)
        coins = np.ascontiguousarray(keys[:, :, 1:]).view(np.int32).reshape(-1, 4, TILE)
        noise = np.concatenate([keys[:, :, :1].view(np.int64), until], axis=2).reshape(-1, 2, TILE)
        return Chains(state, job.upload(coins), job.upload(noise), job.upload(clamps.reshape(-1, 2, 3)))

    def keep(self, chains: Chains, sets: np.ndarray) -> Chains:
        return chains.take(self.job.upload((sets[:, None] * self.width + np.arange(self.width)).ravel()))

    def skip(self, chains: Chains, steps: int) -> None:
        looks, rest = divmod(steps, STEPS_PER_UNSEEN_LOOK * self.stride)
        if looks:
            self.count(chains, looks, STEPS_PER_UNSEEN_LOOK * self.stride)
        if rest:
            self.count(chains, 1, rest)

    def count(self, chains: Chains, looks: int, stride: int) -> DeviceArray:
        """Sets x tiles x queries x groups of a tile x chains of a group: the trajectories in which each was true."""
        counts = self.job.xp.zeros((len(chains.state), self.queries, TILE), np.int32)
        first = 1 + 2**26 // (len(counts) * max(1, stride) * (self.compiled.program.rows + 64) * 32)

        def advance(done: int, until: int) -> int:
            self._advance(chains, until - done, stride, counts)
            return len(counts) * TILE * 32 * (until - done) * stride

        for work in run_pieces(advance, looks, Pace(first, 32, MOST_LOOKS), lambda _: None):
            self.updates += work
            self.meter.add(work)
        return counts.reshape(-1, self.width, self.queries, TILE // self.width, self.width)

    def chain_means(self, chains: Chains, looks: int, stride: int) -> np.ndarray:
        """Sets x queries x groups x chains."""
        counts = self.job.download(self.count(chains, looks, stride)).transpose(0, 2, 1, 3, 4)
        return counts.reshape(len(counts), self.queries, GROUPS, self.width) / (32 * looks)

    def group_means(self, chains: Chains, looks: int, stride: int) -> np.ndarray:
        """Sets x queries x groups."""
        sums = self.job.download(self.count(chains, looks, stride).sum(axis=4, dtype=np.int64)).transpose(0, 2, 1, 3)
        return sums.reshape(len(sums), self.queries, GROUPS) / (32 * looks * self.width)

    def half_counted(self, chains: Chains, steps: int) -> np.ndarray:
        """The group means of new chains that go the way that the first did: half of ``steps`` unseen."""
        self.skip(chains, steps // 2)
        return self.group_means(chains, max(1, steps // 2 // self.stride), self.stride)

    def _draw_starts(self, random: np.random.Generator, words: np.ndarray) -> None:
        start = self.dynamics.start[self.compiled.kept]
        if self.own_starts:
            words[:] = random.integers(-(2**31), 2**31, words.shape, np.int32)
            for row in np.flatnonzero(start != 0.5):
                bits = random.random((*words[:, row].shape, 32)) < start[row]
                words[:, row] = np.packbits(bits, axis=-1).view(np.int32)[..., 0]
            return
        # The start cannot matter here, so groups begin as far apart as they can: all off, all on, and at random.
        words[:] = -random.integers(0, 2, words.shape, np.int8)
        words[0, :, 0] = 0
        words[-1, :, -1] = -1
        clamped = [row for row, node in enumerate(self.compiled.kept) if node in self.dynamics.clamps]
        words[:, clamped] = -start[clamped, None].astype(np.int8)


def sets_to_fill(kind: str, threads: int, width: int) -> int:
    return -(-(TILES_TO_FILL_A_GPU if kind == "gpu" else 2 * threads) // width)


def warm_up_steps(dynamics: Dynamics) -> int:
    """An input needs about 1 / p chances of a flip to forget its start."""
    sweep = 1 if dynamics.update == "sync" else len(dynamics.start)
    if not dynamics.perturbation:
        return 256 * sweep
    return max(256, 16 * sweep, math.ceil((sweep if dynamics.noise == "rule" else 1) / dynamics.perturbation))
