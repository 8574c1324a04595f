"""PLINK's .raw file, in which each column counts the copies of the allele that its heading names."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gpubio.epistasis.data.packing import MISSING
from gpubio.epistasis.reading.levels import COPIES, cell_value, genotype_names
from gpubio.epistasis.reading.plink import SampleRows, plink_source
from gpubio.epistasis.reading.source import Source
from gpubio.runtime.compute.threads import Threads
from gpubio.runtime.errors import InputError, counted, listed, quoted
from gpubio.runtime.files.text import stream_lines

_HEADING = re.compile(r"(.*)_([^_]*?)(?:\(/([^(]*)\))?")  # with include-alt, rs1_A(/G)
_NO_CODE = 255
_CODE_OF_BYTE = np.full(256, _NO_CODE, np.uint8)
_CODE_OF_BYTE[list(b"012?")] = 0, 1, 2, MISSING


def read_raw(threads: Threads, path: Path) -> Source:
    lines = ((number, line) for number, line in stream_lines(path) if line[0] != "#")
    header_line, header = next(lines)
    headings = header.split()[6:]
    rows = SampleRows(path.name)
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
    names, levels = _snps([headings[snp] for snp in kept], notes)
    packed = rows.take_packed()
    return plink_source(path.name, path.name, rows.columns(), rows.lines, (names, None), packed, levels, notes)


def named_as_raw(table: Source) -> Source:
    """A .raw that a spreadsheet saved is read as a table. Give its SNPs the names that they had in PLINK's file."""
    snps = range(len(table.snps))
    if table.families is None or not all("_" in table.snps[snp] and table.levels(snp) == COPIES for snp in snps):
        return table
    kept = _without_dominance(table.snps)
    names, levels = _snps([table.snps[snp] for snp in kept], table.notes)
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


def _snps(headings: list[str], notes: list[str]) -> tuple[list[str], Callable[[int], tuple[str, ...]]]:
    """Return the names of the SNPs, and a function that names the genotypes of each."""
    parts = [match.groups("") if (match := _HEADING.fullmatch(heading)) else (heading, "", "") for heading in headings]
    uses = Counter(name for name, _, _ in parts)
    names = [name if uses[name] == 1 and name != "." else f"{name}_{at}" for at, (name, _, _) in enumerate(parts, 1)]
    if renamed := [name for name, (given, _, _) in zip(names, parts, strict=True) if name != given]:
        notes.append(f"Numbered, for a missing or repeated ID: {counted(len(renamed), 'SNP')} ({listed(renamed, 3)}).")

    def levels(snp: int) -> tuple[str, ...]:
        _, allele, other = parts[snp]
        return genotype_names(other, allele) if other else tuple(f"{copies} {allele}" for copies in range(3))

    return names, levels
