"""Running a job's pieces of work: in this process or on a cluster, with or without a checkpoint.

An analysis says what the job is (``begin``) and what all its pieces need (``share``). It then asks for the results of
a range of units (``over``) or of a stream of batches (``over_stream``), and gets them in order.
"""

import collections
import contextlib
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import wait
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol, TypeVar

from gpubio.runtime.compute.devices import Device
from gpubio.runtime.compute.threads import Threads
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.jobs import pieces
from gpubio.runtime.jobs.checkpoint import Checkpoint
from gpubio.runtime.jobs.pieces import Codec, Finished, Least, Piece, Shared, Work
from gpubio.runtime.jobs.scheduler import GROWTH, Pace, run_pieces

Batch = TypeVar("Batch", bound=Any)
Pieces = Generator[Finished, None, None]
Bar = Literal["pieces", "work", "own", "none"]
"""What moves the progress bar.

With "pieces" it moves when a piece is finished. With "work" it also follows the work function's reports within a
piece. With "own" the work function reports its share of the whole stage. With "none" only the caller moves it.
"""
PLAIN = Codec()


class Host(Protocol):
    """The part of a Job that the executor uses."""

    threads: Threads

    @property
    def device(self) -> Device: ...

    def report(self, fraction: float | None = None) -> None: ...

    def fraction_held(self) -> AbstractContextManager[None]: ...

    def fraction_between(self, start: float, end: float) -> AbstractContextManager[None]: ...


class Cluster(Protocol):
    def capacity(self) -> tuple[Device, int]: ...

    def kinds_and_threads(self) -> list[tuple[str, int]]: ...

    def share(self, shared: Shared) -> None: ...

    def run(self, work: Work, codec: Codec, pieces: Iterator[Piece], least: Least | None) -> Pieces: ...


class Executor:
    def __init__(self, job: Host, cleanup: contextlib.ExitStack) -> None:
        self._job = job
        self._cleanup = cleanup
        self._cluster: Cluster | None = None
        self._folder: AnyPath | None = None
        self._checkpoint: Checkpoint | None = None
        self._shared: Shared | None = None
        self._prepared: Any = None
        self._workers: list[tuple[str, int]] = []
        self.cluster_capacity: tuple[Device, int] | None = None
        cleanup.callback(self._release)

    def use_checkpoint(self, folder: AnyPath) -> None:
        self._folder = folder

    def use_cluster(self, connection: AbstractContextManager[Cluster]) -> None:
        self._cluster = self._cleanup.enter_context(connection)
        self._workers = self._cluster.kinds_and_threads()
        self.cluster_capacity = self._cluster.capacity()

    @property
    def has_cluster(self) -> bool:
        return self.cluster_capacity is not None

    @property
    def has_checkpoint(self) -> bool:
        return self._folder is not None

    @property
    def workers(self) -> list[tuple[str, int]]:
        """The kind of device and the threads of each worker at the start, for choosing the size of a batch."""
        return self._workers or [(self._job.device.kind, self._job.threads.count)]

    @property
    def notes(self) -> list[str]:
        return self._checkpoint.notes if self._checkpoint else []

    def begin(
        self, analysis: str, identity: Callable[[], dict[str, Any]], *, method: int = 1, **layout: Any
    ) -> dict[str, Any]:
        """Say what the job is. Returns ``layout``, or that of the run which is being resumed.

        ``identity`` gives all that the pieces' results depend on. It is called only for a checkpoint, since checksums
        take time. ``method`` numbers the code that computes the pieces. Raise it with any change that gives this job
        other pieces, so that a checkpoint's older ones are redone.
        """
        if self._folder is None:
            return layout
        self._checkpoint = Checkpoint(self._folder, {"analysis": analysis} | identity(), method, layout, self._cleanup)
        return self._checkpoint.layout

    def share(self, shared: Shared, prepared: Any = None) -> None:
        """Set the input of all pieces from now on. ``prepared`` spares this process from preparing it once more."""
        self._shared = shared
        self._prepared = prepared
        if self._cluster:
            self._cluster.share(shared)

    def over(
        self,
        stage: str,
        work: Work,
        units: Sequence[Any] | Any,
        least: Least,
        *,
        codec: Codec = PLAIN,
        progress: Bar = "pieces",
    ) -> Generator[Any, None, None]:
        """Yield the results of slices that cover ``units``. Each stage of a job needs its own name."""
        counts_pieces = progress in ("pieces", "work")
        total = len(units)
        done = 0
        for piece in self._replayed(stage, codec):
            done += piece.units
            yield from piece.results
            self._job.report(done / total if counts_pieces else None)
        if done == total:
            return
        if self._cluster:
            coming = self._cluster.run(work, codec, iter([Piece(0, units[done:])]), least)
        else:
            coming = self._ranges_here(work, units, done, least, progress)
        for piece in self._recorded(stage, coming, codec):
            done += piece.units
            yield from piece.results
            self._job.report(done / total if counts_pieces else None)

    def over_stream(
        self,
        stage: str,
        work: Work,
        batches: Iterator[Batch],
        checksum: Callable[[Batch], int],
        *,
        codec: Codec = PLAIN,
        ahead: int = 0,
    ) -> Generator[tuple[Batch, list[Any]], None, None]:
        """Yield each batch with its results. ``stage`` names the input, should a checkpoint be of another.

        In this process, up to ``ahead`` batches may have unfinished futures while the next is started.
        """
        for piece in self._replayed(stage, codec):
            assert self._checkpoint
            batch = next(batches, None)
            if batch is None or (len(batch), checksum(batch)) != (piece.units, piece.checksum):
                raise self._checkpoint.refusal(f"its {stage} differed")
            yield batch, piece.results

        under_way: collections.deque[Batch] = collections.deque()

        def numbered() -> Iterator[Piece]:
            first = 0
            for batch in batches:
                under_way.append(batch)
                yield Piece(first, batch, checksum(batch) if self._checkpoint else 0)
                first += len(batch)

        if self._cluster:
            coming = self._cluster.run(work, codec, numbered(), None)
        else:
            coming = self._stream_here(work, numbered(), ahead)
        with contextlib.closing(coming):
            for piece in self._recorded(stage, coming, codec):
                yield under_way.popleft(), piece.results

    def _replayed(self, stage: str, codec: Codec) -> Iterator[Finished]:
        for piece in self._checkpoint.replay(stage) if self._checkpoint else ():
            yield piece._replace(results=list(map(codec.decode, piece.results)))

    def _recorded(self, stage: str, coming: Pieces, codec: Codec) -> Iterator[Finished]:
        # If the caller stops early, the work that is under way must end before the job's threads and workers do.
        self._cleanup.callback(coming.close)
        for piece in coming:
            if self._checkpoint:
                self._checkpoint.add(stage, piece._replace(results=list(map(codec.encode, piece.results))))
            yield piece

    def _ranges_here(self, work: Work, units: Any, done: int, least: Least, progress: Bar) -> Pieces:
        job = self._job
        total = len(units)

        def run(first: int, last: int) -> Finished:
            first += done
            last += done
            span = {"work": (first / total, last / total), "own": (0.0, 1.0)}.get(progress)
            with job.fraction_between(*span) if span else job.fraction_held():
                results = pieces.completed(self._started(work, units[first:last]), job.threads.result_of)
            return Finished(last - first, 0, results)

        fewest = least(job.device.kind, job.threads.count)
        yield from run_pieces(run, total - done, Pace(fewest, GROWTH, total, fewest), lambda _: None)

    def _stream_here(self, work: Work, coming: Iterator[Piece], ahead: int) -> Pieces:
        under_way: collections.deque[Finished] = collections.deque()

        def is_oldest_due() -> bool:
            futures = pieces.futures_among(under_way[0].results)
            return len(under_way) > ahead or all(future.done() for future in futures)

        def oldest() -> Finished:
            results = pieces.completed(under_way[0].results, self._job.threads.result_of)
            return under_way.popleft()._replace(results=results)

        try:
            for piece in coming:
                with self._job.fraction_held():
                    under_way.append(Finished(len(piece.units), piece.checksum, self._started(work, piece.units)))
                while under_way and is_oldest_due():
                    yield oldest()
            while under_way:
                yield oldest()
        finally:
            futures = pieces.futures_among(result for piece in under_way for result in piece.results)
            wait([future for future in futures if not future.cancel()])

    def _started(self, work: Work, units: Any) -> list[Any]:
        if self._prepared is None:
            assert self._shared
            with self._job.fraction_held():
                self._prepared = self._shared.prepare(self._job, *self._shared.inputs)
        return pieces.started(self._job.device, work, self._prepared, units)

    def _release(self) -> None:
        """These lead back to the job, and such a cycle would keep the input until the next garbage collection."""
        self._cluster = None
        self._shared = None
        self._prepared = None
        del self._job
