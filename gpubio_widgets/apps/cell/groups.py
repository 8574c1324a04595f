"""Which species share a colour and a curve."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from gpubio import cell
from gpubio_widgets.shell import theme

COLOURS = (theme.SKY, theme.GREEN, theme.VERMILION, theme.INK, theme.PURPLE, theme.ORANGE, theme.BLUE)
JAK_STAT_GROUPS = {
    "inactive STAT1": lambda name: name in ("STAT1c", "STAT1n"),
    "cytoplasmic pSTAT1": lambda name: "pSTAT1c" in name and "IFNR" not in name,
    "nuclear pSTAT1": lambda name: "pSTAT1n" in name,
    "active receptors": lambda name: name.startswith("pIFNRJ2") and "SOCS1" not in name,
    "SOCS1, free or bound": lambda name: "SOCS1" in name,
}


class Group(NamedTuple):
    species: list[str]
    colour: str

    def total(self, table: pd.DataFrame, factors: pd.Series | None = None) -> pd.Series:
        """Of the table's columns for these species, each times its factor."""
        return table[self.species].mul(1 if factors is None else factors[self.species]).sum(axis=1)


def choices(model: cell.Model) -> tuple[dict[str, list[str]], list[str]]:
    """The species behind each name that can be shown, and the names to show at first."""
    names = [one.name for one in model.species if not one.clamped] or [model.species[0].name]
    groups = {label: list(filter(belongs, names)) for label, belongs in JAK_STAT_GROUPS.items()}
    groups = groups if all(groups.values()) else {}
    return groups | {one.name: [one.name] for one in model.species}, list(groups or names)[: len(COLOURS)]


def coloured(chosen: Mapping[str, list[str]]) -> dict[str, Group]:
    return {label: Group(species, colour) for (label, species), colour in zip(chosen.items(), COLOURS, strict=False)}
