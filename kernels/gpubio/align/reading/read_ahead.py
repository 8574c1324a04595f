"""A thread for each file of reads, which reads ahead into buffers that are used again."""

import contextlib
import queue
import threading

import numpy as np

from gpubio.align.reading import interleaved, scanning
from gpubio.align.reading.chunks import Part
from gpubio.align.reading.letters import SPARE
from gpubio.align.reading.sources import RawFile, TextFile, open_text
from gpubio.runtime.errors import Cancelled, InputError

STEP = 2**24
"""The most bytes that are read at once. After each step the thread must wait for the GIL behind all the others."""
SLACK = 2**12
MOST_PART_BYTES = 2**30 - 4 * SPARE
"""Offsets into the text of two parts are int32."""
SAMPLED_RECORDS = 4096
ALMOST_ALL = 0.99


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

    def __init__(self, raw: RawFile, file: int) -> None:
        self.raw = raw
        self._file = file
        self.estimated_records = 0
        self.seconds_per_record = 0.0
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

    def close(self) -> None:
        """End the thread. The stop event of its source must be set first."""
        self._orders.put(None)
        self._thread.join(1)  # only where pipes cannot be polled, or while it compiles, does it take that long
        with contextlib.suppress(queue.Empty):
            while True:  # an error's traceback leads back to this object, which would then never be freed
                self._results.get_nowait()
        self._results.put(None)  # for any other thread that still waits for a part

    def _run(self) -> None:
        try:
            with open_text(self.raw) as self._text:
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
        if self.pairing:
            interleaved.find_mates(text, spans[:count], self.pairing, is_second)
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
