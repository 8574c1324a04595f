"""Running a job as pieces.

Work is counted in units that do not depend on the hardware, such as combinations or permutations. A piece is a range
of units. Where its ends fall depends on the clock, so the merged result must not.
"""

import collections
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import TypeVar

from gpubio.runtime.compute.devices import Device
from gpubio.runtime.compute.threads import Threads

SECONDS_PER_PIECE = 0.5
GROWTH = 8

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Pace:
    """The sizes of pieces, in units."""

    first: int
    growth: float
    """The most by which a piece may be larger than the one before."""
    most: int
    """The most units that fit in memory."""
    least: int = 1
    """Pieces are not shrunk below this, since their fixed cost would take over."""


def run_pieces(
    work: Callable[[int, int], Result], units: int, pace: Pace, report: Callable[[float], None]
) -> Iterator[Result]:
    """Yield ``work(first, last)`` for ranges that cover ``units``, in order, each sized to about half a second.

    ``report`` gets the share that is done after each piece; it is where Cancel acts.
    """
    first = 0
    size = float(pace.first)
    while first < units:
        last = min(units, first + max(1, int(min(size, pace.most))))
        started = time.perf_counter()
        result = work(first, last)
        rate = (last - first) / max(1e-9, time.perf_counter() - started)
        yield result
        size = min((last - first) * pace.growth, max(pace.least, rate * SECONDS_PER_PIECE))
        first = last
        report(first / units)


def halving(work: Callable[[int, int], Result], first: int, last: int, device: Device) -> Iterator[Result]:
    """Yield ``work(first, last)``; or, if memory runs out, that of each half. A failed call must change nothing."""
    try:
        result = work(first, last)
    except MemoryError:
        if last - first < 2:
            raise
    else:
        yield result
        return
    device.return_spare_memory()
    yield from halving(work, first, (first + last) // 2, device)
    yield from halving(work, (first + last) // 2, last, device)


def read_ahead(batches: Iterator[Result]) -> Generator[Result, None, None]:
    """Read the next batch in a thread while the caller works on this one."""
    with ThreadPoolExecutor(1, thread_name_prefix="gpubio-reader") as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch


def run_stream(
    threads: Threads, work: Callable[[Item], Result], items: Iterator[Item], at_once: int
) -> Generator[Result, None, None]:
    """Yield ``work(item)`` for each item, in order. A few more than ``at_once`` are queued, so no thread waits."""
    under_way: collections.deque[Future[Result]] = collections.deque()

    def oldest() -> Result:
        result = threads.result_of(under_way[0])
        under_way.popleft()
        return result

    try:
        for item in items:
            under_way.append(threads.submit(work, item))
            while under_way and (len(under_way) > at_once + at_once // 4 or under_way[0].done()):
                yield oldest()
        while under_way:
            yield oldest()
    finally:
        wait([future for future in under_way if not future.cancel()])
