"""The best models' scores, against each other and against chance."""

import math

import holoviews as hv
import numpy as np
import pandas as pd

from gpubio_widgets.apps.epistasis.shown import Result
from gpubio_widgets.shell import theme
from gpubio_widgets.shell.panes import haloed, styled_by
from gpubio_widgets.shell.theme import CORNERS

BINS = 60


def by_order(result: Result) -> hv.Overlay:
    summary = result.summary
    unit = result.unit
    lines = {"Overall": (result.statistic, theme.ORANGE, "square")}
    if result.folds > 1:
        lines = {
            "CV training": (f"cv_training_{unit}", theme.ORANGE, "square"),
            "CV testing": (result.statistic, theme.BLUE, "circle"),
        }
    low, high = _span([*summary[[column for column, _, _ in lines.values()]].to_numpy().ravel(), result.chance])
    orders = summary["order"]
    margin = 0.12 * (high - low)
    ends = (orders.min() - 0.4, orders.max() + 0.4)
    layers = [
        hv.Curve((ends, [result.chance] * 2), label="No effect").opts(
            color=theme.GREY, line_dash="dashed", line_width=1.5
        )
    ]
    for name, (column, colour, marker) in lines.items():
        points = pd.DataFrame({"x": orders, "y": summary[column], "snps": summary["snps"]})
        tooltips = [("model", "@snps"), (name, "@y{0.0000}")]
        layers += [
            hv.Curve(points, "x", "y", label=name).opts(color=colour, line_width=2),
            hv.Scatter(points, "x", ["y", "snps"], label=name).opts(
                color=colour, marker=marker, size=11, hover_tooltips=tooltips
            ),
        ]
    ticks = [f"{order}" for order in orders]
    if result.folds > 1:
        ticks = [f"{order}\nconsistency {won}" for order, won in zip(orders, result.folds_won(summary), strict=True)]
    return hv.Overlay(layers).opts(
        **theme.frame(
            340,
            xlabel="SNPs in the model (order)",
            ylabel=result.score_name.replace("balanced", "Balanced"),
            xticks=list(zip(orders.tolist(), ticks, strict=True)),
            xlim=ends,
            ylim=(low - margin, high + margin),
            legend_position="right",
        )
    )


def null_histogram(
    result: Result, null: np.ndarray, p_values: np.ndarray, cutoffs: dict[str, float]
) -> tuple[hv.Overlay, tuple[float, ...]]:
    """Also gives the axes' limits. They move in coarse steps, so that the plot can mostly be filled in where it is."""
    observed = result.summary.assign(x=result.summary[result.statistic], p=p_values)
    observed = observed[np.isfinite(observed["x"])]
    step = 2 if result.is_quantitative else 0.02
    low, high = _span([*null, *observed["x"]])
    low = step * (math.floor(low / step) - 1)
    high = step * (math.ceil(high / step) + 1)
    counts, edges = np.histogram(null[np.isfinite(null)], BINS, (low, high))
    top = 1.6 * 2 ** (math.ceil(2 * math.log2(max(8, counts.max()))) / 2)
    bars = pd.DataFrame({"x0": edges[:-1], "y0": 0, "x1": edges[1:], "y1": counts})

    marks = [
        (
            row.x,
            0.93 - 0.075 * place,
            f"order {row.order}: p = {row.p:.3g}",
            theme.VERMILION if row.is_best else theme.INK,
            3 if row.is_best else 1.5,
        )
        for place, row in enumerate(observed.itertuples())
    ]
    limits = [
        (value, 0.58 - 0.075 * place, f"{100 * float(alpha):g}% cut-off", theme.GREY, 1.5)
        for place, (alpha, value) in enumerate(cutoffs.items())
    ]
    table = pd.DataFrame(marks + limits, columns=["x", "y", "text", "colour", "width"])
    table = table.assign(y=table["y"] * top, x0=table["x"], x1=table["x"], y0=0.0, y1=table["y"] * top)

    def lines(rows: pd.DataFrame, dash: str) -> hv.Segments:
        style = styled_by(line_color="colour", line_width="width")
        return hv.Segments(rows, CORNERS, ["colour", "width"]).opts(line_dash=dash, hooks=[style])

    layers = (
        hv.Rectangles(bars, CORNERS).opts(fill_color=theme.SKY, line_color="white")
        * lines(table[len(marks) :], "dashed")
        * lines(table[: len(marks)], "solid")
        * hv.Labels(table, ["x", "y"], "text").opts(
            text_font_size="9pt", text_baseline="bottom", text_color=theme.INK, hooks=[haloed]
        )
    )
    axes = {"xlim": (low, high), "ylim": (0, top), "xlabel": result.statistic_name, "ylabel": "Permutations"}
    return layers.opts(**theme.frame(380, **axes)), (low, high, top)


def _span(values: list[float]) -> tuple[float, float]:
    finite = np.array(values)[np.isfinite(values)]
    return float(finite.min()), float(max(finite.max(), finite.min() + 0.01))
