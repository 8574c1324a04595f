"""A reaction model in space."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from gpubio.cell.data import field_checks, passages
from gpubio.cell.data.components import PER_NANOMOLAR, Box, Face, Output, Point, Reaction, Release, Species, Sphere
from gpubio.cell.data.geometry import Space
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, counted, listed, quoted
from gpubio.runtime.files.names import names_of


@dataclass(frozen=True, repr=False)
class Model:
    """Species, reactions and geometry. It never changes: its methods return new models.

    Lists will do for the tuples, and ``reactions`` may hold what ``cell.reactions`` returns.
    """

    species: tuple[Species, ...]
    reactions: tuple[Reaction, ...] = ()
    _: KW_ONLY
    regions: tuple[Box | Sphere, ...] = ()
    """By default one, named "cell", that fills the bounds. One inside another is carved out of it."""
    bounds: tuple[Point, Point] | None = None
    """The low and high corners of the walls; by default those of the regions, or else of a cube of 1 µm³."""
    walls: str | tuple[str, ...] = "reflecting"
    """reflecting, periodic, absorbing or transparent: one for all, one for each axis, or low x, high x, low y..."""
    faces: tuple[Face, ...] = ()
    releases: tuple[Release, ...] = ()
    name: str = "model"
    time: float | None = None
    """This, ``dt``, ``record_every`` and ``seed`` are what a run uses unless it is given its own."""
    dt: float | None = None
    record_every: float | None = None
    seed: int | None = None
    start_time: float = 0.0
    outputs: tuple[Output, ...] = ()
    notes: tuple[str, ...] = ()
    """What was assumed in reading it."""
    sha256: str = dataclasses.field(default="", compare=False)
    """Of its file."""

    def __post_init__(self) -> None:
        for field, value in field_checks.tidied(self).items():
            object.__setattr__(self, field, value)
        field_checks.check(self)

    @property
    def volume(self) -> float:
        """Of all regions, in µm³."""
        return self._space.volume(self._space.everywhere)

    def with_volume(self, volume: float) -> "Model":
        """The same model at the same concentrations, in a geometry scaled to ``volume`` µm³."""
        growth = checks.number("volume", volume, 0, above_low=True) / self.volume
        stretch = growth ** (1 / 3)
        replace = dataclasses.replace

        def scaled(point: Point) -> Point:
            return point[0] * stretch, point[1] * stretch, point[2] * stretch

        def scaled_region(region: Box | Sphere) -> Box | Sphere:
            if isinstance(region, Box):
                return Box(region.name, scaled(region.low), scaled(region.high))
            return Sphere(region.name, scaled(region.centre), region.radius * stretch)

        return replace(
            self,
            species=tuple(
                replace(s, count=s.count * growth, volume=s.volume and s.volume * growth) for s in self.species
            ),
            regions=tuple(map(scaled_region, self.regions)),
            bounds=self.bounds and (scaled(self.bounds[0]), scaled(self.bounds[1])),
            releases=tuple(
                replace(r, count=r.count * growth, low=scaled(r.low), high=r.high and scaled(r.high))
                for r in self.releases
            ),
        )

    def with_changes(
        self,
        *,
        rates: Mapping[str, float] | None = None,
        concentrations: Mapping[str, float] | None = None,
        diffusion: Mapping[str, float] | None = None,
        knock_out: str | Iterable[str] = (),
    ) -> "Model":
        """Set reactions' rates, species' starting nM or their µm²/s, each by name.

        A reaction that is knocked out never runs. A species that is knocked out starts at 0 and is never made.
        """
        rates = dict(rates or {})
        concentrations = dict(concentrations or {})
        diffusion = dict(diffusion or {})
        gone = set(names_of("knock_out", knock_out))
        replace = dataclasses.replace
        reactions = [r.name for r in self.reactions]
        species = [s.name for s in self.species]
        _require_known("rates", rates, reactions)
        _require_known("concentrations", concentrations, species)
        _require_known("diffusion", diffusion, species)
        _require_known("knock_out", gone, species + reactions)
        concentrations |= dict.fromkeys(gone.intersection(species), 0.0)
        unmade = gone - {s.name for s in self.species if s.clamped}  # one held at 0 may still be released
        for reaction in self.reactions:
            if reaction.name in gone or unmade.intersection(Counter(reaction.products) - Counter(reaction.reactants)):
                rates[reaction.name] = 0.0

        def changed(one: Species) -> Species:
            one = replace(one, diffusion=diffusion.get(one.name, one.diffusion))
            return replace(one, count=0, concentration=concentrations[one.name]) if one.name in concentrations else one

        return replace(
            self,
            species=tuple(map(changed, self.species)),
            reactions=tuple(
                replace(r, rate=rates[r.name], probability=None) if r.name in rates else r for r in self.reactions
            ),
            releases=tuple(release for release in self.releases if release.species not in concentrations),
        )

    def __repr__(self) -> str:
        molecules = sum(round(self._start(s)) for s in self.species if not s.clamped)
        sizes = f"{len(self.species)} species, {counted(len(self.reactions), 'reaction')}"
        return f"{self.name}: {sizes} and {counted(molecules, 'molecule')} in {self.volume:,.4g} µm³"

    @functools.cached_property
    def _space(self) -> Space:
        return Space(self.regions, self.bounds, self.walls)

    @functools.cached_property
    def _numbers(self) -> dict[str, int]:
        return {one.name: number for number, one in enumerate(self.species)}

    @functools.cached_property
    def _permeabilities(self) -> np.ndarray:
        return passages.permeabilities(self)

    def _named(self, name: str) -> Species:
        return self.species[self._numbers[name]]

    def _mask(self, name: str) -> int:
        """The regions of a species."""
        return self._space.mask(self._named(name).regions, f"The species {quoted(name)}")

    def _per_nanomolar(self, name: str) -> float:
        """Molecules of a species at 1 nM."""
        return PER_NANOMOLAR * (self._named(name).volume or self._space.volume(self._mask(name)))

    def _spread(self, one: Species) -> float:
        """Molecules that start evenly spread, before rounding."""
        return one.count + one.concentration * self._per_nanomolar(one.name)

    def _start(self, one: Species) -> float:
        return self._spread(one) + sum(release.count for release in self.releases if release.species == one.name)

    def _site(self, reaction: Reaction) -> int:
        """The regions in which a reaction runs: for mass action, where its reactants or a source's product may be."""
        site = self._space.mask(reaction.regions, f"The reaction {quoted(reaction.name)}")
        if not reaction.law:
            for name in reaction.reactants or reaction.products[:1]:
                site &= self._mask(name)
        return site


def _require_known(argument: str, given: Iterable[str], known: list[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise InputError(f"{argument} names {quoted(unknown[0])}; the model has {listed(known, 12)}.")


_PARTS = {"species": Species, "reactions": Reaction, "faces": Face, "releases": Release, "outputs": Output}
_SHAPES = {"box": Box, "sphere": Sphere}


def to_json(model: Model) -> dict[str, Any]:
    stored = _plain(model)
    for region, fields in zip(model.regions, stored["regions"], strict=True):
        fields["shape"] = next(name for name, shape in _SHAPES.items() if isinstance(region, shape))
    return stored


def from_json(stored: dict[str, Any]) -> Model:
    try:
        parts: dict[str, Any] = {
            field: [kind(**one) for one in stored.get(field, ())] for field, kind in _PARTS.items()
        }
        parts["regions"] = [_region(**one) for one in stored.get("regions", ())]
        return Model(**(stored | parts))
    except (TypeError, KeyError, AttributeError) as error:
        raise InputError(f"The saved model is damaged, or from a later gpubio ({error}). Try upgrading.") from None


def _region(shape: str, **fields: Any) -> Box | Sphere:
    return _SHAPES[shape](**fields)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value
