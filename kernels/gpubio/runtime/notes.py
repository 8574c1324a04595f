"""Remarks about a run that travel with its result."""

import contextlib
import contextvars
import inspect
import os
import warnings
from collections.abc import Iterable, Iterator

from gpubio.runtime import PACKAGE_FOLDER
from gpubio.runtime.errors import DataWarning

WARNING_PREFIX = "Warning: "

_shown_elsewhere = contextvars.ContextVar("notes_shown_elsewhere", default=False)


def warning(text: str) -> str:
    """Mark a note as one that puts the answer in doubt."""
    return WARNING_PREFIX + text


@contextlib.contextmanager
def shown_elsewhere() -> Iterator[None]:
    """For a command or an app, which shows the notes itself. Unlike a warnings filter, it binds one thread only."""
    token = _shown_elsewhere.set(True)
    try:
        yield
    finally:
        _shown_elsewhere.reset(token)


def issue_warnings(notes: Iterable[str]) -> None:
    """Raise each marked note as a Python warning that points at the caller of gpubio."""
    marked = [note.removeprefix(WARNING_PREFIX) for note in notes if note.startswith(WARNING_PREFIX)]
    if not marked or _shown_elsewhere.get():
        return
    package = f"{PACKAGE_FOLDER}{os.sep}"
    level = 1
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(package):
        level = level + 1
        frame = frame.f_back
    for note in marked:
        warnings.warn(note, DataWarning, stacklevel=level)
