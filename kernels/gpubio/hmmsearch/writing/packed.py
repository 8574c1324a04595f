"""Writing a packed database."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import isal_zlib

from gpubio.hmmsearch.data.packed import FORMAT_VERSION, MAGIC, PREFIX, Sizes, checksums_of
from gpubio.hmmsearch.data.sequences import ALPHABET, Batch
from gpubio.hmmsearch.reading.packed import is_packed
from gpubio.hmmsearch.reading.targets import TargetReader, TargetSource, can_be_read_again
from gpubio.runtime import VERSION
from gpubio.runtime.errors import InputError
from gpubio.runtime.files import atomic, inputs, output
from gpubio.runtime.files.paths import AnyPath, as_path, is_path
from gpubio.runtime.files.streams import path_or_content
from gpubio.runtime.jobs.job import Job

SUFFIX = ".pack"
# A section ends with the batch that brings it to one of these. A GPU takes it whole, and counts in it with 32 bits.
SECTION_RESIDUES = 2**30
SECTION_TARGETS = 2**22
SECTION_HEADER_BYTES = 2**29
_BATCHES_PER_SECTION = 64
_COMPRESSED = (".gz", ".bgz", ".bz2", ".xz", ".zst", ".zip")
_GAP_CODES = ALPHABET.index("-"), ALPHABET.index("~")


def destination(targets: TargetSource, out: AnyPath | None) -> Path:
    """Return the file to write, which by default lies beside the targets. Refuse one that cannot be written."""
    if out is None:
        if not (is_path(targets) and is_path(path_or_content(targets)) and can_be_read_again(targets)):
            raise InputError(
                "The targets are not a file, so the packed database has no place beside it. Give out (-o)."
            )
        plain = as_path(targets)
        out = Path(f"{plain.with_suffix('') if plain.suffix.lower() in _COMPRESSED else plain}{SUFFIX}")
        if out.exists() and not is_packed(out):
            raise InputError(f"{out} exists and is not a packed database. Move it, or give another name as out (-o).")
    output.check(out, None, inputs.at(targets))
    file = output.regular_file(out)
    if file is None or as_path(out).suffix.lower() in _COMPRESSED:
        raise InputError(f"Cannot write {out}: a packed database must be a file, and not a compressed one.")
    try:
        output.require_suffix(out, output.Format("a packed database", (SUFFIX,)))
    except InputError:
        raise InputError(f"Cannot write {out}: its suffix is that of another format. End it in {SUFFIX}.") from None
    return file


def write(job: Job, reader: TargetReader, path: Path) -> None:
    with atomic.replacing(path) as draft, draft.open("w+b") as file:
        file.write(bytes(PREFIX.size))
        sections = []
        section = _SectionWriter(file)
        has_gaps = False
        for batch in _batches(job, reader):
            section.add(batch)
            has_gaps = has_gaps or any((batch.codes == code).any() for code in _GAP_CODES)
            if section.is_full:
                sections.append(section.finish(job.threads.count))
                section = _SectionWriter(file)
        if section.targets:
            sections.append(section.finish(job.threads.count))
        source = {"name": reader.name, "sha256": reader.sha256}
        contents = {
            "gpubio_version": VERSION,
            "source": source,
            "notes": reader.notes,
            "has_gaps": has_gaps,
            "sections": sections,
        }
        text = json.dumps(contents).encode()
        prefix = PREFIX.pack(MAGIC, FORMAT_VERSION, isal_zlib.crc32(text), file.tell(), len(text))
        file.write(text)
        file.seek(0)
        file.write(prefix)


def _batches(job: Job, reader: TargetReader) -> Iterator[Batch]:
    limits = SECTION_RESIDUES // _BATCHES_PER_SECTION, SECTION_TARGETS // _BATCHES_PER_SECTION
    for batch in reader.batches(*limits, in_segments=False):
        job.report(reader.fraction)
        if len(batch):
            yield batch


class _SectionWriter:
    """The residues go straight to the file. The smaller arrays wait in memory, and follow them."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._start = file.tell()
        self._lengths: list[np.ndarray] = []
        self._header_lengths: list[np.ndarray] = []
        self._headers = bytearray()
        self._residues = 0
        self.targets = 0

    def add(self, batch: Batch) -> None:
        spans = batch.header_spans
        self._file.write(batch.codes.data)
        self._lengths.append(batch.lengths)
        self._header_lengths.append(spans[:, 1] - spans[:, 0])
        self._headers += memoryview(batch.headers)[spans[0, 0] : spans[-1, 1]]  # type: ignore[arg-type]
        self._residues += len(batch.codes)
        self.targets += len(batch)

    @property
    def is_full(self) -> bool:
        return (
            self._residues >= SECTION_RESIDUES
            or self.targets >= SECTION_TARGETS
            or len(self._headers) >= SECTION_HEADER_BYTES
        )

    def finish(self, threads: int) -> dict[str, Any]:
        """Write the other arrays, and return the section's entry in the table of contents."""
        lengths = np.concatenate(self._lengths)
        sizes = Sizes(self.targets, self._residues, len(self._headers), int(lengths.max()))
        file = self._file
        file.write(bytes(sizes.array_bytes[0] - self._residues))
        for array in (_starts_of(lengths), lengths, _starts_of(np.concatenate(self._header_lengths))):
            file.write(array.astype("<i8").data)
        file.write(self._headers)
        file.write(bytes(sizes.array_bytes[-1] - len(self._headers)))
        file.flush()
        written = np.memmap(file, np.uint8, "r", self._start, sum(sizes.array_bytes))
        return sizes._asdict() | {"checksums": checksums_of(written, threads)}


def _starts_of(lengths: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(lengths))
