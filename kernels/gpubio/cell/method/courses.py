"""What the two well-mixed methods, the ODE and Gillespie's, are asked to run and what they return."""

from typing import NamedTuple

import numpy as np

from gpubio.cell.data.model import Model


class Paths(NamedTuple):
    """What the replicates of one course did. Each array has a row for each replicate."""

    records: np.ndarray
    """Replicates x times x species: the counts, with 0 for clamped species. A paused course has fewer times."""
    variables: np.ndarray
    """Replicates x times x variables."""
    events: np.ndarray
    """Replicates x reactions: the number of times that each fired during this course."""
    first_passages: np.ndarray
    """Replicates x thresholds: the time in seconds at which each was first reached in the whole run, or NaN."""
    state: np.ndarray
    """Replicates x anything, float64: what else the method needs to go on."""


class Course(NamedTuple):
    """One unbroken part of a well-mixed run: a new run, a point of a sweep, or what ``resume`` adds."""

    model: Model
    times: np.ndarray
    """The seconds at which counts are recorded. The first is where the course starts, and the last where it ends."""
    replicates: int
    thresholds: np.ndarray
    """The ``arrays.THRESHOLD`` records of the counts whose first passage is timed."""
    seed: int
    earlier: Paths | None = None
    """The run so far. The course goes on from its last record."""
