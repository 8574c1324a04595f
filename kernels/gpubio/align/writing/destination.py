"""One output of a run: a stream, or a file that gets its name only when it is complete."""

import contextlib
import functools
import tempfile
from pathlib import Path
from typing import IO

from gpubio.runtime.files import atomic, output
from gpubio.runtime.files.paths import AnyPath, as_path


class Destination:
    """Closing ``cleanup`` removes whatever has not been published."""

    def __init__(self, path: AnyPath, cleanup: contextlib.ExitStack) -> None:
        self.path = path
        self.file = output.regular_file(path)
        self._cleanup = cleanup

    @functools.cached_property
    def folder(self) -> Path:
        """A folder for temporary files. It is beside the output, since /tmp is often small or in memory."""
        parent = self.file.parent if self.file else Path(tempfile.gettempdir())
        with output.blaming(self.path):
            folder = self._cleanup.enter_context(atomic.scratch_in(parent, target=as_path(self.path)))
            folder.mkdir()
        return folder

    @property
    def draft(self) -> Path:
        return self.folder / "draft"

    def open(self) -> None:
        with output.blaming(self.path):
            opened = self.draft.open("wb") if self.file else output.open_stream(self.path)
            self._closing = contextlib.ExitStack()
            self._sink: IO[bytes] = self._closing.enter_context(opened)
        self._cleanup.callback(self._abandon)

    def write(self, data: bytes | memoryview) -> None:
        with output.blaming(self.path):
            # An unbuffered standard output may take only a part.
            left = memoryview(data)
            while left:
                left = left[self._sink.write(left) :]

    def close(self) -> None:
        with output.blaming(self.path), self._closing:
            self._sink.flush()

    def publish(self) -> None:
        """Give the finished draft its name."""
        assert self.file
        with output.blaming(self.path):
            self.draft.replace(self.file)

    def _abandon(self) -> None:
        with contextlib.suppress(OSError):  # the error that led here matters more
            self._closing.close()
