"""Offering files for download."""

import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import anywidget
import ipywidgets
import pandas as pd
import traitlets

from gpubio.runtime.files.side_files import LIST_FILE
from gpubio.runtime.files.tsv import write_tsv
from gpubio_widgets.shell import markup
from gpubio_widgets.shell.runner import Runner

Export = tuple[str, Callable[[Path], object]]
"""A file name, and a function that writes a file or a folder at the path it is given. A folder is zipped."""


class Download(anywidget.AnyWidget):
    _esm = Path(__file__).with_name("download.js").read_text("utf-8")
    label = traitlets.Unicode().tag(sync=True)

    def __init__(self, runner: Runner, label: str, export: Callable[[], Export]) -> None:
        """``export`` is called at each click, on the loop; the function that it returns runs on the worker."""
        super().__init__(label=label)
        self._runner = runner
        self.export = export
        self.on_msg(lambda _widget, message, _buffers: runner.soon(self._serve, message["view"]))

    def _serve(self, view: float) -> None:
        name, write = self.export()

        def send(file: tuple[str, bytes]) -> None:
            self.send({"view": view, "name": file[0]}, [file[1]])

        self._runner.submit(f"Writing {name}", lambda _: file_of((name, write)), send)


class ExportView:
    """The last tab of every app. ``code`` gives the Python call for the result on screen, if there is one.

    ``lacks`` says which downloads to hide.
    """

    title = "Export"

    def __init__(
        self,
        runner: Runner,
        exports: Mapping[str, Callable[[], Export]],
        remark: str,
        code: Callable[[], str | None],
        lacks: Callable[[str], bool] = lambda _label: False,
    ) -> None:
        self._code = code
        self._lacks = lacks
        self._call = ipywidgets.HTML()
        self.downloads = {label: Download(runner, label, export) for label, export in exports.items()}
        hint = (
            f"Tables are tab-separated, and gpubio.load opens the unzipped folder. {remark} "
            "The save button above each plot downloads it as a picture."
        )
        buttons = ipywidgets.HBox(list(self.downloads.values()), layout={"flex_flow": "row wrap"})
        self.widget = markup.with_hint(hint, buttons, markup.heading("The same result from Python"), self._call)

    def draw(self) -> None:
        for label, download in self.downloads.items():
            download.layout.display = "none" if self._lacks(label) else None
        code = self._code()
        self._call.value = markup.hint("Press Run first.") if code is None else markup.code(code)


def table_export(name: str, rows: pd.DataFrame) -> Export:
    return f"{name}.tsv", lambda path: write_tsv(rows, path)


def file_of(export: Export) -> tuple[str, bytes]:
    name, write = export
    with tempfile.TemporaryDirectory(prefix="gpubio-download-") as folder:
        path = Path(folder) / name
        write(path)
        if path.is_dir():
            (path / LIST_FILE).unlink(missing_ok=True)
            path = Path(shutil.make_archive(str(path), "zip", folder, name))
        return path.name, path.read_bytes()
