"""Opening reads, from one file, two files of mates or sequences in memory, as a stream of chunks."""

import collections
import contextlib
import functools
import itertools
import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from gpubio.align.options.alignment import AUTO
from gpubio.align.options.limits import LONGEST_READ
from gpubio.align.reading import qualities
from gpubio.align.reading.chunks import Chunk, Chunks, Part
from gpubio.align.reading.interleaved import SAMPLED_NAMES, Pairing, pairing_of
from gpubio.align.reading.read_ahead import Buffer, FileReader, Inflating, RawFile
from gpubio.align.reading.scanning import BASES, LENGTH
from gpubio.align.sizing import ReadsSize
from gpubio.runtime.compute.scratch import Scratch
from gpubio.runtime.errors import InputError, counted, quoted
from gpubio.runtime.files.paths import AnyPath, is_path
from gpubio.runtime.files.streams import path_or_content

CHUNKS_AHEAD = 3
NEARLY_ALL = 0.9

AnyReads = AnyPath | bytes | Mapping[str, str | bytes] | Iterable[str | bytes]


class ReadSource:
    """Reads that are open. Making one reads the start of each file."""

    def __init__(self, readers: list[FileReader], interleaved: bool | None, encoding: str) -> None:
        self._readers = readers
        self.encoding = encoding
        self.is_said_to_be_paired = len(readers) == 2 or bool(interleaved)
        samples = [reader.result() for reader in readers]
        self.names = [sample.name for sample in samples]
        self.first_lengths = np.concatenate([sample.spans[:, LENGTH] for sample in samples])
        self.first_name = samples[0].read_name(0) if len(samples[0].spans) else ""
        self.header_lines = readers[0].header_lines
        """The @RG and @CO lines of a BAM or CRAM file, or None for any other format."""
        longest = min(int(self.first_lengths.max(initial=0)), LONGEST_READ)
        self.size = ReadsSize(
            total=len(readers) * max(reader.estimated_records for reader in readers),
            length=max(longest, int(self.first_lengths.sum()) // max(1, len(self.first_lengths))),
            seconds_to_unpack=[reader.estimated_records * reader.seconds_per_record for reader in readers],
        )
        self.pairs = 0
        self.single_reads = 0
        """These two count the chunks that have been read so far."""
        self._quality_notes: list[str] = []
        self.paired = len(readers) == 2
        """Whether nearly all of the first reads have mates."""
        for reader, name in zip(readers, self.names, strict=True):
            if self.paired and reader.header_lines is not None:
                raise InputError(
                    f"{name} is BAM or CRAM, which holds its own mates. Give it as the only file of reads."
                )
        if self.paired:
            _refuse_copies(*samples)
            return
        head = samples[0]
        if readers[0].header_lines is None:
            names = list(map(head.read_name, range(min(len(head.spans), SAMPLED_NAMES))))
            readers[0].pairing = pairing_of(names, head.name, interleaved)
        else:
            self.encoding = qualities.PHRED_33
            readers[0].pairing = Pairing(False, True)
        readers[0].find_mates(head.text, head.spans, head.is_second)
        self.paired = bool(2 * head.is_second.sum() > NEARLY_ALL * len(head.spans))

    @property
    def notes(self) -> list[str]:
        """What was converted or left unpaired. This is complete after the last chunk."""
        if not (self.single_reads and (self.pairs or self.is_said_to_be_paired)):
            return self._quality_notes
        found = f"{counted(self.pairs, 'pair')} and {counted(self.single_reads, 'read')}"
        return [*self._quality_notes, f"{self.names[0]} has {found} with no mate as neighbour, aligned singly."]

    @property
    def checksums(self) -> list[str]:
        """The SHA-256 of each file's first MiB as it is stored. For a pipe, it is complete after the last chunk."""
        return [reader.raw.checksum for reader in self._readers]

    def chunks(self, count: int) -> Iterator[Chunk]:
        """Yield chunks of ``count`` reads, which must be even. This can be done only once.

        A chunk has one read fewer if that keeps a pair whole, and the last may have any number.
        """
        chunks = Chunks(self._unparsed(count))
        encodings = self._encodings(chunks)
        self._quality_notes = encodings.notes(self.names)
        for chunk in chunks:
            chunk.encodings = encodings
            self.pairs += chunk.pairs
            self.single_reads += chunk.fragments - chunk.pairs
            yield chunk

    def _encodings(self, chunks: Chunks) -> qualities.Encodings:
        if self.encoding != AUTO:
            return qualities.Encodings((self.encoding,) * len(self._readers))
        sample: list[Chunk] = []
        try:
            for chunk in chunks.ahead():
                sample.append(chunk)
                if chunk.first + chunk.count >= qualities.SAMPLED_RECORDS * len(self._readers):
                    break
        except InputError:
            for chunk in sample:  # an earlier fault may be the cause of this one
                chunk.parse(Scratch())
            raise
        extremes = [[np.empty((0, 2), np.int64)] * len(self._readers), *(chunk.quality_extremes() for chunk in sample)]
        return qualities.encodings_of(self.names, list(map(np.concatenate, zip(*extremes, strict=True))))

    def _unparsed(self, count: int) -> Iterator[Chunk]:
        records = count // len(self._readers)
        first = 0
        is_last = False
        free: collections.deque[Buffer] = collections.deque()
        ordered = collections.deque(self._order(free, records) for _ in range(CHUNKS_AHEAD))
        while not is_last:
            parts = [reader.result() for reader in self._readers]
            _check_numbers(parts, first)
            chunk = Chunk(parts, first, functools.partial(free.append, ordered.popleft()))
            first += chunk.count
            is_last = parts[0].is_last
            if not is_last:
                ordered.append(self._order(free, records))
            if chunk.count:
                yield chunk

    def _order(self, free: collections.deque[Buffer], records: int) -> Buffer:
        sizes = [reader.room_for(records) for reader in self._readers]
        buffer = free.pop() if free else None
        if buffer is None or not buffer.holds(sizes):
            buffer = Buffer(sizes, records)
        for reader in self._readers:
            reader.fill(buffer)
        return buffer


def _check_numbers(parts: list[Part], first: int) -> None:
    """Refuse two files that end after different numbers of records."""
    fewer = min(parts, key=lambda part: len(part.spans))
    more = max(parts, key=lambda part: len(part.spans))
    if (whole := len(fewer.spans)) == len(more.spans):
        return
    # Where the mates first part ways says more than where they end.
    Chunk([part._replace(spans=part.spans[:whole]) for part in parts], first).parse(Scratch())
    before = first // len(parts) + whole
    last = f", with {quoted(fewer.read_name(whole - 1))}" if whole else ""
    raise InputError(
        f"{more.name}, record {before + 1:,} ({quoted(more.read_name(whole))}) has no mate: {fewer.name} ends after "
        f"{counted(before, 'record')}{last}. Check that both files are whole."
    )


@contextlib.contextmanager
def open_reads(
    reads: AnyReads,
    mates: AnyReads | None = None,
    *,
    interleaved: bool | None = None,
    encoding: str = AUTO,
    inflating: Inflating = Inflating(),  # noqa: B008
) -> Iterator[ReadSource]:
    """Open a path, "-", FASTQ or FASTA text, a mapping of names to sequences, or a list of sequences.

    In one file, neighbours of one name are mates, unless ``interleaved`` is False. In BAM and CRAM, the flags
    decide. ``encoding`` is that of the qualities. The threads of ``inflating`` are for all files together.
    """
    if interleaved and mates is not None:
        raise InputError("Interleaved reads hold their own mates. Give one file, or leave out interleaved.")
    given = {"the reads": reads} if mates is None else {"the reads": reads, "the mates": mates}
    stop = threading.Event()
    with contextlib.ExitStack() as cleanup:
        files = [
            cleanup.enter_context(RawFile(path_or_text(source, name, bool(interleaved)), name, stop))
            for name, source in given.items()
        ]
        if len(files) == 2 and _are_one_file(*files):
            raise InputError(f"{files[0].name} is given as both reads and mates. Give the two files of the pair.")
        share = inflating._replace(threads=inflating.threads // len(files))
        readers = [FileReader(raw, file, share) for file, raw in enumerate(files)]
        for reader in readers:
            cleanup.callback(reader.close)
        cleanup.callback(stop.set)
        yield ReadSource(readers, interleaved, encoding)


def _are_one_file(one: RawFile, other: RawFile) -> bool:
    if one.status is None or other.status is None:
        return one.name == other.name
    return bool(one.status.st_ino) and os.path.samestat(one.status, other.status)


def path_or_text(source: Any, name: str, interleaved: bool) -> AnyPath | bytes:
    """Return a path as it is, and reads in memory as FASTQ or FASTA text."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if is_path(source):
        content = path_or_content(source)
        return b">read1\n" + content if isinstance(content, bytes) and content.isalpha() else content
    if hasattr(source, "read") or not isinstance(source, Iterable):
        raise InputError(f"Cannot take {name} from a {type(source).__name__}. Give a path, or a list of sequences.")
    names = (f"read{number // (1 + interleaved) + 1}" for number in itertools.count())
    named = source.items() if isinstance(source, Mapping) else zip(names, source, strict=False)
    return b"".join(_as_fasta(str(title), sequence, name) for title, sequence in named)


def _as_fasta(title: str, sequence: object, name: str) -> bytes:
    letters = sequence.encode(errors="replace") if isinstance(sequence, str) else sequence
    if (
        not isinstance(letters, bytes)
        or re.search(rb"(?i)>|\.(f(ast)?[aq]|gz)$", letters)
        or re.search("[\r\n]", title)
    ):
        raise InputError(
            f"In {name}, {quoted(title)} is {quoted(sequence)}, not a named sequence. Give strings of bases; "
            "the two files of a pair are two arguments, and several lanes are a list of align.Lane."
        )
    return b">%b\n%b\n" % (title.encode(errors="backslashreplace"), letters)


def _refuse_copies(one: Part, other: Part) -> None:
    """Refuse two files of mates that start with the same reads."""
    if not np.array_equal(one.text, other.text):
        return
    # The first mates of a run may both be nothing but N.
    if len({one.text[at : at + size].tobytes().strip(b"N.") for at, size in one.spans[:, [BASES, LENGTH]]} - {b""}) > 1:
        raise InputError(
            f"{one.name} and {other.name} start with the same reads, so one is a copy of the other. "
            "Give the two files of the pair, or one file alone."
        )
