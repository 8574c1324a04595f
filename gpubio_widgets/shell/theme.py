"""One look for all apps. The colours are Okabe and Ito's, which colour-blind readers can tell apart."""

import re
from typing import Any

BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
VERMILION = "#d55e00"
SKY = "#56b4e9"
PURPLE = "#cc79a7"
INK = "#24292f"
GREY = "#8a939d"
PALE = "#e6e9ed"
SEQUENTIAL = "viridis"
DIVERGING = "RdBu_r"
CORNERS = ["x0", "y0", "x1", "y1"]
"""The columns that place HoloViews' rectangles and segments."""


def frame(height: int, **options: Any) -> dict[str, Any]:
    """HoloViews options for a plot that fills its pane's width."""
    return {
        "responsive": True,
        "height": height,
        "toolbar": "above",
        "default_tools": ["pan", "box_zoom", "wheel_zoom", "reset", "save"],
        "active_tools": ["pan"],
        "fontsize": {"title": "11pt", "labels": "10pt", "ticks": "9pt", "legend": "9pt"},
        "shared_axes": False,
        "backend_opts": {"plot.toolbar.logo": None, "plot.axis.axis_label_text_font_style": "normal"},
        **options,
    }


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def plain(text: str, most: int = 40) -> str:
    """A user's name as a plot label: short, and with nothing that Bokeh would typeset as TeX."""
    return re.sub(r"([$\\])", "\\1\u200b", shortened(text, most))
