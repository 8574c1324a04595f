"""Checks that every public figure must pass."""

import io
import warnings
from unittest import mock
from xml.etree import ElementTree

import holoviews
import numpy as np
import pytest
from bokeh.model import Model
from PIL import Image

import gpubio
from gpubio_widgets import plots
from gpubio_widgets.plots.base import rendering
from gpubio_widgets.plots.base.charts import to_chart
from gpubio_widgets.plots.base.layers import IDS

AWKWARD_NAME = r"$a_{1$ <b>$$\x$$"
"""A name that is broken as TeX, as HTML and as a format string."""
UNSEEN = {"name", "tags", "hatch_color", "selection_glyph", "nonselection_glyph", "muted_glyph"}
"""Properties that HoloViews sets, and that change nothing on screen."""


def check_figure(draw, result, folder):
    """Check that ``draw(result)`` saves in every format, and is the same after the result is saved and loaded.

    Returns the figure's texts.
    """
    texts = check_saving(draw(result), folder)
    assert texts_of(draw(gpubio.load(result.save(folder / "result")))) == texts
    return texts


def check_saving(figure, folder):
    """Check that a figure saves in every format without a warning, is not blank, and looks the same in an app.

    Returns its texts.
    """
    with warnings.catch_warnings(), mock.patch.object(rendering, "embedded", wraps=rendering.embedded) as embedded:
        warnings.simplefilter("error", UserWarning)
        warnings.simplefilter("error", RuntimeWarning)
        for name in ("figure.html", "figure.svg", "figure.png"):
            plots.save(figure, folder / name)
        holoviews.save(figure, folder / "by_holoviews.png", backend="matplotlib")
    if isinstance(figure, holoviews.Overlay):
        assert_same_chart(to_chart(figure), embedded.call_args.args[0])
    assert "<script src" not in (folder / "figure.html").read_text("utf-8")
    for name in ("figure.png", "by_holoviews.png"):
        with Image.open(folder / name) as picture:
            assert max(picture.size) < 10_000
            assert np.ptp(np.asarray(picture.convert("L"))) > 0
    return _texts_in((folder / "figure.svg").read_bytes())


def assert_same_chart(ours, theirs, path="chart"):
    """Compare every property that is set in either of two Bokeh models, and in the models that they hold."""
    if isinstance(theirs, Model):
        assert type(ours) is type(theirs), path
        names = {name for model in (ours, theirs) for name in model.properties_with_values(include_defaults=False)}
        for name in names - UNSEEN:
            assert_same_chart(getattr(ours, name), getattr(theirs, name), f"{path}.{name}")
    elif isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), path
        for name in theirs:
            assert_same_chart(ours[name], theirs[name], f"{path}[{name!r}]")
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs), path
        for place, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same_chart(*pair, f"{path}[{place}]")
    elif isinstance(theirs, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, path)
    else:
        assert ours == (pytest.approx(theirs, nan_ok=True) if isinstance(theirs, float) else theirs), path


def texts_of(figure):
    """Every line of text that a reader sees: the title, the labels of the axes, ticks and items, and the legend."""
    return _texts_in(rendering.to_picture(figure, "svg"))


def ids_of(figure):
    """The ids of the items that can be tapped."""
    renderers = to_chart(figure).renderers
    sources = [renderer.data_source for renderer in renderers if hasattr(renderer, "data_source")]
    return [each for source in sources for each in source.data.get(IDS, [])]


def _texts_in(svg):
    elements = ElementTree.parse(io.BytesIO(svg)).iter("{http://www.w3.org/2000/svg}text")
    return ["".join(element.itertext()).strip() for element in elements]
