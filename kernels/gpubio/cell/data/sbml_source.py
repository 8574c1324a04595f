"""What a model keeps of its SBML file, so that its ODE is the file's own whatever was assumed about its molecules."""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpubio.cell.data.components import Event, Reaction, Species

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

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "SbmlSource":
        tuples: dict[str, Any] = {name: tuple(stored[name]) for name in ("changing", "warnings", "earlier")}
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


def checksum(species: Sequence[Species], reactions: Sequence[Reaction], events: Sequence[Event], *more: float) -> str:
    """Results store it, so what goes into it may not change."""
    parts = (
        [(one.name, one.clamped, one.rule) for one in species],
        [(one.name, one.equation, one.law, one.probability) for one in reactions],
        [(one.trigger, one.assignments, one.delay) for one in events],
    )
    return hashlib.sha256(repr((*parts, *more)).encode()).hexdigest()
