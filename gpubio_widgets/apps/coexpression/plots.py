"""From results to HoloViews objects."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from gpubio.coexpression import Network, module_colour
from gpubio.coexpression.data import ANALYSED
from gpubio.coexpression.method.soft_threshold import GOOD_FIT
from gpubio.coexpression.method.tree import Tree
from gpubio_widgets.apps.coexpression.graph import GeneDetail, ModuleGraph
from gpubio_widgets.shell import theme
from gpubio_widgets.shell.panes import haloed, styled_by, tappable
from gpubio_widgets.shell.theme import CORNERS

MOST_NAMED_SAMPLES = 70


def module_label(module: int) -> str:
    """With its number, since WGCNA's colours alone cannot be told apart by everyone."""
    return f"{module} {module_colour(module).name}"


def sample_tree(merges: pd.DataFrame, samples: Sequence[str], excluded: Collection[str]) -> hv.Overlay:
    tree = Tree.from_table(merges)
    branches, x, tips = _branches(tree, hang=0.08)
    left_out = np.array([sample in excluded for sample in samples])
    leaves = pd.DataFrame(
        {"x": x, "y": tips, "sample": samples, "colour": np.where(left_out, theme.VERMILION, theme.BLUE)}
    )
    leaves = leaves.assign(marker=np.where(left_out, "diamond", "circle"), size=np.where(left_out, 14, 9))
    points = hv.Points(leaves, ["x", "y"], ["sample", "colour", "marker", "size"]).opts(
        hover_tooltips=[("sample", "@sample")],
        hooks=[tappable, styled_by(fill_color="colour", line_color="colour", marker="marker", size="size")],
    )
    ticks = [(place, theme.plain(sample, 18)) for place, sample in sorted(zip(x.tolist(), samples, strict=True))]
    axis = {"xticks": ticks, "xrotation": 90} if len(samples) <= MOST_NAMED_SAMPLES else {"xaxis": None}
    return (branches * points).opts(**theme.frame(400, xlabel="", ylabel="Euclidean distance", padding=0.03, **axis))


def scale_free_fit(fit: pd.DataFrame, power: float | None) -> hv.Overlay:
    signed = fit.assign(y=-np.sign(fit["slope"]) * fit["r2"])
    goal = hv.HLine(GOOD_FIT).opts(color=theme.VERMILION, line_dash="dashed", line_width=1.5)
    return (goal * _by_power(signed, power)).opts(
        **theme.frame(260, xlabel="Soft power", ylabel="Scale-free fit (signed R²)", ylim=(None, 1.03), padding=0.06)
    )


def mean_connectivity(fit: pd.DataFrame, power: float | None) -> hv.Overlay:
    curve = _by_power(fit.assign(y=fit["mean_k"].clip(lower=1e-12)), power)
    return curve.opts(**theme.frame(220, xlabel="Soft power", ylabel="Mean connectivity", logy=True, padding=0.06))


def degrees(network: Network) -> hv.Overlay:
    k = network.genes["k_total"].dropna().astype(int)
    counts = k[k > 0].value_counts().rename_axis("edges").reset_index(name="genes")
    points = hv.Scatter(counts, "edges", "genes").opts(color=theme.BLUE, size=6, tools=["hover"])
    return hv.Overlay([points]).opts(
        **theme.frame(360, logx=True, logy=True, xlabel="Edges of a gene", ylabel="Genes", padding=0.05)
    )


def dendrogram(network: Network) -> hv.Overlay:
    tree, genes = _tree_and_leaves(network)
    branches, _, tips = _branches(tree, hang=0.03)
    low = tips.min()
    high = tree.height[-1]
    band = 0.085 * (high - low)
    rows = {"Tree cut": ("cut_module", low - 0.3 * band), "Merged": ("module", low - 1.45 * band)}
    genes = genes.assign(cut_module=_numbered_like(genes["cut_module"], genes["module"]))
    runs = pd.concat(_runs(genes[column]).assign(top=top, bottom=top - band) for column, top in rows.values())
    colours = _module_rectangles(runs, ["start", "bottom", "end", "top"])
    heights = _round_ticks(low, high) + [(top - band / 2, name) for name, (_, top) in rows.items()]
    limits = {"xlim": (-0.5, len(genes) - 0.5), "ylim": (low - 2.6 * band, high + 0.3 * band)}
    return (branches.opts(line_width=0.6) * colours).opts(
        **theme.frame(370, xaxis=None, ylabel="Height (1 − overlap)", yticks=heights, **limits)
    )


def overlap_map(network: Network, means: np.ndarray) -> hv.Overlay:
    genes = _tree_and_leaves(network)[1]
    count = len(genes)
    band = 0.03 * len(genes)
    top = max(np.nanquantile(means, 0.999), 1e-12)
    floor = min(top / 2, max(np.nanquantile(means, 0.05), top / 1000))
    shown = np.maximum(np.nan_to_num(means, nan=top), floor)
    image = hv.Image(shown, bounds=(-0.5, 0.5 - count, count - 0.5, 0.5), vdims="overlap").opts(
        cmap=theme.SEQUENTIAL,
        cnorm="log",
        clim=(floor, top),
        colorbar=True,
        clabel="Mean overlap",
        cformatter="%.2g",
        hover_tooltips=[("mean overlap", "@image")],
    )
    runs = _runs(genes["module"])
    above = runs.assign(x0=runs["start"], x1=runs["end"], y0=0.3 * band, y1=1.3 * band)
    beside = runs.assign(x0=-1.3 * band, x1=-0.3 * band, y0=-runs["end"], y1=-runs["start"])
    bars = _module_rectangles(pd.concat([above, beside]), CORNERS)
    return (image * bars).opts(**theme.frame(560, xaxis=None, yaxis=None, padding=0, show_frame=False))


def module_trait(tests: pd.DataFrame) -> hv.Overlay:
    modules = tests["module"].unique()
    traits = tests["trait"].unique()
    cells = tests.assign(x=pd.factorize(tests["trait"])[0], y=-pd.factorize(tests["module"])[0])
    cells = cells.assign(x0=cells["x"] - 0.5, x1=cells["x"] + 0.5, y0=cells["y"] - 0.5, y1=cells["y"] + 0.5)
    cells["name"] = cells["module"].map(module_label)
    stars = np.where(cells["q"] < 0.05, "*", "")
    if len(traits) <= 4:
        cells["text"] = [
            f"{r:.2f} (p = {p:.1g}){star}" for r, p, star in zip(cells["r"], cells["p"], stars, strict=True)
        ]
    else:
        cells["text"] = [f"{r:.2f}" * (len(traits) <= 11) + star for r, star in zip(cells["r"], stars, strict=True)]
    cells["ink"] = np.where(cells["r"].abs() > 0.6, "white", theme.INK)
    tooltips = [("module", "@name"), ("trait", "@trait"), ("r", "@r{0.000}"), ("n", "@n"), ("p", "@p"), ("q", "@q")]
    heat = hv.Rectangles(cells, CORNERS, ["r", "name", "trait", "n", "p", "q"]).opts(
        color="r",
        cmap=theme.DIVERGING,
        clim=(-1, 1),
        colorbar=True,
        clabel="r",
        line_color="white",
        clipping_colors={"NaN": theme.PALE},
        hover_tooltips=tooltips,
        hooks=[tappable],
    )
    labels = hv.Labels(cells, ["x", "y"], ["text", "ink"]).opts(text_color="ink", text_font_size="8.5pt")
    axes = {
        "xticks": [(place, theme.plain(trait, 24)) for place, trait in enumerate(traits)],
        "yticks": [(-place, module_label(module)) for place, module in enumerate(modules)],
        "xrotation": 0 if len(traits) <= 4 else 60,
    }
    height = 17 * len(modules) + (80 if len(traits) <= 4 else 190)
    return (heat * labels).opts(**theme.frame(max(200, height), xlabel="", ylabel="", padding=0, **axes))


def module_network(graph: ModuleGraph, threshold: float, selected: str | None) -> hv.Overlay:
    nodes = graph.nodes
    edges = graph.edges[graph.edges["weight"] > threshold]
    x = nodes["x"].to_numpy()
    y = nodes["y"].to_numpy()
    is_selected = (nodes["gene"] == selected).to_numpy()
    a = edges["a"].to_numpy()
    b = edges["b"].to_numpy()
    own = is_selected[a] | is_selected[b]
    lines = pd.DataFrame({"x0": x[a], "y0": y[a], "x1": x[b], "y1": y[b]}).assign(
        colour=np.where(edges["r"] < 0, theme.VERMILION, theme.BLUE),
        alpha=np.where(own, 0.95, min(0.5, 5 / np.sqrt(1 + len(edges)))),
        width=np.where(own, 2.2, 1.0),
    )
    segments = hv.Segments(lines, CORNERS, ["colour", "alpha", "width"])

    def label(row: Any) -> str:
        return theme.plain(row.alt_name if 0 < len(row.alt_name) <= 14 else row.gene, 22)

    dots = nodes.assign(
        size=8 + 12 * nodes["k_within"] / max(nodes["k_within"].max(), 1e-300),
        marker=np.where(nodes["hub"], "diamond", "circle"),
        outline=np.where(is_selected, 4, 1),
        text=[label(row) if row.hub or row.gene == selected else "" for row in nodes.itertuples()],
    )
    dots.loc[dots["hub"], "size"] *= 1.4
    tooltips = [("gene", "@gene"), ("name", "@alt_name"), ("kME", "@kme{0.00}"), ("k within", "@k_within")]
    points = hv.Points(dots, ["x", "y"], ["gene", "alt_name", "kme", "k_within", "size", "marker", "outline"]).opts(
        fill_color=module_colour(graph.module).hex,
        line_color=theme.INK,
        hover_tooltips=tooltips,
        hooks=[tappable, styled_by(size="size", marker="marker", line_width="outline")],
    )

    def raised(plot: Any, _element: Any) -> None:
        plot.handles["glyph"].update(y_offset=-19)

    names = hv.Labels(dots, ["x", "y"], "text").opts(
        text_font_size="8.5pt", text_color=theme.INK, hooks=[haloed, raised]
    )
    layers = (
        segments.opts(hooks=[styled_by(line_color="colour", line_alpha="alpha", line_width="width")]) * points * names
    )
    return layers.opts(**theme.frame(480, xaxis=None, yaxis=None, xlim=(-1.1, 1.1), ylim=(-1.08, 1.12)))


def gene_profile(detail: GeneDetail) -> hv.Overlay:
    profile = detail.profile.rename_axis("sample").reset_index(names="sample").reset_index(names="position")
    present = profile.dropna()
    slope, intercept = np.polyfit(present["eigengene"], present["value"], 1)
    fitted = hv.Curve((profile["position"] + 1, intercept + slope * profile["eigengene"]), label="eigengene, fitted")
    points = hv.Scatter(profile.assign(position=profile["position"] + 1), "position", ["value", "sample"], label="gene")
    points.opts(color=theme.BLUE, size=6, hover_tooltips=[("sample", "@sample"), ("value", "@value")])
    return (fitted.opts(color=theme.ORANGE, line_width=1.5) * points).opts(
        **theme.frame(200, xlabel="Sample", ylabel="Expression", legend_position="right", padding=0.04)
    )


def _tree_and_leaves(network: Network) -> tuple[Tree, pd.DataFrame]:
    tree = Tree.from_table(network.tree)
    genes = network.genes
    return tree, genes[genes["status"] == ANALYSED].iloc[tree.leaf_order()]


def _branches(tree: Tree, hang: float) -> tuple[hv.Curve, np.ndarray, np.ndarray]:
    """The tree as one broken line, and each leaf's x and y. As in R, leaves hang a little below their merge."""
    leaves = len(tree.height) + 1
    places = np.argsort(tree.leaf_order()).tolist()
    for left, right in zip(tree.left.tolist(), tree.right.tolist(), strict=True):
        places.append((places[left] + places[right]) / 2)
    x = np.array(places)
    y = np.empty(2 * leaves - 1)
    y[tree.left] = y[tree.right] = tree.height - hang * (np.ptp(tree.height) or 1)
    y[leaves:] = tree.height
    gap = np.full(leaves - 1, np.nan)
    xs = np.column_stack([x[tree.left], x[tree.left], x[tree.right], x[tree.right], gap])
    ys = np.column_stack([y[tree.left], tree.height, tree.height, y[tree.right], gap])
    line = hv.Curve((xs.ravel().astype(np.float32), ys.ravel().astype(np.float32)))
    return line.opts(color=theme.INK, line_width=1), x[:leaves], y[:leaves]


def _numbered_like(branches: pd.Series, modules: pd.Series) -> pd.Series:
    """Each module's largest branch takes its number, and so its colour. The other branches take spare numbers."""
    shared = pd.crosstab(branches, modules).drop(index=0, columns=0, errors="ignore")
    numbers = {0: 0} | {shared[module].idxmax(): module for module in reversed(shared.columns) if len(shared)}
    spare = itertools.count(modules.max() + 1)
    return branches.map({branch: numbers[branch] if branch in numbers else next(spare) for branch in branches.unique()})


def _runs(labels: pd.Series) -> pd.DataFrame:
    """Stretches of neighbouring leaves in the same module."""
    values = labels.to_numpy()
    starts = np.flatnonzero(np.diff(values, prepend=-1))
    modules = pd.Series(values[starts])
    ends = np.append(starts[1:], len(values))
    return pd.DataFrame(
        {
            "start": starts - 0.5,
            "end": ends - 0.5,
            "colour": modules.map(lambda m: module_colour(m).hex),
            "name": modules.map(module_label),
        }
    )


def _module_rectangles(runs: pd.DataFrame, corners: list[str]) -> hv.Rectangles:
    rectangles = hv.Rectangles(runs.reset_index(drop=True), corners, ["colour", "name"])
    return rectangles.opts(line_alpha=0, hover_tooltips=[("module", "@name")], hooks=[styled_by(fill_color="colour")])


def _round_ticks(low: float, high: float) -> list[tuple[float, str]]:
    from matplotlib.ticker import MaxNLocator

    return [(tick, f"{tick:.4g}") for tick in MaxNLocator(6).tick_values(low, high) if low <= tick <= high + 0.01]


def _by_power(fit: pd.DataFrame, power: float | None) -> hv.Overlay:
    tooltips = [("power", "@power"), ("R²", "@r2"), ("slope", "@slope"), ("mean k", "@mean_k")]
    dots = hv.Scatter(fit, "power", ["y", "r2", "slope", "mean_k"]).opts(
        color=theme.BLUE, size=8, hover_tooltips=tooltips
    )
    layers = hv.Curve(fit, "power", "y").opts(color=theme.BLUE, line_width=1) * dots
    return layers if power is None else hv.VLine(power).opts(color=theme.ORANGE, line_width=3) * layers
