"""All that a run has gathered, which is also all that it needs to go on."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpubio.cell.data.arrays import Particles
from gpubio.cell.data.components import Output
from gpubio.cell.data.model import Model
from gpubio.runtime.errors import InputError


class History(NamedTuple):
    """Each field but the last is saved as an array of its name."""

    steps: np.ndarray
    """At which counts were recorded. The last is where the run stands."""
    records: np.ndarray
    """Replicates x steps x species x regions."""
    clamps: np.ndarray
    """Steps x clamped species: the molecules at which each was held. ``records`` has 0 for them."""
    ode: np.ndarray
    """Steps x the ODE's pools."""
    frames: np.ndarray
    """Of ``frames.KEPT``."""
    frame_steps: np.ndarray
    events: np.ndarray
    """Replicates x the model's reactions, and then absorption."""
    watches: np.ndarray
    """Of ``arrays.WATCH``."""
    passages: np.ndarray
    """Replicates x watches."""
    particles: tuple[Particles, ...]

    def check(self, model: Model) -> None:
        """Kernels use these numbers as indices without looking."""
        shape = len(self.particles), len(self.steps), len(model.species), len(model.regions)
        masks = np.array([model._mask(one.name) for one in model.species])
        if not np.isin(self.watches["species"], np.arange(len(masks))).all():
            raise ValueError("it watches a species that its model lacks")
        if self.records.shape != shape or not all((masks[p.species] >> p.regions & 1).all() for p in self.particles):
            raise ValueError("its particles do not fit its model")
        if self.clamps.shape != (len(self.steps), sum(one.clamped for one in model.species)):
            raise ValueError("its clamped levels do not fit its model")

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Particles are put in order of id, so that equal runs save equal files."""
        orders = [np.argsort(particles.ids) for particles in self.particles]
        arrays = {name: getattr(self, name) for name in self._fields[:-1]}
        for name, columns in zip(Particles._fields, zip(*self.particles, strict=True), strict=True):
            ordered = [column[order] if len(column) else column for column, order in zip(columns, orders, strict=True)]
            arrays[f"particle_{name}"] = np.concatenate(ordered)
        return arrays | {"particle_counts": np.array([len(order) for order in orders])}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "History":
        ends = np.cumsum(arrays["particle_counts"])
        if any(
            len(arrays[f"particle_{name}"]) not in (ends[-1], 0 if name == "images" else -1)
            for name in Particles._fields
        ):
            raise ValueError("its arrays of particles differ in length")
        columns = [np.split(arrays[f"particle_{name}"], ends[:-1]) for name in Particles._fields]
        particles = tuple(Particles(*values) for values in zip(*columns, strict=True))
        return cls(**{name: arrays[name] for name in cls._fields[:-1]}, particles=particles)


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
