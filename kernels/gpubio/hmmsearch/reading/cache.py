"""Keeping large libraries of profiles between runs in HMMER's binary form, which loads twenty times as fast as text.

A copy is named after the checksum of the text that it was made of, so it cannot be stale, and after its own, so damage
is noticed. Whatever goes wrong here costs only time: the text is then parsed as usual.
"""

import contextlib
import hashlib
import io
import os
from pathlib import Path

import pyhmmer
from isal import isal_zlib
from pyhmmer.plan7 import HMM, HMMFile

from gpubio.hmmsearch.data.profiles import Profiles
from gpubio.runtime import VERSION
from gpubio.runtime.compute import host
from gpubio.runtime.files import atomic, inputs
from gpubio.runtime.files.paths import as_path
from gpubio.runtime.files.streams import BLOCK

SMALLEST_TEXT = 2**23
"""The bytes of a file, as it is stored, from which a copy is worth keeping."""
MOST_BYTES = 2**31
"""The size of all copies together. Those that were used longest ago make room."""
_MEMORY_PER_BYTE = 2
_FAILURES = (OSError, ValueError, EOFError, MemoryError)


def is_worth_it(path: Path) -> bool:
    return path.is_file() and path.stat().st_size >= SMALLEST_TEXT


def kept_copy(path: Path) -> Profiles | None:
    """Return the profiles of this file if they have been kept."""
    with contextlib.suppress(*_FAILURES), path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        for copy in _folder().glob(f"{_key(sha256)}-*.h3m"):
            if copy.name != _name(sha256, _checksum(copy)):
                copy.unlink()
            elif _MEMORY_PER_BYTE * copy.stat().st_size < host.available_memory():
                with HMMFile(copy, db=False) as binary:
                    hmms = list(binary)
                inputs.remember(file, sha256)
                with contextlib.suppress(OSError):  # the folder may be read-only
                    os.utime(copy)
                return Profiles(hmms, path.name, sha256, [])
    return None


def keep(hmms: list[HMM], sha256: str) -> None:
    """Keep profiles that have been checked, given the checksum of the very bytes that they were parsed from."""
    folder = _folder()
    with contextlib.suppress(*_FAILURES):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with atomic.scratch_in(folder, target=folder / _key(sha256)) as draft:
            checksum = 0
            with draft.open("wb") as file:
                for hmm in hmms:
                    hmm.write(content := io.BytesIO(), binary=True)
                    checksum = isal_zlib.crc32(content.getbuffer(), checksum)
                    file.write(content.getbuffer())
                    if file.tell() > MOST_BYTES:
                        return
            _make_room(folder, draft.stat().st_size)
            draft.replace(folder / _name(sha256, checksum))


def _folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return as_path(os.environ.get("GPUBIO_CACHE_DIR") or f"{caches}/gpubio") / "profiles"


def _key(sha256: str) -> str:
    """Another release may parse or check the text differently."""
    return hashlib.sha256(f"{sha256} {VERSION} {pyhmmer.__version__}".encode()).hexdigest()


def _name(sha256: str, checksum: int) -> str:
    return f"{_key(sha256)}-{checksum:08x}.h3m"


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(BLOCK):
            checksum = isal_zlib.crc32(block, checksum)
    return checksum


def _make_room(folder: Path, needed: int) -> None:
    copies = folder.glob(f"{'[0-9a-f]' * 64}-{'[0-9a-f]' * 8}.h3m")
    for copy in sorted(copies, key=lambda copy: -copy.stat().st_mtime_ns):
        needed += copy.stat().st_size
        if needed > MOST_BYTES:
            copy.unlink()
