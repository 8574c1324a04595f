"""Figures of the tables that ``gpubio.bench.curves`` and ``gpubio.bench.recorded`` return."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from gpubio import InputError, bench
from gpubio_widgets.plots.base import Figure, Key, Section, figure, layers, listed, quoted, theme
from gpubio_widgets.plots.base.arguments import checks_its_result

__all__ = ["gpu_gains", "report_sections", "speedups", "times"]

BASELINE = "baseline"
ONE_THREAD = "one thread"
ALL_THREADS = "all threads"
GPU = "GPU"
COLOURS = {BASELINE: theme.GREY, ONE_THREAD: theme.SKY, ALL_THREADS: theme.BLUE, GPU: theme.GREEN}
MARKERS = {BASELINE: "square", ONE_THREAD: "triangle", ALL_THREADS: "circle", GPU: "diamond"}
OVERTAKING = "the GPU overtakes all threads"
TITLES = {
    "coexpression": "Co-expression",
    "epistasis": "Epistasis",
    "pbn": "Boolean networks",
    "cell": "Virtual cell",
    "hmmsearch": "Protein families",
    "align": "Read alignment",
}
HEIGHT = 210


@checks_its_result
def times(
    curves: pd.DataFrame,
    *,
    beside: pd.DataFrame | None = None,
    title: str | None = None,
    legend: bool = True,
    width: int | None = None,
) -> Figure:
    """Each contestant's time against the size of the job, on logarithmic axes.

    A point is a median, and its bar runs from the fastest repeat to the slowest. ``curves`` holds one analysis. The
    axes also span the curves ``beside``, so that the figures of two machines can be compared by eye.
    """

    def points_of(table: pd.DataFrame) -> pd.DataFrame:
        return table.rename(columns={"seconds": "y", "fastest": "low", "slowest": "high"})

    return _draw(curves, beside, points_of, precise_duration, "Time, seconds", title, legend, width)


@checks_its_result
def speedups(
    curves: pd.DataFrame,
    *,
    against: str = BASELINE,
    beside: pd.DataFrame | None = None,
    title: str | None = None,
    legend: bool = True,
    width: int | None = None,
) -> Figure:
    """How many times as fast as the contestant ``against`` each contestant is, at the sizes that both ran.

    The other arguments are as for ``times``.
    """
    if against not in COLOURS:
        raise InputError(f"against is {quoted(against)}; choose one of: {', '.join(COLOURS)}.")

    def points_of(table: pd.DataFrame) -> pd.DataFrame:
        return speedup_table(table, against).rename(columns={"speedup": "y"})

    label = f"Speed-up over {against}"
    return _draw(curves, beside, points_of, lambda ratio: f"{rounded(ratio)}×", label, title, legend, width)


@checks_its_result
def gpu_gains(curves: pd.DataFrame) -> Figure:
    """The GPU's speed-up over each other contestant, as a group of bars for each analysis in ``curves``.

    An analysis is shown at the largest size at which all four contestants gave the right answer.
    """
    seconds = right_answers(curves).pivot_table("seconds", ["analysis", "size"], "contestant", sort=False)
    complete = seconds.reindex(columns=list(COLOURS)).dropna()
    if complete.empty:
        raise InputError("The table has no size that all four contestants ran. bench.recorded() has some.")
    largest = complete.sort_index(level="size").groupby("analysis").tail(1).sort_index(level="analysis")
    rivals = [BASELINE, ONE_THREAD, ALL_THREADS]
    gains = largest[rivals].div(largest[GPU], axis=0).to_numpy().ravel()
    places = (np.arange(len(largest))[:, None] + [-0.28, 0, 0.28]).ravel()
    texts = [f"{gain:,.{int(gain < 10)}f}×" for gain in gains]
    return figure(
        layers.rectangles(
            places - 0.13, 1, places + 0.13, gains, fill=[COLOURS[name] for name in rivals] * len(largest)
        ),
        layers.horizontal_line(1),
        layers.labels(places, np.maximum(gains, 1), texts, size=8, baseline="bottom", offset=(0, 2)),
        height=260,
        width=max(300, 130 * len(largest)),
        ylabel="The GPU's speed-up",
        xlim=(-0.6, len(largest) - 0.4),
        ylim=(min(1, gains.min()) / 1.5, max(1, gains.max()) * 3),
        xticks=[(place, f"{TITLES[name]}\nsize {size:,}") for place, (name, size) in enumerate(largest.index)],
        logy=True,
        legend={f"over {name}": COLOURS[name] for name in rivals},
    )


@checks_its_result
def report_sections(curves: pd.DataFrame) -> Iterator[Section]:
    """The parts of the report on a measurement, one for each analysis in it."""
    workloads = bench.workloads().set_index("analysis")
    for analysis, own in curves.groupby("analysis", sort=False):
        workload = workloads.loc[analysis]
        caption = (
            f"The work: {workload['work']}. The baseline: {workload['baseline']}. "
            "A point is a median, and its bar runs from the fastest repeat to the slowest."
        )
        slowest = next(name for name in COLOURS if name in set(own["contestant"]))
        figures = [times(own, title=""), speedups(own, against=slowest, title="")]
        yield Section(TITLES[analysis], caption, figures, own.drop(columns=["analysis", "hardware", "version"]))


def speedup_table(curves: pd.DataFrame, against: str = BASELINE) -> pd.DataFrame:
    """``low`` and ``high`` pair the extreme repeats of the two. A ratio ``is_right`` only if both answers were."""
    pairs = curves.merge(curves[curves["contestant"] == against], on=["analysis", "size"], suffixes=("", "_against"))
    is_itself = pairs["contestant"] == against
    return pairs[["analysis", "size", "contestant"]].assign(
        speedup=pairs["seconds_against"] / pairs["seconds"],
        low=(pairs["fastest_against"] / pairs["slowest"]).mask(is_itself, 1.0),
        high=(pairs["slowest_against"] / pairs["fastest"]).mask(is_itself, 1.0),
        is_right=pairs["is_right"] & pairs["is_right_against"],
    )


def right_answers(curves: pd.DataFrame) -> pd.DataFrame:
    return curves[curves["is_right"].astype(bool)]


def raced_sizes(curves: pd.DataFrame) -> list[int]:
    """The sizes at which both the GPU and all threads gave the right answer."""
    right = right_answers(curves)
    on_gpu = right.loc[right["contestant"] == GPU, "size"]
    on_cpu = right.loc[right["contestant"] == ALL_THREADS, "size"]
    return sorted(set(on_gpu) & set(on_cpu))


def overtaking_size(curves: pd.DataFrame) -> float | None:
    """Being quick with a wrong answer is not overtaking."""
    return bench.overtakes(right_answers(curves)) if raced_sizes(curves) else None


def rounded(value: float) -> str:
    """To three figures, without an exponent."""
    return f"{float(f'{value:.3g}'):,.12f}".rstrip("0").rstrip(".")


def precise_duration(seconds: float) -> str:
    return f"{rounded(1000 * seconds)} ms" if seconds < 1 else f"{rounded(seconds)} s"


def amount(size: float, unit: str) -> str:
    """A size with its unit. A unit such as "1 / precision" cannot follow a number."""
    return f"{unit} = {size:,.0f}" if unit[0].isdigit() else f"{size:,.0f} {unit}"


def _draw(
    curves: pd.DataFrame,
    beside: pd.DataFrame | None,
    points_of: Callable[[pd.DataFrame], pd.DataFrame],
    in_words: Callable[[float], str],
    ylabel: str,
    title: str | None,
    legend: bool,
    width: int | None,
) -> Figure:
    tables = [curves] if beside is None else [curves, beside]
    analysis = _analysis_of(curves if len(curves) or beside is None else beside)
    unit = bench.workloads().set_index("analysis").loc[analysis, "unit"]
    own = [table[table["analysis"] == analysis] for table in tables]
    xlim = _log_limits([table["size"] for table in own])
    ylim = _log_limits([points_of(table)[end] for table in tables for end in ("low", "high")])

    points = points_of(curves).sort_values("size", kind="stable")
    right = right_answers(points)
    wrong = points.drop(right.index)
    overtaking = overtaking_size(curves)
    marked_sizes = [] if overtaking is None else [overtaking]
    paths = [right.loc[right["contestant"] == name, ["size", "y"]] for name in COLOURS]
    colours = right["contestant"].map(COLOURS)

    def tooltips(rows: pd.DataFrame) -> dict[str, object]:
        return {
            "contestant": rows["contestant"],
            "size": [amount(size, unit) for size in rows["size"]],
            "median": [f"{in_words(row.y)} ({in_words(row.low)} to {in_words(row.high)})" for row in rows.itertuples()],
        }

    keys = {name: Key(COLOURS[name], MARKERS[name], "solid") for name in COLOURS if name in set(curves["contestant"])}
    if overtaking is not None:
        keys[OVERTAKING] = Key(theme.ORANGE, dash="solid")
    return figure(
        layers.segments(marked_sizes, ylim[0], marked_sizes, ylim[1], colour=theme.ORANGE, width=1.5),
        layers.lines(paths, colour=list(COLOURS.values())),
        layers.segments(right["size"], right["low"], right["size"], right["high"], colour=colours, width=1.5),
        layers.points(
            right["size"],
            right["y"],
            fill=colours,
            marker=right["contestant"].map(MARKERS),
            size=np.where(right["contestant"] == GPU, 12, 7),
            tooltips=tooltips(right),
        ),
        layers.points(
            wrong["size"],
            wrong["y"],
            marker="x",
            size=13,
            outline=theme.VERMILION,
            outline_width=3,
            tooltips=tooltips(wrong),
        ),
        layers.labels(wrong["size"], wrong["y"], ["wrong"] * len(wrong), colour=theme.VERMILION, offset=(0, 15)),
        height=HEIGHT,
        width=width,
        title=TITLES[analysis] if title is None else title,
        xlabel=f"Size, {unit}",
        ylabel=ylabel,
        xlim=xlim,
        ylim=ylim,
        logx=True,
        logy=True,
        grid=True,
        legend=keys if legend else None,
    )


def _analysis_of(curves: pd.DataFrame) -> str:
    analyses = curves["analysis"].unique().tolist()
    if len(analyses) != 1:
        found = listed(analyses) or "no points"
        raise InputError(f"The table holds {found}. Give the curves of one analysis, as in bench.recorded('pbn').")
    return analyses[0]


def _log_limits(columns: list[pd.Series]) -> tuple[float, float]:
    """Limits around all the values, wide enough to hold two labelled ticks."""
    values = [float(value) for column in columns for value in column] or [1.0, 100.0]
    low, high = np.log10([min(values), max(values)])
    margin = max(0.07 * (high - low), (1.1 - (high - low)) / 2)
    return float(10 ** (low - margin)), float(10 ** (high + margin))
