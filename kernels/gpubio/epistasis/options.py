"""The options of a search, checked once. ``search`` documents them."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gpubio.runtime import checks
from gpubio.runtime.errors import InputError

HIGHEST_ORDER = 4
MOST_FOLDS = 100
MOST_TOP = 100_000
MOST_PERMUTATIONS = 1_000_000
LABELS = ("unaffected", "affected", "unassigned")  # in the order of LOW, HIGH and UNASSIGNED
CHOICES = {
    "tie": ("affected", "unaffected", "unassigned"),
    "empty": ("as-tie", "affected", "unaffected", "unassigned"),
    "missing": ("draw", "level", "drop", "impute", "complete"),
    "t_test": ("pooled", "welch"),
    "permutation_test": ("status", "explicit", "explicit-java"),
    "snp_filter": ("multisurf", "multisurf*", "surf", "surf*", "relieff"),
}

Auto = Literal["auto"]


@dataclass(frozen=True)
class Options:
    min_order: int
    max_order: int
    folds: int
    top: int
    threshold: float | Auto
    tie: str
    empty: str
    missing: str
    matched: bool
    t_test: str
    permutations: int
    permutation_test: str
    min_maf: float
    min_call_rate: float
    max_r2: float
    ld_window: int
    keep: int | None
    snp_filter: str
    neighbours: int
    turf: bool

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> "Options":
        options = cls(
            **{field.name: _checked_value(field.name, values[field.name]) for field in dataclasses.fields(cls)}
        )
        if options.min_order > options.max_order:
            raise InputError(f"min_order is {options.min_order}, above max_order, which is {options.max_order}.")
        if options.permutations and options.folds == 1 and options.min_order < options.max_order:
            raise InputError(
                "Without folds the highest order always wins, so a permutation test needs folds, or one order only."
            )
        if options.permutations and options.matched and options.permutation_test != "status":
            raise InputError("The explicit test would break up matched pairs. Use permutation_test='status'.")
        if options.keep is not None and options.keep < options.min_order:
            raise InputError(f"keep is {options.keep}, too few SNPs for order {options.min_order}.")
        if options.turf and options.keep is None:
            raise InputError("turf needs keep: the number of SNPs to go down to.")
        return options

    def fitted_to(self, snps: int, own_folds: np.ndarray | None) -> "Options":
        """With no order above the number of SNPs, and with the number of the user's own folds."""
        folds = self.folds if own_folds is None else int(own_folds.max()) + 1
        return dataclasses.replace(self, max_order=min(self.max_order, snps, self.keep or snps), folds=folds)

    def filters(self, snps: int) -> bool:
        return self.keep is not None and self.keep < snps

    @property
    def orders(self) -> range:
        return range(self.min_order, self.max_order + 1)

    @property
    def empty_rule(self) -> str:
        return self.tie if self.empty == "as-tie" else self.empty


def _checked_value(name: str, value: Any) -> Any:
    if name in CHOICES:
        return checks.choice(name, value, CHOICES[name])
    match name:
        case "min_order" | "max_order":
            return checks.whole_number(name, value, 1, HIGHEST_ORDER)
        case "folds":
            return checks.whole_number(name, value, 1, MOST_FOLDS)
        case "top":
            return checks.whole_number(name, value, 1, MOST_TOP)
        case "permutations":
            return checks.whole_number(name, value, 0, MOST_PERMUTATIONS)
        case "ld_window" | "neighbours":
            return checks.whole_number(name, value, 1, 10**6)
        case "keep":
            return None if value is None else checks.whole_number(name, value, 1)
        case "threshold":
            is_auto = value is None or (isinstance(value, str) and value.strip().lower() == "auto")
            return "auto" if is_auto else checks.number(name, value, 1e-6, 1e6)
        case "min_maf":
            return checks.number(name, value, 0, 0.5)
        case "min_call_rate" | "max_r2":
            return checks.number(name, value, 0, 1)
    return checks.flag(name, value)
