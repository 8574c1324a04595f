"""A profile's logo, as SVG."""

import functools
import math

import numpy as np
import pandas as pd
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath

from gpubio_widgets.shell import theme

CHEMISTRY = {
    "hydrophobic": ("AVLIMFWC", theme.INK),
    "polar": ("STNQY", theme.GREEN),
    "basic": ("KRH", theme.BLUE),
    "acidic": ("DE", theme.VERMILION),
    "glycine, proline": ("GP", theme.ORANGE),
}
COLOURS = {letter: colour for letters, colour in CHEMISTRY.values() for letter in letters}
PER_LINE = 70
COLUMN, STACK, MARGIN, GAP = 12, 100, 42, 26  # in pixels
_COMMANDS = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C"}


def logo(heights: pd.DataFrame) -> str:
    """In lines like those of a text, all on one scale."""
    top = max(2, math.ceil(heights.sum(axis=1).max()))
    lines = [_line(heights.iloc[first : first + PER_LINE], top) for first in range(0, len(heights), PER_LINE)]
    width = MARGIN + PER_LINE * COLUMN + 12
    height = len(lines) * (STACK + GAP) + 4
    glyphs = "".join(f'<path id="gpubio-{one}" fill="{COLOURS[one]}" d="{_outline(one)}"/>' for one in COLOURS)
    placed = "".join(
        f'<g transform="translate({MARGIN} {8 + STACK + number * (STACK + GAP)})">{line}</g>'
        for number, line in enumerate(lines)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}" '
        f'font-family="sans-serif" font-size="11" text-anchor="middle" fill="{theme.INK}"><defs>{glyphs}</defs>'
        f'<rect width="100%" height="100%" fill="white"/>{placed}</svg>'
    )


def _line(heights: pd.DataFrame, top: int) -> str:
    """The origin is at the foot of the first stack."""
    parts = [
        f'<path d="M-2 {-STACK}V1H{len(heights) * COLUMN}" fill="none" stroke="{theme.GREY}"/>',
        f'<text transform="translate(-28 {-STACK / 2}) rotate(-90)">bits</text>',
        *(f'<text x="-11" y="{4 - STACK * tick / top:.0f}">{tick}</text>' for tick in range(top + 1)),
    ]
    letters = heights.columns.to_numpy()
    for place, (position, stack) in enumerate(zip(heights.index, heights.to_numpy(), strict=True)):
        order = np.argsort(stack)
        total = stack.sum()
        x = place * COLUMN
        pixels = stack[order] * STACK / top
        likeliest = ", ".join(f"{letters[one]} {stack[one] / (total or 1):.0%}" for one in order[:-4:-1])
        parts.append(f"<g><title>Position {position}, {total:.2f} bits: {likeliest}</title>")
        parts.append(f'<rect x="{x}" y="{-STACK}" width="{COLUMN}" height="{STACK}" fill="white"/>')
        parts += [
            f'<use href="#gpubio-{letter}" transform="matrix({COLUMN - 1} 0 0 {size:.1f} {x} {-reach:.1f})"/>'
            for letter, size, reach in zip(letters[order], pixels, np.cumsum(pixels), strict=True)
            if size >= 0.3
        ]
        parts.append("</g>")
        if position % 10 == 0 or position == 1:
            parts.append(f'<text x="{x + COLUMN / 2}" y="14">{position}</text>')
    return "".join(parts)


@functools.cache
def _outline(letter: str) -> str:
    """Stretched to fill the unit square. Matplotlib brings the font, so every browser draws the same."""
    path = TextPath((0, 0), letter, size=100, prop=FontProperties(family="DejaVu Sans Mono", weight="bold"))
    box = path.get_extents()
    steps = []
    for points, code in path.iter_segments():
        scaled = (points.reshape(-1, 2) - (box.x0, box.y1)) / (box.width, -box.height)
        steps.append(_COMMANDS[code] + " ".join(f"{value:.3f}" for value in scaled.flat) if code in _COMMANDS else "Z")
    return "".join(steps)
