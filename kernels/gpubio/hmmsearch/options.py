"""The options of a profile search. They are named after the flags of HMMER's hmmsearch."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpubio.runtime import checks, options
from gpubio.runtime.errors import InputError, counted, listed, quoted

CUTOFF_TAGS = {"gathering": "GA", "trusted": "TC", "noise": "NC"}
"""Each kind of cutoff, and the tag of its line in a profile file."""
SCORE_FOR_EVALUE = {"E": "T", "domE": "domT", "incE": "incT", "incdomE": "incdomT"}
"""Each E-value threshold, and the score threshold that can replace it."""
GENERAL_THRESHOLDS = (*SCORE_FOR_EVALUE, *SCORE_FOR_EVALUE.values())
"""The thresholds that are the same for all profiles, as cutoffs are not."""


def _as_flag(name: str) -> dict[str, Any]:
    """Spell a number's flag as hmmsearch does. It is taken as text, so that the command can tell if it was given."""
    return {
        "flags": (f"-{name}" if len(name) == 1 else f"--{name}",),
        "metavar": "X",
        "from_text": options.number_or_word,
    }


def _positive(name: str, default: float | None, help: str) -> Any:
    return options.number(default, 0, above_low=True, help=help, **_as_flag(name))


def _score(name: str, help: str) -> Any:
    return options.option(None, help, _checked_score, **_as_flag(name))


def _checked_score(name: str, value: Any) -> float | None:
    try:
        return None if value is None else checks.number(name, value, -math.inf)
    except InputError:
        raise InputError(f"{name} is {quoted(value)}; give a score in bits.") from None


@dataclass(frozen=True)
class Thresholds(options.Options):
    """What a hit must reach to be reported, and to be included as significant."""

    cutoffs: str | None = options.choice(
        None,
        list(CUTOFF_TAGS),
        "Judge hits by each profile's own cutoffs of this kind, in place of all the E-value and score thresholds.",
        is_on_command=False,
    )
    E: float = _positive("E", 10.0, "Report targets with an E-value up to this.")
    T: float | None = _score("T", "Report targets with at least this score, in bits. It replaces ``E``.")
    domE: float = _positive("domE", 10.0, "Report domains with a conditional E-value up to this.")
    domT: float | None = _score("domT", "Report domains with at least this score, in bits. It replaces ``domE``.")
    incE: float = _positive("incE", 0.01, "Include targets, as significant, with an E-value up to this.")
    incT: float | None = _score("incT", "Include targets with at least this score, in bits. It replaces ``incE``.")
    incdomE: float = _positive("incdomE", 0.01, "Include domains with a conditional E-value up to this.")
    incdomT: float | None = _score(
        "incdomT", "Include domains with at least this score, in bits. It replaces ``incdomE``."
    )
    Z: float | None = _positive(
        "Z",
        None,
        "The number of comparisons that an E-value counts. By default, the targets, or in a scan the profiles.",
    )
    domZ: float | None = _positive(
        "domZ",
        None,
        "The number of comparisons that a conditional E-value counts. By default, the query's reported hits.",
    )
    missing_cutoffs: str = options.choice(
        "error",
        ["error", "evalue"],
        'What to do with a profile that lacks the cutoffs. "error" refuses it, and "evalue" holds it to the other '
        "thresholds.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.given()
        for evalue, score in SCORE_FOR_EVALUE.items():
            if evalue in given and score in given:
                raise InputError(f"{evalue} and {score} set the same threshold. Give one of them.")
        if self._has_only_cutoffs and (unused := [name for name in GENERAL_THRESHOLDS if name in given]):
            raise InputError(
                f"The {self.cutoffs} cutoffs set all thresholds, so {', '.join(unused)} would have no effect. "
                "Leave that out, or give cutoffs=None."
            )

    def given(self) -> dict[str, Any]:
        """Return the thresholds that differ from their defaults."""
        return {name: value for name, value in self.to_parameters().items() if value != getattr(Thresholds, name)}

    def changed(self, changes: Mapping[str, Any]) -> "Thresholds":
        """Apply the changes. A threshold that one of them replaces goes back to its default, and the others stay."""
        replaced = set()
        for evalue, score in SCORE_FOR_EVALUE.items():
            if changes.get(evalue) is not None:
                replaced.add(score)
            if changes.get(score) is not None:
                replaced.add(evalue)
        cutoffs = changes.get("cutoffs", self.cutoffs)
        missing_cutoffs = changes.get("missing_cutoffs", self.missing_cutoffs)
        if Thresholds(cutoffs=cutoffs, missing_cutoffs=missing_cutoffs)._has_only_cutoffs:
            replaced.update(GENERAL_THRESHOLDS)
        defaults = {name: getattr(Thresholds, name) for name in replaced}
        return dataclasses.replace(self, **{**defaults, **changes})

    def check_missing_cutoffs(self, names: Sequence[str]) -> None:
        """Refuse the named profiles, which lack the cutoffs, unless they may be held to the other thresholds."""
        if names and self._has_only_cutoffs:
            raise InputError(
                f"No {self.cutoffs} cutoffs ({CUTOFF_TAGS[str(self.cutoffs)]} line) in "
                f"{counted(len(names), 'profile')}: {listed(names, 20)}. Search without cutoffs, or hold those "
                "profiles to E-values with missing_cutoffs='evalue' (--missing-cutoffs evalue)."
            )

    @property
    def _has_only_cutoffs(self) -> bool:
        return self.cutoffs is not None and self.missing_cutoffs == "error"


@dataclass(frozen=True)
class FilterOptions(options.Options):
    """Which pairs of a profile and a target the filters pass on to domain definition."""

    F1: float = options.number(
        0.02, 0, help="The MSV and bias filters pass a pair with a P-value up to this.", **_as_flag("F1")
    )
    F2: float = options.number(
        1e-3, 0, help="The Viterbi filter passes a pair with a P-value up to this.", **_as_flag("F2")
    )
    F3: float = options.number(
        1e-5, 0, help="The Forward filter passes a pair with a P-value up to this.", **_as_flag("F3")
    )
    filters: bool = options.flag(
        True,
        "Use the filters. Without them (hmmsearch's --max), a search is a little more sensitive and far slower.",
        is_on_command=False,
    )
    bias_filter: bool = options.flag(
        True,
        "Drop targets that match a profile only in their mix of residues. hmmsearch's --nobias turns this off.",
        is_on_command=False,
    )

    def in_force(self) -> "FilterOptions":
        """Return the limits as the filters apply them: none is above 1, and all are 1 if the filters are off."""
        if not self.filters:
            return FilterOptions(1.0, 1.0, 1.0, filters=False, bias_filter=False)
        return dataclasses.replace(self, F1=min(self.F1, 1.0), F2=min(self.F2, 1.0), F3=min(self.F3, 1.0))

    @property
    def has_forward_filter(self) -> bool:
        return self.filters and self.F3 < 1


@dataclass(frozen=True)
class DomainOptions(options.Options):
    """How the domains of the pairs that pass the filters are defined and scored."""

    null2: bool = options.flag(
        True,
        "Correct the final scores for biased composition. hmmsearch's --nonull2 turns this off.",
        is_on_command=False,
    )
    seed: int = options.whole_number(
        42, 0, 2**32 - 1, help="The seed of the sampling that separates crowded domains. With 0, any seed is picked."
    )


@dataclass(frozen=True)
class TargetOptions(options.Options):
    """How the target sequences are read."""

    remove_gaps: bool = options.flag(False, "Remove the gaps from aligned targets.", flags=("--remove-gaps",))
    assume_protein: bool = options.flag(
        False, "Search the targets even if they look like DNA.", flags=("--assume-protein",)
    )
