"""The text of one batch of reads, from one file or two, and its parsing."""

import collections
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from isal import isal_zlib

from gpubio.align.data.planes import PLANES
from gpubio.align.data.reads import FIELDS, LONGEST_NAME, Reads
from gpubio.align.options.limits import LONGEST_READ
from gpubio.align.reading import parsing, qualities
from gpubio.align.reading.letters import SPARE, advice_on, describe_byte
from gpubio.align.reading.scanning import BASES, LENGTH, QUALITIES, TITLE, TITLE_END
from gpubio.runtime.compute.scratch import Scratch
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files.streams import decoded

FIELD_COUNT = FIELDS.itemsize // 4


class Part(NamedTuple):
    """The records that one file gives to a chunk. They lie in ``text[start:end]``."""

    name: str
    text: np.ndarray
    start: int
    end: int
    spans: np.ndarray
    is_second: np.ndarray
    """For each record, whether it is the mate of the one before it."""
    is_last: bool = False
    fraction: float = 0.0

    def title(self, record: int) -> bytes:
        return self.text[self.spans[record, TITLE] : self.spans[record, TITLE_END]].tobytes()

    def read_name(self, record: int) -> str:
        return decoded(b"".join(self.title(record).split(maxsplit=1)[:1]))


class Chunk:
    """The unparsed text of a batch.

    ``first`` and ``count`` are in reads, and a pair is never divided between chunks.
    """

    def __init__(self, parts: Sequence[Part], first: int, release: Callable[[], None] | None = None) -> None:
        self._parts = parts
        self._release = release
        self.first = first
        self.count = sum(len(part.spans) for part in parts)
        self.pairs = len(parts[0].spans) if len(parts) == 2 else int(np.count_nonzero(parts[0].is_second))
        self.fragments = self.count - self.pairs
        self.fraction = sum(part.fraction for part in parts) / len(parts)
        """The share of the input that has been read up to its end, or 0 if that is unknown."""
        self.encodings = qualities.Encodings((qualities.PHRED_33,) * len(parts))
        """This must be set before the first ``parse``, which converts the qualities in the text."""
        self._is_converted = False

    def are_pairs(self) -> np.ndarray:
        """Return whether each fragment is a pair."""
        if self.pairs in (0, self.fragments):
            return np.full(self.fragments, self.pairs > 0)
        is_second = self._parts[0].is_second
        return np.append(is_second[1:], False)[~is_second]

    def quality_extremes(self) -> list[np.ndarray]:
        return [qualities.extremes_of(part.text, part.spans) for part in self._parts]

    def parse(self, scratch: Scratch) -> Reads:
        """Check and pack the reads.

        The result is valid until ``release``, or until that scratch is used for another chunk.
        """
        self._convert_qualities()
        text, shifts = self._one_text(scratch)
        fields = scratch.array("read fields", (self.count, FIELD_COUNT), np.int32)
        step = len(self._parts)
        lengths = scratch.array("read lengths", self.count, np.int32)
        for mate, (part, shift) in enumerate(zip(self._parts, shifts, strict=True)):
            self._check(*parsing.name_reads(text, part.spans, shift, fields, mate, step))
            lengths[mate::step] = part.spans[:, LENGTH]
        sources = None
        if 0 < self.pairs < self.fragments:
            sources, placeholders = self._padded()
            fields = fields[sources]
            lengths = lengths[sources]
        if self.pairs:
            self._check(*parsing.join_mates(text, fields))
        if sources is not None:
            fields[placeholders, 1] = lengths[placeholders] = 0

        def check(fault: int, read: int, place: int) -> None:
            self._check(fault, read if sources is None else int(sources[read]), place)

        named = fields.reshape(-1).view(FIELDS)
        for read in np.flatnonzero(lengths > LONGEST_READ).tolist():
            own = slice(read, read + 1)
            _, (fault, _, place) = _packed(text, named[own], lengths[own], False, self.encodings.suspect, scratch)
            check(fault, read, place)
            named["long_length"][read] = lengths[read]
            lengths[read] = LONGEST_READ
        reads, outcome = _packed(text, named, lengths, self.pairs > 0, self.encodings.suspect, scratch)
        check(*outcome)
        return reads

    def checksum(self, start: int) -> int:
        """Continue a CRC over the text, and over which records are mates."""
        for part in self._parts:
            start = isal_zlib.crc32(part.text[part.start : part.end].data, start)
            start = isal_zlib.crc32(part.is_second.tobytes(), start)
        return start

    def release(self) -> None:
        """Let a later chunk overwrite the text."""
        release = self._release
        self._release = None
        if release:
            release()

    def _convert_qualities(self) -> None:
        if self._is_converted:
            return
        for file, (part, encoding) in enumerate(zip(self._parts, self.encodings.by_file, strict=True)):
            if encoding != qualities.PHRED_33:
                record, place = qualities.convert(part.text, part.spans, qualities.TABLES[encoding])
                if record >= 0:
                    self._check(parsing.BAD_QUALITY, record * len(self._parts) + file, place)
        self._is_converted = True

    def _padded(self) -> tuple[np.ndarray, np.ndarray]:
        """Return two records for each fragment, with a single read's given twice; and which are to be placeholders."""
        are_pairs = self.are_pairs()
        sources = np.repeat(np.flatnonzero(~self._parts[0].is_second), 2)
        sources[1::2] += are_pairs
        return sources, 2 * np.flatnonzero(~are_pairs) + 1

    def _one_text(self, scratch: Scratch) -> tuple[np.ndarray, list[int]]:
        """Return one array with the text of all parts, and how far each has moved.

        Mates already share a buffer, unless one of them outgrew its half.
        """
        one = self._parts[0]
        other = self._parts[-1]
        if one.text is other.text:
            return one.text[: other.end + SPARE], [0] * len(self._parts)
        middle = SPARE + one.end - one.start
        text = scratch.array("read text", middle + other.end - other.start + SPARE)
        text[SPARE:middle] = one.text[one.start : one.end]
        text[middle:-SPARE] = other.text[other.start : other.end]
        return text, [SPARE - one.start, middle - other.start]

    def _check(self, fault: int, read: int, place: int = 0) -> None:
        if fault == parsing.FINE:
            return
        record, file = divmod(read, len(self._parts))
        part = self._parts[file]
        where = self._describe(read)
        if fault == parsing.BAD_NAME:
            raise InputError(
                f"{where} has a name that SAM forbids. Give 1 to {LONGEST_NAME} ASCII characters other than '@'."
            )
        if fault == parsing.OUT_OF_STEP:
            raise InputError(
                f"The mates are out of step: {where} is paired with {self._describe(read + 1)}. "
                "Restore the pairs, for example with 'seqkit pair'."
            )
        byte = int(part.text[part.spans[record, BASES if fault == parsing.BAD_BASE else QUALITIES] + place])
        if fault == parsing.BAD_BASE:
            raise InputError(f"{where} has {describe_byte(byte)} as base {place + 1}. {advice_on(byte)}")
        advice = qualities.advice_on(byte, self.encodings.by_file[file])
        raise InputError(f"{where} has {describe_byte(byte)} as quality {place + 1}. {advice}")

    def _describe(self, read: int) -> str:
        record, mate = divmod(read, len(self._parts))
        part = self._parts[mate]
        return f"{part.name}, record {self.first // len(self._parts) + record + 1:,} ({quoted(part.read_name(record))})"


def _packed(
    text: np.ndarray, fields: np.ndarray, lengths: np.ndarray, paired: bool, suspect: tuple[int, int], scratch: Scratch
) -> tuple[Reads, tuple[int, int, int]]:
    """Return the reads, and what ``pack_reads`` says of faults."""
    rows = max(1, -(-int(lengths.max(initial=0)) // 64))
    name_hashes = scratch.array("read name_hashes", len(lengths), np.uint64)
    planes = scratch.array("read planes", (2 * len(lengths) * rows + 1, PLANES), np.uint64)
    planes[-1] = 0
    columns = fields.view(np.int32).reshape(len(fields), FIELD_COUNT)
    outcome = parsing.pack_reads(text, columns, lengths, name_hashes, planes, rows, suspect)
    return Reads(text, fields, lengths, name_hashes, planes, rows, paired), outcome


def with_long_reads(reads: Reads) -> Reads:
    """Return a parsed batch in which the long reads have all their bases."""
    lengths = np.maximum(reads.lengths, reads.fields["long_length"])
    return _packed(reads.text, reads.fields, lengths, reads.paired, qualities.NO_SUSPECTS, Scratch())[0]


class Chunks:
    """An iterator whose next items can be looked at before they are taken."""

    def __init__(self, chunks: Iterator[Chunk]) -> None:
        self._chunks = chunks
        self._held: collections.deque[Chunk] = collections.deque()

    def __iter__(self) -> "Chunks":
        return self

    def __next__(self) -> Chunk:
        return self._held.popleft() if self._held else next(self._chunks)

    def ahead(self) -> Iterator[Chunk]:
        """Yield the coming chunks without taking them. They stay in memory until they are taken."""
        yield from list(self._held)
        for chunk in self._chunks:
            self._held.append(chunk)
            yield chunk

    def upcoming(self) -> Chunk | None:
        """Return the next chunk without taking it, or None at the end."""
        return next(self.ahead(), None)
