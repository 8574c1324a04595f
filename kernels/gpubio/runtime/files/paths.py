"""Paths as users give them."""

import os
from pathlib import Path
from typing import TypeGuard

from gpubio.runtime.errors import InputError, quoted

AnyPath = str | os.PathLike[str]


def is_path(value: object) -> TypeGuard[AnyPath]:
    return isinstance(value, str | os.PathLike)


def as_path(path: AnyPath) -> Path:
    if not is_path(path) or "\0" in os.fspath(path):
        raise InputError(f"{quoted(path)} is not a file path.")
    return Path(os.path.expanduser(path))  # noqa: PTH111 - unlike pathlib, it leaves an unknown "~name" alone
