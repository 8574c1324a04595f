"""Paths as users give them, and opening them with a message for whatever goes wrong."""

import contextlib
import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeGuard

from gpubio.runtime.errors import InputError, quoted

AnyPath = str | os.PathLike[str]


def is_path(value: object) -> TypeGuard[AnyPath]:
    return isinstance(value, str | os.PathLike)


def as_path(path: AnyPath) -> Path:
    """Check that the value can be a path, and expand a leading "~"."""
    if not is_path(path) or "\0" in os.fspath(path):
        raise InputError(f"{quoted(path)} is not a file path.")
    return Path(os.path.expanduser(path))  # noqa: PTH111 - unlike pathlib, it leaves an unknown "~name" alone


def open_file(location: Path, opener: Callable[[str, int], int] | None = None) -> io.BufferedReader:
    """Open a file to read its bytes as they are stored."""
    with explaining_failure(location):
        return open(location, "rb", opener=opener)


@contextlib.contextmanager
def explaining_failure(location: Path) -> Iterator[None]:
    """Turn the system's errors in opening or reading ``location`` into an InputError."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"There is no file {location.absolute()}. Check the path.") from None
    except IsADirectoryError:
        if os.path.isfile(location / "run.json"):  # noqa: PTH113 - pathlib raises if the folder may not be searched
            raise InputError(
                f"{location} is a folder with a saved result, which gpubio.load opens. Give the path of an input file."
            ) from None
        raise InputError(f"{location} is a folder. Give the path of a file.") from None
    except OSError as error:
        raise unreadable(location, error) from None


def unreadable(name: str | Path, error: OSError) -> InputError:
    return InputError(f"Cannot read {name}: {error.strerror or error}.")
