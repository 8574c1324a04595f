"""What a hit must reach to be reported, and to be included as significant."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, counted, listed, quoted

if TYPE_CHECKING:
    from pyhmmer.plan7 import HMM

CUTOFFS = {"gathering": "GA", "trusted": "TC", "noise": "NC"}
SCORE_FOR_EVALUE = {"E": "T", "domE": "domT", "incE": "incT", "incdomE": "incdomT"}
_GENERAL = (*SCORE_FOR_EVALUE, *SCORE_FOR_EVALUE.values())


@dataclass(frozen=True)
class Thresholds:
    """Named as hmmsearch's flags. A score (T) takes the place of its E-value, and ``cutoffs`` that of all eight."""

    cutoffs: str | None = None
    E: float = 10.0
    T: float | None = None
    domE: float = 10.0
    domT: float | None = None
    incE: float = 0.01
    incT: float | None = None
    incdomE: float = 0.01
    incdomT: float | None = None
    Z: float | None = None
    domZ: float | None = None
    missing_cutoffs: str = "error"
    """With "evalue", a profile that lacks the cutoffs is held to the other thresholds."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if (value := getattr(self, field.name)) is not None or field.default is not None:
                object.__setattr__(self, field.name, _checked(field.name, value))
        given = self.given()
        for evalue, score in SCORE_FOR_EVALUE.items():
            if evalue in given and score in given:
                raise InputError(f"{evalue} and {score} set the same threshold. Give one of them.")
        if self._by_cutoffs_alone and (unused := [name for name in _GENERAL if name in given]):
            raise InputError(
                f"The {self.cutoffs} cutoffs set all thresholds, so {', '.join(unused)} would have no effect. "
                "Leave that out, or give cutoffs=None."
            )

    def given(self) -> dict[str, Any]:
        """Those that differ from the defaults."""
        return {name: value for name, value in vars(self).items() if value != getattr(Thresholds, name)}

    def changed(self, changes: dict[str, Any]) -> "Thresholds":
        """The others stay, except for those whose place a change takes."""
        displaced = {
            b for pair in SCORE_FOR_EVALUE.items() for a, b in (pair, pair[::-1]) if changes.get(a) is not None
        }
        mode = {name: changes.get(name, getattr(self, name)) for name in ("cutoffs", "missing_cutoffs")}
        if Thresholds(**mode)._by_cutoffs_alone:
            displaced = set(_GENERAL)
        return Thresholds(**{name: value for name, value in vars(self).items() if name not in displaced} | changes)

    def require_cutoffs(self, hmms: Sequence["HMM"]) -> None:
        if self.cutoffs:
            self.accept_lacking([hmm.name for hmm in hmms if getattr(hmm.cutoffs, self.cutoffs) is None])

    def accept_lacking(self, names: Sequence[str]) -> None:
        """Refuse profiles that lack the cutoffs, unless the fallback was asked for."""
        if names and self._by_cutoffs_alone:
            raise InputError(
                f"No {self.cutoffs} cutoffs ({CUTOFFS[str(self.cutoffs)]} line) in {counted(len(names), 'profile')}: "
                f"{listed(names, 20)}. Search without cutoffs, or hold those profiles to E-values with "
                "missing_cutoffs='evalue' (--missing-cutoffs evalue)."
            )

    @property
    def _by_cutoffs_alone(self) -> bool:
        return self.cutoffs is not None and self.missing_cutoffs == "error"


def _checked(name: str, value: Any) -> str | float:
    if name == "cutoffs":
        return checks.choice(name, value, list(CUTOFFS))
    if name == "missing_cutoffs":
        return checks.choice(name, value, ["error", "evalue"])
    if name not in SCORE_FOR_EVALUE.values():
        return checks.number(name, value, 0, above_low=True)
    try:
        return checks.number(name, value, -math.inf)
    except InputError:
        raise InputError(f"{name} is {quoted(value)}; give a score in bits.") from None
