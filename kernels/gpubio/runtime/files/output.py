"""Where output goes: a file, which appears whole or not at all, or a stream such as /dev/stdout or a pipe."""

import contextlib
import io
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast

from gpubio.runtime.errors import InputError
from gpubio.runtime.files import atomic, inputs, suffixes
from gpubio.runtime.files.paths import AnyPath, as_path
from gpubio.runtime.files.suffixes import Format

if TYPE_CHECKING:
    import pandas as pd

STANDARD_OUTPUT = "-"


def write(path: AnyPath, parts: Iterable[str], form: Format, read: inputs.Files = inputs.NONE) -> None:
    with opened(path, form, read) as sink:
        sink.writelines(part.encode(errors="replace") for part in parts)


def write_table(path: AnyPath, table: "pd.DataFrame", read: inputs.Files = inputs.NONE) -> None:
    """With commas if the name says so, and otherwise with tabs."""
    from gpubio.runtime.files import tsv

    separator = "," if suffixes.format_suffix(path) == ".csv" else "\t"
    write(path, tsv.text_of(table, separator), suffixes.TABLE, read)


@contextlib.contextmanager
def opened(path: AnyPath, form: Format, read: inputs.Files = inputs.NONE) -> Iterator[IO[bytes]]:
    """A place that the user named, compressed as its name says. It may be none of the files that were ``read``."""
    inputs.require_other(path, read)
    suffixes.require(path, form)
    if file := regular_file(path):
        with atomic.replacing(file) as draft, draft.open("wb") as stored, suffixes.compressing(path, stored) as sink:
            yield sink
        return
    with blaming(path), open_stream(path) as stream:
        with suffixes.compressing(path, stream) as sink:
            yield sink
        stream.flush()


def open_stream(path: AnyPath) -> contextlib.AbstractContextManager[IO[bytes]]:
    """For a place that is no ``regular_file``. The caller flushes it."""
    sys.stdout.flush()
    if path == STANDARD_OUTPUT:
        return contextlib.nullcontext(getattr(sys.stdout, "buffer", None) or cast(IO[bytes], _TextOutput()))
    # Opening a redirected /dev/stdout anew would write over what it already holds.
    descriptor = _standard_stream(as_path(path))
    return open(descriptor or as_path(path), "ab", closefd=not descriptor)


@contextlib.contextmanager
def blaming(path: AnyPath) -> Iterator[None]:
    """Report the system's errors as failures to write ``path``. A reader that left is no failure of the place."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _unwritable(path, error.strerror) from None


def check(path: AnyPath, form: Format | None = None, read: inputs.Files = inputs.NONE) -> None:
    """Refuse a place where ``write`` would fail. A pipe is left unopened, since closing it would end its reader."""
    inputs.require_other(path, read)
    if form:
        suffixes.require(path, form)
    if file := regular_file(path):
        folder = next(place for place in file.parents if place.exists())
        with atomic.scratch_in(folder, target=as_path(path)) as probe:
            probe.touch()


def regular_file(path: AnyPath) -> Path | None:
    """The file that writing would make or replace, with links followed. None for a stream."""
    if path == STANDARD_OUTPUT:
        return None
    place = as_path(path)
    try:
        mode = place.stat().st_mode
    except FileNotFoundError:
        return place.resolve()
    except OSError as error:
        raise _unwritable(path, error.strerror) from None
    if stat.S_ISDIR(mode):
        raise _unwritable(path, "it is a folder")
    if _standard_stream(place):
        return None
    if not os.access(place, os.W_OK):
        raise _unwritable(path, "it is read-only")
    is_descriptor = place.absolute().parent in (Path("/dev/fd"), Path("/proc/self/fd"))
    return place.resolve() if stat.S_ISREG(mode) and not is_descriptor else None


def _standard_stream(place: Path) -> int | None:
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(place.stat(), os.fstat(descriptor)) and not place.is_char_device():
                return descriptor
    return None


class _TextOutput(io.RawIOBase):
    """A notebook's standard output takes only text."""

    def write(self, data: Any) -> int:
        sys.stdout.write(str(data, "utf-8", "replace"))
        return len(data)


def _unwritable(path: AnyPath, reason: str | None) -> InputError:
    return InputError(f"Cannot write {path}: {reason}. Choose another place.")
