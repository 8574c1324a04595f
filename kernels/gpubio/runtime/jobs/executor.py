"""What an analysis calls to run its pieces when it has a cluster, a checkpoint, or both."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from gpubio.runtime.cluster.clients import connected
from gpubio.runtime.cluster.dispatch import GROWTH, Dispatcher, Piece
from gpubio.runtime.cluster.workers import Team
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.files.atomic import AnyPath
from gpubio.runtime.jobs.checkpoint import Journal
from gpubio.runtime.jobs.pieces import Finished, Least, Result, Shared, Work, results_of
from gpubio.runtime.jobs.scheduler import Pace, run_pieces

if TYPE_CHECKING:
    from gpubio.runtime.jobs.job import Job


class Spread:
    def __init__(self, job: "Job", checkpoint: AnyPath | None, cleanup: contextlib.ExitStack) -> None:
        self._job = job
        self._checkpoint = checkpoint
        self._cleanup = cleanup
        self._team: Team | None = None
        self._journal: Journal | None = None
        self._shared: Shared | None = None
        self._prepared: Any = None
        self.capacity: tuple[Device, int] = job.device, job.threads.count
        self.workers: list[tuple[str, int]] = [(job.device.kind, job.threads.count)]
        """Each one's kind of device and threads, at the start."""
        cleanup.callback(self._release)

    def connect(self, client: Any, device: str, threads: int | None) -> None:
        with self._job.stage("waiting for workers"):
            self._team = Team(self._cleanup.enter_context(connected(client)), device, threads, self._job.report)
            self._cleanup.callback(self._team.close)
            self._team.wait_for_anyone()
        self.capacity = self._team.capacity()
        self.workers = [(member.hardware.kind, member.threads) for member in self._team.members.values()]

    def begin(self, analysis: str, identity: dict[str, Any], *, method: int = 1, **layout: Any) -> dict[str, Any]:
        """Say what the job is, and get back the ``layout`` of the run that is resumed.

        ``identity`` is all that the pieces' results depend on. ``method`` numbers the code that computes them: raise it
        with any change that gives this job other pieces, so that a checkpoint's older ones are redone.
        """
        if self._checkpoint is None:
            return layout
        self._journal = Journal(self._checkpoint, {"analysis": analysis} | identity, method, layout, self._cleanup)
        return self._journal.layout

    def share(self, shared: Shared) -> None:
        """For all pieces from now on."""
        self._shared = shared
        self._prepared = None
        if self._team:
            self._team.share(shared)

    def over(self, stage: str, work: Work, units: Sequence[Any] | Any, least: Least) -> Iterator[Result]:
        """The results of slices that cover ``units``, in order. Each stage of a job needs its own name."""
        done = 0
        for piece in self._journal.replay(stage) if self._journal else ():
            done += piece.units
            yield from piece.results
            self._job.report(done / len(units))
        if done == len(units):
            return
        left = units[done:]
        fewest = least(self._job.device.kind, self._job.threads.count)
        if self._team:
            pieces = self._dispatched(work, iter([Piece(0, left)]), least)
        else:
            pace = Pace(fewest, GROWTH, len(left), fewest)
            pieces = run_pieces(lambda a, b: self._here(work, Piece(a, left[a:b])), len(left), pace, lambda _: None)
        for piece in self._kept(stage, pieces):
            done += piece.units
            yield from piece.results
            self._job.report(done / len(units))

    def over_stream(self, stage: str, work: Work, batches: Iterator[tuple[Any, int]]) -> Iterator[list[Result]]:
        """The results of each batch, which comes with its checksum. ``stage`` names the input for the user."""
        if journal := self._journal:
            for piece in journal.replay(stage):
                units, checksum = next(batches, ((), None))
                if (len(units), checksum) != (piece.units, piece.checksum):
                    raise journal.refusal(f"its {stage} differed")
                yield piece.results

        def numbered() -> Iterator[Piece]:
            first = 0
            for units, checksum in batches:
                yield Piece(first, units, checksum)
                first += len(units)

        pieces = (
            self._dispatched(work, numbered(), None)
            if self._team
            else map(self._here, itertools.repeat(work), numbered())
        )
        for piece in self._kept(stage, pieces):
            yield piece.results

    @property
    def has_cluster(self) -> bool:
        return self._team is not None

    @property
    def notes(self) -> list[str]:
        return self._journal.notes if self._journal else []

    def _release(self) -> None:
        """These lead back to the job, and such a cycle would keep the input until the next garbage collection."""
        self._team = self._shared = self._prepared = None
        del self._job

    def _dispatched(self, work: Work, pieces: Iterator[Piece], least: Least | None) -> Iterator[Finished]:
        assert self._team
        dispatcher = Dispatcher(self._team, work, least, self._job.report)
        return self._cleanup.enter_context(contextlib.closing(dispatcher.run(pieces)))

    def _here(self, work: Work, piece: Piece) -> Finished:
        with self._job.fraction_held():
            if self._prepared is None:
                assert self._shared
                self._prepared = self._shared.prepare(self._job, *self._shared.inputs)
            return Finished(
                len(piece.units), piece.checksum, results_of(self._job.device, work, self._prepared, piece.units)
            )

    def _kept(self, stage: str, pieces: Iterator[Finished]) -> Iterator[Finished]:
        for piece in pieces:
            if self._journal:
                self._journal.add(stage, piece)
            yield piece
