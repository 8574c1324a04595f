"""The options of each step, checked once. ``build`` documents them."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from gpubio.runtime import checks
from gpubio.runtime.errors import InputError

CHOICES = {
    "mode": ("weighted", "threshold"),
    "transform": ("auto", "vst", "log", "none"),
    "gene_filter": ("variance", "mad", "entropy"),
    "correlation": ("pearson", "spearman", "bicor"),
    "precision": ("float32", "float64"),
    "network_type": ("unsigned", "signed", "signed-hybrid"),
    "tom_type": ("signed", "unsigned"),
    "tom_denominator": ("min", "mean"),
    "test": ("student", "z", "z-fdr"),
}
MAY_BE_AUTO = ("power", "min_module_size", "cut_height")

Auto = Literal["auto"]


@dataclass(frozen=True)
class DataOptions:
    """Which values are used, on what scale, and how their correlations are taken."""

    mode: str
    gene_filter: str
    keep: float
    correlation: str
    max_p_outliers: float
    precision: str
    transform: str = "auto"
    keep_odd_samples: bool = False

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.precision)


@dataclass(frozen=True)
class WiringOptions:
    """From correlations to overlaps."""

    power: float | Auto
    network_type: str
    tom_type: str
    tom_denominator: str
    test: str
    min_correlation: float
    z_threshold: float
    fdr: float


@dataclass(frozen=True)
class CutOptions:
    """From the tree to modules."""

    deep_split: int
    min_module_size: int | Auto
    cut_height: float | Auto
    pam: bool
    pam_respects_tree: bool
    trim: bool
    reassign_threshold: float
    merge_height: float
    include_unassigned: bool

    def least_size(self, genes: int) -> float:
        return min(20, genes / 2) if self.min_module_size == "auto" else self.min_module_size


Options = TypeVar("Options", DataOptions, WiringOptions, CutOptions)


def checked(kind: type[Options], values: Mapping[str, Any]) -> Options:
    """The fields of ``kind``, picked from ``values`` and validated."""
    return kind(**{field.name: _checked_value(field.name, values[field.name]) for field in dataclasses.fields(kind)})


def changed(options: Options, values: Mapping[str, Any]) -> Options:
    """``options`` with those of its fields replaced that ``values`` gives as anything but None."""
    given = {name: value for name, value in values.items() if value is not None}
    return checked(type(options), dataclasses.asdict(options) | given)


def _checked_value(name: str, value: Any) -> Any:
    if name in CHOICES:
        return checks.choice(name, value, CHOICES[name])
    if name in MAY_BE_AUTO and (value is None or (isinstance(value, str) and value.strip().lower() == "auto")):
        return "auto"
    match name:
        case "power":
            return checks.number(name, value, 0, 50, above_low=True)
        case "keep":
            keep = checks.number(name, value, 0, above_low=True)
            if keep > 1 and not keep.is_integer():
                raise InputError(f"keep is {keep:g}; give a share of the genes up to 1, or a whole number of genes.")
            return keep
        case "max_p_outliers" | "cut_height" | "fdr":
            return checks.number(name, value, 0, 1, above_low=True)
        case "min_correlation" | "reassign_threshold" | "merge_height":
            return checks.number(name, value, 0, 1)
        case "z_threshold":
            return checks.number(name, value, 0)
        case "deep_split":
            return checks.whole_number(name, value, 0, 4)
        case "min_module_size":
            return checks.whole_number(name, value, 2)
    return checks.flag(name, value)
