import importlib.util

import pytest

from tests.widgets import jupyterlab

# The kernels' tests also run where the notebook stack is not installed.
collect_ignore_glob = [] if importlib.util.find_spec("holoviews") else ["test_*.py"]

# anywidget logs this on any busy page. The apps work all the same, as test_shell_browser.py shows.
SLOW_START = "[anywidget] Failed to initialize model."

# In IPython, _ is the app that the cell showed.
CLOSE_THE_APP = """
import ipywidgets
_._runner.cancel()
await _.idle()
ipywidgets.Widget.close_all()
# k3d's own close() leaves its plot open with a closed layout, and then no later page can restore its widgets.
for left in list(ipywidgets.widgets.widget._instances.values()):
    ipywidgets.Widget.close(left)
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    """Uploads are kept in the working folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def closing_widgets():
    """ipywidgets keeps every open widget, and with it the app's data, which slows garbage collection down."""
    yield
    importlib.import_module("ipywidgets").Widget.close_all()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Not for the whole session: while Playwright is open it holds the event loop that other tests need.

    The profile does last for the session. Its cache of compiled scripts makes JupyterLab load much sooner.
    """
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := jupyterlab.find_chromium()):
        pytest.skip("needs Chromium on PATH, or its path in GPUBIO_CHROMIUM")
    with playwright.sync_playwright() as driver:
        playwright.expect.set_options(timeout=1000 * jupyterlab.PATIENCE_SECONDS)
        profile = tmp_path_factory.getbasetemp() / "chromium"
        viewport = {"width": 1400, "height": 1600}
        with driver.chromium.launch_persistent_context(profile, executable_path=chromium, viewport=viewport) as context:
            yield context


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with jupyterlab.serve(folder) as url_of:
        yield folder, url_of


@pytest.fixture
def open_app(browser, lab):
    """Runs cells on a new page and returns that, which must load nothing from outside and log no error.

    All tests use one notebook, and so one kernel, which has the libraries imported and the kernels loaded.
    """
    folder, url_of = lab
    page, problems = browser.new_page(), []
    page.set_default_timeout(1000 * jupyterlab.PATIENCE_SECONDS)
    page.on("pageerror", lambda error: error.message == SLOW_START or problems.append(error.message))
    page.on("request", lambda r: r.url.startswith("http") and "//127.0.0.1:" not in r.url and problems.append(r.url))

    def run(*sources, script=""):
        page.add_init_script(script)
        jupyterlab.write_notebook(folder / "app.ipynb", *sources)
        jupyterlab.run_all_cells(page, url_of("app.ipynb"))
        return page

    yield run
    found = list(problems)
    if page.evaluate("jupyterapp.shell.currentWidget.sessionContext.kernelDisplayStatus") == "busy":
        jupyterlab.interrupt(page)  # a test that failed may have left a cell waiting for ever
    if jupyterlab.execute(page, CLOSE_THE_APP) != "ok":
        page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
    page.close()
    assert found == []
