"""A model as the flat tables that the kernels read. gpu/model.cuh declares the same records.

Positions are 32-bit whole numbers counted from the middle of the box. A periodic axis uses their whole range, so that
it wraps by itself, and any other the range ±2^29. Fields that are not whole numbers are in µm from that middle.
"""

from typing import NamedTuple

import numpy as np

MOST_PARTICLES = 2**28 - 1  # of one replicate: a claim holds a 36-bit priority and a 28-bit number
FAR = 1e30
FREELY = 2.0**100  # in the table of crossings
MOST_BOUNCES = 256
PLACING_TRIES = 32
MEETING_TRIES = 64
SIGMAS_AWAY = 3.0  # a surface this far off is as good as out of a substep's reach

# What a random draw is for. The rest of its address is the run's key, the step, and the id of what it is about.
MOVE, CROSS, FIRE, MEET, LAW, SEAT, NAME, OFFSET, PLACE = (purpose << 24 for purpose in range(9))
TOUCH = CROSS + MOST_BOUNCES
PRODUCT_ID = 1 << 62
EVENT_ID = 1 << 61

# Why a kernel returned. It stops for room after a step's diffusion, and takes the step up again from there.
DONE, NEEDS_SLOTS, NEEDS_PROPOSALS, BAD_LAW = range(4)

_AXES = (3,)
WORLD = np.dtype(
    [
        ("dt", "f8"),
        ("unit", "f4", _AXES),
        ("low", "f4", _AXES),  # the walls; a transparent one is a reflecting one far away
        ("high", "f4", _AXES),
        ("is_periodic", "i4", _AXES),
        ("low_absorbs", "i4", _AXES),
        ("high_absorbs", "i4", _AXES),
        ("cells", "u4", _AXES),
        ("cell_shift", "u4", _AXES),  # that makes the box span 32 bits; the grid repeats outside it
        ("reach", "u4", _AXES),  # the largest radius, in units
        ("nudge", "f4"),  # a length just above rounding errors
        ("species", "i4"),
        ("regions", "i4"),
        ("laws", "i4"),
        ("watches", "i4"),
        ("has_seats", "i4"),
        ("has_classes", "i4"),
        ("by_distance", "i4"),
        ("most_births", "i4"),  # slots that one event can need beyond its reactants'
        ("absorption", "i4"),  # its channel
        ("is_plain", "i4"),  # one region that fills periodic walls
    ]
)
REGION = np.dtype(
    [
        ("low", "f4", _AXES),  # ±FAR where it touches a wall
        ("high", "f4", _AXES),
        ("fill_low", "f4", _AXES),  # the box in which points of it are drawn
        ("fill_high", "f4", _AXES),
        ("face_low", "f4", _AXES),  # as low and high, but a face that lies on a periodic wall is there
        ("face_high", "f4", _AXES),
        ("centre", "f4", _AXES),
        ("radius_squared", "f4"),  # 0 for a box
        ("volume", "f4"),
        ("substep", "f4"),  # the sigma to which its surface is a lone plane
        ("edge_substep", "f4"),  # the sigma that resolves a box's edges
        ("nth", "i4"),  # the region that comes at this place, from the outside in
    ]
)
SPECIES = np.dtype(
    [
        ("sigma", "f4"),
        ("is_traced", "i4"),  # if not, its room is a box, and it folds into that
        ("surfaces", "u4"),  # the regions whose surfaces can stop it
        ("has_faces", "i4"),  # if not, it passes freely among its regions and mirrors off all else
        ("meets_only_spheres", "i4"),
        ("least_substep", "f4"),  # its sigma; that of a whole step if the species takes none
        ("bridged", "u4"),  # the regions whose faces take more paths than cross them
        ("low", "i4", _AXES),
        ("width", "i4", _AXES),  # 0 where it wraps
        ("period", "f4", _AXES),  # in units: a step of this length changes nothing
        ("turns", "f4", _AXES),  # sigma, in periods
        ("regions", "u4"),
        ("fire_below", "u4"),  # a bound on its first-order chance, times 2^32
        ("first_channel", "i4"),
        ("last_channel", "i4"),
        ("binned_as", "u4"),  # a bit for its class, if others look for it
        ("seeks", "u4"),  # the classes that it looks for
    ]
)
PAIR = np.dtype([("radius_squared", "f4"), ("first_channel", "i4"), ("last_channel", "i4")])
CHANNEL = np.dtype(
    [
        ("chance", "f4"),  # of a close pair; for one reactant, rate x dt
        ("site", "u4"),
        ("reactants", "i4", (2,)),  # -1 for none
        ("keeps", "i4", (2,)),
        ("first_product", "i4"),
        ("last_product", "i4"),
        ("spread", "f4"),  # the radius of the products' offsets
        ("shares_offset", "i4"),
        ("fixed_partner", "i4"),  # the reactant's species, if the pair makes up for the walls about it, or else -1
    ]
)
PRODUCT = np.dtype([("species", "i4"), ("towards_second", "f4"), ("share_of_offset", "f4")])
RATE_LAW = np.dtype([("channel", "i4"), ("first_op", "i4"), ("last_op", "i4")])
OP = np.dtype([("value", "f8"), ("code", "i8")])
WATCH = np.dtype([("species", "i4"), ("level", "i4"), ("sign", "i4")])
RELEASE = np.dtype([("count", "i4"), ("species", "i4"), ("site", "u4"), ("in_box", "i4"), ("box", "f4", (2, 3))])
PROGRESS = np.dtype(
    [
        ("step", "i8"),
        ("has_moved", "i8"),
        ("status", "i8"),
        ("wanted", "i8"),  # the slots or proposals needed, or the channel of a bad law
        ("next_record", "i8"),
        ("particle_steps", "i8"),
        ("rounds", "i8"),
        ("most_rounds", "i8"),
    ]
)


class Tables(NamedTuple):
    world: np.ndarray
    regions: np.ndarray
    species: np.ndarray
    pairs: np.ndarray
    channels: np.ndarray
    """The last one is absorption."""
    products: np.ndarray
    laws: np.ndarray
    ops: np.ndarray
    watches: np.ndarray
    pair_of: np.ndarray
    """int32, species x species: the pair if the first looks for the second, or else -1."""
    crossings: np.ndarray
    """float32, species x source x target: permeability x sigma / D, negative if the face absorbs, or ``FREELY``."""


class Particles(NamedTuple):
    """Of one replicate, in any order."""

    ids: np.ndarray
    species: np.ndarray
    regions: np.ndarray
    points: np.ndarray
    """int32, particles x 3."""
    images: np.ndarray
    """int64: the net crossings of periodic walls, x + 2^21 y + 2^42 z. Empty unless they are followed."""


class Log(NamedTuple):
    """What a run keeps, by replicate."""

    progress: np.ndarray
    records: np.ndarray
    """int32, records x species x regions."""
    events: np.ndarray
    """int64, by channel."""
    passages: np.ndarray
    """int64: the step at which each watched level was first reached, or -1."""

    @classmethod
    def empty(cls, tables: Tables, replicates: int, records: int, step: int) -> "Log":
        progress = np.zeros(replicates, PROGRESS)
        progress["step"] = step
        return cls(
            progress,
            np.zeros((replicates, records, len(tables.species), len(tables.regions)), np.int32),
            np.zeros((replicates, len(tables.channels)), np.int64),
            np.full((replicates, len(tables.watches)), -1, np.int64),
        )


class Task(NamedTuple):
    """What a batch of replicates starts from: ``particles`` if there are any, or else ``releases``."""

    tables: Tables
    keys: np.ndarray
    """uint64, by replicate."""
    step: int
    record_steps: np.ndarray
    """int64, rising, and closed by a step that never comes."""
    releases: np.ndarray
    particles: tuple[Particles, ...]
    expected: np.ndarray
    """Each species' largest likely count, for sizing buffers, which still grow."""
    most_at_once: float
    follows_images: bool
