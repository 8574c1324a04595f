"""Reading the target sequences as a stream of batches."""

import contextlib
import dataclasses
import hashlib
import itertools
import math
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sized
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpubio.hmmsearch.data.packed import MAGIC, PackedTargets
from gpubio.hmmsearch.data.sequences import ALPHABET, LONGEST_TARGET, Batch, Query, Sample, Segments
from gpubio.hmmsearch.options import FLAT_FORMATS, TargetOptions
from gpubio.hmmsearch.reading import easel, fasta, formats, packed
from gpubio.hmmsearch.reading.records import as_collection, records_of
from gpubio.hmmsearch.reading.segments import RESIDUES_AT_ONCE, Cutter
from gpubio.runtime.compute import host
from gpubio.runtime.errors import InputError, counted, listed, quoted
from gpubio.runtime.files import file_types
from gpubio.runtime.files.paths import AnyPath, as_path, is_path
from gpubio.runtime.files.streams import Stream, decoded, open_stream, path_or_content

TargetSource = AnyPath | bytes | PackedTargets | Mapping[str, Any] | Iterable[Any]

_TYPICAL_LENGTH = 350
_RESIDUES_PER_BYTE = dict.fromkeys(FLAT_FORMATS, 0.1)  # the rest is annotation
_DNA_SAMPLE = 100_000
_SAMPLE_BYTES = 2**23
_SAMPLE_SECONDS = 0.1
_NO_LIMIT = 2**62
_ALMOST_ALL = 0.99  # a decompressor reaches the end of a file before its reader does
_LETTERS = np.frombuffer(ALPHABET.encode(), np.uint8)
_AS_FASTA = ALPHABET.replace("-", ".").encode().ljust(256)
_BARE_SEQUENCE = re.compile(r"[A-Za-z\r\n]+\*?\s*")
_TRANSLATE = "Predict its proteins first, for example with Prodigal, or search DNA with nhmmer."


class _Chunk(NamedTuple):
    fasta: bytes
    fraction: float
    """The share of the input that has been read by the end of this chunk."""


class TargetReader:
    """Reads a database once. ``sha256`` and ``notes`` are complete after the last batch."""

    name: str
    estimated_residues: int
    """A rough guess, or 0 if there is none."""
    fraction: float | None
    """The share of the input consumed so far, if that is known."""
    is_packed = False

    def __init__(self, name: str, estimated_residues: int, options: TargetOptions) -> None:
        self.name = name
        self.estimated_residues = estimated_residues
        self._options = options
        self.fraction = 0.0 if estimated_residues else None
        self.sha256 = ""
        self.notes: list[str] = []
        self._read_early: list[_Chunk] = []
        self._unread: Iterator[_Chunk] | None = None

    def sample(self) -> Sample:
        """Read and check the start of the database, and improve ``estimated_residues``. ``batches`` still yields it."""
        encoder = fasta.Encoder(_NO_LIMIT, _NO_LIMIT, self._options.remove_gaps, _NO_LIMIT)
        started = time.perf_counter()
        size = 0
        filled: list[Batch] = []
        self._unread = self._chunks()
        for chunk in self._unread:
            self._read_early.append(chunk)
            size += len(chunk.fasta)
            filled += (batch for batch, _ in self._scanned(encoder, chunk.fasta))
            if filled or size >= _SAMPLE_BYTES or time.perf_counter() - started > _SAMPLE_SECONDS:
                break
        batch = filled[0] if filled else encoder.take_batch()
        seconds = time.perf_counter() - started
        self._refuse_dna(batch.codes[:_DNA_SAMPLE])
        if chunk.fraction:
            self.estimated_residues = max(1, round(len(batch.codes) / chunk.fraction))
        return Sample(_fit_for_a_trial(batch), seconds / max(1, len(batch.codes)), self.estimated_residues)

    def batches(self, residues: int, most_targets: int, *, in_segments: bool = True) -> Iterator[Batch]:
        """Yield batches, each of which ends with the target that brings it to ``residues`` or to ``most_targets``."""
        longest = LONGEST_TARGET if in_segments else _NO_LIMIT
        encoder = fasta.Encoder(residues, most_targets, self._options.remove_gaps, longest)
        start = np.empty(0, np.uint8)
        long_names: dict[int, str] = {}
        for batch in self._encoded(encoder):
            if start.size < _DNA_SAMPLE:
                start = np.concatenate([start, batch.codes[: _DNA_SAMPLE - start.size]])
                if start.size == _DNA_SAMPLE or self.fraction == 1:
                    self._refuse_dna(start)
            if not isinstance(batch, Segments):
                yield batch
            elif len(batch):
                long_names[batch.target] = batch.header(0)[0]
                yield from _split(batch, encoder.residues, encoder.most_targets)
        if long_names:
            self.notes.append(
                f"Searched in segments, for being longer than HMMER's limit of {LONGEST_TARGET:,} residues: "
                f"{listed(list(long_names.values()))}. Such a sequence is cut at its stop codons, or else into "
                "windows. It has the score of its best segment, and its E-values allow for the number of segments."
            )
        if encoder.gaps_removed:
            self.notes.append(f"Removed {counted(encoder.gaps_removed, 'gap')} from {self.name}.")

    def _refuse_dna(self, codes: np.ndarray) -> None:
        if not self._options.assume_protein and formats.looks_like_dna(codes):
            raise InputError(
                f"{self.name} looks like DNA or RNA, in which a protein profile finds nothing. {_TRANSLATE} "
                "If it is protein, pass assume_protein=True (--assume-protein)."
            )

    def _encoded(self, encoder: fasta.Encoder) -> Iterator[Batch]:
        unread = self._unread or self._chunks()
        self._unread = None
        before = 0.0
        for text, after in itertools.chain(self._read_early, unread, [(b"\n", 1.0)]):
            for batch, position in self._scanned(encoder, text):
                if self.estimated_residues:
                    self.fraction = min(_ALMOST_ALL, before + (after - before) * position / len(text))
                yield batch
            before = after
        self.fraction = 1.0
        yield encoder.take_batch()

    def _scanned(self, encoder: fasta.Encoder, text: bytes) -> Iterator[tuple[Batch, int]]:
        """Encode the text, and yield each batch that it fills with the position that has been reached."""
        stop, position = encoder.scan(text, 0)
        while stop != fasta.NEEDS_TEXT:
            if stop == fasta.BATCH_FULL:
                yield encoder.take_batch(), position
            elif stop == fasta.TOO_LONG:
                yield from zip(encoder.cut_long_record(), itertools.repeat(position))
            else:
                raise self._refusal(stop, encoder, text[position : position + 4])
            stop, position = encoder.scan(text, position)

    def _refusal(self, stop: int, encoder: fasta.Encoder, upcoming: bytes) -> InputError:
        batch = encoder.take_batch()
        last = len(batch) - 1
        where = f"{self._place(encoder.line)}, record {encoder.first:,}"
        if stop == fasta.ENDLESS_HEADER:
            return InputError(f"{where} has a '>' line of over {formats.LONGEST_RECORD:,} bytes. Check its line ends.")
        if stop == fasta.NO_NAME:
            return InputError(f"{where} has no name. Put one straight after its '>'.")
        where += f" ({quoted(batch.header(last)[0])})"
        character = upcoming.decode(errors="replace")[0]
        remedy = (
            "If the sequences are aligned, drop their gaps with remove_gaps=True (--remove-gaps)."
            if character == "-"
            else "Remove it, or write X for an unknown residue."
        )
        return InputError(f"{where} holds {quoted(character)}, which is not a residue. {remedy}")

    def _chunks(self) -> Iterator[_Chunk]:
        """Yield the FASTA text from the first '>' on. A chunk may end anywhere."""
        raise NotImplementedError

    def _place(self, line: int) -> str:
        return self.name


class _FileReader(TargetReader):
    def __init__(self, stream: Stream, options: TargetOptions) -> None:
        self._stream = stream
        self._title = _title_of(stream)
        sample = stream.head[: 2**16]
        residue_share = len(re.sub(rb">[^\r\n]*|\s", b"", sample)) / len(sample)
        super().__init__(stream.name, int(residue_share * stream.estimated_size), options)
        if title := self._title.strip():
            self.notes.append(f"Skipped the text before the first '>' of {self.name}: {quoted(decoded(title))}.")

    def _chunks(self) -> Iterator[_Chunk]:
        blocks = self._stream.blocks
        for block in itertools.chain([next(blocks)[len(self._title) :]], blocks):
            yield _Chunk(block, self._stream.fraction)
        self.sha256 = self._stream.sha256

    def _place(self, line: int) -> str:
        skipped = formats.unix_lines(self._title).count(b"\n")
        return f"{self.name}, line {line + skipped:,}"


class _OtherFormatReader(TargetReader):
    def __init__(self, stream: Stream, format_name: str, options: TargetOptions) -> None:
        self._stream = stream
        self._format = format_name
        share = _RESIDUES_PER_BYTE.get(format_name, 0.5)
        super().__init__(stream.name, math.ceil(share * stream.estimated_size), options)

    def _chunks(self) -> Iterator[_Chunk]:
        records = records_of(easel.sequences(self._stream, self._format, not self._options.tformat))
        while group := list(itertools.islice(records, 1000)):
            yield _Chunk(b"".join(record.as_fasta() for record in group), self._stream.fraction)
        self.sha256 = self._stream.sha256


class _MemoryReader(TargetReader):
    def __init__(self, source: object, options: TargetOptions) -> None:
        self._items = as_collection(source)
        self._count = len(self._items) if isinstance(self._items, Sized) else 0
        super().__init__("the sequences", self._count * _TYPICAL_LENGTH, options)

    def _chunks(self) -> Iterator[_Chunk]:
        records = records_of(self._items)
        checksum = hashlib.sha256()
        done = 0
        renamed = 0
        while group := list(itertools.islice(records, 1000)):
            done += len(group)
            renamed += sum(record.renamed for record in group)
            text = b"".join(record.as_fasta() for record in group)
            checksum.update(text)
            yield _Chunk(text, done / self._count if self._count else 0.0)
        if not done:
            raise InputError("No sequences were given. An iterator that has been used is empty: make it again.")
        if renamed:
            self.notes.append(f"A name is one word, so blanks became '_' in {counted(renamed, 'name')}.")
        self.sha256 = checksum.hexdigest()


class _PackedReader(TargetReader):
    """Batches are views of the file. Only if the targets must lose gaps are they encoded again."""

    is_packed = True

    def __init__(self, database: PackedTargets, options: TargetOptions, threads: int) -> None:
        super().__init__(database.name, max(1, database.residues), dataclasses.replace(options, assume_protein=True))
        self._database = database
        self._threads = threads
        self.sha256 = database.sha256
        self._require_unchanged()

    def sample(self) -> Sample:
        start = next(_split(next(self._sections()), _SAMPLE_BYTES, _SAMPLE_BYTES // 64))
        return Sample(_fit_for_a_trial(start), 0.0, self.estimated_residues)

    def _encoded(self, encoder: fasta.Encoder) -> Iterator[Batch]:
        if self._options.remove_gaps and self._database._has_gaps:
            yield from super()._encoded(encoder)
            return
        done = 0
        for whole, section in zip(self._sections(), self._database._sections, strict=True):
            has_long = section.sizes.longest > encoder.longest
            long = np.flatnonzero(whole.lengths > encoder.longest).tolist() if has_long else []
            for batch in _around_long_targets(whole, long, encoder.residues, encoder.most_targets):
                done += len(batch.codes)
                self.fraction = min(1.0, done / self.estimated_residues)
                yield batch

    def _chunks(self) -> Iterator[_Chunk]:
        count = len(self._database)
        for whole in self._sections():
            for index, (start, end) in enumerate(whole.header_spans):
                letters = whole.residues(index).tobytes().translate(_AS_FASTA)
                yield _Chunk(b">%b\n%b\n" % (bytes(whole.headers[start:end]), letters), (whole.first + index) / count)

    def _sections(self) -> Iterator[Batch]:
        first = 0
        for section in self._database._sections:
            section.check(self._threads)
            yield section.batch(first)
            first += section.sizes.targets
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        if self._database._has_changed():
            raise InputError(f"{self.name} was written to after it had been opened. Open it again.")


def _around_long_targets(batch: Batch, long: list[int], residues: int, most_targets: int) -> Iterator[Batch]:
    """Yield the segments of the targets with the indices in ``long``, and the batches between them."""
    first = 0
    for row in [*long, len(batch)]:
        yield from _split(batch.part(first, row), residues, most_targets)
        if row < len(batch):
            cutter = Cutter(batch.first + row, bytes(batch.headers[slice(*batch.header_spans[row])]))
            yield from cutter.add(batch.residues(row))
            yield cutter.finish(batch.codes[:0])
        first = row + 1


def _fit_for_a_trial(batch: Batch) -> Batch:
    """If a target is too long to be searched whole, the first of its segments stand for the database."""
    if batch.lengths.max(initial=0) <= LONGEST_TARGET:
        return batch
    return Cutter(0, b"long").finish(batch.residues(int(batch.lengths.argmax()))[:RESIDUES_AT_ONCE])


def _split(batch: Batch, residues: int, most_targets: int) -> Iterator[Batch]:
    first = 0
    while first < len(batch):
        last = min(int(batch.starts.searchsorted(batch.starts[first] + residues)), first + most_targets, len(batch))
        yield batch.part(first, last)
        first = last


@contextlib.contextmanager
def open_targets(source: TargetSource, options: TargetOptions, threads: int | None = None) -> Iterator[TargetReader]:
    """Open a file (a path, "-" for standard input, or the content), a mapping of name to sequence, or records."""
    reader: TargetReader
    with contextlib.ExitStack() as cleanup:
        if isinstance(source := opened_if_packed(source, stays_on_card=False), PackedTargets):
            reader = _PackedReader(source, options, threads or host.usable_cores())
        elif is_path(source) or isinstance(source, bytes):
            stream = cleanup.enter_context(open_stream(path_or_content(source)))
            if stream.head.startswith(MAGIC):
                raise InputError(
                    f"{stream.name} is a packed database, which is mapped from disk and so can be neither compressed "
                    "nor piped. Give the path of the plain file."
                )
            name = options.tformat or easel.format_of(stream.head)
            reader = _FileReader(stream, options) if name == "fasta" else _OtherFormatReader(stream, name, options)
        else:
            reader = _MemoryReader(source, options)
        cleanup.callback(setattr, reader, "_unread", None)  # it refers back to its owner
        yield reader


def opened_if_packed(source: Any, *, stays_on_card: bool) -> TargetSource:
    return packed.opened(source, stays_on_card=stays_on_card) if packed.is_packed(source) else source


def read_queries(source: TargetSource, options: TargetOptions) -> tuple[list[Query], TargetReader]:
    """Read sequences to search with, in any form that targets take or as the bare letters of one.

    Empty ones are left out, as in HMMER. The reader is returned for its name, its checksum and its notes.
    """
    if isinstance(source, str) and isinstance(path_or_content(source), bytes) and _BARE_SEQUENCE.fullmatch(source):
        source = {"query": source}
    queries = []
    with open_targets(source, options) as reader:
        for batch in reader.batches(2**20, 2**14):
            for index in range(len(batch)):
                name, description = batch.header(index)
                if isinstance(batch, Segments):
                    raise InputError(
                        f"The query {quoted(name)} of {reader.name} is longer than {LONGEST_TARGET:,} residues, which "
                        "is the most for a profile. Split it into proteins, or remove it."
                    )
                residues = _LETTERS[batch.residues(index)].tobytes().decode()
                queries.append(Query(name, batch.accession(index), description, residues))
    empty = [query.name for query in queries if not query.residues]
    if len(empty) == len(queries):
        raise InputError(f"There are no residues in {reader.name}. Check the step that made it.")
    if empty:
        reader.notes.append(f"Skipped the queries without residues: {listed(empty)}.")
    return [query for query in queries if query.residues], reader


def can_be_read_again(source: TargetSource) -> bool:
    """Return False for standard input, a pipe or an iterator, which opening would consume."""
    if not (is_path(source) or isinstance(source, bytes)):
        return isinstance(source, PackedTargets) or isinstance(as_collection(source), Sized)
    source = path_or_content(source)
    if isinstance(source, bytes):
        return True
    path = as_path(source)
    with contextlib.suppress(OSError):  # which opening the file will report
        return not (source == "-" or path.parent in (Path("/dev"), Path("/dev/fd")) or path.is_fifo())
    return True


def _title_of(stream: Stream) -> bytes:
    """Return the text before the first record, or refuse the file if it is not FASTA."""
    kind = formats.kind_of(stream.head)
    if kind not in (file_types.FASTA, None):
        advice = {
            file_types.PROFILES: "The profiles and the sequences look swapped: the profiles come first.",
            file_types.ALIGNMENT: "To search its sequences, save them as FASTA, or give --tformat or --qformat.",
            file_types.FASTQ: "To search them, translate them to proteins first.",
        }.get(kind or "", "Give FASTA, or UniProt's or GenBank's format with nothing before the first record.")
        raise InputError(f"{stream.name} is not FASTA but {kind}. {advice}")
    first_record = re.search(rb"(?:\A|[\r\n])[ \t]*(>)", stream.head)
    if not first_record:
        raise formats.headerless(stream.name, "it starts with", stream.head.lstrip())
    title = stream.head[: first_record.start(1)]
    formats.refuse_stray_sequence(title, stream.name)
    return title
