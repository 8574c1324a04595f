"""At which steps a run records counts and positions."""

import math
from dataclasses import dataclass

import numpy as np

from gpubio.cell.model import Model
from gpubio.cell.parts import Output
from gpubio.runtime.errors import InputError

USUAL_RECORDS = 1000
MOST_MOMENTS = 10**7


@dataclass(frozen=True)
class Clock:
    start: float
    dt: float

    def times(self, steps: np.ndarray | int) -> np.ndarray:
        """Rounded, so that three steps of 0.1 are 0.3."""
        return np.round(self.start + np.asarray(steps) * self.dt, 9 - math.floor(math.log10(self.dt)))

    def every(self, seconds: float, first: int, last: int, origin: float = 0.0) -> np.ndarray:
        """The steps from ``first`` to ``last`` that are nearest to ``origin`` plus the multiples of ``seconds``."""
        stride = max(1.0, seconds / self.dt)
        offset = origin / self.dt
        low = max(0, math.floor((first - offset) / stride) - 1)
        high = math.ceil((last - offset) / stride) + 1
        if high - low > MOST_MOMENTS:
            raise InputError(
                f"Recording every {stride * self.dt:g} s makes over {MOST_MOMENTS:,} rows. Record less often."
            )
        steps = np.unique(np.round(offset + np.arange(low, high) * stride)).astype(np.int64)
        return steps[(steps >= first) & (steps <= last)]

    def of_output(self, output: Output, first: int, last: int) -> np.ndarray:
        if output.first is None:
            return np.array([last])
        delay = (0.5 - 1e-6) * self.dt  # Smoldyn obeys a command at the first step that is not before its time
        end = last if output.last is None else min(last, round((output.last - self.start + delay) / self.dt))
        return self.every(output.every, first, end, max(0.0, output.first - self.start) + delay)

    def of_command(self, model: Model, command: str, first: int, last: int) -> np.ndarray:
        each = [self.of_output(output, first, last) for output in model.outputs if output.command == command]
        return np.unique(np.concatenate([np.empty(0, np.int64), *each]))


def usual_interval(dt: float, steps: int) -> float:
    """A power of ten of steps."""
    return dt * 10 ** max(0, math.ceil(math.log10(steps / USUAL_RECORDS)))
