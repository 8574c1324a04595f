"""The tabs about how the aligner works: one read's way through it, the cap on repeats, and the size of an index."""

from html import escape
from typing import Any, NamedTuple

import ipywidgets
import pandas as pd

from gpubio import align
from gpubio_widgets.apps.align.controls import CAPS
from gpubio_widgets.apps.align.state import Alignments, AlignState
from gpubio_widgets.apps.align.tabs.statistics import side_by_side
from gpubio_widgets.apps.align.tabs.tracks import span_with_reads, typical_span
from gpubio_widgets.plots import align as plots
from gpubio_widgets.plots.align.statistics import SURE_MAPQ
from gpubio_widgets.shell import (
    Column,
    JobSettings,
    Page,
    PlotPane,
    Progress,
    SortableTable,
    Tab,
    TabJob,
    Update,
    byte_size,
    controls,
    counted,
    markup,
)

LIBRARY_OF_CONVERSION = {"CT": "directional", "GA": "pbat"}  # a second mate is explained as if it were a first
MOST_BASES_TO_EXPLAIN = 1000
LETTERS_IN_A_LINE = 100
WIDTH_TO_CHOOSE_FROM = 10_000

MADE_UP_BASES = 10_000_000
SIMULATED_READS = 30_000

MEGABASES = {
    "E. coli": 4.6,
    "Yeast": 12,
    "Fruit fly": 140,
    "Zebrafish": 1400,
    "Human": 3200,
    "Wheat": 14_500,
    "Axolotl": 32_000,
}
FEWEST_MEGABASES = 0.001
MOST_MEGABASES = 500_000
GPU_GIGABYTES = [8, 16, 24, 40, 48, 80, 141]
INDEX_PARTS = {"bases": "Bases", "H": "H: list starts", "J": "J: locations", "short seeds": "Short seeds"}


class _Read(NamedTuple):
    bases: str
    name: str = "Your read"
    place: str = ""
    """A sentence on where it lies in the BAM file. It is empty for a read that was pasted."""
    library: str = "non-directional"
    """How a bisulfite read is taken to be converted."""

    @classmethod
    def of(cls, row: pd.Series) -> "_Read":
        """``row`` is from ``Region.reads``."""
        name = row["name"]
        cigar = row["cigar"] if len(row["cigar"]) <= LETTERS_IN_A_LINE else "with many gaps"
        place = f"In the BAM file it is at {row['start']:,} ({row['strand']}), MAPQ {row['mapq']}, {cigar}."
        if row["mate"]:
            name += f"/{row['mate']}"
            place += " Here it is on its own, without its mate's help."
        bases = row["bases"][:MOST_BASES_TO_EXPLAIN]
        if len(bases) < len(row["bases"]):
            place += f" A long read is aligned in windows, and these are its first {len(bases):,} bases."
        return cls(bases, name, place, LIBRARY_OF_CONVERSION.get(row["conversion"], "non-directional"))


class ReadTab(Tab[AlignState]):
    """One read, from its seeds through its candidate places to the dynamic-programming matrix."""

    title = "One read"

    def __init__(self, page: Page, state: AlignState) -> None:
        super().__init__(page, state)
        self._read: _Read | None = None
        self._bases_in_box = ""
        self._job: TabJob[tuple[_Read, align.Explanation] | tuple[()]] = TabJob(self, "Following the read")
        self._box = ipywidgets.Text(placeholder="Paste a read's bases", continuous_update=False)
        self._box.layout.width = "99%"
        self._box.add_class("gpubio-bases").observe(page.runner.on_loop(self._pasted), "value")
        self._about = ipywidgets.HTML()
        self._seeds = PlotPane(page, "seeds")
        self._about_places = ipywidgets.HTML()
        columns = [
            Column("sequence", "Sequence"),
            Column("start", "Start", "{:,}".format),
            Column("strand", "Strand"),
            Column("part", "Bases of the read"),
            Column("seeds", "Seeds", largest_first=True),
            Column("nongapped_score", "Without gaps", lambda score: "–" if pd.isna(score) else f"{score:.0f}", True),
            Column("score", "Final score", largest_first=True),
        ]
        self._places = SortableTable(page, columns, ["sequence"], size=5)
        self._matrix = PlotPane(page, "matrix")
        self._alignment = ipywidgets.HTML()
        hint = (
            "A cell holds the best score of any alignment that ends there. The path runs back from the best cell, and "
            "a step aside is a gap. The aligner fills only a band around the seeds' diagonal."
        )
        tracing = ipywidgets.HTML(markup.headline("3. Trace the best.", hint))
        self._if_mapped = ipywidgets.VBox([self._places, tracing, self._matrix, self._alignment])
        self._steps = ipywidgets.VBox([self._seeds, self._about_places, self._if_mapped])
        self.body.children = [self._box, self._job.button, self._about, self._steps]
        self.body.add_class("gpubio-read")

    def follow(self, row: pd.Series) -> None:
        self._read = _Read.of(row)
        self.redraw()

    def forget(self, *, keep_the_read: bool) -> None:
        """A read from the pile-up is never kept, since a new run may have put it elsewhere."""
        self._job.forget()
        if not keep_the_read or (self._read is not None and self._read.place):
            self._read = None
            self._put_in_box("")

    def draw(self) -> None:
        assert self.state.outcome is not None
        result = self.state.alignments
        options = {name: self.state.outcome.request.options[name] for name in ("scores", "end_to_end", "repeat_cap")}
        chosen = self._read

        def work(progress: Progress) -> tuple[_Read, align.Explanation] | tuple[()]:
            read = chosen or _instructive_read(result, progress)
            if read is None:
                return ()
            bisulfite = result.index.bisulfite and read.library
            return read, align.explain_read(result.index, read.bases, bisulfite=bisulfite, **options)

        found = self._job.get((result, chosen), work)
        controls.set_visible(self._steps, bool(found))
        if found:
            self._fill(*found)
        else:
            self._about.value = markup.hint("Tap a read in the pile-up, or paste one above.")

    def _put_in_box(self, bases: str) -> None:
        self._bases_in_box = bases
        self._box.value = bases

    def _pasted(self) -> None:
        bases = "".join(self._box.value.split())
        if bases and self._box.value != self._bases_in_box:
            self.page.runner.clear_failure()
            self._bases_in_box = self._box.value
            self._read = _Read(bases)
            self.redraw()

    def _fill(self, read: _Read, way: align.Explanation) -> None:
        self._put_in_box(read.bases)
        found = f"{(way.seeds['occurrences'] > 0).sum()} of its {counted(len(way.seeds), 'seed')} are in the reference."
        self._about.value = markup.headline(read.name, read.place) + markup.headline(
            "1. Look up seeds.", f"{found} One differing base spoils every seed that covers it."
        )
        if way.seeds.empty:
            self._seeds.say("The read is too short, or has too many Ns, to hold a seed.")
        else:
            self._seeds.show(plots.seeds(way))
        is_mapped = way.alignment is not None and len(way.alignment.path) > 0
        controls.set_visible(self._if_mapped, is_mapped)
        hint = (
            "This is done first without gaps, which is quick, and then with them where they could help. A close "
            "runner-up lowers MAPQ. A place with no seed was found in a later pass, with commoner or shorter seeds."
        )
        unmapped = "No place is good enough, so the read stays unmapped."
        self._about_places.value = markup.headline("2. Score each place.", hint if is_mapped else unmapped)
        if way.alignment is None or not is_mapped:
            return
        places = way.evidence()
        self._places.fill(places.assign(part=places["read_start"].astype(str) + "–" + places["read_end"].astype(str)))
        self._places.mark(places.index[0])
        self._matrix.show(plots.matrix(way))
        score = f"Score {way.alignment.score}, {way.alignment.cigar}."
        lines = _in_lines(way.alignment.text)
        self._alignment.value = markup.headline(score, "The reference is above, and the read below.") + lines


def _instructive_read(result: Alignments, progress: Progress) -> _Read | None:
    """A read that is placed with confidence, and has a gap if any does."""
    span = span_with_reads(result, typical_span(result.mapped), WIDTH_TO_CHOOSE_FROM, progress)
    reads = align.read_region(result.bam, *span, progress=progress).reads
    if reads.empty:
        return None
    ranks = reads["cigar"].str.fullmatch(r"\d{2,}M\d+[ID]\d{2,}M") * 20 + reads["mapq"]
    return _Read.of(reads.iloc[int(ranks.argmax())])


def _in_lines(text: str) -> str:
    lines = text.split("\n")
    blocks = [
        "\n".join(line[start : start + LETTERS_IN_A_LINE] for line in lines)
        for start in range(0, len(lines[0]), LETTERS_IN_A_LINE)
    ]
    style = "white-space:pre;overflow-x:auto;font-size:12px;line-height:1.2"
    return "".join(f'<pre style="{style}">{escape(block)}</pre>' for block in blocks)


def _in_a_row(*own_controls: ipywidgets.Widget) -> ipywidgets.HBox:
    for control in own_controls:
        control.layout.margin = "2px 14px 2px 2px"
        if control.style.has_trait("description_width"):
            control.style.description_width = "initial"
    return ipywidgets.HBox(own_controls, layout={"flex_flow": "row wrap"})


class RepeatCapTab(Tab[AlignState]):
    """Speed against accuracy, measured here and now on simulated reads."""

    title = "Repeat cap"
    shows_result = False

    def __init__(self, page: Page, state: AlignState) -> None:
        super().__init__(page, state)
        self._job: TabJob[pd.DataFrame] = TabJob(self, "Measuring", "Measure")
        genomes = [(f"made up, {MADE_UP_BASES // 10**6} Mb, rich in repeats", False), ("the reference", True)]
        self._is_own_genome = controls.menu("Genome", "The simulated reads come from it.", genomes)
        self._length = controls.menu("Read length", "Longer reads reach out of more repeats.", [50, 100, 150])
        self.redraw_on(self._is_own_genome, self._length)
        self._accuracy = PlotPane(page, "cap")
        self._speed = PlotPane(page, "cap-speed")
        self._text = ipywidgets.HTML()
        self._so_far: pd.DataFrame | None = None
        hint = (
            "A seed from a repeat occurs in many places, and the cap is the most that are tried. This maps "
            f"{SIMULATED_READS:,} simulated single reads under each cap, and checks them against where they came from."
        )
        self.body.children = [
            ipywidgets.HTML(markup.hint(hint)),
            _in_a_row(self._is_own_genome, self._length, self._job.button),
            side_by_side(self._accuracy, self._speed),
            self._text,
        ]
        self.body.add_class("gpubio-cap")

    def depends_on(self) -> tuple[object, ...]:
        return self._own_index(), self._hardware()

    def why_empty(self) -> str:
        return ""

    def _own_index(self) -> align.Index | None:
        result = self.state.result
        return result.index if result is not None and self._is_own_genome.value else None

    def _hardware(self) -> dict[str, Any]:
        job = JobSettings() if self.state.request is None else self.state.request.job
        return job.keywords(align.compare_repeat_caps)

    def draw(self) -> None:
        own_index = self._own_index()
        hardware = self._hardware()
        length = self._length.value
        if self._is_own_genome.value and own_index is None:
            self._job.forget()
            self._fill(None)
            self._text.value = markup.hint("Press Run first, so that the reference is indexed.")
            return

        def work(progress: Progress) -> pd.DataFrame:
            def report(update: Update) -> None:
                progress(update)
                self.page.runner.soon(self._preview, update.early_results.get("caps"))

            index = own_index or align.build_index(align.simulate_genome(MADE_UP_BASES), **hardware, progress=report)
            options = {"caps": CAPS, "reads": SIMULATED_READS, "length": length, **hardware}
            return align.compare_repeat_caps(index, **options, progress=report)

        self._fill(self._job.get((own_index, length, hardware), work, unasked=False))

    def _preview(self, table: pd.DataFrame | None) -> None:
        if self._job.is_running and table is not None and table is not self._so_far:
            self._so_far = table
            self._fill(table)

    def _fill(self, table: pd.DataFrame | None) -> None:
        if table is None:
            self._accuracy.say("")
            self._speed.say("")
            self._text.value = ""
            return
        self._accuracy.show(plots.cap_accuracy(table))
        self._speed.show(plots.cap_speed(table))
        rows = {
            "Cap": table["repeat_cap"],
            "Reads a second": table["reads_per_second"].map("{:,.0f}".format),
            "Placed correctly": table["correct"].map("{:.2%}".format),
            f"MAPQ ≥ {SURE_MAPQ}": table["sure"].map("{:.2%}".format),
            f"Misplaced with MAPQ ≥ {SURE_MAPQ}": table["misplaced"],
        }
        hint = "So short a run gives only a rough speed, and too little work to fill a GPU."
        self._text.value = markup.table(pd.DataFrame(rows)) + markup.hint(hint)


class IndexSizeTab(Tab[AlignState]):
    """Which genomes fit which GPU."""

    title = "Index size"
    shows_result = False

    def __init__(self, page: Page, state: AlignState) -> None:
        super().__init__(page, state)
        sizes = [(f"{size} GB", size) for size in GPU_GIGABYTES]
        self._memory = controls.menu("GPU memory", "The memory of one card.", sizes)
        self._memory.value = 24
        self._megabases = controls.number("Your genome (Mb)", "Its size in millions of bases.", 100)
        self._megabases.value = 800
        self._megabases.layout.width = "220px"
        self._sparse = controls.tick("Sparse seeds", "They are under half as many, and noisy reads suffer a little.")
        self._bisulfite = controls.tick("Bisulfite seeds", "Each strand needs seeds of its own.")
        own_controls = [self._memory, self._megabases, self._sparse, self._bisulfite]
        self.redraw_on(*own_controls)
        self._pane = PlotPane(page, "sizes")
        self._text = ipywidgets.HTML()
        self.body.children = [_in_a_row(*own_controls), self._pane, self._text]
        self.body.add_class("gpubio-sizes")

    def depends_on(self) -> tuple[object, ...]:
        return ()

    def why_empty(self) -> str:
        return ""

    def draw(self) -> None:
        if not FEWEST_MEGABASES <= self._megabases.value <= MOST_MEGABASES:
            self._pane.say(f"Set “Your genome (Mb)” to a number from {FEWEST_MEGABASES} to {MOST_MEGABASES:,}.")
            self._text.value = ""
            return
        genomes = MEGABASES | {"Yours": self._megabases.value}
        options = {"sparse": self._sparse.value, "bisulfite": self._bisulfite.value}
        sizes = {name: align.index_size(1e6 * size, **options) for name, size in genomes.items()}
        self._pane.update(plots.index_sizes(sizes, gpu_gigabytes=self._memory.value))
        parts = pd.DataFrame(sizes).T
        totals = parts.sum(axis=1)
        room = 1e9 * self._memory.value - align.GPU_WORKING_BYTES
        rows = {"Genome": list(genomes), "Mb": [f"{size:,g}" for size in genomes.values()]}
        for name, label in INDEX_PARTS.items():
            rows[label] = [byte_size(size) if size else "–" for size in parts[name]]
        rows["Index"] = list(map(byte_size, totals))
        rows["Fits"] = ["yes" if total <= room else "no" for total in totals]
        hint = (
            f"The GPU also needs {byte_size(align.GPU_WORKING_BYTES)} to work in. An index that does not fit can be "
            "used on the CPU. By default only small genomes get the table of short seeds, which finds noisy reads."
        )
        self._text.value = markup.table(pd.DataFrame(rows)) + markup.hint(hint)
