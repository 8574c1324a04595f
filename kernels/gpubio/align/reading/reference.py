"""Reading a genome from FASTA, or from sequences in memory."""

import collections
import dataclasses
import hashlib
import itertools
import os
import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from gpubio.align.data.genome import (
    LONGEST_SEQUENCE,
    MARGIN,
    MOST_PLACES,
    SPACER,
    Genome,
    mark_margins,
    room_for,
    rows_for,
    starts_of,
)
from gpubio.align.data.planes import PLANES
from gpubio.align.reading.beside_reference import bwa_bases, bwa_sequences, sha256_of
from gpubio.align.reading.fasta import FastaReader, Packer, check_format, too_long
from gpubio.align.reading.letters import SPARE
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.files.paths import AnyPath, as_path, is_path
from gpubio.runtime.files.streams import Stream, open_stream, path_or_content
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.notes import warning

PIECE = 2**19
"""The number of letters that are packed and hashed at once, while they are in the cache. It is a multiple of 64."""
IN_MEMORY = "the reference"

AnyReference = AnyPath | bytes | Mapping[str, str | bytes | np.ndarray]


def read_genome(job: Job, source: AnyReference) -> Genome:
    """Read a path, "-" or FASTA text, the prefix of BWA's index, or a mapping of names to sequences.

    Those may be strings, bytes or uint8 arrays of letters.
    """
    if pac := bwa_bases(source):
        genome = _from_mapping(job, bwa_sequences(pac))
        return dataclasses.replace(genome, name=pac.stem, sha256=sha256_of(pac))
    if isinstance(source, Mapping):
        return _from_mapping(job, source)
    with _open_fasta(source) as stream:
        fasta = FastaReader(job, stream)
        fasta.read()
        lengths = fasta.lengths
        notes = check_sequences(stream.name, fasta.names, lengths)
        return _genome(fasta.names, lengths, fasta.planes, fasta.packer, fasta.md5s, stream.name, stream.sha256, notes)


def checked_letters(name: str, sequence: Any) -> str | bytes | np.ndarray:
    """Check the type of a sequence that was given in memory. Its letters are not looked at."""
    if isinstance(sequence, np.ndarray) and sequence.ndim == 1 and sequence.dtype in (np.uint8, "S1"):
        return sequence.view(np.uint8)
    if isinstance(sequence, str | bytes):
        return sequence
    if isinstance(sequence, bytearray):
        return np.frombuffer(sequence, np.uint8)
    raise InputError(
        f"In {IN_MEMORY}, {quoted(name)} is a {type(sequence).__name__}. "
        "Give a string, bytes or a flat uint8 array of letters."
    )


def as_array(letters: str | bytes | np.ndarray) -> np.ndarray:
    if isinstance(letters, np.ndarray):
        return letters
    return np.frombuffer(letters.encode("ascii", "replace") if isinstance(letters, str) else letters, np.uint8)


def _from_mapping(job: Job, source: Mapping[str, Any]) -> Genome:
    names = list(map(str, source))
    sequences = list(map(checked_letters, names, source.values()))
    lengths = np.fromiter(map(len, sequences), np.int64, len(names))
    notes = check_sequences(IN_MEMORY, names, lengths)
    starts = starts_of(lengths)
    planes = np.empty((rows_for(int(starts[-1]) - SPACER), PLANES), np.uint64)
    mark_margins(planes)
    packer = Packer(IN_MEMORY, names)
    md5s = [""] * len(names)

    def pack_long(number: int) -> None:
        md5 = hashlib.md5(usedforsecurity=False)
        letters = np.empty(PIECE + SPARE, np.uint8)
        for done in range(0, lengths[number], PIECE):
            piece = as_array(sequences[number][done : done + PIECE])
            letters[: len(piece)] = piece
            packer.pack(letters, np.array([[0, len(piece), starts[number] + done, number, done]], np.int64), planes)
            md5.update(letters[: len(piece)].data)
        md5s[number] = md5.hexdigest()

    def pack_short(first: int, last: int) -> None:
        letters = np.concatenate([*map(as_array, sequences[first:last]), np.zeros(SPARE, np.uint8)])
        sizes = lengths[first:last]
        numbers = np.arange(first, last)
        bounds = np.append(0, np.cumsum(sizes))
        view = letters.data
        packer.pack(letters, np.column_stack([bounds[:-1], sizes, starts[first:last], numbers, 0 * sizes]), planes)
        spans = itertools.pairwise(bounds.tolist())
        md5s[first:last] = [hashlib.md5(view[start:end], usedforsecurity=False).hexdigest() for start, end in spans]

    def pack(group: int, _: int) -> None:
        first, last = groups[group]
        if lengths[first] > PIECE:
            pack_long(first)
        else:
            pack_short(first, last)

    groups = _groups(starts, lengths)
    job.threads.for_ranges(pack, len(groups), 1, measure=True)
    sha256 = hashlib.sha256("".join(map("{}\t{}\n".format, names, md5s)).encode()).hexdigest()
    return _genome(names, lengths, planes, packer, md5s, IN_MEMORY, sha256, notes)


def _groups(starts: np.ndarray, lengths: np.ndarray) -> list[tuple[int, int]]:
    """Group the sequences for threads: each long one alone, and short ones together.

    The longest come first, since the work of one MD5 cannot be divided.
    """
    is_first = (np.diff(starts[:-1] // PIECE, prepend=-1) > 0) | (lengths > PIECE)
    bounds = [*np.flatnonzero(is_first).tolist(), len(lengths)]
    return sorted(itertools.pairwise(bounds), key=lambda group: -max(lengths[group[0]], PIECE))


def _genome(
    names: list[str],
    lengths: np.ndarray,
    planes: np.ndarray,
    packer: Packer,
    md5s: list[str],
    name: str,
    sha256: str,
    notes: list[str],
) -> Genome:
    starts = starts_of(lengths)[:-1]
    ambiguous = packer.ambiguous()
    for array in (lengths, starts, planes, ambiguous):
        array.flags.writeable = False
    if packer.has_uracil:
        notes = [*notes, f"U in {name} was read as T."]
    return Genome(names, lengths, starts, planes, ambiguous, md5s, name, sha256, notes)


def check_sequences(source_name: str, names: list[str], lengths: np.ndarray) -> list[str]:
    """Refuse names and lengths that SAM or an index cannot hold. Returns notes on doubtful names."""
    if not names:
        raise InputError(f"There are no sequences in {source_name}.")
    if not all(names):
        raise InputError(f"{source_name}, sequence {names.index('') + 1:,} has no name. Give it one.")
    if len(set(names)) < len(names):
        repeated = [name for name, count in collections.Counter(names).items() if count > 1]
        raise InputError(
            f"{source_name} has more than one sequence named {listed(repeated)}. Names end at the first space; "
            "make them differ."
        )
    joined = "".join(names)
    if re.search(r"[^!-~]", joined) or any(name[0] in "*=" for name in names):
        name = next(name for name in names if re.search(r"[^!-~]|^[*=]", name))
        raise InputError(
            f"{source_name} has a sequence named {quoted(name)}, which SAM forbids. "
            "Use ASCII without spaces, and do not start with '*' or '='."
        )
    if lengths.min() == 0:
        raise InputError(f"{source_name}, sequence {quoted(names[lengths.argmin()])} has no bases. Remove it.")
    if lengths.max() > LONGEST_SEQUENCE:
        raise too_long(source_name, names[lengths.argmax()])
    if room_for(lengths).sum() + 2 * MARGIN > MOST_PLACES:
        raise InputError(f"{source_name} has over {MOST_PLACES / 1e9:.0f} Gb, which an index cannot hold. Split it.")
    # SAM forbids these too, but real references have them, and samtools and bwa take them.
    punctuation = re.compile(r"""[\\,"'`()\[\]{}<>]""")
    if not punctuation.search(joined):
        return []
    return [
        warning(
            f"{source_name} has names with commas, quotes, brackets or backslashes, which strict readers of SAM, such "
            f"as Picard and GATK, refuse: {listed([name for name in names if punctuation.search(name)], 3)}."
        )
    ]


def is_read_once(source: object) -> bool:
    """Whether the source is standard input, a pipe or an open descriptor, which cannot be read a second time."""
    if not is_path(source) or isinstance(path_or_content(source), bytes):
        return False
    path = as_path(source)
    is_pipe = os.path.exists(path) and path.is_fifo()  # noqa: PTH110 - unlike pathlib, it takes a name that is too long
    return is_pipe or source == "-" or path.parent in (Path("/dev"), Path("/dev/fd"))


def estimated_bases(source: AnyReference) -> int:
    """Judge a reference's size from the start of its file, which is checked to be FASTA. A pipe gives 0."""
    if isinstance(source, Mapping):
        return sum(len(checked_letters(str(name), letters)) for name, letters in source.items())
    if is_read_once(source):
        return 0
    if pac := bwa_bases(source):
        return 4 * pac.stat().st_size
    with _open_fasta(source) as stream:
        check_format(stream.head, stream.name)
        return max(len(stream.head), stream.estimated_size)


def _open_fasta(source: Any) -> AbstractContextManager[Stream]:
    if not is_path(source) and not isinstance(source, bytes):
        raise InputError(
            f"Cannot take a reference from a {type(source).__name__}. Give a path, or a dict of names and sequences."
        )
    return open_stream(path_or_content(source), IN_MEMORY)
