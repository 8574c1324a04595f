"""Between µm and the whole numbers in which kernels hold positions; and the tables of space in those terms."""

import numpy as np

from gpubio.cell.data import arrays, field_checks
from gpubio.cell.data.arrays import FAR
from gpubio.cell.data.geometry import Space
from gpubio.cell.data.model import Model
from gpubio.cell.method import faces

OPEN_SPACE_BITS = 8  # past a transparent wall there is room for 2^8 boxes
GRAIN = 128  # units; multiples of it are exact in float32
IMAGE_BITS = 21


def shifts(space: Space) -> np.ndarray:
    """By how many bits the box falls short of the range of 32."""
    return np.where(space.is_periodic, 0, 2 + OPEN_SPACE_BITS * (space.walls == "transparent").any(axis=1))


def units(space: Space) -> np.ndarray:
    return space.edges / 2.0 ** (32 - shifts(space))


def middle(space: Space) -> np.ndarray:
    return (space.low + space.high) / 2


def walls(space: Space) -> np.ndarray:
    """Axis x side, from the middle."""
    return np.where(space.walls == "transparent", 2**OPEN_SPACE_BITS, 1) * np.outer(space.edges, [-0.5, 0.5])


def positions(space: Space, points: np.ndarray, images: np.ndarray) -> np.ndarray:
    """In µm; with images, as if the periodic walls were not there."""
    found = points * units(space) + middle(space)
    half = 2 ** (IMAGE_BITS - 1)
    for axis in range(3 if len(images) else 0):
        crossings = (images + half) % (2 * half) - half
        found[:, axis] += crossings * space.edges[axis]
        images = (images - crossings) >> IMAGE_BITS
    return found


def world_record(space: Space) -> np.ndarray:
    world = np.zeros(1, arrays.WORLD)
    world["unit"], world["cell_shift"], world["is_periodic"] = units(space), shifts(space), space.is_periodic
    world["low"], world["high"] = walls(space).T
    world["low_absorbs"], world["high_absorbs"] = (space.walls == "absorbing").T
    world["nudge"] = max(space.edges.max() * 2.0**-21, 4 * units(space).max())
    world["regions"] = len(space.names)
    return world


def region_records(space: Space) -> np.ndarray:
    regions = np.zeros(len(space.names), arrays.REGION)
    regions["fill_low"], regions["fill_high"] = space.lows - middle(space), space.highs - middle(space)
    touches = np.array([space.touches_walls(*corners) for corners in zip(space.lows, space.highs, strict=True)])
    touches[space.radius > 0] = False
    regions["low"] = np.where(touches[..., 0], -FAR, regions["fill_low"])
    regions["high"] = np.where(touches[..., 1], FAR, regions["fill_high"])
    for region, axis in np.ndindex(len(regions), 3):
        # Faces that touch must be the same number, or there would be a gap between them.
        touching = np.abs(space.highs[:, axis] - space.lows[region, axis]) <= space.slack
        if touching.any() and not touches[region, axis, 0]:
            regions["high"][touching, axis] = regions["low"][region, axis]
    on_periodic_wall = space.is_periodic & ~touches.all(axis=2)
    for end, wall in zip(("low", "high"), walls(space).T, strict=True):
        regions[f"face_{end}"] = np.where(on_periodic_wall & (np.abs(regions[end]) > FAR / 2), wall, regions[end])
    regions["substep"], regions["edge_substep"] = faces.substeps(space)
    regions["centre"] = (space.lows + space.highs) / 2 - middle(space)
    regions["radius_squared"] = space.radius**2
    regions["volume"] = space.volumes
    regions["nth"] = space.order
    return regions


def species_records(model: Model, dt: float) -> np.ndarray:
    """How each species moves; what it reacts with is filled in later."""
    space = model._space
    table = np.zeros(len(model.species), arrays.SPECIES)
    has_faces = {face.species for face in model.faces}
    table["least_substep"], table["bridged"] = faces.least_substeps(model, dt), faces.bridged(model, dt)
    for record, one in zip(table, model.species, strict=True):
        mask = model._mask(one.name)
        sigma = np.sqrt(2 * one.diffusion * dt)
        corners = np.stack(space.bounding_box(mask), axis=1)
        touches = space.touches_walls(*corners.T)
        wraps = space.is_periodic & touches.all(axis=1)
        ends = np.where(touches, walls(space), corners - middle(space)[:, None]) / units(space)[:, None] / GRAIN
        low, high = GRAIN * (np.round(ends) + np.where(touches, 0, [1, -1])).T
        width = np.where(wraps, 0, high - low)
        folds = space.is_box(mask) and ((width <= 2**30) & (wraps | (width > 0))).all()
        is_absorbed = (touches & (space.walls == "absorbing")).any()
        record["sigma"] = sigma
        record["regions"] = mask
        record["is_traced"] = bool(sigma) and (not folds or is_absorbed or one.name in has_faces)
        surfaces = range(len(space.names)) if one.name in has_faces else _surfaces_around(space, mask)
        record["surfaces"] = sum(1 << index for index in surfaces)
        record["has_faces"] = one.name in has_faces
        is_round = all(space.radius[index] for index in surfaces) and not touches.any()
        record["meets_only_spheres"] = is_round and one.name not in has_faces
        if folds:
            period = np.where(wraps, 2.0**32, 2 * width)
            record["low"], record["width"], record["turns"] = low, width, sigma / (period * units(space))
            record["period"] = np.where(wraps, 2.0**32 - 512, period)  # half of it must fit in 32 bits
    return table


def _surfaces_around(space: Space, mask: int) -> list[int]:
    """The regions whose surfaces bound a set of them, in whole or in part."""
    own = np.append(mask >> np.arange(len(space.names)) & 1, 0)  # the last stands for nowhere
    return np.flatnonzero(own[:-1] != own[space.parents]).tolist()


def release_records(model: Model) -> np.ndarray:
    """In the order that gives the first particles their ids."""
    nowhere = np.zeros((2, 3))
    centre = middle(model._space)
    rows = [
        (round(model._spread(one)), number, model._mask(one.name), False, nowhere)
        for number, one in enumerate(model.species)
        if not one.clamped
    ]
    for release in model.releases:
        site = field_checks.release_site(model, release)
        box = [release.low, release.high or release.low] - centre
        rows.append((round(release.count), model._numbers[release.species], site, True, box))
    return np.array([row for row in rows if row[0]], arrays.RELEASE)
