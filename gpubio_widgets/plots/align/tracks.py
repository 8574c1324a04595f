"""Figures along a stretch of one reference sequence. Positions count from 1 and include both ends.

Each takes a result and a stretch, or what ``read_region`` or ``read_methylation`` has already read there.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpubio import InputError, align
from gpubio.align import Index, Mapped, Region
from gpubio_widgets.plots.base import Figure, Key, counted, distinct_labels, figure, layers, quoted, theme
from gpubio_widgets.plots.base.arguments import checks_its_result

BASE_COLOURS = {"A": theme.GREEN, "C": theme.BLUE, "G": theme.ORANGE, "T": theme.VERMILION}
MARK_COLOURS = {"deletion": theme.INK, "insertion": theme.PURPLE, "clip": theme.YELLOW}
CALL_COLOURS = {"methylated": "#6a3d9a", "unmethylated": theme.SKY}
STRAND_COLOURS = {"+": theme.SILVER, "-": "#cfe0ee"}
MOST_ROWS = 60
FEWEST_ROWS = 30
MOST_LETTERS = 130
MOST_BINS = 1000
WIDEST_PILE_UP = 20_000
"""In bases. Beyond this a read is narrower than a few pixels, and the rows take memory for every base."""
# A mismatch is coloured in the depth if it has this share of the reads, and this many of them.
VARIANT_SHARE = 0.2
VARIANT_READS = 2


class Span(NamedTuple):
    sequence: str
    start: int
    end: int

    def __str__(self) -> str:
        return f"{self.sequence}:{self.start:,}-{self.end:,}"

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2

    @property
    def width(self) -> int:
        return self.end - self.start + 1


@checks_its_result
def depth(result: Mapped | Region, sequence: str | None = None, start: int = 1, end: int | None = None) -> Figure:
    """The number of reads over each base. By default it is shown for the whole of the sequence with the most reads.

    A result gives the bins that it stores, and needs no BAM file. A ``Region`` gives finer ones, and is coloured where
    at least a fifth of its reads have another base than the reference.
    """
    if isinstance(result, Region):
        span = _span_of(result)
        bins = result.depth
        found = result.variants().query(f"share >= {VARIANT_SHARE} and reads >= {VARIANT_READS}")
    else:
        span = checked_span(result, sequence, start, end)
        bins = stored_bins(result, span)
        found = pd.DataFrame({"position": [], "kind": [], "share": []})
    top = 1.1 * max(1, bins["depth"].max())
    rows = np.searchsorted(bins["end"], found["position"])
    depths = bins["depth"].to_numpy()[rows]
    high = found.groupby("position")["share"].cumsum() * depths
    low = high - found["share"] * depths
    colours = _colours_of(found["kind"])
    described = [""] * len(bins)
    for row, base, share in zip(rows, found["kind"], found["share"], strict=True):
        described[row] += f"{base} {share:.0%} "
    tooltips = {
        "position": spans_as_text(bins["start"], bins["end"]),
        "depth": depths_as_text(bins["depth"]),
        "variants": [text or "–" for text in described],
    }
    left = bins["start"] - 0.5
    right = bins["end"] + 0.5
    ids = list(zip(bins["start"].tolist(), bins["end"].tolist(), strict=True))
    return _track(
        span,
        layers.rectangles(left, 0, right, bins["depth"], fill=theme.SILVER, outline=theme.SILVER),
        layers.rectangles(found["position"] - 0.5, low, found["position"] + 0.5, high, fill=colours, outline=colours),
        # These are unseen and as high as the frame, so that a low bar is as easy to point at as a high one.
        layers.rectangles(left, 0, right, top, alpha=0, tooltips=tooltips, ids=ids),
        height=110,
        ylabel="Depth",
        ylim=(0, top),
        yticks=3,
    )


def stored_bins(result: Mapped, span: Span) -> pd.DataFrame:
    """The result's own bins that overlap a stretch, merged if they are too many to draw."""
    bins = result.coverage[result.coverage["sequence"] == span.sequence]
    bins = bins[(bins["end"] >= span.start) & (bins["start"] <= span.end)]
    bins = bins.assign(bases=bins["depth"] * (bins["end"] - bins["start"] + 1))
    groups = bins.groupby(np.arange(len(bins)) // -(-len(bins) // MOST_BINS))
    merged = groups.agg({"start": "min", "end": "max", "bases": "sum"})
    return merged.assign(depth=merged["bases"] / (merged["end"] - merged["start"] + 1))


@checks_its_result
def pile_up(
    result: Mapped | Region,
    sequence: str | None = None,
    start: int = 1,
    end: int | None = None,
    *,
    reference: Index | None = None,
) -> Figure:
    """The reads of a stretch, with the places where they differ from the reference. Reads of MAPQ 0 are hollow.

    Where there are too many to draw, a random sample is shown, and the title says so. With the ``reference``, its bases
    run along the top.
    """
    span = _span_of(result) if isinstance(result, Region) else checked_span(result, sequence, start, end)
    if span.width > WIDEST_PILE_UP:
        raise InputError(f"The stretch has {span.width:,} bases. Give one of at most {WIDEST_PILE_UP:,} for a pile-up.")
    region = _region_of(result, *span)
    reads = _in_rows(region.reads, span)
    rows = max(FEWEST_ROWS, reads["row"].to_numpy().max(initial=0) + 1)
    y = -1.0 - reads["row"]
    is_tied = reads["mapq"] == 0
    colours = np.where(reads["strand"] == "+", STRAND_COLOURS["+"], STRAND_COLOURS["-"])
    names = [f"{name}/{mate}" if mate else name for name, mate in zip(reads["name"], reads["mate"], strict=True)]
    boxes = layers.rectangles(
        reads["start"] - 0.5,
        y - 0.32,
        reads["end"] + 0.5,
        y + 0.32,
        fill=np.where(is_tied, "white", colours),
        outline=np.where(is_tied, theme.GREY, colours),
        tooltips={"read": names, "strand": reads["strand"], "MAPQ": reads["mapq"], "CIGAR": reads["cigar"]},
        ids=reads.index,
    )
    strip = 0 if reference is None else rows / 25
    legend = {"forward": STRAND_COLOURS["+"], "reverse": STRAND_COLOURS["-"], "MAPQ 0": "white"}
    legend |= BASE_COLOURS | MARK_COLOURS
    if (region.reads["conversion"] != "").any():
        legend |= {f"{state} CpG": colour for state, colour in CALL_COLOURS.items()}
    count = counted(region.records, "read")
    return _track(
        span,
        boxes,
        _differences(region, reads, y, span),
        *_reference_strip(span, "" if reference is None else reference.bases(*span), strip),
        height=380,
        title=count if len(reads) == region.records else f"A random {len(reads):,} of {count}",
        ylim=(-rows - 0.7, strip),
        yaxis=False,
        legend=legend,
    )


def _in_rows(reads: pd.DataFrame, span: Span) -> pd.DataFrame:
    """Give a ``row`` to as many reads as fit. They come in a random order, so deep places are thinned evenly."""
    gap = max(1, span.width // 200)
    taken = np.zeros(span.width, int)
    kept = []
    for label, start, end in zip(reads.index, reads["start"] - span.start, reads["end"] - span.start, strict=True):
        covered = taken[max(0, start) : end + gap + 1]
        if covered.max() < MOST_ROWS:
            covered += 1
            kept.append(label)
    reads = reads.loc[kept].sort_values("start", kind="stable")
    return reads.assign(row=first_free_rows(reads["start"], reads["end"] + gap + 1))


def first_free_rows(starts: Sequence[float] | pd.Series, ends: Sequence[float] | pd.Series) -> np.ndarray:
    """Put each interval, in order of their starts, in the first row that is free there."""
    free_from = np.full(len(starts), -np.inf)
    rows = np.empty(len(starts), int)
    for number, (start, end) in enumerate(zip(starts, ends, strict=True)):
        rows[number] = np.argmax(free_from <= start)
        free_from[rows[number]] = end
    return rows


def _differences(region: Region, reads: pd.DataFrame, y: pd.Series, span: Span) -> layers.Layer:
    found = region.differences[region.differences["read"].isin(reads.index)]
    kinds = found["kind"].to_numpy()
    left = found["position"].to_numpy() - 0.5
    right = left + found["length"].to_numpy()
    # A clip is drawn as a stub, or it would lie over the next read.
    stub = max(1, span.width // 200)
    is_before = (found["position"] < found["read"].map(reads["start"])).to_numpy()
    cases = [kinds == "insertion", (kinds == "clip") & is_before, kinds == "clip"]
    x0 = np.select(cases, [left - stub / 3, right - stub, left], left)
    x1 = np.select(cases, [left + stub / 3, right, left + stub], right)
    middle = found["read"].map(y).to_numpy(float)
    half = np.where(kinds == "deletion", 0.25, 0.42)
    colours = _colours_of(kinds)
    return layers.rectangles(x0, middle - half, x1, middle + half, fill=colours, outline=colours, outline_width=0.5)


def _colours_of(kinds: Iterable[str]) -> np.ndarray:
    """The colour of each base, gap, clip or methylation call."""
    palette = BASE_COLOURS | MARK_COLOURS | CALL_COLOURS
    return np.array([palette.get(kind, theme.GREY) for kind in kinds], str)


def _reference_strip(span: Span, bases: str, height: float) -> list[layers.Layer]:
    x = span.start + np.arange(len(bases))
    letters = list(bases) if len(bases) <= MOST_LETTERS else []
    return [
        layers.rectangles(x - 0.5, 0, x + 0.5, height, fill=_colours_of(bases)),
        layers.labels(x[: len(letters)], height / 2, letters, colour="white", size=8),
    ]


@checks_its_result
def variants(result: Mapped | Region, sequence: str | None = None, start: int = 1, end: int | None = None) -> Figure:
    """The share of the reads that have another base than the reference, at each position of a stretch."""
    region = _region_of(result, sequence, start, end)
    found = region.variants()
    percent = 100 * found["share"]
    tooltips = {"position": found["position"], "base": found["kind"], "reads": found["reads"]}
    colours = _colours_of(found["kind"])
    return _track(
        _span_of(region),
        layers.segments(found["position"], 0, found["position"], percent, colour=colours, width=2, tooltips=tooltips),
        height=130,
        title=_remark_on_sampling(region),
        ylabel="Other base (%)",
        ylim=(0, 104),
        yticks=3,
        legend=BASE_COLOURS,
    )


@checks_its_result
def read_mapq(result: Mapped | Region, sequence: str | None = None, start: int = 1, end: int | None = None) -> Figure:
    """The mapping quality of each read of a stretch, at the read's middle. It falls to 0 in a repeat."""
    region = _region_of(result, sequence, start, end)
    reads = region.reads
    return _track(
        _span_of(region),
        layers.points((reads["start"] + reads["end"]) / 2, reads["mapq"], size=3, alpha=0.6),
        height=130,
        title=_remark_on_sampling(region),
        ylabel="MAPQ",
        ylim=(-4, reads["mapq"].to_numpy().max(initial=60) + 4),
        yticks=3,
    )


@checks_its_result
def methylation(
    result: Mapped | pd.DataFrame,
    sequence: str | None = None,
    start: int = 1,
    end: int | None = None,
    *,
    truth: pd.DataFrame | None = None,
) -> Figure:
    """The share of methylated calls at the CpGs of a stretch. A point grows with its number of calls.

    ``result`` may also be the table that ``read_methylation`` gave for this stretch. For simulated reads, ``truth``
    takes ``SimulatedReads.methylation``, which is drawn as a line.
    """
    if isinstance(result, Mapped):
        if result.methylation.empty:
            raise InputError("Only a run with bisulfite reads has methylation.")
        span = checked_span(result, sequence, start, end)
        calls = align.read_methylation(_bam_of(result), *span, **counting_rules(result))
    else:
        calls = result
        span = Span(sequence or "", start, end or int(calls["end"].to_numpy().max(initial=start)))
    counts = calls["methylated"] + calls["unmethylated"]
    usual_count = max(1, counts.quantile(0.9))
    tooltips = {
        "position": spans_as_text(calls["start"], calls["end"]),
        "methylated": [f"{part:,} of {whole:,}" for part, whole in zip(calls["methylated"], counts, strict=True)],
    }
    legend = {"measured": Key(theme.BLUE, "circle")}
    levels = pd.DataFrame({"position": [], "level": []})
    if truth is not None:
        levels = truth[(truth["sequence"] == span.sequence) & truth["position"].between(span.start, span.end)]
        legend["the simulation's truth"] = Key(theme.ORANGE, dash="solid")
    return _track(
        span,
        layers.line(levels["position"], 100 * levels["level"], colour=theme.ORANGE, width=1.5),
        layers.points(
            (calls["start"] + calls["end"]) / 2,
            100 * calls["share"],
            size=3 + 4 * np.sqrt((counts / usual_count).clip(upper=1)),
            alpha=0.6,
            tooltips=tooltips,
        ),
        height=240,
        ylabel="CpG methylation (%)",
        ylim=(-4, 104),
        legend=legend,
    )


def _track(span: Span, *parts: layers.Layer, **frame: Any) -> Figure:
    xlabel = f"Position in {distinct_labels([span.sequence], 70)[0]}" if span.sequence else "Position"
    return figure(*parts, xlabel=xlabel, xlim=(span.start - 0.5, span.end + 0.5), whole_x=True, is_track=True, **frame)


def checked_span(result: Mapped, sequence: str | None, start: int, end: int | None) -> Span:
    table = result.sequences
    if sequence is None:
        sequence = str(table["sequence"].iloc[int(table["reads"].argmax())])
    lengths = table["length"][table["sequence"] == sequence]
    if lengths.empty:
        raise InputError(f"The reference has no sequence {quoted(sequence)}.")
    length = int(lengths.iloc[0])
    end = length if end is None else end
    if not 1 <= start <= end <= length:
        raise InputError(f"The stretch is {start:,} to {end:,}. Give one within 1 to {length:,} of {quoted(sequence)}.")
    return Span(sequence, start, end)


def _span_of(region: Region) -> Span:
    return Span(region.sequence, int(region.depth["start"].iloc[0]), int(region.depth["end"].iloc[-1]))


def _region_of(result: Mapped | Region, sequence: str | None, start: int, end: int | None) -> Region:
    if isinstance(result, Region):
        return result
    return align.read_region(_bam_of(result), *checked_span(result, sequence, start, end))


def counting_rules(result: Mapped) -> dict[str, int]:
    """The keywords with which ``read_methylation`` counts as a run did. A run that recorded none left out no base."""
    parameters = result.run.parameters
    ends = result.ignored or dict.fromkeys(("ignore", "ignore_r2", "ignore_3prime", "ignore_3prime_r2"), 0)
    return ends | {name: parameters.get(name, usual) for name, usual in (("min_base_quality", 0), ("min_mapq", 10))}


def _bam_of(result: Mapped) -> Path:
    if not (result.run.parameters["sort"] and result.paths and result.paths[0].suffix.lower() == ".bam"):
        raise InputError("This figure reads a sorted BAM file. Map with sort=True, to a name that ends in .bam.")
    return result.paths[0]


def _remark_on_sampling(region: Region) -> str:
    is_whole = len(region.reads) == region.records
    return "" if is_whole else f"From a random {len(region.reads):,} of {region.records:,} reads"


def spans_as_text(starts: Iterable[float], ends: Iterable[float]) -> list[str]:
    pairs = zip(starts, ends, strict=True)
    return [f"{start:,.0f}" if start == end else f"{start:,.0f}–{end:,.0f}" for start, end in pairs]


def depths_as_text(depths: Iterable[float]) -> list[str]:
    return [f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in depths]
