"""Launches neighbours.cu."""

from pathlib import Path

import numpy as np

from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job

KERNELS = CudaFile(Path(__file__).with_suffix(".cu"))
BLOCK = 256
TILE = 64
TILE_BLOCK = (16, 16)
WORDS_PER_STEP = 16


def correlation_sums(job: Job, store: DeviceArray) -> tuple[float, float]:
    sums = job.xp.empty((2, len(store)))
    KERNELS.launch("correlation_sums", store.dtype, len(store), BLOCK, store, len(store), sums)
    total, squares = job.download(sums).sum(axis=1)
    return float(total), float(squares)


def edge_bits(job: Job, store: DeviceArray, least: float) -> tuple[DeviceArray, np.ndarray]:
    genes = len(store)
    words = blocks_for(genes, 32 * WORDS_PER_STEP) * WORDS_PER_STEP
    bits = job.xp.empty((genes, words), np.uint32)
    degree = job.xp.empty(genes, np.int64)
    KERNELS.launch("edge_bits", store.dtype, genes, BLOCK, store, genes, float(least), bits, words, degree)
    return bits, job.download(degree)


def shared_neighbours(
    job: Job, bits: DeviceArray, degree: np.ndarray, genes: np.ndarray, store: DeviceArray, work: DeviceArray
) -> None:
    tiles = blocks_for(len(genes), TILE)
    network = (bits, bits.shape[1], job.upload(degree), job.upload(genes), len(genes))
    KERNELS.launch("shared_neighbours", store.dtype, (tiles, tiles), TILE_BLOCK, *network, store, len(store), work)
