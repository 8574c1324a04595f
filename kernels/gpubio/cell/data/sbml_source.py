"""What a model keeps of its SBML file, so that its ODE is the file's own whatever was assumed about its molecules."""

import dataclasses
import hashlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpubio.cell.data.components import Event, Reaction, Species
from gpubio.runtime.errors import listed, quoted
from gpubio.runtime.notes import warning

LAW_OF_THE_FILE = "as in the file"  # This stands for a law that only the ODE can run.


class Setting(NamedTuple):
    """The values that ``Model.with_changes`` can alter."""

    rates: Mapping[str, float]
    levels: Mapping[str, float]
    """Each species' start in nM."""


@dataclass(frozen=True, repr=False)
class SbmlSource:
    text: str
    """The file, with any submodels flattened into it."""
    structure: str
    """A checksum of the species and reactions that were read from it."""
    as_read: Setting
    ids: Mapping[str, str]
    """The file's id of each species."""
    molecules: Mapping[str, float]
    """For each species, the number of molecules in the file's unit of its amount."""
    events: Mapping[str, float]
    """For the id of each reaction, the number of events in the file's unit of its extent."""
    changing: tuple[str, ...]
    """The ids of the parameters and compartments that rules or events set."""
    seconds: float
    """The number of seconds in the file's unit of time."""
    time_unit: str
    amount_unit: str
    warnings: tuple[str, ...]
    """Those of the model's notes that concern the ODE in the file's own units."""
    obstacle: str = ""
    """Why its molecules cannot be simulated one by one, if they cannot."""
    needs_volume: str = ""
    """An obstacle that a volume would remove."""
    earlier: tuple[tuple[float, Setting], ...] = ()
    """While a run is resumed: each setting that it has had, with the time in seconds at which that ended."""
    rates_read: tuple[str, ...] = ()
    """The ids of the reactions whose rate another formula reads."""
    starts_read: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)
    """For a species, the ids whose initial assignments read its start."""
    set_by_events: tuple[str, ...] = ()
    """The species that events set."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "SbmlSource":
        tuples: dict[str, Any] = {name: tuple(value) for name, value in stored.items() if isinstance(value, list)}
        tuples["as_read"] = Setting(*stored["as_read"])
        return cls(**(stored | tuples))

    def grown(self, growth: float) -> "SbmlSource":
        """The source of the same model in a volume that is this many times as large."""
        return dataclasses.replace(
            self,
            molecules={name: count * growth for name, count in self.molecules.items()},
            events={name: count * growth for name, count in self.events.items()},
            needs_volume="",
        )

    def obstacle_at(self, setting: Setting) -> str:
        """Why the molecules cannot be simulated at these rates, if they cannot."""
        for name, rate in setting.rates.items():
            if name.partition(" ")[0] in self.rates_read and rate != self.as_read.rates[name]:
                return (
                    f"Other formulas read the rate of {quoted(name)}, so a stochastic run needs it changed in the file."
                )
        return self.obstacle or self.needs_volume

    def warnings_on(self, started: Collection[str], knocked_out: Collection[str]) -> tuple[str, ...]:
        """What does not follow when these species get another start, or are knocked out."""
        found = [
            f"The file computes {listed(stale)} from the start of {quoted(name)}, and the change of that start does "
            "not alter this. If it should, change the start in the file."
            for name, targets in self.starts_read.items()
            if name in started and (stale := [target for target in targets if target not in started])
        ]
        if dosed := [name for name in self.set_by_events if name in knocked_out]:
            found.append(f"Events still set {listed(dosed)} after the knock-out. To stop them, change the file.")
        return tuple(map(warning, found))


def made_by(reaction: Reaction) -> set[str]:
    """The species that a reaction can make. A file's law may also run backward."""
    if reaction.law == LAW_OF_THE_FILE:
        return set(reaction.products) ^ set(reaction.reactants)
    return set(Counter(reaction.products) - Counter(reaction.reactants))


def checksum(species: Sequence[Species], reactions: Sequence[Reaction], events: Sequence[Event], *more: float) -> str:
    """Results store it, so what goes into it may not change."""
    parts = (
        [(one.name, one.clamped, one.rule) for one in species],
        [(one.name, one.equation, one.law, one.probability) for one in reactions],
        [(one.trigger, one.assignments, one.delay) for one in events],
    )
    return hashlib.sha256(repr((*parts, *more)).encode()).hexdigest()
