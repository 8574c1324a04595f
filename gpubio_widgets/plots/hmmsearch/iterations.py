"""How jackhmmer's rounds find the relatives of a query."""

import pandas as pd

from gpubio import InputError, hmmsearch
from gpubio_widgets.plots.base import Figure, counted, distinct_labels, figure, layers, theme
from gpubio_widgets.plots.base.arguments import checks_its_result
from gpubio_widgets.plots.hmmsearch.profiles import index_of_profile
from gpubio_widgets.plots.hmmsearch.proteins import format_evalue

_ROUND_COLOURS = (theme.BLUE, theme.ORANGE, theme.GREEN, theme.PURPLE, theme.VERMILION)
_LEAST_BITS = 1  # on a logarithmic axis
_TICKS = [digit * 10**power for power in range(6) for digit in (1, 2, 5)]


def colour_of_round(number: int) -> str:
    return _ROUND_COLOURS[min(number, len(_ROUND_COLOURS)) - 1]


def relatives_by_round(result: hmmsearch.IteratedHits, query: int) -> pd.DataFrame:
    """A row for each round that reports a target which any round includes. ``joined`` is the first such round."""
    numbers = result.rounds["round"][result.rounds["query_index"] == query]
    tables = (result.of_round(number).table.assign(round=number) for number in numbers)
    rows = pd.concat([table[table["profile_index"] == query] for table in tables], ignore_index=True)
    joined = rows[rows["included"]].groupby("target_index")["round"].min().rename("joined")
    return rows.join(joined, on="target_index", how="inner").reset_index(drop=True)


@checks_its_result
def rounds(
    result: hmmsearch.IteratedHits, *, query: str | int = 0, top: int = 300, selected: int | None = None
) -> Figure:
    """The score of each relative in each round, in the colour of the round that first included it.

    Args:
        result: What ``jackhmmer`` returned.
        query: The name or the index of the query.
        top: The most relatives to draw. If there are more, each round's best newcomers are drawn.
        selected: The ``target_index`` of a relative to draw in bold.
    """
    if top < 1:
        raise InputError(f"top is {top}; give at least 1.")
    names = result.funnel["profile"]
    index = index_of_profile(names, query)
    last = int((result.rounds["query_index"] == index).sum())
    rows = relatives_by_round(result, index)
    newcomers = rows[rows["round"] == rows["joined"]]
    places = newcomers.groupby("joined").cumcount().sort_values(kind="stable")
    title = f"{counted(len(newcomers), 'relative')} of {distinct_labels(names, 40)[index]}, round by round"
    if len(newcomers) > top:
        title += f" ({top:,} are drawn)"
        rows = rows[rows["target_index"].isin([*newcomers["target_index"][places.index[:top]], selected])]
    rows = rows.assign(bits=rows["score"].clip(lower=_LEAST_BITS), colour=rows["joined"].map(colour_of_round))
    tracks = [track for _, track in rows.groupby("target_index")]
    is_selected = [track["target_index"].iloc[0] == selected for track in tracks]
    legend = {f"included from round {number}": colour_of_round(number) for number in sorted(set(rows["joined"]))}
    if rows["joined"].max() > (many := len(_ROUND_COLOURS)):
        legend = {name: colour for name, colour in legend.items() if colour != colour_of_round(many)}
        legend[f"from round {many} or later"] = colour_of_round(many)
    low, high = (rows["bits"].min() / 1.3, rows["bits"].max() * 1.3) if len(rows) else (10, 1000)
    low = max(tick for tick in [low / 2, *_TICKS] if tick <= low)
    return figure(
        layers.lines(
            [track[["round", "bits"]].to_numpy() for track in tracks],
            colour=[track["colour"].iloc[0] for track in tracks],
            width=[4 if is_bold else 1.2 for is_bold in is_selected],
            alpha=[1 if is_bold else 0.5 for is_bold in is_selected],
        ),
        layers.points(
            rows["round"],
            rows["bits"],
            fill=rows["colour"].where(rows["included"], "#ffffff"),
            outline=rows["colour"],
            size=8,
            ids=rows["target_index"],
            tooltips={
                "target": rows["target"],
                "bits": rows["score"].map("{:.1f}".format),
                "E-value": rows["evalue"].map(format_evalue),
            },
        ),
        height=260,
        title=title,
        xlabel="Round (a hollow point is reported, but not included)",
        ylabel="Score, bits",
        xlim=(0.7, last + 0.3),
        ylim=(low, high),
        yticks=None if rows.empty else [(tick, f"{tick:,}") for tick in _TICKS if low <= tick <= high],
        logy=not rows.empty,  # Matplotlib cannot put ticks on a logarithmic axis without data
        whole_x=True,
        grid=True,
        legend=legend,
    )
