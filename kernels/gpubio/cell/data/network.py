"""The arrays that the kernels of Gillespie's method work on. gpu/gillespie_network.cuh has the same layouts."""

from typing import NamedTuple

import numpy as np

COLUMNS = 8
"""The propensities stand in rows of this many. A GPU gives each column a thread, and the CPU a lane of a vector."""
MOST_MOLECULES = 2**31 - 1  # Counts are recorded in 32 bits, since the records take most of a run's memory.
MOST_EVENTS_AT_ONCE = 100_000  # Past this, the events are taken to trigger each other without end.

# A formula is known by the index of its first operation, and ends at the code END.
END = -1
NO_FORMULA = -1
OPERATION = np.dtype([("code", "i4"), ("index", "i4"), ("value", "f8")])
"""``index`` is that of a species or a variable. ``value`` is a number, or the nM of one molecule of the species."""

PROPENSITY = np.dtype([("rate", "f8"), ("first", "u2"), ("second", "u2"), ("law", "i4")])
"""Mass action is ``rate`` times two counts. Two extra species, whose counts are 1, stand in for missing ones."""

FIRING = np.dtype(
    [("changes", "u4"), ("dependents", "u4"), ("laws", "u4"), ("changes_count", "u2"), ("laws_count", "u2")]
)
"""A reaction's changes, and the reactions whose propensities it alters: those of mass action, and then the laws."""

DEPENDENT = np.dtype([("rate", "f8"), ("first", "u2"), ("second", "u2"), ("reaction", "u4")])
"""It repeats the reaction's ``PROPENSITY``, which spares the innermost loop a look-up."""

CHANGE = np.dtype([("species", "u4"), ("amount", "i4")])
ASSIGNMENT = np.dtype([("species", "i4"), ("variable", "i4"), ("formula", "i4")])
"""One of the two targets is -1. The formula for a species gives molecules."""

_EVENT_FIELDS = "trigger", "delay", "priority", "assignments", "assignments_end", "persistent", "values_at_trigger"
EVENT = np.dtype([(name, "i4") for name in _EVENT_FIELDS])

SIZES = np.dtype([(name, "i4") for name in ("variables", "events", "timed", "thresholds", "slots", "slot", "flows")])
"""``slots`` events can wait at once, in ``slot`` numbers each. ``flows`` says that something changes between events."""

# A replicate's state is a row of float64. These entries come first.
TIME = 0  # of the latest step, which may lie before the latest record
STEP = 1  # the number of steps so far, which addresses the random numbers
NEXT_SWITCH = 2  # when a condition on time next changes or an event is due; NaN until it has been worked out
IS_AT_SWITCH = 3
HAZARD_LEFT = 4  # the integral of the total propensity up to the next reaction; below 0 until it is drawn
STEP_SIZE = 5
LONGEST_STEP = 6
WAITING = 7  # the number of events that wait
IDENTITY = 8  # a checksum of the network and the seed
HEADER = 9
# Then come these entries for each variable, the value of each trigger, and the slots of the events that wait.
VALUE, SLOPE, PEAK, PER_VARIABLE = range(4)
DUE, WHICH, ASSIGNED = range(3)

STAGES = 7  # of the Runge-Kutta method
PROGRESS = np.dtype([("time", "f8"), ("row", "i4"), ("status", "i4"), ("culprit", "i4")], align=True)
RUNNING, BAD_LAW, BAD_VARIABLE, BAD_EVENT, TOO_MANY_WAITING, ENDLESS_EVENTS, TOO_MANY_MOLECULES = range(7)


class Network(NamedTuple):
    """A model as tables."""

    sizes: np.ndarray
    propensities: np.ndarray
    firings: np.ndarray
    changes: np.ndarray
    dependents: np.ndarray
    operations: np.ndarray
    timed: np.ndarray
    """The reactions whose laws depend on time, or on a variable that has a rate."""
    rates: np.ndarray
    """For each variable, the formula of its rate."""
    events: np.ndarray
    assignments: np.ndarray
    thresholds: np.ndarray


class Ensemble(NamedTuple):
    """Replicates that are under way. Each array has a row for each."""

    keys: np.ndarray
    progress: np.ndarray
    counts: np.ndarray
    """float64, with two last columns of ones."""
    state: np.ndarray
    records: np.ndarray
    variables: np.ndarray
    fired: np.ndarray
    first_passages: np.ndarray


def padded_reactions(network: Network) -> int:
    return COLUMNS * max(1, -(-len(network.propensities) // COLUMNS))


def scratch_size(network: Network) -> int:
    """The numbers that integration needs: two sets of variables, and each stage's rates and total propensity."""
    return (2 * PER_VARIABLE + STAGES) * len(network.rates) + STAGES
