"""Taking a user's file by its path or by upload, and clearing the settings that belonged to the file before it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import ipywidgets
import traitlets
from IPython import get_ipython

from gpubio import InputError
from gpubio.runtime.files.paths import is_path
from gpubio_widgets.shell import controls, markup
from gpubio_widgets.shell.request import Input, is_same, time_of_last_edit
from gpubio_widgets.shell.tabs import Page
from gpubio_widgets.shell.uploads import Upload

LETTERS_IN_VIEW = 18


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

    @property
    def exists(self) -> bool:
        """It is false for an empty box, and for a mistyped path."""
        is_typed = is_path(self.value) and str(self.value) == unquoted(self.text)
        return time_of_last_edit(self.value) is not None if is_typed else self.value is not None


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
        self._file_name = ipywidgets.HTML(layout={"margin": "-4px 2px 0 80px", "display": "none"})
        super().__init__([ipywidgets.HBox([name, self._box, Upload(page, leading, self._uploaded)]), self._file_name])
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
        # The box shows only the start of a long path.
        name = PurePath(unquoted(content.text)).name if content.exists and content.code is None else content.text
        is_hidden = name != content.text and len(content.text) > LETTERS_IN_VIEW and "\n" not in content.text
        self._file_name.value = markup.hint(name) if is_hidden else ""
        controls.set_visible(self._file_name, is_hidden)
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
        is_upload = content.upload_checksum is not None
        return Input(content.value, self.changes, code, content.is_example, is_upload, time_of_last_edit(content.value))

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


@dataclass
class _Setting:
    value: Any
    owner: object = None
    """The identities of the files that it describes, or None if it may be meant for the next file."""


class DataSettings:
    """Controls that describe one data set, and so must not carry over to the next.

    A setting belongs to the file that is in the box, and is cleared when that file is replaced. The exception is a
    setting that was refused at once, such as the traits of other samples: it is meant for the next file, and stays.
    If a new file is refused and the old one comes back, so do its settings.
    """

    def __init__(self) -> None:
        self.cleared_labels: list[str] = []
        self._files: dict[ipywidgets.Widget, list[FileInput]] = {}
        self._identities: dict[FileInput, object] = {}
        self._settings: dict[ipywidgets.Widget, _Setting] = {}
        self._cleared: dict[ipywidgets.Widget, _Setting] = {}

    def add(self, file: FileInput, *its_controls: ipywidgets.Widget) -> None:
        """A control is a ``FileInput``, a text box, or a widget with a ``value`` and a ``default_value``."""
        for control in its_controls:
            self._files.setdefault(control, []).append(file)

    def clear_all(self) -> None:
        """Call this before loading an example, which then sets what it needs."""
        self._identities.clear()
        self._settings.clear()
        self._cleared.clear()
        self.cleared_labels = []
        for control in self._files:
            _put(control, _default_of(control))

    def bind_to_their_data(self) -> None:
        """Note that the present settings have worked with the present files."""
        self._cleared.clear()
        for control, files in self._files.items():
            self._settings[control] = _Setting(_value_of(control), _owner(files))

    def follow_the_controls(self, was_refusing: bool) -> None:
        """Call this after any change. ``was_refusing`` says whether the app showed a refusal before it."""
        identities = {file: file.content.identity for files in self._files.values() for file in files}
        replaced = {file for file in identities if self._identities.get(file, ...) != identities[file]}
        self._identities = identities
        if replaced:
            self.cleared_labels = []
        for control, files in self._files.items():
            setting = self._settings.get(control)
            is_replaced = not replaced.isdisjoint(files)
            if setting is None or not is_same(_value_of(control), setting.value):
                is_for_these_files = is_replaced or was_refusing
                self._settings[control] = _Setting(_value_of(control), _owner(files) if is_for_these_files else None)
                self._cleared.pop(control, None)
                self.cleared_labels = [label for label in self.cleared_labels if label != _label_of(control)]
            elif is_replaced:
                self._hand_over(control, setting, _owner(files))

    def _hand_over(self, control: ipywidgets.Widget, setting: _Setting, owner: object) -> None:
        """Keep, clear or restore a setting whose file has been replaced."""
        value = setting.value
        if setting.owner not in (None, owner) and not is_same(value, _default_of(control)):
            self._cleared[control] = setting
            value = _default_of(control)
        if control in self._cleared and self._cleared[control].owner == owner:
            value = self._cleared.pop(control).value
        if control in self._cleared:
            self.cleared_labels.append(_label_of(control))
        self._settings[control] = _Setting(value, owner)
        if value is not setting.value:
            _put(control, value)


def _owner(files: list[FileInput]) -> object:
    """Nothing can belong to an empty box or a mistyped path."""
    return [file.content.identity for file in files] if all(file.content.exists for file in files) else None


def _label_of(control: ipywidgets.Widget) -> str:
    return getattr(control, "description", "other settings")


def _value_of(control: ipywidgets.Widget) -> Any:
    return control.content if isinstance(control, FileInput) else control.value


def _default_of(control: ipywidgets.Widget) -> Any:
    return Content() if isinstance(control, FileInput) else getattr(control, "default_value", "")


def _put(control: ipywidgets.Widget, setting: Any) -> None:
    if isinstance(control, FileInput):
        control.put(setting)
    else:
        control.value = setting
