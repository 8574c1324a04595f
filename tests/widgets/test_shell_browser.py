"""What all apps share, in a real JupyterLab."""

from pathlib import Path

import pytest

from tests.widgets import jupyterlab as lab
from tests.widgets.cases import APPS

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.browser

IMPORTS = f"import sys\nsys.path.append({str(Path(__file__).parents[2])!r})\n"
TOY = IMPORTS + "from tests.widgets.toy_app import ToyApp\napp = ToyApp()\n"
HELD_TOY = TOY + "app.state.may_finish.clear()\napp"
TOO_BUSY_FOR_ANYWIDGET = """
const timeout = AbortSignal.timeout.bind(AbortSignal);
AbortSignal.timeout = (time) => time === 2000 ? { addEventListener: (_, expire) => expire() } : timeout(time);
"""
LONG_LESSON = ["# a line of the lesson\n" * 40] * 6


def check_stopping_run_all(open_app, app_cell, run_cell, stop):
    """The app stays in sight, and the notebook stops with a plain sentence."""
    page = open_app(*LONG_LESSON[:2], app_cell, run_cell, *LONG_LESSON, "print('It went', 'on.')")
    status = page.locator(".gpubio-status")
    expect(status).to_contain_text("Running")
    expect(status).to_be_in_viewport()
    page.evaluate("jupyterapp.shell.currentWidget.content.scrollToItem(10)")  # as Run All does, at any moment
    expect(status).to_be_in_viewport()
    stop(page)
    expect(status).to_have_text("Cancelled.")
    expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_text("The run was cancelled.")
    expect(status).to_be_in_viewport()
    expect(page.locator(".gpubio-summary")).not_to_contain_text("controls have changed")
    expect(page.get_by_text("It went on.")).to_have_count(0)


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "pbn")) for name in APPS])
def test_cancel_during_run_all(open_app, name):
    make = IMPORTS + f"from tests.widgets.cases import APPS, Hold\napp = APPS[{name!r}].make(device='cpu')\napp"
    run = "with Hold():\n    result = await app.run()"
    check_stopping_run_all(open_app, make, run, lambda page: lab.press(page, "Cancel"))


def test_interrupt_during_run_all(open_app):
    check_stopping_run_all(open_app, HELD_TOY, "total = await app.run()", lab.interrupt)


def test_interrupt_stops_a_job_that_the_button_started(open_app):
    page = open_app(HELD_TOY)
    lab.press(page, "Run")
    expect(page.locator(".gpubio-status")).to_contain_text("Running")
    lab.interrupt(page)
    expect(page.locator(".gpubio-status")).to_have_text("Cancelled.")


def test_an_upload_its_table_a_change_and_a_download_on_a_page_that_loaded_slowly(open_app, tmp_path):
    page = open_app(TOY + "app", script=TOO_BUSY_FOR_ANYWIDGET)
    page.wait_for_function("window.Bokeh")
    summary = page.locator(".gpubio-summary")
    expect(summary).to_contain_text("Press Run")
    page.get_by_label("Skip the first").check()
    lab.press(page, "Run")
    expect(summary).to_have_text("The total is 5")

    chooser = page.locator(".gpubio-file-numbers input[type=file]")
    (tmp_path / "words.txt").write_text("one two")
    chooser.set_input_files(tmp_path / "words.txt")
    expect(page.locator(".gpubio-error")).to_contain_text("words.txt holds no numbers. Or else tick “Skip the first”.")
    (tmp_path / "numbers.txt").write_text("5 30" + " " * 5_000_000 + "7")  # it travels in two parts
    chooser.set_input_files(tmp_path / "numbers.txt")
    expect(summary).to_contain_text("Cleared along with the previous data: Skip the first.")
    page.locator(".gpubio-grid th", has_text="Number").click()
    expect(page.locator(".gpubio-grid td")).to_have_text(["n30", "30", "n7", "7"])
    page.get_by_placeholder("Find a name or a word").fill("n5")
    page.keyboard.press("Enter")
    expect(page.locator(".gpubio-grid td")).to_have_text(["n5", "5"])
    lab.press(page, "Run")
    expect(summary).to_have_text("The total is 42 Cleared along with the previous data: Skip the first.")

    lab.open_tab(page, "Export")
    expect(page.locator(".gpubio-app pre")).to_contain_text("gpubio-uploads")
    code = page.locator(".gpubio-app pre").inner_text()
    assert lab.execute(page, f"{code}\nassert total == 42\napp.state.may_finish.clear()") == "ok"
    lab.move_slider(page, "Factor", "End")
    expect(summary).to_contain_text("The controls have changed")
    expect(page.locator(".gpubio-out-of-date pre")).to_be_visible()
    lab.move_slider(page, "Factor", "Home")
    expect(summary).to_have_text("The total is 42 Cleared along with the previous data: Skip the first.")

    lab.press(page, "Run")
    expect(page.locator(".gpubio-status")).to_contain_text("Running")
    with page.expect_download() as started:
        lab.press(page, "↓ Total")
        expect(page.get_by_role("button", name="↓ Total (waiting…)")).to_be_disabled()
        lab.press(page, "Cancel")
    assert started.value.path().read_text().split() == ["total", "42.0"]
