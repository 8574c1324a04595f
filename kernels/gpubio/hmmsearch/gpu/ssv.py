"""Packing profiles into tiles, and launching the SSV filter on them."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpubio.hmmsearch.data.profiles import ProfileScores
from gpubio.hmmsearch.data.sequences import CODES, DeviceBatch
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

WARP = 32
FEW_LANES = 8  # the threads that share a target if all profiles fit one narrow tile
NARROW_REGISTERS = (*range(4, 33, 4), 40, 48, 56)
USUAL_REGISTERS = 16  # its tile fits the oldest card's shared memory
WIDER_REGISTERS = (24, 32, 40, 48, 64, *(2**power for power in range(7, 12)))
BLOCKS_TO_LAUNCH = 1600  # a few times what a large card holds, so that late ones help with the tiles that are left


class Shape(NamedTuple):
    lanes: int
    registers: int
    in_shared: bool
    has_dpx: bool


KERNELS = CudaFile(
    Path(__file__).with_suffix(".cu"),
    [Shape(WARP, 16, True, True), Shape(FEW_LANES, 4, True, False), Shape(WARP, 128, False, True)],
)


class Tiles:
    """The tiles of those profiles that take the same number of registers.

    A run is the consecutive nodes in the low or the high halves of a thread's registers, so each lane has two.
    """

    def __init__(
        self,
        job: Job,
        scores: ProfileScores,
        match_scores: DeviceArray,
        profiles: np.ndarray,
        lanes: int,
        registers: int,
    ) -> None:
        self._job = job
        self._bytes = CODES * registers * lanes * 4
        self._shape = Shape(lanes, registers, self._bytes <= job.device.shared_bytes, job.device.capability >= (9, 0))
        owners, ranks = _packed(profiles, scores.lengths[profiles] // registers + 1, 2 * lanes)
        nodes = ranks[..., None] * registers + np.arange(registers)
        is_used = (nodes < scores.lengths[owners, None]) & (owners[..., None] >= 0)
        rows = np.where(is_used, scores.starts[:-1][owners, None] + nodes, len(match_scores) - 1).astype(np.int32)
        # The axes (tile, lane, half, quad, register) become (tile, code, quad, lane, register, half).
        rows = rows.reshape(-1, lanes, 2, registers // 4, 4).transpose(0, 3, 1, 4, 2).reshape(len(owners), -1)
        self._scores = job.xp.ascontiguousarray(match_scores[job.upload(rows)].transpose(0, 2, 1))
        self._owners = job.upload(owners.astype(np.int32))

    def run(self, targets: DeviceBatch, results: DeviceArray) -> None:
        shape = self._shape
        tiles = len(self._owners)
        count = results.shape[1]
        threads = 512 if shape.registers <= 64 else 128
        taken = self._job.xp.zeros(tiles, np.int32)
        grid = tiles, min(blocks_for(BLOCKS_TO_LAUNCH, tiles), blocks_for(count, threads // shape.lanes))
        inputs = (self._scores, self._owners, targets.codes, targets.starts, targets.longest_first, count)
        shared_bytes = self._bytes if shape.in_shared else 0
        KERNELS.launch("best_segments", shape, grid, threads, *inputs, taken, results, shared_bytes=shared_bytes)


def tiles_of(job: Job, scores: ProfileScores) -> list[Tiles]:
    lengths = scores.lengths
    match_scores = job.upload(scores.msv_scores).astype(np.float16) / np.float16(256)
    for few in NARROW_REGISTERS:
        if (lengths // few + 1).sum() <= 2 * FEW_LANES:
            return [Tiles(job, scores, match_scores, np.arange(len(lengths)), FEW_LANES, few)]
    register_counts = np.array([USUAL_REGISTERS, *WIDER_REGISTERS])
    registers = register_counts[np.searchsorted(register_counts * 2 * WARP, lengths, "right")]
    return [
        Tiles(job, scores, match_scores, np.flatnonzero(registers == count), WARP, int(count))
        for count in np.unique(registers)
    ]


def _packed(profiles: np.ndarray, runs: np.ndarray, per_tile: int) -> tuple[np.ndarray, np.ndarray]:
    """Put the profiles, longest first, each into the fullest tile that has room.

    For each tile and each of its runs, return the profile (or -1), and which of that profile's runs it is.
    """
    tiles: list[list[tuple[int, int]]] = []
    with_room: dict[int, list[int]] = defaultdict(list)
    for needed, profile in sorted(zip(runs.tolist(), profiles.tolist(), strict=True), reverse=True):
        room = next((room for room in range(needed, per_tile) if with_room[room]), per_tile)
        if room == per_tile:
            with_room[per_tile].append(len(tiles))
            tiles.append([])
        tile = with_room[room].pop()
        tiles[tile] += [(profile, rank) for rank in range(needed)]
        with_room[room - needed].append(tile)
    table = np.array([tile + [(-1, 0)] * (per_tile - len(tile)) for tile in tiles])
    return table[..., 0], table[..., 1]
