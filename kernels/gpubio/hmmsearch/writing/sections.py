"""What HMMER's formats have in common: a section for each profile, a note of their origin, and padded columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpubio.hmmsearch.method.selection import Columns, Selection
from gpubio.runtime.files.runs import Run

HMMER_VERSION = "3.4"
HMMER_RELEASE = f"{HMMER_VERSION} (Aug 2023)"


class CommandLine(NamedTuple):
    """The command that ran a search, which the reports repeat."""

    text: str
    paths: Mapping[str, str]
    """The inputs and the outputs as they were typed, by role: "profiles", "targets", "report", "tblout" and so on."""
    cpu: int | None


NO_COMMAND = CommandLine("gpubio.hmmsearch.search", {}, None)


class Provenance(NamedTuple):
    run: Run
    command: CommandLine

    def input_path(self, role: str) -> str:
        return one_line(self.command.paths.get(role) or self.run.inputs.get(role, {}).get("name", "-"))


class Section(NamedTuple):
    """One profile's part of a report."""

    number: int
    name: str
    accession: str
    description: str
    length: int
    longest_name: int
    """The length of the longest name among the targets that hmmsearch would have stored."""


def sections(selection: Selection) -> Iterator[Section]:
    profiles = selection.raw.profiles
    pairs = selection.raw.pairs
    stored = selection.stored()
    longest = np.zeros(len(profiles), np.int64)
    np.maximum.at(longest, pairs["profile"][stored], np.fromiter(map(byte_length, pairs["name"][stored]), np.int64))
    about = (profiles[name].tolist() for name in ("name", "accession", "description", "length"))
    return map(Section, range(len(profiles)), *about, longest.tolist())


class Rows:
    """Gives the rows of a table that is sorted by profile, as tuples of the named columns, a section at a time."""

    def __init__(self, selection: Selection, columns: Columns, names: Sequence[str]) -> None:
        self._columns = [columns[name] for name in names]
        numbers = np.arange(len(selection.raw.profiles) + 1)
        self._bounds = np.searchsorted(columns["profile_index"], numbers).tolist()

    def of(self, section: Section) -> list[tuple[Any, ...]]:
        first, last = self._bounds[section.number : section.number + 2]
        if first == last:
            return []
        return list(zip(*(column[first:last].tolist() for column in self._columns), strict=True))


def one_line(text: str) -> str:
    """Replace line breaks, since one in a path would end a comment."""
    return " ".join(text.splitlines())


def byte_length(text: str) -> int:
    """hmmsearch measures its columns in bytes, not in characters."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def pad_right(text: str, width: int) -> str:
    return text + " " * (width - byte_length(text))


def pad_left(text: str, width: int) -> str:
    return " " * (width - byte_length(text)) + text


def shortened(text: str, width: int) -> str:
    """Cut the text to this many bytes, without cutting a character in two."""
    return text[:width] if text.isascii() else text.encode(errors="replace")[:width].decode(errors="ignore")
