"""Figures of the domains along proteins."""

import itertools
import weakref
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpubio import InputError, hmmsearch
from gpubio_widgets.plots.base import Figure, counted, distinct_labels, figure, layers, quoted, shortened, theme
from gpubio_widgets.plots.base.arguments import checks_its_result
from gpubio_widgets.plots.hmmsearch.profiles import index_of_profile

# The theme's hues, light enough to write on, and then each of them paler.
_FAMILY_COLOURS = [
    *(theme.SKY, theme.ORANGE, "#4dbb9d", theme.PURPLE, theme.YELLOW, "#e8925a", "#a9b0b8"),
    *("#bbe1f6", "#f5d999", "#b3e2d5", "#ebc9dc", "#f9f4b3", "#f5d0b8", "#dfe3e7"),
]
_LETTERS_ACROSS = 90  # of the domains' labels, in a diagram of the usual width
_TRACK_PIXELS = 30


class Proteins(NamedTuple):
    """A result's domains with their overlaps resolved."""

    domains: pd.DataFrame
    """The table of ``Hits.by_protein``."""
    table: pd.DataFrame
    """A row for each protein, indexed by ``target_index``.

    ``alike`` counts the proteins of its architecture, and ``score`` is the sum over its domains.
    """


_proteins: weakref.WeakKeyDictionary[hmmsearch.Hits, Proteins] = weakref.WeakKeyDictionary()


@checks_its_result
def architectures(
    result: hmmsearch.Hits,
    *,
    targets: Sequence[str | int] | None = None,
    top: int = 12,
    selected: int | None = None,
) -> Figure:
    """The included domains along proteins, with the commonest architectures first.

    Of two domains that overlap, only the higher-scoring one is drawn, as in ``Hits.by_protein``. Each protein's label
    says how many proteins share its architecture.

    Args:
        result: What ``search`` returned.
        targets: The names or the indices of the proteins to draw. By default, the best one of each architecture.
        top: The most architectures to draw, if ``targets`` is not given.
        selected: The row of ``result.domains`` to outline.
    """
    resolved, proteins = proteins_of(result)
    if proteins.empty:
        raise InputError("No domain is strong enough to be included. Loosen the thresholds.")
    if targets is None:
        kinds = proteins.drop_duplicates("architecture")
        drawn = kinds.head(max(1, top))
        title = "One protein of each architecture"
        if len(drawn) < len(kinds):
            title = f"One protein of each of the {len(drawn):,} commonest of {len(kinds):,} architectures"
    else:
        chosen = [targets] if isinstance(targets, str | Integral) else list(targets)
        if not chosen:
            raise InputError("targets is empty. Give at least one name or index, or leave it out.")
        indices = [_target_index(proteins, target, "included") for target in chosen]
        drawn = proteins.loc[list(dict.fromkeys(indices))]
        title = f"{len(drawn):,} of the {counted(len(proteins), 'protein')} with an included domain"
    rows = resolved["domains_row"][resolved["target_index"].isin(drawn.index)]
    shown = result.domains.loc[rows]
    names = distinct_labels(drawn["target"], 28)
    labels = [f"{name}  (1 of {alike:,})" for name, alike in zip(names, drawn["alike"], strict=True)]
    colours = _family_colours(shown)
    families = shown.drop_duplicates("profile_index").sort_values("profile_index").head(2 * len(_FAMILY_COLOURS))
    legend = dict(zip(distinct_labels(families["profile"]), families["profile_index"].map(colours), strict=True))
    tracks = drawn.index.get_indexer(shown["target_index"])
    return _diagram(shown, tracks, labels, drawn["target_length"].to_numpy(), selected, title, legend)


@checks_its_result
def domains(
    result: hmmsearch.Hits,
    *,
    target: str | int | None = None,
    profile: str | int | None = None,
    top: int = 10,
    selected: int | None = None,
) -> Figure:
    """All the reported domains of one protein, with a line for each profile, so that overlaps can be seen.

    Args:
        result: What ``search`` returned.
        target: The name or the index of the protein. By default, the one with the highest-scoring domain.
        profile: The name or the index of the profile to draw first. The others follow in order of score.
        top: The most profiles to draw.
        selected: The row of ``result.domains`` to outline.
    """
    reported = result.domains
    if reported.empty:
        raise InputError("No domain is reported. Loosen the thresholds.")
    if target is None:
        index = reported["target_index"][reported["score"].idxmax()]
    else:
        index = _target_index(reported, target, "reported")
    own = reported[reported["target_index"] == index]
    families = own.sort_values("score", ascending=False, kind="stable").drop_duplicates("profile_index")
    if profile is not None:
        first = index_of_profile(result.funnel["profile"], profile)
        families = families.sort_values("profile_index", key=lambda indices: indices != first, kind="stable")
    title = f"The domains of {distinct_labels(own['target'].head(1), 40)[0]}"
    if len(families) > top:
        title += f", for {top:,} of {len(families):,} profiles"
    families = families.head(max(1, top))
    shown = own[own["profile_index"].isin(families["profile_index"])]
    names = distinct_labels(families["profile"])
    labels = [f"{name}  (E = {format_evalue(E)})" for name, E in zip(names, families["target_evalue"], strict=True)]
    tracks = pd.Index(families["profile_index"]).get_indexer(shown["profile_index"])
    legend = {} if shown["included"].all() else {"reported, but too weak to be included": "white"}
    return _diagram(shown, tracks, labels, families["target_length"].to_numpy(), selected, title, legend)


def proteins_of(result: hmmsearch.Hits) -> Proteins:
    """List the commonest architectures first, and within each the highest scores. A result's list is made only once."""
    if result not in _proteins:
        resolved = result.by_protein()
        table = resolved.assign(score=resolved.groupby("target_index")["score"].transform("sum"))
        table = table[table["domain"] == 1]
        table = table.assign(alike=table.groupby("architecture")["score"].transform("size"))
        table = table.sort_values(["alike", "architecture", "score"], ascending=[False, True, False])
        table = table[["target", "target_index", "target_length", "architecture", "alike", "score", "description"]]
        short_forms = {each: _with_repeats_counted(each) for each in table["architecture"].unique()}
        table = table.assign(architecture=table["architecture"].map(short_forms).astype(str))
        _proteins[result] = Proteins(resolved, table.set_axis(table["target_index"].to_numpy()))
    return _proteins[result]


def _with_repeats_counted(architecture: str) -> str:
    """Shorten "CBS + CBS" to "CBS × 2"."""
    runs = [(name, len(list(run))) for name, run in itertools.groupby(architecture.split(" + "))]
    return " + ".join(name if repeats == 1 else f"{name} × {repeats}" for name, repeats in runs)


def format_evalue(value: float) -> str:
    return f"{value:,.0f}" if 100 <= value < 1e6 else f"{value:.2g}"


def _target_index(table: pd.DataFrame, target: str | int, kind_of_domain: str) -> int:
    matches = table["target_index"][table["target" if isinstance(target, str) else "target_index"] == target]
    if matches.empty:
        raise InputError(f"No protein {quoted(target)} has a domain that is {kind_of_domain}. Give its name or index.")
    return int(matches.iloc[0])


def _family_colours(domains: pd.DataFrame) -> dict[int, str]:
    """Give each profile a colour. It keeps its own from figure to figure, unless another in the figure has that."""
    colours: dict[int, str] = {}
    for profile in sorted(set(domains["profile_index"])):
        own = profile % len(_FAMILY_COLOURS)
        choices = _FAMILY_COLOURS[own:] + _FAMILY_COLOURS[:own]
        colours[profile] = next((colour for colour in choices if colour not in colours.values()), choices[0])
    return colours


def _diagram(
    domains: pd.DataFrame,
    tracks: np.ndarray,
    labels: list[str],
    lengths: np.ndarray,
    selected: int | None,
    title: str,
    legend: Mapping[str, str],
) -> Figure:
    """Draw a line for each label, and rows of ``Hits.domains`` as boxes on the lines that ``tracks`` gives."""
    order = np.lexsort((domains["ali_from"], tracks))
    domains = domains.iloc[order]
    y = -tracks[order]
    levels = -np.arange(len(labels))
    longest = lengths.max()
    start = domains["ali_from"] - 0.5
    end = domains["ali_to"] + 0.5
    is_selected = domains.index == selected
    boxes = layers.rectangles(
        start,
        y - 0.33,
        end,
        y + 0.33,
        fill=np.where(domains["included"], domains["profile_index"].map(_family_colours(domains)), "white"),
        outline=np.where(is_selected, theme.INK, theme.GREY),
        outline_width=np.where(is_selected, 3, 1),
        tooltips={
            "profile": domains["profile"],
            "residues": [f"{row.ali_from}–{row.ali_to}" for row in domains.itertuples()],
            "bits": domains["score"].map("{:.1f}".format),
            "i-Evalue": domains["i_evalue"].map(format_evalue),
            "c-Evalue": domains["c_evalue"].map(format_evalue),
            "protein": [shortened(text, 60) for text in domains["description"]],
        },
        ids=domains.index,
    )
    room = ((end - start) / longest * _LETTERS_ACROSS).astype(int)
    names = [
        shortened(name, letters) if letters >= min(len(name), 5) else ""
        for name, letters in zip(domains["profile"], room, strict=True)
    ]
    return figure(
        layers.segments(0.5, levels, lengths + 0.5, levels, colour=theme.GREY, width=3),
        boxes,
        layers.labels((start + end) / 2, y, names, size=8),
        height=_TRACK_PIXELS * len(labels) + 6,
        title=title,
        xlabel="Residue",
        xlim=(-0.01 * longest, 1.02 * longest + 1),
        ylim=(levels[-1] - 0.6, 0.6),
        yticks=list(zip(levels.tolist(), labels, strict=True)),
        whole_x=True,
        legend=legend,
    )
