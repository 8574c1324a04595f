"""Reading a whole file of alignments from front to back, in chunks of records in BAM's binary form."""

import contextlib
import functools
import io
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpubio.align.data.genome import Genome, letters_of
from gpubio.align.data.planes import i64
from gpubio.align.reading.bam_reads import LARGEST_RECORD
from gpubio.align.reading.cram import CramAsBam
from gpubio.align.reading.inflating import ParallelGzip
from gpubio.align.reading.letters import word_at
from gpubio.align.reading.read_ahead import LEAST_SHARED_GZIP, RawFile
from gpubio.runtime.compute.jit import lean_kernel
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files.compression import Content, Unpacked, damaged
from gpubio.runtime.files.file_types import BAM, CRAM, SAM, what_it_looks_like
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.files.streams import decoded

CHUNK_BYTES = 2**22
SPARE = 64
"""The bytes after a chunk's last record, which a wide move may read."""
_FIXED_BYTES = 36
_HEAD_BYTES = 2**20
_BASES_AT_ONCE = 2**24


class RecordChunk(NamedTuple):
    data: np.ndarray
    offsets: np.ndarray
    """Where each record starts. Its size has been checked, and nothing else."""
    first: int
    """The number of records before these."""


@contextlib.contextmanager
def open_records(source: AnyPath, genome: Genome | None = None, threads: int = 1) -> Iterator["RecordStream"]:
    """Open BAM, SAM or CRAM at a path, or on standard input for "-". CRAM needs the ``genome``."""
    stop = threading.Event()
    with contextlib.ExitStack() as cleanup:
        raw = RawFile(source, "the alignments", stop)
        file = cleanup.enter_context(io.BufferedReader(raw))
        raw.hash_ahead()
        is_at_start = raw.consumed == 0  # standard input may be a file of which a part has been read
        unpacked = Unpacked(file, raw.name)
        head = unpacked.read(_HEAD_BYTES)
        if (kind := what_it_looks_like(head)) not in (BAM, SAM, CRAM):
            found = f"looks like {kind}" if kind else "holds no alignments" if head else "is empty"
            raise InputError(f"{raw.name} {found}. Give a BAM, SAM or CRAM file of aligned reads.")
        content: Content = unpacked
        if kind != BAM:
            write_fasta = functools.partial(_write_fasta, genome) if genome else None
            content = CramAsBam(head, content, raw.name, threads, cleanup, write_fasta)
            cleanup.callback(stop.set)
            head = b""
        elif threads > 1 and unpacked.is_gzip and is_at_start and (raw.size or 0) >= LEAST_SHARED_GZIP:
            content = ParallelGzip(raw.read_at, raw.name, threads, len(head) / raw.consumed, len(head))
            cleanup.callback(content.close)
        yield RecordStream(raw, head, content)


def _write_fasta(genome: Genome, path: Path) -> None:
    with path.open("wb") as file:
        for number, name in enumerate(genome.names):
            file.write(f">{name}\n".encode())
            for start in range(0, genome.lengths[number], _BASES_AT_ONCE):
                file.writelines([letters_of(genome, number, start, start + _BASES_AT_ONCE).data, b"\n"])


class RecordStream:
    """An open file whose header has been read."""

    def __init__(self, raw: RawFile, head: bytes, content: Content) -> None:
        self.name = raw.name
        self._raw = raw
        self._content = content
        self._held = memoryview(head)
        self._take(4)
        self.header = decoded(self._take(self._number()).partition(b"\0")[0])
        self.names: list[str] = []
        lengths = []
        for _ in range(self._number()):
            self.names.append(decoded(self._take(self._number()).rstrip(b"\0")))
            lengths.append(self._number())
        self.lengths = np.array(lengths, np.int64)

    @property
    def fraction(self) -> float:
        """The share of the file that has been read, or 0 for a pipe."""
        consumed = self._content.consumed if isinstance(self._content, ParallelGzip) else self._raw.consumed
        return min(1.0, consumed / self._raw.size) if self._raw.size else 0.0

    @property
    def sha256(self) -> str:
        """The checksum of the file's first MiB."""
        return self._raw.checksum

    def starts_in(self, genome: Genome) -> np.ndarray:
        """Return the place in the genome of each of the file's sequences, or -1. Refuse another assembly."""
        numbers = {name: number for number, name in enumerate(genome.names)}
        lines = (dict(re.findall(r"\t(\w\w):([^\t]*)", line)) for line in re.findall("(?m)^@SQ.*", self.header))
        md5s = {line.get("SN"): line.get("M5", "").strip().lower() for line in lines}
        starts = np.full(len(self.names), -1, np.int64)
        for own, (name, length) in enumerate(zip(self.names, self.lengths.tolist(), strict=True)):
            if (number := numbers.get(name)) is None:
                continue
            if length != genome.lengths[number]:
                difference = f"has {length:,} bases in {self.name}, and {genome.lengths[number]:,} in {genome.name}"
            elif md5s.get(name) not in (None, "", genome.md5s[number]):
                difference = f"has other bases in {genome.name} than the M5 tag of {self.name} says"
            else:
                starts[own] = genome.starts[number]
                continue
            raise InputError(f"{quoted(name)} {difference}. Give the reference that the reads were aligned to.")
        return starts

    def chunks(self) -> Iterator[RecordChunk]:
        """Yield all records. Two neighbours with the same name are in the same chunk, unless a third comes before."""
        first = 0
        wanted = CHUNK_BYTES
        while True:
            data, size = self._filled(wanted)
            offsets = np.empty(size // _FIXED_BYTES + 1, np.int64)
            count = _find_records(data, size, offsets)
            if count < 0:
                raise damaged(self.name, f"record {first - count:,} has an impossible size")
            is_last = size < wanted
            if is_last and offsets[count] < size:
                raise damaged(self.name, f"it ends within record {first + count + 1:,}")
            if (
                count
                and not is_last
                and (count == 1 or len({name_at(data, at) for at in offsets[count - 2 : count]}) > 1)
            ):
                count -= 1
            self._held = data[offsets[count] : size].data
            wanted = max(CHUNK_BYTES, 2 * len(self._held))
            if count:
                yield RecordChunk(data, offsets[:count].copy(), first)
            if is_last:
                return
            first += count

    def _filled(self, wanted: int) -> tuple[np.ndarray, int]:
        """Return new memory with what is held and more, and its size. That is under ``wanted`` only at the end."""
        size = len(self._held)
        data = np.empty(max(size, wanted) + SPARE, np.uint8)
        data[:size] = np.frombuffer(self._held, np.uint8)
        while size < wanted and (count := self._content.readinto1(data[size:wanted].data)):
            size += count
        return data, size

    def _take(self, size: int) -> bytes:
        if len(self._held) < size:
            data, held = self._filled(max(size, _HEAD_BYTES))
            self._held = data[:held].data
        if len(taken := self._held[:size].tobytes()) < size:
            raise damaged(self.name, "it ends within its header")
        self._held = self._held[size:]
        return taken

    def _number(self) -> int:
        if (number := int.from_bytes(self._take(4), "little")) >= 2**31:
            raise damaged(self.name, "its header is malformed")
        return number


def name_at(data: np.ndarray, offset: int) -> str:
    """Return the name of the record that starts there."""
    return decoded(data[offset + _FIXED_BYTES :][:255].tobytes().partition(b"\0")[0])


@lean_kernel
def _find_records(data: np.ndarray, size: int, offsets: np.ndarray) -> int:
    """Note where each whole record starts, and their end. Returns their count, or minus the number of a bad one."""
    count = at = 0
    while at + 4 <= size:
        length = 4 + (i64(word_at(data, at)) & 2**32 - 1)
        if not _FIXED_BYTES <= length <= LARGEST_RECORD:
            return -count - 1
        if at + length > size:
            break
        offsets[count] = at
        count += 1
        at += length
    offsets[count] = at
    return count
