"""What PLINK's formats have in common: six columns for each person, and a list of the SNPs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpubio.epistasis.reading.columns import Column
from gpubio.epistasis.reading.samples import sample_names
from gpubio.epistasis.reading.source import Source, check_room
from gpubio.epistasis.reading.variants import chromosome_numbers, sex_linked, unique_snps
from gpubio.runtime.errors import InputError, counted, quoted
from gpubio.runtime.files.text import read_file

_QUOTED_WORD = re.compile(r'(?<!\S)"([^"\s]+)"(?!\S)')
_QUOTED_LINE = re.compile(r'\s*"([^"\s][^"]*)"\s*')


@dataclass(frozen=True)
class SnpList:
    """The columns of a .bim or .map file."""

    chromosomes: list[str]
    ids: list[str]
    positions: list[str]
    alleles: list[list[str]]

    def included(self, notes: list[str]) -> np.ndarray:
        """Mark the SNPs to read. As in PLINK, a SNP with a negative position is left out."""
        kept = np.ones(len(self.ids), bool)
        if "-" in "".join(self.positions):
            kept[:] = [position[0] != "-" for position in self.positions]
            notes.append(f"Left out for a negative position: {counted(int((~kept).sum()), 'SNP')}.")
        return kept

    def names(self, kept: np.ndarray, notes: list[str]) -> tuple[list[str], list[str]]:
        """Return the names and the chromosomes of the SNPs that ``kept`` marks."""
        columns = [self.ids, self.chromosomes, self.positions]
        if not kept.all():
            columns = [np.array(column, object)[kept].tolist() for column in columns]
        return unique_snps(columns[0], columns[1], columns[2], notes), columns[1]


def read_snp_list(path: Path, *, with_alleles: bool) -> SnpList:
    columns, lines = read_fields(path, (6, 5) if with_alleles else (4, 3, 6))
    position_at = 3 if len(columns) % 2 == 0 else 2  # the genetic distance is optional
    if not "".join(columns[position_at]).isdigit():
        for line, position in zip(lines, columns[position_at], strict=True):
            if not re.fullmatch(r"-?\d[\d.]*(e\+?\d+)?", position, re.I):
                raise InputError(
                    f"{path.name}, line {line}: the position is {quoted(position)}. Give a number, and no header."
                )
    return SnpList(columns[0], columns[1], columns[position_at], columns[position_at + 1 :])


def unquoted(line: str) -> str:
    """Remove the quotes that R puts around each word, or that a spreadsheet puts around a whole line."""
    if '"' not in line:
        return line
    return whole[1] if (whole := _QUOTED_LINE.fullmatch(line)) else _QUOTED_WORD.sub(r"\1", line)


def read_fields(path: Path, widths: Sequence[int]) -> tuple[list[list[str]], list[int]]:
    """Return the columns of a file that has no header and is separated by white space, and each row's line."""
    cells: list[str] = []
    lines: list[int] = []
    for number, line in enumerate(read_file(path).lines(), 1):
        if (fields := unquoted(line).split()) and fields[0][0] != "#":
            if len(fields) not in widths:
                raise InputError(
                    f"{path.name}, line {number}: {counted(len(fields), 'field')}, but there should be {widths[0]}. "
                    "Part them by spaces or tabs, and put no spaces in IDs."
                )
            widths = (len(fields),)
            cells += fields
            lines.append(number)
    if not lines:
        raise InputError(f"{path.name} holds only comments.")
    return [cells[column :: widths[0]] for column in range(widths[0])], lines


def plink_source(
    name: str,
    people_file: str,
    people: Sequence[Sequence[str]],
    lines: list[int],
    snps: tuple[list[str], list[str] | None],
    packed: np.ndarray,
    levels: Callable[[int], Sequence[str]],
    notes: list[str],
) -> Source:
    """``people`` holds the six columns from FID to PHENOTYPE. ``snps`` holds the names and the chromosomes."""
    if not snps[0]:
        raise InputError(f"{name} has no SNP that can be used. {' '.join(notes)}".strip())

    def column(heading: str, cells: Sequence[str]) -> Column:
        origin = f"{people_file}, {heading.lower()}"
        return Column(
            heading, origin, np.array(cells, object), lambda row: f"{origin} on line {lines[row]}", from_plink=True
        )

    families = list(zip(people[0], people[1], strict=True))
    source = Source(name, snps[0], sample_names(families), packed, levels, notes=notes)
    if snps[1] is not None:
        source.chromosomes = chromosome_numbers(snps[1])
        source.sex_linked = sex_linked(snps[1])
    source.families = families
    source.status = column("PHENOTYPE", people[5])
    sex = column("SEX", ["NA" if cell == "0" else cell for cell in people[4]])
    source.columns = {"SEX": sex, "PHENOTYPE": source.status}
    return source


class SampleRows:
    """Collects the rows of a .ped or .raw file, and packs each person's calls as they come."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.people: list[list[str]] = []
        self.lines: list[int] = []
        self._rows: list[np.ndarray] = []

    def add(self, line: int, person: list[str], codes: np.ndarray) -> None:
        slot = len(self.people) % 4
        if slot:
            self._rows[-1] |= codes << 2 * slot
        else:
            if len(self._rows) % 16 == 15:
                check_room(self.name, len(self.people) // 2, len(codes))  # the rows so far are held already
            self._rows.append(codes.copy())
        self.people.append(person)
        self.lines.append(line)

    def take_packed(self) -> np.ndarray:
        if not self.people:
            raise InputError(f"{self.name} holds no samples.")
        rows = self._rows
        self._rows = []
        return np.stack(rows)

    def columns(self) -> list[tuple[str, ...]]:
        return list(zip(*self.people, strict=True))
