"""Offering files for download, and the Export tab."""

import inspect
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import pandas as pd
import traitlets

from gpubio.runtime.files.side_files import LIST_FILE
from gpubio.runtime.files.tsv import write_tsv
from gpubio_widgets.shell import controls, markup
from gpubio_widgets.shell.runner import Progress
from gpubio_widgets.shell.state import State
from gpubio_widgets.shell.tabs import Page, Tab

Export = tuple[str, Callable[..., object]]
"""A file name, and a function that writes a file or a folder at the path it is given. A folder is zipped.

If the function takes ``progress``, its work is shown and can be cancelled.
"""

RESULT_HINT = "Tables are tab-separated, and gpubio.load opens the unzipped folder."
FIGURE_HINT = "The save button above each plot downloads it as a picture."
UPLOAD_HINT = "The call reads the uploaded copies, which stay where it shows until you delete them."


class Download(anywidget.AnyWidget):
    """A button that downloads a file. If it is clicked during a run, it says so and waits for the run to end."""

    _esm = Path(__file__).with_name("download.js").read_text("utf-8")
    label = traitlets.Unicode().tag(sync=True)
    is_waiting = traitlets.Bool().tag(sync=True)

    def __init__(self, page: Page, label: str, export: Callable[[], Export]) -> None:
        """``export`` is called on the loop. The function that it returns runs on the worker."""
        super().__init__(label=label)
        self._runner = page.runner
        self._export = export
        self.on_msg(lambda _widget, message, _buffers: page.runner.soon(self._clicked, message["view"]))

    def _clicked(self, view: float) -> None:
        self.is_waiting = True
        self._runner.start(self._serve(view))

    async def _serve(self, view: float) -> None:
        try:
            await self._runner.perform("Waiting", lambda _: None, survives_cancel=True)
            name, write = self._export()
            name, content = await self._runner.perform(
                f"Writing {name}", lambda progress: _file_of(name, write, progress), survives_cancel=True
            )
            self.send({"view": view, "name": name}, [content])
        finally:
            self.is_waiting = False


class ExportTab(Tab[State[Any]]):
    """The last tab of every app: the downloads, and the Python code that ``State.python`` gives.

    ``exports`` has a function for each button's label. A button is hidden unless its label ``is_offered``.
    """

    title = "Export"

    def __init__(
        self,
        page: Page,
        state: State[Any],
        exports: Mapping[str, Callable[[], Export]],
        remark: str,
        *,
        is_offered: Callable[[str], bool] = lambda _label: True,
        hint: str = RESULT_HINT,
    ) -> None:
        super().__init__(page, state)
        self._is_offered = is_offered
        self._downloads = [Download(page, label, export) for label, export in exports.items()]
        self._call = ipywidgets.HTML()
        buttons = ipywidgets.HBox(self._downloads, layout={"flex_flow": "row wrap"})
        hints = ipywidgets.HTML(markup.hint(f"{hint} {remark} {FIGURE_HINT}"))
        self.body.children = [hints, buttons, markup.heading("The same result from Python"), self._call]

    def depends_on(self) -> tuple[object, ...]:
        return (self._code(), *(self._is_offered(download.label) for download in self._downloads))

    def why_empty(self) -> str:
        return ""

    def draw(self) -> None:
        for download in self._downloads:
            controls.set_visible(download, self._is_offered(download.label))
        self._call.value = self._code()

    def _code(self) -> str:
        outcome = self.state.outcome
        request = self.state.request if outcome is None else outcome.request
        code = self.state.python_without_outcome() if outcome is None else self.state.python(outcome)
        if not code:
            return markup.hint("Press Run first.")
        return markup.code(code) + (markup.hint(UPLOAD_HINT) if request and request.has_uploads else "")


def table_export(name: str, rows: pd.DataFrame) -> Export:
    return f"{name}.tsv", lambda path: write_tsv(rows, path)


def _file_of(name: str, write: Callable[..., object], progress: Progress) -> tuple[str, bytes]:
    with tempfile.TemporaryDirectory(prefix="gpubio-download-") as folder:
        path = Path(folder) / name
        write(path, **({"progress": progress} if "progress" in inspect.signature(write).parameters else {}))
        if path.is_dir():
            (path / LIST_FILE).unlink(missing_ok=True)
            path = Path(shutil.make_archive(str(path), "zip", folder, name))
        return path.name, path.read_bytes()
