"""The speed-up app in a real JupyterLab."""

import pandas as pd
import pytest

from tests.widgets import jupyterlab as lab

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.browser


def test_a_small_race_and_its_price(open_app):
    page = open_app(
        "from gpubio_widgets import SpeedupApp\n"
        "SpeedupApp('epistasis', sizes=[25, 50], repeats=1, max_seconds=60, device='cpu', threads=2)"
    )
    summary = page.locator(".gpubio-summary")
    expect(summary).to_contain_text("Press Run")
    lab.press(page, "Run")
    expect(summary).to_contain_text("Measured 6 points")
    assert lab.eventually(page, lambda: lab.plot_data(page, "live-time", 3)["x"] == [25] * 3 + [50] * 3)
    assert lab.drawn_share(page, "live-time") > 0

    lab.open_tab(page, "Price")
    price = page.get_by_label("This machine's CPU")
    price.fill("0.001")
    price.press("Enter")
    expect(page.locator(".gpubio-marked")).to_contain_text("This machine's CPU")
    lab.open_tab(page, "Export")
    prices = pd.read_csv(lab.download(page, "Prices").path(), sep="\t")
    assert prices["price_an_hour"][0] == 0.001
