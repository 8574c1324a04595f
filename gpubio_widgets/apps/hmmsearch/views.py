"""The tabs that show the profiles, the funnel and the hits."""

import itertools

import ipywidgets
import numpy as np
import pandas as pd

from gpubio.hmmsearch import letter_heights
from gpubio.runtime.errors import counted
from gpubio_widgets.apps.hmmsearch import logo, plots
from gpubio_widgets.apps.hmmsearch.domain_panel import DomainPanel
from gpubio_widgets.apps.hmmsearch.paging import Column, Pager, SortableTable
from gpubio_widgets.apps.hmmsearch.session import Result
from gpubio_widgets.apps.hmmsearch.shown import PRESS_RUN, Shown, abridged, bits, count, evalue, rules
from gpubio_widgets.shell import controls, markup, theme
from gpubio_widgets.shell.panes import Page, PlotPane

LONGEST_LOGO = 30 * logo.PER_LINE
MOST_TRACKS = 10
MOST_ARCHITECTURES = 300
DESCRIPTION = Column("description", "Description", lambda text: theme.shortened(text, 200))
NO_HITS = "Nothing reaches the thresholds. The Funnel tab shows where the pairs were lost."


class ProfilesView:
    title = "Profiles"

    def __init__(self, page: Page, shown: Shown) -> None:
        self._shown = shown
        self._logo = ipywidgets.HTML()
        self._listed: object = None
        columns = [
            Column("profile", "Profile"),
            Column("accession", "Accession"),
            Column("length", "Length", count, True),
            Column("gathering", "GA, bits", lambda value: "" if np.isnan(value) else bits(value), True),
            Column("included", "Included", count, True),
            DESCRIPTION,
        ]
        self.table = SortableTable(page.runner, columns, ["profile", "accession", "description"], self._pick, size=12)
        self.widget = ipywidgets.VBox([self._logo, self.table]).add_class("gpubio-profiles")

    def draw(self) -> None:
        plan = self._shown.plan
        result = self._shown.result
        controls.set_visible(self.table, plan is not None)
        if plan is None:
            self._logo.value = markup.hint("No profiles have been read.")
            return
        if self._listed != (plan, result):
            self._listed = plan, result
            rows = pd.DataFrame(
                [
                    (hmm.name, hmm.accession or "", hmm.M, hmm.cutoffs.gathering1 or np.nan, hmm.description or "")
                    for hmm in plan.profiles.hmms
                ],
                columns=["profile", "accession", "length", "gathering", "description"],
            )
            self.table.fill(rows if result is None else rows.assign(included=result.funnel["included"]))
        self.table.mark(self._shown.profile)
        hmm = plan.profiles.hmms[self._shown.profile]
        hint = "A tall stack is a conserved position, and its letters share it by probability. Tap a profile below."
        hint += f" Only the first {LONGEST_LOGO:,} positions are drawn; Export has all." * (hmm.M > LONGEST_LOGO)
        self._logo.value = (
            markup.headline(hmm.name, hmm.description or "")
            + markup.hint(hint)
            + markup.legend({kind: colour for kind, (_, colour) in logo.CHEMISTRY.items()})
            + f'<div class="gpubio-logo">{logo.logo(letter_heights(hmm).head(LONGEST_LOGO))}</div>'
        )

    def _pick(self, profile: int) -> None:
        self._shown.profile = profile
        self.draw()


class FunnelView:
    title = "Funnel"

    def __init__(self, page: Page, shown: Shown) -> None:
        self._shown = shown
        self._pane = PlotPane(page, "funnel")
        self._text = ipywidgets.HTML()
        self._times = ipywidgets.HTML()
        self._profile: int | None = None
        self._is_filling = False
        steps = [Column(step, name.removesuffix(" filter"), count, True) for step, (name, _) in plots.STEPS.items()]
        self.table = SortableTable(
            page.runner, [Column("profile", "Profile"), *steps], ["profile"], self._pick, size=12
        )
        self.widget = ipywidgets.VBox([self._text, self._pane, self._times, self.table]).add_class("gpubio-funnel")

    def draw(self) -> None:
        plan = self._shown.plan
        result = self._shown.result
        so_far = self._shown.totals_so_far
        controls.set_visible(self.table, result is not None and so_far is None)
        self._times.value = ""
        if so_far is not None and plan is not None:
            self._profile = None
            self._describe("So far")
            plot = plots.funnel(so_far, rules(plan.request.options))
            (self._pane.refresh if self._is_filling else self._pane.show)(plot)
        elif result is None:
            self._text.value = ""
            self._pane.say(PRESS_RUN)
        else:
            self._draw_finished(result)
        self._is_filling = so_far is not None

    def _draw_finished(self, result: Result) -> None:
        if self._profile not in result.funnel.index:
            self._profile = None
        self.table.fill(result.funnel)
        self.table.mark(self._profile)
        rows = result.funnel if self._profile is None else result.funnel.loc[[self._profile]]
        self._describe("All profiles" if self._profile is None else rows["profile"].item())
        totals = rows.rename(columns={"targets": "pairs"})[list(plots.STEPS)].sum()
        self._pane.show(plots.funnel(totals, rules(result.options)))
        times = ", ".join(f"{stage} {seconds:.2f}" for stage, seconds in result.hits.run.seconds.items())
        self._times.value = markup.hint(f"Seconds: {times}.") + markup.hint(
            "Tap a profile for its own funnel, and again for all."
        )

    def _describe(self, what: str) -> None:
        hint = "The pairs of a profile and a target that pass each step. Widths are logarithmic."
        self._text.value = markup.headline(f"{what}.", hint)

    def _pick(self, profile: int) -> None:
        self._profile = None if profile == self._profile else profile
        self.draw()


class HitsView:
    title = "Hits"

    def __init__(self, page: Page, shown: Shown) -> None:
        self._shown = shown
        self._text = ipywidgets.HTML()
        self.panel = DomainPanel(page, "hit")
        self._text.add_class("gpubio-section")
        self._pair = (-1, -1)
        columns = [
            Column("target", "Target"),
            Column("profile", "Profile"),
            Column("evalue", "E-value", evalue),
            Column("score", "Bits", bits, True),
            Column("bias", "Bias", bits, True),
            Column("reported_domains", "Domains", count, True),
            Column("profile_coverage", "Coverage", "{:.0%}".format, True),
            Column("included", "Included", lambda included: "yes" if included else "no"),
            DESCRIPTION,
        ]
        searched = ["target", "profile", "accession", "description"]
        self.table = SortableTable(page.runner, columns, searched, self._pick, sort_by="evalue")
        self.widget = ipywidgets.VBox([self.table, self._text, self.panel]).add_class("gpubio-hits")

    def draw(self) -> None:
        result = self._shown.result
        controls.set_visible(self.table, result is not None and not result.table.empty)
        if result is None or result.table.empty:
            self._text.value = ""
            self.panel.say(PRESS_RUN if result is None else NO_HITS)
            return
        hits = result.table
        self.table.fill(hits)
        tapped = hits.index[(hits["profile_index"] == self._pair[0]) & (hits["target_index"] == self._pair[1])]
        label = next(iter([*tapped, *self.table.visible.index]), 0)
        self.table.mark(label)
        self._draw_protein(result, hits.loc[label])

    def _draw_protein(self, result: Result, hit: pd.Series) -> None:
        domains = result.domains[result.domains["target_index"] == hit["target_index"]]
        best_first = domains.sort_values("score", ascending=False, kind="stable")
        own = best_first[best_first["profile_index"] == hit["profile_index"]]
        families = pd.concat([own, best_first]).drop_duplicates("profile_index")
        hint = "All its reported domains, a line for each profile; white if not included. Tap one for its alignment."
        if len(families) > MOST_TRACKS:
            hint += f" {counted(len(families) - MOST_TRACKS, 'weaker profile')} did not fit."
        self._text.value = markup.headline(hit["target"], theme.shortened(hit["description"], 80))
        if own.empty:
            self._text.value += markup.headline(
                f"No single {hit['profile']} domain reaches the threshold,", "though the target as a whole does."
            )
        if families.empty:
            self.panel.say("")
            return
        self._text.value += markup.hint(hint)
        families = families.head(MOST_TRACKS)
        track_of = {profile: track for track, profile in enumerate(families["profile_index"])}
        domains = domains[domains["profile_index"].isin(track_of)]
        names = [theme.plain(abridged(name, 24)) for name in families["profile"]]
        tracks = domains["profile_index"].map(track_of).tolist()
        self.panel.show(result, names, [hit["target_length"]] * len(names), domains, tracks, own)

    def _pick(self, label: int) -> None:
        if (result := self._shown.result) is not None:
            self._pair = result.table["profile_index"][label], result.table["target_index"][label]
            self.draw()


class ProteinsView:
    title = "Proteins"
    ONE_OF_EACH, ALL = "\0each", "\0all"  # no architecture is so named

    def __init__(self, page: Page, shown: Shown) -> None:
        self._shown = shown
        self._key = ipywidgets.HTML()
        self.panel = DomainPanel(page, "proteins")
        self._listed: Result | None = None
        self._chosen = self.ONE_OF_EACH
        self.pager = Pager(page.runner, 12, ["target", "architecture", "description"], self.draw)
        self.menu = ipywidgets.Dropdown(tooltip="An architecture is a protein's domains in order.")
        self.menu.add_class("gpubio-architecture").observe(page.runner.on_loop(self._choose), "value")
        self._bar = ipywidgets.HBox([self.menu, self.pager], layout={"flex_flow": "row wrap"})
        self.widget = ipywidgets.VBox([self._bar, self._key, self.panel]).add_class("gpubio-proteins")

    def draw(self) -> None:
        result = self._shown.result
        self._key.value = ""
        controls.set_visible(self._bar, result is not None and not result.proteins.empty)
        if result is None or result.proteins.empty:
            self.panel.say(PRESS_RUN if result is None else "No domain is strong enough to be included.")
            return
        if self._listed is not result:
            self._list_architectures(result)
        proteins = self.pager.found(result.proteins)
        is_overview = self._chosen == self.ONE_OF_EACH
        if is_overview:
            proteins = proteins.drop_duplicates("architecture")
        elif self._chosen != self.ALL:
            proteins = proteins[proteins["architecture"] == self._chosen]
        proteins = self.pager.page_of(proteins)
        if proteins.empty:
            self.panel.say("None of these has that text in its name, description or architecture.")
            return
        track_of = {target: track for track, target in enumerate(proteins["target_index"])}
        domains = result.domains.loc[result.resolved["domains_row"][result.resolved["target_index"].isin(track_of)]]
        domains = domains.sort_values("target_index", key=lambda targets: targets.map(track_of), kind="stable")
        names = [theme.plain(abridged(name, 30)) for name in proteins["target"]]
        hint = "Included domains; of two that overlap, the higher score. Tap one for its alignment."
        if is_overview:
            names = [f"{name}  (1 of {alike:,})" for name, alike in zip(names, proteins["alike"], strict=True)]
        colours = plots.family_colours(domains)
        key = {row.profile: colours[row.profile_index] for row in domains.itertuples()}
        self._key.value = markup.hint(hint) + markup.legend(dict(itertools.islice(key.items(), 30)))
        tracks = domains["target_index"].map(track_of).tolist()
        self.panel.show(result, names, proteins["target_length"].tolist(), domains, tracks, domains)

    def _list_architectures(self, result: Result) -> None:
        kinds = result.proteins.drop_duplicates("architecture")
        options = [
            (f"One of each architecture ({len(kinds):,})", self.ONE_OF_EACH),
            (f"All proteins ({len(result.proteins):,})", self.ALL),
            *(
                (f"{theme.shortened(_with_repeats(kind.architecture), 70)} ({kind.alike:,})", kind.architecture)
                for kind in kinds.head(MOST_ARCHITECTURES).itertuples()
            ),
        ]
        if self._chosen not in [value for _, value in options]:
            self._chosen = self.ONE_OF_EACH
        self._listed = result
        self.menu.options = options
        self.menu.value = self._chosen

    def _choose(self) -> None:
        if self.menu.value != self._chosen:
            self._chosen = self.menu.value
            self.pager.restart()


def _with_repeats(architecture: str) -> str:
    runs = [(name, len(list(run))) for name, run in itertools.groupby(architecture.split(" + "))]
    return " + ".join(name if repeats == 1 else f"{name} × {repeats}" for name, repeats in runs)
