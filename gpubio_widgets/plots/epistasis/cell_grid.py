"""MDR's cell plot: a panel for each combination of a model's genotypes."""

from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from gpubio_widgets.shell import theme
from gpubio_widgets.shell.panes import styled_by
from gpubio_widgets.shell.theme import CORNERS

SHADES = {"high": "#6b727b", "low": "#dfe3e7", "unassigned": "white"}
CASES = theme.ORANGE
CONTROLS = theme.SKY
MOST_CELLS = 2000
MOST_COLUMNS = 64
MOST_ROWS = 80
MOST_COLUMNS_WITH_NUMBERS = 16


def key(is_quantitative: bool) -> dict[str, str]:
    bars = {"above the mean": CASES, "below": CONTROLS} if is_quantitative else {"cases": CASES, "controls": CONTROLS}
    group = "group" if is_quantitative else "risk"
    return bars | {f"high {group}": SHADES["high"], f"low {group}": SHADES["low"], "empty or unassigned": "white"}


def can_draw(cells: pd.DataFrame) -> bool:
    grid = _Grid(cells.index)
    return len(cells) <= MOST_CELLS and grid.columns <= MOST_COLUMNS and grid.rows <= MOST_ROWS


def cell_plot(cells: pd.DataFrame) -> hv.Overlay:
    grid = _Grid(cells.index)
    is_quantitative = "mean" in cells
    samples = cells["samples"] if is_quantitative else cells["cases"] + cells["controls"]
    panels = cells.reset_index(drop=True).assign(x0=grid.x, y0=grid.y, x1=grid.x + 1, y1=grid.y + 1)
    panels["genotypes"] = [", ".join(map("{} = {}".format, cells.index.names, cell)) for cell in cells.index]
    panels["risk"] = np.where(samples > 0, cells["risk"], "empty")
    panels["shade"] = panels["risk"].map(SHADES).fillna("white")
    panels["ink"] = np.where(panels["risk"] == "high", "white", theme.INK)

    facts = ["genotypes", *cells.columns]
    background = hv.Rectangles(panels, CORNERS, [*facts, "shade"]).opts(
        line_color=theme.INK,
        line_width=0.7,
        hover_tooltips=[(name.replace("_", " "), f"@{name}") for name in facts],
        hooks=[styled_by(fill_color="shade")],
    )
    text_room = 16 / grid.row_pixels
    filled = panels[samples.to_numpy() > 0]
    bars, numbers = (_mean_bars if is_quantitative else _count_bars)(filled, text_room)
    layers = background * hv.Rectangles(bars, CORNERS, "colour").opts(
        line_color=theme.INK, line_width=0.5, hooks=[styled_by(fill_color="colour")]
    )
    if grid.columns <= MOST_COLUMNS_WITH_NUMBERS:
        layers *= hv.Labels(numbers, ["x", "y"], ["text", "ink"]).opts(
            text_font_size="9.5pt" if grid.columns <= 6 else "8pt",
            text_baseline="bottom",
            hooks=[styled_by(text_color="ink")],
        )
    if not (titles := grid.titles()).empty:
        layers *= hv.Labels(titles, ["x", "y"], "text").opts(
            text_font_size="9pt", text_baseline="bottom", text_color=theme.INK
        )
    return layers.opts(**grid.frame())


def _count_bars(panels: pd.DataFrame, text_room: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    scale = (0.94 - text_room) / panels[["cases", "controls"]].to_numpy().max()
    bars = pd.concat(
        panels.assign(
            x0=panels["x0"] + middle - 0.16,
            x1=panels["x0"] + middle + 0.16,
            y1=panels["y0"] + scale * panels[group],
            colour=colour,
            text=panels[group].astype(str),
        )
        for group, middle, colour in (("cases", 0.29, CASES), ("controls", 0.71, CONTROLS))
    ).reset_index(drop=True)
    return bars, bars.assign(x=(bars["x0"] + bars["x1"]) / 2, y=bars["y1"] + 0.12 * text_room)


def _mean_bars(panels: pd.DataFrame, text_room: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    excess = panels["mean"] - np.average(panels["mean"], weights=panels["samples"])
    scale = (0.88 - 2 * text_room) / (np.ptp([*excess, 0]) or 1)
    baseline = panels["y0"] + 0.04 + text_room - scale * min(0, excess.min())
    bars = panels.assign(x0=panels["x0"] + 0.3, x1=panels["x0"] + 0.7, y0=baseline, y1=baseline + scale * excess)
    bars["colour"] = np.where(excess > 0, CASES, CONTROLS)
    decimals = max(0, 1 - int(np.floor(np.log10(excess.abs().max() or 1))))  # two digits of the largest difference
    middles = panels.assign(x=panels["x0"] + 0.5)
    means = middles.assign(
        y=bars[["y0", "y1"]].max(axis=1) + 0.12 * text_room, text=panels["mean"].map(f"{{:.{decimals}f}}".format)
    )
    sizes = middles.assign(y=panels["y0"] + 0.02, text=panels["samples"].map("n = {}".format))
    return bars, pd.concat([means, sizes], ignore_index=True)


class _Grid:
    """The SNPs take the rows, the columns, the facets across and the facets down, in that order.

    A column of many levels goes first, as a page is longer than it is wide. A lone SNP takes the columns.
    """

    def __init__(self, index: pd.MultiIndex) -> None:
        snps = [(name, *pd.factorize(index.get_level_values(at))) for at, name in enumerate(index.names)]
        snps.sort(key=lambda snp: -max(4, len(snp[2])))
        unused = ("", np.zeros(len(index), int), [""])
        snps = ([unused] * (len(snps) == 1) + snps + [unused] * 2)[:4]
        self._names, (row, column, across, down), self._levels = zip(*snps, strict=True)
        rows, columns, facets_across, facets_down = map(len, self._levels)
        self.rows = rows * facets_down
        self.columns = columns * facets_across
        self._title_lines = max(0, index.nlevels - 2)
        self.row_pixels = 240 if self.rows == 1 else int(np.clip(400 / self.rows, 52, 125))
        self._title_room = (self._title_lines * 15 + 10) / self.row_pixels * bool(self._title_lines)
        self._lefts = np.arange(facets_across) * (columns + 0.25)
        self._tops = -np.arange(facets_down) * (rows + self._title_room)
        self.x = self._lefts[across] + column
        self.y = self._tops[down] - row - 1

    def titles(self) -> pd.DataFrame:
        titles = []
        for left, across in zip(self._lefts, self._levels[2], strict=True):
            for top, down in zip(self._tops, self._levels[3], strict=True):
                given = list(zip(self._names[2:], (across, down), strict=True))[: self._title_lines]
                text = "\n".join(f"{theme.plain(name, 18)} = {theme.plain(level, 10)}" for name, level in given)
                titles += [(left + len(self._levels[1]) / 2, top + 2 / self.row_pixels, text)] * bool(given)
        return pd.DataFrame(titles, columns=["x", "y", "text"])

    def frame(self) -> dict[str, Any]:
        rows, columns = ([theme.plain(level, 14) for level in levels] for levels in self._levels[:2])
        bottom = self.y.min()
        right = self.x.max() + 1
        is_crowded = self.columns * (1 + max(map(len, columns))) > 90
        return theme.frame(
            int((self._title_room - bottom) * self.row_pixels) + (150 if is_crowded else 85),
            xlabel=theme.plain(self._names[1]),
            ylabel=theme.plain(self._names[0]),
            xticks=[(left + at + 0.5, level) for left in self._lefts for at, level in enumerate(columns)],
            yticks=[(top - at - 0.5, level) for top in self._tops for at, level in enumerate(rows)],
            xrotation=90 if is_crowded else 0,
            yaxis="left" if self._names[0] else None,
            xlim=(-0.02, right + 0.02),
            ylim=(bottom - 0.02, self._title_room + 0.02),
            show_frame=False,
        )
