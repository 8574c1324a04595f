"""Recognising a file's format from its start, so that the wrong file gets the right advice."""

import re

import numpy as np

from gpubio.hmmsearch.data.sequences import ALPHABET
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files.file_types import ALIGNMENT, FASTA, PROFILES, what_it_looks_like
from gpubio.runtime.files.streams import decoded

LONGEST_RECORD = 64_000_000
"""The most bytes in a FASTA header, a flat file's record or a profile's text. It bounds an endless one's memory."""

PROFILE_TEXT = re.compile(rb"^(?:\xef\xbb\xbf|[ \t])*(HMMER[23][/.])", re.MULTILINE)
PROFILE_BINARY = re.compile(rb"\A[\xb0-\xbf]\xed\xed\xe8")


def kind_of(head: bytes) -> str | None:
    """Name the format as ``what_it_looks_like`` does, but allow for a title before the data, and for damage."""
    if PROFILE_BINARY.match(head):
        return PROFILES
    head = unix_lines(head[: 2**16])
    first_record = re.search(rb"^[ \t]*>", head, re.MULTILINE)
    # What follows a FASTA header could be anything, but a FASTQ's qualities and a tar's content may look like one.
    before = head[: first_record.start()] if first_record else head
    if kind := what_it_looks_like(before):
        return kind
    if re.match(rb"\s*\d+ +\d+ *\n", before):  # PHYLIP
        return ALIGNMENT
    if PROFILE_TEXT.search(before):
        return PROFILES
    return FASTA if first_record else None


def refuse_stray_sequence(title: bytes, name: str) -> None:
    """Refuse a title that looks like a sequence without its header, since the title would be skipped."""
    for number, line in enumerate(unix_lines(title).split(b"\n"), 1):
        if re.fullmatch(rb"\s*-*[A-Za-z][A-Za-z*.-]{19,}\s*", line):
            raise headerless(name, f"line {number:,} is", line)


def headerless(name: str, place: str, text: bytes) -> InputError:
    found = quoted(decoded(unix_lines(text[:80]).partition(b"\n")[0]))
    return InputError(f"{name} is not FASTA: {place} {found}. Put a line such as '>name' before each sequence.")


def looks_like_dna(codes: np.ndarray) -> bool:
    counts = np.bincount(codes, minlength=len(ALPHABET))[[ALPHABET.index(letter) for letter in "ACGTUN"]]
    return bool(codes.size >= 20 and counts.sum() >= 0.9 * codes.size and np.count_nonzero(counts) >= 3)


def unix_lines(text: bytes) -> bytes:
    return text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
