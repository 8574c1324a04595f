"""How much of a molecule's reaction ball lies where a partner can be, given that walls cut part of it off.

On average over a site, that is the volume which the site shares with a shifted copy of itself, averaged over the shifts
in the ball. This is known as the set covariance. A region is its shape less the shapes inside it, so the shared volume
is a sum over pairs of plain boxes and spheres. That accounts for faces, edges, corners and curves.
"""

import functools
import itertools
import math

import numpy as np

from gpubio.cell.data.geometry import Space
from gpubio.cell.method.binding_radii import ball_volume


def mean_share(space: Space, site: int, is_open: np.ndarray, radius: float) -> float:
    """The mean share of the ball that is left. ``is_open`` says between which regions a pair can react."""
    if space.is_box(site) and is_open.all():
        return _share_in_box(space, site, radius)
    members = np.array(space.members(site))[:, None]
    shapes = (members == np.arange(len(space.names))).astype(int) - (members == space.parents)
    weights = shapes.T @ is_open @ shapes
    shared = sum(weights[one, other] * _shared(space, one, other, radius) for one, other in np.argwhere(weights))
    return float(shared / space.volume(site))


def share_with_tries(share: float, probability: float) -> float:
    """The effective share, once a fixed partner's pairs get another try for each point that a wall cuts off.

    The tries make up for all that is lost, unless their probabilities add up to more than 1.
    """
    depths = (np.arange(32) + 0.5) / 32
    cut_off = _cap(1 - depths)
    tries, part = divmod(1 / np.clip(probability, 1e-3, 1), 1)
    still_lost = cut_off**tries * (1 - part + part * cut_off)
    return float(1 - (1 - share) * still_lost.sum() / cut_off.sum())


def _share_in_box(space: Space, site: int, radius: float) -> float:
    low, high = space.bounding_box(site)
    is_open = space.touches_walls(low, high) & (space.walls != "reflecting")
    is_open[space.is_periodic] = is_open[space.is_periodic].all(axis=1, keepdims=True)
    a, b, c = radius / (high - low) * (~is_open).mean(axis=1)
    return 1 - 3 / 8 * (a + b + c) + 2 / (5 * math.pi) * (a * b + b * c + c * a) - a * b * c / (8 * math.pi)


def _shared(space: Space, one: int, other: int, radius: float) -> float:
    """The volume that a shifted shape shares with another, on average over the shifts in the ball."""
    shifts, weights = _unit_ball()
    if space.radius[one] and space.radius[other]:
        return _shared_by_spheres(space, one, other, radius)
    if space.radius[one] or space.radius[other]:
        sphere, box = (one, other) if space.radius[one] else (other, one)
        return float(weights @ _shared_with_box(space, sphere, box, radius * shifts))
    starts = space.lows[one] + radius * shifts
    ends = space.highs[one] + radius * shifts
    lengths = sum(np.maximum(np.minimum(ends, high) - np.maximum(starts, low), 0) for low, high in _spans(space, other))
    return float(weights @ np.prod(lengths, axis=1))


def _spans(space: Space, box: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The extent of a box and of its two periodic images along each axis. Only a reflecting wall ends the box."""
    low = space.lows[box]
    high = space.highs[box]
    goes_on = space.touches_walls(low, high) & np.isin(space.walls, ("absorbing", "transparent"))
    spans = [(np.where(goes_on[:, 0], -np.inf, low), np.where(goes_on[:, 1], np.inf, high))]
    for shift in (-space.edges, space.edges):
        spans.append((low + shift, np.where(space.is_periodic, high, low) + shift))
    return spans


def _shared_by_spheres(space: Space, one: int, other: int, radius: float) -> float:
    small, large = sorted(space.radius[[one, other]])
    if one == other and radius < 2 * small and not space.is_periodic.any():
        return ball_volume(small) * (1 - 9 / 16 * radius / small + (radius / small) ** 3 / 32)
    offsets = space.centre(other) - space.centre(one) + space.images
    distances = np.linalg.norm(offsets, axis=1)
    if distances.min() + radius + small <= large:
        return ball_volume(small)
    shifts, weights = _unit_ball()
    apart = np.linalg.norm(offsets[distances < large + small + radius, None] + radius * shifts, axis=2)
    apart = np.clip(apart, large - small, large + small)
    lens = (large + small - apart) ** 2 * (apart**2 + 2 * apart * (large + small) - 3 * (large - small) ** 2) / apart
    return float(math.pi / 12 * (lens @ weights).sum())


def _shared_with_box(space: Space, sphere: int, box: int, shifts: np.ndarray) -> np.ndarray:
    """The volume that a box shares with a sphere at each shift.

    A sphere comes close to a box only at the plane of a face, where a shift moves a cap across it.
    """
    centre = space.centre(sphere)
    radius = space.radius[sphere]
    low = space.lows[box]
    high = space.highs[box]
    if np.linalg.norm(np.maximum(high - centre, centre - low)) <= radius + space.slack:
        return np.full(len(shifts), np.prod(high - low))
    tops = centre + shifts + radius
    between = sum(_cap((tops - start) / radius) - _cap((tops - end) / radius) for start, end in _spans(space, box))
    straddles = np.minimum(np.abs(centre - low), np.abs(centre - high)) < radius - space.slack
    return ball_volume(radius) * np.where(straddles, (low <= centre) & (centre < high), between).prod(axis=1)


def _cap(height: np.ndarray) -> np.ndarray:
    """The share of a ball that lies in a cap of this height, which is given in radii."""
    height = np.clip(height, 0, 2)
    return height**2 * (3 - height) / 4


@functools.cache
def _unit_ball() -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre points and weights for a mean over the unit ball.

    Each octant has its own points, since shared volumes have kinks between the octants.
    """
    nodes, weights = np.polynomial.legendre.leggauss(4)
    r, polar, azimuth = np.array(list(itertools.product((nodes + 1) / 2, repeat=3))).T * [[1], [np.pi / 2], [np.pi / 2]]
    octant = r * [np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]
    masses = np.tile(np.prod(list(itertools.product(weights, repeat=3)), axis=1) * r**2 * np.sin(polar), 8)
    return np.concatenate([octant.T * signs for signs in itertools.product((1, -1), repeat=3)]), masses / masses.sum()
