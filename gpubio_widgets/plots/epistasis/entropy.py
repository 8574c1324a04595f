"""The entropy graph and its dendrogram."""

import holoviews as hv
import numpy as np
import pandas as pd

from gpubio_widgets.shell import theme
from gpubio_widgets.shell.panes import haloed, styled_by
from gpubio_widgets.shell.theme import CORNERS

# Java MDR's five bins, on a scale that does not set red against green.
BINS = {
    "redundancy": theme.BLUE,
    "some redundancy": theme.SKY,
    "little of either": "#c3c9d0",
    "some synergy": theme.ORANGE,
    "synergy": "#b3300a",
}
HEIGHT = 440
MOST_NUMBERED_EDGES = 3


def network_and_tree(nodes: pd.DataFrame, edges: pd.DataFrame, merges: pd.DataFrame) -> tuple[hv.Overlay, hv.Overlay]:
    members = {-leaf: [name] for leaf, name in enumerate(nodes["snp"], 1)}
    for merge, row in enumerate(merges.itertuples(), 1):
        members[merge] = members[row.left] + members[row.right]
    edges = edges.assign(strength=edges["percent"] / (edges["percent"].abs().max() or 1))
    return _network(nodes.set_index("snp").loc[members[len(merges)]], edges), _tree(merges, members, edges)


def _colour(strength: float) -> str:
    return list(BINS.values())[min(len(BINS) - 1, int((strength + 1) / 2 * len(BINS)))]


def _network(nodes: pd.DataFrame, edges: pd.DataFrame) -> hv.Overlay:
    # Every other place round the circle, so that the tree's neighbours have room for their line.
    places = np.array([*range(0, len(nodes), 2), *range(1, len(nodes), 2)])
    angles = 2 * np.pi * (places + 0.5) / len(nodes)
    nodes = nodes.assign(x=np.sin(angles), y=np.cos(angles))
    nodes["size"] = 12 + 18 * np.sqrt(
        nodes["percent"].clip(lower=0) / max(nodes["percent"].max(), edges["percent"].abs().max(), 1e-9)
    )
    lines = edges.sort_values("strength", key=abs, ignore_index=True)
    for end, snp in enumerate(("snp1", "snp2")):
        lines[[f"x{end}", f"y{end}"]] = nodes.loc[lines[snp], ["x", "y"]].to_numpy()
    lines = lines.assign(colour=lines["strength"].map(_colour), width=0.5 + 5 * lines["strength"].abs() ** 1.5)
    segments = hv.Segments(lines, CORNERS, ["snp1", "snp2", "percent", "colour", "width"]).opts(
        hover_tooltips=[("pair", "@snp1 × @snp2"), ("gain", "@percent{0.00}%")],
        hooks=[styled_by(line_color="colour", line_width="width")],
    )
    strongest = lines.tail(MOST_NUMBERED_EDGES)
    strongest = strongest[strongest["strength"].abs() >= 0.4]
    gains = pd.DataFrame({axis: 0.58 * strongest[f"{axis}0"] + 0.42 * strongest[f"{axis}1"] for axis in "xy"})
    gains["text"] = strongest["percent"].map("{:+.2f}%".format)
    names = pd.DataFrame({"x": 1.36 * nodes["x"], "y": 1.24 * nodes["y"]})
    names["text"] = [f"{theme.plain(snp, 14)}\n{percent:.2f}%" for snp, percent in nodes["percent"].items()]
    dots = hv.Points(nodes.reset_index(), ["x", "y"], ["snp", "percent", "size"]).opts(
        fill_color="white",
        line_color=theme.INK,
        line_width=1.5,
        hover_tooltips=[("SNP", "@snp"), ("alone", "@percent{0.00}%")],
        hooks=[styled_by(size="size")],
    )
    labels = hv.Labels(pd.concat([names, gains], ignore_index=True), ["x", "y"], "text").opts(
        text_font_size="9pt", text_color=theme.INK, hooks=[haloed]
    )
    return (segments * dots * labels).opts(
        **theme.frame(HEIGHT, xaxis=None, yaxis=None, xlim=(-1.75, 1.75), ylim=(-1.42, 1.42), show_frame=False)
    )


def _tree(merges: pd.DataFrame, members: dict[int, list[str]], edges: pd.DataFrame) -> hv.Overlay:
    """A join takes the colour of the mean gain between its two sides."""
    leaves = members[len(merges)]
    tips = {node: (0.0, -float(leaves.index(names[0]))) for node, names in members.items() if node < 0}
    lines = []
    for merge, row in enumerate(merges.itertuples(), 1):
        sides = edges[["snp1", "snp2"]]
        across = sides.isin(members[row.left]).any(axis=1) & sides.isin(members[row.right]).any(axis=1)
        colour = _colour(edges["strength"][across].mean())
        upper, lower = (tips[row.left], tips[row.right])
        lines += [(x, y, row.height, y, colour) for x, y in (upper, lower)]
        lines.append((row.height, upper[1], row.height, lower[1], colour))
        tips[merge] = row.height, (upper[1] + lower[1]) / 2
    branches = hv.Segments(pd.DataFrame(lines, columns=[*CORNERS, "colour"]), CORNERS, "colour").opts(
        line_width=3, line_cap="square", hooks=[styled_by(line_color="colour")]
    )
    return hv.Overlay([branches]).opts(
        **theme.frame(
            HEIGHT,
            xlabel="1 / |gain|: strong ← → weak",
            ylabel="",
            xticks=3,
            yticks=[(-place, theme.plain(name, 14)) for place, name in enumerate(leaves)],
            xlim=(0, 1.08 * merges["height"].max()),
            ylim=(0.5 - len(leaves), 0.5),
            show_frame=False,
        )
    )
