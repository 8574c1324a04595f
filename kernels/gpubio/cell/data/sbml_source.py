"""What a model keeps of its SBML file, so that its ODE is the file's own whatever was assumed about its molecules."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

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

    def grown(self, growth: float) -> "SbmlSource":
        """The source of the same model in a volume that is this many times as large."""
        return dataclasses.replace(
            self,
            molecules={name: count * growth for name, count in self.molecules.items()},
            events={name: count * growth for name, count in self.events.items()},
            needs_volume="",
        )
