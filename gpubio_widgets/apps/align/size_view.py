"""The Index size tab: which genomes fit which GPU."""

import holoviews as hv
import ipywidgets
import numpy as np
import pandas as pd

from gpubio import align
from gpubio.align.data.index import WORKING_BYTES
from gpubio.runtime import checks
from gpubio.runtime.errors import byte_size
from gpubio_widgets.shell import controls, markup, theme
from gpubio_widgets.shell.panes import Page, PlotPane, haloed, styled_by
from gpubio_widgets.shell.theme import CORNERS

MEGABASES = {"E. coli": 4.6, "Yeast": 12, "Fruit fly": 140, "Zebrafish": 1400, "Human": 3200}
MEGABASES |= {"Wheat": 14_500, "Axolotl": 32_000}
GPU_GIGABYTES = [8, 16, 24, 40, 48, 80, 141]
PARTS = {"bases": "Bases", "H": "H: list starts", "J": "J: locations", "short seeds": "Short seeds"}
SMALLEST_GIGABYTES = 0.002
LARGEST_MEGABASES = 500_000


class SizeView:
    title = "Index size"

    def __init__(self, page: Page) -> None:
        self.memory = controls.menu("GPU memory", "Of the card.", [(f"{size} GB", size) for size in GPU_GIGABYTES])
        self.memory.value = 24
        self.megabases = controls.number("Your genome, Mb", "In millions of bases.", 100)
        self.megabases.value = 800
        self.megabases.layout.width = "210px"
        self.sparse = controls.tick("Sparse seeds", "Under half as many; short or noisy reads suffer a little.")
        self.bisulfite = controls.tick("Bisulfite", "Each strand needs seeds of its own.")
        own = [self.memory, self.megabases, self.sparse, self.bisulfite]
        for control in own:
            control.style.description_width = "initial"
            control.layout.margin = "2px 14px 2px 2px"
            control.observe(page.runner.on_loop(self.draw), "value")
        self._pane = PlotPane(page, "sizes")
        self.text = ipywidgets.HTML()
        bar = ipywidgets.HBox(own, layout={"flex_flow": "row wrap"})
        self.widget = ipywidgets.VBox([bar, self._pane, self.text]).add_class("gpubio-sizes")

    def draw(self) -> None:
        genomes = MEGABASES | {"Yours": checks.number("Your genome", self.megabases.value, 0.001, LARGEST_MEGABASES)}
        options = {"sparse": self.sparse.value, "bisulfite": self.bisulfite.value}
        parts = pd.DataFrame({name: align.index_size(1e6 * size, **options) for name, size in genomes.items()}).T
        totals = parts.sum(axis=1)
        fits = totals + WORKING_BYTES["gpu"] <= 1e9 * self.memory.value
        self._pane.reframe(size_plot(totals, fits, self.memory.value))
        rows = {"Genome": list(genomes), "Mb": [f"{size:,g}" for size in genomes.values()]}
        rows |= {label: [byte_size(size) if size else "–" for size in parts[name]] for name, label in PARTS.items()}
        rows |= {"Index": list(map(byte_size, totals)), "Fits": ["yes" if each else "no" for each in fits]}
        hint = (
            f"The GPU also needs {byte_size(WORKING_BYTES['gpu'])} to work in. An index that does not fit can be used "
            "on the CPU. Only small genomes get the table of short seeds, which finds noisy reads."
        )
        self.text.value = markup.table(pd.DataFrame(rows)) + markup.hint(hint)


def size_plot(totals: pd.Series, fits: pd.Series, memory: int) -> hv.Overlay:
    y = -np.arange(len(totals), dtype=float)
    gigabytes = np.maximum(totals.to_numpy() / 1e9, SMALLEST_GIGABYTES)
    bars = pd.DataFrame({"x0": SMALLEST_GIGABYTES, "y0": y - 0.35, "x1": gigabytes, "y1": y + 0.35})
    bars["colour"] = np.where(fits, theme.BLUE, theme.ORANGE)
    words = [byte_size(size) + ("" if fit else ": too big") for size, fit in zip(totals, fits, strict=True)]
    labels = pd.DataFrame({"x": [*1.1 * gigabytes, 1.1 * memory], "y": [*y, 0.8], "text": [*words, f"{memory} GB GPU"]})
    limit = hv.Segments([(memory, y[-1] - 0.6, memory, 1.3)], CORNERS).opts(color=theme.INK, line_dash="dashed")
    layers = (
        hv.Rectangles(bars, CORNERS, "colour").opts(line_alpha=0, logx=True, hooks=[styled_by(fill_color="colour")])
        * limit
        * hv.Labels(labels, ["x", "y"], "text").opts(
            text_align="left", text_font_size="9pt", text_color=theme.INK, hooks=[haloed]
        )
    )
    options = theme.frame(
        300,
        logx=True,
        xlim=(SMALLEST_GIGABYTES, 12.0 * max(memory, gigabytes.max())),
        ylim=(y[-1] - 0.6, 1.3),
        xticks=[(0.01, "10 MB"), (0.1, "100 MB"), *((size, f"{size:,} GB") for size in (1, 10, 100, 1000))],
        yticks=list(zip(y.tolist(), totals.index, strict=True)),
        xlabel="Index size (log scale)",
        ylabel="",
    )
    return layers.opts(**options)
