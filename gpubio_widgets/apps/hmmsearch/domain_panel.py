"""Domain diagrams, above the figures and the alignment of the domain that was tapped."""

from collections.abc import Sequence
from html import escape

import ipywidgets
import pandas as pd

from gpubio_widgets.apps.hmmsearch import plots
from gpubio_widgets.apps.hmmsearch.session import Result
from gpubio_widgets.apps.hmmsearch.shown import bits, count, evalue
from gpubio_widgets.shell import markup
from gpubio_widgets.shell.panes import Page, PlotPane

ALIGNMENT_COLUMNS = 80
_IDENTITY = ["profile_index", "target_index", "ali_from", "ali_to"]


class DomainPanel(ipywidgets.VBox):
    def __init__(self, page: Page, name: str) -> None:
        self.pane = PlotPane(page, name, self.tap)
        self.details = ipywidgets.HTML()
        self.details.add_class("gpubio-domain")
        self._drawn: tuple[Result, Sequence[str], Sequence[int], pd.DataFrame, Sequence[int]] | None = None
        self._picked: list[int] = []
        """The domain's ``_IDENTITY``, since its row changes with the thresholds."""
        super().__init__([self.pane, self.details])

    def say(self, text: str) -> None:
        self._drawn = None
        self.details.value = ""
        self.pane.say(text)

    def show(
        self,
        result: Result,
        names: Sequence[str],
        lengths: Sequence[int],
        domains: pd.DataFrame,
        tracks: Sequence[int],
        pick_from: pd.DataFrame,
    ) -> None:
        """The tapped domain stays picked if it is in ``pick_from``; otherwise the first of those is."""
        self._drawn = result, names, lengths, domains, tracks
        kept = [label for label, *identity in pick_from[_IDENTITY].itertuples() if identity == self._picked]
        picked = next(iter([*kept, *pick_from.index]), None)
        self.pane.show(plots.diagram(names, lengths, domains, tracks, picked))
        self.details.value = "" if picked is None else details(result, picked)

    def tap(self, row: int) -> None:
        if self._drawn is None or row >= len(self._drawn[3]):
            return
        result, names, lengths, domains, tracks = self._drawn
        self._picked = domains[_IDENTITY].iloc[row].tolist()
        picked = domains.index[row]
        self.pane.refresh(plots.diagram(names, lengths, domains, tracks, picked))
        self.details.value = details(result, picked)


def details(result: Result, label: int) -> str:
    domain = result.domains.loc[label]
    domZ = result.options["domZ"] or result.funnel["reported"][domain["profile_index"]]
    figures = {
        "Bits": bits(domain["score"]),
        "Bias": bits(domain["bias"]),
        f"i-Evalue (Z = {count(result.Z)})": evalue(domain["i_evalue"]),
        f"c-Evalue (domZ = {count(domZ)})": evalue(domain["c_evalue"]),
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
        + shaded(result.hits.alignment(int(label), width=None))
    )


def shaded(alignment: str) -> str:
    """From hmmsearch's unwrapped text, without the names, which would take much of the width."""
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
