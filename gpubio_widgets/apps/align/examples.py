"""The app's examples. Each is made when first used, and knows the Python that makes it."""

import functools
from dataclasses import dataclass
from typing import Any

from gpubio import align


@dataclass(frozen=True, eq=False)
class Example:
    title: str
    subject: str
    names: dict[str, str]
    """What the boxes show, for the inputs that it has."""
    bases: int = 0
    """Of its made-up genome; 0 for the real one."""
    simulation: dict[str, Any] | None = None
    """The keywords of ``simulate_reads``."""

    @property
    def bisulfite(self) -> str | bool:
        return "auto" if "bisulfite" in (self.simulation or {}) else False

    @property
    def code(self) -> list[str]:
        if self.simulation is None:
            return ["reference, reads = align.example()"]
        keywords = ", ".join(f"{name}={value!r}" for name, value in self.simulation.items())
        return [
            f"reference = align.simulate_genome({self.bases:_})",
            f"simulated = align.simulate_reads(reference, {keywords})",
            "reads, mates = simulated.reads, simulated.mates",
        ]

    @functools.cached_property
    def simulated(self) -> align.SimulatedReads | None:
        return None if self.simulation is None else align.simulate_reads(self._genome, **self.simulation)

    def input(self, role: str) -> Any:
        if self.simulated is None:
            return dict(zip(self.names, align.example(), strict=True))[role]
        return self._genome if role == "reference" else getattr(self.simulated, role)

    @functools.cached_property
    def _genome(self) -> dict[str, Any]:
        return align.simulate_genome(self.bases)


_SIMULATED = {"reference": "Example: made up", "reads": "Example: simulated", "mates": "Example: simulated"}
BEE = Example(
    "Bee viruses (real)",
    "Real reads from honey bees, on deformed wing virus and its relative VDV-1",
    {"reference": "Example: 2 viruses", "reads": "Example: 4,500 pairs"},
)
REPEATS = Example(
    "Repeats (simulated)",
    "Simulated reads of known origin, on a made-up genome that is rich in repeats",
    _SIMULATED,
    2_000_000,
    {"pairs": 200_000, "length": 100},
)
BISULFITE = Example(
    "Bisulfite (simulated)",
    "Simulated bisulfite reads of known methylation, on a made-up genome",
    _SIMULATED,
    300_000,
    {"pairs": 30_000, "length": 100, "bisulfite": "directional"},
)
EXAMPLES = {"bee": BEE, "repeats": REPEATS, "bisulfite": BISULFITE}
