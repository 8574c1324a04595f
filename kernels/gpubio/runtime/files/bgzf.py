"""Noticing a bgzip file that was cut short.

Each of its blocks is a whole gzip member, so a file that ends after any of them unpacks without a fault. Only the empty
block that closes it tells that nothing is missing.
"""

import io
import os
import re
from typing import IO, Any

CUT_SHORT = "it lacks bgzip's closing block, so it was cut short"
LARGEST_BLOCK = 2**16
_HEADER = re.compile(rb"\x1f\x8b\x08\x04.{6}\x06\x00BC\x02\x00(..)", re.DOTALL)  # ends with the block's size - 1


def checked(file: IO[bytes]) -> Any:
    """A gzip file to read on from. EOFError is raised at once, or for a pipe at its end, if it was cut short."""
    if not (hasattr(file, "seekable") and file.seekable()):
        return _Watched(file)
    if is_cut_short(file):
        raise EOFError(CUT_SHORT)
    return file


def is_cut_short(file: IO[bytes]) -> bool:
    position = file.tell()
    file.seek(max(position, file.seek(0, os.SEEK_END) - LARGEST_BLOCK))
    tail = file.read()
    file.seek(position)
    return _ends_in_a_filled_block(tail)


def _ends_in_a_filled_block(tail: bytes) -> bool:
    """The end decides, and not the start, since files of plain gzip and of bgzip can be joined."""
    is_empty = tail.endswith(bytes(4))  # a member ends with its unpacked size
    return not is_empty and any(
        header.start() + int.from_bytes(header[1], "little") + 1 == len(tail) for header in _HEADER.finditer(tail)
    )


class _Watched(io.RawIOBase):
    def __init__(self, file: Any) -> None:
        self._file = file
        self._tail = b""

    def readinto(self, target: Any) -> int:
        count = self._file.readinto(target)
        if not count and _ends_in_a_filled_block(self._tail):
            raise EOFError(CUT_SHORT)
        self._tail = (self._tail + memoryview(target)[max(0, count - LARGEST_BLOCK) : count])[-LARGEST_BLOCK:]
        return count
