"""Checking a BAM file's index before htslib loads it, since one that is cut short or garbled ends the process."""

import functools
import struct
from pathlib import Path

from gpubio.runtime.errors import InputError
from gpubio.runtime.files.file_types import GZIP_MAGIC
from gpubio.runtime.files.text import read_file

_LAST_BIN = 37450


def require_sound_index(bam: Path) -> None:
    """That which htslib would pick, if there is any."""
    places = (place for suffix in (".csi", ".bai") for place in (Path(f"{bam}{suffix}"), bam.with_suffix(suffix)))
    if index := next(filter(Path.is_file, places), None):
        status = index.stat()
        if not _is_sound(index, status.st_size, status.st_mtime_ns):
            raise InputError(f"{index.name} is damaged or cut short. Make it again with 'samtools index'.")


@functools.lru_cache(16)
def _is_sound(index: Path, size: int, changed_at: int) -> bool:
    data = read_file(index).data
    with index.open("rb") as file:
        if file.read(2) == GZIP_MAGIC:  # CSI, whose blocks have checksums
            return True
    try:
        magic, sequences = struct.unpack_from("<4sI", data)
        at = 8
        for _ in range(sequences):
            (bins,) = struct.unpack_from("<I", data, at)
            at = at + 4
            seen = set()
            for _ in range(bins):
                number, chunks = struct.unpack_from("<II", data, at)
                if number > _LAST_BIN or number in seen or not chunks:
                    return False
                seen.add(number)
                at += 8 + 16 * chunks
            at += 4 + 8 * struct.unpack_from("<I", data, at)[0]
    except struct.error:
        return False
    return magic == b"BAI\1" and len(data) - at in (0, 8)
