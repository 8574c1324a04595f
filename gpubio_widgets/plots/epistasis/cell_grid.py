"""MDR's cell plot, which has a panel for each combination of a model's genotypes."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpubio import InputError, epistasis
from gpubio_widgets.plots.base import Figure, distinct_labels, figure, layers, theme
from gpubio_widgets.plots.base.arguments import checks_its_result
from gpubio_widgets.plots.epistasis.scores import short_names

SHADES = {"high": "#6b727b", "low": "#dfe3e7", "unassigned": "white", "empty": "white"}
CASES = theme.ORANGE
CONTROLS = theme.SKY
MOST_CELLS = 2000
MOST_COLUMNS = 64
MOST_ROWS = 80
"""A larger grid could not be read, and would take long to draw."""
MOST_COLUMNS_WITH_NUMBERS = 16
PIXELS_FOR_A_NUMBER = 16


@checks_its_result
def cells(result: epistasis.Models, *, model: int | str | Iterable[str] | None = None) -> Figure:
    """The cases and controls in each combination of a model's genotypes, with the high-risk cells shaded dark.

    For a quantitative trait, each bar runs from the mean of all samples to the mean of the cell. ``model`` is as for
    ``Models.cells``, so by default it is the best one.
    """
    table = result.cells(model)
    short = short_names(result, 16)
    names = [short[name] for name in table.index.names]
    grid = _Grid(table.index, names)
    if len(table) > MOST_CELLS or grid.columns > MOST_COLUMNS or grid.rows > MOST_ROWS:
        raise InputError(f"{len(table):,} cells are too many to draw. They can be had as a table.")
    is_quantitative = "mean" in table
    samples = table["samples"] if is_quantitative else table["cases"] + table["controls"]
    panels = table.reset_index(drop=True).assign(x=grid.x, y=grid.y)
    panels["risk"] = np.where(samples > 0, table["risk"], "empty")
    panels["ink"] = np.where(panels["risk"] == "high", "white", theme.INK)

    tooltips = {"genotypes": [", ".join(map("{} = {}".format, table.index.names, cell)) for cell in table.index]}
    for name in table:
        tooltips[name.replace("_", " ")] = [f"{each:.4g}" if isinstance(each, float) else each for each in panels[name]]
    shades = panels["risk"].map(SHADES)
    background = layers.rectangles(
        grid.x, grid.y, grid.x + 1, grid.y + 1, fill=shades, outline=theme.INK, outline_width=0.7, tooltips=tooltips
    )
    filled = panels[samples.to_numpy() > 0]
    bars, numbers = (_mean_bars if is_quantitative else _count_bars)(filled, PIXELS_FOR_A_NUMBER / grid.row_pixels)
    drawn = [
        background,
        layers.rectangles(
            *(bars[end] for end in ("x0", "y0", "x1", "y1")), fill=bars["colour"], outline=theme.INK, outline_width=0.5
        ),
        *grid.facet_titles(),
    ]
    if grid.columns <= MOST_COLUMNS_WITH_NUMBERS:
        size = 9.5 if grid.columns <= 6 else 8
        drawn.append(
            layers.labels(
                numbers["x"], numbers["y"], numbers["text"], colour=numbers["ink"], size=size, baseline="bottom"
            )
        )
    title = f"The cells of {' × '.join(names)}"
    return figure(*drawn, title=title, legend=_legend(is_quantitative, "white" in shades.tolist()), **grid.frame())


def _legend(is_quantitative: bool, has_white_cells: bool) -> dict[str, str]:
    if is_quantitative:
        keys = {"above the mean": CASES, "below": CONTROLS, "high group": SHADES["high"], "low group": SHADES["low"]}
    else:
        keys = {"cases": CASES, "controls": CONTROLS, "high risk": SHADES["high"], "low risk": SHADES["low"]}
    return keys | {"empty or unassigned": "white"} if has_white_cells else keys


def _count_bars(panels: pd.DataFrame, text_height: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a bar for the cases and one for the controls of each panel, all on one scale, and their numbers."""
    scale = (0.94 - text_height) / panels[["cases", "controls"]].to_numpy().max(initial=1)
    bars = pd.concat(
        panels.assign(
            x=panels["x"] + middle,
            x0=panels["x"] + middle - 0.16,
            x1=panels["x"] + middle + 0.16,
            y0=panels["y"],
            y1=panels["y"] + scale * panels[group],
            colour=colour,
            text=panels[group].astype(str),
        )
        for group, middle, colour in (("cases", 0.29, CASES), ("controls", 0.71, CONTROLS))
    ).reset_index(drop=True)
    return bars, bars.assign(y=bars["y1"] + 0.12 * text_height)


def _mean_bars(panels: pd.DataFrame, text_height: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a bar for the mean of each panel, and labels for its mean and for its number of samples."""
    excess = panels["mean"] - (panels["mean"] * panels["samples"]).sum() / max(1, panels["samples"].sum())
    scale = (0.88 - 2 * text_height) / (np.ptp([*excess, 0]) or 1)
    baseline = panels["y"] + 0.04 + text_height - scale * min([0, *excess])
    bars = panels.assign(x0=panels["x"] + 0.3, x1=panels["x"] + 0.7, y0=baseline, y1=baseline + scale * excess)
    bars["colour"] = np.where(excess > 0, CASES, CONTROLS)
    largest = max([0, *excess.abs()]) or 1
    decimals = max(0, 1 - int(np.floor(np.log10(largest))))  # enough for two digits of the largest difference
    middles = panels.assign(x=panels["x"] + 0.5)
    means = middles.assign(
        y=bars[["y0", "y1"]].max(axis=1) + 0.12 * text_height, text=[f"{mean:.{decimals}f}" for mean in panels["mean"]]
    )
    sizes = middles.assign(y=panels["y"] + 0.02, text=[f"n = {count}" for count in panels["samples"]])
    return bars, pd.concat([means, sizes], ignore_index=True)


class _Axis(NamedTuple):
    """One SNP of the model. A model of fewer than four SNPs has axes without a name, of one level."""

    name: str
    codes: np.ndarray
    """The level of each cell."""
    levels: list[str]


class _Grid:
    """The place of each cell. The SNPs take the rows, the columns, the facets across and the facets down, in turn.

    A SNP of many levels goes first, since a page is longer than it is wide. A lone SNP takes the columns.
    """

    def __init__(self, index: pd.MultiIndex, names: list[str]) -> None:
        axes = []
        for place, name in enumerate(names):
            codes, levels = pd.factorize(index.get_level_values(place))
            axes.append(_Axis(name, codes, distinct_labels(levels, 14)))
        axes.sort(key=lambda axis: -max(4, len(axis.levels)))
        self._facets = axes[2:]
        unused = _Axis("", np.zeros(len(index), int), [""])
        padded = [unused, *axes, unused, unused] if len(axes) == 1 else [*axes, unused, unused]
        self._row, self._column, across, down = padded[:4]

        self.rows = len(self._row.levels) * len(down.levels)
        self.columns = len(self._column.levels) * len(across.levels)
        self.row_pixels = 240 if self.rows == 1 else int(np.clip(400 / self.rows, 52, 115))
        self._title_height = (15 * len(self._facets) + 10) / self.row_pixels if self._facets else 0
        self._lefts = np.arange(len(across.levels)) * (len(self._column.levels) + 0.25)
        self._tops = -np.arange(len(down.levels)) * (len(self._row.levels) + self._title_height)
        self.x = self._lefts[across.codes] + self._column.codes
        self.y = self._tops[down.codes] - self._row.codes - 1

    def facet_titles(self) -> list[layers.Layer]:
        if not self._facets:
            return []
        is_first_of_facet = (self._row.codes == 0) & (self._column.codes == 0)
        firsts = np.flatnonzero(is_first_of_facet)
        texts = [
            "\n".join(f"{axis.name} = {axis.levels[axis.codes[cell]]}" for axis in self._facets) for cell in firsts
        ]
        middles = self.x[firsts] + len(self._column.levels) / 2
        return [layers.labels(middles, self.y[firsts] + 1, texts, baseline="bottom", offset=(0, 2))]

    def frame(self) -> dict[str, Any]:
        """Return the keywords of ``figure`` that give the grid its size and its axes."""
        columns = self._column.levels
        bottom = self.y.min()
        is_crowded = self.columns * (1 + max(map(len, columns))) > 90
        return {
            "height": int((self._title_height - bottom) * self.row_pixels),
            "width": 170 * self.columns if self.columns <= 3 else None,
            "xlabel": self._column.name,
            "ylabel": self._row.name,
            "xticks": [(left + at + 0.5, level) for left in self._lefts for at, level in enumerate(columns)],
            "yticks": [(top - at - 0.5, level) for top in self._tops for at, level in enumerate(self._row.levels)],
            "xrotation": 90 if is_crowded else 0,
            "yaxis": bool(self._row.name),
            "xlim": (-0.02, self.x.max() + 1.02),
            "ylim": (bottom - 0.02, self._title_height + 0.02),
        }
