"""The page that ``write_report`` and ``gpubio report`` make of a saved result."""

import html
import json
import re
from pathlib import Path

import pandas as pd
import pytest

import gpubio
from gpubio import InputError, bench, coexpression
from gpubio_widgets import write_report
from tests.coexpression.conftest import make_table

SAVED = Path(__file__).parents[1] / "saved"
HOSTILE = "</script><img src=x onerror=alert(1)><!--"


def text_of(page):
    without_code = re.sub("<(script|style)>.*?</\\1>", "", page.read_text("utf-8"), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", without_code)).split())


def figures_in(page):
    return page.read_text("utf-8").count('<div class="figure"')


@pytest.mark.parametrize("folder", sorted(SAVED.glob("format_*/*")), ids=lambda path: "-".join(path.parts[-2:]))
def test_every_saved_result_gets_its_figures_parameters_and_notes(folder, tmp_path):
    page = tmp_path / "report.html"
    write_report(folder, page)
    text = text_of(page)
    record = json.loads((folder / "run.json").read_text())
    assert repr(gpubio.load(folder)) in text
    assert figures_in(page) > 0
    for note in record["notes"]:
        assert note in text
    for name, value in record["parameters"].items():
        if isinstance(value, int | float):
            assert f" {name} {json.dumps(value)} " in text


@pytest.mark.browser
def test_the_pages_draw_every_figure_and_ask_for_nothing(browser, tmp_path):
    page = browser.new_page()
    problems = []
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda request: request.url.startswith("http") and problems.append(request.url))
    names = ["align_mapped", "cell_run", "coexpression_weighted", "epistasis_covariate", "hmmsearch_hits", "pbn_screen"]
    hostile = bench.recorded("pbn").assign(hardware=HOSTILE)
    for number, source in enumerate([*(SAVED / "format_2" / name for name in names), hostile]):
        path = tmp_path / f"{number}.html"
        write_report(source, path)
        page.goto(path.as_uri())
        drawn = "[...Bokeh.index].filter((view) => view.is_idle && view.el.offsetHeight > 20).length"
        page.wait_for_function(f"() => {drawn} >= {figures_in(path)}")
        assert problems == []
    assert HOSTILE in page.inner_text("body")


@pytest.mark.filterwarnings("ignore::gpubio.DataWarning")
def test_names_stay_text_and_a_long_table_says_that_it_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr("gpubio_widgets.report.MOST_ROWS", 3)
    table = make_table().head(120)
    table.index = [f"{HOSTILE}{row}" for row in range(len(table))]
    table.to_csv(tmp_path / "<b>.csv")
    network = coexpression.build(tmp_path / "<b>.csv", power=6, min_module_size=10, device="cpu")
    page = tmp_path / "report.html"
    write_report(network, page)
    assert HOSTILE in text_of(page)
    assert "<b>.csv" in text_of(page)
    assert re.search(r"These are the first 3 of \d+ rows", text_of(page))
    assert "<img src=x" not in page.read_text("utf-8")


def test_curves_of_several_analyses_with_a_wrong_answer(tmp_path):
    curves = pd.concat([bench.recorded("pbn"), bench.recorded("cell").assign(is_right=False)])
    write_report(curves, tmp_path / "report.html")
    assert figures_in(tmp_path / "report.html") == 4
    assert "Some answers were wrong" in text_of(tmp_path / "report.html")


@pytest.mark.parametrize(
    ("column", "value"), [("analysis", "blast"), ("contestant", "TPU"), ("seconds", 0), ("size", "x"), ("is_right", 2)]
)
def test_a_damaged_table_of_curves_is_refused(tmp_path, column, value):
    with pytest.raises(InputError, match=f"row 1: {column} is '{value}'"):
        write_report(bench.recorded("pbn").assign(**{column: value}), tmp_path / "report.html")
