"""PLINK's formats: .bed with .bim and .fam, .ped with .map, and .raw. All have the same six columns for each person."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from gpubio.epistasis.data.packing import MISSING
from gpubio.epistasis.reading.columns import Column
from gpubio.epistasis.reading.levels import COPIES, cell_value, genotype_names
from gpubio.epistasis.reading.samples import sample_names
from gpubio.epistasis.reading.source import Source, check_room
from gpubio.epistasis.reading.variants import chromosome_numbers, pack_by_snp, sex_linked, unique_snps
from gpubio.runtime.compute.threads import Threads
from gpubio.runtime.errors import InputError, counted, listed, quoted
from gpubio.runtime.files.text import read_file, stream_lines

_QUOTED_WORD = re.compile(r'(?<!\S)"([^"\s]+)"(?!\S)')
_QUOTED_LINE = re.compile(r'\s*"([^"\s][^"]*)"\s*')
CALLS_PER_CHUNK = 2**21
SNP_MAJOR = b"\x6c\x1b\x01"
SAMPLE_MAJOR = b"\x6c\x1b\x00"
NO_ALLELE = ("0", "N", ".", "?", "NA", "-9")
_RAW_HEADING = re.compile(r"(.*)_([^_]*?)(?:\(/([^(]*)\))?")  # with include-alt, rs1_A(/G)
_NO_CODE = 255
_CODE_OF_BYTE = np.full(256, _NO_CODE, np.uint8)
_CODE_OF_BYTE[list(b"012?")] = 0, 1, 2, MISSING


@dataclass(frozen=True)
class _SnpList:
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


def _read_snp_list(path: Path, *, with_alleles: bool) -> _SnpList:
    columns, lines = _read_fields(path, (6, 5) if with_alleles else (4, 3, 6))
    position_at = 3 if len(columns) % 2 == 0 else 2  # the genetic distance is optional
    if not "".join(columns[position_at]).isdigit():
        for line, position in zip(lines, columns[position_at], strict=True):
            if not re.fullmatch(r"-?\d[\d.]*(e\+?\d+)?", position, re.I):
                raise InputError(
                    f"{path.name}, line {line}: the position is {quoted(position)}. Give a number, and no header."
                )
    return _SnpList(columns[0], columns[1], columns[position_at], columns[position_at + 1 :])


def _unquoted(line: str) -> str:
    """Remove the quotes that R puts around each word, or that a spreadsheet puts around a whole line."""
    if '"' not in line:
        return line
    return whole[1] if (whole := _QUOTED_LINE.fullmatch(line)) else _QUOTED_WORD.sub(r"\1", line)


def _read_fields(path: Path, widths: Sequence[int]) -> tuple[list[list[str]], list[int]]:
    """Return the columns of a file that has no header and is separated by white space, and each row's line."""
    cells: list[str] = []
    lines: list[int] = []
    for number, line in enumerate(read_file(path).lines(), 1):
        if (fields := _unquoted(line).split()) and fields[0][0] != "#":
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


def _plink_source(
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


class _SampleRows:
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


def read_bed(threads: Threads, bed: Path, bim: Path, fam: Path) -> Source:
    """Read a binary .bed. The codes count the copies of A1, which is the allele in the fifth column of the .bim."""
    try:
        from bed_reader import open_bed
    except ImportError:
        raise InputError(f"Reading {bed.name} needs the bed-reader package: pip install bed-reader") from None
    notes: list[str] = []
    snp_list = _read_snp_list(bim, with_alleles=True)
    people, lines = _read_fields(fam, (6,))
    _check_bed_layout(bed, bim, fam, len(lines), len(snp_list.ids))
    kept = snp_list.included(notes)
    snps = np.flatnonzero(kept)
    check_room(bed.name, len(lines), len(snps))
    reader = open_bed(bed, iid_count=len(lines), sid_count=len(kept), skip_format_check=True)
    packed = np.empty((-(-len(lines) // 4), len(snps)), np.uint8)

    def read(first: int, last: int) -> None:
        # The reader holds the GIL, so only its own threads can share the work.
        calls = reader.read(np.s_[:, snps[first:last]], dtype="int8", order="F", num_threads=threads.count)
        packed[:, first:last] = pack_by_snp(calls.T)

    threads.for_ranges(read, len(snps), CALLS_PER_CHUNK // len(lines), measure=True)
    a1, a2 = snp_list.alleles
    names = snp_list.names(kept, notes)
    return _plink_source(
        bed.name,
        fam.name,
        people,
        lines,
        names,
        packed,
        lambda snp: genotype_names(a2[snps[snp]], a1[snps[snp]]),
        notes,
    )


def _check_bed_layout(bed: Path, bim: Path, fam: Path, samples: int, snps: int) -> None:
    try:
        with bed.open("rb") as file:
            magic = file.read(3)
            size = file.seek(0, 2)
    except OSError as error:
        raise InputError(f"Cannot read {bed}: {error.strerror}.") from None
    if magic.startswith(b"\x1f\x8b"):
        raise InputError(f"{bed.name} is compressed, and a .bed is read in place. Unpack it with gunzip.")
    if magic not in (SNP_MAJOR, SAMPLE_MAJOR):
        raise InputError(f"{bed.name} does not begin as a PLINK .bed does. Write it again with plink --make-bed.")
    expected = 3 + (snps * -(-samples // 4) if magic == SNP_MAJOR else samples * -(-snps // 4))
    if size != expected:
        raise InputError(
            f"{bed.name} has {size:,} bytes, but the {counted(snps, 'SNP')} of {bim.name} and "
            f"{counted(samples, 'sample')} of {fam.name} need {expected:,}. One of them is cut short or was edited; "
            "write all three again with plink --make-bed."
        )


def read_ped(threads: Threads, ped: Path, map_file: Path) -> Source:
    """Read a text .ped. The codes count the copies of the rarer allele."""
    notes: list[str] = []
    snp_list = _read_snp_list(map_file, with_alleles=False)
    rows = _SampleRows(ped.name)
    kept = snp_list.included(notes)
    alleles = _Alleles(len(snp_list.ids))
    for number, line in stream_lines(ped):
        threads.report(None)
        if line[0] == "#":
            continue
        *person, text = _unquoted(line).split(None, 6)
        pairs = alleles.parse(text) if len(person) == 6 else None
        if pairs is None:
            raise InputError(
                f"{ped.name}, line {number}: {counted(len(line.split()), 'field')}, but 6 for the person and 2 for "
                f"each of the {counted(len(kept), 'SNP')} in {map_file.name} make {6 + 2 * len(kept):,}. "
                "Part them by spaces or tabs, write 0 0 for a missing call, and give no header."
            )
        if (is_half := kept & ((pairs[0] == 0) != (pairs[1] == 0))).any():
            raise InputError(
                f"{ped.name}, line {number}: sample {quoted(person[1])} has only one allele at "
                f"{quoted(snp_list.ids[is_half.argmax()])}. Write both, or 0 0 if the call is missing."
            )
        rows.add(number, person, alleles.code(pairs))
    packed = rows.take_packed()
    if skipped := [snp_list.ids[snp] for snp in np.flatnonzero(kept & alleles.has_third)]:
        notes.append(f"Left out for having more than two alleles: {counted(len(skipped), 'SNP')} ({listed(skipped)}).")
    kept &= ~alleles.has_third
    alleles.count_the_rarer(packed, len(rows.people))
    other = alleles.first[kept]
    rarer = alleles.second[kept]
    spelled = alleles.spellings()
    return _plink_source(
        ped.name,
        ped.name,
        rows.columns(),
        rows.lines,
        snp_list.names(kept, notes),
        packed if kept.all() else packed.compress(kept, axis=1),
        lambda snp: genotype_names(spelled[other[snp]], spelled[rarer[snp]]),
        notes,
    )


class _Alleles:
    """The two alleles of each SNP, learnt as they appear. An allele is held as a number, and 0 stands for none."""

    def __init__(self, snps: int) -> None:
        self.first, self.second = np.zeros((2, snps), np.int32)
        self.has_third = np.zeros(snps, bool)
        self._surplus_of_second = np.zeros(snps, np.int32)
        self._numbers = {chr(code): code for code in range(1, 128)} | dict.fromkeys(NO_ALLELE, 0)
        self._of_byte = np.array([self._numbers.get(chr(code), 0) for code in range(128)], np.int32)

    def parse(self, text: str) -> np.ndarray | None:
        """Return the alleles of one line as 2 x SNPs, or None if the line has the wrong number of them."""
        snps = len(self.first)
        if len(text) == 4 * snps - 1 and text.isascii():
            characters = np.frombuffer(text.encode(), np.uint8)
            if characters[1::2].max() <= ord(" ") < characters[::2].min():
                return self._of_byte[np.stack([characters[::4], characters[2::4]])]
        cells = text.split()
        if len(cells) == snps:
            pairs = [
                ("0", "0") if cell in (*NO_ALLELE, "--") else re.split("[/|]", cell) if len(cell) > 2 else cell
                for cell in cells
            ]
            cells = [allele for pair in pairs if len(pair) == 2 for allele in pair]
        if len(cells) != 2 * snps:
            return None
        numbers = [self._numbers.setdefault(cell, len(self._numbers) + 1) for cell in cells]
        return np.array(numbers, np.int32).reshape(snps, 2).T

    def code(self, pairs: np.ndarray) -> np.ndarray:
        """Return, for each SNP, the copies of the allele that was seen second."""
        copies = np.zeros(len(self.first), np.uint8)
        for allele in pairs:
            np.copyto(self.first, allele, where=self.first == 0)
            is_other = (allele != self.first) & (allele != 0)
            np.copyto(self.second, allele, where=is_other & (self.second == 0))
            self.has_third |= is_other & (allele != self.second)
            copies += is_other
        is_typed = pairs[0] != 0
        self._surplus_of_second += (copies.view(np.int8) - 1) * is_typed
        copies[~is_typed] = MISSING
        return copies

    def count_the_rarer(self, packed: np.ndarray, samples: int) -> None:
        """Recode, in place, the SNPs whose second allele turned out to be the commoner one."""
        swap = self._surplus_of_second > 0
        self.first[swap], self.second[swap] = self.second[swap], self.first[swap]
        low_bits = swap * np.uint8(0b01010101)
        for row in packed:
            row ^= (~row & low_bits) << 1  # 0 and 2 change places
        packed[-1] &= 255 >> 2 * (-samples % 4)

    def spellings(self) -> dict[int, str]:
        return {number: allele for allele, number in self._numbers.items()} | {0: "0"}


def read_raw(threads: Threads, path: Path) -> Source:
    """Read a .raw, in which each column counts the copies of the allele that its heading names."""
    lines = ((number, line) for number, line in stream_lines(path) if line[0] != "#")
    header_line, header = next(lines)
    headings = header.split()[6:]
    rows = _SampleRows(path.name)
    kept = _without_dominance(headings)
    for number, line in lines:
        threads.report(None)
        *person, text = line.split(None, 6)
        codes = _single_digits(text, len(headings)) if len(person) == 6 else None
        if codes is None:
            if len(cells := line.split()) != 6 + len(headings):
                raise InputError(
                    f"{path.name}, line {number}: {counted(len(cells), 'field')}, but the header on line {header_line} "
                    f"has {6 + len(headings):,}. Is the file cut short? Mark missing values NA."
                )
            codes = _any_numbers(cells[6:], headings, f"{path.name}, line {number}")
        rows.add(number, person, codes[kept])
    notes: list[str] = []
    names, levels = _raw_snps([headings[snp] for snp in kept], notes)
    packed = rows.take_packed()
    return _plink_source(path.name, path.name, rows.columns(), rows.lines, (names, None), packed, levels, notes)


def named_as_raw(table: Source) -> Source:
    """A .raw that a spreadsheet saved is read as a table. Give its SNPs the names that they had in PLINK's file."""
    snps = range(len(table.snps))
    if table.families is None or not all("_" in table.snps[snp] and table.levels(snp) == COPIES for snp in snps):
        return table
    kept = _without_dominance(table.snps)
    names, levels = _raw_snps([table.snps[snp] for snp in kept], table.notes)
    return replace(table, snps=names, levels=levels, packed=table.packed.take(kept, axis=1), biallelic=None)


def _without_dominance(headings: Sequence[str]) -> np.ndarray:
    return np.flatnonzero([not heading.endswith("_HET") for heading in headings])


def _single_digits(text: str, count: int) -> np.ndarray | None:
    """The fast path, for a line of single digits and NA. Return None for any other line."""
    characters = np.frombuffer(text.replace("NA", "?").encode(), np.uint8)
    if len(characters) != 2 * count - 1 or (characters[1::2] > ord(" ")).any():
        return None
    codes = _CODE_OF_BYTE[characters[::2]]
    return None if codes.max() == _NO_CODE else codes


def _any_numbers(cells: list[str], headings: list[str], place: str) -> np.ndarray:
    places, distinct = pd.factorize(np.array(cells, object))
    values = [cell_value(cell, ".") for cell in distinct]
    for cell, value in zip(distinct, values, strict=True):
        if value == value and value not in (0, 1, 2):
            raise InputError(
                f"{place}: {quoted(headings[cells.index(cell)])} is {quoted(cell)}, and MDR needs 0, 1, 2 or NA. "
                "If these are dosages, make hard calls with plink2 --make-bed."
            )
    return np.array([value if value == value else MISSING for value in values], np.uint8)[places]


def _raw_snps(headings: list[str], notes: list[str]) -> tuple[list[str], Callable[[int], tuple[str, ...]]]:
    """Return the names of the SNPs, and a function that names the genotypes of each."""
    parts = [
        match.groups("") if (match := _RAW_HEADING.fullmatch(heading)) else (heading, "", "") for heading in headings
    ]
    uses = Counter(name for name, _, _ in parts)
    names = [name if uses[name] == 1 and name != "." else f"{name}_{at}" for at, (name, _, _) in enumerate(parts, 1)]
    if renamed := [name for name, (given, _, _) in zip(names, parts, strict=True) if name != given]:
        notes.append(f"Numbered, for a missing or repeated ID: {counted(len(renamed), 'SNP')} ({listed(renamed, 3)}).")

    def levels(snp: int) -> tuple[str, ...]:
        _, allele, other = parts[snp]
        return genotype_names(other, allele) if other else tuple(f"{copies} {allele}" for copies in range(3))

    return names, levels
