"""Driving a notebook in a real JupyterLab with Playwright."""

import contextlib
import io
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request

import numpy as np

PATIENCE_SECONDS = 180  # a first run compiles the kernels, perhaps on a core that other tests share


def find_chromium():
    return os.environ.get("GPUBIO_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")


@contextlib.contextmanager
def serve(folder):
    """Start `gpubio lab` on ``folder``, apart from the user's Jupyter settings. Yields a notebook's URL by name."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token, home = secrets.token_hex(16), folder / ".jupyter"
    command = [sys.executable, "-m", "gpubio", "lab", "--folder", str(folder), "--no-browser", "--ip=127.0.0.1"]
    command += [f"--port={port}", "--LabApp.expose_app_in_browser=True", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    settings = home / "lab/user-settings/@jupyterlab/apputils-extension/notification.jupyterlab-settings"
    settings.parent.mkdir(parents=True)
    settings.write_text('{"fetchNews": "false"}')
    environment = os.environ | {"JUPYTER_TOKEN": token, "JUPYTER_CONFIG_DIR": str(home), "JUPYTER_DATA_DIR": str(home)}
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        for _ in range(10 * PATIENCE_SECONDS):
            assert server.poll() is None, (folder / "server.log").read_text()
            with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/api"):
                break
            time.sleep(0.1)
        yield lambda name: f"http://127.0.0.1:{port}/lab/tree/{name}?token={token}&reset"
    finally:
        server.terminate()
        server.wait(30)


def write_notebook(path, *sources):
    empty = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    cells = [empty | {"id": f"cell-{number}", "source": source} for number, source in enumerate(sources)]
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    path.write_text(json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}))


def run_all_cells(page, url):
    page.goto(url)
    page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'")
    page.evaluate("jupyterapp.shell.collapseLeft()")
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")


def execute(page, code):
    """Run code in the notebook's kernel, and return the reply's status."""
    return page.evaluate(
        """async (code) => {
            const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
            return (await kernel.requestExecute({ code, store_history: false }).done).content.status;
        }""",
        code,
    )


def interrupt(page):
    page.evaluate("jupyterapp.commands.execute('notebook:interrupt-kernel')")


def drawn_share(page, name):
    """The share of a plot's pixels, inside its axes, that are not background. Waits for there to be some."""
    from matplotlib.image import imread

    pane, share = page.locator(f".gpubio-plot-{name}"), 0
    pane.locator("canvas").first.wait_for()
    for _ in _tries(page):
        pixels = imread(io.BytesIO(pane.screenshot()))[..., :3]
        height, width, _ = pixels.shape
        share = np.mean(pixels[height // 6 : height * 2 // 3, width // 5 : width * 3 // 4].min(axis=2) < 0.85)
        if share > 0:
            break
    return share


def plot_data(page, name, layer):
    """The columns of one layer of a plot, as the browser holds them."""
    return page.locator(f".gpubio-plot-{name}").evaluate(
        """(pane, layer) => {
            const view = [...Bokeh.index].find((view) => pane.contains(view.el));
            const { data } = view.model.renderers[layer].data_source;
            return Object.fromEntries(Object.entries(data).map(([name, column]) => [name, Array.from(column)]));
        }""",
        layer,
    )


def eventually(page, condition):
    return any(condition() for _ in _tries(page))


def _tries(page):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        yield
        page.wait_for_timeout(100)


def open_tab(page, title):
    page.locator(".gpubio-app .lm-TabBar-tab", has_text=title).click()


def press(page, label):
    page.locator(".gpubio-app").get_by_role("button", name=label, exact=True).click()


def move_slider(page, label, key):
    page.locator(".gpubio-app .widget-slider", has_text=label).locator(".noUi-handle").press(key)


def type_path(page, field, path):
    box = page.locator(f".gpubio-file-{field} input[type=text]")
    box.fill(str(path))
    box.press("Enter")


def download(page, label):
    with page.expect_download() as started:
        press(page, f"↓ {label}")
    return started.value


def tap_point(page, name, row):
    """Click on a point of the plot's tappable layer with the mouse. Returns that row of its data."""
    pane, before = page.locator(f".gpubio-plot-{name}"), None
    assert execute(page, "await _.idle()") == "ok"  # in IPython, _ is the app that the cell showed
    for _ in _tries(page):  # a plot moves until its tab has been laid out
        pane.scroll_into_view_if_needed()
        if (point := _place_of(pane, row)) and repr(point) == repr(before):  # NaN is not equal to itself
            page.mouse.click(point["x"], point["y"])
            return point["values"]
        before = point
        page.wait_for_timeout(500)
    raise AssertionError(f"The plot {name} never came to rest.")


def _place_of(pane, row):
    return pane.evaluate(
        """async (pane, row) => {
            await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
            const view = [...Bokeh.index].find((view) => pane.contains(view.el));
            if (!view?.is_idle || !view.frame.bbox.width) return null;
            const { data } = view.model.toolbar.tools.find((tool) => tool.type === "TapTool").renderers[0].data_source;
            const values = Object.fromEntries(Object.entries(data).map(([name, column]) => [name, column[row]]));
            const x = values.x ?? (values.left + values.right) / 2, y = values.y ?? (values.top + values.bottom) / 2;
            const box = view.canvas_view.el.getBoundingClientRect();
            return { x: box.left + view.frame.x_scale.compute(x), y: box.top + view.frame.y_scale.compute(y), values };
        }""",
        row,
    )
