"""The tabs about the search as a whole: its profiles, its funnel of filters, and its downloads."""

import re
from collections.abc import Callable
from typing import Any

import ipywidgets
import numpy as np
import pandas as pd

from gpubio import InputError
from gpubio_widgets import plots
from gpubio_widgets.apps.hmmsearch.state import HmmsearchState, options_of
from gpubio_widgets.plots.base import shortened
from gpubio_widgets.plots.hmmsearch.profiles import FUNNEL_STEPS, POSITIONS_PER_LINE, funnel_of_totals
from gpubio_widgets.shell import (
    Column,
    Export,
    ExportTab,
    Page,
    PlotPane,
    SortableTable,
    Tab,
    controls,
    markup,
    table_export,
)

POSITIONS_IN_VIEW = 4 * POSITIONS_PER_LINE
DESCRIPTION = Column("description", "Description", lambda text: shortened(text, 200))
format_bits = "{:.1f}".format
format_count = "{:,.0f}".format


class BrowsingTab(Tab[HmmsearchState]):
    """A tab whose figure follows its table, so that the two are never about different rows."""

    table: SortableTable
    _tapped: object = None
    """What identifies the row that was last tapped."""

    def forget(self) -> None:
        """Drop the filter and the choice, which were about another data set."""
        self.table.pager.find.value = ""
        self.table.fill(pd.DataFrame())
        self._tapped = None
        self.redraw()

    def _pick(self, row: object) -> None:
        self._tapped = row
        self.redraw()

    def _mark(self, wanted: Any, *, or_first: bool = True) -> int | None:
        """Shade this row if it is in view, and otherwise the first. Return the label of the row that is shaded."""
        labels = self.table.visible.index.tolist()
        label = wanted if wanted in labels else labels[0] if labels and or_first else None
        self.table.mark(label)
        return label


class ProfilesTab(BrowsingTab):
    title = "Profiles"
    shows_result = False

    def __init__(self, page: Page, state: HmmsearchState) -> None:
        super().__init__(page, state)
        columns = [
            Column("profile", "Profile"),
            Column("accession", "Accession"),
            Column("length", "Length", format_count, largest_first=True),
            Column("gathering", "GA, bits", lambda bits: "" if np.isnan(bits) else format_bits(bits), True),
            DESCRIPTION,
        ]
        searched = ["profile", "accession", "description"]
        self.table = SortableTable(page, columns, searched, on_tap=self._pick, on_change=self.redraw, size=12)
        self._text = ipywidgets.HTML().add_class("gpubio-section")
        self._first = ipywidgets.BoundedIntText(1, min=1, description="From position", step=POSITIONS_PER_LINE)
        self._first.style.description_width = "initial"
        self._first.layout.width = "200px"
        self._logo = PlotPane(page, "logo")
        self._drawn: int | None = None
        self.redraw_on(self._first)
        self.body.children = [self.table.add_class("gpubio-described"), self._text, self._first, self._logo]

    def depends_on(self) -> tuple[object, ...]:
        return (self.state.data,)

    def forget(self) -> None:
        self._drawn = None
        super().forget()

    def draw(self) -> None:
        profiles = self.state.data.profiles
        self.table.fill(profiles.table)
        index = self._mark(self._tapped)
        if index != self._drawn:
            self._drawn = index
            self._first.value = 1
        controls.set_visible(self._first, index is not None and profiles.hmms[index].M > POSITIONS_IN_VIEW)
        if index is None:
            self._text.value = ""
            self._logo.say("No profile has that text in its name, accession or description.")
            return
        hmm = profiles.hmms[index]
        self._first.max = hmm.M
        hint = (
            "A tall stack is a conserved position, and its letters share it by probability. Tap another profile above."
        )
        self._text.value = markup.headline(hmm.name, hmm.description or "") + markup.hint(hint)
        first = self._first.value
        self._logo.show(plots.hmmsearch.logo(profiles, profile=index, first=first, positions=POSITIONS_IN_VIEW))

    def export_logo(self) -> Export:
        state = self.state
        if state.data_request is None or not state.data_request.reads_the_same_as(state.request):
            raise InputError("There is no logo, since the file in “Profiles” has not been read.")
        hmm = state.data.profiles.hmms[self._drawn or 0]
        name = re.sub(r"[^\w-]", "_", hmm.name)[:60]
        return f"{name}_logo.svg", lambda path: plots.save(plots.hmmsearch.logo(hmm, positions=hmm.M), path)


class FunnelTab(BrowsingTab):
    title = "Funnel"

    def __init__(self, page: Page, state: HmmsearchState) -> None:
        super().__init__(page, state)
        steps = [
            Column(step, name.removesuffix(" filter"), format_count, largest_first=True)
            for step, (name, _) in FUNNEL_STEPS.items()
        ]
        columns = [Column("profile", "Profile"), *steps, DESCRIPTION._replace(name="profile_description")]
        searched = ["profile", "accession", "profile_description"]
        self.table = SortableTable(
            page, columns, searched, on_tap=self._toggle, on_change=self.redraw, size=12, sort_by="included"
        )
        self._funnel = PlotPane(page, "funnel")
        self._text = ipywidgets.HTML()
        self.body.children = [self._funnel, self._text, self.table.add_class("gpubio-described")]

    def depends_on(self) -> tuple[object, ...]:
        return self.state.outcome, self.state.running, self.state.early.get("funnel")

    def why_empty(self) -> str:
        return super().why_empty() if self.state.running is None else ""

    def draw(self) -> None:
        running = self.state.running
        controls.set_visible(self.table, running is None)
        if running is not None:
            totals = running.early.get("funnel", pd.Series({"pairs": 0}))
            title = "The pairs that have passed each step so far"
            self._funnel.update(funnel_of_totals(totals, options_of(running.request), title))
            self._text.value = markup.hint("The widths are logarithmic.")
            return
        hits = self.state.hits
        self.table.fill(hits.funnel)
        self._funnel.show(plots.hmmsearch.funnel(hits, profile=self._mark(self._tapped, or_first=False)))
        times = ", ".join(f"{stage} {seconds:.2f}" for stage, seconds in hits.run.seconds.items())
        hint = "The widths are logarithmic. Tap a profile for its own funnel, and tap it again for all."
        self._text.value = markup.hint(hint) + markup.hint(f"Seconds: {times}.")

    def _toggle(self, profile: int) -> None:
        self._pick(None if profile == self._tapped else profile)


def export_tab(page: Page, state: HmmsearchState, profiles_tab: ProfilesTab) -> ExportTab:
    hits: Callable[[], Any] = state.need_result
    exports: dict[str, Callable[[], Export]] = {
        "Everything (zip)": lambda: ("hmmsearch_result", hits().save),
        "Hits": lambda: table_export("hits", hits().table),
        "Domains": lambda: table_export("domains", hits().domains),
        "By protein": lambda: ("proteins.tsv", hits().write_by_protein),
        "By protein (GFF3)": lambda: ("proteins.gff3", hits().write_by_protein),
        "Funnel": lambda: table_export("funnel", hits().funnel),
        "tblout": lambda: ("hits.tbl", hits().write_tblout),
        "domtblout": lambda: ("hits.domtbl", hits().write_domtblout),
        "Report": lambda: ("hmmsearch.txt", hits().write_report),
        "Alignment (Stockholm)": lambda: ("hits.sto", hits().write_alignment),
        "Rounds": lambda: table_export("rounds", hits().rounds),
        "Last profile (HMM)": lambda: ("family.hmm", hits().write_profiles),
        "Logo (SVG)": profiles_tab.export_logo,
    }
    remark = (
        "tblout, domtblout, the report and the alignment are in HMMER's own formats. All follow the thresholds, "
        "and the logo is the one on the Profiles tab. By protein, E-values count the profiles, as hmmscan's do."
    )

    def is_offered(label: str) -> bool:
        if label in ("Rounds", "Last profile (HMM)"):
            return state.program == "jackhmmer"
        return not (label == "Alignment (Stockholm)" and state.program == "scan")

    return ExportTab(page, state, exports, remark, is_offered=is_offered)
