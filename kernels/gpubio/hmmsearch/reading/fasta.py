"""Encoding FASTA text as residue codes by HMMER's rules, in a scan that can stop and resume at any byte."""

from collections.abc import Iterator

import numpy as np

from gpubio.hmmsearch.data.sequences import ALPHABET, LONGEST_TARGET, Batch
from gpubio.hmmsearch.reading.formats import LONGEST_RECORD
from gpubio.hmmsearch.reading.segments import Cutter
from gpubio.runtime.compute.jit import kernel

# What a byte of a sequence means, if it is not a residue's code. All have a bit that no code has.
_BLANK, _LINE_END, _GAP, _NEW_RECORD, _ILLEGAL = range(32, 37)
# Why the scan stopped.
NEEDS_TEXT, BATCH_FULL, BAD_CHARACTER, TOO_LONG, NO_NAME, ENDLESS_HEADER = range(6)
# The scan's state. The first three count what the current batch holds.
_RECORDS, _RESIDUES, _HEADER_BYTES, _IN_HEADER, _LINE_FEEDS, _RETURNS, _GAPS = range(7)

_MOST_HEADER_BYTES = 2**27  # a batch ends once its headers take this much
_STRIDE = 10  # residues for each test of the fast loop; it divides the usual line lengths


def _meanings(remove_gaps: bool) -> np.ndarray:
    table = np.full(256, _ILLEGAL, np.uint8)
    for code, letter in enumerate(ALPHABET):
        table[[ord(letter), ord(letter.lower())]] = code
    table[list(b"._")] = ALPHABET.index("-")
    table[ord("-")] = _ILLEGAL
    if remove_gaps:
        table[list(b"-._~")] = _GAP
    table[list(b" \t\x1a")] = _BLANK
    table[list(b"\r\n")] = _LINE_END
    table[ord(">")] = _NEW_RECORD  # even within a line, as where files without a last line end were joined
    return table


class Encoder:
    """Fills one batch after another from the text that it is given, which must start with a '>'."""

    _codes: np.ndarray
    _headers: np.ndarray
    _starts: np.ndarray

    def __init__(self, residues: int, most_targets: int, remove_gaps: bool, longest: int = LONGEST_TARGET) -> None:
        self.residues = max(int(residues), 1)
        self.most_targets = max(int(most_targets), 1)
        self.longest = longest
        self._meanings = _meanings(remove_gaps)
        self._state = np.zeros(7, np.int64)
        self.first = 0
        """The number of records that have been taken."""
        self._cutter: Cutter | None = None
        self._start_batch()

    def scan(self, text: bytes, position: int) -> tuple[int, int]:
        """Encode the text from this position on. Return why the scan stopped, and at which byte."""
        records, residues, header_bytes = self._state[:3]
        left = len(text) - position
        self._codes = _with_room(self._codes, residues, left)
        self._headers = _with_room(self._headers, header_bytes, left)
        self._starts = _with_room(self._starts, records, min(left // 2, self.most_targets) + 2)
        arrays = self._codes, self._headers, self._starts
        limits = self.residues, 1 if self._cutter else self.most_targets, self.longest
        return _scan(np.frombuffer(text, np.uint8), position, self._meanings, self._state, *arrays, *limits)

    def take_batch(self) -> Batch:
        """Return the records so far, or the last segments of a long one."""
        records, residues, header_bytes = self._state[:3]
        batch: Batch
        if self._cutter:
            batch = self._cutter.finish(self._codes[:residues])
            self._cutter = None
        else:
            self._starts[records] = residues, header_bytes
            starts, bounds = self._starts[: records + 1].T.copy()
            headers = self._headers[:header_bytes].tobytes()
            header_spans = np.column_stack((bounds[:-1], bounds[1:]))
            batch = Batch(self.first, self._codes[:residues], starts, headers, header_spans)
        self.first += int(records)
        self._start_batch()
        return batch

    def cut_long_record(self) -> Iterator[Batch]:
        """Yield the records before the one that the scan found too long, and its segments so far. It stays open."""
        records, residues, header_bytes = self._state[:3]
        start, header_start = self._starts[records - 1]
        codes = self._codes[start:residues].copy()
        header = self._headers[header_start:header_bytes]
        if records > 1:
            self._state[:3] = records - 1, start, header_start
            yield self.take_batch()
        self._cutter = self._cutter or Cutter(self.first, header.tobytes())
        yield from self._cutter.add(codes)
        self._headers = header
        self._starts[0] = 0
        self._state[:3] = 1, 0, len(header)

    @property
    def line(self) -> int:
        return int(self._state[_LINE_FEEDS] or self._state[_RETURNS]) + 1

    @property
    def gaps_removed(self) -> int:
        return int(self._state[_GAPS])

    def _start_batch(self) -> None:
        self._state[:3] = 0
        # Pages that are never written cost nothing, and this spares most batches a copy.
        self._codes = np.empty(min(self.residues, 2**28) + 2**21, np.uint8)
        self._headers = np.empty(0, np.uint8)
        self._starts = np.empty((1, 2), np.int64)


def _with_room(array: np.ndarray, used: int, more: int) -> np.ndarray:
    if used + more <= len(array):
        return array
    larger = np.empty((2 * used + more, *array.shape[1:]), array.dtype)
    larger[:used] = array[:used]
    return larger


@kernel
def _scan(
    text: np.ndarray,
    position: int,
    meanings: np.ndarray,
    state: np.ndarray,
    codes: np.ndarray,
    headers: np.ndarray,
    starts: np.ndarray,
    batch_residues: int,
    most_targets: int,
    longest: int,
) -> tuple[int, int]:
    """Fill ``codes`` and ``headers``. ``starts`` gets a row for each record, with where it begins in those two."""
    # Unsigned indices spare the inner loops Numba's test for negative ones.
    at = np.uint64(position)
    end = np.uint64(text.size)
    one = np.uint64(1)
    stride = np.uint64(_STRIDE)
    records = state[_RECORDS]
    residues = np.uint64(state[_RESIDUES])
    header_bytes = np.uint64(state[_HEADER_BYTES])
    stop = NEEDS_TEXT
    while at < end and stop == NEEDS_TEXT:
        if state[_IN_HEADER]:
            while at < end and text[at] != 10 and text[at] != 13:
                headers[header_bytes] = text[at]
                header_bytes += one
                at += one
            if np.int64(header_bytes) - starts[records - 1, 1] > LONGEST_RECORD:
                stop = ENDLESS_HEADER
            elif at < end:
                state[_IN_HEADER] = 0
                stop = NO_NAME
                for byte in headers[starts[records - 1, 1] : np.int64(header_bytes)]:
                    if byte != 32 and byte != 9:
                        stop = NEEDS_TEXT if byte > 32 else NO_NAME
                        break
            continue
        while at + stride <= end:
            seen = 0
            for step in range(_STRIDE):
                meaning = meanings[text[at + np.uint64(step)]]
                codes[residues + np.uint64(step)] = meaning
                seen |= meaning
            if seen & _BLANK:
                break
            at += stride
            residues += stride
        meaning = _BLANK
        while at < end:
            meaning = meanings[text[at]]
            if meaning >= _BLANK:
                break
            codes[residues] = meaning
            residues += one
            at += one
        if records and np.int64(residues) - starts[records - 1, 0] > longest:
            stop = TOO_LONG
        elif meaning == _ILLEGAL:
            stop = BAD_CHARACTER
        elif meaning == _NEW_RECORD and (
            records >= most_targets or np.int64(residues) >= batch_residues or header_bytes > _MOST_HEADER_BYTES
        ):
            stop = BATCH_FULL
        elif at < end:
            if meaning == _LINE_END:
                state[_LINE_FEEDS if text[at] == 10 else _RETURNS] += 1
            elif meaning == _GAP:
                state[_GAPS] += 1
            elif meaning == _NEW_RECORD:
                starts[records, 0] = residues
                starts[records, 1] = header_bytes
                records += 1
                state[_IN_HEADER] = 1
            at += one
    state[_RECORDS] = records
    state[_RESIDUES] = residues
    state[_HEADER_BYTES] = header_bytes
    return stop, np.int64(at)  # type: ignore[return-value]
