"""The Boolean network app in a real JupyterLab."""

import pandas as pd
import pytest

from tests.widgets import jupyterlab as lab

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.browser

APP = "from gpubio_widgets import PbnApp\napp = PbnApp({})\napp"
BOXES, RB, CYCB = 4, 1, 9  # the layer after two kinds of arrow, and two rows of it


def boxes(page, column):
    return lab.plot_data(page, "wiring", BOXES)[column]


def test_exploring_the_example(open_app):
    page = open_app(APP.format("clamp={'CycD': 0}"))
    summary = page.locator(".gpubio-summary")
    expect(summary).to_contain_text("cell_cycle: 10 nodes")
    assert lab.drawn_share(page, "wiring") > 0.003
    lab.press(page, "Run")
    expect(summary).to_contain_text("exclusive noise of 0.001")
    assert lab.eventually(page, lambda: boxes(page, "state")[CYCB].startswith("0.00"))
    resting = boxes(page, "shade")[CYCB]

    assert lab.tap_point(page, "wiring", RB)["node"] == "Rb"
    expect(page.locator(".gpubio-clamps input")).to_have_value("CycD=0, Rb=0")
    expect(summary).to_contain_text("P(CycB) = 0.2")
    assert lab.eventually(page, lambda: boxes(page, "shade")[CYCB] not in (resting, "white"))
    assert boxes(page, "state")[RB] == "knocked out"

    for tab, plot in [
        ("Probabilities", "probabilities"),
        ("Probabilities", "intervals"),
        ("Screen", "screen"),
        ("Time course", "course-map"),
        ("Attractors", "attractors"),
    ]:
        lab.open_tab(page, tab)
        assert lab.drawn_share(page, plot) > 0.003, plot
    lab.open_tab(page, "Export")
    expect(page.locator(".gpubio-app pre")).to_contain_text("clamp={'CycD': 0, 'Rb': 0}")
    assert len(pd.read_csv(lab.download(page, "Screen").path(), sep="\t")) == 16

    lab.open_tab(page, "Rules")
    editor = page.locator(".gpubio-editor textarea")
    editor.fill("CycD, CycD\nRb, !CycD\nCycB, Rb & <b>")
    lab.press(page, "Apply")
    expect(page.get_by_role("alert")).to_contain_text("line 3")
    expect(page.locator(".gpubio-app")).to_contain_text("3: CycB, Rb & <b>")
    editor.fill("CycD, CycD\nRb, !CycD\nCycB, !Rb")
    lab.press(page, "Apply")
    expect(summary).to_contain_text("P(CycB) = 0.99")


def test_an_upload_then_intervals_that_narrow_then_cancel(open_app, tmp_path):
    (tmp_path / "switch.bnet").write_text("a, !b\nb, !a\n")
    page = open_app(APP.format("device='cpu', precision=1e-6, allow_long=True"))
    summary = page.locator(".gpubio-summary")
    expect(summary).to_contain_text("cell_cycle")
    page.locator(".gpubio-file-model input[type=file]").set_input_files(tmp_path / "switch.bnet")
    expect(summary).to_contain_text("2 nodes")
    lab.open_tab(page, "Probabilities")
    lab.press(page, "Run")

    def width():
        interval = lab.plot_data(page, "intervals", 1)
        return interval["right"][0] - interval["left"][0]

    lab.drawn_share(page, "intervals")
    first = width()
    assert lab.eventually(page, lambda: width() < first)
    lab.press(page, "Cancel")
    expect(page.locator(".gpubio-status")).to_have_text("Cancelled.")
    expect(summary).to_contain_text("Press Run.")
