"""Launching the bias filter."""

from pathlib import Path

import numpy as np

from gpubio.hmmsearch.backend import Pairs
from gpubio.hmmsearch.method.scores import Scores, Targets
from gpubio.runtime.compute.cuda_kernels import CudaFile, blocks_for
from gpubio.runtime.jobs.job import Job

THREADS = 128
SINGLE = np.dtype(np.float32)
KERNELS = CudaFile(Path(__file__).with_suffix(".cu"), [SINGLE])


class Bias:
    def __init__(self, job: Job, scores: Scores) -> None:
        self._job = job
        self._profiles = (job.upload(scores.compositions), job.upload(scores.starts))

    def run(self, targets: Targets, pairs: Pairs) -> np.ndarray:
        job = self._job
        nats = self._job.xp.empty(len(pairs.profiles), SINGLE)
        arguments = (*self._profiles, targets.codes, targets.starts, *map(job.upload, pairs), len(nats), nats)
        KERNELS.launch("bias", SINGLE, blocks_for(len(nats), THREADS), THREADS, *arguments)
        return job.download(nats)
