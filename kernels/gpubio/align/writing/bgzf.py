"""BGZF: gzip in blocks of under 64 KB, each of which says how long it is."""

import struct
import zlib

from isal import igzip_lib

from gpubio.runtime.compute.threads import Threads

END_OF_FILE = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
BLOCK_BYTES = 0xFF00
HIGHEST_ISAL_LEVEL = 3

_HEADER = END_OF_FILE[:16]
_GZIP_HEADER_BYTES = 10
_LARGEST_BODY = 2**16 - len(_HEADER) - 2


def compress(data: bytes | memoryview, level: int) -> bytes:
    """Compress data into blocks. Level 0 only stores, 1 to 3 use ISA-L, and 4 to 9 use zlib."""
    parts = []
    data = memoryview(data)
    for first in range(0, len(data), BLOCK_BYTES):
        block = data[first : first + BLOCK_BYTES]
        if len(body := _deflate(block, level)) > _LARGEST_BODY:
            body = _deflate(block, 0)
        parts += [_HEADER, struct.pack("<H", len(_HEADER) + len(body) + 1), body]
    return b"".join(parts)


def compress_on(threads: Threads, data: memoryview, level: int) -> bytes:
    """Do what ``compress`` does, on several threads."""
    parts = {}

    def work(first: int, last: int) -> None:
        parts[first] = compress(data[first:last], level)

    threads.for_ranges(work, len(data), 4 * BLOCK_BYTES)
    return b"".join(parts[first] for first in sorted(parts))


def _deflate(block: memoryview, level: int) -> bytes:
    """Return a block with gzip's checksum and length. One call makes both, since each call has to win the GIL back."""
    if 0 < level <= HIGHEST_ISAL_LEVEL:
        return igzip_lib.compress(block, level, igzip_lib.COMP_GZIP_NO_HDR)
    return zlib.compress(block, level, wbits=31)[_GZIP_HEADER_BYTES:]
