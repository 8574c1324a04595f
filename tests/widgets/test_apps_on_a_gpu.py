"""The apps run their work on another thread, and keep results on the card between requests."""

import pytest

import gpubio_widgets
from gpubio_widgets.shell.downloads import Download, file_of
from tests.widgets.driving import on_a_loop, visit_every_tab, widgets_in

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("name", sorted(set(gpubio_widgets.__all__) - {"SpeedupApp", "plots", "write_report"}))
@on_a_loop
async def test_the_example_runs_and_every_tab_and_download_works(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = getattr(gpubio_widgets, name)(device="gpu")
    assert (await app.run()).run.device["kind"] == "gpu"
    await visit_every_tab(app)
    downloads = [each for each in widgets_in(app) if isinstance(each, Download) and "Methylation" not in each.label]
    assert downloads
    assert all(file_of(download.export())[1] for download in downloads)
