"""Taking a user's file, by its path or by upload."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets

import gpubio
from gpubio.runtime.files.paths import as_path, is_path
from gpubio_widgets.shell.runner import Runner


def unquoted(typed: str) -> str:
    """Without the blanks and the pair of quotes that pasting brings, as from Windows' "Copy as path"."""
    typed = typed.strip()
    return typed[1:-1] if re.fullmatch(r"\"[^\"]*\"|'[^']*'|“.*”", typed) else typed


class _Upload(anywidget.AnyWidget):
    _esm = Path(__file__).with_name("upload.js").read_text("utf-8")
    multiple = traitlets.Bool().tag(sync=True)


class FileInput(ipywidgets.VBox):
    """``value`` is a path, an object handed over from Python, or None."""

    changes = traitlets.Int()
    """Rises whenever ``value`` is set. Watch this, since tables cannot be compared."""

    def __init__(self, runner: Runner, label: str, placeholder: str, leading: tuple[str, ...] = ()) -> None:
        """With ``leading``, an upload takes a set of files, for which the one with such a suffix stands."""
        self._shown = ""
        self._leading = leading
        self._is_another_set = False
        self.value: Any = None
        self._uploads = tempfile.TemporaryDirectory(prefix="gpubio-upload-")
        self.box = ipywidgets.Text(placeholder=placeholder, continuous_update=False, layout={"flex": "1", "width": "0"})
        self.box.observe(runner.on_loop(self._typed), "value")
        self._upload = _Upload(multiple=bool(leading))
        self._upload.on_msg(lambda _widget, message, buffers: runner.soon(self._receive, message, buffers[0]))
        name = ipywidgets.Label(label, layout={"width": "74px", "flex": "none"})
        super().__init__([ipywidgets.HBox([name, self.box, self._upload])])
        self.add_class(f"gpubio-file-{label.lower().replace(' ', '-')}")

    def set(self, value: Any, shown: str | None = None) -> None:
        value = list(value) if isinstance(value, Iterator) else value  # it is read more than once
        if shown is None:
            shown = "" if value is None else str(value) if is_path(value) else f"({type(value).__name__} from Python)"
        self._shown = self.box.value = shown
        self.value = value
        self.changes += 1

    def as_code(self, variable: str) -> str:
        """The input as a Python call would give it. ``variable`` stands for an object."""
        if not is_path(self.value):
            return variable
        is_upload = as_path(self.value).parent == Path(self._uploads.name)
        return repr(as_path(self.value).name if is_upload else str(self.value))

    def version(self) -> tuple[object, ...]:
        """Differs whenever the input does, even by an edit to the same file."""
        try:
            return (self.changes, as_path(self.value).stat().st_mtime_ns) if is_path(self.value) else (self.changes,)
        except OSError:
            return (self.changes,)

    def _typed(self) -> None:
        if self.box.value != self._shown:
            self.set(unquoted(self.box.value) or None, self.box.value)

    def _leads(self, name: str) -> bool:
        return Path(name.lower().removesuffix(".gz")).suffix in self._leading

    def _receive(self, message: dict[str, Any], part: bytes) -> None:
        folder = Path(self._uploads.name)
        name = Path(str(message["name"])).name
        partial = folder / ".partial"
        received = False
        try:
            with partial.open("ab" if message["start"] else "wb") as file:
                file.write(part)
            if message["last"]:
                self._is_another_set |= self._leads(name) and (folder / name).exists()
                partial.replace(folder / name)
            if names := [Path(str(each)).name for each in message["completes"]]:
                if self._is_another_set:  # the earlier companions would fit it just as well, and mislabel it
                    for earlier in set(folder.iterdir()) - {folder / each for each in names}:
                        earlier.unlink()
                name = next(filter(self._leads, names), name)
                self._is_another_set = False
                self.set(folder / name, f"{name} (uploaded)")
            received = True
        except OSError as error:
            raise gpubio.InputError(f"The upload failed: {error.strerror}. Give the file's path instead.") from None
        finally:
            self._upload.send({"received": received})
