"""Taking a user's file by its path or by upload, and clearing the settings that belonged to the file before it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import ipywidgets
import traitlets
from IPython import get_ipython

from gpubio import InputError
from gpubio.runtime.files.paths import as_path, is_path
from gpubio_widgets.shell.request import Input, is_same
from gpubio_widgets.shell.tabs import Page
from gpubio_widgets.shell.uploads import Upload


def unquoted(typed: str) -> str:
    """Remove the blanks and the pair of quotes that pasting brings, as from Windows' "Copy as path"."""
    typed = typed.strip()
    return typed[1:-1] if re.fullmatch(r"\"[^\"]*\"|'[^']*'|“.*”", typed) else typed


class Content(NamedTuple):
    """What a file box holds."""

    value: Any = None
    text: str = ""
    code: str | None = None
    is_example: bool = False
    upload_checksum: int | None = None

    @property
    def identity(self) -> object:
        """This is the same when the same path is typed again, or the same file is uploaded again."""
        if self.upload_checksum is not None:
            return self.upload_checksum
        return str(self.value) if is_path(self.value) else id(self.value)


class FileInput(ipywidgets.VBox):
    """A box for a path with an Upload button. It can also hold an object from Python, or an example."""

    changes = traitlets.Int()
    """Rises whenever the content is set. The content itself cannot be watched, since tables cannot be compared."""

    def __init__(
        self, page: Page, keyword: str, label: str, placeholder: str, *, leading: tuple[str, ...] = ()
    ) -> None:
        """``keyword`` is the input's name in Python.

        With ``leading``, an upload takes a set of files, for which the one with such a suffix stands.
        """
        self.keyword = keyword
        self.description = label
        self.content = Content()
        self._box = ipywidgets.Text(
            placeholder=placeholder, continuous_update=False, layout={"flex": "1", "width": "0"}
        )
        self._box.observe(page.runner.on_loop(self._typed), "value")
        name = ipywidgets.Label(label, layout={"width": "74px", "flex": "none"})
        super().__init__([ipywidgets.HBox([name, self._box, Upload(page, leading, self._uploaded)])])
        self.add_class(f"gpubio-file-{label.lower().replace(' ', '-')}")

    @property
    def value(self) -> Any:
        """A path, an object, or None."""
        return self.content.value

    def set(self, value: Any, text: str | None = None, code: str | None = None) -> None:
        """``text`` is shown in the box, and ``code`` is the Python for the value. By default both follow from it."""
        if isinstance(value, Iterator):
            value = list(value)  # it is read more than once
        if text is None:
            text = "" if value is None else str(value) if is_path(value) else f"({type(value).__name__} from Python)"
        self.put(Content(value, text, code))

    def set_example(self, value: Any, text: str, code: str) -> None:
        self.put(Content(value, text, code, is_example=True))

    def put(self, content: Content) -> None:
        self.content = content
        self._box.value = content.text
        self.changes += 1

    def read(self, if_empty: str = "") -> Input:
        """The input for a request. With ``if_empty``, an empty box is refused with that message."""
        content = self.content
        if content.value is None:
            if if_empty:
                raise InputError(if_empty)
            return Input(None, None, "None")
        usual_code = repr(str(content.value)) if is_path(content.value) else _variable_for(content.value)
        code = content.code or usual_code or self.keyword
        version = (self.changes, _time_of_last_edit(content.value))
        return Input(content.value, version, code, content.is_example, content.upload_checksum is not None)

    def _typed(self) -> None:
        if self._box.value != self.content.text:
            self.set(unquoted(self._box.value) or None, self._box.value)

    def _uploaded(self, path: Path, checksum: int) -> None:
        self.put(Content(path, f"{path.name} (uploaded)", upload_checksum=checksum))


def _variable_for(value: Any) -> str | None:
    """The name that the notebook has for an object."""
    notebook = get_ipython()
    variables = {} if notebook is None else notebook.user_ns
    return next((name for name, each in list(variables.items()) if each is value and not name.startswith("_")), None)


def _time_of_last_edit(value: Any) -> int | None:
    try:
        return as_path(value).stat().st_mtime_ns if is_path(value) else None
    except (OSError, ValueError):  # it is text, or a file that the analysis will refuse
        return None


@dataclass
class _Binding:
    """The settings with which one file was last used."""

    content: Content
    settings: dict[ipywidgets.Widget, Any]
    cleared: list[ipywidgets.Widget] = field(default_factory=list)


class DataSettings:
    """Controls that describe one data set, and so must not carry over to the next.

    When a file is replaced, those of its controls that were used with it are cleared. One that has been changed since
    is meant for the new file, and stays. If the new file is refused and the old one comes back, so do its settings.
    """

    def __init__(self) -> None:
        self.cleared_labels: list[str] = []
        self._controls: dict[FileInput, list[ipywidgets.Widget]] = {}
        self._bindings: dict[FileInput, _Binding] = {}
        self._last_seen: dict[FileInput, object] = {}

    def add(self, file: FileInput, *its_controls: ipywidgets.Widget) -> None:
        """A control is a ``FileInput``, a text box, or a widget with a ``value`` and a ``default_value``."""
        self._controls.setdefault(file, []).extend(its_controls)

    def clear_all(self) -> None:
        """Call this before loading an example, which then sets what it needs."""
        self._bindings.clear()
        self.cleared_labels = []
        for its_controls in self._controls.values():
            for control in its_controls:
                _put(control, _default_of(control))

    def bind_to_their_data(self) -> None:
        """Note that the present settings have worked with the present files."""
        for file in self._controls:
            self._bind(file)

    def clear_if_replaced(self) -> None:
        for file in self._controls:
            if file.content.is_example and file not in self._bindings:
                self._bind(file)  # an example's settings go with it, even if it is replaced before it was planned
        for file, binding in self._bindings.items():
            identity = file.content.identity
            if identity == self._last_seen[file]:
                continue
            self._last_seen[file] = identity
            if identity == binding.content.identity:
                self._restore(binding)
            else:
                self._clear(binding)
            self.cleared_labels = [getattr(control, "description", "other settings") for control in binding.cleared]

    def _bind(self, file: FileInput) -> None:
        settings = {control: _setting_of(control) for control in self._controls[file]}
        self._bindings[file] = _Binding(file.content, settings)
        self._last_seen[file] = file.content.identity

    @staticmethod
    def _clear(binding: _Binding) -> None:
        for control, setting in binding.settings.items():
            if is_same(_setting_of(control), setting) and not is_same(setting, _default_of(control)):
                _put(control, _default_of(control))
                binding.cleared.append(control)

    @staticmethod
    def _restore(binding: _Binding) -> None:
        for control in binding.cleared:
            if is_same(_setting_of(control), _default_of(control)):
                _put(control, binding.settings[control])
        binding.cleared.clear()


def _setting_of(control: ipywidgets.Widget) -> Any:
    return control.content if isinstance(control, FileInput) else control.value


def _default_of(control: ipywidgets.Widget) -> Any:
    return Content() if isinstance(control, FileInput) else getattr(control, "default_value", "")


def _put(control: ipywidgets.Widget, setting: Any) -> None:
    if isinstance(control, FileInput):
        control.put(setting)
    else:
        control.value = setting
