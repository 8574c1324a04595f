"""The Hits and Proteins tabs. Each has a table, a diagram of domains, and the alignment of one domain."""

import functools
from collections.abc import Callable
from html import escape

import ipywidgets
import pandas as pd

from gpubio.hmmsearch import Hits
from gpubio_widgets import plots
from gpubio_widgets.apps.hmmsearch.state import HmmsearchState
from gpubio_widgets.apps.hmmsearch.tabs.overview import DESCRIPTION, BrowsingTab, format_bits, format_count
from gpubio_widgets.plots.base import Figure, distinct_labels, shortened
from gpubio_widgets.plots.hmmsearch.proteins import format_evalue, proteins_of
from gpubio_widgets.shell import Column, Kept, Page, PlotPane, SortableTable, markup

ALIGNMENT_COLUMNS = 80
ARCHITECTURES_IN_THE_MENU = 300
ONE_OF_EACH = "one of each"  # no architecture has a blank without a + or a ×
ALL_PROTEINS = "all proteins"
_PAIR = ["profile_index", "target_index"]
_DOMAIN = [*_PAIR, "ali_from", "ali_to"]


class DomainPanel(ipywidgets.VBox):
    """A diagram of domains, above the scores and the alignment of the one that is outlined."""

    def __init__(self, page: Page, state: HmmsearchState, name: str, on_tap: Callable[[int], object]) -> None:
        """``on_tap`` gets the index of the protein whose domain was tapped."""
        self._state = state
        self._on_tap = on_tap
        self._diagram = PlotPane(page, name, self._tap)
        self._details = ipywidgets.HTML().add_class("gpubio-domain").add_class("gpubio-section")
        self._draw: Callable[..., Figure] | None = None
        self._tapped: list[int] = []
        """The tapped domain's profile, target and ends, since its row changes with the thresholds."""
        super().__init__([self._diagram, self._details])

    def say(self, text: str) -> None:
        self._draw = None
        self._details.value = ""
        self._diagram.say(text)

    def show(self, draw: Callable[..., Figure], candidates: pd.DataFrame) -> None:
        """Outline the tapped domain if it is among the ``candidates``, and otherwise the first of those."""
        self._draw = draw
        tapped = [row for row, *identity in candidates[_DOMAIN].itertuples() if identity == self._tapped]
        selected = next(iter([*tapped, *candidates.index]), None)
        self._diagram.show(draw(selected=selected))
        self._details.value = "" if selected is None else _details(self._state.hits, selected)

    def _tap(self, row: int) -> None:
        hits = self._state.result
        if self._draw is None or hits is None or row not in hits.domains.index:
            return
        self._tapped = hits.domains.loc[row, _DOMAIN].tolist()
        self._diagram.update(self._draw(selected=row))
        self._details.value = _details(hits, row)
        self._on_tap(hits.domains["target_index"][row])


class HitsTab(BrowsingTab):
    title = "Hits"

    def __init__(self, page: Page, state: HmmsearchState) -> None:
        super().__init__(page, state)
        columns = [
            Column("target", "Target"),
            Column("profile", "Profile"),
            Column("evalue", "E-value", format_evalue),
            Column("score", "Bits", format_bits, largest_first=True),
            Column("bias", "Bias", format_bits, largest_first=True),
            Column("reported_domains", "Domains", format_count, largest_first=True),
            Column("profile_coverage", "Coverage", "{:.0%}".format, largest_first=True),
            Column("included", "Included", lambda included: "yes" if included else "no"),
            DESCRIPTION,
        ]
        searched = ["target", "profile", "accession", "description"]
        self.table = SortableTable(
            page, columns, searched, on_tap=self._pick_hit, on_change=self.redraw, sort_by="evalue"
        )
        self._text = ipywidgets.HTML().add_class("gpubio-section")
        self._rows: Kept[pd.DataFrame] = Kept()
        self._panel = DomainPanel(page, state, "hit", lambda _target: None)
        self.body.children = [self.table.add_class("gpubio-described"), self._text, self._panel]

    def why_empty(self) -> str:
        if self.state.result is not None and self.state.result.table.empty:
            return "Nothing reaches the thresholds. The Funnel tab shows where the pairs were lost."
        return super().why_empty()

    def forget(self) -> None:
        self._rows = Kept()
        super().forget()

    def draw(self) -> None:
        hits = self.state.hits
        self.table.fill(self._rows.get(hits, lambda: _listed(hits)))
        tapped = [row for row, *pair in self.table.visible[_PAIR].itertuples() if pair == self._tapped]
        row = self._mark(next(iter(tapped), None))
        if row is None:
            self._text.value = ""
            self._panel.say("No hit has that text in its target, profile, accession or description.")
        else:
            self._draw_protein(hits, hits.table.loc[row])

    def _draw_protein(self, hits: Hits, hit: pd.Series) -> None:
        domains = hits.domains[hits.domains["target_index"] == hit["target_index"]]
        own = domains[domains["profile_index"] == hit["profile_index"]]
        text = markup.headline(hit["target"], shortened(hit["description"], 80))
        if own.empty:
            text += markup.headline(
                f"No single {hit['profile']} domain reaches the threshold,", "though the target as a whole does."
            )
        if domains.empty:
            self._panel.say("")
        else:
            text += markup.hint("Each profile that matches it has a line. Tap a domain for its alignment.")
            choice = {"target": hit["target_index"], "profile": hit["profile_index"]}
            best_first = own.sort_values("score", ascending=False, kind="stable")
            self._panel.show(functools.partial(plots.hmmsearch.domains, hits, **choice), best_first)
        self._text.value = text

    def _pick_hit(self, row: int) -> None:
        """The hit is remembered by its profile and target, since its row changes with the thresholds."""
        self._pick(self.table.visible.loc[row, _PAIR].tolist())


class ProteinsTab(BrowsingTab):
    title = "Proteins"

    def __init__(self, page: Page, state: HmmsearchState) -> None:
        super().__init__(page, state)
        columns = [
            Column("target", "Protein"),
            Column("architecture", "Architecture"),
            Column("alike", "Alike", format_count, largest_first=True),
            Column("target_length", "Length", format_count, largest_first=True),
            Column("score", "Bits", format_bits, largest_first=True),
            DESCRIPTION,
        ]
        searched = ["target", "architecture", "description"]
        self.table = SortableTable(
            page, columns, searched, on_tap=self._pick, on_change=self.redraw, size=8, sort_by="alike"
        )
        self._menu = ipywidgets.Dropdown(description="Show", tooltip="An architecture is a protein's domains in order.")
        self._menu.style.description_width = "initial"
        self._menu.observe(page.runner.on_loop(self._choose), "value")
        self.table.pager.children = [self._menu, *self.table.pager.children]
        self._chosen = ONE_OF_EACH
        self._listed: tuple[object, ...] = ()
        self._panel = DomainPanel(page, state, "proteins", self._follow_the_diagram)
        hint = "Of two included domains that overlap, the higher score is drawn. Tap a domain for its alignment."
        self.body.children = [self.table.add_class("gpubio-described"), markup.with_hint(hint), self._panel]

    def why_empty(self) -> str:
        if self.state.result is not None and proteins_of(self.state.result).table.empty:
            return "No domain is strong enough to be included."
        return super().why_empty()

    def forget(self) -> None:
        self._chosen = ONE_OF_EACH
        self._listed = ()
        super().forget()

    def draw(self) -> None:
        hits = self.state.hits
        resolved, proteins = proteins_of(hits)
        if self._listed != (hits, self._chosen, self.table.pager.find.value):
            self._list_architectures(proteins)
            self.table.fill(self._chosen_among(self.table.pager.found(proteins)))
            self._listed = (hits, self._chosen, self.table.pager.find.value)
        target = self._mark(self._tapped)
        if target is None:
            self._panel.say("None of these has that text in its name, architecture or description.")
            return
        draw = functools.partial(plots.hmmsearch.architectures, hits, targets=self.table.visible.index.tolist())
        self._panel.show(draw, hits.domains.loc[resolved["domains_row"][resolved["target_index"] == target]])

    def _chosen_among(self, proteins: pd.DataFrame) -> pd.DataFrame:
        """The filter comes first, so that it finds a protein which is not the best of its architecture."""
        if self._chosen == ONE_OF_EACH:
            return proteins.drop_duplicates("architecture")
        return proteins if self._chosen == ALL_PROTEINS else proteins[proteins["architecture"] == self._chosen]

    def _list_architectures(self, proteins: pd.DataFrame) -> None:
        kinds = proteins.drop_duplicates("architecture")
        listed = kinds.head(ARCHITECTURES_IN_THE_MENU)
        labels = distinct_labels(listed["architecture"], 70)
        stops = {
            ONE_OF_EACH: f"One of each architecture ({len(kinds):,})",
            ALL_PROTEINS: f"All proteins ({len(proteins):,})",
        }
        for label, kind in zip(labels, listed.itertuples(), strict=True):
            stops[kind.architecture] = f"{label} ({kind.alike:,})"
        if self._chosen not in stops:
            self._chosen = ONE_OF_EACH
        self._menu.options = [(label, stop) for stop, label in stops.items()]
        self._menu.value = self._chosen

    def _choose(self) -> None:
        if self._menu.value != self._chosen:
            self._chosen = self._menu.value
            self.redraw()

    def _follow_the_diagram(self, target: int) -> None:
        self._tapped = target
        self._mark(target)


def _is_scan(hits: Hits) -> bool:
    return hits.run.parameters.get("program") == "hmmscan"


def _listed(hits: Hits) -> pd.DataFrame:
    """What a scan finds are families, so it is those that are described."""
    if not _is_scan(hits):
        return hits.table
    return hits.table.assign(description=hits.table["profile_index"].map(hits.funnel["profile_description"]))


def _details(hits: Hits, row: int) -> str:
    domain = hits.domains.loc[row]
    query = "target_index" if _is_scan(hits) else "profile_index"
    domZ = hits.run.parameters["domZ"] or (hits.table[query] == domain[query]).sum()
    figures = {
        "Bits": format_bits(domain["score"]),
        "Bias": format_bits(domain["bias"]),
        f"i-Evalue (Z = {format_count(hits.run.findings['Z'])})": format_evalue(domain["i_evalue"]),
        f"c-Evalue (domZ = {format_count(domZ)})": format_evalue(domain["c_evalue"]),
        "Residues": f"{domain['ali_from']}–{domain['ali_to']} of {domain['target_length']}",
        "Profile positions": f"{domain['profile_from']}–{domain['profile_to']} of {domain['profile_length']}",
    }
    standing = "included" if domain["included"] else "reported, but too weak to be included"
    key = (
        "The i-Evalue (independent) is for this domain alone. Domain thresholds test the c-Evalue (conditional), which "
        "takes the protein as a true hit. Below, dark is identical, light is similar, and confidence runs from 0 to *."
    )
    return (
        markup.headline(
            f"{domain['profile']} in {domain['target']}", f"Domain {domain['domain']} of {domain['of']}, {standing}."
        )
        + markup.table(pd.DataFrame([figures]))
        + markup.hint(key)
        + shaded(hits.alignment(int(row), width=None))
    )


def shaded(alignment: str) -> str:
    """Turn hmmsearch's unwrapped alignment into HTML, without the names, which would take much of the width."""
    above, between, below, last = alignment.rstrip("\n").split("\n")[-4:]
    node, consensus, _ = above.split()[-3:]
    position, residues, _ = below.split()[-3:]
    matches = between[-len(residues) :]
    confidence = last.split()[0]
    blocks = []
    for start in range(0, len(residues), ALIGNMENT_COLUMNS):
        part = slice(start, start + ALIGNMENT_COLUMNS)
        first_node = int(node) + start - consensus[:start].count(".")
        first_position = int(position) + start - residues[:start].count("-")
        blocks.append(
            f"profile {first_node:>6} {escape(consensus[part])}\n"
            f"protein {first_position:>6} {''.join(map(_marked, residues[part], matches[part]))}\n"
            f"confidence     {escape(confidence[part])}"
        )
    return '<pre class="gpubio-alignment">' + "\n\n".join(blocks) + "</pre>"


def _marked(residue: str, match: str) -> str:
    if match == " ":
        return escape(residue)
    return f'<span class="gpubio-{"similar" if match == "+" else "identical"}">{escape(residue)}</span>'
