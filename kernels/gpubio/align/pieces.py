"""Aligning a stream of reads in batches, and writing their records in order.

A thread takes a batch all the way from text to encoded bytes, GPU steps included, and several threads do so at once.
The same code runs in this process, with a checkpoint and on a cluster's workers.
"""

import collections
import contextlib
import functools
import time
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np

from gpubio.align import backend, sizing
from gpubio.align.data import seed_tables
from gpubio.align.data.genome import Genome
from gpubio.align.data.index import Index
from gpubio.align.data.reads import Reads
from gpubio.align.data.rules import Rules
from gpubio.align.data.scoring import Costs
from gpubio.align.data.seed_tables import SeedTable
from gpubio.align.method import bisulfite, insert_size, long_reads
from gpubio.align.method.aligner import Aligners
from gpubio.align.method.insert_size import InsertSizes
from gpubio.align.method.search import SearchResult, SearchSettings
from gpubio.align.method.statistics import CoverageBins, Statistics, as_frame, joined_counts, named_counts
from gpubio.align.options.alignment import AUTO, AlignmentOptions
from gpubio.align.reading.chunks import Chunk, Chunks, with_long_reads
from gpubio.align.reading.reads import ReadSource
from gpubio.align.writing.encoder import Encoded, Encoder, Encoding
from gpubio.align.writing.output import Output
from gpubio.align.writing.sorting import Unsorted
from gpubio.runtime.compute.devices import choose_device
from gpubio.runtime.compute.scratch import Scratch
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.pieces import Codec, Plain, Shared, fingerprint
from gpubio.runtime.jobs.scheduler import halving, run_stream

METHOD = 3
"""Raise this with any change to the records of a piece, so that a checkpoint's older pieces are redone."""
SECONDS_BETWEEN_TABLES = 0.5
_CALLS = "methylation "
"""What the names of a batch's calls begin with, where they are sent or stored."""


class Batch:
    """Reads that are a piece of work. They stay text until the thread that aligns them parses them.

    Its length and its slices count fragments, so that mates are never parted.
    """

    def __init__(self, reads: Chunk | Reads, found: SearchResult | None = None) -> None:
        self.reads = reads
        self.found = found
        """The hits that were found while the insert size was estimated, if any."""

    def __len__(self) -> int:
        return self.reads.fragments

    def __getitem__(self, part: slice) -> "Batch":
        first, last, _ = part.indices(len(self))
        return self if last - first == len(self) else Batch(self.parsed(Scratch()).part(first, last))

    def __reduce__(self) -> tuple[Any, ...]:
        """A batch goes to a cluster parsed, so that a fault in the input is reported by the client."""
        return Batch, (self.parsed(Scratch()),)

    def parsed(self, scratch: Scratch) -> Reads:
        return self.reads.parse(scratch) if isinstance(self.reads, Chunk) else self.reads

    def split(self, batch_size: int, threads: int) -> list["Batch"]:
        """Cut a piece that was sized for a whole machine into batches for its threads."""
        if isinstance(self.reads, Chunk) and self.reads.count <= batch_size:
            return [self]
        whole = Batch(self.parsed(Scratch()))
        step = min(batch_size // 2, -(-len(self) // threads))
        return [whole[first : first + step] for first in range(0, len(self), step)]


class AlignedBatch(NamedTuple):
    encoded: Encoded
    counts: np.ndarray
    """The batch's statistics, as ``Statistics.take`` gives them."""
    buffer: Scratch | None = None
    """The memory that ``encoded`` points into, which can be used again once that has been written."""


class BatchRunner:
    """What one process needs to align and encode batches."""

    def __init__(self, job: Job, aligners: Aligners, inserts: InsertSizes, encoder: Encoder, batch_size: int) -> None:
        self._threads = job.threads
        self._aligners = aligners
        self._inserts = inserts
        self._encoder = encoder
        self._batch_size = batch_size
        self._at_once = sizing.batches_at_once(job)
        self._spare_buffers: collections.deque[Scratch] = collections.deque()

    @classmethod
    def on_worker(
        cls,
        job: Job,
        genome: Genome,
        tables: list[SeedTable],
        alt_tables: list[SeedTable],
        settings: SearchSettings,
        inserts: InsertSizes,
        encoding: Encoding,
        read_length: int,
    ) -> "BatchRunner":
        aligners = Aligners(job.device, Index(genome, tables, alt_tables)._on(job), genome, settings)
        return cls(job, aligners, inserts, Encoder(genome, *encoding), sizing.batch_size(job.device, read_length))

    def start(self, piece: Batch) -> list[Future[list[AlignedBatch]]]:
        """Hand a piece to the job's threads, and return without waiting for them."""
        return [self._threads.submit(self.align, batch) for batch in piece.split(self._batch_size, self._at_once)]

    def align(self, batch: Batch) -> list[AlignedBatch]:
        """There is one result, unless the batch has long reads or memory ran out, and it was done in parts."""
        with self._aligners.borrowed() as aligner:
            reads = batch.parsed(aligner.parsing_scratch)

            def align_part(first: int, last: int) -> AlignedBatch:
                part = reads.part(first, last)
                if part.fields["long_length"].any():
                    part = with_long_reads(part)
                    records = aligner.align_long(part, self._inserts)
                else:
                    records = aligner.align(part, self._inserts, batch.found if last - first == len(batch) else None)
                counts = aligner.statistics.take()
                buffer = self._buffer()
                return AlignedBatch(self._encoder.encode(part, records, buffer), counts, buffer)

            device = self._aligners.device
            return [result for run in long_reads.runs_of(reads) for result in halving(align_part, *run, device)]

    def release(self, results: list[AlignedBatch]) -> None:
        """Let later batches overwrite these results."""
        self._spare_buffers.extend(result.buffer for result in results if result.buffer)

    def _buffer(self) -> Scratch:
        try:
            return self._spare_buffers.pop()
        except IndexError:
            return Scratch()


def _to_plain(bins: CoverageBins, result: AlignedBatch) -> Plain:
    plain: Plain = {"bytes": np.frombuffer(result.encoded.data, np.uint8)}
    plain |= {_CALLS + name: array for name, array in result.encoded.calls.items()}
    if result.encoded.unsorted:
        plain |= result.encoded.unsorted.to_plain()
    return plain | named_counts(result.counts, bins)


def _from_plain(bins: CoverageBins, plain: Plain) -> AlignedBatch:
    calls = {name.removeprefix(_CALLS): array for name, array in plain.items() if name.startswith(_CALLS)}
    unsorted = Unsorted.from_plain(plain) if "unsorted records" in plain else None
    return AlignedBatch(Encoded(plain["bytes"].data, calls, unsorted), joined_counts(plain, bins))


class ReadStream:
    """One pass through the reads. Making one looks at the first reads, and refuses any that contradict the options."""

    def __init__(
        self, job: Job, index: Index, options: AlignmentOptions, source: ReadSource, encoding: Encoding, piece_size: int
    ) -> None:
        self._job = job
        self._index = index
        self._encoding = encoding
        self._read_length = source.size.length
        self._piece_size = piece_size
        self._chunks = Chunks(source.chunks(piece_size))
        self._at_once = sizing.batches_at_once(job)
        self._found: dict[int, SearchResult] = {}
        self.library = options.library
        """The kind of bisulfite library, as it was named or found."""
        self.inserts = insert_size.as_given(*options.insert_size) if options.insert_size else None
        self.notes: list[str] = []

        with job.stage("loading the index"):
            # With a cluster this process aligns only the first reads, which are not worth a copy on a card.
            device = choose_device("cpu") if job.executor.has_cluster else job.device
            on_device = index._on(job) if device is job.device else index._on_host()
        costs = Costs.of(options.scores, options.end_to_end)
        has_pairs = source.is_said_to_be_paired
        with job.stage("checking the first reads"):
            if options.library or (options.check_library and self._may_be_converted()):
                sample = self._check_conversion(backend.kernels_for(device, on_device, costs), options)
                has_pairs = has_pairs or sample.has_pairs
        self._settings = SearchSettings(
            costs,
            views=seed_tables.views_of(self.library, paired=True),
            single_views=seed_tables.views_of_single_reads(self.library, has_pairs),
            repeat_cap=options.repeat_cap,
            has_short_seeds=len(index._tables) > 1,
            has_alt_contigs=bool(index._alt_tables),
            rules=Rules.of(options, costs),
        )
        self._aligners = Aligners(device, on_device, index._genome, self._settings)

    def _may_be_converted(self) -> bool:
        first = self._chunks.upcoming()
        return first is not None and bisulfite.may_be_converted(first.parse(Scratch()))

    def _check_conversion(self, kernels: backend.Kernels, options: AlignmentOptions) -> bisulfite.ConversionSample:
        scratch = Scratch()
        batches = (chunk.parse(scratch) for chunk in self._chunks.ahead())
        sample = bisulfite.sample_of(batches, kernels, self._index, self._job.report)
        if options.check_library:
            bisulfite.refuse_contradiction(sample, options.library)
        if options.library:
            self.notes += bisulfite.notes_on(sample, options.library)
        if options.library == AUTO:
            self.library = sample.kind
        return sample

    def estimate_inserts(self, pairs: int | None = None) -> None:
        """Estimate the insert size, unless it is known or of no use, or the next chunk has no pair.

        The same first pairs are used whatever the size of a batch. Their hits are kept for when they are aligned.
        """
        if self.inserts is not None or not self._settings.rules.needs_insert_size:
            return
        if not ((first := self._chunks.upcoming()) and first.pairs):
            return
        sample = _first_pairs(self._chunks.ahead(), pairs or insert_size.SAMPLED_PAIRS)
        with self._job.stage("estimating the insert size"):
            relations = list(run_stream(self._job.threads, self._sample_pairs, sample, self._at_once))
        self.inserts, notes = insert_size.estimated(*np.concatenate(relations).T)
        self.notes += notes

    def _sample_pairs(self, sampled: tuple[Chunk, int]) -> np.ndarray:
        chunk, fragments = sampled
        with self._aligners.borrowed() as aligner:
            reads = chunk.parse(aligner.parsing_scratch)

            def sample_part(first: int, last: int) -> tuple[SearchResult, np.ndarray]:
                return aligner.sample_pairs(reads.part(first, last), max(0, fragments - first))

            parts = list(halving(sample_part, 0, reads.fragments, self._aligners.device))
        if len(parts) == 1:
            self._found[chunk.first] = parts[0][0]
        return np.concatenate([relations for _, relations in parts])

    def trial(self) -> sizing.Trial | None:
        """Return work for timing, which aligns the next chunk over and over. None if there are no reads."""
        if not (chunk := self._chunks.upcoming()):
            return None
        reads = chunk.parse(Scratch())
        runner = self._runner(self.inserts or insert_size.FALLBACK, Encoder(self._index._genome, *self._encoding))

        def run(count: int) -> None:
            batches = _cycled_batches(reads, -(-count * chunk.fragments // chunk.count), self._at_once)
            for results in run_stream(self._job.threads, runner.align, batches, self._at_once):
                runner.release(results)

        return sizing.Trial(run, self._aligners.device, self._at_once)

    def write_all(self, output: Output, statistics: Statistics, lane: str = "") -> None:
        """Align, write and count all reads. ``lane`` ends the names of the stages.

        Single reads need no insert size, so any number can precede the first pair.
        """
        write = functools.partial(self._write, output=output, statistics=statistics, lane=lane)
        if self.inserts is not None or not self._settings.rules.needs_insert_size:
            write("reads", self._chunks, self.inserts or insert_size.FALLBACK)
            return
        write("reads", self._before_any_pair(), insert_size.FALLBACK)
        self.estimate_inserts()
        if self.inserts is not None:
            write("later reads", self._chunks, self.inserts)

    def _before_any_pair(self) -> Iterator[Chunk]:
        while (chunk := self._chunks.upcoming()) and not chunk.pairs:
            yield next(self._chunks)

    def _runner(self, inserts: InsertSizes, encoder: Encoder) -> BatchRunner:
        batch_size = sizing.local_batch_size(self._job, self._piece_size, self._read_length)
        return BatchRunner(self._job, self._aligners, inserts, encoder, batch_size)

    def _write(
        self,
        stage: str,
        chunks: Iterator[Chunk],
        inserts: InsertSizes,
        output: Output,
        statistics: Statistics,
        lane: str,
    ) -> None:
        """A checkpoint knows these chunks by the name ``stage``."""
        job = self._job
        settings = self._settings
        index = self._index
        runner = self._runner(inserts, output.encoder_for(self._encoding))
        inputs = index._genome, index._tables, index._alt_tables, settings, inserts, self._encoding, self._read_length
        job.executor.share(Shared(BatchRunner.on_worker, inputs), prepared=runner)

        # A piece's records also depend on what was learnt from the reads after it.
        learnt = int(fingerprint(inserts.low, inserts.high, settings.views, settings.single_views)[:8], 16)

        def checksum(batch: Batch) -> int:
            return _chunk_of(batch).checksum(learnt)

        bins = self._aligners.bins
        finished = job.executor.over_stream(
            stage + lane,
            BatchRunner.start,
            (Batch(chunk, self._found.pop(chunk.first, None)) for chunk in chunks),
            checksum,
            codec=Codec(functools.partial(_to_plain, bins), functools.partial(_from_plain, bins)),
            ahead=sizing.pieces_ahead(job, self._piece_size, self._read_length),
        )
        last_shown = time.monotonic()
        with job.stage("aligning" + lane.removeprefix(" of")), contextlib.closing(finished):
            for batch, results in finished:
                for result in results:
                    output.write(result.encoded)
                    statistics.add(result.counts)
                runner.release(results)
                index._fail_if_found_damaged()
                _chunk_of(batch).release()
                job.report(_chunk_of(batch).fraction)
                if job.has_listener and time.monotonic() - last_shown > SECONDS_BETWEEN_TABLES:
                    tables = statistics.brief_tables()
                    job.show_early("tables", {name: as_frame(table) for name, table in tables.items()})
                    last_shown = time.monotonic()


def _chunk_of(batch: Batch) -> Chunk:
    assert isinstance(batch.reads, Chunk)
    return batch.reads


def _first_pairs(chunks: Iterator[Chunk], pairs: int) -> Iterator[tuple[Chunk, int]]:
    """Yield each chunk that has any of the first ``pairs``, with the number of its fragments that covers them.

    The first chunk must have a pair.
    """
    room = None
    for chunk in chunks:
        positions = np.flatnonzero(chunk.are_pairs())
        if room is None:
            room = insert_size.MOST_SAMPLED_FRAGMENTS + int(positions[0])
        positions = positions[positions < room][:pairs]
        if len(positions):
            yield chunk, int(positions[-1]) + 1
        pairs -= len(positions)
        room -= chunk.fragments
        if pairs == 0 or room <= 0:
            return


def _cycled_batches(reads: Reads, fragments: int, threads: int) -> Iterator[Batch]:
    """Yield equal parts of ``reads`` that hold this many fragments in all, the same number for each thread."""
    count = threads * -(-fragments // (threads * reads.fragments))
    size = -(-fragments // count)
    for number in range(count):
        first = number * size % (reads.fragments - size + 1)
        yield Batch(reads.part(first, first + size))
