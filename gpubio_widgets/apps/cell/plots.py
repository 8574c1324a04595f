"""Plots of levels over time, of density in a slice, and of first passages."""

from collections.abc import Mapping, Sequence
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from gpubio import cell
from gpubio_widgets.apps.cell.groups import COLOURS, Group
from gpubio_widgets.apps.cell.scene import corners_of
from gpubio_widgets.shell import theme
from gpubio_widgets.shell.panes import shapes

BINS = 36
SLICE_SHARE = 0.2
MOST_POINTS = 400


def _over_time(height: int, units: str, span: tuple[float, float], top: float) -> dict[str, Any]:
    label = "Concentration (nM)" if units == "nM" else "Molecules"
    limits = {"xlim": span, "ylim": (0, 1.05 * top or 1)}
    return theme.frame(height, xlabel="Time (s)", ylabel=label, show_legend=False, **limits)


def _thinned(table: pd.DataFrame) -> pd.DataFrame:
    times = table["time"].unique()
    return table[table["time"].isin([*times[:: len(times) // MOST_POINTS + 1], times[-1]])]


def _lines(curves: Sequence[pd.Series], colours: Sequence[str], kind: Any = hv.Path, **options: Any) -> hv.Path:
    """All in one layer, which renders several times quicker than a layer for each."""

    def paint(plot: Any, _element: Any) -> None:
        plot.handles["source"].data["colour"] = list(colours)
        plot.handles["glyph"].update(**{"line_color" if kind is hv.Path else "fill_color": {"field": "colour"}})

    return shapes(kind, [np.column_stack([one.index, one]) for one in curves], paint, **options)


def time_courses(
    tables: Mapping[str, pd.DataFrame], groups: Mapping[str, Group], factors: pd.Series | None, units: str, height: int
) -> hv.Overlay:
    """``tables``: the "counts" and "ode" in molecules, and perhaps the counts of a "coarser" run."""
    colours = [group.colour for group in groups.values()]
    levels = {}
    for name, whole in tables.items():
        table = _thinned(whole)
        levels[name] = [group.total(table, factors).groupby(table["time"]) for group in groups.values()]
    means = {name: [one.mean() for one in each] for name, each in levels.items()}
    bands = []
    for mean, level in zip(means["counts"], levels["counts"], strict=True):
        spread = level.std().fillna(0)
        bands.append(pd.concat([mean + spread, (mean - spread)[::-1]]))
    top = max(one.max() for each in (bands, *means.values()) for one in each)
    styles = {"counts": (2, "solid"), "ode": (1.5, "dashed"), "coarser": (1.5, "dotted")}
    layers = [
        _lines(bands, colours, hv.Polygons, fill_alpha=0.25, line_alpha=0),
        *(_lines(each, colours, line_width=styles[name][0], line_dash=styles[name][1]) for name, each in means.items()),
    ]
    first, last = tables["ode"]["time"].iloc[[0, -1]]
    cursor = hv.VLine(first).opts(color=theme.GREY, line_width=1)
    return hv.Overlay([*layers, cursor]).opts(**_over_time(height, units, (first, last), top))


def region_colours(names: Sequence[str]) -> dict[str, str]:
    return {name: COLOURS[-1 - number % len(COLOURS)] for number, name in enumerate(names)}


def by_region(means: pd.DataFrame, units: str) -> hv.Overlay:
    """``means``: times x regions."""
    lines = _lines([means[name] for name in means], list(region_colours(list(means)).values()), line_width=2)
    return hv.Overlay([lines]).opts(**_over_time(300, units, (means.index[0], means.index[-1]), means.max(axis=None)))


def density_slice(model: cell.Model, frames: Sequence[pd.DataFrame], group: Group, across: str) -> hv.Overlay:
    """The mean over ``frames``, in a slice through the middle that is perpendicular to the axis ``across``."""
    plane = [axis for axis in range(3) if axis != "xyz".index(across)]
    order = [*plane, "xyz".index(across)]
    low, high = corners_of(model)[:, order]
    names = ["xyz"[axis] for axis in order]
    edges = high - low
    low[2], high[2] = low[2] + edges[2] * (1 - SLICE_SHARE) / 2, high[2] - edges[2] * (1 - SLICE_SHARE) / 2
    bins = [*np.maximum(2, np.round(BINS * edges[:2] / edges[:2].max())).astype(int), 1]
    particles = pd.concat(frames)
    particles = particles[particles["species"].isin(group.species)]
    counts, _ = np.histogramdd(particles[names].to_numpy(), bins, np.c_[low, high], weights=particles["weight"])
    density = counts[..., 0].T[::-1] / len(frames) / np.prod((high - low) / bins)
    image = hv.Image(density, names[:2], "density", bounds=(*low[:2], *high[:2])).opts(
        cmap=theme.SEQUENTIAL, clim=(0, density.max() or 1), colorbar=True, clabel="per µm³", tools=["hover"]
    )
    outlines = [
        hv.Ellipse(*np.take(one.centre, plane), 2 * one.radius)
        if isinstance(one, cell.Sphere)
        else hv.Bounds((*np.take(one.low, plane), *np.take(one.high, plane)))
        for one in model.regions
    ]
    rims = hv.Path([one.array() for one in outlines]).opts(color="white", line_width=1, line_alpha=0.6)
    width, height = (max(90, round(edge * min(600 / edges[0], 380 / edges[1]))) for edge in edges[:2])
    size = {"responsive": False, "height": None, "frame_width": width, "frame_height": height}
    limits = {"xlim": (low[0], high[0]), "ylim": (low[1], high[1])}
    return (image * rims).opts(**theme.frame(0, xlabel=f"{names[0]} (µm)", ylabel=f"{names[1]} (µm)", **limits) | size)


def passage_histogram(times: pd.Series, span: tuple[float, float]) -> hv.Overlay:
    """Of the replicates that got there. A few are drawn on the whole ``span`` of the run."""
    counts, edges = np.histogram(times, *((30, span) if len(times) < 10 else ("auto",)))
    bars = hv.Histogram((edges, counts)).opts(color=theme.BLUE, line_color="white")
    top = max(1, int(counts.max()))
    axes = {"xlim": (edges[0], edges[-1]), "ylim": (0, 1.05 * top), "yticks": list(range(0, top + 1, top // 6 + 1))}
    return hv.Overlay([bars]).opts(**theme.frame(320, xlabel="Time of first passage (s)", ylabel="Replicates", **axes))
