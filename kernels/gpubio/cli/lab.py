"""gpubio lab"""

import importlib.util
import os
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from gpubio.runtime.errors import InputError


def lab(
    context: typer.Context,
    folder: Annotated[
        Path | None, typer.Option(help="Work here, on copies of the notebooks. Your edits are never replaced.")
    ] = None,
) -> None:
    """Open JupyterLab on the notebooks. Other flags, such as --port and --no-browser, go to JupyterLab."""
    notebooks = notebook_folder(folder)
    first = min(notebooks.glob("[0-9]*.ipynb"))
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={notebooks}"]
    command.append(f"--LabApp.default_url=/lab/tree/{first.name}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # as in most containers
        command.append("--allow-root")
    os.execv(sys.executable, [*command, *context.args])


def notebook_folder(folder: Path | None) -> Path:
    """A checkout's own notebooks, or else a working folder that is given those it lacks."""
    widgets = importlib.util.find_spec("gpubio_widgets")
    package = Path(widgets.origin).parent if widgets and widgets.origin else None
    places = [package / "notebooks", package.parent / "notebooks"] if package else []
    source = next((place for place in places if any(place.glob("[0-9]*.ipynb"))), None)
    if source is None:
        raise InputError("The notebooks are not installed. Install gpubio again.")
    if folder is None and source.parent != package:
        return source
    folder = (folder or Path("gpubio-notebooks")).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for notebook in source.glob("*.ipynb"):
            if not (folder / notebook.name).exists():
                shutil.copyfile(notebook, folder / notebook.name)
    except OSError as error:
        raise InputError(f"Cannot put the notebooks in {folder}: {error.strerror}. Choose another --folder.") from None
    return folder
