"""One look for all figures and apps. The colours are Okabe and Ito's, which colour-blind readers can tell apart."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import LogNorm, Normalize, to_hex

BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
VERMILION = "#d55e00"
SKY = "#56b4e9"
PURPLE = "#cc79a7"
YELLOW = "#f0e442"
INK = "#24292f"
GREY = "#8a939d"
SILVER = "#c3c9d0"
PALE = "#e6e9ed"
SEQUENTIAL = "viridis"
DIVERGING = "RdBu_r"

POINTS_PER_PIXEL = 0.75
MATPLOTLIB_FONT_SCALE = 0.9
"""Matplotlib's font is wider than a browser's, so its text is set smaller to take the same room."""


@dataclass(frozen=True)
class ColourScale:
    """Turns numbers into colours. Given to ``figure``, it is drawn as a colour bar."""

    label: str
    low: float
    high: float
    palette: str = SEQUENTIAL
    is_log: bool = False

    @property
    def norm(self) -> Normalize:
        return (LogNorm if self.is_log else Normalize)(self.low, self.high)

    @property
    def steps(self) -> list[str]:
        """All colours of the palette, as Bokeh takes them."""
        return ColourScale("", 0, 255, self.palette).colours(range(256))

    def colours(self, values: Any, missing: str = PALE) -> list[str]:
        colour_map = matplotlib.colormaps[self.palette].with_extremes(bad=missing)
        return [to_hex(colour) for colour in colour_map(self.norm(np.ma.masked_invalid(np.asarray(values, float))))]


def shortened(text: str, most: int) -> str:
    """Cut a description at its end, so that it has at most ``most`` characters."""
    return text if len(text) <= most else text[: most - 1] + "…"


def distinct_labels(names: Iterable[object], most: int = 24) -> list[str]:
    """Shorten names to about ``most`` characters, in such a way that different names keep different labels.

    A name is cut in the middle. Names that would then look alike show the part in which they differ.
    """
    texts = [str(name) for name in names]
    alike = defaultdict(list)
    for text in dict.fromkeys(texts):
        alike[text if len(text) <= most else f"{text[: (most - 1) // 2]}…{text[-(most // 2) :]}"].append(text)
    labels: dict[str, str] = {}
    for label, group in alike.items():
        labels.update(zip(group, [label] if len(group) == 1 else _where_they_differ(group, most), strict=True))
    if len(set(labels.values())) < len(labels):
        labels = {text: f"{label} ({number})" for number, (text, label) in enumerate(labels.items(), 1)}
    return [labels[text] for text in texts]


def _where_they_differ(texts: list[str], most: int) -> list[str]:
    head = most // 3
    start = max(head, len(os.path.commonprefix(texts)) - 2)  # noqa: RUF071 (these are not paths)
    return [shortened(f"{text[:head]}…{text[start:]}", most) for text in texts]
