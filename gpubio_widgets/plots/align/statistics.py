"""Figures of a whole run, and its report. They need only the result's tables, and not its BAM file."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gpubio import InputError
from gpubio.align import Mapped, MethylationCounts
from gpubio_widgets.plots.align import tracks
from gpubio_widgets.plots.base import (
    Figure,
    Key,
    Section,
    counted,
    distinct_labels,
    figure,
    layers,
    listed,
    named_rows,
    theme,
)
from gpubio_widgets.plots.base.arguments import checks_its_result

SURE_MAPQ = 30
INSERT_BARS = 80
COVERAGE_COLUMNS = 600
MOST_NAMED_SEQUENCES = 24
MOST_SEQUENCES_WITH_TRACKS = 4
CONTEXT_COLOURS = {"CpG": theme.BLUE, "CHG": theme.GREEN, "CHH": theme.VERMILION}
_LETTERS_ALONG_AN_AXIS = 90
_LOG_FLOOR = 0.5


@checks_its_result
def mapq(result: Mapped | pd.DataFrame, *, judged: pd.DataFrame | None = None) -> Figure:
    """The number of mapped reads with each mapping quality. ``result`` may also be its ``mapq`` table.

    For simulated reads, ``judged`` takes the table of ``judge_placements``, and the misplaced reads are marked.
    """
    table = result.mapq if isinstance(result, Mapped) else result
    reads = np.bincount(table["mapq"], table["reads"])
    misplaced = np.empty(0, int)
    legend = None
    if judged is not None:
        misplaced = judged["mapq"][judged["mapped"] & ~judged["correct"]].to_numpy()
        wrong = f"{len(misplaced):,} misplaced, {(misplaced >= SURE_MAPQ).sum():,} of them with MAPQ ≥ {SURE_MAPQ}"
        legend = {"all mapped reads": theme.BLUE, wrong: theme.ORANGE}

    def bars(counts: np.ndarray, colour: str, label: str) -> layers.Layer:
        values = np.flatnonzero(counts)
        tooltips = {"MAPQ": values, label: [f"{count:,.0f}" for count in counts[values]]}
        return layers.rectangles(
            values - 0.45, _LOG_FLOOR, values + 0.45, counts[values], fill=colour, tooltips=tooltips
        )

    return figure(
        bars(reads, theme.BLUE, "reads"),
        bars(np.bincount(misplaced), theme.ORANGE, "misplaced"),
        layers.line([0, 1], _LOG_FLOOR, alpha=0),  # Matplotlib refuses a log axis with no data
        height=200,
        title="" if reads.any() else "No read is mapped, so none has a MAPQ",
        xlabel="MAPQ",
        ylabel="Reads (log scale)",
        xlim=(-1, len(reads)),
        ylim=(_LOG_FLOOR, 2 * max(5, reads.max())),
        logy=True,
        legend=legend,
    )


@checks_its_result
def insert_sizes(result: Mapped | pd.DataFrame) -> Figure:
    """A histogram of the insert sizes of the proper pairs. ``result`` may also be its ``insert_sizes`` table."""
    table = result.insert_sizes if isinstance(result, Mapped) else result
    if table.empty:
        raise InputError("There are no proper pairs, so there are no insert sizes.")
    first = int(table["size"].min())
    last = int(table["size"].max())
    step = (last - first) // INSERT_BARS + 1
    pairs, edges = np.histogram(table["size"], np.arange(first, last + step + 1, step) - 0.5, weights=table["pairs"])
    tooltips = {"bases": tracks.spans_as_text(edges[:-1] + 0.5, edges[1:] - 0.5), "pairs": pairs}
    return figure(
        layers.rectangles(edges[:-1], 0, edges[1:], pairs, outline=theme.BLUE, tooltips=tooltips),
        height=200,
        xlabel="Insert size (bases)",
        ylabel="Proper pairs",
        xlim=(first - 5, last + step + 4),
        ylim=(0, 1.05 * pairs.max()),
        whole_x=True,
        whole_y=True,
    )


@checks_its_result
def sequences(result: Mapped, *, names: Sequence[str] | None = None, top: int = 20) -> Figure:
    """The number of reads on the ``top`` reference sequences that have the most, or on those that ``names`` lists."""
    table = result.sequences.set_index("sequence")
    if names is None:
        shown = table.nlargest(max(1, top), "reads")
        title = f"The {len(shown):,} of {len(table):,} sequences with the most reads"
    elif unknown := [name for name in names if name not in table.index]:
        raise InputError(f"The reference has no sequence {listed(unknown)}.")
    else:
        shown = table.loc[list(names)]
        title = f"{len(shown):,} of {counted(len(table), 'sequence')}"
    y = -np.arange(len(shown))
    counts = [f"{count:,}" for count in shown["reads"]]
    tooltips = {"sequence": shown.index, "reads": counts, "mean depth": tracks.depths_as_text(shown["depth"])}
    return figure(
        layers.rectangles(0, y - 0.36, shown["reads"], y + 0.36, tooltips=tooltips, ids=shown.index),
        layers.labels(shown["reads"], y, counts, align="left", offset=(4, 0)),
        title=title if len(shown) < len(table) else "",
        xlabel="Mapped reads",
        xlim=(0, 1.25 * shown["reads"].to_numpy().max(initial=1)),
        xticks=3,
        whole_x=True,
        **named_rows(shown.index),
    )


@checks_its_result
def coverage(result: Mapped, *, marked: tuple[str, int, int] | None = None, height: int = 140) -> Figure:
    """The depth along the whole reference, with its sequences laid end to end.

    ``marked`` is a sequence, start and end to outline. The axis ends a little above the 99th percentile of the depth,
    so that one spike does not flatten the rest.
    """
    lengths = result.sequences.set_index("sequence")["length"]
    starts = lengths.cumsum() - lengths
    total = int(lengths.sum())
    columns = _coverage_columns(result.coverage)
    top = 1.1 * (columns["depth"].quantile(0.99) or columns["depth"].max() or 1)
    is_odd = (columns["sequence"] != columns["sequence"].shift()).cumsum() % 2 == 1
    colours = np.where(is_odd, theme.BLUE, theme.SKY)
    left = right = np.empty(0)
    if marked is not None:
        name, start, end = tracks.checked_span(result, *marked)
        left = starts[name] + start - 1
        right = starts[name] + end
    return figure(
        layers.rectangles(columns["left"], 0, columns["right"], columns["depth"], fill=colours, outline=colours),
        layers.rectangles(left, 0, right, top, fill=theme.VERMILION, alpha=0.2, outline=theme.VERMILION),
        layers.rectangles(
            columns["left"],
            0,
            columns["right"],
            top,
            alpha=0,
            tooltips={"sequence": columns["sequence"], "depth": tracks.depths_as_text(columns["depth"])},
            ids=list(zip(columns["sequence"], columns["start"].tolist(), columns["end"].tolist(), strict=True)),
        ),
        height=height,
        ylabel="Depth",
        xlim=(0, total),
        ylim=(0, top),
        xticks=_sequence_ticks(lengths, starts) or [(total / 2, counted(len(lengths), "sequence"))],
        yticks=2 if height < 100 else None,
        is_track=True,
        toolbar=False,
    )


def _coverage_columns(bins: pd.DataFrame) -> pd.DataFrame:
    """Merge the bins into columns. Each also has the sequence, start and end of its deepest bin."""
    widths = (bins["end"] - bins["start"] + 1).to_numpy()
    depths = bins["depth"].to_numpy()
    edges = np.append(0, np.cumsum(widths))
    firsts = np.flatnonzero(np.diff(edges[:-1] * COVERAGE_COLUMNS // edges[-1], prepend=-1))
    bounds = np.append(firsts, len(bins))
    deepest = [first + depths[first:last].argmax() for first, last in itertools.pairwise(bounds)]
    mean_depths = np.add.reduceat(depths * widths, firsts) / np.diff(edges[bounds])
    return bins.iloc[deepest].assign(left=edges[firsts], right=edges[bounds[1:]], depth=mean_depths)


def _sequence_ticks(lengths: pd.Series, starts: pd.Series) -> list[tuple[float, str]]:
    """Label the sequences that are long enough to hold a name which tells them apart."""
    shares = lengths / lengths.sum()
    shares = shares[shares >= 1 / MOST_NAMED_SEQUENCES]
    labels = distinct_labels(shares.index, max(10, int(_LETTERS_ALONG_AN_AXIS * shares.to_numpy().min(initial=0.4))))
    return [
        (starts[name] + lengths[name] / 2, label)
        for (name, share), label in zip(shares.items(), labels, strict=True)
        if len(label) <= _LETTERS_ALONG_AN_AXIS * share + 1
    ]


@checks_its_result
def m_bias(result: MethylationCounts, mate: int = 1, *, from_end: bool = False) -> Figure:
    """The methylation at each cycle of one mate, which is level in a good library. Shaded bases are not counted.

    The band around CpG is the 95% interval of each level, which shows how much of its roughness is chance.
    With ``from_end``, the reads are lined up by their last aligned base, as suits reads of mixed lengths.
    """
    table = result.m_bias_3prime if from_end else result.m_bias
    if table.empty:
        raise InputError("This result has no M-bias. Only a run with calls from bisulfite reads has one.")
    has_pairs = (table["mate"] == 2).any()
    table = table[table["mate"] == mate]
    if table.empty:
        raise InputError(f"There are no calls from mate {mate}. Give 1, or 2 for the second reads of pairs.")
    table = table.sort_values("context", kind="stable")  # which puts CpG last, and so on top
    x = -table["from_end"] if from_end else table["cycle"]
    limits = (x.min() - 0.5, -0.5) if from_end else (0.5, x.max() + 0.5)
    ignored = result.ignored[("ignore_3prime" if from_end else "ignore") + ("_r2" if mate == 2 else "")]
    shaded = (-ignored - 0.5, -0.5) if from_end else (0.5, ignored + 0.5)
    calls = table["methylated"] + table["unmethylated"]
    tooltips = {
        "context": table["context"],
        "from the end" if from_end else "cycle": x.abs(),
        "methylated": [f"{part:,} of {whole:,}" for part, whole in zip(table["methylated"], calls, strict=True)],
    }
    percent = 100 * table["share"]
    rows = {colour: table["context"] == context for context, colour in CONTEXT_COLOURS.items()}
    legend = {context: Key(colour, dash="solid") for context, colour in CONTEXT_COLOURS.items()}
    is_cpg = table["context"] == "CpG"
    band = layers.band(x[is_cpg], *(100 * end for end in _wilson_interval(table["share"][is_cpg], calls[is_cpg])))
    name = f"Read {mate}" if has_pairs else "All reads"
    left_out = f"the {'last' if from_end else 'first'} {counted(ignored, 'base').removeprefix('1 ')} left out"
    return figure(
        layers.rectangles(shaded[0], -4, shaded[1], 104, fill=theme.GREY, alpha=0.3),
        layers.polygons([band] if is_cpg.any() else [], fill=theme.BLUE, alpha=0.15),
        *(layers.line(x[own], percent[own], colour=colour, width=1.5) for colour, own in reversed(rows.items())),
        layers.points(x, percent, fill=table["context"].map(CONTEXT_COLOURS).to_numpy(str), size=3, tooltips=tooltips),
        height=200,
        title=f"{name}, with {left_out}" if ignored else name,
        xlabel="Bases from the 3' end" if from_end else "Cycle",
        ylabel="Methylated (%)",
        xlim=limits,
        ylim=(-4, 104),
        whole_x=True,
        legend=legend,
    )


def _wilson_interval(shares: pd.Series, counts: pd.Series) -> tuple[pd.Series, pd.Series]:
    added = 1.96**2 / counts
    middle = (shares + added / 2) / (1 + added)
    reach = (added * shares * (1 - shares) + added**2 / 4) ** 0.5 / (1 + added)
    return middle - reach, middle + reach


@checks_its_result
def report_sections(result: MethylationCounts) -> Iterator[Section]:
    """The parts of the report on a run of ``map_reads`` or of ``count_methylation``, in reading order."""
    if isinstance(result, Mapped):
        yield from _mapping_sections(result)
    if not result.methylation.empty:
        caption = "In most animal tissues CHH is not methylated, so its share shows how many Cs escaped conversion."
        yield Section("Methylation", caption, table=result.methylation)
    if not result.m_bias.empty:
        caption = (
            "Every cycle should show the same level. An end that departs from it shows how the library was made, "
            "and the shaded bases are left out of the counts."
        )
        ends = ((False, result.m_bias), (True, result.m_bias_3prime))
        figures = [
            m_bias(result, mate, from_end=from_end) for from_end, table in ends for mate in table["mate"].unique()
        ]
        yield Section("M-bias", caption, figures)


def _mapping_sections(result: Mapped) -> Iterator[Section]:
    caption = "MAPQ is the confidence in a read's place. A value of 30 claims one error in 1,000, and 0 means a tie."
    yield Section("Mapping", caption, [mapq(result)], result.summary)
    if not result.insert_sizes.empty:
        caption = "The insert spans both mates of a pair. A good library has one peak."
        yield Section("Insert sizes", caption, [insert_sizes(result)])
    names = result.sequences["sequence"]
    if len(names) <= MOST_SEQUENCES_WITH_TRACKS:
        caption = "The depth is the number of reads over a base."
        yield Section("Coverage", caption, [tracks.depth(result, name) for name in names])
    else:
        caption = "The depth is the number of reads over a base. The reference's sequences are laid end to end."
        yield Section("Coverage", caption, [coverage(result)])
    if len(names) > 1:
        ranked = result.sequences.sort_values("reads", ascending=False, kind="stable")
        yield Section("Sequences", "The sequences with the most reads come first.", [sequences(result)], ranked)
