"""Reads in chunks, from one file, two files of mates, or sequences in memory."""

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

from gpubio.align.reading.chunks import Chunk, Part
from gpubio.align.reading.feeding import Buffer, Feeder
from gpubio.align.reading.scanning import LENGTH, QUALITIES
from gpubio.align.reading.sources import Stored
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, counted, quoted
from gpubio.runtime.files import AnyPath, is_path
from gpubio.runtime.notes import warning
from gpubio.runtime.scratch import Scratch
from gpubio.runtime.streams import path_or_content

CHUNKS_AHEAD = 3

AnyReads = AnyPath | bytes | Mapping[str, str | bytes] | Iterable[str | bytes]


class ReadSource:
    def __init__(self, feeders: list[Feeder], interleaved: bool | None) -> None:
        self._feeders = feeders
        samples = [feeder.result() for feeder in feeders]
        self.names = [sample.name for sample in samples]
        self.estimated_reads = len(feeders) * max(feeder.estimated_records for feeder in feeders)
        """0 if unknown."""
        self.first_lengths = np.concatenate([sample.spans[:, LENGTH] for sample in samples])
        self.read_length = int(self.first_lengths.max(initial=0))
        """The longest among the first few."""
        self.notes = [note for sample in samples for note in _notes_on_qualities(sample)]
        self.paired = len(feeders) == 2 or bool(interleaved)
        if len(feeders) == 2:
            self.notes += _notes_on_copies(*samples)
        elif interleaved is None:
            self.paired, notes = _detect_pairs(samples[0])
            self.notes += notes

    @property
    def checksums(self) -> list[str]:
        """SHA-256 of each file's first MiB as it is stored. For a pipe, ask after the last chunk."""
        return [feeder.stored.checksum for feeder in self._feeders]

    def chunks(self, count: int) -> Iterator[Chunk]:
        """Each has ``count`` reads, which must be even, but the last may have fewer. Iterate only once."""
        records = count // len(self._feeders)
        free: collections.deque[Buffer] = collections.deque()
        ordered = collections.deque(self._order(free, records) for _ in range(CHUNKS_AHEAD))
        for first in itertools.count(0, count):
            parts = [feeder.result() for feeder in self._feeders]
            self._check_numbers(parts, first)
            chunk = Chunk(parts, first, self.paired, functools.partial(free.append, ordered.popleft()))
            if chunk.count == count:
                ordered.append(self._order(free, records))
            if chunk.count:
                yield chunk
            if chunk.count < count:
                return

    def _order(self, free: collections.deque[Buffer], records: int) -> Buffer:
        sizes = [feeder.room_for(records) for feeder in self._feeders]
        buffer = free.pop() if free else None
        if buffer is None or not buffer.holds(sizes):
            buffer = Buffer(sizes, records)
        for feeder in self._feeders:
            feeder.fill(buffer)
        return buffer

    def _check_numbers(self, parts: list[Part], first: int) -> None:
        fewer, more = min(parts, key=lambda part: len(part.spans)), max(parts, key=lambda part: len(part.spans))
        whole = len(fewer.spans) - (len(fewer.spans) % 2 if self.paired and len(parts) == 1 else 0)
        if whole == len(more.spans):
            return
        # Where the mates first part ways says more than where they end.
        Chunk([part._replace(spans=part.spans[:whole]) for part in parts], first, True).parse(Scratch())
        before = first // len(parts) + whole
        lonely = f"{more.name}, record {before + 1:,} ({quoted(more.read_name(whole))}) has no mate"
        if len(parts) == 1:
            raise InputError(f"{lonely}: the file ends there. If its reads are single, give interleaved=False.")
        last = f", with {quoted(fewer.read_name(whole - 1))}" if whole else ""
        raise InputError(
            f"{lonely}: {fewer.name} ends after {counted(before, 'record')}{last}. Check that both files are whole."
        )


@contextlib.contextmanager
def open_reads(
    reads: AnyReads, mates: AnyReads | None = None, *, interleaved: bool | None = None
) -> Iterator[ReadSource]:
    """Each is a path, "-", FASTQ or FASTA text, a mapping of names to sequences, or a list of sequences.

    Whether one file holds pairs is told from its first names, unless ``interleaved`` says.
    """
    if interleaved is not None:
        interleaved = checks.flag("interleaved", interleaved)
    if interleaved and mates is not None:
        raise InputError("Interleaved reads hold their own mates. Give one file, or leave out interleaved.")
    given = {"the reads": reads} if mates is None else {"the reads": reads, "the mates": mates}
    stop = threading.Event()
    with contextlib.ExitStack() as cleanup:
        files = [
            cleanup.enter_context(Stored(_path_or_text(source, name, bool(interleaved)), name, stop))
            for name, source in given.items()
        ]
        if len(files) == 2 and _are_one_file(*files):
            raise InputError(f"{files[0].name} is given as both reads and mates. Give the two files of the pair.")
        feeders = [Feeder(stored, file) for file, stored in enumerate(files)]
        for feeder in feeders:
            cleanup.callback(feeder.close)
        cleanup.callback(stop.set)
        yield ReadSource(feeders, interleaved)


def _are_one_file(one: Stored, other: Stored) -> bool:
    if one.status is None or other.status is None:
        return one.name == other.name
    return bool(one.status.st_ino) and os.path.samestat(one.status, other.status)


def _path_or_text(source: Any, name: str, interleaved: bool) -> AnyPath | bytes:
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
            "the two files of a pair are two arguments."
        )
    return b">%b\n%b\n" % (title.encode(errors="backslashreplace"), letters)


def _detect_pairs(sample: Part) -> tuple[bool, list[str]]:
    names = [sample.read_name(record) for record in range(min(len(sample.spans), 100))]
    if _start_with_a_pair(names):
        return True, []
    if sum(_start_with_a_pair(names[first : first + 3]) for first in range(len(names))) > len(names) / 4:
        return False, [
            warning(f"{sample.name} seems to mix pairs with single reads. All were aligned as single reads.")
        ]
    return False, []


def _start_with_a_pair(names: list[str]) -> bool:
    if len(names) < 2:
        return False
    one, other, *rest = (re.sub(r"(?<=.)/[12]$", "", name) for name in names[:3])
    if one == other:
        return names[0] != names[1] or rest != [one]
    # Single reads are numbered like this too: SRR1.1, SRR1.2, SRR1.3.
    stem = one[:-2]
    is_a_run = re.fullmatch(r"[SED]RR\d+", stem) or any(name.rpartition(".")[0] == stem for name in rest)
    return bool(stem) and (one, other) == (f"{stem}.1", f"{stem}.2") and not is_a_run


def _notes_on_qualities(sample: Part) -> list[str]:
    spans = sample.spans[:1000, [QUALITIES, LENGTH]].tolist()
    qualities = np.concatenate([sample.text[:0], *(sample.text[at : at + size] for at, size in spans if at >= 0)])
    # Phred+64 runs from ';' to 'j'. In Phred+33 it would mean no base under Q26, and some over Q50.
    if len(qualities) and qualities.min() >= ord(";") and ord("S") < qualities.max() <= ord("j"):
        return [
            warning(
                f"The qualities of {sample.name} look like Phred+64, and were copied as if they were Phred+33. "
                "Convert them with 'seqtk seq -Q64 -V' before calling variants."
            )
        ]
    return []


def _notes_on_copies(one: Part, other: Part) -> list[str]:
    if len(one.spans) and np.array_equal(one.text, other.text):
        return [warning(f"{one.name} and {other.name} start with the same reads. Is one a copy of the other?")]
    return []
