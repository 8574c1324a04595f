"""Figures of levels over time, of sweeps, and of first passages."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpubio import InputError, cell
from gpubio_widgets.plots.base import (
    ColourScale,
    Figure,
    Key,
    counted,
    distinct_labels,
    figure,
    layers,
    listed,
    quoted,
    theme,
)
from gpubio_widgets.plots.base.arguments import wrong_result
from gpubio_widgets.plots.cell.groups import (
    Group,
    Species,
    axis_label,
    groups_of,
    labels_of,
    one_group,
    part_shown,
    require_run,
    short_labels,
)

HEIGHT = 280
MOST_TIMES = 400
MOST_CURVES = 24
LOGARITHMIC_FROM = 20  # An axis of values that span more than this ratio is logarithmic.
_RUN_COLOURS = (theme.BLUE, theme.VERMILION, theme.GREEN, theme.ORANGE, theme.PURPLE, theme.SKY, theme.INK)


class Levels(NamedTuple):
    """The tables of a run in molecules, which may still be under way."""

    model: cell.Model
    counts: pd.DataFrame
    ode: pd.DataFrame


class _Course(NamedTuple):
    """One level over time. Each series is indexed by time."""

    mean: pd.Series
    sd: pd.Series
    ode: pd.Series


def time_courses(result: cell.Simulation, *, species: Species = None, units: str = "nM") -> Figure:
    """The levels of species over time: the mean of the replicates, their standard deviation, and the ODE.

    ``units`` is "nM" or "counts". By default the first seven species are shown, or for JAK-STAT the forms of STAT1.
    """
    require_run(result)
    groups = groups_of(result.model, species)
    title = part_shown(result.model, groups) if species is None else ""
    return draw_time_courses(Levels(result.model, result.counts, result.ode()), groups, units, title=title)


def draw_time_courses(
    levels: Levels,
    groups: Sequence[Group],
    units: str,
    *,
    title: str = "",
    height: int = HEIGHT,
    cursor: float | None = None,
    others: Mapping[str, pd.DataFrame] | None = None,
    names_groups: bool = True,
) -> Figure:
    """``cursor`` is a time to mark. ``others`` has the counts of other runs by their labels, for dotted lines."""
    ylabel = axis_label(units)
    colours = [group.colour for group in groups]
    courses = [_course(levels, group, units) for group in groups]
    legend = {group.label: Key(group.colour) for group in groups if names_groups} | _style_keys(levels.counts)
    more = []
    dotted = []
    for label, counts in (others or {}).items():
        means = [_course(levels._replace(counts=counts), group, units).mean for group in groups]
        more.append(layers.lines(list(map(_path, means)), colour=colours, width=1.5, dash="dotted"))
        legend[label] = Key(theme.GREY, dash="dotted")
        dotted += means
    if cursor is not None:
        more.append(layers.vertical_line(cursor, colour=theme.GREY))
    axes = _over_time([*_upper_curves(courses), *dotted])
    labels = [group.label for group in groups]
    drawn = _course_layers(courses, labels, colours)
    return figure(*drawn, *more, height=height, title=title, ylabel=ylabel, legend=legend, **axes)


def comparison(
    result: cell.Sweep | Mapping[str, cell.Simulation], *, species: Species = None, units: str = "nM"
) -> Figure:
    """The time course of one species at each point of a sweep, or in each of several runs.

    Runs are given by their labels, such as ``{"wild type": run, "knock-out": other}``.
    """
    ylabel = axis_label(units)
    runs = _runs_of(result)
    shown = list(runs)[:MOST_CURVES]
    groups = [one_group(runs[label].model, species) for label in shown]
    courses = [_course(runs[label], group, units) for label, group in zip(shown, groups, strict=True)]
    colours = _colours(len(shown))
    legend = dict(zip(shown, map(Key, colours), strict=True)) | _style_keys(runs[shown[0]].counts)
    title = f"{groups[0].label} over time"
    if len(shown) < len(runs):
        title += f", in the first {len(shown)} of {len(runs):,} runs"
    axes = _over_time(_upper_curves(courses))
    return figure(
        *_course_layers(courses, shown, colours), height=HEIGHT, title=title, ylabel=ylabel, legend=legend, **axes
    )


def by_region(result: cell.Simulation, *, species: Species = None, units: str = "nM") -> Figure:
    """The level of one species in each region over time, as the mean of the replicates.

    A concentration is per the region's own volume.
    """
    require_run(result)
    ylabel = axis_label(units)
    group = one_group(result.model, species)
    table = _thinned(result.levels(units=units, by_region=True))
    regions = list(table["region"].unique())
    means = group.total(table).groupby([table["time"], table["region"]]).mean().unstack()
    curves = [means[region] for region in regions]
    colours = _colours(len(regions))
    return figure(
        layers.lines(list(map(_path, curves)), colour=colours, tooltips={"region": regions}),
        height=HEIGHT,
        title=f"{group.label} in each region",
        ylabel=ylabel,
        legend=dict(zip(distinct_labels(regions), (Key(colour, dash="solid") for colour in colours), strict=True)),
        **_over_time(curves),
    )


def response(result: cell.Sweep, *, species: Species = None, against: str | None = None, units: str = "nM") -> Figure:
    """The level of one species at the end of each run of a sweep, against a value that was varied.

    ``against`` is a column of ``result.points``, and by default the first. If other values were varied too, each of
    their combinations has its own colour.
    """
    if not isinstance(result, cell.Sweep):
        raise wrong_result("This figure is of a sweep, from cell.sweep.", result)
    ylabel = axis_label(units)
    model = result.model
    group = one_group(model, species)
    points = result.points.set_index("point")
    against = points.columns[0] if against is None else against
    if against not in points:
        raise InputError(f"against is {quoted(against)}; the sweep varied {listed(list(points))}.")
    labels = pd.Series(_point_labels(points.drop(columns=against), model), points.index)
    shown = list(labels.unique())[:MOST_CURVES]
    colours = dict(zip(shown, _colours(len(shown)), strict=True))

    def at_the_end(table: pd.DataFrame) -> pd.DataFrame:
        last = table[table["time"] == table["time"].max()]
        ends = pd.DataFrame({"x": last["point"].map(points[against]), "label": last["point"].map(labels)})
        return ends.assign(level=group.level(last, model, units))[ends["label"].isin(shown)].sort_values("x")

    replicates = at_the_end(result.counts)
    ode = at_the_end(result.ode)
    paths = [ode.loc[ode["label"] == label, ["x", "level"]] for label in shown]
    legend = {label: Key(colour) for label, colour in colours.items() if label}
    title = f"{group.label} after {result.ode['time'].max():,.6g} s"
    if len(shown) < labels.nunique():
        title += f", for {len(shown)} of {labels.nunique():,} combinations of the other values"
    values = points[against]
    return figure(
        layers.lines(paths, colour=list(colours.values()), width=1.5, dash="dashed"),
        layers.points(replicates["x"], replicates["level"], fill=replicates["label"].map(colours).tolist(), alpha=0.7),
        height=HEIGHT,
        title=title,
        xlabel=_titles_of(points, model, 60)[against],
        ylabel=ylabel,
        ylim=(0, 1.05 * max(replicates["level"].max(), ode["level"].max()) or 1),
        logx=bool(values.max() > LOGARITHMIC_FROM * values.min() > 0),
        legend=legend | {"a replicate": Key(theme.GREY, "circle"), "ODE": Key(theme.GREY, dash="dashed")},
    )


def first_passage(result: cell.Simulation, *, species: str | None = None) -> Figure:
    """A histogram of the times at which the replicates first reached a count.

    ``species`` is one of those in the run's ``first_passage``, and by default the first.
    """
    require_run(result)
    table = result.first_passage
    if table.empty:
        raise InputError("This run timed no first passage. Give simulate one, such as first_passage={'mRNA': 1}.")
    timed = list(table["species"].unique())
    species = timed[0] if species is None else species
    if species not in timed:
        raise InputError(f"species is {quoted(species)}; the run timed {listed(timed)}.")
    table = table[table["species"] == species]
    times = table["time"].dropna()
    # A few times say more beside the whole length of the run.
    whole_run = np.linspace(result.model.start_time, result.time, 31)
    counts, edges = np.histogram(times, whole_run if len(times) < 10 or times.nunique() == 1 else "auto")
    reached = f"{len(times):,} of {counted(len(table), 'replicate')}"
    return figure(
        layers.rectangles(edges[:-1], 0, edges[1:], counts, outline="white", tooltips={"replicates": counts}),
        height=HEIGHT - 40,
        title=f"{short_labels(result.model)[species]} reached a count of {table['level'].iloc[0]:,} in {reached}",
        xlabel="Time of first passage (s)",
        ylabel="Replicates",
        xlim=(edges[0], edges[-1]),
        ylim=(0, 1.05 * max(1, counts.max())),
        whole_y=True,
    )


def _runs_of(result: Any) -> dict[str, Levels]:
    if isinstance(result, cell.Sweep):
        model = result.model
        labels = _point_labels(result.points.drop(columns="point"), model)
        tables = zip(labels, result.counts.groupby("point"), result.ode.groupby("point"), strict=True)
        return {label: Levels(model, counts, ode) for label, (_, counts), (_, ode) in tables}
    if not (
        isinstance(result, Mapping) and result and all(isinstance(run, cell.Simulation) for run in result.values())
    ):
        raise wrong_result("comparison needs a sweep, or runs by their labels, such as {'wild type': run}.", result)
    runs = zip(distinct_labels(result, 44), result.values(), strict=True)
    return {label: Levels(run.model, run.counts, run.ode()) for label, run in runs}


def _titles_of(points: pd.DataFrame, model: cell.Model, most: int) -> dict[str, str]:
    """A title for each column of a sweep's points, whose names are such as "rate of binding"."""
    labels = labels_of(model)
    titles = [f"{what} of {labels[name]}" for what, _, name in (column.partition(" of ") for column in points)]
    return dict(zip(points, distinct_labels(titles, most), strict=True))


def _point_labels(points: pd.DataFrame, model: cell.Model) -> list[str]:
    """The names are shortened to fit a legend, and the values never are."""
    titles = _titles_of(points, model, 28 if points.shape[1] <= 2 else 18)
    return [", ".join(f"{titles[name]} = {value:g}" for name, value in row.items()) for _, row in points.iterrows()]


def _colours(count: int) -> list[str]:
    if count <= len(_RUN_COLOURS):
        return list(_RUN_COLOURS[:count])
    return ColourScale("", 0, 1.1 * count).colours(range(count))


def _thinned(table: pd.DataFrame) -> pd.DataFrame:
    times = table["time"].unique()
    return table[table["time"].isin([*times[:: len(times) // MOST_TIMES + 1], times[-1]])]


def _course(levels: Levels, group: Group, units: str) -> _Course:
    counts = _thinned(levels.counts)
    ode = _thinned(levels.ode)
    by_time = group.level(counts, levels.model, units).groupby(counts["time"])
    return _Course(by_time.mean(), by_time.std().fillna(0), group.level(ode, levels.model, units).set_axis(ode["time"]))


def _course_layers(courses: Sequence[_Course], labels: Sequence[str], colours: Sequence[str]) -> list[layers.Layer]:
    bands = [layers.band(one.mean.index, one.mean - one.sd, one.mean + one.sd) for one in courses]
    return [
        layers.polygons(bands, fill=colours, alpha=0.25),
        layers.lines([_path(one.mean) for one in courses], colour=colours, tooltips={"mean of": labels}),
        layers.lines([_path(one.ode) for one in courses], colour=colours, width=1.5, dash="dashed"),
    ]


def _style_keys(counts: pd.DataFrame) -> dict[str, Key]:
    replicates = counts["replicate"].nunique()
    solid = f"mean ± sd of {replicates:,} runs" if replicates > 1 else "particles"
    return {solid: Key(theme.GREY, dash="solid"), "ODE": Key(theme.GREY, dash="dashed")}


def _upper_curves(courses: Sequence[_Course]) -> list[pd.Series]:
    return [curve for one in courses for curve in (one.mean + one.sd, one.ode)]


def _over_time(curves: Sequence[pd.Series]) -> dict[str, Any]:
    """The keywords of ``figure`` for axes that hold these curves."""
    return {
        "xlabel": "Time (s)",
        "xlim": (min(curve.index[0] for curve in curves), max(curve.index[-1] for curve in curves)),
        "ylim": (0, 1.05 * max(curve.max() for curve in curves) or 1),
    }


def _path(curve: pd.Series) -> np.ndarray:
    return np.column_stack([curve.index, curve])
