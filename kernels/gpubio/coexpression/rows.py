"""Finding an expression table's IDs, and the rows that are no measurements."""

import re
from dataclasses import replace

import numpy as np

from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.files import numbers
from gpubio.runtime.files.layout import differ_only_in_digits
from gpubio.runtime.files.tables import Table, are_row_numbers

_ID_HEADING = re.compile(
    r"(genes?|probe(set)?|protein|transcript|feature|sample|ensembl|entrez|orf|locus)[\W_]*(gene|id|name)?s?"
    r"|(.*[\W_])?id([\W_]ref)?|name|m/?z|mass|time",
    re.I,
)
_UNNAMED = re.compile(r"|X|Unnamed: 0|\.\.\.1")  # as left by a second trip through R or pandas
_TOTAL = re.compile(r"(grand )?totals?:?|sum|mean|average", re.I)
_READ_TALLY = re.compile(  # of HTSeq, whose early versions wrote no underscores and before which R puts an X, and STAR
    r"(X?__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)"
)
_OTHER_NAME = re.compile("symbol|name|description|title", re.I)
LEAST_SHARE_OF_DISTINCT_IDS = 0.8
CELLS_LOOKED_AT = 100


def is_read_tally(name: str) -> bool:
    return bool(_READ_TALLY.fullmatch(name))


def is_id_heading(heading: str) -> bool:
    return bool(_ID_HEADING.fullmatch(heading))


def with_ids_first(table: Table) -> Table:
    """The table with its IDs in the first column, and without any row numbers. One that has no IDs is refused."""
    if len(table.header) < 2 or not _begins_with_numbers(table):
        return table
    columns = list(range(len(table.header)))
    if _UNNAMED.fullmatch(table.header[0]) and all(cell.isdigit() for cell in table.text(0)):
        if (ids := _ids_after_row_numbers(table)) is None:
            return table
        note = f"The first column only numbers the rows, so the IDs are those under {quoted(table.header[ids])}."
        return _rearranged(table, ids, columns[1:], note)
    if not table.header[0] or is_id_heading(table.header[0]):
        return table
    if (ids := _column_of_names(table)) is not None and not _begins_with_numeric_ids(table, ids):
        return _rearranged(table, ids, columns, f"The IDs are those under {quoted(table.header[ids])}.")
    if table.lines and _begins_with_values(table):
        raise InputError(
            f"{table.name}: the first column, {quoted(table.header[0])}, holds values ({listed(table.text(0), 3)}) "
            'where the IDs should be. Put the IDs first; if these are the IDs, head their column "id".'
        )
    return table


def measured_rows(ids: list[str], values: np.ndarray, notes: list[str]) -> np.ndarray:
    """A mask that leaves out a closing total, tallies of unassigned reads, and rows with neither ID nor value."""
    keep = np.array([not is_read_tally(name) for name in ids], bool)
    for row in reversed(range(1, len(ids))):
        if not _TOTAL.fullmatch(ids[row]):
            break
        keep[row] = False
    if not keep.all():
        notes.append(f"Left out, being sums or tallies: {listed([ids[row] for row in np.flatnonzero(~keep)])}.")
    unnamed = [row for row, name in enumerate(ids) if not name]
    keep[unnamed] = ~np.isnan(values[unnamed]).all(axis=1)
    return keep


def _rearranged(table: Table, ids: int, columns: list[int], note: str) -> Table:
    order = [ids, *(column for column in columns if column != ids)]
    cells = table.cells.iloc[:, order].set_axis(range(len(order)), axis=1)
    header = [table.header[column] for column in order]
    return replace(table, header=header, cells=cells, notes=table.notes + [note] * bool(table.lines))


def _ids_after_row_numbers(table: Table) -> int | None:
    if is_id_heading(table.header[1]):
        return 1
    ids = 1 if _holds_names(table, 1) else _column_of_names(table)
    # Sorting or filtering leaves gaps in row numbers, but gappy numbers before symbols are Entrez IDs.
    if ids is None or (_OTHER_NAME.search(table.header[ids]) and not are_row_numbers(table.text(0))):
        return None
    return ids


def _column_of_names(table: Table) -> int | None:
    """The only later column that could be the IDs, or the first of several that is headed as such."""
    not_numeric = [column for column, kind in enumerate(table.cells.dtypes) if column and kind.kind not in "iuf"]
    columns = [column for column in not_numeric if _holds_names(table, column)]
    if len(columns) == 1:
        return columns[0]
    return next((column for column in columns if is_id_heading(table.header[column])), None)


def _holds_names(table: Table, column: int) -> bool:
    names = table.text(column)
    is_text = 2 * len(table.numbers(column)[1]) >= len(names)
    return is_text and len(set(names)) >= LEAST_SHARE_OF_DISTINCT_IDS * len(names)


def _first_values(table: Table) -> list[float]:
    """Those of the first column's first cells that are numbers, or marked missing."""
    parsed = (numbers.parse_number(str(cell), table.decimal) for cell in table.cells[0].iloc[:CELLS_LOOKED_AT])
    return [value for value in parsed if value is not None]


def _begins_with_numbers(table: Table) -> bool:
    """A sample may have a spoilt cell, which must be reported and must not make the column pass for the IDs."""
    return len(_first_values(table)) > 0.75 * min(CELLS_LOOKED_AT, len(table.cells))


def _begins_with_numeric_ids(table: Table, names: int) -> bool:
    """Such as Entrez IDs before the symbols in column ``names``; or else the first column is a sample."""
    cells = table.text(0)
    first = np.array(_first_values(table))
    if re.search("entrez|locus|ncbi|probe|spot|id$", table.header[0], re.I):
        return True
    if _begins_with_values(table) or (first != np.floor(first)).any() or len(set(cells)) < len(cells):
        return False
    return names == 1 and not is_id_heading(table.header[names])


def _begins_with_values(table: Table) -> bool:
    first = np.array(_first_values(table))
    fractions = 2 * np.count_nonzero(first > np.floor(first)) > len(first)
    return differ_only_in_digits(*table.header[:2]) or bool(fractions and (first[1:] < first[:-1]).any())
