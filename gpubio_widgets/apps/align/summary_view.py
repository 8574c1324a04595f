"""The Summary tab: mapping rate, MAPQ and insert size, which fill in during a run."""

from collections.abc import Mapping

import holoviews as hv
import ipywidgets
import numpy as np
import pandas as pd

from gpubio.runtime.errors import counted
from gpubio_widgets.apps.align.shown import PRESS_RUN, SURE_MAPQ, Shown
from gpubio_widgets.shell import markup, theme
from gpubio_widgets.shell.panes import Page, PlotPane
from gpubio_widgets.shell.theme import CORNERS

KINDS = {
    "reads": "All reads",
    "mapped": "Mapped",
    "sure": f"Mapped with MAPQ ≥ {SURE_MAPQ}",
    "proper": "In proper pairs",
    "singletons": "Mapped without their mate",
    "supplementary": "Further parts of split reads",
    "duplicates": "Duplicates",
    "correct": "Placed where they came from",
}
INSERT_BARS = 80
LOG_FLOOR = 0.5


class SummaryView:
    title = "Summary"

    def __init__(self, page: Page, shown: Shown) -> None:
        self._shown = shown
        self._counts = ipywidgets.HTML()
        self._hint = ipywidgets.HTML()
        self._mapq = PlotPane(page, "mapq")
        self._inserts = PlotPane(page, "inserts")
        for pane in (self._mapq, self._inserts):
            pane.layout.width = "50%"
            pane.layout.flex = "1 1 300px"
        plots = ipywidgets.HBox([self._mapq, self._inserts], layout={"flex_flow": "row wrap"})
        self.widget = ipywidgets.VBox([self._counts, plots, self._hint]).add_class("gpubio-statistics")

    def draw(self) -> None:
        result = self._shown.result
        tables = self._shown.so_far
        judged = None
        if not tables and result is not None:
            mapped = result.mapped
            judged = result.judged
            tables = {"summary": mapped.summary, "mapq": mapped.mapq, "insert_sizes": mapped.insert_sizes}
        if not tables:
            self._counts.value = self._hint.value = ""
            self._mapq.say(PRESS_RUN if self._shown.so_far is None else "The statistics fill in as reads are mapped.")
            self._inserts.say("")
            return
        self._counts.value = _counts(tables, judged, "So far" if self._shown.so_far else "Reads")
        misplaced = pd.Series(dtype=int) if judged is None else judged["mapq"][judged["mapped"] & ~judged["correct"]]
        self._mapq.reframe(mapq_plot(tables["mapq"], misplaced))
        if tables["insert_sizes"].empty:
            self._inserts.say("There are no proper pairs, so no insert sizes.")
        else:
            self._inserts.reframe(insert_plot(tables["insert_sizes"]))
        hint = "MAPQ is the confidence in a read's place: 30 claims one error in 1,000, and 0 means a tie. "
        hint += "A proper pair's mates face each other at a usual distance; the insert spans both."
        self._hint.value = markup.hint(hint)
        if judged is not None:
            wrong = f"{counted(len(misplaced), 'read')} misplaced, {(misplaced >= SURE_MAPQ).sum():,} of them"
            key = {"All mapped reads": theme.BLUE, f"{wrong} with MAPQ ≥ {SURE_MAPQ}": theme.ORANGE}
            self._hint.value = markup.legend(key) + self._hint.value


def _counts(tables: Mapping[str, pd.DataFrame], judged: pd.DataFrame | None, title: str) -> str:
    counts = dict(zip(tables["summary"]["kind"], tables["summary"]["count"], strict=True))
    counts["sure"] = tables["mapq"]["reads"][tables["mapq"]["mapq"] >= SURE_MAPQ].sum()
    if judged is not None:
        counts["correct"] = judged["correct"].sum()
    kinds = [kind for kind in KINDS if counts.get(kind) or kind in ("reads", "mapped")]
    shares = [counts[kind] / max(1, counts["reads"]) for kind in kinds]
    rows = {title: [KINDS[kind] for kind in kinds], "Count": [f"{counts[kind]:,}" for kind in kinds]}
    return markup.table(pd.DataFrame(rows | {"Share": [f"{share:.2%}" for share in shares]}), bars=shares)


def mapq_plot(table: pd.DataFrame, misplaced: pd.Series) -> hv.Overlay:
    def bars(counts: np.ndarray, colour: str) -> hv.Rectangles:
        mapq = np.flatnonzero(counts)
        rows = {"x0": mapq - 0.45, "y0": LOG_FLOOR, "x1": mapq + 0.45, "y1": counts[mapq].astype(float)}
        return hv.Rectangles(pd.DataFrame(rows), CORNERS).opts(color=colour, line_alpha=0, logy=True)

    reads = table["reads"].to_numpy()
    layers = bars(reads, theme.BLUE) * bars(np.bincount(misplaced), theme.ORANGE)
    limits = {"xlim": (-1, len(reads)), "ylim": (LOG_FLOOR, 2.0 * max(5, reads.max()))}
    return layers.opts(**theme.frame(270, xlabel="MAPQ", ylabel="Reads (log scale)", logy=True, **limits))


def insert_plot(table: pd.DataFrame) -> hv.Rectangles:
    first = int(table["size"].min())
    last = int(table["size"].max())
    step = (last - first) // INSERT_BARS + 1
    pairs, edges = np.histogram(table["size"], np.arange(first, last + step + 1, step) - 0.5, weights=table["pairs"])
    bars = pd.DataFrame({"x0": edges[:-1], "y0": 0.0, "x1": edges[1:], "y1": pairs.astype(float)})
    limits = {"xlim": (first - 5, last + 5), "ylim": (0, 1.05 * pairs.max())}
    options = theme.frame(270, xlabel="Insert size, bases", ylabel="Proper pairs", **limits)
    return hv.Rectangles(bars, CORNERS).opts(color=theme.BLUE, line_color=theme.BLUE, **options)
