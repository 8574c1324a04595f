"""What lies beside a reference's FASTA file: its list of ALT contigs, our index of it, and BWA's."""

import dataclasses
import hashlib
import os
from pathlib import Path

import numpy as np

from gpubio.align.data.genome import Genome
from gpubio.align.options.reading import AltOptions
from gpubio.runtime.errors import InputError, listed
from gpubio.runtime.files import stored
from gpubio.runtime.files.paths import AnyPath, as_path, is_path, open_file
from gpubio.runtime.files.streams import open_stream

INDEX_SUFFIX = ".gpubio"
LONGEST_ALT_FILE = 2**30
_BWA_INFIXES = (".64", "")  # in the order in which bwa tries them


def _beside(reference: object, *suffixes: str) -> Path | None:
    """Return the first of these names that exists."""
    if not is_path(reference) or reference == "-":
        return None
    # Unlike pathlib, os.path takes text that is too long for a name.
    found = (os.fspath(reference) + suffix for suffix in suffixes)
    return next((as_path(name) for name in found if os.path.exists(name)), None)  # noqa: PTH110


def alt_file(reference: object, options: AltOptions) -> AnyPath | None:
    if options.ignore_alt:
        return None
    beside = _beside(reference, *(f"{infix}.alt" for infix in _BWA_INFIXES))
    return options.alt or (beside if beside and beside.stat().st_size else None)


def with_alt_contigs(genome: Genome, file: AnyPath | None, options: AltOptions) -> Genome:
    """Return the genome with the ALT contigs that a file names. Without a file, it keeps those that it has.

    The file has a name at the start of each line. BWA's is SAM, whose other columns only its post-processing reads.
    """
    if file is None:
        return dataclasses.replace(genome, alt_contigs=()) if options.ignore_alt else genome
    with open_stream(file) as stream:
        lines = stream.whole(LONGEST_ALT_FILE, "for a list of ALT contigs").decode().splitlines()
    names = dict.fromkeys(line.split(maxsplit=1)[0] for line in lines if line.strip() and not line.startswith("@"))
    numbers = tuple(number for number, name in enumerate(genome.names) if name in names)
    if len(numbers) == len(genome.names):
        raise InputError(f"{stream.name} names every sequence of {genome.name} as an ALT contig. List only those.")
    if options.alt and not numbers:
        found = f"It has {listed(list(names), 3)}." if names else "It has only header lines."
        raise InputError(f"{stream.name} names no sequence of {genome.name} as an ALT contig. {found}")
    return dataclasses.replace(genome, alt_contigs=numbers)


def index_beside(reference: object) -> Path | None:
    return _beside(reference, INDEX_SUFFIX)


def bwa_bases(reference: object) -> Path | None:
    """Return the .pac file of BWA's index, if the reference is that index's prefix and no file itself."""
    return None if _beside(reference, "") else _beside(reference, *(f"{infix}.pac" for infix in _BWA_INFIXES))


def bwa_files(reference: object) -> list[Path]:
    """Return the files of BWA's index that are read in place of the reference, if any."""
    pac = bwa_bases(reference)
    return [pac.with_suffix(suffix) for suffix in (".pac", ".ann", ".amb")] if pac else []


def source_file(reference: object) -> Path | None:
    """Return the regular file that holds the reference's bases."""
    file = bwa_bases(reference) or _beside(reference, "")
    return file if file and file.is_file() else None


def stamp_of(file: Path | None) -> list[int] | None:
    """Return what shows at a glance that a file has not changed."""
    return None if file is None else [file.stat().st_size, file.stat().st_mtime_ns]


def sha256_of(file: Path) -> str:
    with open_file(file) as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def bwa_sequences(pac: Path) -> dict[str, np.ndarray]:
    """Return the sequences of an index of bwa or bwa-mem2, as arrays of letters.

    .pac has four bases in each byte, .ann the names and lengths, and .amb the runs of other letters.
    """
    with stored.reporting_damage(f"BWA's index {pac.with_suffix('')}", "Give the FASTA file."):
        about = pac.with_suffix(".ann").read_text("latin-1").splitlines()
        total, count = map(int, about[0].split()[:2])
        packed = np.fromfile(pac, np.uint8)
        if len(packed) != total // 4 + 2 or len(about) != 1 + 2 * count:
            raise ValueError("its files do not fit each other")
        fours = np.frombuffer(b"ACGT", np.uint8)[np.arange(256)[:, None] >> [6, 4, 2, 0] & 3]
        letters = np.ascontiguousarray(fours).view(np.uint32)[packed, 0].view(np.uint8)
        for line in pac.with_suffix(".amb").read_text("latin-1").splitlines()[1:]:
            start, length, letter = line.split()
            letters[int(start) :][: int(length)] = ord(letter)
        spans = ([int(number) for number in line.split()[:2]] for line in about[2::2])
        sequences = {line.split()[1]: letters[at:][:size] for line, (at, size) in zip(about[1::2], spans, strict=True)}
        if len(sequences) != count:
            raise ValueError("two of its sequences have one name")
    return sequences
