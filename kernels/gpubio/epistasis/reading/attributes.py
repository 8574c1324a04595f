"""From a table's categorical columns, which MDR calls attributes, to packed calls and the names of their levels."""

from collections import Counter

import numpy as np
import pandas as pd

from gpubio.epistasis.data import packing
from gpubio.epistasis.data.genotypes import ABSENT, MOST_LEVELS
from gpubio.epistasis.reading import levels
from gpubio.epistasis.reading.columns import table_column
from gpubio.epistasis.reading.levels import stray_numbers, stray_value_error
from gpubio.epistasis.reading.source import Numbered, Source
from gpubio.runtime.compute.threads import Threads
from gpubio.runtime.errors import InputError, counted, listed, quoted
from gpubio.runtime.files.names import label
from gpubio.runtime.files.tables import Table

MOST_GENOTYPES = 6  # that three alleles can make
CELLS_AT_ONCE = 2**20
PLAIN = levels.Coding([], levels.COPIES, biallelic=True)


def code_attributes(
    threads: Threads, table: Table, attributes: list[int], notes: list[str], other_calls: str
) -> Source:
    """Code the columns at the positions ``attributes``. What was assumed on the way is added to ``notes``."""
    snps = [table.header[position] for position in attributes]
    calls, is_plain, counts_copies = _plain_copies(table, attributes)
    distinct = {}
    for snp in np.flatnonzero(~is_plain).tolist():
        column = table.cells[attributes[snp]].to_numpy()
        places, cells = pd.factorize(column, use_na_sentinel=False)
        # A byte is enough: a column of more spellings than that is refused for its levels.
        calls[snp] = places
        distinct[snp] = [label(cell) for cell in cells.tolist()], np.bincount(places).tolist()
    # Either -1, 0 and 1 are the genotypes, or 0, 1 and 2 are and -1 marks a gap.
    few = (cells for cells, _ in distinct.values() if len(cells) < 9)
    values = ({levels.cell_value(cell, table.decimal) for cell in cells} for cells in few)
    counts_copies = counts_copies or any({0, 2} <= seen and 3 not in seen for seen in values)
    codings = [
        levels.code_cells(*distinct[snp], table.decimal, counts_copies) if snp in distinct else PLAIN
        for snp in range(len(snps))
    ]
    _refuse_measurements(table, snps, codings)
    strays = {} if other_calls == "level" else _strays(distinct, codings, table.decimal, other_calls)
    if strays and other_calls == "auto":
        first, *others = strays
        column = table_column(table, attributes[first])
        stray = strays[first][0]
        row = [label(cell) for cell in column.cells.tolist()].index(stray)
        raise stray_value_error(column.place(row), stray, [snps[snp] for snp in others])
    for snp, own in strays.items():
        spellings, counts = distinct[snp]
        blanked = ["NA" if cell in own else cell for cell in spellings]
        codings[snp] = levels.code_cells(blanked, counts, table.decimal, counts_copies)
    if strays:
        values_seen = list(dict.fromkeys(cell for own in strays.values() for cell in own))
        notes.append(f"Read as missing: {listed(values_seen)}, in {listed([snps[snp] for snp in strays])}.")
    wide = {}
    for snp in distinct:
        calls[snp] = np.array(codings[snp].codes, np.uint8)[calls[snp]]
        if len(codings[snp].levels) > 3:
            wide[snp] = calls[snp].copy()
            calls[snp] = 0
    _describe_codings(snps, codings, notes)
    return Source(
        table.name,
        snps,
        Numbered("sample", calls.shape[1]),
        packing.pack(threads, calls.view(np.int8).T)[0],
        [tuple(coding.levels) for coding in codings].__getitem__,
        wide,
        np.array([coding.biallelic for coding in codings]),
        has_ids=False,
        notes=notes,
    )


def _refuse_measurements(table: Table, snps: list[str], codings: list[levels.Coding]) -> None:
    too_many = [
        snp
        for snp, coding in zip(snps, codings, strict=True)
        if len(coding.levels) > MOST_LEVELS or len(coding.codes) > ABSENT
    ]
    hint = " If it holds expression values, it is for gpubio coexpression."
    if too_many:
        raise InputError(
            f"{table.name}: more than {MOST_LEVELS} different values in {listed(too_many)}, "
            "and MDR needs a few categories. Leave such columns out with ignore, or adjust for them with covariates. "
            "Round dosages to 0, 1 or 2." + (hint if len(too_many) == len(snps) else "")
        )
    if all(len(coding.levels) > max(MOST_GENOTYPES, len(table.cells) / 2) for coding in codings):
        raise InputError(f"The columns of {table.name} hold measurements or names, not genotypes.{hint}")


def _strays(
    distinct: dict[int, tuple[list[str], list[int]]], codings: list[levels.Coding], decimal: str, other_calls: str
) -> dict[int, tuple[str, ...]]:
    """Return, for each column of genotypes that has any, the cells that are neither a genotype nor missing."""
    strays = {}
    numbers = dict[int, Counter[float]]()
    for snp, (cells, counts) in distinct.items():
        if codings[snp].strays:
            strays[snp] = codings[snp].strays
        elif not codings[snp].biallelic:
            values = [levels.cell_value(cell, decimal) for cell in cells]
            if None not in values:
                numbers[snp] = Counter()
                for value, count in zip(values, counts, strict=True):
                    numbers[snp].update({value: count} if value is not None and value == value else {})
    for snp, codes in stray_numbers(numbers, other_calls).items():
        strays[snp] = tuple(cell for cell in distinct[snp][0] if levels.cell_value(cell, decimal) in codes)
    return dict(sorted(strays.items()))


def _plain_copies(table: Table, attributes: list[int]) -> tuple[np.ndarray, np.ndarray, bool]:
    """Code the usual columns, which hold 0, 1, 2 and gaps, many at a time.

    Returns the codes as SNPs x samples, which SNPs those codes are right for, and whether any of these has both 0 and
    2.
    """
    calls = np.empty((len(attributes), len(table.cells)), np.uint8)
    is_plain, has_minus_one, has_both_ends = np.zeros((3, len(attributes)), bool)
    numeric = np.flatnonzero([dtype.kind in "iuf" for dtype in table.cells.dtypes.to_numpy()[attributes]])
    step = max(1, CELLS_AT_ONCE // len(table.cells))
    positions = np.array(attributes)
    for first in range(0, len(numeric), step):
        snps = numeric[first : first + step]
        values = table.cells.iloc[:, positions[snps]].to_numpy().T
        minus_one, zero, one, two = (values == number for number in (-1, 0, 1, 2))
        gap = minus_one | (values == -9) | (values != values)
        calls[snps] = one + np.uint8(2) * two + np.uint8(ABSENT) * gap
        is_plain[snps] = (zero | one | two | gap).all(axis=1)
        has_minus_one[snps] = minus_one.any(axis=1)
        has_both_ends[snps] = zero.any(axis=1) & two.any(axis=1)
    counts_copies = bool((is_plain & has_both_ends).any())
    return calls, is_plain & (counts_copies | ~has_minus_one), counts_copies


def _describe_codings(snps: list[str], codings: list[levels.Coding], notes: list[str]) -> None:
    coded = dict(zip(snps, codings, strict=True))
    if merged := [snp for snp, coding in coded.items() if coding.merged]:
        notes.append(f"Heterozygotes written both ways, such as AG and GA, were merged in {listed(merged)}.")
    if respelled := [snp for snp, coding in coded.items() if coding.respelled]:
        notes.append(f"Spellings of one word, such as Male and male, were merged in {listed(respelled)}.")
    if halved := [snp for snp, coding in coded.items() if coding.half_calls]:
        count = sum(coding.half_calls for coding in codings)
        notes.append(f"Read as missing: {counted(count, 'call')} with only one allele, in {listed(halved)}.")
    if wide := [snp for snp, coding in coded.items() if len(coding.levels) > 3]:
        notes.append(f"More than 3 levels in {listed(wide)}; {quoted(wide[0])} has {listed(coded[wide[0]].levels)}.")
