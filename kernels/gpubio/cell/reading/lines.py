"""The lines of a model's file, the limits on its size, and the place that an error message names."""

import contextlib
from collections.abc import Iterator

from gpubio.runtime.errors import InputError
from gpubio.runtime.files.file_types import hint_on
from gpubio.runtime.files.paths import AnyPath, as_path
from gpubio.runtime.files.streams import open_stream
from gpubio.runtime.files.text import FileContent

# These bound the time and the memory that reading takes.
MOST_BYTES = 100_000_000
MOST_XML_LINES = 5_000_000
MOST_LINES = 200_000
LONGEST_LINE = 100_000


def read_text(path: AnyPath) -> FileContent:
    with open_stream(as_path(path)) as stream:
        data = stream.whole(MOST_BYTES, "for a model")
        return FileContent(stream.name, stream.sha256, data)


def lines_of(content: FileContent) -> list[str]:
    if max(map(content.data.count, (b"\n", b"\r"))) > MOST_XML_LINES:
        raise InputError(
            f"{content.name} has over {MOST_XML_LINES:,} lines, too many for a model.{hint_on(content.data)}"
        )
    return content.lines()


def numbered(lines: list[str], name: str) -> Iterator[tuple[str, str]]:
    """Yield each line that is not blank, with its file and line number as text."""
    with located(name):
        require_at_most("lines", len(lines), MOST_LINES)
    for number, line in enumerate(lines, 1):
        if line and not line.isspace():
            where = f"{name}, line {number}"
            if len(line) > LONGEST_LINE:
                raise InputError(f"{where} has over {LONGEST_LINE:,} characters. Split it.")
            yield where, line


def require_at_most(what: str, count: int, most: int) -> None:
    """Readers check this as they go, since the model's own checks come only after the work."""
    if count > most:
        raise InputError(f"There are over {most:,} {what}, which is the limit. Use fewer.")


@contextlib.contextmanager
def located(where: str) -> Iterator[None]:
    """Put ``where`` in front of the message of any ``InputError``."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    except OverflowError:
        raise InputError(f"{where}: A number is too large to work with.") from None
    except RecursionError:
        raise InputError(f"{where}: It is nested too deep. Simplify it.") from None
