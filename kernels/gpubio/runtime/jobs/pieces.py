"""What a piece of work is, wherever it runs."""

import hashlib
import json
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpubio.runtime.compute.devices import Device
from gpubio.runtime.jobs.scheduler import halving

Work = Callable[[Any, Any], Iterable[Any]]
"""A work function takes the prepared shared input and a slice of the units. Its results may depend on nothing else.

In place of results it may yield a ``Future`` of a list of them, so that the next piece starts while threads finish
this one.
"""
Plain = dict[str, Any]
"""A result as it is sent or stored. Each value is an array without objects, or what JSON can hold."""
Least = Callable[[str, int], int]
"""A function that takes a kind of device and its threads, and returns the fewest units that keep it busy."""


def _same(result: Any) -> Any:
    return result


class Codec(NamedTuple):
    """Converts results to ``Plain`` and back. It is used only with a cluster or a checkpoint."""

    encode: Callable[[Any], Plain] = _same
    decode: Callable[[Plain], Any] = _same


class Shared(NamedTuple):
    """The input that all pieces need. Each worker calls ``prepare(job, *inputs)`` once."""

    prepare: Callable[..., Any]
    inputs: tuple[Any, ...]
    kind: str | None = None
    """The kind of device that must run the pieces, if the results depend on it."""


@dataclass(order=True)
class Piece:
    first: int
    units: Any
    """Anything that has a length and can be sliced. With a cluster it is pickled."""
    checksum: int = 0
    """The checksum of the units, if they came from a stream."""
    losses: int = 0
    """The number of workers that were lost while they had it."""


class Finished(NamedTuple):
    units: int
    checksum: int
    results: list[Any]


def fingerprint(*parts: Any) -> str:
    """A checksum of arrays, or of what JSON can hold."""
    checksum = hashlib.sha256()
    for part in parts:
        checksum.update(
            np.ascontiguousarray(part).view(np.uint8).data
            if isinstance(part, np.ndarray)
            else json.dumps(part).encode()
        )
    return checksum.hexdigest()


def started(device: Device, work: Work, prepared: Any, units: Any) -> list[Any]:
    """Run a piece, and return its results and futures. If memory runs out, the piece is done in halves."""
    parts = halving(lambda first, last: list(work(prepared, units[first:last])), 0, len(units), device)
    return [result for part in parts for result in part]


def futures_among(results: Iterable[Any]) -> list[Future[Any]]:
    return [result for result in results if isinstance(result, Future)]


def completed(results: list[Any], wait_for: Callable[[Future[Any]], Any]) -> list[Any]:
    """Replace each future by its results."""
    return [each for result in results for each in (wait_for(result) if isinstance(result, Future) else [result])]
