"""Inflating one gzip file on several threads or on a GPU, in pieces that are delivered in order.

The blocks of bgzip say how long they are, so ISA-L takes them side by side. In other gzip files, each thread guesses
where the first block of its piece starts. A guess counts only if the piece before ends at that very bit; otherwise the
thread goes on from there instead. Every member's checksum and length are checked.

A GPU takes far larger pieces, one after another. The threads take over where it stops: at the file's last block, at
damage, or where the file cannot be divided.
"""

import collections
import contextlib
import functools
import itertools
import re
import struct
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from isal import isal_zlib

from gpubio.align.gpu import inflate
from gpubio.align.reading import deflate
from gpubio.align.reading.deflate import BIT, INPUT_SPARE, PHASE, WINDOW
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.files.compression import BGZIP_BLOCK, BGZIP_HEADER, damaged, open_gzip
from gpubio.runtime.jobs.scheduler import read_ahead

PIECE_BYTES = 2**22
"""The unpacked size that a piece aims at. It may hold twice as much."""
CARD_PIECE_BYTES = 2**27 - WINDOW
MOST_CARD_STEP = 2**25 - 2**12
"""The most that a GPU's piece holds, unpacked and in the file. Pinned memory comes in powers of two."""
OVERLAP = 2**17
"""So much is read beyond a piece, since its last block ends there."""
GUESSING_COST = 2
"""Starting from guesses takes about this many times the work of ISA-L."""
_MEMBER_HEADER = re.compile(rb"\x1f\x8b\x08(.).{6}", re.DOTALL)
_HAS_CHECKSUM, _HAS_EXTRA, _HAS_NAME, _HAS_COMMENT = 2, 4, 8, 16
_AFTER_FILE = -1
"""A phase of the decoder's state."""
_CUT_SHORT = "Compressed file ended before the end-of-stream marker was reached"

ReadAt = Callable[[int, int], bytes]
"""Takes an offset and a size, and gives fewer bytes only at the end of the file. Any thread may call it."""


class _Piece(NamedTuple):
    text: memoryview
    end: int
    """The offset in the file up to which it has been unpacked."""
    checks: list[tuple[int, int, bytes | None]]
    """The CRC and length of each member's share of the text, and the member's trailer if it ends here."""
    is_last: bool = False
    room: np.ndarray | None = None
    """The memory of the text, if it can be used again."""


class _Decoded(NamedTuple):
    state: np.ndarray
    end: int
    """The end of the symbols."""
    trailers: list[tuple[int, bytes]]
    """Where each member ends in the text, and its trailer."""


class ParallelGzip:
    """The content of a gzip file that can seek, without its first ``skipped`` bytes.

    ``ratio`` is roughly the unpacked size of a byte. ``consumed`` is the offset up to which the file is unpacked.
    """

    def __init__(self, read_at: ReadAt, name: str, threads: int, ratio: float, skipped: int) -> None:
        self._read_at = read_at
        self._name = name
        self._threads = threads
        self._step = int(PIECE_BYTES / min(max(ratio, 1), 64))
        self._skipped = skipped
        self._own = threading.local()
        self._free: collections.deque[np.ndarray] = collections.deque()
        self._waiting = memoryview(b"")
        self.consumed = 0
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="gpubio-inflate")
        self._pieces = self._checked_pieces()

    def can_be_divided(self) -> bool:
        """Whether the threads would gain. Some fast compressors write one block for a whole file."""
        if BGZIP_HEADER.match(self._read_at(0, 18)):
            return True
        return self._threads > GUESSING_COST and self._has_blocks_to_find()

    def _has_blocks_to_find(self) -> bool:
        data = self._read_at(self._step, self._step)
        has_tiny_members = data.count(b"\x1f\x8b\x08") > 16 + len(data) // 2**12
        return not has_tiny_members and self._first_block(self._step) >= 0

    def readinto1(self, target: memoryview) -> int:
        while not self._waiting:
            try:
                piece = next(self._pieces, None)
            except (OSError, EOFError, isal_zlib.error) as error:  # type: ignore[misc]
                raise damaged(self._name, error) from None
            if piece is None:
                return 0
            self.consumed = piece.end
            self._waiting = piece.text[self._skipped :]
            self._skipped -= len(piece.text) - len(self._waiting)
        size = min(len(target), len(self._waiting))
        np.copyto(np.frombuffer(target, np.uint8, size), np.frombuffer(self._waiting, np.uint8, size))  # with no GIL
        self._waiting = self._waiting[size:]
        return size

    def close(self) -> None:
        """Pieces that were begun are finished, since one that was dropped would keep the next waiting."""
        self._pieces.close()
        self._pool.shutdown()

    def _all_pieces(self) -> Iterator[_Piece]:
        yield from self._in_order(self._submitted())

    def _checked_pieces(self) -> Generator[_Piece, None, None]:
        checksum = length = 0
        for piece in self._all_pieces():
            for own_checksum, own_length, trailer in piece.checks:
                checksum = isal_zlib.crc32_combine(checksum, own_checksum, own_length)
                length += own_length
                if trailer:
                    if trailer != struct.pack("<II", checksum, length % 2**32):
                        raise OSError("CRC check failed")
                    checksum = length = 0
            yield piece
            if piece.room is not None:
                self._free.append(piece.room)
            if piece.is_last:
                return

    def _in_order(self, futures: Iterator[Future[_Piece]]) -> Iterator[_Piece]:
        ahead = collections.deque(itertools.islice(futures, 2 * self._threads))
        while ahead:
            yield ahead.popleft().result()
            ahead.extend(itertools.islice(futures, 1))

    def _submitted(self) -> Iterator[Future[_Piece]]:
        """Take bgzip's blocks while they last, since files of bgzip and of plain gzip can be joined."""
        offset = 0
        while True:
            data = self._read_at(offset, self._step + BGZIP_BLOCK)
            stored, size = _whole_blocks(data)
            if not stored:
                break
            offset += stored
            yield self._pool.submit(_inflate_blocks, data[:stored], size, offset)
        yield from self._guessed(offset, self._start_of_member(offset), np.zeros(WINDOW, np.uint8))

    def _guessed(self, offset: int, state: np.ndarray, window: np.ndarray) -> Iterator[Future[_Piece]]:
        handed: Future[tuple[np.ndarray, np.ndarray]] = Future()
        handed.set_result((state, window))
        for start in itertools.count(offset, self._step):
            before = handed
            handed = Future()
            yield self._pool.submit(self._inflate_piece, start, before, handed)

    def _inflate_piece(self, start: int, before: Future[Any], handed: Future[Any]) -> _Piece:
        """``before`` gives the decoder's state and the window where the last piece ended. ``handed`` takes ours."""
        try:
            if not hasattr(self._own, "symbols"):
                self._own.symbols = deflate.new_symbols(2 * PIECE_BYTES)
            symbols = self._own.symbols
            stop = 8 * (start + self._step)
            guess, decoded = self._decode_from_guess(start, stop, symbols)
            state, window = before.result()
            if decoded is None or state[PHASE] != deflate.AT_HEADER or state[BIT] != guess:
                decoded = self._decode(state.copy(), stop, symbols)
            meanings = np.append(np.arange(256, dtype=np.uint8), window)
            handed.set_result((decoded.state, meanings[symbols[decoded.end - WINDOW : decoded.end]]))
        except BaseException as error:
            handed.set_exception(error)
            raise
        try:
            room = self._free.pop()
        except IndexError:
            room = np.empty(len(symbols), np.uint8)
        text = room[: decoded.end - WINDOW]
        deflate.resolve(symbols[WINDOW : decoded.end], meanings, text)
        ends, trailers = zip(*decoded.trailers, (len(text), None), strict=True)
        shares = [text[first:last].data for first, last in itertools.pairwise([0, *ends])]
        checks = [(isal_zlib.crc32(own), len(own), trailer) for own, trailer in zip(shares, trailers, strict=True)]
        return _Piece(text.data, int(decoded.state[BIT]) // 8, checks, decoded.state[PHASE] == _AFTER_FILE, room)

    def _decode_from_guess(self, start: int, stop: int, symbols: np.ndarray) -> tuple[int, _Decoded | None]:
        if (guess := self._first_block(start)) >= 0:
            with contextlib.suppress(OSError, EOFError):  # if the guess was right, the second try fails as well
                return guess, self._decode(_state_at(guess), stop, symbols)
        return -1, None

    def _first_block(self, start: int) -> int:
        """Return the bit at which the first block of a piece seems to start, or -1."""
        for offset in range(start, start + self._step, OVERLAP):
            data, size = self._padded(offset, min(OVERLAP, start + self._step - offset))
            if (found := deflate.find_block(data, 0, 8 * size)) >= 0:
                return 8 * offset + found
        return -1

    def _padded(self, offset: int, size: int) -> tuple[np.ndarray, int]:
        """Return a range with the spare bytes that must follow it, and its size, which is less at the file's end."""
        data = self._read_at(offset, size + INPUT_SPARE)
        return np.frombuffer(data.ljust(size + INPUT_SPARE, b"\0"), np.uint8), min(len(data), size)

    def _decode(self, state: np.ndarray, stop: int, symbols: np.ndarray) -> _Decoded:
        """Decode up to the first block that a thread could find from bit ``stop``, or until ``symbols`` is full."""
        end = WINDOW
        trailers = []
        origin = limit = 0
        while state[PHASE] != _AFTER_FILE:
            if state[BIT] // 8 >= origin + limit:
                origin = int(state[BIT]) // 8
                wanted = min(max(stop // 8 - origin, 0), 2 * self._step) + OVERLAP
                data, limit = self._padded(origin, wanted)
                if not limit:
                    raise EOFError(_CUT_SHORT)
            state[BIT] -= 8 * origin
            end, outcome = deflate.decode(data, limit, stop - 8 * origin, state, symbols, end)
            if limit < wanted and state[BIT] > 8 * limit:
                raise EOFError(_CUT_SHORT)
            state[BIT] += 8 * origin
            if outcome == deflate.INVALID:
                raise OSError("Invalid deflate block found")
            if outcome == deflate.ENDED:
                after = -(-int(state[BIT]) // 8)
                if len(trailer := self._read_at(after, 8)) < 8:
                    raise EOFError(_CUT_SHORT)
                trailers.append((end - WINDOW, trailer))
                state = self._start_of_member(after + 8)
            elif outcome != deflate.NEEDS_INPUT:
                break
        return _Decoded(state, end, trailers)

    def _start_of_member(self, offset: int) -> np.ndarray:
        """Return the state after a member's header (RFC 1952). Zeros may come between members and after the last."""
        offset = self._find(rb"[^\0]", offset)
        header = self._read_at(offset, 12)
        if not header:
            return _state_at(8 * offset, _AFTER_FILE)
        if not (match := _MEMBER_HEADER.match(header)):
            raise EOFError(_CUT_SHORT) if len(header) < 10 else OSError(f"Not a gzipped file ({header[:2]!r})")
        flags = ord(match[1])
        offset += 10 + (2 + int.from_bytes(header[10:], "little") if flags & _HAS_EXTRA else 0)
        for flag in (_HAS_NAME, _HAS_COMMENT):
            if flags & flag:
                offset = self._find(rb"\0", offset) + 1
        return _state_at(8 * (offset + (2 if flags & _HAS_CHECKSUM else 0)))

    def _find(self, byte: bytes, offset: int) -> int:
        """Return the offset of the next byte that fits a pattern, or of the end."""
        while data := self._read_at(offset, 2**12):
            if match := re.search(byte, data):
                return offset + match.start()
            offset += len(data)
        return offset


class GzipOnCard(ParallelGzip):
    """``read_into`` fills an array from an offset of the file, and returns the number of bytes."""

    def __init__(self, device: Device, read_into: Callable[[int, np.ndarray], int], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._device = device
        self._read_into = read_into
        self._card_step = min(MOST_CARD_STEP, self._step * CARD_PIECE_BYTES // PIECE_BYTES)

    def can_be_divided(self) -> bool:
        return bool(BGZIP_HEADER.match(self._read_at(0, 18))) or self._has_blocks_to_find()

    def _all_pieces(self) -> Iterator[_Piece]:
        """Measuring and decoding each take as long as the longest block, so one piece is ahead in each."""
        bit = int(self._start_of_member(0)[BIT])
        window = np.zeros(WINDOW, np.uint8)
        with (
            contextlib.suppress(MemoryError),
            contextlib.closing(read_ahead(self._measured(bit))) as measured,
            contextlib.closing(read_ahead(self._decoded(measured, window))) as decoded,
        ):
            for bit, (text, window, checks) in decoded:  # noqa: B007 - the host goes on from the last window
                yield _Piece(text.data, bit // 8, checks)
        yield from self._in_order(self._guessed(bit // 8, _state_at(bit), window))

    def _measured(self, bit: int) -> Iterator[tuple[int, inflate.Measured]]:
        """Yield each piece with the bit at which it ends, until one is too small to be worth the GPU's while."""
        while True:
            read = functools.partial(self._read_into, bit // 8)
            piece = inflate.measure(self._device, read, self._card_step, bit % 8, CARD_PIECE_BYTES)
            bit += piece.end_bit - bit % 8
            yield bit, piece
            if piece.end_bit // 8 < self._card_step // 4 and piece.text_bytes < CARD_PIECE_BYTES // 4:
                return

    def _decoded(
        self, measured: Iterator[tuple[int, inflate.Measured]], window: np.ndarray
    ) -> Iterator[tuple[int, inflate.Inflated]]:
        for bit, piece in measured:
            inflated = inflate.decode(self._device, piece, window)
            window = inflated.window
            yield bit, inflated


def _state_at(bit: int, phase: int = deflate.AT_HEADER) -> np.ndarray:
    state = np.zeros(deflate.STATE_SIZE, np.int64)
    state[BIT] = bit
    state[PHASE] = phase
    return state


def _whole_blocks(data: bytes) -> tuple[int, int]:
    """Return the stored and the unpacked size of the bgzip blocks with which ``data`` starts, up to two pieces."""
    stored = size = 0
    while size < 2 * PIECE_BYTES and (header := BGZIP_HEADER.match(data, stored)):
        end = stored + int.from_bytes(header[1], "little") + 1
        if not header.end() < end <= len(data) or (own := int.from_bytes(data[end - 4 : end], "little")) > BGZIP_BLOCK:
            break
        stored = end
        size += own
    return stored, size


def _inflate_blocks(data: bytes, size: int, end: int) -> _Piece:
    text = open_gzip(data).read(size + 1)  # one more, so that it checks the last block too
    if len(text) != size:
        raise OSError("Incorrect length of data produced")
    return _Piece(memoryview(text), end, [])
