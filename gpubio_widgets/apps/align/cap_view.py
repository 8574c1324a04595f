"""The Repeat cap tab: speed against accuracy, measured here and now on simulated reads."""

import dataclasses
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import holoviews as hv
import ipywidgets
import pandas as pd

from gpubio import align
from gpubio.runtime.jobs.progress import Update
from gpubio_widgets.apps.align.controls import CAPS
from gpubio_widgets.apps.align.shown import SURE_MAPQ, Shown
from gpubio_widgets.shell import controls, markup, theme
from gpubio_widgets.shell.panes import Page, PlotPane

MADE_UP_BASES = 10_000_000
ERROR_RATE = 0.01
READS = 30_000
TIMINGS = 2
CURVES = {"correct": ("Placed correctly", theme.BLUE), "sure": (f"MAPQ ≥ {SURE_MAPQ}", theme.ORANGE)}


class CapView:
    title = "Repeat cap"

    def __init__(self, page: Page, shown: Shown) -> None:
        self._shown = shown
        self._runner = page.runner
        self.table = pd.DataFrame()
        genomes = [(f"made up, {MADE_UP_BASES // 10**6} Mb, rich in repeats", False), ("the reference", True)]
        self.own_genome = controls.menu("Genome", "Where the simulated reads come from.", genomes)
        self.length = controls.menu("Read length", "Longer reads reach out of more repeats.", [50, 100, 150])
        self.button = ipywidgets.Button(description="Measure", button_style="primary", layout={"width": "auto"})
        self.button.on_click(page.runner.on_loop(self._start))
        for control in (self.own_genome, self.length):
            control.style.description_width = "initial"
        self._accuracy = PlotPane(page, "cap")
        self._speed = PlotPane(page, "cap-speed")
        self.text = ipywidgets.HTML()
        for pane in (self._accuracy, self._speed):
            pane.layout.width = "50%"
            pane.layout.flex = "1 1 300px"
        hint = (
            "A seed from a repeat occurs in many places, and the cap is the most that are tried. This maps "
            f"{READS:,} simulated single reads under each cap, and checks them against where they came from."
        )
        wrapping = {"flex_flow": "row wrap"}
        bar = ipywidgets.HBox([self.own_genome, self.length, self.button], layout=wrapping)
        plots = ipywidgets.HBox([self._accuracy, self._speed], layout=wrapping)
        self.widget = markup.with_hint(hint, bar, plots, self.text).add_class("gpubio-cap")

    def draw(self) -> None:
        """Nothing here depends on the run."""

    def _start(self) -> None:
        self._runner.clear_failure()
        index = self._shown.need_result().index if self.own_genome.value else None
        where = self._shown.plan.request.here if self._shown.plan else {}
        length = self.length.value
        about = f"Reads of {length} bases, on {'the reference' if index else 'the made-up genome'}."
        self._runner.submit(
            "Measuring",
            lambda progress: measure(index, length, where, progress),
            lambda table: self._fill(table, about),
            lambda update: self._fill(update.early_results.get("caps"), about),
        )

    def _fill(self, table: pd.DataFrame | None, about: str) -> None:
        if table is None or table.empty or table is self.table:
            return
        self.table = table
        self._accuracy.reframe(_plot(100 * table[list(CURVES)], "Reads, %", [colour for _, colour in CURVES.values()]))
        self._speed.reframe(_plot(table[["rate"]] / 1000, "Thousand reads a second", [theme.GREEN], from_zero=True))
        rows = {"Cap": table.index, "Reads a second": table["rate"].map("{:,.0f}".format)}
        rows |= {label: table[name].map("{:.2%}".format) for name, (label, _) in CURVES.items()}
        rows[f"Misplaced with MAPQ ≥ {SURE_MAPQ}"] = table["misplaced"]
        self.text.value = (
            markup.legend(dict(CURVES.values()))
            + markup.table(pd.DataFrame(rows))
            + markup.hint(f"{about} So short a run gives only a rough speed, and too little work to fill a GPU.")
        )


def measure(
    index: align.Index | None, length: int, where: Mapping[str, Any], progress: Callable[[Update], None]
) -> pd.DataFrame:
    """A row for each cap. Updates carry the rows so far, as "caps"."""
    table = pd.DataFrame()

    def report(update: Update) -> None:
        progress(dataclasses.replace(update, fraction=len(table) / len(CAPS), early_results={"caps": table}))

    index = index or align.build_index(align.simulate_genome(MADE_UP_BASES), **where, progress=report)
    library = "directional" if index.bisulfite else None
    simulated = align.simulate_reads(index, pairs=READS, length=length, error=ERROR_RATE, bisulfite=library)
    options = {**where, "bisulfite": index.bisulfite, "progress": report}
    rows = {}
    with tempfile.TemporaryDirectory(prefix="gpubio-caps-") as folder:
        for cap in CAPS:
            align.map_reads(index, simulated.reads, out=(out := Path(folder) / "reads.bam"), repeat_cap=cap, **options)
            judged = align.judge_placements(out, simulated.truth)
            seconds = []
            for _ in range(TIMINGS):  # apart from the run above, which may have compiled
                started = time.perf_counter()
                align.map_reads(index, simulated.reads, repeat_cap=cap, **options)
                seconds.append(time.perf_counter() - started)
            is_sure = judged["mapq"] >= SURE_MAPQ
            rows[cap] = {"rate": READS / min(seconds), "correct": judged["correct"].mean(), "sure": is_sure.mean()}
            rows[cap]["misplaced"] = int((is_sure & ~judged["correct"]).sum())
            table = pd.DataFrame.from_dict(rows, orient="index")
    return table


def _plot(values: pd.DataFrame, label: str, colours: list[str], from_zero: bool = False) -> hv.Overlay:
    layers = []
    for name, colour in zip(values, colours, strict=True):
        points = values.index.to_numpy(float), values[name].to_numpy()
        layers += [hv.Curve(points).opts(color=colour, logx=True), hv.Scatter(points).opts(color=colour, size=7)]
    limits = (0, 1.15 * values.max().max()) if from_zero else (values.min().min() - 2, 100.5)
    axes = {"xlim": (0.7, 1.4 * CAPS[-1]), "ylim": limits, "xticks": [(cap, str(cap)) for cap in CAPS]}
    return hv.Overlay(layers).opts(**theme.frame(270, xlabel="Repeat cap", ylabel=label, logx=True, **axes))
