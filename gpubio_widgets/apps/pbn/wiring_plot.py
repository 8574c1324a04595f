"""The wiring diagram, coloured by long-run probability."""

from collections.abc import Mapping
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
from bokeh.models import HoverTool
from bokeh.palettes import Viridis256

from gpubio.pbn.method.influences import ACTIVATES, EITHER, INHIBITS
from gpubio_widgets.apps.pbn.wiring import MOST_NODES_IN_A_RING, WIDTH, Diagram
from gpubio_widgets.shell import theme
from gpubio_widgets.shell.panes import shapes, styled_by, tappable
from gpubio_widgets.shell.theme import CORNERS

LINK_COLOURS = {ACTIVATES: "#59636e", INHIBITS: theme.VERMILION, EITHER: theme.SKY}
# Outlines of the heads, pointing right with their tips at 0.
HEADS = {
    ACTIVATES: [0, -9 + 4j, -9 - 4j],
    INHIBITS: [6j, -2.5 + 6j, -2.5 - 6j, -6j],
    EITHER: [0, -5 + 4j, -10, -5 - 4j],
}
LINK_KEY = {"→ activates": LINK_COLOURS[ACTIVATES], "⊣ inhibits": LINK_COLOURS[INHIBITS], "◆ either": theme.SKY}
CLAMP_NAMES = {0: "knocked out", 1: "forced on"}
CLAMP_RIM = "#e7298a"


def shade(probability: float) -> str:
    return "white" if np.isnan(probability) else Viridis256[round(255 * probability)]


def shade_key() -> dict[str, str]:
    return {"never on": shade(0), "¼": shade(0.25), "½": shade(0.5), "¾": shade(0.75), "always on": shade(1)}


def wiring_plot(diagram: Diagram, table: pd.DataFrame | None, clamps: Mapping[str, int]) -> hv.Overlay:
    """``table`` is the steady state, if there is one yet."""
    nodes = diagram.nodes.copy()
    half = diagram.half_box
    is_roomy = len(diagram.nodes) <= MOST_NODES_IN_A_RING
    found = np.nan if table is None else nodes["node"].map(dict(zip(table["query"], table["probability"], strict=True)))
    nodes["probability"] = nodes["node"].map(dict(clamps)).astype(float).fillna(found)
    is_clamped = nodes["node"].isin(list(clamps))
    figures = ["" if np.isnan(value) else f"{value:.3f}" for value in nodes["probability"]]
    nodes = nodes.assign(
        x0=nodes["x"] - half.real,
        x1=nodes["x"] + half.real,
        y0=nodes["y"] - half.imag,
        y1=nodes["y"] + half.imag,
        state=[CLAMP_NAMES[clamps[n]] if n in clamps else text for n, text in zip(nodes["node"], figures, strict=True)],
        shade=nodes["probability"].map(shade),
        ink=np.where(nodes["probability"] < 0.55, "white", "black"),
        rim=np.where(is_clamped, CLAMP_RIM, theme.INK),
        rim_width=np.where(is_clamped, 4, 0.8),
    )
    nodes["text"] = [
        f"{theme.plain(node, 10)}\n{state}".strip() if is_roomy else theme.plain(node, 9)
        for node, state in zip(nodes["node"], nodes["state"], strict=True)
    ]
    boxes = hv.Rectangles(nodes, CORNERS, ["node", "state", "shade", "rim", "rim_width"]).opts(
        hover_tooltips=[("node", "@node"), ("long run", "@state")],
        hooks=[styled_by(fill_color="shade", line_color="rim", line_width="rim_width"), tappable],
    )
    labels = hv.Labels(nodes, ["x", "y"], ["text", "ink"]).opts(
        text_font_size="9pt" if is_roomy else "8pt", hooks=[styled_by(text_color="ink")]
    )
    arrows = [layer for sign, links in diagram.links.groupby("sign") for layer in _arrows(str(sign), links)]
    limits = {"xlim": (0, WIDTH), "ylim": (0, diagram.height)}
    return hv.Overlay([*arrows, boxes, labels]).opts(
        **theme.frame(diagram.height + 30, xaxis=None, yaxis=None, show_frame=False, show_legend=False, **limits)
    )


def _arrows(sign: str, links: pd.DataFrame) -> list[hv.Element]:
    def points(path: np.ndarray) -> np.ndarray:
        return np.column_stack([path.real, path.imag])

    def named(plot: Any, _element: Any) -> None:
        """Pointing at a link picks it out from the rest."""
        renderer = plot.handles["glyph_renderer"]
        renderer.data_source.data["link"] = (links["source"] + f" {sign} " + links["target"]).tolist()
        renderer.hover_glyph = renderer.glyph.clone(line_width=4, line_alpha=1)
        plot.state.add_tools(HoverTool(renderers=[renderer], tooltips=[("link", "@link")], visible=False))

    heads = [path[-1] + np.exp(1j * np.angle(path[-1] - path[-2])) * np.array(HEADS[sign]) for path in links["path"]]
    colour = LINK_COLOURS[sign]
    return [
        shapes(hv.Path, [points(path) for path in links["path"]], named, color=colour, line_width=1.2, alpha=0.7),
        shapes(hv.Polygons, [points(head) for head in heads], fill_color=colour, line_color=None),
    ]
