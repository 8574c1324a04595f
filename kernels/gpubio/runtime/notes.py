"""Remarks about a run that travel with its result."""

import inspect
import warnings
from collections.abc import Iterable
from pathlib import Path

from gpubio.runtime.errors import DataWarning

WARNING_PREFIX = "Warning: "


def warning(text: str) -> str:
    """Mark a note as one that puts the answer in doubt."""
    return WARNING_PREFIX + text


def issue_warnings(notes: Iterable[str]) -> None:
    """Raise each marked note as a Python warning that points at the caller of gpubio."""
    package = str(Path(__file__).parents[1])
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(package):
        level, frame = level + 1, frame.f_back
    for note in notes:
        if note.startswith(WARNING_PREFIX):
            warnings.warn(note.removeprefix(WARNING_PREFIX), DataWarning, stacklevel=level)
