"""Turning a figure into a picture or a page, with no browser."""

import html
import io
import json
from typing import Any

import holoviews as hv
import matplotlib.figure
from bokeh.embed import json_item
from bokeh.resources import Resources
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files import output
from gpubio.runtime.files.paths import AnyPath
from gpubio_widgets.plots.base.frames import PIXELS_PER_INCH, Figure

FIGURE = output.Format("a figure", (".png", ".svg", ".html"))
SHARPNESS = 2
"""The pixels of a PNG to each pixel of the layout, so that it is sharp on today's screens and in print."""
GAP_INCHES = 0.2
# The policy has the browser refuse any request that the page might make.
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content=
  "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; img-src data: blob:">
<title>{title}</title>
<style>
body {{ max-width: 900px; margin: 24px auto; padding: 0 16px; font: 15px/1.45 system-ui, sans-serif; color: #24292f; }}
{style}
</style>
<script>{bokeh}</script>
</head>
<body>
{body}
</body>
</html>
"""


def save(figure: Figure, path: AnyPath) -> None:
    """Write a figure in the format that the suffix of ``path`` names: .png, .svg or .html.

    The HTML page is interactive, and holds all that it needs, so it works without a network. Text in the SVG file
    stays text, which a drawing program can edit.
    """
    if not isinstance(figure, hv.core.Dimensioned):
        raise InputError(f"figure is {quoted(figure)}; give what a function of gpubio_widgets.plots returned.")
    suffix = output.format_suffix(path)
    if suffix not in FIGURE.suffixes:
        raise InputError(f"Cannot write {path}: give a figure a name that ends in .png, .svg or .html.")
    content = to_html(figure).encode() if suffix == ".html" else to_picture(figure, suffix.removeprefix("."))
    with output.opened(path, FIGURE) as file:
        file.write(content)


def to_html(figure: Figure) -> str:
    return html_page("gpubio", embedded(hv.render(figure, backend="bokeh"), "figure"))


def html_page(title: str, body: str, style: str = "") -> str:
    """A page that holds BokehJS. Bokeh's own would also ask for a script of Panel's, which HoloViews has imported."""
    bokeh = "\n".join(Resources(mode="inline", components=["bokeh"], log_level="warn").js_raw)
    return _PAGE.format(title=html.escape(title), style=style, bokeh=bokeh, body=body)


def embedded(chart: Any, name: str) -> str:
    """The HTML that draws a Bokeh chart in an ``html_page``. ``name`` must differ from that of any other there."""
    item = json.dumps(json_item(chart, name)).replace("<", "\\u003c")
    return f'<div class="figure" id="{name}"></div>\n<script>Bokeh.embed.embed_item({item})</script>'


def to_picture(figure: Figure, kind: str) -> bytes:
    """``kind`` is "png" or "svg". The same figure always gives the same bytes."""
    picture = _in_a_grid(figure) if isinstance(figure, hv.Layout) else hv.render(figure, backend="matplotlib")
    file = io.BytesIO()
    metadata = {"Date": None} if kind == "svg" else {}
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gpubio"}):
        dpi = SHARPNESS * PIXELS_PER_INCH
        picture.savefig(file, format=kind, dpi=dpi, bbox_inches="tight", facecolor="white", metadata=metadata)
    return file.getvalue()


def _in_a_grid(layout: hv.Layout) -> matplotlib.figure.Figure:
    """Draw each panel at its own size. HoloViews would make them equal squares, whose labels overlap."""
    picture = matplotlib.figure.Figure(figsize=(1, 1), dpi=PIXELS_PER_INCH)  # so that positions are in inches
    FigureCanvasAgg(picture)
    renderer = hv.renderer("matplotlib")
    panels = []
    for panel in layout:
        size = panel.opts.get("plot", backend="matplotlib").kwargs.get("fig_inches", (4, 4))
        axes = picture.add_axes((0, 0, size[0], size[1]))
        renderer.get_plot(panel, fig=picture, axis=axes)
        box = axes.get_tightbbox()
        assert box is not None
        panels.append((axes, size, box.transformed(picture.dpi_scale_trans.inverted())))
    columns = layout.shape[1]
    top = 0.0
    for first in range(0, len(panels), columns):
        row = panels[first : first + columns]
        top -= max(extent.y1 - size[1] for _, size, extent in row)
        left = 0.0
        for column, (axes, size, _) in enumerate(row):
            extents = [extent for _, _, extent in panels[column::columns]]
            left -= min(extent.x0 for extent in extents)
            axes.set_position((left, top - size[1], *size))
            left += max(extent.x1 for extent in extents) + GAP_INCHES
        top -= max(size[1] - extent.y0 for _, size, extent in row) + GAP_INCHES
    return picture


def to_small_png(figure: Figure) -> tuple[bytes, int]:
    """A PNG of 256 colours, which is a third of the size, and the width in pixels at which to show it."""
    picture = Image.open(io.BytesIO(to_picture(figure, "png"))).convert("RGB")
    file = io.BytesIO()
    picture.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(file, "png", optimize=True)
    return file.getvalue(), picture.width // SHARPNESS


def show_as_pictures() -> None:
    """Have notebooks show figures as pictures, which readers without a kernel see too.

    ``holoviews.extension("bokeh")`` makes them interactive instead, whether it is called before or after this.
    """

    def as_picture(figure: Any) -> tuple[dict[str, Any], dict[str, Any]] | None:
        if not isinstance(figure, hv.Overlay | hv.Layout):
            return None
        png, width = to_small_png(figure)
        return {"image/png": png, "text/plain": "<Figure>"}, {"image/png": {"width": width}}

    if not hv.extension._loaded:  # noqa: SLF001 (HoloViews has no public way to ask)
        hv.Store.set_display_hook("png", hv.core.dimension.LabelledData, as_picture)
