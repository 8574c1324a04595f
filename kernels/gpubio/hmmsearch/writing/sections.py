"""What HMMER's formats have in common: a section for each query, a note of their origin, and padded columns."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpubio.hmmsearch.method.selection import Columns, Selection
from gpubio.hmmsearch.writing.printf import Texts
from gpubio.runtime.files.runs import Run

HMMER_VERSION = "3.4"
HMMER_RELEASE = f"{HMMER_VERSION} (Aug 2023)"
DEFAULT_WIDTH = 120


class Program(NamedTuple):
    """One of HMMER's programs, and the words in which its report differs from the others'."""

    name: str
    purpose: str
    query: tuple[str, str]
    """The role of the input that holds the queries, and its label in the banner."""
    database: tuple[str, str]
    length_label: str

    @property
    def builds_profiles(self) -> bool:
        return self.query[0] == "queries"


_PROGRAMS = [
    Program(
        "hmmsearch",
        "search profile(s) against a sequence database",
        ("profiles", "query HMM file"),
        ("targets", "target sequence database"),
        "M",
    ),
    Program(
        "hmmscan",
        "search sequence(s) against a profile database",
        ("targets", "query sequence file"),
        ("profiles", "target HMM database"),
        "L",
    ),
    Program(
        "phmmer",
        "search a protein sequence against a protein database",
        ("queries", "query sequence file"),
        ("targets", "target sequence database"),
        "L",
    ),
    Program(
        "jackhmmer",
        "iteratively search a protein sequence against a protein database",
        ("queries", "query sequence file"),
        ("targets", "target sequence database"),
        "L",
    ),
]


class CommandLine(NamedTuple):
    """The command that ran a search, which the reports repeat."""

    text: str
    paths: Mapping[str, str]
    """The inputs and the outputs as they were typed, by role: "profiles", "targets", "report", "tblout" and so on."""
    cpu: int | None


NO_COMMAND = CommandLine("gpubio.hmmsearch", {}, None)


class Provenance(NamedTuple):
    run: Run
    command: CommandLine

    @property
    def program(self) -> Program:
        name = self.run.parameters.get("program", "hmmsearch")
        return next(program for program in _PROGRAMS if program.name == name)

    def input_path(self, role: str) -> str:
        return one_line(self.command.paths.get(role) or self.run.inputs.get(role, {}).get("name", "-"))


class Layout(NamedTuple):
    alignments: bool
    width: int
    """The width of a line, or 0 for no limit."""
    accessions: bool

    def label(self, name: str, accession: str) -> str:
        return accession if self.accessions and accession else name


class Section(NamedTuple):
    """One query's part of a report."""

    number: int
    name: str
    accession: str
    description: str
    length: int
    longest_name: int
    """The length of the longest name among the hits that HMMER would have stored."""
    longest_accession: int
    longest_accession_or_name: int


def sections(selection: Selection) -> list[Section]:
    queries = selection.queries
    stored = np.flatnonzero(selection.stored())
    hits = hit_labels(selection, stored)
    names, accessions = (byte_lengths(hits[key]) for key in ("hit", "hit_accession"))
    longest = np.zeros((3, len(queries)), np.int64)
    for row, lengths in zip(longest, (names, accessions, np.where(accessions, accessions, names)), strict=True):
        np.maximum.at(row, hits["query_index"], lengths)
    about = (queries[name].tolist() for name in ("name", "accession", "description", "length"))
    return list(map(Section, range(len(queries)), *about, *longest.tolist()))


def hit_labels(selection: Selection, pairs: np.ndarray) -> Columns:
    """Describe what the query of each of these pairs has found: a sequence, or in a scan a profile."""
    raw = selection.raw
    table, rows = (raw.profiles, raw.pairs["profile"][pairs]) if selection.is_scan else (raw.pairs, pairs)
    about = {f"hit_{name}": table[name][rows] for name in ("accession", "description", "length")}
    return {"query_index": selection.query_of_pair[pairs], "hit": table["name"][rows], **about}


def hit_table(selection: Selection) -> Columns:
    return selection.hit_columns() | hit_labels(selection, selection.pair_rows)


def domain_table(selection: Selection) -> Columns:
    return selection.domain_columns() | hit_labels(selection, selection.raw.pair_of_domain[selection.domain_rows])


class Lines:
    """Gives the lines of a table that is sorted by query, a section at a time. Every section must be taken in turn."""

    def __init__(self, selection: Selection, table: Columns, lines: Iterator[str]) -> None:
        self._lines = lines
        self._bounds = np.searchsorted(table["query_index"], np.arange(len(selection.queries) + 1)).tolist()

    def rows(self, section: Section) -> slice:
        return slice(*self._bounds[section.number : section.number + 2])

    def of(self, section: Section) -> list[str]:
        return list(itertools.islice(self._lines, self._bounds[section.number + 1] - self._bounds[section.number]))


def for_each_row(table: Columns, of_sections: Sequence[Any], dtype: type = int) -> np.ndarray:
    """Give each row the value of its section."""
    return np.array(of_sections, dtype)[table["query_index"]]


def one_line(text: str) -> str:
    """Replace line breaks, since one in a path would end a comment."""
    return " ".join(text.splitlines())


def byte_length(text: str) -> int:
    """hmmsearch measures its columns in bytes, not in characters."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def byte_lengths(texts: np.ndarray) -> np.ndarray:
    return np.diff(Texts.of(texts.tolist()).starts)


def pad_right(text: str, width: int) -> str:
    return text + " " * (width - byte_length(text))
