"""The tab in which rules are edited."""

import dataclasses
import re
from collections.abc import Callable

import ipywidgets

from gpubio import InputError, pbn
from gpubio_widgets.apps.pbn.session import EDITED
from gpubio_widgets.apps.pbn.shown import Shown
from gpubio_widgets.shell import markup
from gpubio_widgets.shell.runner import Runner

HINT = (
    'One rule a line: "target, expression", with ! for not, & for and, | for or. To make a node probabilistic, give '
    'it several lines that each end in a probability: "a, b & c, 0.9" and "a, a, 0.1".'
)
ASSA_HINT = "These rules are in ASSA-PBN's format instead, which keeps the file's update and noise."


class RulesView:
    title = "Rules"

    def __init__(self, runner: Runner, shown: Shown, use: Callable[[pbn.Model, str], object]) -> None:
        self._runner = runner
        self._shown = shown
        self._use = use
        self._written_from: pbn.Model | None = None
        self.text = ipywidgets.Textarea(rows=18, layout={"width": "auto"}).add_class("gpubio-editor")
        self.button = ipywidgets.Button(description="Apply", button_style="primary")
        self.button.on_click(runner.on_loop(self._apply))
        self.verdict = ipywidgets.HTML()
        self.widget = markup.with_hint(HINT, self.text, self.button, self.verdict)

    def draw(self) -> None:
        if (plan := self._shown.plan) is not None and plan.model is not self._written_from:
            model = plan.model
            has_settings = model._perturbation is not None or model._update is not None or bool(model._non_perturbed)
            self.text.value = model.to_text("assa" if has_settings else "bnet")
            self.verdict.value = markup.hint(ASSA_HINT) * has_settings
            self._written_from = model

    def _apply(self) -> None:
        text = self.text.value + "\n"  # so that one line is never taken for a path
        self._runner.submit("Reading the rules", lambda _: _read(text), lambda outcome: self._has_read(text, outcome))

    def _has_read(self, text: str, outcome: pbn.Model | InputError) -> None:
        if isinstance(outcome, InputError):
            self.verdict.value = markup.error(str(outcome)) + _line_at_fault(text, str(outcome))
            return
        name = self._written_from.name.removesuffix(EDITED) if self._written_from else "rules"
        self._written_from = dataclasses.replace(outcome, name=name + EDITED)
        self.verdict.value = markup.hint(f"Applied. {self._written_from!r}.") + markup.notes(outcome.notes)
        self._use(self._written_from, text)


def _read(text: str) -> pbn.Model | InputError:
    try:
        return pbn.read_model(text)
    except InputError as error:
        return error


def _line_at_fault(text: str, message: str) -> str:
    """The box has no line numbers, so the line is quoted."""
    lines = text.split("\n")
    found = re.search(r"\bline ([\d,]*\d)", message)
    number = int(found[1].replace(",", "")) if found else 0
    return markup.code(f"{number}: {lines[number - 1]}") if 0 < number <= len(lines) else ""
