import importlib.util
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

NOTEBOOKS = ["00_start_here.ipynb", "01_coexpression.ipynb"]


@pytest.fixture
def launches(monkeypatch):
    """The command lines that would have started JupyterLab."""
    lines = []
    monkeypatch.setattr(os, "execv", lambda _, line: lines.append(line))
    return lines


@pytest.fixture
def install(tmp_path, monkeypatch):
    def put_notebooks_in(place):
        folder, find_spec = tmp_path / "site" / place, importlib.util.find_spec
        folder.mkdir(parents=True)
        for name in NOTEBOOKS:
            (folder / name).write_text("original")
        widgets = SimpleNamespace(origin=str(tmp_path / "site" / "gpubio_widgets" / "__init__.py"))
        monkeypatch.setattr(
            importlib.util,
            "find_spec",
            lambda name, *rest: widgets if name == "gpubio_widgets" else find_spec(name, *rest),
        )
        return folder

    return put_notebooks_in


def test_a_checkout_opens_its_own_notebooks_and_passes_flags_on(command, install, launches):
    folder = install("notebooks")
    assert command("lab", "--no-browser", "--port", "9000").code == 0
    assert launches[0][1:4] == ["-m", "jupyterlab", f"--ServerApp.root_dir={folder}"]
    assert "--LabApp.default_url=/lab/tree/00_start_here.ipynb" in launches[0]
    assert launches[0][-3:] == ["--no-browser", "--port", "9000"]


def test_an_installed_package_works_on_copies(command, install, launches):
    install("gpubio_widgets/notebooks")
    command("lab")
    assert f"--ServerApp.root_dir={Path('gpubio-notebooks').absolute()}" in launches[0]
    assert sorted(path.name for path in Path("gpubio-notebooks").iterdir()) == NOTEBOOKS


def test_edits_are_never_replaced(command, install, launches):
    install("notebooks")
    Path("mine").mkdir()
    Path("mine", NOTEBOOKS[0]).write_text("edited")
    command("lab", "--folder", "mine")
    assert [Path("mine", name).read_text() for name in NOTEBOOKS] == ["edited", "original"]


def test_a_folder_that_cannot_be_made(command, install, launches):
    install("notebooks")
    Path("file").touch()
    outcome = command("lab", "--folder", "file")
    assert (outcome.code, launches) == (2, [])
    assert "Choose another --folder" in outcome.err


def test_missing_notebooks(command, install, launches):
    install("elsewhere")
    assert command("lab") == (2, "", "The notebooks are not installed. Install gpubio again.\n")
    assert launches == []
