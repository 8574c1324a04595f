"""Reading a file of reads on a thread of its own, which unpacks it and finds its records ahead of their use.

The text goes straight into the batch's memory, as UTF-8. BAM and CRAM are turned into FASTQ on the way.
Waiting on a pipe can be cancelled.
"""

import contextlib
import functools
import hashlib
import io
import itertools
import os
import queue
import select
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, NamedTuple

import numpy as np

from gpubio.align.reading import bam_reads, interleaved, scanning
from gpubio.align.reading.chunks import Part
from gpubio.align.reading.cram import CramAsBam
from gpubio.align.reading.inflating import GUESSING_COST, GzipOnCard, ParallelGzip
from gpubio.align.reading.letters import SPARE
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.errors import Cancelled, InputError
from gpubio.runtime.files.compression import Content, Unpacked
from gpubio.runtime.files.file_types import BAM, CRAM, binary_format
from gpubio.runtime.files.paths import AnyPath, as_path, open_file
from gpubio.runtime.files.streams import as_utf8, size_of, standard_input, wide_encoding

CHECKED_BYTES = 2**20
READ_AHEAD = 2**20
"""The most compressed bytes that have been read, and not yet unpacked."""
HEAD_OF_FILE = 2**20
HEAD_OF_PIPE = 2**13
"""This is far less than a pipe holds, since one program may be writing both mates' pipes in turn."""
_MILLISECONDS_BETWEEN_LOOKS = 50
# One core cannot copy from the page cache as fast as a GPU aligns, so several threads share a large read.
LEAST_SHARED_READ = 2**22
READERS = 3
LEAST_SHARED_GZIP = 2**24
"""One thread inflates a smaller file in about the time that others take to start."""

STEP = 2**24
"""The most bytes that are read at once. After each step the thread must wait for the GIL behind all the others."""
SLACK = 2**12
MOST_PART_BYTES = 2**30 - 4 * SPARE
"""Offsets into the text of two parts are int32."""
SAMPLED_RECORDS = 4096
ALMOST_ALL = 0.99


class Inflating(NamedTuple):
    """What may unpack a large file, besides the thread that reads it."""

    threads: int = 1
    find_gpu: Callable[[], Device | None] = lambda: None
    """It is called when more than a file's head is wanted, by which time the index has taken its room."""


class RawFile(io.RawIOBase):
    """The bytes of a file, a pipe or standard input, before they are decompressed. Making one never waits."""

    def __init__(self, source: AnyPath | bytes, name: str, stop: threading.Event) -> None:
        self._stop = stop
        self._owned = contextlib.ExitStack()
        file: IO[bytes]
        if isinstance(source, bytes):
            file = io.BytesIO(source)
        elif source == "-":
            file = standard_input()
            name = "standard input"
        else:
            file = self._owned.enter_context(open_file(as_path(source), _open_at_once))
            name = as_path(source).name
        self.name = name
        self._file = getattr(file, "raw", file)
        self.size = len(source) if isinstance(source, bytes) else size_of(file)
        self.status = os.fstat(file.fileno()) if isinstance(self._file, io.FileIO) else None
        self._readers = self._owned.enter_context(ThreadPoolExecutor(READERS, thread_name_prefix="gpubio-reads"))
        self._position_lock = threading.Lock()
        self.consumed = 0
        self._hash = hashlib.sha256()
        self._unhashed = CHECKED_BYTES

    @property
    def checksum(self) -> str:
        return self._hash.hexdigest()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self.size is not None

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_SET and offset < 0:  # as a damaged zip archive asks; bytes would raise a ValueError
            raise OSError("a place before its start")
        self.consumed = self._file.seek(offset, whence)
        return self.consumed

    def readinto(self, target: Any) -> int:
        view = memoryview(target)
        count = more = self._read_some(view)
        while more and self.consumed + count < 16:  # enough to tell the compression
            count += (more := self._read_some(view[count:]))
        self.consumed += count
        return count

    def read_at(self, offset: int, size: int) -> bytes:
        """Read a range of a file that can seek. Any thread may do so, but then nothing else may read."""
        parts = []
        with self._position_lock:
            self._file.seek(offset)
            while size and (part := self._file.read(size)):
                parts.append(part)
                size -= len(part)
        return b"".join(parts)

    def read_into(self, offset: int, target: np.ndarray) -> int:
        """Do what ``read_at`` does, into an array. Returns the number of bytes."""
        count = 0
        with self._position_lock:
            self._file.seek(offset)
            while count < len(target) and (more := self._file.readinto(target[count:].data)):  # type: ignore[union-attr]
                count += more
        return count

    def close(self) -> None:
        self._owned.close()
        super().close()

    def hash_ahead(self) -> None:
        """Take the checksum of a file's start now. A pipe's is taken as its bytes pass."""
        if self.size is not None:
            start = self._file.tell()
            self._read_some(memoryview(bytearray(min(self.size, CHECKED_BYTES))))
            self._unhashed = 0
            self.seek(start)

    def _read_some(self, view: memoryview) -> int:
        count = None
        while count is None:
            if self._stop.is_set():
                raise Cancelled
            if len(view) >= LEAST_SHARED_READ and self.size and self.status and hasattr(os, "preadv"):
                count = self._read_in_parts(view)
            elif self._is_ready():
                count = self._file.readinto(view)  # type: ignore[union-attr]
        self._hash.update(view[: min(count, self._unhashed)])
        self._unhashed -= min(count, self._unhashed)
        return count

    def _read_in_parts(self, view: memoryview) -> int:
        start = self._file.tell()
        size = -(-len(view) // READERS)
        count = 0

        def read(first: int) -> int:
            return os.preadv(self._file.fileno(), [view[first : first + size]], start + first)

        for got in list(self._readers.map(read, range(0, len(view), size))):
            count += got
            if got < size:
                break
        self._file.seek(start + count)
        return count

    def _is_ready(self) -> bool:
        if self.size is not None or self.status is None or not hasattr(select, "poll"):
            return True
        waiting = select.poll()
        waiting.register(self._file, select.POLLIN)
        return bool(waiting.poll(_MILLISECONDS_BETWEEN_LOOKS))


class TextFile:
    """A file's decompressed text. ``head`` is its start, and ``readinto`` gives all of it, including the head."""

    def __init__(self, raw: RawFile, inflating: Inflating, cleanup: contextlib.ExitStack) -> None:
        self._raw = raw
        self._inflating = inflating
        self._cleanup = cleanup
        self._may_use_gpu = False
        file: Any = cleanup.enter_context(io.BufferedReader(raw))
        try:
            raw.hash_ahead()
        except OSError as error:
            raise InputError(f"Cannot read {raw.name}: {error.strerror}.") from None
        is_at_start = raw.consumed == 0  # standard input may be a file of which a part has been read
        content = Unpacked(file, raw.name)
        wanted = HEAD_OF_PIPE if raw.size is None else HEAD_OF_FILE
        self._content: Content = content
        self._progress: RawFile | ParallelGzip = raw
        self._blocks = None
        self.header_lines: list[str] | None = None
        started = time.thread_time()
        self.head = content.read(wanted)
        self.seconds_per_byte = (time.thread_time() - started) / max(len(self.head), 1)
        self.is_whole = len(self.head) < wanted
        self.size_in_heads = 1.0 if self.is_whole else (raw.size or 0) / max(raw.consumed, 1)
        """Roughly how many times as long as its head the text is, or 0 if that is unknown."""
        if wide_encoding(self.head, raw.name):
            self._blocks = as_utf8(itertools.chain([self.head], content.blocks(wanted)), raw.name)
            self.head = next(self._blocks)
        elif content.is_gzip and is_at_start and (raw.size or 0) >= LEAST_SHARED_GZIP:
            self._ratio = len(self.head) / raw.consumed
            self._may_use_gpu = not self.is_whole and not binary_format(self.head)
            if inflating.threads > 1 and self._share_inflating(ParallelGzip):
                self.seconds_per_byte *= GUESSING_COST / inflating.threads
        if (kind := binary_format(self.head)) in (BAM, CRAM):
            cram = CramAsBam(self.head, self._content, raw.name, inflating.threads, cleanup) if kind == CRAM else None
            self._convert_to_fastq(cram, wanted)
        self._waiting = memoryview(self.head)
        self._given = 0

    def _share_inflating(self, kind: Callable[..., ParallelGzip]) -> bool:
        """Let this kind of reader go on after the head, if it would gain."""
        raw = self._raw
        shared = kind(raw.read_at, raw.name, max(1, self._inflating.threads), self._ratio, len(self.head))
        self._cleanup.callback(shared.close)
        if not shared.can_be_divided():
            raw.seek(raw.consumed)
            return False
        self._content = self._progress = shared
        return True

    def _convert_to_fastq(self, cram: CramAsBam | None, wanted: int) -> None:
        unpacked_size = self.size_in_heads * len(self.head)
        bam = bam_reads.BamText(b"" if cram else self.head, cram or self._content, self._raw.name, wanted)
        self._content = bam
        self.header_lines = bam.header_lines
        self.head, self.is_whole = bam.first_text()
        heads = unpacked_size * cram.records_per_byte / bam.records if cram else unpacked_size / bam.record_bytes
        self.size_in_heads = 1.0 if self.is_whole else max(heads, 1.0) if self._raw.size else 0.0

    def readinto(self, target: memoryview) -> int:
        """Read some more text, and return its size, which is 0 only at the end."""
        if not self._waiting:
            if self._may_use_gpu and (gpu := self._inflating.find_gpu()):
                self._share_inflating(functools.partial(GzipOnCard, gpu, self._raw.read_into))
            self._may_use_gpu = False
            if self._blocks is None:
                count = self._content.readinto1(target)
                self._given += count
                return count
            self._waiting = memoryview(next(filter(None, self._blocks), b""))
        count = min(len(target), len(self._waiting))
        target[:count], self._waiting = self._waiting[:count], self._waiting[count:]
        self._given += count
        return count

    def share_used(self, unused: int) -> float:
        """Return the share of the file that is used, if the caller still holds ``unused`` bytes; or 0 if unknown."""
        if not self._raw.size:
            return 0.0
        used = self._given - unused
        share_of_a_byte = used / max(self._given + len(self._waiting), 1) / self._raw.size
        # Up to a block has been read but not unpacked. Within that, go by how far the head was compressed.
        least, most = (share_of_a_byte * (self._progress.consumed - held) for held in (READ_AHEAD, 0))
        return min(max(least, used / (self.size_in_heads * len(self.head))), most)


def _open_at_once(path: str, flags: int) -> int:
    """Opening a named pipe waits for its writer. Linux lets ``poll`` do that instead."""
    return os.open(path, flags | (os.O_NONBLOCK if sys.platform == "linux" else 0))


class Buffer:
    """The memory for one chunk. Each file has a range of ``text`` and an array of ``spans``."""

    def __init__(self, sizes: list[int], records: int) -> None:
        self.sizes = [min(size + size // 8, MOST_PART_BYTES) for size in sizes]
        self.starts = [SPARE + sum(self.sizes[:file]) + SPARE * file for file in range(len(sizes))]
        self.text = np.empty(self.starts[-1] + self.sizes[-1] + SPARE, np.uint8)
        self.spans = np.empty((len(sizes), records + interleaved.RECORDS_AHEAD, scanning.COLUMNS), np.int32)
        self.records = records

    def holds(self, sizes: list[int]) -> bool:
        return all(min(size, MOST_PART_BYTES) <= own for size, own in zip(sizes, self.sizes, strict=True))


class FileReader:
    """Reads one file in a thread.

    Its first result is a sample of the file's start, and then each buffer gives a part.
    """

    def __init__(self, raw: RawFile, file: int, inflating: Inflating) -> None:
        self.raw = raw
        self._inflating = inflating
        self._file = file
        self.estimated_records = 0
        self.seconds_per_record = 0.0
        self.header_lines: list[str] | None = None
        """The @RG and @CO lines of BAM or CRAM, or None for FASTQ and FASTA. The first result sets this."""
        self._bytes_per_record = 0.0
        self.pairing: interleaved.Pairing | None = None
        """If the file may hold pairs, this must be set before the first buffer is given."""
        self._orders: queue.SimpleQueue[Buffer | None] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[Part | Exception | None] = queue.SimpleQueue()
        self._left_over = np.empty(0, np.uint8)
        self._records = 0
        self._has_ended = False
        self._thread = threading.Thread(target=self._run, name="gpubio-reads", daemon=True)
        self._thread.start()

    def room_for(self, records: int) -> int:
        """Return the bytes that this many records are likely to take."""
        return int((records + interleaved.RECORDS_AHEAD) * self._bytes_per_record) + 2 * SLACK

    def fill(self, buffer: Buffer) -> None:
        self._orders.put(buffer)

    def result(self) -> Part:
        result = self._results.get()
        if isinstance(result, Part):
            return result
        try:
            raise result or Cancelled
        finally:
            del result  # or the error and this frame would keep each other, and the callers' arrays

    def find_mates(self, text: np.ndarray, spans: np.ndarray, is_second: np.ndarray) -> None:
        """Mark each second mate, if ``pairing`` is set. BAM and CRAM go by their flags, whatever its rule."""
        if self.header_lines is not None:
            bam_reads.read_marks(text, spans, self.pairing is not None, is_second)
        elif self.pairing:
            interleaved.find_mates(text, spans, self.pairing, is_second)

    def close(self) -> None:
        """End the thread. The stop event of its source must be set first."""
        self._orders.put(None)
        self._thread.join(1)  # only where pipes cannot be polled, or while it compiles, does it take that long
        with contextlib.suppress(queue.Empty):
            while True:  # an error's traceback leads back to this object, which would then never be freed
                self._results.get_nowait()
        self._results.put(None)  # for any other thread that still waits for a part

    def _run(self) -> None:
        with contextlib.ExitStack() as cleanup:  # an error is passed on first, since cleaning up may wait for the stop
            try:
                self._text = TextFile(self.raw, self._inflating, cleanup)
                self.header_lines = self._text.header_lines
                self._results.put(self._sample(self._text))
                while buffer := self._orders.get():
                    self._results.put(self._next_part(buffer))
            except Exception as error:
                self._results.put(error)

    def _sample(self, source: TextFile) -> Part:
        self._scanner = scanning.Scanner(source.head, self.raw.name)
        text = np.frombuffer(bytearray(SPARE) + source.head + bytes(SPARE), np.uint8)
        spans = np.empty((SAMPLED_RECORDS, scanning.COLUMNS), np.int32)
        count, end, fault = self._scanner.scan(text, SPARE, len(text) - SPARE, source.is_whole, spans)
        if fault and not count:
            raise scanning.refusal(fault, source.head, self.raw.name, 1)
        self._bytes_per_record = (end - SPARE) / count if count else 400
        self.estimated_records = round(source.size_in_heads * len(source.head) / self._bytes_per_record)
        self.seconds_per_record = source.seconds_per_byte * self._bytes_per_record
        return Part(self.raw.name, text, SPARE, end, spans[:count], np.zeros(count, np.bool_))

    def _next_part(self, buffer: Buffer) -> Part:
        text = buffer.text
        start = buffer.starts[self._file]
        spans = buffer.spans[self._file, : buffer.records + (interleaved.RECORDS_AHEAD if self.pairing else 0)]
        limit = start + buffer.sizes[self._file]
        at = start
        end = start + len(self._left_over)
        count = 0
        if end > limit:
            text = np.empty(end + SPARE, np.uint8)
            limit = end
        text[start:end] = self._left_over
        while True:
            found, at, fault = self._scanner.scan(text, at, end, self._has_ended, spans[count:])
            count += found
            if not fault and count < len(spans) and end - at > scanning.LONGEST_RECORD:
                fault = scanning.ENDLESS
            if fault:
                raise scanning.refusal(fault, text[at:end].tobytes(), self.raw.name, self._records + count + 1)
            if count == len(spans) or self._has_ended:
                break
            if end == limit:
                text, limit = self._enlarged(text, start, end)
            # Asking for little more than the part needs leaves little to copy to the next.
            wanted = min(STEP, int((len(spans) - count) * self._bytes_per_record) + SLACK)
            size = self._text.readinto(text[end : min(end + wanted, limit)].data)
            end += size
            self._has_ended = size == 0
        is_second = np.zeros(count, np.bool_)
        is_last = count < len(spans) and count <= buffer.records
        self.find_mates(text, spans[:count], is_second)
        if count > buffer.records:
            count = buffer.records - int(is_second[buffer.records])
            at = int(spans[count, scanning.TITLE]) - 1
        self._left_over = text[at:end].copy()
        self._records = self._records + count
        if count:
            self._bytes_per_record = (at - start) / count
        fraction = 1.0 if is_last else min(self._text.share_used(len(self._left_over)), ALMOST_ALL)
        return Part(self.raw.name, text, start, at, spans[:count], is_second[:count], is_last, fraction)

    def _enlarged(self, text: np.ndarray, start: int, end: int) -> tuple[np.ndarray, int]:
        """Return a copy of the text with more room, and the end of that room."""
        if end - start >= MOST_PART_BYTES:
            raise InputError(f"One batch of {self.raw.name} holds over 1 GB of text. Use smaller batches.")
        limit = start + min(2 * (end - start), MOST_PART_BYTES)
        larger = np.empty(limit + SPARE, np.uint8)
        larger[start:end] = text[start:end]
        return larger, limit
