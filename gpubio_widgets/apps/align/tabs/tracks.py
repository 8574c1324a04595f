"""The tabs that travel along the reference: coverage with the pile-up, and methylation."""

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import ipywidgets
import pandas as pd

from gpubio import InputError, align
from gpubio_widgets.apps.align.state import Alignments, AlignState
from gpubio_widgets.plots import align as plots
from gpubio_widgets.plots.align.tracks import VARIANT_SHARE, Span, checked_span, counting_rules, stored_bins
from gpubio_widgets.shell import Page, PanningPane, PlotPane, Progress, Tab, TabJob, markup, quoted

NARROWEST = 30
PILE_UP_WIDTH = 400
WIDEST_PILE_UP = 3000
MOST_READS_TO_COUNT = 150_000
"""A view with more reads than this shows the depth that the result stores, if that has enough bins there."""
FEWEST_STORED_BINS = 4
WIDEST_TRUTH = 50_000
MOVES = {"◀": (-0.5, 1.0), "▶": (0.5, 1.0), "Zoom in": (0, 1 / 3), "Zoom out": (0, 3), "Whole": (0, 2.0**40)}
"""For each button, the step in widths of the view, and the factor for that width."""


def span_around(mapped: align.Mapped, sequence: str, middle: float, width: float) -> Span:
    """A stretch as near to that as the sequence allows."""
    length = checked_span(mapped, sequence, 1, None).end
    width = min(length, max(NARROWEST, round(width)))
    start = min(max(1, round(middle - (width - 1) / 2)), length - width + 1)
    return Span(sequence, start, start + width - 1)


def typical_span(mapped: align.Mapped) -> Span:
    """A bin to start at. It is well covered, but is not the deepest, which tends to be an artefact."""
    depths = mapped.coverage["depth"]
    covered = (depths[depths > 0] if depths.any() else depths).sort_values(kind="stable")
    row = mapped.coverage.loc[covered.index[len(covered) * 2 // 3]]
    return Span(row["sequence"], int(row["start"]), int(row["end"]))


def span_with_reads(result: Alignments, area: Span, width: int, progress: Progress) -> Span:
    """The middle of an area or, if no read is there, its deepest place.

    A bin of a large genome is far wider than the view, and in targeted data it is mostly empty.
    """
    middle = span_around(result.mapped, area.sequence, area.middle, width)
    if area.width <= width or align.read_region(result.bam, *middle, max_reads=0, progress=progress).records:
        return middle
    bins = align.read_region(result.bam, *area, bins=4 * area.width // width, max_reads=0, progress=progress).depth
    deepest = bins.iloc[int(bins["depth"].argmax())]
    if not deepest["depth"]:
        return middle
    return span_around(result.mapped, area.sequence, deepest[["start", "end"]].mean(), width)


def _parse_span(mapped: align.Mapped, typed: str, current: Span, width: int) -> Span:
    """Read a name, name:position or name:start-end. Without a name, it is on the current sequence."""
    names = mapped.sequences["sequence"]
    typed = typed.strip()
    if (names == typed).any():  # a name may hold a colon
        return checked_span(mapped, typed, 1, None)
    parts = re.fullmatch(r"(?:(.+):)?\s*(\d[\d,]{0,18})(?:\s*(?:[-–]|\.\.)\s*(\d[\d,]{0,18}))?", typed)
    name = (parts[1] or current.sequence) if parts else typed
    if parts is None or not (names == name).any():
        raise InputError(f"There is no sequence {quoted(name)}. Type a name, or a place such as {current}.")
    ends = sorted(int(number.replace(",", "")) for number in parts.groups()[1:] if number)
    length = checked_span(mapped, name, 1, None).end
    if ends[0] > length:
        raise InputError(f"{quoted(name)} has only {length:,} bases.")
    first = max(1, ends[0])
    last = min(length, ends[-1])
    return span_around(mapped, name, (first + last) / 2, width if len(ends) == 1 else last - first + 1)


class _Target(NamedTuple):
    """Where the user wants to go. With a ``width``, it is a view of that width on some of the area's reads."""

    area: Span
    width: int | None = None


class _TrackTab(Tab[AlignState]):
    """It has a place and the controls that move it, and reads what is there on the worker."""

    usual_width: int

    def __init__(self, page: Page, state: AlignState, name: str) -> None:
        super().__init__(page, state)
        self._target: _Target | None = None
        self._span: Span | None = None
        self._job: TabJob[tuple[Span, Any]] = TabJob(self, "Reading the alignments")
        self._panes: list[PlotPane] = []
        self._text = ipywidgets.HTML()
        self._overview = PlotPane(page, f"{name}-overview", lambda column: self._go(Span(*column), self.usual_width))
        self._box = ipywidgets.Text(placeholder="name, name:position or name:start-end", continuous_update=False)
        self._box.layout.flex = "1 1 220px"
        self._box.add_class("gpubio-locus").observe(page.runner.on_loop(self._typed), "value")
        buttons = [ipywidgets.Button(description=label, layout={"width": "auto"}) for label in MOVES]
        for button, move in zip(buttons, MOVES.values(), strict=True):
            button.on_click(page.runner.on_loop(functools.partial(self._move, *move)))
        hint = ipywidgets.HTML(markup.hint("This is the whole reference. Tap a place, or type one."))
        bar = ipywidgets.HBox([self._box, *buttons, self._job.button], layout={"flex_flow": "row wrap"})
        self.body.children = [hint, self._overview, bar]
        self.body.add_class(f"gpubio-{name}")

    def _fetch(self, result: Alignments, span: Span, progress: Progress) -> Any:
        """Read what the view shows. This runs on the worker."""
        raise NotImplementedError

    def _fill(self, result: Alignments, span: Span, fetched: Any) -> None:
        raise NotImplementedError

    def _add(self, *panes: PlotPane) -> None:
        self._panes = list(panes)
        self.body.children = [*self.body.children, *panes, self._text]

    def forget(self, *, keep_the_place: bool) -> None:
        """Drop all that was read from the previous result."""
        self._job.forget()
        self._clear()
        self._overview.say("")
        if not keep_the_place:
            self._target = None
            self._span = None
            self._box.value = ""

    def draw(self) -> None:
        result = self.state.alignments
        target = self._target or _Target(typical_span(result.mapped), self.usual_width)
        self._target = target

        def work(progress: Progress) -> tuple[Span, Any]:
            span = target.area if target.width is None else span_with_reads(result, target.area, target.width, progress)
            return span, self._fetch(result, span, progress)

        found = self._job.get((result, target), work)
        if found is not None:
            span, fetched = found
            self._set_span(span)
            self._overview.update(plots.coverage(result.mapped, marked=span, height=50))
            self._fill(result, span, fetched)
        elif not self._job.is_running:  # it was cancelled or has failed, and the box may name another place
            self._clear()

    def _clear(self) -> None:
        self._text.value = ""
        for pane in self._panes:
            pane.say("")

    def _set_span(self, span: Span) -> None:
        if span != self._span or not self._box.value:
            self._span = span
            self._box.value = str(span)

    def _go(self, area: Span, width: int | None = None) -> None:
        self._target = _Target(area, width)
        if width is None:
            self._span = area
            self._box.value = str(area)
        self.redraw()

    def _go_around(self, middle: float, width: float) -> None:
        if self._span is not None and self.state.result is not None:
            self._go(span_around(self.state.result.mapped, self._span.sequence, middle, width))

    def _move(self, widths: float, factor: float) -> None:
        if self._span is not None:
            self._go_around(self._span.middle + widths * self._span.width, factor * self._span.width)

    def _dragged(self, start: float, end: float) -> None:
        self._go_around((start + end) / 2, end - start)

    def _typed(self) -> None:
        if self._target is not None and self._box.value not in ("", str(self._span)):
            self.page.runner.clear_failure()
            current = self._span or self._target.area
            self._go(_parse_span(self.state.alignments.mapped, self._box.value, current, self.usual_width))


class CoverageTab(_TrackTab):
    title = "Coverage"
    usual_width = PILE_UP_WIDTH

    def __init__(self, page: Page, state: AlignState, on_read: Callable[[pd.Series], object]) -> None:
        super().__init__(page, state, "coverage")
        self._reads = pd.DataFrame()
        self._depth = PanningPane(page, "depth", self._dragged, self._go_to_bin)
        self._pile_up = PanningPane(page, "pile-up", self._dragged, lambda row: on_read(self._reads.loc[row]))
        self._add(self._depth, self._pile_up)

    def open_sequence(self, sequence: str) -> None:
        self._go(checked_span(self.state.alignments.mapped, sequence, 1, None))
        self.page.open(self.title)

    def _fetch(self, result: Alignments, span: Span, progress: Progress) -> align.Region | None:
        """None means that the bins which the result stores will do."""
        if span.width <= WIDEST_PILE_UP:
            return align.read_region(result.bam, *span, progress=progress)
        bins = result.mapped.coverage
        reads_per_base = result.mapped.sequences["reads"].sum() / max(
            1, (bins["depth"] * (bins["end"] - bins["start"] + 1)).sum()
        )
        depths = stored_bins(result.mapped, span)["depth"]
        if len(depths) >= FEWEST_STORED_BINS and depths.mean() * span.width * reads_per_base > MOST_READS_TO_COUNT:
            return None
        return align.read_region(result.bam, *span, max_reads=0, progress=progress)

    def _fill(self, result: Alignments, span: Span, fetched: align.Region | None) -> None:
        self._depth.update(plots.depth(fetched or result.mapped, *span))
        if fetched is None or span.width > WIDEST_PILE_UP:
            self._text.value = ""
            self._pile_up.say(f"Tap the depth to see the reads there, or zoom in to {WIDEST_PILE_UP:,} bases.")
            return
        self._reads = fetched.reads
        self._pile_up.update(plots.pile_up(fetched, reference=result.index))
        self._text.value = markup.hint(
            "Tap a read to follow it through the aligner, and drag to move. The strip on top is the reference. "
            f"The depth is coloured where at least {VARIANT_SHARE:.0%} of the reads have another base."
        )

    def _go_to_bin(self, ends: tuple[int, int]) -> None:
        if self._span is not None:
            self._go(Span(self._span.sequence, *ends), min(self._span.width, PILE_UP_WIDTH))


class MethylationTab(_TrackTab):
    title = "Methylation"
    usual_width = 20_000

    def __init__(self, page: Page, state: AlignState) -> None:
        super().__init__(page, state, "methylation")
        self._calls = PanningPane(page, "methylation", self._dragged)
        self._add(self._calls)

    def why_empty(self) -> str:
        return self.state.why_no_methylation() or super().why_empty()

    def _fetch(self, result: Alignments, span: Span, progress: Progress) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        truth = result.simulated.methylation if result.simulated and span.width <= WIDEST_TRUTH else None
        return align.read_methylation(result.bam, *span, **counting_rules(result.mapped), progress=progress), truth

    def _fill(self, result: Alignments, span: Span, fetched: tuple[pd.DataFrame, pd.DataFrame | None]) -> None:
        calls, truth = fetched
        self._calls.update(plots.methylation(calls, *span, truth=truth))
        totals = result.mapped.methylation.dropna().query("context != 'unknown'")
        rows = {
            "Context, whole run": totals["context"],
            "Calls": (totals["methylated"] + totals["unmethylated"]).map("{:,}".format),
            "Methylated": totals["share"].map("{:.2%}".format),
        }
        hint = (
            "A point pools the cytosines of a thousandth of the view, and grows with their calls. Wide or deep views "
            "use a sample of the reads, and Export has the full table. In most animal tissues CHH is not methylated, "
            "so its share shows how many Cs escaped conversion."
        )
        self._text.value = markup.hint(hint) + markup.table(pd.DataFrame(rows), bars=totals["share"].tolist())
