"""Converting an SBML file's units and sizes to seconds, µm³ and molecules."""

import contextlib
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpubio.cell.data.components import PER_NANOMOLAR
from gpubio.cell.reading.sbml.mathml import AVOGADRO, Obstacles, Symbols
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, listed, quoted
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

_EFFECT = "<effect>"  # This is filled in once the number of molecules is known.
_TIME_NAMES = {"ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "days": 86400.0, "weeks": 604800.0, "years": 31536000.0}
_MOLE_NAMES = {"mol": 1.0, "mmol": 1e-3, "µmol": 1e-6, "nmol": 1e-9, "pmol": 1e-12, "fmol": 1e-15}

# For each quantity, the size of each base unit, by its name and the exponent that it must have.
_BASE_UNITS: dict[str, dict[tuple[str, float], float]] = {
    "time": {("second", 1): 1.0},
    "volume": {("litre", 1): LITRE, ("metre", 3): 1e18},
    "substance": {("mole", 1): AVOGADRO, ("avogadro", 1): AVOGADRO, ("item", 1): 1.0},
}


class Scales:
    """The factors that convert one file's quantities, and notes on what had to be assumed."""

    def __init__(self, symbols: Symbols, obstacles: Obstacles, volume: float | None, units: str | None) -> None:
        self._symbols = symbols
        self._model = symbols.model
        self._obstacles = obstacles
        self._file = obstacles.file
        self._species = {one.getId(): one for one in self._model.getListOfSpecies()}
        self.notes: list[str] = []
        self.needs_volume = ""
        """Why the molecules cannot be simulated without a volume, if they cannot."""
        declared_time = self._time_unit()
        self.seconds = declared_time or 1.0
        """The number of seconds in the file's unit of time."""
        self.time_unit = _unit_name(self.seconds, _TIME_NAMES, "s") if declared_time else "model units"
        self._measure_compartments()
        self.amounts = {name: self._amount(one) for name, one in self._species.items()}
        """The amount of each species at the start, in the file's units."""
        self.counted: set[str] = set()
        """The species whose amounts are numbers of molecules, whatever the volume."""
        self._unit_sizes: dict[str, float] = {}  # molecules in each species' unit, were the file's sizes real
        self._doubt = ""  # why the unit had to be guessed
        self._guesses: list[str] = []
        self.amount_unit = self._amount_unit()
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
        self._state_guesses()

    def per_nanomolar(self, species: Any) -> float:
        return PER_NANOMOLAR * self.volumes[species.getCompartment()]

    def _time_unit(self) -> float | None:
        try:
            unit = self._unit("time", "")
        except InputError as error:
            self.notes.append(warning(f"{self._file}: {error} Seconds are assumed."))
            return None
        if not unit and (self._model.getLevel() > 2 or self._model.getUnitDefinition("time")):
            self.notes.append(f"{self._file} declares no unit of time; seconds are assumed.")
        return unit[1] if unit else None

    def _amount_unit(self) -> str:
        """The name of the unit that all species declare for their amounts."""
        try:
            units = {self._unit("substance", one.getSubstanceUnits()) for one in self._species.values()}
        except InputError:
            units = set()
        if len(units) != 1 or (unit := units.pop()) is None:
            return "model units"
        if unit[0] == "item":
            return _unit_name(unit[1], {"items": 1.0}, "items")
        return _unit_name(unit[1] / AVOGADRO, _MOLE_NAMES, "mol")

    def _state_guesses(self) -> None:
        """Say what the number of molecules rests on, and what it came to."""
        counted = [name for name, one in self._species.items() if not self._symbols.is_clamped(one)]
        total = sum(round(min(1e300, self.amounts[name] * self.molecules[name]), 0) for name in counted)
        count = f"{total:,.0f}" if total < 1e12 else f"{total:.3g}"
        effect = (
            f"That makes {count} molecules at the start, which sets the noise, but not the ODE in the file's units."
        )
        self.notes += [warning(guess.replace(_EFFECT, effect)) for guess in self._guesses]

    def _measure_compartments(self) -> None:
        """Choose the largest compartment as the cube, but not one that only stands for "anywhere" or "outside"."""
        compartments = {one.getCompartment(): None for one in self._species.values()}
        volumes = {name: self._volume_of(self._model.getCompartment(name)) for name in compartments}
        sizes = {name: volume or LITRE for name, volume in volumes.items()} or {"": LITRE}
        sized = [name for name, volume in volumes.items() if volume]
        dimensions = {name: self._model.getCompartment(name).getSpatialDimensionsAsDouble() for name in compartments}
        spaces = [name for name in sizes if dimensions.get(name) not in (0, 1, 2)] or list(sizes)
        if flat := [name for name in compartments if dimensions[name] in (1, 2)]:
            self.notes.append(f"These compartments have no volume, so their molecules fill the cube: {listed(flat)}.")
        if any(_is_real(sizes[name]) for name in sized):
            inhabited = {one.getCompartment() for one in self._species.values() if not self._symbols.is_clamped(one)}
            spaces = [name for name in sized if name in inhabited or _is_real(sizes[name])]
        self._largest = max(spaces, key=sizes.__getitem__)
        self._size = sizes[self._largest]
        self._is_real = _is_real(self._size)
        self._sizes = {name: size if name in (*spaces, *sized) else self._size for name, size in sizes.items()}

    def _volume_of(self, compartment: Any) -> float | None:
        """Its size in µm³, or None if it has none that can be used."""
        if not self._symbols.has_size(compartment):
            return None
        with self._obstacles.noted(compartment):
            size = checks.number("Its size", self._symbols.start(compartment.getId()), 0, above_low=True)
            with contextlib.suppress(InputError):  # A size in grams, say, is as good as a placeholder.
                unit = self._unit("volume", compartment.getUnits())
                return size * (unit[1] if unit else LITRE)
        return None

    def _share(self, compartment: str) -> float:
        """A compartment's share of the cube."""
        return min(1.0, self._sizes[compartment] / self._size)

    def _amount(self, species: Any) -> float:
        """A start that no molecules can make is taken as 0. The ODE still has the file's."""
        amount = self._symbols.start(species.getId()) * self._symbols.amount_per_unit(species)
        has_rule = species.getId() in self._symbols.assignment_rules or species.getId() in self._symbols.variables
        if not 0 <= amount < math.inf and not has_rule:
            with self._obstacles.noted(species):
                checks.number("Its start", amount, 0)
        return amount if 0 <= amount < math.inf else 0.0

    def _molecules(self, species: str, volume: float) -> float:
        compartment = self._species[species].getCompartment()
        shrinkage = volume * self._share(compartment) / self._sizes[compartment]
        return self._unit_sizes[species] * (1.0 if species in self.counted else shrinkage)

    def _densities(self) -> dict[str, float]:
        """The molecules per µm³ at the start, for the species whose number of particles follows the volume."""
        return {
            name: self.amounts[name] * self._unit_sizes[name] / self._sizes[one.getCompartment()]
            for name, one in self._species.items()
            if name not in self.counted and not self._symbols.is_clamped(one)
        }

    def _read_substances(self) -> None:
        is_declared = False
        for name, species in self._species.items():
            try:
                unit = self._unit("substance", species.getSubstanceUnits())
            except InputError as error:
                self._obstacles.add(f"{self._file}, species {quoted(name)}: {error} {_NAME_THE_UNIT}")
                unit = None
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
            self.counted.update(self._species)
            reason = f"{self._file} has the amounts of a cell in a far larger size, which is taken as a placeholder"
            self._guesses.append(f"{reason}. {_EFFECT} {_NAME_THE_UNIT}")
        elif not is_declared and self._model.getLevel() > 2:
            self.notes.append(f"{self._file} declares no unit of substance; only moles fit its amounts.")

    def _require_whole_items(self) -> None:
        """Many files declare items for levels that are really shares of 1, which rounding would wipe out."""
        particles = [
            name for name, one in self._species.items() if name in self.counted and not self._symbols.is_clamped(one)
        ]
        starts = {name: self.amounts[name] * self._unit_sizes[name] for name in particles}
        name, most = max(starts.items(), key=lambda item: item[1], default=("", 0.0))
        if not _is_nearly_whole(most):
            self._obstacles.add(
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
            self._obstacles.add(f"{reason}, so the number of its molecules is unknown. {_NAME_THE_UNIT}")
            self._take_as("nm", doubtful)
            taken = "concentrations are taken as nM"
        else:
            self._take_as("nm", doubtful)
            self._doubt = reason
            taken = "concentrations are taken as nM"
        if doubtful:
            self._guesses.append(f"{reason}, so its {taken}. {_EFFECT} {_NAME_THE_UNIT}")

    def _take_as(self, units: str, species: Iterable[str]) -> None:
        if units == "molecules":
            self.counted.update(species)
            size = 1.0
        else:
            in_the_file = self._symbols.start(self._largest) if self._largest else 1.0
            size = NANOMOLAR[units] * PER_NANOMOLAR * self._size / (in_the_file if 0 < in_the_file < math.inf else 1.0)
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
        assumed = f"{self._file} gives no real size for {quoted(self._largest)}, so {volume:,.0f} µm³ is assumed."
        remedy = "Give its real volume in µm³, as volume (--volume)."
        if self._densities():
            self._guesses.append(f"{assumed} {_EFFECT} {remedy}")
        else:
            self.notes.append(f"{assumed} {remedy}")
        return volume

    def _require_molecules(self) -> None:
        """Stochastic runs refuse an assumed unit or volume that would leave a species without a single molecule."""
        for name, start in self._starts(self.volume).items():
            if start <= 0.5:
                loss = f"{quoted(name)} would start with {start:.2g} molecules in a cell of {self.volume:,.4g} µm³"
                remedy = f"Give the real volume of {quoted(self._largest)} in µm³, as volume (--volume)."
                if self._doubt:
                    self.needs_volume = f"{self._doubt}. If it means nM, {loss}. {_NAME_THE_UNIT} {remedy}"
                else:
                    self.needs_volume = f"{self._file} gives no real size, and {loss}. {remedy}"
                return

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
                    u.getMultiplier() * float(f"1e{u.getScale()}"),
                )
                for u in definition.getListOfUnits()
            ]
        kinds = [(kind, exponent) for kind, exponent, _ in parts if kind != "dimensionless"]
        if not kinds:
            return None
        if len(kinds) > 1 or kinds[0] not in _BASE_UNITS[quantity]:
            known = " or ".join(kind for kind, _ in _BASE_UNITS[quantity])
            raise InputError(f"Cannot use {quoted(name)} as a unit of {quantity}. Define it by {known}.")
        with np.errstate(all="ignore"):
            size = _BASE_UNITS[quantity][kinds[0]] * float(math.prod(np.float64(f) ** power for _, power, f in parts))
        return kinds[0][0], checks.number(f"The size of the unit {quoted(name)}", size, 0, above_low=True)


def _is_nearly_whole(count: float) -> bool:
    return math.isinf(count) or math.isclose(round(count), count, rel_tol=WORST_ROUNDING)


def _is_real(volume: float) -> bool:
    return REAL_VOLUMES[0] < volume < REAL_VOLUMES[1]


def _unit_name(size: float, names: dict[str, float], base: str) -> str:
    return next((name for name, known in names.items() if math.isclose(size, known, rel_tol=1e-3)), f"{size:g} {base}")
