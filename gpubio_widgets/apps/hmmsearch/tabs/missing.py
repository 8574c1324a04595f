"""The tab that says what became of one pair of a profile and a target."""

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import ipywidgets
import pandas as pd

from gpubio import InputError, hmmsearch
from gpubio.hmmsearch import Hits, IteratedHits
from gpubio_widgets.apps.hmmsearch.controls import naming_the_controls
from gpubio_widgets.apps.hmmsearch.state import HmmsearchState
from gpubio_widgets.plots.base import theme
from gpubio_widgets.plots.hmmsearch.profiles import step_rules
from gpubio_widgets.plots.hmmsearch.proteins import format_evalue
from gpubio_widgets.shell import Outcome, Page, Progress, Tab, TabJob, markup, quoted

MOST_SUGGESTED = 500
MOST_NAMESAKES = 5
FILTERS = {
    "MSV": ("msv_p", "F1", "Is there a good stretch without gaps?"),
    "bias": ("bias_p", "F1", "Is it more than a similar mix of residues?"),
    "Viterbi": ("viterbi_p", "F2", "Is the best alignment with gaps good?"),
    "Forward": ("forward_p", "F3", "Are all alignments together good?"),
}
COLOURS = {"passed": theme.SKY, "dropped": theme.VERMILION}


class Pair(NamedTuple):
    """What is known of one profile against one target."""

    scores: pd.Series
    """Its row of ``stage_scores``."""
    hit: pd.Series | None
    """Its row of ``Hits.table``, whatever the thresholds. It is None if the pair was filtered out or has no domain."""
    reported: pd.Series | None
    """That row under the thresholds in force."""

    @property
    def dropped_by(self) -> str:
        """Rounding can put a P-value just over the limit for a pair that the search let through."""
        return self.scores["dropped_by"] if self.hit is None else ""


class MissingTab(Tab[HmmsearchState]):
    title = "Why not?"

    def __init__(self, page: Page, state: HmmsearchState) -> None:
        super().__init__(page, state)
        look = {"continuous_update": False, "style": {"description_width": "initial"}}
        self._profile = ipywidgets.Combobox(description="Profile", placeholder="name or accession", **look)
        self._target = ipywidgets.Text(description="Target", placeholder="name, as after the >", **look)
        self._target.layout.flex = "1"
        self._answer = ipywidgets.HTML().add_class("gpubio-section")
        self._scoring: TabJob[str] = TabJob(self, "Scoring the pair", "Score the pair")
        self.redraw_on(self._profile, self._target)
        hint = "Is a protein missing that you expected? Name it and the profile, to see which step dropped it."
        boxes = markup.with_hint(hint, ipywidgets.HBox([self._profile, self._target]))
        self.body.children = [boxes, self._scoring.button, self._answer]

    def ask(self, profile: str, target: str) -> None:
        self._scoring.forget()
        self._profile.value = profile
        self._target.value = target

    def draw(self) -> None:
        outcome = self.state.outcome
        assert outcome is not None
        self._profile.options = outcome.result.funnel["profile"].head(MOST_SUGGESTED).tolist()
        profile = self._profile.value.strip()
        target = "".join(self._target.value.strip().removeprefix(">").split()[:1])  # a whole header may be pasted
        if not (profile and target):
            self._scoring.forget()
            self._answer.value = ""
            return
        key = (outcome, profile, target)
        answer = self._scoring.get(key, lambda progress: _answer(*key, progress))
        self._answer.value = answer or (markup.hint("Scoring…") if self._scoring.is_running else "")


def _answer(outcome: Outcome[Hits], profile: str, target: str, progress: Progress) -> str:
    """There are several pairs to explain if names repeat."""
    hits = outcome.result
    try:
        scores = _stage_scores(outcome, profile, target, progress)
    except InputError as error:
        return markup.error(naming_the_controls(str(error)))
    everything = hits.with_thresholds(cutoffs=None, E=sys.float_info.max).table
    rows = [row for _, row in scores.head(MOST_NAMESAKES).iterrows()]
    parts = [_explanation(hits, Pair(row, _row_of(everything, row), _row_of(hits.table, row))) for row in rows]
    if len(rows) < len(scores):
        parts.insert(0, markup.hint(f"These are the first {len(rows)} of {len(scores):,} pairs with these names."))
    return "<br>".join(parts)


def _stage_scores(outcome: Outcome[Hits], profile: str, target: str, progress: Progress) -> pd.DataFrame:
    profiles = outcome.planned.data.profiles
    indices = [
        index
        for index, name, accession in outcome.result.funnel[["profile", "accession"]].itertuples()
        if profile in (name, accession, accession.partition(".")[0])
    ]
    if not indices:
        raise InputError(f"There is no profile {quoted(profile)} in {profiles.name}. The Profiles tab lists them.")
    request = outcome.request
    keywords = request.keywords(hmmsearch.stage_scores)
    if "targets" not in request.data:
        keywords["tformat"] = request.options["qformat"]
    if isinstance(outcome.result, IteratedHits):
        with tempfile.TemporaryDirectory() as folder:
            outcome.result.write_profiles(path := Path(folder, "last.hmm"))
            profiles = hmmsearch.read_profiles(path)
    hmms = [profiles.hmms[index] for index in indices]
    scores = hmmsearch.stage_scores(hmms, outcome.planned.data.proteins, target=target, **keywords, progress=progress)
    if scores.empty:
        raise InputError(f"{quoted(target)} has no residues, so it was not searched.")
    return scores.assign(profile_index=[indices[place] for place in scores["profile_index"]])


def _row_of(table: pd.DataFrame, pair: pd.Series) -> pd.Series | None:
    rows = table[(table["profile_index"] == pair["profile_index"]) & (table["target_index"] == pair["target_index"])]
    return None if rows.empty else rows.iloc[0]


def _explanation(hits: Hits, pair: Pair) -> str:
    steps = [*_filter_steps(hits, pair), *_later_steps(hits, pair)]
    table = pd.DataFrame(steps, columns=["Step", "Asks", "This pair", "Needs", "Outcome"])
    table.loc[table["Outcome"].eq("dropped").shift(fill_value=False).cummax(), "Outcome"] = "not reached"
    verdict, advice = _verdict_and_advice(hits, pair)
    return (
        markup.headline(f"{pair.scores['profile']} in {pair.scores['target']}: {verdict}")
        + markup.hint(advice)
        + markup.table(table, swatches=[COLOURS.get(outcome, theme.PALE) for outcome in table["Outcome"]])
    )


def _filter_steps(hits: Hits, pair: Pair) -> list[tuple[str, ...]]:
    options = hits.run.parameters
    steps: list[tuple[str, ...]] = []
    for name, (column, limit, question) in FILTERS.items():
        outcome = "dropped" if name == pair.dropped_by else "passed"
        if not options["filters"] or (name == "bias" and not options["bias_filter"]):
            outcome = "off"
        elif name == "Viterbi" and pair.scores["bias_p"] <= options["F2"]:
            outcome = "not needed"
        title = name[0].upper() + name[1:]
        steps.append((title, question, f"P = {pair.scores[column]:.2g}", f"P ≤ {options[limit]:g}", outcome))
    return steps


def _later_steps(hits: Hits, pair: Pair) -> list[tuple[str, ...]]:
    hit = pair.hit
    domains = "" if hit is None else str(hit["domains"])
    found = "" if hit is None else f"E = {format_evalue(hit['evalue'])}, {hit['score']:.1f} bits"
    needs = step_rules(hits.run.parameters)
    is_included = pair.reported is not None and pair.reported["included"]
    steps = {
        ("Domains", "Can a domain be placed?", domains, "at least 1"): hit is not None,
        ("Reported", "Is it worth listing?", found, needs["reported"]): pair.reported is not None,
        ("Included", "Is it significant?", found, needs["included"]): is_included,
    }
    return [(*step, "passed" if passes else "dropped") for step, passes in steps.items()]


def _verdict_and_advice(hits: Hits, pair: Pair) -> tuple[str, str]:
    if pair.dropped_by:
        evalue = pair.scores["forward_p"] * hits.run.findings["Z"]
        meaning = "nothing of note was lost" if evalue > 1 else "it may be real. To find out, untick “Use the filters”"
        return (
            f"dropped by the {pair.dropped_by} filter.",
            f"Its Forward score alone would give an E-value of about {format_evalue(evalue)}, so {meaning}.",
        )
    if pair.hit is None:
        return (
            "passed the filters, but no domain could be placed.",
            "The likeness is spread too thinly. hmmsearch leaves such pairs out too, whatever the thresholds.",
        )
    if pair.reported is None:
        return "passed the filters, but misses the reporting threshold.", "Loosen the thresholds to see it."
    verdict = "a significant hit." if pair.reported["included"] else "reported, but too weak to be included."
    if pair.reported["reported_domains"] == 0:
        return verdict, "It is on the Hits tab, but none of its domains reaches the domain threshold alone."
    return verdict, "It is on the Hits tab. The Proteins tab shows only included domains, and the best of any overlap."
