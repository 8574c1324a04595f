"""The One read tab: from its seeds, through candidate places, to the dynamic-programming matrix."""

from functools import partial
from html import escape

import holoviews as hv
import ipywidgets
import numpy as np
import pandas as pd

from gpubio import InputError, align
from gpubio.runtime.errors import counted
from gpubio.runtime.jobs.progress import Progress
from gpubio_widgets.apps.align.session import Result
from gpubio_widgets.apps.align.shown import PRESS_RUN, Shown
from gpubio_widgets.shell import controls, markup, theme
from gpubio_widgets.shell.panes import Page, PlotPane, styled_by
from gpubio_widgets.shell.theme import CORNERS

SEED_COLOURS = {"not in the reference": theme.GREY, "once": theme.BLUE, "2 to 16 times": theme.SKY}
SEED_COLOURS["more often"] = theme.ORANGE
LIBRARY_OF_CONVERSION = {"CT": "directional", "GA": "pbat"}  # a second mate is explained as if it were a first
MOST_PLACES = 50
LETTERS_IN_A_LINE = 100
WIDTH_TO_CHOOSE_FROM = 10_000


class ReadView:
    title = "One read"

    def __init__(self, page: Page, shown: Shown) -> None:
        self._shown = shown
        self._runner = page.runner
        self._bases = ""
        self.box = ipywidgets.Text(placeholder="Paste a read's bases", continuous_update=False, layout={"width": "99%"})
        self.box.add_class("gpubio-bases").observe(page.runner.on_loop(self._pasted), "value")
        self.about = ipywidgets.HTML()
        self.places = ipywidgets.HTML()
        self.alignment = ipywidgets.HTML()
        self._seeds = PlotPane(page, "seeds")
        self._matrix = PlotPane(page, "matrix")
        self._steps = ipywidgets.VBox([self._seeds, self.places, self._matrix, self.alignment])
        self.widget = ipywidgets.VBox([self.box, self.about, self._steps]).add_class("gpubio-read")

    def draw(self) -> None:
        result = self._shown.result
        read = self._shown.read
        controls.set_visible(self.box, result is not None)
        controls.set_visible(self._steps, False)
        if result is None:
            self.about.value = markup.hint(PRESS_RUN)
        elif read is not None:
            self._follow(read)
        else:
            self.about.value = markup.hint("Tap a read in the pile-up, or paste one above.")
            self._runner.submit("Choosing a read", partial(_instructive_read, result), partial(self._suggest, result))

    def _suggest(self, result: Result, read: pd.Series | None) -> None:
        if read is not None and self._shown.result is result and self._shown.read is None:
            self._follow(read)

    def _follow(self, read: pd.Series) -> None:
        place = f"In the BAM file at {read['start']:,} ({read['strand']}), MAPQ {read['mapq']}, CIGAR {read['cigar']}."
        name = read["name"] + f"/{read['mate']}" * bool(read["mate"])
        place += " Here it is on its own, without its mate's help." * bool(read["mate"])
        self._explain(read["bases"], markup.headline(name, place), LIBRARY_OF_CONVERSION.get(read["conversion"]))

    def _pasted(self) -> None:
        if self.box.value != self._bases and self.box.value.strip():
            self._runner.clear_failure()
            self._explain("".join(self.box.value.split()), markup.headline("Your read"), None)

    def _explain(self, bases: str, about: str, library: str | None) -> None:
        result = self._shown.need_result()
        self._bases = self.box.value = bases
        controls.set_visible(self._steps, False)
        self.about.value = ""
        if not bases.isascii():
            raise InputError("A read is a string of the letters A, C, G, T and N.")
        options = {name: result.plan.request.options[name] for name in ("scores", "end_to_end", "repeat_cap")}
        bisulfite = result.index.bisulfite and (library or "non-directional")

        def fill(way: align.Explanation) -> None:
            if self._shown.result is result and self._bases == bases:
                self._fill(way, len(bases), about)

        self._runner.submit(
            "Following the read",
            lambda _: align.explain_read(result.index, bases, bisulfite=bisulfite, **options),
            fill,
        )

    def _fill(self, way: align.Explanation, length: int, about: str) -> None:
        controls.set_visible(self._steps, True)
        found = f"{(way.seeds['occurrences'] > 0).sum()} of its {counted(len(way.seeds), 'seed')} are in the reference."
        self.about.value = (
            about
            + markup.headline("1. Look up seeds.", f"{found} One differing base spoils every seed that covers it.")
            + markup.legend(SEED_COLOURS)
        )
        if way.seeds.empty:
            self._seeds.say("The read is too short, or has too many Ns, to hold a seed.")
        else:
            self._seeds.show(seed_plot(way.seeds, length))
        if way.alignment is None or not len(way.alignment.path):
            self.places.value = markup.headline("2. Score each place.", "No place is good enough: it stays unmapped.")
            self._matrix.say("")
            self.alignment.value = ""
            return
        places = _places(way)
        hint = "First without gaps, which is quick; then with them, where they could help. A close runner-up lowers "
        hint += "MAPQ. A place with no seed was found in a later pass, with commoner or shorter seeds."
        hint += f" These are the best {MOST_PLACES} of {len(way.hits)}." * (len(way.hits) > MOST_PLACES)
        matrix_hint = "A cell holds the best score of any alignment that ends there. The path runs back from the best "
        matrix_hint += "cell, and a step aside is a gap. The aligner fills only a band around the seeds' diagonal."
        self.places.value = (
            markup.headline("2. Score each place.", hint)
            + markup.table(places, height=130, marked=0)
            + "<br>"
            + markup.headline("3. Trace the best.", matrix_hint)
        )
        self._matrix.show(matrix_plot(way.alignment, way.window_start, way.hits.iloc[0]))
        self.alignment.value = markup.headline(
            f"Score {way.alignment.score}, {way.alignment.cigar}.", "The reference is above, and the read below."
        ) + _in_lines(way.alignment.text)


def _instructive_read(result: Result, progress: Progress) -> pd.Series | None:
    """A confident one, with a gap if there is any."""
    locus = result.atlas.reads_near(result.atlas.typical(), WIDTH_TO_CHOOSE_FROM, progress)
    reads = align.read_region(result.bam, *locus, progress=progress).reads
    merits = reads["cigar"].str.fullmatch(r"\d{2,}M\d+[ID]\d{2,}M") * 20 + reads["mapq"]
    return None if reads.empty else reads.iloc[int(merits.argmax())]


def _places(way: align.Explanation) -> pd.DataFrame:
    rows = []
    for _, hit in way.hits.head(MOST_PLACES).iterrows():
        seeds = _overlapping(way.locations, hit)
        nongapped = _overlapping(way.nongapped, hit)
        place = f"{theme.shortened(hit['sequence'], 40)}:{hit['start']:,}-{hit['end']:,}"
        first_score = "–" if nongapped.empty else nongapped["score"].max()
        span = f"{hit['read_start']}–{hit['read_end']}"
        rows.append((place, hit["strand"], span, seeds["offset"].nunique(), first_score, hit["score"]))
    return pd.DataFrame(rows, columns=["Place", "Strand", "Bases of the read", "Seeds", "Without gaps", "Final score"])


def _overlapping(table: pd.DataFrame, hit: pd.Series) -> pd.DataFrame:
    is_alike = (table["sequence"] == hit["sequence"]) & (table["strand"] == hit["strand"])
    return table[is_alike & (table.get("end", table["start"]) >= hit["start"]) & (table["start"] <= hit["end"])]


def _in_lines(text: str) -> str:
    lines = text.split("\n")
    blocks = [
        "\n".join(line[start : start + LETTERS_IN_A_LINE] for line in lines)
        for start in range(0, len(lines[0]), LETTERS_IN_A_LINE)
    ]
    style = "white-space:pre;overflow-x:auto;font-size:12px;line-height:1.2"
    return "".join(f'<pre style="{style}">{escape(block)}</pre>' for block in blocks)


def seed_plot(seeds: pd.DataFrame, length: int) -> hv.Rectangles:
    seeds = seeds.sort_values("offset", kind="stable")
    starts = seeds["offset"] - 0.5
    ends = seeds["offset"] + seeds["kmer"].str.len() - 0.5
    free_from = np.zeros(len(seeds))
    rows = []
    for start, end in zip(starts, ends, strict=True):
        rows.append(int(np.argmax(free_from <= start)))
        free_from[rows[-1]] = end + 1
    y = -np.array(rows, float)
    boxes = pd.DataFrame({"x0": starts, "y0": y - 0.35, "x1": ends, "y1": y + 0.35})
    boxes["colour"] = np.array(list(SEED_COLOURS.values()))[np.digitize(seeds["occurrences"], [1, 2, 17])]
    boxes[["kmer", "occurrences"]] = seeds[["kmer", "occurrences"]]
    axes = {"xlim": (0.5, length + 0.5), "ylim": (y.min() - 0.7, 0.7), "xlabel": "Base of the read", "yaxis": None}
    options = theme.frame(65 + 9 * (max(rows) + 1), toolbar=None, active_tools=[], **axes)
    tooltips = [("seed", "@kmer"), ("occurrences", "@occurrences")]
    layer = hv.Rectangles(boxes, CORNERS, list(boxes.columns[4:]))
    return layer.opts(line_alpha=0, hover_tooltips=tooltips, hooks=[styled_by(fill_color="colour")], **options)


def matrix_plot(alignment: align.Alignment, window_start: int, hit: pd.Series) -> hv.Overlay:
    scores = alignment.matrix[1:, 1:]
    rows = np.arange(1, scores.shape[0] + 1)
    columns = window_start + np.arange(scores.shape[1])
    image = hv.Image((columns, rows, scores), ["position", "base"], "score").opts(
        cmap=theme.SEQUENTIAL,
        colorbar=True,
        clim=(max(-10, scores.min()), scores.max()),
        hover_tooltips=[("score", "@image")],
    )
    path = hv.Curve((alignment.path[:, 1] + window_start - 1, alignment.path[:, 0]), "position", "base")
    options = theme.frame(
        360,
        xlabel=f"Position in {theme.plain(hit['sequence'])}",
        ylabel="Base of the read" + ", reverse-complemented" * (hit["strand"] == "-"),
        invert_yaxis=True,
        xformatter="%d",
    )
    return (image * path.opts(color=theme.VERMILION, line_width=2)).opts(**options)
