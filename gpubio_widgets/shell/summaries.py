"""The words above the tabs, which follow from an app's state alone."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from gpubio.runtime.errors import duration
from gpubio.runtime.jobs.limits import Estimate
from gpubio.runtime.notes import warning
from gpubio_widgets.shell import markup
from gpubio_widgets.shell.request import JobSettings
from gpubio_widgets.shell.state import Planned, State, Summary

CONTROLS_CHANGED = "The controls have changed."

_KEYWORD_WITH_VALUE = re.compile(
    r"(?P<verb>\b(?:pass|give|use|set|add|try) )?`?\b(?P<name>\w+)="
    r"(?P<value>\"[^\"]*\"|'[^']*'|-?\d+(?:\.\d+)?(?:e[-+]?\d+)?\b|\w+|\.\.\.)`?",
    re.IGNORECASE,
)
# A keyword that is also an ordinary word counts only in backticks, before its own flag, or where a message starts
# with it and its value.
_KEYWORD_ALONE = re.compile(
    r"`\w+`|\b(\w+)(?= \(--\1\b)|^\w+(?= (?:is|names|has|holds) ')"
    r"|(?<![\w'\"/.=-])[a-z]+(?:_[a-z0-9]+)+(?![\w'\"/=]|\.\w)"
)
_FLAG = re.compile(r" \(--(?P<name>[\w-]+)[^)]*\)")


class Wording:
    """Rewords gpubio's messages, so that they name an app's controls in place of Python keywords and command flags."""

    def __init__(self) -> None:
        self.labels: dict[str, str] = {}
        """The label of each keyword's control."""
        self._stops: dict[str, dict[str, str]] = {}

    def add(self, keyword: str, label: str, stops: Iterable[Any] = ()) -> None:
        """``stops`` are the ``options`` of a menu, in which a pair holds the words for a value and the value."""
        self.labels[keyword] = label
        self._stops[keyword] = {str(stop[1]): stop[0] for stop in stops if isinstance(stop, tuple)}

    def __call__(self, text: str) -> str:
        text = _KEYWORD_ALONE.sub(self._alone, _KEYWORD_WITH_VALUE.sub(self._with_value, text))
        return _FLAG.sub(self._flag, text)

    def _with_value(self, found: re.Match[str]) -> str:
        name = found["name"]
        if name not in self.labels:
            return found[0]
        label = f"“{self.labels[name]}”"
        value = found["value"].strip("\"'")
        value = self._stops.get(name, {}).get(value, value)
        if not found["verb"]:
            return label if value in ("True", "...") else f"{label} at {value}"
        advice = {"True": f"tick {label}", "False": f"untick {label}", "...": f"set {label}"}
        words = advice.get(value, f"set {label} to {value}")
        return words[0].upper() + words[1:] if found["verb"][0].isupper() else words

    def _alone(self, found: re.Match[str]) -> str:
        name = found[0].strip("`")
        return f"“{self.labels[name]}”" if name in self.labels else found[0]

    def _flag(self, found: re.Match[str]) -> str:
        """A flag becomes its control's label, unless the sentence has named that already."""
        label = self.labels.get(found["name"].replace("-", "_"))
        sentence = found.string[: found.start()].rpartition(". ")[2]
        return "" if label is None or f"“{label}”" in sentence else f" (“{label}”)"


def summary_html(
    state: State[Any], labels: Mapping[str, str], reword: Callable[[str], str], cleared: Sequence[str]
) -> str:
    """``labels`` gives each keyword's control. ``cleared`` names the controls that were cleared with their data set."""
    summary = _summary(state, labels)
    hints = list(summary.hints)
    if cleared:
        hints.append(f"Cleared along with the previous data: {', '.join(cleared)}.")
    headline = markup.headline(summary.headline) if summary.headline else ""
    notes = markup.notes(map(reword, summary.notes))
    return headline + "".join(markup.hint(reword(hint)) for hint in hints if hint) + notes


def is_behind(state: State[Any], shows_result: bool = True, is_live: bool = False) -> bool:
    """Whether a tab shows the answer to something other than what the controls ask."""
    if state.running is not None:
        return shows_result and not is_live and state.is_out_of_date
    if state.outcome is not None and (shows_result or not state.is_out_of_date):
        return state.is_out_of_date
    if state.planned is not None:
        return not state.is_asked_for(state.planned.request)
    return state.data_request is not None and not state.data_request.reads_the_same_as(state.request)


def describe_estimate(estimate: Estimate, job: JobSettings) -> str:
    """A job's size and time in a sentence. The time is that on this machine."""
    if not job.has_cluster:
        return f"{estimate}."
    return f"{estimate.size}, on the cluster. This machine alone would take about {duration(estimate.seconds)}."


def _summary(state: State[Any], labels: Mapping[str, str]) -> Summary:
    running = state.running
    outcome = state.outcome
    planned = state.planned
    if running is not None:
        offer = _offer(state, running.planned, "")
        changed = "" if state.is_asked_for(running.request) else "The controls have changed since this run began."
        return offer._replace(hints=[*offer.hints, changed])
    if outcome is not None and not state.is_out_of_date:
        summary = state.describe_outcome(outcome)
        stopped = "The run was cancelled, and the tabs show what it had finished." if outcome.is_partial else ""
        notes = list(summary.notes)
        if edited := _labels_of(outcome.request.edited_inputs(), labels):
            notes.append(warning(f"{edited} changed on the disk after this result was made. Run reads it again."))
        return summary._replace(hints=[*summary.hints, stopped], notes=notes)
    offer = Summary("")
    if planned is not None and planned.request == state.request:
        offer = _offer(state, planned, _advice(planned))
    if not is_behind(state):
        return offer
    if outcome is None:
        return Summary(CONTROLS_CHANGED, offer.hints, offer.notes)
    changes = state.request.changes_from(outcome.request) if state.request else set()
    # A control that only came into view, or was hidden, has not been touched.
    touched = changes & state.request.question.keys() & outcome.request.question.keys() if state.request else set()
    names = _labels_of(touched or changes, labels)
    before = f"The tabs still show what came before{f' the change to {names}' if names else ''}."
    return Summary(CONTROLS_CHANGED, [before, *offer.hints], offer.notes)


def _labels_of(keywords: set[str], labels: Mapping[str, str]) -> str:
    return ", ".join(f"“{label}”" for name, label in labels.items() if name in keywords)


def _offer(state: State[Any], planned: Planned, advice: str) -> Summary:
    summary = state.describe_plan(planned)
    size = "" if planned.estimate is None else describe_estimate(planned.estimate, planned.request.job)
    return summary._replace(hints=[*summary.hints, f"{size} {advice}".strip()])


def _advice(planned: Planned) -> str:
    """This machine's free memory says nothing about a cluster."""
    fits = planned.estimate is None or planned.estimate.fits or planned.request.job.has_cluster
    return "Press Run." if fits else "That is more memory than is free."
