"""Bringing a model's fields into one form, and refusing a model that makes no sense."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubio.cell.data import rate_laws
from gpubio.cell.data.components import Box, Face, Output, Point, Reaction, Release, Species, Sphere
from gpubio.cell.data.geometry import WALLS
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, quoted

if TYPE_CHECKING:
    from gpubio.cell.data.model import Model

MOST_SPECIES = 2000
MOST_REACTIONS = 20_000
LONGEST = 1e9  # µm
TAKEN_NAMES = ("point", "replicate", "time", "region")  # columns that stand beside the species'
TRIAL_POINTS = 4096
LEAST_SHARE_INSIDE = 1e-3


def tidied(model: "Model") -> dict[str, Any]:
    given = _items("reactions", model.reactions, (Reaction, tuple, list))
    reactions = [
        r for item in given for r in ([item] if isinstance(item, Reaction) else _items("reactions", item, Reaction))
    ]
    bounds = model.bounds and tuple(_point("A corner of bounds", corner) for corner in model.bounds)
    if bounds and len(bounds) != 2:
        raise InputError("bounds needs two corners, the low and the high.")
    regions = tuple(map(_region, _items("regions", model.regions, (Box, Sphere))))
    walls = [model.walls] if isinstance(model.walls, str) else list(model.walls)
    if len(walls) not in (1, 3, 6):
        raise InputError("walls needs one kind for all, one for each axis, or six.")
    limits = {
        field: checks.number(field, value, 0, above_low=True)
        for field in ("time", "dt", "record_every")
        if (value := getattr(model, field)) is not None
    }
    return limits | {
        "species": tuple(map(_species, _items("species", model.species, Species))),
        "reactions": _named(list(map(_reaction, reactions))),
        "regions": regions or (Box("cell", *(bounds or ((0.0, 0.0, 0.0), (1.0, 1.0, 1.0)))),),
        "bounds": bounds or None,
        "walls": tuple(checks.choice("A wall", wall, WALLS) for wall in walls for _ in range(6 // len(walls))),
        "faces": tuple(map(_face, _items("faces", model.faces, Face))),
        "releases": tuple(map(_release, _items("releases", model.releases, Release))),
        "outputs": _items("outputs", model.outputs, Output),
        "start_time": checks.number("start_time", model.start_time, -math.inf),
        "notes": tuple(model.notes),
    }


def check(model: "Model") -> None:
    for what, count, most in (
        ("species", len(model.species), MOST_SPECIES),
        ("reactions", len(model.reactions), MOST_REACTIONS),
    ):
        if count > most:
            raise InputError(f"The model has {count:,} {what}; the most is {most:,}.")
    if not model.species:
        raise InputError("The model has no species.")
    for name, copies in Counter(one.name for one in model.species).items():
        if copies > 1:
            raise InputError(f"Two species are named {quoted(name)}.")
        model._mask(name)
    for reaction in model.reactions:
        check_reaction(model, reaction)
    for face in model.faces:
        _require_species(model, [face.species], "A face")
        model._space.mask([face.source, face.target], f"A face of {quoted(face.species)}")
    for release in model.releases:
        check_release(model, release)


def check_reaction(model: "Model", reaction: Reaction) -> None:
    label = f"The reaction {quoted(reaction.name)}"
    _require_species(model, reaction.reactants + reaction.products, label)
    model._site(reaction)
    if not reaction.reactants + reaction.products:
        raise InputError(f"{label} has neither reactants nor products.")
    needed = Counter(reaction.reactants)
    if reaction.law:
        rate_laws.compile_law(reaction.law, model._numbers)
        needed -= Counter(reaction.products)
    particles = sum(copies for name, copies in needed.items() if not model._named(name).clamped)
    if particles > 2:
        raise InputError(
            f"{label} has {particles} reactants, and particles meet two at a time. Write it as steps of at most two."
        )
    if reaction.radius is not None and (particles != 2 or reaction.law):
        raise InputError(f"{label} has a radius, which only two particles that meet can use.")
    if reaction.probability is not None:
        if reaction.law or not particles or particles != len(reaction.reactants):
            raise InputError(f"{label} has a probability, which needs one or two unclamped reactants and no law.")
        if particles == 2 and reaction.radius is None:
            raise InputError(f"{label} has a probability; give the radius within which it holds, too.")


def check_release(model: "Model", release: Release) -> None:
    """Readers call this for each release, to add its line to the message."""
    _require_species(model, [release.species], "A release")
    label = f"The release of {quoted(release.species)} at ({', '.join(f'{x:g}' for x in release.low)})"
    if model._named(release.species).clamped:
        raise InputError(f"{label} is of a clamped species, which has no particles.")
    if share_inside(model, release) < LEAST_SHARE_INSIDE:
        raise InputError(f"{label} lies outside the regions in which that species may be.")


def release_site(model: "Model", release: Release) -> int:
    return model._mask(release.species) & model._space.mask(release.regions, f"A release of {quoted(release.species)}")


def trial_points(release: Release, shake: float = 0.0) -> np.ndarray:
    """Points that fill a release's box evenly (an additive recurrence), to measure what lies in each region."""
    fractions = np.outer(np.arange(1, TRIAL_POINTS + 1), 1.2207440846 ** -np.arange(1.0, 4)) % 1
    low = np.subtract(release.low, shake)
    high = np.add(release.high or release.low, shake)
    return low + fractions * (high - low)


def trial_regions(model: "Model", release: Release) -> np.ndarray:
    """A release that lies on a surface counts for both sides."""
    return model._space.region_at(trial_points(release, 100 * model._space.slack))


def share_inside(model: "Model", release: Release) -> float:
    return float(np.isin(trial_regions(model, release), model._space.members(release_site(model, release))).mean())


def _require_species(model: "Model", names: Iterable[str], user: str) -> None:
    if unknown := [name for name in names if name not in model._numbers]:
        raise InputError(f"{user} names {quoted(unknown[0])}, which is not a species of the model.")


def _items(field: str, values: Any, kind: Any) -> tuple[Any, ...]:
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


def _named(reactions: list[Reaction]) -> tuple[Reaction, ...]:
    """A name that is taken gets a number."""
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
