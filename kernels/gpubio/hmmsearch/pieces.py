"""A search as a stream of pieces, each of which is one batch of targets against one group of profiles.

In this process three things overlap: the next batch is being read, this one is being filtered, and the domains of
earlier ones are being defined. A worker of a cluster finishes one piece before it starts the next.
"""

import contextlib
import dataclasses
import time
from collections import Counter
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubio.hmmsearch import sizing
from gpubio.hmmsearch.data.hits import FILTERS, PASSED_COLUMNS, SEQUENCE_DTYPE, DomainRecord, Found, HitRecord, RawHits
from gpubio.hmmsearch.data.profiles import Profiles
from gpubio.hmmsearch.data.sequences import Batch, Segments
from gpubio.hmmsearch.method import gathering
from gpubio.hmmsearch.method.domains import BatchHits
from gpubio.hmmsearch.method.long_targets import LongTarget
from gpubio.hmmsearch.method.pipeline import Group, SearchPipeline
from gpubio.hmmsearch.options import DomainOptions, FilterOptions
from gpubio.hmmsearch.reading.targets import TargetReader
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.pieces import Codec, Plain, Shared
from gpubio.runtime.jobs.scheduler import read_ahead

if TYPE_CHECKING:
    import pandas as pd

RESIDUES_AHEAD = 2**27
"""The most residues in the batches that have been filtered and still wait for their domains."""


@dataclass(frozen=True)
class Piece:
    """Its units are the batch's targets, so it can be halved if memory runs out."""

    group: Group
    batch: Batch
    fraction: float
    """The share of the search that is done once this piece is."""

    def __len__(self) -> int:
        return len(self.batch)

    def __getitem__(self, part: slice) -> "Piece":
        first, last, _ = part.indices(len(self))
        return Piece(self.group, self.batch.part(first, last), self.fraction)


def search(
    job: Job,
    profiles: Profiles,
    reader: TargetReader,
    filters: FilterOptions,
    domains: DomainOptions,
    parameters: dict[str, Any],
    is_scan: bool = False,
) -> tuple[RawHits, Counter[str]]:
    """Return the hits, and what their domains cost. A checkpoint must have the same ``parameters``."""
    hmms = profiles.hmms
    identity = parameters | {"profiles": profiles.sha256, "seed": domains.seed}
    proposed = sizing.layout_for(job, hmms, filters, reader.estimated_residues, reader.is_packed)
    layout = sizing.Layout(**job.executor.begin("hmmsearch", lambda: identity, **proposed._asdict()))
    ahead = max(1, RESIDUES_AHEAD // layout.residues) * len(layout.groups)
    totals = _Totals(len(hmms), is_scan)
    progress = _Progress(job)
    job.announce("searching")
    with (
        _timing_the_wait(job),
        contextlib.closing(SearchPipeline(job, hmms, filters, domains, is_scan)) as pipeline,
        contextlib.closing(_batches(job, reader, layout)) as batches,
    ):
        job.executor.share(Shared(SearchPipeline, (hmms, filters, domains, is_scan)), prepared=pipeline)
        pieces = _paced(_pieces(batches, layout.groups), pipeline, progress)
        finished = job.executor.over_stream(
            "targets", _work, pieces, lambda piece: piece.batch.checksum, codec=_CODEC, ahead=ahead
        )
        for piece, results in finished:
            totals.add(piece, results)
            if job.has_listener:
                job.show_early("funnel", totals.funnel())
            progress.advance_to(piece.fraction)
    return totals.hits(profiles), totals.costs


def _work(pipeline: SearchPipeline, piece: Piece) -> Iterator[Future[list[BatchHits]]]:
    yield pipeline.start(piece.group, piece.batch)


def _encode(hits: BatchHits) -> Plain:
    of_scan = {} if hits.passed_by_target is None else {"passed_by_target": hits.passed_by_target}
    costs = {"seconds": hits.core_seconds, "handed_over": hits.handed_over}
    return {"hits": hits.found.records(), "passed": hits.passed, **costs, **of_scan}


def _decode(plain: Plain) -> BatchHits:
    records = [HitRecord._make([*hit, tuple(map(DomainRecord._make, domains))]) for *hit, domains in plain["hits"]]
    found = Found.from_records(records)
    return BatchHits(
        found, plain["passed"], plain["seconds"], plain.get("passed_by_target"), plain.get("handed_over", 0)
    )


_CODEC = Codec(_encode, _decode)


class _Totals:
    """What the finished pieces add up to."""

    def __init__(self, profiles: int, is_scan: bool) -> None:
        self._is_scan = is_scan
        self._long: LongTarget | None = None
        self.found: list[Found] = []
        self.passed = np.zeros((profiles, len(FILTERS)), np.int64)
        self.sequences: list[np.ndarray] = []
        self.accessions: dict[int, str] = {}
        self.pairs = 0
        self.targets = 0
        self.residues = 0
        self.costs: Counter[str] = Counter(domain_core_seconds=0, pairs_left_to_pyhmmer=0)

    def add(self, piece: Piece, results: list[BatchHits]) -> None:
        for hits in results:
            costs: dict[str, Any] = {
                "domain_core_seconds": hits.core_seconds,
                "pairs_left_to_pyhmmer": hits.handed_over,
            }
            self.costs.update(costs)
        batch = piece.batch
        if self._long and not (isinstance(batch, Segments) and batch.target == self._long.index):
            self._finish_long_target(self._long)
        if isinstance(batch, Segments):
            self._add_segments(piece.group, batch, results)
        else:
            self._add_targets(piece.group, batch, results)

    def hits(self, profiles: Profiles) -> RawHits:
        if self._long:
            self._finish_long_target(self._long)
        raw = RawHits.of(profiles.hmms, Found.joined(self.found), self.passed, self.targets, self.residues)
        if self.accessions:
            raw.pairs["accession"] = [self.accessions.get(target, "") for target in raw.pairs["target"].tolist()]
        return dataclasses.replace(raw, sequences=np.concatenate(self.sequences)) if self._is_scan else raw

    def _add_targets(self, group: Group, batch: Batch, results: list[BatchHits]) -> None:
        first, last = group
        for hits in results:
            self.found.append(hits.found)
            self.passed[first:last] += hits.passed
            for target, accession in gathering.accessions(batch, hits.found.pairs["target"] - batch.first).items():
                self.accessions[batch.first + target] = accession
        self.pairs += len(batch) * (last - first)
        if first == 0:  # each batch comes once for every group
            self.targets += len(batch)
            self.residues += len(batch.codes)
        if by_target := [hits.passed_by_target for hits in results if hits.passed_by_target is not None]:
            if first == 0:
                self.sequences.append(_sequence_rows(batch))
            for name, counts in zip(PASSED_COLUMNS, np.concatenate(by_target).T, strict=True):
                self.sequences[-1][name] += counts

    def _add_segments(self, group: Group, segments: Segments, results: list[BatchHits]) -> None:
        if self._long is None:
            self._long = LongTarget(segments.target, len(self.passed))
            self.accessions[segments.target] = segments.accession(0)
            if self._is_scan:
                self.sequences.append(_sequence_rows(segments.part(0, 1)))
        if group[0] == 0:
            self._long.count(segments)
        for hits in results:
            self._long.add(segments, hits.found)
            self._long.passed[slice(*group)] |= hits.passed > 0

    def _finish_long_target(self, target: LongTarget) -> None:
        """It counts as one target, which has passed a filter if any of its segments has."""
        self._long = None
        self.found.append(target.found())
        self.passed += target.passed
        self.pairs += len(self.passed)
        self.targets += 1
        self.residues += target.length
        if self._is_scan:
            self.sequences[-1][["length", *PASSED_COLUMNS]] = target.length, *target.passed.sum(axis=0)

    def funnel(self) -> "pd.Series":
        """Return the number of pairs so far, and how many of them passed each filter."""
        import pandas as pd

        return pd.Series([self.pairs, *self.passed.sum(axis=0)], ["pairs", *PASSED_COLUMNS])


def _sequence_rows(batch: Batch) -> np.ndarray:
    rows = np.zeros(len(batch), SEQUENCE_DTYPE)
    every = np.arange(len(batch))
    rows["name"], rows["description"] = zip(*gathering.headers(batch, every), strict=True)
    accessions = gathering.accessions(batch, every)
    rows["accession"] = [accessions.get(index, "") for index in range(len(batch))]
    rows["length"] = batch.lengths
    return rows


class _Progress:
    """Both finished pieces and the waits for domains move the bar, and it must never go back."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._fraction = 0.0

    def advance_to(self, fraction: float) -> None:
        self._fraction = max(self._fraction, fraction)
        self._job.report(self._fraction)

    def advance_during(self, wait: Iterator[float], end: float) -> None:
        start = self._fraction
        for share in wait:
            self.advance_to(start + share * (end - start))


def _batches(job: Job, reader: TargetReader, layout: sizing.Layout) -> Generator[tuple[Batch, float], None, None]:
    """Yield each batch with the share of the database that it completes."""
    coming = ((batch, reader.fraction or 0.0) for batch in reader.batches(layout.residues, layout.targets))
    # A stream of unknown size is read in this thread, since Ctrl-C cannot interrupt another's wait for a pipe.
    with contextlib.closing(read_ahead(coming) if reader.estimated_residues else coming) as batches:
        while True:
            with job.timed("reading targets"):
                item = next(batches, None)
            if item is None:
                return
            if len(item[0]):
                yield item


def _pieces(batches: Iterator[tuple[Batch, float]], groups: list[Group]) -> Iterator[Piece]:
    profiles = groups[-1][1]
    before = 0.0
    for batch, after in batches:
        for first, last in groups:
            yield Piece((first, last), batch, before + (after - before) * last / profiles)
        before = after


def _paced(pieces: Iterator[Piece], pipeline: SearchPipeline, progress: _Progress) -> Iterator[Piece]:
    """Hold the next piece back while this process is too far behind with its domains."""
    for piece in pieces:
        yield piece
        progress.advance_during(pipeline.wait_for_room(), piece.fraction)
    progress.advance_during(pipeline.wait_for_all(), 1.0)


@contextlib.contextmanager
def _timing_the_wait(job: Job) -> Iterator[None]:
    """Record the time that no timed step accounts for. It is spent waiting, for the domains or for a cluster."""
    started = time.perf_counter()
    timed_before = sum(job.seconds.values())
    yield
    timed = sum(job.seconds.values()) - timed_before
    name = "searching" if job.executor.has_cluster else "domains"
    job.seconds[name] = job.seconds.get(name, 0.0) + max(0, time.perf_counter() - started - timed)
