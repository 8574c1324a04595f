"""A search on a cluster or with a checkpoint. A piece is a block of targets against a group of profiles."""

import collections
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pyhmmer.plan7 import HMM

from gpubio.hmmsearch import sizing
from gpubio.hmmsearch.data.hits import STAGES, DomainRecord, HitRecord
from gpubio.hmmsearch.data.sequences import Batch
from gpubio.hmmsearch.method.domains import DomainFinder
from gpubio.hmmsearch.method.filters import Cascade, Sieve
from gpubio.hmmsearch.reading.profiles import Profiles
from gpubio.hmmsearch.reading.targets import Targets
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.pieces import Plain, Shared


@dataclass(frozen=True)
class Block:
    group: tuple[int, int]
    first: int
    codes: np.ndarray
    starts: np.ndarray
    headers: list[tuple[str, str]]

    def __len__(self) -> int:
        return len(self.headers)

    def __getitem__(self, part: slice) -> "Block":
        first, last, _ = part.indices(len(self))
        starts = self.starts[first : last + 1]
        return Block(
            self.group, self.first + first, self.codes[starts[0] : starts[-1]], starts - starts[0], self.headers[part]
        )


def search(
    job: Job, profiles: Profiles, database: Targets, sieve: Sieve, null2: bool, seed: int, identity: dict[str, Any]
) -> "Totals":
    assert job.spread
    spread = job.spread
    hmms = profiles.hmms
    totals = Totals(len(profiles.hmms))
    pieces = sizing.spread_pieces(spread.workers, [hmm.M for hmm in hmms], database.estimated_residues, sieve.F3 < 1)
    groups = [(group.start, group.stop) for group in pieces.groups]
    identity = identity | {"profiles": profiles.sha256, "seed": seed}
    layout = spread.begin(
        "hmmsearch", lambda: identity, groups=groups, residues=pieces.residues, targets=pieces.targets
    )
    spread.share(Shared(_Prepared, (hmms, sieve, null2, seed)))
    sent: collections.deque[tuple[Block, float]] = collections.deque()

    checksums = [0]

    def blocks() -> Iterator[Block]:
        done = 0.0
        for batch in database.batches(layout["residues"], layout["targets"]):
            headers = [batch.header(place) for place in range(len(batch.lengths))]
            fraction = database.fraction or 0.0
            checksums[0] = zlib.crc32(
                ascii(headers).encode(), zlib.crc32(batch.starts.data, zlib.crc32(batch.codes.data))
            )
            for first, last in layout["groups"] if headers else ():
                sent.append(
                    (
                        Block((first, last), batch.first, batch.codes, batch.starts, headers),
                        done + (fraction - done) * last / len(hmms),
                    )
                )
                yield sent[-1][0]
            totals.add_batch(batch)
            done = fraction

    with job.stage("searching"):
        for _, results in spread.over_stream("targets", _search_block, blocks(), lambda _: checksums[0]):
            block, fraction = sent.popleft()
            for result in results:
                totals.records += [
                    HitRecord._make([*hit, tuple(map(DomainRecord._make, domains))]) for *hit, domains in result["hits"]
                ]
                totals.passed[slice(*block.group)] += result["passed"]
                totals.core_seconds += result["seconds"]
            totals.pairs += len(block) * (block.group[1] - block.group[0])
            job.show_early("funnel", totals.funnel())
            job.report(fraction)
    return totals


class _Prepared:
    def __init__(self, job: Job, hmms: Sequence[HMM], sieve: Sieve, null2: bool, seed: int) -> None:
        self.job = job
        self.hmms = hmms
        self.sieve = sieve
        self.null2 = null2
        self.seed = seed
        self.cascades: dict[tuple[int, int], Cascade] = {}


def _search_block(own: _Prepared, block: Block) -> Iterator[Plain]:
    job = own.job
    group = slice(*block.group)
    if block.group not in own.cascades:
        own.cascades[block.group] = Cascade(job, own.hmms[group], own.sieve)
    batch = Batch(block.first, block.codes, block.starts, block.headers.__getitem__)
    outcome = own.cascades[block.group].run(batch)
    with DomainFinder(job, own.hmms, own.sieve, own.null2, own.seed) as finder:
        finder.add(batch, outcome.for_pyhmmer(group.start))
        finder.finish()
    yield {"hits": finder.records, "passed": outcome.passed + finder.passed[group], "seconds": finder.core_seconds}


class Totals:
    def __init__(self, profiles: int) -> None:
        self.records: list[HitRecord] = []
        self.passed = np.zeros((profiles, len(STAGES)), np.int64)
        self.pairs = self.targets = self.residues = 0
        self.core_seconds = 0.0
        """Spent on domains."""

    def add_batch(self, batch: Batch) -> None:
        self.targets = self.targets + len(batch.lengths)
        self.residues = self.residues + len(batch.codes)

    def funnel(self, uncounted_survivors: int = 0) -> pd.Series:
        return pd.Series([self.pairs, *self.passed.sum(0) + uncounted_survivors], ["pairs", *STAGES])
