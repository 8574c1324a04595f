"""Figures of how the aligner works: one read's seeds and matrix, the cap on repeats, and the size of an index."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from gpubio import InputError
from gpubio.align import GPU_WORKING_BYTES, Alignment, Explanation
from gpubio_widgets.plots.align.statistics import SURE_MAPQ
from gpubio_widgets.plots.align.tracks import first_free_rows
from gpubio_widgets.plots.base import (
    ColourScale,
    Figure,
    Key,
    byte_size,
    distinct_labels,
    figure,
    layers,
    named_rows,
    theme,
)
from gpubio_widgets.plots.base.arguments import checks_its_result

SEED_COLOURS = {
    "not in the reference": theme.GREY,
    "once": theme.BLUE,
    "2 to 16 times": theme.SKY,
    "more often": theme.ORANGE,
}
LOWEST_SCORE_SHOWN = -10
_SMALLEST_GIGABYTES = 0.002


@checks_its_result
def seeds(result: Explanation) -> Figure:
    """Where the seeds of a read from ``explain_read`` lie, coloured by how often each occurs in the reference."""
    table = result.seeds.sort_values("offset", kind="stable")
    if table.empty:
        raise InputError("The read is too short, or has too many Ns, to hold a seed.")
    starts = table["offset"] - 0.5
    ends = starts + table["kmer"].str.len()
    y = -first_free_rows(starts, ends + 1)
    colours = np.array(list(SEED_COLOURS.values()))[np.digitize(table["occurrences"], [1, 2, 17])]
    tooltips = {"seed": table["kmer"], "occurrences": table["occurrences"]}
    return figure(
        layers.rectangles(starts, y - 0.35, ends, y + 0.35, fill=colours, tooltips=tooltips),
        height=9 * (2 - int(y.min())),
        xlabel="Base of the read",
        xlim=(0.5, len(result.read) + 0.5),
        ylim=(y.min() - 0.7, 0.7),
        yaxis=False,
        whole_x=True,
        legend=SEED_COLOURS,
        toolbar=False,
    )


@checks_its_result
def matrix(result: Explanation | Alignment) -> Figure:
    """The dynamic-programming matrix and the best path through it, from ``explain_read`` or ``pairwise``."""
    alignment = result.alignment if isinstance(result, Explanation) else result
    if alignment is None or alignment.matrix[1:, 1:].size == 0:
        raise InputError("The read has no alignment, so there is no matrix to show.")
    first = 1
    xlabel = "Base of the reference"
    ylabel = "Base of the read"
    if isinstance(result, Explanation):
        best = result.hits.iloc[0]
        first = result.window_start
        xlabel = f"Position in {distinct_labels([best['sequence']], 70)[0]}"
        ylabel += ", reverse-complemented" if best["strand"] == "-" else ""
    scores = alignment.matrix[1:, 1:]
    rows, columns = scores.shape
    low = max(LOWEST_SCORE_SHOWN, scores.min())
    scale = ColourScale("Best score", low, max(low + 1, scores.max()))
    left = first - 0.5
    path = alignment.path.reshape(-1, 2)
    ticks = MaxNLocator(6, integer=True).tick_values(1, rows)
    return figure(
        layers.image(scores, (left, -rows - 0.5, left + columns, -0.5), scale),
        layers.line(path[:, 1] + first - 1, -path[:, 0], colour=theme.VERMILION),
        height=300,
        xlabel=xlabel,
        ylabel=ylabel,
        xlim=(left, left + columns),
        ylim=(-rows - 0.5, -0.5),
        yticks=[(-tick, f"{tick:.0f}") for tick in sorted({1, *ticks}) if 1 <= tick <= rows],
        whole_x=True,
        colour_bar=scale,
    )


@checks_its_result
def cap_accuracy(result: pd.DataFrame) -> Figure:
    """The shares of reads that are placed correctly and with confidence, from ``compare_repeat_caps``."""
    correct = 100 * result["correct"]
    sure = 100 * result["sure"]
    return _by_cap(
        result,
        *_curve(result, correct, theme.BLUE, "circle"),
        *_curve(result, sure, theme.ORANGE, "square"),
        ylabel="Reads (%)",
        ylim=(min(correct.min(), sure.min()) - 2, 100.5),
        legend={
            "placed correctly": Key(theme.BLUE, "circle", "solid"),
            f"MAPQ ≥ {SURE_MAPQ}": Key(theme.ORANGE, "square", "solid"),
        },
    )


@checks_its_result
def cap_speed(result: pd.DataFrame) -> Figure:
    """The speed under each cap on repeats, from ``compare_repeat_caps``."""
    thousands = result["reads_per_second"] / 1000
    curve = _curve(result, thousands, theme.GREEN, "circle")
    return _by_cap(result, *curve, ylabel="Thousand reads a second", ylim=(0, 1.15 * thousands.max()))


def _curve(table: pd.DataFrame, values: pd.Series, colour: str, marker: str) -> list[layers.Layer]:
    caps = table["repeat_cap"]
    return [layers.line(caps, values, colour=colour), layers.points(caps, values, fill=colour, marker=marker)]


def _by_cap(table: pd.DataFrame, *parts: layers.Layer, **frame: Any) -> Figure:
    caps = table["repeat_cap"].tolist()
    limits = (min(caps) / 1.4, 1.4 * max(caps))
    return figure(*parts, height=200, xlabel="Repeat cap", xlim=limits, xticks=caps, logx=True, **frame)


@checks_its_result
def index_sizes(result: Mapping[str, pd.Series], *, gpu_gigabytes: float = 24) -> Figure:
    """Which indexes fit a GPU. ``result`` has what ``index_size`` returns, for the name of each genome."""
    totals = np.array([parts.sum() for parts in result.values()])
    fits = totals + GPU_WORKING_BYTES <= 1e9 * gpu_gigabytes
    gigabytes = np.maximum(totals / 1e9, _SMALLEST_GIGABYTES)
    y = -np.arange(len(totals))
    words = [byte_size(size) + ("" if fit else ": too big") for size, fit in zip(totals, fits, strict=True)]
    right = 12 * max(gpu_gigabytes, gigabytes.max())
    ticks = [(0.01, "10 MB"), (0.1, "100 MB"), *((size, f"{size:,} GB") for size in (1, 10, 100, 1000) if size < right)]
    colours = np.where(fits, theme.BLUE, theme.ORANGE)
    return figure(
        layers.rectangles(_SMALLEST_GIGABYTES, y - 0.35, gigabytes, y + 0.35, fill=colours),
        layers.vertical_line(gpu_gigabytes, dash="dashed", width=1.5),
        layers.labels(gigabytes, y, words, align="left", offset=(4, 0), halo=True),
        xlabel="Index size (log scale)",
        xlim=(_SMALLEST_GIGABYTES, right),
        xticks=ticks,
        logx=True,
        legend={f"a GPU of {gpu_gigabytes:g} GB": Key(theme.INK, dash="dashed")},
        **named_rows(result),
    )
