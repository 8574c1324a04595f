"""The tab that says what became of one pair of a profile and a target."""

import sys
from typing import NamedTuple

import ipywidgets
import pandas as pd

from gpubio import InputError, hmmsearch
from gpubio.runtime.errors import quoted
from gpubio.runtime.jobs.progress import Progress
from gpubio_widgets.apps.hmmsearch.session import Result
from gpubio_widgets.apps.hmmsearch.shown import PRESS_RUN, Shown, bits, evalue, rules
from gpubio_widgets.shell import controls, markup, theme
from gpubio_widgets.shell.runner import Runner

MOST_SUGGESTED = 500
MOST_NAMESAKES = 5
FILTERS = {
    "MSV": ("msv_p", "F1", "Is there a good stretch without gaps?"),
    "bias": ("bias_p", "F1", "Is it more than a similar mix of residues?"),
    "Viterbi": ("viterbi_p", "F2", "Is the best alignment with gaps good?"),
    "Forward": ("forward_p", "F3", "Are all alignments together good?"),
}
COLOURS = {"passed": theme.SKY, "dropped": theme.VERMILION}


class Fate(NamedTuple):
    scores: pd.Series
    """A row of ``stage_scores``."""
    hit: pd.Series | None
    """A row of ``Hits.table``, whatever the thresholds. None if the pair was filtered out or has no domain."""
    reported: pd.Series | None
    """That row under the thresholds in force."""


class MissingView:
    title = "Why not?"

    def __init__(self, runner: Runner, shown: Shown) -> None:
        self._runner = runner
        self._shown = shown
        self.answer = ipywidgets.HTML()
        look = {"continuous_update": False, "style": {"description_width": "initial"}}
        self.profile = ipywidgets.Combobox(description="Profile", placeholder="name or accession", **look)
        self.target = ipywidgets.Text(description="Target", placeholder="name, as after the >", **look)
        self.target.layout.flex = "1"
        for name, box in {"profile": self.profile, "target": self.target}.items():
            box.add_class(f"gpubio-ask-{name}").observe(runner.on_loop(self.draw), "value")
        self.answer.add_class("gpubio-section")
        self._boxes = ipywidgets.HBox([self.profile, self.target])
        hint = "Is a protein missing that you expected? Name it and the profile, to see which step dropped it."
        self.widget = markup.with_hint(hint, self._boxes, self.answer).add_class("gpubio-missing")

    def suggest(self, profile: str, target: str) -> None:
        self.profile.value = profile
        self.target.value = target

    def draw(self) -> None:
        result = self._shown.result
        question = self._question()
        controls.set_visible(self._boxes, result is not None)
        if result is None:
            self.answer.value = markup.hint(PRESS_RUN)
            return
        self.profile.options = [hmm.name for hmm in result.plan.profiles.hmms[:MOST_SUGGESTED]]
        self.answer.value = markup.hint("Scoring…") if all(question) else ""

        def is_wanted() -> bool:
            return result is self._shown.result and question == self._question()

        def work(progress: Progress) -> str:
            try:
                return "<br>".join(_told(result, fate) for fate in _fates(result, *question, progress))
            except InputError as error:
                return markup.error(str(error))

        def tell(answer: str) -> None:
            if is_wanted():
                self.answer.value = answer

        if all(question):
            self._runner.submit("Scoring the pair", work, tell, still_wanted=is_wanted, on_stop=lambda: tell(""))

    def _question(self) -> tuple[str, str]:
        """A whole header line may have been pasted."""
        return self.profile.value.strip(), "".join(self.target.value.strip().removeprefix(">").split()[:1])


def _fates(result: Result, profile: str, target: str, progress: Progress) -> list[Fate]:
    """Several, if names repeat."""
    plan = result.plan
    hmms = result.plan.profiles.hmms
    numbers = [
        number
        for number, hmm in enumerate(hmms)
        if profile in (hmm.name, hmm.accession, (hmm.accession or "").partition(".")[0])
    ]
    if not numbers:
        raise InputError(f"There is no profile {quoted(profile)} in {plan.profiles.name}. The Profiles tab lists them.")
    options = {
        name: result.options[name] for name in ("F1", "F2", "F3", "bias_filter", "remove_gaps", "assume_protein")
    }
    if not result.options["filters"]:
        options |= {"F1": 1, "F2": 1, "F3": 1, "bias_filter": False}
    where = {
        "device": plan.request.placement.device_here(result.options["device"]),
        "threads": result.options["threads"],
    }
    chosen = [hmms[number] for number in numbers]
    scores = hmmsearch.stage_scores(chosen, plan.request.targets, target=target, **options, **where, progress=progress)
    scores["profile_index"] = [numbers[place] for place in scores["profile_index"]]
    if scores.empty:
        raise InputError(f"{quoted(target)} has no residues, so it was not searched.")
    everything = result.hits.with_thresholds(cutoffs=None, E=sys.float_info.max).table

    def row_of(table: pd.DataFrame, pair: pd.Series) -> pd.Series | None:
        rows = table[
            (table["profile_index"] == pair["profile_index"]) & (table["target_index"] == pair["target_index"])
        ]
        return None if rows.empty else rows.iloc[0]

    pairs = (pair for _, pair in scores.head(MOST_NAMESAKES).iterrows())
    return [Fate(pair, row_of(everything, pair), row_of(result.table, pair)) for pair in pairs]


def _told(result: Result, fate: Fate) -> str:
    scores = fate.scores
    hit = fate.hit
    options = result.options
    # Rounding can put a P-value just over the limit for a pair that the search let through.
    dropped_by = scores["dropped_by"] if hit is None else ""
    steps = []
    for name, (column, limit, question) in FILTERS.items():
        outcome = "dropped" if name == dropped_by else "passed"
        if not options["filters"] or (name == "bias" and not options["bias_filter"]):
            outcome = "off"
        elif name == "Viterbi" and scores["bias_p"] <= options["F2"]:
            outcome = "not needed"
        steps.append(
            [name.replace("bias", "Bias"), question, f"P = {scores[column]:.2g}", f"P ≤ {options[limit]:g}", outcome]
        )
    found = "" if hit is None else f"E = {evalue(hit['evalue'])}, {bits(hit['score'])} bits"
    is_reported = fate.reported is not None
    needs = rules(options)
    is_included = fate.reported is not None and fate.reported["included"]
    later = [
        (
            "Domains",
            "Can a domain be placed?",
            "" if hit is None else str(hit["domains"]),
            "at least 1",
            hit is not None,
        ),
        ("Reported", "Is it worth listing?", found, needs["reported"], is_reported),
        ("Included", "Is it significant?", found, needs["included"], is_included),
    ]
    steps += [[*step, "passed" if passes else "dropped"] for *step, passes in later]
    table = pd.DataFrame(steps, columns=["Step", "Asks", "This pair", "Needs", "Outcome"])
    table.loc[table["Outcome"].eq("dropped").shift(fill_value=False).cummax(), "Outcome"] = "not reached"
    swatches = [COLOURS.get(outcome, theme.PALE) for outcome in table["Outcome"]]
    return (
        markup.headline(f"{scores['profile']} in {scores['target']}: {_verdict(dropped_by, fate)}")
        + markup.hint(_advice(result, dropped_by, fate))
        + markup.table(table, swatches=swatches)
    )


def _verdict(dropped_by: str, fate: Fate) -> str:
    if dropped_by:
        return f"dropped by the {dropped_by} filter."
    if fate.hit is None:
        return "passed the filters, but no domain could be placed."
    if fate.reported is None:
        return "passed the filters, but misses the reporting threshold."
    return "a significant hit." if fate.reported["included"] else "reported, but too weak to be included."


def _advice(result: Result, dropped_by: str, fate: Fate) -> str:
    if dropped_by:
        expected = fate.scores["forward_p"] * result.Z
        start = f"Its Forward score alone would give an E-value of about {evalue(expected)}"
        if expected > 1:
            return f"{start}, so nothing of note was lost."
        return f"{start}, so it may be real. To find out, switch the filters off."
    if fate.hit is None:
        return "The likeness is spread too thinly. hmmsearch leaves such pairs out too, whatever the thresholds."
    if fate.reported is None:
        return "Loosen the thresholds to see it."
    if fate.reported["reported_domains"] == 0:
        return "It is on the Hits tab, but none of its domains reaches the domain threshold alone."
    return "It is on the Hits tab. The Proteins tab shows only included domains, and of overlapping ones the best."
