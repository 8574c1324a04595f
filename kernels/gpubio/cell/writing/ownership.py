"""Telling an earlier trajectory, which may be replaced, from a user's other files."""

import os
from pathlib import Path

from gpubio.runtime.errors import InputError

MARK = "Trajectory written by gpubio"
MARK_WITHIN = 200  # bytes from the start of each file


def require_replaceable(path: Path) -> None:
    if not os.path.lexists(path):
        return
    if path.is_file():
        with path.open("rb") as file:
            if MARK.encode() in file.read(MARK_WITHIN):
                return
    raise in_the_way(path)


def in_the_way(path: Path) -> InputError:
    return InputError(f"{path} is in the way, and is not from a gpubio trajectory. Move it, or choose another name.")
