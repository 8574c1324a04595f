"""Refusing, before any work, a job that would not fit or would not end."""

from dataclasses import dataclass

import numpy as np

from gpubio.runtime.compute.devices import Device
from gpubio.runtime.errors import InputError

LONG_JOB_SECONDS = 3600
H100_MATRIX_RATE = 40e12


@dataclass(frozen=True)
class Estimate:
    size: str
    """The job in the field's words, such as "20,000 genes x 500 samples"."""
    device: str
    memory: int
    free_memory: int
    seconds: float

    def __str__(self) -> str:
        return f"{self.size}: about {duration(self.seconds)} and {byte_size(self.memory)} on {self.device}"

    @property
    def fits(self) -> bool:
        return self.memory <= self.free_memory

    @property
    def is_long(self) -> bool:
        return self.seconds > LONG_JOB_SECONDS

    def too_big(self, advice: str) -> InputError:
        return InputError(
            f"{self.size} need {byte_size(self.memory)} of memory, and {self.device} has "
            f"{byte_size(self.free_memory)} free. {advice}"
        )

    def too_long(self, advice: str) -> InputError:
        return InputError(f"{self}. {advice} To run it as it is, pass allow_long=True (--allow-long).")


def speed_of(device: Device, threads: int) -> float:
    """In cores for the CPU and in H100s for a GPU, since costs were measured on one core and on that card."""
    return threads if device.kind == "cpu" else device.matrix_rate(np.dtype(np.float32), threads) / H100_MATRIX_RATE


def roughly(count: float) -> str:
    """To two digits."""
    return f"{float(f'{count:.2g}'):,.0f}"


def byte_size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(1, count / 1e6):.0f} MB"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 2 else f"{max(0.1, seconds):.1f} s"
