"""Figures of the profiles of a search: their logos, and the funnel of filters."""

import functools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextPath

from gpubio import InputError, hmmsearch
from gpubio_widgets.plots.base import Figure, counted, distinct_labels, figure, layers, quoted, theme
from gpubio_widgets.plots.base.arguments import checks_its_result

if TYPE_CHECKING:
    from pyhmmer.plan7 import HMM

FUNNEL_STEPS = {
    "pairs": ("All pairs", theme.PALE),
    "passed_msv": ("MSV filter", theme.SKY),
    "passed_bias": ("Bias filter", theme.SKY),
    "passed_viterbi": ("Viterbi filter", theme.SKY),
    "passed_forward": ("Forward filter", theme.SKY),
    "reported": ("Reported", "#f3cf80"),
    "included": ("Included", theme.ORANGE),
}
POSITIONS_PER_LINE = 70

_CHEMISTRY = {
    "hydrophobic": ("AVLIMFWC", theme.INK),
    "polar": ("STNQY", theme.GREEN),
    "basic": ("KRH", theme.BLUE),
    "acidic": ("DE", theme.VERMILION),
    "glycine, proline": ("GP", theme.ORANGE),
}
_LETTER_COLOURS = {letter: colour for letters, colour in _CHEMISTRY.values() for letter in letters}
_STACK_PIXELS = 90
_GAP_PIXELS = 30
_LEAST_LETTER_PIXELS = 0.5
_STEP_PIXELS = 30


def logo(
    source: "hmmsearch.Hits | hmmsearch.Profiles | HMM",
    *,
    profile: str | int | None = None,
    first: int = 1,
    positions: int = 10 * POSITIONS_PER_LINE,
) -> Figure:
    """A sequence logo, in which a tall stack is a conserved position and its letters share it by probability.

    Args:
        source: Profiles or a pyhmmer HMM, for the logo of a profile itself. A result does not hold its profiles, so it
            gives the logo of the included domains that a profile found.
        profile: The name or the index of the profile. By default, the first one, or in a result the one with most hits.
        first: The first position to draw, counted from 1.
        positions: The most positions to draw.
    """
    title, heights = _named_heights(source, profile)
    if not (1 <= first <= len(heights) and positions >= 1):
        raise InputError(f"Give a first position from 1 to {len(heights):,}, and at least 1 for positions.")
    top = max(2, math.ceil(heights.sum(axis=1).max()))
    drawn = heights.iloc[first - 1 : first - 1 + positions]
    if len(drawn) < len(heights):
        title += f", positions {first:,}–{drawn.index[-1]:,} of {len(heights):,}"
    # The logo runs in lines, as a text does. Each line's baseline lies one pitch below the one before.
    bits_per_pixel = top / _STACK_PIXELS
    pitch = top + _GAP_PIXELS * bits_per_pixel
    line, x = np.divmod(np.arange(len(drawn)), POSITIONS_PER_LINE)
    y = -line * pitch
    baselines = -np.arange(line[-1] + 1) * pitch
    outlines, colours = _letters(drawn, x, y, _LEAST_LETTER_PIXELS * bits_per_pixel)
    is_numbered = (drawn.index % 10 == 0) | (drawn.index == 1)
    tooltips = {
        "position": drawn.index,
        "bits": drawn.sum(axis=1).map("{:.2f}".format),
        "likeliest": [_likeliest(stack, drawn.columns) for stack in drawn.to_numpy()],
    }
    return figure(
        layers.rectangles(x, y, x + 1, y + top, fill=theme.SKY, alpha=0, tooltips=tooltips),
        layers.polygons(outlines, fill=colours),
        layers.segments(0, baselines, np.bincount(line), baselines, colour=theme.GREY),
        layers.labels(x[is_numbered] + 0.5, y[is_numbered], drawn.index[is_numbered], baseline="top", offset=(0, -4)),
        height=len(baselines) * (_STACK_PIXELS + _GAP_PIXELS),
        title=title,
        ylabel="Bits",
        xlim=(-0.3, POSITIONS_PER_LINE + 1),
        ylim=(baselines[-1] - (_GAP_PIXELS - 8) * bits_per_pixel, top + 8 * bits_per_pixel),
        yticks=[(baseline + bits, str(bits)) for baseline in baselines for bits in range(top + 1)],
        xaxis=False,
        legend={kind: colour for kind, (_, colour) in _CHEMISTRY.items()},
    )


@checks_its_result
def funnel(result: hmmsearch.Hits, *, profile: str | int | None = None) -> Figure:
    """How many pairs of a profile and a target pass each filter and threshold, on a logarithmic scale.

    Args:
        result: What ``search`` returned.
        profile: The name or the index of one profile. By default, all of them together.
    """
    rows = result.funnel
    title = f"The pairs that pass each step, for {counted(len(rows), 'profile')}"
    if profile is not None:
        index = index_of_profile(rows["profile"], profile)
        title = f"The targets that pass each step, for {distinct_labels(rows['profile'], 40)[index]}"
        rows = rows.iloc[[index]]
    totals = rows.rename(columns={"targets": "pairs"})[list(FUNNEL_STEPS)].sum()
    return funnel_of_totals(totals, result.run.parameters, title)


def funnel_of_totals(totals: pd.Series, parameters: Mapping[str, Any], title: str) -> Figure:
    """``totals`` may lack the last steps. The axes never move, so the funnel can be filled in as a search goes on."""
    counts = totals.reindex(list(FUNNEL_STEPS)).astype(float)
    pairs = max(1, counts["pairs"])
    half_width = (np.log1p(counts) / np.log1p(pairs)).fillna(0)
    y = -np.arange(len(FUNNEL_STEPS))
    rules = step_rules(parameters)
    return figure(
        layers.rectangles(-half_width, y - 0.42, half_width, y + 0.42, fill=[c for _, c in FUNNEL_STEPS.values()]),
        layers.labels(0, y, [_count_and_share(count, pairs) for count in counts], size=10),
        layers.labels(1.05, y, [rules.get(step, "") for step in FUNNEL_STEPS], colour="#616a73", align="left"),
        height=len(y) * _STEP_PIXELS,
        title=title,
        xlim=(-1.04, 2.1),
        ylim=(y[-1] - 0.5, 0.5),
        yticks=list(zip(y.tolist(), (name for name, _ in FUNNEL_STEPS.values()), strict=True)),
        xaxis=False,
        toolbar=False,
    )


def step_rules(parameters: Mapping[str, Any]) -> dict[str, str]:
    """Say what a pair must do to pass each step of the funnel."""

    def threshold(by_evalue: str, by_score: str) -> str:
        if parameters["cutoffs"]:
            return f"{parameters['cutoffs']} cutoff"
        if parameters[by_score] is not None:
            return f"at least {parameters[by_score]:g} bits"
        return f"E ≤ {parameters[by_evalue]:g}"

    filters = {
        "passed_msv": f"without gaps: P ≤ {parameters['F1']:g}",
        "passed_bias": f"composition: P ≤ {parameters['F1']:g}" if parameters["bias_filter"] else "off",
        "passed_viterbi": f"best alignment: P ≤ {parameters['F2']:g}",
        "passed_forward": f"all alignments: P ≤ {parameters['F3']:g}",
    }
    if not parameters["filters"]:
        filters = dict.fromkeys(filters, "off")
    return {**filters, "reported": threshold("E", "T"), "included": threshold("incE", "incT")}


def index_of_profile(names: pd.Series, profile: str | int) -> int:
    matches = np.flatnonzero(names == profile if isinstance(profile, str) else np.arange(len(names)) == profile)
    if not len(matches):
        raise InputError(f"There is no profile {quoted(profile)}. Give a name, or an index below {len(names):,}.")
    return int(matches[0])


def _count_and_share(count: float, pairs: float) -> str:
    if np.isnan(count):
        return ""
    return f"{count:,.0f}  ({100 * count / pairs:.2g}%)" if 0 < count < pairs else f"{count:,.0f}"


def _named_heights(source: Any, profile: str | int | None) -> tuple[str, pd.DataFrame]:
    if isinstance(source, hmmsearch.Hits):
        names = source.funnel["profile"]
        index = index_of_profile(names, source.funnel["included"].idxmax() if profile is None else profile)
        heights = source.letter_heights(index)
        if heights.to_numpy().max() < 1e-4:
            raise InputError(
                f"The profile {quoted(names[index])} has no included domain. For its own logo, give the profiles."
            )
        return f"The included domains of {distinct_labels(names, 30)[index]}", heights
    profiles = hmmsearch.read_profiles(source) if not isinstance(source, hmmsearch.Profiles) else source
    names = profiles.table["profile"]
    index = index_of_profile(names, 0 if profile is None else profile)
    return f"The profile {distinct_labels(names, 40)[index]}", hmmsearch.letter_heights(profiles.hmms[index])


def _letters(heights: pd.DataFrame, x: np.ndarray, y: np.ndarray, least: float) -> tuple[list[np.ndarray], list[str]]:
    """Return the outlines and the colours of the letters that are tall enough to see, each stack's likeliest on top."""
    outlines = []
    colours = []
    for stack, left, baseline in zip(heights.to_numpy(), x, y, strict=True):
        order = np.argsort(stack)
        bottoms = baseline + np.cumsum(stack[order]) - stack[order]
        for letter, height, bottom in zip(heights.columns[order], stack[order], bottoms, strict=True):
            if height >= least:
                outlines.append(_glyph(letter) * (0.92, height) + (left + 0.04, bottom))
                colours.append(_LETTER_COLOURS[letter])
    return outlines, colours


@functools.cache
def _glyph(letter: str) -> np.ndarray:
    """Return a letter's outline, stretched to fill the unit square. The font comes with Matplotlib."""
    path = TextPath((0, 0), letter, size=30, prop=FontProperties(family="DejaVu Sans Mono", weight="bold"))
    rings = [np.asarray(ring) for ring in path.to_polygons()]
    points = np.concatenate([part for ring in rings for part in (ring, rings[0][:1])])
    return (points - points.min(axis=0)) / np.ptp(points, axis=0)


def _likeliest(stack: np.ndarray, letters: pd.Index) -> str:
    total = stack.sum() or 1
    return ", ".join(f"{letters[index]} {stack[index] / total:.0%}" for index in np.argsort(-stack)[:3])
