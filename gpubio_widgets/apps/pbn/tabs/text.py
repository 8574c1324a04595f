"""The tabs that hold text and files: the editor of the rules, and the export."""

import dataclasses
import functools
import re
from collections.abc import Callable

import ipywidgets

from gpubio import InputError, pbn
from gpubio_widgets.apps.pbn.controls import EDITED
from gpubio_widgets.apps.pbn.state import PbnState
from gpubio_widgets.shell import Export, ExportTab, Page, Tab, markup, table_export

HINT = (
    'Write one rule on each line, as "target, expression", with ! for not, & for and, and | for or. To make a node '
    'probabilistic, give it several lines that each end in a probability, such as "a, b & c, 0.9" and "a, a, 0.1".'
)
ASSA_HINT = "These rules are in ASSA-PBN's format instead, which keeps the file's update and noise."


class RulesTab(Tab[PbnState]):
    title = "Rules"
    shows_result = False

    def __init__(self, page: Page, state: PbnState, use: Callable[[pbn.Model, str], object]) -> None:
        """``use`` gets the edited network and its text."""
        super().__init__(page, state)
        self._use = use
        self._written_from: pbn.Model | None = None
        self._editor = ipywidgets.Textarea(placeholder="target, expression", rows=18, layout={"width": "auto"})
        self._editor.add_class("gpubio-editor")
        button = ipywidgets.Button(description="Apply", button_style="primary")
        button.on_click(page.runner.on_loop(lambda: page.runner.start(self._apply())))
        self._verdict = ipywidgets.HTML()
        self.body.children = [ipywidgets.HTML(markup.hint(HINT)), self._editor, button, self._verdict]

    def depends_on(self) -> tuple[object, ...]:
        return (self.state.data,)

    def why_empty(self) -> str:
        return ""

    def draw(self) -> None:
        model = self.state.data
        if model is not None and model is not self._written_from:
            self._editor.value = model.to_text("assa" if model.settings else "bnet")
            self._verdict.value = markup.hint(ASSA_HINT) if model.settings else ""
            self._written_from = model

    async def _apply(self) -> None:
        rules = self._editor.value + "\n"  # so that one line is never taken for a path
        try:
            model = await self.page.runner.perform("Reading the rules", lambda _: pbn.read_model(rules))
        except InputError as error:
            self._verdict.value = markup.error(self.page.runner.reword(str(error))) + _line_at_fault(rules, str(error))
            return
        name = self._written_from.name.removesuffix(EDITED) if self._written_from else "rules"
        self._written_from = dataclasses.replace(model, name=name + EDITED)
        self._verdict.value = markup.hint(f"Applied. {self._written_from!r}.") + markup.notes(model.notes)
        self._use(self._written_from, rules)


def _line_at_fault(rules: str, message: str) -> str:
    """The editor has no line numbers, so the line is quoted."""
    lines = rules.split("\n")
    found = re.search(r"\bline ([\d,]*\d)", message)
    number = int(found[1].replace(",", "")) if found else 0
    return markup.code(f"{number}: {lines[number - 1]}") if 0 < number <= len(lines) else ""


def export_tab(page: Page, state: PbnState) -> ExportTab:
    def saved_steady_state() -> Export:
        result = state.need_result().result
        assert result is not None
        return "pbn_result", result.save

    def table_of(function: Callable[..., pbn.Result], tab: str) -> Export:
        result = state.result_of(function)
        if result is None:
            raise InputError(f"Open the tab “{tab}” first. It has no result for the controls as they stand.")
        return table_export(result.kind, result.table)

    def rules() -> Export:
        if state.request is None or not state.request.reads_the_same_as(state.data_request):
            raise InputError("The network under “Model” has not been read.")
        return "network.bnet", state.data.write

    exports: dict[str, Callable[[], Export]] = {
        "Steady state (zip)": saved_steady_state,
        "Probabilities": lambda: table_export("steady_state", state.need_result().table),
        "Screen": functools.partial(table_of, pbn.screen, "Screen"),
        "Time course": functools.partial(table_of, pbn.time_course, "Time course"),
        "Attractors": functools.partial(table_of, pbn.attractors, "Attractors"),
        "Rules": rules,
    }
    return ExportTab(page, state, exports, "The rules are BoolNet's text, without the clamps.")
