"""The figures of each kind of result."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from gpubio import InputError, pbn
from gpubio_widgets.plots.base import (
    ColourScale,
    Figure,
    Key,
    distinct_labels,
    figure,
    layers,
    listed,
    named_rows,
    shortened,
    theme,
)
from gpubio_widgets.plots.base.arguments import wrong_result

MOST_ROWS = 80
MOST_TIMES_DRAWN = 1000
PROBABILITY = ColourScale("Probability of being on", 0, 1)
LINE_COLOURS = (theme.BLUE, theme.ORANGE, theme.GREEN, theme.VERMILION, theme.SKY, theme.PURPLE)

Names = str | Iterable[str] | None


def probabilities(
    result: pbn.Result | pd.DataFrame, *, queries: Names = None, exact: pbn.Result | None = None
) -> Figure:
    """The long-run probability of each query of a steady state, as bars.

    Args:
        result: The result of ``steady_state``, or its table.
        queries: The queries to show. By default, the first 80.
        exact: A result of the exact method, whose values are written beside the estimates.
    """
    rows, title = _steady_state_rows(result, queries, exact)
    value = rows["probability"]
    y = -np.arange(len(rows))
    is_unconverged = rows["status"] == "not converged"
    text = value.map("{:.4f}".format) + np.where(is_unconverged, " ?", "")
    tooltips = {"query": rows["query"], **_decimals(rows, "probability", "low", "high"), "status": rows["status"]}
    if exact is not None:
        text += rows["exact"].map(" (exact {:.4f})".format)
    bars = layers.rectangles(
        0,
        y - 0.35,
        value,
        y + 0.35,
        fill=PROBABILITY.colours(value),
        outline=theme.INK,
        outline_width=0.5,
        tooltips=tooltips,
    )
    # A long bar leaves no room to its right, but is pale enough to be written on.
    is_long = value > (0.8 if exact is None else 0.55)
    numbers = layers.labels(np.where(is_long, 0, value), y, text, colour="black", size=8.5, align="left", offset=(5, 0))
    title = _joined(title, "? marks what has not converged" if is_unconverged.any() else "")
    xlabel = "Long-run probability of being on"
    return figure(bars, numbers, title=title, xlabel=xlabel, xlim=(0, 1), **named_rows(rows["query"]))


def intervals(
    result: pbn.Result | pd.DataFrame,
    *,
    queries: Names = None,
    exact: pbn.Result | None = None,
    earlier: pbn.Result | pd.DataFrame | None = None,
    precision: float | None = None,
) -> Figure:
    """The confidence intervals of a steady state, magnified, and centred on the estimates or on the exact values.

    Args:
        result: The result of ``steady_state``, or its table.
        queries: The queries to show. By default, the first 80.
        exact: A result of the exact method, on whose values the intervals are centred.
        earlier: A rougher estimate of the same queries, whose intervals are drawn behind.
        precision: The half-width to mark. By default, the one that the result was asked to reach.
    """
    rows, title = _steady_state_rows(result, queries, exact)
    if precision is None and isinstance(result, pbn.Result):
        precision = result.run.parameters["precision"]
    centre = "probability" if exact is None else "exact"
    low = rows["low"] - rows[centre]
    high = rows["high"] - rows[centre]
    y = -np.arange(len(rows))

    legend: dict[str, str | Key] = {}
    back_low = pd.Series(0.0, rows.index)
    back_high = back_low
    if earlier is not None:
        behind, _ = _steady_state_rows(earlier, rows["query"], exact)
        back_low = behind["low"] - behind[centre]
        back_high = behind["high"] - behind[centre]
        legend = {"earlier": theme.SILVER, "latest": theme.BLUE}
    elif "sound_low" in rows:
        back_low = rows["sound_low"] - rows[centre]
        back_high = rows["sound_high"] - rows[centre]
        legend = {"independent groups": theme.SILVER, "two-state rule": theme.BLUE}
    marks = [layers.vertical_line(0)]
    widest = np.abs([low, high, back_low, back_high]).max()
    if precision is not None and 0 < widest < precision / 20:  # on the scale of the precision they would be invisible
        title = _joined(title, f"All far within ±{precision:g}")
        precision = None
    if precision is not None:
        marks += [layers.vertical_line(x, colour=theme.VERMILION, dash="dashed") for x in (-precision, precision)]
        legend["precision"] = Key(theme.VERMILION, dash="dashed")
    reach = 1.15 * max(precision or 1e-9, widest)
    tick = precision if precision and precision > reach / 3 else float(f"{0.6 * reach:.0e}")
    return figure(
        layers.rectangles(back_low, y - 0.35, back_high, y + 0.35, fill=theme.SILVER),
        layers.rectangles(
            low, y - 0.15, high, y + 0.15, tooltips={"query": rows["query"], **_decimals(rows, "low", "high")}
        ),
        *marks,
        title=title,
        xlabel="Interval − estimate" if exact is None else "Interval − exact value",
        xlim=(-reach, reach),
        xticks=[(-tick, f"−{tick:g}"), (0, "0"), (tick, f"{tick:g}")],
        legend=legend,
        **named_rows(rows["query"]),
    )


def screen(result: pbn.Result, *, query: str | None = None, top: int = 30, clamps: Names = None) -> Figure:
    """The clamps of a screen that move a query most, as bars with their confidence intervals.

    Clamps that decide the query outright, such as those of the watched node itself, are left out if there are others.

    Args:
        result: The result of ``screen``.
        query: The query to show. By default, the first.
        top: The most clamps to show.
        clamps: The clamps to show instead of the strongest, as they are written in the table, such as "Rb=0".
    """
    table = table_of(result, "screen")
    [query] = _chosen(table["query"], query, 1)[:1]
    own = table[table["query"] == query]
    if clamps is None:
        rows, title = _strongest_clamps(own, top)
    else:
        chosen = _chosen(own["clamp"], clamps, top)
        rows = own.drop_duplicates("clamp").set_index("clamp").loc[chosen].reset_index()
        title = _part_shown(chosen, own["clamp"], clamps, "clamps")
    y = -np.arange(len(rows))

    knock_outs = rows["clamp"].str.count(r'=0"?(?:,|$)')
    forced_on = rows["clamp"].str.count(r'=1"?(?:,|$)')
    kinds = np.select([forced_on == 0, knock_outs == 0], ["knocked out", "forced on"], "one of each")
    colours = {"knocked out": theme.BLUE, "forced on": theme.ORANGE, "one of each": theme.PURPLE}
    tooltips = {"clamp": rows["clamp"], **_decimals(rows, "probability", "change", "change_low", "change_high")}
    bars = layers.rectangles(
        0, y - 0.35, rows["change"].fillna(0), y + 0.35, fill=[colours[kind] for kind in kinds], tooltips=tooltips
    )
    is_unconverged = (rows["status"] == "not converged").to_numpy()
    labels = clamp_labels(own["clamp"])
    return figure(
        bars,
        _error_bars(rows["change_low"], rows["change_high"]),
        layers.vertical_line(0),
        title=_joined(title, "? marks what has not converged" if is_unconverged.any() else ""),
        xlabel=f"Change from P({shortened(query, 12)}) = {own['wild_type'].iloc[0]:.3f}",
        xlim=(np.nanmin([0, *rows["change_low"]]) - 0.02, np.nanmax([0, *rows["change_high"]]) + 0.02),
        legend={kind: colour for kind, colour in colours.items() if kind in kinds},
        **named_rows(rows["clamp"].map(labels) + np.where(is_unconverged, " ?", "")),
    )


def clamp_labels(clamps: Iterable[str]) -> dict[str, str]:
    """A short label for each clamp. Only names are shortened, so that "=0" can still be told from "=1"."""
    parts = {clamp: clamp.rpartition("=") for clamp in clamps}
    names = distinct_labels([name for name, _, _ in parts.values()], 20)
    return {clamp: f"{name}={parts[clamp][2]}" for clamp, name in zip(parts, names, strict=True)}


def _strongest_clamps(rows: pd.DataFrame, top: int) -> tuple[pd.DataFrame, str]:
    """Return the rows to draw of one query's clamps, and a title that says which those are."""
    known = rows.dropna(subset="change")
    indirect = known[known["status"] != "clamped"]
    ranked = known if indirect.empty else indirect
    title = f"The {top:,} strongest of {len(ranked):,} clamps" if top < len(ranked) else "Clamps"
    return ranked.head(top), title + " of other nodes" * (len(ranked) < len(known))


def time_course(result: pbn.Result, *, queries: Names = None) -> Figure:
    """The probability of a few queries at each step of a time course, as lines with their confidence bands.

    Args:
        result: The result of ``time_course``.
        queries: The queries to show. By default, the first six.
    """
    table = table_of(result, "time_course").drop_duplicates(["step", "query"])
    chosen = _chosen(table["query"], queries, len(LINE_COLOURS))
    courses = [_thinned(table[table["query"] == query]) for query in chosen]
    colours = [LINE_COLOURS[number % len(LINE_COLOURS)] for number in range(len(chosen))]
    bands = [layers.band(course["step"], course["low"], course["high"]) for course in courses]
    paths = [course[["step", "probability"]].to_numpy() for course in courses]
    drawn = [
        layers.polygons(bands, fill=colours, alpha=0.25),
        layers.lines(paths, colour=colours, tooltips={"query": chosen}),
    ]
    if len(courses[0]) == 1:
        drawn.append(layers.points(0, [path[0, 1] for path in paths], fill=colours))
    return figure(
        *drawn,
        height=200,
        title=_part_shown(chosen, table["query"], queries, "queries"),
        xlabel="Step",
        ylabel="Probability of being on",
        ylim=(-0.02, 1.02),
        whole_x=True,
        legend=dict(zip(distinct_labels(chosen), colours, strict=True)),
    )


def time_course_heatmap(result: pbn.Result, *, queries: Names = None) -> Figure:
    """The probability of each query at each step of a time course, as a heat map.

    Args:
        result: The result of ``time_course``.
        queries: The queries to show. By default, the first 80.
    """
    table = table_of(result, "time_course").drop_duplicates(["step", "query"])
    chosen = _chosen(table["query"], queries, MOST_ROWS)
    grid = table[table["query"].isin(chosen)].pivot(index="query", columns="step", values="probability").loc[chosen]
    # An image has evenly spaced columns, and the last step of a time course may follow sooner than the others.
    last = grid.columns[-1]
    times = np.linspace(0, last, min(len(grid.columns), MOST_TIMES_DRAWN))
    values = grid.to_numpy()[:, grid.columns.astype(float).get_indexer(times, method="nearest")]
    margin = last / (len(times) - 1) / 2 if last else 0.5
    return figure(
        layers.image(values, (-margin, 0.5 - len(chosen), last + margin, 0.5), PROBABILITY),
        title=_part_shown(chosen, table["query"], queries, "queries"),
        xlabel="Step",
        whole_x=True,
        colour_bar=PROBABILITY,
        **named_rows(chosen, row_pixels=max(16, 160 // len(chosen))),
    )


def attractors(
    result: pbn.Result, *, nodes: Names = None, top: int = 24, numbers: Iterable[int] | None = None
) -> Figure:
    """Which nodes are off, on or changing in each attractor, with a column for each attractor.

    Args:
        result: The result of ``attractors``.
        nodes: The nodes to show. By default, the first 80.
        top: The most attractors to show. Those with the largest basins come first.
        numbers: The attractors to show instead, by their numbers in the table.
    """
    table = table_of(result, "attractors")
    rows = table.head(top)
    if numbers is not None:
        by_number = table.set_index(table["attractor"].astype(str))
        rows = by_number.loc[_chosen(by_number.index, map(str, numbers), top)]
    all_nodes = result.run.findings["nodes"]
    chosen = _chosen(all_nodes, nodes, MOST_ROWS)
    places = pd.Index(all_nodes).get_indexer(chosen)
    words = {"0": "off", "1": "on", "*": "changing"}
    states = [words[pattern[place]] for pattern in rows["pattern"] for place in places]
    legend = dict(zip(words.values(), PROBABILITY.colours([0, 1, 0.5]), strict=True))

    cells = rows.loc[rows.index.repeat(len(chosen))]
    x = np.repeat(np.arange(len(rows)), len(chosen))
    y = np.tile(-np.arange(len(chosen)), len(rows))
    tooltips = {"node": chosen * len(rows), "value": states, "kind": cells["kind"], **_decimals(cells, "basin")}
    tiles = layers.rectangles(
        x - 0.46, y - 0.46, x + 0.46, y + 0.46, fill=[legend[s] for s in states], tooltips=tooltips
    )
    has_room = len(rows) <= 6 and rows["basin"].notna().all()
    ticks = [
        (column, f"{number} ({basin:.1%})" if has_room else str(number))
        for column, (number, basin) in enumerate(zip(rows["attractor"], rows["basin"], strict=True))
    ]
    part = f"The {len(rows):,} largest" if numbers is None else f"{len(rows):,}"
    part = f"{part} of {len(table):,} attractors" if len(rows) < len(table) else ""
    return figure(
        tiles,
        title=_joined(part, _part_shown(chosen, all_nodes, nodes, "nodes")),
        xlabel="Attractor, and the share of starts that reach it" if has_room else "Attractor",
        xlim=(-0.5, len(rows) - 0.5),
        xticks=ticks,
        legend=legend,
        **named_rows(chosen),
    )


def influence(result: pbn.Result, *, top: int = 30) -> Figure:
    """The links with the most influence, as bars with their confidence intervals.

    Args:
        result: The result of ``influence``.
        top: The most links to show.
    """
    table = table_of(result, "influence")
    rows = table.sort_values("influence", ascending=False, kind="stable").head(top)
    links = [f"{source} → {target}" for source, target in zip(rows["source"], rows["target"], strict=True)]
    y = -np.arange(len(rows))
    tooltips = {"link": links, **_decimals(rows, "influence", "low", "high")}
    return figure(
        layers.rectangles(0, y - 0.35, rows["influence"], y + 0.35, tooltips=tooltips),
        _error_bars(rows["low"], rows["high"]),
        title=f"The {len(rows):,} strongest of {len(table):,} links" if len(rows) < len(table) else "",
        xlabel="Probability that flipping the source changes the target",
        xlim=(0, 1.02),
        **named_rows(links),
    )


def sensitivity(result: pbn.Result, *, top: int = 30) -> Figure:
    """How the long-run probability of each joint state moved when a rule was changed, with confidence intervals.

    Args:
        result: The result of ``sensitivity``.
        top: The most states to show. Those that moved most come first.
    """
    table = table_of(result, "sensitivity")
    rows = table.sort_values("change", key=abs, ascending=False, kind="stable").head(top)
    y = -np.arange(len(rows))
    tooltips = {"state": rows["state"], **_decimals(rows, "before", "after", "change")}
    parameters = result.run.parameters
    watched = shortened(", ".join(parameters["watch"]), 50)
    return figure(
        layers.rectangles(0, y - 0.35, rows["change"], y + 0.35, tooltips=tooltips),
        _error_bars(rows["change_low"], rows["change_high"]),
        layers.vertical_line(0),
        title=f"{len(rows):,} of {len(table):,} states of {watched}"
        if len(rows) < len(table)
        else f"States of {watched}",
        xlabel=f"Change in long-run probability, after changing a rule of {shortened(parameters['node'], 24)}",
        **named_rows(rows["state"]),
    )


def table_of(result: pbn.Result | pd.DataFrame, kind: str) -> pd.DataFrame:
    """The table of a result, which must be of this kind. A steady state may also be given as its table."""
    if isinstance(result, pd.DataFrame) and kind == "steady_state" and {"query", "probability"} <= set(result):
        return result
    if not isinstance(result, pbn.Result):
        raise wrong_result(f"This figure needs the result of pbn.{kind}.", result)
    if result.kind != kind:
        raise InputError(f"This figure needs the result of pbn.{kind}, and not that of pbn.{result.kind}.")
    return result.table


def _steady_state_rows(
    result: pbn.Result | pd.DataFrame, queries: Names, exact: pbn.Result | None
) -> tuple[pd.DataFrame, str]:
    """Return the rows to draw, and a title if those are not all."""
    table = table_of(result, "steady_state").drop_duplicates("query").rename(columns={"sound_status": "status"})
    chosen = _chosen(table["query"], queries, MOST_ROWS)
    rows = table.set_index("query").loc[chosen].reset_index()
    if exact is not None:
        solved, _ = _steady_state_rows(exact, chosen, None)
        rows["exact"] = solved["probability"]
    return rows, _part_shown(chosen, table["query"], queries, "queries")


def _chosen(known: Iterable[str], asked: Names, most_by_default: int) -> list[str]:
    names = dict.fromkeys(known)
    if asked is None:
        return list(names)[:most_by_default]
    chosen = [asked] if isinstance(asked, str) else list(dict.fromkeys(asked))
    if not chosen:
        raise InputError(f"Name at least one of {listed(list(names), 12)}.")
    if unknown := [name for name in chosen if name not in names]:
        raise InputError(f"This result does not hold {listed(unknown)}. It has {listed(list(names), 12)}.")
    return chosen


def _part_shown(chosen: list[str], known: Iterable[str], asked: Names, things: str) -> str:
    """A title that says so if anything is left out."""
    total = len(set(known))
    which = "The first " if asked is None else ""
    return f"{which}{len(chosen):,} of {total:,} {things}" if len(chosen) < total else ""


def _joined(*remarks: str) -> str:
    return ". ".join(remark for remark in remarks if remark)


def _decimals(rows: pd.DataFrame, *columns: str) -> dict[str, Any]:
    """Tooltips for some columns of numbers."""
    return {column.replace("_", " "): rows[column].map("{:.5f}".format) for column in columns}


def _error_bars(low: pd.Series, high: pd.Series) -> layers.Layer:
    """A line with a tick at each end for every row whose interval has any width."""
    has_width = (high > low).to_numpy()
    y = -np.flatnonzero(has_width)
    left = low.to_numpy()[has_width]
    right = high.to_numpy()[has_width]
    strokes = [(left, y, right, y), (left, y - 0.25, left, y + 0.25), (right, y - 0.25, right, y + 0.25)]
    x0, y0, x1, y1 = np.hstack(strokes)
    return layers.segments(x0, y0, x1, y1, colour="black")


def _thinned(course: pd.DataFrame) -> pd.DataFrame:
    rows = np.linspace(0, len(course) - 1, min(len(course), MOST_TIMES_DRAWN))
    return course.iloc[rows.round().astype(int)]
