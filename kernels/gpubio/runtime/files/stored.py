"""Reading the folders that gpubio writes (results, indexes and checkpoints), which may since have been damaged."""

import contextlib
import csv
import json
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gpubio.runtime.errors import InputError
from gpubio.runtime.files import atomic

RUN_FILE = "run.json"
INDEX_FILE = "index.json"
CHECKPOINT_FILE = "checkpoint.json"
SIGNS_OF_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    ArithmeticError,
    RecursionError,
    SyntaxError,  # this and the next come from the header of an .npy file
    tokenize.TokenError,
    csv.Error,
    zipfile.BadZipFile,
    zlib.error,
)
_KINDS = {
    RUN_FILE: ("a saved gpubio result", "Open it with gpubio.load."),
    INDEX_FILE: ("a gpubio index", "Open it with gpubio.align.open_index."),
    CHECKPOINT_FILE: ("a gpubio checkpoint", "To resume its job, give it as the checkpoint."),
}


def require_kind(folder: Path, about_file: str, remedy: str) -> None:
    """Refuse a folder that lacks ``about_file``, and say what it is instead."""
    atomic.recover(folder)
    # Unlike pathlib, os.path takes a name that is too long, or a folder that may not be entered.
    found = [name for name in _KINDS if os.path.isfile(folder / name)]  # noqa: PTH113
    if about_file in found:
        return
    if found:
        problem = f"it is {_KINDS[found[0]][0]}"
        remedy = _KINDS[found[0]][1]
    elif os.path.isdir(folder):  # noqa: PTH112
        problem = f"it has no {about_file}"
    else:
        problem = "it is a file, not a folder" if os.path.exists(folder) else "there is no such folder"  # noqa: PTH110
    raise InputError(f"{folder} is not {_KINDS[about_file][0]}: {problem}. {remedy}")


@contextlib.contextmanager
def reporting_damage(what: str, remedy: str) -> Iterator[None]:
    """Report errors as damage. Wrap only the decoding of files in this, so that a bug does not pass for damage."""
    try:
        yield
    except InputError:
        raise
    except SIGNS_OF_DAMAGE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{what} is damaged ({cause[:300]}). {remedy}") from None


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON object, which an editor may have saved with a byte-order mark or in UTF-16."""
    content = json.loads(path.read_bytes())
    if not isinstance(content, dict):
        raise ValueError(f"{path.name} holds something else")
    return content


def mapped_array(path: Path) -> np.ndarray:
    """Map an .npy file read-only. Unlike reading, that takes no memory for what a damaged header promises."""
    return np.asarray(np.lib.format.open_memmap(path, "r"))
