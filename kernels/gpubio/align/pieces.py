"""Running batches side by side and writing them in order. Each thread takes a batch all the way, GPU steps included."""

import collections
import contextlib
import time
from collections.abc import Callable, Generator, Iterator

import numpy as np

from gpubio.align import backend, sizing, spreading
from gpubio.align.data import seed_tables
from gpubio.align.data.alignments import Records
from gpubio.align.data.index import Index
from gpubio.align.data.reads import Reads
from gpubio.align.method import bisulfite
from gpubio.align.method import insert_size as insert_sizes
from gpubio.align.method.aligner import Worker
from gpubio.align.method.insert_size import Inserts
from gpubio.align.method.search import Found, Strategy
from gpubio.align.method.statistics import Bins, Tally
from gpubio.align.options import Settings
from gpubio.align.reading.chunks import Chunk, Chunks
from gpubio.align.reading.reads import ReadSource
from gpubio.align.writing.output import Encoded, Output
from gpubio.runtime.compute.devices import choose_device
from gpubio.runtime.compute.scratch import Scratch
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.scheduler import halving, run_stream

SECONDS_BETWEEN_TABLES = 0.5

Encode = Callable[[Reads, Records, Scratch], Encoded]


class Stream:
    """Making one looks at the first reads, and refuses them if they contradict the settings."""

    def __init__(self, job: Job, index: Index, settings: Settings, source: ReadSource, batch_size: int) -> None:
        self._job = job
        self._index = index
        self.bins = Bins.of(index._genome)
        self._chunks = Chunks(source.chunks(batch_size))
        # With a cluster, this process only looks at the first reads, which is not worth a copy on a card.
        self._device = choose_device("cpu") if job.spread and job.spread.has_cluster else job.device
        on_host = backend.Reference(index._genome.planes, index._tables)
        with job.stage("loading the index"):
            self._reference = index._on(job) if self._device is job.device else on_host
        self._at_once = sizing.batches_at_once(job)
        self._workers: list[Worker] = []
        self._idle: collections.deque[Worker] = collections.deque()
        self._from_afar = Tally.empty(self.bins)
        self._surveyed: dict[int, Found] = {}
        self.library = settings.library
        self.inserts = settings.inserts
        self.notes: list[str] = []
        with job.stage("checking the first reads"):
            sample = self._sample_of_conversions(settings)
        if sample:
            if settings.check_library:
                bisulfite.refuse_contradiction(sample, settings.library)
            self.notes += bisulfite.notes_on(sample, settings.library) if settings.library else []
            self.library = sample.kind if settings.library == seed_tables.AUTO else settings.library
        has_pairs = source.is_said_to_be_paired or bool(sample and sample.has_pairs)
        views = seed_tables.views_of(self.library, True), seed_tables.views_of_single_reads(self.library, has_pairs)
        self._strategy = Strategy(settings.costs, *views, settings.repeat_cap, len(index._tables) > 1)

    def _sample_of_conversions(self, settings: Settings) -> bisulfite.Sample | None:
        if not settings.library:
            first = self._chunks.upcoming()
            if not (settings.check_library and first and bisulfite.may_be_converted(first.parse(Scratch()))):
                return None
        kernels = backend.kernels_for(self._device, self._reference, settings.costs)
        index = self._index
        return bisulfite.sample_of(self._chunks.ahead(), kernels, index, self._job.report)

    def estimate_inserts(self, pairs: int | None = None) -> None:
        """If that is needed and the next chunk has a pair. The alignments that are found on the way are kept.

        It is done once, from the same first pairs whatever the size of a batch.
        """
        if self.inserts is not None or not ((first := self._chunks.upcoming()) and first.pairs):
            return
        sample = insert_sizes.sampled(self._chunks.ahead(), pairs or insert_sizes.SAMPLED_PAIRS)
        with self._job.stage("estimating the insert size"):
            relations = list(run_stream(self._job.threads, self._survey, sample, self._at_once))
        self.inserts, notes = insert_sizes.estimated(*np.concatenate(relations).T)
        self.notes += notes

    def _survey(self, sampled: tuple[Chunk, int]) -> np.ndarray:
        chunk, fragments = sampled
        with self._job.device.active():
            worker = self._worker()
            reads = chunk.parse(worker.scratch)

            def survey_part(first: int, last: int) -> tuple[Found, np.ndarray]:
                return worker.survey(reads.part(first, last), max(0, fragments - first))

            parts = list(halving(survey_part, 0, reads.fragments, self._job.device))
        if len(parts) == 1:
            self._surveyed[chunk.first] = parts[0][0]
        self._idle.append(worker)
        return np.concatenate([part[1] for part in parts])

    def trial(self, encode: Encode) -> sizing.Trial | None:
        """The next chunk's work, to be done again and again and thrown away. It comes before any real work."""
        if not (chunk := self._chunks.upcoming()):
            return None
        reads = chunk.parse(Scratch())
        inserts = self.inserts or insert_sizes.FALLBACK

        def align(part: Reads) -> None:
            with self._job.device.active():
                worker = self._worker()
                self._encoded(worker, part, inserts, encode)
            for counts in worker.tally:
                counts[:] = 0
            self._idle.append(worker)

        def run(count: int) -> None:
            parts = _going_round(reads, -(-count * chunk.fragments // chunk.count), self._at_once)
            collections.deque(run_stream(self._job.threads, align, parts, self._at_once), 0)

        return sizing.Trial(run, self._device, self._at_once)

    def write_all(self, output: Output) -> Tally:
        """Single reads need no insert size, so any number of them can go before the first pair."""
        if self.inserts is not None:
            self._write(self._chunks, self.inserts, output, "reads")
            return self._total()
        self._write(self._before_any_pair(), insert_sizes.FALLBACK, output, "reads")
        self.estimate_inserts()
        if self.inserts is not None:
            self._write(self._chunks, self.inserts, output, "later reads")
        return self._total()

    def _before_any_pair(self) -> Iterator[Chunk]:
        while (chunk := self._chunks.upcoming()) and not chunk.pairs:
            yield next(self._chunks)

    def _write(self, chunks: Iterator[Chunk], inserts: Inserts, output: Output, name: str) -> None:
        """A checkpoint knows these chunks by ``name``."""
        if self._job.spread:
            self._workers = []
            self._idle = collections.deque()
            self._surveyed = {}
            inputs = self._index, self._strategy, inserts, chunks
            steps = spreading.write_all(self._job, name, *inputs, output, self._from_afar)
        else:
            steps = self._write_here(chunks, inserts, output)
        shown = time.monotonic()
        with self._job.stage("aligning"), contextlib.closing(steps):
            for _ in steps:
                if time.monotonic() - shown > SECONDS_BETWEEN_TABLES:
                    self._job.show_early("tables", self._total().brief_tables())
                    shown = time.monotonic()

    def _write_here(self, chunks: Iterator[Chunk], inserts: Inserts, output: Output) -> Generator[None, None, None]:
        def align(chunk: Chunk) -> tuple[Chunk, Worker, list[Encoded]]:
            with self._job.device.active():
                worker = self._worker()
                reads = chunk.parse(worker.scratch)
                return chunk, worker, self._encoded(worker, reads, inserts, output.encode, chunk.first)

        with contextlib.closing(run_stream(self._job.threads, align, chunks, self._at_once)) as results:
            for chunk, worker, parts in results:
                for encoded in parts:
                    output.write(encoded)
                chunk.release()
                self._idle.append(worker)
                self._job.report(chunk.fraction)
                yield

    def _encoded(
        self, worker: Worker, reads: Reads, inserts: Inserts, encode: Encode, surveyed_as: int = -1
    ) -> list[Encoded]:
        def align_part(first: int, last: int) -> Encoded:
            part = reads.part(first, last)
            is_whole = last - first == reads.fragments
            records = worker.records_of(part, inserts, self._surveyed.pop(surveyed_as, None))
            return encode(part, records, worker.scratch if is_whole else Scratch())

        return list(halving(align_part, 0, reads.fragments, self._job.device))

    def _worker(self) -> Worker:
        try:
            return self._idle.pop()
        except IndexError:
            worker = Worker(self._device, self._reference, self._index._genome, self._strategy, self.bins)
            self._workers.append(worker)
            return worker

    def _total(self) -> Tally:
        parts = zip(self._from_afar, *(worker.tally for worker in list(self._workers)), strict=True)
        return Tally._make(sum(arrays[1:], arrays[0]) for arrays in parts)


def _going_round(reads: Reads, fragments: int, threads: int) -> Iterator[Reads]:
    """Equal parts that hold so many fragments in all, and give each thread the same number of parts."""
    count = threads * -(-fragments // (threads * reads.fragments))
    size = -(-fragments // count)
    for number in range(count):
        first = number * size % (reads.fragments - size + 1)
        yield reads.part(first, first + size)
