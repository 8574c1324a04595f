"""Paths that touch a wall or a face between two points on the same side of it (the Brownian bridge).

The probability of that is exp(-2 a b / sigma²), where a and b are the points' distances from the surface. It is exact
at a plane, and nearly so at a sphere that is much larger than sigma. So a step is taken in substeps near a curve, an
edge or a second face.
"""

import math
from typing import Any

import numpy as np

from gpubio.cell.cpu.geometry import ORIGIN, Vector, along, axis_vector, densities, dot, region_at, vector
from gpubio.cell.cpu.memory import LEAVING, NONE, Integer
from gpubio.cell.cpu.random_numbers import Rng, draw, uniform
from gpubio.cell.data.arrays import FAR, FREELY, SIGMAS_AWAY, TOUCH, Tables
from gpubio.runtime.compute.jit import inlined

NEVER = 12.0  # Past this exponent, a touch is too rare to draw for.


@inlined
def _nearest_image(world: Any, p: Vector, centre: Vector) -> Vector:
    for axis in range(3):
        if world.is_periodic[axis]:
            period = 2.0 * world.high[axis]
            p = along(p, -np.rint((p[axis] - centre[axis]) / period), axis_vector(axis, period))
    return p


@inlined
def longest_substep(world: Any, regions: np.ndarray, surfaces: Integer, region: Integer, p: Vector) -> float:
    """The largest sigma that cannot reach a surface, or for which the surface acts as a lone plane."""
    to_wall = FAR
    for axis in range(3):
        to_wall = min(to_wall, p[axis] - world.low[axis] if world.low_absorbs[axis] else FAR)
        to_wall = min(to_wall, world.high[axis] - p[axis] if world.high_absorbs[axis] else FAR)
    longest = max(to_wall / SIGMAS_AWAY, regions[region].substep)
    for number in range(len(regions)):
        if not surfaces >> number & 1:
            continue
        shape = regions[number]
        at = _nearest_image(world, p, vector(shape.centre))
        substep = shape.substep
        if shape.radius_squared > 0:
            offset = along(at, -1.0, vector(shape.centre))
            outside = math.sqrt(dot(offset, offset)) - _radius(shape)
        else:
            # These are the two largest distances by which it lies outside the box along an axis.
            outside = -FAR
            second = -FAR
            for axis in range(3):
                beyond = max(shape.face_low[axis] - at[axis], at[axis] - shape.face_high[axis])
                second = max(second, min(outside, beyond))
                outside = max(outside, beyond)
            substep = min(substep, max(abs(second) / SIGMAS_AWAY, shape.edge_substep))
        longest = min(longest, max(abs(outside) / SIGMAS_AWAY, substep))
    return longest


@inlined
def touched_a_wall(world: Any, shape: Any, rng: Rng, subject: Integer, p: Vector, q: Vector, sigma: float) -> bool:
    """Draw whether the path from ``p`` to ``q`` touched an absorbing wall on the way."""
    survives = 1.0
    for axis in range(3):
        for side in range(2):
            absorbs = world.high_absorbs[axis] if side else world.low_absorbs[axis]
            if absorbs and abs(shape.high[axis] if side else shape.low[axis]) > FAR / 2:
                wall = world.high[axis] if side else world.low[axis]
                exponent = 2 * (p[axis] - wall) * (q[axis] - wall) / (sigma * sigma)
                if exponent < 20:
                    survives *= 1 - math.exp(-exponent)
    return survives < 1 and uniform(draw(rng, subject, TOUCH)[0]) > survives


@inlined
def touched_a_face(
    tables: Tables, species: int, rng: Rng, subject: Integer, region: Integer, end: Vector, shift: Vector, scale: float
) -> tuple[Vector, int]:
    """Draw whether a path that ended in ``region`` touched a face, and then left through it.

    If it passed, this returns the jump to the mirror image of the path's end, and the region past the face. In place of
    that region it returns LEAVING if the particle was absorbed, and NONE if it stayed. ``scale`` is the path's sigma as
    a share of a whole step's.
    """
    world = tables.world[0]
    regions = tables.regions
    crossings = tables.crossings[species]
    sigma = scale * tables.species[species].sigma
    for number in range(len(regions)):
        if not tables.species[species].bridged >> number & 1:
            continue
        shape = regions[number]
        q = _nearest_image(world, end, vector(shape.centre))
        p = along(q, -1.0, shift)
        is_round = shape.radius_squared > 0
        for face in range(1 if is_round else 6):
            a, b = _heights(shape, face, p, q)
            exponent = 2 * a * b / (sigma * sigma)
            if not 0 < exponent < NEVER:
                continue
            # Two boxes that share a face get the same draw, so that it counts once.
            words = draw(rng, subject, TOUCH + 1 + (6 + number if is_round else face // 2 * 2 + (a > 0)))
            touches = math.exp(-exponent)
            if uniform(words[0]) > touches:
                continue
            foot, normal = _foot(shape, face, along(p, a / (a + b), shift))
            nudge = math.copysign(np.float64(world.nudge), a)
            source = region_at(regions, _nearest_image(world, along(foot, nudge, normal), ORIGIN))
            target = region_at(regions, _nearest_image(world, along(foot, -nudge, normal), ORIGIN))
            if (
                min(source, target) == NONE
                or crossings[region, source] != FREELY
                or crossings[source, target] == FREELY
            ):
                continue
            forward = scale * crossings[source, target]
            back = scale * crossings[target, source]
            leaving, arriving = densities(forward, back, abs(a + b) / sigma)
            if is_round and min(forward, back) > 0:
                # There is less room inside a sphere than outside, which must not tip the balance between the two.
                touches *= shape.radius_squared / ((_radius(shape) + a) * (_radius(shape) + b))
            if uniform(words[0]) < (leaving - 1) * touches:
                is_absorbed = uniform(words[1]) * leaving > arriving
                return along(ORIGIN, -2 * b, _foot(shape, face, q)[1]), LEAVING if is_absorbed else target
    return ORIGIN, NONE


@inlined
def _radius(sphere: Any) -> float:
    return math.sqrt(np.float64(sphere.radius_squared))


@inlined
def _plane(shape: Any, face: int) -> float:
    return np.float64(shape.face_high[face // 2] if face % 2 else shape.face_low[face // 2])


@inlined
def _heights(shape: Any, face: int, p: Vector, q: Vector) -> tuple[float, float]:
    """The heights of two points above a face, along its normal."""
    if shape.radius_squared == 0:
        return p[face // 2] - _plane(shape, face), q[face // 2] - _plane(shape, face)
    p = along(p, -1.0, vector(shape.centre))
    q = along(q, -1.0, vector(shape.centre))
    return math.sqrt(dot(p, p)) - _radius(shape), math.sqrt(dot(q, q)) - _radius(shape)


@inlined
def _foot(shape: Any, face: int, p: Vector) -> tuple[Vector, Vector]:
    """The nearest point of a sphere or of a face's plane, and the normal there."""
    if shape.radius_squared == 0:
        normal = axis_vector(face // 2, 1.0)
        return along(p, _plane(shape, face) - p[face // 2], normal), normal
    outward = along(p, -1.0, vector(shape.centre))
    normal = along(ORIGIN, 1 / math.sqrt(dot(outward, outward)), outward)
    return along(vector(shape.centre), _radius(shape), normal), normal
