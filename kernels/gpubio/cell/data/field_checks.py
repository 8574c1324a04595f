"""Checks of the values in a model's components. Each returns its component with the values in their usual types."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gpubio.cell.data.components import Box, Event, Face, Point, Reaction, Release, Species, Sphere
from gpubio.cell.data.geometry import WALLS
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, quoted

LONGEST = 1e9  # µm. The kernels hold volumes in float32.
TAKEN_NAMES = ("point", "replicate", "time", "region")  # These columns stand beside those of the species.


def checked_species(species: Any) -> tuple[Species, ...]:
    return tuple(map(_species, items_of("species", species, Species)))


def checked_reactions(reactions: Any) -> tuple[Reaction, ...]:
    """Flatten the tuples that ``cell.reactions`` returns, and give every reaction a name of its own."""
    flat: list[Reaction] = []
    for item in items_of("reactions", reactions, (Reaction, tuple, list)):
        flat += items_of("reactions", item, Reaction)
    return _with_unique_names(list(map(_reaction, flat)))


def checked_bounds(bounds: Any) -> tuple[Point, Point] | None:
    if not bounds:
        return None
    corners = [_point("A corner of bounds", corner) for corner in bounds]
    if len(corners) != 2:
        raise InputError("bounds needs two corners, the low and the high.")
    return corners[0], corners[1]


def checked_regions(regions: Any, bounds: tuple[Point, Point] | None) -> tuple[Box | Sphere, ...]:
    """A model without regions gets one that fills its bounds."""
    default = Box("cell", *(bounds or ((0.0, 0.0, 0.0), (1.0, 1.0, 1.0))))
    return tuple(map(_region, items_of("regions", regions, (Box, Sphere)))) or (default,)


def checked_walls(walls: Any) -> tuple[str, ...]:
    """Return the kind of each of the six walls."""
    kinds = [walls] if isinstance(walls, str) else list(walls)
    if len(kinds) not in (1, 3, 6):
        raise InputError("walls needs one kind for all, one for each axis, or six.")
    return tuple(checks.choice("A wall", kind, WALLS) for kind in kinds for _ in range(6 // len(kinds)))


def checked_faces(faces: Any) -> tuple[Face, ...]:
    return tuple(map(_face, items_of("faces", faces, Face)))


def checked_releases(releases: Any) -> tuple[Release, ...]:
    return tuple(map(_release, items_of("releases", releases, Release)))


def checked_events(events: Any) -> tuple[Event, ...]:
    return tuple(
        dataclasses.replace(event, assignments=tuple((target, formula) for target, formula in event.assignments))
        for event in items_of("events", events, Event)
    )


def checked_labels(labels: Any) -> dict[str, str]:
    if not isinstance(labels, Mapping):
        raise InputError(f"labels is {quoted(labels)}; give a label for each name, such as {{'s1': 'ERK'}}.")
    return {str(name): str(label) for name, label in labels.items()}


def items_of(field: str, values: Any, kind: Any) -> tuple[Any, ...]:
    """Return ``values`` as a tuple, provided that all are of this kind. A single value needs no list."""
    items = tuple(values) if isinstance(values, Iterable) else (values,)
    for item in items:
        if not isinstance(item, kind):
            wanted = (kind[0] if isinstance(kind, tuple) else kind).__name__
            raise InputError(f"{field} holds {quoted(item)}; give a list of objects such as cell.{wanted}.")
    return items


def _names(names: Any) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def _point(what: str, point: Any) -> Point:
    if not isinstance(point, Iterable) or len(values := list(point)) != 3:
        raise InputError(f"{what} is {quoted(point)}; give three numbers.")
    x, y, z = (checks.number(what, value, -LONGEST, LONGEST) for value in values)
    return x, y, z


def _region(region: Box | Sphere) -> Box | Sphere:
    label = f"region {quoted(region.name)}"
    if isinstance(region, Box):
        return Box(str(region.name), *(_point(f"A corner of {label}", corner) for corner in (region.low, region.high)))
    radius = checks.number(f"The radius of {label}", region.radius, 0, LONGEST, above_low=True)
    return Sphere(str(region.name), _point(f"The centre of {label}", region.centre), radius)


def _numbers_of(part: Any, label: str, *fields: str) -> dict[str, Any]:
    """Check that these fields, where they are set, are numbers of 0 or more."""
    values = {field: getattr(part, field) for field in fields}
    return {f: checks.number(f"The {f} of {quoted(label)}", v, 0) for f, v in values.items() if v is not None}


def _species(one: Species) -> Species:
    name = one.name
    if not isinstance(name, str) or not name or name != name.strip() or not name.isprintable() or name in TAKEN_NAMES:
        raise InputError(f"{quoted(name)} cannot be the name of a species. Rename it.")
    numbers = _numbers_of(one, name, "count", "concentration", "diffusion", "volume")
    return dataclasses.replace(one, regions=_names(one.regions), clamped=checks.flag("clamped", one.clamped), **numbers)


def _reaction(one: Reaction) -> Reaction:
    one = dataclasses.replace(one, reactants=_names(one.reactants), products=_names(one.products))
    label = one.name or one.equation
    if one.probability is not None:
        checks.number(f"The probability of {quoted(label)}", one.probability, 0, 1)
    if one.radius is not None:
        checks.number(f"The radius of {quoted(label)}", one.radius, 0, LONGEST, above_low=True)
    numbers = _numbers_of(one, label, "rate", "probability", "radius")
    return dataclasses.replace(one, name=str(label), regions=_names(one.regions), **numbers)


def _with_unique_names(reactions: list[Reaction]) -> tuple[Reaction, ...]:
    """Add a number to each name that an earlier reaction has."""
    taken: dict[str, Reaction] = {}
    copies: Counter[str] = Counter()
    for reaction in reactions:
        name = reaction.name
        while name in taken:
            copies[reaction.name] += 1
            name = f"{reaction.name} ({copies[reaction.name] + 1})"
        taken[name] = dataclasses.replace(reaction, name=name)
    return tuple(taken.values())


def _face(face: Face) -> Face:
    numbers = _numbers_of(face, face.species, "permeability")
    return dataclasses.replace(face, source=str(face.source), target=str(face.target), **numbers)


def _release(release: Release) -> Release:
    what = f"The place of a release of {quoted(release.species)}"
    low = _point(what, release.low)
    high = None if release.high is None else _point(what, release.high)
    if high and np.less(high, low).any():
        raise InputError(f"{what} has its high corner below its low one.")
    numbers = _numbers_of(release, release.species, "count")
    return dataclasses.replace(release, low=low, high=high, regions=_names(release.regions), **numbers)
