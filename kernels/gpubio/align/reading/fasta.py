"""Reading a reference's FASTA text, and packing its letters into bit planes block by block."""

import codecs
import hashlib
from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np

from gpubio.align.data.genome import LONGEST_SEQUENCE, MARGIN, SPACER, mark_margins, room_for, rows_for
from gpubio.align.data.planes import HIGH, LOW, PLANES, UNKNOWN, first_bits, lowest_bit
from gpubio.align.reading.letters import (
    NUCLEOTIDES,
    SPARE,
    advice_on,
    between,
    copy_64,
    describe_byte,
    letters_between,
    planes_of,
    table_of,
)
from gpubio.align.reading.scanning import first_line, is_blank, refuse_alignments, starts_with_bom
from gpubio.runtime.compute import host
from gpubio.runtime.compute.jit import kernel
from gpubio.runtime.compute.scratch import Scratch
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files import file_types
from gpubio.runtime.files.streams import Stream, decoded
from gpubio.runtime.jobs.job import Job

u64 = np.uint64

OFFSET, LENGTH, PLACE, SEQUENCE, DONE = range(5)
"""The columns of ``pieces``, which is int64.

A piece is a stretch of one sequence that follows ``DONE`` of its bases. Its ``PLACE`` is a multiple of 64.
"""

_ALLOWED = table_of(NUCLEOTIDES)
_ORDINARY = table_of(b"ACGTUN")
_N, _U, _SMALL_A, _SMALL_Z = b"NUaz"


LONGEST_NAME = 10_000
"""Bounds the time and memory that a file without line ends can take."""
_BYTES_PER_ROW = 8 * PLANES
_BYTES_PER_SEQUENCE = 400
_BYTES_PER_RUN = 100
_LINE_START, _IN_BASES, _BEFORE_NAME, _IN_NAME, _IN_COMMENT = range(5)
_LF, _CR, _SPACE, _GREATER = b"\n\r >"


class Packer:
    """Packs letters, and notes the ambiguous ones. Several threads may use it, each on its own sequences."""

    def __init__(self, source_name: str, names: Sequence[str]) -> None:
        self._source_name = source_name
        self._names = names
        self._runs = [np.empty((0, 3), np.int64)]
        self.has_uracil = False
        self.runs = 0
        """Roughly how many runs of letters other than A, C, G, T and N there are so far."""

    def pack(self, letters: np.ndarray, pieces: np.ndarray, planes: np.ndarray) -> None:
        """Write pieces into the planes, and turn their letters into capitals.

        ``letters`` holds the pieces end to end, and then 64 spare bytes. The spacer after each piece is written too, so
        a sequence's pieces must come in order.
        """
        size = int(pieces[-1, OFFSET] + pieces[-1, LENGTH])
        has_odd_letters, has_uracil = _pack(letters, size, pieces, planes)
        if has_uracil:
            self.has_uracil = True
        if has_odd_letters:
            self._note_odd_letters(letters[:size], pieces)

    def ambiguous(self) -> np.ndarray:
        runs = np.concatenate(self._runs)
        return _joined(runs[np.argsort(runs[:, 0])])

    def _note_odd_letters(self, letters: np.ndarray, pieces: np.ndarray) -> None:
        offsets = np.flatnonzero(~_ORDINARY[letters])
        codes = letters[offsets]
        owners = pieces[np.searchsorted(pieces[:, OFFSET], offsets, "right") - 1]
        offsets -= owners[:, OFFSET]
        if not _ALLOWED[codes].all():
            bad = np.argmin(_ALLOWED[codes])
            name = quoted(self._names[owners[bad, SEQUENCE]])
            raise InputError(
                f"{self._source_name}, sequence {name} has {describe_byte(codes[bad])} "
                f"as base {owners[bad, DONE] + offsets[bad] + 1:,}. {advice_on(codes[bad])}"
            )
        places = owners[:, PLACE] + offsets
        self._runs.append(_joined(np.column_stack([places, places + 1, codes])))
        self.runs += len(self._runs[-1])


def _joined(runs: np.ndarray) -> np.ndarray:
    """Join neighbouring runs of the same letter."""
    is_first = np.ones(len(runs), np.bool_)
    is_first[1:] = (runs[1:, 0] != runs[:-1, 1]) | (runs[1:, 2] != runs[:-1, 2])
    joined = runs[is_first]
    joined[:, 1] = runs[np.roll(is_first, -1), 1]
    return joined


@kernel
def _pack(letters: np.ndarray, size: int, pieces: np.ndarray, planes: np.ndarray) -> tuple[bool, bool]:
    """Returns whether there was any letter other than A, C, G, T, U and N, and whether there was a U."""
    odd = u64(0)
    uracil = u64(0)
    for piece in range(len(pieces)):
        offset = pieces[piece, OFFSET]
        length = pieces[piece, LENGTH]
        row = u64(pieces[piece, PLACE] >> 6)
        for done in range(0, length, 64):
            inside = first_bits(length - done)
            low, high, unknown = planes_of(letters, offset + done)
            odd |= unknown & inside & ~letters_between(letters, offset + done, _N, _N)
            uracil |= inside & letters_between(letters, offset + done, _U, _U)
            planes[row, LOW] = low | ~inside
            planes[row, HIGH] = high & inside
            planes[row, UNKNOWN] = unknown | ~inside
            row += u64(1)
        for _ in range(SPACER // 64):
            planes[row, LOW] = ~u64(0)
            planes[row, HIGH] = u64(0)
            planes[row, UNKNOWN] = ~u64(0)
            row += u64(1)
    for at in range(u64(size)):
        letter = letters[at]
        letters[at] = letter ^ np.uint8(32) if _SMALL_A <= letter <= _SMALL_Z else letter
    return odd != 0, uracil != 0


class FastaReader:
    """Reads one file. After ``read``, its attributes describe the genome."""

    def __init__(self, job: Job, stream: Stream) -> None:
        self._job = job
        self._stream = stream
        self._scratch = Scratch()
        self.names: list[str] = []
        self.md5s: list[str] = []
        self.packer = Packer(stream.name, self.names)
        self._room = host.available_memory()
        self._name_bytes = 0
        rows = min(rows_for(MARGIN + stream.estimated_size * 9 // 8), self._room // (4 * _BYTES_PER_ROW))
        self.planes = np.empty((rows, PLANES), np.uint64)
        self._lengths = [np.empty(0, np.int64)]
        self._state = _LINE_START
        self._unfinished_name = b""
        # The open sequence: its start, the bases that are packed, and the few after them that do not fill a row.
        self._start = MARGIN
        self._done = 0
        self._held = np.empty(0, np.uint8)
        self._md5 = hashlib.md5(usedforsecurity=False)
        self._hashed: Future[None] = job.threads.submit(lambda: None)
        self._turn = 0

    @property
    def lengths(self) -> np.ndarray:
        return np.concatenate(self._lengths)

    def read(self) -> None:
        check_format(self._stream.head, self._stream.name)
        held = b""
        for block in self._stream.blocks:
            block = held + block
            held = b""
            if block.endswith((codecs.BOM_UTF8[:1], codecs.BOM_UTF8[:2])):  # joined files may each have one
                cut = block.rindex(codecs.BOM_UTF8[:1])
                block, held = block[:cut], block[cut:]
            self._take(block, is_last=False)
            self._job.report(self._stream.fraction or None)
        self._take(held + b"\n", is_last=True)
        self._hashed.result()
        if not self.names:
            raise InputError(f"{self._stream.name} is empty. Check the step that made it.")
        self.planes.resize((rows_for(self._start - SPACER), PLANES), refcheck=False)
        mark_margins(self.planes)

    def _take(self, block: bytes, *, is_last: bool) -> None:
        size = len(block)
        held = len(self._held)
        was_open = bool(self.names)
        text = self._scratch.array("text", size + SPARE)
        text[:size] = np.frombuffer(block, np.uint8)
        self._turn ^= 1  # the last block's letters may still be being hashed
        letters = self._scratch.array(f"letters {self._turn}", held + size + SPARE)
        letters[:held] = self._held
        names = self._scratch.array("names", size)
        breaks = self._scratch.array("breaks", size // 2 + 2, np.int64)
        self._state, filled, name_bytes, count = _separate(text, size, self._state, letters, held, names, breaks)
        *new_names, self._unfinished_name = (self._unfinished_name + names[:name_bytes].tobytes()).split(b"\n")
        if max(map(len, [*new_names, self._unfinished_name])) > LONGEST_NAME:
            raise InputError(
                f"{self._stream.name} has a name of over {LONGEST_NAME:,} characters. Check its line ends."
            )
        self.names += map(decoded, new_names)
        self._name_bytes += name_bytes
        if not was_open and (breaks[0] if count else filled):
            raise InputError(f"{self._stream.name} is not FASTA: it has text before its first '>' line.")
        if self.names:
            self._pack(letters, np.concatenate([np.zeros(int(was_open), np.int64), breaks[:count], [filled]]), is_last)

    def _pack(self, letters: np.ndarray, bounds: np.ndarray, is_last: bool) -> None:
        """Pack the letters of the last ``len(bounds) - 1`` sequences. The very last may go on in the next block."""
        count = len(bounds) - 1
        filled = bounds[-1]
        if not is_last:
            bounds[-1] -= (filled - bounds[-2]) % 64
        self._held = letters[bounds[-1] : filled].copy()
        sizes = np.diff(bounds)
        done = np.zeros(count, np.int64)
        done[0] = self._done
        lengths = sizes + done
        if lengths[0] > LONGEST_SEQUENCE:
            raise too_long(self._stream.name, self.names[-count])
        starts = self._start + np.append(0, np.cumsum(room_for(lengths)))
        self._require_room(rows := rows_for(int(starts[-1])))
        if rows > len(self.planes):
            self.planes.resize((rows + rows // 8, PLANES), refcheck=False)
        numbers = np.arange(len(self.names) - count, len(self.names))
        self.packer.pack(letters, np.column_stack([bounds[:-1], sizes, starts[:-1] + done, numbers, done]), self.planes)
        ended = count if is_last else count - 1
        self._lengths.append(lengths[:ended])
        self._start = int(starts[ended])
        self._done = int(lengths[-1])
        self._hashed.result()
        self._hashed = self._job.threads.submit(self._hash, letters.data, bounds.tolist(), ended)

    def _require_room(self, rows: int) -> None:
        """Refuse a genome that takes over half of the free memory.

        The rest is for the copies made as the planes grow.
        """
        names = 2 * self._name_bytes + len(self.names) * _BYTES_PER_SEQUENCE
        if rows * _BYTES_PER_ROW + names + self.packer.runs * _BYTES_PER_RUN > self._room // 2:
            raise InputError(
                f"{self._stream.name} is too big for the free memory, which ran out at sequence {len(self.names):,}. "
                "Index it on a larger machine."
            )

    def _hash(self, letters: memoryview, bounds: list[int], ended: int) -> None:
        for piece in range(len(bounds) - 1):
            self._md5.update(letters[bounds[piece] : bounds[piece + 1]])
            if piece < ended:
                self.md5s.append(self._md5.hexdigest())
                self._md5 = hashlib.md5(usedforsecurity=False)


def too_long(source_name: str, name: str) -> InputError:
    return InputError(
        f"{source_name}, sequence {quoted(name)} has over {LONGEST_SEQUENCE:,} bases, which SAM and BAM cannot hold. "
        "Split it into parts."
    )


def check_format(head: bytes, name: str) -> None:
    start = head.lstrip()
    refuse_alignments(start, name, "Give the reference as FASTA.")
    if start.startswith(b"@"):
        raise InputError(f"{name} looks like FASTQ. Give the reference, as FASTA, before the reads.")
    if start[:1] not in b">\x1a\xef":
        problem = f"it starts with {first_line(start)}, not with '>' and a name"
        raise InputError(f"{name} is not FASTA: {problem}.{file_types.hint_on(head)}")


@kernel
def _separate(
    text: np.ndarray, size: int, state: int, letters: np.ndarray, filled: int, names: np.ndarray, breaks: np.ndarray
) -> tuple[int, int, int, int]:
    """Split a block into bases, which are added to ``letters``, and ``names``, which get a line each.

    ``breaks`` gets the offset in ``letters`` of each new sequence. Returns the next state, and how much of those three
    arrays is filled.
    """
    at = 0
    name_bytes = 0
    count = 0
    while at < size:
        byte = text[np.uint64(at)]
        if state == _BEFORE_NAME or state == _IN_NAME:  # noqa: SIM109
            if not is_blank(byte):
                names[name_bytes] = byte
                state = _IN_NAME
                name_bytes += 1
            elif state == _IN_NAME or byte == _LF or byte == _CR:  # noqa: SIM109
                names[name_bytes] = _LF
                breaks[count] = filled
                state = _IN_COMMENT
                name_bytes += 1
                count += 1
        if byte == _LF or byte == _CR:  # noqa: SIM109
            state = _LINE_START
            at += 1
        elif state > _IN_BASES or is_blank(byte):
            at += 1
        elif state == _LINE_START and byte == _GREATER:
            state = _BEFORE_NAME
            at += 1
        elif state == _LINE_START and starts_with_bom(text, at, size):
            at += 3
        else:
            run = min(max(lowest_bit(between(text, at, 0, _SPACE)), 1), size - at)
            copy_64(text, at, letters, filled)
            state = _IN_BASES
            at += run
            filled += run
    return state, filled, name_bytes, count
