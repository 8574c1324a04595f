"""The tabs that travel along the reference: coverage with the pile-up, and methylation."""

import functools
from collections.abc import Callable
from typing import Any

import ipywidgets
import pandas as pd

from gpubio import Cancelled, align
from gpubio.runtime.errors import counted
from gpubio.runtime.jobs.progress import Progress, Update
from gpubio_widgets.apps.align import tracks
from gpubio_widgets.apps.align.locus import Locus
from gpubio_widgets.apps.align.session import Result
from gpubio_widgets.apps.align.shown import PRESS_RUN, Shown
from gpubio_widgets.shell import controls, markup, theme
from gpubio_widgets.shell.panes import Page, PanningPane, PlotPane

PILE_UP_WIDTH = 400
WIDEST_PILE_UP = 3000
MOST_READS_UNBINNED = 150_000
FEWEST_BINS = 4
MOST_BINS = 1000
WIDEST_TRUTH = 50_000


class _TrackView:
    """Has a place, the controls that move it, and reads what is there on the worker."""

    title: str
    usual_width: int

    def __init__(self, page: Page, shown: Shown, name: str) -> None:
        self._shown = shown
        self._runner = page.runner
        self.locus: Locus | None = None
        self._reference: object = None
        self._absent = ipywidgets.HTML()
        self._overview = PlotPane(page, f"{name}-overview", self._go_to_column)
        self.box = ipywidgets.Text(continuous_update=False, layout={"flex": "1 1 220px"})
        self.box.placeholder = "name, name:position or name:start-end"
        self.box.add_class("gpubio-locus").observe(page.runner.on_loop(self._typed), "value")
        moves = {"◀": (-0.5, 1.0), "▶": (0.5, 1.0), "Zoom in": (0, 1 / 3), "Zoom out": (0, 3), "Whole": (0, 2.0**40)}
        self.buttons = {label: ipywidgets.Button(description=label, layout={"width": "auto"}) for label in moves}
        for label, move in moves.items():
            self.buttons[label].on_click(page.runner.on_loop(functools.partial(self._move, *move)))
        bar = ipywidgets.HBox([self.box, *self.buttons.values()], layout={"flex_flow": "row wrap"})
        self._body = markup.with_hint("The whole reference. Tap a place, or type one.", self._overview, bar)
        self.widget = ipywidgets.VBox([self._absent, self._body]).add_class(f"gpubio-{name}")

    def _why_absent(self) -> str:
        return PRESS_RUN if self._shown.result is None else ""

    def _fetch(self, result: Result, locus: Locus, progress: Progress) -> Any:
        """On the worker."""
        raise NotImplementedError

    def _fill(self, result: Result, locus: Locus, fetched: Any) -> None:
        raise NotImplementedError

    def draw(self) -> None:
        result = self._shown.result
        absent = self._why_absent()
        self._absent.value = markup.hint(absent) if absent else ""
        controls.set_visible(self._body, not absent)
        if result is None or absent:
            self.locus = None
            return
        if self.locus is None or self._reference != result.plan.request.keys:
            self.locus = result.atlas.typical()
            self._reference = result.plan.request.keys
            for part in self._body.children:
                if isinstance(part, PlotPane):
                    part.say("")
            self._go_to_reads(self.locus, self.usual_width)
        else:
            self.go_to(self.locus)

    def go_to(self, locus: Locus) -> None:
        result = self._shown.need_result()
        self.locus = locus
        self.box.value = str(locus)
        self._overview.reframe(tracks.overview(result.atlas, locus))

        def is_wanted() -> bool:
            return self.locus is locus and self._shown.result is result

        def fetch(progress: Callable[[Update], None]) -> Any:
            def report(update: Update) -> None:
                progress(update)
                if not is_wanted():
                    raise Cancelled

            try:
                return self._fetch(result, locus, report)
            except Cancelled:
                if is_wanted():  # by the user, and not by moving on
                    raise
                return None

        def fill(fetched: Any) -> None:
            if is_wanted():
                self._fill(result, locus, fetched)

        self._runner.submit(self.title, fetch, fill, still_wanted=is_wanted)

    def _go_to_reads(self, area: Locus, width: int) -> None:
        """A bin of a large genome is far wider than the view, and in targeted data mostly empty."""
        result = self._shown.need_result()
        self._runner.submit(
            self.title,
            lambda progress: result.atlas.reads_near(area, width, progress),
            lambda locus: self.go_to(locus) if self._shown.result is result else None,
        )

    def _go_around(self, middle: float, width: float) -> None:
        if self.locus is not None and self._shown.result is not None:
            self.go_to(self._shown.result.atlas.around(self.locus.sequence, middle, width))

    def _move(self, widths: float, factor: float) -> None:
        if self.locus is not None:
            self._go_around(self.locus.middle + widths * self.locus.width, factor * self.locus.width)

    def _dragged(self, start: float, end: float) -> None:
        self._go_around((start + end) / 2, end - start)

    def _go_to_column(self, column: int) -> None:
        self._go_to_reads(self._shown.need_result().atlas.at_column(column), self.usual_width)

    def _typed(self) -> None:
        if self.locus is not None and self.box.value != str(self.locus):
            self._runner.clear_failure()
            self.go_to(self._shown.need_result().atlas.parse(self.box.value, self.locus, self.usual_width))


class CoverageView(_TrackView):
    title = "Coverage"
    usual_width = PILE_UP_WIDTH

    def __init__(self, page: Page, shown: Shown, on_read: Callable[[pd.Series], object]) -> None:
        super().__init__(page, shown, "coverage")
        self.bins = pd.DataFrame()
        self.reads = pd.DataFrame()
        self.depth = PanningPane(page, "depth", self._dragged, self._go_to_bin)
        self.pile_up = PanningPane(page, "pile-up", self._dragged, lambda row: on_read(self.reads.iloc[row]))
        self.text = ipywidgets.HTML()
        self._body.children = [*self._body.children, self.depth, self.pile_up, self.text]

    def _fetch(self, result: Result, locus: Locus, progress: Progress) -> align.Region | pd.DataFrame:
        if locus.width <= WIDEST_PILE_UP:
            return align.read_region(result.bam, *locus, progress=progress)
        bins = result.atlas.bins_in(locus)
        if len(bins) < FEWEST_BINS or result.atlas.likely_reads(locus) <= MOST_READS_UNBINNED:
            return align.read_region(result.bam, *locus, max_reads=0, progress=progress).depth
        merged = bins.groupby((bins.index - bins.index[0]) // -(-len(bins) // MOST_BINS))
        return merged.agg({"start": "min", "end": "max", "depth": "mean"})

    def _fill(self, result: Result, locus: Locus, fetched: align.Region | pd.DataFrame) -> None:
        if isinstance(fetched, pd.DataFrame):
            self.bins = fetched
            self.text.value = ""
            self.depth.reframe(tracks.depth(locus, fetched, None))
            self.pile_up.say(f"Tap the depth to see the reads there, or zoom in to {WIDEST_PILE_UP:,} bases.")
            return
        self.bins = fetched.depth
        self.reads = tracks.stacked(fetched.reads, locus)
        self.depth.reframe(tracks.depth(locus, fetched.depth, fetched.variants()))
        self.pile_up.reframe(tracks.pile_up(locus, self.reads, fetched, result.index.bases(*locus)))
        key = {"forward": tracks.READ_COLOURS["+"], "reverse": tracks.READ_COLOURS["-"], "MAPQ 0": "white"}
        key |= tracks.BASE_COLOURS | tracks.MARK_COLOURS
        if result.index.bisulfite:
            key |= {f"{state} CpG": colour for state, colour in tracks.CALL_COLOURS.items()}
        count = counted(fetched.records, "read")
        count = count if len(self.reads) == fetched.records else f"A random {len(self.reads):,} of {count}"
        hint = "Tap one to follow its way, and drag to move. The strip on top is the reference. "
        hint += f"The depth is coloured where at least {tracks.LEAST_SHARE:.0%} of the reads have another base."
        self.text.value = markup.legend(key) + markup.headline(f"{count}.", hint)

    def _go_to_bin(self, row: int) -> None:
        if self.locus is not None:
            area = Locus(self.locus.sequence, *map(int, self.bins[["start", "end"]].iloc[row]))
            self._go_to_reads(area, min(self.locus.width, PILE_UP_WIDTH))


class MethylationView(_TrackView):
    title = "Methylation"
    usual_width = 20_000

    def __init__(self, page: Page, shown: Shown) -> None:
        super().__init__(page, shown, "methylation")
        self.pane = PanningPane(page, "methylation", self._dragged, None)
        self.text = ipywidgets.HTML()
        self._body.children = [*self._body.children, self.pane, self.text]

    def _why_absent(self) -> str:
        if self._shown.result is not None and not self._shown.result.index.bisulfite:
            return "Only bisulfite reads show methylation. Choose the bisulfite example, or set Bisulfite for your own."
        return super()._why_absent()

    def _fetch(self, result: Result, locus: Locus, progress: Progress) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        example = result.plan.request.example
        truth = None
        levels = example.simulated.methylation if example and example.simulated else None
        if levels is not None and locus.width <= WIDEST_TRUTH:
            truth = levels[(levels["sequence"] == locus.sequence) & levels["position"].between(locus.start, locus.end)]
        return align.read_methylation(result.bam, *locus, progress=progress), truth

    def _fill(self, result: Result, locus: Locus, fetched: tuple[pd.DataFrame, pd.DataFrame | None]) -> None:
        self.pane.reframe(tracks.methylation(locus, *fetched))
        totals = result.mapped.methylation.dropna().query("context != 'unknown'")
        rows = {
            "Context, whole run": totals["context"],
            "Calls": (totals["methylated"] + totals["unmethylated"]).map("{:,}".format),
            "Methylated": totals["share"].map("{:.2%}".format),
        }
        key = {"measured": theme.BLUE} | ({} if fetched[1] is None else {"the simulation's truth": theme.ORANGE})
        hint = (
            "A point pools the cytosines of a thousandth of the view, and grows with their calls. Wide or deep views "
            "use a sample of the reads; Export has the full table. In most animal tissues CHH is not methylated, so "
            "its rate shows how many Cs escaped conversion."
        )
        table = markup.table(pd.DataFrame(rows), bars=totals["share"].tolist())
        self.text.value = markup.legend(key) + markup.hint(hint) + table
