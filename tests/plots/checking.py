"""Checks that every public figure must pass."""

import io
import warnings
from xml.etree import ElementTree

import holoviews
import numpy as np
from PIL import Image

import gpubio
from gpubio_widgets import plots
from gpubio_widgets.plots.base.layers import IDS
from gpubio_widgets.plots.base.rendering import to_picture

AWKWARD_NAME = r"$a_{1$ <b>$$\x$$"
"""A name that is broken as TeX, as HTML and as a format string."""


def check_figure(draw, result, folder):
    """Check that ``draw(result)`` saves in every format, and is the same after the result is saved and loaded.

    Returns the figure's texts.
    """
    texts = check_saving(draw(result), folder)
    assert texts_of(draw(gpubio.load(result.save(folder / "result")))) == texts
    return texts


def check_saving(figure, folder):
    """Check that a figure saves in every format without a warning, and is not blank. Returns its texts."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        warnings.simplefilter("error", RuntimeWarning)
        for name in ("figure.html", "figure.svg", "figure.png"):
            plots.save(figure, folder / name)
        holoviews.save(figure, folder / "by_holoviews.png", backend="matplotlib")
    assert "<script src" not in (folder / "figure.html").read_text("utf-8")
    for name in ("figure.png", "by_holoviews.png"):
        with Image.open(folder / name) as picture:
            assert max(picture.size) < 10_000
            assert np.ptp(np.asarray(picture.convert("L"))) > 0
    return _texts_in((folder / "figure.svg").read_bytes())


def texts_of(figure):
    """Every line of text that a reader sees: the title, the labels of the axes, ticks and items, and the legend."""
    return _texts_in(to_picture(figure, "svg"))


def ids_of(figure):
    """The ids of the items that can be tapped."""
    renderers = holoviews.render(figure, backend="bokeh").renderers
    sources = [renderer.data_source for renderer in renderers if hasattr(renderer, "data_source")]
    return [each for source in sources for each in source.data.get(IDS, [])]


def _texts_in(svg):
    elements = ElementTree.parse(io.BytesIO(svg)).iter("{http://www.w3.org/2000/svg}text")
    return ["".join(element.itertext()).strip() for element in elements]
