"""The entropy graph and its dendrogram."""

from collections.abc import Iterable

import numpy as np

from gpubio import InputError, epistasis
from gpubio_widgets.plots.base import Figure, Key, figure, layers, theme
from gpubio_widgets.plots.base.arguments import checks_its_result
from gpubio_widgets.plots.epistasis.scores import searched_snps, short_names

# These are Java MDR's five classes, in colours that do not set red against green.
GAIN_COLOURS = {
    "redundancy": theme.BLUE,
    "some redundancy": theme.SKY,
    "little of either": theme.SILVER,
    "some synergy": theme.ORANGE,
    "synergy": "#b3300a",
}
LEGEND = {name: Key(colour, dash="solid") for name, colour in GAIN_COLOURS.items()}
MOST_NUMBERED_EDGES = 3


@checks_its_result
def entropy_graph(result: epistasis.Models, *, snps: Iterable[str] | None = None, joint: str = "table") -> Figure:
    """What the leading SNPs tell about the status alone (nodes), and what each pair adds or repeats (lines).

    The numbers are percentages of the entropy of the status. Colours are relative to the strongest line. ``snps`` and
    ``joint`` are as for ``Models.entropy``.
    """
    graph = _Graph(result, snps, joint)
    nodes = graph.nodes.set_index("snp").loc[graph.leaves]
    # Neighbours in the dendrogram take every other place on the circle, so that the line between them has room.
    places = np.array([*range(0, len(nodes), 2), *range(1, len(nodes), 2)])
    angles = 2 * np.pi * (places + 0.5) / len(nodes)
    nodes = nodes.assign(x=np.sin(angles), y=np.cos(angles))
    edges = graph.edges.sort_values("strength", key=abs, ignore_index=True)
    starts = nodes.loc[edges["snp1"], ["x", "y"]].to_numpy()
    ends = nodes.loc[edges["snp2"], ["x", "y"]].to_numpy()
    lines = layers.segments(
        *starts.T,
        *ends.T,
        colour=edges["strength"].map(_colour),
        width=0.5 + 5 * edges["strength"].abs() ** 1.5,
        tooltips={"pair": edges["snp1"] + " × " + edges["snp2"], "gain": edges["percent"].map("{:+.2f}%".format)},
    )
    largest = max(nodes["percent"].max(), edges["percent"].abs().max(), 1e-9)
    alone = nodes["percent"].map("{:.2f}%".format)
    dots = layers.points(
        nodes["x"],
        nodes["y"],
        size=12 + 18 * np.sqrt(nodes["percent"].clip(lower=0) / largest),
        fill="white",
        outline=theme.INK,
        outline_width=1.5,
        tooltips={"SNP": nodes.index, "alone": alone},
    )
    names = [f"{graph.labels[name]}\n{percent}" for name, percent in alone.items()]
    strongest = edges[edges["strength"].abs() >= 0.4].tail(MOST_NUMBERED_EDGES)
    spots = _clear_spots(starts @ [1, 1j], ends @ [1, 1j], edges["strength"].abs().to_numpy(), strongest.index)
    return figure(
        lines,
        dots,
        layers.labels(1.5 * nodes["x"], 1.24 * nodes["y"], names, halo=True),
        layers.labels(spots.real, spots.imag, strongest["percent"].map("{:+.2f}%".format), halo=True),
        height=380,
        width=600,
        title=f"What {graph.part} tell of the status, alone and in pairs",
        xaxis=False,
        yaxis=False,
        xlim=(-2.24, 2.24),
        ylim=(-1.42, 1.42),
        legend=LEGEND,
    )


@checks_its_result
def entropy_tree(result: epistasis.Models, *, snps: Iterable[str] | None = None, joint: str = "table") -> Figure:
    """A dendrogram of the leading SNPs, in which those with the strongest synergy or redundancy join first.

    A join has the colour of the mean gain between its two sides. ``snps`` and ``joint`` are as for ``Models.entropy``.
    """
    graph = _Graph(result, snps, joint)
    pairs = graph.edges[["snp1", "snp2"]]
    tips = {node: (0.0, -float(graph.leaves.index(names[0]))) for node, names in graph.members.items() if node < 0}
    branches = []
    colours = []
    for merge, row in enumerate(graph.merges.itertuples(), 1):
        upper = tips[row.left]
        lower = tips[row.right]
        branches.append([upper, (row.height, upper[1]), (row.height, lower[1]), lower])
        is_across = pairs.isin(graph.members[row.left]).any(axis=1) & pairs.isin(graph.members[row.right]).any(axis=1)
        colours.append(_colour(graph.edges["strength"][is_across].mean()))
        tips[merge] = (row.height, (upper[1] + lower[1]) / 2)
    leaves = len(graph.leaves)
    return figure(
        layers.lines(branches, colour=colours, width=3),
        height=max(100, 22 * leaves),
        width=520,
        title=f"Among {graph.part}, the strongest pairs join first",
        xlabel="1 / |gain in bits|: strong ← → weak",
        yticks=[(-place, graph.labels[name]) for place, name in enumerate(graph.leaves)],
        xlim=(0, 1.08 * graph.merges["height"].max()),
        ylim=(0.5 - leaves, 0.5),
        legend={name: key for name, key in LEGEND.items() if key.colour in colours},
    )


class _Graph:
    def __init__(self, result: epistasis.Models, snps: Iterable[str] | None, joint: str) -> None:
        self.nodes, edges = result.entropy(snps, joint=joint)
        if edges.empty:
            raise InputError("The entropy graph needs at least two SNPs.")
        self.edges = edges.assign(strength=edges["percent"] / (edges["percent"].abs().max() or 1))
        self.labels = short_names(result, 14)
        drawn = len(self.nodes)
        searched = searched_snps(result)
        self.part = f"{drawn} of {searched:,} SNPs" if drawn < searched else f"{drawn} SNPs"
        self.merges = epistasis.interaction_tree(edges)
        self.members = {-leaf: [name] for leaf, name in enumerate(self.nodes["snp"], 1)}
        """The SNPs below each node of the dendrogram."""
        for merge, row in enumerate(self.merges.itertuples(), 1):
            self.members[merge] = self.members[row.left] + self.members[row.right]
        self.leaves = self.members[len(self.merges)]


def _clear_spots(starts: np.ndarray, ends: np.ndarray, strengths: np.ndarray, labelled: Iterable[int]) -> np.ndarray:
    """For each labelled line, the point on it that is furthest from nodes, strong lines and the other labels.

    A point is a complex number.
    """
    along = starts[:, None] + (ends - starts)[:, None] * np.linspace(0, 1, 61)
    nodes = np.concatenate([starts, ends])
    spots: list[complex] = []
    for edge in labelled:
        candidates = along[edge, :, None]
        rivals = along[(strengths >= 0.6) & (np.arange(len(along)) != edge)].ravel()
        others = nodes[(nodes != starts[edge]) & (nodes != ends[edge])]
        clearances = [
            np.abs(candidates - along[edge, [0, -1]]).min(axis=1) - 0.1,
            np.abs(candidates - np.append(others, spots)).min(axis=1, initial=np.inf) - 0.2,
            np.abs(candidates - rivals).min(axis=1, initial=np.inf) + 0.08,
        ]
        spots.append(along[edge, np.argmax(np.min(clearances, axis=0))])
    return np.array(spots, complex)


def _colour(strength: float) -> str:
    """``strength`` runs from -1, for the strongest redundancy, to 1, for the strongest synergy."""
    colours = list(GAIN_COLOURS.values())
    return colours[min(len(colours) - 1, int((strength + 1) / 2 * len(colours)))]
