import gzip
import re
import subprocess
import sys
from pathlib import Path

import holoviews as hv
import numpy as np
import pytest
from bokeh.models import Legend
from hypothesis import given, settings
from hypothesis import strategies as st

from gpubio import InputError
from gpubio_widgets import plots
from gpubio_widgets.plots.base import ColourScale, Key, distinct_labels, figure, layers, named_rows, theme
from gpubio_widgets.plots.base.charts import to_chart
from tests.plots.checking import AWKWARD_NAME, assert_same_chart, check_saving, ids_of, texts_of

TRIANGLES = [np.array([[0.0, 0], [1, 0], [0, 1]]), np.array([[2.0, 2], [3, 2], [2, 3]])]
SCALE = ColourScale("level", 0, 1)


def every_layer(count=2):
    x = np.arange(count, dtype=float)
    colours = [theme.ORANGE, None][:count]
    tooltips = {"name": ["a", "b"][:count]}
    return [
        layers.rectangles(x, 0, x + 0.5, 1, fill=colours, outline=theme.INK, tooltips=tooltips, ids=tooltips["name"]),
        layers.segments(x, 0, x, 3, colour=colours, width=x + 1, dash="dashed", tooltips=tooltips),
        layers.points(x, 2, marker=["diamond", "x"][:count], size=10 + x, outline=theme.INK, alpha=x),
        layers.line(x, x),
        layers.lines(TRIANGLES[:count], colour=colours, tooltips=tooltips),
        layers.polygons(TRIANGLES[:count], fill=colours, alpha=0.3),
        layers.labels(x, 1.5, ["one", "two"][:count], colour=[theme.INK] * count, halo=True, offset=(0, 5)),
        layers.vertical_line(1.2),
        layers.horizontal_line(1.2, dash="dotted"),
    ]


@pytest.mark.parametrize("count", [0, 1, 2])
def test_every_layer_saves_with_any_number_of_items(count, tmp_path):
    drawn = figure(*every_layer(count), height=200, xlim=(-1, 4), ylim=(0, 3))
    assert [text for text in check_saving(drawn, tmp_path) if text.isalpha()] == ["one", "two"][:count]
    assert ids_of(drawn) == ["a", "b"][:count]


@pytest.mark.parametrize("name", sorted(set(plots.__all__) - {"save"}))
def test_the_docs_list_every_figure(name):
    page = (Path(__file__).parents[2] / "docs" / "plots.md").read_text("utf-8")
    section = page.partition(f"## `plots.{name}`")[2].partition("\n## ")[0]
    others = {"report_sections", "network_layout", "NetworkLayout"}
    assert set(re.findall(r"(?m)^\| `(\w+)`", section)) == set(getattr(plots, name).__all__) - others


PLACES = st.lists(st.sampled_from([np.nan, 0.001, 1, 2.5, 4e6]), max_size=3)


@settings(max_examples=20)
@given(PLACES, st.sampled_from([None, 0.0005]), st.booleans(), st.sampled_from([None, 50, 400]))
def test_an_apps_chart_has_the_limits_that_holoviews_gives(places, start, is_log, width):
    marks = layers.points(places, np.negative(places))
    drawn = figure(marks, height=100, width=width, xlim=(start, None), logx=is_log)
    assert_same_chart(to_chart(drawn), hv.render(drawn, backend="bokeh"))


def test_a_layer_without_items_keeps_its_place_and_columns():
    empty, full = (to_chart(figure(*every_layer(count), height=200)) for count in (0, 2))
    for one, other in zip(empty.renderers, full.renderers, strict=True):
        if hasattr(one, "data_source"):
            assert one.data_source.data.keys() == other.data_source.data.keys()


def test_a_name_stays_text_wherever_it_is_shown(tmp_path):
    name = AWKWARD_NAME
    drawn = figure(
        layers.image(np.eye(2), (0, 0, 2, 2), SCALE),
        layers.labels(1, 1, name),
        height=200,
        title=name,
        xlabel=name,
        xticks=[(1, name)],
        legend={name: theme.BLUE, "_hidden": Key(theme.INK, dash="dashed")},
        colour_bar=ColourScale(name, 0, 1),
    )
    texts = check_saving(drawn, tmp_path)
    assert texts.count(name) == 6
    assert "_hidden" in texts
    assert "<b>$" not in (tmp_path / "figure.html").read_text("utf-8")
    chart = hv.render(drawn, backend="bokeh")
    for typeset in (chart.title.text, chart.xaxis.axis_label, *chart.xaxis.major_label_overrides.values()):
        assert "$$" not in typeset
        assert typeset.replace("\u200b", "") == name
    assert [item.label.value for item in chart.select_one(Legend).items] == [name, "_hidden"]


def test_logarithmic_and_whole_axes_have_plain_numbers():
    texts = texts_of(figure(layers.points([1e6, 3e6], [0.01, 1e5]), height=300, whole_x=True, logy=True))
    assert {"2,000,000", "0.01", "1,000", "100K"} <= set(texts)


def test_figures_can_be_changed_and_put_side_by_side(tmp_path):
    one = figure(layers.points([1, 2], [0, -1]), **named_rows(["a", "b"]))
    other = figure(layers.line([1, 2], [3, 4]), height=100).opts(title="Mine", backend="matplotlib")
    assert {"a", "b", "Mine"} <= set(check_saving(one + other, tmp_path))


def test_the_suffix_is_honoured_or_refused(tmp_path):
    drawn = figure(layers.line([1, 2], [3, 4]), height=100)
    plots.save(drawn, tmp_path / "a.PNG")
    plots.save(drawn, tmp_path / "a.svg.gz")
    assert (tmp_path / "a.PNG").read_bytes().startswith(b"\x89PNG")
    assert b"<svg" in gzip.decompress((tmp_path / "a.svg.gz").read_bytes())
    for name in ("a.jpg", "a"):
        with pytest.raises(InputError, match=r"ends in \.png, \.svg or \.html"):
            plots.save(drawn, tmp_path / name)
    with pytest.raises(InputError, match="give what a function"):
        plots.save("a.png", drawn)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_notebook_gets_a_small_picture_and_no_script():
    data, metadata = figure(*every_layer(), height=300)._repr_mimebundle_()
    assert data.keys() == {"image/png", "text/plain"}
    assert len(data["image/png"]) < 40_000
    assert 620 < metadata["image/png"]["width"] < 700


def test_figures_need_none_of_the_apps():
    code = "import sys, gpubio_widgets.plots.base; print([m for m in sys.modules if 'gpubio_widgets.shell' in m])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize(
    "names",
    [
        ["short", "a_long_name_that_differs_at_its_end_1", "a_long_name_that_differs_at_its_end_2"],
        [f"phosphorylated_form_of_{gene}_in_the_nucleus_of_the_cell" for gene in ("STAT1", "STAT3", "ERK")],
        [f"{'a' * 20}{i}{'b' * 30}{j}{'c' * 20}" for i in (1, 2) for j in (1, 2)],
    ],
)
def test_long_names_stay_distinguishable(names):
    labels = distinct_labels([*names, names[0]])
    assert len(set(labels)) == len(names)
    assert max(map(len, labels)) <= 28


def test_no_colours_are_not_sent_as_an_array_of_numbers():
    chart = hv.render(figure(layers.points([], [], fill=[]), height=100), backend="bokeh")
    assert isinstance(chart.renderers[0].data_source.data["fill_color"], list)
