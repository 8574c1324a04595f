"""What a piece of work is, wherever it runs."""

import hashlib
import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from gpubio.runtime.compute.devices import Device
from gpubio.runtime.jobs.scheduler import halving

Result = dict[str, Any]
"""Each value is an array without objects, or what JSON can hold, so that a checkpoint needs no pickle."""
Work = Callable[[Any, Any], Iterable[Result]]
"""Takes what was prepared from the shared input, and a slice of the units. Its results may depend on nothing else."""
Least = Callable[[str, int], int]
"""From a kind of device and its threads, the fewest units that keep it busy."""


class Shared(NamedTuple):
    """The input that all pieces need. Each worker calls ``prepare(job, *inputs)`` once."""

    prepare: Callable[..., Any]
    inputs: tuple[Any, ...]
    kind: str | None = None
    """The kind of device, where results depend on it."""


class Finished(NamedTuple):
    units: int
    checksum: int
    """Of the units, if they came from a stream."""
    results: list[Result]


def fingerprint(*parts: Any) -> str:
    """Of arrays, or of what JSON can hold."""
    checksum = hashlib.sha256()
    for part in parts:
        checksum.update(
            np.ascontiguousarray(part).view(np.uint8).data
            if isinstance(part, np.ndarray)
            else json.dumps(part).encode()
        )
    return checksum.hexdigest()


def results_of(device: Device, work: Work, prepared: Any, units: Any) -> list[Result]:
    parts = halving(lambda first, last: list(work(prepared, units[first:last])), 0, len(units), device)
    return [result for part in parts for result in part]
