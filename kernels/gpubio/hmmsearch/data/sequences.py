"""Target sequences, in batches of residue codes."""

import dataclasses
import functools
import re
import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.files.streams import decoded
from gpubio.runtime.jobs.job import Job

ALPHABET = "ACDEFGHIKLMNPQRSTVWY-BJZOUX*~"
"""A residue's code is its index in this string, as in HMMER."""
AMINO_ACIDS = 20
CODES = len(ALPHABET)
_AMBIGUOUS = {"B": "DN", "J": "IL", "Z": "EQ", "O": "K", "U": "C", "X": ALPHABET[:AMINO_ACIDS]}
MEMBERS = np.array([[one in _AMBIGUOUS.get(code, code) for one in ALPHABET[:AMINO_ACIDS]] for code in ALPHABET])
"""For each code, which amino acids it may stand for."""
LONGEST_TARGET = 100_000  # HMMER's own limit
SPARE_BYTES = 16
"""On a device, this many bytes follow the residues of a batch, since kernels read ahead."""
BEFORE_ACCESSION = b"\0AC "
"""FASTA has no accessions. That of a record in another format ends its header, after these bytes."""

Indices = list[int] | np.ndarray | slice

_HEADER = re.compile(rb"[ \t]*([^\s\0]*)[ \t]*([^\x01\0]*)")  # NCBI joins the headers of equal sequences with ctrl-A


@dataclass(frozen=True, eq=False)
class Batch:
    """Consecutive targets of a database, including the empty ones."""

    first: int
    """The index of the first target in the database."""
    codes: np.ndarray
    """The residues of all the targets, end to end, as uint8."""
    starts: np.ndarray
    """Where each target begins in ``codes``, and where the last one ends, as int64."""
    headers: bytes | np.ndarray
    """The FASTA headers, end to end. They stay unparsed, since only those of hits are needed."""
    header_spans: np.ndarray
    """For each target, where its header begins and ends in ``headers``."""

    def __len__(self) -> int:
        return len(self.header_spans)

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    @functools.cached_property
    def checksum(self) -> int:
        """The CRC-32 by which a checkpoint recognises this batch."""
        of_residues = zlib.crc32(self.starts.data, zlib.crc32(self.codes.data))
        return zlib.crc32(ascii(self.headers_of(slice(None))).encode(), of_residues)

    def header(self, index: int) -> tuple[str, str]:
        """Return the name and the description of the target with this index in the batch."""
        return self.headers_of([index])[0]

    def accession(self, index: int) -> str:
        return self.accessions_of([index])[0]

    def headers_of(self, indices: Indices) -> list[tuple[str, str]]:
        matches: list[Any] = list(map(_HEADER.match, self._raw_headers(indices)))
        return [(decoded(fields[1]), decoded(fields[2])) for fields in matches]

    def accessions_of(self, indices: Indices) -> list[str]:
        return [decoded(header.partition(BEFORE_ACCESSION)[2]) for header in self._raw_headers(indices)]

    def _raw_headers(self, indices: Indices) -> list[bytes]:
        text = memoryview(self.headers)  # type: ignore[arg-type]
        return [text[start:end].tobytes() for start, end in self.header_spans[indices].tolist()]

    def residues(self, index: int) -> np.ndarray:
        return self.codes[self.starts[index] : self.starts[index + 1]]

    def fields(self) -> dict[str, Any]:
        """Return the arguments that make a plain batch of this one."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(Batch)}

    def on_device(self, job: Job) -> tuple[DeviceArray, DeviceArray]:
        """Return the residues and the starts, as a ``DeviceBatch`` has them."""
        codes = np.zeros(len(self.codes) + SPARE_BYTES, np.uint8)
        job.threads.copy(self.codes, codes[: len(self.codes)])
        return job.upload(codes), job.upload(self.starts.copy())  # Numba would compile anew for a read-only array

    def part(self, first: int, last: int) -> "Batch":
        """Return the targets from index ``first`` up to, but not including, ``last``."""
        if (first, last) == (0, len(self)):
            return self
        starts = self.starts[first : last + 1]
        codes = self.codes[starts[0] : starts[-1]]
        return Batch(self.first + first, codes, starts - starts[0], self.headers, self.header_spans[first:last])

    def take(self, indices: np.ndarray) -> "Batch":
        """Return the targets with these indices, numbered afresh from 0."""
        spans = zip(self.starts[indices].tolist(), self.starts[indices + 1].tolist(), strict=True)
        codes = np.concatenate([self.codes[:0], *(self.codes[start:end] for start, end in spans)])
        starts = np.append(0, np.cumsum(self.lengths[indices]))
        return Batch(0, codes, starts, self.headers, self.header_spans[indices])


@dataclass(frozen=True, eq=False)
class Segments(Batch):
    """Parts of one target of over ``LONGEST_TARGET`` residues, each of which is searched like a target of its own."""

    target: int
    """The index of that target in the database. ``first`` only numbers the segments."""
    offsets: np.ndarray
    """Where each segment begins in it."""
    is_window: np.ndarray
    """For each segment, whether it overlaps another, rather than reaching from one stop codon to the next."""

    def part(self, first: int, last: int) -> "Segments":
        rows = slice(first, last)
        plain = super().part(first, last).fields()
        return Segments(**plain, target=self.target, offsets=self.offsets[rows], is_window=self.is_window[rows])


class Query(NamedTuple):
    """A sequence to search with."""

    name: str
    accession: str
    description: str
    residues: str


class Sample(NamedTuple):
    """The start of a database, from which the time of a search is estimated."""

    batch: Batch
    seconds_per_residue: float
    """The time that reading took."""
    total_residues: int
    """An estimate for the whole database."""


class DeviceBatch(NamedTuple):
    """A batch as the filters' kernels take it."""

    codes: DeviceArray
    """The residues, followed by ``SPARE_BYTES``."""
    starts: DeviceArray
    longest_first: DeviceArray
    """The targets' indices in order of decreasing length."""
    msv_costs: DeviceArray
    """For each target, the int32 cost of leaving the flanking state (N, J or C), which depends on its length."""
    viterbi_costs: DeviceArray
    """The same cost in the units of the Viterbi filter."""


class Pairs(NamedTuple):
    """Pairs of a profile and a non-empty target, as int32 indices on the host. Kernels need them sorted by profile."""

    profiles: np.ndarray
    targets: np.ndarray

    def where(self, chosen: np.ndarray) -> "Pairs":
        return Pairs(self.profiles[chosen], self.targets[chosen])

    @classmethod
    def joined(cls, parts: list["Pairs"]) -> "Pairs":
        return cls(np.concatenate([part.profiles for part in parts]), np.concatenate([part.targets for part in parts]))
