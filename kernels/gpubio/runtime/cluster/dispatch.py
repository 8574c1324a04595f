"""Feeding pieces to Dask's workers, and taking their results in order.

A piece goes to a named worker, since it is sized for that worker: a second's work for a GPU is an hour's for one core.
Only a few pieces are under way for each worker. If a worker is lost, its pieces are split and handed out again.
"""

import asyncio
import collections
import contextlib
import heapq
import pickle
import queue
import secrets
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import wait
from typing import Any

from gpubio.runtime.cluster import remote
from gpubio.runtime.cluster.workers import Worker, Workers
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.compute.threads import SECONDS_BETWEEN_REPORTS
from gpubio.runtime.errors import DeviceError
from gpubio.runtime.jobs.pieces import Codec, Finished, Least, Piece, Shared, Work
from gpubio.runtime.jobs.scheduler import GROWTH

SECONDS_PER_PIECE = 1.0
QUEUED_PER_WORKER = 2
UNUSED_PER_WORKER = 8
MOST_LOSSES = 3  # a piece that loses more workers than this is probably what kills them


class DaskCluster:
    """A Dask cluster, with the methods that an ``Executor`` calls."""

    def __init__(self, workers: Workers, report: Callable[[], None]) -> None:
        self._workers = workers
        self._report = report

    def capacity(self) -> tuple[Device, int]:
        return self._workers.capacity()

    def kinds_and_threads(self) -> list[tuple[str, int]]:
        return [(member.hardware.kind, member.threads) for member in self._workers.members.values()]

    def share(self, shared: Shared) -> None:
        self._workers.share(shared)

    def run(
        self, work: Work, codec: Codec, pieces: Iterator[Piece], least: Least | None
    ) -> Generator[Finished, None, None]:
        return Dispatcher(self._workers, work, codec, least, self._report).run(pieces)


class Dispatcher:
    """Hands out the pieces of one stage. If ``least`` is None, they are handed out as they come, and never split."""

    def __init__(
        self, workers: Workers, work: Work, codec: Codec, least: Least | None, report: Callable[[], None]
    ) -> None:
        self._workers = workers
        self._work = work
        self._codec = codec
        self._least = least
        self._report = report
        self._waiting: list[Piece] = []
        self._under_way: dict[Any, tuple[Piece, str]] = {}
        self._finished: dict[int, Finished] = {}
        self._done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._sizes: dict[str, float] = {}

    def run(self, pieces: Iterator[Piece]) -> Generator[Finished, None, None]:
        """Yield the finished pieces in order. The units of ``pieces`` must be numbered from 0, without gaps."""
        self._coming = pieces
        position = 0
        started = time.monotonic()
        try:
            while self._waiting or self._take_next() or self._under_way:
                members = self._workers.send_input(self._workers.available())
                self._recover({member.address for member in members})
                self._hand_out(members, position)
                # A stream's length is unknown, and what has lasted so long may well last as long again.
                self._workers.request_workers(time.monotonic() - started)
                with contextlib.suppress(queue.Empty):
                    self._collect(self._done.get(timeout=SECONDS_BETWEEN_REPORTS))
                self._report()
                while position in self._finished:
                    finished = self._finished.pop(position)
                    position += finished.units
                    yield finished
        finally:
            if self._under_way:
                with contextlib.suppress(OSError, RuntimeError):
                    self._workers.client.cancel(list(self._under_way))

    def _take_next(self) -> bool:
        if piece := next(self._coming, None):
            heapq.heappush(self._waiting, piece)
        return bool(piece)

    def _hand_out(self, members: list[Worker], needed: int) -> None:
        loads = collections.Counter(address for _, address in self._under_way.values())
        for turn in range(QUEUED_PER_WORKER):
            for member in (member for member in members if loads[member.address] <= turn):
                if not (self._waiting or self._take_next()):
                    return
                if len(self._finished) >= UNUSED_PER_WORKER * len(members) and self._waiting[0].first != needed:
                    return
                self._submit(self._split(heapq.heappop(self._waiting), member, members), member.address)

    def _split(self, piece: Piece, member: Worker, members: list[Worker]) -> Piece:
        """Split off a piece of this worker's size. Pieces shrink near the end, so that all workers finish together."""
        if self._least is None:
            return piece
        least = {one.address: self._least(one.hardware.kind, one.threads) for one in members}
        sizes = {address: max(units, self._sizes.get(address, 0)) for address, units in least.items()}
        left = sum(len(one.units) for one in (piece, *self._waiting))  # a lost worker's piece is not the end
        share = sizes[member.address] / sum(sizes.values())
        fair = share * (left + sum(len(other.units) for other, _ in self._under_way.values()))
        size = max(1, round(min(sizes[member.address], max(share * left / 2, min(least[member.address], fair + 0.49)))))
        if size < len(piece.units):
            heapq.heappush(self._waiting, Piece(piece.first + size, piece.units[size:], losses=piece.losses))
        return Piece(piece.first, piece.units[:size], losses=piece.losses)

    def _submit(self, piece: Piece, address: str) -> None:
        import dask

        # It is sent as bytes, so that Dask neither searches it for futures nor keeps a reference to our arrays.
        task = pickle.dumps((self._work, self._codec.encode, piece.units), 5)
        key = f"gpubio-{secrets.token_hex(16)}"
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "2 GB"}):
            future = self._workers.client.submit(
                remote.run_piece, self._workers.token + address, task, key=key, workers=[address]
            )
        self._under_way[future] = piece, address
        future.add_done_callback(self._done.put)

    def _collect(self, future: Any) -> None:
        from distributed import KilledWorker

        if future not in self._under_way:
            return
        try:
            outcome = None if future.cancelled() else self._result_of(future)
        except KilledWorker:
            outcome = None
        piece, address = self._under_way.pop(future)
        if outcome is None:
            self._redo(piece)
            if address in self._workers.members:
                self._workers.members[address].has_input = False
            return
        results, seconds = outcome
        self._finished[piece.first] = Finished(len(piece.units), piece.checksum, list(map(self._codec.decode, results)))
        self._sizes[address] = len(piece.units) * min(GROWTH, SECONDS_PER_PIECE / max(seconds, 1e-6))

    def _result_of(self, future: Any) -> Any:
        """Fetch a result, or return None if its worker dies meanwhile. Dask alone would then wait for ever."""
        client = self._workers.client
        fetching = asyncio.run_coroutine_threadsafe(_gathered(client, future), client.loop.asyncio_loop)
        try:
            while not wait([fetching], SECONDS_BETWEEN_REPORTS).done:
                self._report()
                self._workers.available()
                if self._under_way[future][1] not in self._workers.members:
                    return None
            return fetching.result()
        finally:
            fetching.cancel()

    def _recover(self, ready: set[str]) -> None:
        """Take back the pieces of workers that are lost, and of paused ones if another can do them."""
        for future, (piece, address) in list(self._under_way.items()):
            member = self._workers.members.get(address)
            is_paused = member is not None and member.is_paused
            if address in ready or (is_paused and (not ready or future.done())):
                continue
            del self._under_way[future]
            future.cancel()
            if is_paused:
                heapq.heappush(self._waiting, piece)
            else:
                self._redo(piece)

    def _redo(self, piece: Piece) -> None:
        piece.losses += 1
        if piece.losses > MOST_LOSSES:
            raise DeviceError(
                f"{piece.losses} workers in turn were lost with the same piece of work. Look at their logs: "
                "Dask ends a worker that passes its memory limit."
            )
        heapq.heappush(self._waiting, piece)


async def _gathered(client: Any, future: Any) -> Any:
    return await client.gather(future, asynchronous=True)
