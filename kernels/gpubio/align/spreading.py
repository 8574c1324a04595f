"""Batches of reads on a cluster or with a checkpoint. A piece's result is the bytes that go to the output."""

import collections
import queue
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpubio.align import sizing
from gpubio.align.data.genome import Genome
from gpubio.align.data.index import Index
from gpubio.align.data.reads import Reads
from gpubio.align.data.seed_tables import Table
from gpubio.align.method.aligner import Worker
from gpubio.align.method.insert_size import Inserts
from gpubio.align.method.search import Strategy
from gpubio.align.method.statistics import Bins, Tally
from gpubio.align.reading.chunks import Chunk
from gpubio.align.writing.encoder import Encoded, Encoder
from gpubio.align.writing.output import Output
from gpubio.runtime.compute.scratch import Scratch
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.pieces import Plain, Shared, fingerprint


@dataclass(frozen=True)
class Fragments:
    """A batch that can be cut, but not between mates."""

    reads: Reads

    def __len__(self) -> int:
        return self.reads.fragments

    def __getitem__(self, part: slice) -> "Fragments":
        return Fragments(self.reads.part(*part.indices(len(self))[:2]))


def write_all(
    job: Job,
    stage: str,
    index: Index,
    strategy: Strategy,
    inserts: Inserts,
    chunks: Iterator[Chunk],
    output: Output,
    tally: Tally,
) -> Generator[None, None, None]:
    """Pauses after each piece."""
    assert job.spread
    job.spread.share(Shared(_Prepared, (index._genome, index._tables, strategy, inserts, output.encoding)))
    fractions: collections.deque[float] = collections.deque()
    # Reads after a piece may have set these.
    learnt = int(fingerprint(inserts.low, inserts.high, strategy.views, strategy.single_views)[:8], 16)

    checksums = [0]

    def batches() -> Iterator[Fragments]:
        for chunk in chunks:
            fractions.append(chunk.fraction)
            checksums[0] = chunk.checksum(learnt)
            yield Fragments(chunk.parse(Scratch()))  # never released, as it may be sent again

    for _, results in job.spread.over_stream(stage, _align, batches(), lambda _: checksums[0]):
        for result in results:
            calls = (result["methylation totals"], result["calls"]) if "calls" in result else None
            output.write(Encoded(result["bytes"].data, calls))
            for name, counts in tally._asdict().items():
                counts[result[name][0]] += result[name][1]
        job.report(fractions.popleft())
        yield


class _Prepared:
    def __init__(
        self,
        job: Job,
        genome: Genome,
        tables: list[Table],
        strategy: Strategy,
        inserts: Inserts,
        encoding: dict[str, Any],
    ) -> None:
        self.job = job
        self.inserts = inserts
        self.encoder = Encoder(genome, **encoding)
        setting = job.device, Index(genome, tables)._on(job), genome, strategy, Bins.of(genome)
        self.count = sizing.batches_at_once(job)
        self.workers: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for _ in range(self.count):
            self.workers.put(Worker(*setting))


def _align(own: _Prepared, fragments: Fragments) -> Iterator[Plain]:
    results: dict[int, Plain] = {}

    def align(first: int, last: int) -> None:
        worker = own.workers.get()
        reads = fragments[first:last].reads
        try:
            with own.job.device.active():
                data, calls = own.encoder.encode(reads, worker.records_of(reads, own.inserts), worker.scratch)
            result = results[first] = {"bytes": np.frombuffer(data, np.uint8).copy()}
            result |= {"methylation totals": calls[0], "calls": calls[1].copy()} if calls else {}
            for name, counts in worker.tally._asdict().items():
                places = np.flatnonzero(counts)
                result[name] = np.stack([places, counts[places]])
                counts[places] = 0
        finally:
            own.workers.put(worker)

    batch = sizing.batch_size(own.job.device, 64 * fragments.reads.rows) // 2
    own.job.threads.for_ranges(align, len(fragments), min(batch, -(-len(fragments) // own.count)))
    yield from (results[first] for first in sorted(results))
