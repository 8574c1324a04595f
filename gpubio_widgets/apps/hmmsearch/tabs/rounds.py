"""The tab that shows which relatives each round of jackhmmer found."""

import ipywidgets
import pandas as pd

from gpubio.hmmsearch import IteratedHits
from gpubio_widgets import plots
from gpubio_widgets.apps.hmmsearch.controls import PROGRAMS
from gpubio_widgets.apps.hmmsearch.state import HmmsearchState
from gpubio_widgets.apps.hmmsearch.tabs.overview import DESCRIPTION, BrowsingTab, format_count
from gpubio_widgets.plots.base import distinct_labels
from gpubio_widgets.plots.hmmsearch.iterations import colour_of_round, relatives_by_round
from gpubio_widgets.plots.hmmsearch.proteins import format_evalue
from gpubio_widgets.shell import Column, Page, PlotPane, SortableTable, controls, counted, markup


def _evalue_if_reported(evalue: float) -> str:
    return "not reported" if pd.isna(evalue) else format_evalue(evalue)


class RoundsTab(BrowsingTab):
    title = "Rounds"

    def __init__(self, page: Page, state: HmmsearchState) -> None:
        super().__init__(page, state)
        columns = [
            Column("joined", "From round", format_count, largest_first=True, swatch=colour_of_round),
            Column("target", "Relative"),
            Column("first", "E in round 1", _evalue_if_reported),
            Column("last", "E in the last", _evalue_if_reported),
            DESCRIPTION,
        ]
        self.table = SortableTable(
            page, columns, ["target", "description"], on_tap=self._pick, on_change=self.redraw, size=8, sort_by="joined"
        )
        self._query = ipywidgets.Dropdown(description="Query", style={"description_width": "initial"})
        self._query.observe(page.runner.on_loop(self._choose), "value")
        self._chosen = 0
        self._listed: tuple[object, ...] = ()
        self._text = ipywidgets.HTML()
        self._plot = PlotPane(page, "rounds", self._find)
        self.body.children = [self._query, self._text, self._plot, self.table.add_class("gpubio-described")]

    def why_empty(self) -> str:
        state = self.state
        if not isinstance(state.result, IteratedHits) and state.program != "jackhmmer":
            return f"To search round by round, set “Analysis” to “{PROGRAMS['jackhmmer']}”."
        return super().why_empty()

    def forget(self) -> None:
        self._chosen = 0
        self._listed = ()
        super().forget()

    def draw(self) -> None:
        hits = self.state.hits
        assert isinstance(hits, IteratedHits)
        is_new = self._listed != (hits, self._chosen)
        if is_new:
            names = distinct_labels(hits.funnel["profile"], 60)
            self._query.options = [(name, index) for index, name in enumerate(names)]
            self._query.value = self._chosen
            controls.set_visible(self._query, len(names) > 1)
            steps = hits.rounds[hits.rounds["query_index"] == self._chosen]
            self._text.value = _progress(steps)
            self.table.fill(_relatives(relatives_by_round(hits, self._chosen), len(steps)))
            self._listed = (hits, self._chosen)
        selected = self._mark(self._tapped)
        figure = plots.hmmsearch.rounds(hits, query=self._chosen, selected=selected)
        (self._plot.show if is_new else self._plot.update)(figure)

    def _find(self, target: int) -> None:
        """A relative that is tapped in the figure may be on another page of the table."""
        hits = self.state.result
        if isinstance(hits, IteratedHits) and target not in self.table.visible.index:
            rows = relatives_by_round(hits, self._chosen)
            self.table.pager.find.value = next(iter(rows["target"][rows["target_index"] == target]), "")
        self._pick(target)

    def _choose(self) -> None:
        if self._query.value not in (None, self._chosen):
            self._chosen = self._query.value
            self._pick(None)


def _progress(steps: pd.DataFrame) -> str:
    rounds = counted(len(steps), "round")
    ending = f"Converged after {rounds}." if steps["converged"].iloc[-1] else f"Stopped after {rounds}, unconverged."
    counts = ", ".join(f"{step.included:,} ({step.new:,} new)" for step in steps.itertuples())
    hint = (
        "The first round searches with the sequence alone, and each later one with a profile of what the round before "
        "included. Hits, Proteins and Funnel show the last round. Tap a point or a row to follow one relative."
    )
    return markup.headline(ending, f"Included, round by round: {counts}.") + markup.hint(hint)


def _relatives(by_round: pd.DataFrame, last: int) -> pd.DataFrame:
    rows = by_round.set_index("target_index")
    evalues = {name: rows["evalue"][rows["round"] == number] for name, number in {"first": 1, "last": last}.items()}
    newcomers = rows[rows["round"] == rows["joined"]]
    return newcomers.assign(**{name: column.reindex(newcomers.index) for name, column in evalues.items()})
