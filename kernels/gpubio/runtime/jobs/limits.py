"""Refusing, before any work, a job that would not fit or would not end."""

from dataclasses import dataclass

import numpy as np

from gpubio.runtime.compute.devices import Device
from gpubio.runtime.errors import InputError, byte_size, duration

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
    """The speed in cores for the CPU, and in H100s for a GPU, since the formulas' costs were measured on those."""
    return threads if device.kind == "cpu" else device.matrix_rate(np.dtype(np.float32), threads) / H100_MATRIX_RATE
