"""The tabs about a whole run: its summary, its reference sequences, its M-bias, and its files."""

import functools
import shutil
from collections.abc import Callable, Mapping

import ipywidgets
import pandas as pd

from gpubio import InputError
from gpubio_widgets.apps.align.state import METRICS_SUFFIX, AlignState
from gpubio_widgets.plots import align as plots
from gpubio_widgets.plots.align.statistics import SURE_MAPQ
from gpubio_widgets.shell import (
    Column,
    Export,
    ExportTab,
    Page,
    PlotPane,
    SortableTable,
    Tab,
    byte_size,
    controls,
    markup,
    table_export,
)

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
LARGEST_DOWNLOAD = 200_000_000  # it passes through the kernel's and the browser's memory
FILES = {
    "BAM": (".bam",),
    "BAM index": (".bai", ".csi"),
    "Methylation by cytosine": (".gz",),
    "Duplicate metrics": (METRICS_SUFFIX,),
}
OCCASIONAL = ("Methylation by cytosine", "Duplicate metrics", "Methylation totals", "M-bias")
TABLES = {
    "Summary": "summary",
    "MAPQ": "mapq",
    "Insert sizes": "insert_sizes",
    "Sequences": "sequences",
    "Coverage": "coverage",
    "Methylation totals": "methylation",
    "M-bias": "m_bias",
}


def side_by_side(*parts: ipywidgets.Widget) -> ipywidgets.HBox:
    """In a narrow window they go one below the other."""
    for part in parts:
        part.layout.width = "50%"
        part.layout.flex = "1 1 300px"
    return ipywidgets.HBox(parts, layout={"flex_flow": "row wrap"})


class SummaryTab(Tab[AlignState]):
    """The counts and the two histograms, which fill in during a run."""

    title = "Summary"

    def __init__(self, page: Page, state: AlignState) -> None:
        super().__init__(page, state)
        self._counts = ipywidgets.HTML()
        self._mapq = PlotPane(page, "mapq")
        self._inserts = PlotPane(page, "inserts")
        hint = (
            "MAPQ is the confidence in a read's place: 30 claims one error in 1,000, and 0 means a tie. "
            "The mates of a proper pair face each other at a usual distance, and the insert spans both."
        )
        self.body.children = [self._counts, side_by_side(self._mapq, self._inserts), ipywidgets.HTML(markup.hint(hint))]

    def depends_on(self) -> tuple[object, ...]:
        return self.state.outcome, self.state.early.get("tables")

    def why_empty(self) -> str:
        if self.state.running is None:
            return super().why_empty()
        return "" if "tables" in self.state.early else "The statistics fill in as the reads are mapped."

    def draw(self) -> None:
        tables = self.state.early.get("tables")
        is_early = tables is not None
        judged = None
        if tables is None:
            mapped = self.state.alignments.mapped
            judged = self.state.alignments.judged
            tables = {"summary": mapped.summary, "mapq": mapped.mapq, "insert_sizes": mapped.insert_sizes}
        put = PlotPane.update if is_early else PlotPane.show
        self._counts.value = _counts(tables, judged, "So far" if is_early else "Reads")
        put(self._mapq, plots.mapq(tables["mapq"], judged=judged))
        if tables["insert_sizes"].empty:
            self._inserts.say("There are no proper pairs, so there are no insert sizes.")
        else:
            put(self._inserts, plots.insert_sizes(tables["insert_sizes"]))


def _counts(tables: Mapping[str, pd.DataFrame], judged: pd.DataFrame | None, title: str) -> str:
    counts = dict(zip(tables["summary"]["kind"], tables["summary"]["count"], strict=True))
    counts["sure"] = tables["mapq"]["reads"][tables["mapq"]["mapq"] >= SURE_MAPQ].sum()
    if judged is not None:
        counts["correct"] = judged["correct"].sum()
    kinds = [kind for kind in KINDS if counts.get(kind) or kind in ("reads", "mapped")]
    shares = [counts[kind] / max(1, counts["reads"]) for kind in kinds]
    rows = {
        title: [KINDS[kind] for kind in kinds],
        "Count": [f"{counts[kind]:,}" for kind in kinds],
        "Share": [f"{share:.2%}" for share in shares],
    }
    return markup.table(pd.DataFrame(rows), bars=shares)


class SequencesTab(Tab[AlignState]):
    """The reference's sequences, ranked by their reads. The bars follow the table's page."""

    title = "Sequences"

    def __init__(self, page: Page, state: AlignState, open_sequence: Callable[[str], object]) -> None:
        super().__init__(page, state)
        columns = [
            Column("sequence", "Sequence"),
            Column("length", "Length", "{:,}".format, largest_first=True),
            Column("reads", "Reads", "{:,}".format, largest_first=True),
            Column("depth", "Mean depth", "{:,.2f}".format, largest_first=True),
        ]
        self._table = SortableTable(
            page,
            columns,
            ["sequence"],
            on_tap=lambda row: open_sequence(self._table.visible["sequence"][row]),
            on_change=self._draw_bars,
            sort_by="reads",
        )
        self._bars = PlotPane(page, "sequences", open_sequence)
        hint = "Tap a heading to sort by it. Tap a row or a bar to see the coverage of that sequence."
        self.body.children = [ipywidgets.HTML(markup.hint(hint)), self._table, self._bars]

    def draw(self) -> None:
        self._table.fill(self.state.alignments.mapped.sequences)
        self._draw_bars()

    def _draw_bars(self) -> None:
        names = self._table.visible["sequence"].tolist()
        if names:
            self._bars.show(plots.sequences(self.state.alignments.mapped, names=names))
        else:
            self._bars.say("No sequence has such a name.")


class MBiasTab(Tab[AlignState]):
    """The methylation along each mate, from either end."""

    title = "M-bias"

    def __init__(self, page: Page, state: AlignState) -> None:
        super().__init__(page, state)
        ends = [("by their first base", False), ("by their last aligned base", True)]
        self._from_end = controls.menu("Line up reads", "Reads of mixed lengths end in different cycles.", ends)
        self._from_end.layout.max_width = "360px"
        self._from_end.observe(page.runner.on_loop(self.redraw), "value")
        self._mates = {mate: PlotPane(page, f"m-bias-{mate}") for mate in (1, 2)}
        hint = (
            "A cytosine is as likely to be read in one cycle as in any other, so each line should be level, within the "
            "band that chance allows. An end that departs from it shows how the library was made: end repair, for one, "
            "fills in unmethylated Cs at the start of read 2. Shaded bases are left out of all counts. To choose them "
            "yourself, open “Methylation counts” in the sidebar."
        )
        self.body.children = [ipywidgets.HTML(markup.hint(hint)), self._from_end, *self._mates.values()]

    def why_empty(self) -> str:
        return self.state.why_no_methylation() or super().why_empty()

    def draw(self) -> None:
        mapped = self.state.alignments.mapped
        from_end = self._from_end.value
        table = mapped.m_bias_3prime if from_end else mapped.m_bias
        for mate, pane in self._mates.items():
            if (table["mate"] == mate).any():
                pane.show(plots.m_bias(mapped, mate, from_end=from_end))
            else:
                pane.say("No cytosine was called." if mate == 1 else "")


def export_tab(page: Page, state: AlignState) -> ExportTab:
    def is_offered(label: str) -> bool:
        if state.result is None:
            return label not in OCCASIONAL
        if label in FILES:
            return any(path.name.lower().endswith(FILES[label]) for path in state.result.mapped.paths)
        return label not in OCCASIONAL or state.result.index.bisulfite

    def file(suffixes: tuple[str, ...]) -> Export:
        mapped = state.need_result().mapped
        path = next(path for path in mapped.paths if path.name.lower().endswith(suffixes))
        if not path.is_file():
            raise InputError(f"{path} is no longer there. Press Run to write it again.")
        if (size := path.stat().st_size) > LARGEST_DOWNLOAD:
            raise InputError(f"At {byte_size(size)}, the file is too big to download from here. Copy it from {path}.")
        return path.name, functools.partial(shutil.copyfile, path)

    def table(name: str) -> Export:
        return table_export(name, getattr(state.need_result().mapped, name))

    exports: dict[str, Callable[[], Export]] = {
        **{label: functools.partial(file, suffixes) for label, suffixes in FILES.items()},
        "All statistics (zip)": lambda: ("align_result", state.need_result().mapped.save),
        **{label: functools.partial(table, name) for label, name in TABLES.items()},
    }
    remark = (
        "The BAM file is sorted, and IGV needs its index too. “Table” in the sidebar picks the format of methylation."
    )
    return ExportTab(page, state, exports, remark, is_offered=is_offered)
