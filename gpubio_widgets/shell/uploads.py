"""Receiving uploads. They are kept beside the notebook, so that the Python call that reads them outlives the app."""

import filecmp
import itertools
import shutil
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from gpubio import InputError
from gpubio_widgets.shell.tabs import Page

UPLOADS = "gpubio-uploads"


class Upload(anywidget.AnyWidget):
    """The Upload button. Each upload gets a numbered folder, which is never changed afterwards."""

    _esm = Path(__file__).with_name("upload.js").read_text("utf-8")
    multiple = traitlets.Bool().tag(sync=True)

    def __init__(self, page: Page, leading: tuple[str, ...], on_upload: Callable[[Path, int], object]) -> None:
        """``on_upload`` gets the file and a checksum of the upload. ``leading`` is as for ``FileInput``."""
        super().__init__(multiple=bool(leading))
        self._leading = leading
        self._on_upload = on_upload
        self._draft: tempfile.TemporaryDirectory[str] | None = None
        self._earlier: list[Path] = []
        self._checksums: dict[str, int] = {}
        self.on_msg(lambda _widget, message, buffers: page.runner.soon(self._receive, message, buffers[0]))

    def _receive(self, message: dict[str, Any], part: bytes) -> None:
        name = Path(str(message["name"])).name
        is_received = False
        try:
            if self._draft is None:
                self._draft = _new_draft()
            with Path(self._draft.name, name).open("ab" if message["start"] else "wb") as file:
                file.write(part)
            self._checksums[name] = zlib.crc32(part, self._checksums[name] if message["start"] else 0)
            if message["completes"]:
                with self._draft as draft:
                    self._draft = None
                    self._complete(Path(draft), [Path(str(each)).name for each in message["completes"]])
            is_received = True
        except OSError as error:
            self._draft = None
            raise InputError(f"The upload failed: {error.strerror}. Give the file's path instead.") from None
        finally:
            self.send({"received": is_received})

    def _complete(self, draft: Path, names: list[str]) -> None:
        for file in draft.iterdir():
            if file.name not in names:  # it is left from an upload whose page was closed
                file.unlink()
        main = next(filter(self._leads, names), names[-1])
        for companion in self._companions(main, names):
            _link_or_copy(companion, draft / companion.name)
        folder = _keep(draft)
        self._earlier = list(folder.iterdir())
        self._on_upload(folder / main, hash(tuple(self._checksums[name] for name in sorted(names))))

    def _leads(self, name: str) -> bool:
        return Path(name.lower().removesuffix(".gz")).suffix in self._leading

    def _companions(self, main: str, names: list[str]) -> list[Path]:
        """The earlier files of the same set. Those of another set would fit just as well, and mislabel it."""
        is_another_set = self._leads(main) and any(file.name == main for file in self._earlier)
        if not self._leading or is_another_set:
            return []
        same_set = [file for file in self._earlier if file.name.partition(".")[0] == main.partition(".")[0]]
        return [file for file in same_set if file.name not in names and file.exists()]


def _new_draft() -> "tempfile.TemporaryDirectory[str]":
    try:
        home = Path.cwd() / UPLOADS
        if not home.exists():
            home.mkdir()
            (home / ".gitignore").write_text("*\n")  # so that nobody commits people's genotypes by accident
        return tempfile.TemporaryDirectory(prefix=".partial-", dir=home)
    except OSError:  # a course's folder may be read-only
        return tempfile.TemporaryDirectory(prefix=".partial-", dir=tempfile.mkdtemp(prefix=f"{UPLOADS}-"))


def _keep(draft: Path) -> Path:
    """The numbered folder beside the draft that holds the same files. If there is none, the draft becomes it."""
    names = {file.name for file in draft.iterdir()}
    for folder in (draft.with_name(str(number)) for number in itertools.count(1)):
        if not folder.exists():
            return draft.rename(folder)
        same, _, _ = filecmp.cmpfiles(draft, folder, names, shallow=False)
        if set(same) == names == {file.name for file in folder.iterdir()}:
            break
    return folder


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)
