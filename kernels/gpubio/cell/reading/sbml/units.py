"""Converting an SBML file's units and sizes to seconds, µm³ and molecules."""

import math
from collections.abc import Iterable
from typing import Any

from gpubio.cell.data.components import PER_NANOMOLAR
from gpubio.cell.reading.sbml.mathml import AVOGADRO, Symbols, reading
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.notes import warning

LITRE = 1e15  # µm³
REAL_VOLUMES = (1e-6, 1e6)  # µm³. A size outside this range, such as 1 litre, is a placeholder.
USUAL_VOLUME = 1.0
MOST_ASSUMED_MOLECULES = 1e6
WORST_ROUNDING = 0.1
TRACE = 1e-4  # of the highest starting concentration
NANOMOLAR = {"nm": 1.0, "um": 1e3, "mm": 1e6, "m": 1e9}
# No particle model means to start at so many mol/l. A file that declares its unit gets more benefit of the doubt.
ABSURD_UNDECLARED = 0.01
ABSURD_DECLARED = 1.0

_NAME_THE_UNIT = 'Name the unit of its levels with read_model(units="uM") (--units): nM, uM, mM, M or molecules.'

# For each quantity, the size of each base unit, by its name and the exponent that it must have.
_BASE_UNITS: dict[str, dict[tuple[str, float], float]] = {
    "time": {("second", 1): 1.0},
    "volume": {("litre", 1): LITRE, ("metre", 3): 1e18},
    "substance": {("mole", 1): AVOGADRO, ("avogadro", 1): AVOGADRO, ("item", 1): 1.0},
}


class Scales:
    """The factors that convert one file's quantities, and notes on what had to be assumed."""

    def __init__(self, symbols: Symbols, file: str, volume: float | None, units: str | None) -> None:
        self._symbols = symbols
        self._model = symbols.model
        self._file = file
        self._species = {one.getId(): one for one in self._model.getListOfSpecies()}
        self.notes: list[str] = []
        with reading(file, self._model):
            declared_time = self._unit("time", "")
        self.seconds = declared_time[1] if declared_time else 1.0
        """The number of seconds in the file's unit of time."""
        if not declared_time and self._model.getLevel() > 2:
            self.notes.append(f"{file} declares no unit of time; seconds are assumed.")
        self._measure_compartments()
        self.amounts = {name: self._amount(one) for name, one in self._species.items()}
        """The amount of each species at the start, in the file's units."""
        self.counted: set[str] = set()
        """The species whose amounts are numbers of molecules, whatever the volume."""
        self._unit_sizes: dict[str, float] = {}  # molecules in each species' unit, were the file's sizes real
        self._doubt = ""  # why the unit had to be guessed
        if units:
            self._take_as(units, self._species)
        else:
            self._read_substances()
        self.volume = volume or (self._size if self._is_real else self._assumed_volume())
        """The volume of the cube, in µm³."""
        if self._doubt or not (volume or self._is_real):
            self._require_molecules()
        self.volumes = {name: self._share(name) * self.volume for name in self._sizes}
        self.molecules = {name: self._molecules(name, self.volume) for name in self._species}
        """For each species, the number of molecules in the file's unit of its amount."""

    def per_nanomolar(self, species: Any) -> float:
        return PER_NANOMOLAR * self.volumes[species.getCompartment()]

    def _measure_compartments(self) -> None:
        """Choose the largest compartment as the cube, but not one that only stands for "anywhere" or "outside"."""
        sizes = self._compartment_sizes()
        sized = [name for name in sizes if self._symbols.has_size(self._model.getCompartment(name))]
        points = [name for name in sizes if self._model.getCompartment(name).getSpatialDimensionsAsDouble() == 0]
        spaces = [name for name in sizes if name not in points] or points
        if any(_is_real(sizes[name]) for name in sized):
            inhabited = {one.getCompartment() for one in self._species.values() if not is_clamped(one)}
            spaces = [name for name in sized if name in inhabited or _is_real(sizes[name])]
        self._largest = max(spaces, key=sizes.__getitem__)
        self._size = sizes[self._largest]
        self._is_real = _is_real(self._size)
        self._sizes = {name: size if name in (*spaces, *sized) else self._size for name, size in sizes.items()}

    def _compartment_sizes(self) -> dict[str, float]:
        sizes: dict[str, float] = {}
        for species in self._species.values():
            name = species.getCompartment()
            if (compartment := self._model.getCompartment(name)) is None:
                with reading(self._file, species):
                    raise InputError(f"Its compartment {quoted(name)} is not in the model. Define it.")
            with reading(self._file, compartment):
                if (dimensions := compartment.getSpatialDimensionsAsDouble()) in (1, 2):
                    raise InputError(f"Species in {dimensions:g} dimensions are not supported. Make it a thin volume.")
                unit = self._unit("volume", compartment.getUnits()) if self._symbols.has_size(compartment) else None
                size = checks.number("Its size", self._symbols.start(name), 0, above_low=True)
                sizes[name] = size * (unit[1] if unit else LITRE)
        return sizes

    def _share(self, compartment: str) -> float:
        """A compartment's share of the cube."""
        return min(1.0, self._sizes[compartment] / self._size)

    def _amount(self, species: Any) -> float:
        with reading(self._file, species):
            start = checks.number("Its start", self._symbols.start(species.getId()), 0)
            return start * self._symbols.amount_per_unit(species)

    def _molecules(self, species: str, volume: float) -> float:
        compartment = self._species[species].getCompartment()
        shrinkage = volume * self._share(compartment) / self._sizes[compartment]
        return self._unit_sizes[species] * (1.0 if species in self.counted else shrinkage)

    def _densities(self) -> dict[str, float]:
        """The molecules per µm³ at the start, for the species whose number of particles follows the volume."""
        return {
            name: self.amounts[name] * self._unit_sizes[name] / self._sizes[one.getCompartment()]
            for name, one in self._species.items()
            if name not in self.counted and not is_clamped(one)
        }

    def _read_substances(self) -> None:
        is_declared = False
        for name, species in self._species.items():
            with reading(self._file, species):
                unit = self._unit("substance", species.getSubstanceUnits())
            kind, self._unit_sizes[name] = unit or ("mole", AVOGADRO)
            is_declared |= unit is not None
            if kind == "item":
                self.counted.add(name)
        self._require_whole_items()
        densest = max(self._densities().values(), default=0)
        molarity = densest / PER_NANOMOLAR / NANOMOLAR["m"]
        if molarity >= (ABSURD_DECLARED if is_declared else ABSURD_UNDECLARED) * (1 - 1e-9):
            self._guess_units(f"By the units of {self._file}, a species would start at {molarity:.3g} mol/l")
        elif not is_declared and not molarity:
            self._guess_units(f"{self._file} declares no unit of substance")
        elif not self._is_real and densest * REAL_VOLUMES[1] < 1 < 2 * densest * self._size:
            self.counted.update(self._species)  # The amounts are a cell's, and only the size is a placeholder.
        elif not is_declared and self._model.getLevel() > 2:
            self.notes.append(f"{self._file} declares no unit of substance; only moles fit its amounts.")

    def _require_whole_items(self) -> None:
        """Many files declare items for levels that are really shares of 1, which rounding would wipe out."""
        particles = [name for name, one in self._species.items() if name in self.counted and not is_clamped(one)]
        starts = {name: self.amounts[name] * self._unit_sizes[name] for name in particles}
        name, most = max(starts.items(), key=lambda item: item[1], default=("", 0.0))
        if not _is_nearly_whole(most):
            raise InputError(
                f"{self._file} counts in items, but its most plentiful species, {quoted(name)}, starts with {most:g}. "
                f"{_NAME_THE_UNIT}"
            )

    def _guess_units(self, reason: str) -> None:
        doubtful = {name: one for name, one in self._species.items() if name not in self.counted}
        if all(
            math.isclose(self.amounts[name], round(self.amounts[name]))
            and (one.getHasOnlySubstanceUnits() or (self._is_real and one.isSetInitialAmount()))
            for name, one in doubtful.items()
        ):
            self._take_as("molecules", doubtful)
            taken = "amounts are taken as numbers of molecules"
        elif self._is_real:
            raise InputError(f"{reason}, so the number of its molecules is unknown. {_NAME_THE_UNIT}")
        else:
            self._take_as("nm", doubtful)
            self._doubt = reason
            taken = "concentrations are taken as nM"
        if doubtful:
            effect = "That sets the number of molecules, and so the noise, but not the ODE."
            self.notes.append(warning(f"{reason}, so its {taken}. {effect} {_NAME_THE_UNIT}"))

    def _take_as(self, units: str, species: Iterable[str]) -> None:
        if units == "molecules":
            self.counted.update(species)
            size = 1.0
        else:
            size = NANOMOLAR[units] * PER_NANOMOLAR * self._size / self._symbols.start(self._largest)
        self._unit_sizes |= dict.fromkeys(species, size)

    def _starts(self, volume: float) -> dict[str, float]:
        """The molecules at the start, before rounding. Traces, which many files write for 0, are left out."""
        densities = self._densities()
        trace = TRACE * max(densities.values(), default=0)
        return {name: self.amounts[name] * self._molecules(name, volume) for name, d in densities.items() if d > trace}

    def _assumed_volume(self) -> float:
        """The smallest power of ten of µm³ in which the starting levels are close to whole molecules."""
        volume = USUAL_VOLUME
        while volume < REAL_VOLUMES[1]:
            starts = self._starts(volume).values()
            if all(map(_is_nearly_whole, starts)) or 10 * sum(starts) > MOST_ASSUMED_MOLECULES:
                break
            volume *= 10
        self.notes.append(
            f"{self._file} gives no real size for {quoted(self._largest)}, so {volume:,.0f} µm³ is assumed. "
            "Give its real volume in µm³."
        )
        return volume

    def _require_molecules(self) -> None:
        """Refuse an assumed unit or volume that would leave a species without a single molecule."""
        for name, start in self._starts(self.volume).items():
            if start <= 0.5:
                loss = f"{quoted(name)} would start with {start:.2g} molecules in a cell of {self.volume:,.4g} µm³"
                remedy = f"Give the real volume of {quoted(self._largest)} in µm³, as volume (--volume)."
                if self._doubt:
                    raise InputError(f"{self._doubt}. If it means nM, {loss}. {_NAME_THE_UNIT} {remedy}")
                raise InputError(f"{self._file} gives no real size, and {loss}. {remedy}")

    def _unit(self, quantity: str, name: str) -> tuple[str, float] | None:
        """Return a unit's base unit, and its size in s, µm³ or molecules. Return None if it is not declared.

        An empty name stands for the model's own unit of that quantity.
        """
        import libsbml

        name = name or getattr(self._model, f"get{quantity.title()}Units")() or quantity
        if (definition := self._model.getUnitDefinition(name)) is None:
            parts = [] if name == quantity else [(name, 1.0, 1.0)]
        else:
            parts = [
                (
                    libsbml.UnitKind_toString(u.getKind()),
                    u.getExponentAsDouble(),
                    u.getMultiplier() * 10.0 ** u.getScale(),
                )
                for u in definition.getListOfUnits()
            ]
        kinds = [(kind, exponent) for kind, exponent, _ in parts if kind != "dimensionless"]
        if not kinds:
            return None
        if len(kinds) > 1 or kinds[0] not in _BASE_UNITS[quantity]:
            known = " or ".join(kind for kind, _ in _BASE_UNITS[quantity])
            raise InputError(f"Cannot use {quoted(name)} as a unit of {quantity}. Define it by {known}.")
        size = _BASE_UNITS[quantity][kinds[0]] * math.prod(factor**exponent for _, exponent, factor in parts)
        return kinds[0][0], checks.number(f"The size of the unit {quoted(name)}", size, 0, above_low=True)


def _is_nearly_whole(count: float) -> bool:
    return math.isinf(count) or math.isclose(round(count), count, rel_tol=WORST_ROUNDING)


def _is_real(volume: float) -> bool:
    return REAL_VOLUMES[0] < volume < REAL_VOLUMES[1]


def is_clamped(species: Any) -> bool:
    return species.getBoundaryCondition() or species.getConstant()
