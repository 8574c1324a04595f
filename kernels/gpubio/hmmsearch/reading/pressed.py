"""Cutting the binary .h3m file of hmmpress into profiles.

HMMER's parser trusts each size in the file, and a wrong one ends the process. So the sizes are checked here first.
"""

import re
import struct
from collections.abc import Iterator

from gpubio.hmmsearch.data.profiles import MOST_NODES
from gpubio.hmmsearch.reading.formats import LONGEST_RECORD
from gpubio.runtime.files.streams import decoded

_VERSIONS = {
    bytes([first]) + b"\xed\xed\xe8": version
    for version, first in zip("abcdef", b"\xb6\xb7\xb8\xb9\xb0\xba", strict=True)
}
_LETTERS = {1: 4, 2: 4, 3: 20}  # of RNA, DNA and proteins
_DESCRIPTION = 1 << 1
_MAP = 1 << 8
_ACCESSION = 1 << 9
_COMPOSITION = 1 << 14
_ANNOTATIONS = 1 << 2, 1 << 17, 1 << 16, 1 << 3, 1 << 13  # RF, MM, CONS, CS and CA


class DamagedProfile(Exception):
    """Its message completes the sentence "the profile is damaged (...)"."""


class PressedRecords:
    """Iterates over the bytes of each profile in the file."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._buffer = bytearray()

    def __iter__(self) -> Iterator[bytes]:
        while self._fill(1):
            yield b"".join(self._parts())

    def _parts(self) -> Iterator[bytes]:
        yield (head := self._take(16))
        magic, flags, nodes, alphabet = struct.unpack("<4siii", head)
        if magic not in _VERSIONS or alphabet not in _LETTERS:
            raise DamagedProfile("it does not start as a profile does")
        if not 0 < nodes <= MOST_NODES:
            raise DamagedProfile(f"its length is not from 1 to {MOST_NODES:,}")
        version = _VERSIONS[magic]
        letters = _LETTERS[alphabet]
        yield self._take(4 * (letters * (2 * nodes + 1) + 7 * (nodes + 1)))
        for is_there in (True, flags & _ACCESSION, flags & _DESCRIPTION):
            if is_there:
                yield self._text(is_needed=True)
        for flag in _ANNOTATIONS:
            if flags & flag:
                yield (line := self._take(nodes + 2))
                if not re.fullmatch(rb"[^\0]+\0", line):
                    raise DamagedProfile("a line of annotation is broken")
        yield self._text()  # the commands that made it
        yield self._take(12 if version >= "c" else 8)
        yield self._text()  # the date
        if flags & _MAP:
            yield self._take(4 * (nodes + 1))
        statistics = 6 if version >= "b" else 3
        yield self._take(4 * (1 + statistics + 6))  # with a checksum before them, and the cutoffs after
        if flags & _COMPOSITION:
            yield self._take(4 * letters)

    def _text(self, *, is_needed: bool = False) -> bytes:
        """Take a string with its length, and convert it to UTF-8, which pyhmmer takes for granted."""
        size = int.from_bytes(self._take(4), "little")
        if not size and not is_needed:
            return bytes(4)
        if size > LONGEST_RECORD or not re.fullmatch(rb"[^\0]*\0", text := self._take(size)):
            raise DamagedProfile("a name or other text is broken")
        text = decoded(text).encode()
        return len(text).to_bytes(4, "little") + text

    def _take(self, size: int) -> bytes:
        if not self._fill(size):
            raise DamagedProfile("it ends early")
        taken = bytes(self._buffer[:size])
        del self._buffer[:size]
        return taken

    def _fill(self, size: int) -> bool:
        while len(self._buffer) < size and (block := next(self._blocks, b"")):
            self._buffer += block
        return len(self._buffer) >= size
