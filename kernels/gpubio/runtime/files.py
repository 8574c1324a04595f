"""Writing files so that a failure leaves nothing half-written."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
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


@contextlib.contextmanager
def scratch_in(folder: Path, *, target: Path) -> Iterator[Path]:
    """An unused path in ``folder``, to be written and then renamed. Whatever is left of it is removed."""
    scratch = folder / f".gpubio-{secrets.token_hex(6)}.partial"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield scratch
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}. Choose another place.") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        with contextlib.suppress(OSError):
            scratch.unlink()


@contextlib.contextmanager
def replacing(path: AnyPath) -> Iterator[Path]:
    """A path to write to, which becomes ``path`` only if the block succeeds."""
    target = as_path(path)
    with scratch_in(target.parent, target=target) as scratch:
        yield scratch
        scratch.replace(target)
