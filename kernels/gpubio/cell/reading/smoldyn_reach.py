"""A Smoldyn model with surfaces, cut down to the regions that each species can reach."""

from dataclasses import replace

import numpy as np

from gpubio.cell import validation
from gpubio.cell.model import Model
from gpubio.cell.parts import Face, Reaction, Release
from gpubio.cell.reading.lines import located
from gpubio.cell.reading.smoldyn_compartments import Compartments
from gpubio.cell.reading.smoldyn_regions import Geometry, as_point, geometry_of
from gpubio.cell.reading.smoldyn_script import ABSORB, REFLECT, TRANSMIT, Script
from gpubio.cell.space import NOWHERE, Space
from gpubio.runtime.errors import InputError, quoted

Reach = dict[str, set[int]]


def with_surfaces(script: Script, model: Model, name: str) -> Model:
    """``model`` has the species and times, and as yet nothing in it."""
    geometry = geometry_of(script, name)
    space = geometry.space
    compartments = Compartments(script, geometry.space)
    reach: Reach = {species: set() for species in script.diffusion}
    releases = []
    sites = []
    for where, release in script.releases:
        with located(where):
            release, regions = _placed(release, compartments)
        releases.append((where, release))
        reach[release.species] |= regions
    for where, reaction in script.reactions.values():
        with located(where):
            sites.append((reaction, _site(reaction, compartments)))
    _spread(reach, geometry, sites)
    inhabited = set().union(*reach.values()) or set(range(len(space.names)))
    faces = _faces(geometry, reach)
    low, high = space.bounding_box(space.mask(_names(space, inhabited)))
    # Walls close about the molecules are quicker than faces, but a face needs the region that lies past it.
    if not {face.target for face in faces}.issubset(_names(space, _inside(space, low, high))):
        low = space.low
        high = space.high
    kept = _inside(space, low, high)
    with located(name):
        model = replace(
            model,
            species=tuple(replace(s, regions=_names(space, reach[s.name] or inhabited)) for s in model.species),
            reactions=tuple(_confined(reaction, site, kept, space) for reaction, site in sites),
            regions=tuple(geometry.regions[index] for index in sorted(kept)),
            bounds=(as_point(low), as_point(high)),
            walls="transparent" if 0 in kept else "reflecting",
            faces=faces,
        )
    for where, release in releases:
        with located(where):
            validation.check_release(model, release)
    return replace(model, releases=tuple(release for _, release in releases))


def _names(space: Space, regions: set[int]) -> tuple[str, ...]:
    return tuple(space.names[index] for index in sorted(regions))


def _inside(space: Space, low: np.ndarray, high: np.ndarray) -> set[int]:
    fits = (space.lows >= low - space.slack) & (space.highs <= high + space.slack)
    return set(np.flatnonzero(fits.all(1)).tolist())


def _placed(release: Release, compartments: Compartments) -> tuple[Release, set[int]]:
    """The release with the names of its regions, and the regions that get molecules from it."""
    space = compartments.space
    low = np.array(release.low)
    high = np.array(release.high or release.low)
    allowed = compartments.regions(release.regions[0]) if release.regions else set(range(len(space.names)))
    if release.regions and allowed:
        least, most = space.bounding_box(space.mask(_names(space, allowed)))
        low = np.maximum(low, least)
        high = np.minimum(high, most)
    placed = replace(release, low=as_point(low), high=release.high and as_point(high))
    hit = set(space.region_at(validation.trial_points(placed)).tolist())
    regions = (hit | _inside(space, low, high)) & allowed
    if release.regions and (not regions or (low >= high).any()):
        raise InputError(f"The compartment {quoted(release.regions[0])} has no volume within the boundaries.")
    if NOWHERE in hit:
        raise InputError("These molecules start outside the boundaries. Move them, or widen the boundaries.")
    return replace(placed, regions=_names(space, regions) if release.regions else ()), regions


def _site(reaction: Reaction, compartments: Compartments) -> set[int]:
    site = compartments.regions(*reaction.regions) if reaction.regions else set(range(len(compartments.samples)))
    return site if reaction.reactants else compartments.within_boundaries(site)


def _spread(reach: Reach, geometry: Geometry, sites: list[tuple[Reaction, set[int]]]) -> None:
    """Add the regions into which each species can diffuse, and those in which it can be made."""
    size = -1
    while size < (size := sum(map(len, reach.values()))):
        for species, regions in reach.items():
            for (source, target), action in geometry.actions[species].items():
                if source in regions and action not in (REFLECT, ABSORB):
                    regions.add(target)
        for reaction, site in sites:
            for product in reaction.products:
                reach[product] |= site.intersection(*(reach[reactant] for reactant in reaction.reactants))


def _faces(geometry: Geometry, reach: Reach) -> tuple[Face, ...]:
    """A species already reflects at the edge of its own regions."""
    names = geometry.space.names
    return tuple(
        Face(species, names[source], names[target], max(action, 0.0), absorbs=action == ABSORB)
        for species, regions in reach.items()
        for (source, target), action in sorted(geometry.actions[species].items())
        if source in regions and action != TRANSMIT and (action == ABSORB or target in regions)
    )


def _confined(reaction: Reaction, site: set[int], kept: set[int], space: Space) -> Reaction:
    if not site & kept:  # no regions would mean all of them
        return replace(reaction, regions=(), rate=0.0, probability=None)
    return replace(reaction, regions=() if kept <= site else _names(space, site & kept))
