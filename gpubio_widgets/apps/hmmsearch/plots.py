"""The filter funnel, and domains along proteins."""

from collections.abc import Mapping, Sequence

import holoviews as hv
import numpy as np
import pandas as pd

from gpubio_widgets.apps.hmmsearch.shown import bits, evalue
from gpubio_widgets.shell import theme
from gpubio_widgets.shell.panes import styled_by, tappable
from gpubio_widgets.shell.theme import CORNERS

STEPS = {
    "pairs": ("All pairs", theme.PALE),
    "passed_msv": ("MSV filter", theme.SKY),
    "passed_bias": ("Bias filter", theme.SKY),
    "passed_viterbi": ("Viterbi filter", theme.SKY),
    "passed_forward": ("Forward filter", theme.SKY),
    "reported": ("Reported", "#f3cf80"),
    "included": ("Included", theme.ORANGE),
}
# The theme's hues, light enough to write on, and then each of them paler.
FAMILY_COLOURS = [
    *(theme.SKY, theme.ORANGE, "#4dbb9d", theme.PURPLE, "#f0e442", "#e8925a", "#a9b0b8"),
    *("#bbe1f6", "#f5d999", "#b3e2d5", "#ebc9dc", "#f9f4b3", "#f5d0b8", "#dfe3e7"),
]
LETTERS_ACROSS = 95  # of a label, in a diagram of the usual width
TRACK_PIXELS = 30


def funnel(totals: pd.Series, rules: Mapping[str, str]) -> hv.Overlay:
    """``totals`` may lack the last steps. The axes never move, so the plot can be filled in as the search goes."""
    counts = totals.reindex(list(STEPS)).astype(float)
    half = (np.log1p(counts) / np.log1p(max(1, counts["pairs"]))).fillna(0).to_numpy()
    y = -np.arange(len(STEPS), dtype=float)
    shares = [f"  ({100 * count / max(1, counts['pairs']):.2g}%)" for count in counts]
    texts = [
        "" if np.isnan(count) else f"{count:,.0f}{share * bool(0 < count < counts['pairs'])}"
        for count, share in zip(counts, shares, strict=True)
    ]
    colours = [colour for _, colour in STEPS.values()]
    bars = pd.DataFrame({"x0": -half, "y0": y - 0.42, "x1": half, "y1": y + 0.42, "colour": colours})

    def labels(x: float, words: Sequence[str], align: str, colour: str = theme.INK) -> hv.Labels:
        rows = pd.DataFrame({"x": x, "y": y, "text": words})
        return hv.Labels(rows, ["x", "y"], "text").opts(text_align=align, text_font_size="10pt", text_color=colour)

    layers = (
        hv.Rectangles(bars, CORNERS, "colour").opts(line_alpha=0, hooks=[styled_by(fill_color="colour")])
        * labels(0, texts, "center")
        * labels(1.05, [rules.get(step, "") for step in STEPS], "left", "#616a73")
    )
    names = list(zip(y.tolist(), (name for name, _ in STEPS.values()), strict=True))
    axes = {"xlim": (-1.04, 2.3), "ylim": (y[-1] - 0.5, 0.5), "xaxis": None, "ylabel": "", "yticks": names}
    return layers.opts(**theme.frame(260, show_frame=False, active_tools=[], **axes))


def family_colours(domains: pd.DataFrame) -> dict[int, str]:
    """By profile. Each keeps its own colour from page to page, unless another on the page has it."""
    colours: dict[int, str] = {}
    for profile in sorted(set(domains["profile_index"])):
        own = profile % len(FAMILY_COLOURS)
        choices = FAMILY_COLOURS[own:] + FAMILY_COLOURS[:own]
        colours[profile] = next((colour for colour in choices if colour not in colours.values()), choices[0])
    return colours


def diagram(
    names: Sequence[str], lengths: Sequence[int], domains: pd.DataFrame, tracks: Sequence[int], picked: int | None
) -> hv.Overlay:
    """A line for each name, with rows of ``Hits.domains`` on the ``tracks`` given. ``picked`` is one's label."""
    longest = max(lengths)
    y = -np.asarray(tracks, float)
    is_picked = domains.index == picked
    is_included = domains["included"].to_numpy()
    boxes = pd.DataFrame(
        {
            "x0": domains["ali_from"] - 0.5,
            "y0": y - 0.33,
            "x1": domains["ali_to"] + 0.5,
            "y1": y + 0.33,
            "fill": np.where(is_included, domains["profile_index"].map(family_colours(domains)), "white"),
            "edge": np.where(is_picked, theme.INK, theme.GREY),
            "thickness": np.where(is_picked, 3, 1),
            "profile": domains["profile"],
            "description": [theme.shortened(text, 60) for text in domains["description"]],
            "span": [f"{row.ali_from}–{row.ali_to}" for row in domains.itertuples()],
            "score": domains["score"].map(bits),
            "independent": domains["i_evalue"].map(evalue),
            "conditional": domains["c_evalue"].map(evalue),
        }
    )
    room = ((boxes["x1"] - boxes["x0"]) / longest * LETTERS_ACROSS).astype(int)
    words = [
        theme.plain(name, letters) if letters >= min(len(name), 5) else ""
        for name, letters in zip(boxes["profile"], room, strict=True)
    ]
    labels = pd.DataFrame({"x": (boxes["x0"] + boxes["x1"]) / 2, "y": y, "text": words})
    levels = -np.arange(len(names), dtype=float)
    chains = pd.DataFrame({"x0": 0.5, "y0": levels, "x1": np.add(lengths, 0.5), "y1": levels})
    tooltips = [
        ("profile", "@profile"),
        ("residues", "@span"),
        ("bits", "@score"),
        ("i-Evalue", "@independent"),
        ("c-Evalue", "@conditional"),
        ("protein", "@description"),
    ]
    style = styled_by(fill_color="fill", line_color="edge", line_width="thickness")
    layers = (
        hv.Segments(chains, CORNERS).opts(color=theme.GREY, line_width=3)
        * hv.Rectangles(boxes, CORNERS, list(boxes.columns[4:])).opts(hover_tooltips=tooltips, hooks=[style, tappable])
        * hv.Labels(labels, ["x", "y"], "text").opts(text_font_size="8pt", text_color=theme.INK)
    )
    options = theme.frame(
        90 + TRACK_PIXELS * len(names),
        xlabel="Residue",
        ylabel="",
        xlim=(-0.01 * longest, 1.02 * longest + 1),
        ylim=(levels[-1] - 0.6, 0.6),
        yticks=list(zip(levels.tolist(), names, strict=True)),
        show_frame=False,
    )
    return layers.opts(**options)
