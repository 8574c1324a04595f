"""What all reports share: they go through the profiles in order, and say where they came from."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpubio.hmmsearch.method.selection import Columns, Selection
from gpubio.runtime.files.runs import Run

HMMER_VERSION = "3.4"
HMMER_RELEASE = f"{HMMER_VERSION} (Aug 2023)"


@dataclass(frozen=True)
class Origin:
    """A search, and the command that asked for it if there was one."""

    run: Run
    command: str = "gpubio.hmmsearch.search"
    flags: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The paths of the inputs and outputs as they were typed, and --cpu."""

    def path(self, role: str) -> str:
        return one_line(self.flags.get(role) or self.run.inputs.get(role, {}).get("name", "-"))


class Section(NamedTuple):
    number: int
    name: str
    accession: str
    description: str
    length: int
    longest_name: int
    """Among the targets that hmmsearch would have stored."""


def sections(selection: Selection) -> Iterator[Section]:
    profiles = selection.candidates.profiles
    pairs = selection.candidates.pairs
    stored = selection.stored()
    longest = np.zeros(len(profiles), np.int64)
    np.maximum.at(longest, pairs["profile"][stored], np.fromiter(map(size, pairs["name"][stored]), np.int64))
    about = (profiles[name].tolist() for name in ("name", "accession", "description", "length"))
    return map(Section, range(len(profiles)), *about, longest.tolist())


class Rows:
    """Some columns of a table that is sorted by profile, as tuples for one profile at a time."""

    def __init__(self, selection: Selection, columns: Columns, names: str) -> None:
        self._columns = [columns[name] for name in names.split()]
        numbers = np.arange(len(selection.candidates.profiles) + 1)
        self._bounds = np.searchsorted(columns["profile_index"], numbers).tolist()

    def of(self, section: Section) -> list[tuple[Any, ...]]:
        first, last = self._bounds[section.number : section.number + 2]
        return list(zip(*(c[first:last].tolist() for c in self._columns), strict=True)) if last > first else []


def one_line(text: str) -> str:
    """A line break in a path would end a comment."""
    return " ".join(text.splitlines())


def size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def left(text: str, width: int) -> str:
    return text + " " * (width - size(text))


def right(text: str, width: int) -> str:
    return " " * (width - size(text)) + text


def shortened(text: str, width: int) -> str:
    """A character is never cut in two."""
    return text[:width] if text.isascii() else text.encode(errors="replace")[:width].decode(errors="ignore")
